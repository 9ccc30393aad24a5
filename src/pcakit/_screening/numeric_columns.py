"""Facts about a table's numeric columns, for the rules that tell labels from measurements. Each is worked out once."""

import re
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats, Positions
from pcakit._screening.glimpse import Glimpse
from pcakit._screening.vocabulary import COORDINATES, QUANTITY_WORDS, words_of

#: The rows from which an order in a column's values says something by itself, without a name that agrees.
MIN_UNNAMED_ROWS = 12
#: The numeric columns that a table must have for one of them to be set aside for its values alone.
MIN_COLUMNS = 4
#: How many columns at either end of a table are where labels usually stand.
_EDGE = 3


class _Summary(NamedTuple):
    """A few facts of each numeric column."""

    is_integer: Array
    low: Floats
    high: Floats
    is_mostly_zero: Array


class NumericColumns:
    """Some numeric columns of a glimpse, taken together."""

    def __init__(self, glimpse: Glimpse, positions: Positions) -> None:
        self.glimpse = glimpse
        #: Where the columns are in the table.
        self.positions = positions
        self.count = len(positions)
        self.names = list(map(glimpse.table.name, positions.tolist()))

    @cached_property
    def n_coordinates(self) -> int:
        """How many of x, y and z are among the names."""
        return len(COORDINATES.intersection(name.strip().lower() for name in self.names))

    @cached_property
    def _summary(self) -> _Summary:
        numbers = self.glimpse.numbers(self.positions)
        return _Summary(
            is_integer=(np.isnan(numbers) | (numbers == np.rint(numbers))).all(axis=0),
            low=np.fmin.reduce(numbers),
            high=np.fmax.reduce(numbers),
            is_mostly_zero=(numbers == 0).mean(axis=0) > 0.5,
        )

    @cached_property
    def n_few_valued(self) -> int:
        """How many of the columns hold whole numbers that are at most 10 apart."""
        summary = self._summary
        return int(np.count_nonzero(summary.is_integer & (summary.high - summary.low <= 10)))

    @cached_property
    def is_panel(self) -> bool:
        """Whether the second column counts 1, 2, 3, … at length, and starts again just where the first steps up."""
        if self.count < MIN_COLUMNS:
            return False
        units, times = self.glimpse.numbers(self.positions[:2]).T
        unit_steps = np.diff(units)
        is_next_unit = unit_steps == 1
        has_long_units = 1 <= np.count_nonzero(is_next_unit) <= len(units) / MIN_UNNAMED_ROWS
        if not has_long_units or units[0] != 1 or times[0] != 1:
            return False
        expected_times = np.where(is_next_unit, 1, times[:-1] + 1)
        return bool((expected_times == times[1:]).all() and not unit_steps[~is_next_unit].any())

    def is_one_of_many(self, column: "Column") -> bool:
        """Whether a column is like most of its neighbours, as a question's ratings or a word's counts are."""
        is_integer, low, high, is_mostly_zero = self._summary
        index = column.index
        if is_mostly_zero[index]:
            n_alike = int(np.count_nonzero(is_integer & is_mostly_zero))
            return n_alike >= max(20, self.count / 2) and not column.is_at_edge
        n_alike = int(np.count_nonzero(is_integer & (low == low[index]) & (high == high[index])))
        return high[index] - low[index] >= 3 and n_alike >= max(4, self.count / 2) and not column.is_last


class Column:
    """The name and the first values of the column at `index` among some numeric ones."""

    def __init__(self, among: NumericColumns, index: int) -> None:
        self.among = among
        self.index = index
        #: Where the column is in the table.
        self.position = int(among.positions[index])
        self.is_first = index == 0
        self.is_last = index == among.count - 1
        self.is_at_edge = index < _EDGE or index >= among.count - _EDGE

        self.name = among.names[index]
        default_name = rf"(V|X|Column ?)?{index + 1}|{index}"
        self.is_nameless = self.name == "" or bool(re.fullmatch(default_name, self.name))
        self.words = [] if self.is_nameless else words_of(self.name)
        #: Whether the name is that of an amount.
        self.is_quantity = not QUANTITY_WORDS.isdisjoint(self.words)

    @cached_property
    def values(self) -> Floats:
        """The values in the rows' order, without the gaps."""
        return self.among.glimpse.observed(self.position)

    @cached_property
    def levels(self) -> Floats:
        """The distinct values, ascending."""
        return np.unique(self.values)

    @cached_property
    def steps(self) -> Floats:
        """The changes from each value to the next."""
        return np.diff(self.values)

    @cached_property
    def is_integer(self) -> bool:
        """Whether all the values are whole numbers."""
        return bool((self.values == np.rint(self.values)).all())

    def is_within(self, low: float, high: float) -> bool:
        return bool(low <= self.levels[0] and self.levels[-1] <= high)

    @property
    def is_long(self) -> bool:
        """Whether there are so many values that their order says something by itself."""
        return len(self.values) >= MIN_UNNAMED_ROWS

    @property
    def is_coordinate(self) -> bool:
        """Whether the name is x, y or z."""
        return self.name.strip().lower() in COORDINATES

    @property
    def is_distinct(self) -> bool:
        return len(self.levels) == len(self.values)

    @property
    def ascends(self) -> bool:
        """Whether the values vary, and never fall."""
        return len(self.levels) > 1 and bool((self.steps >= 0).all())

    @property
    def is_grouped(self) -> bool:
        """Whether all the rows of each level lie together."""
        n_runs = 1 + int(np.count_nonzero(self.steps))
        return n_runs == len(self.levels)

    @property
    def is_in_runs(self) -> bool:
        """Whether the rows are sorted into groups by the column, or go through its levels in turn."""
        n_levels = len(self.levels)
        if n_levels < 2 or len(self.values) < 2 * n_levels:
            return False
        return self.is_grouped or np.array_equal(self.values[n_levels:], self.values[:-n_levels])

    @property
    def is_balanced(self) -> bool:
        """Whether the column counts from 1, and has each number equally often, as the factors of a design do."""
        _, counts = np.unique(self.values, return_counts=True)
        counts_from_one = self.levels[0] == 1 and self.levels[-1] == len(counts) > 1
        return bool(counts_from_one and counts.min() == counts.max() > 1)

    @property
    def has_codes(self) -> bool:
        """Whether the values are small whole numbers that repeat, with few of them unused."""
        n_levels = len(self.levels)
        is_dense = self.is_within(-1, max(10, 2 * n_levels))
        return self.is_integer and is_dense and n_levels <= max(2, len(self.values) / 2)
