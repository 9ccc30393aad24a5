"""Bare arrays of more than two dimensions in files, which are read a box at a time."""

from pathlib import Path
from typing import Any

import numpy as np

from pcakit._base import Array
from pcakit._base.files import Stamp
from pcakit._formats.grids.stored import Box, GuardedArray
from pcakit._shapes.cube import Store, cube_of_store, store_of
from pcakit._shapes.table import ShapedTable
from pcakit._sources.disk import DiskArray

#: A slice of fewer cells than this is read whole, even if only a part is wanted.
_LEAST_RUN = 4096


class _InLines:
    """An array whose cells lie one after another in a file, in C's order or in Fortran's."""

    def __init__(self, lines: DiskArray, shape: tuple[int, ...], is_fortran: bool) -> None:
        self._lines = lines
        self._is_fortran = is_fortran
        self.shape = shape

    def __getitem__(self, box: Box) -> Array:
        shape, box = (self.shape[::-1], box[::-1]) if self._is_fortran else (self.shape, box)
        cells = self._read(shape, box, first=0)
        return cells.T if self._is_fortran else cells

    def _read(self, shape: tuple[int, ...], box: Box, first: int) -> Array:
        """A box of the array of this shape that starts at the cell `first`. Only its own runs of the file are read."""
        start, stop, _ = box[0].indices(shape[0])
        inner = int(np.prod(shape[1:]))
        is_whole_within = all(
            lines.indices(length)[:2] == (0, length) for lines, length in zip(box[1:], shape[1:], strict=True)
        )
        if is_whole_within or inner < _LEAST_RUN:
            cells = self._lines.mapped(first + start * inner, first + stop * inner)
            return cells.reshape(stop - start, *shape[1:])[(slice(None), *box[1:])]
        return np.stack([self._read(shape[1:], box[1:], first + index * inner) for index in range(start, stop)])


def npy_table(cells: DiskArray, shape: tuple[int, ...], is_fortran: bool) -> ShapedTable:
    """The table of an `.npy`, whose `cells` are given as one column."""
    store = Store(_InLines(cells, shape, is_fortran), cells.dtype)
    return ShapedTable(cube_of_store(store, f"NumPy {cells.dtype}"))


def chunked_table(array: Any, path: Path, name: str, form: str) -> ShapedTable:
    """The table of an open h5py dataset or Zarr array."""
    store = store_of(array)
    guarded = store._replace(array=GuardedArray(array, Stamp(path, name), name, form))
    return ShapedTable(cube_of_store(guarded, form))
