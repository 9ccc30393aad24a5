"""The twins of the kernels for dense blocks."""

import numpy as np

from pcakit._base import Array, Floats
from pcakit._kernels.twins.shared import multiply_both_ways, strips

#: In units, the greatest length of a place in a rounded strip, and its greatest value. Sums then fit in 32 bits.
_LONGEST, _LARGEST = 46300, 32760


def _centred(values: Array, shift: Floats, by_line: bool, lines: slice) -> Floats:
    centred: Floats = values[lines] - (shift[lines, None] if by_line else shift)
    return centred


def dense_multiply(
    values: Array,
    shift: Floats,
    by_line: bool,
    single: bool,
    vectors: Floats | None,
    scores: Floats,
    scale: Floats,
    out: Floats | None,
) -> None:
    """With M = values − shift: scores ← (scores + M vectorsᵀ) · scale, then out += (scores · scale)ᵀ M.

    Either step is skipped if its array is None. One axis must be contiguous. `single` acts on float32 values
    only, and float32 must then hold the shifts exactly.
    """
    for lines in strips(len(values)):
        matrix = _centred(values, shift, by_line, lines).astype(values.dtype if single else float, copy=False)
        multiply_both_ways(matrix, vectors, scores[lines], scale[lines], out)


def byte_multiply(
    values: Array,
    shift: Floats,
    by_line: bool,
    vectors: Floats | None,
    scores: Floats,
    scale: Floats,
    out: Floats | None,
) -> None:
    """`dense_multiply` in float32, of 8-bit integers in contiguous lines of 16 places or more."""
    for lines in strips(len(values)):
        matrix = _centred(values, shift, by_line, lines).astype(np.float32)
        multiply_both_ways(matrix, vectors, scores[lines], scale[lines], out)


def dense_gram(
    values: Array,
    shift: Floats,
    by_line: bool,
    single: bool,
    scale: Floats,
    coefficients: Floats,
    gram: Floats,
    sums: Floats,
    squares: Floats,
    coarseness: Floats | None = None,
    seed: int = 0,
) -> None:
    """With Y = diag(scale) (values − shift): gram += YᵀY, sums += Yᵀ coefficients, squares += diag(YᵀY).

    Only the upper triangle of `gram` is meaningful. `sums` and `squares` are float64 even when `single`, where each
    strip is summed at a random scale, so that the errors of repeated values do not line up.
    With `coarseness`, the strips may go into `gram` in lanes of half the width, with independent errors of mean 0:

    - If `single`, each place is rounded at random to 16-bit multiples of a unit. `coarseness` keeps its largest.
    - If not, float64 values are summed in float32 at a random scale. `coarseness` adds up each strip's `squares`².
    """
    for lines in strips(len(values)):
        scaled = _centred(values, shift, by_line, lines) * scale[lines, None]
        sums += coefficients[lines] @ scaled
        strip_squares = np.einsum("ij,ij->j", scaled, scaled)
        squares += strip_squares
        work = scaled
        dither = 1.0
        if coarseness is not None and single:
            unit = np.maximum(np.sqrt(strip_squares) / _LONGEST, np.abs(scaled).max(axis=0) / _LARGEST)
            chance = np.random.default_rng([seed, lines.start]).random(scaled.shape)
            work = np.floor(scaled / np.where(unit > 0, unit, 1) + chance) * unit
            np.maximum(coarseness, unit, out=coarseness)
        elif single or (coarseness is not None and values.dtype == np.float64):
            dither += np.random.default_rng(seed + lines.start).random()
            work = (scaled * dither).astype(np.float32)
            if coarseness is not None:
                coarseness += strip_squares**2
        product = work.T @ work
        gram += product if dither == 1 else product.astype(float) / dither**2


def dense_moments(values: Array, shift: Floats, by_line: bool, sums: Floats, squares: Floats) -> None:
    """Add the sums of values − shift and of their squares, one of each for every shift."""
    for lines in strips(len(values)):
        centred = _centred(values, shift, by_line, lines)
        where = lines if by_line else slice(None)
        sums[where] += centred.sum(axis=int(by_line))
        squares[where] += np.square(centred).sum(axis=int(by_line))


def dense_squared_lengths(
    values: Array, shift: Floats, by_line: bool, factor: Floats, offset: Floats, lengths: Floats
) -> None:
    """The squared length of each line of (values − shift) · factor − offset. One axis must be contiguous."""
    for lines in strips(len(values)):
        strip = _centred(values, shift, by_line, lines) * factor - offset
        lengths[lines] = np.vecdot(strip, strip)


def dense_observed_moments(
    values: Array, shift: Floats, by_line: bool, sums: Floats, squares: Floats, gaps: Floats
) -> None:
    """Add the sums of values − shift and of their squares where they are not NaN, and the count of NaN to `gaps`."""
    for lines in strips(len(values)):
        is_gap = np.isnan(values[lines])
        centred = np.where(is_gap, 0, _centred(values, shift, by_line, lines))
        where = lines if by_line else slice(None)
        sums[where] += centred.sum(axis=int(by_line))
        squares[where] += np.square(centred).sum(axis=int(by_line))
        gaps[where] += is_gap.sum(axis=int(by_line))


def dense_fill(values: Array, fill: Floats, by_line: bool, adds: bool, out: Array) -> None:
    """Copy the values to `out`, with `fill` for each NaN. If `adds`, that is on top of what `out` held there.

    `out` has the values' type, in which the fills are added. The places must be contiguous.
    """
    fills = (fill[:, None] if by_line else fill).astype(values.dtype)
    out[:] = np.where(np.isnan(values), out + fills if adds else fills, values)


def rough_means(values: Array, means: Floats) -> None:
    """The mean of each column, which is exact for a constant one. It is rounded if all the cells are whole numbers."""
    cells = values.astype(float)
    means[:] = cells[0] + (cells - cells[0]).mean(axis=0)
    if (cells == np.rint(cells)).all():
        np.rint(means, out=means)


def column_ends(values: Array, step: int, ends: Floats, digits: Array) -> None:
    """The lowest and the highest value of each column, less its gaps; and the digits in every `step`-th row.

    Bit 9 + x is set for each value x there. None is set unless all those are whole numbers from −9 to 9, or gaps.
    """
    ends[0] = np.fmin.reduce(values, initial=np.inf)
    ends[1] = np.fmax.reduce(values, initial=-np.inf)
    sample = values[::step]
    is_digit = (np.abs(sample) <= 9) & (sample == np.rint(sample))
    bits = is_digit << (9 + np.where(is_digit, sample, 0).astype(np.int64))
    digits[:] = np.where((is_digit | np.isnan(sample)).all(axis=0), np.bitwise_or.reduce(bits), 0)
