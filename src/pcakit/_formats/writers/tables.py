"""Tables to CSV, TSV, Parquet, xlsx, `.npy` and `.h5ad`, and grids to NetCDF and GeoTIFF, a run of rows at a time."""

import os
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import polars as pl

from pcakit._base import InputError, Positions
from pcakit._base.fork import polars_runs
from pcakit._base.url import located
from pcakit._formats.writers.cells import Axes, check_can_write, write_h5ad
from pcakit._formats.writers.npy import write_npy
from pcakit._formats.writers.output import Outputs, Rows, writing
from pcakit._formats.writers.parquet import write_parquet
from pcakit._formats.writers.xlsx import check_fits_sheet, write_xlsx
from pcakit._sources import MemoryTable, distinct
from pcakit._sources.date_text import DateSpelling, needs_text
from pcakit._sources.label_text import as_text
from pcakit._sources.table import Table

if TYPE_CHECKING:
    from pcakit._shapes.shape import Shape

#: How many cells are converted for writing at a time.
_FRAME_CELLS = 1 << 21
#: Text that a spreadsheet would run as a formula, unless it is a signed number. Only in Python is 1C to 1F a space.
_FORMULA = r"^'*[^\S\x1c-\x1f]*[=+@-]|^[\t\r]"
_SIGNED_NUMBER = r"^[+-]([0-9.,]+([eE][+-]?[0-9]+)?)?$"
#: How many cells are held as Python's strings at a time.
_PYTHON_CELLS = 1 << 16
#: A writer takes the open file, the runs of rows, and the names of their columns of numbers.
Writer = Callable[[IO[bytes], Iterable[Rows], Sequence[str]], None]


def named_rows(row_names: Any) -> pl.Series | None:
    """Row names as a Polars series, or None if there are none or a pandas index only counts the rows."""
    if row_names is None or isinstance(row_names, pl.Series):
        return row_names
    index_type = type(row_names)
    only_counts = index_type.__name__ == "RangeIndex" and row_names.equals(index_type(len(row_names)))
    if only_counts:
        return None
    name = str(row_names.name or "row").replace("__null_dask_index__", "row")
    if row_names.dtype.kind in "iufbM" and not needs_text(row_names.dtype):
        series: pl.Series = pl.from_pandas(row_names)
        return series.alias(name)
    return pl.Series(name, list(map(str, row_names)))


def called(table: Table, rows: Positions) -> list[str]:
    """What a page calls rows without names: their place in the file, or else their number from 1.

    A page's reader has no program at hand in which to look up a position.
    """
    places = table.row_locations(rows)
    if places:
        return places
    return [f"row {row + 1}" for row in rows.tolist()]


