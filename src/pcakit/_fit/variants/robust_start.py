"""The start of a robust fit, on a dense sample: the half of its rows that no direction shows to be far out.

The outlyingness is Stahel and Donoho's, as in ROBPCA (Hubert, Rousseeuw and Vanden Branden, Technometrics 47, 2005).
Its directions are not random: they are the spherical components (Locantore and others, Test 8, 1999), those through
the farthest rows, and those of the most skewness and kurtosis, which find a cluster (Peña and Prieto, 2001).
"""

from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats
from pcakit._model.gaps import expected_gaps, noise_of
from pcakit._sources.row_values import ByRow, ranked

#: A row is kept within so many robust deviations of the median, on the cube root of each squared distance.
_REACH = 4.0
#: An outlyingness that keeps a row out, though noise in the other directions may hide it from T² and Q.
_VETO = 6.0
_THROUGH_ROWS, _ROWS_TO_A_COMPONENT, _MOST_ROUNDS = 20, 8, 8


class Plane(NamedTuple):
    """A fit to `n_rows` of the rows."""

    mean: Floats
    factor: Floats
    components: Floats
    variances: Floats
    total: float
    n_rows: int

    def completed(self, z: Floats) -> Floats:
        """Prepared rows, with their gaps at the expected values."""
        if not (gaps := np.isnan(z)).any():
            return z
        z, noise = np.where(gaps, 0, z), noise_of(self.variances, self.total - self.variances.sum(), len(self.mean), 1)
        return z + expected_gaps(self.components, self.variances, noise, z @ self.components.T, gaps)

    def distances(self, scores: Floats, squares: Floats) -> Floats:
        """T² and Q, as rows, from the rows' scores and squared lengths."""
        along = np.square(scores)
        return np.array([along @ (1 / self.variances), squares - along @ np.ones(len(self.variances))])

    def stretched(self, distances: Floats, were_fitted: Array) -> tuple[Floats, Floats]:
        """A fitted row has drawn the plane towards itself, by its leverage. And a Q may be nothing but rounding."""
        stretch = 1 / np.maximum(1 - were_fitted * (1 + distances[0]) / self.n_rows, 0.1)
        return distances[0] * stretch, np.maximum(distances[1], 0) * stretch**2

    def limits(self, t2: ByRow, q: ByRow, reach: float = _REACH) -> tuple[float, float]:
        """From the stretched distances of the fitted rows alone, so that no far row can widen them."""
        return _limit(t2, reach), max(_limit(q, reach), 1e-9 * self.total)

    def keeps(self, distances: Floats, were_fitted: Array, reach: float) -> Array:
        t2, q = self.stretched(distances, were_fitted)
        most_t2, most_q = self.limits(t2[were_fitted], q[were_fitted], reach)
        return np.asarray((t2 <= most_t2) & (q <= most_q))


