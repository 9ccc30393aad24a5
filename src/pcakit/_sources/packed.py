"""Genotypes at two bits a call, in one or more arrays of bytes with a row for each variant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pcakit import _kernels
from pcakit._base import COLUMNS, Array, Axis, Floats, Positions, Workers, default_threads, tuning
from pcakit._blocks import Block, DenseBlock, PackedBlock
from pcakit._blocks.packed import GAP, packed_codes
from pcakit._kernels.twins import codes_at
from pcakit._sources.base import SliceableSource
from pcakit._sources.disk import OpenFile, Spill

#: A call takes a sixteenth of a float32's room.
_CALLS_TO_A_CELL = 16
#: Bytes that are counted or packed at a time; and of the matrices that a run of samples adds to, which stay in cache.
_STRIP_BYTES, _GRAM_BYTES = 1 << 23, 400_000
#: With more vectors than this, BLAS on one row at a time beats updating many rows' matrices by turns.
_MOST_IN_CACHE = 96


class Variants(NamedTuple):
    """For each variant: where its calls lie, and `PackedBlock`'s levels and counts."""

    files: Positions
    rows: Positions
    levels: Floats
    counts: Array

    def take(self, which: Positions | slice) -> "Variants":
        return Variants._make(own[which] for own in self)


@dataclass(frozen=True)
class Calls:
    """The stored bytes, and the samples in use."""

    arrays: Sequence[Array]
    length: int
    places: Positions | None = None  # ascending, unless all are in use
    mapped: Sequence[OpenFile] = ()

    @property
    def n_samples(self) -> int:
        return self.length if self.places is None else len(self.places)

    def of_samples(self, samples: Positions) -> "Calls":
        """These among the ones in use. Nothing is copied."""
        if len(samples) == self.n_samples:
            return self
        return replace(self, places=samples if self.places is None else self.places[samples])

    def mask(self) -> Array:
        in_use = np.zeros(self.length, np.uint8)
        in_use[slice(None) if self.places is None else self.places] = 3
        return packed_codes(in_use)

    def lines(self, files: Positions, rows: Positions) -> tuple[Array, Positions]:
        """One array that holds these variants, and their rows in it."""
        for stamp in filter(None, (own.stamp for own in self.mapped)):
            stamp.check()
        if (files == files[0]).all():
            return self.arrays[files[0]], rows
        joined = np.empty((len(rows), self.arrays[0].shape[1]), np.uint8)
        for file in np.unique(files):
            joined[files == file] = self.arrays[file][rows[files == file]]
        return joined, np.arange(len(rows))

    def strips(self, n_variants: int) -> list[slice]:
        step = max(1, _STRIP_BYTES // self.arrays[0].shape[1])
        return [slice(first, first + step) for first in range(0, n_variants, step)]

    def counts(self, files: Positions, rows: Positions) -> Array:
        """Of each code in each of these variants, among the samples in use."""
        counts, mask = np.empty((len(rows), 4), np.int64), None if self.places is None else self.mask()

        def count(_: None, own: slice) -> None:
            _kernels.active.packed_counts(*self.lines(files[own], rows[own]), self.length, counts[own], mask)

        with Workers(default_threads(), limit_blas=False) as workers:
            workers.deal(self.strips(len(rows)), [None] * workers.threads, count)
        counts[:, 0] -= self.length - self.n_samples
        return counts

    def compacted(self, variants: Variants) -> tuple["Calls", Variants]:
        """A copy of just these calls, where so few samples are in use that every pass would be mostly waste."""
        if self.places is None or 4 * self.n_samples > self.length:
            return self, variants
        spill, d = Spill(-(-self.n_samples // 4), np.dtype(np.uint8), tuning.PACKED_BYTES), len(variants.rows)
        for own in self.strips(d):
            spill.add(packed_codes(codes_at(*self.lines(variants.files[own], variants.rows[own]), self.places)))
        return Calls([spill.mapped()], self.n_samples), variants._replace(files=np.zeros(d, np.intp), rows=np.arange(d))


class PackedSource(SliceableSource):
    block_kind = PackedBlock
    axes = (COLUMNS,)
    dtype = np.dtype(np.float32)

    def __init__(self, calls: Calls, variants: Variants, weights: Floats | None) -> None:
        self._calls, self._variants, self.weights = calls, variants, weights
        self.n_rows, self.n_columns = calls.n_samples, len(variants.rows)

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
        if len(cuts) > 2 * len(self._calls.arrays):  # variants in another order than the files'
            cuts = self.cuts(COLUMNS, 1 << 20)
        pieces = [self._block(slice(*ends)).unpacked(places=lines) for ends in pairwise(cuts)]
        values = pieces[0] if len(pieces) == 1 else np.vstack(pieces)
        return DenseBlock(values.T, axis, lines.start, self.weights_of(axis, lines))

    def _gap_grams(self, vectors: Floats) -> tuple[int, Callable[[slice], Floats]]:
        if vectors.shape[1] > _MOST_IN_CACHE:
            return super()._gap_grams(vectors)
        files, _, levels, counts = self._variants
        size, has_gaps = vectors.shape[1], (counts[:, GAP] > 0) & np.isnan(levels[:, GAP]) & vectors.any(axis=1)
        by_file = [np.flatnonzero(has_gaps & (files == file)) for file in np.unique(files[has_gaps])]
        padded = np.pad(vectors, ((0, 0), (0, -size % 8)))
        parts = [(self._block(lines), padded[lines]) for lines in by_file]

        def of_rows(rows: slice) -> Floats:
            lower = np.zeros((rows.stop - rows.start, size, size))
            for block, own in parts:
                lower += block.gap_grams(own, size, rows)
            return lower + np.tril(lower, -1).mT

        return 32 * int(np.clip(_GRAM_BYTES // (128 * size * padded.shape[1]), 1, 32)), of_rows

    def _block(self, lines: slice | Positions) -> PackedBlock:
        (files, rows, levels, counts), calls = self._variants.take(lines), self._calls
        (values, rows), start = calls.lines(files, rows), lines.start if isinstance(lines, slice) else 0
        return PackedBlock(values, COLUMNS, start, self.weights, rows, levels, counts, calls.length, calls.places)
