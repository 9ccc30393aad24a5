"""Where the table starts in rows of cells: below titles, and under a header and its units."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from pcakit._base import Array, Floats, InputError
from pcakit._formats.tables.spelling import EMPTY, NUMBER, WORD, bare, classify

#: Rows at either end in which titles or footnotes are looked for.
MARGIN = 60
_ID_HEADING = re.compile(r"(?i)(.*[ _.])?(id|name|sample|gene|label|subject|key)s?")
#: What instruments and spreadsheets write in place of a value, and never as a unit.
_NO_VALUE = re.compile(r"(?i)[<>]\s*[\w.,]+|n\.?\s?d\.?|b\.?d\.?l\.?|lo[dq]|missing|error|pending|#.*")


class Row(NamedTuple):
    line: int  # where it starts, from 1
    cells: list[str]  # trimmed, and not all empty
    after_blank: bool

    @property
    def quoted(self) -> str:
        text = " ".join(cell for cell in self.cells if cell)
        return repr(text if len(text) <= 50 else text[:49] + "…")


def flattened(rows: Sequence[Row], width: int) -> pl.Series:
    padding = [""] * width
    return pl.Series([cell for row in rows for cell in (row.cells + padding)[:width]], dtype=pl.String)


def kinds_of(rows: Sequence[Row], width: int, gaps: Sequence[str]) -> Array:
    return classify(flattened(rows, width), gaps).reshape(len(rows), width)


@dataclass(frozen=True)
class TableLayout:
    header: list[str] | None
    header_row: Row | None
    first: int  # the index of the first row of data
    width: int
    #: Whether the header marks the first column as row names, as R and pandas do.
    names_rows: bool


def _numeric_columns(kinds: Array) -> Array:
    """Judged by the rows that are richest in numbers, so that titles and footnotes have no say."""
    numbers = (kinds == NUMBER).sum(axis=1)
    body = kinds[numbers >= max(1, np.median(numbers[numbers > 0]) / 2)] if numbers.any() else kinds
    return np.asarray((body == NUMBER).sum(axis=0) > (body == WORD).sum(axis=0))


def _values(rows: Sequence[Row], columns: Array) -> Floats:
    """Roughly, since only their order and spacing matter."""
    text = bare(flattened(rows, len(columns))).str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False).to_numpy().reshape(len(rows), -1)[:, columns]


def _numbers_name_columns(rows: Sequence[Row], kinds: Array, numeric: Array, where: str) -> bool:
    """Whether a first row that holds numbers is a header of years, wavelengths or positions."""
    columns = numeric & (kinds[0] == NUMBER)
    has_words = bool((kinds[0, numeric] == WORD).any())
    values = _values(rows[:MARGIN], columns)
    steps, count = np.diff(values, axis=1), int(columns.sum())
    ordered = np.asarray((steps > 0).all(axis=1) | (steps < 0).all(axis=1))
    whole = np.asarray((values == np.round(values)).all(axis=1))
    patterned = ordered & whole & ((values >= 1800) & (values <= 2100)).all(axis=1)
    if count >= 3:
        patterned |= ordered & (np.ptp(steps, axis=1) <= 1e-6 * np.abs(steps[:, 0]))
    if count >= 2 and not whole[1:].any():
        patterned[0] |= np.array_equal(values[0], np.arange(count)) or (count >= 3 and ordered[0] and whole[0])
    if not numeric[0] and _ID_HEADING.fullmatch(rows[0].cells[0]):
        return True
    if count >= 3 and np.array_equal(values[0], np.arange(count)) and not patterned[1:].any():
        return True  # as pandas names columns
    others = len(values) - 1
    if patterned[0] and (
        has_words or (others >= 3 and not patterned[1:].any() and (count >= 4 or not _is_typical(values)))
    ):
        return True
    stands_out = count >= 3 and ordered[0] and not ordered[1:].any()
    if stands_out and (count >= 8 or has_words):
        return True
    if has_words or (stands_out and others >= 20):
        raise InputError(
            f"{where} {rows[0].line} ({rows[0].quoted}) could be the column names or a row of data. "
            "Say which with header=True or header=False."
        )
    return False


def _is_typical(values: Floats) -> bool:
    """Whether the first row is within the others' range, and no more whole-numbered than they are."""
    first, rest = values[0], values[1:]
    low, high = np.fmin.reduce(rest), np.fmax.reduce(rest)
    inside = ((first >= 2 * low - high) & (first <= 2 * high - low)).all()
    return bool(inside and (rest == np.round(rest)).mean() > 0.5)


