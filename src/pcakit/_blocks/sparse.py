"""A block of compressed lines. It is centred implicitly, so it stays sparse."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pcakit import _kernels
from pcakit._blocks.base import Block, Spread
from pcakit._blocks.dense import DenseBlock
from pcakit._types import COLUMNS, ROWS, Array, Axis, Floats, Positions

#: Above this density the dense Gram kernel beats scattering each pair of entries.
DENSE_GRAM_FROM = 0.1
#: Cells made dense at a time.
_STRIP_CELLS = 1 << 19


@dataclass(frozen=True)
class SparseBlock(Block):
    """Line i holds `values` and `places` from starts[i] to starts[i + 1], in any order, with no repeats."""

    places: Array
    starts: Array  # int64, from 0
    length: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.starts) - 1, self.length

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.places.nbytes

    def expand(self, vector: Array, axis: Axis) -> Array:
        return np.repeat(vector, np.diff(self.starts)) if axis == self.axis else vector.take(self.places)

    def totals(self, cells: Array, axis: Axis) -> Floats:
        if axis != self.axis:
            return np.bincount(self.places, cells, self.length).astype(float)
        totals = np.zeros(self.shape[0])
        filled = np.flatnonzero(np.diff(self.starts))
        totals[filled] = np.add.reduceat(cells, self.starts[filled], dtype=float)
        return totals

    def take_columns(self, columns: Positions) -> Self:
        chosen = np.zeros(self.count(COLUMNS), bool)
        chosen[columns] = True
        entries = np.flatnonzero(self.expand(chosen, COLUMNS))
        values, places = self.values[entries], self.places[entries]
        starts = np.searchsorted(entries, self.starts).astype(np.int64)
        if self.axis == COLUMNS:
            return replace(self, values=values, places=places, starts=np.append(starts[columns], starts[-1]))
        renumbered = (np.cumsum(chosen) - 1).astype(places.dtype)
        return replace(self, values=values, places=renumbered[places], starts=starts, length=len(columns))

    def toarray(self, lines: slice = slice(None)) -> Floats:
        first, last, _ = lines.indices(self.shape[0])
        starts = self.starts[first : last + 1]
        entries = slice(starts[0], starts[-1])
        dense = np.zeros((last - first, self.length))
        dense[np.repeat(np.arange(last - first), np.diff(starts)), self.places[entries]] = self.values[entries]
        return dense

    def spread(self) -> Spread:
        weights, tallies = self.row_weights(), np.zeros((self.count(COLUMNS), 6))
        _kernels.active.sparse_moments(*self._arrays(), weights, self.axis == COLUMNS, tallies)
        origin, weight, sums, squares, stored_weight, gaps = tallies.T
        zeros_weight = weights.sum() - stored_weight
        if self.weights is not None:
            # A full column must get exactly no zeros, which a difference of rounded sums does not promise.
            stored = self.totals(self.expand(weights > 0, ROWS), COLUMNS)
            zeros_weight = np.where(stored == np.count_nonzero(weights), 0, np.maximum(zeros_weight, 0))
        none = np.zeros(len(tallies))
        zeros = Spread(zeros_weight, none, none, none, none)
        return Spread.from_sums(weight, origin, sums, squares, gaps).merged(zeros)

    @staticmethod
    def explicit_shift(mean: Floats, deviation: Floats, single: bool) -> Floats:
        # Implicit centring loses the digits of mean / deviation. A column where that is large is nearly
        # full (mean² / variance ≤ filled / empty), so storing all of it costs next to nothing.
        return np.where(np.abs(mean) > 30 * deviation, mean, 0.0)

    def shifted(self, shift: Floats) -> Self:
        columns = np.flatnonzero(shift)
        if not len(columns):
            return self
        moved = replace(self, values=self.values - self.expand(shift, COLUMNS))
        part = self.take_columns(columns)
        if len(part.values) == len(columns) * self.count(ROWS):
            return moved
        # The cells that were not stored become −shift.
        lines, places = np.nonzero(replace(part, values=np.ones(len(part.values))).toarray() == 0)
        if self.axis == ROWS:
            places = absent = columns[places]
        else:
            lines = absent = columns[lines]
        at = self.starts[lines]
        return replace(
            self,
            values=np.insert(moved.values, at, -shift[absent]),
            places=np.insert(self.places, at, places),
            starts=self.starts + np.searchsorted(lines, np.arange(len(self.starts))),
        )

    def multiply(self, vectors: Floats | None, scores: Floats, scale: Floats, out: Floats | None, single: bool) -> None:
        _kernels.active.sparse_multiply(*self._arrays(), single, vectors, scores, scale, out)

    def add_gram(self, gram: Floats, scale: Floats, coefficients: Floats, single: bool) -> tuple[Floats, Floats]:
        n_lines = self.shape[0]
        if len(self.values) < DENSE_GRAM_FROM * n_lines * self.length:
            _kernels.active.sparse_gram(*self._arrays(), scale, gram)
            across: Axis = COLUMNS if self.axis == ROWS else ROWS
            scaled = self.values * self.expand(scale, self.axis)
            sums = self.totals(scaled * self.expand(coefficients, self.axis), across)
            return sums, self.totals(scaled * scaled, across)
        totals = np.zeros((2, self.length))
        step = max(256, _STRIP_CELLS // self.length)
        for first in range(0, n_lines, step):
            lines = slice(first, first + step)
            strip = DenseBlock(self.toarray(lines), self.axis, 0, None)
            totals += strip.add_gram(gram, scale[lines], coefficients[lines], single)
        return totals[0], totals[1]

    def _arrays(self) -> tuple[Array, Array, Array, int]:
        return self.values, self.places, self.starts, self.length
