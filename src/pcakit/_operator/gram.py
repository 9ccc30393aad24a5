"""A Gram matrix summed over blocks, together with a measure of its rounding."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from pcakit import _kernels
from pcakit._base import Floats, Workers
from pcakit._base.arithmetic import largest
from pcakit._base.devices import Device
from pcakit._base.sharing import ALONE, MOVE_WORK, in_strips
from pcakit._blocks import Block

#: The unit roundoffs of float64 and of float32.
ROUNDOFF = 2.0**-53
SINGLE_ROUNDOFF = 2.0**-24
#: The typical relative error of a float32 sum of 256 products.
STRIP_ROUNDOFF = 4 * SINGLE_ROUNDOFF
#: The least relative error that is claimed for float64 sums of cells that were rounded to float32.
_MIN_ROUNDED_ERROR = 1e-11
#: A larger relative error on the diagonal shows that float32 overflowed or underflowed.
_MAX_FLOAT32_ERROR = 1e-4
#: The kernels add up to so many products before they add those to the total.
_RUN = 256
#: So many rows of a large matrix are worked on at a time, so that no temporary is its size.
_STRIP = 128
#: So many rank-one corrections are gathered before they are applied in one product.
_MAX_PENDING = 128


class CellNoise(NamedTuple):
    """The summed cells were Y + E, where the entries of E are independent and have mean 0."""

    #: A bound on the variance of an entry of E, at each place.
    variance: Floats
    #: The matrix is YᵀY + leftᵀ right.
    left: Floats
    right: Floats


@dataclass
class Gram:
    """A symmetric matrix whose entry (i, j) is off by about rounding · √(magnitude_i · magnitude_j)."""

    matrix: Floats
    magnitude: Floats
    rounding: float
    single: bool = False  # whether it was summed in float32
    noise: CellNoise | None = None  # if its cells were rounded to 16 bits
    #: The matrix is that of lines whose weights are off by up to this share.
    skew: float = 0.0

    def add_outer(self, vector: Floats) -> None:
        """Adds the outer product of the vector with itself, in place."""
        for first in range(0, len(vector), _STRIP):
            self.matrix[first : first + _STRIP] += vector[first : first + _STRIP, None] * vector
        self.magnitude = self.magnitude + vector**2

    def rescale(self, factor: Floats, workers: Workers = ALONE) -> None:
        """Multiplies the matrix by diag(factor) on both sides, in place."""

        def rescale_rows(rows: slice) -> None:
            self.matrix[rows] *= factor[rows, None]
            self.matrix[rows] *= factor

        in_row_strips(self.matrix, workers, rescale_rows)
        self.magnitude = self.magnitude * factor * factor
        if noise := self.noise:
            self.noise = CellNoise(noise.variance * factor * factor, noise.left * factor, noise.right * factor)


class GramSum:
    """A running sum of blocks' Gram matrices. Only its upper triangle is kept up, until `finish`."""

    def __init__(self, length: int, single: bool, rounded: bool = False) -> None:
        """If `rounded`, the cells are cut to half their bits: to 16 if `single`, and else to float32."""
        self._single = single
        #: How coarsely the cells at each place were rounded, if they are.
        self._coarseness = np.zeros(length) if rounded else None
        self._upper = np.zeros((length, length))
        #: What the blocks on a device add up to. It stays there until the pass is over.
        self._by_device: dict[Device, Any] = {}
        #: The diagonal as short float64 sums give it, against which the errors of the other sums are measured.
        self._diagonal = np.zeros(length)
        self._magnitude = np.zeros(length)
        #: The corrections that are still to be applied.
        self._pending: list[tuple[Floats, Floats]] = []
        #: The corrections that have been applied. They are kept only if the cells are rounded to 16 bits.
        self._applied: list[tuple[Floats, Floats]] = []
        self._n_lines = 0
        #: The most lines in one block, within which the errors of the runs can line up too.
        self._longest_block = 0

    def add(self, block: Block, scale: Floats, coefficients: Floats) -> tuple[Floats, Floats]:
        """Adds YᵀY, where Y is diag(scale) times the block. Returns Yᵀ coefficients and the diagonal of YᵀY."""
        if self._coarseness is None:
            gram = block.gram_for(self._upper, self._by_device)
            sums, squares = block.add_gram(gram, scale, coefficients, self._single)
        else:
            sums, squares = block.add_rounded_gram(self._upper, scale, coefficients, self._single, self._coarseness)
        self._diagonal += squares
        self._magnitude += squares
        self._n_lines += block.shape[0]
        self._longest_block = max(self._longest_block, block.shape[0])
        return sums, squares

    def correct(self, left: Floats, right: Floats) -> None:
        """Adds left · rightᵀ. The corrections must add up to a symmetric matrix."""
        self._diagonal += left * right
        self._pending.append((left, right))
        if len(self._pending) >= _MAX_PENDING:
            self._apply_corrections()

    def merge(self, other: Self) -> None:
        other._fetch()
        self._upper += other._upper
        self._diagonal += other._diagonal
        self._magnitude += other._magnitude
        self._pending += other._pending
        self._applied += other._applied
        if self._coarseness is not None and other._coarseness is not None:
            combine = np.maximum if self._single else np.add
            self._coarseness = combine(self._coarseness, other._coarseness)
        self._n_lines += other._n_lines
        self._longest_block = max(self._longest_block, other._longest_block)
        if len(self._pending) >= _MAX_PENDING:
            self._apply_corrections()

    def _fetch(self) -> None:
        """Moves any device's sum into the host's."""
        while self._by_device:
            device, total = self._by_device.popitem()
            self._upper += device.get(total)

    def _apply_corrections(self, workers: Workers = ALONE) -> None:
        if self._coarseness is not None and self._single:
            self._applied += self._pending
        if len(self._pending) == 1 and len(self._upper) <= _STRIP:
            left, right = self._pending.pop()
            self._upper += left[:, None] * right
        elif self._pending:
            pairs = np.array(self._pending)
            left, right = pairs[:, 0], pairs[:, 1]

            def correct_rows(rows: slice) -> None:
                self._upper[rows, rows.start :] += left[:, rows].T @ right[:, rows.start :]

            in_row_strips(self._upper, workers, correct_rows)
            self._pending = []

    def finish(self, workers: Workers = ALONE) -> Gram | None:
        """The whole matrix, or None if float32 overflowed or underflowed."""
        self._fetch()
        self._apply_corrections(workers)
        matrix = self._upper
        mirror(matrix, workers)
        magnitude = np.maximum(self._magnitude, self._diagonal)
        uses_float32 = self._single or self._coarseness is not None
        if uses_float32:
            self._clear_dead_places(magnitude)
        if self._coarseness is not None and self._single and self._coarseness.any():
            return self._with_noise(magnitude, self._coarseness**2 / 4)

        # The errors within a run line up where values repeat. Over the runs they make a random walk.
        n_lines = self._n_lines
        rounding = ROUNDOFF * (4 + min(n_lines, _RUN) / 16 + (n_lines / _RUN) ** 0.5 / 4 + self._longest_block / 1024)
        if self._single or n_lines > _RUN:
            # The diagonal has no cancellation, so its measured errors are as large as any others.
            sizes = magnitude + (magnitude == 0)
            errors = np.abs((matrix.diagonal() - self._diagonal) / sizes)
            error = largest(errors)
            if uses_float32 and not error < _MAX_FLOAT32_ERROR:
                return None
            if self._single:
                rounding = SINGLE_ROUNDOFF
                error, magnitude = _usual_error(errors, magnitude)
            rounding += error / 2
            if self._coarseness is not None and self._coarseness.any():
                # The strips' errors are independent, so they shrink unless a few strips hold a place's squares.
                strip_error = STRIP_ROUNDOFF * float((np.sqrt(self._coarseness) / sizes).max())
                rounding += max(_MIN_ROUNDED_ERROR, strip_error) + error / 2
            matrix.flat[:: len(matrix) + 1] = self._diagonal
        return Gram(matrix, magnitude, rounding=float(rounding), single=self._single)

    def _clear_dead_places(self, magnitude: Floats) -> None:
        """Zeroes the products of places that are too small for float32, and raises their `magnitude` to match.

        Embeddings can have columns near 1e-33, whose products underflow. Their whole size then counts as error.
        """
        (dead,) = np.nonzero((magnitude > 0) & (magnitude < 1e-24 * min(self._n_lines, magnitude.max())))
        self._upper[dead] = 0
        self._upper[:, dead] = 0
        self._upper[dead, dead] = self._diagonal[dead]
        min_rounding = SINGLE_ROUNDOFF if self._single else _MIN_ROUNDED_ERROR
        magnitude[dead] /= min_rounding**2
        if self._coarseness is not None:
            self._coarseness[dead] = 0

    def _with_noise(self, magnitude: Floats, variance: Floats) -> Gram | None:
        """The matrix of cells that were rounded to 16 bits, or None if noise of this variance cannot explain its error.

        The diagonal is also known exactly. Noise E on cells Y changes it by that of 2 YᵀE + EᵀE.
        """
        explained = 16 * np.sqrt(variance * magnitude) + 4 * self._n_lines * variance + 4 * SINGLE_ROUNDOFF * magnitude
        if not (np.abs(self._upper.diagonal() - self._diagonal) <= explained).all():
            return None
        np.fill_diagonal(self._upper, self._diagonal)
        pairs = np.array(self._applied).reshape(-1, 2, len(variance))
        noise = CellNoise(variance, left=pairs[:, 0], right=pairs[:, 1])
        return Gram(self._upper, magnitude, rounding=SINGLE_ROUNDOFF, single=True, noise=noise)


