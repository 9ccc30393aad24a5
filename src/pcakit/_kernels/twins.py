"""Plain NumPy twins of the kernels in `cpp/`: their specification, and the fallback without a compiler.

A block is a matrix M of *lines* (its rows here, whichever axis of the data they are), each with `length`
*places*. `single` asks for float32 arithmetic. Results are added into float64 arrays of the caller's.
"""

from typing import Any

import numpy as np

from pcakit._base import Array, Floats

#: Lines centred at a time, which bounds both the copy and the length of a float32 sum.
_DEPTH = 256
#: In units, the greatest length of a place in a rounded strip, and its greatest value. Sums then fit in 32 bits.
_LONGEST, _LARGEST = 46300, 32760
#: For each of the four codes: whether it is called, its value x as −1, 0 or 1, and x².
_CALL_POWERS = np.array([[1.0, 0, 1, 1], [-1, 0, 0, 1], [1, 0, 0, 1]])
_POWERS_OF_3 = np.array([1, 3, 9, 27], np.uint16)


def _centred(values: Array, shift: Floats, by_line: bool, lines: slice) -> Floats:
    centred: Floats = values[lines] - (shift[lines, None] if by_line else shift)
    return centred


def _strips(n_lines: int) -> list[slice]:
    return [slice(first, first + _DEPTH) for first in range(0, n_lines, _DEPTH)]


def _multiply(matrix: Any, vectors: Floats | None, scores: Floats, scale: Floats, out: Floats | None) -> None:
    if vectors is not None:
        scores += matrix @ vectors.T.astype(matrix.dtype, copy=False)
        scores *= scale[:, None]
    if out is not None:
        out += (matrix.T @ (scores * scale[:, None]).astype(matrix.dtype, copy=False)).T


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
    for lines in _strips(len(values)):
        matrix = _centred(values, shift, by_line, lines).astype(values.dtype if single else float, copy=False)
        _multiply(matrix, vectors, scores[lines], scale[lines], out)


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
    for lines in _strips(len(values)):
        matrix = _centred(values, shift, by_line, lines).astype(np.float32)
        _multiply(matrix, vectors, scores[lines], scale[lines], out)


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

    Only the upper triangle of `gram` is meaningful. `sums` and `squares` are float64 even when `single`.
    With `coarseness`, the strips may go into `gram` in lanes of half the width, with independent errors of mean 0:

    - If `single`, each place is rounded at random to 16-bit multiples of a unit. `coarseness` keeps its largest.
    - If not, float64 values are summed in float32 at a random scale. `coarseness` adds up each strip's `squares`².
    """
    for lines in _strips(len(values)):
        scaled = _centred(values, shift, by_line, lines) * scale[lines, None]
        sums += coefficients[lines] @ scaled
        strip_squares = np.einsum("ij,ij->j", scaled, scaled)
        squares += strip_squares
        work = scaled.astype(np.float32) if single else scaled
        dither = 1.0
        if coarseness is not None and single:
            unit = np.maximum(np.sqrt(strip_squares) / _LONGEST, np.abs(scaled).max(axis=0) / _LARGEST)
            chance = np.random.default_rng([seed, lines.start]).random(scaled.shape)
            work = np.floor(scaled / np.where(unit > 0, unit, 1) + chance) * unit
            np.maximum(coarseness, unit, out=coarseness)
        elif coarseness is not None and values.dtype == np.float64:
            dither += np.random.default_rng(seed + lines.start).random()
            work = (scaled * dither).astype(np.float32)
            coarseness += strip_squares**2
        product = work.T @ work
        gram += product if dither == 1 else product.astype(float) / dither**2


def dense_moments(values: Array, shift: Floats, by_line: bool, sums: Floats, squares: Floats) -> None:
    """Add the sums of values − shift and of their squares, one of each for every shift."""
    for lines in _strips(len(values)):
        centred = _centred(values, shift, by_line, lines)
        where = lines if by_line else slice(None)
        sums[where] += centred.sum(axis=int(by_line))
        squares[where] += np.square(centred).sum(axis=int(by_line))


def dense_observed_moments(
    values: Array, shift: Floats, by_line: bool, sums: Floats, squares: Floats, gaps: Floats
) -> None:
    """Add the sums of values − shift and of their squares where they are not NaN, and the count of NaN to `gaps`."""
    for lines in _strips(len(values)):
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


def _check_lines(values: Array, places: Array, starts: Array, length: int) -> None:
    """Refuse bad indices, since SciPy's loops trust them and NumPy counts negative ones from the end."""
    if len(places) != len(values):
        raise ValueError("an array's size does not match the block")
    are_within = len(starts) > 0 and starts[0] >= 0 and starts[-1] <= len(values)
    if not are_within or (starts[1:] < starts[:-1]).any():
        raise ValueError("line starts must ascend within the entries")
    if len(places) and (places.min() < 0 or places.max() >= length):
        raise ValueError("a place is out of range")


