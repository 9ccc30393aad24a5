"""SciPy's sparse matrices: CSR by rows and CSC by columns, as they lie."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pcakit._base import COLUMNS, DEFAULT_MEMORY, ROWS, Array, Axis, Floats, InputError, Positions, other, tuning
from pcakit._blocks import SparseBlock
from pcakit._findings import note
from pcakit._sources.array import check_real
from pcakit._sources.base import COPYING_COST, SliceableSource, as_floats
from pcakit._sources.compressed import (
    are_finite,
    as_places,
    check_structure,
    checked_as_csr,
    cuts_by_entries,
    places_in_use,
    renumbered_places,
    sliced,
)
from pcakit._sources.disk import DiskArray, DiskVector, Spill
from pcakit._sources.origin import Origin
from pcakit._sources.table import MatrixTable

#: The `load_cost` of a source whose blocks SciPy must slice out.
_SLICING_COST = 1e-8
#: The bytes that a copy of some columns may take, beyond half the size of the whole matrix.
_SPARE_BYTES = 30e6
#: A slice across the lines scans every entry, so a pass takes only about this many of them.
_MAX_BLOCKS_ACROSS = 64


class Compressed(NamedTuple):
    """A matrix like SciPy's CSR or CSC, whose data and indices may be on disk, and be read only by slices."""

    data: Any
    indices: Any
    indptr: Array
    format: str
    shape: tuple[int, int]
    ndim: int = 2

    @property
    def dtype(self) -> Any:
        return self.data.dtype


class SparseTable(MatrixTable):
    """A sparse matrix whose indices have been checked. Any layout but CSR and CSC is copied to CSR."""

    origin = Origin(is_sparse=True)

    def __init__(self, matrix: Any) -> None:
        if matrix.ndim != 2:
            raise InputError(f"The sparse data have shape {matrix.shape}. Reshape them to rows × columns.")
        check_real(matrix.dtype)
        if matrix.format not in ("csr", "csc"):
            message = f"The {matrix.format.upper()} matrix was copied to CSR. Pass CSR or CSC to save that."
            self.notes = [note("copied", message)]
            matrix = checked_as_csr(matrix)
        self.matrix = matrix
        self.n_rows, self.n_columns = matrix.shape
        self._has_repeats = check_structure(matrix)

    def transposed(self) -> "SparseTable":
        return SparseTable(self.matrix.T)

    def select(self, columns: Positions, weights: Floats | None) -> "SparseSource":
        takes_all = np.array_equal(columns, np.arange(self.n_columns))
        return SparseSource(self.matrix, None if takes_all else columns, weights, has_repeats=self._has_repeats)

    def for_fit(self, columns: Positions, weights: Floats | None, memory: float = DEFAULT_MEMORY) -> "SparseSource":
        """Copies a small share of the columns out once, if there is room, rather than picking them in every pass."""
        source = self.select(columns, weights)
        if len(columns) > self.n_columns / 2:
            return source
        matrix_bytes = source.nbytes * self.n_columns / len(columns)
        copy = source.copied_within(min(memory / 4, matrix_bytes / 2 + _SPARE_BYTES))
        return source if copy is None else copy


def cells_across_lines(source: SliceableSource, cells: int) -> int:
    """The cells, zeros included, of a sparse block that is cut across the stored lines. `cells` would be stored."""
    stored_cells = max(cells, source.cells / _MAX_BLOCKS_ACROSS)
    return int(stored_cells / max(source.density, 1e-12))


def block_of_csr(matrix: Any, axis: Axis, start: int, weights: Floats | None) -> SparseBlock:
    """The block whose lines are the rows of a CSR matrix."""
    return SparseBlock(
        values=matrix.data,
        axis=axis,
        start=start,
        weights=weights,
        places=matrix.indices,
        starts=matrix.indptr.astype(np.int64),
        length=matrix.shape[1],
    )


