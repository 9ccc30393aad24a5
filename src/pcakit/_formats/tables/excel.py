"""Spreadsheets, through fastexcel. A sheet is read whole."""

import re
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from typing import Any

import fastexcel
import polars as pl

from pcakit._base import InputError, Positions
from pcakit._formats.tables.grid import GridOptions, GridTable, non_blank
from pcakit._formats.tables.spelling import AMBIGUOUS, decimal_mark
from pcakit._sources import nearest
from pcakit._sources.stream import Chunk

_DATE_AND_TIME = r"^(\d{4}-\d\d-\d\d) \d\d:\d\d:[\d.]+$"


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _bounds(cell_range: str | None) -> tuple[slice, slice]:
    """0-based rows and columns."""
    if cell_range is None:
        return slice(0, None), slice(0, None)
    parts = re.fullmatch(r"([A-Za-z]{1,3})([1-9]\d*)?:([A-Za-z]{1,3})([1-9]\d*)?", cell_range.replace("$", "").strip())
    if parts:
        rows = slice(int(parts[2] or 1) - 1, int(parts[4]) if parts[4] else None)
        columns = slice(_column_number(parts[1]) - 1, _column_number(parts[3]))
        if columns.start < columns.stop and (rows.stop is None or rows.start < rows.stop):
            return rows, columns
    raise InputError(f"cell_range must run from top left to bottom right, as 'B3:F40' or 'B:F' do, not {cell_range!r}.")


def _cells(book: fastexcel.ExcelReader, sheet: str) -> tuple[list[tuple[str, ...]], int]:
    """Every cell as text from the sheet's first row on, and the position of the first column that is used."""
    as_text = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string")
    if not as_text.width:
        return [], 0
    # The library rounds a number that it writes as text, so numbers are fetched on their own.
    exact = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="float").to_polars()
    columns = []
    for text, number in zip(as_text.to_polars(), exact, strict=True):
        rounded = text.cast(pl.Float64, strict=False)
        lost_digits = (rounded.is_not_null() & (rounded != number)).fill_null(False)
        cells = number.cast(pl.String).zip_with(lost_digits, text).fill_null("")
        if cells.filter(cells.str.contains(_DATE_AND_TIME)).str.ends_with(" 00:00:00").all():
            cells = cells.str.replace(_DATE_AND_TIME, "$1")  # the library adds midnight to a plain date
        columns.append(cells)
    return list(zip(*(column.to_list() for column in columns), strict=True)), as_text.selected_columns[0].absolute_index


def _with_one_decimal_mark(numbered: list[Any], options: GridOptions) -> tuple[list[Any], GridOptions]:
    """Real numbers arrive with a point, and must keep their value if cells typed as text have a decimal comma."""
    typed = pl.Series([cell.strip() for _, cells in numbered for cell in cells if "," in cell], dtype=pl.String)
    mark = options.decimal or decimal_mark(typed) or (None if typed.str.contains(AMBIGUOUS).any() else ".")
    if mark == ",":
        real = re.compile(r"-?\d+\.\d+(e[+-]?\d+)?")
        numbered = [(at, [c.replace(".", ",") if real.fullmatch(c) else c for c in cells]) for at, cells in numbered]
    return numbered, replace(options, decimal=mark)


class SheetTable(GridTable):
    def __init__(self, path: Path, name: str, **given: Any) -> None:
        options = GridOptions(**given)
        rows, columns = _bounds(options.cell_range)
        try:
            book = fastexcel.read_excel(path.read_bytes())
            sheets = book.sheet_names
            if options.sheet is None:
                # The first that holds numbers, since a cover or an empty sheet often comes first.
                found = ((sheet, *_cells(book, sheet)) for sheet in sheets)
                rich = (entry for entry in found if sum(any(c[-1:].isdigit() for c in row) for row in entry[1]) >= 3)
                sheet, grid, margin = next(rich, None) or (sheets[0], *_cells(book, sheets[0]))
            else:
                sheet = _named(options.sheet, sheets, name)
                grid, margin = _cells(book, sheet)
        except fastexcel.FastExcelError as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"{name!r} is not a readable spreadsheet ({cause}). Save it again as .xlsx.") from None
        within = slice(max(0, columns.start - margin), columns.stop and max(0, columns.stop - margin))
        numbered = [(number, cells[within]) for number, cells in enumerate(grid, 1)][rows][options.skip_rows :]
        numbered, options = _with_one_decimal_mark(numbered, options)
        super().__init__(name, "row", non_blank(numbered), True, options)
        self.n_rows = len(self.body)
        self.description = f"sheet {sheet}, " + (
            f"header in row {self.header_line}" if self.header_line else "no header"
        )
        if options.sheet is None and len(sheets) > 1:
            self.note(f"Read the sheet {sheet!r}, one of {len(sheets)}. Choose another with sheet=.")

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        yield self.chunk_of_rows(self.body, variables, labels)


def _named(sheet: str | int, sheets: list[str], file: str) -> str:
    """By name, or else by its number from 1, as the tabs are counted."""
    if isinstance(sheet, str) and sheet in sheets:
        return sheet
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(sheets):
        return sheets[int(sheet) - 1]
    raise InputError(f"{file!r} has no sheet {sheet!r} (numbers count from 1). {nearest(str(sheet), sheets)}")
