"""Parquet and Arrow (Feather) files, streamed through PyArrow."""

import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pcakit._base import InputError, Positions
from pcakit._sources import distinct
from pcakit._sources.stream import Chunk, StreamTable


def _is_number(kind: Any) -> bool:
    types = pa.types
    return any(test(kind) for test in (types.is_integer, types.is_floating, types.is_decimal, types.is_boolean))


class ArrowTable(StreamTable):
    def __init__(self, path: Path, name: str, parquet: bool = False) -> None:
        self._path, self._file, self._parquet = path, name, parquet
        self.description = "Parquet" if parquet else "Arrow"
        with self._opened() as reader:
            schema = reader.schema_arrow if parquet else reader.schema
            row_bytes = 8 * max(1, len(schema))
            self.n_rows = reader.metadata.num_rows if parquet else path.stat().st_size // row_bytes + 1
            index = [name for name in (schema.pandas_metadata or {}).get("index_columns", []) if name in schema.names]
            first = next(self._batches(reader, 1000), None) if self._has_lists_or_text(schema) else None
        self._types = schema.types
        # A column of equal-length lists, such as embeddings, is one variable for each entry.
        self._fields: list[tuple[int, int | None]] = []
        names = []
        for position, field in enumerate(schema):
            size = self._list_size(field.type, first and first.column(position))
            self._fields += [(position, entry) for entry in range(size)] or [(position, None)]
            names += [f"{field.name}_{entry}" for entry in range(size)] or [
                re.sub(r"^__index_level_0__$", "row", field.name)
            ]
        self.names, self.notes = distinct(names)
        self.n_columns = len(names)
        self._index = [i for i, (field, _) in enumerate(self._fields) if schema.names[field] in index]
        self._sizes = np.bincount([field for field, _ in self._fields], minlength=len(schema))
        self.id_column = self._index[0] if self._index else None
        if first is not None:
            self._note_numbers_in_text(first)

    @staticmethod
    def _has_lists_or_text(schema: Any) -> bool:
        return any(pa.types.is_nested(kind) or "string" in str(kind) for kind in schema.types)

    def _note_numbers_in_text(self, first: Any) -> None:
        from pcakit._formats.tables.spelling import is_mostly_numbers

        text = [
            i
            for i in range(self.n_columns)
            if str(self._type(i)).startswith(("string", "large_string")) and i not in self._index
        ]
        self.numbers_as_text = [i for i in text if is_mostly_numbers(self._label(first, i))]

    @staticmethod
    def _list_size(kind: Any, first_values: Any) -> int:
        if not (pa.types.is_nested(kind) and _is_number(getattr(kind, "value_type", pa.null())) and first_values):
            return 0
        return max(map(len, first_values[:50].drop_null()), default=0)

    def _type(self, column: int) -> Any:
        field, entry = self._fields[column]
        return self._types[field] if entry is None else self._types[field].value_type

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with self._path.open("rb") as raw:
                is_stream = raw.read(6) != b"ARROW1"
            with pa.OSFile(str(self._path)) as file:
                if self._parquet:
                    from pyarrow.parquet import ParquetFile

                    yield ParquetFile(file, buffer_size=1 << 16, pre_buffer=False)
                else:
                    yield pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
        except (pa.ArrowException, OSError) as error:
            if isinstance(error, PermissionError | MemoryError):
                raise
            cause = str(error).splitlines()[0]
            raise InputError(
                f"{self._file!r} is not a whole {self.description} file ({cause}). Save it again."
            ) from None

    def _batches(self, reader: Any, n_rows: int) -> Iterator[Any]:
        if self._parquet:
            yield from reader.iter_batches(n_rows)
            return
        stored = map(reader.get_batch, range(reader.num_record_batches)) if hasattr(reader, "get_batch") else reader
        for batch in stored:
            yield from (batch.slice(first, n_rows) for first in range(0, len(batch), n_rows))

    def numeric(self) -> Positions:
        return np.flatnonzero([_is_number(self._type(i)) and i not in self._index for i in range(self.n_columns)])

    def check_numeric(self, columns: Positions) -> None:
        for column in columns:
            if not _is_number(kind := self._type(column)) and not pa.types.is_null(kind):
                raise InputError(f"Column {self.name(column)!r} holds {kind} values, not numbers. Leave it out.")

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        narrow = all(self._type(column) in (pa.float32(), pa.float16()) for column in columns)
        return np.dtype(np.float32 if narrow else float)

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        self.check_numeric(variables)
        dtype, first_row = self.dtype(variables), 0
        by_field: dict[int, list[tuple[int, Any]]] = {}
        for at, column in enumerate(variables):
            by_field.setdefault(self._fields[column][0], []).append((at, self._fields[column][1]))
        with self._opened() as reader:
            for batch in self._batches(reader, max(64, size // (8 * self.n_columns))):
                numbers = np.empty((len(batch), len(variables)), dtype, order="F" if len(by_field) > 1 else "C")
                for field, wanted in by_field.items():
                    values = self._values(batch, field, dtype, first_row)
                    places, entries = zip(*wanted, strict=True)
                    if entries[0] is None:
                        numbers[:, places[0]] = values
                    else:
                        numbers[:, list(places)] = values.reshape(len(batch), -1)[:, list(entries)]
                yield Chunk(numbers, [self._label(batch, column) for column in labels])
                first_row += len(batch)

    def _values(self, batch: Any, field: int, dtype: np.dtype[Any], first_row: int) -> Any:
        values = batch.column(field)
        if pa.types.is_nested(values.type):
            lengths = values.value_lengths().fill_null(0).to_numpy()
            if len(odd := np.flatnonzero(lengths != self._sizes[field])):
                raise InputError(
                    f"{self._file!r}, row {first_row + odd[0]} (counting from 0), has {lengths[odd[0]]} numbers in "
                    f"{batch.schema.names[field]!r}, where others have {self._sizes[field]}. Drop that row."
                )
            values = values.flatten()
        if values.type != pa.from_numpy_dtype(dtype):
            values = values.cast(pa.from_numpy_dtype(dtype), safe=False)
        return values.to_numpy(zero_copy_only=False)

    def _label(self, batch: Any, column: int) -> Any:
        import polars as pl

        field, entry = self._fields[column]
        series = pl.Series(self.name(column), batch.column(field))
        return series if entry is None else series.cast(pl.List(series.dtype.inner)).list.get(entry, null_on_oob=True)  # type: ignore[attr-defined]


read_parquet = partial(ArrowTable, parquet=True)
