"""`Panel`: one layer as a matrix of rows × cells, which is a view where the layer's strides allow it."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from pcakit._base import Array, Floats, Positions
from pcakit._base.devices import Device, is_device_array
from pcakit._shapes.cube import Store
from pcakit._shapes.shape import Layer, Shape, boxes
from pcakit._sources.base import as_floats, is_small_float


class Panel:
    """`row_axes` are the store's axes that count the rows. A cell that equals one of the `gap_codes` is a gap."""

    def __init__(self, store: Store, row_axes: Sequence[int], gap_codes: Floats) -> None:
        array = store.array
        if is_device_array(array) and _is_plain_host_tensor(array):
            array = Device.of(array).get(array)
        self.store = store._replace(array=array)
        self._gap_codes = gap_codes
        self._row_axes = list(row_axes)
        self._cell_axes = [axis for axis in range(len(array.shape)) if axis not in row_axes]
        self.row_lengths = [int(array.shape[axis]) for axis in self._row_axes]
        self.cell_lengths = [int(array.shape[axis]) for axis in self._cell_axes]
        self.n_rows = math.prod(self.row_lengths)
        self.n_cells = math.prod(self.cell_lengths)
        self.is_in_memory = isinstance(array, np.ndarray)
        #: The stored cells as a matrix, if that takes no copy.
        self.view = self._as_view(array) if self.is_in_memory else None

    @classmethod
    def of(cls, shape: Shape, layer: Layer, store: Store, gap_codes: Floats) -> "Panel":
        return cls(store, [layer.dims.index(dim) for dim in shape.row_dims], gap_codes)

    def holding(self, stored: Array) -> "Panel":
        """A panel of some stored rows that were read from this one, and are decoded as its own are."""
        return Panel(self.store._replace(array=stored, chunks=None), [0], self._gap_codes)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the numbers that the cells stand for. Whole numbers stay so, even where some mark gaps."""
        encoding = self.store.encoding
        if encoding is not None and (encoding.scale != 1 or encoding.offset != 0):
            return encoding.decoded
        return np.dtype(np.float32) if is_small_float(self.store.dtype) else self.store.dtype

    @property
    def is_plain(self) -> bool:
        """Whether the stored cells are the numbers themselves."""
        return self.store.encoding is None and not len(self._gap_codes)

    @property
    def row_bytes(self) -> int:
        return self.n_cells * self.store.dtype.itemsize

    def _as_view(self, array: Array) -> Array | None:
        if not (_merge(array, self._row_axes) and _merge(array, self._cell_axes)):
            return None
        view: Array = self.as_matrix(array, np)
        return view

    def as_matrix(self, array: Any, xp: Any) -> Any:
        """A box of the layer, or all of it, as rows × cells, by this namespace of the array API."""
        n_rows = math.prod(array.shape[axis] for axis in self._row_axes)
        n_cells = math.prod(array.shape[axis] for axis in self._cell_axes)
        permute = getattr(xp, "permute_dims", None) or xp.transpose
        return xp.reshape(permute(array, (*self._row_axes, *self._cell_axes)), (n_rows, n_cells))

    # The chunks of a file

    @property
    def rows_per_chunk(self) -> int:
        """The fewest rows that cover whole chunks."""
        return self._per_chunk(self._row_axes)

    @property
    def cells_per_chunk(self) -> int:
        """The fewest cells that cover whole chunks."""
        return self._per_chunk(self._cell_axes)

    def _per_chunk(self, axes: list[int]) -> int:
        shape, chunks = self.store.array.shape, self.store.chunks
        for place, axis in enumerate(axes):
            if chunks is not None and min(chunks[axis], shape[axis]) > 1:
                return int(min(chunks[axis], shape[axis]) * math.prod(shape[inner] for inner in axes[place + 1 :]))
        return 1

    # Reading

    def stored(self, rows: slice, cells: slice | None = None) -> Array:
        """A run of rows as they are stored, with all the cells or a run of them."""
        cells = cells or slice(0, self.n_cells)
        if self.view is not None:
            return self.view[rows, cells]
        cell_boxes = list(boxes(self.cell_lengths, cells.start, cells.stop))
        runs = [
            joined_pieces([self._read(row_box, cell_box) for cell_box in cell_boxes], axis=1)
            for row_box in boxes(self.row_lengths, rows.start, rows.stop)
        ]
        return joined_pieces(runs, axis=0) if runs else np.zeros((0, cells.stop - cells.start), self.store.dtype)

    def _read(self, row_box: tuple[slice, ...], cell_box: tuple[slice, ...]) -> Array:
        by_axis = dict(zip([*self._row_axes, *self._cell_axes], [*row_box, *cell_box], strict=True))
        box = self.store.array[tuple(by_axis[axis] for axis in sorted(by_axis))]
        box = Device.of(box).get(box) if is_device_array(box) else np.asanyarray(box)
        matrix: Array = self.as_matrix(box, np)
        return matrix

    def decoded(self, stored: Array) -> Array:
        """Stored cells as float32 or float64, with NaN for the gaps."""
        cells = np.asarray(stored)
        encoding = self.store.encoding
        if encoding is None:
            values = as_floats(cells)
        elif self.dtype == encoding.decoded:
            values = encoding.decode(cells)
        else:  # only its gaps are encoded
            meant = cells.astype(encoding.stored, copy=False).view(encoding.meant)
            values = _with_gaps(as_floats(meant), [meant == code for code in encoding.gap_codes])
        with np.errstate(over="ignore"):  # a code may lie beyond float32
            masks = [values == values.dtype.type(code) for code in self._gap_codes]
        if hasattr(stored, "mask"):
            masks.append(np.ma.getmaskarray(stored))
        return _with_gaps(values, masks)

    def numbers(self, rows: slice, cells: Positions | slice) -> Array:
        """These cells of these rows, decoded. The slice of rows may have a step."""
        first, end, step = rows.indices(self.n_rows)
        if self.view is not None:
            stored = self.view[rows]
        elif step == 1 or first >= end:
            stored = self.stored(slice(first, end))
        else:
            stored = joined_pieces([self.stored(slice(row, row + 1)) for row in range(first, end, step)], axis=0)
        return self.decoded(stored[:, cells] if isinstance(cells, slice) else stored.take(cells, axis=1))


def _is_plain_host_tensor(tensor: Any) -> bool:
    """Whether NumPy can view a tensor as it lies."""
    return Device.of(tensor).is_host and not str(tensor.dtype).rpartition(".")[2].startswith(("bfloat", "float8"))


def _merge(array: Array, axes: Sequence[int]) -> bool:
    """Whether one stride steps through these axes in their order."""
    long_axes = [axis for axis in axes if array.shape[axis] > 1]
    return all(
        array.strides[outer] == array.strides[inner] * array.shape[inner] for outer, inner in pairwise(long_axes)
    )


def joined_pieces(pieces: list[Array], axis: int) -> Array:
    """The pieces as one array, with any masks that they have."""
    if len(pieces) == 1:
        return pieces[0]
    join = np.ma.concatenate if any(hasattr(piece, "mask") for piece in pieces) else np.concatenate
    return np.asanyarray(join(pieces, axis=axis))


def _with_gaps(values: Array, masks: list[Array]) -> Array:
    """The values with NaN under each mask. They are not changed, since they may be the user's."""
    for mask in masks:
        if mask.any():
            values = np.where(mask, np.nan, values)
    return values
