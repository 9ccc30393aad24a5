"""Dask arrays and data frames. A pass is a graph: each part is folded where it lies, and the states merge in a tree."""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import dask
import numpy as np
import scipy.sparse as sp

from pcakit._blocks import Block, DenseBlock, SparseBlock
from pcakit._errors import InputError
from pcakit._sources import as_table
from pcakit._sources.array import check_real, check_two_dimensions
from pcakit._sources.base import (
    DEFAULT_MEMORY,
    NO_COLUMNS,
    Loader,
    MemoryTable,
    Part,
    SliceableSource,
    Source,
    State,
    moved,
)
from pcakit._sources.frame import FrameTable
from pcakit._threads import Workers
from pcakit._types import COLUMNS, ROWS, Axis, Floats, Positions, other

if TYPE_CHECKING:
    import polars as pl

_FAN_IN = 4
#: Bytes of chunks that one task may join into whole rows or columns. Beyond that, Dask rechunks them first.
_MOST_JOINED = 2.6e8
#: For the planner, until the first pass has counted the rows. A chunk's density is never known beforehand.
_GUESSED_ROWS, _GUESSED_DENSITY = 1_000_000, 0.05
#: Columns from which the plan depends on the number of rows, so that they are counted first.
_COUNTED_FROM = 4096
_delayed: Any = vars(dask)["delayed"]


def _compute(*tasks: Any) -> Any:
    with warnings.catch_warnings():
        # The vectors travel in the graph. Scattered ahead of it, they would be lost with a worker.
        warnings.filterwarnings("ignore", "Sending large graph")
        return vars(dask)["compute"](*tasks)


def _is_sparse(chunk: Any) -> bool:
    return hasattr(chunk, "nnz")


def joined(chunks: Sequence[Any], axis: Axis, sparse: bool) -> Any:
    """The chunks of one band, as whole lines of the kind that the collection declares."""
    if hasattr(chunks[0], "columns"):
        return chunks[0]
    if not sparse:
        if any(map(_is_sparse, chunks)):
            raise InputError("The Dask array has sparse chunks but a dense meta. Pass meta= where it is made.")
        concatenate = np.ma.concatenate if any(map(np.ma.isMaskedArray, chunks)) else np.concatenate
        return chunks[0] if len(chunks) == 1 else concatenate(chunks, other(axis))
    matrices = [own.tocsr() if _is_sparse(own) and not sp.issparse(own) else own for own in chunks]
    matrices = [own if sp.issparse(own) else sp.csr_array(own) for own in matrices]
    whole = matrices[0] if len(chunks) == 1 else (sp.hstack if axis == ROWS else sp.vstack)(matrices)
    return whole.tocsr() if axis == ROWS else whole.tocsc()


@dataclass(frozen=True)
class _Pass:
    """What every task of a pass needs. It is sent once."""

    axis: Axis
    sparse: bool
    cells: int
    start: Callable[[], Any]
    step: Callable[[Any, Loader], None]
    merge: Callable[[Any, Any], object]
    columns: Positions | None  # of a band of rows
    weights: Floats | int | None  # for bands of columns, or the position of a column of them


def _source_of(job: _Pass, chunks: Sequence[Any], weights: Floats | None, first: int) -> Source:
    table = as_table(joined(chunks, job.axis, job.sparse))
    columns = np.arange(table.n_columns) if job.columns is None else job.columns
    table.check_numeric(columns)
    assert isinstance(table, MemoryTable)
    if isinstance(job.weights, int):
        weights = table.weights_in(job.weights, first)
    return table.select(columns, job.weights if weights is None else weights)  # type: ignore[arg-type]


def _fold_band(job: _Pass, first: int, weights: Floats | None, *chunks: Any) -> tuple[Any, list[int]]:
    """On one of a worker's threads. Returns the state, and the band's number of lines."""
    source, state = _source_of(job, chunks, weights, first), job.start()
    with np.errstate(all="ignore"):
        for batch in source.batches(job.axis, job.cells):
            for load in batch:
                job.step(state, partial(moved, load, first))
    return state, [source.size(job.axis)]


def _merged(job: _Pass, *results: tuple[Any, list[int]]) -> tuple[Any, list[int]]:
    state = copy.deepcopy(results[0][0])  # Dask may run a task again, so its inputs must stay as they were
    with np.errstate(all="ignore"):
        for other_state, _ in results[1:]:
            job.merge(state, other_state)
    return state, [length for _, lengths in results for length in lengths]


