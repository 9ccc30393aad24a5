"""`normalize="snv"`: each row less its own mean, over its own standard deviation (the standard normal variate).

R. J. Barnes, M. S. Dhanoa and S. J. Lister, Applied Spectroscopy 43(5), 1989.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Floats
from pcakit._blocks import CellBlock
from pcakit._operator import ROUNDOFF, Reader
from pcakit._prepare.moments import Moments
from pcakit._prepare.row_wise import UNIT_NOISE, RowWise, count_empty, observed

#: A row is flat if its deviation is below this share of its mean, as the rounding of the mean could explain it.
_FLAT = 64 * ROUNDOFF


@dataclass(frozen=True, eq=False)
class NormalVariate(RowWise):
    """Standardises each row by its mean and deviation. `RowWise` asks for it by its name, as a value of `normalize`."""

    name = "snv"
    takes_any_row = True
    row_shape = (2,)
    needs_whole_rows = True

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"ties_sum": True, "needs_all_columns": self.name, "empty_row": "all values equal"}

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        """It learns nothing, but a variable that now varies only by rounding counts as constant."""
        return self, moments.with_squares(moments.spread.squares, np.full(len(moments.columns), UNIT_NOISE))

    def check(self, raw: CellBlock, reader: Reader) -> None:
        reader.refuse_infinity(raw)

    def row_sums(self, raw: CellBlock) -> Floats:
        """Each row's mean and deviation, which is 0 for a flat row. The squares are about the mean, so none cancel."""
        n_observed = raw.count(COLUMNS) - raw.gaps_by_row()
        mean = raw.totals(observed(raw), ROWS) / np.maximum(n_observed, 1)
        centred = observed(replace(raw, values=raw.values - raw.expand(mean, ROWS)))
        squares = raw.totals(centred * centred, ROWS)
        if raw.skips_zeros:  # each zero that is not stored lies as far from the mean as the mean from 0
            n_unstored = raw.count(COLUMNS) - raw.totals(raw.xp.ones_like(centred), ROWS)
            squares = squares + n_unstored * mean**2
        deviation = np.sqrt(squares / np.maximum(n_observed - 1, 1))
        varies = deviation > _FLAT * np.abs(mean)
        return np.array([mean, np.where(varies, deviation, 0)])

    def apply(self, block: CellBlock, sums: Floats) -> CellBlock:
        mean, deviation = sums
        factor = 1 / np.where(deviation > 0, deviation, np.inf)
        scaled = replace(block, values=block.values * block.expand(factor, ROWS))
        return replace(scaled.less_by_row(mean * factor), n_empty_rows=count_empty(block, factor == 0))

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        if read is None:
            return rows
        mean, deviation = self.dense_row_sums(read)
        return np.asarray(rows * deviation[:, None] + mean[:, None])

    def describe(self) -> str:
        return "rows standardised (SNV)"
