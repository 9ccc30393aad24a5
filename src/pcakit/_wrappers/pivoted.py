"""A long table, with one value on each row, as a wide one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from pcakit._base import Array, InputError, Positions, check_fits_in_memory, counted, listed, option_name
from pcakit._findings import Finding, advise, note
from pcakit._options.clashes import ARRAY
from pcakit._sources import ColumnFinder, Table
from pcakit._sources.annotated import AnnotatedTable
from pcakit._sources.levels import MISSING_LEVEL, as_levels
from pcakit._sources.stream import StoredTable

#: Beyond so many other columns, none is looked at for a label.
_MAX_OTHER_COLUMNS = 50
#: The bytes that pivoting takes for each cell that it reads, and for each cell of the wide table.
_LONG_CELL_BYTES, _WIDE_CELL_BYTES = 40, 16


class PivotedTable(AnnotatedTable, StoredTable):
    """The wide table that `pivoted` makes."""

    #: What reading the long table gave to warn of.
    reported: Sequence[Finding] = ()

    def transform_warnings(self, known: Sequence[str]) -> list[Finding]:
        return [finding for finding in self.reported if finding not in known]


class _Key(NamedTuple):
    """A column's levels, in the order in which they appear, and the position of each row's level among them."""

    levels: list[str | None]
    codes: Array

    @classmethod
    def of(cls, series: pl.Series) -> "_Key":
        spellings, spelling_of_row = as_levels(series, missing=())
        levels = list(dict.fromkeys(spellings))
        code_of = {level: code for code, level in enumerate(levels)}
        spelling_codes = np.array([code_of[level] for level in spellings], np.intp)
        return cls(levels, spelling_codes[spelling_of_row])

    def name(self, row: int) -> str:
        """The name of this row's level."""
        return _name_of(self.levels[self.codes[row]])


def _name_of(level: str | None) -> str:
    return MISSING_LEVEL if level is None else level


class _Groups(NamedTuple):
    """The rows that share each combination of some keys' levels. The groups are in order of appearance."""

    first_rows: Positions  # of each group
    of_row: Positions  # each row's group

    @classmethod
    def by(cls, keys: Sequence[_Key]) -> "_Groups":
        combined = keys[0].codes
        for key in keys[1:]:
            _, combined = np.unique(combined * len(key.levels) + key.codes, return_inverse=True)
        _, first_rows, sorted_group_of_row = np.unique(combined, return_index=True, return_inverse=True)
        rank_of_appearance = np.argsort(np.argsort(first_rows))
        return cls(np.sort(first_rows), rank_of_appearance[sorted_group_of_row])

    @property
    def n_groups(self) -> int:
        return len(self.first_rows)


