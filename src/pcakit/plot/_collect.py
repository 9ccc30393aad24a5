"""Reading a table into a cloud, with one pass for the scores and in bounded memory."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from pcakit._base import InputError, Positions, tuning
from pcakit._base.fork import check_polars_can, polars_runs
from pcakit._formats.writers.output import Rows
from pcakit._model import Projection, Result, as_rows
from pcakit._sources import NO_COLUMNS, Table
from pcakit._sources.frame import FrameTable
from pcakit._wrappers.indicators import uncoded
from pcakit.plot._basis import Basis
from pcakit.plot._cloud import P_VALUE, Cloud, joined
from pcakit.plot._coding import from_pandas, has_long_codes
from pcakit.plot._row_namer import RowNamer
from pcakit.stats._find_clock import candidate_labels
from pcakit.stats._outliers import Screen

#: A small memory budget lowers the number of rows drawn, as far as this.
_MIN_ROWS = 50_000
#: Of a raster, so many pixels show the density as well as more would, and leave the memory to its strips.
_MAX_PIXELS = 50_000


def table_to_draw(result: Result, data: Any) -> Table:
    """The user's data as the result reads them, without any rows of totals."""
    table, _ = as_rows(data, result.layout)
    return result.layout.adapted(table, without_totals=True)


def time_labels(result: Result, table: Table) -> Positions:
    """The labels to read for the rows' times."""
    labels = candidate_labels(result, table)
    if len(labels):
        check_polars_can("Rows cannot be drawn by their labels")
    return labels


def collect(
    basis: Basis,
    table: Table,
    components: Sequence[int],
    columns: Sequence[int] = (),
    screen: Screen | None = None,
    with_times: bool = False,
) -> Cloud:
    """The table's rows on these components. `columns` come along as labels, and may also be variables.

    `with_times` finds out whether the rows are a series, and then names by their dates those that have no names.
    """
    memory = basis.result.training.memory
    wanted = np.unique(np.array(columns, np.intp))
    numeric = np.intersect1d(wanted, table.numeric())
    numeric_variables = np.intersect1d(numeric, basis.result.layout.find_in(table))
    label_columns = np.setdiff1d(wanted, numeric_variables)
    if len(label_columns):
        check_polars_can("Rows cannot be drawn by their labels")
    row_bytes = 8 * (len(components) + 2) + 16 * (len(wanted) + 1)
    if screen:
        row_bytes += 64
    # The peak is four samples: 1.5 held, 1.5 joined, and 1 thinned.
    max_points = min(tuning.PLOTTED_ROWS, max(_MIN_ROWS, int(memory / (4 * row_bytes))))
    if table.origin.field.has_no_data:
        max_points = min(max_points, _MAX_PIXELS)
    namer = RowNamer(candidate_labels(basis.result, table) if with_times and polars_runs() else NO_COLUMNS)
    cloud = namer.finished(
        _sample(_clouds_of_parts(basis, table, components, label_columns, screen, namer), max_points)
    )
    if not len(cloud):
        raise InputError("There is no row to draw: the data are empty, or every row is dropped for missing values.")
    labels = _typed_labels(table, cloud, wanted, numeric, label_columns, memory)
    return replace(cloud, labels={name: labels[name] for name in map(table.name, columns) if name in labels})


def _sample(clouds: Iterator[Cloud], max_points: int) -> Cloud:
    """Joins clouds, and thins them whenever they have grown half as large again as the sample."""
    held: list[Cloud] = []
    for cloud in clouds:
        held.append(cloud)
        if sum(map(len, held)) > 1.5 * max_points:
            held = [joined(held).thinned(max_points)]
    return joined(held).thinned(max_points)


def _clouds_of_parts(
    basis: Basis,
    table: Table,
    components: Sequence[int],
    label_columns: Positions,
    screen: Screen | None,
    namer: RowNamer,
) -> Iterator[Cloud]:
    directions, offsets = basis.scoring(components)
    rng = np.random.default_rng(0)
    projection = Projection(basis.result, table, unbiased=None)
    judging = Projection(screen.model if screen else basis.result, table)
    read_columns = np.union1d(label_columns, namer.labels)

    for part in projection.parts(read_columns):
        labels = dict(zip(read_columns, part.labels, strict=True))
        earlier_gaps = projection.n_gaps
        numbers = projection.scores(part, directions)
        numbers += offsets
        if screen:
            numbers = np.hstack([numbers, judging.each_row(part, screen.measure, with_leverage=True, with_gaps=True)])
        tests = numbers[:, len(components) :]
        n_rows = len(numbers)
        rows: dict[str, Any] = {
            "position": part.first_row + np.arange(n_rows),
            "key": rng.random(n_rows),
            "is_new": projection.is_new,
        }
        names = namer.names(Rows(numbers, part.row_names, [labels[column] for column in namer.labels]))
        if names is not None:
            rows["name"] = names
        scored = np.flatnonzero(np.isfinite(numbers[:, 0]))
        cloud = Cloud(
            components=components,
            screen=screen,
            rows=pl.DataFrame(rows),
            scores=numbers[:, : len(components)],
            tests=tests,
            labels={table.name(column): labels[column] for column in label_columns},
            n_rows=n_rows,
            n_unscored=n_rows - len(scored),
            n_flagged=int((tests[:, P_VALUE] < screen.alpha).sum()) if screen else 0,
            n_gaps=projection.n_gaps - earlier_gaps,
        )
        yield cloud.only(scored) if cloud.n_unscored else cloud


def _typed_labels(
    table: Table, cloud: Cloud, wanted: Positions, numeric: Positions, label_columns: Positions, memory: float
) -> dict[str, pl.Series]:
    """The points' values in the wanted columns, each in the type that shows it best.

    Of those columns, the cloud has only `label_columns` so far.
    """
    labels = dict(cloud.labels)
    # A text file's labels are as they were written, so its numbers are read again as numbers.
    unread = [
        column for column in numeric if column not in label_columns or labels[table.name(column)].dtype == pl.String
    ]
    exact = {name: _exact_label(uncoded(table), name, cloud) for name in map(table.name, wanted)}
    if unread:
        with suppress(InputError):  # a column that was excluded for its stray words
            labels |= _read_numbers(table, np.array(unread, np.intp), cloud.positions, memory)
    return labels | {name: series for name, series in exact.items() if series is not None}


def _exact_label(table: Table, name: str, cloud: Cloud) -> pl.Series | None:
    """The points' values in a column, if floats or plain text would spoil it: booleans, categories and long codes."""
    if not isinstance(table, FrameTable) or name not in table.names:
        text = cloud.labels.get(name)
        if text is None or text.dtype != pl.String:
            return None
        return text if has_long_codes(text.cast(pl.Int64, strict=False)) else None
    column = table.frame[name]
    if not table.frame.implementation.is_pandas():
        return column.to_polars().gather(cloud.positions) if column.dtype.is_boolean() else None
    native = column.to_native()
    if native.dtype.kind in "biu" or native.dtype.name == "category":
        return from_pandas(native.iloc[cloud.positions]).alias(name)
    return None


def _read_numbers(table: Table, columns: Positions, rows: Positions, memory: float) -> dict[str, pl.Series]:
    """The numbers of these columns in these rows, which must be in order."""
    picked = []
    for part in table.parts(columns, memory=memory):
        start, stop = np.searchsorted(rows, [part.first_row, part.first_row + part.source.n_rows])
        picked.append(part.to_array()[rows[start:stop] - part.first_row])
    names = map(table.name, columns)
    return {name: pl.Series(name, values) for name, values in zip(names, np.concatenate(picked).T, strict=True)}
