"""A dense array in a file, read a block at a time so that resident memory stays small."""

import contextlib
import errno
import mmap
import os
import tempfile
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import IO, Any

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, InputError, Positions, tuning
from pcakit._base.files import Stamp
from pcakit._blocks import DenseBlock
from pcakit._sources.array import ArrayTable
from pcakit._sources.base import SliceableSource, as_floats
from pcakit._sources.encoding import Encoding

_SEEKING = threading.Lock()
#: Reading one line of a file alone costs as much as reading this many lines in a strip, or this many cells.
_LINES_PER_READ, _CELLS_PER_READ = 16, 30_000
#: The `load_cost` of cells that are read from a file as they are, and of those that must be decoded or unpacked.
READING_COST, DECODING_COST = 3e-10, 3e-9


def _close(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # a full disk refuses the last flush too
        file.close()


class OpenFile:
    """Closes a file when the last array or table that reads it has gone. One with a `name` is the user's."""

    def __init__(self, file: IO[bytes], name: str | None = None) -> None:
        self.file = file
        #: Notices if a user's file changes. A temporary file has none.
        self.stamp = None if name is None else Stamp(file.fileno(), name)
        self.close = weakref.finalize(self, _close, file)

    def read_into(self, array: Array, start: int) -> None:
        """Fills `array` with the file's bytes from `start` on, as far as the file goes."""
        unfilled = array.reshape(-1).view(np.uint8).data
        while len(unfilled):
            n_read = self._read(unfilled, start)
            if not n_read:
                break
            unfilled = unfilled[n_read:]
            start += n_read

    def _read(self, buffer: memoryview, start: int) -> int:
        """Reads once into `buffer`, from any thread, and returns the number of bytes that came."""
        if hasattr(os, "preadv"):
            return os.preadv(self.file.fileno(), [buffer], start)
        with _SEEKING:  # Windows has one position in a file for all threads
            self.file.seek(start)
            return int(self.file.readinto(buffer))  # type: ignore[attr-defined]


def temporary_file() -> OpenFile:
    """Opens a temporary file that has no name, so that it goes even if the process is killed."""
    return OpenFile(tempfile.TemporaryFile(prefix="pcakit-"))


@contextlib.contextmanager
def writing_temporary() -> Iterator[None]:
    """Turns a lack of room, while a temporary file is written, into an error that says what to do."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"There is no room for a temporary copy of the data in {tempfile.gettempdir()!r}. "
            "Set TMPDIR to a folder with more space."
        ) from None


@dataclass(frozen=True)
class DiskArray:
    """An array in a file, whose lines lie one after another: the rows if `axis` is ROWS, else the columns."""

    holder: OpenFile
    offset: int  # of the first line in the file, in bytes
    dtype: np.dtype[Any]
    n_lines: int
    length: int  # of a line, in cells
    axis: Axis = ROWS
    #: How the file stores the cells. `dtype` is theirs once they are decoded.
    encoding: Encoding | None = None

    def decoded(self, encoding: Encoding | None) -> "DiskArray":
        """The same array, with its cells decoded as they are read."""
        if encoding is None:
            return self
        return replace(self, dtype=encoding.decoded, encoding=encoding)

    @property
    def shape(self) -> tuple[int, int]:
        return (self.n_lines, self.length) if self.axis == ROWS else (self.length, self.n_lines)

    @property
    def T(self) -> "DiskArray":
        return replace(self, axis=COLUMNS if self.axis == ROWS else ROWS)

    def mapped(self, first: int, last: int) -> Array:
        """The lines from `first` up to `last`, which is left out. They leave resident memory with the array."""
        if self.encoding is not None:
            stored = replace(self, dtype=self.encoding.stored, encoding=None)
            return self.encoding.decode(stored.mapped(first, last))
        shape = (last - first, self.length)
        n_cells = (last - first) * self.length
        if n_cells == 0:
            return np.zeros(shape, self.dtype)
        start = self.offset + first * self.length * self.dtype.itemsize
        if self.holder.stamp is not None:
            # A user's file is read instead, since a map of one that is then shortened ends the process.
            with self.holder.stamp.unchanged():
                lines = np.empty(shape, self.dtype)
                self.holder.read_into(lines, start)
            return lines
        slack = start % mmap.ALLOCATIONGRANULARITY
        size = slack + n_cells * self.dtype.itemsize
        pages = mmap.mmap(self.holder.file.fileno(), size, access=mmap.ACCESS_READ, offset=start - slack)
        return np.frombuffer(pages, self.dtype, count=n_cells, offset=slack).reshape(-1, self.length)

    def gathered(self, lines: Positions, places: slice | Positions) -> Array:
        """A copy of these places of these lines, which are read a strip at a time."""
        n_places = len(range(self.length)[places] if isinstance(places, slice) else places)
        cells = np.empty((len(lines), n_places), self.dtype)
        strip_of_line = lines // self._lines_per_strip(len(lines))
        for strip in np.unique(strip_of_line).tolist():
            positions = np.flatnonzero(strip_of_line == strip)
            wanted = lines[positions]
            first = int(wanted.min())
            view = self.mapped(first, int(wanted.max()) + 1)
            if isinstance(places, slice):
                cells[positions] = view[wanted - first, places]
            else:
                cells[positions] = view[np.ix_(wanted - first, places)]
        return cells

    def _lines_per_strip(self, n_wanted: int) -> int:
        """The lines to read at a time. It is one if so few are wanted that the others are not worth reading."""
        n_lines = max(1, tuning.MAPPED_BYTES // (self.length * self.dtype.itemsize))
        lines_per_read = max(_LINES_PER_READ, _CELLS_PER_READ // (1 + self.length))
        if self.holder.stamp is not None and n_wanted * lines_per_read < self.n_lines:
            return 1
        return n_lines


class DiskVector:
    """A `DiskArray` of one column as a vector, with as much of NumPy's interface as a compressed matrix needs."""

    def __init__(self, array: DiskArray) -> None:
        self._array = array
        self.dtype = array.dtype
        self.itemsize = array.dtype.itemsize

    def __len__(self) -> int:
        return self._array.n_lines

    def __getitem__(self, entries: slice) -> Array:
        return self._array.mapped(int(entries.start), int(entries.stop))[:, 0]


class DiskSource(SliceableSource):
    """Some columns of a `DiskArray`."""

    on_disk = True
    load_cost = READING_COST

    def __init__(self, array: DiskArray, columns: Positions, weights: Floats | None) -> None:
        self._array = array
        self._columns = columns
        self._takes_all_columns = np.array_equal(columns, np.arange(array.shape[1]))
        self.weights = weights
        self.n_rows = array.shape[0]
        self.n_columns = len(columns)
        self.dtype = array.dtype
        self.axes = (array.axis,)
        if array.encoding is not None:
            self.load_cost = DECODING_COST

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        if axis != self._array.axis:  # a block across the lines maps the whole file, so take fewer of them
            cells *= 4
        return super().cuts(axis, cells)

    def load(self, axis: Axis, lines: slice) -> DenseBlock:
        if axis == self._array.axis and self._takes_all_columns and not lines.step:
            values = self._array.mapped(lines.start, lines.stop)
        else:
            values = self._gathered(axis, lines)
        return DenseBlock(values=as_floats(values), axis=axis, start=lines.start, weights=self.weights_of(axis, lines))

    def _gathered(self, axis: Axis, lines: slice) -> Array:
        """A copy of these rows or columns of the source, with a row for each."""
        rows = lines if axis == ROWS else slice(None)
        columns = self._columns if axis == ROWS else self._columns[lines]
        if self._array.axis == ROWS:
            values = self._array.gathered(np.arange(*rows.indices(self.n_rows)), columns)
        else:
            values = self._array.gathered(columns, rows)
        return values if axis == self._array.axis else values.T


def source_of(array: Array | DiskArray, columns: Positions, weights: Floats | None) -> SliceableSource:
    """A source of these columns of an array, whether that is in memory or in a file."""
    if isinstance(array, DiskArray):
        return DiskSource(array, columns, weights)
    return ArrayTable(array).select(columns, weights)


class Spill:
    """Collects rows of `length` cells: in memory while they are few, and in a temporary file beyond `room` bytes."""

    def __init__(self, length: int, dtype: np.dtype[Any], room: float) -> None:
        self._length = length
        self._dtype = dtype
        self._room = room
        self._held: list[Array] = []
        self._holder: OpenFile | None = None
        self._n_rows = 0

    def add(self, rows: Array) -> None:
        self._held.append(rows.astype(self._dtype, copy=False))
        self._n_rows += len(rows)
        if self._n_rows * self._length * self._dtype.itemsize > self._room:
            self._write_held()

    def _write_held(self) -> None:
        with writing_temporary():
            if self._holder is None:
                self._holder = temporary_file()
            for rows in self._held:
                self._holder.file.write(np.ascontiguousarray(rows).data)
            self._holder.file.flush()
        self._held = []

    def mapped(self) -> Array:
        """All the rows as one NumPy array, whose pages may lie in the file."""
        stored = self.array()
        return stored.mapped(0, self._n_rows) if isinstance(stored, DiskArray) else stored

    def array(self) -> Array | DiskArray:
        """All the rows: as a NumPy array if they stayed in memory, and otherwise as a `DiskArray`."""
        if self._holder is not None:
            return DiskArray(
                holder=self._holder, offset=0, dtype=self._dtype, n_lines=self._n_rows, length=self._length
            )
        if not self._held:
            return np.zeros((0, self._length), self._dtype)
        return np.concatenate(self._held)
