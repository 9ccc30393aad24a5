"""Covariates that come from the rows' dates: "time" for a trend, and "time.month" and the like for a cycle."""

from typing import Any, NamedTuple

import numpy as np

from pcakit._base import Array, InputError, listed
from pcakit._prepare.covariates import FACTOR, Covariate, read_columns
from pcakit._sources import NO_COLUMNS, ColumnFinder, Table, as_table

#: The parts of a date that can be asked for, as xarray and pandas name them. Each is a factor.
_PARTS = "month", "season", "quarter", "dayofyear", "dayofweek", "day", "hour", "year"
_SEASONS = np.array(["DJF", "MAM", "JJA", "SON"])
#: What the rows' names go by, besides any name of their own.
_TIME = "time"
#: Where the rows' names are no dates, so many labels are searched for them.
_MAX_LABELS = 20
#: The days in a year.
_YEAR = 365.2425
_MODEL_YEARS = {"360_day": 360, "noleap": 365, "all_leap": 366}


class Dated(NamedTuple):
    """What a key asks of the rows' dates."""

    key: str
    #: The column that holds them, or None if they are the rows' names.
    column: int | None
    #: One of `_PARTS`, or None for the time itself.
    part: str | None
    #: In data with a shape, the coordinate that holds them instead.
    coordinate: Any = None


def dated(key: Any, table: Table) -> Dated | None:
    """What the key asks of the dates, or None if it is about an ordinary column or about nothing in the table."""
    if not isinstance(key, str):
        return None
    if (of_shape := _of_coordinate(key, table)) is not None:
        return of_shape
    positions = ColumnFinder(table).positions
    if key not in positions and (factor := FACTOR.fullmatch(key)):  # as a saved step spells a cycle
        asked = dated(factor[1], table)
        return asked if asked is not None and asked.part is not None else None
    if key in positions:
        column = positions[key]
        # Elsewhere a column of dates names batches. As the rows' names, each would be a batch of its own.
        counts_rows = column == table.id_column or table.origin.shape is not None
        is_trend = counts_rows and column not in table.numeric() and _may_be_dates(_first(table, column))
        return Dated(key, column, part=None) if is_trend else None

    name, _, part = key.rpartition(".")
    if not name or part not in _PARTS:
        name = key
    if name in positions:
        return Dated(key, positions[name], part)
    row_names = _first(table, None)
    asked = Dated(key, column=None, part=None if name == key else part)
    if row_names is not None and (name == row_names.name or (name == _TIME and _may_be_dates(row_names))):
        return asked
    if name != _TIME or not table.labelled:
        return None
    labels = np.setdiff1d(np.arange(table.n_columns), table.numeric())[:_MAX_LABELS]
    candidates = np.union1d([0], labels)  # the first may be digits, as in 20240301
    with_dates = [column for column in candidates.tolist() if _may_be_dates(_first(table, column))]
    return asked._replace(column=with_dates[0]) if len(with_dates) == 1 else None


def _of_coordinate(key: str, table: Table) -> Dated | None:
    """What the key asks of a coordinate of dates along the rows. That of a single time is a scalar."""
    shape = table.shape_of_rows()
    if shape is None:
        return None
    from pcakit._shapes.axes import holds_dates

    coords = shape.coords_within(shape.row_dims)
    name, _, part = key.rpartition(".")
    if key in coords and holds_dates(coords[key].values):
        return Dated(key, column=None, part=None, coordinate=coords[key])
    if name in coords and part in _PARTS:
        return Dated(key, column=None, part=part, coordinate=coords[name])
    return None


def _first(table: Table, column: int | None) -> Any:
    """A column's first values, or the first rows' names."""
    head = table.head(NO_COLUMNS, NO_COLUMNS if column is None else np.array([column]), n_rows=20)
    return head.row_names if column is None else head.labels[0]


def _as_index(values: Any) -> Any:
    import pandas as pd

    return values if isinstance(values, pd.Index) else pd.Index(values.to_pandas())


def _as_text(index: Any) -> Any:
    import polars as pl

    values = zip(index, index.isna(), strict=True)
    return pl.Series([None if is_blank else str(value) for value, is_blank in values], dtype=pl.String)


