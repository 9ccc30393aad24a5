"""Choosing a workbook's sheet, and loading it through fastexcel as rows of text."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import fastexcel
import polars as pl

from pcakit._base import InputError, check_fits_in_memory, counted, listed, option_name
from pcakit._base.files import reporting_damage
from pcakit._findings import advise, advise_either, note
from pcakit._formats.tables.formulas import Cell, uncalculated
from pcakit._formats.tables.reading import Reading
from pcakit._formats.tables.rows import Row, non_blank
from pcakit._formats.tables.spelling import AMBIGUOUS, decimal_mark
from pcakit._formats.tables.workbook import CELL_BYTES, column_number, read_checked
from pcakit._sources import nearest

_CELL_RANGE = re.compile(r"([A-Za-z]{1,3})([1-9]\d*)?:([A-Za-z]{1,3})([1-9]\d*)?")
_DATE_AND_TIME = r"^(\d{4}-\d\d-\d\d) \d\d:\d\d:[\d.]+$"
#: A first table of so few cells may only sum up a later one, of so many times as many.
_SMALL_CELLS = 200
_FAR_LARGER = 20
#: The names of the further sheets that come with a new workbook, and are often left empty.
_DEFAULT_SHEET = re.compile(r"[^\W\d]+ ?[23]")
#: Stands for a formula with no result while the layout is guessed, since most formulas give numbers.
_STAND_IN = "0"

#: A row's number from 1, and its cells.
_NumberedRow = tuple[int, Sequence[str]]


class Sheet(NamedTuple):
    """The part of a sheet that is to be read."""

    title: str
    rows: list[Row]
    #: The formulas that were never calculated, by their row's line and then their place among its cells.
    formulas: dict[int, dict[int, Cell]]
    #: The number of the sheet's rows above the range of cells that was asked for.
    n_above_range: int


class _Rectangle(NamedTuple):
    """All the cells of a sheet, as text."""

    title: str
    rows: list[tuple[str, ...]]  # from the sheet's first
    margin: int  # the columns left of those in `rows`
    formulas: list[Cell]  # that were never calculated

    @property
    def n_cells(self) -> int:
        return sum(map(len, self.rows))

    @property
    def holds_numbers(self) -> bool:
        """Whether at least three rows have a cell that ends in a digit."""
        return sum(any(cell[-1:].isdigit() for cell in row) for row in self.rows) >= 3


class _Number(str):
    """A cell that holds a real number, which comes with a point whatever the cells typed as text have."""


def load_sheet(path: Path, name: str, sheet: str | int | None, cell_range: str | None, reading: Reading) -> Sheet:
    """Loads a range of the sheet that is asked for, or else of the likeliest one.

    The `reading` gets the notes on that, and the decimal mark if the cells settle it.
    """
    rows, columns = _bounds(cell_range)
    alternative = None
    with reporting_damage(name, "spreadsheet"):
        content, strays = read_checked(path, name)
        book = fastexcel.read_excel(content)
        titles = book.sheet_names
        load = partial(_load_rectangle, book, content, name=name)
        if sheet is None:
            rectangle = _first_with_numbers(load, titles)
            may_be_summary = rectangle.n_cells <= _SMALL_CELLS and not reading.labels_only and not cell_range
            if may_be_summary:
                later_titles = titles[titles.index(rectangle.title) + 1 :]
                _stop_for_larger(rectangle, map(load, later_titles), name)
            alternative = _another_title(load, titles, rectangle.title)
        else:
            rectangle = load(_title_of(sheet, titles, name))

    first_place = max(0, columns.start - rectangle.margin)
    end_place = None if columns.stop is None else max(0, columns.stop - rectangle.margin)
    numbered: list[_NumberedRow] = [
        (number, cells[first_place:end_place]) for number, cells in enumerate(rectangle.rows, 1)
    ]
    numbered = numbered[rows][reading.skip_rows :]
    formulas = _formulas_by_place(rectangle.formulas, numbered, first_column=1 + rectangle.margin + first_place)

    if strays:
        message = f"Left out {counted(len(strays), 'cell')} far from any table: {listed(strays)}."
        reading.add(note("stray-cells", message), reported=True)
    if alternative is not None:
        message = f"Read the sheet {rectangle.title!r}, one of {len(titles)}."
        reading.add(note("chosen-sheet", message, advise("Choose another as in", sheet=alternative)))
    if not reading.decimal:
        _settle_decimal(numbered, reading)
    if reading.decimal == ",":
        numbered = [(number, _with_decimal_commas(cells)) for number, cells in numbered]
    return Sheet(title=rectangle.title, rows=non_blank(numbered), formulas=formulas, n_above_range=rows.start)


def _bounds(cell_range: str | None) -> tuple[slice, slice]:
    """The rows and the columns of a range such as "B3:F40", counted from 0."""
    if cell_range is None:
        return slice(0, None), slice(0, None)
    if match := _CELL_RANGE.fullmatch(cell_range.replace("$", "").strip()):
        left, top, right, bottom = match.groups()
        first_row = int(top) - 1 if top else 0
        end_row = int(bottom) if bottom else None
        columns = slice(column_number(left) - 1, column_number(right))
        if columns.start < columns.stop and (end_row is None or first_row < end_row):
            return slice(first_row, end_row), columns
    raise InputError(
        option_name("cell_range"),
        f" must run from top left to bottom right, as 'B3:F40' or 'B:F' do, not {cell_range!r}.",
    )


def _title_of(sheet: str | int, titles: list[str], file: str) -> str:
    """The title of the sheet that the user names, or numbers from 1 as the tabs are counted."""
    if isinstance(sheet, str) and sheet in titles:
        return sheet
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(titles):
        return titles[int(sheet) - 1]
    raise InputError(f"{file!r} has no sheet {sheet!r} (numbers count from 1). {nearest(str(sheet), titles)}")


def _first_with_numbers(load: Callable[[str], _Rectangle], titles: list[str]) -> _Rectangle:
    """The first sheet that holds numbers, since a cover or an empty sheet often comes first; or else the very first."""
    for rectangle in map(load, titles):
        if rectangle.holds_numbers:
            return rectangle
    return load(titles[0])


def _another_title(load: Callable[[str], _Rectangle], titles: list[str], chosen: str) -> str | None:
    """The title of another sheet that the user may have meant. An empty one with a default name does not count."""
    for title in titles:
        if title != chosen and (not _DEFAULT_SHEET.fullmatch(title) or load(title).rows):
            return title
    return None


def _stop_for_larger(first: _Rectangle, later: Iterable[_Rectangle], name: str) -> None:
    """Stops if a later sheet has a far larger table, since Excel puts a pivot table before the sheet it sums up."""
    min_cells = _FAR_LARGER * max(first.n_cells, _SMALL_CELLS / 2)
    for other in later:
        if other.n_cells >= min_cells and other.holds_numbers:
            doubt = f"{name!r} has a small table in the sheet {first.title!r}, and a far larger one in {other.title!r}."
            raise InputError(doubt, advise_either("Choose one, with", {"sheet": other.title}, {"sheet": first.title}))


def _load_rectangle(book: fastexcel.ExcelReader, content: bytes, title: str, name: str) -> _Rectangle:
    """Loads a sheet, with a stand-in for each formula that has no result. Those may lie outside the library's cells."""
    rows, margin = _load_cells(book, title)
    formulas = uncalculated(content, title, name)
    if not formulas:
        return _Rectangle(title=title, rows=rows, margin=margin, formulas=[])

    used_columns = [cell.column - 1 for cell in formulas]
    if rows:
        used_columns += [margin, margin + len(rows[0]) - 1]
    left = min(used_columns)
    width = max(used_columns) + 1 - left
    height = max(len(rows), formulas[-1].row)
    check_fits_in_memory(CELL_BYTES * width * height, f"Loading {name!r}")

    enlarged = [[""] * width for _ in range(height)]
    indent = margin - left
    for row, cells in zip(enlarged, rows, strict=False):
        row[indent : indent + len(cells)] = cells
    for cell in formulas:
        enlarged[cell.row - 1][cell.column - 1 - left] = _STAND_IN
    return _Rectangle(title=title, rows=list(map(tuple, enlarged)), margin=left, formulas=formulas)


