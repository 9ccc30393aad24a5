"""Some of the rows of another source, which is neither copied nor changed."""

from dataclasses import replace

import numpy as np

from pcakit._base import COLUMNS, ROWS, Axis, Positions
from pcakit._blocks import Block, DenseBlock
from pcakit._sources.base import SliceableSource


class SubsetSource(SliceableSource):
    def __init__(self, whole: SliceableSource, rows: Positions) -> None:
        """The rows ascend."""
        self._whole, self._rows = whole.with_weights(None), rows
        weights = whole.weights
        self.weights = None if weights is None else weights[rows]
        self.n_rows, self.n_columns, self.dtype, self.axes = len(rows), whole.n_columns, whole.dtype, whole.axes
        self.block_kind, self.density, self.on_disk = whole.block_kind, whole.density, whole.on_disk
        self.load_cost = whole.load_cost + 1e-9

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        """Those of the whole, since a block is loaded with the rows that lie between its own."""
        cuts = self._whole.cuts(axis, cells)
        return cuts if axis == COLUMNS else sorted(set(np.searchsorted(self._rows, cuts).tolist()))

    def load(self, axis: Axis, lines: slice) -> Block:
        if axis == COLUMNS:
            return replace(self._whole.load(axis, lines).take_rows(self._rows), weights=self.weights)
        rows, weights = self._rows[lines], self.weights_of(axis, lines)
        if (lines.step or 1) > 1 or not len(rows):  # a sample, whose rows lie far apart
            alone = [self._whole.load(axis, slice(row, row + 1)).toarray() for row in rows.tolist()]
            return DenseBlock(np.vstack([np.zeros((0, self.n_columns)), *alone]), ROWS, lines.start, weights)
        block = self._whole.load(axis, slice(int(rows[0]), int(rows[-1]) + 1))
        block = block if block.shape[0] == len(rows) else block.take_rows(rows - rows[0])
        return replace(block, start=lines.start, weights=weights)
