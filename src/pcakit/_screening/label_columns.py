"""Columns of numbers that are no measurements: row numbers, ids, dates, class codes and a spectrum's responses.

A name alone is never enough. Values alone are, only where no measurement has them: 1, 2, 3, … down a long table.
"""

import re
from collections.abc import Callable

import numpy as np

from pcakit._base import Floats, Positions
from pcakit._screening.glimpse import Glimpse
from pcakit._screening.numeric_columns import MIN_COLUMNS, MIN_UNNAMED_ROWS, Column, NumericColumns
from pcakit._screening.spectra import responses
from pcakit._screening.vocabulary import (
    BEFORE_YEAR,
    CALENDAR,
    CLASS_WORDS,
    DATE_WORDS,
    ENTITIES,
    GROUP_WORDS,
    ID_ENDINGS,
    ID_WORDS,
    INDEX_NAMES,
    MEASUREMENTS,
    NOT_IDS,
    NUMBER_SIGNS,
    NUMBER_WORDS,
    OF_RESPONSES,
    RANK_WORDS,
    TIME_WORDS,
    YEAR_WORDS,
    may_name_a_label,
)

#: The kinds of label, as messages call them.
ROW_NUMBER = "a row number"
ID = "an id"
DATE = "a date or time"
YEAR = "a year"
CLASS_CODE = "a class code"
RESPONSE = "beside the spectrum"
OF_RESPONSE = "recorded by Qualtrics"

#: The rows from which an order in a column's values says something, beside a name that agrees.
_MIN_NAMED_ROWS = 3
#: The most classes that a column may have if its name says little, and if its name could also head a count.
_MAX_CLASSES = 10
_MAX_GROUPS = 6
#: A time above this is a count of seconds since 1970.
_MIN_TIMESTAMP = 1e8
#: A unit per year, as in "mm/yr".
_PER_YEAR = r"(?i)/\s*y|\b(mm|cm|m|kg|g|t|h|kwh|usd)[ _.]y"


def label_columns(glimpse: Glimpse, columns: Positions) -> dict[int, str]:
    """Those of these columns that are labels, each with its kind."""
    numeric = NumericColumns(glimpse, columns)
    first_two_and_last = {0, min(1, numeric.count - 1), numeric.count - 1}
    suspects = sorted(first_two_and_last | may_name_a_label(numeric.names))
    glimpse.numbers(columns[suspects])  # in one read

    labels = {}
    for index in suspects:
        column = Column(numeric, index)
        label_kind = _kind_of(column)
        if label_kind is not None:
            labels[column.position] = label_kind
    if "ResponseId" in (glimpse.table.names or ()):
        for position, name in zip(columns.tolist(), numeric.names, strict=True):
            if name in OF_RESPONSES:
                labels[position] = OF_RESPONSE
    labels |= dict.fromkeys(responses(numeric, labels), RESPONSE)
    return dict(sorted(labels.items()))


def _kind_of(column: Column) -> str | None:
    """The kind of label that a column is, or None for a measurement."""
    if column.among.glimpse.has_stray_cell(column.position):  # as the id 17b is
        return _kind_by_name(column)
    if not len(column.values):
        return None
    if not column.is_integer and not may_name_a_label([column.name]):
        return None
    for label_kind, holds in _RULES.items():
        if holds(column):
            return None if column.among.is_one_of_many(column) else label_kind
    return None


def _kind_by_name(column: Column) -> str | None:
    """The kind of label that a column is whose values cannot be read as numbers."""
    if not column.words:
        return None
    if column.words[-1] in ID_WORDS:
        return ID
    if column.words[-1] in CLASS_WORDS and not column.is_quantity:
        return CLASS_CODE
    return None


def _names_a_measurement(column: Column) -> bool:
    return not MEASUREMENTS.isdisjoint(column.words)


