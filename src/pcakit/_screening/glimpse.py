"""A table's first rows, or all of a small one. Columns are read when they are first asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from pcakit._base import Floats, InputError, Positions, tuning
from pcakit._base.errors import StrayCellError
from pcakit._base.memory import current_budget
from pcakit._options.clashes import DASK
from pcakit._sources import NO_COLUMNS, Table
from pcakit._sources.table import Head

_LEAST_ROWS, _MOST_LABELS, _MOST_STRAY_COLUMNS = 12, 300, 5
#: Of the budget for each cell, since a label takes far more than a number, and the fit needs the rest.
_CELL_BYTES = 500
_TEXT_TYPES = "String", "Categorical", "Enum", "Object"


@dataclass
class _Seen:
    """It stays with the table, so that `scan` and `fit` share one read."""

    n_rows: int | None = None
    is_whole: bool = False
    row_names: Any = None
    numbers: list[tuple[Positions, Floats]] = field(default_factory=list)
    labels: dict[int, Any] = field(default_factory=dict)
    texts: dict[int, list[str]] = field(default_factory=dict)
    text_columns: set[int] = field(default_factory=set)
    #: Columns of numbers with a word among them.
    stray: set[int] = field(default_factory=set)
    #: Whether the rows could not be read. The fit's own read will say why.
    has_failed: bool = False

    def of(self, columns: Positions) -> Floats | None:
        """A copy of these columns, if they were read together."""
        for read, values in self.numbers:
            places = read.searchsorted(columns)
            if (read.take(places, mode="clip") == columns).all():
                return values[:, places]
        return None

    def whole(self, columns: Positions) -> Floats | None:
        """All their rows, just as another read would give them."""
        return self.of(columns) if self.is_whole and self.stray.isdisjoint(columns.tolist()) else None


class Glimpse:
    def __init__(self, table: Table, whole: bool = False) -> None:
        self.table, self.numeric = table, table.numeric()
        if table.id_column is not None:
            self.numeric = self.numeric[self.numeric != table.id_column]
        most_cells = min(tuning.WHOLE_GLIMPSE_CELLS, current_budget() / 64)
        self._is_small = table.n_rows <= tuning.WHOLE_GLIMPSE_ROWS and table.n_rows * table.n_columns <= most_cells
        self._is_small = self._is_small and table.origin.holder is not DASK
        n_cells = int(min(tuning.GLIMPSED_CELLS, current_budget() / _CELL_BYTES))
        self._most_rows = min(tuning.GLIMPSED_ROWS, max(_LEAST_ROWS, n_cells // table.n_columns))
        if self._is_small:  # a stream's rows are only guessed
            self._most_rows = max(self._most_rows, min(2 * table.n_rows, int(2 * most_cells / table.n_columns)))
        if whole:
            self._most_rows, self._seen = 1 << 62, _Seen()
        else:
            self._seen = table.glimpsed = table.glimpsed or _Seen()

    @cached_property
    def label_columns(self) -> list[int]:
        is_label = np.ones(self.table.n_columns, bool)
        is_label[self.numeric] = False
        return np.flatnonzero(is_label)[:_MOST_LABELS].tolist()  # type: ignore[no-any-return]

    @property
    def n_rows(self) -> int:
        if self._seen.n_rows is None:
            self._read(NO_COLUMNS)
        return self._seen.n_rows or 0

    @property
    def is_whole(self) -> bool:
        return self.n_rows > 0 and self._seen.is_whole

    def has_stray_cell(self, column: int) -> bool:
        if not (self._is_small and self.n_rows):  # which is read all at once
            self.numbers(np.array([column]))
        return column in self._seen.stray

    def numbers(self, columns: Positions) -> Floats:
        """Rows × these numeric columns. One that cannot be read is all NaN."""
        if (numbers := self._seen.of(columns)) is None:
            self._read(np.unique(columns))
            numbers = self._seen.of(columns)
        return np.full((self.n_rows, len(columns)), np.nan) if numbers is None else numbers

    def observed(self, column: int) -> Floats:
        values = self.numbers(np.array([column]))[:, 0]
        return values[np.isfinite(values)]

    def is_text(self, column: int) -> bool:
        """Unlike a column of dates, say."""
        return self.n_rows > 0 and column in self._seen.text_columns

    def text(self, column: int) -> list[str]:
        """Of any column, with "" for a missing value."""
        if column not in self._seen.texts:
            if self.n_rows and column in self._seen.labels:
                self._seen.texts[column] = _as_texts(self._seen.labels[column].to_list())
            else:
                values = self.numbers(np.array([column]))[:, 0].tolist()
                self._seen.texts[column] = ["" if value != value else f"{value:.15g}" for value in values]
        return self._seen.texts[column]

    def row_names(self) -> list[str] | None:
        """Those of an index, or of the column of row names, if they are text."""
        names = self._seen.row_names if self.n_rows else None
        if names is None or getattr(names.dtype, "kind", "O") != "O":  # as pandas's numbers and dates
            return None
        return _as_texts(names.to_list())

    def _read(self, columns: Positions) -> None:
        """A file, and a small table, cost as much to read for a few columns as for all."""
        seen, table = self._seen, self.table
        is_first = seen.n_rows is None
        if is_first and (self._is_small or (table.origin.files and table.origin.holder is not DASK)):
            columns = self.numeric
        labels = np.array(self.label_columns if is_first else [], np.intp)
        if (head := None if seen.has_failed else self._head(columns, labels)) is None:
            seen.has_failed, seen.n_rows = True, seen.n_rows or 0
            return
        if is_first:
            seen.n_rows, seen.is_whole, seen.row_names = len(head.numbers), head.is_whole, head.row_names
            seen.labels = dict(zip(labels.tolist(), head.labels, strict=True))
            seen.text_columns = {column for column, series in seen.labels.items() if _is_text(series)}
        if len(columns):
            seen.numbers.append((columns, head.numbers))

    def _head(self, columns: Positions, labels: Positions) -> Head | None:
        """A column with a stray word may yet be left out of the fit, so that is no error here."""
        stray = self._seen.stray
        while len(stray) <= _MOST_STRAY_COLUMNS:
            is_read = ~np.isin(columns, list(stray)) if stray else slice(None)
            try:
                head = self.table.head(columns[is_read], labels, self._most_rows)
            except StrayCellError as error:
                at = [column for column in columns.tolist() if self.table.name(column) == error.column]
                if not at or at[0] in stray:
                    return None
                stray.add(at[0])
            except InputError:
                return None
            else:
                if not stray:
                    return head
                numbers = np.full((len(head.numbers), len(columns)), np.nan)
                numbers[:, is_read] = head.numbers
                return head._replace(numbers=numbers)
        return None


def _is_text(series: Any) -> bool:
    return str(series.dtype).startswith(_TEXT_TYPES)


def _as_texts(values: Sequence[Any]) -> list[str]:
    return [value.strip() if type(value) is str else _as_text(value) for value in values]


def _as_text(value: Any) -> str:
    text = "" if value is None else str(value)
    return "" if text in ("nan", "<NA>", "NaT") else text
