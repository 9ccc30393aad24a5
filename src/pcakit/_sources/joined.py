"""The rows of several sources, one after another."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from pcakit._base import COLUMNS, ROWS, Axis, Floats
from pcakit._blocks import Block, DenseBlock, SparseBlock
from pcakit._sources.base import SliceableSource, counts_as_float32


def as_csr(block: Block) -> Any:
    if isinstance(block, SparseBlock):
        return sp.csr_array((block.values, block.places, block.starts), block.shape)
    return sp.csr_array(block.values)


class JoinedSource(SliceableSource):
    """It is sparse if any member is."""

    def __init__(self, members: Sequence[SliceableSource], weights: Floats | None) -> None:
        self._members, self.weights = members, weights
        self._firsts = np.cumsum([0, *(own.n_rows for own in members)]).tolist()
        self.n_rows, self.n_columns = self._firsts[-1], members[0].n_columns
        self.dtype = np.dtype(np.float32 if all(counts_as_float32(own.dtype) for own in members) else float)
        self.block_kind = SparseBlock if any(own.block_kind.skips_zeros for own in members) else DenseBlock
        self.density = sum(own.cells for own in members) / max(1, self.n_rows * self.n_columns)
        self.load_cost, self.on_disk = max(own.load_cost for own in members), any(own.on_disk for own in members)

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        if axis == COLUMNS:
            return super().cuts(axis, int(max(cells, self.cells / 64) / max(self.density, 1e-12)))
        pairs = zip(self._firsts, self._members, strict=False)
        return sorted({first + cut for first, own in pairs for cut in own.cuts(axis, cells)})

    def load(self, axis: Axis, lines: slice) -> Block:
        blocks, step = [], lines.step or 1
        for first, own in zip(self._firsts, self._members, strict=False):
            start, stop = max(lines.start - first, (lines.start - first) % step), min(lines.stop - first, own.n_rows)
            if axis == COLUMNS or start < stop:
                blocks.append(own.load(axis, lines if axis == COLUMNS else slice(start, stop, lines.step)))
        blocks, weights = blocks or [self._members[0].load(axis, slice(0, 0))], self.weights_of(axis, lines)
        if len(blocks) == 1 and isinstance(blocks[0], self.block_kind):
            return replace(blocks[0], start=lines.start, weights=weights)
        if self.block_kind is DenseBlock:
            return DenseBlock(
                np.concatenate([own.values for own in blocks], int(axis == COLUMNS)), axis, lines.start, weights
            )
        whole: Any = (sp.vstack if axis == ROWS else sp.hstack)(list(map(as_csr, blocks)), format="csr")
        return SparseBlock(
            whole.data, axis, lines.start, weights, whole.indices, whole.indptr.astype(np.int64), whole.shape[1]
        )
