"""Scores of rows, from any holder of them and into one like it."""

import functools
import math
import os
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pcakit._base import ROWS, Array, Floats, InputError, flag, tuning
from pcakit._base.devices import is_device_array, like_input
from pcakit._blocks import DenseBlock
from pcakit._formats.writers.output import Outputs, Rows
from pcakit._libraries import naming_absent_libraries
from pcakit._model.containers import as_rows, as_vectors, check_vector_column, gathered, lazily
from pcakit._model.gaps.partial import on_present_columns
from pcakit._model.projection import Projection
from pcakit._model.projection.narrow import NarrowMeasure
from pcakit._model.result import Result, whitens
from pcakit._model.turned import Scorer, Turned, unturned
from pcakit._options.clashes import refuse_clashes
from pcakit._sources import Table, counts_as_float32, has_shape, is_lazy
from pcakit._sources.base import as_floats

if TYPE_CHECKING:
    from pcakit._formats.writers.tables import TableOutput

#: More than `tuning.FEW_CELLS` are still few if they take up to so many multiplications for each of those.
_PRODUCTS_TO_A_CELL = 400
#: Loading a cell costs as much as so many multiplications.
_MIN_WIDTH = 32


@naming_absent_libraries
def transform(
    scorer: Scorer,
    data: Any,
    *,
    whiten: bool = False,
    out: str | os.PathLike[str] | None = None,
    memory: str | float | None = None,
    covariates: Any = None,
    vector_column: str | None = None,
    unbiased: bool | None = None,
    partial: bool = False,
) -> Any:
    """The scores of these rows, with the options that `Model.transform` documents."""
    if memory is not None:
        scorer = scorer.within(memory)
    result = unturned(scorer)
    check_vector_column(vector_column)
    if covariates is not None and not result.steps.removes_covariates:
        raise InputError("covariates is for a model that was fitted with regress_out. Leave it out.")
    if unbiased is not None:
        unbiased = flag("unbiased", unbiased)

    if out is None:
        scores = _in_memory(scorer, data, whiten=whiten, covariates=covariates, unbiased=unbiased, partial=partial)
        return scores if vector_column is None else as_vectors(scores, vector_column)

    from pcakit._formats.writers.tables import TableOutput

    table, _ = as_rows(data)
    with Outputs(table.origin.files) as outputs:
        output = TableOutput(outputs, out, vector_column)
        output.holds_scores_of(result, is_turned=scorer is not result)
        table = with_scores_laid_out(output, scorer, table)
        runs = score_runs(
            scorer,
            table,
            whiten=whiten,
            with_labels=output.takes_labels,
            beside=covariates,
            unbiased=unbiased,
            partial=partial,
        )
        output.write(runs, scorer.names)
    return None


def with_scores_laid_out(output: "TableOutput", scorer: Scorer, table: Table) -> Table:
    """Tells the output the shape of the table's scores, if they have one. Returns the table to score."""
    layout = unturned(scorer).layout
    if layout.shape is None and table.origin.whole is None:
        output.lay_out(None)
        return table
    from pcakit._model.in_shape import shape_of_scores

    table = layout.adapted(table)
    output.lay_out(shape_of_scores(table, scorer.names), holds="scores")
    return table


def _in_memory(
    scorer: Scorer, data: Any, *, whiten: bool, covariates: Any, unbiased: bool | None, partial: bool
) -> Any:
    """The scores in a container like that of the data."""
    result = unturned(scorer)
    is_turned = scorer is not result
    undoes_shrinkage = bool(result.members) if unbiased is None else unbiased
    if not is_turned and not undoes_shrinkage:
        scores = _scores_of_few(result, data, whiten)
        if scores is not None:
            return scores

    layout = result.layout
    if layout.shape is not None or has_shape(data):
        from pcakit._model.shaped_scores import scores_in_shape

        def runs_of(table: Table) -> Iterator[Rows]:
            return score_runs(scorer, table, whiten=whiten, beside=covariates, unbiased=unbiased, partial=partial)

        may_be_direct = covariates is None and not (undoes_shrinkage or partial or result.steps.reads_labels)
        return scores_in_shape(scorer, data, runs_of, whiten=whiten, may_be_direct=may_be_direct)

    table, is_row = as_rows(data)
    if table.origin.whole is not None:  # a file, or nested lists
        return _in_memory(scorer, table, whiten=whiten, covariates=covariates, unbiased=unbiased, partial=partial)
    if not is_turned and not undoes_shrinkage and partial is False:
        scores = _scores_of_small_frame(result, table, whiten)
        if scores is not None:
            return gathered([Rows(scores, table.index, [])], scorer.names, as_frame=table.labelled, is_row=is_row)
    if is_lazy(data) and covariates is None:
        columns = table.numeric() if partial or layout.coding else layout.find_in(table)
        of_partition = functools.partial(transform, scorer, whiten=whiten, unbiased=unbiased, partial=partial)
        by_name = not is_turned and layout.names is not None and not result.steps.reads_labels
        return lazily(table, columns, of_partition, scorer.names, by_name=by_name)

    may_stay_on_device = not (is_turned or is_row or layout.coding)
    if may_stay_on_device and is_device_array(data):
        projection = Projection(result, table, beside=covariates, unbiased=unbiased)
        scores = projection.scores_on_device(result.directions(whiten))
        if scores is not None:
            return scores

    runs = score_runs(scorer, table, whiten=whiten, beside=covariates, unbiased=unbiased, partial=partial)
    return like_input(gathered(runs, scorer.names, as_frame=table.labelled, is_row=is_row), data)