def _load_cells(book: fastexcel.ExcelReader, title: str) -> tuple[list[tuple[str, ...]], int]:
    """Gives every cell as text from the sheet's first row on, and the position of the first column that is used."""
    load = partial(book.load_sheet, title, header_row=None, skip_rows=0)
    as_text = load(dtypes="string")
    if not as_text.width:
        return [], 0
    texts = as_text.to_polars()
    numbers = load(dtypes="float").to_polars()
    truths = load(dtypes="boolean").to_polars()
    columns = [_column_cells(text, number, truth) for text, number, truth in zip(texts, numbers, truths, strict=True)]
    rows = list(zip(*columns, strict=True))
    return rows, as_text.selected_columns[0].absolute_index


def _column_cells(text: pl.Series, number: pl.Series, truth: pl.Series) -> list[str]:
    """A column's cells as text with all their digits, from its readings as text, as numbers and as truth values."""
    # The library rounds a number that it writes as text.
    rounded = text.cast(pl.Float64, strict=False)
    has_lost_digits = (rounded.is_not_null() & (rounded != number)).fill_null(False)
    cells = number.cast(pl.String).zip_with(has_lost_digits, text).fill_null("")

    moments = cells.filter(cells.str.contains(_DATE_AND_TIME))
    if moments.str.ends_with(" 00:00:00").all():
        cells = cells.str.replace(_DATE_AND_TIME, "$1")  # the library adds midnight to a plain date

    # Text has no truth value, which tells real numbers from those that were typed as text.
    are_real = truth.is_not_null() & cells.str.contains(".", literal=True)
    pairs = zip(cells.to_list(), are_real.to_list(), strict=True)
    return [_Number(cell) if is_real else cell for cell, is_real in pairs]


