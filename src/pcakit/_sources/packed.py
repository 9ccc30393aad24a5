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
_CALLS_TO_A_BYTE = 4
#: The bytes that are counted or packed at a time.
_STRIP_BYTES = 1 << 23
#: The bytes of the matrices that a run of samples adds to, which stay in cache.
_GRAM_BYTES = 400_000
#: Such a run is made of groups of this many samples, and has at most this many groups.
_SAMPLES_TO_A_GROUP, _MAX_GROUPS = 32, 32
#: With more vectors than this, BLAS on one row at a time beats updating many rows' matrices by turns.
_MAX_VECTORS_IN_CACHE = 96
#: A block of rows visits every variant, so it has at least this many rows.
_MIN_BLOCK_ROWS = 16
#: Where the variants are not in the files' order, they are unpacked in blocks of about this many cells.
_UNPACKED_CELLS = 1 << 20


class Variants(NamedTuple):
    """For each variant: where its calls lie, and `PackedBlock`'s levels and counts."""

    files: Positions
    rows: Positions
    levels: Floats
    counts: Array

    def take(self, which: Positions | slice) -> "Variants":
        """The variants at these positions."""
        return Variants(
            files=self.files[which], rows=self.rows[which], levels=self.levels[which], counts=self.counts[which]
        )


