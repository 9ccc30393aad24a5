"""The rows of a printed matrix, each as a label and numbers, and which of them may be the header."""

import re
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import polars as pl

from pcakit._base import Array
from pcakit._formats.tables import spelling
from pcakit._formats.tables.rows import Row

#: The number before a variable's name, as in "3. Anxiety".
NUMBERING = re.compile(r"^\(?(\d+)[.)]?\s+(?=\S)")
_SIGNIFICANCE_STARS = re.compile(r"(?<=[\d)])\s*[*†‡∗⁎]+$")
_MINUS = re.compile(r"^[-–—−]\s*(?=[.,]?\d)")
_FOOTNOTE = re.compile(r"(?i)notes?[.:]|[*†‡]|n\s*=|p\s*<")
_DECIMAL = re.compile(r"\d*[.,]\d")


class Line(NamedTuple):
    row: Row
    label: str
    #: The numbers, as they are written.
    entries: list[str]
    #: For each dash, how many entries come before it.
    dashes: tuple[int, ...] = ()
    #: A word where a number should be.
    stray: str = ""

    @property
    def cells(self) -> list[str]:
        """The row's cells that are not blank."""
        return [cell for cell in self.row.cells if cell]


#: A header, if there is one, and the lines below it.
Layout = tuple[Line | None, list[Line]]


def split_lines(rows: Sequence[Row], na: Sequence[str]) -> list[Line]:
    """A line for each row that is no footnote."""
    rows = [row for row in rows if not _FOOTNOTE.match(row.text)]
    cells_by_row = [_plain_cells(row) for row in rows]
    all_cells = pl.Series([cell for cells in cells_by_row for cell in cells], dtype=pl.String)
    all_classes = spelling.classify(all_cells, (*spelling.GAPS, "−", *na))
    row_ends = np.cumsum([len(cells) for cells in cells_by_row], dtype=int)
    classes_by_row = np.split(all_classes, row_ends)
    return [_line(row, cells, classes) for row, cells, classes in zip(rows, cells_by_row, classes_by_row, strict=False)]


def _plain_cells(row: Row) -> list[str]:
    """A row's cells without blanks, rules and stars, and with one spelling of the minus sign."""
    return [_MINUS.sub("-", _SIGNIFICANCE_STARS.sub("", cell)) for cell in row.cells if cell.strip("|")]


def _line(row: Row, cells: list[str], classes: Array) -> Line:
    """Splits a row after its last word, where its label ends."""
    label_end = int(np.flatnonzero(classes == spelling.WORD).max(initial=-1)) + 1
    is_number = classes[label_end:] == spelling.NUMBER
    has_number_in_label = any(map(_DECIMAL.search, cells[1:label_end]))
    return Line(
        row=row,
        label=re.sub(r"^(CORR|COV) ", "", " ".join(cells[:label_end])),  # as SPSS saves a matrix
        entries=list(compress(cells[label_end:], is_number)),
        dashes=tuple(np.cumsum(is_number)[~is_number].tolist()),
        stray=cells[label_end - 1] if has_number_in_label else "",
    )


def layouts(lines: list[Line]) -> Iterator[Layout]:
    """Each way to split the lines into a header and a body. That may begin or end with a triangle's lone name."""
    filled = [position for position, line in enumerate(lines) if line.entries]
    if not filled:
        return
    end = filled[-1] + 2
    for position in filled[:2]:  # a title may end in a number
        header = lines[position]
        below = lines[position + 1 : end]
        if header.entries == [line.row.lead for line in below if line.entries]:
            # The variables' names are numbers.
            yield header, [_labelled_by_first_entry(line) for line in below if line.entries]
        if _numbers_the_columns(header):
            yield header, below
            return

    first = filled[0]
    may_be_title = lines[first].label and len(lines[first].entries) == 1
    starts = filled[:2] if may_be_title else filled[:1]
    for start in starts:
        top = _header_of_words(lines[:start])
        if top is not None and (start == first or top > first):
            yield lines[top], lines[top + 1 : end]
        elif start == first:
            yield None, lines[max(0, start - 1) : end]


def _labelled_by_first_entry(line: Line) -> Line:
    return Line(row=line.row, label=line.entries[0], entries=line.entries[1:])


def _numbers_the_columns(line: Line) -> bool:
    """Whether a line's entries count up from 1 or from 2, and are enough to be a header."""
    numbers = line.entries
    has_corner = bool(line.label or not line.row.cells[0])
    first = 2 if numbers[0] == "2" else 1
    counts_up = numbers == [str(number) for number in range(first, first + len(numbers))]
    return counts_up and len(numbers) >= (2 if has_corner else 3)


def _header_of_words(lines: list[Line]) -> int | None:
    """The position of the last line with the most distinct cells, if it has several."""
    widths = [0 if line.stray else len(set(line.cells) - set(spelling.GAPS)) for line in lines]
    if max(widths, default=0) <= 1:
        return None
    return max(range(len(lines)), key=lambda position: (widths[position], position))
