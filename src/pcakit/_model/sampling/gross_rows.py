"""Which rows of a sample are gross faults: far from the bulk, and cut off from it.

The main distance is Mahalanobis', under the mean and covariance of the nearest three quarters of the rows, which a few
concentration steps find (Rousseeuw and Van Driessen, Technometrics 41, 1999). A heavy tail thins out steadily, so
distance alone does not make a row a fault: there must also be a *void*, with few rows, between it and the bulk.
"""

import numpy as np

from pcakit._base import Array, Floats
from pcakit._model.gaps.completion import expected_gaps

#: With fewer rows, no faults are sought.
MIN_ROWS = 20
_MIN_LONG_ROWS = 8

#: The share of the rows in the core, whose mean and covariance give the distances.
_CORE_SHARE = 0.75
_N_CONCENTRATION_STEPS = 4
#: The rows that the covariance matrix needs for each coordinate.
_ROWS_PER_COORDINATE = 5
#: The components that help to choose the first core.
_N_LEADING = 10

#: Fewer faults than so many, or than this share of the rows, cannot hide one another or move a limit.
_MIN_FAULTS = 3
_MIN_FAULT_SHARE = 0.01
#: More than this share are a second population.
_MAX_FAULT_SHARE = 0.18

#: A void's width is the ratio of the squared distances at its two ends. Before scattered rows it has at least this.
_MIN_WIDTH = 2.0
#: Before a cluster, its width lies between these.
_MIN_WIDTH_TO_CLUSTER = 1.5
_MAX_WIDTH_TO_CLUSTER = 3.0
#: How many rows a void may hold for each one beyond it. Before a cluster it is half that.
_MAX_IN_VOID = 0.2
#: A cluster has at least so many rows, and this share of those beyond the void.
_MIN_IN_CLUSTER = 5
_MIN_SHARE_IN_CLUSTER = 0.75

#: A column is a flag, a small count or mostly zero if one value has this share of the rows.
_TIED_SHARE = 0.3
#: Deviations within which values count towards a column's mean and deviation.
_NEAR = 3.5
#: The median size of a standard Gaussian value.
_GAUSSIAN_MEDIAN_SIZE = 0.6745
#: The share of a coordinate's variance that is added, so that an exact relation within the core is not infinitely firm.
_RIDGE = 0.003


def gross_rows(coordinates: Floats, rest: Floats) -> Array:
    """Marks the rows that are gross faults. `rest` is each row's squared length outside the coordinates."""
    is_gross = np.zeros(len(coordinates), bool)
    if len(coordinates) < MIN_ROWS:
        return is_gross
    z = _standardised(coordinates)
    if not z.size:
        return is_gross

    groups = [_beyond_a_void(distances, _MIN_FAULTS) for distances in [rest, *_kinds_of_distance(z)]]
    for group in sorted(groups, key=np.count_nonzero):
        if (is_gross | group).mean() <= _MAX_FAULT_SHARE:
            is_gross |= group
    return is_gross


def gross_among_few(scores: Floats, rest: Floats) -> Array:
    """Marks the gross faults among a few long rows. Even one can take a component, and so not look far out on it."""
    if len(scores) < _MIN_LONG_ROWS:
        return np.zeros(len(scores), bool)
    distances = np.square(scores - np.median(scores, axis=0)).sum(axis=1) + rest
    return _beyond_a_void(distances, min_beyond=1)


# Distances from the bulk


def _kinds_of_distance(standardised: Floats) -> list[Floats]:
    """The rows' squared distances: in their furthest coordinate, Euclidean, and Mahalanobis' from two cores.

    The first core is a rough guess, and the second is what the concentration steps make of it.
    """
    z = standardised.copy(order="K")
    gaps = np.isnan(z)
    z[gaps] = 0
    in_furthest = np.square(z).max(axis=1)
    euclidean = np.vecdot(z, z)

    # A cluster of faults shows in one coordinate, or on a component that it has drawn to itself.
    scores = _principal_scores(z)
    squares = np.square(np.hstack([z, _standardised(scores[:, :_N_LEADING])]))
    is_core = _are_nearest(np.vecdot(squares, squares))

    max_coordinates = len(z) // _ROWS_PER_COORDINATE
    if z.shape[1] > max_coordinates:
        z = _standardised(scores[:, :max_coordinates])
        gaps = np.zeros(z.shape, bool)
    from_first_core = _concentration_step(z, gaps, is_core)
    for _ in range(_N_CONCENTRATION_STEPS):
        from_last_core = _concentration_step(z, gaps, is_core)
        is_core = _are_nearest(from_last_core)
    return [in_furthest, euclidean, from_first_core, from_last_core]


def _is_tied(ascending: Floats) -> bool:
    """Whether one value has `_TIED_SHARE` of these."""
    span = max(1, int(_TIED_SHARE * len(ascending)))
    return bool((ascending[span:] - ascending[:-span]).min() <= 1e-9 * ascending.std())


