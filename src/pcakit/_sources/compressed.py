"""Checking, cutting and slicing compressed matrices: SciPy's CSR and CSC, and their like on disk."""

from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse as sp

from pcakit import _kernels
from pcakit._base import Array, InputError, Positions, tuning
from pcakit._sources.base import as_floats

_REBUILD = "Rebuild the matrix from its (values, (rows, columns))."
#: When a matrix is cut into runs, a line counts as at least this many entries, so that empty ones add up.
_MIN_ENTRIES_PER_LINE = 16
_CACHED_ENTRIES = 1 << 15


def as_places(indices: Array) -> Array:
    """The indices as the kernels take them: contiguous, and in int32 or int64."""
    dtype = indices.dtype if indices.dtype == np.int32 else np.int64
    return np.ascontiguousarray(indices, dtype)


def _shape_by_lines(matrix: Any) -> tuple[int, int]:
    """The number of a compressed matrix's lines, and the length of each."""
    n_rows, n_columns = matrix.shape
    return (n_rows, n_columns) if matrix.format == "csr" else (n_columns, n_rows)


def cuts_by_entries(starts: Array, n_entries: int) -> list[int]:
    """The lines at which runs of about `n_entries` entries begin, and then the end of the last run."""
    n_lines = len(starts) - 1
    max_lines = max(1, n_entries // _MIN_ENTRIES_PER_LINE)
    cuts = [0]
    while cuts[-1] < n_lines:
        first = cuts[-1]
        entry_limit = starts.dtype.type(min(int(starts[first]) + n_entries, int(starts[-1])))
        end = int(np.searchsorted(starts, entry_limit, side="right")) - 1
        end = max(end, first + 1)
        cuts.append(min(end, first + max_lines, n_lines))
    return cuts


def _check_starts(matrix: Any, n_lines: int, line_noun: str) -> None:
    """Refuses an indptr that does not rise from 0, line by line, within the stored entries."""
    starts = matrix.indptr
    n_stored = min(len(matrix.indices), len(matrix.data))
    if starts.dtype.kind not in "iu" or matrix.indices.dtype.kind not in "iu":
        raise InputError(f"The sparse matrix's indices and indptr must be integers. {_REBUILD}")
    if len(starts) != n_lines + 1 or starts[0] != 0 or starts[-1] > n_stored:
        raise InputError(
            f"The sparse matrix's indptr must have {n_lines + 1:,} entries that run from 0 to at most "
            f"{n_stored:,}, the length of its indices and data. {_REBUILD}"
        )
    falls = np.flatnonzero(starts[1:] < starts[:-1])
    if len(falls):
        raise InputError(f"The sparse matrix's indptr decreases at {line_noun} {falls[0]}. {_REBUILD}")


def checked_as_csr(matrix: Any) -> Any:
    """Converts any of SciPy's layouts to CSR.

    SciPy's conversions trust the indices, and would write out of bounds, so each layout is checked first.
    """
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


def check_structure(matrix: Any) -> bool:
    """Refuses bad indices by name, before SciPy slices by them. Returns whether any cell is stored twice."""
    line_noun, place_noun = ("row", "column") if matrix.format == "csr" else ("column", "row")
    n_lines, length = _shape_by_lines(matrix)
    _check_starts(matrix, n_lines, line_noun)
    starts = matrix.indptr
    has_repeats = False
    for first, end in pairwise(cuts_by_entries(starts, tuning.SPARSE_STRIP)):
        places = as_places(matrix.indices[starts[first] : starts[end]])
        strip_starts = (starts[first : end + 1] - starts[first]).astype(np.int64)
        bad_entry, strip_has_repeats = _kernels.active.sparse_inspect(places, strip_starts, length)
        if bad_entry >= 0:
            line = first + np.searchsorted(strip_starts, bad_entry, side="right") - 1
            raise InputError(
                f"The sparse matrix's {line_noun} {line} has the {place_noun} index {places[bad_entry]}, "
                f"outside 0 to {length - 1}. {_REBUILD}"
            )
        has_repeats |= strip_has_repeats
    return has_repeats


def _runs_of_entries(n_entries: int) -> list[slice]:
    """Runs so short that what NumPy makes of one, such as its places in int64, stays in cache."""
    return [slice(first, min(first + _CACHED_ENTRIES, n_entries)) for first in range(0, n_entries, _CACHED_ENTRIES)]


def are_finite(values: Array) -> bool:
    return values.dtype.kind != "f" or all(np.isfinite(values[run]).all() for run in _runs_of_entries(len(values)))


def places_in_use(matrix: Any) -> Array:
    """Marks the places at which any line stores an entry."""
    _, length = _shape_by_lines(matrix)
    is_used = np.zeros(length, bool)
    for run in _runs_of_entries(int(matrix.indptr[-1])):
        is_used[matrix.indices[run].astype(np.intp)] = True
    return is_used


def renumbered_places(matrix: Any, places: Positions) -> Array:
    """The position of each entry's place among these places, which must include all that are in use."""
    _, length = _shape_by_lines(matrix)
    numbers = np.zeros(length, np.int32)
    numbers[places] = np.arange(len(places))
    renumbered = np.empty(int(matrix.indptr[-1]), np.int32)
    for run in _runs_of_entries(len(renumbered)):
        renumbered[run] = numbers.take(matrix.indices[run])
    return renumbered


def sliced(matrix: Any, lines: slice | Positions, places: slice | Positions) -> Any:
    """These places of these lines as CSR, with a row for each line.

    The matrix is read a strip at a time, since it may be on disk.
    """
    n_lines, _ = _shape_by_lines(matrix)
    wanted = np.arange(*lines.indices(n_lines)) if isinstance(lines, slice) else np.sort(lines)
    pieces: list[Any] = []
    n_done = 0
    while n_done < len(wanted) or not pieces:
        first = wanted[n_done] if len(wanted) else 0
        entry_limit = min(int(matrix.indptr[first]) + tuning.SPARSE_STRIP, matrix.indptr[-1])
        end = np.searchsorted(matrix.indptr, entry_limit, side="right") - 1
        n_reached = max(n_done + 1, np.searchsorted(wanted, end))
        lines_in_strip = wanted[n_done:n_reached] - first
        pieces.append(_sliced_strip(matrix, first, lines_in_strip, places))
        n_done += len(lines_in_strip)
    ascending: Any = pieces[0] if len(pieces) == 1 else sp.vstack(pieces, format="csr")
    if isinstance(lines, slice):
        return ascending
    return ascending[np.searchsorted(wanted, lines)]


def _sliced_strip(matrix: Any, first: int, lines: Positions, places: slice | Positions) -> Any:
    """These places of these lines as CSR, from one read. The lines ascend, and are counted from `first`."""
    n_spanned = lines.max(initial=-1) + 1
    starts = matrix.indptr[first : first + n_spanned + 1]
    entries = slice(starts[0], starts[-1])
    data = matrix.data[entries]
    _, length = _shape_by_lines(matrix)
    strip: Any = sp.csr_array((len(starts) - 1, length))
    # SciPy cannot index float16, so the slice is taken of the same bits as integers.
    strip.data = data.view(np.int16) if data.dtype == np.float16 else data
    strip.indices = as_places(matrix.indices[entries])
    strip.indptr = (starts - starts[0]).astype(strip.indices.dtype)
    if len(lines) != strip.shape[0]:
        strip = strip[lines]
    piece = strip[:, places]
    piece.data = as_floats(piece.data.view(data.dtype))
    return piece