def _limit(squares: ByRow, reach: float) -> float:
    """The deviation is that of the upper half, which allows for skewed rows."""
    middle, high = np.cbrt([ranked(squares, len(squares) // 2), ranked(squares, int(0.84 * len(squares)))])
    # If most rows are alike, that says nothing of the others.
    return float(middle + reach * (high - middle)) ** 3 if high > middle * (1 + 1e-6) or high == 0 else np.inf


def _medians(lines: Floats) -> Floats:
    """Of each line, without its NaN."""
    ordered, at = np.sort(lines, axis=1), np.arange(len(lines))
    counts = np.full(len(lines), lines.shape[1])
    if np.isnan(ordered[:, -1]).any():
        counts = np.maximum(1, np.count_nonzero(~np.isnan(ordered), axis=1))
    middles: Floats = ordered[at, (counts - 1) // 2] / 2 + ordered[at, counts // 2] / 2
    middles[np.isnan(middles)] = 0
    return middles


def _leading(z: Floats, k: int) -> tuple[Floats, Floats]:
    """Up to k eigenvalues of zᵀz that are more than rounding, and their vectors as rows."""
    is_tall = len(z) >= z.shape[1]
    gram = z.T @ z if is_tall else z @ z.T
    if len(gram) <= 4 * k + 40:
        values, vectors = np.linalg.eigh(gram)
    else:  # a few steps of subspace iteration are enough to tell near rows from far ones
        basis = gram[:, np.argsort(-gram.diagonal())[: 2 * k + 10]]
        for _ in range(2):
            basis = gram @ (gram @ np.linalg.qr(basis)[0])
        values, turn = np.linalg.eigh((basis := np.linalg.qr(basis)[0]).T @ gram @ basis)
        vectors = basis @ turn
    k = min(k, int(np.count_nonzero(values > 1e-10 * values[-1])))
    values, vectors = values[::-1][:k], vectors.T[::-1][:k]
    return values, vectors if is_tall else vectors @ z / np.sqrt(values)[:, None]


def _outlyingness(z: Floats, k: int) -> Floats:
    lengths = np.sqrt(np.vecdot(z, z))
    scores = z @ _leading(z / np.where(lengths > 0, lengths, 1)[:, None], k)[1].T
    sizes = np.sqrt(np.vecdot(scores, scores))
    # Far rows are drawn in, so that a few scattered ones cannot hide a cluster.
    drawn = scores * np.minimum(1, 3 * np.median(sizes) / np.where(sizes > 0, sizes, 1))[:, None]
    values, axes = _leading(drawn := drawn - drawn.mean(axis=0), k)
    white = drawn @ (whitening := axes.T * np.sqrt(len(z) / values))
    skewed = peaked = np.eye(len(values))
    for _ in range(4):
        along = white @ peaked
        skewed, peaked = white.T @ np.square(white @ skewed), white.T @ (along * along * along) - 3 * len(z) * peaked
        skewed, peaked = (own / (np.sqrt(np.vecdot(own.T, own.T)) + 1e-300) for own in (skewed, peaked))
    far = scores[np.argsort(-sizes)[: len(z) // 4 : 1 + len(z) // (4 * _THROUGH_ROWS)]]
    directions = np.vstack([np.eye(scores.shape[1]), far, (whitening @ np.hstack([skewed, peaked])).T])
    off = np.sqrt(np.maximum(lengths**2 - sizes**2 - 1e-10 * lengths**2, 0))
    lines = np.vstack([directions @ scores.T, off])
    apart = np.abs(lines - _medians(lines)[:, None])
    spread = _medians(apart)
    return np.asarray((apart / np.where(spread > 0, spread, np.inf)[:, None]).max(axis=0))


def _blurred(rows: Floats, is_mostly_median: Array) -> Floats:
    """In a column of flags or small counts, the rarer values would look infinitely far from a half that lacks them."""
    sizes = np.nan_to_num(np.abs(rows))
    is_discrete = is_mostly_median & (sizes.max(axis=0) <= 10 * np.where(sizes > 0, sizes, np.inf).min(axis=0))
    noise = np.random.default_rng(0).standard_normal((len(rows), np.count_nonzero(is_discrete)))
    rows[:, is_discrete] += noise * np.sqrt(np.mean(np.square(sizes[:, is_discrete]), axis=0))
    return rows


def start(rows: Floats, k: int, divisors: Floats | None) -> tuple[Array, Plane | None]:
    """Which rows are kept, and their fit, unless they are all alike. Without `divisors` they are standardised."""
    rows = rows - (origin := _medians(np.ascontiguousarray(rows.T)))
    gaps, usual = np.isnan(rows), _medians(np.abs(rows.T, order="C")) / 0.6745
    rows = _blurred(rows, usual == 0) if not usual.all() else rows
    filled = np.where(gaps, 0, rows) if gaps.any() else rows
    if is_standardised := divisors is None:
        divisors = np.where(usual > 0, usual, filled.std(axis=0))
    assert divisors is not None
    factor = 1 / np.where(divisors > 0, divisors, np.inf)
    z, k = np.clip(filled * factor, -1e100, 1e100), max(1, min(k, len(rows) // _ROWS_TO_A_COMPONENT))
    if not z.any():
        return np.ones(len(rows), bool), None
    outlyingness, plane = _outlyingness(z, k), None
    kept, is_near = outlyingness <= (middle := np.median(outlyingness)), outlyingness <= max(_VETO, 3 * middle)
    for turn in range(_MOST_ROUNDS):
        clean = filled[kept]
        clean -= (mean := clean.mean(axis=0))
        squares = np.einsum("ij,ij->j", clean, clean)
        if is_standardised:
            factor = np.where((usual > 0) & (squares > 0), np.sqrt(len(clean) / np.maximum(squares, 1e-300)), factor)
        values, vectors = _leading(clean * factor, k)
        if not len(values):
            return np.ones(len(rows), bool), None
        total = float(squares @ factor**2) / len(clean)
        plane = Plane(origin + mean, factor, vectors, values / len(clean), total, len(clean))
        z = plane.completed((rows - mean) * factor)
        if filled is not rows:
            filled = np.where(gaps, z / np.where(factor > 0, factor, 1) + mean, rows)
        before, kept = kept, plane.keeps(plane.distances(z @ vectors.T, np.vecdot(z, z)), kept, _REACH - (turn == 0))
        kept &= is_near
        if turn and np.count_nonzero(before != kept) <= len(rows) / 200:
            break
    return kept, plane
