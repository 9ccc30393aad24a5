"""`normalize` with a number or "median": each row of counts, rescaled to one total."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Floats, InputError, Positions, option_value, stored
from pcakit._base.arithmetic import scattered
from pcakit._blocks import Block, CellBlock
from pcakit._operator import Reader
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import Preview, Previews
from pcakit._prepare.row_wise import OverSum, count_empty, observed
from pcakit._prepare.step import learned


@dataclass(frozen=True, eq=False)
class Normalize(OverSum, Previews):
    """Multiplies each row so that it adds up to `total`."""

    name = "normalize"
    saved: ClassVar = {"total": stored.is_positive, "shares": stored.is_vector}
    holds_for_refits = False

    #: The total of every row. If it is to be the median, it is 0 until that is known.
    total: float
    #: Each column's share of the training rows' totals, by which rows that lack some columns are normalised.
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
        sizes = self.shares if means is None else np.maximum(means, 0)
        if not sizes.any():
            return super().allowing_for_gaps(n_columns)
        return replace(self, usual_shares=sizes / sizes.sum())

    @property
    def previews(self) -> bool:
        return self.total == 0

    def previewed(self, preview: Preview) -> Self:
        """The step with the median total of the rows that are not empty. A weight counts as that many rows."""
        totals, weights = self._totals_and_weights(preview.reader)
        counted = np.flatnonzero((totals > 0) & (weights > 0))
        if not len(counted):
            raise InputError(
                option_value(normalize="median"), " needs counts, and no row has a total above 0. Check the data."
            )
        return replace(self, total=_weighted_median(totals[counted], weights[counted]))

    def _totals_and_weights(self, reader: Reader) -> tuple[Floats, Floats]:
        """The total and the weight of every row, from one pass."""

        def of_block(block: Block) -> tuple[Floats, Floats]:
            sums = [self.row_sums(cells) for cells in block.cellwise()]
            joined = np.hstack(sums) if block.axis == ROWS else sum(sums)
            return np.asarray(joined), block.row_weights()

        axis = reader.source.axes[0]
        sums, weights = zip(*reader.gather(axis, of_block), strict=True)
        if axis == ROWS:
            return self.whole(np.hstack(sums)), np.hstack(weights)
        return self.whole(np.sum(sums, axis=0)), weights[0]  # every block of columns has the same rows

    def with_totals(self, totals: Floats) -> Self:
        shares = self.usual_shares
        if shares is None:
            shares = totals / (totals.sum() or 1)
        return type(self)(self.total, shares, usual_shares=self.usual_shares)

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        totals = moments.survey.column_totals
        fitted = self if totals is None else self.with_totals(totals)
        _, moments = super().learn(moments)
        return fitted, moments

    @property
    def keeps_zeros(self) -> bool:
        return True

    @property
    def skips_empty_columns(self) -> bool:
        return not self.is_fitted and self.usual_shares is None

    def with_empty_columns(self, asked: Self, columns: Positions, width: int) -> Self:
        return replace(self, shares=scattered(self.shares, columns, width))

    def for_columns(self, read: Array, variables: Array) -> Self:
        if not self.is_fitted:
            return self
        share = self.shares[read].sum() if len(self.shares) else 0
        if not share:  # a model from before the shares were kept takes the columns as alike
            share = read.mean()
        return type(self)(self.total * float(share))

    def constants(self) -> list[Any]:
        return [self.total]

    def terms(self, raw: CellBlock) -> Any:
        return observed(raw)

    def apply(self, block: CellBlock, sums: Floats) -> CellBlock:
        row_totals = self.whole(sums)
        factors = self.total / np.where(row_totals > 0, row_totals, 1)
        return replace(
            block,
            values=block.values * block.expand(factors, ROWS),
            n_empty_rows=count_empty(block, row_totals == 0),
            column_totals=None if self.is_fitted else _column_totals(block),
        )

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        if read is None:
            return rows
        row_totals = self.whole(self.dense_row_sums(read))
        return rows * (row_totals[:, None] / self.total)

    def describe(self) -> str:
        return f"rows normalised to {self.total:g}"

    def fault(self, n_read: int, n_variables: int) -> str | None:
        is_sound = 0 < self.total < np.inf and self.shares.shape in ((0,), (n_read,)) and (self.shares >= 0).all()
        return None if is_sound else f"rows normalised to {self.total}, or impossible shares of that"


def _column_totals(block: CellBlock) -> Floats:
    """The weighted total of each column's observed cells."""
    cells = observed(block)
    if block.weights is not None:
        cells = cells * block.expand(block.weights, ROWS)
    return block.totals(cells, COLUMNS)


def _weighted_median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    cumulative = np.cumsum(weights[order])
    # Where the rows split exactly in two, both middle ones count, however the weights' sums were rounded.
    halves = cumulative[-1] / 2 * np.array([1 - 1e-10, 1 + 1e-10])
    middle = order[np.searchsorted(cumulative, halves)]
    return float(values[middle].mean())
