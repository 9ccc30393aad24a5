"""The scores of a part's rows: their products with the components, corrected for gaps and for shrinkage."""

from typing import Any, NamedTuple

import numpy as np

from pcakit._base import ROWS, Array, Floats
from pcakit._blocks import Block
from pcakit._model.gaps.least_squares import LEAST_OBSERVED, on_observed_cells
from pcakit._model.members import are_members, products_with_probes
from pcakit._model.projection.gap_count import GapCount, PartGaps
from pcakit._model.projection.gap_rule import GapRule
from pcakit._model.projection.model_input import ModelInput, rows_of
from pcakit._model.result import Result
from pcakit._model.shrinkage import gains, unshrunk
from pcakit._operator import PreparedMatrix, Reader, fits_float32
from pcakit._prepare import Pipeline, adjust
from pcakit._sources import Part, counts_as_float32


class Unbiasing:
    """Which rows are new to the model, and are to have the shrinkage of their scores undone."""

    def __init__(self, result: Result, unbiased: bool | Array | None) -> None:
        #: Whether the model tells the new rows by itself, as those that are not among its members.
        self.seeks_members = bool(result.members) and (unbiased is None or unbiased is True)
        self._asked = self.seeks_members if unbiased is None else unbiased
        self.has_new_rows = self._asked is not False and bool(np.any(self._asked))

    def asked_in(self, part: Part) -> Array:
        """Marks the part's rows that count as new, before any members are sought."""
        if isinstance(self._asked, np.ndarray):
            return self._asked[rows_of(part)]
        return np.full(part.source.n_rows, self._asked)


class Scored(NamedTuple):
    scores: Array
    is_new: Array  # marks the rows whose shrinkage was undone


