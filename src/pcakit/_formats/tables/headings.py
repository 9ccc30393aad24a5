"""Signs that a row heads the table and is no part of its data: numbers that name the columns, dates, and units.

Throughout, `numeric` tells for each cell of a row whether its column holds numbers.
"""

import re
from collections.abc import Sequence
from itertools import compress

import numpy as np

from pcakit._base import Array, Floats, InputError
from pcakit._findings import advise_either
from pcakit._formats.tables.rows import MARGIN, Row, rough_values
from pcakit._formats.tables.spelling import NUMBER, WORD

#: The usual headings of a column of row names.
ID_HEADING = re.compile(r"(?i)(.*[ _.])?((gene|probe|sample|feature)?id|id_ref|name|sample|gene|label|subject|key)s?")
#: Eurostat's heading, which names the dimensions of the rows, and after a backslash that of the columns.
CORNER = re.compile(r"(?i)[\w,]+\\(time|time_period|year|geo)|\w+(,\w+)+\\\w+")
#: What instruments and spreadsheets write in place of a value, and never as a unit.
_NO_VALUE = re.compile(r"(?i)[<>]\s*[\w.,]+|n\.?\s?d\.?|b\.?d\.?l\.?|lo[dq]|missing|error|pending|#.*")
#: An empty cell, and the dashes that stand for "no unit".
_NO_UNIT = {"", "-", "–", "—"}
_FIRST_YEAR = 1800
_LAST_YEAR = 2100
#: So many numbers are not in order by chance.
_LONG_AXIS = 8


def _are_ordered(values: Floats) -> Array:
    """Tells for each row whether its values rise throughout, or fall throughout."""
    steps = np.diff(values)
    return np.asarray((steps > 0).all(axis=-1) | (steps < 0).all(axis=-1))


def _are_years(values: Floats) -> Array:
    return np.asarray((values >= _FIRST_YEAR) & (values <= _LAST_YEAR) & (values == np.round(values)))


def is_axis(values: Floats) -> bool:
    """Whether these numbers are plainly years, or wavelengths: too many to be in order by chance."""
    return bool(_are_ordered(values) and (_are_years(values).all() or len(values) >= _LONG_AXIS))


def numbers_name_columns(rows: Sequence[Row], kinds: Array, numeric: Array, where: str) -> bool:
    """Whether a first row that holds numbers is a header of years, wavelengths or positions. It stops if in doubt."""
    first = rows[0]
    has_words = bool((kinds[0, numeric] == WORD).any())
    values = rough_values(rows[:MARGIN], numeric & (kinds[0] == NUMBER))
    n_rows, n_numbers = values.shape
    n_rows_below = n_rows - 1

    heads_row_names = not numeric[0] and ID_HEADING.fullmatch(first.cells[0])
    if heads_row_names or CORNER.fullmatch(first.cells[0]):
        return True
    if n_rows_below >= 3 and _only_first_is_zero_padded(rows[:MARGIN]):
        return True
    if _first_row_has_pattern(values, has_words):
        return True

    is_ordered = _are_ordered(values)
    only_first_is_ordered = n_numbers >= 3 and is_ordered[0] and not is_ordered[1:].any()
    if only_first_is_ordered and (n_numbers >= _LONG_AXIS or has_words):
        return True
    if has_words or (only_first_is_ordered and n_rows_below >= 20):
        doubt = f"{where} {first.line} ({first.quoted}) could be the column names or a row of data."
        raise InputError(doubt, advise_either("Say which with", {"header": True}, {"header": False}))
    return False


def _only_first_is_zero_padded(rows: Sequence[Row]) -> bool:
    """Whether the first row has several codes such as 0412, and no other row has any."""
    n_padded = [sum(1 for cell in row.cells[:50] if re.fullmatch(r"0\d+", cell)) for row in rows]
    return n_padded[0] > 1 and not any(n_padded[1:])


