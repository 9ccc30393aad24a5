"""Eurostat's flags: letters after a number, as in `3.4 b`, or after the colon that stands for none."""

import re
from collections.abc import Sequence

import polars as pl

from pcakit._formats.tables.headings import CORNER
from pcakit._formats.tables.rows import Row

#: A flagged cell. Its first group is the number, or its second the colon.
_FLAGGED = r"^(?:(-?[0-9][0-9.,]*) +(?:[bcdefinprsuz]{1,4}(?:@[CN])?|@[CN])|(:) *[a-z]{0,4}(?:@[CN]|[a-z]))$"
_FLAGGED_CELL = re.compile(_FLAGGED)
_PERIOD = re.compile(r"(19|20)\d\d(-?[MQSW]\d\d?|-\d\d)?")
_PLAIN_NUMBER = re.compile(r"-?[0-9][0-9.,]*")
#: The header is sought in so many rows and columns, and flags in so many rows from the header on.
_HEADER_ROWS = 12
_HEADER_COLUMNS = 10
_SEARCHED_ROWS = 300


def first_flagged_place(rows: Sequence[Row]) -> int | None:
    """Finds where a row's values start, if they may carry flags. Elsewhere a letter could be a unit, or in a label.

    The evidence is Eurostat's own heading; or columns named by periods, in which some flags stand among plain numbers.
    """
    for index, row in enumerate(rows[:_HEADER_ROWS]):
        for place, cell in enumerate(row.cells[:_HEADER_COLUMNS]):
            if "\\" in cell and CORNER.fullmatch(cell):
                return place + 1
            if place > 0 and _PERIOD.fullmatch(cell) and _are_periods(row.cells[place:]):
                below = rows[index + 1 : index + _SEARCHED_ROWS]
                return place if _has_some_flags(below, place) else None
    return None


def _are_periods(names: Sequence[str]) -> bool:
    return len(names) > 1 and all(_PERIOD.fullmatch(name) for name in names if name)


def _has_some_flags(rows: Sequence[Row], first_place: int) -> bool:
    """Whether some cells from `first_place` on carry flags, and more of them are plain numbers."""
    cells = [cell for row in rows for cell in row.cells[first_place:]]
    n_flagged = sum(1 for cell in cells if " " in cell and _FLAGGED_CELL.match(cell))
    if not n_flagged:
        return False
    n_plain = sum(1 for cell in cells if _PLAIN_NUMBER.fullmatch(cell))
    return n_flagged < n_plain


def unflagged_row(row: Row, first_place: int) -> Row:
    values = [_FLAGGED_CELL.sub(r"\1\2", cell) for cell in row.cells[first_place:]]
    return row._replace(cells=row.cells[:first_place] + values)


def unflagged_cells(cells: pl.Series) -> pl.Series:
    return cells.str.replace(_FLAGGED, "${1}${2}")
