"""R's `.rds` and `.rda`, through rdata. They are read whole."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pcakit._base import Array, InputError, NoRowsError, listed, needs_extra
from pcakit._base.files import reporting_damage
from pcakit._base.silence import silenced
from pcakit._findings import note
from pcakit._formats.choice import choose, note_choice
from pcakit._formats.unpacking import unpacked_whole
from pcakit._sources import Table, default_name, distinct
from pcakit._sources.array import ArrayTable
from pcakit._sources.frame import FrameTable

#: The bytes of memory for each byte of the unpacked file.
_GROWTH = 4
_SECONDS_PER_DAY = 86_400
_NA_INTEGER64 = np.iinfo(np.int64).min


class _Frame(NamedTuple):
    """A data frame as R holds it, in which a column may be a matrix."""

    columns: Mapping[str, Any]
    row_names: list[str] | None
    shape: tuple[int, int]


def _text(value: Any) -> str | None:
    """A value as text, or None for NA. The library leaves as bytes what it cannot decode."""
    if isinstance(value, bytes):
        return value.decode("latin-1")
    return None if pd.isna(value) else str(value)


def _frame(columns: Any, attributes: Mapping[str, Any]) -> _Frame:
    """Builds a data frame from what the library has parsed."""
    stored_names = attributes["row.names"]
    # R stores the row names 1 to n as NA and then n or −n.
    if len(stored_names) == 2 and np.ma.is_masked(stored_names[0]):
        n_rows = abs(int(stored_names[1]))
        row_names = None
    else:
        n_rows = len(stored_names)
        row_names = [_text(name) or "" for name in stored_names]
    n_columns = len(attributes.get("names", columns))
    by_name = columns
    if not isinstance(columns, dict):
        by_name = {default_name(position): values for position, values in enumerate(columns)}
    return _Frame(by_name, row_names, (n_rows, n_columns))


def _floats(values: Any) -> Array:
    """A copy of the values as floats, in which R's NA is a quiet NaN. Whole numbers and truth values mask theirs."""
    array = getattr(values, "values", values)  # with dimnames, it comes within a DataArray
    filled = np.ma.filled(np.ma.asarray(array).astype(float), np.nan)
    return np.where(np.isnan(filled), np.nan, filled)


def _datetimes(seconds: Array) -> Array:
    """The points in time that lie so many seconds after the start of 1970."""
    return np.where(np.isfinite(seconds), 1e6 * seconds, np.nan).astype("datetime64[us]")


def _integer64(values: Any, attributes: Mapping[str, Any]) -> Array:
    """The whole numbers that the package bit64 keeps in the bits of doubles."""
    whole = np.asarray(values, float).view(np.int64)
    return np.ma.masked_equal(whole, _NA_INTEGER64)


def _load(path: Path, name: str) -> Any:
    try:
        import rdata
    except ImportError:
        raise needs_extra(repr(name), "formats") from None
    constructors: dict[str | bytes, Any] = {
        "data.frame": _frame,
        "factor": rdata.conversion.DEFAULT_CLASS_MAP["factor"],
        "Date": lambda days, _: _datetimes(_SECONDS_PER_DAY * _floats(days)),
        "POSIXct": lambda seconds, _: _datetimes(_floats(seconds)),
        "integer64": _integer64,
    }
    parsed = rdata.parser.parse_data(unpacked_whole(path, name, _GROWTH))
    try:
        return rdata.conversion.convert(parsed, constructors, default_encoding=parsed.extra.encoding or "utf-8")
    except (NotImplementedError, AssertionError, ValueError, TypeError, KeyError):
        raise InputError(
            f"{name!r} holds an R object that cannot be read. Save the table alone, or export it with write.csv."
        ) from None


