"""A table's first rows, or all of a small one. Columns are read when they are first asked for."""

import math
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

_MIN_ROWS = 12
_ALL_ROWS = 1 << 62
_MAX_LABELS = 300
#: With more columns than this that have a word among their numbers, the rows count as unreadable.
_MAX_STRAY_COLUMNS = 5
#: The bytes of the budget for each cell, since a label takes far more than a number, and the fit needs the rest.
_CELL_BYTES = 500
#: The bytes of the budget for each cell of a table that is small enough to be read whole.
_SMALL_TABLE_CELL_BYTES = 64
_TEXT_TYPES = "String", "Categorical", "Enum", "Object"


@dataclass
class _Seen:
    """What has been read of a table. It stays with the table, so that `scan` and `fit` share one read."""

    #: None until the first read.
    n_rows: int | None = None
    is_whole: bool = False
    row_names: Any = None
    #: The columns of each read, ascending, with their values.
    numbers: list[tuple[Positions, Floats]] = field(default_factory=list)
    labels: dict[int, Any] = field(default_factory=dict)
    texts: dict[int, list[str]] = field(default_factory=dict)
    text_columns: set[int] = field(default_factory=set)
    #: Columns of numbers with a word among them.
    stray_columns: set[int] = field(default_factory=set)
    #: Whether the rows could not be read. The fit's own read will say why.
    has_failed: bool = False

    def copy_of(self, columns: Positions) -> Floats | None:
        """A copy of these columns, if they were read together."""
        for read_columns, values in self.numbers:
            indices = read_columns.searchsorted(columns)
            if (read_columns.take(indices, mode="clip") == columns).all():
                return values[:, indices]
        return None

    def whole(self, columns: Positions) -> Floats | None:
        """All the rows of these columns, just as another read would give them, if they are at hand."""
        if self.is_whole and self.stray_columns.isdisjoint(columns.tolist()):
            return self.copy_of(columns)
        return None