def _compressed(values: Array, places: Array, starts: Array, length: int) -> Any:
    from scipy.sparse import csr_array

    return csr_array((values, places, starts), shape=(len(starts) - 1, length))


def _line_of_entries(starts: Array) -> Array:
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def sparse_multiply(
    values: Array,
    places: Array,
    starts: Array,
    length: int,
    single: bool,
    vectors: Floats | None,
    scores: Floats,
    scale: Floats,
    out: Floats | None,
) -> None:
    """`dense_multiply` with no shift, where line i holds entries starts[i] to starts[i + 1]."""
    _check_lines(values, places, starts, length)
    work = values if single else values.astype(float, copy=False)
    _multiply(_compressed(work, places, starts, length), vectors, scores, scale, out)


def sparse_gram(
    values: Array,
    places: Array,
    starts: Array,
    length: int,
    single: bool,
    scale: Floats,
    coefficients: Floats,
    gram: Floats,
    sums: Floats,
    squares: Floats,
) -> None:
    """`dense_gram` with no shift. No place may repeat within a line."""
    _check_lines(values, places, starts, length)
    scaled = _compressed(values * scale[_line_of_entries(starts)], places, starts, length)
    sums += scaled.T @ coefficients
    squares += np.bincount(places, scaled.data**2, length)
    product = (scaled.T @ scaled).tocoo()
    gram[product.row, product.col] += product.data


def sparse_moments(values: Array, places: Array, starts: Array, length: int, by_line: bool, tallies: Floats) -> None:
    """Fill a zeroed row of `tallies` for each variable (each line if `by_line`, else each place).

    A row holds the first stored value, the count of them, and their sum and sum of squares about the first.
    """
    _check_lines(values, places, starts, length)
    variable = _line_of_entries(starts) if by_line else places
    seen, first = np.unique(variable, return_index=True)
    tallies[seen, 0] = values[first]
    moved = values - tallies[variable, 0]
    tallies[:, 1] = np.bincount(variable, minlength=len(tallies))
    tallies[:, 2] = np.bincount(variable, moved, len(tallies))
    tallies[:, 3] = np.bincount(variable, moved * moved, len(tallies))


def sparse_take(
    values: Array,
    places: Array,
    starts: Array,
    length: int,
    renumbered: Array,
    to_values: Array,
    to_places: Array,
    to_starts: Array,
) -> None:
    """Copy the entries whose place has a new number of 0 or more. What follows them in the outputs is scratch."""
    _check_lines(values, places, starts, length)
    entries = np.flatnonzero(renumbered[places] >= 0)
    to_values[: len(entries)] = values[entries]
    to_places[: len(entries)] = renumbered[places[entries]]
    to_starts[:] = np.searchsorted(entries, starts)


def sparse_beyond(values: Array, places: Array, starts: Array, length: int, bounds: Floats, entries: Array) -> int:
    """List the entries below bounds[place, 0] or above bounds[place, 1], and return their count."""
    _check_lines(values, places, starts, length)
    outside = np.flatnonzero((values < bounds[places, 0]) | (values > bounds[places, 1]))
    entries[: len(outside)] = outside
    return len(outside)


