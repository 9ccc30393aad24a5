"""The twins of the kernels for genotypes."""

import numpy as np

from pcakit._base import Array, Floats
from pcakit._kernels.twins.shared import line_of_entries, multiply_both_ways, strips

#: For each of the four codes: whether it is called, its value x as −1, 0 or 1, and x².
_CALL_POWERS = np.array([[1.0, 0, 1, 1], [-1, 0, 0, 1], [1, 0, 0, 1]])
_POWERS_OF_3 = np.array([1, 3, 9, 27], np.uint16)


def codes_at(packed: Array, rows: Array, places: Array) -> Array:
    """The 2-bit codes at these rows and places."""
    shifts = (2 * (places % 4)).astype(np.uint8)
    return np.asarray((packed[np.ix_(rows, places // 4)] >> shifts) & 3)


def _codes_of_mask(mask: Array, length: int) -> Array:
    codes: Array = codes_at(mask[None], np.zeros(1, np.intp), np.arange(length))[0]
    return codes


def _masked_codes(packed: Array, rows: Array, length: int, mask: Array | None) -> Array:
    codes = codes_at(packed, rows, np.arange(length))
    return codes if mask is None else codes & _codes_of_mask(mask, length)


def packed_counts(packed: Array, rows: Array, length: int, counts: Array, mask: Array | None = None) -> None:
    """Line i is row rows[i] of the bytes, with four 2-bit codes to a byte from its low end. Count each code.

    A place whose two bits are clear in `mask` counts as code 0.
    """
    for lines in strips(len(rows)):
        codes = _masked_codes(packed, rows[lines], length, mask)
        counts[lines] = np.column_stack([np.count_nonzero(codes == code, axis=1) for code in range(4)])


def packed_prune(
    packed: Array, rows: Array, length: int, mask: Array, firsts: Array, limit: float, kept: Array
) -> None:
    """Keep each line that varies, unless its r² with a kept line from firsts[i] on is above the limit.

    r² is over the places of `mask` that are called in both.
    """
    places = np.flatnonzero(_codes_of_mask(mask, length))
    window = np.zeros((0, 3, len(places)))  # the powers of each kept line's calls
    lines = np.zeros(0, np.intp)
    for i, first in enumerate(firsts):
        window = window[lines >= first]
        lines = lines[lines >= first]
        powers = _CALL_POWERS[:, codes_at(packed, rows[i : i + 1], places)[0]]
        n, total, squares = powers.sum(axis=1)
        sums = window @ powers.T  # [w, a, b] is Σ xᵃ yᵇ, for x of kept line w and y of this line
        n_shared = sums[:, 0, 0]
        covariance = n_shared * sums[:, 1, 1] - sums[:, 1, 0] * sums[:, 0, 1]
        line_variance = n_shared * sums[:, 0, 2] - sums[:, 0, 1] ** 2
        kept_variance = n_shared * sums[:, 2, 0] - sums[:, 1, 0] ** 2
        kept[i] = n * squares > total**2 and not (covariance**2 > limit * line_variance * kept_variance).any()
        if kept[i]:
            window = np.concatenate([window, powers[None]])
            lines = np.append(lines, i)


def packed_gap_grams(packed: Array, rows: Array, length: int, vectors: Floats, first: int, grams: Floats) -> None:
    """To the lower triangle of grams[j], add v vᵀ for the vector of each line with a gap at place first + j."""
    is_gap = codes_at(packed, rows, first + np.arange(len(grams))) == 1
    for gram, gaps in zip(grams, is_gap.T, strict=True):
        gram += (vectors[gaps].T @ vectors[gaps])[: len(gram)]


def packed_place_sums(packed: Array, rows: Array, length: int, levels: Floats, sums: Floats) -> None:
    """Add the level of every call to the sum of its place. The levels may be any."""
    for lines in strips(len(rows)):
        codes = codes_at(packed, rows[lines], np.arange(length))
        sums += np.take_along_axis(levels[lines], codes, axis=1).sum(axis=0)


def packed_unpack(packed: Array, rows: Array, length: int, levels: Floats, first: int, step: int, out: Array) -> None:
    """out[i, j] = levels[i, code], for line i's code at place first + j · step."""
    out[:] = np.take_along_axis(levels, codes_at(packed, rows, first + step * np.arange(out.shape[1])), axis=1)


def packed_multiply(
    packed: Array,
    rows: Array,
    length: int,
    levels: Floats,
    has_gaps: bool,
    single: bool,
    vectors: Floats | None,
    scores: Floats,
    scale: Floats,
    out: Floats | None,
) -> None:
    """`dense_multiply` of the levels. Levels 0, 2 and 3 are evenly spaced, and code 1 occurs only if `has_gaps`."""
    for lines in strips(len(rows)):
        matrix = np.empty((len(rows[lines]), length), np.float32 if single else float)
        packed_unpack(packed, rows[lines], length, levels[lines], 0, 1, matrix)
        multiply_both_ways(matrix, vectors, scores[lines], scale[lines], out)


def packed_quartets(packed: Array, rows: Array, length: int, flipped: Array, quartets: Array) -> None:
    """quartets[s, j, t] is 8 times the number whose digits in base 3 are place j's copies in lines 32s + 4t and on.

    The lowest digit comes first. A line counts the other allele if it is `flipped`, and a gap counts as no copies.
    """
    copies = np.array([[2, 0, 1, 0], [0, 0, 1, 2]], np.uint16)[(flipped != 0).astype(int)]
    for strip, out in enumerate(quartets):
        lines = slice(32 * strip, 32 * (strip + 1))
        digits = np.take_along_axis(copies[lines], codes_at(packed, rows[lines], np.arange(length)), axis=1)
        out[:] = (8 * _POWERS_OF_3 @ digits.reshape(8, 4, length)).T


def quartet_gram(
    quartets: Array,
    multiples: Array,
    units: Floats,
    gap_levels: Floats,
    gap_starts: Array,
    gap_places: Array,
    columns: Array,
    matrix: Floats,
) -> None:
    """Adds to the panels of 32 columns that begin at `columns`. With all of them, matrix + matrixᵀ gains ZᵀWZ.

    Z is the quartets' digits, with gap_levels[i] added at the places that are listed for line i. Its weight in W is
    units[i // 32] · multiples[i], where a multiple is below 512. The digits' sums are in float32.
    """
    length = quartets.shape[1]
    weights = np.repeat(units, 32) * multiples
    places = np.arange(length)
    chosen = places[np.isin(places, columns[:, None] + np.arange(32))]
    share = (1 + np.sign(chosen // 32 - places[:, None] // 32)) / 2  # all above the diagonal's squares, and half there
    for lines in strips(len(weights)):
        numbers = quartets[lines.start // 32 : lines.stop // 32].mT // 8
        copies = (numbers[:, :, None] // _POWERS_OF_3[:, None] % 3).reshape(-1, length).astype(float)
        starts = gap_starts[lines.start : lines.stop + 1]
        line_of_gaps = line_of_entries(starts)
        gaps = np.zeros(copies.shape)
        gaps[line_of_gaps, gap_places[starts[0] : starts[-1]]] = gap_levels[lines][line_of_gaps]
        matrix[:, chosen] += share * ((copies.T * weights[lines]) @ copies[:, chosen])
        if len(line_of_gaps):
            matrix[:, chosen] += (gaps.T * weights[lines]) @ (copies + gaps / 2)[:, chosen]
