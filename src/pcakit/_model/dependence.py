"""How far rows fall short of being independent: by following one another in time, or by being copies.

A series' *correlation time* is 1 + 2 Σ ρ(h), by which factor the variance of its mean exceeds that of independent
rows. The sum stops where Geyer's initial positive sequence does (Statistical Science 7, 1992).
"""

from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats, Positions

_LEAST_ROWS, _MOST_COORDINATES = 30, 64
#: Standard errors by which neighbours must be nearer than other rows.
_SIGNIFICANT = 3.5
#: The correlation of neighbours from which a coordinate is smooth, and from which no mere listing could give it.
_SMOOTH, _SMOOTHEST = 0.8, 0.96
#: A row that comes up more often than this is a common value, unless the training rows had such groups too.
MOST_COPIES = 10
#: Fewer rows that repeat another may be ties of rounded values.
LEAST_REPEATED = 4


def _are_monotone(steps: Floats) -> Array:
    return np.asarray((steps > 0).any(axis=0) != (steps < 0).any(axis=0))


def is_sorted_by_keys(variables: Floats) -> bool:
    """Whether one column only rises or only falls, and another does so within its levels, as in a table of counts."""
    steps = np.diff(variables, axis=0)
    are_first_keys = _are_monotone(steps)
    return any((_are_monotone(steps[column == 0]) & ~are_first_keys).any() for column in steps.T[are_first_keys][:3])