def _formulas_by_place(
    cells: list[Cell], numbered: list[_NumberedRow], first_column: int
) -> dict[int, dict[int, Cell]]:
    """The formulas' cells that lie within these rows, which start at `first_column`, by line and then by place."""
    if not numbered:
        return {}
    first_line, first_cells = numbered[0]
    last_line, _ = numbered[-1]
    by_line: dict[int, dict[int, Cell]] = {}
    for cell in cells:
        place = cell.column - first_column
        if first_line <= cell.row <= last_line and 0 <= place < len(first_cells):
            by_line.setdefault(cell.row, {})[place] = cell
    return by_line


def _settle_decimal(numbered: list[_NumberedRow], reading: Reading) -> None:
    """Sets the reading's decimal mark by the cells that were typed as text, or else to the point of real numbers."""
    with_marks: list[str] = []
    for _, cells in numbered:
        with_marks += [cell.strip() for cell in cells if type(cell) is str and ("," in cell or "." in cell)]
    typed = pl.Series(with_marks, dtype=pl.String)
    reading.decimal = decimal_mark(typed)
    if reading.decimal is not None:
        return

    ambiguous = typed.filter(typed.str.contains(AMBIGUOUS))
    if len(ambiguous):
        reading.decimal = reading.marks.get("")  # as in training, where a sheet has no separator
    if reading.decimal is None and any(type(cell) is _Number for _, cells in numbered for cell in cells):
        reading.decimal = "."
        if len(ambiguous):
            message = f"Read the text {ambiguous[0]!r} with a point as the decimal mark."
            advice = advise("If it has decimal commas, use", decimal=",")
            reading.add(note("decimal-mark", message, advice), reported=True)


def _with_decimal_commas(cells: Sequence[str]) -> list[str]:
    """The cells with the real numbers written as those typed as text are, so that one mark serves for all."""
    return [cell.replace(".", ",") if type(cell) is _Number else cell for cell in cells]
