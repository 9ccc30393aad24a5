"""A block of compressed lines. It is centred implicitly, so it stays sparse."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from pcakit import _kernels
from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, Positions
from pcakit._blocks.base import STRIP_CELLS, BlockSize, CellBlock, Spread


@dataclass(frozen=True)
class SparseBlock(CellBlock):
    """Line i holds `values` and `places` from starts[i] to starts[i + 1], in any order, with no repeats."""

    skips_zeros = True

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

    def squared_lengths(self, factor: Floats, offset: Floats) -> Floats:
        scaled = self.values * factor[self.places]
        return np.asarray(self.totals(scaled * (scaled - 2 * offset[self.places]), self.axis) + offset @ offset)

    def spread(self) -> Spread:
        """Of the stored entries about one of their own, so that nothing cancels, merged with that of the zeros."""
        tallies = np.zeros((self.count(COLUMNS), 4))
        none = np.zeros(len(tallies))
        if self.weights is None:
            _kernels.active.sparse_moments(*self._arrays(), self.axis == COLUMNS, tallies)
        if self.weights is None and np.isfinite(tallies).all():
            origin, count, sums, squares = tallies.T
            stored, zeros_weight = Spread.from_sums(count, origin, sums, squares), self.count(ROWS) - count
        else:
            stored = reduce(Spread.merged, (_spread_of_entries(*piece, len(none)) for piece in self._pieces()))
            zeros_weight = self._weight_of_zeros()
        return stored.merged(Spread(zeros_weight, none, none, none, none))

    def _pieces(self) -> Iterator[tuple[Array, Array, Floats]]:
        """The entries a few at a time: their values, columns and weights."""
        step, weights = max(STRIP_CELLS, self.count(COLUMNS)), self.row_weights()
        for first in range(0, max(1, len(self.values)), step):
            entries = slice(first, first + step)
            places = self.places[entries]
            lines = np.searchsorted(self.starts, np.arange(first, first + len(places)), side="right") - 1
            rows, columns = (lines, places) if self.axis == ROWS else (places, lines)
            yield self.values[entries], columns, weights[rows]

    def _weight_of_zeros(self) -> Floats:
        weights, n_columns = self.row_weights(), self.count(COLUMNS)
        absent = weights.sum() - sum(np.bincount(columns, own, n_columns) for _, columns, own in self._pieces())
        # For a nearly full column that difference is mostly rounding, so add up the absent rows themselves.
        nearly_full = np.flatnonzero(absent < 1e-3 * weights.sum())
        step = max(1, 32 * STRIP_CELLS // len(weights))
        for first in range(0, len(nearly_full), step):
            columns = nearly_full[first : first + step]
            empty = self.take_columns(columns)._empty_cells(np.ones(len(weights), bool))
            absent[columns] = np.einsum("i,ij", weights, empty)
        return np.asarray(absent, float)

    def _empty_cells(self, in_row: Array) -> Array:
        """The rows that this mask picks × the columns."""
        empty, picked = np.ones((np.count_nonzero(in_row), self.count(COLUMNS)), bool), self.expand(in_row, ROWS)
        rows, columns = self.expand(np.cumsum(in_row) - 1, ROWS), self.expand(np.arange(empty.shape[1]), COLUMNS)
        empty[rows[picked], columns[picked]] = False
        return empty

    @staticmethod
    def gram_needs(length: int, is_copied: bool) -> tuple[float, BlockSize]:
        # The kernel has a matrix of its own to add up at the end of each block, so its blocks must be large.
        most = max(4 * length**2, CellBlock.gram_needs(length, is_copied)[1].most)
        return 12 * length**2, BlockSize(most, min(length**2, 4e6) if is_copied else 4 * length**2)

    @staticmethod
    def explicit_shift(mean: Floats, deviation: Floats, single: bool) -> Floats:
        # Implicit centring loses the digits of mean / deviation. A column where that is large is nearly
        # full (mean² / variance ≤ filled / empty), so storing all of it costs next to nothing.
        return np.where(np.abs(mean) > 30 * deviation, mean, 0.0)

    def shifted(self, shift: Floats) -> Self:
        columns = np.flatnonzero(shift)
        if not len(columns):
            return self
        part, moves = self.take_columns(columns), self.expand(shift, COLUMNS)
        if len(part.values) == len(columns) * self.count(ROWS):
            return replace(self, values=self.values - moves)
        # A row that lacks most of these cells stays sparse. It lies far from the mean, so it has no digits to lose.
        is_full = 2 * part.totals(np.ones(len(part.values)), ROWS) >= len(columns)
        # In the others, the cells that were not stored become −shift.
        empty, rows = part._empty_cells(is_full), np.flatnonzero(is_full)
        lines, places = np.nonzero(empty if self.axis == ROWS else empty.T)
        lines, places = (rows[lines], columns[places]) if self.axis == ROWS else (columns[lines], rows[places])
        at, absent = self.starts[lines], places if self.axis == ROWS else lines
        return replace(
            self,
            values=np.insert(self.values - moves * self.expand(is_full, ROWS), at, -shift[absent]),
            places=np.insert(self.places, at, places),
            starts=self.starts + np.searchsorted(lines, np.arange(len(self.starts))),
            unshifted=(~is_full).astype(float),
        )

    def multiply(self, vectors: Floats | None, scores: Floats, scale: Floats, out: Floats | None, single: bool) -> None:
        _kernels.active.sparse_multiply(*self._arrays(), single, vectors, scores, scale, out)

    def add_gram(self, gram: Floats, scale: Floats, coefficients: Floats, single: bool) -> tuple[Floats, Floats]:
        sums, squares = np.zeros(self.length), np.zeros(self.length)
        _kernels.active.sparse_gram(*self._arrays(), single, scale, coefficients, gram, sums, squares)
        return sums, squares

    def _arrays(self) -> tuple[Array, Array, Array, int]:
        return self.values, self.places, self.starts, self.length


def _spread_of_entries(values: Array, columns: Array, weights: Floats, n_columns: int) -> Spread:
    """With gaps or weights. Each column's origin is its heaviest entry."""
    gap = np.isnan(values)
    weights, heaviest, origin = np.where(gap, 0, weights), np.zeros(n_columns), np.zeros(n_columns)
    np.maximum.at(heaviest, columns, weights)
    chosen = (weights > 0) & (weights == heaviest[columns])
    origin[columns[chosen]] = values[chosen]
    moved = np.where(gap, 0, values - origin[columns])
    terms = weights, weights * moved, weights * moved * moved, gap
    weight, sums, squares, gaps = (np.bincount(columns, term, n_columns).astype(float) for term in terms)
    return Spread.from_sums(weight, origin, sums, squares)._replace(gaps=gaps)