def _is_row_number(column: Column) -> bool:
    words = column.words
    if not column.is_integer or column.levels[0] < 0 or len(column.values) < _MIN_NAMED_ROWS:
        return False
    if column.is_coordinate and column.among.n_coordinates > 1:
        return False
    if column.name.strip() in NUMBER_SIGNS or " ".join(words) in INDEX_NAMES:
        return _counts_up(column) or _is_like_an_index(column)
    if words and words[-1] in RANK_WORDS:  # by which the table, or each part of it, is sorted
        is_sorted = column.ascends or bool(np.mean(column.steps == 1) >= 0.75)
        return is_sorted and column.is_within(1, len(column.values)) and column.is_long
    if _names_a_measurement(column) or column.is_quantity:
        return False
    if not column.is_long or column.among.count < MIN_COLUMNS:
        return False
    return _counts_up(column) or (column.index == 1 and column.among.is_panel)


def _counts_up(column: Column) -> bool:
    """Whether the values go up in ones from 0 or 1."""
    return bool(column.levels[0] <= 1 and (column.steps == 1).all())


def _is_like_an_index(column: Column) -> bool:
    """Whether a column that is named as an index holds one whose rows were shuffled, or partly left out."""
    is_stored_index = column.words[:1] in (["unnamed"], ["rownames"])
    if column.is_distinct:
        is_shuffled = column.is_long and np.ptp(column.values) < 1.2 * len(column.values)
        if is_stored_index or is_shuffled:
            return True
    return column.ascends and bool(np.mean(column.steps == 1) >= 0.5)


def _is_id(column: Column) -> bool:
    words = column.words
    if not column.is_integer:
        return False
    if column.is_first and not _names_a_measurement(column) and column.among.is_panel:
        return True
    if not words or column.is_quantity or column.levels[0] < 0:
        return False

    last = words[-1]
    ends_as_id = last in ID_WORDS or last.endswith(ID_ENDINGS)
    starts_as_id = words[0] in ID_WORDS and not last.isdecimal()
    if ends_as_id or starts_as_id:
        return True
    if len(words) > 1 and last in NUMBER_WORDS and words[-2] in ENTITIES | ID_WORDS:
        # "Plant number" may be a count, whose values repeat in no order.
        repeats = len(column.levels) < 0.9 * len(column.values)
        may_be_count = last == "number" and words[-2] in ENTITIES and repeats
        return not may_be_count or _is_ordered(column)
    if len(words) == 1 and last.endswith("id") and last.removesuffix("id") in ENTITIES:
        return True
    if len(words) == 1 and last in ENTITIES:
        return _is_ordered(column) or (column.is_distinct and column.is_first and column.is_long)

    is_named_as_key = (last.endswith("id") and last not in NOT_IDS) or last == "key" or last in NUMBER_WORDS
    if not is_named_as_key:
        return False
    return column.is_distinct and column.ascends and column.is_long


def _is_ordered(column: Column) -> bool:
    """Whether the values come in an order that measurements would not have."""
    if len(column.values) >= _MIN_NAMED_ROWS and (column.ascends or column.is_in_runs or column.is_balanced):
        return True
    return len(column.levels) >= MIN_UNNAMED_ROWS and bool(np.mean(column.steps >= 0) >= 0.9)


def _is_year(column: Column) -> bool:
    words = column.words
    if YEAR_WORDS.isdisjoint(words):
        return _is_series_of_years(column)
    if "per" in words or re.search(_PER_YEAR, column.name.replace("_", " ")):
        return False
    earliest = 1500 if column.is_quantity else 1000
    if column.is_within(earliest, 2200):
        return column.is_integer or column.ascends or len(words) == 1

    # What is left may be a year of two digits.
    if not column.is_integer or column.is_quantity or "age" in words:
        return False
    if len(words) == 1:
        return column.is_within(0, 99)
    return words[0] in BEFORE_YEAR and column.is_within(50, 99)


def _is_series_of_years(column: Column) -> bool:
    """Whether the values are one recent year after another, up or down."""
    if not (column.is_within(1800, 2100) and column.is_long):
        return False
    return bool((np.abs(column.steps) == 1).all()) and column.is_distinct and column.is_integer


