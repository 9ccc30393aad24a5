"""Rows rebuilt from their scores, and how far they lie from the true ones."""

import functools
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pcakit._base import Array, Floats, InputError, Positions
from pcakit._base.arithmetic import scattered
from pcakit._base.devices import like_input
from pcakit._formats.writers.output import Rows
from pcakit._libraries import naming_absent_libraries
from pcakit._model.columns import Layout
from pcakit._model.containers import as_rows, gathered, lazily
from pcakit._model.projection.narrow import Narrowed
from pcakit._model.result import Result, whitens
from pcakit._model.scoring import each_row
from pcakit._prepare import Pipeline
from pcakit._sources import NO_COLUMNS, Table, is_batch, is_lazy

#: Rows are far wider than their scores, so a file gets about this many cells at a time.
_WRITTEN_CELLS = 1 << 21


@naming_absent_libraries
def inverse_transform(result: Result, scores: Any, *, whiten: bool = False) -> Any:
    """The rows that have these scores, in a container like theirs."""
    if result.layout.shape is not None and isinstance(scores, list) and scores and is_batch(scores[0]):
        return [inverse_transform(result, batch, whiten=whiten) for batch in scores]
    table, is_row = as_rows(scores)
    if result.layout.shape is not None or table.origin.whole is not None:
        return _rebuilt_in_shape(result, scores, table, is_row, whiten)
    names: Any = result.layout.variable_index() if table.labelled else ()
    if is_lazy(scores):
        if not table.labelled:
            names = result.feature_names
        of_partition = functools.partial(inverse_transform, result, whiten=whiten)
        return lazily(table, _score_columns(result, table), of_partition, names)
    rows = gathered(rebuilt_runs(result, table, whiten), names, as_frame=table.labelled, is_row=is_row)
    return like_input(rows, scores)


def _rebuilt_in_shape(result: Result, scores: Any, table: Table, is_row: bool, whiten: bool) -> Any:
    from pcakit._model import in_shape
    from pcakit._shapes.results import over_all_cells, shaped

    if is_row:
        table = in_shape.as_single_row(scores, table)
    table = in_shape.as_scores(table, result.layout, result.n_components)
    shape, cells = in_shape.shape_of_rebuilt(result.layout, table)

    def rebuilt(table: Table) -> Array:
        runs = rebuilt_runs(result, table, whiten, in_short_runs=True)
        return in_shape.stacked((over_all_cells(run.numbers, cells, shape.n_cells) for run in runs), shape.n_rows)

    def of_band(band: Table) -> Array:
        rows = np.concatenate([run.numbers for run in rebuilt_runs(result, band, whiten)])
        return over_all_cells(rows, cells, shape.n_cells)

    matrix = in_shape.lazily_by_rows(table, _score_columns(result, table), of_band, shape.n_cells)
    return shaped(shape, like_input(rebuilt(table), scores) if matrix is None else matrix)


@naming_absent_libraries
def reconstruction_error(result: Result, data: Any) -> Any:
    """The distance of each row from its rebuilt self, in the data's units."""
    table, is_row = as_rows(data, result.layout)

    def distance(z: Floats) -> Floats:
        return _distance(result.steps, result.components, z)

    def narrow_distance(narrowed: Narrowed) -> Callable[[Floats], Floats]:
        return functools.partial(_distance, narrowed.steps, narrowed.components)

    if result.layout.shape is not None or table.origin.whole is not None:
        table = result.layout.adapted(table)
    errors = each_row(result, table, distance, narrow_distance)
    if is_row:
        return float(errors[0])
    if table.origin.whole is None:
        return like_input(errors, data)
    from pcakit._model.in_shape import in_shape_of_rows

    return in_shape_of_rows(table, like_input(errors[:, None], data))


def _distance(steps: Pipeline, components: Floats, z: Floats) -> Floats:
    # From the residual itself, since a difference of squared norms would cancel.
    lost = steps.undo_change(z, z - z @ components.T @ components)
    return np.asarray(np.linalg.norm(lost, axis=1))


def rebuilt_runs(
    result: Result, table: Table, whiten: bool, with_labels: bool = False, in_short_runs: bool = False
) -> Iterator[Rows]:
    """The rows of a table of scores, a run at a time."""
    columns = _score_columns(result, table)
    table.check_numeric(columns)
    labels = _label_columns(table) if with_labels else NO_COLUMNS
    in_use = result.in_use
    directions = result.components if in_use is None else in_use.components
    if whitens(whiten):
        directions = directions * np.sqrt(result.explained_variance)[:, None]
    for part in table.parts(columns, labels):
        scores = part.to_array()
        n_rows = max(1, len(scores))  # an empty part still gives one run
        run_length = max(1, _WRITTEN_CELLS // len(result.mean)) if in_short_runs else n_rows
        for first in range(0, n_rows, run_length):
            run = slice(first, first + run_length)
            prepared = scores[run] @ directions.astype(scores.dtype)
            if in_use is not None:
                prepared = scattered(prepared, in_use.columns, len(result.mean))
                prepared[~np.isfinite(scores[run]).all(axis=1)] = np.nan  # as a product with zeros would be
            rows = result.steps.undo(prepared)
            row_names = None if part.row_names is None else part.row_names[run]
            yield Rows(rows, row_names, [label[run] for label in part.labels])


def _score_columns(result: Result, table: Table) -> Positions:
    """Where the scores lie: under their names, in one column of vectors, or else by position."""
    k = result.n_components
    names = table.names or ()
    if "RC1" in names:
        raise InputError("These are rotated scores. Rebuild rows from the unrotated ones, PC1, PC2, …")
    if "PC1" in names:
        return Layout(width=k, positions=np.arange(k), names=tuple(result.names)).find_in(table)
    vector_columns = [columns for columns in table.groups.values() if len(columns) == k]
    if len(vector_columns) == 1:
        return np.array(vector_columns[0])
    return Layout(width=k, positions=np.arange(k), names=None).find_in(table)


def _label_columns(table: Table) -> Positions:
    """The columns beside named scores, but for the one that names the rows."""
    if "PC1" not in (table.names or ()):
        return NO_COLUMNS
    others = [column for column in range(table.n_columns) if not re.fullmatch(r"PC\d+", table.name(column))]
    return np.array([column for column in others if column != table.id_column], np.intp)
