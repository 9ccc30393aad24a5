"""`normalize="clr"`: ln(x + pseudocount) less the row's mean of it.

The logarithms are of x over a unit, which the mean takes out again, and a zero stays 0. A sparse block keeps the means
apart, and so stays sparse.
"""

from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Floats, InputError, option, option_value, stored
from pcakit._blocks import Block, CellBlock
from pcakit._operator import Reader
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import Preview, Previews
from pcakit._prepare.row_wise import UNIT_NOISE, RowWise, observed


class _Tally(NamedTuple):
    """What the values are like, in the rows that have any weight."""

    smallest: float  # above 0, or infinity if none is
    n_zeros: int
    n_fractions: int
    n_ones: int
    n_below_one: int  # and above 0

    def plus(self, other: "_Tally") -> "_Tally":
        return _Tally(
            smallest=min(self.smallest, other.smallest),
            n_zeros=self.n_zeros + other.n_zeros,
            n_fractions=self.n_fractions + other.n_fractions,
            n_ones=self.n_ones + other.n_ones,
            n_below_one=self.n_below_one + other.n_below_one,
        )

    @property
    def are_counts(self) -> bool:
        """Whether the values look like counts. Estimated ones have fractions, but more ones than values below 1."""
        return not self.n_fractions or (self.n_zeros > 0 and self.n_ones > self.n_below_one)


@dataclass(frozen=True, eq=False)
class CentredLog(RowWise, Previews):
    """Takes the centred log-ratios of each row."""

    name = "clr"
    options = ("normalize", "pseudocount")
    saved: ClassVar = {"pseudocount": stored.is_size, "smallest": stored.is_size}
    row_shape = (2,)

    #: What is added before the logarithm. Unless it was given, it is None until the data have been seen.
    pseudocount: float | None = None
    #: With a pseudocount of 0, the smallest value of the training rows, which a new row's zeros are taken for.
    smallest: float = 0.0
    #: How many columns the rows at hand lack that count as zeros in their means.
    n_absent_zeros: float = 0.0

    @classmethod
    def asked(cls, normalize: Any = None, pseudocount: Any = None) -> Self | None:
        return cls(pseudocount) if cls.is_named_by(normalize) else None

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"is_for_counts": True, "ties_sum": True, "centres_logarithms": True}

    @property
    def previews(self) -> bool:
        return not (self.pseudocount or self.smallest)

    def previewed(self, preview: Preview) -> Self:
        """The step with a pseudocount. Counts get 1. Other values get their smallest if any is 0, and else none."""
        tally = self._tally(preview.reader)
        if self.pseudocount == 0 and (tally.n_zeros or tally.smallest == np.inf):
            raise InputError(
                option_value(pseudocount=0),
                " needs values above 0, and some are 0. Leave out ",
                option("pseudocount"),
                ", or raise it.",
            )
        if self.pseudocount is None and tally.are_counts:
            return type(self)(pseudocount=1.0)
        if tally.n_zeros:
            return type(self)(pseudocount=tally.smallest)
        return type(self)(pseudocount=0.0, smallest=tally.smallest)

    def _tally(self, reader: Reader) -> _Tally:
        """The tally of all the values, from a pass that also checks every cell."""

        def of_block(block: Block) -> _Tally:
            tallies = []
            for cells in block.cellwise():
                self.check(cells, reader)
                tallies.append(_tally_of_block(cells))
            return reduce(_Tally.plus, tallies)

        return reduce(_Tally.plus, reader.gather(reader.source.axes[0], of_block))

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        return self, moments.with_squares(moments.spread.squares, np.full(len(moments.columns), UNIT_NOISE))

    def without_logarithm(self) -> None:
        return None

    def _logs(self, block: CellBlock) -> CellBlock:
        """The logarithms, in the unit that takes a zero to 0: the pseudocount, or else the smallest value."""
        if self.pseudocount == 1:
            return block.mapped("log1p")
        xp = block.xp
        values = xp.astype(block.values, xp.float64) / (self.pseudocount or self.smallest)
        if self.pseudocount:
            return replace(block, values=xp.log1p(values))
        return replace(block, values=xp.log(xp.where(values == 0, 1.0, values)))

    def row_sums(self, raw: CellBlock) -> Floats:
        """Each row's sum of logarithms, and its number of observed cells."""
        logs = self._logs(replace(raw, values=observed(raw)))
        n_observed = raw.count(COLUMNS) - raw.gaps_by_row()
        return np.array([logs.totals(logs.values, ROWS), n_observed])

    def _means(self, sums: Floats) -> Floats:
        """Each row's mean logarithm, from its `row_sums`."""
        log_sums, n_observed = sums
        return np.asarray(log_sums / np.maximum(n_observed + self.n_absent_zeros, 1))

    def apply(self, block: CellBlock, sums: Floats) -> CellBlock:
        return self._logs(block).less_by_row(self._means(sums))

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        if read is None:
            return rows
        logs = rows + self._means(self.dense_row_sums(read))[:, None]
        if self.pseudocount:
            return np.asarray(self.pseudocount * np.expm1(logs))
        return np.asarray(self.smallest * np.exp(logs))

    def describe(self) -> str:
        logarithm = f"ln({self.pseudocount:.3g} + x)" if self.pseudocount else "ln x"
        return f"{logarithm} less the row's mean of it"

    def fault(self, n_read: int, n_variables: int) -> str | None:
        return "centred logarithms without a unit" if self.previews else None


def _tally_of_block(block: CellBlock) -> _Tally:
    xp = block.xp
    is_counted = block.row_weights() > 0
    values = block.values[xp.broadcast_to(block.expand(is_counted, ROWS), block.values.shape)]
    positive = values[values > 0]
    n_positive = positive.shape[0]
    n_cells = int(is_counted.sum()) * block.count(COLUMNS)  # with the zeros that a sparse block does not store
    return _Tally(
        smallest=float(xp.min(positive)) if n_positive else np.inf,
        n_zeros=n_cells - n_positive - int(xp.count_nonzero(xp.isnan(values))),
        n_fractions=int(xp.count_nonzero(positive != xp.round(positive))),
        n_ones=int(xp.count_nonzero(positive == 1)),
        n_below_one=int(xp.count_nonzero(positive < 1)),
    )