def _objects(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yields a workspace's objects and a list's elements, named as in R: study$counts."""
    if isinstance(value, dict):
        for key, element in value.items():
            yield from _objects(element, f"{path}${key}" if path else str(key))
    elif isinstance(value, list):
        for number, element in enumerate(value, 1):
            yield from _objects(element, f"{path}[[{number}]]")
    else:
        yield path, value


def _is_table(value: Any) -> bool:
    return isinstance(value, _Frame) or getattr(value, "ndim", 0) == 2


def _dimnames(matrix: Any, axis: int) -> list[str] | None:
    """The names of a matrix's rows (axis 0) or columns (axis 1), if it has any."""
    if not hasattr(matrix, "coords") or matrix.dims[axis] not in matrix.coords:
        return None
    labels = matrix.coords[matrix.dims[axis]].values
    return [_text(label) or default_name(position) for position, label in enumerate(labels)]


def _as_column(values: Any) -> Any:
    """An R vector in the form that pandas is to hold it: as factors, times, text, whole numbers or floats."""
    if isinstance(values, pd.Categorical) or values.dtype.kind in "Mc":
        return values
    has_names = hasattr(values, "coords")
    if values.dtype.kind in "OSU" and not has_names:
        return pd.array([_text(value) for value in values], "string")
    if values.dtype.kind == "i" and not has_names:
        return pd.arrays.IntegerArray(np.asarray(values, np.int64), np.ma.getmaskarray(values))
    return _floats(values)


def _flat_columns(frame: _Frame, name: str) -> tuple[list[tuple[str, Any]], list[str]]:
    """Gives a frame's columns with their names, and the names of the columns of lists, which are left out.

    A matrix or a frame within it gives a column for each of its own, named as write.csv names them.
    """
    n_rows, n_columns = frame.shape
    if len(frame.columns) < n_columns:  # the library keeps only the last of each name
        raise InputError(f"The data frame in {name!r} repeats a column's name. Apply make.unique to its names in R.")
    columns: list[tuple[str, Any]] = []
    left_out: list[str] = []
    for key, values in frame.columns.items():
        shape: tuple[int, ...] = getattr(values, "shape", ())
        if isinstance(values, _Frame):
            inner_columns, inner_left_out = _flat_columns(values, name)
            columns += [(f"{key}.{inner}", column) for inner, column in inner_columns]
            left_out += inner_left_out
        elif shape == (n_rows,):
            columns.append((str(key), _as_column(values)))
        elif shape == (n_rows, 1):
            columns.append((str(key), _floats(values)[:, 0]))
        elif len(shape) == 2:
            inner_names = _dimnames(values, 1)
            if not inner_names:
                inner_names = [str(number) for number in range(1, shape[1] + 1)]
            names = [f"{key}.{inner}" for inner in inner_names]
            columns += zip(names, _floats(values).T, strict=True)
        else:
            left_out.append(str(key))
    return columns, left_out


def _with_row_names(frame: pd.DataFrame, row_names: list[str] | None) -> Table:
    """The frame as a table. Any row names are its first column, as in a text file, so that transposing finds them."""
    if row_names is not None:
        names, _ = distinct([*frame.columns, "row"])
        frame = pd.concat([pd.Series(row_names, name=names[-1]), frame], axis=1)
    table = FrameTable.wrap(frame)
    table.index = None
    if row_names is not None:
        table.id_column = 0
        table.numbers_as_text = [column for column in table.numbers_as_text if column != table.id_column]
    return table


def _table_of_frame(frame: _Frame, name: str) -> Table:
    columns, left_out = _flat_columns(frame, name)
    # The names come afterwards, since they may be repeated.
    by_position = pd.DataFrame({position: values for position, (_, values) in enumerate(columns)})
    by_name = by_position.set_axis([key for key, _ in columns], axis=1)
    table = _with_row_names(by_name, frame.row_names)
    if left_out:
        table.notes = [*table.notes, note("list-columns", f"Left out the columns of lists: {listed(left_out)}.")]
    return table


def _table_of_matrix(matrix: Any, name: str) -> Table:
    if matrix.dtype.kind == "c":
        raise InputError(f"{name!r} holds complex numbers. Save their absolute values, with Mod.")
    row_names = _dimnames(matrix, 0)
    column_names = _dimnames(matrix, 1)
    if row_names is None and column_names is None:
        return ArrayTable(_floats(matrix))
    if not column_names:
        column_names = [default_name(column) for column in range(matrix.shape[1])]
    return _with_row_names(pd.DataFrame(_floats(matrix), columns=column_names), row_names)


def read_r(path: Path, name: str, sheet: str | int | None = None) -> Table:
    """Reads one data frame or matrix of an R file. `sheet` chooses among several."""
    with reporting_damage(name, "R"), silenced():  # that it has no constructor for a class, such as a tibble's
        objects = dict(_objects(_load(path, name)))
        sizes = {key: value.shape[0] * value.shape[1] for key, value in objects.items() if _is_table(value)}
        if not sizes:
            raise InputError(
                f"{name!r} holds no data frame or matrix of numbers. Save one in R, with saveRDS(as.matrix(x), file)."
            )
        key = choose(sizes, name, sheet)
        if not sizes[key]:
            raise NoRowsError(f"The table in {name!r} is empty. Check that it was saved whole.")
        chosen = objects[key]
        if isinstance(chosen, _Frame):
            table = _table_of_frame(chosen, name)
            r_class = "data frame"
        else:
            table = _table_of_matrix(chosen, name)
            r_class = "matrix"
    table.description = f"R {r_class} {key}".strip()
    table.notes = [*table.notes, *note_choice(key, list(objects), sheet)]
    return table
