"""Chunks of a text file, kept from the fit's read so that its outputs need not parse it again."""

import pickle
import tempfile
import threading
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pcakit._base import Array, Positions
from pcakit._sources.disk import OpenFile

if TYPE_CHECKING:
    import polars as pl

#: The first protocol that writes an array without copying it.
_PICKLE_PROTOCOL = 5


class Chunk(NamedTuple):
    """A run of a stream's rows, as its reader gives them."""

    numbers: Array  # rows × variables, with NaN for gaps
    labels: list["pl.Series"]
    counter: "pl.Series | None" = None  # the rows' numbers in the file, where it has any


class KeptChunks:
    """Holds a stream's chunks: in memory up to `room` bytes, and beyond that in a nameless temporary file."""

    def __init__(self, variables: Positions, labels: Positions, room: float) -> None:
        # Where each of the table's columns lies among a chunk's numbers, or among its labels.
        self._variables = {column: position for position, column in enumerate(variables.tolist())}
        self._labels = {column: position for position, column in enumerate(labels.tolist())}
        self._holder = OpenFile(tempfile.SpooledTemporaryFile(max(1, int(room)), prefix="pcakit-"))  # noqa: SIM115
        self._offsets: list[int] = []
        self._is_whole = False
        self._lock = threading.Lock()

    def keeping(self, chunks: Iterator[Chunk]) -> Generator[Chunk, None, None]:
        """Yields the chunks, and keeps each. If the disk is too full for that, the text will be parsed again."""
        file = self._holder.file
        has_room = True
        for chunk in chunks:
            if has_room:
                try:
                    self._offsets.append(file.tell())
                    pickle.dump(chunk, file, _PICKLE_PROTOCOL)
                    file.flush()
                except OSError:
                    has_room = False
                    self._holder.close()
            yield chunk
        self._is_whole = has_room

    def holds(self, variables: Positions, labels: Positions) -> bool:
        """Whether every row of these variables and labels was kept."""
        has_variables = self._variables.keys() >= set(variables.tolist())
        return self._is_whole and has_variables and self._labels.keys() >= set(labels.tolist())

    def chunks(self, variables: Positions, labels: Positions) -> Generator[Chunk, None, None]:
        """Yields the kept chunks again, with only these variables and labels."""
        positions = np.array([self._variables[column] for column in variables.tolist()], np.intp)
        wants_all = np.array_equal(positions, np.arange(len(self._variables)))
        for offset in self._offsets:
            with self._lock:
                self._holder.file.seek(offset)
                chunk = pickle.load(self._holder.file)
            series = [chunk.labels[self._labels[column]] for column in labels.tolist()]
            yield Chunk(chunk.numbers if wants_all else chunk.numbers[:, positions], series, chunk.counter)
