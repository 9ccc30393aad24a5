"""Which rows of a sample are gross faults: far from the bulk, and cut off from it.

The main distance is Mahalanobis', under the mean and covariance of the nearest three quarters of the rows, which a few
concentration steps find (Rousseeuw and Van Driessen, Technometrics 41, 1999). A heavy tail thins out steadily, so
distance alone does not make a row a fault: there must also be few rows between it and the bulk.
"""

import numpy as np

from pcakit._base import Array, Floats
from pcakit._model.gaps import expected_gaps

LEAST_ROWS, _LEAST_LONG_ROWS = 20, 8
_CORE_SHARE, _N_STEPS, _ROWS_TO_A_COORDINATE, _LEADING = 0.75, 4, 5, 10
#: Fewer rows than the first two cannot hide one another or move a limit. More than the third are a second population.
_LEAST_GROSS, _LEAST_SHARE, _MOST_SHARE = 3, 0.01, 0.18
#: The ratio of squared distances that a gap spans: at least, before scattered rows; and the range before a cluster.
_LEAST_WIDTH, _WIDTHS_TO_CLUSTER = 2.0, (1.5, 3.0)
#: How many rows a gap may hold for each one beyond it. Before a cluster it is half that.
_MOST_IN_GAP = 0.2
#: A cluster has at least so many rows, and this share of those beyond the gap.
_LEAST_IN_CLUSTER, _SHARE_IN_CLUSTER = 5, 0.75
#: A column is a flag, a small count or mostly zero if one value has this share of the rows.
_TIED_SHARE = 0.3
#: Deviations within which values count towards a column's mean and deviation.
_NEAR = 3.5
#: Of a coordinate's variance, what is added so that an exact relation within the core does not count as infinite.
_RIDGE = 0.003


def _is_tied(values: Floats) -> bool:
    """For ascending values."""
    span = max(1, int(_TIED_SHARE * len(values)))
    return bool((values[span:] - values[:-span]).min() <= 1e-9 * values.std())


