"""Tables to CSV, TSV, Parquet, xlsx, `.npy` and `.h5ad`, a run of rows at a time."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np
import polars as pl

from pcakit._base import InputError, Positions
from pcakit._base.fork import polars_runs
from pcakit._base.url import located
from pcakit._formats.writers.cells import Axes, check_can_write, write_h5ad
from pcakit._formats.writers.output import Outputs, Rows, writing
from pcakit._sources import MemoryTable, distinct
from pcakit._sources.label_text import as_text
from pcakit._sources.table import Table

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CHARACTERS = 1_048_576, 16_384, 32_767
#: Cells that are converted for writing at a time.
_FRAME_CELLS = 1 << 21
#: Text that a spreadsheet would run as a formula, unless it is a signed number. Only in Python is 1C to 1F a space.
_FORMULA, _SIGNED = r"^'*[^\S\x1c-\x1f]*[=+@-]|^[\t\r]", r"^[+-]([0-9.,]+([eE][+-]?[0-9]+)?)?$"
#: Cells that are held as Python's strings at a time.
_PYTHON_CELLS = 1 << 16


def named_rows(row_names: Any) -> pl.Series | None:
    """None also for a pandas index that only counts the rows."""
    if row_names is None or isinstance(row_names, pl.Series):
        return row_names
    is_default = type(row_names).__name__ == "RangeIndex" and row_names.equals(type(row_names)(len(row_names)))
    if is_default:
        return None
    name = str(row_names.name or "row").replace("__null_dask_index__", "row")
    return (
        pl.from_pandas(row_names).alias(name)
        if row_names.dtype.kind in "iufbM"
        else pl.Series(name, list(map(str, row_names)))
    )


def called(table: Table, rows: Positions) -> list[str]:
    """For a page, whose reader has no program at hand: rows without names, by their place in the file or from 1."""
    return table.places(rows) or [f"row {row + 1}" for row in rows.tolist()]


def _frames(runs: Iterable[Rows], names: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Row names, then the numbers, then the labels."""
    for numbers, row_names, labels in runs:
        row_names = named_rows(row_names)
        extras = ([] if row_names is None else [row_names]) + list(labels)
        fresh = distinct([*names, *(series.name for series in extras)])[0][len(names) :]
        extras = [series.alias(name) for series, name in zip(extras, fresh, strict=True)]
        lead, step = int(row_names is not None), max(1, _FRAME_CELLS // len(names))
        for first in range(0, max(1, len(numbers)), step):
            own = pl.DataFrame(numbers[first : first + step], list(names), orient="row", nan_to_null=True)
            beside = [series[first : first + step] for series in extras]
            yield pl.DataFrame(beside[:lead] + own.get_columns() + beside[lead:])


def _inert(text: pl.Series) -> pl.Series:
    """With a quote before anything that a spreadsheet would run as a formula."""
    risky = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED)
    return ("'" + text).zip_with(risky.fill_null(False), text).alias(text.name)