def _scores_of_few(result: Result, data: Any, whiten: bool) -> Array | None:
    """The scores of a small, whole array of just the variables, or None for any other data.

    For such an array the general route would be mostly overhead.
    """
    if type(data) is not np.ndarray or data.dtype.kind not in "iuf" or data.itemsize > 8:
        return None
    n_variables = len(result.mean)
    if data.ndim > 2 or data.shape[-1:] != (n_variables,) or not _are_few(result, data.size):
        return None
    layout = result.layout
    if layout.shape is not None and not layout.shape.is_like_table:
        return None
    if layout.width == n_variables and layout.positions.tobytes() != np.arange(n_variables).tobytes():
        data = data.take(layout.positions, -1)
    scores = _affine_scores(result, data.reshape(-1, n_variables), whiten)
    return scores if scores is None or data.ndim == 2 else scores[0]


def _scores_of_small_frame(result: Result, table: Table, whiten: bool) -> Array | None:
    """The scores of a small, whole frame of just the variables in their order, or None for any other table."""
    layout = result.layout
    if layout.reading or layout.traits or not _are_few(result, table.n_rows * table.n_columns):
        return None
    if table.names is None or tuple(table.names) != layout.names:
        return None
    numbers = table.as_plain_array()
    return None if numbers is None else _affine_scores(result, numbers, whiten)


def _are_few(result: Result, n_cells: int) -> bool:
    """Whether setting up a pass would be much of the work."""
    n_products = n_cells * max(_MIN_WIDTH, result.n_components)
    return 0 < n_cells <= tuning.FEW_CELLS or 0 < n_products <= _PRODUCTS_TO_A_CELL * tuning.FEW_CELLS


def _affine_scores(result: Result, rows: Array, whiten: bool) -> Array | None:
    """The scores of rows of the variables, as one block. None if the model or a cell needs the general route."""
    steps, layout = result.steps, result.layout
    reads_just_variables = layout.keep is None and not layout.coding
    if not (steps.is_affine and reads_just_variables and result.n_components) or "na" in layout.reading:
        return None
    block = DenseBlock(as_floats(rows), axis=ROWS, start=0, weights=None, shift=steps.mean)
    scores: Array = np.zeros((len(rows), result.n_components))
    with np.errstate(all="ignore"):
        vectors = np.divide(result.directions(whiten), steps.divisors, order="C")
        block.multiply(vectors, scores, block.row_weights(), None, single=False)
        if counts_as_float32(rows.dtype):
            scores = scores.astype(np.float32)
        # A gap or an infinity spoils all its row's scores, and so this sum.
        return scores if math.isfinite(np.add.reduce(scores[:, 0])) else None


def score_runs(
    scorer: Scorer,
    table: Table,
    *,
    whiten: bool = False,
    with_labels: bool = False,
    beside: Any = None,
    unbiased: bool | Array | None = None,
    as_fitted: bool = False,
    partial: bool = False,
) -> Iterator[Rows]:
    """The table's scores, a run of rows at a time. `Projection` says what `unbiased` and `as_fitted` mean."""
    result = unturned(scorer)
    score_map = scorer.map_of_scores(whiten) if isinstance(scorer, Turned) else None
    whiten = score_map is None and whitens(whiten)
    directions = None  # unless they differ from the model's own
    if partial is not False and flag("partial", partial):
        table = result.layout.adapted(table)
        narrowed, directions = on_present_columns(result, table, result.directions(whiten))
        lacks_columns = narrowed is not result
        refuse_clashes({"unbiased": bool(np.any(unbiased)), "partial": lacks_columns})
        if lacks_columns:
            result = narrowed
            unbiased = False

    projection = Projection(result, table, beside=beside, unbiased=unbiased, as_fitted=as_fitted)
    for part in projection.parts(with_labels):
        scores = projection.plain_scores(part, whiten) if directions is None else projection.scores(part, directions)
        if score_map is not None:
            matrix, offset = score_map
            scores = (scores @ matrix + offset).astype(scores.dtype, copy=False)
        yield Rows(scores, part.row_names, part.labels)


def measured_runs(
    result: Result,
    table: Table,
    measure: Callable[[Floats], Floats],
    as_fitted: bool = True,
    narrow: NarrowMeasure | None = None,
) -> Iterator[Rows]:
    """What `measure` gives for the table's prepared rows, a run at a time."""
    projection = Projection(result, table, as_fitted=as_fitted)
    for part in projection.parts():
        yield Rows(projection.each_row(part, measure, narrow=narrow), part.row_names, part.labels)


def each_row(
    result: Result, table: Table, measure: Callable[[Floats], Floats], narrow: NarrowMeasure | None = None
) -> Floats:
    """What `measure` gives for each of the table's prepared rows, which count as new ones."""
    runs = measured_runs(result, table, measure, as_fitted=False, narrow=narrow)
    return np.concatenate([rows.numbers for rows in runs])
