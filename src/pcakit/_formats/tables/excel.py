"""Spreadsheets, through fastexcel. A sheet is read whole."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import fastexcel
import polars as pl

from pcakit._base import InputError, counted, listed
from pcakit._base.files import damage
from pcakit._formats.tables.grid import GridTable
from pcakit._formats.tables.layout import Row, non_blank
from pcakit._formats.tables.reading import Reading
from pcakit._formats.tables.spelling import AMBIGUOUS, decimal_mark
from pcakit._formats.tables.workbook import checked, column_number
from pcakit._sources import nearest

_DATE_AND_TIME = r"^(\d{4}-\d\d-\d\d) \d\d:\d\d:[\d.]+$"


def _bounds(cell_range: str | None) -> tuple[slice, slice]:
    """0-based rows and columns."""
    if cell_range is None:
        return slice(0, None), slice(0, None)
    parts = re.fullmatch(r"([A-Za-z]{1,3})([1-9]\d*)?:([A-Za-z]{1,3})([1-9]\d*)?", cell_range.replace("$", "").strip())
    if parts:
        rows = slice(int(parts[2] or 1) - 1, int(parts[4]) if parts[4] else None)
        columns = slice(column_number(parts[1]) - 1, column_number(parts[3]))
        if columns.start < columns.stop and (rows.stop is None or rows.start < rows.stop):
            return rows, columns
    raise InputError(f"cell_range must run from top left to bottom right, as 'B3:F40' or 'B:F' do, not {cell_range!r}.")


class _Number(str):
    """A cell that holds a real number, which comes with a point whatever the cells typed as text have."""


def _cells(book: fastexcel.ExcelReader, sheet: str) -> tuple[list[tuple[str, ...]], int]:
    """Every cell as text from the sheet's first row on, and the position of the first column that is used."""
    load = partial(book.load_sheet, sheet, header_row=None, skip_rows=0)
    if not (as_text := load(dtypes="string")).width:
        return [], 0
    # The library rounds a number that it writes as text, so numbers are fetched on their own. Text has no truth value.
    columns = []
    for text, number, truth in zip(
        as_text.to_polars(), load(dtypes="float").to_polars(), load(dtypes="boolean").to_polars(), strict=True
    ):
        rounded = text.cast(pl.Float64, strict=False)
        lost_digits = (rounded.is_not_null() & (rounded != number)).fill_null(False)
        cells = number.cast(pl.String).zip_with(lost_digits, text).fill_null("")
        if cells.filter(cells.str.contains(_DATE_AND_TIME)).str.ends_with(" 00:00:00").all():
            cells = cells.str.replace(_DATE_AND_TIME, "$1")  # the library adds midnight to a plain date
        real = truth.is_not_null() & cells.str.contains(".", literal=True)
        columns.append(
            [_Number(cell) if is_real else cell for cell, is_real in zip(cells.to_list(), real.to_list(), strict=True)]
        )
    return list(zip(*columns, strict=True)), as_text.selected_columns[0].absolute_index


def _with_one_decimal_mark(numbered: list[Any], reading: Reading) -> list[Any]:
    """The cells typed as text settle it, and real numbers are then written with it."""
    typed = pl.Series(
        [c.strip() for _, row in numbered for c in row if type(c) is str and ("," in c or "." in c)], dtype=pl.String
    )
    reading.decimal = reading.decimal or decimal_mark(typed)
    if reading.decimal is None:
        unsure = typed.filter(typed.str.contains(AMBIGUOUS))
        reading.decimal = reading.marks.get("") if len(unsure) else None
        if reading.decimal is None and any(type(cell) is _Number for _, row in numbered for cell in row):
            reading.decimal = "."
            if len(unsure):
                found = f"Read the text {unsure[0]!r} with a point as the decimal mark."
                reading.note(f"{found} If it has decimal commas, use", True, decimal=",")
    if reading.decimal != ",":
        return numbered
    return [(at, [cell.replace(".", ",") if type(cell) is _Number else cell for cell in row]) for at, row in numbered]


class SheetTable(GridTable):
    def __init__(
        self, path: Path, name: str, sheet: str | int | None = None, cell_range: str | None = None, **given: Any
    ) -> None:
        reading = Reading(**given)
        rows, chosen = _opened(path, name, sheet, cell_range, reading)
        self._first_row = _bounds(cell_range)[0].start
        super().__init__(name, "row", rows, True, reading, reading.skip_rows is not None or cell_range is not None)
        header = f"header in row {reading.header_line}" if reading.header_line else "no header"
        self.description = f"sheet {chosen}, {header}"

    @classmethod
    def cells(
        cls, path: Path, name: str, sheet: str | int | None = None, cell_range: str | None = None, **given: Any
    ) -> Iterator[list[Row]]:
        """As they stand."""
        yield _opened(path, name, sheet, cell_range, Reading(**given))[0]


def _opened(
    path: Path, name: str, sheet: str | int | None, cell_range: str | None, reading: Reading
) -> tuple[list[Row], str]:
    """The rows, and the sheet's name."""
    rows, columns = _bounds(cell_range)
    with damage(name, "spreadsheet"):
        content, strays = checked(path, name)
        book = fastexcel.read_excel(content)
        sheets = book.sheet_names
        if sheet is None:
            # The first that holds numbers, since a cover or an empty sheet often comes first.
            found = ((own, *_cells(book, own)) for own in sheets)
            rich = (entry for entry in found if sum(any(c[-1:].isdigit() for c in row) for row in entry[1]) >= 3)
            chosen, grid, margin = next(rich, None) or (sheets[0], *_cells(book, sheets[0]))
        else:
            grid, margin = _cells(book, chosen := _named(sheet, sheets, name))
    within = slice(max(0, columns.start - margin), columns.stop and max(0, columns.stop - margin))
    numbered = [(number, cells[within]) for number, cells in enumerate(grid, 1)][rows][reading.skip_rows :]
    if strays:
        reading.note(f"Left out {counted(len(strays), 'cell')} far from any table: {listed(strays)}.", True)
    if sheet is None and len(sheets) > 1:
        other = next(own for own in sheets if own != chosen)
        reading.note(f"Read the sheet {chosen!r}, one of {len(sheets)}. Choose another as in", sheet=other)
    return non_blank(_with_one_decimal_mark(numbered, reading)), chosen


def _named(sheet: str | int, sheets: list[str], file: str) -> str:
    """By name, or else by its number from 1, as the tabs are counted."""
    if isinstance(sheet, str) and sheet in sheets:
        return sheet
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(sheets):
        return sheets[int(sheet) - 1]
    raise InputError(f"{file!r} has no sheet {sheet!r} (numbers count from 1). {nearest(str(sheet), sheets)}")
