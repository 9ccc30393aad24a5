"""Tables that are read a chunk of rows at a time: streams, which run only from start to end, and stored arrays."""

from abc import abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import Any, TypeVar

import numpy as np

from pcakit._base import DEFAULT_MEMORY, ROWS, Array, Axis, Floats, InputError, Positions, tuning
from pcakit._base.memory import current_budget
from pcakit._blocks import Block
from pcakit._sources.array import ArraySource, ArrayTable
from pcakit._sources.base import (
    NO_COLUMNS,
    Loader,
    SliceableSource,
    Source,
    check_one_for_each_row,
    check_weights,
    load_shifted,
)
from pcakit._sources.disk import DiskArray, Spill, source_of
from pcakit._sources.parsed import Chunk, KeptChunks
from pcakit._sources.reservoir import Reservoir
from pcakit._sources.row_values import Collector, runs_of
from pcakit._sources.table import Head, MatrixTable, Part, Table, head_of, memory_for_head

Item = TypeVar("Item")
#: Parsing, the chunk in use and the one read ahead cost many times a chunk's size, so the memory holds this many.
CHUNKS_IN_MEMORY = 32
#: A stream's sample has so many rows. A wide one's has fewer, to stay within the cells, but never under the minimum.
_SAMPLED_ROWS, _SAMPLED_CELLS, _MIN_SAMPLED_ROWS = 1000, 2_000_000, 16


def chunk_bytes(memory: float) -> int:
    """The bytes of input to take at a time, within this much memory."""
    smallest, largest = tuning.CHUNK_BYTES
    return int(np.clip(min(memory, current_budget()) / CHUNKS_IN_MEMORY, smallest, largest))


