"""Arrays that stay in their files, and are read a box at a time."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from pcakit._base import Array
from pcakit._base.files import Stamp, reporting_damage
from pcakit._base.silence import silenced
from pcakit._shapes.cube import Store
from pcakit._shapes.panel import joined_pieces

Box = tuple[slice, ...]


class GuardedArray:
    """Another such array, whose reading fails with a clear error if its file is damaged or has changed."""

    def __init__(self, array: Any, stamp: Stamp, name: str, form: str) -> None:
        self._array = array
        self._stamp = stamp
        self._name = name
        self._form = form
        self.shape = array.shape

    def __getitem__(self, box: Box) -> Array:
        with self._stamp.unchanged(), reporting_damage(self._name, self._form), silenced():
            values: Array = np.asanyarray(self._array[box])
        return values


class JoinedArray:
    """Several stores, one after another along an axis. Unless they are encoded alike, each is decoded as it is read."""

    def __init__(self, stores: Sequence[Store], axis: int) -> None:
        self._stores = stores
        self._axis = axis
        self._starts = [0, *accumulate(store.array.shape[axis] for store in stores)]
        self._are_alike = all(store.encoding == stores[0].encoding for store in stores)
        first = stores[0].array.shape
        self.shape = (*first[:axis], self._starts[-1], *first[axis + 1 :])

    def as_store(self) -> Store:
        first = self._stores[0]
        if self._are_alike:
            dtype = np.result_type(*(store.dtype for store in self._stores))
            return Store(self, dtype, first.encoding, first.chunks)
        dtypes = [store.dtype if store.encoding is None else store.encoding.decoded for store in self._stores]
        return Store(self, np.result_type(*dtypes), chunks=first.chunks)

    def __getitem__(self, box: Box) -> Array:
        first, end, _ = box[self._axis].indices(self._starts[-1])
        pieces = []
        for store, start, stop in zip(self._stores, self._starts, self._starts[1:], strict=False):
            if start < end and first < stop:
                run = slice(max(first, start) - start, min(end, stop) - start)
                pieces.append(self._read(store, (*box[: self._axis], run, *box[self._axis + 1 :])))
        return joined_pieces(pieces, self._axis)

    def _read(self, store: Store, box: Box) -> Array:
        piece: Array = np.asanyarray(store.array[box])
        if self._are_alike or store.encoding is None:
            return piece
        decoded = store.encoding.decode(np.asarray(piece))
        return np.ma.array(decoded, mask=piece.mask) if hasattr(piece, "mask") else decoded


class WithNewAxis:
    """An array with one more axis at the front, of length 1."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self.shape = (1, *array.shape)

    def __getitem__(self, box: Box) -> Array:
        values: Array = np.asanyarray(self._array[box[1:]])
        return values[None]