@dataclass(frozen=True)
class Calls:
    """The stored bytes, and the samples in use."""

    arrays: Sequence[Array]  # one for each file
    length: int  # the number of stored samples
    places: Positions | None = None  # the samples in use, ascending; None if all are
    mapped: Sequence[OpenFile] = ()  # the files that the arrays are maps of

    @property
    def n_samples(self) -> int:
        """The number of samples in use."""
        return self.length if self.places is None else len(self.places)

    def of_samples(self, samples: Positions) -> "Calls":
        """The calls of these samples, which are counted among the ones in use. Nothing is copied."""
        if len(samples) == self.n_samples:
            return self
        return replace(self, places=samples if self.places is None else self.places[samples])

    def mask(self) -> Array:
        """A packed line that has both bits set for each sample in use."""
        in_use = np.zeros(self.length, np.uint8)
        in_use[slice(None) if self.places is None else self.places] = 0b11
        return packed_codes(in_use)

    def lines(self, files: Positions, rows: Positions) -> tuple[Array, Positions]:
        """One array that holds these variants, and their rows in it."""
        for holder in self.mapped:
            if holder.stamp is not None:
                holder.stamp.check()
        if (files == files[0]).all():
            return self.arrays[files[0]], rows
        joined = np.empty((len(rows), self.arrays[0].shape[1]), np.uint8)
        for file in np.unique(files):
            is_in_file = files == file
            joined[is_in_file] = self.arrays[file][rows[is_in_file]]
        return joined, np.arange(len(rows))

    def strips(self, n_variants: int) -> list[slice]:
        """Cuts so many variants into runs that are small enough to work on at a time."""
        height = max(1, _STRIP_BYTES // self.arrays[0].shape[1])
        return [slice(first, first + height) for first in range(0, n_variants, height)]

    def counts(self, files: Positions, rows: Positions) -> Array:
        """How often each of the four codes occurs in each of these variants, among the samples in use."""
        counts = np.empty((len(rows), 4), np.int64)
        mask = None if self.places is None else self.mask()

        def count(_: None, strip: slice) -> None:
            array, array_rows = self.lines(files[strip], rows[strip])
            _kernels.active.packed_counts(array, array_rows, self.length, counts[strip], mask)

        with Workers(default_threads(), limit_blas=False) as workers:
            workers.deal(self.strips(len(rows)), [None] * workers.threads, count)
        counts[:, 0] -= self.length - self.n_samples  # a masked sample reads as the code 0
        return counts

    def compacted(self, variants: Variants) -> tuple["Calls", Variants]:
        """Copies just these calls, if under a quarter of the samples are in use, so that passes are mostly waste."""
        if self.places is None or 4 * self.n_samples > self.length:
            return self, variants
        n_variants = len(variants.rows)
        bytes_per_variant = -(-self.n_samples // _CALLS_TO_A_BYTE)
        spill = Spill(bytes_per_variant, np.dtype(np.uint8), tuning.PACKED_BYTES)
        for strip in self.strips(n_variants):
            array, array_rows = self.lines(variants.files[strip], variants.rows[strip])
            spill.add(packed_codes(codes_at(array, array_rows, self.places)))
        calls = Calls([spill.mapped()], self.n_samples)
        return calls, variants._replace(files=np.zeros(n_variants, np.intp), rows=np.arange(n_variants))


class PackedSource(SliceableSource):
    """Genotypes, with a row for each sample in use. Blocks of columns stay packed, and blocks of rows are dense."""

    block_kind = PackedBlock
    axes = (COLUMNS,)
    dtype = np.dtype(np.float32)

    def __init__(self, calls: Calls, variants: Variants, weights: Floats | None) -> None:
        self._calls = calls
        self._variants = variants
        self.weights = weights
        self.n_rows = calls.n_samples
        self.n_columns = len(variants.rows)

    @property
    def nbytes(self) -> float:
        return self.cells / _CALLS_TO_A_BYTE

    @property
    def known_gap_share(self) -> float:
        return float(self._variants.counts[:, GAP].sum() / max(1, self.cells))

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        if axis != COLUMNS:
            return super().cuts(axis, max(cells, _MIN_BLOCK_ROWS * self.n_columns))
        variants_per_block = max(tuning.LEAST_PACKED_LINES, _CALLS_TO_A_CELL * cells // self.n_rows)
        n_blocks = -(-self.n_columns // variants_per_block)
        if n_blocks % 2 and self.n_columns >= 2 * tuning.LEAST_PACKED_LINES:
            n_blocks += 1  # an even number is shared out better
        return [self.n_columns * block // n_blocks for block in range(n_blocks + 1)]

    def load(self, axis: Axis, lines: slice) -> Block:
        if axis == COLUMNS:
            return self._block(lines)
        file_changes = np.flatnonzero(np.diff(self._variants.files)) + 1
        cuts = [0, *file_changes.tolist(), self.n_columns]
        if len(cuts) > 2 * len(self._calls.arrays):  # variants in another order than the files'
            cuts = self.cuts(COLUMNS, _UNPACKED_CELLS)
        pieces = [self._block(slice(first, end)).unpacked(places=lines) for first, end in pairwise(cuts)]
        values = pieces[0] if len(pieces) == 1 else np.vstack(pieces)
        return DenseBlock(values=values.T, axis=axis, start=lines.start, weights=self.weights_of(axis, lines))

    def _plan_gap_grams(self, vectors: Floats) -> tuple[int, Callable[[slice], Floats]]:
        k = vectors.shape[1]
        if k > _MAX_VECTORS_IN_CACHE:
            return super()._plan_gap_grams(vectors)
        variants = self._variants
        has_gaps = (variants.counts[:, GAP] > 0) & np.isnan(variants.levels[:, GAP])
        contributes = has_gaps & vectors.any(axis=1)
        files = np.unique(variants.files[contributes])
        lines_by_file = [np.flatnonzero(contributes & (variants.files == file)) for file in files]
        padded = np.pad(vectors, ((0, 0), (0, -k % 8)))  # to a multiple of 8, for the kernel
        blocks_with_vectors = [(self._block(lines), padded[lines]) for lines in lines_by_file]

        def grams_of(rows: slice) -> Floats:
            lower = np.zeros((rows.stop - rows.start, k, k))
            for block, block_vectors in blocks_with_vectors:
                lower += block.gap_grams(block_vectors, k, rows)
            return lower + np.tril(lower, -1).mT

        bytes_per_sample = 4 * k * padded.shape[1]
        n_groups = int(np.clip(_GRAM_BYTES // (_SAMPLES_TO_A_GROUP * bytes_per_sample), 1, _MAX_GROUPS))
        return _SAMPLES_TO_A_GROUP * n_groups, grams_of

    def _block(self, lines: slice | Positions) -> PackedBlock:
        """The packed block of these variants."""
        variants = self._variants.take(lines)
        array, array_rows = self._calls.lines(variants.files, variants.rows)
        return PackedBlock(
            values=array,
            axis=COLUMNS,
            start=lines.start if isinstance(lines, slice) else 0,
            weights=self.weights,
            rows=array_rows,
            levels=variants.levels,
            counts=variants.counts,
            length=self._calls.length,
            places=self._calls.places,
        )
