"""The distribution of T² or Q from actual rows, for data that the theory does not fit.

A model file keeps these curves. So every knot is a rounded mean over several rows, and never one row's own value.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats

_N_KNOTS = 24
#: The rows that lie beyond the last knot.
_MIN_IN_TAIL = 10
#: Logarithms that differ by no more than this are one level.
_TIED = 1e-6
#: The fewest rows behind a knot.
_N_POOLED = 5
#: The decimals that a knot's logarithm keeps.
_DECIMALS = 4
#: The share of the rows at which the two tests are compared with one.
_COMPARED_SHARE = 0.07
#: The shares of the rows at which theory and sample are compared.
_ALPHAS = np.array([0.3, 0.1, 0.025])
#: The standard errors by which they may differ there.
_TOLERATED_ERRORS = 2.5
#: Each of those shares has a lower and an upper bound on its limit.
N_BOUNDS = 2 * len(_ALPHAS)


def _chances_below(ordered_weights: Floats) -> Floats:
    """The chance that a new row lies below each of the ordered rows."""
    mean = ordered_weights.mean()
    return np.asarray((ordered_weights.cumsum() - ordered_weights / 2 + mean / 2) / (ordered_weights.sum() + mean))


def _quantiles(values: Floats, weights: Floats, chances_above: Floats) -> Floats:
    """The values that a new row exceeds with these chances."""
    order = np.argsort(values)
    return np.asarray(np.interp(1 - chances_above, _chances_below(weights[order]), values[order]))


def _logs(values: Floats) -> Floats:
    """The logarithms, with values near 0 raised to a millionth of the mean."""
    floor = max(1e-6 * float(values.mean()), 1e-300)
    return np.asarray(np.log(np.maximum(values, floor)))


def has_few_levels(values: Floats) -> bool:
    """Whether so many of the values are tied that they are better taken as levels than as a smooth curve."""
    n_ties = np.count_nonzero(np.diff(_logs(np.sort(values))) <= _TIED)
    return bool(n_ties > 0.3 * (len(values) - 1))


def _are_usual(values: Floats, weights: Floats) -> Array:
    """Marks the values that are not gross outliers, which must not set the limits.

    The fence is so far out that t with 3 degrees of freedom stays within.
    """
    middle, high = _quantiles(values, weights, np.array([0.5, 0.1]))
    if middle <= 0 or has_few_levels(values):
        return values < np.inf
    return np.asarray(values <= high * (high / middle) ** 3)


def pooled_median(values: Floats) -> float:
    """The rounded mean of the middle few values, which gives no single row away."""
    n_outside = max(0, (len(values) - _N_POOLED) // 2)
    middle = np.sort(values)[n_outside : len(values) - n_outside]
    return float(f"{middle.mean():.{_DECIMALS}e}")


def _running_means(logs: Floats) -> Floats:
    """For each of the ordered rows, the mean of the few around it."""
    window = min(_N_POOLED, len(logs))
    means = np.convolve(logs, np.full(window, 1 / window), "valid")
    return means.take(np.arange(len(logs)) - window // 2, mode="clip")


def _bounds_of_limits(logs: Floats, weights: Floats) -> Floats:
    """The least limit that about each share `_ALPHAS` of the ordered rows exceeds, and then the largest for each."""
    errors = _TOLERATED_ERRORS * np.sqrt(_ALPHAS * (1 - _ALPHAS) * (weights @ weights)) / weights.sum()
    at_or_above = weights[::-1].cumsum() / weights.sum()
    ranks = np.searchsorted(at_or_above, np.concatenate([_ALPHAS + errors, _ALPHAS - errors]))
    return _running_means(logs)[::-1].take(ranks, mode="clip")


def _knots_of_quantiles(logs: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The knots of ordered rows' smooth curve, and the chances of exceeding them, which fall geometrically."""
    last_chance = min(0.2, _MIN_IN_TAIL / len(logs))
    chances = 0.99 * (last_chance / 0.99) ** (np.arange(_N_KNOTS) / (_N_KNOTS - 1))
    return np.interp(1 - chances, _chances_below(weights), _running_means(logs)), chances