def _standardised(columns: Floats) -> Floats:
    """The columns, each standardised by its values near its median. Gaps stay, and constant columns are left out.

    The rarer values of a flag or a small count are no faults, so such a column is blurred by its whole spread.
    """
    rng = np.random.default_rng(0)
    standardised = [np.zeros((len(columns), 0))]
    for column in columns.T:
        values = np.sort(column[~np.isnan(column)])
        if len(values) < 3 or values[0] == values[-1]:
            continue
        middle = len(values) // 2
        z = column - values[middle]
        if _is_tied(values):
            z += rng.standard_normal(len(z)) * values.std()
        z /= np.sort(np.abs(z))[middle] / _GAUSSIAN_MEDIAN_SIZE
        for _ in range(2):
            near = z[np.abs(z) < _NEAR]
            z = (z - near.mean()) / (near.std() or 1)
        standardised.append(z)
    return np.column_stack(standardised)


def _principal_scores(z: Floats) -> Floats:
    """The rows' scores on the components of their correlation matrix, the largest first."""
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    values, vectors = np.linalg.eigh(z.T @ z)
    return np.asarray(z @ vectors[:, values > 1e-9 * values[-1]][:, ::-1])


def _are_nearest(distances: Floats) -> Array:
    """Marks the rows that make the core, by these distances."""
    return np.asarray(distances <= np.quantile(distances, _CORE_SHARE))


def _concentration_step(z: Floats, gaps: Array, is_core: Array) -> Floats:
    """Centres z on the core and gives its gaps their expected values, in place. Returns the squared distances.

    They are Mahalanobis', and for a row of the core as if it had been left out.
    """
    n_core = np.count_nonzero(is_core)
    z -= z[is_core].mean(axis=0)
    values, vectors = np.linalg.eigh(z[is_core].T @ z[is_core] / n_core)
    values = np.maximum(values, 0) + _RIDGE
    observed_shares = 1.0
    if gaps.any():
        # Filled cells lie too near the components, which the next round would take for exact relations.
        values += 0.2 * gaps.mean()
        z[gaps] = 0
        z += expected_gaps(vectors.T, values, noise=0.99 * values.min(), scores=z @ vectors, gaps=gaps)
        observed_shares = np.maximum(1 - gaps.mean(axis=1), 0.2)
    squares = np.square(z @ vectors) @ (1 / values) / observed_shares
    leverages = is_core * (1 + squares) / n_core
    return np.asarray(squares / np.maximum(1 - leverages, 0.1))


# Voids among the distances


def _beyond_a_void(squares: Floats, min_beyond: int) -> Array:
    """Marks the rows that a void cuts off from the bulk, by these squared distances."""
    n = len(squares)
    ordered = np.sort(squares)
    # Every place among the ordered rows is tried as a cut, so each array below has an entry for each cut.
    n_far = np.arange(max(min_beyond, int(np.ceil(_MIN_FAULT_SHARE * n))), n // 3)
    n_near = n - n_far
    middle = ordered[n_near // 2]
    high = ordered[9 * n_near // 10]
    nearest_far = ordered[n_near]
    # Under a power law through the near rows, each step of this ratio leaves a fifth as many.
    step = np.maximum(high / np.maximum(middle, 1e-9 * high + 1e-300), _MIN_WIDTH_TO_CLUSTER)

    def count_in_void(width: Floats) -> Array:
        return np.asarray(n_near - np.searchsorted(ordered, nearest_far / width))

    is_far_off = nearest_far > high * step**2
    is_far_off &= count_in_void(np.maximum(step, _MIN_WIDTH)) <= _MAX_IN_VOID * n_far

    # Rows that lie close together need less room from the bulk than scattered ones.
    width = np.clip(step, _MIN_WIDTH_TO_CLUSTER, _MAX_WIDTH_TO_CLUSTER)
    n_in_void = count_in_void(width)
    n_in_cluster = np.searchsorted(ordered, nearest_far * width**2) - n_near
    is_cluster = n_in_cluster >= np.maximum(_MIN_IN_CLUSTER, _MIN_SHARE_IN_CLUSTER * n_far)
    is_cluster &= nearest_far > high * width**1.6
    is_cluster &= n_in_void <= _MAX_IN_VOID / 2 * n_in_cluster

    is_cut = (is_far_off | is_cluster) & (middle > 1e-9 * high)
    n_in_largest = n_far[is_cut].max(initial=0)
    if n_in_largest > _MAX_FAULT_SHARE * n:  # a second population, whose nearest rows must not pass for a void
        is_cut &= n_far <= min(_MAX_FAULT_SHARE * n, n_in_largest / (1 + 2 * _MAX_IN_VOID))
    if not is_cut.any():
        return np.zeros(n, bool)
    best = np.argmax(np.where(is_cut, n_far - n_in_void, -1))
    return np.asarray(squares >= nearest_far[best])
