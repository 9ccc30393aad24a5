"""Parquet and Arrow (Feather) files, streamed through PyArrow.

A *field* is a column of the file. A field of vectors gives the table a column for each entry.
"""

from collections.abc import Generator, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from pcakit._base import Array, InputError, NoRowsError, Positions, check_fits_in_memory
from pcakit._base.files import Stamp, reporting_damage
from pcakit._base.fork import check_polars_runs
from pcakit._base.silence import silenced
from pcakit._sources import list_columns
from pcakit._sources.frame import mostly_numbers
from pcakit._sources.parsed import Chunk
from pcakit._sources.stream import ColumnarTable
from pcakit._sources.table import is_index_name

#: A field of lists must show a first vector within so many rows.
_SEARCHED_ROWS = 100_000
#: So many values of a field of text show whether it is mostly numbers.
_JUDGED_VALUES = 200
#: About the memory that the table takes for each of its columns.
_COLUMN_BYTES = 200
#: Each of Arrow's threads keeps memory of its own, which a small budget has no room for. So smaller batches get none.
_THREADED_CELLS = 1 << 19


class ArrowTable(ColumnarTable):
    """A Parquet or Arrow file. `keys` are labels that all its rows share, as Arrow scalars."""

    def __init__(self, path: Path, name: str, parquet: bool = False, keys: Mapping[str, Any] = {}) -> None:
        self._path = path.absolute()
        self._file = name
        self._is_parquet = parquet
        self._stamp = Stamp(path, name)
        self._keys: dict[str, Any] = {}  # until the file's own fields have been looked at
        self.description = "Parquet" if parquet else "Arrow"

        with self._opened() as reader:
            schema = reader.schema_arrow if parquet else reader.schema
            self._index_fields, self.counter = list_columns.pandas_index(schema)
            if parquet:
                self.n_rows = reader.metadata.num_rows
            else:  # a guess, since Arrow states no count
                self.n_rows = path.stat().st_size // (8 * max(1, len(schema))) + 1
            samples = self._first_values(reader, schema)
            vectors = {field: vector for field, values in samples.items() if (vector := list_columns.vector_in(values))}
            names = ["row" if is_index_name(field_name) else field_name for field_name in schema.names]
            n_entries = sum(vector.length for vector in vectors.values())
            check_fits_in_memory(_COLUMN_BYTES * n_entries, f"A row of {name!r}")
        self._settle_counter()
        if parquet and self.n_rows <= 0:
            raise NoRowsError(f"{name!r} has no rows of data. Check that it was saved whole.")

        self._keys = {key: value for key, value in keys.items() if key not in names}
        self._field_names = [*names, *self._keys]
        self._field_types = [*schema.types, *(value.type for value in self._keys.values())]
        self._sort_fields(schema.types, samples)
        self._lay_out(vectors)

    def _settle_counter(self) -> None:
        """Settles whether a pandas index that is stored as a range names the rows. The default one does not."""
        self.is_numbered = False
        if self.counter is None:
            return
        name, numbers = self.counter
        is_default = name == "row" and numbers == range(len(numbers))
        if not is_default and not self._is_parquet:
            with self._opened() as reader:
                self.n_rows = sum(map(len, self._batches(reader, 1 << 30)))
        if len(numbers) == self.n_rows:
            self.is_numbered = not is_default
        else:  # a library that takes some of a table's rows leaves the range of them all in the schema
            self.counter = None

    def _sort_fields(self, types: list[Any], samples: dict[int, Any]) -> None:
        """Finds the fields of numbers, those of text that is mostly numbers, and those that have shown only nulls."""
        self._number_fields = [
            field
            for field, field_type in enumerate(types)
            if list_columns.is_number(field_type) and field not in self._index_fields
        ]
        self._null_fields = {field for field, field_type in enumerate(types) if pa.types.is_null(field_type)}
        self._number_like_fields = []
        for field, values in samples.items():
            if values.null_count == len(values):
                self._null_fields.add(field)
            is_text = not list_columns.is_list(values.type) and field not in self._index_fields
            if is_text and mostly_numbers(values[:_JUDGED_VALUES].drop_null().to_pylist()):
                self._number_like_fields.append(field)

    def _lay_out(self, vectors: dict[int, list_columns.Vector]) -> None:
        """Sets the table's columns, given the fields that hold vectors."""
        columns = list_columns.Expansion(self._field_names, vectors)
        self._columns = columns
        self.names = columns.names
        self.notes = columns.notes
        self.groups = columns.groups
        self.n_columns = len(columns.names)
        self.numbers_as_text = columns.starts[self._number_like_fields].tolist()
        self.id_column = int(columns.starts[self._index_fields[0]]) if self._index_fields else None

    def vectors(self) -> dict[str, list_columns.Vector]:
        return {self._field_names[field]: vector for field, vector in self._columns.vectors.items()}

    def adopt(self, vectors: Mapping[str, list_columns.Vector]) -> None:
        names = self._field_names
        adopted = {field: vectors[names[field]] for field in self._null_fields if names[field] in vectors}
        if adopted:
            self._lay_out(adopted | self._columns.vectors)

    def _first_values(self, reader: Any, schema: Any) -> dict[int, Any]:
        """The first batch of each field of text, and the first that is not all null of each field of lists."""
        wanted = {
            field
            for field, field_type in enumerate(schema.types)
            if list_columns.is_list(field_type) or "string" in str(field_type)
        }
        if not wanted:
            return {}
        # Parquet takes a name for the start of a path, so only plain names can choose its columns.
        names_are_plain = len(set(schema.names)) == len(schema) and not any("." in name for name in schema.names)
        names = None
        if self._is_parquet and names_are_plain:
            names = [schema.names[field] for field in wanted]

        samples: dict[int, Any] = {}
        for n_earlier, batch in enumerate(self._batches(reader, list_columns.SAMPLED_ROWS, names)):
            for field in wanted:
                samples[field] = batch.column(schema.names[field] if names else field)
            lists = (field for field in wanted if list_columns.is_list(samples[field].type))
            wanted = {field for field in lists if samples[field].null_count == len(batch)}
            if not wanted or n_earlier * list_columns.SAMPLED_ROWS > _SEARCHED_ROWS:
                break
        return samples

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        """Opens the file with whichever of PyArrow's readers suits it."""
        with (
            self._stamp.unchanged(),
            reporting_damage(self._file, self.description),
            pa.OSFile(str(self._path)) as file,
        ):
            signature = file.read_at(6, 0)
            file.seek(0)
            if self._is_parquet:
                from pyarrow.parquet import ParquetFile

                yield ParquetFile(file, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True)
            elif signature.startswith(b"FEA1"):
                from pyarrow.feather import read_table

                with silenced():  # that this version of the format is old
                    yield read_table(file, memory_map=False).to_reader()
            elif signature == b"ARROW1":
                yield pa.ipc.open_file(file)
            else:
                yield pa.ipc.open_stream(file)

    def _batches(self, reader: Any, n_rows: int, names: list[str] | None = None) -> Iterator[Any]:
        """Yields batches of up to `n_rows` rows, with the keys as further fields. `names` choose a Parquet's fields."""
        if self._is_parquet:
            is_large = n_rows * reader.metadata.num_columns > _THREADED_CELLS
            stored = reader.iter_batches(n_rows, columns=names, use_threads=is_large)
        elif hasattr(reader, "get_batch"):
            stored = map(reader.get_batch, range(reader.num_record_batches))
        else:
            stored = reader
        for batch in stored:
            if not self._is_parquet:
                batch.validate(full=True)  # its offsets are used as they lie in the file
            for key, value in self._keys.items():
                batch = batch.append_column(key, pa.repeat(value, len(batch)))
            for first in range(0, len(batch), n_rows):
                yield batch.slice(first, n_rows)

    def numeric(self) -> Positions:
        return np.flatnonzero(np.isin(self._columns.fields, [*self._number_fields, *self._columns.vectors]))

    def empty_columns(self) -> Positions:
        return np.flatnonzero([pa.types.is_null(self._field_types[field]) for field in self._columns.fields])

    def label_type(self, column: int) -> Any:
        return self._field_types[self._columns.fields[column]]

    def _fields_of(self, columns: Positions) -> set[int]:
        return set(self._columns.fields[columns].tolist())

    def check_numeric(self, columns: Positions) -> None:
        for field in self._fields_of(columns) - set(self._columns.vectors):
            field_type = self._field_types[field]
            if list_columns.is_number(field_type) or pa.types.is_null(field_type):
                continue
            name = self.name(self._columns.starts[field])
            if list_columns.is_list(field_type):
                raise InputError(f"Column {name!r} holds lists that are not numbers of one length. Leave it out.")
            raise InputError(f"Column {name!r} holds {field_type} values, not numbers. Leave it out.")

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        vectors = self._columns.vectors
        dtypes = {
            vectors[field].dtype if field in vectors else list_columns.float_type(self._field_types[field])
            for field in self._fields_of(columns)
        }
        return np.result_type(np.float32, *dtypes)

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        self.check_numeric(variables)
        dtype = self.dtype(variables)
        by_field = list(self._columns.by_field(variables))
        if len(labels):
            check_polars_runs(self._file)
        rows = range(0)
        with self._opened() as reader:
            for batch in self._batches(reader, max(64, size // (8 * self.n_columns))):
                rows = range(rows.stop, rows.stop + len(batch))
                numbers = np.empty((len(batch), len(variables)), dtype, order="F" if len(by_field) > 1 else "C")
                for field, places, entries in by_field:
                    numbers[:, places] = self._values(batch, field, dtype, rows)[:, entries]
                series = [self._label(batch, column, rows) for column in labels]
                yield Chunk(numbers, series, self._row_numbers(rows))
            if self._is_parquet and rows.stop != self.n_rows:
                raise ValueError(f"it has {rows.stop:,} of its {self.n_rows:,} rows")

    def _row_numbers(self, rows: range) -> Any:
        """The numbers that name these rows, as a Polars series, or None unless the table is numbered."""
        if not self.is_numbered:
            return None
        import polars as pl

        name, numbers = ("row", range(0)) if self.counter is None else self.counter
        return pl.Series(name, numbers.start + numbers.step * np.arange(rows.start, rows.stop))

    def _values(self, batch: Any, field: int, dtype: np.dtype[Any], rows: range) -> Array:
        """One field's numbers in a batch that holds these `rows`, as an array of rows × entries."""
        values = batch.column(field)
        if vector := self._columns.vectors.get(field):
            return list_columns.as_matrix(values, vector, batch.schema.names[field], rows, repr(self._file))
        wanted_type = pa.from_numpy_dtype(dtype)
        if values.type != wanted_type:
            values = values.cast(wanted_type, safe=False)
        return np.asarray(values.to_numpy(zero_copy_only=False)[:, None])

    def _label(self, batch: Any, column: int, rows: range) -> Any:
        """One column of a batch that holds these `rows`, as a Polars series."""
        import polars as pl

        from pcakit._sources.date_text import needs_text

        field = int(self._columns.fields[column])
        if field in self._columns.vectors:
            entry = column - self._columns.starts[field]
            values = self._values(batch, field, np.dtype(float), rows)[:, entry]
            return pl.Series(self.name(column), values.astype(float), nan_to_null=True)
        batch.column(field).validate(full=True)
        if needs_text(batch.column(field).type):
            return pl.Series(self.name(column), batch.column(field).to_pandas().astype("string"))
        return pl.Series(self.name(column), batch.column(field))
