"""An array of 8-bit integers, read as it lies. Krylov iterates on this, which spares it a conversion in each pass."""

import numpy as np

from pcakit import _kernels
from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats
from pcakit._base.record import record
from pcakit._blocks import DenseBlock
from pcakit._sources.base import SliceableSource

#: The kernel takes so many places at a time, at most.
_SHORTEST_LINE = 16


@record
class _ByteBlock(DenseBlock):
    """It is only for products in float32."""

    def multiply(self, vectors: Floats | None, scores: Floats, scale: Floats, out: Floats | None, single: bool) -> None:
        assert single
        _kernels.active.byte_multiply(self.values, self._shift(), self.axis == COLUMNS, vectors, scores, scale, out)


class _ByteSource(SliceableSource):
    """It has blocks along only the axis whose lines are contiguous."""

    def __init__(self, lines: Array, axis: Axis, weights: Floats | None) -> None:
        self._lines = lines
        self.axes = (axis,)
        self.n_rows, self.n_columns = lines.shape if axis == ROWS else lines.T.shape
        self.dtype = lines.dtype
        self.weights = weights

    def load(self, axis: Axis, lines: slice) -> DenseBlock:
        assert axis in self.axes
        return _ByteBlock(self._lines[lines], axis=axis, start=lines.start, weights=self.weights_of(axis, lines))


def byte_source(array: Array, axis: Axis, weights: Floats | None) -> SliceableSource | None:
    """A source of the array's bytes, or None unless it holds bytes whose lines along this axis suit the kernel."""
    if array.dtype.itemsize != 1 or array.dtype.kind not in "iu":
        return None
    lines = np.asarray(array if axis == ROWS else array.T)
    if lines.strides[1] != 1 or lines.shape[1] < _SHORTEST_LINE:
        return None
    return _ByteSource(lines, axis, weights)
