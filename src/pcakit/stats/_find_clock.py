"""Which of a table's columns tells the time, judged by its first run of rows."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from pcakit._base import Floats, Positions
from pcakit._formats.writers.output import Rows
from pcakit._formats.writers.tables import named_rows
from pcakit._model import Result
from pcakit._screening.vocabulary import CALENDAR, DATE_WORDS, TIME_WORDS, YEAR_WORDS, words_of
from pcakit._sources import NO_COLUMNS, Table
from pcakit._sources.written_dates import day_format, is_monotone, zone_in
from pcakit.stats._clocks import Clock, Dates, ModelDates, Numbers, RowOrder, as_numbers, is_model_date

_MAX_CANDIDATES = 20
#: The first rows, by which a column is judged.
_N_JUDGED = 100_000
#: In a series at least this share of the times are distinct, and of the steps go one way.
_MIN_DISTINCT = 0.6
_MIN_ONE_WAY = 0.95
#: A name with one of these words is of a time, and so is one that is only a unit.
_TIME_WORDS = DATE_WORDS | TIME_WORDS | YEAR_WORDS | {"elapsed"}
_UNITS = {*CALENDAR, "t", "seconds", "minutes", "hours", "days", "weeks", "months", "years"}


class Timing(NamedTuple):
    clock: Clock
    #: Whether the rows follow one another in time. People with their dates of birth do not, nor many rows to a date.
    is_series: bool


def _names_a_time(name: str) -> bool:
    words = words_of(name)
    return not _TIME_WORDS.isdisjoint(words) or "".join(words) in _UNITS


def candidate_labels(result: Result, table: Table) -> Positions:
    """The labels that may hold the time: those that are named for it, and then the first others."""
    shape = table.origin.shape
    if shape is not None and sum(length > 1 for length in shape.lengths(shape.row_dims)) > 1:
        return NO_COLUMNS  # pixels, or members by times, are no one series
    labels = result.layout.labels_in(table, result.layout.find_in(table)).tolist()
    labels.sort(key=lambda column: not _names_a_time(table.name(column)))
    return np.array(sorted(labels[:_MAX_CANDIDATES]), np.intp)


def some_rows(rows: Rows, chosen: slice) -> Rows:
    row_names = None if rows.row_names is None else rows.row_names[chosen]
    return Rows(rows.numbers[chosen], row_names, [label[chosen] for label in rows.labels])


def timing_of(rows: Rows) -> Timing:
    """The best clock for a table that begins with these rows: dates, else rising numbers, else the rows' order."""
    rows = some_rows(rows, slice(0, _N_JUDGED))
    row_names = rows.row_names
    columns: dict[int | None, Any] = {} if row_names is None else {None: row_names}
    columns |= dict(enumerate(rows.labels))

    dated = []
    for label, column in columns.items():
        clock = _clock_of_dates(column, label)
        if clock is not None:
            dated.append(Timing(clock, _is_series(clock.times(rows, 0), in_any_order=label is None)))
    if dated:
        return max(dated, key=lambda timing: timing.is_series)

    for label, column in columns.items():
        is_time = _names_a_time(_name_of(column)) or _holds_durations(column)
        if is_time and _rises(as_numbers(column)):
            title = "Seconds" if _holds_durations(column) else _name_of(column)
            return Timing(Numbers(label=label, title=title), _is_series(as_numbers(column), in_any_order=False))
    if row_names is not None and not _only_counts(row_names) and _rises(as_numbers(row_names)):
        return Timing(Numbers(label=None, title=_name_of(row_names) or "row"), is_series=False)
    return Timing(RowOrder(label=None, title="Row"), is_series=False)


def _name_of(column: Any) -> str:
    return "" if column.name is None else str(column.name)


def _holds_durations(column: Any) -> bool:
    return column.dtype == pl.Duration if isinstance(column, pl.Series) else isinstance(column, pd.TimedeltaIndex)


def _only_counts(row_names: Any) -> bool:
    """Whether the names count the rows from 0, as they may do again in each batch."""
    return np.array_equal(as_numbers(row_names), np.arange(len(row_names)))


def _clock_of_dates(column: Any, label: int | None) -> Clock | None:
    title = _name_of(column)
    if isinstance(column, pd.PeriodIndex):
        return Dates(label=label, title=title)
    if isinstance(column, pd.Index) and len(column) and is_model_date(column[0]):
        return ModelDates(label=label, title=title, example=column[0])
    series = named_rows(column)
    if series is None or series.null_count() == len(series):
        return None
    if series.dtype in (pl.Date, pl.Datetime):
        return Dates(label=label, title=title, zone=getattr(series.dtype, "time_zone", None))
    if not (series.dtype in (pl.String, pl.Categorical) or series.dtype.is_integer()):
        return None
    text = series.cast(pl.String)
    days_as = day_format(text)
    if days_as is None:
        return None
    return Dates(label=label, title=title, days_as=days_as, zone=zone_in(text.drop_nulls()[0]))


def _rises(times: Floats) -> bool:
    known = times[np.isfinite(times)]
    return len(known) > max(1, len(times) / 2) and is_monotone(known) and bool(known[-1] > known[0])


def _is_series(times: Floats, in_any_order: bool) -> bool:
    known = times[np.isfinite(times)]
    if len(np.unique(known)) < _MIN_DISTINCT * len(times):
        return False
    steps = np.diff(known)
    n_one_way = max(np.count_nonzero(steps >= 0), np.count_nonzero(steps <= 0))
    return in_any_order or bool(n_one_way >= _MIN_ONE_WAY * len(steps))
