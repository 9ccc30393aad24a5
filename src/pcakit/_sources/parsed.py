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


class Chunk(NamedTuple):
    numbers: Array  # rows × variables, with NaN for gaps
    labels: list["pl.Series"]
    counter: "pl.Series | None" = None  # the rows' numbers in the file, where it has any


class KeptChunks:
    """In memory up to `room` bytes, and beyond that in a nameless temporary file."""

    def __init__(self, variables: Positions, labels: Positions, room: float) -> None:
        self._variables = {column: at for at, column in enumerate(variables.tolist())}
        self._labels = {column: at for at, column in enumerate(labels.tolist())}
        self._holder = OpenFile(tempfile.SpooledTemporaryFile(max(1, int(room)), prefix="pcakit-"))  # noqa: SIM115
        self._starts: list[int] = []
        self._is_whole, self._lock = False, threading.Lock()

    def keeping(self, chunks: Iterator[Chunk]) -> Generator[Chunk, None, None]:
        """The same chunks. If the disk is too full to keep them, the text will be parsed again after all."""
        file, has_room = self._holder.file, True
        for chunk in chunks:
            try:
                if has_room:
                    self._starts.append(file.tell())
                    pickle.dump(chunk, file, 5)
                    file.flush()
            except OSError:
                has_room = False
                self._holder.close()
            yield chunk
        self._is_whole = has_room

    def holds(self, variables: Positions, labels: Positions) -> bool:
        has_variables = self._variables.keys() >= set(variables.tolist())
        return self._is_whole and has_variables and self._labels.keys() >= set(labels.tolist())

    def chunks(self, variables: Positions, labels: Positions) -> Generator[Chunk, None, None]:
        places = np.array([self._variables[column] for column in variables.tolist()], np.intp)
        are_all = np.array_equal(places, np.arange(len(self._variables)))
        for start in self._starts:
            with self._lock:
                self._holder.file.seek(start)
                numbers, series, counter = pickle.load(self._holder.file)
            own = [series[self._labels[column]] for column in labels.tolist()]
            yield Chunk(numbers if are_all else numbers[:, places], own, counter)