class Glimpse:
    """A table's first rows. With `whole`, it reads all the rows afresh and shares them with no other glimpse."""

    def __init__(self, table: Table, whole: bool = False) -> None:
        self.table = table
        #: The numeric columns, without one that names the rows.
        self.numeric = table.numeric()
        if table.id_column is not None:
            self.numeric = self.numeric[self.numeric != table.id_column]

        budget = current_budget()
        max_small_cells = min(tuning.WHOLE_GLIMPSE_CELLS, budget / _SMALL_TABLE_CELL_BYTES)
        self._is_small = (
            table.n_rows <= tuning.WHOLE_GLIMPSE_ROWS
            and table.n_rows * table.n_columns <= max_small_cells
            and table.origin.holder != DASK
        )
        max_cells = int(min(tuning.GLIMPSED_CELLS, budget / _CELL_BYTES))
        self._max_rows = min(tuning.GLIMPSED_ROWS, max(_MIN_ROWS, max_cells // table.n_columns))
        if self._is_small:  # with room for twice as many, since a stream's rows are only guessed
            rows_with_room = min(2 * table.n_rows, int(2 * max_small_cells / table.n_columns))
            self._max_rows = max(self._max_rows, rows_with_room)

        if whole:
            self._max_rows = _ALL_ROWS
            self._seen = _Seen()
        else:
            if table.glimpsed is None:
                table.glimpsed = _Seen()
            self._seen = table.glimpsed

    @cached_property
    def label_columns(self) -> list[int]:
        """The first few hundred columns that are not numeric."""
        is_label = np.ones(self.table.n_columns, bool)
        is_label[self.numeric] = False
        columns: list[int] = np.flatnonzero(is_label)[:_MAX_LABELS].tolist()
        return columns

    @property
    def n_rows(self) -> int:
        """How many rows the glimpse holds. Asking reads the labels and the rows' names, if nothing has yet."""
        if self._seen.n_rows is None:
            self._read(NO_COLUMNS)
        return self._seen.n_rows or 0

    @property
    def is_whole(self) -> bool:
        """Whether the glimpse holds all the table's rows."""
        return self.n_rows > 0 and self._seen.is_whole

    def has_stray_cell(self, column: int) -> bool:
        """Whether a numeric column has a word among its numbers."""
        is_read = self._is_small and self.n_rows > 0  # a small table is read all at once
        if not is_read:
            self.numbers(np.array([column]))
        return column in self._seen.stray_columns

    def numbers(self, columns: Positions) -> Floats:
        """The values of these numeric columns, as rows × columns. One that cannot be read is all NaN."""
        numbers = self._seen.copy_of(columns)
        if numbers is None:
            self._read(np.unique(columns))
            numbers = self._seen.copy_of(columns)
        if numbers is None:
            return np.full((self.n_rows, len(columns)), np.nan)
        return numbers

    def observed(self, column: int) -> Floats:
        """The finite values of a numeric column."""
        values = self.numbers(np.array([column]))[:, 0]
        return values[np.isfinite(values)]

    def is_text(self, column: int) -> bool:
        """Whether a column holds text, unlike one of numbers or of dates."""
        return self.n_rows > 0 and column in self._seen.text_columns

    def text(self, column: int) -> list[str]:
        """The cells of any column as text, with "" for a missing value."""
        if column not in self._seen.texts:
            if self.n_rows and column in self._seen.labels:
                self._seen.texts[column] = _as_texts(self._seen.labels[column].to_list())
            else:
                values = self.numbers(np.array([column]))[:, 0].tolist()
                self._seen.texts[column] = ["" if math.isnan(value) else f"{value:.15g}" for value in values]
        return self._seen.texts[column]

    def row_names(self) -> list[str] | None:
        """The rows' names from an index or from the column that names them, if they are text."""
        names = self._seen.row_names if self.n_rows else None
        if names is None or getattr(names.dtype, "kind", "O") != "O":  # as pandas's numbers and dates
            return None
        return _as_texts(names.to_list())

    def _read(self, columns: Positions) -> None:
        """Adds these numeric columns to what has been seen. The first read also takes the labels and the names."""
        seen = self._seen
        origin = self.table.origin
        is_first = seen.n_rows is None
        labels = NO_COLUMNS
        if is_first:
            # A file, and a small table, cost as much to read for a few columns as for all.
            if self._is_small or (origin.files and origin.holder != DASK):
                columns = self.numeric
            labels = np.array(self.label_columns, np.intp)

        head = None if seen.has_failed else self._head(columns, labels)
        if head is None:
            seen.has_failed = True
            if is_first:
                seen.n_rows = 0
            return
        if is_first:
            seen.n_rows = len(head.numbers)
            seen.is_whole = head.is_whole
            seen.row_names = head.row_names
            seen.labels = dict(zip(labels.tolist(), head.labels, strict=True))
            seen.text_columns = {column for column, series in seen.labels.items() if _is_text(series)}
        if len(columns):
            seen.numbers.append((columns, head.numbers))

    def _head(self, columns: Positions, labels: Positions) -> Head | None:
        """The table's first rows, or None if they cannot be read.

        A column with a stray word may yet be left out of the fit, so it is no error here, and reads as NaN.
        """
        stray_columns = self._seen.stray_columns
        while len(stray_columns) <= _MAX_STRAY_COLUMNS:
            is_sound = ~np.isin(columns, list(stray_columns)) if stray_columns else slice(None)
            try:
                head = self.table.head(columns[is_sound], labels, self._max_rows)
            except StrayCellError as error:
                culprits = [column for column in columns.tolist() if self.table.name(column) == error.column]
                if not culprits or culprits[0] in stray_columns:
                    return None
                stray_columns.add(culprits[0])
                continue
            except InputError:
                return None
            if not stray_columns:
                return head
            numbers = np.full((len(head.numbers), len(columns)), np.nan)
            numbers[:, is_sound] = head.numbers
            return head._replace(numbers=numbers)
        return None


def is_index_a_count(table: Table) -> bool:
    """Whether a table has no index, or only pandas's default one, which counts the rows."""
    return type(table.index).__name__ in ("RangeIndex", "NoneType")


def _is_text(series: Any) -> bool:
    return str(series.dtype).startswith(_TEXT_TYPES)


def _as_texts(values: Sequence[Any]) -> list[str]:
    return [value.strip() if type(value) is str else _as_text(value) for value in values]


def _as_text(value: Any) -> str:
    """A value that is not a string as text, with "" for any library's missing value."""
    text = "" if value is None else str(value)
    return "" if text in ("nan", "<NA>", "NaT") else text
