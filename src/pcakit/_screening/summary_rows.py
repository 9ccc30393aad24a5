"""Rows that are no observations: totals, subtotals and means of other rows, and a row of codes above dates.

A row goes if its name and the arithmetic agree, or if the arithmetic holds to so many digits that it is no chance.
"""

import re
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, tuning
from pcakit._base.memory import current_budget
from pcakit._screening.glimpse import Glimpse, is_index_a_count
from pcakit._screening.row_names import RowNames
from pcakit._screening.row_sums import RowSums
from pcakit._sources import Table

#: How many of the first labels may name a row, and how many of the numeric columns are judged.
_NAMING_COLUMNS = 4
_JUDGED_COLUMNS = 50
#: For a search of a whole table: how many numbers a label costs as much as, and the bytes of the budget for each.
_CELLS_PER_LABEL = 10
_CELL_BYTES = 40
#: How many rows that are named like totals are examined for a warning.
_MAX_DOUBTFUL = 3
#: How many rows of codes there may be; and the least and the most dates below them that are looked at.
_MAX_CODE_ROWS = 2
_MIN_DATES = 8
_MAX_DATES = 50
_DATE = re.compile(
    r"(?i)\d{4}([-/.: ]?[qmw]?\d\d?){0,2}([ t].*)?|\d\d?[-/.]\d\d?[-/.]\d{2,4}( .*)?|[a-z]{3}[- ]\d{2,4}"
)


class SummaryRows(NamedTuple):
    """The rows of a table that are not observations."""

    #: How many rows the table has.
    n_rows: int
    #: The names of the totals and of the rows of codes, by their positions.
    totals: dict[int, str]
    codes: dict[int, str]
    #: The names of rows that are named like totals, and whose numbers do not bear that out.
    doubtful: list[str]


def summary_rows(table: Table) -> SummaryRows | None:
    """The rows that are not observations, if there are any. A large table is read whole only if its first have any."""
    glimpse = Glimpse(table)
    if not glimpse.label_columns and is_index_a_count(table):
        return None
    in_glimpse = _summary_rows_in(glimpse)
    if in_glimpse is None or glimpse.is_whole:
        return in_glimpse

    cells_per_row = min(len(glimpse.numeric), _JUDGED_COLUMNS) + _CELLS_PER_LABEL * len(glimpse.label_columns)
    n_cells = table.n_rows * cells_per_row
    if _CELL_BYTES * n_cells > current_budget() or n_cells > tuning.SEARCHED_CELLS:
        suspects = [*in_glimpse.totals.values(), *in_glimpse.codes.values(), *in_glimpse.doubtful]
        return SummaryRows(n_rows=0, totals={}, codes={}, doubtful=suspects)
    return _summary_rows_in(Glimpse(table, whole=True))


def _summary_rows_in(glimpse: Glimpse) -> SummaryRows | None:
    naming_columns = _naming_columns(glimpse)
    if not naming_columns or glimpse.n_rows < 4 or not len(glimpse.numeric):
        return None
    names = RowNames(naming_columns)
    is_code = _code_rows(naming_columns[0])
    is_total = names.groups_of_countries()
    is_doubtful = np.zeros(len(is_total), bool)

    are_numbers_read = glimpse.is_whole or bool(glimpse.table.origin.files)
    if are_numbers_read or names.is_summary.any() or names.is_whole.any():
        stride = 1 + (len(glimpse.numeric) - 1) // _JUDGED_COLUMNS
        sums = RowSums(glimpse.numbers(glimpse.numeric[::stride]), is_left_out=is_total | is_code)
        is_total |= sums.totals(names, has_all_rows=glimpse.is_whole)
        is_doubtful = _doubtful_rows(names, sums, is_kept=~is_total & ~is_code)

    has_findings = is_total.any() or is_code.any() or is_doubtful.any()
    if not has_findings or np.count_nonzero(~is_total & ~is_code) < 2:
        return None
    return SummaryRows(
        n_rows=glimpse.n_rows,
        totals=names.by_row(is_total & ~is_code),
        codes=names.by_row(is_code),
        doubtful=list(names.by_row(is_doubtful).values()),
    )


def _naming_columns(glimpse: Glimpse) -> list[list[str]]:
    """The texts that may name the rows: their names proper, and then the first few labels."""
    labels = [column for column in glimpse.label_columns if column != glimpse.table.id_column]
    columns = [glimpse.text(column) for column in labels[:_NAMING_COLUMNS] if glimpse.is_text(column)]
    row_names = glimpse.row_names()
    if row_names is not None:
        columns.insert(0, row_names)
    return columns


def _doubtful_rows(names: RowNames, sums: RowSums, is_kept: Array) -> Array:
    """For each row, whether it is kept although it is named just as a total, and stands at an end or is the largest."""
    is_doubtful = np.zeros(len(is_kept), bool)
    suspects = np.flatnonzero(names.is_plain_summary & names.is_plain_mean & is_kept)
    for row in suspects[:_MAX_DOUBTFUL].tolist():
        is_at_end = row in (0, len(is_kept) - 1)
        is_doubtful[row] = (is_at_end and not names.name(row).islower()) or sums.exceeds_others(row)
    return is_doubtful


def _code_rows(names: list[str]) -> Array:
    """For each row, whether it is among one or two with a word for a name, above nothing but dates."""
    is_code = np.zeros(len(names), bool)
    first_date = next((row for row, name in enumerate(names[: _MAX_CODE_ROWS + 1]) if _DATE.fullmatch(name)), 0)
    above = names[:first_date]
    if not above or not all(name and not re.search(r"\d", name) for name in above):
        return is_code
    below = names[first_date : first_date + _MAX_DATES]
    are_mostly_distinct = len(set(below)) > len(below) / 2
    if len(below) >= _MIN_DATES and are_mostly_distinct and all(map(_DATE.fullmatch, below)):
        is_code[:first_date] = True
    return is_code
