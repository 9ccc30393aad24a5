"""Values for each row of the data. They move to a temporary file before they can outgrow the budget."""

import math
import threading
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from pcakit._base import Array, Positions
from pcakit._base.memory import current_budget
from pcakit._sources.base import RowValues, SliceableSource
from pcakit._sources.disk import temporary_file, writing_temporary

#: The share of the budget that such arrays may take in memory.
_HELD_SHARE = 1 / 16
#: The share of the budget that one run of rows may take while it is worked on.
_RUN_SHARE = 1 / 8
#: Bytes of a run beyond which it leaves the cache, and so is slower.
_CACHED_BYTES = 1 << 23
#: The bytes that an entry of a vector takes during a few steps of arithmetic, and while it is ranked in memory.
_ARITHMETIC_BYTES, _RANKING_BYTES = 64, 24
#: The bits of a float64, and the bits that one pass of `ranked` settles.
_FLOAT_BITS, _DIGIT_BITS = 64, 16


class RowFile:
    """An array in a nameless temporary file, indexed by rows alone. It is not mapped, so none of it is resident."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape = shape
        self.dtype = np.dtype(dtype)
        self._row_bytes = self.dtype.itemsize * math.prod(shape[1:])
        self._holder = temporary_file()
        self._writing = threading.Lock()

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __getitem__(self, rows: slice | Positions) -> Array:
        n_rows, stretches = self._stretches(rows)
        values = np.empty((n_rows, *self.shape[1:]), self.dtype)
        for first_row, positions in stretches:
            self._holder.read_into(values[positions], first_row * self._row_bytes)
        return values

    def __setitem__(self, rows: slice | Positions, values: Array) -> None:
        values = np.ascontiguousarray(values, self.dtype)
        file = self._holder.file
        _, stretches = self._stretches(rows)
        with self._writing, writing_temporary():
            for first_row, positions in stretches:
                file.seek(first_row * self._row_bytes)
                file.write(values[positions].data)
            file.flush()

    def append(self, values: Array) -> None:
        first_row = len(self)
        self.shape = (first_row + len(values), *self.shape[1:])
        self[first_row:] = values

    def _stretches(self, rows: slice | Positions) -> tuple[int, list[tuple[int, slice]]]:
        """The number of these rows; and for each stretch of neighbours, its first row and its positions among them."""
        if isinstance(rows, slice):
            wanted = range(len(self))[rows]
            if wanted.step == 1 and wanted:
                return len(wanted), [(wanted.start, slice(None))]
            rows = np.array(wanted, np.intp)
        begins_stretch = np.diff(rows, prepend=-2) != 1
        cuts = [*np.flatnonzero(begins_stretch).tolist(), len(rows)]
        return len(rows), [(int(rows[first]), slice(first, end)) for first, end in pairwise(cuts)]


#: An array with an entry for each row, in memory or in a file.
ByRow: TypeAlias = Array | RowFile


def room_for(n_arrays: int = 1) -> float:
    """The bytes that each of so many arrays may take in memory."""
    return _HELD_SHARE * current_budget() / max(1, n_arrays)


def empty_rows(shape: tuple[int, ...], dtype: DTypeLike, room: float) -> ByRow:
    """An array to be filled: in memory if it takes at most `room` bytes, and otherwise in a file."""
    if math.prod(shape) * np.dtype(dtype).itemsize <= room:
        return np.empty(shape, dtype)
    return RowFile(shape, dtype)


class Collector:
    """Takes runs of rows, whose number is not known beforehand. Beyond `room` bytes they go to a file."""

    def __init__(self, room: float) -> None:
        self._room_left = room
        self._held: list[Array] = []
        self._file: RowFile | None = None

    def add(self, run: Array) -> None:
        self._held.append(run)
        self._room_left -= run.nbytes
        if self._room_left < 0:
            if self._file is None:
                self._file = RowFile((0, *run.shape[1:]), run.dtype)
            for held in self._held:
                self._file.append(held)
            self._held = []

    def whole(self) -> ByRow:
        """All the rows that were added. There must have been at least one run."""
        if self._file is not None:
            return self._file
        return self._held[0] if len(self._held) == 1 else np.concatenate(self._held)


def collected(runs: Iterable[Array], room: float) -> ByRow:
    """Joins runs of rows: in memory up to `room` bytes, and otherwise in a file."""
    collector = Collector(room)
    for run in runs:
        collector.add(run)
    return collector.whole()


def run_length(row_bytes: float, most_bytes: float = _CACHED_BYTES) -> int:
    """The rows to take at a time, if the work on one takes `row_bytes`."""
    run_bytes = min(most_bytes, _RUN_SHARE * current_budget())
    return max(1, int(run_bytes / row_bytes))


def runs_of(n_rows: int, length: int) -> Iterator[slice]:
    """Cuts so many rows into slices of `length`. There is at least one slice, which may be empty."""
    return (slice(first, min(first + length, n_rows)) for first in range(0, max(1, n_rows), length))


def each_run(values: RowValues) -> Iterator[Array]:
    """Yields a vector in runs that are short enough for a few steps of arithmetic."""
    return (values[rows] for rows in runs_of(len(values), run_length(_ARITHMETIC_BYTES)))


def weights_or_ones(weights: RowValues | None, rows: slice) -> Array:
    """The weights of a run of rows, or ones if there are none. The slice must have both its ends."""
    return np.ones(rows.stop - rows.start) if weights is None else weights[rows]


def count_weighted(source: SliceableSource) -> int:
    """The number of rows whose weight is not zero."""
    if source.stored_weights is None:
        return source.n_rows
    return sum(int(np.count_nonzero(run)) for run in each_run(source.stored_weights))


def ranked(values: ByRow, rank: int) -> float:
    """The value at this position, from 0, if these float64 were sorted. None may have its sign bit set.

    Such numbers are in the order of their bits. So each pass over a file settles 16 more leading bits of the answer,
    until the values that begin with those are few enough to hold.
    """
    if isinstance(values, np.ndarray):
        return float(np.partition(values, rank)[rank])
    n_digits = 1 << _DIGIT_BITS
    prefix = 0
    n_open_bits = _FLOAT_BITS
    n_candidates = len(values)
    while n_candidates > run_length(_RANKING_BYTES):
        counts: Any = 0
        for bits in _bits_with_prefix(values, prefix, n_open_bits):
            next_digits = (bits >> (n_open_bits - _DIGIT_BITS)) & (n_digits - 1)
            counts += np.bincount(next_digits, minlength=n_digits)
        digit = int(np.searchsorted(np.cumsum(counts), rank, side="right"))
        rank -= int(counts[:digit].sum())
        prefix = (prefix << _DIGIT_BITS) | digit
        n_open_bits -= _DIGIT_BITS
        n_candidates = int(counts[digit])
        if n_open_bits == 0:
            return float(np.int64(prefix).view(float))
    candidates = np.concatenate(list(_bits_with_prefix(values, prefix, n_open_bits)))
    return ranked(candidates.view(float), rank)


def _bits_with_prefix(values: RowFile, prefix: int, n_open_bits: int) -> Iterator[Array]:
    """Yields, as runs of int64, the values whose bits are `prefix` and then any `n_open_bits` more."""
    for run in each_run(values):
        bits = run.view(np.int64)
        if n_open_bits == _FLOAT_BITS:
            yield bits
        else:
            yield bits[bits >> n_open_bits == prefix]
