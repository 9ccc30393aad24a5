"""Parquet files as a Dask frame, with the parts, columns and labels that a local fit would read.

Dask's own reader takes the first file's types for those of all, and each name for a pattern.
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.parquet import ParquetFile

from pcakit._base import InputError, listed, tuning
from pcakit._base.files import damage
from pcakit._base.url import Url
from pcakit._formats.parquet_folder import key_columns, local_parts, on_others
from pcakit._formats.parquet_parts import Unmanaged, is_hidden, parts_among, starts_as_parquet
from pcakit._formats.stores import files_under, is_folder, reaching
from pcakit._sources import lists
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


def _footer(file: str) -> tuple[Any, list[tuple[int, int]]]:
    """Its schema, and the rows and the bytes of each row group."""
    with _opened(file) as reader:
        groups = map(reader.metadata.row_group, range(reader.num_row_groups))
        return reader.schema_arrow, [(group.num_rows, group.total_byte_size) for group in groups]


def _common_type(name: str, kinds: dict[str, Any]) -> Any:
    """From its type in each file. Numbers in any file make a variable."""
    kinds = {file: kind for file, kind in kinds.items() if not pa.types.is_null(kind)}
    distinct, numeric = set(kinds.values()), [file for file, kind in kinds.items() if lists.is_number(kind)]
    if numeric and (other := next((file for file, kind in kinds.items() if not lists.is_number(kind)), None)):
        raise InputError(f"{name!r} holds numbers in {numeric[0]!r}, and {kinds[other]} in {other!r}. Make them agree.")
    if numeric and (len(distinct) > 1 or pa.types.is_decimal(kinds[numeric[0]])):
        return pa.int64() if all(map(pa.types.is_signed_integer, distinct)) else pa.float64()
    if len(distinct) > 1:
        return pa.large_list(pa.float64()) if all(map(lists.is_list, distinct)) else pa.large_string()
    return distinct.pop() if distinct else pa.null()


def _common_types(schemas: dict[str, Any]) -> dict[str, Any]:
    (first, names), *_ = ((file, schema.names) for file, schema in schemas.items())
    for file, schema in schemas.items():
        if differing := sorted(set(schema.names) ^ set(names)):
            raise InputError(f"Only one of {first!r} and {file!r} has {listed(differing)}. Give both the same.")
    return {
        name: _common_type(name, {file: schema.field(name).type for file, schema in schemas.items()}) for name in names
    }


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


def _pieces(file: str, groups: list[tuple[int, int]], keys: dict[str, Any], counter: range) -> Iterator[_Piece]:
    first = n_rows = size = 0
    for at, (group_rows, group_bytes) in enumerate(groups, 1):
        n_rows, size = n_rows + group_rows, size + group_bytes
        if size > tuning.JOINED_BYTES / 2 or at == len(groups):
            yield _Piece(file, range(first, at), keys, counter[:n_rows])
            first, counter, n_rows, size = at, counter[n_rows:], 0, 0


def read_on_dask(places: Sequence[str]) -> DaskTable:
    """URLs, or absolute paths."""
    parts, others, unmanaged = list[tuple[str, str]](), list[str](), Unmanaged()
    for found, strays in map(_parts_at, places):
        parts += found.items()
        others += strays
    for file, _ in parts:
        unmanaged.check(file, is_file=True)
    keys = {name: values.to_pylist() for name, values in key_columns([inner for _, inner in parts]).items()}
    with ThreadPoolExecutor(16) as pool:
        footers = list(pool.map(_footer, [file for file, _ in parts]))

    pieces, schemas, counters = list[_Piece](), dict[str, Any](), list[tuple[str, range] | None]()
    for at, ((file, _), (schema, groups)) in enumerate(zip(parts, footers, strict=True)):
        if n_rows := sum(rows for rows, _ in groups):
            stored = lists.pandas_index(schema)[1]
            counters.append(stored if stored and len(stored[1]) == n_rows else None)
            labels = {name: values[at] for name, values in keys.items() if name not in schema.names}
            pieces += _pieces(file, groups, labels, counters[-1][1] if counters[-1] else range(n_rows))
            schemas[file] = schema
    if not pieces:
        raise InputError(f"The files in {places[0]!r} have no rows. Check that they were saved whole.")

    first = next(iter(schemas.values()))
    index = [first.names[at] for at in lists.pandas_index(first)[0]]
    levels = {name: sorted(set(values) - {None}) for name, values in keys.items()}
    reader = _Reader(_common_types(schemas), levels, index, counters[0] and counters[0][0])
    meta = reader.frame(pa.schema(reader.types).empty_table(), pieces[0]._replace(counter=range(0)))
    with dask.config.set({"dataframe.convert-string": False}):  # which would turn lists into text
        table = DaskTable(vars(dd)["from_map"](reader, pieces, meta=meta, enforce_metadata=False))
    is_numbered = all(counters) and any(
        counter != ("row", range(len(counter[1]))) for counter in filter(None, counters)
    )
    table.index_names_rows, table.notes = bool(index) or is_numbered, [*table.notes, *on_others(others)]
    return table
