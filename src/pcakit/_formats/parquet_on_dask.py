"""Parquet files as a Dask frame, with the parts, columns and labels that a local fit would read.

Dask's own reader takes the first file's types for those of all, and each name for a pattern.
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from pcakit._base import InputError, listed, tuning
from pcakit._base.files import reporting_damage
from pcakit._base.url import SentUrl, Url
from pcakit._formats.parquet_folder import describe_skipped, key_columns, local_parts
from pcakit._formats.parquet_parts import LogGuard, is_hidden, parts_among, starts_as_parquet
from pcakit._formats.stores import files_under, is_folder, reaching
from pcakit._sources import list_columns
from pcakit._sources.dask import DaskTable
from pcakit._sources.table import is_index_name

_FOOTER_THREADS = 16
#: pandas's types for those of Arrow's that it would hold as objects, always or where they have a null.
_IN_PANDAS = {pa.bool_(): pd.BooleanDtype(), pa.string(): pd.StringDtype(), pa.large_string(): pd.StringDtype()}


def _parts_at(place: str) -> tuple[dict[str, str], list[str]]:
    """Each part at a path or a URL, of a folder or a file, with its path in the folder; and the other files."""
    others: list[str] = []
    if isinstance(place, Url) and is_folder(place):
        parts, others = _remote_parts(place)
    elif not isinstance(place, Url) and os.path.isdir(place):
        parts, others = local_parts(place)
    elif starts_as_parquet(place):
        parts = {place: ""}
    else:
        parts = {}
    if not parts:
        raise InputError(f"--scheduler reads Parquet or Zarr, and {place!r} is neither. Leave the flag out.")
    return parts, others


def _remote_parts(folder: Url) -> tuple[dict[str, str], list[str]]:
    visible: dict[str, str] = {}
    for inner_path, url in files_under(folder).items():
        if not any(map(is_hidden, inner_path.split("/"))):
            visible[url] = inner_path
    parts = {part: visible[part] for part in parts_among(visible)}
    return parts, [file for file in visible if file not in parts]


@contextmanager
def _opened(file: str) -> Iterator[Any]:
    if not isinstance(file, Url):
        with open(file, "rb") as opened, reporting_damage(file, "Parquet"):
            yield ParquetFile(opened, page_checksum_verification=True)
        return
    with reaching(file) as (store, path), store.open(path, "rb", block_size=1 << 16) as opened:
        opened.seek(max(0, opened.size - 8))
        opened.read()  # which fails here, and not as damage, if the store cannot give a part of a file
        with reporting_damage(file, "Parquet"):
            reader = ParquetFile(opened, page_checksum_verification=True)
        yield reader


class _Piece(NamedTuple):
    """Some row groups of one file, for one task."""

    file: str
    groups: range
    keys: dict[str, Any]
    counter: range  # the values of pandas's range index


def _common_type(name: str, types_by_file: list[tuple[str, Any]]) -> Any:
    """The Arrow type that holds a column's values from every file. Numbers in any file make it a variable."""
    file_with = {dtype: file for file, dtype in types_by_file if not pa.types.is_null(dtype)}
    numbers = [dtype for dtype in file_with if list_columns.is_number(dtype)]
    others = [dtype for dtype in file_with if not list_columns.is_number(dtype)]
    if numbers and others:
        raise InputError(
            f"{name!r} holds numbers in {file_with[numbers[0]]!r}, and {others[0]} in {file_with[others[0]]!r}. "
            "Make them agree."
        )
    if len(numbers) > 1 or any(map(pa.types.is_decimal, numbers)):
        return pa.int64() if all(map(pa.types.is_signed_integer, numbers)) else pa.float64()
    if len(others) > 1:
        return pa.large_list(pa.float64()) if all(map(list_columns.is_list, others)) else pa.large_string()
    return next(iter(file_with), pa.null())


def _common_types(schemas: list[tuple[str, Any]]) -> dict[str, Any]:
    """The common type of each column, from each file's name and schema. The files must have the same columns."""
    first_file, first_schema = schemas[0]
    names = first_schema.names
    for file, schema in schemas:
        differing = sorted(set(schema.names) ^ set(names))
        if differing:
            raise InputError(f"Only one of {first_file!r} and {file!r} has {listed(differing)}. Give both the same.")
    types = {}
    for name in names:
        types[name] = _common_type(name, [(file, schema.field(name).type) for file, schema in schemas])
    return types


