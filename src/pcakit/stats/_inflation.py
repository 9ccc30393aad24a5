"""By how much the dependence of rows raises the variance of each mean that the drift test compares."""

from typing import NamedTuple

import numpy as np

from pcakit._base import Floats
from pcakit._model.dependence import MOST_COPIES, Dependence, Times, excess_of_copies, is_serial
from pcakit.stats._batch import Series

#: A sample that leaves out more rows than this may miss a short correlation. Below the time, it shows none.
_WHOLE_STRIDE, _SEEN_TIME = 1.5, 1.3
_LEAST_ROWS = 30
#: A correlation time τ from n rows has about n / (this τ) degrees of freedom, and is given at least so many.
_ROWS_TO_A_DEGREE, _LEAST_DEGREES = 2.0, 5.0


class Inflation(NamedTuple):
    """Each array is for the components, all of them together, and the residual."""

    of_means: Floats  # correlation times
    of_spreads: Floats
    n_seen: Floats  # the rows from which the first were estimated
    n_free: float  # of the residual's mean, if its coordinates differ in their times
    new_copies: float
    old_copies: float

    @property
    def degrees(self) -> Floats:
        """Of freedom of `of_means`, for one coordinate."""
        degrees = np.maximum(self.n_seen / (_ROWS_TO_A_DEGREE * self.of_means), _LEAST_DEGREES)
        return np.where(self.of_means > 1, degrees, np.inf)

    def degrees_of_mean(self, n_free: Floats) -> Floats:
        """Of freedom of the variance of a mean of so many coordinates.

        The slowest swing of a process reaches all its parts, too faintly to be measured there. So each is known only
        as well as that swing is, by as much as it is slower than the part itself.
        """
        slowest = self.of_means.argmax()
        unseen = (1 - self.of_means / self.of_means[slowest]) / self.degrees[slowest]
        return np.asarray(1 / np.maximum(1 / (n_free * self.degrees) + unseen, 1e-12))


def over_rows(times: Floats, n_rows: float) -> Floats:
    """The factor for a mean of so few rows, if the correlations fall off exponentially."""
    rate = (times - 1) / (times + 1)
    return np.asarray(np.clip(times - 2 * rate * (1 - rate**n_rows) / (n_rows * (1 - rate) ** 2), 1, n_rows))


def _for_count(times: Times, k: int) -> tuple[Floats, Floats]:
    of_means = np.r_[times.scores[:k], times.scores[:k].mean(), times.residual[k - 1]]
    return of_means, np.r_[times.squares[:k], times.t2[k - 1], times.q[k - 1]]


def _is_shuffled(batch: Series, with_next: Floats, variances: Floats) -> bool:
    """Whether neighbours are no more alike than any rows, and differ by more than the training rows' did."""
    z = batch.coordinates
    z = (z - z.mean(axis=0))[:, np.ptp(z, axis=0) > 0]
    products = np.vecdot(z[1:], z[:-1] / np.maximum(z.var(axis=0), 1e-300))
    if len(z) < _LEAST_ROWS or products.mean() > 2 * products.std() / np.sqrt(len(z)):
        return False
    apart = np.mean(np.diff(batch.scores, axis=0) ** 2, axis=0) / 2 / np.maximum(variances, 1e-300)
    return bool(with_next @ apart > with_next @ (1 - with_next / 2))


def inflation(training: Dependence | None, batch: Series, variances: Floats) -> Inflation:
    """The training rows say it, since a change within the batch would pass for a slow swing and so hide itself.

    The batch is asked only for what their sample could not show, and is held to what it did. A batch in random order
    shows that the training table was merely sorted. `variances` are those of the scores.
    """
    n, k = batch.scores.shape
    most = max(MOST_COPIES, 3 * len(batch.groups) * training.largest_share if training else 0)
    new_copies = 1 + excess_of_copies(batch.groups, most)
    old_copies = 1 + max(excess_of_copies(batch.groups, MOST_COPIES), training.excess if training else 0)
    if training and training.n_rows < _LEAST_ROWS:
        training = None
    if training and training.times and _is_shuffled(batch, training.times.with_next[:k], variances):
        training = training._replace(times=None, stride=1.0)
    least, most_times = np.ones((2, k + 2)), np.full((2, k + 2), np.inf)
    n_seen, n_free = np.full(k + 2, float(n)), np.inf
    if training:
        sampled = np.array(_for_count(training.times, k)) if training.times else least
        if training.stride < _WHOLE_STRIDE:
            least, most_times = np.maximum(sampled, 1), sampled.copy()
        else:
            least = np.where(sampled > _SEEN_TIME, (sampled - 1) * training.stride + 1, 1)
            most_times = 2 * sampled * training.stride
        most_times[sampled == 0] = np.inf
        n_seen[least[0] > 1] = training.n_rows * training.stride
        if training.times and training.times.n_free[k - 1]:
            n_free = training.times.n_free[k - 1]
    times, was_serial = least, bool(training and training.times)
    if (most_times > least).any() and n >= 8 and (was_serial or is_serial(batch.coordinates)):
        seen = Times.of(batch.scores, batch.q, batch.residuals)
        times = np.clip(_for_count(seen, k), least, most_times)
        if not np.isfinite(n_free):
            n_free = seen.n_free[-1]
    return Inflation(times[0], times[1], n_seen, float(n_free), new_copies, old_copies)
