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


def _close(file: IO[bytes]) -> None:
    with contextlib.suppress(OSError):  # a full disk refuses the last flush too
        file.close()


class OpenFile:
    """Closes a file when the last array or table that reads it has gone. One with a `name` is the user's."""

    def __init__(self, file: IO[bytes], name: str | None = None) -> None:
        self.file, self.stamp = file, None if name is None else Stamp(file.fileno(), name)
        self.close = weakref.finalize(self, _close, file)

    def read_into(self, array: Array, start: int) -> None:
        """A user's file is not mapped, since a map of one that is then shortened ends the process."""
        rest = array.reshape(-1).view(np.uint8).data
        while len(rest) and (count := self._read(rest, start)):
            rest, start = rest[count:], start + count

    def _read(self, into: memoryview, start: int) -> int:
        if hasattr(os, "preadv"):
            return os.preadv(self.file.fileno(), [into], start)
        with _SEEKING:  # Windows has one position in a file for all threads
            self.file.seek(start)
            return int(self.file.readinto(into))  # type: ignore[attr-defined]


def temporary_file() -> OpenFile:
    """It has no name, so it goes even if the process is killed."""
    return OpenFile(tempfile.TemporaryFile(prefix="pcakit-"))


@contextlib.contextmanager
def writing_temporary() -> Iterator[None]:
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
    """Lines stored one after another: the rows if `axis` is ROWS, else the columns."""

    holder: OpenFile
    offset: int
    dtype: np.dtype[Any]
    n_lines: int
    length: int
    axis: Axis = ROWS
    #: How the file stores the cells. `dtype` is theirs once they are decoded.
    encoding: Encoding | None = None

    def decoded(self, encoding: Encoding | None) -> "DiskArray":
        return self if encoding is None else replace(self, dtype=encoding.decoded, encoding=encoding)

    @property
    def shape(self) -> tuple[int, int]:
        return (self.n_lines, self.length) if self.axis == ROWS else (self.length, self.n_lines)

    @property
    def T(self) -> "DiskArray":
        return replace(self, axis=COLUMNS if self.axis == ROWS else ROWS)

    def mapped(self, first: int, last: int) -> Array:
        """These lines, which leave resident memory with the array."""
        if self.encoding is not None:
            stored = replace(self, dtype=self.encoding.stored, encoding=None)
            return self.encoding.decode(stored.mapped(first, last))
        start, count = self.offset + first * self.length * self.dtype.itemsize, (last - first) * self.length
        if count == 0:
            return np.zeros((last - first, self.length), self.dtype)
        if self.holder.stamp is not None:
            with self.holder.stamp.held():
                self.holder.read_into(lines := np.empty((last - first, self.length), self.dtype), start)
            return lines
        slack = start % mmap.ALLOCATIONGRANULARITY
        size = slack + count * self.dtype.itemsize
        pages = mmap.mmap(self.holder.file.fileno(), size, access=mmap.ACCESS_READ, offset=start - slack)
        return np.frombuffer(pages, self.dtype, count, slack).reshape(-1, self.length)

    def gathered(self, lines: Positions, places: slice | Positions) -> Array:
        width = len(range(self.length)[places] if isinstance(places, slice) else places)
        result = np.empty((len(lines), width), self.dtype)
        step = max(1, tuning.MAPPED_BYTES // (self.length * self.dtype.itemsize))
        if self.holder.stamp is not None and len(lines) * max(16, 30_000 // (1 + self.length)) < self.n_lines:
            step = 1  # so few that the others are not worth reading
        for strip in np.unique(lines // step).tolist():
            within = np.flatnonzero(lines // step == strip)
            first = int(lines[within].min())
            view, picked = self.mapped(first, int(lines[within].max()) + 1), lines[within] - first
            result[within] = view[picked, places] if isinstance(places, slice) else view[np.ix_(picked, places)]
        return result


class DiskVector:
    """A `DiskArray` of one column, as far as a compressed matrix needs its vectors."""

    def __init__(self, array: DiskArray) -> None:
        self._array, self.dtype, self.itemsize = array, array.dtype, array.dtype.itemsize

    def __len__(self) -> int:
        return self._array.n_lines

    def __getitem__(self, entries: slice) -> Array:
        return self._array.mapped(int(entries.start), int(entries.stop))[:, 0]


class DiskSource(SliceableSource):
    on_disk = True
    load_cost = 3e-10

    def __init__(self, array: DiskArray, columns: Positions, weights: Floats | None) -> None:
        self._array, self._columns, self.weights = array, columns, weights
        self._whole = np.array_equal(columns, np.arange(array.shape[1]))
        self.n_rows, self.n_columns = array.shape[0], len(columns)
        self.dtype, self.axes = array.dtype, (array.axis,)
        if array.encoding is not None:
            self.load_cost = 3e-9

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        # A block across the lines maps the whole file, so take fewer of them.
        return super().cuts(axis, cells if axis == self._array.axis else 4 * cells)

    def load(self, axis: Axis, lines: slice) -> DenseBlock:
        array = self._array
        if axis == array.axis and self._whole and not lines.step:
            values = array.mapped(lines.start, lines.stop)
        else:
            rows = lines if axis == ROWS else slice(None)
            columns = self._columns if axis == ROWS else self._columns[lines]
            if array.axis == ROWS:
                values = array.gathered(np.arange(*rows.indices(self.n_rows)), columns)
            else:
                values = array.gathered(columns, rows)
            values = values if axis == array.axis else values.T
        return DenseBlock(as_floats(values), axis, lines.start, self.weights_of(axis, lines))


def source_of(array: Array | DiskArray, columns: Positions, weights: Floats | None) -> SliceableSource:
    return (
        DiskSource(array, columns, weights)
        if isinstance(array, DiskArray)
        else ArrayTable(array).select(columns, weights)
    )


class Spill:
    """Collects rows: in memory while they are few, and in a temporary file beyond `room` bytes."""

    def __init__(self, length: int, dtype: np.dtype[Any], room: float) -> None:
        self._length, self._dtype, self._room = length, dtype, room
        self._held: list[Array] = []
        self._holder: OpenFile | None = None
        self._n_rows = 0

    def add(self, rows: Array) -> None:
        self._held.append(rows.astype(self._dtype, copy=False))
        self._n_rows += len(rows)
        if self._n_rows * self._length * self._dtype.itemsize > self._room:
            with writing_temporary():
                self._holder = self._holder or temporary_file()
                for held in self._held:
                    self._holder.file.write(np.ascontiguousarray(held).data)
                self._holder.file.flush()
            self._held = []

    def mapped(self) -> Array:
        """As one array, whose pages may lie in the file."""
        stored = self.array()
        return stored.mapped(0, self._n_rows) if isinstance(stored, DiskArray) else stored

    def array(self) -> Array | DiskArray:
        if self._holder is None:
            return np.concatenate(self._held) if self._held else np.zeros((0, self._length), self._dtype)
        return DiskArray(self._holder, 0, self._dtype, self._n_rows, self._length)
