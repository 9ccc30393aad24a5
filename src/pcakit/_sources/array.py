"""NumPy arrays and memory maps, and whatever converts to one."""

from typing import Any

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, InputError, Positions
from pcakit._base.copying import copy_with
from pcakit._base.devices import Device, is_device_array
from pcakit._blocks import DenseBlock
from pcakit._sources.as_bytes import byte_source
from pcakit._sources.base import COPYING_COST, SliceableSource, as_floats, is_small_float
from pcakit._sources.table import MatrixTable

_KERNEL_DTYPES = np.dtype(np.float64), np.dtype(np.float32)
_FOR_FEWER_DIMENSIONS = "Reshape them to one row for each observation, as with data.reshape(len(data), -1)."
_FOR_MORE_DIMENSIONS = "Pass an array to pcakit.fit, with dim= for the dimensions that count the rows."


def check_real(dtype: np.dtype[Any], what: str = "The data") -> None:
    if dtype.kind == "c":
        raise InputError(
            f"{what} hold complex numbers, and PCA here is real. "
            "Use their absolute values, or the real and imaginary parts as separate columns."
        )
    if dtype.kind not in "biuf" and not is_small_float(dtype):
        raise InputError(
            f"{what} have dtype {dtype}, which is not a number. "
            "Pass a data frame, where such columns become labels, or only the numeric columns."
        )


def check_two_dimensions(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(
            f"The data have shape {shape}, and PCA needs rows × columns. "
            + (_FOR_MORE_DIMENSIONS if len(shape) > 2 else _FOR_FEWER_DIMENSIONS)
        )


def real_array(data: Any, what: str = "The data") -> Array:
    """`data` as an array of real numbers, with no copy if it is one already. An error calls the data `what`."""
    if type(data) is np.ndarray and data.dtype.kind in "biuf":
        return data
    if is_device_array(data):
        data = Device.of(data).get(data)
    try:
        if isinstance(data, list | tuple) and _has_masked_rows(data):
            data = np.ma.stack(data)
        is_array = isinstance(data, np.ndarray) and not isinstance(data, np.matrix)
        array: Array = data if is_array else np.asarray(data)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{what} are not a table: give every row the same length. ({error})") from None
    if array.dtype.kind in "OUS":
        return _numbers_in(np.asarray(data, dtype=object), what)
    check_real(array.dtype, what)
    return array


def _has_masked_rows(rows: list[Any] | tuple[Any, ...]) -> bool:
    return any(hasattr(row, "mask") and isinstance(row, np.ndarray) for row in rows)


def _numbers_in(objects: Array, what: str) -> Floats:
    """Converts an array of objects to floats, with NaN for None. An error names the first cell that is no number."""
    if objects.ndim == 0:
        raise InputError(f"{what} must be numbers in an array, a list or a frame, not {type(objects.item())}.")
    numbers = np.empty(objects.shape)
    for cell, value in np.ndenumerate(objects):
        try:
            if isinstance(value, str | bytes | complex):
                raise TypeError
            numbers[cell] = np.nan if value is None else float(value)
        except (TypeError, ValueError, OverflowError):
            location = ", ".join(f"{word} {position}" for word, position in zip(("row", "column"), cell, strict=False))
            shown = f"the text {value!r}" if isinstance(value, str | bytes) else repr(value)
            raise InputError(
                f"{what} hold {shown} at {location} (counting from 0), which is not a real number. "
                "Convert it, or pass a data frame, where text columns become labels."
            ) from None
    return numbers


class ArrayTable(MatrixTable):
    """A dense array in memory. Its columns have no names, and all are numbers."""

    def __init__(self, data: Any) -> None:
        self.array = real_array(data)
        check_two_dimensions(self.array.shape)
        self.n_rows, self.n_columns = self.array.shape

    def transposed(self) -> "ArrayTable":
        return ArrayTable(self.array.T)

    def bare_array(self) -> Array | None:
        return None if self.labelled or self.origin is not ArrayTable.origin else self.array

    def snapshot(self) -> "ArrayTable":
        is_bare = type(self) is ArrayTable and self.origin is ArrayTable.origin and self.names is None
        if self.is_snapshot or self.labelled or not is_bare:
            return self
        return copy_with(self, array=self.array.copy(order="K"), is_snapshot=True)

    def select(self, columns: Positions, weights: Floats | None) -> "ArraySource":
        if len(columns):
            first = int(columns[0])
            end = first + len(columns)
            if columns.tobytes() == np.arange(first, end).tobytes():  # neighbours, so a view will do
                return ArraySource(self.array[:, first:end], None, weights)
        return ArraySource(self.array, columns, weights)


class ArraySource(SliceableSource):
    """Some columns of an array, or all of them if `columns` is None. A masked cell is a gap."""

    is_in_memory = True

    def __init__(self, array: Array, columns: Positions | None, weights: Floats | None) -> None:
        self._array = array
        self._columns = columns
        self._is_masked = hasattr(array, "mask")
        self.weights = weights
        self.n_rows = len(array)
        self.n_columns = array.shape[1] if columns is None else len(columns)
        self.dtype = np.dtype(np.float32) if is_small_float(array.dtype) else array.dtype
        lies_by_rows = abs(array.strides[1]) <= abs(array.strides[0])
        self.axes = (ROWS, COLUMNS) if lies_by_rows else (COLUMNS, ROWS)
        suits_kernels = array.dtype in _KERNEL_DTYPES and array.itemsize in array.strides
        gives_views = suits_kernels and columns is None and not self._is_masked
        self.load_cost = 0.0 if gives_views else COPYING_COST

    def as_bytes(self) -> SliceableSource | None:
        if self._columns is not None or self._is_masked:
            return None
        return byte_source(self._array, self.axes[0], self.weights)

    def load(self, axis: Axis, lines: slice) -> DenseBlock:
        if axis == ROWS:
            cells = self._array[lines]
            if self._columns is not None:
                cells = cells.take(self._columns, axis=1)
        else:
            columns = lines if self._columns is None else self._columns[lines]
            cells = self._array[:, columns].T
        values = as_floats(np.asarray(cells))
        if self._is_masked:
            values = np.where(np.ma.getmaskarray(cells), np.nan, values)
        return DenseBlock(values, axis, lines.start, self.weights_of(axis, lines))
