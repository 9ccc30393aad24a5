"""Where the table starts in rows of cells: below titles, and under a header and its units."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from pcakit._base import Array
from pcakit._formats.tables import headings
from pcakit._formats.tables.rows import MARGIN, Row, kinds_of, rough_values
from pcakit._formats.tables.spelling import EMPTY, NUMBER, WORD

COMMENT = re.compile(r"[#!^](?!\d)|%[ %]")
#: The characters that start the lines of metadata in GEO's files.
_METADATA_MARKS = "!^"
#: The most rows of units or of further names that may follow a header's first row.
_MAX_CAPTIONS = 3


class TableStart(NamedTuple):
    header: list[str] | None  # `width` cells, unless the table has no header
    header_line: int | None
    first_row: int  # the index of the first row of data
    width: int  # the cells in a row


class _Profile:
    """Counts of what a file's first rows hold, from which the table's start is judged."""

    def __init__(self, rows: Sequence[Row], gaps: Sequence[str], n_rows: int | None) -> None:
        self.rows = rows
        self.kinds = kinds_of(rows, max(len(row.cells) for row in rows), gaps)
        #: For each column, whether it holds numbers.
        self.numeric = _numeric_columns(self.kinds)
        #: The columns in which a row's numbers and words are counted: the numeric ones, or all if there are none.
        self.is_counted = self.numeric if self.numeric.any() else np.ones(len(self.numeric), bool)

        counted_kinds = self.kinds[:, self.is_counted]
        self.n_numbers = (counted_kinds == NUMBER).sum(axis=1)
        self.n_words = (counted_kinds == WORD).sum(axis=1)
        self.n_filled = (self.kinds != EMPTY).sum(axis=1)
        self.width = self._usual_width()

        #: The index of the first row that looks like data, and the index before which titles must end.
        self.data_start = self._first_full_row()
        self.search_stop = self.data_start + min(MARGIN, n_rows or MARGIN)
        self.max_filled = int(self.n_filled[: self.search_stop].max())
        #: For each row, whether it has words enough to be a header.
        self.is_wordy = (
            (self.n_words > self.n_numbers)
            & (self.n_words >= self.is_counted.sum() / 3)
            & (self.n_filled >= min(2, self.max_filled))
        )

    def _usual_width(self) -> int:
        """The commonest length of the rows that hold numbers, in which the last rows win a tie; or else of all rows."""
        with_numbers = list(compress(self.rows, self.n_numbers))
        judged = with_numbers[::-1] if with_numbers else self.rows
        return Counter(len(row.cells) for row in judged).most_common(1)[0][0]

    def _first_full_row(self) -> int:
        """The index of the first row of the usual width that starts a run of rows with numbers, or else 0."""
        for index, row in enumerate(self.rows):
            is_full = len(row.cells) == self.width and row.lead[0] not in _METADATA_MARKS
            if is_full and self.n_numbers[index : index + 3].all():
                return index
        return 0


def _numeric_columns(kinds: Array) -> Array:
    """Tells which columns hold numbers. Only the rows richest in numbers judge, so titles and footnotes have no say."""
    n_numbers = (kinds == NUMBER).sum(axis=1)
    if n_numbers.any():
        min_numbers = max(1, np.median(n_numbers[n_numbers > 0]) / 2)
        kinds = kinds[n_numbers >= min_numbers]
    return np.asarray((kinds == NUMBER).sum(axis=0) > (kinds == WORD).sum(axis=0))


def find_start(
    rows: Sequence[Row],
    gaps: Sequence[str],
    *,
    has_header: bool | None,
    is_pinned: bool,
    n_rows: int | None,
    where: str,
) -> TableStart:
    """Finds the header and the first row of data among a file's first rows.

    `has_header` is guessed if it is None. `is_pinned` says that whatever lies above the table has been skipped.
    `n_rows` is the option of `scan`, and `where` leads up to a line's number in a message.
    """
    profile = _Profile(rows, gaps, n_rows)
    top = 0 if is_pinned else _count_titles(profile)
    cells = _without_comment_mark(rows[top].cells, profile.width)
    lacks_first_name = _lacks_first_name(profile, top, cells)

    is_guessed = has_header is None
    if is_guessed:
        if not profile.n_words[top] and any(re.search(r"\d[.,]\d", cell) for cell in cells):
            lacks_first_name = False  # it is a short row of measurements
        has_header = _is_header(profile, top, cells, lacks_first_name, where)
    if not has_header:
        return TableStart(header=None, header_line=None, first_row=top, width=profile.width)

    last = _last_heading_row(profile, top, cells)
    if lacks_first_name:
        cells = ["", *cells]
    else:
        if is_guessed and not is_pinned:
            best = _row_of_names(profile, top, last)
            both_hold_numbers = profile.n_numbers[top] and profile.n_numbers[best]
            if best != top and not both_hold_numbers:
                top = best
                cells = rows[best].cells
        if top < last:
            cells = _with_names_from_below(cells, rows[top + 1].cells, profile.numeric)

    last_named = max((place for place, name in enumerate(cells) if name), default=-1)
    width = max(profile.width, last_named + 1)
    header = (cells + [""] * width)[:width]
    return TableStart(header=header, header_line=rows[top].line, first_row=last + 1, width=width)


def _count_titles(profile: _Profile) -> int:
    """The number of rows of titles and comments above the table."""
    rows = profile.rows
    top = 0
    while top < min(profile.search_stop, len(rows) - 1) and _lies_above_table(profile, top):
        top += 1
    while top + 2 < len(rows) and re.match("#[# ]", rows[top].cells[0]) and profile.is_wordy[top + 1]:
        top += 1  # comments, before a header that is not one
    return top


def _lies_above_table(profile: _Profile, index: int) -> bool:
    """Whether the row at `index` is a title, a comment or a line of metadata."""
    row = profile.rows[index]
    n_filled = profile.n_filled[index]
    if n_filled >= profile.max_filled and row.lead[0] not in _METADATA_MARKS:
        return False

    is_one_cell = n_filled == 1 and not profile.is_wordy[index]
    is_short = 2 * len(row.cells) <= profile.width - 2
    if not profile.n_numbers[index] and (is_one_cell or is_short):
        return True

    has_header_width = len(row.cells) in (profile.width, profile.width + 1)
    may_be_header = has_header_width and (row.lead[0] == "#" or index + 1 >= profile.data_start)
    if COMMENT.match(row.lead) and not may_be_header:
        return True

    # A title, or a line such as "Year, 2024", fills fewer cells than a header that follows it.
    fills_few = n_filled <= max(2, profile.max_filled / 2)
    is_fuller_header = profile.is_wordy & (profile.n_filled > n_filled)
    header_follows = is_fuller_header[index + 1 : profile.search_stop].any()
    # Numbers that follow directly and for a while are headed by this row, or it is one of them.
    below = profile.rows[index + 1]
    numbers_follow = profile.n_numbers[index + 1 : index + 4].all()
    starts_data = numbers_follow and not below.after_blank and len(row.cells) == len(below.cells)
    return bool(fills_few and header_follows and not starts_data)


def _without_comment_mark(cells: list[str], width: int) -> list[str]:
    """A header's cells without the # that numpy.savetxt puts before them."""
    if not cells[0].startswith("#") or len(cells) not in (width, width + 1):
        return cells
    if cells[0] == "#" and len(cells) > width:
        return cells[1:]
    first_name = cells[0].lstrip("# ") or "#"
    return [first_name, *cells[1:]]


