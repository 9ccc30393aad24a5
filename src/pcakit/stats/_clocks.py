"""A *clock* reads the time of each row of a table: from the rows' names, from a label, or else from their order."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import timedelta, timezone, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl

from pcakit._base import Floats
from pcakit._formats.writers.output import Rows
from pcakit._formats.writers.tables import named_rows
from pcakit._sources.date_text import for_reading
from pcakit._sources.label_text import as_text
from pcakit._sources.written_dates import MICROSECONDS_A_DAY, in_days, offset_in_minutes, parsed


@dataclass(frozen=True, kw_only=True)
class Clock(ABC):
    #: A position among the labels of a run of rows, or None for their names.
    label: int | None
    #: What the time axis is called.
    title: str

    def column(self, rows: Rows) -> Any:
        """What holds these rows' times: a Polars series or a pandas index."""
        return rows.row_names if self.label is None else rows.labels[self.label]

    def stamps(self, rows: Rows) -> pl.Series | None:
        """What the rows are named from, if anything."""
        return named_rows(self.column(rows))

    @abstractmethod
    def times(self, rows: Rows, first_row: int) -> Floats:
        """Each row's place on the time axis, or NaN if it has none."""

    @abstractmethod
    def names(self, stamps: pl.Series) -> pl.Series:
        """What to call the rows that have these stamps."""


@dataclass(frozen=True, kw_only=True)
class RowOrder(Clock):
    """The rows' numbers, from 0."""

    def stamps(self, rows: Rows) -> pl.Series | None:
        return None if isinstance(rows.row_names, pd.RangeIndex) else super().stamps(rows)

    def times(self, rows: Rows, first_row: int) -> Floats:
        return first_row + np.arange(len(rows.numbers), dtype=float)

    def names(self, stamps: pl.Series) -> pl.Series:
        return as_text(stamps)


@dataclass(frozen=True, kw_only=True)
class Numbers(Clock):
    """Numbers, such as years or seconds."""

    def stamps(self, rows: Rows) -> pl.Series:
        return pl.Series(self.times(rows, 0), nan_to_null=True)

    def times(self, rows: Rows, first_row: int) -> Floats:
        return as_numbers(self.column(rows))

    def names(self, stamps: pl.Series) -> pl.Series:
        return pl.Series([None if time is None else f"{self.title} {time:.15g}" for time in stamps], dtype=pl.String)


@dataclass(frozen=True, kw_only=True)
class Dated(Clock):
    """Dates of any calendar."""

    def names(self, stamps: pl.Series) -> pl.Series:
        return for_reading(stamps)


@dataclass(frozen=True, kw_only=True)
class Dates(Dated):
    """Dates of the usual calendar, as days since 1970. A period stands at its start."""

    #: The format of the days, if they are text.
    days_as: str | None = None
    #: The zone's name, or the first row's offset from UTC.
    zone: str | None = None

    @property
    def time_zone(self) -> tzinfo:
        if self.zone and self.zone[0] not in "+-" and self.zone not in ("Z", "UTC"):
            return ZoneInfo(self.zone)
        return timezone(timedelta(minutes=offset_in_minutes(self.zone or "Z")))

    def times(self, rows: Rows, first_row: int) -> Floats:
        return self._days(rows, is_local=False)

    def local_times(self, rows: Rows) -> Floats:
        """The times that the clock on the wall showed."""
        return self._days(rows, is_local=True)

    def _days(self, rows: Rows, is_local: bool) -> Floats:
        column = self.column(rows)
        if isinstance(column, pd.PeriodIndex):
            starts: Any = column.asfreq("us", how="S")
            return np.where(column.isna(), np.nan, starts.asi8 / MICROSECONDS_A_DAY)
        stamps = self.stamps(rows)
        assert stamps is not None
        if self.days_as is not None:
            moments = parsed(as_text(stamps), self.days_as)
            return moments.local if is_local else moments.instants
        return in_days(stamps.dt.replace_time_zone(None) if is_local and self.zone else stamps)


@dataclass(frozen=True, kw_only=True)
class ModelDates(Dated):
    """cftime's dates, in a climate model's calendar, as years with their fractions."""

    #: One of the dates, from which others of its calendar are made.
    example: Any

    def times(self, rows: Rows, first_row: int) -> Floats:
        return np.array([in_years(date) if is_model_date(date) else np.nan for date in self.column(rows)])


def is_model_date(value: Any) -> bool:
    return type(value).__module__.startswith("cftime")


def in_years(date: Any) -> float:
    """A date of cftime's as its year, and the share of that which has passed."""
    seconds = 3600 * date.hour + 60 * date.minute + date.second + date.microsecond / 1e6
    days = date.dayofyr - 1 + seconds / 86_400
    return float(date.year + days / _days_in_year(date.year, date.calendar, date.has_year_zero))


@cache
def _days_in_year(year: int, calendar: str, has_year_zero: bool) -> int:
    import cftime

    last_day = 30 if calendar == "360_day" else 31
    return int(cftime.datetime(year, 12, last_day, calendar=calendar, has_year_zero=has_year_zero).dayofyr)


def as_numbers(column: Any) -> Floats:
    """A column or an index as numbers, with NaN for what is none. Durations are in seconds."""
    if isinstance(column, pd.TimedeltaIndex):
        return np.asarray(column.total_seconds(), float)
    if isinstance(column, pd.Index):
        is_numeric = column.dtype.kind in "iuf"
        return column.to_numpy(float, na_value=np.nan) if is_numeric else np.full(len(column), np.nan)
    if column.dtype == pl.Duration:
        return np.asarray(column.cast(pl.Duration("us")).cast(pl.Int64).to_numpy() / 1e6)
    if column.dtype.is_numeric() or column.dtype == pl.String:
        return np.asarray(column.cast(pl.Float64, strict=False).to_numpy())
    return np.full(len(column), np.nan)
