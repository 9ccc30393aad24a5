"""Passes over a Dask collection. Each is a graph: a band is folded where it lies, and the states merge in a tree."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import COLUMNS, ROWS, Axis, Floats, InputError, Positions, Workers, other, tuning
from pcakit._blocks import Block, SparseBlock
from pcakit._sources import as_table
from pcakit._sources.base import Loader, SliceableSource, State
from pcakit._sources.dask_bands import BandedTable, compute, delayed
from pcakit._sources.dask_tasks import Pass, fold_band, joined, merged, numbers_of
from pcakit._sources.disk import READING_COST
from pcakit._sources.table import MemoryTable

#: So many states are merged by one task.
_FAN_IN = 4
#: For the planner, since a sparse chunk's density is never known beforehand.
_GUESSED_DENSITY = 0.05


class _Bands(NamedTuple):
    """A collection cut into runs of whole rows or whole columns."""

    chunks: list[list[Any]]  # of each band
    lengths: Sequence[int] | None  # the lines in each band, if they are known
    columns: Positions | None  # where the variables lie in a band of rows
    weight_column: int | None  # where the weights lie in a band of rows


class DaskSource(SliceableSource):
    """Some columns of a Dask collection, weighted by a vector or by the column at a position."""

    on_disk = True
    is_remote = True
    load_cost = READING_COST

    def __init__(self, table: BandedTable, columns: Positions, weights: Floats | int | None) -> None:
        self._table = table
        self._columns = columns
        self.n_columns = len(columns)
        self.dtype = table.dtype(columns)
        self._weight_column = weights if isinstance(weights, int) else None
        self.weights = None if isinstance(weights, int) else weights
        if table.is_sparse:
            self.block_kind = SparseBlock
            self.density = _GUESSED_DENSITY
        has_column_chunks = not table.is_frame and len(table.collection.chunks[1]) > 1
        self.axes = (COLUMNS,) if has_column_chunks and self.n_columns > self.n_rows else (ROWS,)

    def __getstate__(self) -> dict[str, Any]:
        """Leaves the data behind when a step that refers to the source is sent to the workers."""
        return {"block_kind": self.block_kind}

    def __copy__(self) -> "DaskSource":
        """Copies every attribute, which the default would not, since it goes through `__getstate__`."""
        source = DaskSource.__new__(DaskSource)
        vars(source).update(vars(self))
        return source

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return self._table.n_rows

    @property
    def is_stream(self) -> bool:  # type: ignore[override]
        return self._table.band_lengths is None

    def stored(self) -> SliceableSource:
        """Counts the rows and fetches any column of weights, after which this source can load any lines."""
        self._table.count_rows(self._columns)
        if self._weight_column is not None:
            self.weights = self._table.weights_in(self._weight_column)
            self._weight_column = None
        return self

    def load(self, axis: Axis, lines: slice) -> Block:
        """Fetches these lines to the client, for a result that is itself the data."""
        array = self._array()
        (cells,) = compute(array[lines] if axis == ROWS else array[:, lines])
        table = as_table(joined([cells], axis, is_sparse=self._table.is_sparse))
        assert isinstance(table, MemoryTable)
        source = table.select(np.arange(table.n_columns), self.weights_of(axis, lines))
        block = source.load(axis, slice(0, source.size(axis)))
        return replace(block, start=lines.start)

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
        if axis == COLUMNS or self.n_rows < self.n_columns:  # vectors will have an entry for each row
            self.stored()
        bands = self._row_bands() if axis == ROWS else self._column_bands()
        this_pass = Pass(
            axis=axis,
            is_sparse=self._table.is_sparse,
            cells=cells,
            start=start,
            step=step,
            merge=merge,
            columns=bands.columns,
            weights=bands.weight_column if axis == ROWS else self.weights,
        )
        graph = self._graph_of(this_pass, bands)
        try:
            ((state, counted_lengths),) = compute(graph)
        except InputError:
            if bands.lengths is not None:
                raise
            self._table.count_rows(self._columns)  # so that the error can name the row
            return self.fold(axis, cells, workers, lanes, start, step, merge)
        if bands.lengths is None:
            self._table.band_lengths = counted_lengths
        elif list(bands.lengths) != counted_lengths:
            raise InputError(
                "The Dask collection's chunks do not have the sizes that it declares, or that they had in the last "
                "pass. Call compute_chunk_sizes() on an array, or persist() data that change."
            )
        return copy.deepcopy(state)  # type: ignore[no-any-return]  # what arrives may be read-only

    def _graph_of(self, this_pass: Pass, bands: _Bands) -> Any:
        """The task at the root of a pass, which gives the merged state and the length of each band."""
        sent_pass = delayed(this_pass, traverse=False)
        lengths = bands.lengths if bands.lengths else [0] * len(bands.chunks)
        bounds = np.r_[0, np.cumsum(lengths)].tolist()
        tasks = []
        for chunks, (first, end) in zip(bands.chunks, pairwise(bounds), strict=True):
            weights = self.weights_of(ROWS, slice(first, end)) if this_pass.axis == ROWS else None
            tasks.append(delayed(fold_band)(sent_pass, first, weights, *chunks))
        while len(tasks) > 1:
            groups = [tasks[first : first + _FAN_IN] for first in range(0, len(tasks), _FAN_IN)]
            tasks = [delayed(merged)(sent_pass, *group) for group in groups]
        return tasks[0]

    def _row_bands(self) -> _Bands:
        table = self._table
        if table.is_frame:
            return self._partition_bands()
        array = self._with_small_bands(table.collection, ROWS)
        return _Bands(
            chunks=array.to_delayed().tolist(),
            lengths=table.band_lengths if array is table.collection else array.chunks[ROWS],
            columns=self._columns,
            weight_column=self._weight_column,
        )

    def _partition_bands(self) -> _Bands:
        """A frame's bands of rows, which are its partitions."""
        wanted = self._columns
        if self._weight_column is not None:
            wanted = np.append(wanted, self._weight_column)
        partitions, positions = self._table.partitions(wanted.astype(np.intp))
        return _Bands(
            chunks=[[partition] for partition in partitions],
            lengths=self._table.band_lengths,
            columns=positions[: self.n_columns],
            weight_column=None if self._weight_column is None else int(positions[-1]),
        )

    def _column_bands(self) -> _Bands:
        array = self._with_small_bands(self._array(), COLUMNS)
        chunks = array.to_delayed().T.tolist()
        return _Bands(chunks=chunks, lengths=array.chunks[COLUMNS], columns=None, weight_column=None)

    def _with_small_bands(self, array: Any, axis: Axis) -> Any:
        """The array, in thinner chunks if joining a band's chunks would take too much of a worker's memory."""
        band_lines = np.max(array.chunks[axis])
        band_bytes = band_lines * array.shape[other(axis)] * array.dtype.itemsize * self.density
        if len(array.chunks[other(axis)]) > 1 and band_bytes > tuning.JOINED_BYTES:
            return array.rechunk({axis: max(1, int(band_lines * tuning.JOINED_BYTES / 2 / band_bytes))})
        return array

    def _array(self) -> Any:
        """The chosen columns as a Dask array whose sizes are known."""
        table = self._table
        if not table.is_frame:
            takes_all = np.array_equal(self._columns, np.arange(table.n_columns))
            return table.sized_array() if takes_all else table.sized_array()[:, self._columns]
        table.count_rows(self._columns)
        assert table.band_lengths is not None
        import dask.array as da

        dtype = np.promote_types(self.dtype, np.float32)
        partitions, positions = table.partitions(self._columns)
        bands = []
        for partition, length in zip(partitions, table.band_lengths, strict=True):
            numbers = delayed(numbers_of)(partition, positions, dtype)
            bands.append(vars(da)["from_delayed"](numbers, (length, self.n_columns), dtype))
        return vars(da)["concatenate"](bands)