class DaskTable(MemoryTable):
    """It is sent to the workers without its collection, for its names."""

    def __init__(self, collection: Any) -> None:
        self.collection, self._frame = collection, None
        self.lengths: list[int] | None = None  # of the bands of rows
        if hasattr(collection, "columns"):
            self._frame = FrameTable.wrap(collection._meta_nonempty)
            self.names, self.n_columns, self.labelled = self._frame.names, self._frame.n_columns, True
            self.notes = [note for note in self._frame.notes if note.startswith("Repeated")]
            return
        check_real(collection.dtype)
        check_two_dimensions(collection.shape)
        if np.isnan(collection.shape[1]):
            self.collection = collection.copy().compute_chunk_sizes()
        self.n_columns = self.collection.shape[1]
        if not np.isnan(self.collection.shape[0]):
            self.lengths = list(self.collection.chunks[0])

    def __getstate__(self) -> dict[str, Any]:
        return {"names": self.names, "n_columns": self.n_columns}

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return _GUESSED_ROWS if self.lengths is None else sum(self.lengths)

    @property
    def sparse(self) -> bool:
        return self._frame is None and _is_sparse(self.collection._meta)

    def count_rows(self) -> None:
        """It costs a pass where Dask does not know the sizes."""
        if self.lengths is None:
            first = self.collection.to_delayed() if self._frame else self.collection.to_delayed()[:, 0]
            self.lengths = list(_compute(*(chunk.shape[0] for chunk in first)))

    def array(self) -> Any:
        """With the sizes known."""
        self.count_rows()
        array = self.collection.copy()
        array._chunks = tuple(self.lengths or ()), array.chunks[1]
        return array

    def numeric(self) -> Positions:
        return super().numeric() if self._frame is None else self._frame.numeric()

    def check_numeric(self, columns: Positions) -> None:
        if self._frame is not None and len(labels := np.setdiff1d(columns, self.numeric())):
            raise InputError(f"Column {self.name(labels[0])!r} does not hold numbers. Convert it, or leave it out.")

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return np.dtype(self.collection.dtype) if self._frame is None else self._frame.dtype(columns)

    def select(self, columns: Positions, weights: Floats | int | None) -> "DaskSource":
        return DaskSource(self, columns, weights)

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        if len(columns) > _COUNTED_FROM:
            self.count_rows()
        if isinstance(weights, int) and self.n_columns <= self.n_rows:
            return self.select(columns, weights)
        if weights is not None:
            self.count_rows()
        return super().source(columns, weights, memory)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        self.count_rows()
        if self._frame is not None and self.index is None:
            (self.index,) = _compute(self.collection.index)
        return super().parts(columns, labels, memory)

    def label(self, column: int, rows: slice) -> "pl.Series":
        if self._frame is None:
            return super().label(column, rows)
        return FrameTable.wrap(*_compute(self.collection.iloc[:, [column]])).label(0, rows).alias(self.name(column))


