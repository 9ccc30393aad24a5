"""`normalize="snv"`: each row less its own mean, over its own standard deviation (the standard normal variate).

R. J. Barnes, M. S. Dhanoa and S. J. Lister, Applied Spectroscopy 43(5), 1989.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Floats
from pcakit._blocks import CellBlock, DenseBlock
from pcakit._operator import ROUNDOFF, Reader
from pcakit._prepare.moments import Moments
from pcakit._prepare.row_wise import RowWise, count_empty, observed


@dataclass(frozen=True, eq=False)
class NormalVariate(RowWise):
    name = "snv"
    takes_any_row = True
    row_shape = (2,)
    needs_whole_rows = True

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"ties_sum": True, "needs_all_columns": self.name, "empty_row": "all values equal"}

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        return self, moments.with_squares(moments.spread.squares, np.full(len(moments.columns), 1e-14))

    def check(self, raw: CellBlock, reader: Reader) -> None:
        reader.refuse_infinity(raw)

    def row_sums(self, raw: CellBlock) -> Floats:
        """The mean and the deviation, which is 0 for a flat row. The squares are about the mean, so none cancel."""
        count = raw.count(COLUMNS) - raw.gaps_by_row()
        mean = raw.totals(observed(raw), ROWS) / np.maximum(count, 1)
        moved = observed(replace(raw, values=raw.values - raw.expand(mean, ROWS)))
        n_unstored = raw.count(COLUMNS) - raw.totals(raw.xp.ones_like(moved), ROWS) if raw.skips_zeros else 0
        deviation = np.sqrt((raw.totals(moved * moved, ROWS) + n_unstored * mean**2) / np.maximum(count - 1, 1))
        return np.array([mean, np.where(deviation > 64 * ROUNDOFF * np.abs(mean), deviation, 0)])

    def apply(self, block: CellBlock, sums: Floats) -> CellBlock:
        mean, deviation = sums
        factor = 1 / np.where(deviation > 0, deviation, np.inf)
        scaled = replace(block, values=block.values * block.expand(factor, ROWS))
        return replace(scaled.less_by_row(mean * factor), n_empty_rows=count_empty(block, factor == 0))

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        if read is None:
            return rows
        mean, deviation = self.row_sums(DenseBlock(read, ROWS, 0, None))
        return np.asarray(rows * deviation[:, None] + mean[:, None])

    def describe(self) -> str:
        return "rows standardised (SNV)"
