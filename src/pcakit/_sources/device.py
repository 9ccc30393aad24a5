"""PyTorch tensors, CuPy arrays, and whatever else speaks the array API, where they live."""

from typing import Any

import numpy as np

from pcakit._base import COLUMNS, ROWS, Axis, Floats, InputError, Positions
from pcakit._base.devices import Device
from pcakit._blocks import DenseBlock
from pcakit._blocks.device import DeviceBlock
from pcakit._sources.array import check_real, check_two_dimensions
from pcakit._sources.base import SliceableSource, as_floats, counts_as_float32
from pcakit._sources.table import MemoryTable


def numpy_dtype(array: Any) -> np.dtype[Any]:
    """float32 stands for the narrow floats that NumPy lacks, such as bfloat16."""
    name = str(array.dtype).rpartition(".")[2]
    return np.dtype("float32" if name.startswith(("bfloat", "float8")) else "complex64" if "complex" in name else name)


class DeviceTable(MemoryTable):
    def __init__(self, array: Any) -> None:
        if "sparse" in str(getattr(array, "layout", "")):
            raise InputError("Sparse tensors cannot be read. Pass a SciPy sparse matrix, or a dense tensor.")
        check_real(numpy_dtype(array))
        check_two_dimensions(tuple(array.shape))
        self._array = array.detach() if hasattr(array, "detach") else array
        self.n_rows, self.n_columns = array.shape

    def select(self, columns: Positions, weights: Floats | None) -> "DeviceSource":
        whole = np.array_equal(columns, np.arange(self.n_columns))
        return DeviceSource(self._array, None if whole else columns, weights)


class DeviceSource(SliceableSource):
    """A tensor in the host's memory gives plain blocks, for the compiled kernels."""

    def __init__(self, array: Any, columns: Positions | None, weights: Floats | None) -> None:
        self._array, self._columns, self.weights = array, columns, weights
        self.n_rows, self.n_columns = array.shape[0], array.shape[1] if columns is None else len(columns)
        self.dtype, self.device = numpy_dtype(array), Device.of(array)
        by_columns = hasattr(array, "stride") and array.stride(0) < array.stride(1)
        self.axes = (COLUMNS, ROWS) if by_columns else (ROWS, COLUMNS)
        self.load_cost = 0.0 if str(array.dtype).endswith(("float32", "float64")) and columns is None else 1e-9

    def load(self, axis: Axis, lines: slice) -> DenseBlock:
        device, xp = self.device, self.device.xp
        with device.current():
            part = self._array[lines, :] if axis == ROWS else self._array
            if self._columns is not None:
                part = xp.take(part, device.put(self._columns if axis == ROWS else self._columns[lines]), axis=1)
            elif axis == COLUMNS:
                part = part[:, lines]
            part, weights = part if axis == ROWS else part.T, self.weights_of(axis, lines)
            if device.is_host or not device.has_float64:
                return DenseBlock(as_floats(device.get(part)), axis, lines.start, weights)
            values = xp.astype(part, xp.float32 if counts_as_float32(self.dtype) else xp.float64, copy=False)
        return DeviceBlock(values, axis, lines.start, weights, device=device)
