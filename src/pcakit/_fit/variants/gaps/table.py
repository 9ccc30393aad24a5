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
    """A prepared table that has gaps. Each of its forms is worked out when it is first needed."""

    steps: Pipeline
    moments: Moments
    #: What takes each centred variable to the solvers' units, in which the trace is 1.
    factor: Floats
    #: The rows that count, with those that a weight repeats.
    n_rows: float

    @cached_property
    def filled(self) -> PreparedMatrix:
        """The matrix Z. It is centred even where the model is not, so that a filled cell is 0."""
        spread = self.moments.spread
        mean = self.steps.fill_values
        return PreparedMatrix(
            reader=self.moments.reader,
            mean=mean,
            deviation=self.moments.deviation,
            factor=self.factor,
            term=self.steps.term(),
            remainder=spread.mean_less(mean),
        )

    @cached_property
    def unfilled(self) -> Reader:
        """A reader of the cells with their gaps left in."""
        return self.moments.reader.through(adjust.leaving_gaps(self.steps).on_cells())

    @cached_property
    def variance(self) -> Floats:
        """The variance of each variable about its mean, in the solvers' units."""
        return (self.moments.deviation * self.factor) ** 2 * self.moments.divisor

    @cached_property
    def offset(self) -> Floats:
        """The mean that the model leaves in, in the solvers' units."""
        return (self.steps.fill_values - self.steps.mean) * self.factor

    @cached_property
    def column_shares(self) -> Floats:
        """The share of the weight that is observed in each variable."""
        return np.minimum(self.moments.spread.weight / self.moments.survey.weight, 1)

    @cached_property
    def root_weights(self) -> Floats:
        source = self.moments.reader.source.stored()
        return np.ones(source.n_rows) if source.weights is None else np.sqrt(source.weights)

    @cached_property
    def _importance(self) -> Floats:
        """Each variable's share of the variance, by which it counts in the observed share of a row."""
        return self.variance / (self.variance.sum() or 1)

    @cached_property
    def row_shares(self) -> Floats:
        """The share of the variance that is observed in each row."""
        lost = self.marks(ROWS).carry(ROWS, np.sqrt(self._importance)[None], single=False)[0]
        return np.where(lost < 1 - 1e-12, 1 - lost, 0)  # exactly 0 for a blank row, however its sum was rounded

    def shares(self, side: Axis) -> Floats:
        """The observed share of each place on this side."""
        return self.column_shares if side == COLUMNS else self.row_shares

    def marks(self, side: Axis) -> PreparedMatrix:
        """A matrix of the gaps, whose Gram matrix on this side is the share of lines that lack both of two places."""
        if side == ROWS:
            return gap_marks(self.unfilled, np.sqrt(self._importance), keeps_weights=False)
        return gap_marks(self.unfilled, np.full(len(self.factor), self.moments.survey.weight**-0.5))

    def lacking(self, side: Axis, single: bool) -> Gram:
        """The share of the lines that lack both of two places on this side, for every pair."""
        survey = self.moments.survey
        reader = self.unfilled
        d = len(self.factor)
        is_dense = reader.device.is_host and reader.working.block_kind.centres_on_load
        rows_count_once = survey.n_counted == survey.weight == survey.weight_squares
        is_narrow = side == COLUMNS and d <= _COUNTED_COLUMNS
        if not (is_narrow and is_dense and rows_count_once):
            return self.marks(side).gram(side, single)

        # For a narrow dense table it is quicker to count the rows than to multiply them.
        def add(counts: Floats, block: Block) -> None:
            counts += block.gap_pairs()

        shares = reader.fold(ROWS, lambda: np.zeros((d, d)), add, iadd) / survey.weight
        return Gram(shares, shares.diagonal().copy(), ROUNDOFF)

    def n_lines(self, side: Axis) -> float:
        """How many lines an entry of the Gram matrix on this side sums over. A variable counts by its variance."""
        if side == COLUMNS:
            return self.n_rows
        return float(1 / (np.square(self._importance).sum() or 1))

    def row_squares(self) -> Floats:
        """The diagonal of ZZᵀ."""
        matrix = self.filled
        shift = matrix.shift(single=False)

        def of_block(block: Block) -> Floats:
            piece = matrix.piece(replace(block, weights=None), shift, single=False)
            return piece.squared_lengths() * block.row_weights()

        return np.concatenate(matrix.reader.gather(ROWS, of_block))

    def less(self, part: LowRank) -> PreparedMatrix:
        """Z less this part of the cells, and still 0 in the gaps."""
        term = part if self.filled.term is None else self.filled.term.plus(part)
        cell_steps = *self.unfilled.steps, adjust.filling_onto(self.steps, term)
        return replace(self.filled, reader=self.filled.reader.through(cell_steps), term=term)
