"""Frames to an Excel workbook of one sheet."""

import math
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl

from pcakit._base import InputError
from pcakit._sources.label_text import as_text

_SHEET_ROWS = 1_048_576
_SHEET_COLUMNS = 16_384
_CELL_CHARACTERS = 32_767
#: A spreadsheet keeps 15 digits, so an integer of this size or more is written as text.
_INTEGER_LIMIT = 1e15


def check_fits_sheet(n_rows: int, n_columns: int) -> None:
    if n_rows >= _SHEET_ROWS or n_columns > _SHEET_COLUMNS:
        raise InputError(
            f"A spreadsheet holds {_SHEET_ROWS - 1:,} rows and {_SHEET_COLUMNS:,} columns, and this table has at "
            f"least {n_rows:,} and {n_columns:,}. Write .csv or .parquet instead."
        )


def write_xlsx(file: IO[bytes], frames: Iterable[pl.DataFrame], names: Sequence[str]) -> None:
    """Writes the frames as one sheet. `names` are those of the columns of numbers, and any others are labels."""
    import xlsxwriter

    gathered = _gathered(frames)  # first, so that too many rows are refused before the slow part
    with tempfile.TemporaryDirectory(prefix="pcakit-") as scratch:
        draft = Path(scratch, "book.xlsx")
        book = xlsxwriter.Workbook(draft, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        header = gathered[0].columns
        rows = (values for frame in gathered for values in frame.iter_rows())
        for row, values in enumerate(chain([header], rows)):
            _write_row(sheet, row, values, has_only_numbers=len(values) == len(names))
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # the OSError that it wraps
        with draft.open("rb") as finished:
            shutil.copyfileobj(finished, file)


def _gathered(frames: Iterable[pl.DataFrame]) -> list[pl.DataFrame]:
    """All the frames, in the types of a sheet. They are refused as soon as they would not fit in one."""
    gathered = []
    n_rows = 0
    for frame in frames:
        n_rows += len(frame)
        check_fits_sheet(n_rows, frame.width)
        gathered.append(pl.DataFrame([_as_numbers_or_text(series) for series in frame]))
    return gathered


def _as_numbers_or_text(series: pl.Series) -> pl.Series:
    if series.dtype.is_float():
        return series.cast(pl.Float64)
    if series.dtype.is_integer():
        return series
    return as_text(series)


def _write_row(sheet: Any, row: int, values: Sequence[Any], has_only_numbers: bool) -> None:
    for column, value in enumerate(values):
        if value is None:
            if has_only_numbers:  # or a row of gaps would read as a blank line
                sheet.write_string(row, column, "NA")
        elif isinstance(value, float):
            if math.isfinite(value):
                sheet.write_number(row, column, value)
            elif math.isinf(value):
                sheet.write_string(row, column, str(value))
        elif isinstance(value, int) and abs(value) < _INTEGER_LIMIT:
            sheet.write_number(row, column, value)
        else:
            text = str(value)
            if len(text) > _CELL_CHARACTERS:
                raise InputError(f"A label of {len(text):,} characters is too long for a cell. Write .csv.")
            sheet.write_string(row, column, text)  # never a formula
