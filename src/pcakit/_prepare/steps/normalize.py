"""`normalize` with a number or "median": each row of counts, rescaled to one total."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Floats, InputError, option_value, stored
from pcakit._blocks import Block, CellBlock, DenseBlock
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import (
    Preview,
    Previews,
)
from pcakit._prepare.row_wise import OverSum, count_empty, observed
from pcakit._prepare.step import learned


@dataclass(frozen=True, eq=False)
class Normalize(OverSum, Previews):
    name = "normalize"
    saved: ClassVar = {"total": stored.is_positive, "shares": stored.is_vector}
    holds_for_refits = False

    total: float  # 0 until the median is known
    #: Each column's part in the training rows' totals, by which rows that lack some columns are normalised.
    shares: Floats = learned()
    is_fitted: bool = True

    @classmethod
    def asked(cls, normalize: Any = None) -> Self | None:
        if isinstance(normalize, str):
            return cls(0.0, is_fitted=False) if normalize == "median" else None
        return None if normalize is None else cls(normalize, is_fitted=False)

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"is_for_counts": True, "ties_sum": True, "column_shares": self.shares}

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

    def constants(self) -> list[Any]:
        return [self.total]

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
