"""New rows through a model: the training preparation, then the kernels of the fit."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from pcakit import _kernels
from pcakit._base import (
    ROWS,
    Array,
    Floats,
    InputError,
    Positions,
    Workers,
    counted,
    default_threads,
    listed,
    option,
    option_value,
    warn,
)
from pcakit._base.memory import using_budget
from pcakit._blocks import Block
from pcakit._formats import looks_like_percent
from pcakit._model.estimates import GapEstimates
from pcakit._model.gaps import pairwise_shrinkage
from pcakit._model.least_squares import LEAST_OBSERVED, check_enough_present, complete, on_own_cells
from pcakit._model.members import are_members, products_with_probes
from pcakit._model.result import Result
from pcakit._model.shrinkage import gains, unshrunk
from pcakit._operator import PreparedMatrix, Reader, Resources, fits_float32
from pcakit._prepare import Pipeline, adjust, estimate_gaps, find_gaps, learning
from pcakit._prepare.logged import look_logged
from pcakit._sources import NO_COLUMNS, Part, Table, counts_as_float32

Found = TypeVar("Found")


class Projection:
    """Takes a table a part at a time, and counts its gaps for one warning at the end.

    Genotypes, and rows that are to be `unbiased`, are scored on their own cells. That may be a mask of the rows. A
    model that knows its members takes None or True for the other rows, and any other model takes None for none.
    With `as_fitted`, the gaps of the rows that are not new are filled as the fit filled them. A projection that
    `imputes` wants the best guess of each gap, and not the scores.
    """

    def __init__(
        self,
        model: Result,
        table: Table,
        beside: Any = None,
        unbiased: bool | Array | None = False,
        as_fitted: bool = False,
        imputes: bool = False,
    ) -> None:
        self._model, self._layout, self._memory = model, model.layout, model.training.memory
        self._table = table = model.layout.adapted(table)
        self._columns = model.layout.find_in(table)
        with using_budget(self._memory):
            self._steps = steps = model.steps.for_new_rows(table, self._columns, beside)
        if learning.must_allow_for_gaps(steps):
            self._steps = learning.allowing_for_gaps(steps, len(self._columns))
        table.check_numeric(self._columns)
        self._n_gaps = self._n_rows_with_gaps = self._n_barely_observed = self._n_blank = 0
        self._gaps_by_row: Floats = np.zeros(0)  # of the part that was read last
        self._absent = NO_COLUMNS if table.origin.absent is None else table.origin.absent
        self._seeks_members = bool(model.members) and (unbiased is None or unbiased is True)
        unbiased = self._seeks_members if unbiased is None else unbiased
        #: Of the part that was scored last, the rows whose shrinkage was undone.
        self.is_new: Array = np.zeros(0, bool)
        self._unbiased, self._as_fitted, self._leaves_gaps = unbiased, as_fitted, False
        self._imputes = imputes
        #: A pass that only repeats another's rows turns this off.
        self.warns_of_gaps = not imputes
        fills_means = steps.missing in (None, "mean")
        self._has_new_rows = unbiased is not False and bool(np.any(unbiased))
        self.uses_own_cells = fills_means and (
            self._has_new_rows or ("alleles" in self._layout.traits and not as_fitted)
        )
        #: Whether gaps take their expected values, as they do by default.
        self._expects_gaps = steps.missing is None and not len(self._absent)
        if len(self._absent):
            if not fills_means or steps.recoding or not steps.is_centred:
                plain = f", and no {steps.recoding.not_affine}" * bool(steps.recoding)
                raise InputError(
                    table.origin.cautions[0],
                    " That needs a centred model with ",
                    option_value(missing="mean"),
                    f"{plain}.",
                )
            check_enough_present(model.components, self._absent)

    def parts(self, labels: bool | Positions = False) -> Iterator[Part]:
        """With all the labels, none, or those at these positions."""
        if isinstance(labels, bool):
            labels = self._layout.labels_in(self._table, self._columns) if labels else NO_COLUMNS
        for part in self._table.parts(self._columns, labels, self._memory):
            if part.first_row == 0 and self._layout.reading.get("units"):
                self._check_percentages(part)
            if part.first_row == 0 and self._takes_counts and look_logged(part.source):
                warn(
                    "These values look logged already, and the model takes counts. Give raw ones, as with "
                    + option("layer")
                    + "."
                )
            yield part
        if self.warns_of_gaps:
            self._warn_of_gaps()
        for caution in self._table.reports(self._model.notes):
            warn(caution)

    @property
    def _takes_counts(self) -> bool:
        steps, model = self._steps, self._model
        is_like_cells = steps.takes_logarithm and steps.column_shares is not None and steps.keep is not None
        return is_like_cells and not model.has_finding("logged")

    def _check_percentages(self, part: Part) -> None:
        """Numbers that are not text have no spelling to settle their unit, and are taken as they are."""
        if part.source.is_remote or not part.source.n_rows:
            return
        units, sizes = self._layout.reading["units"], np.abs(part.source.sample(200).toarray().T)
        signed = (
            (self._layout.name(at), own[own > 0])
            for at, own in enumerate(sizes)
            if units.get(self._layout.name(at), " ")[0] == "%"
        )
        if large := [name for name, own in signed if len(own) and looks_like_percent(np.median(own), units[name][1])]:
            warn(f"{listed(large)} had a % sign in training, where 12% was 0.12. Check that the units are the same.")

    def steps_for(self, part: Part) -> Pipeline:
        return self._steps.for_rows(slice(part.first_row, part.first_row + part.source.n_rows))

    @contextmanager
    def _reading(self, part: Part, uses_blas: bool) -> Iterator[Reader]:
        threads = 1 if uses_blas or _kernels.name == "numpy" else default_threads()
        with Workers(threads, limit_blas=False) as workers:
            yield Reader(part.source, Resources(workers, self._memory), self._layout.name, part.first_row)

    def _allow_for_gaps(self, reader: Reader, steps: Pipeline) -> tuple[Pipeline, Array]:
        """Checks every cell. Returns steps that fill the gaps, and the rows that get no result."""
        missing, model = steps.missing, self._model

        def count(found: list[tuple[slice, Floats]], block: Block) -> None:
            reader.refuse_infinity(block)
            if missing == "error":
                reader.refuse_gaps(block)
            if (own := block.gaps_by_row()).any():
                if found and found[-1][0] == block.span(ROWS):
                    own = own + found.pop()[1]
                found.append((block.span(ROWS), own))

        gaps, estimates = np.zeros(reader.source.n_rows), None
        found: list[tuple[slice, Floats]] = reader.fold(reader.source.axes[0], list, count, list.extend)
        for rows, own in found:
            gaps[rows] += own
        self._gaps_by_row = gaps
        self._n_gaps += int(gaps.sum())
        self._n_rows_with_gaps += int(np.count_nonzero(gaps))
        blank = np.flatnonzero(gaps == reader.source.n_columns)
        self._n_blank += len(blank)
        if missing in ("iterative", "pairwise") and found and len((cells := find_gaps(reader, steps))[0]):
            steps = adjust.with_shrinkage(steps, pairwise_shrinkage(model)) if missing == "pairwise" else steps
            estimates = estimate_gaps(reader, steps, cells, model.components, model.training.deviation)
        filling = adjust.filling_gaps(steps, estimates)
        if missing == "drop":
            return filling, np.flatnonzero(gaps)
        return filling, blank if steps.skips_blank_rows else NO_COLUMNS

    @cached_property
    def _estimates(self) -> GapEstimates:
        return GapEstimates(self._model, for_scores=not self._imputes)

    def scores(self, part: Part, directions: Floats) -> Array:
        model, steps, deviation = self._model, self.steps_for(part), self._model.training.deviation
        dtype: Any = (
            np.float32
            if counts_as_float32(part.source.dtype) and not self._table.origin.field.holds_calls
            else np.float64
        )
        is_plain = not (self.uses_own_cells or len(self._absent) or self._has_new_rows)
        vectors = directions if is_plain else model.components
        self.is_new = self._new_rows(part)

        def carried(steps: Pipeline, single: bool) -> Array:
            return np.ascontiguousarray(steps.matrix(reader, deviation).carry(ROWS, vectors, single, dtype).T)

        with self._reading(part, uses_blas=False) as reader:
            if not is_plain or self._table.origin.field.holds_calls:  # which nearly always have gaps
                n_earlier = self._n_gaps
                filling, unscored = self._allow_for_gaps(reader, steps)
                expected = None
                if self._expects_gaps and self._n_gaps > n_earlier:
                    expected = self._estimates.scores(reader, steps, vectors)
                if is_plain and expected is not None:
                    return expected.astype(dtype)
                scores = carried(filling, False)
                scores[unscored] = np.nan
                if is_plain:
                    return scores
                scores = self._corrected(part, filling, filling.matrix(reader, deviation), scores, expected)
                scores = self._with_undetermined(reader, steps, scores)
                return np.asarray(scores @ (model.components @ directions.T), dtype)
            # A gap or an infinity spoils its row's scores, so clean data need no separate check.
            scores = carried(steps, dtype == np.float32 and fits_float32(model.mean, deviation, 1 / model.scale))
            if self._layout.keep is not None or not np.isfinite(scores[:, :1]).all():
                filling, unscored = self._allow_for_gaps(reader, steps)
                is_gappy = ~np.isfinite(scores[:, 0])
                if is_gappy.any() and self._expects_gaps:
                    scores[is_gappy] = self._estimates.scores(reader, steps, vectors)[is_gappy]
                elif is_gappy.any():
                    scores = carried(filling, False)
                scores[unscored] = np.nan
        return scores

    def _new_rows(self, part: Part) -> Array:
        if isinstance(self._unbiased, np.ndarray):
            return self._unbiased[part.first_row : part.first_row + part.source.n_rows]
        return np.full(part.source.n_rows, self._unbiased)

    def _corrected(
        self, part: Part, steps: Pipeline, matrix: PreparedMatrix, filled: Floats, expected: Floats | None
    ) -> Floats:
        """From the scores of the rows that are filled with means, and any of those filled with expected values."""
        squares = matrix.row_squares() if self.is_new.any() else np.zeros(len(filled))
        scores, distances = filled.astype(float), squares - np.square(filled, dtype=float).sum(axis=1)
        if self._seeks_members:
            members, n_columns = self._model.members, part.source.n_columns
            observed = np.maximum(1 - self._gaps_by_row / n_columns, LEAST_OBSERVED)
            residuals = squares - np.square(scores).sum(axis=1) / observed  # filling shrank the scores by that share
            products = products_with_probes(members, matrix, residuals, observed)
            self.is_new = ~are_members(members, self._table, products)
        is_new = self.is_new
        if (self.uses_own_cells and self._n_gaps) or len(self._absent):
            scores, distances = on_own_cells(self._model, steps, part.source, self._absent, filled, squares)
            if expected is not None:
                scores, distances = expected, np.nan_to_num(distances)
            elif (self._as_fitted or "alleles" not in self._layout.traits) and not len(self._absent):
                scores[~is_new] = filled[~is_new]
        if is_new.any():
            scores[is_new] = unshrunk(self._model, scores[is_new], distances[is_new])
        return scores

    def _with_undetermined(self, reader: Reader, steps: Pipeline, scores: Floats) -> Floats:
        """Least squares fails where the missing values carry the components. The others can still predict them."""
        if self._expects_gaps or not (self.uses_own_cells or len(self._absent)):
            return scores
        has_enough = self._gaps_by_row <= (1 - LEAST_OBSERVED) * reader.source.n_columns
        if (rows := np.isnan(scores[:, 0]) & has_enough).any() and not len(self._absent):
            expected = self._estimates.scores(reader, adjust.with_missing(steps, None), self._model.components)[rows]
            scores[rows] = np.where(self.is_new[rows, None], expected * gains(self._model), expected)
        self._n_barely_observed += int(np.isnan(scores[:, 0]).sum())
        return scores

    def scores_on_device(self, directions: Floats) -> Any:
        """Of an array on a card, without leaving it. None if any cell needs a closer look."""
        model, deviation = self._model, self._model.training.deviation
        (part,) = self._table.parts(self._columns)
        device, is_single = part.source.device, counts_as_float32(part.source.dtype)
        if device.is_host or not device.has_float64 or self._layout.keep is not None or self._has_new_rows:
            return None
        xp, single = device.xp, is_single and fits_float32(model.mean, deviation, 1 / model.scale)
        with self._reading(part, uses_blas=False) as reader, device.current():
            matrix = self.steps_for(part).matrix(reader, deviation)
            shift, dtype = matrix.shift(single), xp.float32 if is_single else xp.float64

            def of_block(block: Block) -> Any:
                scores = matrix.piece(block, shift, single).forward_in_place(directions)
                return xp.astype(device.put(scores) if isinstance(scores, np.ndarray) else scores, dtype)

            runs = matrix.reader.gather(ROWS, of_block)
            return xp.concat(runs) if runs and all(xp.all(xp.isfinite(run)) for run in runs) else None

    def each_row(
        self, part: Part, measure: Callable[..., Floats], with_leverage: bool = False, with_gaps: bool = False
    ) -> Floats:
        """What `measure` gives for each row. It sees dense strips of prepared rows, and if asked their leverage.

        `with_gaps` leaves it those that would be filled with means.
        """
        self._leaves_gaps = with_gaps = with_gaps and self._steps.missing in (None, "mean", "pairwise")

        skips_blank_rows = self._steps.skips_blank_rows

        def of_strip(first: int, z: Floats) -> Floats:
            rows = slice(first - part.first_row, first - part.first_row + len(z))
            z[:, self._absent] = np.nan
            is_blank = np.isnan(z).all(axis=1) if with_gaps or skips_blank_rows else NO_COLUMNS
            if not with_gaps and self._expects_gaps:
                if np.isnan(z).any():
                    self._estimates.complete(z)
            elif not with_gaps and (self.uses_own_cells or len(self._absent)):
                complete(z, self._model.components)
                self._n_barely_observed += int(np.isnan(z).any(axis=1).sum())
            leverage = [steps.for_rows(rows).leverage()] * with_leverage
            results = measure(z, *leverage)
            results[is_blank] = np.nan
            return results

        with self._reading(part, uses_blas=True) as reader:
            steps, unscored = self._allow_for_gaps(reader, self.steps_for(part))
            if self.uses_own_cells or with_gaps or self._expects_gaps:
                steps = adjust.leaving_gaps(steps)
            found = self._of_strips(reader, steps, of_strip)
        results = np.concatenate([of_strip(part.first_row, np.zeros((0, len(self._model.mean)))), *found])
        results[unscored] = np.nan
        return results

    def total(self, part: Part, measure: Callable[[int, Floats], Floats]) -> Floats:
        """The sum of `strips`."""
        return np.asarray(np.sum(self.strips(part, measure), axis=0))

    def strips(self, part: Part, measure: Callable[[int, Floats], Found]) -> list[Found]:
        """What `measure` gives for each strip of prepared rows, which keep their gaps. It is told its first row."""
        with self._reading(part, uses_blas=True) as reader:
            return self._of_strips(reader, self.steps_for(part), measure)

    def chosen_rows(self, part: Part, rows: Positions, measure: Callable[[Floats], Floats]) -> list[Floats]:
        """What `measure` gives for runs of these prepared rows of the table, which ascend and keep their gaps."""

        def of_strip(first: int, z: Floats) -> Floats:
            z[:, self._absent] = np.nan
            return measure(z[rows[slice(*np.searchsorted(rows, [first, first + len(z)]))] - first])

        return self.strips(part, of_strip)

    def _of_strips(self, reader: Reader, steps: Pipeline, measure: Callable[[int, Floats], Found]) -> list[Found]:
        def of_strip(first: int, rows: Floats) -> Found:
            z = steps.for_rows(slice(first, first + len(rows))).forward(rows)
            return measure(reader.first_row + first, z)

        def of_block(block: Block) -> list[Found]:
            return [of_strip(block.start + lines.start, rows) for lines, rows in block.strips()]

        return [own for results in reader.through(steps.on_cells()).gather(ROWS, of_block) for own in results]

    def _warn_of_gaps(self) -> None:
        rows, steps = counted(self._n_rows_with_gaps, "row"), self._steps
        if self._n_blank and steps.missing == "pairwise" and steps.scores_blank_rows and not self._leaves_gaps:
            warn(f"Wholly blank, and so placed at the centre: {counted(self._n_blank, 'row')}.")
        if count := self._n_barely_observed:
            warn(
                f"The result is NaN for {counted(count, 'row')} with under {LEAST_OBSERVED:.0%} of the values observed."
            )
        if self._n_gaps and steps.missing is None and not self._model.has_finding("gaps"):  # or else the fit has warned
            blank = f" The result is NaN for {counted(self._n_blank, 'row')} with no value." if self._n_blank else ""
            warn(f"Estimated {counted(self._n_gaps, 'missing value')} in {rows} from the rest of the row.{blank}")
        elif self._n_gaps and steps.warns_of_means and (self.uses_own_cells or self._leaves_gaps):
            warn(f"Scored {rows} with missing values on the observed values alone.")
        elif self._n_gaps and steps.warns_of_means:
            warn(f"Filled {counted(self._n_gaps, 'missing value')} in {rows} with the training means.")
        elif self._n_gaps and self._steps.missing == "drop":
            warn(
                f"The result is NaN for {rows} with missing values, since the model has "
                + option_value(missing="drop")
                + "."
            )
