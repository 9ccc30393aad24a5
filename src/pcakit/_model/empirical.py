"""The distribution of T² or Q from actual rows, for data that the theory does not fit.

A model file keeps these curves. So every knot is a rounded mean over several rows, and never one row's own value.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats

_LEAST_IN_TAIL, _N_KNOTS, _TIED = 10, 24, 1e-6
#: The fewest rows behind a knot, and the decimals of its logarithm.
_POOLED, _DECIMALS = 5, 4
#: The share of the rows at which the two tests are compared with one.
_COMPARED_SHARE = 0.07
#: The shares of the rows at which theory and sample are compared, and the standard errors by which they may differ.
_LEVELS, _TOLERATED = np.array([0.3, 0.1, 0.025]), 2.5


def _places(ordered_weights: Floats) -> Floats:
    """The chance that a new row lies below each of the ordered rows."""
    mean = ordered_weights.mean()
    return np.asarray((ordered_weights.cumsum() - ordered_weights / 2 + mean / 2) / (ordered_weights.sum() + mean))


def _quantiles(values: Floats, weights: Floats, above: Floats) -> Floats:
    """Those that a new row exceeds with these chances."""
    order = np.argsort(values)
    return np.asarray(np.interp(1 - above, _places(weights[order]), values[order]))


def _logs(values: Floats) -> Floats:
    return np.asarray(np.log(np.maximum(values, max(1e-6 * float(values.mean()), 1e-300))))


def has_few_levels(values: Floats) -> bool:
    return bool(np.count_nonzero(np.diff(_logs(np.sort(values))) <= _TIED) > 0.3 * (len(values) - 1))


def is_usual(values: Floats, weights: Floats) -> Array:
    """Gross outliers must not set the limits. The fence is so far out that t with 3 degrees of freedom stays within."""
    middle, high = _quantiles(values, weights, np.array([0.5, 0.1]))
    if middle <= 0 or has_few_levels(values):
        return values < np.inf
    return np.asarray(values <= high * (high / middle) ** 3)


def pooled_median(values: Floats) -> float:
    """The mean of the middle few."""
    n_outside = max(0, (len(values) - _POOLED) // 2)
    return float(f"{np.sort(values)[n_outside : len(values) - n_outside].mean():.{_DECIMALS}e}")


def _running_means(logs: Floats) -> Floats:
    """For each of the ordered rows, the mean of the few around it."""
    count = min(_POOLED, len(logs))
    means = np.convolve(logs, np.full(count, 1 / count), "valid")
    return means.take(np.arange(len(logs)) - count // 2, mode="clip")


def _bounds_of_limits(logs: Floats, weights: Floats) -> Floats:
    """For each level in turn the least, and then for each the largest, limit that about that share of rows exceeds."""
    errors = _TOLERATED * np.sqrt(_LEVELS * (1 - _LEVELS) * (weights @ weights)) / weights.sum()
    at_or_above = weights[::-1].cumsum() / weights.sum()
    ranks = np.searchsorted(at_or_above, np.concatenate([_LEVELS + errors, _LEVELS - errors]))
    return _running_means(logs)[::-1].take(ranks, mode="clip")


def _knots_of_quantiles(logs: Floats, weights: Floats) -> tuple[Floats, Floats]:
    chances = 0.99 * (min(0.2, _LEAST_IN_TAIL / len(logs)) / 0.99) ** (np.arange(_N_KNOTS) / (_N_KNOTS - 1))
    return np.interp(1 - chances, _places(weights), _running_means(logs)), chances


def _knots_of_levels(logs: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """A level's chance is that of all the rows at it or above. Levels that few rows share are pooled."""
    firsts = np.flatnonzero(np.diff(logs, prepend=-np.inf) > _TIED)
    sizes = np.diff(firsts, append=len(logs))
    rare = logs[np.repeat(sizes < _POOLED, sizes)]
    pooled = rare[len(rare) % (2 * _POOLED) :].reshape(-1, 2 * _POOLED).mean(axis=1)
    levels = np.sort(np.r_[logs[firsts[sizes >= _POOLED]], pooled])
    at_or_above = weights[::-1].cumsum()[::-1] / weights.sum()
    return levels + 1e-3, np.minimum(at_or_above[np.searchsorted(logs, levels - _TIED)], 1)


