"""The start of a robust fit, on a dense sample: the half of its rows that no direction shows to be far out.

The outlyingness is Stahel and Donoho's, as in ROBPCA (Hubert, Rousseeuw and Vanden Branden, Technometrics 47, 2005).
Its directions are not random: they are the spherical components (Locantore and others, Test 8, 1999), those through
the farthest rows, and those of the most skewness and kurtosis, which find a cluster (Peña and Prieto, 2001).
"""

import numpy as np

from pcakit._base import Array, Floats
from pcakit._fit.variants.robust_plane import REACH, Plane

#: An outlyingness that keeps a row out, though noise in the other directions may hide it from T² and Q.
_VETO = 6.0
#: About so many directions go through far rows.
_THROUGH_ROWS = 20
_ROWS_TO_A_COMPONENT = 8
_MAX_ROUNDS = 8
#: The median absolute deviation of a standard Gaussian.
_GAUSSIAN_MAD = 0.6745


def start(rows: Floats, k: int, divisors: Floats | None) -> tuple[Array, Plane | None]:
    """A mask of the sampled rows that are kept, and their plane of up to k components unless they are all alike.

    Without `divisors` the rows are standardised.
    """
    origin = _medians(np.ascontiguousarray(rows.T))
    rows = rows - origin
    gaps = np.isnan(rows)
    has_gaps = gaps.any()
    robust_deviation = _medians(np.abs(rows.T, order="C")) / _GAUSSIAN_MAD
    if not robust_deviation.all():
        _blur_discrete_columns(rows, is_mostly_median=robust_deviation == 0)
    filled = np.where(gaps, 0, rows) if has_gaps else rows

    standardises = divisors is None
    if divisors is None:
        divisors = np.where(robust_deviation > 0, robust_deviation, filled.std(axis=0))
    factor = 1 / np.where(divisors > 0, divisors, np.inf)
    z = np.clip(filled * factor, -1e100, 1e100)  # so that no square overflows
    if not z.any():
        return np.ones(len(rows), bool), None
    k = max(1, min(k, len(rows) // _ROWS_TO_A_COMPONENT))
    is_kept, is_allowed = _least_outlying(z, k)

    plane = None
    for n_done in range(_MAX_ROUNDS):
        plane = _plane_through(filled[is_kept], k, factor, is_rescaled=(robust_deviation > 0) & standardises)
        if not len(plane.variances):
            return np.ones(len(rows), bool), None
        factor = plane.factor
        z = plane.completed((rows - plane.mean) * factor)
        if has_gaps:
            filled = np.where(gaps, z / np.where(factor > 0, factor, 1) + plane.mean, rows)

        was_kept = is_kept
        distances = plane.distances(z @ plane.components.T, np.vecdot(z, z))
        reach = REACH if n_done else REACH - 1
        is_kept = plane.keeps(distances, was_kept, reach) & is_allowed
        if n_done and np.count_nonzero(was_kept != is_kept) <= len(rows) / 200:
            break
    assert plane is not None
    return is_kept, plane._replace(mean=origin + plane.mean)


def _least_outlying(z: Floats, k: int) -> tuple[Array, Array]:
    """Masks of the least outlying half of the rows, and of all the rows that their outlyingness does not rule out."""
    outlyingness = _outlyingness(z, k)
    median = np.median(outlyingness)
    return outlyingness <= median, outlyingness <= max(_VETO, 3 * median)


def _plane_through(rows: Floats, k: int, factor: Floats, is_rescaled: Array) -> Plane:
    """The plane of up to k components. The columns that are rescaled take their factor from these rows."""
    n = len(rows)
    mean = rows.mean(axis=0)
    centred = rows - mean
    squares = np.einsum("ij,ij->j", centred, centred)
    if is_rescaled.any():
        factor = np.where(is_rescaled & (squares > 0), np.sqrt(n / np.maximum(squares, 1e-300)), factor)
    centred *= factor
    values, vectors = _leading(centred, k)
    total = float(squares @ factor**2) / n
    return Plane(mean=mean, factor=factor, components=vectors, variances=values / n, total=total, n_rows=n)


def _outlyingness(z: Floats, k: int) -> Floats:
    """For each row, the most median absolute deviations by which any direction shows it to lie from the median."""
    lengths = np.sqrt(np.vecdot(z, z))
    _, spherical_components = _leading(z / np.where(lengths > 0, lengths, 1)[:, None], k)
    scores = z @ spherical_components.T
    sizes = np.sqrt(np.vecdot(scores, scores))

    farthest_quarter = np.argsort(-sizes)[: len(z) // 4]
    through_far_rows = scores[farthest_quarter[:: 1 + len(z) // (4 * _THROUGH_ROWS)]]
    directions = np.vstack([np.eye(scores.shape[1]), through_far_rows, _towards_clusters(scores, sizes, k)])
    off_plane = np.sqrt(np.maximum(lengths**2 - sizes**2 - 1e-10 * lengths**2, 0))
    projections = np.vstack([directions @ scores.T, off_plane])

    apart = np.abs(projections - _medians(projections)[:, None])
    spread = _medians(apart)
    return np.asarray((apart / np.where(spread > 0, spread, np.inf)[:, None]).max(axis=0))


def _towards_clusters(scores: Floats, sizes: Floats, k: int) -> Floats:
    """The directions of the most skewness and kurtosis, as rows. `sizes` are the lengths of the rows of scores."""
    n = len(scores)
    # Far rows are drawn in, so that a few scattered ones cannot hide a cluster.
    drawn = scores * np.minimum(1, 3 * np.median(sizes) / np.where(sizes > 0, sizes, 1))[:, None]
    drawn = drawn - drawn.mean(axis=0)
    values, axes = _leading(drawn, k)
    whitening = axes.T * np.sqrt(n / values)
    white = drawn @ whitening

    skewed = peaked = np.eye(len(values))
    for _ in range(4):  # steps towards the fixed points of the third and fourth cumulants
        skewed = _unit_columns(white.T @ np.square(white @ skewed))
        along = white @ peaked
        peaked = _unit_columns(white.T @ (along * along * along) - 3 * n * peaked)
    return np.asarray((whitening @ np.hstack([skewed, peaked])).T)


def _unit_columns(matrix: Floats) -> Floats:
    return np.asarray(matrix / (np.sqrt(np.vecdot(matrix.T, matrix.T)) + 1e-300))


def _leading(z: Floats, k: int) -> tuple[Floats, Floats]:
    """Up to k eigenvalues of zᵀz that are more than rounding, and their vectors as rows."""
    is_tall = len(z) >= z.shape[1]
    gram = z.T @ z if is_tall else z @ z.T
    if len(gram) <= 4 * k + 40:
        values, vectors = np.linalg.eigh(gram)
    else:  # a few steps of subspace iteration are enough to tell near rows from far ones
        largest_columns = np.argsort(-gram.diagonal())[: 2 * k + 10]
        basis = np.linalg.qr(gram[:, largest_columns]).Q
        for _ in range(2):
            basis = np.linalg.qr(gram @ (gram @ basis)).Q
        values, rotation = np.linalg.eigh(basis.T @ gram @ basis)
        vectors = basis @ rotation
    count = min(k, int(np.count_nonzero(values > 1e-10 * values[-1])))
    values = values[::-1][:count]
    vectors = vectors.T[::-1][:count]
    if is_tall:
        return values, vectors
    return values, vectors @ z / np.sqrt(values)[:, None]


def _medians(lines: Floats) -> Floats:
    """The median of each line, without its NaN. It is 0 for a line that has nothing else."""
    ordered = np.sort(lines, axis=1)
    counts = np.full(len(lines), lines.shape[1])
    if np.isnan(ordered[:, -1]).any():
        counts = np.maximum(1, np.count_nonzero(~np.isnan(ordered), axis=1))
    each_line = np.arange(len(lines))
    medians: Floats = ordered[each_line, (counts - 1) // 2] / 2 + ordered[each_line, counts // 2] / 2
    medians[np.isnan(medians)] = 0
    return medians


def _blur_discrete_columns(rows: Floats, is_mostly_median: Array) -> None:
    """Adds noise, in place, to the columns of flags or small counts.

    Their rarer values would otherwise look infinitely far from a half that lacks them.
    """
    sizes = np.nan_to_num(np.abs(rows))
    smallest = np.where(sizes > 0, sizes, np.inf).min(axis=0)
    is_discrete = is_mostly_median & (sizes.max(axis=0) <= 10 * smallest)
    noise = np.random.default_rng(0).standard_normal((len(rows), np.count_nonzero(is_discrete)))
    rows[:, is_discrete] += noise * np.sqrt(np.mean(np.square(sizes[:, is_discrete]), axis=0))