def is_serial(coordinates: Floats) -> bool:
    """Whether a row is nearer to the next than to one a little further on.

    That holds for a series in time. It does not for a table that is sorted by a group or a variable, or that has a step
    or a faint trend, in which all the rows of a short stretch are alike.
    """
    if len(z := coordinates[:, :_MOST_COORDINATES]) >= _LEAST_ROWS:
        z = z[np.r_[True, np.diff(z, axis=0).any(axis=1)]]  # copies are counted apart
    if len(z) < _LEAST_ROWS or is_sorted_by_keys(z):
        return False
    z = z[:, (np.ptp(z, axis=0) > 0) & (z.std(axis=0) > 0)]
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    lag, long_lag = max(5, len(z) // 200), max(5, len(z) // 25)

    def evidence(lag: int, pooled: bool) -> Floats:
        """In standard errors. Signs are not moved by a few steps, and their mean has a variance of under 0.6 / n."""
        to_next, to_later = np.square(z[1:] - z[:-1]), np.square(z[lag:] - z[:-lag])
        if pooled:
            to_next, to_later = to_next.sum(axis=1), to_later.sum(axis=1)
        signs = np.sign(to_later - to_next[: 1 - lag]) + np.sign(to_later - to_next[lag - 1 :])
        return np.asarray(signs.mean(axis=0) / 2 / np.sqrt(0.6 / len(signs)))

    if evidence(lag, pooled=True) > _SIGNIFICANT:
        return True
    # One slow sensor among fast ones shows only by itself, and under its noise only over a longer stretch.
    is_smooth = np.mean(z[1:] * z[:-1], axis=0) > _SMOOTH
    alone = np.maximum(evidence(lag, pooled=False), evidence(long_lag, pooled=False) * is_smooth)
    if (alone[~_are_monotone(np.diff(z, axis=0))] > _SIGNIFICANT + 0.5).any():
        return True
    # A faint correlation shows better in the products, and is no sorting if it soon fades.
    with_next, with_later = np.vecdot(z[1:], z[:-1]), np.vecdot(z[lag:], z[:-lag])
    is_clear = with_next.mean() > _SIGNIFICANT * with_next.std() / np.sqrt(len(z))
    return bool(is_clear and with_later.mean() < 0.4 * with_next.mean())


def autocovariances(series: Floats) -> Floats:
    """Of each column, with a row for each lag up to a quarter of the length."""
    n = len(series)
    power = np.abs(np.fft.rfft(series - series.mean(axis=0), 2 * n, axis=0)) ** 2
    return np.asarray(np.fft.irfft(power, axis=0)[: 2 * max(1, n // 8)] / n)


def correlation_times(covariances: Floats, n_rows: int) -> Floats:
    """From `autocovariances`. Taking off the series' own mean lowered each of those, which is made good."""
    correlations = covariances / np.maximum(covariances[0], 1e-300)
    pairs = correlations[::2] + correlations[1::2]
    pairs *= np.logical_and.accumulate(pairs > 0)
    window = 4 * np.count_nonzero(pairs, axis=0)
    return np.asarray(np.maximum((2 * pairs.sum(axis=0) - 1) / (1 - np.minimum(window / n_rows, 0.5)), 1))


def _principal(coordinates: Floats) -> Floats:
    """Uncorrelated coordinates, without those that are only rounding."""
    values, axes = np.linalg.eigh(np.atleast_2d(np.cov(coordinates.T)))
    return np.asarray(coordinates @ axes[:, values >= 1e-12 * values[-1]])


def has_regimes(coordinates: Floats) -> bool:
    """Whether most of the neighbours' correlation lasts for a twentieth of the table, though they are far from equal.

    Rows that are listed by group or by size do that, and their order says nothing of how well the fit is known.
    """
    z = (coordinates - coordinates.mean(axis=0))[:, np.ptp(coordinates, axis=0) > 0]
    z /= np.linalg.norm(z, axis=0) * np.sqrt(z.shape[1])
    lag = max(10, len(z) // 20)
    with_next, with_later = np.vdot(z[1:], z[:-1]), np.vdot(z[lag:], z[:-lag])
    smoothest = np.vecdot(z[1:].T, z[:-1].T).max(initial=0) * z.shape[1]
    return bool(smoothest < _SMOOTHEST and with_next < 0.85 and with_later > 0.5 * with_next)


def time_of_products(coordinates: Floats) -> float:
    """The correlation time of the product of two typical components, 1 + 2 Σ ρ(h)², by Bartlett's formula.

    A few slow ones would lead the mean of ρ, and say nothing of how the many others are estimated.
    """
    covariances = autocovariances(coordinates)
    correlations = np.minimum.accumulate(np.median(covariances / np.maximum(covariances[0], 1e-300), axis=1))
    return max(1.0, float(2 * np.sum(np.maximum(correlations, 0) ** 2) - 1))


class Times(NamedTuple):
    """Correlation times, with an entry for each component, or for each number of components that are kept."""

    scores: Floats
    squares: Floats
    t2: Floats
    q: Floats
    #: Of the residual vector, and how many independent coordinates its mean amounts to. Both are 0 if it was not seen.
    residual: Floats
    n_free: Floats
    #: Not a time, but each score's correlation with the next row's, or 0 if that is negative.
    with_next: Floats

    @classmethod
    def of(cls, scores: Floats, q: Floats, residuals: Floats | None) -> "Times":
        n, k = scores.shape
        squares = np.square(scores - scores.mean(axis=0))
        t2 = np.cumsum(squares / np.maximum(squares.mean(axis=0), 1e-300), axis=1)
        q_by_count = _sums_beyond(np.column_stack([squares, q]))[:, :k]
        of_scores = autocovariances(scores)
        times = cls(
            scores=correlation_times(of_scores, n),
            squares=correlation_times(autocovariances(squares), n),
            t2=correlation_times(autocovariances(t2), n),
            q=correlation_times(autocovariances(q_by_count), n),
            residual=np.zeros(k),
            n_free=np.zeros(k),
            with_next=np.maximum(of_scores[1], 0) / np.maximum(of_scores[0], 1e-300),
        )
        if residuals is None:
            return times
        covariances = np.hstack([of_scores, autocovariances(_principal(residuals))])
        long_run = covariances[:1] * correlation_times(covariances, n)
        long_run /= max(long_run.max(), 1e-300)
        n_free = _sums_beyond(long_run) ** 2 / np.maximum(_sums_beyond(long_run**2), 1e-300)
        residual = correlation_times(_sums_beyond(covariances)[:, :k], n)
        return times._replace(residual=residual, n_free=np.maximum(n_free[0, :k], 1))

    def leading(self, k: int) -> "Times":
        return Times(*(entries[:k] for entries in self))


def _sums_beyond(columns: Floats) -> Floats:
    """Column j is the sum of the columns after j."""
    return np.asarray(np.cumsum(columns[:, :0:-1], axis=1)[:, ::-1])


def row_keys(scores: Floats, q: Floats) -> Floats:
    """A number for each row, which its copies share."""
    return np.asarray(scores @ np.sqrt(2.0 + np.arange(scores.shape[1])) + np.sqrt(q))


def groups_of_copies(keys: Floats) -> Positions:
    """For each row, the number of its group. Copies may differ in the rounding of their products."""
    order = np.argsort(keys)
    tolerance = 1e-13 * np.median(np.abs(keys)) if len(keys) else 0.0
    groups = np.empty(len(keys), np.intp)
    groups[order] = np.cumsum(np.diff(keys[order], prepend=keys[order[:1]]) > tolerance)
    return groups


def are_mostly_single(sizes: Array) -> bool:
    """From the groups' sizes. If not, the data have few levels or spell out counts, and alike rows are no copies."""
    return bool(2 * np.count_nonzero(sizes == 1) >= sizes.sum())


def tie_by_chance(variables: Floats) -> bool:
    """Whether the values are so coarse that some rows would be equal even if rows and columns were independent."""
    n, d = variables.shape
    n_ties = n * (n - 1) / 2
    for column in variables.T[:_MOST_COORDINATES]:
        counts = np.unique(column, return_counts=True)[1]
        n_ties *= counts @ (counts - 1) / max(1, n * (n - 1))
    return bool(d > 1 and n_ties >= 1)


def excess_of_copies(groups: Positions, most: float) -> float:
    """What groups of up to `most` copies add to the variance of a mean, as a share of it."""
    sizes = np.bincount(groups)
    n_runs = 1 + np.count_nonzero(np.diff(groups))
    are_held = n_runs < 1.2 * len(sizes)  # as when a logger is faster than its sensors
    if len(groups) - len(sizes) < LEAST_REPEATED or not (are_mostly_single(sizes) or are_held):
        return 0.0
    sizes = sizes[sizes <= most]
    return float(sizes @ (sizes - 1) / len(groups))


class Dependence(NamedTuple):
    """Of a sample of rows, which took one in `stride`."""

    n_rows: int
    stride: float
    #: In steps of the stride. None if the sampled rows are not serial.
    times: Times | None
    #: How many rows count as one towards the components.
    n_alike: float
    #: As `excess_of_copies`, for all the rows; and the share of the rows in the largest group.
    excess: float
    largest_share: float

    @classmethod
    def of(
        cls, scores: Floats, q: Floats, residuals: Floats | None, coordinates: Floats, stride: float
    ) -> "Dependence":
        times, n_alike = None, 1.0
        if is_serial(coordinates):
            times = Times.of(scores, q, residuals)
        if times and not has_regimes(coordinates):
            n_alike += (time_of_products(coordinates) - 1) * stride
        # Two copies are both in the sample once in stride² times.
        groups = np.arange(len(q)) if tie_by_chance(coordinates) else groups_of_copies(row_keys(scores, q))
        n_alike = max(n_alike, 1 + excess_of_copies(groups, MOST_COPIES) * stride)
        excess, largest = excess_of_copies(groups, np.inf) * stride, int(np.bincount(groups).max())
        return cls(len(scores), stride, times, n_alike, excess, largest / len(scores) if largest > 1 else 0.0)