def _first_cells(profile: _Profile, top: int) -> list[str]:
    """The first cell of each full row in a stretch below the row `top`."""
    return [row.cells[0] for row in profile.rows[top + 1 : top + MARGIN] if len(row.cells) >= profile.width]


def _could_name_rows(cells: list[str]) -> bool:
    return bool(cells) and all(cells) and len(set(cells)) == len(cells)


def _lacks_first_name(profile: _Profile, top: int, cells: list[str]) -> bool:
    """Whether the header is one cell short because the first column has no name, as R writes it."""
    width = profile.width
    if len(cells) != width - 1:
        return False
    fills_last = [row.cells[width - 1] != "" for row in profile.rows[top + 1 :] if len(row.cells) >= width]
    if 2 * sum(fills_last) <= len(fills_last):
        return False
    first_cells = _first_cells(profile, top)
    if _could_name_rows(first_cells):
        return True
    # R's rule also holds where the first column has groups.
    holds_groups = not profile.numeric[0] and all(first_cells)
    return holds_groups and all(fills_last) and not headings.ID_HEADING.fullmatch(cells[0])


def _is_header(profile: _Profile, top: int, cells: list[str], lacks_first_name: bool, where: str) -> bool:
    """Guesses whether the row `top`, whose `cells` have lost any comment mark, holds the columns' names."""
    rows = profile.rows[top:]
    numeric = profile.numeric
    if profile.is_wordy[top] or not numeric.any():
        return True
    if _could_name_rows(_first_cells(profile, top)):
        has_empty_corner = cells[0] == "" and not _may_be_gap(rows, numeric)
        if lacks_first_name or has_empty_corner:
            return True
    if not profile.n_numbers[top]:
        return bool(profile.n_words[top])
    if headings.starts_with_two_axes(rows[:MARGIN], numeric):
        return True
    return headings.numbers_name_columns(rows, profile.kinds[top:], numeric, where)


