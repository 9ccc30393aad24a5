"""Parquet and Arrow (Feather) files, streamed through PyArrow."""

import warnings
from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pcakit._base import Array, InputError, NoRowsError, Positions, check_fits_in_memory
from pcakit._base.files import Stamp, damage
from pcakit._base.fork import check_polars_runs
from pcakit._sources import lists
from pcakit._sources.frame import mostly_numbers
from pcakit._sources.stream import Chunk, StreamTable

#: Rows in which a column of lists must show a first vector.
_SEARCHED_ROWS = 100_000


class ArrowTable(StreamTable):
    """`keys` are labels that all its rows share, as Arrow scalars."""

    def __init__(self, path: Path, name: str, parquet: bool = False, keys: Mapping[str, Any] = {}) -> None:
        self._path, self._file, self._parquet, self._stamp = path.absolute(), name, parquet, Stamp(path, name)
        self.description, self._keys = "Parquet" if parquet else "Arrow", {}
        with self._opened() as reader:
            schema = reader.schema_arrow if parquet else reader.schema
            index, self.counter = lists.pandas_index(schema)
            self.n_rows = reader.metadata.num_rows if parquet else path.stat().st_size // (8 * max(1, len(schema))) + 1
            firsts = self._first_values(reader, schema)
            vectors = {at: vector for at, own in firsts.items() if (vector := lists.vector_in(own))}
            names = ["row" if lists.is_index_name(name) else name for name in schema.names]
            check_fits_in_memory(200 * sum(vector.length for vector in vectors.values()), f"A row of {name!r}")
        if parquet and self.n_rows <= 0:
            raise NoRowsError(f"{name!r} has no rows of data. Check that it was saved whole.")
        # A library that takes some of a table's rows leaves the range of them all in the schema.
        self.counter = self.counter if self.counter and (not parquet or len(self.counter[1]) == self.n_rows) else None
        self.is_numbered = self.counter is not None and self.counter != ("row", range(len(self.counter[1])))
        self._keys = {key: value for key, value in keys.items() if key not in names}
        self._types = [*schema.types, *(value.type for value in self._keys.values())]
        self._columns = columns = lists.Expansion([*names, *self._keys], vectors)
        self.names, self.notes, self.groups, self.n_columns = (
            columns.names,
            columns.notes,
            columns.groups,
            len(columns.names),
        )
        self.id_column = int(columns.starts[index[0]]) if index else None
        self._numeric = [
            at for at, kind in enumerate(schema.types) if at in vectors or (lists.is_number(kind) and at not in index)
        ]
        text = {
            at: own
            for at, own in firsts.items()
            if "string" in str(own.type) and not lists.is_list(own.type) and at not in index
        }
        self.numbers_as_text = [
            int(columns.starts[at]) for at, own in text.items() if mostly_numbers(own[:200].drop_null().to_pylist())
        ]

    def _first_values(self, reader: Any, schema: Any) -> dict[int, Any]:
        """Of the fields of text and of lists."""
        found: dict[int, Any] = {}
        wanted = {at for at, kind in enumerate(schema.types) if lists.is_list(kind) or "string" in str(kind)}
        for number, batch in enumerate(self._batches(reader, lists.SAMPLED_ROWS) if wanted else ()):
            found |= {at: batch.column(at) for at in wanted}
            wanted = {at for at in wanted if lists.is_list(found[at].type) and found[at].null_count == len(batch)}
            if not wanted or number * lists.SAMPLED_ROWS > _SEARCHED_ROWS:
                break
        return found

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with self._stamp.held(), damage(self._file, self.description), pa.OSFile(str(self._path)) as file:
            start = file.read_at(6, 0)
            file.seek(0)
            if self._parquet:
                from pyarrow.parquet import ParquetFile

                yield ParquetFile(file, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True)
            elif start.startswith(b"FEA1"):
                from pyarrow.feather import read_table

                with warnings.catch_warnings(action="ignore"):  # that this version of the format is old
                    yield read_table(file, memory_map=False).to_reader()
            else:
                yield pa.ipc.open_file(file) if start == b"ARROW1" else pa.ipc.open_stream(file)

    def _batches(self, reader: Any, n_rows: int) -> Iterator[Any]:
        if self._parquet:
            stored = reader.iter_batches(n_rows)
        else:
            stored = map(reader.get_batch, range(reader.num_record_batches)) if hasattr(reader, "get_batch") else reader
        for batch in stored:
            if not self._parquet:
                batch.validate(full=True)  # its offsets are used as they lie in the file
            for key, value in self._keys.items():
                batch = batch.append_column(key, pa.repeat(value, len(batch)))
            yield from (batch.slice(first, n_rows) for first in range(0, len(batch), n_rows))

    def numeric(self) -> Positions:
        return np.flatnonzero(np.isin(self._columns.fields, self._numeric))

    def empty(self) -> Positions:
        return np.flatnonzero([pa.types.is_null(self._types[field]) for field in self._columns.fields])

    def label_type(self, column: int) -> Any:
        return self._types[self._columns.fields[column]]

    def check_numeric(self, columns: Positions) -> None:
        for field in set(self._columns.fields[columns].tolist()) - set(self._columns.vectors):
            if not lists.is_number(kind := self._types[field]) and not pa.types.is_null(kind):
                name = self.name(self._columns.starts[field])
                what = (
                    "lists that are not numbers of one length" if lists.is_list(kind) else f"{kind} values, not numbers"
                )
                raise InputError(f"Column {name!r} holds {what}. Leave it out.")

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        fields, vectors = set(self._columns.fields[columns].tolist()), self._columns.vectors
        return np.result_type(
            "f4", *{vectors[at].dtype if at in vectors else lists.float_type(self._types[at]) for at in fields}
        )

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        self.check_numeric(variables)
        dtype, by_field, rows = self.dtype(variables), list(self._columns.by_field(variables)), range(0)
        if len(labels):
            check_polars_runs(self._file)
        with self._opened() as reader:
            for batch in self._batches(reader, max(64, size // (8 * self.n_columns))):
                rows = range(rows.stop, rows.stop + len(batch))
                numbers = np.empty((len(batch), len(variables)), dtype, order="F" if len(by_field) > 1 else "C")
                for field, places, entries in by_field:
                    numbers[:, places] = self._values(batch, field, dtype, rows)[:, entries]
                yield Chunk(numbers, [self._label(batch, column, rows) for column in labels], self._counted(rows))
            if self._parquet and rows.stop != self.n_rows:
                raise ValueError(f"it has {rows.stop:,} of its {self.n_rows:,} rows")

    def _counted(self, rows: range) -> Any:
        if not self.is_numbered:
            return None
        import polars as pl

        name, own = self.counter or ("row", range(0))
        return pl.Series(name, own.start + own.step * np.arange(rows.start, rows.stop))

    def _values(self, batch: Any, field: int, dtype: np.dtype[Any], rows: range) -> Array:
        values = batch.column(field)
        if vector := self._columns.vectors.get(field):
            return lists.as_matrix(values, vector, batch.schema.names[field], rows, repr(self._file))
        if values.type != pa.from_numpy_dtype(dtype):
            values = values.cast(pa.from_numpy_dtype(dtype), safe=False)
        return np.asarray(values.to_numpy(zero_copy_only=False)[:, None])

    def _label(self, batch: Any, column: int, rows: range) -> Any:
        import polars as pl

        field = int(self._columns.fields[column])
        if field in self._columns.vectors:
            values = self._values(batch, field, np.dtype(float), rows)[:, column - self._columns.starts[field]]
            return pl.Series(self.name(column), values.astype(float), nan_to_null=True)
        batch.column(field).validate(full=True)
        return pl.Series(self.name(column), batch.column(field))


read_parquet = partial(ArrowTable, parquet=True)
