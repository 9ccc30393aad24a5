"""A block of variants at two bits a call."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pcakit import _kernels
from pcakit._base import COLUMNS, Array, Floats, Positions, tuning
from pcakit._blocks.base import Block, Spread
from pcakit._blocks.dense import DenseBlock
from pcakit._kernels.twins import codes_at

#: The code of a missing call. 0, 2 and 3 are two, one and no copies of the counted allele.
GAP = 1


def packed_codes(codes: Array) -> Array:
    """Four to a byte along the last axis, with zeros after the last."""
    padded = np.zeros((*codes.shape[:-1], codes.shape[-1] + -codes.shape[-1] % 4), np.uint8)
    padded[..., : codes.shape[-1]] = codes
    # The product brings the four bytes' low bits together in its top byte.
    return np.asarray(padded.view("<u4") * np.uint32(0x01041040) >> 24).astype(np.uint8)


@dataclass(frozen=True)
class PackedBlock(Block):
    """Its lines are columns. Line i is row `rows[i]` of the bytes in `values`, and code c stands for `levels[i, c]`."""

    has_levels = True

    rows: Positions
    levels: Floats  # lines × 4; the three that are not the gap's are evenly spaced
    counts: Array  # of each code in each line
    length: int  # of a line as it is stored
    places: Positions | None = None  # those in use, ascending, unless all are

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), self.length if self.places is None else len(self.places)

    def unpacked(self, lines: slice = slice(None), places: slice = slice(None)) -> Array:
        if self.places is not None:
            return self._unpacked_in_use(lines, self.places[places])
        rows, chosen = self.rows[lines], range(self.length)[places]
        out = np.empty((len(rows), len(chosen)), np.float32)
        _kernels.active.packed_unpack(
            self.values, rows, self.length, self.levels[lines], chosen.start, chosen.step, out
        )
        return out

    def _unpacked_in_use(self, lines: slice, places: Positions) -> Array:
        if len(places) and np.ptp(places) < 4 * len(places):
            span = replace(self, places=None).unpacked(lines, slice(places[0], places[-1] + 1))
            return np.asarray(span.take(places - places[0], 1))
        codes = codes_at(self.values, self.rows[lines], places)
        return np.take_along_axis(self.levels[lines].astype(np.float32), codes, axis=1)

    def cellwise(self, least_lines: int = 1) -> Iterator[DenseBlock]:
        step = max(least_lines, tuning.UNPACKED_CELLS // self.length)
        for first in range(0, len(self.rows), step):
            yield DenseBlock(self._exact(slice(first, first + step)), COLUMNS, self.start + first, self.weights)

    def _exact(self, lines: slice) -> Array:
        levels = self.levels[lines]
        if np.array_equal(levels, levels.astype(np.float32), equal_nan=True):
            return self.unpacked(lines)
        codes = replace(self, levels=np.tile(np.arange(4.0), (len(self.rows), 1))).unpacked(lines)
        return np.take_along_axis(levels, codes.astype(np.intp), axis=1)

    def toarray(self, lines: slice = slice(None)) -> Floats:
        return self._exact(lines).astype(float, copy=False)

    def take_columns(self, columns: Positions) -> Self:
        return replace(self, rows=self.rows[columns], levels=self.levels[columns], counts=self.counts[columns])

    def filled(self, fill: Floats) -> Self:
        return replace(self, levels=np.where(np.isnan(self.levels), fill[:, None], self.levels))

    def gaps_by_row(self) -> Floats:
        gaps = np.zeros((1, self.shape[1]))
        lines = np.flatnonzero(np.isnan(self.levels[:, GAP]) & (self.counts[:, GAP] > 0))
        marked = replace(self.take_columns(lines), levels=np.tile(np.eye(4)[GAP], (len(lines), 1)))
        marked.multiply(None, np.ones((len(lines), 1)), np.ones(len(lines)), gaps, False)
        return np.asarray(gaps[0])

    def spread(self) -> Spread:
        if self.weights is not None:
            return Spread(*map(np.concatenate, zip(*(piece.spread() for piece in self.cellwise()), strict=True)))
        gap = np.isnan(self.levels)
        counts = np.where(gap, 0.0, self.counts)
        origin = np.take_along_axis(self.levels, counts.argmax(axis=1)[:, None], axis=1)
        moved = np.where(gap, 0, self.levels - origin)
        weight, sums, squares = (terms @ np.ones(4) for terms in (counts, counts * moved, counts * moved**2))
        return Spread.from_sums(weight, origin[:, 0], sums, squares)._replace(gaps=self.shape[1] - weight)

    explicit_shift = staticmethod(DenseBlock.explicit_shift)

    def shifted(self, shift: Floats) -> Self:
        return replace(self, levels=self.levels - shift[:, None])

    def multiply(self, vectors: Floats | None, scores: Floats, scale: Floats, out: Floats | None, single: bool) -> None:
        has_gaps = self.counts[:, GAP] > 0
        levels = self.levels.copy()
        levels[~has_gaps, GAP] = 0  # or a NaN that no call has would spoil the sums
        # The counts leave out the unused places, whose gaps share bytes with calls that are in use.
        may_have_gaps = bool(has_gaps.any()) or self.places is not None
        block = self.values, self.rows, self.length, levels, may_have_gaps, single
        if self.places is None:
            return _kernels.active.packed_multiply(*block, vectors, scores, scale, out)
        # The places that are not in use meet zeros, and their own results are dropped.
        padded, product = (None if own is None else np.zeros((len(own), self.length)) for own in (vectors, out))
        if padded is not None:
            padded[:, self.places] = vectors
        _kernels.active.packed_multiply(*block, padded, scores, scale, product)
        if out is not None and product is not None:
            out += product[:, self.places]
        return None

    def squares_by_place(self, scale: Floats) -> Floats:
        sums = np.zeros(self.length)
        _kernels.active.packed_place_sums(
            self.values, self.rows, self.length, (self.levels * scale[:, None]) ** 2, sums
        )
        return sums if self.places is None else sums[self.places]

    def gap_grams(self, vectors: Floats, size: int, places: slice) -> Floats:
        """For each of these places, the lower triangle of Σ v vᵀ over the lines that have a gap there.

        v is the first `size` entries of the line's row of `vectors`, which are padded to a multiple of 8.
        """
        stored = np.arange(places.start, places.stop) if self.places is None else self.places[places]
        found = []
        for run in np.split(stored, np.flatnonzero(np.diff((stored - stored[0]) // (2 * len(stored)))) + 1):
            lower = np.zeros((np.ptp(run) + 1, size, vectors.shape[1]))  # with the unused places between
            _kernels.active.packed_gap_grams(self.values, self.rows, self.length, vectors, int(run[0]), lower)
            found.append(lower[run - run[0], :, :size])
        return np.tril(np.concatenate(found))

    def add_gram(self, gram: Floats, scale: Floats, coefficients: Floats, single: bool) -> tuple[Floats, Floats]:
        totals, block = np.zeros((2, self.shape[1])), self
        if single:  # they are about to be rounded anyway
            block = replace(self, levels=self.levels.astype(np.float32).astype(float))
        for piece in replace(block, start=0).cellwise(256):
            totals += piece.add_gram(gram, scale[piece.lines], coefficients[piece.lines], single)
        return totals[0], totals[1]