def _may_be_gap(rows: Sequence[Row], numeric: Array) -> bool:
    """Whether an empty first cell may just be a gap in a column of measurements, as against one of row numbers."""
    if not numeric[0]:
        return False
    is_first_column = np.arange(len(numeric)) == 0
    values = rough_values(rows[1:MARGIN], is_first_column)[:, 0]
    counts_up = (values == np.round(values)).all() and (np.diff(values) > 0).all()
    return not counts_up


def _last_heading_row(profile: _Profile, top: int, cells: list[str]) -> int:
    """The index of the last row above the data, where a header with these `cells` starts in the row `top`."""
    if not profile.numeric.any():
        return top
    latest = min(top + _MAX_CAPTIONS, len(profile.rows) - 2)  # which leaves a row of data
    last = top
    while last < latest and _continues_header(profile, top, cells, last + 1):
        last += 1
    return last


def _continues_header(profile: _Profile, top: int, cells: list[str], index: int) -> bool:
    """Whether the row at `index` adds names, dates or units to a header that starts in the row `top`."""
    rows = profile.rows
    numeric = profile.numeric
    row = rows[index]
    is_second_row = index == top + 1

    # pandas writes each level of its column names under an empty corner, and then the index's name.
    if cells[0] == "" and not numeric[0]:
        is_level = row.cells[0] == ""
        is_index_name = not is_second_row and not any(row.cells[1:])
        has_names_below = all(later.cells[0] for later in rows[index + 3 : index + 8]) and rows[-1].cells[0] != ""
        if (is_level or is_index_name) and has_names_below:
            return True
    if is_second_row and profile.n_numbers[top] and headings.has_second_axis(rows[top : top + MARGIN], numeric):
        return True
    if headings.dates_the_columns(cells, rows[index : index + MARGIN - 1], numeric):
        return True
    return headings.is_caption(row, profile.kinds[index], numeric)


def _row_of_names(profile: _Profile, top: int, last: int) -> int:
    """The index of the heading row with the most different names, since groups above it and units below repeat."""
    rows = profile.rows
    if rows[last].lead.startswith('{"ImportId"'):  # Qualtrics writes the names, the questions, and its own keys
        return top

    def merit(index: int) -> tuple[int, bool]:
        names = set(compress(rows[index].cells, profile.is_counted)) - {""}
        return len(names), rows[index].after_blank

    return max(range(top, last + 1), key=merit)


def _with_names_from_below(header: list[str], below: list[str], numeric: Array) -> list[str]:
    """The header, with its first few columns named from the row of units below it if it leaves them unnamed."""
    start = 0 if numeric[0] else 1  # an empty name over words marks the row names
    stop = min(headings.count_unnamed(header), len(below))
    names = list(header)
    for place in range(start, stop):
        names[place] = below[place]
    return names