def _lines(frame: pl.DataFrame, sep: str, gap: str) -> Iterator[str]:
    if not polars_runs():
        step = max(1, _PYTHON_CELLS // frame.width)
        for first in range(0, len(frame), step):
            columns = [_cells(series[first : first + step], sep, gap) for series in frame]
            yield "".join(sep.join(row) + "\n" for row in zip(*columns, strict=True))
        return
    safe = pl.DataFrame([s if s.dtype.is_numeric() else _inert(as_text(s)) for s in frame])
    yield safe.write_csv(separator=sep, include_header=False, null_value=gap)


def _cells(series: pl.Series, sep: str, gap: str) -> list[str]:
    """As `_inert` and `write_csv` spell them, without Polars' threads."""
    needs_quotes, formula, signed = re.compile(rf'[{sep}"\r\n]'), re.compile(_FORMULA), re.compile(_SIGNED)

    def spelled(text: str) -> str:
        if formula.match(text) and not signed.fullmatch(text):
            text = "'" + text
        if not text or needs_quotes.search(text):
            text = '"' + text.replace('"', '""') + '"'
        return text

    values = as_text(series).to_list()
    if series.dtype.is_numeric():
        return [gap if value is None else value for value in values]
    return [gap if value is None else spelled(value) for value in values]


def _write_text(file: IO[bytes], runs: Iterable[Rows], names: Sequence[str], sep: str) -> None:
    for number, frame in enumerate(_frames(runs, names)):
        if number == 0:
            file.write((sep.join(_cells(pl.Series(frame.columns), sep, "")) + "\n").encode())
        gap = "NA" if frame.width == len(names) else ""  # or a row of gaps would read as a blank line
        for lines in _lines(frame, sep, gap):
            file.write(lines.encode())


def _as_arrow(frame: pl.DataFrame) -> Any:
    if polars_runs():
        return frame.to_arrow()
    import pyarrow as pa

    schema = frame.schema.to_arrow(compat_level=pl.CompatLevel.oldest())
    return pa.table([series.to_arrow() for series in frame], schema=schema)


def _with_vectors(frame: pl.DataFrame, names: Sequence[str], vector_column: str) -> pl.DataFrame:
    """With the numbers in one column of arrays, where the first of them stood."""
    import pyarrow as pa

    if vector_column in set(frame.columns) - set(names):
        raise InputError(f"vector_column: the data have a label {vector_column!r} already. Choose another name.")
    cells = np.column_stack([frame[name].to_numpy() for name in names]).ravel()
    vectors = pa.FixedSizeListArray.from_arrays(pl.Series(cells, nan_to_null=True).to_arrow(), len(names))
    columns, first = frame.get_columns(), frame.get_column_index(names[0])
    return pl.DataFrame([*columns[:first], pl.Series(vector_column, vectors), *columns[first + len(names) :]])


def _write_parquet(
    file: IO[bytes], runs: Iterable[Rows], names: Sequence[str], vector_column: str | None = None
) -> None:
    from pyarrow.parquet import ParquetWriter

    writer = None
    try:
        for frame in _frames(runs, names):
            if vector_column is not None:
                frame = _with_vectors(frame, names, vector_column)
            table = _as_arrow(frame)
            writer = writer or ParquetWriter(
                file, table.schema, use_dictionary=[n for n in frame.columns if n not in (*names, vector_column)]
            )
            writer.write_table(table.cast(writer.schema))
    except BaseException:
        with suppress(Exception):
            writer and writer.close()
        raise
    if writer is not None:
        writer.close()


def _check_fits_sheet(n_rows: int, n_columns: int) -> None:
    if n_rows >= _SHEET_ROWS or n_columns > _SHEET_COLUMNS:
        raise InputError(
            f"A spreadsheet holds {_SHEET_ROWS - 1:,} rows and {_SHEET_COLUMNS:,} columns, and this table has at "
            f"least {n_rows:,} and {n_columns:,}. Write .csv or .parquet instead."
        )


def _write_xlsx(file: IO[bytes], runs: Iterable[Rows], names: Sequence[str]) -> None:
    import xlsxwriter

    frames, n_rows = [], 0
    for frame in _frames(runs, names):  # gathered first, so that too many rows are refused before the slow part
        n_rows += len(frame)
        _check_fits_sheet(n_rows, frame.width)
        frames.append(
            pl.DataFrame(
                [s.cast(pl.Float64) if s.dtype.is_float() else s if s.dtype.is_integer() else as_text(s) for s in frame]
            )
        )
    with tempfile.TemporaryDirectory(prefix="pcakit-") as scratch:
        packed = Path(scratch, "book.xlsx")
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        rows = (row for frame in frames for row in frame.iter_rows())
        for at, row in enumerate(chain([frames[0].columns], rows)):
            for column, value in enumerate(row):
                if isinstance(value, float | int) and abs(value) < (np.inf if isinstance(value, float) else 1e15):
                    sheet.write_number(at, column, value)
                elif value is None and len(row) == len(names):
                    sheet.write_string(at, column, "NA")
                elif value is not None and value == value:
                    if len(text := str(value)) > _SHEET_CHARACTERS:
                        raise InputError(f"A label of {len(text):,} characters is too long for a cell. Write .csv.")
                    sheet.write_string(at, column, text)  # never a formula
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None
        with packed.open("rb") as finished:
            shutil.copyfileobj(finished, file)


def _write_npy(file: IO[bytes], runs: Iterable[Rows], names: Sequence[str]) -> None:
    def write_header(n_rows: int) -> None:
        # NumPy pads a header so that it keeps its length as the rows grow.
        np.lib.format.write_array_header_1_0(
            file, {"descr": dtype.str, "fortran_order": False, "shape": (n_rows, len(names))}
        )

    n_rows, dtype = 0, np.dtype(float)
    for number, (numbers, _, _) in enumerate(runs):
        if number == 0:
            dtype = numbers.dtype
            write_header(0)
        file.write(np.ascontiguousarray(numbers, dtype).reshape(-1).data)
        n_rows += len(numbers)
    file.seek(0)
    write_header(n_rows)


def _write_h5ad(file: IO[bytes], runs: Iterable[Rows], names: Sequence[str], axes: Axes | None = None) -> None:
    write_h5ad(file, _frames(runs, names), names, axes)


_WRITERS: dict[str, Callable[[IO[bytes], Iterable[Rows], Sequence[str]], None]] = {
    ".csv": partial(_write_text, sep=","),
    ".tsv": partial(_write_text, sep="\t"),
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
    ".npy": _write_npy,
    ".h5ad": _write_h5ad,
}


class TableOutput:
    """A claimed path, in the format of its extension. "-" is CSV on standard output."""

    def __init__(self, outputs: Outputs, path: str | os.PathLike[str], vector_column: str | None = None) -> None:
        self.name = located(path)
        self.extension = ".csv" if self.name == "-" else Path(self.name).suffix.lower()
        if self.extension not in _WRITERS:
            raise InputError(
                f"The format of {self.name!r} is not known. End its name with one of {', '.join(_WRITERS)}."
            )
        self._write = _WRITERS[self.extension]
        if self.extension == ".h5ad":
            check_can_write(self.name)
        if vector_column is not None:
            if self.extension != ".parquet":
                raise InputError(
                    f"vector_column needs a format with lists, which {self.name!r} has not. Write .parquet."
                )
            self._write = partial(_write_parquet, vector_column=vector_column)
        self._file = sys.stdout.buffer if self.name == "-" else outputs.claim(path)

    def check_room(self, table: Table) -> None:
        """Refuse early what is sure not to fit. A stream's rows are a guess, so it gets the benefit of the doubt."""
        if self.extension == ".xlsx":
            _check_fits_sheet(table.n_rows if isinstance(table, MemoryTable) else table.n_rows // 2, 1)

    def holds_scores_of(self, model: Any, is_turned: bool) -> None:
        """An `.h5ad` has a place for the components and their variances too."""
        if self.extension == ".h5ad":
            of_components = model.components, model.explained_variance, model.explained_variance_ratio
            axes = Axes(model.feature_names) if is_turned else Axes(model.feature_names, *of_components)
            self._write = partial(_write_h5ad, axes=axes)

    def write(self, runs: Iterable[Rows], names: Sequence[str]) -> None:
        with writing(self.name):
            self._write(self._file, runs, names)
