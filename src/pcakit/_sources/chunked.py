"""Arrays that stay in their own store, as h5py's and Zarr's do, and are sliced a block at a time."""

import math
from typing import Any

import numpy as np

from pcakit._base import ROWS, Array, Axis, Floats, Positions, tuning
from pcakit._blocks import DenseBlock
from pcakit._findings import note
from pcakit._sources.array import check_real, check_two_dimensions
from pcakit._sources.base import SliceableSource, as_floats
from pcakit._sources.disk import DECODING_COST, DiskArray, Spill
from pcakit._sources.encoding import encoding_of, has_fill_value_as_gap
from pcakit._sources.hdf5_filters import load_plugins, naming_absent_filters
from pcakit._sources.stream import StoredTable

#: A block may grow to this many times the size that was asked for, so as to hold whole chunks.
_MAX_BLOCK_GROWTH = 8


def is_chunked(data: Any) -> bool:
    """Whether the data are an object of h5py or of Zarr."""
    return any(base.__module__.startswith(("h5py.", "zarr.")) for base in type(data).__mro__)


class ChunkedArray:
    """An h5py dataset or a Zarr array. Every read of one goes through here, so none can miss its encoding."""

    def __init__(self, store: Any) -> None:
        self._store = store
        self.shape = store.shape
        #: The shape of a chunk, or None if the array lies in one piece.
        self.chunks = store.chunks
        #: The number of cells in a row.
        self.length = math.prod(store.shape[1:])
        self.encoding = encoding_of(store)
        self.dtype = np.dtype(store.dtype) if self.encoding is None else self.encoding.decoded
        self.is_hdf5 = hasattr(store, "id")
        if self.is_hdf5 and self.chunks is not None:
            load_plugins()

    @property
    def rows_per_chunk(self) -> int:
        return int(self.chunks[0]) if self.chunks else 1

    def __getitem__(self, cells: slice | tuple[slice, slice]) -> Array:
        values = self._undecoded(cells)
        return values if self.encoding is None else self.encoding.decode(values)

    def _undecoded(self, cells: slice | tuple[slice, slice]) -> Array:
        if not self.is_hdf5 or self.chunks is None:  # only chunks have filters
            return np.asarray(self._store[cells])
        with naming_absent_filters(self._store):
            return np.asarray(self._store[cells])

    def unpacked(self) -> Array | DiskArray:
        """A copy of the array in a temporary file. Its cells stay encoded, which is often a quarter of the size."""
        stored_type = np.dtype(self._store.dtype)
        spill = Spill(self.length, stored_type, room=0)
        band_bytes = self.rows_per_chunk * self.length * stored_type.itemsize  # of the chunks that hold the same rows
        rows_per_read = self.rows_per_chunk * max(1, tuning.MAPPED_BYTES // max(1, band_bytes))
        for first in range(0, self.shape[0], rows_per_read):
            rows = self._undecoded(slice(first, first + rows_per_read))
            spill.add(rows.reshape(len(rows), self.length))
        copy = spill.array()
        return copy.decoded(self.encoding) if isinstance(copy, DiskArray) else copy

    @property
    def T(self) -> Array | DiskArray:
        """The transpose of a copy, since each block of the store's columns could unpack every chunk again."""
        if math.prod(self.shape) * self.dtype.itemsize <= tuning.TRANSPOSED_BYTES:
            return self[:].T
        return self.unpacked().T


class ChunkedTable(StoredTable):
    """A table of an h5py dataset or a Zarr array, or of the copy that transposing one made."""

    def __init__(self, store: Any) -> None:
        check_real(np.dtype(store.dtype))
        check_two_dimensions(store.shape)
        is_copy = isinstance(store, np.ndarray | DiskArray)
        array: Any = store if is_copy else ChunkedArray(store)
        super().__init__(array)
        if not is_copy and has_fill_value_as_gap(store) and store.fill_value == 0:
            message = (
                "Zeros were read as missing values, as xarray reads them, since the array's fill_value is 0. "
                "If they are real zeros, set fill_value to null in its .zarray and any .zmetadata."
            )
            self.notes = [note("zeros-as-gaps", message)]

    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        array: Any = self.array
        if isinstance(array, ChunkedArray):
            return ChunkedSource(array, columns, weights)
        return super().select(columns, weights)


class ChunkedSource(SliceableSource):
    """Some columns of a `ChunkedArray`."""

    on_disk = True
    load_cost = DECODING_COST

    def __init__(self, store: ChunkedArray, columns: Positions, weights: Floats | None) -> None:
        self._store = store
        self._columns = columns
        self.weights = weights
        self.n_rows = store.shape[0]
        self.n_columns = len(columns)
        self.dtype = store.dtype

    @property
    def has_rows_at_hand(self) -> bool:
        return self._store.chunks is None

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        """Cuts between the store's chunks where the blocks can be so large, since each chunk is unpacked whole."""
        cuts = super().cuts(axis, cells)
        rows_per_chunk = self._store.rows_per_chunk
        is_one_block = len(cuts) < 3
        has_huge_chunks = rows_per_chunk * self._store.shape[1] > _MAX_BLOCK_GROWTH * cells
        if axis != ROWS or is_one_block or has_huge_chunks:
            return cuts
        rows_per_block = rows_per_chunk * max(1, cuts[1] // rows_per_chunk)
        return [*range(0, self.n_rows, rows_per_block), self.n_rows]

    def load(self, axis: Axis, lines: slice) -> DenseBlock:
        if axis == ROWS:
            values = self._read(lines, self._columns)
        else:
            values = self._read(slice(0, self.n_rows), self._columns[lines]).T
        return DenseBlock(values=as_floats(values), axis=axis, start=lines.start, weights=self.weights_of(axis, lines))

    def _read(self, rows: slice, columns: Positions) -> Array:
        """These cells of the store, which is sliced over the whole span of the columns."""
        span = slice(int(columns.min(initial=self._store.shape[1])), int(columns.max(initial=-1)) + 1)
        start, stop, stride = rows.indices(self.n_rows)
        if np.array_equal(columns, np.arange(span.start, span.stop)):
            return self._store[start:stop:stride, span]
        # Read in strips, since the span may be far wider than its chosen columns.
        row_bytes = 8 * (span.stop - span.start)
        height = stride * max(1, tuning.MAPPED_BYTES // row_bytes)
        strips = (slice(first, min(first + height, stop), stride) for first in range(start, max(1, stop), height))
        return np.concatenate([self._store[strip, span][:, columns - span.start] for strip in strips])
