"""What a series' rows are called, and whether their dates are in order."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from pcakit._base import Positions
from pcakit._findings import Finding, advise, decision, stop
from pcakit._screening.vocabulary import DATE_WORDS, TIME_WORDS, YEAR_WORDS, words_of
from pcakit._sources import NO_COLUMNS, Table, written_dates
from pcakit.stats._rolling.series import Series

#: So many labels are searched for dates, by so many of their first rows.
_MAX_LABELS = 20
_HEAD_ROWS = 100
_NAMES_OF_TIME = DATE_WORDS | TIME_WORDS | YEAR_WORDS


class Timeline(NamedTuple):
    """The names of all the rows, as a pandas index or a Polars series."""

    names: Any
    runs_backwards: bool = False
    findings: Sequence[Finding] = ()

    def index_at(self, rows: Positions) -> "pd.Index[Any]":
        names = self.names[rows]
        if isinstance(names, pd.Index):
            return names
        index: pd.Index[Any] = pd.Index(names.to_numpy(), name=names.name or None)
        time_zone = getattr(names.dtype, "time_zone", None)
        return pd.DatetimeIndex(index, tz="UTC").tz_convert(time_zone) if time_zone else index


def timeline_of(series: Series) -> Timeline:
    """The rows' dates, from their names or else from the first label that has any; or their names or positions."""
    table, memory = series.table, series.options.memory
    names = _row_names(table, memory)
    timeline = None if names is None else _in_time(names, series)
    if timeline is not None:
        return timeline
    for column in _dated_labels(table, series.columns, memory):
        runs = [part.labels[0] for part in table.parts(NO_COLUMNS, np.array([column]), memory)]
        timeline = _in_time(_joined(runs), series)
        if timeline is not None:
            return timeline
    if names is not None:
        return Timeline(names)
    positions = table.origin.training_rows
    return Timeline(pd.RangeIndex(series.n_rows, name="row") if positions is None else pd.Index(positions, name="row"))


def _row_names(table: Table, memory: float) -> Any:
    runs = []
    for part in table.parts(NO_COLUMNS, NO_COLUMNS, memory):
        if part.row_names is None:
            return None
        runs.append(part.row_names)
    return _joined(runs)


def _joined(runs: list[Any]) -> Any:
    if isinstance(runs[0], pd.Index):
        return runs[0].append(runs[1:]) if len(runs) > 1 else runs[0]
    if len({run.dtype for run in runs}) > 1:
        runs = [run.cast(pl.String) for run in runs]
    return pl.concat(runs)


def _dated_labels(table: Table, variables: Positions, memory: float) -> list[int]:
    """The labels whose first rows are dates. One of numbers must come first, or be named as a time."""
    if not table.labelled:
        return []
    labels = np.setdiff1d(np.arange(table.n_columns), variables)
    is_numeric = np.isin(labels, table.numeric())
    may_be_dates = [
        column
        for column, numeric in zip(labels.tolist(), is_numeric.tolist(), strict=True)
        if column != table.id_column and (not numeric or column == 0 or _is_named_as_time(table.name(column)))
    ][:_MAX_LABELS]
    if not may_be_dates:
        return []
    first_part = next(table.parts(NO_COLUMNS, np.array(may_be_dates), memory))
    return [
        column for column, label in zip(may_be_dates, first_part.labels, strict=True) if _readings(label[:_HEAD_ROWS])
    ]


def _is_named_as_time(name: str) -> bool:
    words = words_of(name)
    return len(words) == 1 and words[0] in _NAMES_OF_TIME


def _in_time(names: Any, series: Series) -> Timeline | None:
    """The timeline of rows with these names, or None if they are no dates. It stops at dates that are out of order."""
    values = _as_series(names) if isinstance(names, pd.Index) else names
    readings = [] if values is None else _readings(values)
    if not readings:
        return None
    in_order = [reading for reading in readings if _first_fall(reading) is None or _first_rise(reading) is None]
    dates = (in_order or readings)[0]
    # Text that can be read in two ways, as 01/02/2024 can, stays text. So does a frame's own index.
    is_certain = all(dates.equals(reading) for reading in in_order[1:])
    if is_certain and not isinstance(names, pd.Index):
        names = dates
    fall, rise = _first_fall(dates), _first_rise(dates)
    if fall is None or series.options["as_is"]:
        return Timeline(names)

    as_they_stand = advise("To take the rows as they stand, use", as_is=True)
    if rise is None:
        message = "The dates run backwards, so the rows were taken from the last to the first."
        return Timeline(names, runs_backwards=True, findings=[decision("backwards", message, as_they_stand)])
    known = dates.drop_nulls()
    row = fall if known[0] <= known[-1] else rise
    earlier, later = (str(known[at]).removesuffix(" 00:00:00") for at in (row, row + 1))
    raise stop("unsorted", f"The dates are out of order: {later} follows {earlier}. Sort the rows.", as_they_stand)


def _as_series(index: "pd.Index[Any]") -> pl.Series | None:
    """The first level of a pandas index as a Polars series, if it is of a type that may hold dates."""
    index = index.get_level_values(0)
    name = str(index.name or "")
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    if index.inferred_type in ("datetime64", "datetime", "date"):
        return pl.Series(name, pd.to_datetime(index, utc=True, errors="coerce").tz_localize(None).to_numpy())
    if index.inferred_type == "string" and not index.hasnans:
        return pl.Series(name, index.tolist(), pl.String)
    return (
        pl.Series(name, index.to_numpy()) if isinstance(index.dtype, np.dtype) and index.dtype.kind in "iuf" else None
    )


def _readings(values: pl.Series) -> list[pl.Series]:
    """Every way in which all these values are dates or times."""
    if values.null_count() == len(values):
        return []
    if values.dtype in (pl.Date, pl.Datetime):
        return [values.cast(pl.Datetime) if values.dtype == pl.Date else values]
    if values.dtype in (pl.String, pl.Categorical):
        return written_dates.readings(values.cast(pl.String))
    if values.dtype.is_integer() and written_dates.readings(values[:_HEAD_ROWS].cast(pl.String)):
        return written_dates.readings(values.cast(pl.String))
    return [values] if values.dtype.is_numeric() and _is_time_axis(values) else []


def _is_time_axis(numbers: pl.Series) -> bool:
    """Whether numbers are named as a time, and only rise or only fall. A time of day or a duration does neither."""
    steps = numbers.cast(pl.Float64).diff().drop_nulls()
    return _is_named_as_time(numbers.name) and bool((steps > 0).all() or (steps < 0).all())


def _first_fall(dates: pl.Series) -> int | None:
    """The first of the known dates that is followed by an earlier one."""
    known = dates.drop_nulls()
    return _first_true(known[1:] < known[:-1])


def _first_rise(dates: pl.Series) -> int | None:
    """The first of the known dates that is followed by a later one."""
    known = dates.drop_nulls()
    return _first_true(known[1:] > known[:-1])


def _first_true(marks: pl.Series) -> int | None:
    return marks.arg_max() if marks.any() else None