class Empirical(NamedTuple):
    """Log-linear between its knots, and beyond them a power law with Hill's exponent."""

    logs: Floats  # of the statistic, ascending
    chances: Floats  # that a row exceeds each
    slope: float  # of the logarithm beyond the last knot, against −ln(chance)
    has_few_levels: bool
    bounds: Floats  # the logarithms between which a theory's limits at `_LEVELS` agree with the rows

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Empirical":
        order, is_tied = np.argsort(values), has_few_levels(values)
        logs = _logs(values[order])
        top = logs[-max(20, len(values) // 20) :]
        slope = max(float((top[1:] - top[0]).mean()), 0.2 if is_tied else 1e-3)
        knots, chances = (_knots_of_levels if is_tied else _knots_of_quantiles)(logs, weights[order])
        bounds = np.zeros(2 * len(_LEVELS)) if is_tied else _bounds_of_limits(logs, weights[order])
        return cls(knots.round(_DECIMALS), chances, round(slope, _DECIMALS), is_tied, bounds.round(_DECIMALS))

    def times(self, factor: float) -> "Empirical":
        return self._replace(logs=self.logs + np.log(factor), bounds=self.bounds + np.log(factor))

    def bears_out(self, limit: Callable[[float], float]) -> bool:
        """Whether a theory's limits are exceeded by about as many rows as it says."""
        limits, (least, largest) = np.array(list(map(limit, _LEVELS))), np.exp(self.bounds).reshape(2, -1)
        return not self.has_few_levels and bool(((least <= limits) & (limits < largest)).all())

    def _line(self) -> tuple[Floats, Floats]:
        """The logarithms, strictly ascending, and −ln(chance) at each."""
        logs, surprises = self.logs + 1e-9 * np.arange(len(self.logs)), -np.log(self.chances)
        return (
            np.concatenate([[logs[0] - 30], logs, [logs[-1] + 700 * self.slope]]),
            np.concatenate([[0], surprises, [surprises[-1] + 700]]),
        )

    def p_value(self, statistic: Floats) -> Floats:
        logs, surprises = self._line()
        return np.asarray(np.exp(-np.interp(np.log(np.maximum(statistic, 1e-300)), logs, surprises)))

    def limit(self, alpha: float) -> float:
        logs, surprises = self._line()
        return float(np.exp(np.interp(-np.log(alpha), surprises, logs)))


class Observed(NamedTuple):
    """T² and Q over some rows."""

    t2: Empirical
    q: Empirical
    #: The p-value that the smaller of a row's two is under, for `_COMPARED_SHARE` of the rows.
    joint_level: float
    #: Of the rows, those that lay too far out to count.
    far_share: float

    @classmethod
    def of(cls, t2: Floats, q: Floats, weights: Floats, far_share: float = 0.0) -> "Observed":
        of_t2, of_q = Empirical.of(t2, weights), Empirical.of(q, weights)
        smaller = np.minimum(of_t2.p_value(t2), of_q.p_value(q))
        (level,) = _quantiles(smaller, weights, np.array([1 - _COMPARED_SHARE]))
        level = float(np.clip(level.round(3), 1e-3, 0.5))
        return cls(of_t2, of_q, level, far_share)

    @classmethod
    def of_usual(cls, t2: Floats, q: Floats, weights: Floats) -> "Observed":
        usual = is_usual(t2, weights) & is_usual(q, weights)
        if np.count_nonzero(usual) < 2 * _LEAST_IN_TAIL:  # a few rows hold nearly all the weight
            usual[:] = True
        return cls.of(t2[usual], q[usual], weights[usual], float(weights[~usual].sum() / weights.sum()))

    @property
    def n_tests(self) -> float:
        """How many independent tests the two amount to. Heavy tails raise both at once."""
        return float(np.log1p(-_COMPARED_SHARE) / np.log1p(-self.joint_level))