def _standardised(columns: Floats) -> Floats:
    """By each one's values near its median. Gaps stay, and constant columns are left out.

    The rarer values of a flag or a small count are no faults, so such a column is blurred by its whole spread.
    """
    found, rng = [np.zeros((len(columns), 0))], np.random.default_rng(0)
    for column in columns.T:
        values = np.sort(column[~np.isnan(column)])
        if len(values) < 3 or values[0] == values[-1]:
            continue
        z = column - values[len(values) // 2]
        if _is_tied(values):
            z += rng.standard_normal(len(z)) * values.std()
        z /= np.sort(np.abs(z))[len(values) // 2] / 0.6745
        for _ in range(2):
            near = z[np.abs(z) < _NEAR]
            z = (z - near.mean()) / (near.std() or 1)
        found.append(z)
    return np.column_stack(found)


def _principal_scores(z: Floats) -> Floats:
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    values, vectors = np.linalg.eigh(z.T @ z)
    return np.asarray(z @ vectors[:, values > 1e-9 * values[-1]][:, ::-1])


def _nearest(distances: Floats) -> Array:
    return np.asarray(distances <= np.quantile(distances, _CORE_SHARE))


def _distances(z: Floats, gaps: Array, is_core: Array) -> Floats:
    """Squared, and for a row of the core as if it had been left out. The gaps of z get their expected values."""
    n = np.count_nonzero(is_core)
    z -= z[is_core].mean(axis=0)
    values, vectors = np.linalg.eigh(z[is_core].T @ z[is_core] / n)
    values, shares = np.maximum(values, 0) + _RIDGE, 1.0
    if gaps.any():
        # Filled cells lie too near the components, which the next round would take for exact relations.
        values += 0.2 * gaps.mean()
        z[gaps] = 0
        z += expected_gaps(vectors.T, values, 0.99 * values.min(), z @ vectors, gaps)
        shares = np.maximum(1 - gaps.mean(axis=1), 0.2)
    squares = np.square(z @ vectors) @ (1 / values) / shares
    return np.asarray(squares / np.maximum(1 - is_core * (1 + squares) / n, 0.1))


def _beyond_a_gap(squares: Floats, least: int) -> Array:
    """Every place among the ordered rows is tried as a cut."""
    ordered, n = np.sort(squares), len(squares)
    n_far = np.arange(max(least, int(np.ceil(_LEAST_SHARE * n))), n // 3)
    n_near = n - n_far
    middle, high, nearest_far = ordered[n_near // 2], ordered[9 * n_near // 10], ordered[n_near]
    # Under a power law through the near rows, each step of this ratio leaves a fifth as many.
    step = np.maximum(high / np.maximum(middle, 1e-9 * high + 1e-300), _WIDTHS_TO_CLUSTER[0])

    def count_in_gap(width: Floats) -> Array:
        return np.asarray(n_near - np.searchsorted(ordered, nearest_far / width))

    is_far_off = (nearest_far > high * step**2) & (count_in_gap(np.maximum(step, _LEAST_WIDTH)) <= _MOST_IN_GAP * n_far)
    # Rows that lie close together need less room from the bulk than scattered ones.
    width = np.clip(step, *_WIDTHS_TO_CLUSTER)
    n_in_gap, n_in_cluster = count_in_gap(width), np.searchsorted(ordered, nearest_far * width**2) - n_near
    is_cluster = n_in_cluster >= np.maximum(_LEAST_IN_CLUSTER, _SHARE_IN_CLUSTER * n_far)
    is_cluster &= (nearest_far > high * width**1.6) & (n_in_gap <= _MOST_IN_GAP / 2 * n_in_cluster)
    is_cut = (is_far_off | is_cluster) & (middle > 1e-9 * high)
    if (largest := n_far[is_cut].max(initial=0)) > _MOST_SHARE * n:  # whose nearest rows must not pass for a gap
        is_cut &= n_far <= min(_MOST_SHARE * n, largest / (1 + 2 * _MOST_IN_GAP))
    if not is_cut.any():
        return np.zeros(n, bool)
    best = np.argmax(np.where(is_cut, n_far - n_in_gap, -1))
    return np.asarray(squares >= nearest_far[best])


def gross_rows(coordinates: Floats, rest: Floats) -> Array:
    """`rest` is each row's squared length in the directions that have no coordinate."""
    is_gross = np.zeros(len(coordinates), bool)
    if len(coordinates) < LEAST_ROWS or not (z := _standardised(coordinates)).size:
        return is_gross
    gaps = np.isnan(z)
    z[gaps] = 0
    scores = _principal_scores(z)
    # A cluster of faults shows in one coordinate, or on a component that it has drawn to itself.
    squares = np.square(np.hstack([z, _standardised(scores[:, :_LEADING])]))
    is_core = _nearest(np.vecdot(squares, squares))
    measures = [rest, np.square(z).max(axis=1), np.vecdot(z, z)]
    if z.shape[1] > (most := len(z) // _ROWS_TO_A_COORDINATE):
        z = _standardised(scores[:, :most])
        gaps = np.zeros(z.shape, bool)
    measures.append(_distances(z, gaps, is_core))
    for _ in range(_N_STEPS):
        is_core = _nearest(distances := _distances(z, gaps, is_core))
    measures.append(distances)
    groups = [_beyond_a_gap(measure, _LEAST_GROSS) for measure in measures]
    for found in sorted(groups, key=np.count_nonzero):
        if (is_gross | found).mean() <= _MOST_SHARE:
            is_gross |= found
    return is_gross


def gross_among_few(scores: Floats, rest: Floats) -> Array:
    """For a few long rows, of which even one can take a component and so never look far out on it."""
    if len(scores) < _LEAST_LONG_ROWS:
        return np.zeros(len(scores), bool)
    return _beyond_a_gap(np.square(scores - np.median(scores, axis=0)).sum(axis=1) + rest, 1)