def _usual_error(errors: Floats, magnitude: Floats) -> tuple[float, Floats]:
    """The largest of the usual relative errors of the places, and magnitudes that make up for the few beyond it.

    Those are places whose squares lie in a few lines, such as the corners of images. They should not set the error
    of all the others. Of Gaussian errors, twice the ninth decile is as large as the largest of a thousand.
    """
    ninth_decile = np.sort(errors)[math.ceil(0.9 * (len(errors) - 1))]
    usual = min(largest(errors), 2 * float(ninth_decile))
    excess = (2 * SINGLE_ROUNDOFF + errors) / (2 * SINGLE_ROUNDOFF + usual)
    return usual, magnitude * np.maximum(1, excess) ** 2


def observed_shares(lacking_both: Floats) -> Floats:
    """The share of the lines that have both places i and j: 1, less those that lack each, plus those that lack both.

    It overwrites `lacking_both`, which holds the shares of those last.
    """
    lacking_each = lacking_both.diagonal().copy()
    lacking_both -= lacking_each
    lacking_both += 1 - lacking_each[:, None]
    return lacking_both


def in_row_strips(matrix: Floats, workers: Workers, function: Callable[[slice], None]) -> None:
    """Calls the function on each strip of the matrix's rows."""
    if len(matrix) <= _STRIP:
        function(slice(0, len(matrix)))
    else:
        in_strips(len(matrix), _STRIP, MOVE_WORK * matrix.size, workers, function)


def mirror(matrix: Floats, workers: Workers) -> None:
    """Copies the upper triangle onto the lower one."""
    in_row_strips(matrix, workers, lambda rows: _kernels.active.mirror(matrix, rows.start, rows.stop))
