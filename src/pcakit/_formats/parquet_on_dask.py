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
from pcakit._base.files import damage
from pcakit._base.url import SentUrl, Url
from pcakit._formats.parquet_folder import key_columns, local_parts, on_others
from pcakit._formats.parquet_parts import Unmanaged, is_hidden, parts_among, starts_as_parquet
from pcakit._formats.stores import files_under, is_folder, reaching
from pcakit._sources import list_columns
from pcakit._sources.dask import DaskTable
from pcakit._sources.table import is_index_name

#: Those that pandas would hold as objects, or only where they have a null.
_IN_PANDAS = {pa.bool_(): pd.BooleanDtype(), pa.string(): pd.StringDtype(), pa.large_string(): pd.StringDtype()}


def _parts_at(place: str) -> tuple[dict[str, str], list[str]]:
    """As `local_parts`, for a file too, and for a URL."""
    if not (is_folder(place) if isinstance(place, Url) else os.path.isdir(place)):
        parts, others = ({place: ""} if starts_as_parquet(place) else {}), list[str]()
    elif isinstance(place, Url):
        found = files_under(place).items()
        visible: dict[str, str] = {url: inner for inner, url in found if not any(map(is_hidden, inner.split("/")))}
        parts = {part: visible[part] for part in parts_among(visible)}
        others = [file for file in visible if file not in parts]
    else:
        parts, others = local_parts(place)
    if not parts:
        raise InputError(f"--scheduler reads Parquet or Zarr, and {place!r} is neither. Leave the flag out.")
    return parts, others


@contextmanager
def _opened(file: str) -> Iterator[Any]:
    if not isinstance(file, Url):
        with open(file, "rb") as opened, damage(file, "Parquet"):
            yield ParquetFile(opened, page_checksum_verification=True)
        return
    with reaching(file) as (store, path), store.open(path, "rb", block_size=1 << 16) as opened:
        opened.seek(max(0, opened.size - 8))
        opened.read()  # which fails here, and not as damage, if the store cannot give a part of a file
        with damage(file, "Parquet"):
            reader = ParquetFile(opened, page_checksum_verification=True)
        yield reader


class _Piece(NamedTuple):
    """Some row groups of one file, for one task."""

    file: str
    groups: range
    keys: dict[str, Any]
    counter: range  # the values of pandas's range index


def _common_type(name: str, kinds_by_file: list[tuple[str, Any]]) -> Any:
    """Numbers in any file make a variable."""
    files = {kind: file for file, kind in kinds_by_file if not pa.types.is_null(kind)}
    numbers, others = (
        [kind for kind in files if list_columns.is_number(kind)],
        [kind for kind in files if not list_columns.is_number(kind)],
    )
    if numbers and others:
        number, other = numbers[0], others[0]
        raise InputError(
            f"{name!r} holds numbers in {files[number]!r}, and {other} in {files[other]!r}. Make them agree."
        )
    if len(numbers) > 1 or any(map(pa.types.is_decimal, numbers)):
        return pa.int64() if all(map(pa.types.is_signed_integer, numbers)) else pa.float64()
    if len(others) > 1:
        return pa.large_list(pa.float64()) if all(map(list_columns.is_list, others)) else pa.large_string()
    return next(iter(files), pa.null())


def _common_types(schemas: list[tuple[str, Any]]) -> dict[str, Any]:
    first, names = schemas[0][0], schemas[0][1].names
    for file, schema in schemas:
        if differing := sorted(set(schema.names) ^ set(names)):
            raise InputError(f"Only one of {first!r} and {file!r} has {listed(differing)}. Give both the same.")
    return {name: _common_type(name, [(file, schema.field(name).type) for file, schema in schemas]) for name in names}


@dataclass(frozen=True)
class _Reader:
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
        cast = {
            name: stored[name].cast(kind, safe=False)
            for name, kind in self.types.items()
            if name in stored.schema.names
        }
        frame: pd.DataFrame = pa.table(cast).to_pandas(types_mapper=_IN_PANDAS.get)
        frame = frame if cast else pd.DataFrame(index=range(len(piece.counter)))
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
            schema, sizes = reader.schema_arrow, [(group.num_rows, group.total_byte_size) for group in groups]
        labels = {name: value for name, value in keys.items() if name not in schema.names}
        return cls(SentUrl(file.whole) if isinstance(file, Url) else file, labels, schema, sizes)

    @property
    def n_rows(self) -> int:
        return sum(rows for rows, _ in self.groups)

    @cached_property
    def counter(self) -> tuple[str, range] | None:
        """The name and the values of pandas's range index, if it is of these rows."""
        stored = list_columns.pandas_index(self.schema)[1]
        return stored if stored and len(stored[1]) == self.n_rows else None

    def pieces(self) -> Iterator[_Piece]:
        counter = self.counter[1] if self.counter else range(self.n_rows)
        first = n_rows = size = 0
        for end, (group_rows, group_bytes) in enumerate(self.groups, 1):
            n_rows, size = n_rows + group_rows, size + group_bytes
            if size > tuning.JOINED_BYTES / 2 or end == len(self.groups):
                yield _Piece(self.file, range(first, end), self.keys, counter[:n_rows])
                first, counter, n_rows, size = end, counter[n_rows:], 0, 0


def _counter_name(parts: Sequence[_Part]) -> str | None:
    """None unless the parts' range indexes do more than count from 0."""
    counters = [part.counter for part in parts if part.counter]
    if len(counters) < len(parts) or all(counter == ("row", range(len(counter[1]))) for counter in counters):
        return None
    return counters[0][0]


def read_on_dask(places: Sequence[str]) -> DaskTable:
    """URLs, or absolute paths."""
    files, inner_paths, others, unmanaged = list[str](), list[str](), list[str](), Unmanaged()
    for found, strays in map(_parts_at, places):
        files += found.keys()
        inner_paths += found.values()
        others += strays
    for file in files:
        unmanaged.check(file)
    keys = {name: values.to_pylist() for name, values in key_columns(inner_paths).items()}
    keys_by_file = [{name: values[at] for name, values in keys.items()} for at in range(len(files))]
    with ThreadPoolExecutor(16) as pool:
        parts = [part for part in pool.map(_Part.of, files, keys_by_file) if part.n_rows]
    if not parts:
        raise InputError(f"The files in {places[0]!r} have no rows. Check that they were saved whole.")

    first = parts[0].schema
    reader = _Reader(
        types=_common_types([(part.file, part.schema) for part in parts]),
        levels={name: sorted(set(values) - {None}) for name, values in keys.items()},
        index=[first.names[at] for at in list_columns.pandas_index(first)[0]],
        counter_name=_counter_name(parts),
    )
    pieces = [piece for part in parts for piece in part.pieces()]
    meta = reader.frame(pa.schema(reader.types).empty_table(), pieces[0]._replace(counter=range(0)))
    with dask.config.set({"dataframe.convert-string": False}):  # which would turn lists into text
        table = DaskTable(vars(dd)["from_map"](reader, pieces, meta=meta, enforce_metadata=False))
    table.index_names_rows = bool(reader.index or reader.counter_name)
    table.notes = [*table.notes, *on_others(others)]
    return table
