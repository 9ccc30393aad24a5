"""A dense block: any strides, centred by the kernels as they load it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import Self

import numpy as np

from pcakit import _kernels
from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, Positions, other
from pcakit._base.copying import copy_with
from pcakit._base.record import record
from pcakit._blocks.base import STRIP_CELLS, Beyond, CellBlock, Spread


@record
class DenseBlock(CellBlock):
    centres_on_load = runs_on_devices = True

    shift: Floats | None = None  # of each column, not yet subtracted from `values`

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    def expand(self, vector: Array, axis: Axis) -> Array:
        return vector[:, None] if axis == self.axis else vector

    def totals(self, cells: Array, axis: Axis) -> Floats:
        return np.asarray(cells.sum(axis=int(axis == self.axis), dtype=float))

    def take_columns(self, columns: Positions) -> Self:
        return replace(self, values=self.values[:, columns] if self.axis == ROWS else self.values[columns])

    def toarray(self, lines: slice = slice(None)) -> Floats:
        shift = self._shift()
        return np.asarray(self.values[lines] - (shift if self.axis == ROWS else shift[lines, None]))

    def squared_lengths(self, factor: Floats, offset: Floats) -> Floats:
        lengths = np.empty(self.shape[0])
        factor, offset = np.ascontiguousarray(factor, float), np.ascontiguousarray(offset, float)
        by_line = self.axis == COLUMNS
        _kernels.active.dense_squared_lengths(self._contiguous(), self._shift(), by_line, factor, offset, lengths)
        return lengths

    def filled_closely(self, fill: Floats, term: tuple[Floats, Floats] | None) -> Self:
        if self.xp is not np or not isinstance(self.values, np.ndarray):
            return super().filled_closely(fill, term)
        # The copy lies in memory as the cells do.
        cells = self._contiguous()
        axis = self.axis
        if cells.strides[1] != cells.itemsize:
            cells = cells.T
            axis = other(axis)
        if term is None:
            filled = np.empty(cells.shape, cells.dtype)
        else:
            of_lines, of_places = term if axis == ROWS else term[::-1]
            filled = np.dot(of_lines.T, of_places).astype(cells.dtype, copy=False)
        by_line = axis == COLUMNS
        adds = term is not None
        _kernels.active.dense_fill(cells, np.ascontiguousarray(fill), by_line, adds, filled)
        return replace(self, values=filled if axis == self.axis else filled.T)

    def blank_rows(self) -> Positions:
        # Most rows are ruled out by their first few cells.
        table = self.on_host()._table()
        rows = np.flatnonzero(np.isnan(table[:, 0]))
        for column in range(1, min(8, table.shape[1])):
            rows = rows.compress(np.isnan(table[:, column][rows]))
        rows = rows[np.isnan(table[rows, 8:]).all(axis=1)]
        return rows if self.weights is None else rows[self.weights[rows] > 0]

    def gap_pairs(self) -> Floats:
        # With a bit for each cell, one instruction counts 64 rows.
        marks = self._marks_by_column()
        n_columns = self.count(COLUMNS)
        if self.weights is not None:
            marks &= self.weights > 0
        packed = np.packbits(marks, axis=1)
        bits = np.zeros((n_columns, -(-packed.shape[1] // 8)), np.uint64)
        bits.view(np.uint8)[:, : packed.shape[1]] = packed
        counts = np.empty((n_columns, n_columns))
        for column in range(n_columns):
            shared = np.bitwise_count(bits[column] & bits[column:]).sum(axis=1)
            counts[column, column:] = counts[column:, column] = shared
        return counts

    def gaps_by_column(self) -> Iterator[Positions]:
        return map(np.flatnonzero, self._marks_by_column())

    def less_by_row(self, offsets: Floats) -> Self:
        return replace(self, values=self.values - self.expand(offsets, ROWS))

    def row_medians(self, cells: Array) -> Floats:
        ordered = np.sort(cells, axis=1)
        counts = np.count_nonzero(~np.isnan(cells), axis=1)
        rows = np.arange(len(cells))
        return np.asarray((ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2)

    def clipped(self, low: Floats, high: Floats, term: tuple[Floats, Floats] | None) -> tuple["DenseBlock", Beyond]:
        block = self.on_host()
        cells = block._table()
        if term is not None:
            cells = cells - term[0].T @ term[1]
        rows, columns = np.nonzero((cells < low) | (cells > high))
        beyond = Beyond(rows, columns, cells[rows, columns].astype(float))
        if not len(rows):
            return block, beyond
        block = replace(block, values=block.values.astype(float))
        table = block._table()
        inside = np.clip(beyond.values, low[columns], high[columns])
        if term is None:
            table[rows, columns] = inside
        else:
            table[rows, columns] = table[rows, columns] - beyond.values + inside
        return block, beyond

    def seems_whole(self) -> bool:
        n_rows = self.count(ROWS)
        sample = self._some_rows(slice(0, n_rows, -(-n_rows // 8)))
        return bool((sample == np.rint(sample)).all())

    def provisional_mean(self) -> Floats:
        n_rows = self.count(ROWS)
        n_sampled = min(32, max(8, n_rows // 32))
        if self.weights is None:
            sample = self._some_rows(slice(0, n_rows, -(-n_rows // n_sampled)))
            means = np.empty(sample.shape[1])
            # About a whole number, small integers have exact sums, which the Gram kernel makes four times as fast.
            _kernels.active.rough_means(sample, means)
            return means
        # The heaviest rows hold their part of the weight, which bounds how far they can be from the mean.
        heaviest = np.argsort(-self.weights, kind="stable")[:n_sampled]
        sample = self._some_rows(heaviest).astype(float, copy=False)
        weights = self.weights[heaviest]
        return np.asarray(sample[0] + weights @ (sample - sample[0]) / (weights.sum() or 1))

    def spread(self) -> Spread:
        n_rows, n_columns = self.count(ROWS), self.count(COLUMNS)
        if self.weights is not None:
            return _weighted_spread(self._table(), self.weights)
        origin = self.provisional_mean()
        if not np.isnan(origin).any():
            sums, squares = np.zeros(n_columns), np.zeros(n_columns)
            _kernels.active.dense_moments(self._contiguous(), origin, self.axis == COLUMNS, sums, squares)
            if np.isfinite(squares).all():
                return Spread.from_sums(n_rows, origin, sums, squares)
        cells = self._contiguous()
        return _spread_with_gaps(cells if self.axis == ROWS else cells.T)

    @staticmethod
    def explicit_shift(mean: Floats, deviation: Floats, single: bool) -> Floats:
        return mean.astype(np.float32).astype(float) if single else mean

    def shifted(self, shift: Floats) -> Self:
        return copy_with(self, shift=shift)

    def multiply(self, vectors: Floats | None, scores: Floats, scale: Floats, out: Floats | None, single: bool) -> None:
        _kernels.active.dense_multiply(
            self._contiguous(), self._shift(), self.axis == COLUMNS, single, vectors, scores, scale, out
        )

    def add_gram(self, gram: Floats, scale: Floats, coefficients: Floats, single: bool) -> tuple[Floats, Floats]:
        sums, squares = np.zeros(len(gram)), np.zeros(len(gram))
        by_line = self.axis == COLUMNS
        _kernels.active.dense_gram(
            self.values, self._shift(), by_line, single, scale, coefficients, gram, sums, squares, None, self.start
        )
        return sums, squares

    def add_rounded_gram(
        self, gram: Floats, scale: Floats, coefficients: Floats, single: bool, coarseness: Floats
    ) -> tuple[Floats, Floats]:
        sums, squares = np.zeros(len(gram)), np.zeros(len(gram))
        by_line = self.axis == COLUMNS
        seed = self.start
        _kernels.active.dense_gram(
            self.values, self._shift(), by_line, single, scale, coefficients, gram, sums, squares, coarseness, seed
        )
        return sums, squares

    def on_host(self) -> "DenseBlock":
        return self

    def made_dense(self) -> Self:
        return self

    def _marks_by_column(self) -> Array:
        """A contiguous row for each column, which is True at its gaps."""
        table = self.on_host()._table()
        marks = np.empty(table.shape[::-1], bool)
        step = max(64, STRIP_CELLS // table.shape[1])
        for first in range(0, len(table), step):  # a strip is transposed while it is in cache
            marks[:, first : first + step] = np.isnan(table[first : first + step]).T
        return marks

    def _some_rows(self, rows: Positions | slice) -> Array:
        return self._table()[rows]

    def _table(self) -> Array:
        """A view of the values as rows × columns."""
        return self.values if self.axis == ROWS else self.values.T

    def _shift(self) -> Floats:
        return np.zeros(self.count(COLUMNS)) if self.shift is None else self.shift

    def _contiguous(self) -> Array:
        """The values, copied unless they are contiguous along one axis or the other."""
        return self.values if self.values.itemsize in self.values.strides else self.values.copy()


def _weighted_spread(table: Array, weights: Floats) -> Spread:
    n_rows, n_columns = table.shape
    sample = table[:: -(-n_rows // 32)]
    if np.isnan(sample).any() and np.isin(weights, (0, 1)).all():
        counted = table[weights == 1]
        uncounted = table[weights == 0]
        if len(counted):
            spread = _spread_with_gaps(counted)
            return spread._replace(gaps=spread.gaps + np.isnan(uncounted).sum(axis=0))
    step = max(8, STRIP_CELLS // n_columns)
    strips = (slice(first, first + step) for first in range(0, n_rows, step))
    return reduce(Spread.merged, (_spread_with_gaps_or_weights(table[rows], weights[rows]) for rows in strips))


def _spread_with_gaps(table: Array) -> Spread:
    """Unweighted moments about an observed value of each column, so that a constant column gives exactly 0."""
    n_rows, n_columns = table.shape
    origin = np.fmax.reduce(table[:: -(-n_rows // 8)]).astype(float)
    unseen = np.isnan(origin)
    if unseen.any():
        origin[unseen] = np.nan_to_num(np.fmax.reduce(table[:, unseen]), posinf=np.inf, neginf=-np.inf)
    sums, squares, gaps = np.zeros((3, n_columns))
    _kernels.active.dense_observed_moments(table, origin, by_line=False, sums=sums, squares=squares, gaps=gaps)
    return Spread.from_sums(n_rows - gaps, origin, sums, squares)._replace(gaps=gaps)


def _spread_with_gaps_or_weights(table: Array, weights: Floats) -> Spread:
    gap = np.isnan(table)
    cell_weights = np.where(gap, 0, weights[:, None])
    weight = cell_weights.sum(axis=0)
    heaviest = table[cell_weights.argmax(axis=0), np.arange(len(weight))]
    origin = np.where(weight > 0, heaviest, 0).astype(float)
    moved = np.where(gap, 0, table - origin)
    offset = np.einsum("ij,ij->j", cell_weights, moved) / np.where(weight > 0, weight, 1)
    moved -= offset
    squares = np.einsum("ij,ij,ij->j", cell_weights, moved, moved)
    return Spread(weight=weight, origin=origin, offset=offset, squares=squares, gaps=gap.sum(axis=0, dtype=float))
