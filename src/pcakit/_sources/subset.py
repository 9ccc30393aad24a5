"""Some of the rows of another source, which is neither copied nor changed."""

from dataclasses import replace

import numpy as np

from pcakit._base import COLUMNS, ROWS, Axis, Positions
from pcakit._blocks import Block, DenseBlock
from pcakit._sources.base import COPYING_COST, SliceableSource


class SubsetSource(SliceableSource):
    """The `rows` of another source, which must ascend."""

    def __init__(self, whole: SliceableSource, rows: Positions) -> None:
        self._whole = whole.with_weights(None)
        self._rows = rows
        all_weights = whole.weights
        self.weights = None if all_weights is None else all_weights[rows]
        self.n_rows = len(rows)
        self.n_columns = whole.n_columns
        self.dtype = whole.dtype
        self.axes = whole.axes
        self.block_kind = whole.block_kind
        self.density = whole.density
        self.on_disk = whole.on_disk
        self.load_cost = whole.load_cost + COPYING_COST

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        """Cuts where the whole source does, since a block is loaded with all the rows that lie between its own."""
        whole_cuts = self._whole.cuts(axis, cells)
        if axis == COLUMNS:
            return whole_cuts
        return sorted(set(np.searchsorted(self._rows, whole_cuts).tolist()))

    def load(self, axis: Axis, lines: slice) -> Block:
        if axis == COLUMNS:
            block = self._whole.load(axis, lines).take_rows(self._rows)
            return replace(block, weights=self.weights)
        rows = self._rows[lines]
        weights = self.weights_of(axis, lines)
        is_sample = lines.step is not None and lines.step > 1
        if is_sample or not len(rows):  # a sample's rows lie far apart, so each is loaded alone
            each_row = [self._whole.load(axis, slice(row, row + 1)).toarray() for row in rows.tolist()]
            values = np.vstack([np.zeros((0, self.n_columns)), *each_row])
            return DenseBlock(values=values, axis=ROWS, start=lines.start, weights=weights)
        block = self._whole.load(axis, slice(int(rows[0]), int(rows[-1]) + 1))
        if block.shape[0] != len(rows):
            block = block.take_rows(rows - rows[0])
        return replace(block, start=lines.start, weights=weights)