def _may_be_dates(values: Any) -> bool:
    from pcakit._sources.written_dates import readings

    index = _as_index(values)
    return _as_dates(index) is not None or bool(readings(_as_text(index)))


def _as_dates(index: Any) -> Any:
    """An index as a DatetimeIndex, or as an array of cftime's dates. None unless it holds dates, or ISO's text."""
    import pandas as pd

    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex):
        return index
    if index.dtype.kind in "biufcm" or not len(index):
        return None
    if hasattr(index[0], "calendar"):
        return index.to_numpy()
    try:
        return pd.DatetimeIndex(pd.to_datetime(index, format="ISO8601"))
    except (ValueError, TypeError):
        return None


def _as_written(index: Any) -> Any:
    """Dates in any other spelling, such as 3/1/2024. None unless their values or their order settle how to read it."""
    from pcakit._sources.written_dates import in_days, is_monotone, readings

    each_way = readings(_as_text(index), is_local=True)
    if len(each_way) > 1:
        each_way = [dates for dates in each_way if is_monotone(in_days(dates))]
    is_certain = each_way and all(each_way[0].equals(dates) for dates in each_way[1:])
    return _as_index(each_way[0]) if is_certain else None


def read_dated(asked: Dated, table: Table) -> Covariate:
    """The covariate for each of the table's rows."""
    import polars as pl

    values = _of_rows(asked, table) if asked.coordinate is None else _of_places(asked, table)
    frame = as_table(pl.DataFrame([pl.Series(asked.key, values)]))
    (covariate,) = read_columns(frame, {0: asked.part is not None})
    return covariate


def _of_rows(asked: Dated, table: Table) -> Array:
    labels = NO_COLUMNS if asked.column is None else np.array([asked.column])
    runs = [part.row_names if asked.column is None else part.labels[0] for part in table.parts(NO_COLUMNS, labels)]
    first, *others = map(_as_index, runs)
    return _values(asked, first.append(others))


def _of_places(asked: Dated, table: Table) -> Array:
    import pandas as pd

    from pcakit._shapes.shape import spread_over

    shape, dates = table.origin.shape, asked.coordinate.values
    values = _values(asked, pd.Index(dates.ravel())).reshape(dates.shape)
    return spread_over(shape, asked.coordinate._replace(values=values), shape.row_dims).ravel()


def _values(asked: Dated, index: Any) -> Array:
    dates = _as_dates(index)
    if dates is None:
        dates = _as_written(index)
    if dates is None:
        numbers = np.asarray(index.to_numpy())
        if asked.part is None and numbers.dtype.kind in "iufm":
            return np.asarray(numbers / np.timedelta64(1, "D") if numbers.dtype.kind == "m" else numbers, float)
        first = listed([str(value) for value in numbers[:2]])
        raise InputError(
            f"{asked.key!r} needs dates that can be read in only one way, and the rows have {first}. "
            "Write them as 2024-03-01."
        )
    if asked.part is None:
        return _days(dates)
    if not isinstance(dates, np.ndarray) and dates.hasnans:
        raise InputError(f"{asked.key!r} needs a date for every row, and some are missing. Remove those rows.")
    if asked.part == "season":
        return np.asarray(_SEASONS[_field(dates, "month") % 12 // 3])
    if asked.part == "quarter":
        return np.asarray((_field(dates, "month") + 2) // 3)
    return _field(dates, asked.part)


def _field(dates: Any, name: str) -> Array:
    if not isinstance(dates, np.ndarray):
        return np.asarray(getattr(dates, name))
    in_cftime = {"dayofyear": "dayofyr", "dayofweek": "dayofwk"}.get(name, name)
    return np.array([getattr(date, in_cftime) for date in dates])


def _days(dates: Any) -> Array:
    """The days since 1970. Those of a model's calendar are stretched to real ones, so that a trend suits any rows."""
    if isinstance(dates, np.ndarray):
        import cftime

        calendar = dates[0].calendar
        days = cftime.date2num(dates, "days since 1970-01-01", calendar)
        return np.asarray(days * (_YEAR / _MODEL_YEARS.get(calendar, _YEAR)), float)
    instants = dates.tz_convert(None) if dates.tz else dates
    return np.asarray((instants.to_numpy().astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D"))
