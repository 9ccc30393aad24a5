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

#: Of the budget, what one such array may take in memory, and what one run of rows may take while it is worked on.
_HELD_SHARE, _RUN_SHARE = 1 / 16, 1 / 8
#: Bytes of a run beyond which it leaves the cache, and so is slower.
_CACHED_BYTES = 1 << 23


class RowFile:
    """An array in a nameless temporary file, indexed by rows alone. It is not mapped, so none of it is resident."""

    def __init__(self, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.shape, self.dtype = shape, np.dtype(dtype)
        self._row_bytes = self.dtype.itemsize * math.prod(shape[1:])
        self._holder, self._writing = temporary_file(), threading.Lock()

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self[:], dtype)

    def __getitem__(self, rows: slice | Positions) -> Array:
        count, stretches = self._stretches(rows)
        values = np.empty((count, *self.shape[1:]), self.dtype)
        for first_row, places in stretches:
            self._holder.read_into(values[places], first_row * self._row_bytes)
        return values

    def __setitem__(self, rows: slice | Positions, values: Array) -> None:
        values, file = np.ascontiguousarray(values, self.dtype), self._holder.file
        with self._writing, writing_temporary():
            for first_row, places in self._stretches(rows)[1]:
                file.seek(first_row * self._row_bytes)
                file.write(values[places].data)
            file.flush()

    def append(self, values: Array) -> None:
        first_row = len(self)
        self.shape = (first_row + len(values), *self.shape[1:])
        self[first_row:] = values

    def _stretches(self, rows: slice | Positions) -> tuple[int, list[tuple[int, slice]]]:
        """The number of rows; and for each stretch of neighbours, its first row and its places among them."""
        if isinstance(rows, slice):
            wanted = range(len(self))[rows]
            if wanted.step == 1 and wanted:
                return len(wanted), [(wanted.start, slice(None))]
            rows = np.array(wanted, np.intp)
        cuts = [*np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist(), len(rows)]
        return len(rows), [(int(rows[first]), slice(first, last)) for first, last in pairwise(cuts)]


ByRow: TypeAlias = Array | RowFile


def room_for(n_arrays: int = 1) -> float:
    """The bytes that each of so many arrays may take in memory."""
    return _HELD_SHARE * current_budget() / max(1, n_arrays)


def empty_rows(shape: tuple[int, ...], dtype: DTypeLike, room: float) -> ByRow:
    if math.prod(shape) * np.dtype(dtype).itemsize <= room:
        return np.empty(shape, dtype)
    return RowFile(shape, dtype)


class Collector:
    """Takes runs of rows, whose number is not known beforehand. There must be at least one run."""

    def __init__(self, room: float) -> None:
        self._room = room
        self._held: list[Array] = []
        self._file: RowFile | None = None

    def add(self, run: Array) -> None:
        self._held.append(run)
        self._room -= run.nbytes
        if self._room < 0:
            if self._file is None:
                self._file = RowFile((0, *run.shape[1:]), run.dtype)
            for held in self._held:
                self._file.append(held)
            self._held = []

    def whole(self) -> ByRow:
        if self._file is not None:
            return self._file
        return self._held[0] if len(self._held) == 1 else np.concatenate(self._held)


def collected(runs: Iterable[Array], room: float) -> ByRow:
    collector = Collector(room)
    for run in runs:
        collector.add(run)
    return collector.whole()


def run_length(row_bytes: float, most_bytes: float = _CACHED_BYTES) -> int:
    """Rows to take at a time, if the work on one takes so many bytes."""
    return max(1, int(min(most_bytes, _RUN_SHARE * current_budget()) / row_bytes))


def runs_of(n_rows: int, length: int) -> Iterator[slice]:
    """At least one, which may be empty."""
    return (slice(first, min(first + length, n_rows)) for first in range(0, max(1, n_rows), length))


def each_run(values: RowValues) -> Iterator[Array]:
    """Of a vector, for a few steps of arithmetic."""
    return (values[rows] for rows in runs_of(len(values), run_length(64)))


def weights_or_ones(weights: RowValues | None, rows: slice) -> Array:
    """For a run whose ends are given."""
    return np.ones(rows.stop - rows.start) if weights is None else weights[rows]


def count_weighted(source: SliceableSource) -> int:
    """The rows that have any weight."""
    weights = source.stored_weights
    return source.n_rows if weights is None else sum(int(np.count_nonzero(run)) for run in each_run(weights))


def ranked(values: ByRow, rank: int) -> float:
    """The value at this place, from 0, if these float64 were sorted. None may have its sign bit set.

    Such numbers are in the order of their bits. So each pass over a file settles 16 more leading bits of the answer,
    until the values that begin with those are few enough to hold.
    """
    if isinstance(values, np.ndarray):
        return float(np.partition(values, rank)[rank])

    def beginning_with(leading: int, n_open: int) -> Iterator[Array]:
        for run in each_run(values):
            bits = run.view(np.int64)
            yield bits if n_open == 64 else bits[bits >> n_open == leading]

    leading, n_open, n_left = 0, 64, len(values)
    while n_left > run_length(24):
        counts: Any = 0
        for bits in beginning_with(leading, n_open):
            counts += np.bincount((bits >> (n_open - 16)) & 0xFFFF, minlength=1 << 16)
        digit = int(np.searchsorted(np.cumsum(counts), rank, side="right"))
        rank -= int(counts[:digit].sum())
        leading, n_open, n_left = leading << 16 | digit, n_open - 16, int(counts[digit])
        if n_open == 0:
            return float(np.int64(leading).view(float))
    return ranked(np.concatenate(list(beginning_with(leading, n_open))).view(float), rank)