class _LongTable:
    """A long table in memory, with the role of each column. `names` are as `pivoted` takes them."""

    def __init__(self, table: Table, names: Sequence[str]) -> None:
        self._table = table
        self._names = names
        finder = ColumnFinder(table)
        named_columns = [finder.position_of(name, "pivot") for name in names]
        *self.row_columns, self.variable_column, value_column = named_columns
        table.check_numeric(np.array([value_column]))
        self.other_columns = [column for column in range(table.n_columns) if column not in named_columns]
        labels = [*self.row_columns, self.variable_column]
        if len(self.other_columns) <= _MAX_OTHER_COLUMNS:
            labels += self.other_columns
        labels.sort()
        check_fits_in_memory(_LONG_CELL_BYTES * table.n_rows * (1 + len(labels)), "Pivoting the table")
        parts = list(table.parts(np.array([value_column]), np.array(labels)))
        self.values = np.concatenate([part.to_array()[:, 0] for part in parts])
        self.series = {
            column: pl.concat([part.labels[position] for part in parts]) for position, column in enumerate(labels)
        }
        self.keys = {
            column: _Key.of(series)
            for column, series in self.series.items()
            if column not in self.other_columns or not series.dtype.is_nested()
        }
        #: Each of these groups becomes a row of the wide table, and each level of `variables` a column.
        self.rows = _Groups.by([self.keys[column] for column in self.row_columns])
        self.variables = self.keys[self.variable_column]

    def check_one_value_for_each_cell(self) -> None:
        """Refuses two values for one cell, and names any other column that would tell them apart."""
        cell_columns = [*self.row_columns, self.variable_column]
        cell_keys = [self.keys[column] for column in cell_columns]
        cells = _Groups.by(cell_keys)
        n_values = len(cells.of_row)
        if cells.n_groups == n_values:
            return
        repeat = int(np.setdiff1d(np.arange(n_values), cells.first_rows)[0])
        n_in_cell = int(np.sum(cells.of_row == cells.of_row[repeat]))
        problem = f" found {counted(n_in_cell, 'value')} for {listed([key.name(repeat) for key in cell_keys])}"
        candidates = self.keys.keys() - set(cell_columns)
        for column in sorted(candidates, key=lambda column: len(self.keys[column].levels)):
            key = self.keys[column]
            if len(key.levels) <= n_values / 2 and _Groups.by([*cell_keys, key]).n_groups == n_values:
                better_names = (*self._names[:-2], self._table.name(column), *self._names[-2:])
                advice = advise("To tell them apart, use", pivot=better_names)
                raise InputError(option_name("pivot"), problem, ".", advice)
        raise InputError(
            option_name("pivot"),
            f"{problem}, where a cell holds one. "
            "Average them first, or add the columns that tell them apart to the rows'.",
        )

    def describes_rows(self, column: int) -> bool:
        """Whether a column has one value for each row of the wide table, and so can be a label there."""
        if column not in self.keys:
            return False
        codes = self.keys[column].codes
        return np.array_equal(codes, codes[self.rows.first_rows][self.rows.of_row])

    def describes_variables(self, column: int) -> bool:
        """Whether a column has one value for each variable, as a column of units does."""
        if column not in self.keys:
            return False
        return _Groups.by([self.variables, self.keys[column]]).n_groups == len(self.variables.levels)

    def wide_label(self, column: int) -> pl.Series:
        """A column's first value for each row of the wide table."""
        return self.series[column][self.rows.first_rows]

    def wide_row_names(self) -> pl.Series:
        """The names of the wide table's rows, which join the levels of the columns that make them."""
        title = " / ".join(map(self._table.name, self.row_columns))
        first_column = self.row_columns[0]
        if len(self.row_columns) == 1 and not self.series[first_column].dtype.is_(pl.String):
            return self.wide_label(first_column).alias(title)  # in its own type, so that the scores join on it
        keys = [self.keys[column] for column in self.row_columns]
        return pl.Series(title, [" / ".join(key.name(row) for key in keys) for row in self.rows.first_rows.tolist()])


def pivoted(table: Table, names: Sequence[str], needed: Sequence[str] = ()) -> Table:
    """Makes a wide table of a long one. `names` are the columns of the rows, then of the variables and of the values.

    A model's `needed` variables that no row has are missing values, as they would be beside a row that has them.
    """
    if not table.origin.field.is_free_form:
        raise InputError(
            option_name("pivot"), f" is for a long table, and not for {table.origin.field.name}. Leave it out."
        )
    long = _LongTable(table, names)
    long.check_one_value_for_each_cell()

    variable_names = [_name_of(level) for level in long.variables.levels]
    variable_names += _absent_variables(needed, variable_names, table)
    check_fits_in_memory(_WIDE_CELL_BYTES * long.rows.n_groups * len(variable_names), "The pivoted table")
    numbers = np.full((long.rows.n_groups, len(variable_names)), np.nan, long.values.dtype)
    numbers[long.rows.of_row, long.variables.codes] = long.values

    labels = [column for column in long.other_columns if long.describes_rows(column)]
    unlabelled = [column for column in long.other_columns if column not in labels]
    lost = [table.name(column) for column in unlabelled if not long.describes_variables(column)]
    if len(long.row_columns) > 1:
        labels = [*long.row_columns, *labels]

    wide = PivotedTable(numbers)
    wide.origin = replace(table.origin, holder=ARRAY)
    wide.description = f"{table.description}, pivoted" if table.description else "pivoted"
    wide.annotate(variable_names, long.wide_row_names(), [long.wide_label(column) for column in labels])
    wide.notes = [*table.notes, *wide.notes]
    if lost:
        wide.notes.append(note("pivot", f"Left out in pivoting, as they differ within a row: {listed(lost)}."))
    wide.reported = table.transform_warnings(())
    return wide


def _absent_variables(needed: Sequence[str], variable_names: Sequence[str], table: Table) -> list[str]:
    """The needed names that are neither variables nor columns of the long table, if it has any needed variable."""
    present = set(variable_names)
    if present.isdisjoint(needed):
        return []
    columns = () if table.names is None else table.names
    return [name for name in needed if name not in present and name not in columns]
