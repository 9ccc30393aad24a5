"""Parquet and Arrow (Feather) files, streamed through PyArrow."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pcakit._base import Array, InputError, NoRowsError, Positions, check_fits_in_memory
from pcakit._base.files import Stamp, damage
from pcakit._base.fork import check_polars_runs
from pcakit._base.silence import silenced
from pcakit._sources import list_columns
from pcakit._sources.frame import mostly_numbers
from pcakit._sources.parsed import Chunk
from pcakit._sources.stream import ColumnarTable
from pcakit._sources.table import is_index_name

#: Rows in which a column of lists must show a first vector.
_SEARCHED_ROWS = 100_000


class ArrowTable(ColumnarTable):
    """`keys` are labels that all its rows share, as Arrow scalars."""

    def __init__(self, path: Path, name: str, parquet: bool = False, keys: Mapping[str, Any] = {}) -> None:
        self._path, self._file, self._parquet, self._stamp = path.absolute(), name, parquet, Stamp(path, name)
        self.description, self._keys = "Parquet" if parquet else "Arrow", {}
        with self._opened() as reader:
            schema = reader.schema_arrow if parquet else reader.schema
            index, self.counter = list_columns.pandas_index(schema)
            self.n_rows = reader.metadata.num_rows if parquet else path.stat().st_size // (8 * max(1, len(schema))) + 1
            firsts = self._first_values(reader, schema)
            vectors = {at: vector for at, own in firsts.items() if (vector := list_columns.vector_in(own))}
            names = ["row" if is_index_name(name) else name for name in schema.names]
            check_fits_in_memory(200 * sum(vector.length for vector in vectors.values()), f"A row of {name!r}")
        self.is_numbered = self.counter is not None and self.counter != ("row", range(len(self.counter[1])))
        if self.is_numbered and not parquet:
            with self._opened() as reader:
                self.n_rows = sum(map(len, self._batches(reader, 1 << 30)))
        # A library that takes some of a table's rows leaves the range of them all in the schema.
        if self.counter and len(self.counter[1]) != self.n_rows:
            self.counter, self.is_numbered = None, False
        if parquet and self.n_rows <= 0:
            raise NoRowsError(f"{name!r} has no rows of data. Check that it was saved whole.")
        self._keys = {key: value for key, value in keys.items() if key not in names}
        self._types, self._names = (
            [*schema.types, *(value.type for value in self._keys.values())],
            [*names, *self._keys],
        )
        self._scalars = [at for at, kind in enumerate(schema.types) if list_columns.is_number(kind) and at not in index]
        text = {at: own for at, own in firsts.items() if not list_columns.is_list(own.type) and at not in index}
        self._suspects = [at for at, own in text.items() if mostly_numbers(own[:200].drop_null().to_pylist())]
        self._index, self._unfilled = index, {at for at, own in firsts.items() if own.null_count == len(own)}
        self._unfilled |= {at for at, kind in enumerate(schema.types) if pa.types.is_null(kind)}
        self._lay_out(vectors)

    def _lay_out(self, vectors: dict[int, list_columns.Vector]) -> None:
        self._columns = columns = list_columns.Expansion(self._names, vectors)
        self.names, self.notes, self.groups = columns.names, columns.notes, columns.groups
        self.n_columns, self.numbers_as_text = len(columns.names), columns.starts[self._suspects].tolist()
        self.id_column = int(columns.starts[self._index[0]]) if self._index else None

    def vectors(self) -> dict[str, list_columns.Vector]:
        return {self._names[at]: vector for at, vector in self._columns.vectors.items()}

    def adopt(self, vectors: Mapping[str, list_columns.Vector]) -> None:
        if new := {at: vectors[self._names[at]] for at in self._unfilled if self._names[at] in vectors}:
            self._lay_out(new | self._columns.vectors)

    def _first_values(self, reader: Any, schema: Any) -> dict[int, Any]:
        """Of the fields of text and of lists."""
        found: dict[int, Any] = {}
        wanted = {at for at, kind in enumerate(schema.types) if list_columns.is_list(kind) or "string" in str(kind)}
        # Parquet takes a name for the start of a path, so only plain names can choose its columns.
        are_plain = len(set(schema.names)) == len(schema) and not any("." in name for name in schema.names)
        names = [schema.names[at] for at in wanted] if self._parquet and are_plain and not self._keys else None
        for number, batch in enumerate(self._batches(reader, list_columns.SAMPLED_ROWS, names) if wanted else ()):
            found |= {at: batch.column(schema.names[at] if names else at) for at in wanted}
            wanted = {
                at for at in wanted if list_columns.is_list(found[at].type) and found[at].null_count == len(batch)
            }
            if not wanted or number * list_columns.SAMPLED_ROWS > _SEARCHED_ROWS:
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

                with silenced():  # that this version of the format is old
                    yield read_table(file, memory_map=False).to_reader()
            else:
                yield pa.ipc.open_file(file) if start == b"ARROW1" else pa.ipc.open_stream(file)

    def _batches(self, reader: Any, n_rows: int, names: list[str] | None = None) -> Iterator[Any]:
        if self._parquet:
            # Each of Arrow's threads keeps memory of its own, which a small budget has no room for.
            is_large = n_rows * reader.metadata.num_columns > 1 << 19
            stored = reader.iter_batches(n_rows, columns=names, use_threads=is_large)
        else:
            stored = map(reader.get_batch, range(reader.num_record_batches)) if hasattr(reader, "get_batch") else reader
        for batch in stored:
            if not self._parquet:
                batch.validate(full=True)  # its offsets are used as they lie in the file
            for key, value in self._keys.items():
                batch = batch.append_column(key, pa.repeat(value, len(batch)))
            yield from (batch.slice(first, n_rows) for first in range(0, len(batch), n_rows))

    def numeric(self) -> Positions:
        return np.flatnonzero(np.isin(self._columns.fields, [*self._scalars, *self._columns.vectors]))

    def empty(self) -> Positions:
        return np.flatnonzero([pa.types.is_null(self._types[field]) for field in self._columns.fields])

    def label_type(self, column: int) -> Any:
        return self._types[self._columns.fields[column]]

    def check_numeric(self, columns: Positions) -> None:
        for field in set(self._columns.fields[columns].tolist()) - set(self._columns.vectors):
            if not list_columns.is_number(kind := self._types[field]) and not pa.types.is_null(kind):
                name = self.name(self._columns.starts[field])
                what = (
                    "lists that are not numbers of one length"
                    if list_columns.is_list(kind)
                    else f"{kind} values, not numbers"
                )
                raise InputError(f"Column {name!r} holds {what}. Leave it out.")

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        fields, vectors = set(self._columns.fields[columns].tolist()), self._columns.vectors
        return np.result_type(
            "f4", *{vectors[at].dtype if at in vectors else list_columns.float_type(self._types[at]) for at in fields}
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
            return list_columns.as_matrix(values, vector, batch.schema.names[field], rows, repr(self._file))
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
