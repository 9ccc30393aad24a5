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


def closest(name: str, names: Sequence[str]) -> str | None:
    """Of `names`, one that differs only as by a slip of the pen."""
    folded = {candidate.casefold(): candidate for candidate in names[:50_000]}
    close = difflib.get_close_matches(name.casefold(), folded, n=1)
    return folded[close[0]] if close else None


def nearest(name: str, names: Sequence[str]) -> str:
    """A sentence that offers the closest of `names`, or else lists them."""
    close = closest(name, names)
    return f"Did you mean {close!r}?" if close is not None else f"The choices are {listed(names, 12)}."


class ColumnFinder:
    def __init__(self, table: Table) -> None:
        self._table = table

    @cached_property
    def positions(self) -> dict[str, int]:
        return {self._table.name(position): position for position in range(self._table.n_columns)}

    def knowing(self, names: Iterable[object]) -> dict[str, int]:
        """`positions`, with any of these that is another name for a column."""
        if unknown := [name for name in names if isinstance(name, str) and name not in self.positions]:
            aliases = self._table.origin.field.aliases()
            self.positions.update({name: aliases[name] for name in unknown if name in aliases})
        return self.positions

    def one(self, key: Any, option: str) -> int:
        n_columns = self._table.n_columns
        if isinstance(key, str):
            if key not in self.knowing([key]):
                raise InputError(
                    option_name(option),
                    f": there is no column {key!r}. {nearest(key, [*self._table.groups, *self.positions])}",
                )
            return self.positions[key]
        key = checks.column(option, key)
        if self._table.names is not None and self.positions.get(str(key), key) != key:
            raise InputError(
                option_name(option),
                f": a number is a 0-based position, but there is also a column named {key}. "
                f"Give the column's name as text, as in '{key}'.",
            )
        if not -n_columns <= key < n_columns:
            raise InputError(option_name(option), f": there is no column at position {key}; use 0 to {n_columns - 1}.")
        return int(key) % n_columns

    def many(self, keys: Columns, option: str) -> list[int]:
        found: list[int] = []
        for key in keys if isinstance(keys, Iterable) and not isinstance(keys, str) else [keys]:
            is_range = isinstance(key, str) and ":" in key and key not in self.positions
            if isinstance(key, str) and key in self._table.groups and key not in self.positions:
                found += self._table.groups[key]
                continue
            found += self._range(str(key), option) if is_range else [self.one(key, option)]
        return list(dict.fromkeys(found))

    def matching(self, keys: Iterable[Any], option: str) -> list[int]:
        """As `many`, with patterns such as "LFQ *" too, and with commas between names as on the command."""
        found: list[int] = []
        for key in keys:
            is_list = isinstance(key, str) and "," in key and key not in self.positions and ":" not in key
            for part in [name.strip() for name in key.split(",")] if is_list else [key]:
                is_pattern = isinstance(part, str) and part not in self.positions
                matches = [at for name, at in self.positions.items() if fnmatchcase(name, part)] if is_pattern else []
                found += matches or self.many(part, option)
        return found

    def _range(self, text: str, option: str) -> range:
        # Names may hold colons themselves, so prefer a split that leaves a known name on the left.
        splits = [(text[:at], text[at + 1 :]) for at, letter in enumerate(text) if letter == ":"]
        left, right = next((split for split in splits if split[0] in self.positions), splits[0])
        first = self.one(left, option) if left else 0
        last = self.one(right, option) if right else self._table.n_columns - 1
        if first > last:
            raise InputError(
                option_name(option), f": {left!r} comes after {right!r}. Write the range as '{right}:{left}'."
            )
        return range(first, last + 1)


def choose_variables(
    table: Table, columns: Columns | None, exclude: Columns | None, side_columns: Sequence[int] = ()
) -> Positions:
    finder = ColumnFinder(table)
    chosen = table.numeric() if columns is None else np.array(finder.many(columns, "columns"), np.intp)
    left_out = [] if exclude is None else finder.many(exclude, "exclude")
    # An index in a frame is an ordinary column to whoever asks for it.
    row_names = table.id_column if columns is None or table.origin.files else None
    left_out += [column for column in (*side_columns, row_names) if column is not None]
    if left_out:
        chosen = chosen[~np.isin(chosen, left_out)]
    if not len(chosen):
        raise InputError(
            f"None of the data's {table.n_columns:,} columns is left as a numeric variable. "
            "Check that the numbers are not stored as text, and what columns and exclude leave in."
        )
    table.check_numeric(chosen)
    return chosen