class DaskSource(SliceableSource):
    on_disk = is_remote = True
    load_cost = 3e-10

    def __init__(self, table: DaskTable, columns: Positions, weights: Floats | int | None) -> None:
        self._table, self._columns, self.n_columns, self.dtype = table, columns, len(columns), table.dtype(columns)
        self._weight_column = weights if isinstance(weights, int) else None
        self.weights = None if isinstance(weights, int) else weights
        self.block_kind, self.density = (SparseBlock, _GUESSED_DENSITY) if table.sparse else (DenseBlock, 1.0)
        is_split = table.names is None and len(table.collection.chunks[1]) > 1
        self.axes = (COLUMNS,) if is_split and self.n_columns > self.n_rows else (ROWS,)

    def __getstate__(self) -> dict[str, Any]:
        return {"block_kind": self.block_kind}

    def __copy__(self) -> "DaskSource":
        source = DaskSource.__new__(DaskSource)
        vars(source).update(vars(self))
        return source

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return self._table.n_rows

    @property
    def is_stream(self) -> bool:  # type: ignore[override]
        return self._table.lengths is None

    def stored(self) -> SliceableSource:
        self._table.count_rows()
        if self._weight_column is not None:
            self.weights, self._weight_column = self._table.weights_in(self._weight_column), None
        return self

    @cached_property
    def _frame_bands(self) -> tuple[list[list[Any]], Positions, int | None]:
        """Of only the columns in use, which spares a Parquet file the others; and their new positions."""
        used = np.unique(np.append(self._columns, [] if self._weight_column is None else self._weight_column))
        parts = self._table.collection.iloc[:, used.astype(int).tolist()].to_delayed()
        weights = None if self._weight_column is None else int(np.searchsorted(used, self._weight_column))
        return [[part] for part in parts], np.searchsorted(used, self._columns), weights

    def _array(self) -> Any:
        """The chosen columns, with the sizes known."""
        table = self._table
        if table.names is None:
            whole = np.array_equal(self._columns, np.arange(table.n_columns))
            return table.array() if whole else table.array()[:, self._columns]
        table.count_rows()
        frame = table.collection.iloc[:, self._columns.tolist()].astype(np.promote_types(self.dtype, "f4"))
        return frame.to_dask_array(lengths=table.lengths)

    def _bands(self, axis: Axis) -> tuple[list[list[Any]], Sequence[int] | None, Positions | None, int | None]:
        """The chunks of each band, the bands' lengths, and where the variables and the weights lie in one."""
        table = self._table
        if axis == ROWS and table.names is not None:
            bands, columns, weights = self._frame_bands
            return bands, table.lengths, columns, weights if self._weight_column is not None else None
        array = table.collection if axis == ROWS else self._array()
        band = np.max(array.chunks[axis]) * array.shape[other(axis)] * array.dtype.itemsize * self.density
        if len(array.chunks[other(axis)]) > 1 and band > _MOST_JOINED:
            array = array.rechunk({axis: max(1, int(np.max(array.chunks[axis]) * _MOST_JOINED / 2 / band))})
        grid, lengths = array.to_delayed(), table.lengths if array is table.collection else array.chunks[axis]
        if axis == ROWS:
            return grid.tolist(), lengths, self._columns, self._weight_column
        return grid.T.tolist(), array.chunks[axis], None, None

    def fold(
        self,
        axis: Axis,
        cells: int,
        workers: Workers,
        lanes: int,
        start: Callable[[], State],
        step: Callable[[State, Loader], None],
        merge: Callable[[State, State], object],
    ) -> State:
        if axis == COLUMNS:
            self.stored()
        bands, lengths, columns, weight_column = self._bands(axis)
        shared = weight_column if axis == ROWS else self.weights
        job = _Pass(axis, self._table.sparse, cells, start, step, merge, columns, shared)
        sent = _delayed(job, traverse=False)
        firsts = np.r_[0, np.cumsum(lengths or [0] * len(bands))].tolist()
        tasks = [
            _delayed(_fold_band)(sent, first, self._weights_in(axis, first, last), *band)
            for band, first, last in zip(bands, firsts, firsts[1:], strict=False)
        ]
        while len(tasks) > 1:
            tasks = [_delayed(_merged)(sent, *tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)]
        try:
            ((state, counted),) = _compute(*tasks)
        except InputError:
            if lengths is not None:
                raise
            self._table.count_rows()  # so that the error can name the row
            return self.fold(axis, cells, workers, lanes, start, step, merge)
        if lengths is None:
            self._table.lengths = counted
        elif list(lengths) != counted:
            raise InputError(
                "The Dask collection's chunks do not have the sizes that it declares, or that they had in the last "
                "pass. Call compute_chunk_sizes() on an array, or persist() data that change."
            )
        return copy.deepcopy(state)  # type: ignore[no-any-return]  # what arrives may be read-only

    def _weights_in(self, axis: Axis, first: int, last: int) -> Floats | None:
        return self.weights[first:last] if axis == ROWS and self.weights is not None else None

    def load(self, axis: Axis, lines: slice) -> Block:
        """To the client, for a result that is itself the data."""
        array = self._array()
        (part,) = _compute(array[lines] if axis == ROWS else array[:, lines])
        table = as_table(joined([part], axis, self._table.sparse))
        assert isinstance(table, MemoryTable)
        source = table.select(np.arange(table.n_columns), self.weights_of(axis, lines))
        return replace(source.load(axis, slice(0, source.size(axis))), start=lines.start)


def mapped_rows(table: DaskTable, function: Callable[[Any], Any], names: Sequence[str], dtype: Any) -> Any:
    """A lazy collection of what `function` gives for each band of rows: a column for each name."""
    collection = table.collection
    if table.names is not None:
        import pandas as pd

        meta = pd.DataFrame(np.zeros((0, len(names)), dtype), collection._meta.index, list(names))
        return collection.map_partitions(_Call(function, dtype, False), meta=meta)
    import dask.array as da

    blockwise: Any = da.blockwise
    call = _Call(function, dtype, table.sparse)
    return blockwise(
        call, "ik", collection, "ij", new_axes={"k": len(names)}, meta=np.zeros((0, 0), dtype), align_arrays=False
    )


@dataclass(frozen=True)
class _Call:
    function: Callable[[Any], Any]
    dtype: Any
    sparse: bool

    def __call__(self, chunks: Any) -> Any:
        rows = joined(chunks, ROWS, self.sparse) if isinstance(chunks, list) else chunks
        return self.function(rows).astype(self.dtype)
