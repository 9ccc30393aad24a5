"""How far rows fall short of being independent: by following one another in time, or by being copies.

A series' *correlation time* is 1 + 2 Σ ρ(h), by which factor the variance of its mean exceeds that of independent
rows. The sum stops where Geyer's initial positive sequence does (Statistical Science 7, 1992).
"""

from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats, Positions

#: With fewer rows, no order is sought.
_MIN_ROWS = 30
#: Only so many of the first coordinates are looked at.
_MAX_COORDINATES = 64
#: Standard errors by which neighbours must be nearer than other rows.
_SIGNIFICANT = 3.5
#: The correlation of neighbours from which a coordinate is smooth.
_SMOOTH = 0.8
#: The correlation of neighbours that no mere listing of rows could give.
_SMOOTHEST = 0.96
#: A row that comes up more often than this is a common value, unless the training rows had such groups too.
MAX_COPIES = 10
#: Fewer rows that repeat another may be ties of rounded values.
MIN_REPEATED = 4


# Rows that follow one another in time


def _are_monotone(changes: Floats) -> Array:
    """Marks the columns that only rise or only fall, given their changes from row to row."""
    return np.asarray((changes > 0).any(axis=0) != (changes < 0).any(axis=0))


def _is_sorted_by_keys(variables: Floats) -> bool:
    """Whether one column only rises or only falls, and another does so within its levels, as in a table of counts."""
    changes = np.diff(variables, axis=0)
    is_first_key = _are_monotone(changes)
    for changes_of_key in changes.T[is_first_key][:3]:
        within_levels = changes[changes_of_key == 0]
        if (_are_monotone(within_levels) & ~is_first_key).any():
            return True
    return False