def find_layout(rows: Sequence[Row], gaps: Sequence[str], header: bool | None, pinned: bool, where: str) -> TableLayout:
    """`pinned` says that the user has skipped whatever lies above the table."""
    kinds = kinds_of(rows, max(len(row.cells) for row in rows), gaps)
    numeric, filled = _numeric_columns(kinds), (kinds != EMPTY).sum(axis=1)
    named = numeric if numeric.any() else np.ones(len(numeric), bool)
    numbers, words = ((kinds[:, named] == kind).sum(axis=1) for kind in (NUMBER, WORD))
    lengths = Counter(len(row.cells) for row, count in zip(rows[::-1], numbers[::-1], strict=True) if count)
    width = (lengths or Counter(len(row.cells) for row in rows)).most_common(1)[0][0]
    widest = int(filled[:MARGIN].max())

    # A title, or a line such as "Year, 2024", fills fewer cells than a header that follows it.
    is_wordy = (words > numbers) & (words >= named.sum() / 3) & (filled >= min(2, widest))
    top = 0
    while not pinned and top < min(MARGIN, len(rows) - 1) and filled[top] < widest:
        slight = filled[top] <= max(2, widest / 2)
        header_follows = (is_wordy & (filled > filled[top]))[top + 1 : MARGIN].any()
        is_title = numbers[top] == 0 and not is_wordy[top] and filled[top] == 1
        is_comment = rows[top].cells[0].startswith(("#", "!")) and len(rows[top].cells) not in (width, width + 1)
        if not (is_title or is_comment or (slight and header_follows and not _starts_data(rows, numbers, top))):
            break
        top += 1
    while not pinned and top + 2 < len(rows) and re.match("#[# ]", rows[top].cells[0]) and is_wordy[top + 1]:
        top += 1  # comments, before a header that is not one

    cells = rows[top].cells
    if cells[0].startswith("#") and len(cells) in (width, width + 1):  # as numpy.savetxt writes a header
        cells = cells[1:] if cells[0] == "#" and len(cells) > width else [cells[0].lstrip("# ") or "#", *cells[1:]]
    first_cells = [row.cells[0] for row in rows[top + 1 : top + MARGIN] if len(row.cells) >= width]
    distinct = len(set(first_cells)) == len(first_cells) > 0 and "" not in first_cells
    fill_last = [row.cells[width - 1] != "" for row in rows[top + 1 :] if len(row.cells) >= width]
    is_short = len(cells) == width - 1 and distinct and 2 * sum(fill_last) > len(fill_last)
    guessed = header is None
    if header is None:
        is_short &= bool(words[top]) or not any(re.search(r"\d[.,]\d", cell) for cell in cells)
        marks_names = distinct and (is_short or (cells[0] == "" and not _may_be_gap(kinds[top:], numeric, rows[top:])))
        header = bool(is_wordy[top] or marks_names or not numeric.any())
        header = header or (numbers[top] > 0 and _numbers_name_columns(rows[top:], kinds[top:], numeric, where))
        header = header or bool(words[top] and not numbers[top])
    if not header:
        return TableLayout(None, None, top, width, False)

    # Of several rows of words, the header has the most different names: groups above it and units below repeat.
    last, nameless = top, cells[0] == "" and not numeric[0]
    while numeric.any() and last + 2 < len(rows) and last - top < 3:
        row = rows[last + 1]
        # pandas writes each level of its column names under an empty corner, and then the index's name.
        is_level = nameless and (row.cells[0] == "" or (last > top and not any(row.cells[1:])))
        has_names_below = all(later.cells[0] for later in rows[last + 4 : last + 9]) and rows[-1].cells[0] != ""
        if not ((is_level and has_names_below) or _is_caption(row, kinds[last + 1], numeric)):
            break
        last += 1
    variety = [
        len({cell for cell, counts in zip(row.cells, named, strict=False) if counts} - {""})
        for row in rows[top : last + 1]
    ]
    best = max(range(len(variety)), key=lambda i: (variety[i], rows[top + i].after_blank, -i))
    if best and guessed and not pinned and not is_short:
        top, cells = top + best, rows[top + best].cells
    cells = ["", *cells] if is_short else cells
    width = max(width, max(i + 1 for i, cell in enumerate(cells) if cell) if any(cells) else 0)
    return TableLayout((cells + [""] * width)[:width], rows[top], last + 1, width, cells[0] == "" and width > 1)


def _starts_data(rows: Sequence[Row], numbers: Array, at: int) -> bool:
    """Whether numbers follow this row directly and for a while, so that it heads them or is one of them."""
    return (
        bool(numbers[at + 1 : at + 4].all())
        and not rows[at + 1].after_blank
        and len(rows[at].cells) == len(rows[at + 1].cells)
    )


def _may_be_gap(kinds: Array, numeric: Array, rows: Sequence[Row]) -> bool:
    """Whether an empty first cell may just be a gap in a column of measurements."""
    if not numeric[0]:
        return False
    first = _values(rows[1:MARGIN], np.arange(len(numeric)) == 0)
    return not (first == np.round(first)).all() or not (np.diff(first[:, 0]) > 0).all()


def _is_caption(row: Row, kinds: Array, numeric: Array) -> bool:
    """A row of names or units, as against a row of data with stray words."""
    words = {cell for cell, kind, counts in zip(row.cells, kinds, numeric, strict=False) if counts and kind == WORD}
    labels = [
        cell for cell, kind, counts in zip(row.cells, kinds, numeric, strict=False) if not counts and kind == WORD
    ]
    if any(map(_NO_VALUE.fullmatch, words)):
        return False
    if numbers := {cell for cell, kind in zip(row.cells, kinds, strict=False) if kind == NUMBER}:
        return numbers == {"1"} and bool(words) and not labels and not numeric[0]  # the unit of a ratio
    if not words:  # dashes for "no unit", in a row with no name
        return set(row.cells) <= {"", "-", "–", "—"}
    return len(words) > 1 or not labels or bool(re.match(r"(?i)[\[(]|units?$", labels[0]))
