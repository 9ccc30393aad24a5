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
    moved,
)
from pcakit._sources.disk import DiskArray, Spill, source_of
from pcakit._sources.parsed import Chunk, KeptChunks
from pcakit._sources.reservoir import Reservoir
from pcakit._sources.row_values import Collector
from pcakit._sources.table import MatrixTable, Part, Table

Item = TypeVar("Item")
_SAMPLED_ROWS, _SAMPLED_CELLS = 1000, 2_000_000


def chunk_bytes(memory: float) -> int:
    """Of input to take at a time. Parsing, the chunk in use and the one read ahead cost many times this."""
    return int(np.clip(min(memory, current_budget()) / 32, *tuning.CHUNK_BYTES))


def read_ahead(items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """The same items, each fetched while the one before it is in use."""
    with closing(items), ThreadPoolExecutor(1, "pcakit-read") as pool:
        pending = pool.submit(next, items, None)
        while (item := pending.result()) is not None:
            pending = pool.submit(next, items, None)
            yield item


class StreamTable(Table):
    labelled = True
    #: Whether its chunks' counters name the rows.
    is_numbered = False
    #: Whether its numbers are text, which takes far longer to parse than to keep.
    is_text = False
    _keeps = False
    _kept: KeptChunks | None = None

    @abstractmethod
    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        """Runs of rows, each from about `size` bytes of input."""

    def expect_rereading(self) -> None:
        self._keeps = self.is_text

    def _chunks(self, variables: Positions, labels: Positions, memory: float) -> Generator[Chunk, None, None]:
        if self._kept is not None and self._kept.holds(variables, labels):
            return self._kept.chunks(variables, labels)
        return self.chunks(variables, labels, chunk_bytes(memory))

    def chunks_for_fit(self, variables: Positions, weights: Positions, memory: float) -> Generator[Chunk, None, None]:
        """The variables, and then any column of weights. All the other columns are kept too, if they are wanted."""
        numeric = np.append(variables, weights)
        is_one_chunk = not self._keeps and 8 * self.n_rows * len(numeric) <= chunk_bytes(memory)
        if is_one_chunk and (numbers := self.numbers_at_hand(numeric)) is not None:
            yield Chunk(numbers, [], None)
            return
        if not self._keeps or (self._kept is not None and self._kept.holds(numeric, NO_COLUMNS)):
            yield from self._chunks(numeric, NO_COLUMNS, memory)
            return
        labels = np.setdiff1d(np.arange(self.n_columns), variables, assume_unique=True)
        self._kept = KeptChunks(numeric, labels, tuning.PARSED_SHARE * memory)
        with closing(self.chunks(numeric, labels, chunk_bytes(memory))) as chunks:
            yield from self._kept.keeping(chunks)

    def counters(self, rows: Positions) -> list[int]:
        """Those of these rows, which ascend."""
        found, first = list[int](), 0
        with closing(self._chunks(NO_COLUMNS, NO_COLUMNS, DEFAULT_MEMORY)) as chunks:
            while len(found) < len(rows) and (chunk := next(chunks, None)) and chunk.counter is not None:
                own = rows[len(found) : np.searchsorted(rows, first + len(chunk.counter))]
                found, first = found + chunk.counter.gather(own - first).to_list(), first + len(chunk.counter)
        return found

    def label_type(self, column: int) -> Any:
        """Where the format declares one."""
        return None

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return np.dtype(float)

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        source = StreamSource(self, columns, weights, memory)
        return source.stored() if self.n_rows * self.n_columns * 8 <= chunk_bytes(memory) else source

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        return self._parts(columns, labels, memory, reads_ahead=True)

    def _first_parts(self, columns: Positions, labels: Positions, memory: float) -> Iterator[Part]:
        return self._parts(columns, labels, memory, reads_ahead=False)

    def _parts(self, columns: Positions, labels: Positions, memory: float, reads_ahead: bool) -> Iterator[Part]:
        named = self.id_column is not None
        wanted = np.append(labels, self.id_column) if self.id_column is not None else labels
        first_row = 0
        runs = self._chunks(columns, wanted, memory)
        with closing(read_ahead(runs) if reads_ahead else runs) as chunks:
            for numbers, series, counter in chunks:
                row_names = series[-1] if named else counter if self.is_numbered else None
                yield Part(ArraySource(numbers, None, None), first_row, row_names, series[: len(labels)])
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
    """Reads its table again for each pass, unless it has been told to keep the numbers."""

    on_disk = is_stream = True
    load_cost = 5e-10

    def __init__(self, table: StreamTable, columns: Positions, weights: Floats | int | None, memory: float) -> None:
        self._table, self._columns, self._weights, self._memory = table, columns, weights, memory
        self.n_rows, self.n_columns, self.dtype = max(2, table.n_rows), len(columns), table.dtype(columns)
        self._keep = False
        self._stored: SliceableSource | None = None
        self._sample: Reservoir | None = None
        self._reading: Generator[tuple[int, ArraySource], None, None] | None = None

    @property
    def has_rows_at_hand(self) -> bool:
        return self._stored is not None

    def expect_many_passes(self) -> None:
        self._keep = True

    def close(self) -> None:
        if self._reading is not None:
            self._reading.close()
        self._stored = None

    def stored(self) -> SliceableSource:
        if self._stored is None:
            self._keep = True
            for _ in self._runs():
                pass
        assert self._stored is not None
        return self._stored

    def batches(self, axis: Axis, cells: int) -> Iterator[Sequence[Loader]]:
        if self._stored is not None or axis != ROWS:
            yield from self.stored().batches(axis, cells)
            return
        self._reading = self._runs()
        for first_row, run in self._reading:
            for batch in run.batches(ROWS, cells):
                yield [partial(moved, load, first_row) for load in batch]

    def sample(self, n_rows: int) -> Block:
        if self._stored is not None:
            return self._stored.with_weights(None).sample(n_rows)
        assert self._sample is not None, "a stream has a sample only once it has been read"
        return ArraySource(self._sample.rows(), None, None).sample(n_rows)

    def _runs(self) -> Generator[tuple[int, ArraySource], None, None]:
        given, d = self._weights, self.n_columns
        beside = np.array([given]) if isinstance(given, int) else NO_COLUMNS
        spill = Spill(d, self.dtype, tuning.PARSED_SHARE * self._memory) if self._keep else None
        n_rows, kept_weights = 0, Collector(tuning.PARSED_SHARE * self._memory)
        kept_weights.add(np.zeros(0))
        sample = Reservoir(max(16, min(_SAMPLED_ROWS, _SAMPLED_CELLS // d)))
        with closing(read_ahead(self._table.chunks_for_fit(self._columns, beside, self._memory))) as chunks:
            for numbers, *_ in chunks:
                first_row, n_rows = n_rows, n_rows + len(numbers)
                weights: Floats | None
                if isinstance(given, int):
                    weights = check_weights(numbers[:, d].astype(float), first_row)
                else:
                    weights = None if given is None else given[first_row:n_rows]
                if not len(numbers) or (weights is not None and len(weights) < len(numbers)):
                    continue  # read on, so that the error can give the number of rows
                numbers = numbers[:, :d].astype(self.dtype, copy=False)
                if spill is None:
                    sample.add(numbers)
                    self._sample = sample
                else:
                    spill.add(numbers)
                    if weights is not None and isinstance(given, int):
                        kept_weights.add(weights)
                yield first_row, ArraySource(numbers, None, weights)
        check_one_for_each_row(given, n_rows)
        self.n_rows = n_rows
        if spill is not None:
            stored = source_of(spill.array(), np.arange(d), None)
            self._stored = stored.with_weights(kept_weights.whole() if isinstance(given, int) else given)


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
        source, step = self.select(columns, None), max(1, chunk_bytes(memory) // (8 * max(1, len(columns))))
        for first in range(0, max(1, self.n_rows), step):
            rows = slice(first, min(first + step, self.n_rows))
            values = source.load(ROWS, rows).values
            values = values if source.dtype.kind == "f" else values.astype(float)
            yield Part(ArrayTable(values).select(np.arange(len(columns)), None), first, *self.annotations(labels, rows))
