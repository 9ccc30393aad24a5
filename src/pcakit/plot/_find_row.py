"""The row that a user means by a name, a date or a number."""

import re
from datetime import date
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from pcakit._base import Floats, InputError, Positions, whole_number
from pcakit._formats.writers.output import Rows
from pcakit._formats.writers.tables import named_rows
from pcakit._model import Projection
from pcakit._sources import Part, nearest
from pcakit._sources.label_text import as_text
from pcakit._sources.subset import SubsetSource
from pcakit._sources.written_dates import parsed, zone_in
from pcakit.stats._clocks import Clock, Dated, Dates, ModelDates, in_years, is_model_date
from pcakit.stats._find_clock import Timing, timing_of

#: A row as a user may give it. A date of cftime's serves too.
Row = int | str | date | np.datetime64 | pd.Period
_ISO_FIELDS = r"(\d{4})-(\d\d?)-(\d\d?)(?:[ T](\d\d?):(\d\d)(?::(\d\d))?)?"
_FIELDS = ("year", "month", "day", "hour", "minute", "second")


class Found(NamedTuple):
    #: A part with that row alone.
    part: Part
    name: str


def find_row(projection: Projection, labels: Positions, row: Row) -> Found:
    """Finds a row by its name, or else by its date in the index or one of these labels, or else by its number."""
    if isinstance(row, np.datetime64) and np.datetime_data(row.dtype)[0] == "h":
        row = row.astype("datetime64[m]")  # since an hour alone reads as no time of day
    is_date = isinstance(row, date | np.datetime64 | pd.Period) or is_model_date(row)
    number = -1 if is_date else _row_number(row)
    search = _Search(str(row) if is_date or isinstance(row, str) else None, number)
    for part in projection.parts(labels):
        search.look_in(part)
    shown = str(row) if is_date else row

    for matches, relation in ((search.by_name, "are called"), (search.by_time, "are at"), (search.by_day, "are on")):
        if matches.count > 1:
            assert matches.first is not None
            raise InputError(
                f"{matches.count:,} rows {relation} {shown!r}. Give one's number from 0, such as "
                f"{matches.first.part.first_row}."
            )
        if matches.first is not None:
            return matches.first
    if search.by_number is not None:
        return search.by_number
    raise InputError(f"There is no row {shown!r}. {search.advice(is_date)}")


def _row_number(row: Any) -> int:
    """The position that a user's `row` may stand for, or −1 for text that is no number."""
    if not isinstance(row, str):
        return whole_number("row", row, 0)
    return int(row) if row.isdecimal() else -1


class _Matches:
    def __init__(self) -> None:
        self.count = 0
        self.first: Found | None = None


class _Search:
    """What the parts so far hold of one row, by each way of reading it."""

    def __init__(self, text: str | None, number: int) -> None:
        self._text = text
        self._number = number
        self.by_name = _Matches()
        self.by_time = _Matches()
        #: The rows of a day that was given without a time.
        self.by_day = _Matches()
        self.by_number: Found | None = None
        self._timing: Timing | None = None
        self._first_names: list[str] = []
        self._nearest_date: tuple[float, str] | None = None
        self._n_rows = 0

    def look_in(self, part: Part) -> None:
        rows = Rows(np.empty((part.source.n_rows, 0)), part.row_names, part.labels)
        self._timing = self._timing or timing_of(rows)
        self._n_rows = part.first_row + part.source.n_rows
        if part.first_row <= self._number < self._n_rows:
            self.by_number = self._found(part, rows, self._number - part.first_row)
        if self._text is None:
            return
        row_names = named_rows(part.row_names)
        if row_names is not None:
            names = as_text(row_names).to_list()
            self._first_names = self._first_names or list(map(str, names))
            self._add(self.by_name, part, rows, [name == self._text for name in names])
        self._look_for_date(part, rows, self._timing.clock, self._text)

    def _look_for_date(self, part: Part, rows: Rows, clock: Clock, text: str) -> None:
        later = _times_after(text, clock, rows)
        if later is None or np.isnan(later).all():
            return
        self._add(self.by_time, part, rows, later == 0)
        if ":" not in text and isinstance(clock, Dates):
            self._add(self.by_day, part, rows, (later >= 0) & (later < 1))
        elif ":" not in text:
            self._add(self.by_day, part, rows, [str(each).startswith(f"{text} ") for each in clock.column(rows)])
        closest = int(np.nanargmin(np.abs(later)))
        if self._nearest_date is None or abs(later[closest]) < self._nearest_date[0]:
            self._nearest_date = abs(later[closest]), _date_of(clock, rows, closest) or ""

    def _add(self, matches: _Matches, part: Part, rows: Rows, is_match: Any) -> None:
        positions = np.flatnonzero(is_match)
        matches.count += len(positions)
        if len(positions) and matches.first is None:
            matches.first = self._found(part, rows, int(positions[0]))

    def _found(self, part: Part, rows: Rows, position: int) -> Found:
        assert self._timing is not None
        clock = self._timing.clock
        row_names = named_rows(part.row_names)
        name = None if row_names is None else as_text(row_names[position : position + 1])[0]
        is_named_by_label = name is None and self._timing.is_series
        if isinstance(clock, Dated) and (clock.label is None or is_named_by_label):
            name = _date_of(clock, rows, position)
        first_row = part.first_row + position
        source = SubsetSource(part.source, np.array([position]))
        return Found(Part(source=source, first_row=first_row, row_names=None, labels=[]), name or f"Row {first_row}")

    def advice(self, is_date: bool) -> str:
        """What to try, when no row was found."""
        if self._nearest_date is not None:
            return f"The nearest in time is {self._nearest_date[1]!r}."
        counting = f"They are counted from 0 to {self._n_rows - 1:,}."
        if self._timing is not None and isinstance(self._timing.clock, Dated) and self._text is not None:
            return f"Write one of the rows' dates as in '2024-03-01 12:00', or give a number. {counting}"
        if is_date:
            return f"These rows have no dates. {counting}"
        return nearest(self._text, self._first_names) if self._text and self._first_names else counting


def _date_of(clock: Clock, rows: Rows, position: int) -> str | None:
    """A row's date as text. Its neighbours show whether that needs a time of day."""
    stamps = clock.stamps(rows)
    assert stamps is not None
    start = max(0, position - 1)
    name: str | None = clock.names(stamps[start : position + 2])[position - start]
    return name


def _times_after(text: str, clock: Clock, rows: Rows) -> Floats | None:
    """How long after a written date each row is. None if the text or the rows have no dates.

    A date without a time zone is on the rows' own clock, and so is any date if they have none.
    """
    if isinstance(clock, ModelDates):
        match = re.fullmatch(_ISO_FIELDS, text.strip())
        if match is None:
            return None
        fields = dict(zip(_FIELDS, map(int, match.groups("0")), strict=True))
        try:
            return clock.times(rows, 0) - in_years(clock.example.replace(**fields, microsecond=0))
        except ValueError:  # a day that this calendar lacks
            return None
    if not isinstance(clock, Dates):
        return None
    for days_as in ("%Y-%m-%d", clock.days_as or "%Y-%m"):
        (instant,), (local,) = parsed(pl.Series([text]), days_as)
        if np.isfinite(local) and clock.zone and zone_in(text):
            return np.asarray(clock.times(rows, 0) - instant)
        if np.isfinite(local):
            return np.asarray(clock.local_times(rows) - local)
    return None
