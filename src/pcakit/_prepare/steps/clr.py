"""`normalize="clr"`: ln(x + pseudocount) less the row's mean of it.

The logarithms are of x over a unit, which the mean takes out again, and a zero stays 0. A sparse block keeps the means
apart, and so stays sparse.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Floats, InputError, option, option_value, stored
from pcakit._blocks import Block, CellBlock, DenseBlock
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import (
    Preview,
    Previews,
)
from pcakit._prepare.row_wise import RowWise, observed


@dataclass(frozen=True, eq=False)
class CentredLog(RowWise, Previews):
    name = "clr"
    options = ("normalize", "pseudocount")
    saved: ClassVar = {"pseudocount": stored.is_size, "smallest": stored.is_size}
    row_shape = (2,)

    pseudocount: float | None = None  # until the data have been seen, unless it was given
    #: With a pseudocount of 0, the smallest value of the training rows, which a new row's zeros are taken for.
    smallest: float = 0.0
    #: Columns that the rows at hand lack, and that count as zeros in their means.
    n_absent_zeros: float = 0.0

    @classmethod
    def asked(cls, normalize: Any = None, pseudocount: Any = None) -> Self | None:
        return cls(pseudocount) if isinstance(normalize, str) and normalize == cls.name else None

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"is_for_counts": True, "ties_sum": True, "centres_logarithms": True}

    @property
    def previews(self) -> bool:
        return not (self.pseudocount or self.smallest)

    def previewed(self, preview: Preview) -> Self:
        """Counts get 1. Other values get their smallest if any is 0, and otherwise need none."""
        reader = preview.reader

        def of_block(block: Block) -> Floats:
            found = []
            for piece in block.cellwise():
                self.check(piece, reader)
                found.append(_tally(piece.on_host()))
            return np.array(found)

        tallies = np.vstack(reader.gather(reader.source.axes[0], of_block))
        smallest = float(tallies[:, 0].min())
        n_zeros, n_fractions, n_ones, n_below_one = tallies[:, 1:].sum(axis=0)
        if self.pseudocount == 0 and (n_zeros or smallest == np.inf):
            raise InputError(
                option_value(pseudocount=0),
                " needs values above 0, and some are 0. Leave out ",
                option("pseudocount"),
                ", or raise it.",
            )
        # Estimated counts have fractions, but more ones than values between 0 and 1.
        are_counts = not n_fractions or (n_zeros and n_ones > n_below_one)
        if self.pseudocount is None and are_counts:
            return type(self)(1.0)
        return type(self)(smallest) if n_zeros else type(self)(0.0, smallest)

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        return self, moments.with_squares(moments.spread.squares, np.full(len(moments.columns), 1e-14))

    def without_logarithm(self) -> None:
        return None

    def _logs(self, block: CellBlock) -> CellBlock:
        if self.pseudocount == 1:
            return block.mapped("log1p")
        xp = block.xp
        values = xp.astype(block.values, xp.float64) / (self.pseudocount or self.smallest)
        if self.pseudocount:
            return replace(block, values=xp.log1p(values))
        return replace(block, values=xp.log(xp.where(values == 0, 1.0, values)))

    def row_sums(self, raw: CellBlock) -> Floats:
        logs = self._logs(replace(raw, values=observed(raw)))
        return np.array([logs.totals(logs.values, ROWS), raw.count(COLUMNS) - raw.gaps_by_row()])

    def _means(self, sums: Floats) -> Floats:
        return np.asarray(sums[0] / np.maximum(sums[1] + self.n_absent_zeros, 1))

    def apply(self, block: CellBlock, sums: Floats) -> CellBlock:
        return self._logs(block).less_by_row(self._means(sums))

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        if read is None:
            return rows
        logs = rows + self._means(self.row_sums(DenseBlock(read, ROWS, 0, None)))[:, None]
        return np.asarray(self.pseudocount * np.expm1(logs) if self.pseudocount else self.smallest * np.exp(logs))

    def describe(self) -> str:
        logarithm = f"ln({self.pseudocount:.3g} + x)" if self.pseudocount else "ln x"
        return f"{logarithm} less the row's mean of it"

    def fault(self, n_read: int, n_variables: int) -> str | None:
        return "centred logarithms without a unit" if self.previews else None


def _tally(block: CellBlock) -> list[float]:
    """In the rows that count: the smallest value above 0, and how many are 0, not whole, 1, and between 0 and 1."""
    is_counted = block.row_weights() > 0
    values = block.values[np.broadcast_to(block.expand(is_counted, ROWS), block.values.shape)]
    positive = values[values > 0]
    n_zeros = is_counted.sum() * block.count(COLUMNS) - len(positive) - np.isnan(values).sum()
    kinds = positive != np.rint(positive), positive == 1, positive < 1
    return [float(positive.min(initial=np.inf)), float(n_zeros), *(float(kind.sum()) for kind in kinds)]
