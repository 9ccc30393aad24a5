"""A dense block on a device. With `single` its products are in float32, and their sums in float64."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, Positions, tuning
from pcakit._base.devices import Device
from pcakit._blocks.base import Block, Spread
from pcakit._blocks.dense import DenseBlock


@dataclass(frozen=True)
class DeviceBlock(DenseBlock):
    """Its `values` are the device's own array. Every other argument and result is NumPy's."""

    values: Any
    device: Device = field(kw_only=True)

    @property
    def xp(self) -> Any:
        return self.device.xp

    @property
    def nbytes(self) -> int:
        return 8 * self.shape[0] * self.shape[1]

    def on_host(self) -> DenseBlock:
        values = self.device.get(self.values)
        return DenseBlock(
            values, axis=self.axis, start=self.start, weights=self.weights, shift=self.shift, stride=self.stride
        )

    def to_numpy(self, cells: Any) -> Array:
        return self.device.get(cells)

    def expand(self, vector: Array, axis: Axis) -> Any:
        return self.device.put(super().expand(vector, axis))

    def totals(self, cells: Any, axis: Axis) -> Floats:
        xp = self.xp
        return self.device.get(xp.sum(xp.astype(cells, xp.float64), axis=int(axis == self.axis)))

    def take_columns(self, columns: Positions) -> Self:
        return replace(self, values=self.xp.take(self.values, self.device.put(columns), axis=int(self.axis == ROWS)))

    def _some_rows(self, rows: Positions | slice) -> Floats:
        if isinstance(rows, slice):
            rows = np.arange(*rows.indices(self.count(ROWS)))
        taken = self.device.get(self.xp.take(self.values, self.device.put(rows), axis=int(self.axis == COLUMNS)))
        return (taken if self.axis == ROWS else taken.T).astype(float)

    def _centred(self, lines: slice) -> Any:
        first, last, _ = lines.indices(self.shape[0])
        shift = self._shift()
        if self.axis == COLUMNS:
            shift = shift[first:last, None]
        return self.values[first:last, :] - self.device.put(shift)

    def _centred_strips(self) -> Iterator[tuple[slice, Any]]:
        step = max(64, tuning.DEVICE_STRIP_CELLS // self.shape[1])
        for first in range(0, self.shape[0], step):
            lines = slice(first, first + step)
            yield lines, self._centred(lines)

    def _product(self, single: bool) -> Callable[[Any, Any], Any]:
        """A function that multiplies two float64 matrices. In float32 it sums short runs, to keep rounding small."""
        xp = self.xp
        step = tuning.DEVICE_RUN
        if not (single and self.device.has_whole_float32()):
            return operator.matmul

        def product(left: Any, right: Any) -> Any:
            left = xp.astype(left, xp.float32)
            right = xp.astype(right, xp.float32)
            length = right.shape[0]
            runs = (slice(first, min(first + step, length)) for first in range(0, length, step))
            return reduce(operator.add, (xp.astype(left[:, run] @ right[run, :], xp.float64) for run in runs))

        return product

    def toarray(self, lines: slice = slice(None)) -> Floats:
        return np.array(self.device.get(self._centred(lines)))

    def squared_lengths(self, factor: Floats, offset: Floats) -> Floats:
        put = self.device.put
        lengths = [
            self.totals((strip * put(factor) - put(offset)) ** 2, self.axis) for _, strip in self._centred_strips()
        ]
        return np.concatenate(lengths)

    def spread(self) -> Spread:
        weights = self.row_weights()
        strips = self._centred_strips()
        if self.axis == ROWS:
            return reduce(Spread.merged, (self._spread(strip, weights[lines]) for lines, strip in strips))
        return Spread.side_by_side(self._spread(strip.T, weights) for _, strip in strips)

    def _spread(self, table: Any, weights: Floats) -> Spread:
        """The moments about each column's heaviest observed value, so that a constant column gives exactly 0."""
        xp = self.xp
        gap = xp.isnan(table)
        cell_weights = xp.astype(~gap, xp.float64) * self.device.put(weights[:, None])
        weight = xp.sum(cell_weights, axis=0)
        heaviest = xp.take_along_axis(table, xp.argmax(cell_weights, axis=0, keepdims=True), axis=0)[0, :]
        origin = xp.where(weight > 0, heaviest, 0.0)
        moved = xp.where(gap, 0.0, table - origin)
        offset = xp.sum(cell_weights * moved, axis=0) / xp.where(weight > 0, weight, 1.0)
        squares = xp.sum(cell_weights * (moved - offset) ** 2, axis=0)
        gaps = xp.sum(xp.astype(gap, xp.float64), axis=0)
        in_one_transfer = self.device.get(xp.stack([weight, origin, offset, squares, gaps]))
        return Spread._make(in_one_transfer)

    def multiply(self, vectors: Floats | None, scores: Floats, scale: Floats, out: Floats | None, single: bool) -> None:
        put = self.device.put
        times = self._product(single)
        across = None if vectors is None else put(vectors.T)
        total = 0.0
        for lines, strip in self._centred_strips():
            strip_scores = put(scores[lines])
            factor = put(scale[lines, None])
            if across is not None:
                strip_scores = (strip_scores + times(strip, across)) * factor
                scores[lines] = self.device.get(strip_scores)
            if out is not None:
                total = times((strip_scores * factor).T, strip) + total
        if out is not None:
            out += self.device.get(total)

    def scores_in_place(self, vectors: Floats, terms: Floats, offsets: Floats, single: bool) -> Any:
        put = self.device.put
        times = self._product(single)
        across = put(vectors.T)
        along = put(offsets)
        strips = self._centred_strips()
        return self.xp.concat([times(strip, across) + put(terms[:, lines].T) @ along for lines, strip in strips])

    def there_and_back(
        self, vectors: Floats, terms: Floats, offsets: Floats, scale: Floats, single: bool
    ) -> tuple[Floats, Floats]:
        # The scores never leave the device.
        put = self.device.put
        times = self._product(single)
        across = put(vectors.T)
        along = put(offsets)
        product = sums = 0.0
        for lines, strip in self._centred_strips():
            strip_terms = put(terms[:, lines].T)
            weighted = (times(strip, across) + strip_terms @ along) * put(scale[lines, None] ** 2)
            product = times(weighted.T, strip) + product
            sums = strip_terms.T @ weighted + sums
        return np.array(self.device.get(product)), self.device.get(sums)

    def add_gram(self, gram: Floats, scale: Floats, coefficients: Floats, single: bool) -> tuple[Floats, Floats]:
        put = self.device.put
        times = self._product(single)
        total = sums = squares = 0.0
        for lines, strip in self._centred_strips():
            if (scale[lines] != 1).any():
                strip *= put(scale[lines, None])
            total = times(strip.T, strip) + total
            sums = put(coefficients[None, lines]) @ strip + sums
            squares = self.xp.sum(strip * strip, axis=0) + squares  # in float64, to measure the others by
        gram += self.device.get(total)
        return self.device.get(sums)[0], np.array(self.device.get(squares))


def placed(block: Block, device: Device) -> Block:
    """A dense block where the work is to be done. Other kinds stay with the host's kernels."""
    is_there = isinstance(block, DeviceBlock) and block.device == device
    if is_there or not isinstance(block, DenseBlock):
        return block
    host = block.on_host()
    if device.is_host:
        return host
    # In its own order in memory, which spares the host a transposed copy.
    values = device.put(host.values.T).T if host.values.flags.f_contiguous else device.put(host.values)
    return DeviceBlock(
        values, axis=host.axis, start=host.start, weights=host.weights, stride=host.stride, device=device
    )
