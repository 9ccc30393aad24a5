"""NumPy arrays and memory maps, and whatever converts to one."""

from typing import Any

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, InputError, Positions
from pcakit._base.devices import Device, is_device_array
from pcakit._blocks import DenseBlock
from pcakit._sources.base import SliceableSource, as_floats, is_small_float
from pcakit._sources.table import MatrixTable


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
            "Reshape them to one row for each observation, as with data.reshape(len(data), -1)."
        )


def real_array(data: Any, what: str = "The data") -> Array:
    """`data` as an array of real numbers, with no copy if it is one already."""
    if is_device_array(data):
        data = Device.of(data).get(data)
    try:
        if isinstance(data, list | tuple) and any(hasattr(row, "mask") and isinstance(row, np.ndarray) for row in data):
            data = np.ma.stack(data)
        array = data if isinstance(data, np.ndarray) and not isinstance(data, np.matrix) else np.asarray(data)
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{what} are not a table: give every row the same length. ({error})") from None
    if array.dtype.kind in "OUS":
        return _numbers_in(np.asarray(data, dtype=object), what)
    check_real(array.dtype, what)
    return array


def _numbers_in(objects: Array, what: str) -> Floats:
    if objects.ndim == 0:
        raise InputError(f"{what} must be numbers in an array, a list or a frame, not {type(objects.item())}.")
    numbers = np.empty(objects.shape)
    for cell, value in np.ndenumerate(objects):
        try:
            if isinstance(value, str | bytes | complex):
                raise TypeError
            numbers[cell] = np.nan if value is None else float(value)
        except (TypeError, ValueError, OverflowError):
            place = ", ".join(f"{word} {at}" for word, at in zip(("row", "column"), cell, strict=False))
            kind = "the text " if isinstance(value, str | bytes) else ""
            raise InputError(
                f"{what} hold {kind}{value!r} at {place} (counting from 0), which is not a real number. "
                "Convert it, or pass a data frame, where text columns become labels."
            ) from None
    return numbers


class ArrayTable(MatrixTable):
    def __init__(self, data: Any) -> None:
        self.array = real_array(data)
        check_two_dimensions(self.array.shape)
        self.n_rows, self.n_columns = self.array.shape

    def transposed(self) -> "ArrayTable":
        return ArrayTable(self.array.T)

    def select(self, columns: Positions, weights: Floats | None) -> "ArraySource":
        if len(columns) and columns.tobytes() == np.arange(columns[0], columns[-1] + 1).tobytes():
            return ArraySource(self.array[:, columns[0] : columns[-1] + 1], None, weights)
        return ArraySource(self.array, columns, weights)


class ArraySource(SliceableSource):
    def __init__(self, array: Array, columns: Positions | None, weights: Floats | None) -> None:
        self._array, self._columns, self.weights = array, columns, weights
        self.n_rows, self.n_columns = len(array), array.shape[1] if columns is None else len(columns)
        self.dtype = np.dtype(np.float32) if is_small_float(array.dtype) else array.dtype
        by_rows = abs(array.strides[1]) <= abs(array.strides[0])
        self.axes = (ROWS, COLUMNS) if by_rows else (COLUMNS, ROWS)
        self._masked = hasattr(array, "mask")
        is_view = array.dtype in (np.float32, np.float64) and array.itemsize in array.strides
        self.load_cost = 0.0 if is_view and columns is None and not self._masked else 1e-9

    def load(self, axis: Axis, lines: slice) -> DenseBlock:
        if axis == ROWS:
            part = self._array[lines] if self._columns is None else self._array[lines].take(self._columns, 1)
        else:
            part = self._array[:, lines if self._columns is None else self._columns[lines]].T
        values = as_floats(np.asarray(part))
        if self._masked:
            values = np.where(np.ma.getmaskarray(part), np.nan, values)
        return DenseBlock(values, axis, lines.start, self.weights_of(axis, lines))