class SparseSource(SliceableSource):
    """Some columns of a compressed matrix, or all of them if `columns` is None. A cell stored twice is summed."""

    block_kind = SparseBlock

    def __init__(self, matrix: Any, columns: Positions | None, weights: Floats | None, *, has_repeats: bool) -> None:
        self._matrix = matrix
        self._columns = columns
        self._has_repeats = has_repeats
        self.weights = weights
        self.n_rows = matrix.shape[0]
        self.n_columns = matrix.shape[1] if columns is None else len(columns)
        self.dtype = matrix.dtype
        self.axes = (ROWS,) if matrix.format == "csr" else (COLUMNS,)
        self.density = int(matrix.indptr[-1]) / max(1, matrix.shape[0] * matrix.shape[1])
        if has_repeats or columns is not None:
            self.load_cost = _SLICING_COST
        elif matrix.dtype not in (np.float32, np.float64):
            self.load_cost = COPYING_COST

    @property
    def nbytes(self) -> float:
        return self.cells * (self.dtype.itemsize + int(self._matrix.indices.itemsize))

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        takes_every_line = axis == ROWS or self._columns is None
        if axis == self.axes[0] and takes_every_line:
            return cuts_by_entries(self._matrix.indptr, cells)
        return super().cuts(axis, cells_across_lines(self, cells))

    def load(self, axis: Axis, lines: slice) -> SparseBlock:
        weights = self.weights_of(axis, lines)
        lies_ready = axis == self.axes[0] and self._columns is None and not self._has_repeats
        if lies_ready and not lines.step:
            matrix = self._matrix
            starts = matrix.indptr[lines.start : lines.stop + 1]
        else:
            matrix = self._copy_of(axis, lines)
            starts = matrix.indptr
        entries = slice(starts[0], starts[-1])
        return SparseBlock(
            values=np.ascontiguousarray(as_floats(matrix.data[entries])),
            axis=axis,
            start=lines.start,
            weights=weights,
            places=as_places(matrix.indices[entries]),
            starts=(starts - starts[0]).astype(np.int64),
            length=self.size(other(axis)),
        )

    def copied_within(self, room: float) -> "SparseSource | None":
        """A source over a copy of just the chosen columns. None if the copy takes more than `room` bytes."""
        axis = self.axes[0]
        strips = []
        for first, end in pairwise(self.cuts(axis, tuning.SPARSE_STRIP)):
            strip = self._copy_of(axis, slice(first, end))
            room = room - strip.data.nbytes - strip.indices.nbytes
            if room < 0:
                return None
            strips.append(strip)
        by_line = sp.vstack(strips, format="csr")
        matrix = by_line if axis == ROWS else by_line.T
        source = SparseSource(matrix, None, self.weights, has_repeats=False)
        source.dtype = self.dtype
        return source

    def without_empty_columns(self, n_spared: int, room: float) -> tuple["SparseSource", Positions] | None:
        matrix = self._matrix
        is_very_wide = self.n_columns >= max(tuning.COMPACT_WIDTH, self.cells / tuning.COMPACT_CELLS)
        if not is_very_wide or self._columns is not None or not isinstance(matrix.data, np.ndarray):
            return None
        n_entries = int(matrix.indptr[-1])
        by_rows = matrix.format == "csr"
        if by_rows and 4 * n_entries > room:
            return None
        is_kept = places_in_use(matrix) if by_rows else np.diff(matrix.indptr) > 0
        n_used = np.count_nonzero(is_kept)
        if 2 * (n_used + n_spared) >= self.n_columns or not are_finite(matrix.data[:n_entries]):
            return None
        is_kept[np.flatnonzero(~is_kept[: n_used + n_spared])[:n_spared]] = True
        columns = np.flatnonzero(is_kept)

        indices = renumbered_places(matrix, columns) if by_rows else matrix.indices
        indptr = matrix.indptr if by_rows else matrix.indptr[np.append(columns, self.n_columns)]
        narrow = Compressed(matrix.data, indices, indptr, matrix.format, shape=(self.n_rows, len(columns)))
        source = SparseSource(narrow, None, None, has_repeats=self._has_repeats)
        source.stored_weights = self.stored_weights
        source.dtype = self.dtype
        return source, columns

    def _copy_of(self, axis: Axis, lines: slice) -> Any:
        """A copy of these lines as CSR, with a row for each line and with repeated cells summed."""
        rows = lines if axis == ROWS else slice(None)
        columns: slice | Positions = slice(None) if axis == ROWS else lines
        if self._columns is not None:
            columns = self._columns[columns]
        if self.axes[0] == ROWS:
            copy = sliced(self._matrix, lines=rows, places=columns)
        else:
            copy = sliced(self._matrix, lines=columns, places=rows)
        if axis != self.axes[0]:
            copy = copy.T.tocsr()
        if self._has_repeats:
            copy = copy.astype(float, copy=True)
            copy.sum_duplicates()
        return copy


class SparseRows:
    """Collects blocks of rows into one matrix: in memory up to `room` bytes, and in temporary files beyond that."""

    def __init__(self, dtype: np.dtype[Any], room: float) -> None:
        place_type = np.dtype(np.int32)
        values_share = dtype.itemsize / (dtype.itemsize + place_type.itemsize)
        self._values = Spill(1, dtype, values_share * room)
        self._places = Spill(1, place_type, (1 - values_share) * room)
        self._entry_counts = [np.zeros(1, np.int64)]  # of each row, after a zero, so that they sum up to the starts
        self._n_columns = 0

    def add(self, block: SparseBlock) -> None:
        self._values.add(block.values[:, None])
        self._places.add(block.places[:, None])
        self._entry_counts.append(np.diff(block.starts))
        self._n_columns = block.length

    def source(self, weights: Floats | None) -> SparseSource:
        """All the collected rows as a source."""
        values = _as_vector(self._values.array())
        places = _as_vector(self._places.array())
        starts = np.cumsum(np.concatenate(self._entry_counts))
        shape = (len(starts) - 1, self._n_columns)
        matrix = Compressed(data=values, indices=places, indptr=starts, format="csr", shape=shape)
        return SparseSource(matrix, None, weights, has_repeats=False)


def _as_vector(column: Array | DiskArray) -> Array | DiskVector:
    return DiskVector(column) if isinstance(column, DiskArray) else column[:, 0]