@dataclass(frozen=True)
class _Reader:
    """Reads a piece as a pandas frame, on a worker."""

    types: dict[str, Any]
    #: The values of each key. They are categories, and so labels even where they are numbers.
    levels: dict[str, list[Any]]
    index: list[str]  # the fields of pandas's index
    counter_name: str | None

    def __call__(self, piece: _Piece, columns: Sequence[str] | None = None) -> pd.DataFrame:
        names = [name for name in self.types if columns is None or name in columns or name in self.index]
        with _opened(piece.file) as reader:
            frame = self.frame(reader.read_row_groups(piece.groups, names), piece)
        return frame if columns is None else frame[list(columns)]

    def frame(self, stored: Any, piece: _Piece) -> pd.DataFrame:
        """A piece's Arrow table as a frame in the common types, with its keys and its index."""
        columns = {
            name: stored[name].cast(dtype, safe=False)
            for name, dtype in self.types.items()
            if name in stored.schema.names
        }
        frame: pd.DataFrame
        if columns:
            frame = pa.table(columns).to_pandas(types_mapper=_IN_PANDAS.get)
        else:
            frame = pd.DataFrame(index=range(len(piece.counter)))
        frame.index = pd.Index(np.asarray(piece.counter, np.int64), name=self.counter_name)
        for name, value in piece.keys.items():
            frame[name] = pd.Categorical([value], self.levels[name]).repeat(len(frame))
        if self.index:
            frame = frame.astype(dict.fromkeys(self.index[1:], "category")).set_index(self.index[0])
            frame.index.name = "row" if is_index_name(self.index[0]) else self.index[0]
        return frame


@dataclass(frozen=True)
class _Part:
    """A file, as its footer and its folders describe it."""

    file: str
    keys: dict[str, Any]
    schema: Any
    groups: list[tuple[int, int]]  # the rows and the bytes of each row group

    @classmethod
    def of(cls, file: str, keys: dict[str, Any]) -> "_Part":
        with _opened(file) as reader:
            groups = map(reader.metadata.row_group, range(reader.num_row_groups))
            schema = reader.schema_arrow
            sizes = [(group.num_rows, group.total_byte_size) for group in groups]
        labels = {name: value for name, value in keys.items() if name not in schema.names}
        if isinstance(file, Url):
            file = SentUrl(file.whole)
        return cls(file=file, keys=labels, schema=schema, groups=sizes)

    @property
    def n_rows(self) -> int:
        return sum(rows for rows, _ in self.groups)

    @cached_property
    def counter(self) -> tuple[str, range] | None:
        """The name and the values of pandas's range index, if it is of these rows."""
        stored = list_columns.pandas_index(self.schema)[1]
        return stored if stored and len(stored[1]) == self.n_rows else None

    def pieces(self) -> Iterator[_Piece]:
        """The row groups in runs, each of enough bytes to be worth a task."""
        counter = self.counter[1] if self.counter else range(self.n_rows)
        first_group = first_row = end_row = n_bytes = 0
        for end_group, (group_rows, group_bytes) in enumerate(self.groups, 1):
            end_row += group_rows
            n_bytes += group_bytes
            if n_bytes > tuning.JOINED_BYTES / 2 or end_group == len(self.groups):
                groups = range(first_group, end_group)
                yield _Piece(file=self.file, groups=groups, keys=self.keys, counter=counter[first_row:end_row])
                first_group = end_group
                first_row = end_row
                n_bytes = 0


def _counter_name(parts: Sequence[_Part]) -> str | None:
    """The name of the parts' range index, if each has one and they do more than count from 0."""
    counters = [part.counter for part in parts if part.counter]
    if len(counters) < len(parts) or all(counter == ("row", range(len(counter[1]))) for counter in counters):
        return None
    return counters[0][0]


def read_on_dask(places: Sequence[str]) -> DaskTable:
    """One Dask table of the Parquet files and folders at these URLs or absolute paths."""
    files: list[str] = []
    inner_paths: list[str] = []
    skipped: list[str] = []
    for place in places:
        paths_by_file, other_files = _parts_at(place)
        files += paths_by_file.keys()
        inner_paths += paths_by_file.values()
        skipped += other_files
    log_guard = LogGuard()
    for file in files:
        log_guard.check(file)
    keys = {name: values.to_pylist() for name, values in key_columns(inner_paths).items()}
    keys_by_file = [{name: values[position] for name, values in keys.items()} for position in range(len(files))]
    with ThreadPoolExecutor(_FOOTER_THREADS) as pool:
        parts = [part for part in pool.map(_Part.of, files, keys_by_file) if part.n_rows]
    if not parts:
        raise InputError(f"The files in {places[0]!r} have no rows. Check that they were saved whole.")

    first_schema = parts[0].schema
    reader = _Reader(
        types=_common_types([(part.file, part.schema) for part in parts]),
        levels={name: sorted(set(values) - {None}) for name, values in keys.items()},
        index=[first_schema.names[column] for column in list_columns.pandas_index(first_schema)[0]],
        counter_name=_counter_name(parts),
    )
    pieces = [piece for part in parts for piece in part.pieces()]
    meta = reader.frame(pa.schema(reader.types).empty_table(), pieces[0]._replace(counter=range(0)))
    with dask.config.set({"dataframe.convert-string": False}):  # which would turn lists into text
        table = DaskTable(vars(dd)["from_map"](reader, pieces, meta=meta, enforce_metadata=False))
    table.index_names_rows = bool(reader.index or reader.counter_name)
    table.notes = [*table.notes, *describe_skipped(skipped)]
    return table
