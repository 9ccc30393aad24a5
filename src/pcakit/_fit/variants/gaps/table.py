"""The prepared table with its gaps, in the forms that the estimates need."""

from dataclasses import dataclass, replace
from functools import cached_property
from operator import iadd

import numpy as np

from pcakit._base import COLUMNS, ROWS, Axis, Floats
from pcakit._blocks import Block
from pcakit._operator import ROUNDOFF, Gram, LowRank, PreparedMatrix, Reader
from pcakit._prepare import Moments, Pipeline, adjust
from pcakit._prepare.marks import gap_marks

#: The most variables whose pairs of gaps are counted. Beyond that the Gram kernel is as quick.
_COUNTED_COLUMNS = 40


@dataclass(frozen=True)
class GappyTable:
    steps: Pipeline
    moments: Moments
    #: What takes each centred variable to the solvers' units, in which the trace is 1.
    factor: Floats
    #: The rows that count, with those that a weight repeats.
    n_rows: float

    @cached_property
    def filled(self) -> PreparedMatrix:
        """Z. It is centred even where the model is not, so that a filled cell is 0."""
        spread, mean = self.moments.spread, self.steps.fill_values
        remainder = (spread.origin - mean) + spread.offset
        return PreparedMatrix(
            self.moments.reader, mean, self.moments.deviation, self.factor, self.steps.term(), remainder
        )

    @cached_property
    def unfilled(self) -> Reader:
        return self.moments.reader.through(adjust.leaving_gaps(self.steps).on_cells())

    @cached_property
    def variance(self) -> Floats:
        """Of each variable about its mean, in the solvers' units."""
        return (self.moments.deviation * self.factor) ** 2 * self.moments.divisor

    @cached_property
    def offset(self) -> Floats:
        """The mean that the model leaves in, in the same units."""
        return (self.steps.fill_values - self.steps.mean) * self.factor

    @cached_property
    def column_shares(self) -> Floats:
        """Of the weight, what is observed in each variable."""
        return np.minimum(self.moments.spread.weight / self.moments.found.weight, 1)

    @cached_property
    def root_weights(self) -> Floats:
        source = self.moments.reader.source.stored()
        return np.ones(source.n_rows) if source.weights is None else np.sqrt(source.weights)

    @cached_property
    def _importance(self) -> Floats:
        """Of each variable, for the shares of a row. They add up to 1."""
        return self.variance / (self.variance.sum() or 1)

    @cached_property
    def row_shares(self) -> Floats:
        """Of the variance, what is observed in each row."""
        lost = self.marks(ROWS).carry(ROWS, np.sqrt(self._importance)[None], False)[0]
        return np.where(lost < 1 - 1e-12, 1 - lost, 0)  # exactly 0 for a blank row, however its sum was rounded

    def shares(self, side: Axis) -> Floats:
        return self.column_shares if side == COLUMNS else self.row_shares

    def marks(self, side: Axis) -> PreparedMatrix:
        """Its Gram matrix on this side holds the share of the lines that lack both of two places."""
        if side == ROWS:
            return gap_marks(self.unfilled, np.sqrt(self._importance), keeps_weights=False)
        return gap_marks(self.unfilled, np.full(len(self.factor), self.moments.found.weight**-0.5))

    def lacking(self, side: Axis, single: bool) -> Gram:
        """That Gram matrix. For a narrow dense table it is quicker to count the rows than to multiply them."""
        found, reader, d = self.moments.found, self.unfilled, len(self.factor)
        is_dense = reader.device.is_host and reader.working.block_kind.centres_on_load
        rows_count_once = found.n_counted == found.weight == found.weight_squares
        if side == ROWS or d > _COUNTED_COLUMNS or not (is_dense and rows_count_once):
            return self.marks(side).gram(side, single)

        def add(counts: Floats, block: Block) -> None:
            counts += block.gap_pairs()

        shares = reader.fold(ROWS, lambda: np.zeros((d, d)), add, iadd) / found.weight
        return Gram(shares, shares.diagonal().copy(), ROUNDOFF)

    def n_lines(self, side: Axis) -> float:
        """That an entry of the Gram matrix on this side sums over. A variable counts by its variance."""
        return self.n_rows if side == COLUMNS else float(1 / (np.square(self._importance).sum() or 1))

    def row_squares(self) -> Floats:
        """The diagonal of ZZᵀ."""
        matrix, shift = self.filled, self.filled.shift(False)

        def of_block(block: Block) -> Floats:
            return matrix.piece(replace(block, weights=None), shift, False).squared_lengths() * block.row_weights()

        return np.concatenate(matrix.reader.gather(ROWS, of_block))

    def less(self, part: LowRank) -> PreparedMatrix:
        """Z less this part of the cells, and still 0 in the gaps."""
        term = part if self.filled.term is None else self.filled.term.plus(part)
        cell_steps = *self.unfilled.steps, adjust.filling_onto(self.steps, term)
        return replace(self.filled, reader=self.filled.reader.through(cell_steps), term=term)
