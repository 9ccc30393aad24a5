"""SciPy's sparse matrices: CSR by rows and CSC by columns, as they lie."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from pcakit import _kernels
from pcakit._base import COLUMNS, DEFAULT_MEMORY, ROWS, Array, Axis, Floats, InputError, Positions, other, tuning
from pcakit._blocks import SparseBlock
from pcakit._findings import note
from pcakit._sources.array import check_real
from pcakit._sources.base import SliceableSource, as_floats
from pcakit._sources.disk import DiskArray, DiskVector, Spill
from pcakit._sources.origin import Origin
from pcakit._sources.table import MatrixTable

_REBUILD = "Rebuild the matrix from its (values, (rows, columns))."


class Compressed(NamedTuple):
    """As SciPy's CSR and CSC, but its data and indices may be on disk, and be read only by slices."""

    data: Any
    indices: Any
    indptr: Array
    format: str
    shape: tuple[int, int]
    ndim: int = 2

    @property
    def dtype(self) -> Any:
        return self.data.dtype


def _as_places(indices: Array) -> Array:
    return np.ascontiguousarray(indices, indices.dtype if indices.dtype == np.int32 else np.int64)


def _cuts(starts: Array, entries: int) -> list[int]:
    """Runs of lines with about `entries` entries each. A line counts as one more, so empty ones add up."""
    n_lines = len(starts) - 1
    cuts = [0]
    while cuts[-1] < n_lines:
        first = cuts[-1]
        limit = starts.dtype.type(min(int(starts[first]) + entries, int(starts[-1])))
        last = int(np.searchsorted(starts, limit, side="right")) - 1
        cuts.append(min(max(last, first + 1), first + max(1, entries // 16), n_lines))
    return cuts


def _check_starts(matrix: Any, n_lines: int, line: str) -> None:
    starts, stored = matrix.indptr, min(len(matrix.indices), len(matrix.data))
    if starts.dtype.kind not in "iu" or matrix.indices.dtype.kind not in "iu":
        raise InputError(f"The sparse matrix's indices and indptr must be integers. {_REBUILD}")
    if len(starts) != n_lines + 1 or starts[0] != 0 or starts[-1] > stored:
        raise InputError(
            f"The sparse matrix's indptr must have {n_lines + 1:,} entries that run from 0 to at most "
            f"{stored:,}, the length of its indices and data. {_REBUILD}"
        )
    falls = np.flatnonzero(starts[1:] < starts[:-1])
    if len(falls):
        raise InputError(f"The sparse matrix's indptr decreases at {line} {falls[0]}. {_REBUILD}")


def _as_csr(matrix: Any) -> Any:
    """SciPy's conversions trust the indices, and would write out of bounds, so each layout is checked first."""
    if matrix.format == "bsr":
        _check_starts(matrix, matrix.shape[0] // matrix.blocksize[0], "row of blocks")
    try:
        if matrix.format == "coo":  # its constructor checks the indices
            matrix = sp.coo_array((matrix.data, matrix.coords), shape=matrix.shape)
        elif matrix.format == "dia":
            matrix = sp.dia_array((matrix.data, matrix.offsets), shape=matrix.shape)
        elif matrix.format == "bsr":  # a new object, since the check may change the one that it is given
            matrix = sp.bsr_array((matrix.data, matrix.indices, matrix.indptr), shape=matrix.shape)
            matrix.check_format()
        elif matrix.format == "lil":
            lengths = list(map(len, matrix.rows))
            if len(lengths) != matrix.shape[0] or lengths != list(map(len, matrix.data)):
                raise ValueError("every row must have as many indices as values")
        return matrix.tocsr()
    except (ValueError, OverflowError) as error:
        raise InputError(f"The sparse matrix's indices are malformed: {error}. {_REBUILD}") from None


def _check_structure(matrix: Any) -> bool:
    """Refuse bad indices by name, before SciPy slices by them. Returns whether any cell is stored twice."""
    line, place = ("row", "column") if matrix.format == "csr" else ("column", "row")
    n_lines, length = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    _check_starts(matrix, n_lines, line)
    starts = matrix.indptr
    cuts, repeats = _cuts(starts, tuning.SPARSE_STRIP), False
    for first, last in pairwise(cuts):
        places = _as_places(matrix.indices[starts[first] : starts[last]])
        within = (starts[first : last + 1] - starts[first]).astype(np.int64)
        entry, repeated = _kernels.active.sparse_inspect(places, within, length)
        if entry >= 0:
            at = first + np.searchsorted(within, entry, side="right") - 1
            raise InputError(
                f"The sparse matrix's {line} {at} has the {place} index {places[entry]}, "
                f"outside 0 to {length - 1}. {_REBUILD}"
            )
        repeats |= repeated
    return repeats


class SparseTable(MatrixTable):
    origin = Origin(is_sparse=True)

    def __init__(self, matrix: Any) -> None:
        if matrix.ndim != 2:
            raise InputError(f"The sparse data have shape {matrix.shape}. Reshape them to rows × columns.")
        check_real(matrix.dtype)
        if matrix.format not in ("csr", "csc"):
            self.notes = [
                note("copied", f"The {matrix.format.upper()} matrix was copied to CSR. Pass CSR or CSC to save that.")
            ]
            matrix = _as_csr(matrix)
        self.matrix = matrix
        self.n_rows, self.n_columns = matrix.shape
        self.repeats = _check_structure(matrix)

    def transposed(self) -> "SparseTable":
        return SparseTable(self.matrix.T)

    def select(self, columns: Positions, weights: Floats | None) -> "SparseSource":
        whole = np.array_equal(columns, np.arange(self.n_columns))
        return SparseSource(self.matrix, None if whole else columns, weights, self.repeats)

    def for_fit(self, columns: Positions, weights: Floats | None, memory: float = DEFAULT_MEMORY) -> "SparseSource":
        """A small part of the columns is picked out once, rather than in every pass."""
        source = self.select(columns, weights)
        if len(columns) > self.n_columns / 2:
            return source
        return source.picked(min(memory / 4, source.nbytes * self.n_columns / len(columns) / 2 + 30e6)) or source


class SparseSource(SliceableSource):
    block_kind = SparseBlock

    def __init__(self, matrix: Any, columns: Positions | None, weights: Floats | None, repeats: bool) -> None:
        self._matrix, self._columns, self.weights, self._repeats = matrix, columns, weights, repeats
        self.n_rows, self.n_columns = matrix.shape[0], matrix.shape[1] if columns is None else len(columns)
        self.dtype = matrix.dtype
        self.axes = (ROWS,) if matrix.format == "csr" else (COLUMNS,)
        self.density = int(matrix.indptr[-1]) / max(1, matrix.shape[0] * matrix.shape[1])
        if repeats or columns is not None:
            self.load_cost = 1e-8
        elif matrix.dtype not in (np.float32, np.float64):
            self.load_cost = 1e-9

    @property
    def nbytes(self) -> float:
        return self.cells * (self.dtype.itemsize + int(self._matrix.indices.itemsize))

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        if axis == self.axes[0] and (axis == ROWS or self._columns is None):
            return _cuts(self._matrix.indptr, cells)
        # A slice across the lines scans every entry, so take few of them.
        return super().cuts(axis, int(max(cells, self.cells / 64) / max(self.density, 1e-12)))

    def load(self, axis: Axis, lines: slice) -> SparseBlock:
        matrix, weights = self._matrix, self.weights_of(axis, lines)
        length = self.size(other(axis))
        if axis != self.axes[0] or self._columns is not None or self._repeats or lines.step:
            matrix = self._copy_of(axis, lines)
            starts = matrix.indptr
        else:
            starts = matrix.indptr[lines.start : lines.stop + 1]
        entries = slice(starts[0], starts[-1])
        values, places = (
            np.ascontiguousarray(as_floats(matrix.data[entries])),
            _as_places(matrix.indices[entries]),
        )
        return SparseBlock(values, axis, lines.start, weights, places, (starts - starts[0]).astype(np.int64), length)

    def picked(self, room: float) -> "SparseSource | None":
        """The same in a matrix of its own, if that takes no more than `room` bytes."""
        axis, parts = self.axes[0], []
        for first, last in pairwise(self.cuts(axis, tuning.SPARSE_STRIP)):
            parts.append(self._copy_of(axis, slice(first, last)))
            if (room := room - parts[-1].data.nbytes - parts[-1].indices.nbytes) < 0:
                return None
        matrix = sp.vstack(parts, format="csr")
        source = SparseSource(matrix if axis == ROWS else matrix.T, None, self.weights, False)
        source.dtype = self.dtype
        return source

    def _copy_of(self, axis: Axis, lines: slice) -> Any:
        """These lines, compressed by line, with repeated cells summed."""
        rows, columns = (lines, slice(None)) if axis == ROWS else (slice(None), lines)
        picked = rows, columns if self._columns is None else self._columns[columns]
        own_lines, places = picked if self.axes[0] == ROWS else picked[::-1]
        part = _sliced(self._matrix, own_lines, places)
        part = part if axis == self.axes[0] else part.T.tocsr()
        if self._repeats:
            part = part.astype(float, copy=True)
            part.sum_duplicates()
        return part


def _sliced(matrix: Any, lines: slice | Positions, places: slice | Positions) -> Any:
    """As CSR, with a row for each line. The matrix is read a strip at a time, since it may be on disk."""
    n_lines, length = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    wanted = np.arange(*lines.indices(n_lines)) if isinstance(lines, slice) else np.sort(lines)
    parts: list[Any] = []
    at = 0
    while at < len(wanted) or not parts:
        first = wanted[at] if len(wanted) else 0
        end = np.searchsorted(
            matrix.indptr, min(int(matrix.indptr[first]) + tuning.SPARSE_STRIP, matrix.indptr[-1]), side="right"
        )
        within = wanted[at : max(at + 1, np.searchsorted(wanted, end - 1))] - first
        starts = matrix.indptr[first : first + within.max(initial=-1) + 2]
        data, indices = (own[starts[0] : starts[-1]] for own in (matrix.data, matrix.indices))
        strip: Any = sp.csr_array((len(starts) - 1, length))
        # SciPy cannot index float16, so the slice is taken of the same bits as integers.
        strip.data = data.view(np.int16) if data.dtype == np.float16 else data
        strip.indices = _as_places(indices)
        strip.indptr = (starts - starts[0]).astype(strip.indices.dtype)
        part = (strip if len(within) == strip.shape[0] else strip[within])[:, places]
        part.data = as_floats(part.data.view(data.dtype))
        parts.append(part)
        at += len(within)
    whole: Any = parts[0] if len(parts) == 1 else sp.vstack(parts, format="csr")
    return whole if isinstance(lines, slice) else whole[np.searchsorted(wanted, lines)]


class SparseRows:
    """Collects blocks of rows into one matrix: in memory up to `room` bytes, and in temporary files beyond that."""

    def __init__(self, dtype: np.dtype[Any], room: float) -> None:
        share, self._lengths = dtype.itemsize / (dtype.itemsize + 4), [np.zeros(1, np.int64)]
        self._values, self._places = Spill(1, dtype, share * room), Spill(1, np.dtype(np.int32), (1 - share) * room)
        self._width = 0

    def add(self, block: SparseBlock) -> None:
        self._values.add(block.values[:, None])
        self._places.add(block.places[:, None])
        self._lengths.append(np.diff(block.starts))
        self._width = block.length

    def source(self, weights: Floats | None) -> SparseSource:
        stored, starts = (self._values.array(), self._places.array()), np.cumsum(np.concatenate(self._lengths))
        values, places = (DiskVector(own) if isinstance(own, DiskArray) else own[:, 0] for own in stored)
        return SparseSource(
            Compressed(values, places, starts, "csr", (len(starts) - 1, self._width)), None, weights, False
        )