def _frames(runs: Iterable[Rows], names: Sequence[str]) -> Iterator[pl.DataFrame]:
    """The runs as frames of bounded size, with any row names, then the numbers, and then the labels."""
    for numbers, row_names, labels in runs:
        name_column = named_rows(row_names)
        leading = [] if name_column is None else [name_column]
        annotations = _renamed_apart([*leading, *labels], names)
        step = max(1, _FRAME_CELLS // len(names))
        for first in range(0, max(1, len(numbers)), step):
            rows = slice(first, first + step)
            variables = pl.DataFrame(numbers[rows], list(names), orient="row", nan_to_null=True).get_columns()
            beside = [series[rows] for series in annotations]
            yield pl.DataFrame([*beside[: len(leading)], *variables, *beside[len(leading) :]])


def _renamed_apart(columns: list[pl.Series], taken: Sequence[str]) -> list[pl.Series]:
    """The columns under names that differ from each other and from those that are taken."""
    all_names = distinct([*taken, *(series.name for series in columns)])[0]
    return [series.alias(name) for series, name in zip(columns, all_names[len(taken) :], strict=True)]


def _write_text(file: IO[bytes], runs: Iterable[Rows], names: Sequence[str], sep: str) -> None:
    """Writes CSV or TSV, in which no text can run as a spreadsheet's formula."""
    for number, frame in enumerate(map(DateSpelling().of, _frames(runs, names))):
        if number == 0:
            header = sep.join(_cells_in_python(pl.Series(frame.columns), sep, gap=""))
            file.write(f"{header}\n".encode())
        has_only_numbers = frame.width == len(names)
        gap = "NA" if has_only_numbers else ""  # or a row of gaps would read as a blank line
        if polars_runs():
            file.write(_lines_by_polars(frame, sep, gap).encode())
        else:
            for lines in _lines_in_python(frame, sep, gap):
                file.write(lines.encode())


def _lines_by_polars(frame: pl.DataFrame, sep: str, gap: str) -> str:
    columns = [series if series.dtype.is_numeric() else _inert(as_text(series)) for series in frame]
    return pl.DataFrame(columns).write_csv(separator=sep, include_header=False, null_value=gap)


def _inert(text: pl.Series) -> pl.Series:
    """The text with a quote before anything that a spreadsheet would run as a formula."""
    is_risky = text.str.contains(_FORMULA) & ~text.str.contains(_SIGNED_NUMBER)
    return ("'" + text).zip_with(is_risky.fill_null(value=False), text).alias(text.name)


def _lines_in_python(frame: pl.DataFrame, sep: str, gap: str) -> Iterator[str]:
    """The frame's lines in runs, as `_lines_by_polars` spells them, but without Polars' threads."""
    step = max(1, _PYTHON_CELLS // frame.width)
    for first in range(0, len(frame), step):
        columns = [_cells_in_python(series[first : first + step], sep, gap) for series in frame]
        yield "".join(sep.join(row) + "\n" for row in zip(*columns, strict=True))


def _cells_in_python(series: pl.Series, sep: str, gap: str) -> list[str]:
    """A column's cells, as `_inert` and Polars' `write_csv` spell them."""
    needs_quotes = re.compile(rf'[{sep}"\r\n]')
    formula = re.compile(_FORMULA)
    signed_number = re.compile(_SIGNED_NUMBER)

    def spelled(text: str) -> str:
        if formula.match(text) and not signed_number.fullmatch(text):
            text = "'" + text
        if not text or needs_quotes.search(text):
            text = '"' + text.replace('"', '""') + '"'
        return text

    values = as_text(series).to_list()
    if series.dtype.is_numeric():
        return [gap if value is None else value for value in values]
    return [gap if value is None else spelled(value) for value in values]


def _write_parquet(
    file: IO[bytes], runs: Iterable[Rows], names: Sequence[str], vector_column: str | None = None
) -> None:
    write_parquet(file, _frames(runs, names), names, vector_column, has_threads=polars_runs())


def _write_xlsx(file: IO[bytes], runs: Iterable[Rows], names: Sequence[str]) -> None:
    write_xlsx(file, _frames(runs, names), names)


def _write_h5ad(file: IO[bytes], runs: Iterable[Rows], names: Sequence[str], axes: Axes | None = None) -> None:
    write_h5ad(file, _frames(runs, names), names, axes)


_WRITERS: dict[str, Writer] = {
    ".csv": partial(_write_text, sep=","),
    ".tsv": partial(_write_text, sep="\t"),
    ".parquet": _write_parquet,
    ".xlsx": _write_xlsx,
    ".npy": write_npy,
    ".h5ad": _write_h5ad,
}
#: For each format of data with a shape, the function that checks a shape and returns a writer for it.
_SHAPED_WRITERS = {".nc": "netcdf:writer_for", ".tif": "geotiff:writer_for", ".tiff": "geotiff:writer_for"}


class TableOutput:
    """A claimed path, in the format of its extension. "-" is CSV on standard output."""

    def __init__(self, outputs: Outputs, path: str | os.PathLike[str], vector_column: str | None = None) -> None:
        self.name = located(path)
        self.extension = ".csv" if self.name == "-" else Path(self.name).suffix.lower()
        if self.extension not in _WRITERS and self.extension not in _SHAPED_WRITERS:
            endings = ", ".join([*_WRITERS, ".nc", ".tif"])
            raise InputError(f"The format of {self.name!r} is not known. End its name with one of {endings}.")
        self._write = _WRITERS.get(self.extension)
        self.takes_labels = self.extension != ".npy" and not self.needs_shape
        if self.extension == ".h5ad":
            check_can_write(self.name)
        if vector_column is not None:
            if self.extension != ".parquet":
                raise InputError(
                    f"vector_column needs a format with lists, which {self.name!r} has not. Write .parquet."
                )
            self._write = partial(_write_parquet, vector_column=vector_column)
        self._file = sys.stdout.buffer if self.name == "-" else outputs.claim(path)

    @property
    def needs_shape(self) -> bool:
        """Whether the format holds only grids or rasters."""
        return self.extension in _SHAPED_WRITERS

    def lay_out(self, shape: "Shape | None", holds: str = "") -> None:
        """Says what shape the rows will have, if any, and what they hold. A format that cannot hold it is refused."""
        if self.extension == ".npy" and shape is not None:
            self._write = partial(write_npy, lengths=shape.lengths(shape.rows_first(shape.layers[0]).dims))
        elif self.needs_shape and shape is not None:
            plan = pkgutil.resolve_name(f"pcakit._formats.writers.{_SHAPED_WRITERS[self.extension]}")
            self._write = plan(shape, self.name, holds)
        elif self.needs_shape:
            raise self._flat_error()

    def _flat_error(self) -> InputError:
        return InputError(
            f"{self.name!r} is for a whole grid or raster, and this is a flat table or a part of one. "
            "Write .csv or .parquet."
        )

    def check_room(self, table: Table) -> None:
        """Refuses early what is sure not to fit. A stream's rows are a guess, so it gets the benefit of the doubt."""
        if self.extension == ".xlsx":
            least_rows = table.n_rows if isinstance(table, MemoryTable) else table.n_rows // 2
            check_fits_sheet(least_rows, n_columns=1)

    def holds_scores_of(self, model: Any, is_turned: bool) -> None:
        """Has an `.h5ad` take a model's variables too, and its components unless the scores are rotated or aligned."""
        if self.extension != ".h5ad":
            return
        if is_turned:
            axes = Axes(variables=model.feature_names)
        else:
            axes = Axes(
                variables=model.feature_names,
                components=model.components,
                variances=model.explained_variance,
                shares=model.explained_variance_ratio,
            )
        self._write = partial(_write_h5ad, axes=axes)

    def write(self, runs: Iterable[Rows], names: Sequence[str]) -> None:
        if self._write is None:
            raise self._flat_error()
        with writing(self.name):
            self._write(self._file, runs, names)