def _knots_of_levels(logs: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """A knot for each level of the ordered rows, and its chance, which is that of all the rows at it or above.

    Levels that few rows share are pooled.
    """
    starts = np.flatnonzero(np.diff(logs, prepend=-np.inf) > _TIED)
    sizes = np.diff(starts, append=len(logs))
    common = logs[starts[sizes >= _N_POOLED]]
    rare = logs[np.repeat(sizes < _N_POOLED, sizes)]
    pool_size = 2 * _N_POOLED
    pooled = rare[len(rare) % pool_size :].reshape(-1, pool_size).mean(axis=1)
    levels = np.sort(np.r_[common, pooled])

    at_or_above = weights[::-1].cumsum()[::-1] / weights.sum()
    chances = np.minimum(at_or_above[np.searchsorted(logs, levels - _TIED)], 1)
    return levels + 1e-3, chances


class Empirical(NamedTuple):
    """A statistic's distribution: log-linear between its knots, and beyond them a power law with Hill's exponent."""

    logs: Floats  # of the statistic, ascending
    chances: Floats  # that a row exceeds each
    slope: float  # of the logarithm beyond the last knot, against −ln(chance)
    has_few_levels: bool
    bounds: Floats  # the logarithms between which a theory's limits at `_ALPHAS` agree with the rows

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> "Empirical":
        order = np.argsort(values)
        logs = _logs(values[order])
        ordered_weights = weights[order]
        is_tied = has_few_levels(values)
        if is_tied:
            knots, chances = _knots_of_levels(logs, ordered_weights)
            bounds = np.zeros(N_BOUNDS)
        else:
            knots, chances = _knots_of_quantiles(logs, ordered_weights)
            bounds = _bounds_of_limits(logs, ordered_weights)

        top = logs[-max(20, len(values) // 20) :]
        min_slope = 0.2 if is_tied else 1e-3
        slope = max(float((top[1:] - top[0]).mean()), min_slope)
        return cls(
            logs=knots.round(_DECIMALS),
            chances=chances,
            slope=round(slope, _DECIMALS),
            has_few_levels=is_tied,
            bounds=bounds.round(_DECIMALS),
        )

    def times(self, factor: float) -> "Empirical":
        """The distribution of the statistic times this factor."""
        return self._replace(logs=self.logs + np.log(factor), bounds=self.bounds + np.log(factor))

    def bears_out(self, limit: Callable[[float], float]) -> bool:
        """Whether a theory's limits are exceeded by about as many rows as it says."""
        limits = np.array([limit(alpha) for alpha in _ALPHAS])
        least, largest = np.exp(self.bounds).reshape(2, -1)
        return not self.has_few_levels and bool(((least <= limits) & (limits < largest)).all())

    def _line(self) -> tuple[Floats, Floats]:
        """The knots' logarithms, strictly ascending, and −ln(chance) at each; with a point far beyond either end."""
        logs = self.logs + 1e-9 * np.arange(len(self.logs))
        surprises = -np.log(self.chances)
        return (
            np.concatenate([[logs[0] - 30], logs, [logs[-1] + 700 * self.slope]]),
            np.concatenate([[0], surprises, [surprises[-1] + 700]]),
        )

    def p_value(self, statistic: Floats) -> Floats:
        logs, surprises = self._line()
        return np.asarray(np.exp(-np.interp(np.log(np.maximum(statistic, 1e-300)), logs, surprises)))

    def limit(self, alpha: float) -> float:
        """The value that the share `alpha` of rows exceeds."""
        logs, surprises = self._line()
        return float(np.exp(np.interp(-np.log(alpha), surprises, logs)))


class Observed(NamedTuple):
    """The distributions of T² and Q over some rows."""

    t2: Empirical
    q: Empirical
    #: The p-value that the smaller of a row's two is under, for `_COMPARED_SHARE` of the rows.
    joint_level: float
    #: The share of the rows that lay too far out to count.
    far_share: float

    @classmethod
    def of(cls, t2: Floats, q: Floats, weights: Floats, far_share: float = 0.0) -> "Observed":
        t2_curve = Empirical.of(t2, weights)
        q_curve = Empirical.of(q, weights)
        smaller_p = np.minimum(t2_curve.p_value(t2), q_curve.p_value(q))
        (quantile,) = _quantiles(smaller_p, weights, np.array([1 - _COMPARED_SHARE]))
        joint_level = float(np.clip(quantile.round(3), 1e-3, 0.5))
        return cls(t2=t2_curve, q=q_curve, joint_level=joint_level, far_share=far_share)

    @classmethod
    def of_usual(cls, t2: Floats, q: Floats, weights: Floats) -> "Observed":
        """The distributions over the rows that are no gross outliers by either statistic."""
        is_usual = _are_usual(t2, weights) & _are_usual(q, weights)
        if np.count_nonzero(is_usual) < 2 * _MIN_IN_TAIL:  # a few rows hold nearly all the weight
            is_usual[:] = True
        far_share = float(weights[~is_usual].sum() / weights.sum())
        return cls.of(t2[is_usual], q[is_usual], weights[is_usual], far_share)

    @property
    def n_tests(self) -> float:
        """How many independent tests the two amount to. Heavy tails raise both at once."""
        return float(np.log1p(-_COMPARED_SHARE) / np.log1p(-self.joint_level))