def rows_per_chunk(n_columns: int, memory: float) -> int:
    """The rows of so many float64 columns that make a chunk, within this much memory."""
    return max(1, chunk_bytes(memory) // (8 * max(1, n_columns)))


def reservoir_for(n_columns: int) -> Reservoir:
    """An empty sample for a stream with so many columns."""
    return Reservoir(max(_MIN_SAMPLED_ROWS, min(_SAMPLED_ROWS, _SAMPLED_CELLS // n_columns)))


def read_ahead(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """Yields the same items, each fetched on another thread while the one before it is in use."""
    with closing(items), ThreadPoolExecutor(1, "pcakit-read") as pool:
        pending = pool.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = pool.submit(next, items, None)
            yield item


class StreamTable(Table):
    """A table that can be read only from start to end, though as often as need be. A subclass defines `chunks`."""

    labelled = True
    #: Whether its chunks' counters name the rows.
    is_numbered = False
    #: Whether its numbers are text, which takes far longer to parse than to keep.
    is_text = False
    #: Whether the fit's read is to keep its chunks, and the chunks that it kept.
    _keeps_chunks = False
    _kept_chunks: KeptChunks | None = None

    @abstractmethod
    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        """Yields all the rows of these columns in order, in chunks that each come from about `size` bytes of input."""

    def label_type(self, column: int) -> Any:
        """The type that the format declares for a column, or None if it declares none."""
        return None

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return np.dtype(float)

    def expect_rereading(self) -> None:
        self._keeps_chunks = self.is_text

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        source = StreamSource(self, columns, weights, memory)
        is_one_chunk = 8 * self.n_rows * self.n_columns <= chunk_bytes(memory)
        return source.stored() if is_one_chunk else source

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        return self._read_parts(columns, labels, memory, reads_ahead=True)

    def head(self, columns: Positions, labels: Positions, n_rows: int) -> Head:
        """Reads the first rows without fetching a chunk ahead, since that one would be wasted."""
        memory = memory_for_head(n_rows, self.n_columns)
        return head_of(self._read_parts(columns, labels, memory, reads_ahead=False), len(columns), n_rows)

    def chunks_for_fit(self, variables: Positions, weights: Positions, memory: float) -> Generator[Chunk, None, None]:
        """Yields chunks of the variables, and after them any column of weights.

        If the table expects to be read again, it keeps these chunks, with all its other columns as labels.
        """
        numeric = np.append(variables, weights)
        if not self._keeps_chunks and 8 * self.n_rows * len(numeric) <= chunk_bytes(memory):
            numbers = self.numbers_at_hand(numeric)
            if numbers is not None:
                yield Chunk(numbers, labels=[])
                return
        if not self._keeps_chunks or self._kept_with(numeric, NO_COLUMNS) is not None:
            yield from self._kept_or_new_chunks(numeric, NO_COLUMNS, memory)
            return
        labels = np.setdiff1d(np.arange(self.n_columns), variables, assume_unique=True)
        self._kept_chunks = KeptChunks(numeric, labels, tuning.PARSED_SHARE * memory)
        with closing(self.chunks(numeric, labels, chunk_bytes(memory))) as chunks:
            yield from self._kept_chunks.keeping(chunks)

    def counters(self, rows: Positions) -> list[int]:
        """The numbers that the file gives these rows, which ascend, such as those of their lines."""
        counters: list[int] = []
        first_row = 0
        with closing(self._kept_or_new_chunks(NO_COLUMNS, NO_COLUMNS, DEFAULT_MEMORY)) as chunks:
            while len(counters) < len(rows):
                chunk = next(chunks, None)
                if chunk is None or chunk.counter is None:
                    break
                end_row = first_row + len(chunk.counter)
                rows_in_chunk = rows[len(counters) : np.searchsorted(rows, end_row)]
                counters += chunk.counter.gather(rows_in_chunk - first_row).to_list()
                first_row = end_row
        return counters

    def _kept_with(self, variables: Positions, labels: Positions) -> KeptChunks | None:
        """The kept chunks, if they hold all of these columns."""
        if self._kept_chunks is not None and self._kept_chunks.holds(variables, labels):
            return self._kept_chunks
        return None

    def _kept_or_new_chunks(
        self, variables: Positions, labels: Positions, memory: float
    ) -> Generator[Chunk, None, None]:
        kept = self._kept_with(variables, labels)
        if kept is not None:
            return kept.chunks(variables, labels)
        return self.chunks(variables, labels, chunk_bytes(memory))

    def _read_parts(self, columns: Positions, labels: Positions, memory: float, *, reads_ahead: bool) -> Iterator[Part]:
        """Yields a part for each chunk. Any column of row names is read as one more label."""
        has_id_column = self.id_column is not None
        wanted = labels if self.id_column is None else np.append(labels, self.id_column)
        chunks = self._kept_or_new_chunks(columns, wanted, memory)
        if reads_ahead:
            chunks = read_ahead(chunks)
        first_row = 0
        with closing(chunks):
            for numbers, series, counter in chunks:
                row_names = None
                if has_id_column:
                    row_names = series[-1]
                elif self.is_numbered:
                    row_names = counter
                yield Part(
                    source=ArraySource(numbers, columns=None, weights=None),
                    first_row=first_row,
                    row_names=row_names,
                    labels=series[: len(labels)],
                )
                first_row += len(numbers)
        if first_row == 0:
            raise InputError("The file has a header and no rows of data. Check that it was saved whole.")


class ColumnarTable(StreamTable):
    """A stream with typed columns, as Arrow's are. Files that are read as one table must agree on these."""

    #: The name and the range of a pandas index that is stored as no more than that.
    counter: tuple[str, range] | None = None

    @abstractmethod
    def vectors(self) -> dict[str, Any]:
        """The shape of the vectors in each list column, by the column's name."""

    @abstractmethod
    def adopt(self, vectors: Mapping[str, Any]) -> None:
        """Takes the shapes that other files show, for any list column that holds only nulls here."""


class StreamSource(Source):
    """Some columns of a stream. It reads the table again for each pass, unless it has been told to keep the numbers."""

    on_disk = True
    is_stream = True
    load_cost = 5e-10

    def __init__(self, table: StreamTable, columns: Positions, weights: Floats | int | None, memory: float) -> None:
        self._table = table
        self._columns = columns
        self._weights = weights
        self._memory = memory
        self.n_rows = max(2, table.n_rows)
        self.n_columns = len(columns)
        self.dtype = table.dtype(columns)
        self._keeps_numbers = False
        self._stored: SliceableSource | None = None
        self._sample: Reservoir | None = None
        self._current_pass: Generator[tuple[int, ArraySource], None, None] | None = None

    @property
    def has_rows_at_hand(self) -> bool:
        return self._stored is not None

    def expect_many_passes(self) -> None:
        self._keeps_numbers = True

    def close(self) -> None:
        if self._current_pass is not None:
            self._current_pass.close()
        self._stored = None

    def stored(self) -> SliceableSource:
        if self._stored is None:
            self._keeps_numbers = True
            for _ in self._read_runs():
                pass
        assert self._stored is not None
        return self._stored

    def batches(self, axis: Axis, cells: int) -> Iterator[Sequence[Loader]]:
        if self._stored is not None or axis != ROWS:
            yield from self.stored().batches(axis, cells)
            return
        self._current_pass = self._read_runs()
        for first_row, run in self._current_pass:
            for batch in run.batches(ROWS, cells):
                yield [partial(load_shifted, load, first_row) for load in batch]

    def sample(self, n_rows: int) -> Block:
        if self._stored is not None:
            return self._stored.with_weights(None).sample(n_rows)
        assert self._sample is not None, "a stream has a sample only once it has been read"
        return ArraySource(self._sample.rows(), columns=None, weights=None).sample(n_rows)

    def _read_runs(self) -> Generator[tuple[int, ArraySource], None, None]:
        """Reads the table once, and yields each chunk as a source, with its first row.

        On the way it counts the rows, and keeps either all the numbers or a sample of them.
        """
        weight_columns = np.array([self._weights]) if isinstance(self._weights, int) else NO_COLUMNS
        room = tuning.PARSED_SHARE * self._memory
        spill = Spill(self.n_columns, self.dtype, room) if self._keeps_numbers else None
        column_weights = Collector(room)
        column_weights.add(np.zeros(0))
        sample = reservoir_for(self.n_columns)
        n_rows = 0
        with closing(read_ahead(self._table.chunks_for_fit(self._columns, weight_columns, self._memory))) as chunks:
            for numbers, _, _ in chunks:
                first_row = n_rows
                n_rows += len(numbers)
                weights = self._weights_of_chunk(numbers, first_row)
                lacks_weights = weights is not None and len(weights) < len(numbers)
                if not len(numbers) or lacks_weights:
                    continue  # read on, so that the error can give the number of rows
                numbers = numbers[:, : self.n_columns].astype(self.dtype, copy=False)
                if spill is None:
                    sample.add(numbers)
                    self._sample = sample
                else:
                    spill.add(numbers)
                    if weights is not None and len(weight_columns):
                        column_weights.add(weights)
                yield first_row, ArraySource(numbers, columns=None, weights=weights)
        check_one_for_each_row(self._weights, n_rows)
        self.n_rows = n_rows
        if spill is not None:
            stored = source_of(spill.array(), np.arange(self.n_columns), weights=None)
            all_weights = column_weights.whole() if isinstance(self._weights, int) else self._weights
            self._stored = stored.with_weights(all_weights)

    def _weights_of_chunk(self, numbers: Array, first_row: int) -> Floats | None:
        """The weights of a chunk's rows: from the column after its variables, or from the user's vector."""
        if self._weights is None:
            return None
        if isinstance(self._weights, int):
            return check_weights(numbers[:, self.n_columns].astype(float), first_row)
        return self._weights[first_row : first_row + len(numbers)]


class StoredTable(MatrixTable):
    """A dense array that may be larger than memory."""

    def __init__(self, array: Array | DiskArray) -> None:
        self.array = array
        self.n_rows, self.n_columns = array.shape

    def transposed(self) -> "StoredTable":
        return type(self)(self.array.T)

    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        return source_of(self.array, columns, weights)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        source = self.select(columns, None)
        for rows in runs_of(self.n_rows, rows_per_chunk(len(columns), memory)):
            values = source.load(ROWS, rows).values
            if source.dtype.kind != "f":
                values = values.astype(float)
            in_memory = ArrayTable(values).select(np.arange(len(columns)), None)
            row_names, series = self.annotations(labels, rows)
            yield Part(source=in_memory, first_row=rows.start, row_names=row_names, labels=series)