def sparse_inspect(places: Array, starts: Array, length: int) -> tuple[int, bool]:
    """The first entry whose place is out of range, or −1; and whether any line names a place twice."""
    outside = np.flatnonzero((places < 0) | (places >= length))
    if len(outside):
        return int(outside[0]), False
    cells = np.sort(_line_of_entries(starts) * length + places)
    return -1, bool((cells[1:] == cells[:-1]).any())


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
    for lines in _strips(len(rows)):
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
    for lines in _strips(len(rows)):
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
    for lines in _strips(len(rows)):
        matrix = np.empty((len(rows[lines]), length), np.float32 if single else float)
        packed_unpack(packed, rows[lines], length, levels[lines], 0, 1, matrix)
        _multiply(matrix, vectors, scores[lines], scale[lines], out)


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
    units[i // 32] · multiples[i], where a multiple is below 512. The sums are in float32.
    """
    length = quartets.shape[1]
    weights = np.repeat(units, 32) * multiples
    places = np.arange(length)
    chosen = places[np.isin(places, columns[:, None] + np.arange(32))]
    share = (1 + np.sign(chosen // 32 - places[:, None] // 32)) / 2  # all above the diagonal's squares, and half there
    for lines in _strips(len(weights)):
        numbers = quartets[lines.start // 32 : lines.stop // 32].mT // 8
        copies = (numbers[:, :, None] // _POWERS_OF_3[:, None] % 3).reshape(-1, length).astype(float)
        starts = gap_starts[lines.start : lines.stop + 1]
        line_of_gaps = _line_of_entries(starts)
        gaps = np.zeros(copies.shape)
        gaps[line_of_gaps, gap_places[starts[0] : starts[-1]]] = gap_levels[lines][line_of_gaps]
        matrix[:, chosen] += share * ((copies.T * weights[lines]) @ copies[:, chosen])
        if len(line_of_gaps):
            matrix[:, chosen] += (gaps.T * weights[lines]) @ (copies + gaps / 2)[:, chosen]


def tridiagonalise(matrix: Floats, reflectors: Array, diagonal: Floats, beside: Floats) -> None:
    """Reduces a symmetric matrix to T = … H₁ H₀ matrix H₀ H₁ …, in the precision of `reflectors`.

    Hⱼ = I − v vᵀ, where v is row j of `reflectors`. It is 0 up to place j, and its squared length is 2 or 0.
    """
    from scipy.linalg import lapack

    reduce = lapack.ssytrd if reflectors.dtype == np.float32 else lapack.dsytrd
    reflectors[:] = matrix
    _, diagonal[:], beside[:], factors, _ = reduce(reflectors.T, lower=True, lwork=64 * len(matrix), overwrite_a=True)
    for j, factor in enumerate(factors):
        reflectors[j, : j + 1] = 0
        reflectors[j, j + 1] = 1
        reflectors[j] *= np.sqrt(factor)
    reflectors[-1] = 0


def tridiagonal_values(diagonal: Floats, beside: Floats, first: int, bits: int, values: Floats) -> None:
    """Eigenvalues of a tridiagonal matrix of norm up to 1, from the `first` largest down, to at least so many bits.

    A negative one is given as 0.
    """
    from scipy.linalg import eigvalsh_tridiagonal

    ascending = eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf")
    values[:] = np.maximum(ascending[::-1][first : first + len(values)], 0)


def tridiagonal_vectors(diagonal: Floats, beside: Floats, values: Floats, vectors: Floats) -> None:
    """A unit eigenvector for each eigenvalue of a tridiagonal matrix. Close eigenvalues can get much the same one."""

    def pivots(shifted: Floats, couplings: Floats) -> Floats:
        rows = shifted.copy()
        for i, row in enumerate(rows):
            if i:
                row -= couplings[i - 1] ** 2 / rows[i - 1]
            row[np.abs(row) < 1e-100] = 1e-100
        return rows

    shifted = diagonal[:, None] - values
    down = pivots(shifted, beside)
    up = pivots(shifted[::-1], beside[::-1])[::-1]
    twists = np.abs(down + up - shifted).argmin(axis=0)
    entries = np.zeros(shifted.shape)
    entries[twists, np.arange(len(values))] = 1
    for i in reversed(range(len(beside))):
        entries[i] -= np.where(i < twists, beside[i] / down[i] * entries[i + 1], 0)
    for i in range(len(beside)):
        entries[i + 1] -= np.where(i >= twists, beside[i] / up[i + 1] * entries[i], 0)
    entries[np.abs(entries) < 1e-30] = 0
    vectors[:] = (entries / np.linalg.norm(entries, axis=0)).T
