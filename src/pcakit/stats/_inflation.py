"""By how much the dependence of rows raises the variance of each mean that the drift test compares."""

from typing import NamedTuple

import numpy as np

from pcakit._base import Floats
from pcakit._model.summaries.dependence import MAX_COPIES, Dependence, Times, excess_of_copies, is_serial
from pcakit.stats._batch import Series

#: A sample with this stride or more leaves out so many rows that it may miss a short correlation.
_COARSE_STRIDE = 1.5
#: Such a sample shows no correlation unless its time, in strides, is longer than this.
_MIN_SEEN_TIME = 1.3
#: Fewer rows than this do not show whether they depend on one another.
_MIN_ROWS = 30
#: A batch's own correlation times are estimated only if it has so many rows.
_MIN_ROWS_FOR_TIMES = 8
#: A correlation time τ that is estimated from n rows has a degree of freedom for about every so many τ of those rows.
_TIMES_PER_DEGREE = 2.0
_MIN_DEGREES = 5.0


class Inflation(NamedTuple):
    """The factors by which serial correlation and copies raise the variance of a mean over the rows.

    Each array has an entry for each component, one for all of them together, and one for the residual.
    """

    mean_times: Floats  # the correlation times of the scores and the residual
    spread_times: Floats  # those of their squares
    n_seen: Floats  # the number of rows from which `mean_times` were estimated
    n_free: float  # how many coordinates the residual's mean amounts to, if they differ in their times
    new_copies: float  # the factor for copies among the batch
    old_copies: float  # and among the rows that it is compared with

    @property
    def degrees(self) -> Floats:
        """The degrees of freedom of `mean_times`, for one coordinate."""
        degrees = np.maximum(self.n_seen / (_TIMES_PER_DEGREE * self.mean_times), _MIN_DEGREES)
        return np.where(self.mean_times > 1, degrees, np.inf)

    def degrees_of_mean(self, n_free: Floats) -> Floats:
        """The degrees of freedom of the variance of a mean that has `n_free` coordinates.

        The slowest swing of a process reaches all its parts, too faintly to be measured there. So each is known only
        as well as that swing is, by as much as it is slower than the part itself.
        """
        slowest = self.mean_times.argmax()
        unseen = (1 - self.mean_times / self.mean_times[slowest]) / self.degrees[slowest]
        return np.asarray(1 / np.maximum(1 / (n_free * self.degrees) + unseen, 1e-12))


def variance_factor(times: Floats, copies: float, n_rows: float) -> Floats:
    """The factor on the variance of a mean of so many rows: from their correlation times, or their copies if more.

    The correlations are taken to fall off exponentially.
    """
    rate = (times - 1) / (times + 1)
    lost_at_ends = 2 * rate * (1 - rate**n_rows) / (n_rows * (1 - rate) ** 2)
    return np.asarray(np.maximum(np.clip(times - lost_at_ends, 1, n_rows), copies))


def estimate_inflation(training: Dependence | None, batch: Series, variances: Floats) -> Inflation:
    """Estimate how much a batch's rows depend on one another. `variances` are those of the scores.

    The training rows decide, since a change within the batch would pass for a slow swing and so hide itself. The batch
    is asked only for what their sample could not show, and is held to what it did show.
    """
    n, k = batch.scores.shape
    new_copies, old_copies = _factors_for_copies(training, batch)
    training = _bearing_on_order(training, batch, variances)
    training_times = training.times if training else None
    shortest, longest = _bounds_on_times(training, k)

    n_seen = np.full(k + 2, float(n))
    if training:
        n_seen[shortest[0] > 1] = training.n_rows * training.stride
    n_free = np.inf
    if training_times and training_times.n_free[k - 1]:
        n_free = training_times.n_free[k - 1]

    times = shortest
    batch_can_tell = (longest > shortest).any() and n >= _MIN_ROWS_FOR_TIMES
    if batch_can_tell and (training_times or is_serial(batch.coordinates)):
        batch_times = Times.of(batch.scores, batch.q, batch.residuals)
        times = np.clip(_times_for_count(batch_times, k), shortest, longest)
        if not np.isfinite(n_free):
            n_free = batch_times.n_free[-1]
    return Inflation(
        mean_times=times[0],
        spread_times=times[1],
        n_seen=n_seen,
        n_free=float(n_free),
        new_copies=new_copies,
        old_copies=old_copies,
    )


def _factors_for_copies(training: Dependence | None, batch: Series) -> tuple[float, float]:
    """The factors by which copies raise the variance of the batch's mean, and of the training rows' mean."""
    max_copies: float = MAX_COPIES
    training_excess = 0.0
    if training:
        max_copies = max(MAX_COPIES, 3 * len(batch.groups) * training.largest_share)
        training_excess = training.excess
    of_batch = 1 + excess_of_copies(batch.groups, max_copies)
    of_training = 1 + max(excess_of_copies(batch.groups, MAX_COPIES), training_excess)
    return of_batch, of_training


def _bearing_on_order(training: Dependence | None, batch: Series, variances: Floats) -> Dependence | None:
    """What the training rows say of the batch's serial correlation, or None if they are too few to say anything."""
    if not training or training.n_rows < _MIN_ROWS:
        return None
    k = batch.scores.shape[1]
    if training.times and _is_shuffled(batch, training.times.with_next[:k], variances):
        # A batch in random order shows that the training table was merely sorted.
        return training._replace(times=None, stride=1.0)
    return training


def _is_shuffled(batch: Series, with_next: Floats, variances: Floats) -> bool:
    """Whether neighbouring rows are no more alike than any two, and differ by more than the training rows' did."""
    z = batch.coordinates
    varies = np.ptp(z, axis=0) > 0
    z = (z - z.mean(axis=0))[:, varies]
    products = np.vecdot(z[1:], z[:-1] / np.maximum(z.var(axis=0), 1e-300))
    if len(z) < _MIN_ROWS or products.mean() > 2 * products.std() / np.sqrt(len(z)):
        return False
    # This is 1 − ρ for a correlation ρ with the next row. It must lie nearer to 1 than to the training rows' value.
    apart = np.mean(np.diff(batch.scores, axis=0) ** 2, axis=0) / 2 / np.maximum(variances, 1e-300)
    return bool(with_next @ apart > with_next @ (1 - with_next / 2))


def _bounds_on_times(training: Dependence | None, k: int) -> tuple[Floats, Floats]:
    """The shortest and longest correlation times that the training sample allows, laid out by `_times_for_count`."""
    ones = np.ones((2, k + 2))
    if not training:
        return ones, np.full((2, k + 2), np.inf)
    sampled = _times_for_count(training.times, k) if training.times else ones
    if training.stride < _COARSE_STRIDE:
        shortest = np.maximum(sampled, 1)
        longest = sampled
    else:
        shortest = np.where(sampled > _MIN_SEEN_TIME, (sampled - 1) * training.stride + 1, 1)
        longest = 2 * sampled * training.stride
    was_not_seen = sampled == 0
    return shortest, np.where(was_not_seen, np.inf, longest)


def _times_for_count(times: Times, k: int) -> Floats:
    """The correlation times when k components are kept, as two rows: `Inflation.mean_times` and `spread_times`."""
    of_means = np.r_[times.scores[:k], times.scores[:k].mean(), times.residual[k - 1]]
    of_spreads = np.r_[times.squares[:k], times.t2[k - 1], times.q[k - 1]]
    return np.array([of_means, of_spreads])
