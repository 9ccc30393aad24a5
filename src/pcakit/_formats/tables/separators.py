"""Splitting text into rows of cells with the `csv` module, and guessing the separator to split it by."""

import csv
import io
import re
from collections import Counter
from typing import NamedTuple

import numpy as np
import polars as pl

from pcakit._base import Array
from pcakit._formats.tables import flags, spelling
from pcakit._formats.tables.header import COMMENT
from pcakit._formats.tables.rows import Row, non_blank

#: A separator that no file has, so that each line is one cell.
_ONE_COLUMN = "\x1f"
#: The separators that are tried, and what a description calls them.
SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", " ": "space", _ONE_COLUMN: "line"}
#: A separator is judged on so many lines, and on so many characters and cells of each.
_JUDGED_LINES = 150
_JUDGED_CHARACTERS = 20_000
_JUDGED_CELLS = 300


class Split(NamedTuple):
    rows: list[Row]
    #: What is wrong where the rows stop short of the text's end, and otherwise "".
    fault: str


def split_rows(text: str, sep: str, first_line: int) -> Split:
    """Splits text into rows of cells, as far as its quotes allow."""
    text = _without_padding(text, sep)
    if '\\"' not in text:
        return _split_as_csv(text, sep, first_line)

    # Within a quoted cell, R puts a backslash before a quote. But a cell may also just end in a backslash.
    quoted_cell = rf'(?<![^\n{re.escape(sep)}])"(?:[^"\\\n]|\\.)*"'
    unescaped = re.sub(quoted_cell, lambda cell: cell[0].replace('\\"', '""'), text)
    splits = [_split_as_csv(version, sep, first_line) for version in (unescaped, text)]
    return min(splits, key=_irregularity)


def _without_padding(text: str, sep: str) -> str:
    """The text without the blanks and commas that pad its cells and lines, which the `csv` module would trip on."""
    if sep == " ":
        text = re.sub(r"(?m)(?<! ) +\r?$", "", text.replace("\t", " "))
    elif '" ' in text:
        text = re.sub(rf'(?m)(?<!")" +(?={re.escape(sep)}|\r?$)', '"', text)
    if sep == ";" and any(sign in text for sign in (";,\n", ";,\r", ",,")):
        text = re.sub(r"(?m);,+(?=\r?$)", ";", text)  # the padding of a program that saved it again, as CSV
    return text


def _split_as_csv(text: str, sep: str, first_line: int) -> Split:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=sep, skipinitialspace=True, strict=True)
    numbered: list[tuple[int, list[str]]] = []
    line = first_line
    fault = ""
    try:
        for cells in reader:
            if cells or not numbered or numbered[-1][1]:  # of a run of empty lines, only the first is kept
                numbered.append((line, cells))
            line = first_line + reader.line_num
    except csv.Error as error:
        fault = f"line {line}, has a bad quote or cell ({error}). Mend it."
    return Split(non_blank(numbered), fault)


def _irregularity(split: Split) -> tuple[bool, int]:
    """Ranks a split by whether it has a fault, and then by how many different widths its rows have."""
    widths = {len(row.cells) for row in split.rows}
    return bool(split.fault), len(widths)


class _Merit(NamedTuple):
    """How well a separator splits a text. These compare field by field."""

    n_digits: float  # in cells that are numbers, less any discounts
    n_steady_rows: int  # that have the commonest width


def guess_separator(text: str) -> str:
    """The separator that puts the most digits into cells that are numbers, in rows of a steady width."""
    lines = [line[:_JUDGED_CHARACTERS] for line in text.split("\n") if line.strip() and not COMMENT.match(line)]
    if not lines:
        lines = [text[:_JUDGED_CHARACTERS]]

    # Between steady tabs, a mark that the header lacks only parts a list within a cell, as in featureCounts' tables.
    tab_counts = {line.count("\t") for line in lines[:_JUDGED_LINES]}
    has_steady_tabs = len(tab_counts) == 1 and min(tab_counts) > 1
    searched = lines[0] if has_steady_tabs else text
    candidates = [sep for sep in SEPARATORS if sep in searched or sep == _ONE_COLUMN]
    merits = {sep: merit for sep in candidates if (merit := _merit(sep, lines)) is not None}
    return max(merits, key=lambda sep: merits[sep], default=_ONE_COLUMN)


def _merit(sep: str, lines: list[str]) -> _Merit | None:
    """Scores a separator on these lines, or gives None if it is out of the question."""
    # Spaces also pad cells and part the words of labels, so they must win clearly. So must a single column.
    must_win_clearly = sep in (" ", _ONE_COLUMN)
    start = 0
    if not must_win_clearly:
        first_split = next((index for index, line in enumerate(lines) if sep in line), 0)
        start = max(0, first_split - 1)
    sample = "\n".join(lines[start : start + _JUDGED_LINES])
    rows = [row.cells[:_JUDGED_CELLS] for row in split_rows(sample, sep, first_line=1).rows]

    widths = Counter(len(cells) for cells in rows if len(cells) > 1 or sep == _ONE_COLUMN)
    if not widths or 2 * widths.total() < len(rows) - 3:
        return None
    width, n_steady_rows = widths.most_common(1)[0]
    min_width = 1 if width == 1 else max(2, width - 1)
    is_wide_enough = np.array([len(cells) >= min_width for cells in rows])

    digits_by_row = _count_digits_in_numbers(rows, sep)
    n_digits = float(digits_by_row[is_wide_enough].sum())
    first_with_numbers = int(((digits_by_row > 0) & is_wide_enough).argmax())
    if first_with_numbers > 0 and not is_wide_enough[first_with_numbers - 1]:
        n_digits *= 0.3  # it does not split the header

    if not must_win_clearly:
        return _Merit(n_digits, n_steady_rows)
    if not n_digits:
        return None
    return _Merit(0.6 * n_digits, n_steady_rows=0)


def _count_digits_in_numbers(rows: list[list[str]], sep: str) -> Array:
    """Counts for each row the digits in those of its cells that are numbers."""
    cells = pl.Series([cell for row in rows for cell in row])
    if sep == "\t":
        cells = flags.unflagged_cells(cells)
    is_number = spelling.classify(cells, ()) == spelling.NUMBER
    n_digits = np.where(is_number, cells.str.count_matches("[0-9]").to_numpy(), 0)
    row_starts = np.cumsum([0, *map(len, rows[:-1])])
    return np.add.reduceat(n_digits, row_starts)


def unusual_separator(rows: list[Row]) -> str | None:
    """Finds a mark that parts each of these rows of one cell into as many cells, which are mostly numbers."""
    lines = [row.lead for row in rows[:50]]
    marks_in_first = Counter(re.findall(r"[^\w\s.+\-\"]", lines[0]))
    for mark, count in marks_in_first.most_common():
        cells = pl.Series([cell for line in lines[1:] for cell in line.split(mark)], dtype=pl.String)
        if all(line.count(mark) == count for line in lines) and spelling.is_mostly_numbers(cells):
            return str(mark)
    return None
