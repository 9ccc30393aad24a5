"""Numbers, and beside them a column for each category that is 1 in that category's rows. Only the codes are held."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from pcakit._base import COLUMNS, ROWS, Axis, Positions, tuning
from pcakit._blocks import Block, DenseBlock, SparseBlock
from pcakit._sources.base import SliceableSource, counts_as_float32
from pcakit._sources.joined import as_csr
from pcakit._sources.levels import (
    GAP_CODE,
    UNSEEN_CODE,
)
from pcakit._sources.row_values import ByRow

_MOST_DENSITY = 0.1


class IndicatorSource(SliceableSource):
    """`places` takes a column of the table, such as a variable's first indicator plus a code, to one of the source."""

    def __init__(
        self, numbers: SliceableSource | None, of_numbers: Positions, codes: ByRow, firsts: Positions, places: Positions
    ) -> None:
        self._numbers, self._of_numbers, self._codes, self._firsts, self._places = (
            numbers,
            of_numbers,
            codes,
            firsts,
            places,
        )
        self.n_rows, self.n_columns, self.weights = len(codes), int(places.max()) + 1, None
        self.dtype = numbers.dtype if numbers and counts_as_float32(numbers.dtype) else np.dtype(float)
        self.on_disk, self.load_cost = bool(numbers and numbers.on_disk), 2e-9
        density = (len(firsts) + (numbers.density * numbers.n_columns if numbers else 0)) / self.n_columns
        if density < _MOST_DENSITY or (numbers and numbers.block_kind.skips_zeros):
            self.block_kind, self.density, self.load_cost = SparseBlock, density, 2e-8

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        """A block of columns is cut from all the rows, so there are few of them."""
        return super().cuts(axis, int(max(cells, self.cells / 16 * (axis == COLUMNS)) / self.density))

    def load(self, axis: Axis, lines: slice) -> Block:
        if axis == ROWS:
            cells = self._rows(lines)
        else:
            step = max(1, int(tuning.VIEWED_CELLS / (self.n_columns * self.density)))
            runs = (slice(first, min(first + step, self.n_rows)) for first in range(0, self.n_rows, step))
            strips = [self._rows(run)[:, lines].copy() for run in runs]
            cells = np.vstack(strips).T if self.block_kind is DenseBlock else sp.vstack(strips).T.tocsr()
        where = axis, lines.start, self.weights_of(axis, lines)
        if self.block_kind is DenseBlock:
            return DenseBlock(cells, *where)
        return SparseBlock(cells.data, *where, cells.indices, cells.indptr.astype(np.int64), cells.shape[1])

    def _rows(self, lines: slice) -> Any:
        """A missing value stands in its variable's first indicator alone, which is enough to drop the row."""
        codes, numbers = self._codes[lines], self._numbers.load(ROWS, lines) if self._numbers else None
        places = self._places[self._firsts + np.maximum(codes, 0)]
        is_stored, shape = (codes != UNSEEN_CODE) & (places >= 0), (len(codes), self.n_columns)
        rows, places, ones = (
            is_stored.nonzero()[0],
            places[is_stored],
            np.where(codes[is_stored] == GAP_CODE, np.nan, 1),
        )
        if self.block_kind is DenseBlock:
            dense = np.zeros(shape)
            dense[:, self._of_numbers], dense[rows, places] = numbers.toarray() if numbers else 0, ones
            return dense
        cells = sp.csr_array((ones, (rows, places)), shape)
        if numbers is None:
            return cells
        own = as_csr(numbers) if numbers.skips_zeros else sp.csr_array(numbers.toarray())
        return cells + sp.csr_array((own.data, self._of_numbers[own.indices], own.indptr), shape)
