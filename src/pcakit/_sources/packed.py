"""Genotypes at two bits a call, in one or more arrays of bytes with a row for each variant."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcakit._base import COLUMNS, Array, Axis, Floats, Positions, tuning
from pcakit._blocks import Block, DenseBlock, PackedBlock
from pcakit._sources.base import SliceableSource
from pcakit._sources.disk import OpenFile

#: A call takes a sixteenth of a float32's room.
_CALLS_TO_A_CELL = 16


class Variants(NamedTuple):
    """For each variant: where its calls lie, and `PackedBlock`'s levels and counts."""

    files: Positions
    rows: Positions
    levels: Floats
    counts: Array

    def take(self, which: Positions | slice) -> "Variants":
        return Variants._make(own[which] for own in self)


class PackedSource(SliceableSource):
    block_kind = PackedBlock
    axes = (COLUMNS,)
    dtype = np.dtype(np.float32)

    def __init__(
        self,
        calls: Sequence[Array],
        variants: Variants,
        n_rows: int,
        weights: Floats | None,
        mapped: Sequence[OpenFile] = (),
    ) -> None:
        self._mapped = mapped
        self._calls, self._variants, self.weights = calls, variants, weights
        self.n_rows, self.n_columns = n_rows, len(variants.rows)

    @property
    def nbytes(self) -> float:
        return self.cells / 4

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        if axis != COLUMNS:  # a block of rows visits every variant, so take few of them
            return super().cuts(axis, max(cells, 16 * self.n_columns))
        n_blocks = -(-self.n_columns // max(tuning.LEAST_PACKED_LINES, _CALLS_TO_A_CELL * cells // self.n_rows))
        n_blocks += n_blocks % 2 * (self.n_columns >= 2 * tuning.LEAST_PACKED_LINES)
        return [self.n_columns * block // n_blocks for block in range(n_blocks + 1)]

    def load(self, axis: Axis, lines: slice) -> Block:
        if axis == COLUMNS:
            return self._block(lines)
        cuts = [0, *(np.flatnonzero(np.diff(self._variants.files)) + 1).tolist(), self.n_columns]
        if len(cuts) > 2 * len(self._calls):  # variants in another order than the files'
            cuts = self.cuts(COLUMNS, 1 << 20)
        pieces = [self._block(slice(*cuts[i : i + 2])).unpacked(places=lines) for i in range(len(cuts) - 1)]
        values = pieces[0] if len(pieces) == 1 else np.vstack(pieces)
        return DenseBlock(values.T, axis, lines.start, self.weights_of(axis, lines))

    def _block(self, lines: slice) -> PackedBlock:
        for stamp in filter(None, (own.stamp for own in self._mapped)):
            stamp.check()
        files, rows, levels, counts = self._variants.take(lines)
        calls = self._calls[files[0]]
        if (files != files[0]).any():
            calls = np.empty((len(rows), calls.shape[1]), np.uint8)
            for file in np.unique(files):
                calls[files == file] = self._calls[file][rows[files == file]]
            rows = np.arange(len(rows))
        return PackedBlock(calls, COLUMNS, lines.start, self.weights, rows, levels, counts, self.n_rows)