class Scoring:
    """Scores the parts of one table."""

    def __init__(self, data: ModelInput, rule: GapRule, count: GapCount, unbiasing: Unbiasing) -> None:
        self._input = data
        self._result = data.result
        self._rule = rule
        self._count = count
        self._unbiasing = unbiasing

    def of_part(self, part: Part, directions: Floats) -> Scored:
        """The products of the part's prepared rows with these directions."""
        steps = self._input.steps_for(part)
        is_new = self._unbiasing.asked_in(part)
        holds_genotypes = self._input.table.origin.field.holds_genotypes
        dtype = np.float32 if counts_as_float32(part.source.dtype) and not holds_genotypes else np.float64

        with self._input.reader(part, uses_blas=False) as reader:
            if self._rule.uses_least_squares or self._unbiasing.has_new_rows:
                scores, is_new = self._corrected(part, reader, steps, is_new, dtype)
                scores = np.asarray(scores @ (self._result.components @ directions.T), dtype)
            elif holds_genotypes:  # which nearly always have gaps
                scores = self._checking_first(reader, steps, directions, dtype)
            else:
                scores = self._checking_after(reader, steps, directions, dtype)
        return Scored(scores, is_new)

    def on_device(self, directions: Floats) -> Any:
        """The scores of an array on a card, without leaving the card. None if any cell needs a closer look."""
        (part,) = self._input.table.parts(self._input.columns)
        device = part.source.device
        if device.is_host or not device.has_float64:
            return None
        if self._result.layout.keep is not None or self._unbiasing.has_new_rows:
            return None
        xp = device.xp
        is_float32 = counts_as_float32(part.source.dtype)
        dtype = xp.float32 if is_float32 else xp.float64
        single = is_float32 and self._model_fits_float32()

        with self._input.reader(part, uses_blas=False) as reader, device.current():
            matrix = self._input.steps_for(part).matrix(reader, self._result.training.deviation)
            shift = matrix.shift(single)

            def score_block(block: Block) -> Any:
                scores = matrix.piece(block, shift, single).forward_in_place(directions)
                if isinstance(scores, np.ndarray):
                    scores = device.put(scores)
                return xp.astype(scores, dtype)

            runs = matrix.reader.gather(ROWS, score_block)
            if runs and all(xp.all(xp.isfinite(run)) for run in runs):
                return xp.concat(runs)
            return None

    # Plain projection

    def _model_fits_float32(self) -> bool:
        result = self._result
        return fits_float32(result.mean, result.training.deviation, 1 / result.scale)

    def _products(self, reader: Reader, steps: Pipeline, vectors: Floats, dtype: Any, single: bool = False) -> Array:
        """The products of the rows, as these steps prepare them, with the vectors."""
        matrix = steps.matrix(reader, self._result.training.deviation)
        return np.ascontiguousarray(matrix.carry(ROWS, vectors, single, dtype).T)

    def _filled_products(self, reader: Reader, gaps: PartGaps, vectors: Floats, dtype: Any) -> Array:
        """The products with the vectors once the steps have filled the gaps, and NaN for rows that get no result."""
        products = self._products(reader, gaps.filling_steps, vectors, dtype)
        products[gaps.unscored_rows] = np.nan
        return products

    def _checking_first(self, reader: Reader, steps: Pipeline, directions: Floats, dtype: Any) -> Array:
        """The scores of rows that are likely to have gaps, so that those are counted before any product is formed."""
        gaps = self._count.check_part(reader, steps)
        if self._rule.expects_gaps and gaps.n_gaps:
            return self._rule.estimates.scores(reader, steps, directions).astype(dtype)
        return self._filled_products(reader, gaps, directions, dtype)

    def _checking_after(self, reader: Reader, steps: Pipeline, directions: Floats, dtype: Any) -> Array:
        """The scores of rows that are likely to be whole.

        A gap or an infinity spoils its row's scores, so clean data need no separate check. Only columns that a
        selection leaves out would go unseen.
        """
        single = dtype == np.float32 and self._model_fits_float32()
        scores = self._products(reader, steps, directions, dtype, single)
        if self._result.layout.keep is None and np.isfinite(scores[:, :1]).all():
            return scores
        if self._result.layout.keep is None and self._rule.drops_no_data and not np.isinf(scores).any():
            return scores  # which are NaN just where they should be

        gaps = self._count.check_part(reader, steps)
        is_spoilt = ~np.isfinite(scores[:, 0])
        if is_spoilt.any():
            if not self._rule.expects_gaps:
                return self._filled_products(reader, gaps, directions, dtype)
            scores[is_spoilt] = self._rule.estimates.scores(reader, steps, directions)[is_spoilt]
        scores[gaps.unscored_rows] = np.nan
        return scores

    # Least squares and shrinkage

    def _corrected(self, part: Part, reader: Reader, steps: Pipeline, is_new: Array, dtype: Any) -> Scored:
        """The scores on the components, from each row's observed cells and with the shrinkage of new rows undone."""
        result, rule = self._result, self._rule
        gaps = self._count.check_part(reader, steps)
        expected = None
        if rule.expects_gaps and gaps.n_gaps:
            expected = rule.estimates.scores(reader, steps, result.components)

        # Start from the rows as they are once filled.
        filled = self._filled_products(reader, gaps, result.components, dtype)
        matrix = gaps.filling_steps.matrix(reader, result.training.deviation)
        squares = matrix.row_squares() if is_new.any() else np.zeros(len(filled))
        scores = filled.astype(float)
        distances = squares - np.square(filled, dtype=float).sum(axis=1)
        if self._unbiasing.seeks_members:
            observed_shares = np.maximum(1 - gaps.by_row / part.source.n_columns, LEAST_OBSERVED)
            is_new = ~self._are_members(matrix, scores, squares, observed_shares)

        if (rule.uses_observed_cells and self._count.n_gaps) or rule.has_absent:
            scores, distances = on_observed_cells(
                result, gaps.filling_steps, reader, absent=self._input.absent, filled=filled, squares=squares
            )
            if expected is not None:
                scores = expected
                distances = np.nan_to_num(distances)
            elif not rule.solves_all_rows and not rule.has_absent:
                scores[~is_new] = filled[~is_new]

        if is_new.any():
            scores[is_new] = unshrunk(result, scores[is_new], distances[is_new])
        if rule.uses_least_squares and not rule.expects_gaps:
            self._predict_undetermined(scores, reader, steps, gaps, is_new)
            self._count.n_barely_observed += int(np.isnan(scores[:, 0]).sum())
        return Scored(scores, is_new)

    def _are_members(self, matrix: PreparedMatrix, scores: Floats, squares: Floats, observed_shares: Floats) -> Array:
        """Marks the rows that the model was fitted to, given the filled rows' scores and squared lengths."""
        members = self._result.members
        # Filling shrank each row's scores by its observed share.
        residual_squares = squares - np.square(scores).sum(axis=1) / observed_shares
        products = products_with_probes(members, matrix, residual_squares, observed_shares)
        return are_members(members, self._input.table, products)

    def _predict_undetermined(
        self, scores: Floats, reader: Reader, steps: Pipeline, gaps: PartGaps, is_new: Array
    ) -> None:
        """Puts expected scores in place of those that least squares left as NaN.

        It fails where the missing values carry the components. The other values can still predict them.
        """
        has_enough_cells = gaps.by_row <= (1 - LEAST_OBSERVED) * reader.source.n_columns
        is_predictable = np.isnan(scores[:, 0]) & has_enough_cells
        if self._rule.has_absent or not is_predictable.any():
            return
        default_steps = adjust.with_missing(steps, None)
        expected = self._rule.estimates.scores(reader, default_steps, self._result.components)[is_predictable]
        scores[is_predictable] = np.where(is_new[is_predictable, None], expected * gains(self._result), expected)