def _is_date(column: Column) -> bool:
    words = column.words
    if _is_written_date(column):
        return True
    if not words or column.is_quantity:
        return False
    if not DATE_WORDS.isdisjoint(words):
        return column.levels[0] >= 1000 or (len(words) == 1 and column.ascends)
    if words[0] in TIME_WORDS:
        return _is_timestamp(column) or _is_time_axis(column)
    return _is_part_of_date(column)


def _is_written_date(column: Column) -> bool:
    """Whether the values are dates as digits: days as 20240131, or months as 202401 down a series."""
    if not column.is_integer or len(column.levels) < MIN_UNNAMED_ROWS:
        return False
    if column.is_within(1800_01_01, 2100_12_31):
        months = column.levels // 100 % 100
        days = column.levels % 100
        return _are_from_one_to(12, months) and _are_from_one_to(31, days)
    return column.is_within(1800_01, 2100_12) and _are_from_one_to(12, column.levels % 100)


def _are_from_one_to(highest: int, values: Floats) -> bool:
    return bool(((values >= 1) & (values <= highest)).all())


def _is_timestamp(column: Column) -> bool:
    return bool(column.levels[0] >= _MIN_TIMESTAMP) and len(column.levels) > 1


def _is_time_axis(column: Column) -> bool:
    """Whether the values rise, in the first column or else by even steps."""
    if not column.ascends or len(column.levels) < 5:
        return False
    return column.is_first or bool(np.ptp(column.steps) <= 0.02 * column.steps.mean())


def _is_part_of_date(column: Column) -> bool:
    """Whether the column is named as a month, a day, an hour or the like, and has such values."""
    unit = "".join(column.words)
    if unit not in CALENDAR or not column.is_integer:
        return False
    low, high = CALENDAR[unit]
    if len(unit) <= 2:  # "HR" is as often a heart rate, or home runs
        has_whole_range = column.levels[0] <= 1 and high - 1 <= column.levels[-1] <= high
        return has_whole_range and column.is_in_runs
    return column.is_within(low, high) or column.ascends


def _is_class_code(column: Column) -> bool:
    words = column.words
    if words == ["target"] and column.is_last:
        return True
    if column.is_quantity or not column.has_codes:
        return False
    if words == ["y"]:
        is_lone_y = column.among.n_coordinates == 1 and column.among.count > 2
        return is_lone_y and len(column.levels) <= _MAX_CLASSES and column.is_at_edge
    if words and (words[-1] in CLASS_WORDS or words[0] in ("class", "type", "label")):
        return not words[-1].isdecimal()
    if words and words[-1] in GROUP_WORDS:
        is_named = len(words) == 1 or (len(words) == 2 and words[0] in ENTITIES)
        return is_named and (len(column.levels) <= _MAX_GROUPS or column.is_in_runs)
    return _stands_apart(column)


def _stands_apart(column: Column) -> bool:
    """Whether a column is the table's only one of a few codes, at one end, by which the rows are sorted or classed."""
    if not (column.is_first or column.is_last):
        return False
    last_word = column.words[-1] if column.words else ""
    is_plural = last_word.endswith("s") or last_word == "children"
    if is_plural or _names_a_measurement(column):
        return False
    n_levels = len(column.levels)
    is_table_small = column.among.count < MIN_COLUMNS or len(column.values) < 2 * MIN_UNNAMED_ROWS
    if is_table_small or not 2 <= n_levels <= _MAX_CLASSES:
        return False
    if column.among.n_few_valued > 1 or column.levels[0] > 1 or column.is_coordinate:
        return False
    return column.is_grouped or (column.is_nameless and column.is_last and n_levels <= 3)


#: The test for each kind of label. The first that holds decides.
_RULES: dict[str, Callable[[Column], bool]] = {
    YEAR: _is_year,
    ID: _is_id,
    DATE: _is_date,
    ROW_NUMBER: _is_row_number,
    CLASS_CODE: _is_class_code,
}