def _first_row_has_pattern(values: Floats, has_words: bool) -> bool:
    """Whether the first row counts off years, even steps or whole numbers, in a way that sets it apart from data."""
    n_rows, n_numbers = values.shape
    is_ordered = _are_ordered(values)
    is_whole = np.asarray((values == np.round(values)).all(axis=1))
    is_years = is_ordered & _are_years(values).all(axis=1)
    counts_from_zero = np.array_equal(values[0], np.arange(n_numbers))  # as pandas names columns

    has_pattern = is_years.copy()
    if n_numbers >= 3:
        steps = np.diff(values, axis=1)
        has_even_steps = np.ptp(steps, axis=1) <= 1e-6 * np.abs(steps[:, 0])
        has_pattern |= is_ordered & has_even_steps
    if n_numbers >= 2 and not is_whole[1:].any():
        is_whole_and_ordered = n_numbers >= 3 and is_ordered[0] and is_whole[0]
        has_pattern[0] |= counts_from_zero or is_whole_and_ordered

    is_like_first = is_years if is_years[0] else has_pattern
    is_alone = not is_like_first[1:].any()
    if n_numbers >= 3 and counts_from_zero and is_alone:
        return True
    if not has_pattern[0]:
        return False
    if has_words:
        return True
    if n_rows < 4 or not is_alone:
        return False
    return n_numbers >= 4 or not _first_row_is_typical(values)


def _first_row_is_typical(values: Floats) -> bool:
    """Whether the first row is near the others' range, and no more whole-numbered than they are."""
    first, rest = values[0], values[1:]
    low = np.fmin.reduce(rest)
    high = np.fmax.reduce(rest)
    is_near_range = ((first >= 2 * low - high) & (first <= 2 * high - low)).all()
    return bool(is_near_range and (rest == np.round(rest)).mean() > 0.5)


def count_unnamed(header: Sequence[str]) -> int:
    """The number of empty cells before a header's first name, or 0 if it has no name."""
    return next((place for place, name in enumerate(header) if name), 0)


def dates_the_columns(header: list[str], rows: Sequence[Row], numeric: Array) -> bool:
    """Whether the first of these rows gives a year for each column, as no other does, and has no name of its own."""
    n_unnamed = count_unnamed(header)
    may_be_dated = numeric & (np.arange(len(numeric)) >= n_unnamed)
    first_dated = int(may_be_dated.argmax())
    cells = rows[0].cells
    if first_dated == 0 or any(cells[n_unnamed:first_dated]):
        return False
    if len(rows) < 4 or np.count_nonzero(may_be_dated) < 3:
        return False

    values = rough_values(rows, may_be_dated)
    is_year = _are_years(values)
    first_holds_years = is_year[0].sum() >= 3 and (is_year[0] | np.isnan(values[0])).all()
    others_hold_none = is_year[1:].mean() < 0.05
    starts_with_digits = re.search(r"\d", "".join(cells[:n_unnamed]))
    return bool(first_holds_years and others_hold_none and not starts_with_digits)


def has_second_axis(rows: Sequence[Row], numeric: Array) -> bool:
    """Whether the row under a header of wavelengths is also in order, as no other is, and far from them all."""
    values = rough_values(rows, numeric)
    is_ordered = _are_ordered(values)
    only_two_are_ordered = is_ordered[:2].all() and not is_ordered[2:].any()
    largest_below = np.fmax.reduce(np.abs(values[2:]), axis=None)
    is_far = np.abs(values[1]).mean() > 10 * largest_below
    return bool(numeric.sum() >= 5 and only_two_are_ordered and is_far)


def starts_with_two_axes(rows: Sequence[Row], numeric: Array) -> bool:
    """Whether the first two rows are one axis in two units, such as wavenumbers above wavelengths."""
    if len(rows) < 5 or numeric.sum() < _LONG_AXIS:
        return False
    if not _are_ordered(rough_values(rows[:2], numeric)).all():
        return False
    swapped = [rows[1], rows[0], *rows[2:]]
    return has_second_axis(rows, numeric) and has_second_axis(swapped, numeric)


def is_caption(row: Row, kinds: Array, numeric: Array) -> bool:
    """Whether a row holds names or units, as against being a row of data with stray words."""
    is_word = kinds == WORD
    words = set(compress(row.cells, is_word & numeric))
    labels = list(compress(row.cells, is_word & ~numeric))
    numbers = set(compress(row.cells, kinds == NUMBER))
    if any(map(_NO_VALUE.fullmatch, words)):
        return False
    if numbers:
        has_unit_of_ratio = numbers == {"1"} and bool(words)
        return has_unit_of_ratio and not labels and not numeric[0]
    if not words:
        return set(row.cells) <= _NO_UNIT
    if len(words) > 1 or not labels:
        return True
    return bool(re.match(r"(?i)[\[(]|units?$", labels[0]))
