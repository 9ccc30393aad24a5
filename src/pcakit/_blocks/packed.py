"""A block of variants at two bits a call."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from pcakit import _kernels
from pcakit._base import COLUMNS, Array, Floats, Positions, tuning
from pcakit._base.record import record
from pcakit._blocks.base import Block, Spread
from pcakit._blocks.dense import DenseBlock
from pcakit._kernels.twins import codes_at

#: The code of a missing call. 0, 2 and 3 are two, one and no copies of the counted allele.
GAP = 1


def packed_codes(codes: Array) -> Array:
    """The codes packed four to a byte along the last axis, with zeros after the last."""
    length = codes.shape[-1]
    padding = -length % 4
    padded = np.zeros((*codes.shape[:-1], length + padding), np.uint8)
    padded[..., :length] = codes
    # The product brings the four bytes' low bits together in its top byte.
    return np.asarray(padded.view("<u4") * np.uint32(0x01041040) >> 24).astype(np.uint8)


@record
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
        """The levels at these lines and places, as float32."""
        if self.places is not None:
            return self._unpacked_in_use(lines, self.places[places])
        rows = self.rows[lines]
        chosen = range(self.length)[places]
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
            values = self._exact(slice(first, first + step))
            yield DenseBlock(values, axis=COLUMNS, start=self.start + first, weights=self.weights)

    def _exact(self, lines: slice) -> Array:
        """These lines unpacked, in float32 if that holds their levels exactly and else in float64."""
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
        marked.multiply(None, np.ones((len(lines), 1)), np.ones(len(lines)), gaps, single=False)
        return np.asarray(gaps[0])

    def spread(self) -> Spread:
        if self.weights is not None:
            return Spread.side_by_side(piece.spread() for piece in self.cellwise())
        gap = np.isnan(self.levels)
        counts = np.where(gap, 0.0, self.counts)
        origin = np.take_along_axis(self.levels, counts.argmax(axis=1)[:, None], axis=1)
        moved = np.where(gap, 0, self.levels - origin)
        ones = np.ones(4)
        weight = counts @ ones
        sums = (counts * moved) @ ones
        squares = (counts * moved**2) @ ones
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
        kernel = partial(
            _kernels.active.packed_multiply, self.values, self.rows, self.length, levels, may_have_gaps, single
        )
        if self.places is None:
            kernel(vectors, scores, scale, out)
            return
        # The places that are not in use meet zeros, and their own results are dropped.
        padded = None
        if vectors is not None:
            padded = np.zeros((len(vectors), self.length))
            padded[:, self.places] = vectors
        if out is None:
            kernel(padded, scores, scale, None)
        else:
            product = np.zeros((len(out), self.length))
            kernel(padded, scores, scale, product)
            out += product[:, self.places]

    def squares_by_place(self, scale: Floats) -> Floats:
        sums = np.zeros(self.length)
        squared_levels = (self.levels * scale[:, None]) ** 2
        _kernels.active.packed_place_sums(self.values, self.rows, self.length, squared_levels, sums)
        return sums if self.places is None else sums[self.places]

    def gap_grams(self, vectors: Floats, size: int, places: slice) -> Floats:
        """For each of these places, the lower triangle of Σ v vᵀ over the lines that have a gap there.

        v is the first `size` entries of the line's row of `vectors`, which are padded to a multiple of 8.
        """
        stored = np.arange(places.start, places.stop) if self.places is None else self.places[places]
        # The kernel works on unused places too, so no run may span more than twice as many as are asked for.
        run_of_place = (stored - stored[0]) // (2 * len(stored))
        grams = []
        for run in np.split(stored, np.flatnonzero(np.diff(run_of_place)) + 1):
            lower = np.zeros((np.ptp(run) + 1, size, vectors.shape[1]))  # with the unused places between
            _kernels.active.packed_gap_grams(self.values, self.rows, self.length, vectors, int(run[0]), lower)
            grams.append(lower[run - run[0], :, :size])
        return np.tril(np.concatenate(grams))

    def add_gram(self, gram: Floats, scale: Floats, coefficients: Floats, single: bool) -> tuple[Floats, Floats]:
        totals = np.zeros((2, self.shape[1]))
        block = self
        if single:  # the levels are about to be rounded anyway
            block = replace(self, levels=self.levels.astype(np.float32).astype(float))
        for piece in replace(block, start=0).cellwise(least_lines=256):
            totals += piece.add_gram(gram, scale[piece.lines], coefficients[piece.lines], single)
        return totals[0], totals[1]
