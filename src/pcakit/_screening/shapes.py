"""Tables whose rows are not observations of their columns: a square matrix, and a long table."""

import re
from itertools import combinations
from typing import NamedTuple

import numpy as np

from pcakit._base import Floats, Positions
from pcakit._screening.glimpse import Glimpse
from pcakit._screening.vocabulary import words_of

CORRELATION = "correlation"
COVARIANCE = "covariance"
DISTANCES = "distances"
#: How many rows and columns of a square matrix are compared, and how closely they must mirror one another.
_CORNER = 50
_TOLERANCE = 1e-3
#: So many rows of means and deviations may follow the matrix.
_MAX_EXTRA_ROWS = 3

#: A long table has few numeric columns, and a few of its first keys tell its rows apart.
_MAX_LONG_VARIABLES = 6
_MIN_LONG_ROWS = 6
_MAX_KEYS = 10
_MAX_KEYS_TOGETHER = 4
#: The last word of the name of a column of values, and the words that may stand before it.
_VALUE_WORDS = {"value", "values", "val", "result", "valor", "valeur", "wert", "measurement", "reading"}
_BEFORE_VALUE = {"obs", "observation", "data", "numeric", "result", "measured"}
#: Words in the name of a column that says what each value measures: surely, and perhaps.
_SURE_VARIABLE_WORDS = {
    *("variable", "measure", "indicator", "parameter", "metric", "analyte", "series", "element", "trait", "feature"),
    *("attribute", "question", "compound", "metabolite", "gene", "taxon", "sensor", "ticker", "pollutant", "var"),
}
_VARIABLE_WORDS = _SURE_VARIABLE_WORDS | {"name", "key", "species", "item", "symbol"}


def kind_of_square(corner: Floats) -> str | None:
    """What a symmetric table holds, from its first rows and columns, or None for another. One triangle may be blank."""
    if len(corner) < 3:
        return None
    full = np.where(np.isnan(corner), corner.T, corner)
    is_off_diagonal = ~np.eye(len(full), dtype=bool)
    off_diagonal = full[is_off_diagonal]
    if not np.allclose(off_diagonal, full.T[is_off_diagonal], rtol=_TOLERANCE, atol=0):
        return None
    is_mostly_zero = 2 * np.count_nonzero(full) <= full.size
    if is_mostly_zero or len(np.unique(off_diagonal)) < 3:
        return None
    diagonal = full.diagonal()
    has_unit_diagonal = (np.isnan(diagonal) | (np.abs(diagonal - 1) < _TOLERANCE)).all()
    if has_unit_diagonal and np.abs(off_diagonal).max() <= 1:
        return CORRELATION
    return COVARIANCE if (diagonal > 0).all() else DISTANCES


def square_matrix(glimpse: Glimpse, columns: Positions) -> str | None:
    """What these columns hold, if they are a symmetric matrix."""
    n_columns = len(columns)
    is_too_long = glimpse.table.n_rows > 4 * n_columns + _MAX_EXTRA_ROWS  # a stream's rows are only guessed
    if n_columns < 3 or is_too_long:
        return None
    if glimpse.is_whole and not 0 <= glimpse.n_rows - n_columns <= _MAX_EXTRA_ROWS:
        return None
    size = min(_CORNER, n_columns, glimpse.n_rows)
    return kind_of_square(glimpse.numbers(columns[:size])[:size])


class Long(NamedTuple):
    """The arguments of `pivot`, as positions."""

    rows: tuple[int, ...]
    variable: int | None  # None where no choice of columns gives each cell one value
    value: int


def long_table(glimpse: Glimpse, variables: Positions, keys: list[int]) -> Long | None:
    """How to pivot a table that has one value on each row, and labels among `keys` that say of what and for whom."""
    if len(variables) > _MAX_LONG_VARIABLES or len(keys) < 2 or glimpse.n_rows < _MIN_LONG_ROWS:
        return None
    name_of = glimpse.table.name
    numbers = glimpse.numbers(variables)
    varying = variables[np.fmax.reduce(numbers) > np.fmin.reduce(numbers)].tolist()
    # Beside such things as its error or its weight, the value must be named as one, and so must its variable.
    is_value_alone = len(varying) == 1
    values = varying if is_value_alone else [column for column in varying if _names_values(name_of(column))]
    if len(values) != 1:
        return None

    n_levels = {column: len(set(glimpse.text(column))) for column in keys}
    repeating = [column for column in keys if n_levels[column] <= glimpse.n_rows / 2]
    grouping = [column for column in repeating if n_levels[column] >= 2]
    if not is_value_alone and not any(_has_word(name_of(column), _SURE_VARIABLE_WORDS) for column in grouping):
        return None
    pivot = _smallest_pivot(glimpse, _without_repeats(glimpse, grouping)[:_MAX_KEYS], values[0])
    if pivot is None and is_value_alone and len(repeating) >= 2:
        return Long(rows=(), variable=None, value=values[0])
    return pivot


def _names_values(name: str) -> bool:
    """Whether a name is that of a column of values, as "Value" and "OBS_VALUE" are, and "p_value" is not."""
    words = words_of(name)
    return bool(words) and words[-1] in _VALUE_WORDS and set(words[:-1]) <= _BEFORE_VALUE


def _has_word(name: str, words: set[str]) -> bool:
    return not words.isdisjoint(words_of(name))


def _without_repeats(glimpse: Glimpse, keys: list[int]) -> list[int]:
    """One of each set of keys that group the rows in the same way, as a code and its name do. Words are preferred."""

    def n_letters(column: int) -> int:
        return len(re.findall(r"[a-z]", glimpse.text(column)[0]))

    key_by_grouping: dict[tuple[int, ...], int] = {}
    for column in sorted(keys, key=n_letters, reverse=True):
        first_rows: dict[str, int] = {}
        grouping = tuple(first_rows.setdefault(text, row) for row, text in enumerate(glimpse.text(column)))
        key_by_grouping.setdefault(grouping, column)
    return sorted(key_by_grouping.values())


def _count_combinations(glimpse: Glimpse, columns: tuple[int, ...]) -> int:
    """How many distinct rows these columns have."""
    return len(set(zip(*map(glimpse.text, columns), strict=True)))


def _smallest_pivot(glimpse: Glimpse, keys: list[int], value: int) -> Long | None:
    """The pivot on the fewest keys that tell all the rows apart, and that makes the table a good deal shorter."""
    for n_keys in range(2, min(_MAX_KEYS_TOGETHER, len(keys)) + 1):
        for chosen in combinations(keys, n_keys):
            if _count_combinations(glimpse, chosen) != glimpse.n_rows:
                continue
            variable = _variable_among(glimpse, chosen)
            rows = tuple(column for column in chosen if column != variable)
            if glimpse.n_rows >= 1.5 * _count_combinations(glimpse, rows):
                return Long(rows=rows, variable=variable, value=value)
    return None


def _variable_among(glimpse: Glimpse, keys: tuple[int, ...]) -> int:
    """The key that names the variables: the one that is named so, or else that of words with the fewest levels."""

    def likeliness(column: int) -> tuple[bool, bool, bool, int]:
        name = glimpse.table.name(column)
        texts = glimpse.text(column)
        is_worded = bool(re.search(r"[^\W\d]{2}", texts[0]))
        return _has_word(name, _SURE_VARIABLE_WORDS), _has_word(name, _VARIABLE_WORDS), is_worded, -len(set(texts))

    return max(keys, key=likeliness)
