"""`normalize` with a number or "median": each row of counts, rescaled to one total."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Floats, InputError, option_value
from pcakit._blocks import Block, CellBlock, DenseBlock
from pcakit._operator import Reader
from pcakit._prepare.step import Moments, Preview, Step, learned

#: A row's sum is never raised by more than one over this, however much of it is missing.
_LEAST_PART = 1e-3


def observed(block: CellBlock) -> Any:
    """The stored cells, with 0 for the gaps."""
    return (
        block.xp.where(block.xp.isnan(block.values), 0.0, block.values) if np.isnan(block.extremes[0]) else block.values
    )


def count_empty(block: CellBlock, has_no_size: Array) -> int:
    """The rows that cannot be normalised, but for the blank ones."""
    if not has_no_size.any():
        return 0
    return int(np.count_nonzero(has_no_size & (block.gaps_by_row() < block.count(COLUMNS))))


@dataclass(frozen=True, eq=False)
class RowWise(Step):
    """What the ways to normalise share."""

    options: ClassVar[tuple[str, ...]] = ("normalize",)
    is_affine, recodes, is_reversible, by_row = False, True, False, True

    @classmethod
    def asked(cls, normalize: Any = None) -> Self | None:
        return cls() if isinstance(normalize, str) and normalize == cls.name else None

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        return self, moments.with_squares(moments.spread.squares, 8 * moments.roundoff * np.abs(moments.spread.mean))

    def check(self, raw: CellBlock, reader: Reader) -> None:
        reader.refuse_negative(raw, "normalize")


@dataclass(frozen=True, eq=False)
class OverSum(RowWise):
    """A row is divided by a function of a sum over it, which gaps would make too small."""

    row_shape = (2,)

    #: If it allows for gaps: each column's part in a usual row's sum.
    parts: Floats | None = field(default=None, kw_only=True)

    def allowing_for_gaps(self, n_columns: int, means: Floats | None = None) -> Self:
        """A step that is not yet fitted is given the means of the stored cells. Here the columns count alike."""
        return replace(self, parts=np.full(n_columns, 1 / n_columns))

    def terms(self, raw: CellBlock) -> Any:
        """Of the sum, with 0 for the gaps."""
        raise NotImplementedError

    def row_sums(self, raw: CellBlock) -> Floats:
        """The sum over the observed cells, and the part of the whole that the gaps stand for."""
        sums = np.zeros((2, raw.count(ROWS)))
        sums[0] = raw.totals(self.terms(raw), ROWS)
        if self.parts is not None and np.isnan(raw.extremes[0]):
            marks = raw.xp.astype(raw.xp.isnan(raw.values), raw.xp.float64)
            sums[1] = raw.totals(marks * raw.expand(self.parts[raw.span(COLUMNS)], COLUMNS), ROWS)
        return sums

    @staticmethod
    def whole(sums: Floats) -> Floats:
        """The sum as it would be without gaps."""
        return np.asarray(sums[0] / np.maximum(1 - sums[1], _LEAST_PART))


@dataclass(frozen=True, eq=False)
class Normalize(OverSum):
    name, saved = "normalize", ("total", "shares")

    total: float  # 0 until the median is known
    #: Each column's part in the training rows' totals, by which rows that lack some columns are normalised.
    shares: Floats = learned()
    is_fitted: bool = True

    @classmethod
    def asked(cls, normalize: Any = None) -> Self | None:
        if isinstance(normalize, str):
            return cls(0.0, is_fitted=False) if normalize == "median" else None
        return None if normalize is None else cls(normalize, is_fitted=False)

    def allowing_for_gaps(self, n_columns: int, means: Floats | None = None) -> Self:
        parts = self.shares if means is None else np.maximum(means, 0)
        return replace(self, parts=parts / parts.sum()) if parts.any() else super().allowing_for_gaps(n_columns)

    @property
    def previews(self) -> bool:
        return self.total == 0

    def previewed(self, preview: Preview) -> Self:
        """With the median total of the rows that are not empty. A weight counts as that many rows."""

        def of_block(block: Block) -> Floats:
            pieces = [self.row_sums(piece) for piece in block.cellwise()]
            return np.vstack([np.hstack(pieces) if block.axis == ROWS else sum(pieces), block.row_weights()])

        axis = preview.reader.source.axes[0]
        found = preview.reader.gather(axis, of_block)
        sums = np.hstack(found) if axis == ROWS else np.sum(found, axis=0)
        totals, weights = self.whole(sums), sums[2] if axis == ROWS else found[0][2]
        order = np.flatnonzero((totals > 0) & (weights > 0))
        if not len(order := order[np.argsort(totals[order])]):
            raise InputError(
                option_value(normalize="median"), " needs counts, and no row has a total above 0. Check the data."
            )
        below = np.cumsum(weights[order])
        # Where the rows split exactly in two, both middle ones count, however the weights' sums were rounded.
        halves = below[-1] / 2 * np.array([1 - 1e-10, 1 + 1e-10])
        middle = np.searchsorted(below, halves)
        return replace(self, total=float(totals[order[middle]].mean()))

    def with_totals(self, totals: Floats) -> Self:
        shares = totals / (totals.sum() or 1) if self.parts is None else self.parts
        return type(self)(self.total, shares, parts=self.parts)

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        totals = moments.found.column_totals
        return self if totals is None else self.with_totals(totals), super().learn(moments)[1]

    def for_columns(self, read: Array, variables: Array) -> Self:
        if not self.is_fitted:
            return self
        # A model from before the shares were kept takes the columns as alike.
        return type(self)(self.total * float((self.shares[read].sum() if len(self.shares) else 0) or read.mean()))

    def terms(self, raw: CellBlock) -> Any:
        return observed(raw)

    def apply(self, block: CellBlock, sums: Floats) -> CellBlock:
        sums = self.whole(sums)
        values, totals = block.values * block.expand(self.total / np.where(sums > 0, sums, 1), ROWS), None
        if not self.is_fitted:
            cells = observed(block) if block.weights is None else observed(block) * block.expand(block.weights, ROWS)
            totals = block.totals(cells, COLUMNS)
        return replace(block, values=values, n_empty_rows=count_empty(block, sums == 0), column_totals=totals)

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        if read is None:
            return rows
        return rows * (self.whole(self.row_sums(DenseBlock(read, ROWS, 0, None)))[:, None] / self.total)

    def describe(self) -> str:
        return f"rows normalised to {self.total:g}"

    def fault(self, n_read: int, n_variables: int) -> str | None:
        is_sound = 0 < self.total < np.inf and self.shares.shape in ((0,), (n_read,)) and (self.shares >= 0).all()
        return None if is_sound else f"rows normalised to {self.total}, or impossible shares of that"
