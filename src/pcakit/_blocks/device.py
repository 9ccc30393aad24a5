"""A dense block on a device. With `single` its products are in float32, and their sums in float64."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import field, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, Positions, tuning
from pcakit._base.devices import Device
from pcakit._base.record import record
from pcakit._blocks.base import Beyond, Block, Spread
from pcakit._blocks.dense import DenseBlock


@record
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

    def from_numpy(self, array: Array) -> Any:
        return self.device.put(array)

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

    def blank_rows(self) -> Positions:
        return Block.blank_rows(self)  # which counts the gaps where they are

    def gap_pairs(self) -> Floats:
        xp = self.xp
        is_counted = self.expand(self.row_weights() > 0, ROWS)
        marks = xp.astype(xp.isnan(self.values) & is_counted, xp.float64)
        return np.array(self.device.get(marks.T @ marks))

    def _marks_by_column(self) -> Array:
        marks = self.device.get(self.xp.isnan(self.values))
        return np.array(marks.T if self.axis == ROWS else marks, order="C")

    def row_medians(self, cells: Any) -> Floats:
        xp = self.xp
        is_gap = xp.isnan(cells)
        counts = self.totals(~is_gap, ROWS).astype(np.int64)
        ordered = xp.sort(xp.where(is_gap, xp.inf, cells), axis=1)  # the array API leaves open where NaN goes
        middle = np.column_stack([np.maximum(counts - 1, 0) // 2, counts // 2])
        pairs = self.device.get(xp.take_along_axis(ordered, self.device.put(middle), axis=1))
        return np.where(counts > 0, pairs.mean(axis=1), np.nan)

    def within(self, low: Floats, high: Floats, term: tuple[Floats, Floats] | None) -> Self:
        return self._within(self._less(term), low, high, has_term=term is not None)

    def clipped(self, low: Floats, high: Floats, term: tuple[Floats, Floats] | None) -> tuple[Self, Beyond]:
        get = self.device.get
        cells = self._less(term)
        is_beyond = (cells < self.expand(low, COLUMNS)) | (cells > self.expand(high, COLUMNS))
        lines, places = map(get, self.xp.nonzero(is_beyond))
        rows, columns = (lines, places) if self.axis == ROWS else (places, lines)
        beyond = Beyond(rows, columns, get(cells[is_beyond]))
        return self._within(cells, low, high, has_term=term is not None), beyond

    def _less(self, term: tuple[Floats, Floats] | None) -> Any:
        """The cells in float64, less any term[0]ᵀ term[1]."""
        if term is None:
            return self.xp.astype(self.values, self.xp.float64, copy=False)
        of_lines, of_places = term if self.axis == ROWS else term[::-1]
        return self.values - self.device.put(of_lines.T) @ self.device.put(of_places)

    def _within(self, cells: Any, low: Floats, high: Floats, has_term: bool) -> Self:
        """The block with its values moved so far that `cells`, which are they less any term, lie within the bounds."""
        xp = self.xp
        inside = xp.minimum(xp.maximum(cells, self.expand(low, COLUMNS)), self.expand(high, COLUMNS))
        if has_term:
            inside = xp.where(inside == cells, self.values, self.values - cells + inside)
        return replace(self, values=inside)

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

    def _partial_products(self, single: bool) -> Callable[[Any, Any], Iterator[Any]]:
        """A function that yields terms whose sum is the product of two float64 matrices.

        In float32 each term is of a short run, to keep rounding small.
        """
        xp = self.xp
        step = tuning.DEVICE_RUN

        def whole(left: Any, right: Any) -> Iterator[Any]:
            yield left @ right

        def in_runs(left: Any, right: Any) -> Iterator[Any]:
            left = xp.astype(left, xp.float32)
            right = xp.astype(right, xp.float32)
            length = right.shape[0]
            for first in range(0, length, step):
                run = slice(first, min(first + step, length))
                yield xp.astype(left[:, run] @ right[run, :], xp.float64)

        return in_runs if single and self.device.has_whole_float32() else whole

    def _product(self, single: bool) -> Callable[[Any, Any], Any]:
        """A function that multiplies two float64 matrices, in float32 if `single`."""
        terms_of = self._partial_products(single)
        return lambda left, right: reduce(operator.add, terms_of(left, right))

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

    def gram_for(self, on_host: Floats, by_device: dict[Device, Any]) -> Any:
        if self.device not in by_device:
            by_device[self.device] = self.xp.zeros(on_host.shape, dtype=self.xp.float64, device=self.device.place)
        return by_device[self.device]

    def add_gram(self, gram: Any, scale: Floats, coefficients: Floats, single: bool) -> tuple[Floats, Floats]:
        put = self.device.put
        terms_of = self._partial_products(single)
        sums = squares = 0.0
        for lines, strip in self._centred_strips():
            if (scale[lines] != 1).any():
                strip *= put(scale[lines, None])
            for term in terms_of(strip.T, strip):
                gram += term
                del term  # so that the card never holds two
            sums = put(coefficients[None, lines]) @ strip + sums
            squares = self.xp.sum(strip * strip, axis=0) + squares  # in float64, to measure the others by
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
