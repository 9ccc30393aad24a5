"""A block of compressed lines. It is centred implicitly, so it stays sparse."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from pcakit import _kernels
from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, Positions
from pcakit._base.record import record
from pcakit._blocks.base import STRIP_CELLS, Beyond, BlockSize, CellBlock, Spread
from pcakit._blocks.dense import DenseBlock


class _Entries(NamedTuple):
    """Some stored cells, each with its column and the weight of its row."""

    values: Array
    columns: Array
    weights: Floats


@record
class SparseBlock(CellBlock):
    """Line i holds `values` and `places` from starts[i] to starts[i + 1], in any order, with no repeats."""

    skips_zeros = True

    places: Array
    starts: Array  # int64, from 0
    length: int
    #: To be subtracted from every cell of each row, stored or not. The products leave that to their caller.
    offsets: Floats | None = None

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
        if self.axis == COLUMNS:
            lengths = np.diff(self.starts)[columns]
            starts = np.append(0, np.cumsum(lengths))
            entries = np.repeat(self.starts[columns] - starts[:-1], lengths) + np.arange(starts[-1])
            return replace(self, values=self.values[entries], places=self.places[entries], starts=starts)
        renumbered = np.full(self.length, -1, self.places.dtype)
        renumbered[columns] = np.arange(len(columns))
        values, places, starts = map(np.empty_like, (self.values, self.places, self.starts))
        _kernels.active.sparse_take(*self._arrays(), renumbered, values, places, starts)
        n_taken = starts[-1]
        values = values[:n_taken].copy()
        places = places[:n_taken].copy()
        return replace(self, values=values, places=places, starts=starts, length=len(columns))

    def take_rows(self, rows: Positions) -> Self:
        if len(rows) == self.count(ROWS):
            return self
        return replace(super().take_rows(rows), offsets=None if self.offsets is None else self.offsets[rows])

    def less_by_row(self, offsets: Floats) -> Self:
        return replace(self, offsets=offsets)

    def without_offsets(self) -> tuple[Self, Floats | None]:
        if self.offsets is None:
            return self, None
        return replace(self, offsets=None), self.offsets

    def filled(self, fill: Floats) -> Self:
        block = super().filled(fill)
        if block is self or self.offsets is None:
            return block
        return replace(block, values=block.values + np.isnan(self.values) * self.expand(self.offsets, ROWS))

    def row_medians(self, cells: Array) -> Floats:
        rows = (row[~np.isnan(row)] for row in np.split(cells, self.starts[1:-1]))
        return np.array([np.median(row) if len(row) else np.nan for row in rows])[: self.shape[0]]

    def above(self, high: Floats) -> Beyond:
        return self._beyond(np.full(len(high), -np.inf), high, None)[1]

    def _beyond(self, low: Floats, high: Floats, term: tuple[Floats, Floats] | None) -> tuple[Positions, Beyond]:
        """The entries that, less term[0]ᵀ term[1], lie outside their column's bounds; and the same as cells."""
        values = self.values
        if term is not None:
            values = values - self._expand_term(term)
        if self.axis == ROWS:
            entries = np.empty(len(values), np.int64)
            bounds = np.column_stack([low, high])
            count = _kernels.active.sparse_beyond(values, self.places, self.starts, self.length, bounds, entries)
            entries = entries[:count]
        else:
            entries = np.flatnonzero((values < self.expand(low, COLUMNS)) | (values > self.expand(high, COLUMNS)))
        lines = np.searchsorted(self.starts, entries, side="right") - 1
        places = self.places[entries].astype(np.intp)
        rows, columns = (lines, places) if self.axis == ROWS else (places, lines)
        return entries, Beyond(rows, columns, values[entries].astype(float))

    def clipped(self, low: Floats, high: Floats, term: tuple[Floats, Floats] | None) -> tuple[Self, Beyond]:
        # It stays sparse: a cell that is not stored seldom lies outside, and only then comes to be stored.
        if self.offsets is not None:
            of_rows = self.offsets[None]
            of_columns = np.ones((1, len(low)))
            if term is not None:
                of_rows = np.vstack([term[0], of_rows])
                of_columns = np.vstack([term[1], of_columns])
            term = of_rows, of_columns
        block = self._storing_zeros_beyond(low, high, term)
        entries, beyond = block._beyond(low, high, term)
        if not len(entries):
            return block, beyond
        values = block.values.astype(float)
        inside = np.clip(beyond.values, low[beyond.columns], high[beyond.columns])
        if term is None:
            values[entries] = inside
        else:
            values[entries] = values[entries] - beyond.values + inside
        return replace(block, values=values), beyond

    def _storing_zeros_beyond(self, low: Floats, high: Floats, term: tuple[Floats, Floats] | None) -> Self:
        """The block with a 0 stored in each empty cell that, less term[0]ᵀ term[1], is outside its column's bounds."""
        reach = np.zeros(len(low))  # the most that the term can be, in each column
        if term is not None:
            reach = np.abs(term[0]).max(axis=1, initial=0) @ np.abs(term[1])
        at_risk = np.flatnonzero((low > -reach) | (high < reach))
        if not len(at_risk):
            return self
        n_rows = self.count(ROWS)
        n_runs = 1 + len(at_risk) * n_rows // (8 * STRIP_CELLS)
        block = self
        for columns in np.array_split(at_risk, n_runs):
            if_empty = np.zeros((n_rows, len(columns))) if term is None else -term[0].T @ term[1][:, columns]
            is_outside = (if_empty < low[columns]) | (if_empty > high[columns])
            if is_outside.any():
                is_empty = self.take_columns(columns)._empty_cells(np.ones(n_rows, bool))
                rows, among_columns = np.nonzero(is_outside & is_empty)
                block = block._storing(rows, columns[among_columns], np.zeros(len(rows)))
        return block

    def _storing(self, rows: Positions, columns: Positions, values: Floats) -> Self:
        """The block with these cells too, which it does not store yet."""
        lines, places = (rows, columns) if self.axis == ROWS else (columns, rows)
        order = np.argsort(lines, kind="stable")
        insert_at = self.starts[lines[order]]
        return replace(
            self,
            values=np.insert(self.values, insert_at, values[order]),
            places=np.insert(self.places, insert_at, places[order]),
            starts=self.starts + np.searchsorted(lines[order], np.arange(len(self.starts))),
        )

    def toarray(self, lines: slice = slice(None)) -> Floats:
        first, last, _ = lines.indices(self.shape[0])
        starts = self.starts[first : last + 1]
        entries = slice(starts[0], starts[-1])
        dense = np.zeros((last - first, self.length))
        line_of_entries = np.repeat(np.arange(last - first), np.diff(starts))
        dense[line_of_entries, self.places[entries]] = self.values[entries]
        if self.offsets is not None:
            dense -= self.offsets[first:last, None] if self.axis == ROWS else self.offsets
        return dense

    def made_dense(self) -> DenseBlock:
        return DenseBlock(
            self.toarray(),
            axis=self.axis,
            start=self.start,
            weights=self.weights,
            stride=self.stride,
            n_empty_rows=self.n_empty_rows,
            column_totals=self.column_totals,
        )

    def squared_lengths(self, factor: Floats, offset: Floats) -> Floats:
        scaled = self.values * factor[self.places]
        return np.asarray(self.totals(scaled * (scaled - 2 * offset[self.places]), self.axis) + offset @ offset)

    def spread(self) -> Spread:
        """The moments of the stored entries, about one of them so that nothing cancels, merged with the zeros'."""
        if self.offsets is not None:
            return self._spread_less(self.offsets)
        n_columns = self.count(COLUMNS)
        if self.weights is None:
            tallies = np.zeros((n_columns, 4))
            _kernels.active.sparse_moments(*self._arrays(), self.axis == COLUMNS, tallies)
            if np.isfinite(tallies).all():
                origin, count, sums, squares = tallies.T
                stored = Spread.from_sums(count, origin, sums, squares)
                return stored.merged(_spread_of_zeros(self.count(ROWS) - count))
        stored = reduce(Spread.merged, (_spread_of_entries(piece, n_columns) for piece in self._pieces()))
        return stored.merged(_spread_of_zeros(self._weight_of_zeros()))

    def _spread_less(self, offsets: Floats) -> Spread:
        """The moments of the cells less a number for each row, by var(x − o) = var x + var o − 2 cov(x, o)."""
        stored = replace(self, offsets=None).spread()
        weights = self.row_weights()
        gap = np.isnan(self.values)

        def over_observed_rows(terms: Floats) -> Floats:
            return np.asarray(terms.sum() - self.totals(gap * self.expand(terms, ROWS), COLUMNS))

        mean = weights @ offsets / (weights.sum() or 1)
        moved = weights * (offsets - mean)
        sums = over_observed_rows(moved)
        squares = over_observed_rows(weights * (offsets - mean) ** 2)
        cross = self.totals(np.where(gap, 0, self.values) * self.expand(moved, ROWS), COLUMNS) - stored.mean * sums
        of_offsets = Spread.from_sums(stored.weight, stored.origin, sums, squares)
        return stored._replace(
            offset=stored.offset - mean - of_offsets.offset,
            squares=np.maximum(stored.squares + of_offsets.squares - 2 * cross, 0),
        )

    def _pieces(self) -> Iterator[_Entries]:
        """The stored entries, a few at a time."""
        step = max(STRIP_CELLS, self.count(COLUMNS))
        weights = self.row_weights()
        for first in range(0, max(1, len(self.values)), step):
            entries = slice(first, first + step)
            places = self.places[entries]
            lines = np.searchsorted(self.starts, np.arange(first, first + len(places)), side="right") - 1
            rows, columns = (lines, places) if self.axis == ROWS else (places, lines)
            yield _Entries(self.values[entries], columns, weights[rows])

    def _weight_of_zeros(self) -> Floats:
        """For each column, the weight of the rows in which it stores nothing."""
        weights = self.row_weights()
        n_columns = self.count(COLUMNS)
        present = sum(np.bincount(piece.columns, piece.weights, n_columns) for piece in self._pieces())
        absent = weights.sum() - present
        # For a nearly full column that difference is mostly rounding, so add up the absent rows themselves.
        nearly_full = np.flatnonzero(absent < 1e-3 * weights.sum())
        step = max(1, 32 * STRIP_CELLS // len(weights))
        for first in range(0, len(nearly_full), step):
            columns = nearly_full[first : first + step]
            empty = self.take_columns(columns)._empty_cells(np.ones(len(weights), bool))
            absent[columns] = np.einsum("i,ij", weights, empty)
        return np.asarray(absent, float)

    def _empty_cells(self, in_row: Array) -> Array:
        """Which cells are not stored, as an array of the rows that this mask picks × the columns."""
        empty = np.ones((np.count_nonzero(in_row), self.count(COLUMNS)), bool)
        picked = self.expand(in_row, ROWS)
        rows = self.expand(np.cumsum(in_row) - 1, ROWS)
        columns = self.expand(np.arange(empty.shape[1]), COLUMNS)
        empty[rows[picked], columns[picked]] = False
        return empty

    @staticmethod
    def gram_needs(length: int, is_copied: bool) -> tuple[float, BlockSize]:
        # The kernel has a matrix of its own to add up at the end of each block, so its blocks must be large.
        _, usual = CellBlock.gram_needs(length, is_copied)
        least = min(length**2, 4e6) if is_copied else 4 * length**2
        return 12 * length**2, BlockSize(max_cells=max(4 * length**2, usual.max_cells), min_cells=least)

    @staticmethod
    def explicit_shift(mean: Floats, deviation: Floats, single: bool) -> Floats:
        # Implicit centring loses the digits of mean / deviation. A column where that is large is nearly
        # full (mean² / variance ≤ filled / empty), so storing all of it costs next to nothing.
        return np.where(np.abs(mean) > 30 * deviation, mean, 0.0)

    def shifted(self, shift: Floats) -> Self:
        columns = np.flatnonzero(shift)
        if not len(columns):
            return self
        part = self.take_columns(columns)
        moves = self.expand(shift, COLUMNS)
        if len(part.values) == len(columns) * self.count(ROWS):
            return replace(self, values=self.values - moves)
        # A row that lacks most of these cells stays sparse. It lies far from the mean, so it has no digits to lose.
        is_full = 2 * part.totals(np.ones(len(part.values)), ROWS) >= len(columns)
        # In the others, the cells that were not stored become −shift.
        among_full, among_columns = np.nonzero(part._empty_cells(is_full))
        new_rows = np.flatnonzero(is_full)[among_full]
        new_columns = columns[among_columns]
        values = self.values - moves * self.expand(is_full, ROWS)
        moved = replace(self, values=values, unshifted=(~is_full).astype(float))
        return moved._storing(new_rows, new_columns, -shift[new_columns])

    def multiply(self, vectors: Floats | None, scores: Floats, scale: Floats, out: Floats | None, single: bool) -> None:
        _kernels.active.sparse_multiply(*self._arrays(), single, vectors, scores, scale, out)

    def add_gram(self, gram: Floats, scale: Floats, coefficients: Floats, single: bool) -> tuple[Floats, Floats]:
        sums, squares = np.zeros(self.length), np.zeros(self.length)
        _kernels.active.sparse_gram(*self._arrays(), single, scale, coefficients, gram, sums, squares)
        return sums, squares

    def _arrays(self) -> tuple[Array, Array, Array, int]:
        """The first four arguments of a sparse kernel."""
        return self.values, self.places, self.starts, self.length


def _spread_of_zeros(weight: Floats) -> Spread:
    zeros = np.zeros(len(weight))
    return Spread(weight=weight, origin=zeros, offset=zeros, squares=zeros, gaps=zeros)


def _spread_of_entries(entries: _Entries, n_columns: int) -> Spread:
    """The moments of entries that may have gaps or weights. Each column's origin is its heaviest entry."""
    values, columns, weights = entries
    gap = np.isnan(values)
    weights = np.where(gap, 0, weights)
    heaviest = np.zeros(n_columns)
    np.maximum.at(heaviest, columns, weights)
    chosen = (weights > 0) & (weights == heaviest[columns])
    origin = np.zeros(n_columns)
    origin[columns[chosen]] = values[chosen]
    moved = np.where(gap, 0, values - origin[columns])

    def by_column(terms: Array) -> Floats:
        return np.bincount(columns, terms, n_columns).astype(float)

    sums = by_column(weights * moved)
    squares = by_column(weights * moved * moved)
    return Spread.from_sums(by_column(weights), origin, sums, squares)._replace(gaps=by_column(gap))