def is_serial(coordinates: Floats) -> bool:
    """Whether a row is nearer to the next than to one a little further on.

    That holds for a series in time. It does not for a table that is sorted by a group or a variable, or that has a step
    or a faint trend, in which all the rows of a short stretch are alike.
    """
    z = coordinates[:, :_MAX_COORDINATES]
    if len(z) < _MIN_ROWS:
        return False
    differs_from_last = np.r_[True, np.diff(z, axis=0).any(axis=1)]
    z = z[differs_from_last]  # copies are counted apart
    if len(z) < _MIN_ROWS or _is_sorted_by_keys(z):
        return False

    z = z[:, (np.ptp(z, axis=0) > 0) & (z.std(axis=0) > 0)]
    z = (z - z.mean(axis=0)) / z.std(axis=0)
    lag = max(5, len(z) // 200)
    if _nearness_of_neighbours(z, lag, pooled=True) > _SIGNIFICANT:
        return True
    return _has_serial_coordinate(z, lag) or _has_fading_correlation(z, lag)


def _nearness_of_neighbours(z: Floats, lag: int, *, pooled: bool) -> Floats:
    """By how many standard errors rows are nearer to the next than to one `lag` on: in each coordinate, or `pooled`.

    It is a test of signs. Those are not moved by a few steps, and their mean has a variance of under 0.6 / n.
    """
    to_next = np.square(z[1:] - z[:-1])
    to_later = np.square(z[lag:] - z[:-lag])
    if pooled:
        to_next = to_next.sum(axis=1)
        to_later = to_later.sum(axis=1)
    signs = np.sign(to_later - to_next[: 1 - lag]) + np.sign(to_later - to_next[lag - 1 :])
    return np.asarray(signs.mean(axis=0) / 2 / np.sqrt(0.6 / len(signs)))


def _has_serial_coordinate(z: Floats, lag: int) -> bool:
    """Whether one standardised coordinate is serial by itself.

    One slow sensor among fast ones shows only so, and under its noise only over a longer stretch.
    """
    long_lag = max(5, len(z) // 25)
    is_smooth = np.mean(z[1:] * z[:-1], axis=0) > _SMOOTH
    at_short_lag = _nearness_of_neighbours(z, lag, pooled=False)
    at_long_lag = _nearness_of_neighbours(z, long_lag, pooled=False)
    nearness = np.maximum(at_short_lag, at_long_lag * is_smooth)
    is_sorted = _are_monotone(np.diff(z, axis=0))
    return bool((nearness[~is_sorted] > _SIGNIFICANT + 0.5).any())


def _has_fading_correlation(z: Floats, lag: int) -> bool:
    """Whether neighbours are correlated, but rows `lag` apart much less so, which rules out a sorting.

    A faint correlation shows better in the products than in the signs.
    """
    with_next = np.vecdot(z[1:], z[:-1])
    with_later = np.vecdot(z[lag:], z[:-lag])
    is_clear = with_next.mean() > _SIGNIFICANT * with_next.std() / np.sqrt(len(z))
    return bool(is_clear and with_later.mean() < 0.4 * with_next.mean())


def autocovariances(series: Floats) -> Floats:
    """The autocovariances of each column, with a row for each lag up to a quarter of the length."""
    n = len(series)
    n_lags = 2 * max(1, n // 8)  # which is even, for Geyer's pairs
    power = np.abs(np.fft.rfft(series - series.mean(axis=0), 2 * n, axis=0)) ** 2
    return np.asarray(np.fft.irfft(power, axis=0)[:n_lags] / n)


def correlation_times(covariances: Floats, n_rows: int) -> Floats:
    """The correlation time of each series, from what `autocovariances` gives.

    Taking off the series' own mean lowered each of those, which is made good.
    """
    correlations = covariances / np.maximum(covariances[0], 1e-300)
    pairs = correlations[::2] + correlations[1::2]
    pairs *= np.logical_and.accumulate(pairs > 0)
    window = 4 * np.count_nonzero(pairs, axis=0)
    times = (2 * pairs.sum(axis=0) - 1) / (1 - np.minimum(window / n_rows, 0.5))
    return np.asarray(np.maximum(times, 1))


def _uncorrelated(coordinates: Floats) -> Floats:
    """The coordinates along their principal axes, without those that are only rounding."""
    values, axes = np.linalg.eigh(np.atleast_2d(np.cov(coordinates.T)))
    return np.asarray(coordinates @ axes[:, values >= 1e-12 * values[-1]])


def has_regimes(coordinates: Floats) -> bool:
    """Whether most of the neighbours' correlation lasts for a twentieth of the table, though they are far from equal.

    Rows that are listed by group or by size do that, and their order says nothing of how well the fit is known.
    """
    z = (coordinates - coordinates.mean(axis=0))[:, np.ptp(coordinates, axis=0) > 0]
    z /= np.linalg.norm(z, axis=0) * np.sqrt(z.shape[1])
    lag = max(10, len(z) // 20)
    with_next = np.vdot(z[1:], z[:-1])
    with_later = np.vdot(z[lag:], z[:-lag])
    smoothest = np.vecdot(z[1:].T, z[:-1].T).max(initial=0) * z.shape[1]
    return bool(smoothest < _SMOOTHEST and with_next < 0.85 and with_later > 0.5 * with_next)


def _time_of_products(coordinates: Floats) -> float:
    """The correlation time of the product of two typical components, 1 + 2 Σ ρ(h)², by Bartlett's formula.

    It takes the median of ρ, since a few slow components would lead the mean, and say nothing of how the many others
    are estimated.
    """
    covariances = autocovariances(coordinates)
    median_correlations = np.median(covariances / np.maximum(covariances[0], 1e-300), axis=1)
    correlations = np.maximum(np.minimum.accumulate(median_correlations), 0)
    return max(1.0, float(2 * np.sum(correlations**2) - 1))


class Times(NamedTuple):
    """Correlation times, with an entry for each component, or for each number of components that are kept."""

    scores: Floats
    squares: Floats
    t2: Floats
    q: Floats
    #: The time of the residual vector, or 0 if that was not seen.
    residual: Floats
    #: Not a time, but how many independent coordinates the mean residual amounts to, or 0 if it was not seen.
    n_free: Floats
    #: Not a time, but each score's correlation with the next row's, or 0 if that is negative.
    with_next: Floats

    @classmethod
    def of(cls, scores: Floats, q: Floats, residuals: Floats | None) -> "Times":
        """The times of a series of rows, from their scores, their Q and perhaps their residual vectors."""
        n, k = scores.shape
        squares = np.square(scores - scores.mean(axis=0))
        t2 = np.cumsum(squares / np.maximum(squares.mean(axis=0), 1e-300), axis=1)
        q_by_count = _sums_beyond(np.column_stack([squares, q]))[:, :k]
        score_covariances = autocovariances(scores)
        times = cls(
            scores=correlation_times(score_covariances, n),
            squares=correlation_times(autocovariances(squares), n),
            t2=correlation_times(autocovariances(t2), n),
            q=correlation_times(autocovariances(q_by_count), n),
            residual=np.zeros(k),
            n_free=np.zeros(k),
            with_next=np.maximum(score_covariances[1], 0) / np.maximum(score_covariances[0], 1e-300),
        )
        if residuals is None:
            return times
        covariances = np.hstack([score_covariances, autocovariances(_uncorrelated(residuals))])
        long_run_variances = covariances[:1] * correlation_times(covariances, n)
        long_run_variances /= max(long_run_variances.max(), 1e-300)
        n_free = _sums_beyond(long_run_variances) ** 2 / np.maximum(_sums_beyond(long_run_variances**2), 1e-300)
        residual = correlation_times(_sums_beyond(covariances)[:, :k], n)
        return times._replace(residual=residual, n_free=np.maximum(n_free[0, :k], 1))

    def leading(self, k: int) -> "Times":
        """The times for only the first k components."""
        return Times._make(entries[:k] for entries in self)


def _sums_beyond(columns: Floats) -> Floats:
    """A matrix whose column j is the sum of the columns after j."""
    return np.asarray(np.cumsum(columns[:, :0:-1], axis=1)[:, ::-1])


# Rows that are copies


def row_keys(scores: Floats, q: Floats) -> Floats:
    """A number for each row, which its copies share."""
    return np.asarray(scores @ np.sqrt(2.0 + np.arange(scores.shape[1])) + np.sqrt(q))


def groups_of_copies(keys: Floats) -> Positions:
    """For each row, the number of its group. Copies may differ in the rounding of their products."""
    order = np.argsort(keys)
    tolerance = 1e-13 * np.median(np.abs(keys)) if len(keys) else 0.0
    ordered = keys[order]
    starts_group = np.diff(ordered, prepend=ordered[:1]) > tolerance
    groups = np.empty(len(keys), np.intp)
    groups[order] = np.cumsum(starts_group)
    return groups


def are_mostly_single(sizes: Array) -> bool:
    """Whether at least half the rows have no copy, given the sizes of their groups.

    If not, the data have few levels or spell out counts, and alike rows are no copies.
    """
    return bool(2 * np.count_nonzero(sizes == 1) >= sizes.sum())


def tie_by_chance(variables: Floats) -> bool:
    """Whether the values are so coarse that some rows would be equal even if rows and columns were independent."""
    n, d = variables.shape
    expected_ties = n * (n - 1) / 2
    for column in variables.T[:_MAX_COORDINATES]:
        _, counts = np.unique(column, return_counts=True)
        expected_ties *= counts @ (counts - 1) / max(1, n * (n - 1))
    return bool(d > 1 and expected_ties >= 1)


def excess_of_copies(groups: Positions, max_copies: float) -> float:
    """What groups of up to `max_copies` copies add to the variance of a mean, as a share of it."""
    sizes = np.bincount(groups)
    n_runs = 1 + np.count_nonzero(np.diff(groups))
    are_held = n_runs < 1.2 * len(sizes)  # as when a logger is faster than its sensors
    n_repeats = len(groups) - len(sizes)
    if n_repeats < MIN_REPEATED or not (are_mostly_single(sizes) or are_held):
        return 0.0
    sizes = sizes[sizes <= max_copies]
    return float(sizes @ (sizes - 1) / len(groups))


# Both together


class Dependence(NamedTuple):
    """How the rows of a table depend on one another, as a sample shows that took one row in `stride`."""

    n_rows: int
    stride: float
    #: The correlation times, in steps of the stride. None if the sampled rows are not serial.
    times: Times | None
    #: How many rows count as one towards the components.
    n_alike: float
    #: What copies add to the variance of a mean of all the rows, as a share of it.
    excess: float
    #: The share of the rows in the largest group of copies.
    largest_share: float

    @classmethod
    def of(
        cls, scores: Floats, q: Floats, residuals: Floats | None, coordinates: Floats, stride: float
    ) -> "Dependence":
        """The dependence of sampled rows. Their `coordinates` are the variables if known, and otherwise the scores."""
        times = None
        n_alike = 1.0
        if is_serial(coordinates):
            times = Times.of(scores, q, residuals)
            if not has_regimes(coordinates):
                n_alike += (_time_of_products(coordinates) - 1) * stride

        groups = np.arange(len(q)) if tie_by_chance(coordinates) else groups_of_copies(row_keys(scores, q))
        largest_group = int(np.bincount(groups).max())
        # Two copies are both in the sample once in stride² times.
        return cls(
            n_rows=len(scores),
            stride=stride,
            times=times,
            n_alike=max(n_alike, 1 + excess_of_copies(groups, MAX_COPIES) * stride),
            excess=excess_of_copies(groups, np.inf) * stride,
            largest_share=largest_group / len(scores) if largest_group > 1 else 0.0,
        )
