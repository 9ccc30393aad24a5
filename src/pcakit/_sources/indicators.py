"""Numbers, and beside them a column for each category that is 1 in that category's rows. Only the codes are held."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from pcakit._base import COLUMNS, ROWS, Axis, Positions, tuning
from pcakit._blocks import Block, DenseBlock, SparseBlock
from pcakit._sources.base import SliceableSource, counts_as_float32
from pcakit._sources.joined import as_csr
from pcakit._sources.levels import GAP_CODE, UNSEEN_CODE
from pcakit._sources.row_values import ByRow
from pcakit._sources.sparse import block_of_csr

#: Below this share of stored cells, the blocks are sparse.
_MAX_SPARSE_DENSITY = 0.1
#: The `load_cost` of building a dense block from the codes, and a sparse one.
_DENSE_COST, _SPARSE_COST = 2e-9, 2e-8
#: A block of columns is cut from all the rows, so a pass takes only about this many of them.
_MAX_COLUMN_BLOCKS = 16


class IndicatorSource(SliceableSource):
    """A source of numbers, if there are any, with indicators that are made from the rows' `codes` as they are loaded.

    A categorical variable's entry in `first_indicators`, plus a row's code, is the table's column that has the row's 1.
    `positions` takes a column of the table to one of this source, or to -1 if it was not chosen. The columns of
    `numbers` lie at `number_positions`.
    """

    def __init__(
        self,
        *,
        numbers: SliceableSource | None,
        number_positions: Positions,
        codes: ByRow,
        first_indicators: Positions,
        positions: Positions,
    ) -> None:
        self._numbers = numbers
        self._number_positions = number_positions
        self._codes = codes
        self._first_indicators = first_indicators
        self._positions = positions
        self.n_rows = len(codes)
        self.n_columns = int(positions.max()) + 1
        self.weights = None
        self.dtype = np.dtype(float)
        self.load_cost = _DENSE_COST
        stored_per_row: float = len(first_indicators)
        has_sparse_numbers = False
        if numbers is not None:
            if counts_as_float32(numbers.dtype):
                self.dtype = numbers.dtype
            self.on_disk = numbers.on_disk
            stored_per_row += numbers.density * numbers.n_columns
            has_sparse_numbers = numbers.block_kind.skips_zeros
        density = stored_per_row / self.n_columns
        if density < _MAX_SPARSE_DENSITY or has_sparse_numbers:
            self.block_kind = SparseBlock
            self.density = density
            self.load_cost = _SPARSE_COST

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        stored_cells = max(cells, self.cells / _MAX_COLUMN_BLOCKS) if axis == COLUMNS else cells
        return super().cuts(axis, int(stored_cells / self.density))

    def load(self, axis: Axis, lines: slice) -> Block:
        cells = self._rows(lines) if axis == ROWS else self._columns(lines)
        weights = self.weights_of(axis, lines)
        if self.block_kind is DenseBlock:
            return DenseBlock(values=cells, axis=axis, start=lines.start, weights=weights)
        return block_of_csr(cells, axis, lines.start, weights)

    def _columns(self, columns: slice) -> Any:
        """These columns as a dense or CSR matrix, with a row for each. They are cut from a run of rows at a time."""
        height = max(1, int(tuning.VIEWED_CELLS / (self.n_columns * self.density)))
        runs = (slice(first, min(first + height, self.n_rows)) for first in range(0, self.n_rows, height))
        strips = [self._rows(run)[:, columns].copy() for run in runs]
        if self.block_kind is DenseBlock:
            return np.vstack(strips).T
        return sp.vstack(strips).T.tocsr()

    def _rows(self, rows: slice) -> Any:
        """These rows as a dense or CSR matrix.

        A missing value stands in its variable's first indicator alone, which is enough to drop the row.
        """
        codes = self._codes[rows]
        numbers = None if self._numbers is None else self._numbers.load(ROWS, rows)
        shape = (len(codes), self.n_columns)
        columns = self._positions[self._first_indicators + np.maximum(codes, 0)]
        is_stored = (codes != UNSEEN_CODE) & (columns >= 0)
        entry_rows = is_stored.nonzero()[0]
        columns = columns[is_stored]
        entries = np.where(codes[is_stored] == GAP_CODE, np.nan, 1)
        if self.block_kind is DenseBlock:
            dense = np.zeros(shape)
            if numbers is not None:
                dense[:, self._number_positions] = numbers.toarray()
            dense[entry_rows, columns] = entries
            return dense
        indicators = sp.csr_array((entries, (entry_rows, columns)), shape)
        if numbers is None:
            return indicators
        compressed = as_csr(numbers) if numbers.skips_zeros else sp.csr_array(numbers.toarray())
        number_columns = self._number_positions[compressed.indices]
        return indicators + sp.csr_array((compressed.data, number_columns, compressed.indptr), shape)
