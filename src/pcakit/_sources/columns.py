"""From the names, ranges and positions that a user gives to positions in a table."""

import difflib
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

import numpy as np

from pcakit._base import InputError, Positions, listed, option_name
from pcakit._options import checks
from pcakit._sources.table import Table

Columns = str | int | Iterable[str | int]
#: Only so many of a table's names are compared with a misspelt one.
_MAX_COMPARED_NAMES = 50_000


def closest(name: str, names: Sequence[str]) -> str | None:
    """The one among `names` that `name` may be a misspelling of, if there is any."""
    by_folded = {candidate.casefold(): candidate for candidate in names[:_MAX_COMPARED_NAMES]}
    matches = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def nearest(name: str, names: Sequence[str]) -> str:
    """A sentence that offers the closest of `names`, or else lists them."""
    suggestion = closest(name, names)
    if suggestion is None:
        return f"The choices are {listed(names, 12)}."
    return f"Did you mean {suggestion!r}?"


class ColumnFinder:
    """Finds the columns of a table that a user means. Each `option` is the one that an error will name."""

    def __init__(self, table: Table) -> None:
        self._table = table

    @cached_property
    def positions(self) -> dict[str, int]:
        """The position of each column, by its name."""
        return {self._table.name(position): position for position in range(self._table.n_columns)}

    def with_aliases(self, names: Iterable[object]) -> dict[str, int]:
        """Adds to `positions` any of these names that is an alias of a column, and returns `positions`."""
        unknown = [name for name in names if isinstance(name, str) and name not in self.positions]
        if unknown:
            aliases = self._table.origin.field.aliases()
            self.positions.update({name: aliases[name] for name in unknown if name in aliases})
        return self.positions

    def position_of(self, key: Any, option: str) -> int:
        """The position of the column that a name or a number stands for. A negative number counts from the end."""
        if isinstance(key, str):
            if key not in self.with_aliases([key]):
                suggestion = nearest(key, [*self._table.groups, *self.positions])
                raise InputError(option_name(option), f": there is no column {key!r}. {suggestion}")
            return self.positions[key]
        position = checks.column(option, key)
        if self._table.names is not None and self.positions.get(str(position), position) != position:
            raise InputError(
                option_name(option),
                f": a number is a 0-based position, but there is also a column named {position}. "
                f"Give the column's name as text, as in '{position}'.",
            )
        n_columns = self._table.n_columns
        if not -n_columns <= position < n_columns:
            raise InputError(
                option_name(option), f": there is no column at position {position}; use 0 to {n_columns - 1}."
            )
        return int(position) % n_columns

    def positions_of(self, keys: Columns, option: str) -> list[int]:
        """The positions that names, numbers, ranges such as "a:d" and columns of vectors stand for, each once."""
        if isinstance(keys, str) or not isinstance(keys, Iterable):
            keys = [keys]
        columns: list[int] = []
        for key in keys:
            if not isinstance(key, str) or key in self.positions:
                columns.append(self.position_of(key, option))
            elif key in self._table.groups:
                columns += self._table.groups[key]
            elif ":" in key:
                columns += self._range(str(key), option)
            else:  # an alias, or a mistake
                columns.append(self.position_of(key, option))
        return list(dict.fromkeys(columns))

    def matching(self, keys: Iterable[Any], option: str) -> list[int]:
        """The positions that keys stand for, which may also be patterns such as "LFQ *", or lists with commas."""
        columns: list[int] = []
        for key in keys:
            for item in self._split_at_commas(key):
                if matches := self._matches_of_pattern(item):
                    columns += matches
                else:
                    columns += self.positions_of(item, option)
        return columns

    def _split_at_commas(self, key: Any) -> list[Any]:
        """The names in a list as the command takes it. A column's whole name, or a range, is left in one piece."""
        if not isinstance(key, str) or "," not in key:
            return [key]
        if key in self.positions or ":" in key:
            return [key]
        return [name.strip() for name in key.split(",")]

    def _matches_of_pattern(self, key: Any) -> list[int]:
        """The columns whose names fit a pattern. A number, or a column's exact name, is no pattern."""
        if not isinstance(key, str) or key in self.positions:
            return []
        return [position for name, position in self.positions.items() if fnmatchcase(name, key)]

    def _range(self, text: str, option: str) -> range:
        """The columns of "first:last", both included. Either name may be left out."""
        # Names may hold colons themselves, so prefer a split that leaves a known name on the left.
        splits = [(text[:colon], text[colon + 1 :]) for colon, letter in enumerate(text) if letter == ":"]
        left, right = next((split for split in splits if split[0] in self.positions), splits[0])
        first = self.position_of(left, option) if left else 0
        last = self.position_of(right, option) if right else self._table.n_columns - 1
        if first > last:
            raise InputError(
                option_name(option), f": {left!r} comes after {right!r}. Write the range as '{right}:{left}'."
            )
        return range(first, last + 1)


def choose_variables(
    table: Table, columns: Columns | None, exclude: Columns | None, side_columns: Sequence[int] = ()
) -> Positions:
    """The columns to analyse: `columns` or else all the numeric ones, less `exclude` and those with another role."""
    finder = ColumnFinder(table)
    chosen = table.numeric() if columns is None else np.array(finder.positions_of(columns, "columns"), np.intp)
    left_out = [] if exclude is None else finder.positions_of(exclude, "exclude")
    left_out += [column for column in side_columns if column is not None]
    # An index in a frame is an ordinary column to whoever asks for it.
    if table.id_column is not None and (columns is None or table.origin.files):
        left_out.append(table.id_column)
    if left_out:
        chosen = chosen[~np.isin(chosen, left_out)]
    if not len(chosen):
        raise InputError(
            f"None of the data's {table.n_columns:,} columns is left as a numeric variable. "
            "Check that the numbers are not stored as text, and what columns and exclude leave in."
        )
    table.check_numeric(chosen)
    return chosen
