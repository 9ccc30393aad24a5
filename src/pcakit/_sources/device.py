"""PyTorch tensors, CuPy arrays, and whatever else speaks the array API, where they live."""

import math
from typing import Any

import numpy as np

from pcakit._base import COLUMNS, ROWS, Axis, Floats, InputError, Positions
from pcakit._base.devices import Device
from pcakit._blocks import DenseBlock
from pcakit._blocks.device import DeviceBlock
from pcakit._sources.array import check_real, check_two_dimensions
from pcakit._sources.base import COPYING_COST, SliceableSource, as_floats, counts_as_float32
from pcakit._sources.table import MemoryTable


def numpy_dtype(array: Any) -> np.dtype[Any]:
    """NumPy's type for an array of any library. float32 stands for the small floats that it lacks, such as bfloat16."""
    name = str(array.dtype).rpartition(".")[2]
    if name.startswith(("bfloat", "float8")):
        return np.dtype("float32")
    if "complex" in name:
        return np.dtype("complex64")
    return np.dtype(name)


def _item_bytes(array: Any) -> int:
    """The bytes of one cell. Only PyTorch has types that NumPy lacks."""
    return int(array.element_size()) if hasattr(array, "element_size") else numpy_dtype(array).itemsize


class DeviceTable(MemoryTable):
    """A dense array of another library than NumPy, which stays on its device."""

    def __init__(self, array: Any) -> None:
        if "sparse" in str(getattr(array, "layout", "")):
            raise InputError("Sparse tensors cannot be read. Pass a SciPy sparse matrix, or a dense tensor.")
        check_real(numpy_dtype(array))
        check_two_dimensions(tuple(array.shape))
        self._array = array.detach() if hasattr(array, "detach") else array
        self.n_rows, self.n_columns = array.shape

    def bare_array(self) -> Any:
        return self._array

    def select(self, columns: Positions, weights: Floats | None) -> "DeviceSource":
        takes_all = np.array_equal(columns, np.arange(self.n_columns))
        return DeviceSource(self._array, None if takes_all else columns, weights)


class DeviceSource(SliceableSource):
    """Some columns of an array on a device, or all of them if `columns` is None.

    A tensor in the host's memory gives plain blocks, for the compiled kernels.
    """

    def __init__(self, array: Any, columns: Positions | None, weights: Floats | None) -> None:
        self._array = array
        self._columns = columns
        self.weights = weights
        self.n_rows = array.shape[0]
        self.n_columns = array.shape[1] if columns is None else len(columns)
        self.dtype = numpy_dtype(array)
        self.device = Device.of(array)
        lies_by_columns = hasattr(array, "stride") and array.stride(0) < array.stride(1)
        self.axes = (COLUMNS, ROWS) if lies_by_columns else (ROWS, COLUMNS)
        gives_views = str(array.dtype).endswith(("float32", "float64")) and columns is None
        self.load_cost = 0.0 if gives_views else COPYING_COST

    @property
    def nbytes(self) -> float:
        """On a card, all that the array takes of its memory, with any columns that were not chosen."""
        if self.device.is_host:
            return super().nbytes
        return float(math.prod(self._array.shape) * _item_bytes(self._array))

    def load(self, axis: Axis, lines: slice) -> DenseBlock:
        device = self.device
        xp = device.xp
        with device.current():
            cells = self._lines(axis, lines)
            weights = self.weights_of(axis, lines)
            if device.is_host or not device.has_float64:
                return DenseBlock(values=as_floats(device.get(cells)), axis=axis, start=lines.start, weights=weights)
            dtype = xp.float32 if counts_as_float32(self.dtype) else xp.float64
            values = xp.astype(cells, dtype, copy=False)
        return DeviceBlock(values=values, axis=axis, start=lines.start, weights=weights, device=device)

    def _lines(self, axis: Axis, lines: slice) -> Any:
        """These rows or columns of the source, with a row for each, still on the device."""
        if self._columns is None:
            return self._array[lines, :] if axis == ROWS else self._array[:, lines].T
        xp = self.device.xp
        if axis == ROWS:
            return xp.take(self._array[lines, :], self.device.put(self._columns), axis=1)
        return xp.take(self._array, self.device.put(self._columns[lines]), axis=1).T
