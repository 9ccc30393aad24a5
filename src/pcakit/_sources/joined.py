"""The rows of several sources, one after another."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from pcakit._base import COLUMNS, ROWS, Axis, Floats
from pcakit._blocks import Block, DenseBlock, SparseBlock
from pcakit._sources.base import SliceableSource, counts_as_float32
from pcakit._sources.sparse import block_of_csr, cells_across_lines


def as_csr(block: Block) -> Any:
    """A sparse or a dense block as SciPy's CSR."""
    if isinstance(block, SparseBlock):
        return sp.csr_array((block.values, block.places, block.starts), block.shape)
    return sp.csr_array(block.values)


class JoinedSource(SliceableSource):
    """The rows of several sources with the same columns. It is sparse if any member is."""

    def __init__(self, members: Sequence[SliceableSource], weights: Floats | None) -> None:
        self._members = members
        row_counts = [member.n_rows for member in members]
        *self._first_rows, self.n_rows = np.cumsum([0, *row_counts]).tolist()
        self.n_columns = members[0].n_columns
        self.weights = weights
        is_float32 = all(counts_as_float32(member.dtype) for member in members)
        self.dtype = np.dtype(np.float32 if is_float32 else float)
        is_sparse = any(member.block_kind.skips_zeros for member in members)
        self.block_kind = SparseBlock if is_sparse else DenseBlock
        self.density = sum(member.cells for member in members) / max(1, self.n_rows * self.n_columns)
        self.load_cost = max(member.load_cost for member in members)
        self.on_disk = any(member.on_disk for member in members)

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        if axis == COLUMNS:
            return super().cuts(axis, cells_across_lines(self, cells))
        cuts: set[int] = set()
        for first_row, member in zip(self._first_rows, self._members, strict=True):
            cuts.update(first_row + cut for cut in member.cuts(axis, cells))
        return sorted(cuts)

    def load(self, axis: Axis, lines: slice) -> Block:
        blocks = self._row_blocks(lines) if axis == ROWS else [member.load(axis, lines) for member in self._members]
        weights = self.weights_of(axis, lines)
        if len(blocks) == 1 and isinstance(blocks[0], self.block_kind):
            return replace(blocks[0], start=lines.start, weights=weights)
        if self.block_kind is DenseBlock:
            values = np.concatenate([block.values for block in blocks], axis=0 if axis == ROWS else 1)
            return DenseBlock(values=values, axis=axis, start=lines.start, weights=weights)
        stack = sp.vstack if axis == ROWS else sp.hstack
        matrix = stack([as_csr(block) for block in blocks], format="csr")
        return block_of_csr(matrix, axis, lines.start, weights)

    def _row_blocks(self, rows: slice) -> list[Block]:
        """A block from each member that has any of these rows, or else one empty block."""
        stride = 1 if rows.step is None else rows.step
        blocks = []
        for first_row, member in zip(self._first_rows, self._members, strict=True):
            start = rows.start - first_row
            if start < 0:  # the rows began in an earlier member, and keep their stride
                start %= stride
            stop = min(rows.stop - first_row, member.n_rows)
            if start < stop:
                blocks.append(member.load(ROWS, slice(start, stop, rows.step)))
        if not blocks:
            return [self._members[0].load(ROWS, slice(0, 0))]
        return blocks
