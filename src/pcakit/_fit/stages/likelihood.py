"""Means and covariances by maximum likelihood, where the rows that lack a variable are unlike those that have it.

A series that begins late has only the mean and the variance of its own years. Its regression on the other variables
tells what they would have been over all the rows. EM finds that from the sums of each pattern of gaps (Little and
Rubin, Statistical Analysis with Missing Data, chapter 11).
"""

from typing import NamedTuple

import numpy as np

from pcakit._base import ROWS, Array, Floats
from pcakit._blocks import Block, CellBlock
from pcakit._operator import Reader
from pcakit._prepare import Moments

_SAMPLED_ROWS = 1000
#: Two groups of rows are compared if each has so many, and are unlike from so many standard errors.
_MIN_GROUP = 15
_UNLIKE = 5
#: Every two variables must share so many rows for each variable, or the regressions would be mostly noise.
_ROWS_TO_A_VARIABLE = 5
#: The multiplications that one round may take, and all the rounds.
_ROUND_WORK = 1e7
_WORK = 1.5e9
#: The most sums that are held, over all the patterns.
_HELD_SUMS = 1e6
_MAX_ROUNDS = 3000
#: The rounds end when no standardised moment moves by more than this.
_SETTLED = 1e-8
#: Keeps collinear variables invertible, in units of a variance.
_RIDGE = 1e-10
#: Sums of (1, z)ᵀ(1, z) by the bytes of their pattern of gaps. z is standardised, and 0 in the gaps.
_Sums = dict[bytes, Floats]


class Likeliest(NamedTuple):
    #: The moments with the estimated means and variances.
    moments: Moments
    correlations: Floats
    #: The share of the weight that has both of two variables.
    pair_shares: Floats


def by_likelihood(moments: Moments, reader: Reader) -> Likeliest | None:
    """The estimate, from one more pass of a reader that leaves the gaps in.

    None if the gaps seem to be at random, or if they have too many patterns or leave too few rows for it.
    """
    spread, survey = moments.spread, moments.survey
    d = len(spread.mean)
    has_enough_rows = spread.weight.min() / survey.weight * survey.n_counted >= _ROWS_TO_A_VARIABLE * d
    if not (has_enough_rows and (spread.squares > 0).all()):
        return None
    deviation = np.sqrt(spread.squares / spread.weight)
    sample = reader.source.sample(_SAMPLED_ROWS)
    if not isinstance(sample, CellBlock):
        return None
    rows = (reader.clean(sample).toarray() - spread.mean) / deviation
    if sample.weights is not None:
        rows = rows[sample.weights > 0]
    max_patterns = int(min(_ROUND_WORK / np.count_nonzero(spread.gaps), _HELD_SUMS) / d**2)
    if not _gaps_are_telling(rows) or len(np.unique(np.isnan(rows), axis=0)) > max_patterns:
        return None

    sums = _pattern_sums(reader, spread.mean, deviation, max_patterns)
    if len(sums) > max_patterns:
        return None
    patterns = sorted(sums)
    is_gap = np.array([np.frombuffer(pattern, bool) for pattern in patterns])
    products = np.array([sums[pattern] for pattern in patterns])
    products /= products[:, 0, 0].sum()
    pair_shares = ~is_gap.T * products[:, 0, 0] @ ~is_gap
    if pair_shares.min() * survey.n_counted < _ROWS_TO_A_VARIABLE * d or not _all_vary_together(is_gap, products):
        return None

    mean, covariance = _by_em(is_gap, products)
    variance = covariance.diagonal() * deviation**2 * survey.weight / moments.divisor
    is_gappy = is_gap.any(axis=0)
    estimated = spread._replace(
        offset=spread.offset + np.where(is_gappy, mean * deviation, 0),
        squares=np.where(is_gappy, variance * (spread.weight - moments.ddof), spread.squares),
    )
    roots = np.sqrt(covariance.diagonal())
    return Likeliest(moments._replace(spread=estimated), covariance / roots / roots[:, None], pair_shares)


def _gaps_are_telling(rows: Floats) -> bool:
    """Whether the rows that lack some variable differ from those that have it, in another's mean or in its spread."""
    is_gap = np.isnan(rows)
    lacks = is_gap[:, is_gap.any(axis=0)].T.astype(float)
    is_present = (~is_gap).astype(float)
    centred = np.nan_to_num(rows)
    for values in centred, np.abs(centred):
        # Welch's test, for each variable with gaps and each other variable.
        lacking, having = _Group.of(lacks, is_present, values), _Group.of(1 - lacks, is_present, values)
        # A small group of skewed values may show no spread at all, so its error is at least that of a usual one.
        usual = values.var(axis=0) * (1 / lacking.size + 1 / having.size)
        squared_error = np.maximum(lacking.squared_error + having.squared_error, usual)
        are_unlike = (lacking.mean - having.mean) ** 2 > _UNLIKE**2 * squared_error
        if (are_unlike & (np.minimum(lacking.size, having.size) >= _MIN_GROUP)).any():
            return True
    return False


class _Group(NamedTuple):
    """For each group of rows and each variable: how many values it has, their mean, and that mean's squared error."""

    size: Floats
    mean: Floats
    squared_error: Floats

    @classmethod
    def of(cls, members: Floats, is_present: Floats, values: Floats) -> "_Group":
        count = np.maximum(members @ is_present, 2)  # smaller groups are never compared
        mean = members @ values / count
        return cls(count, mean, (members @ values**2 / count - mean**2) / (count - 1))


def _pattern_sums(reader: Reader, mean: Floats, deviation: Floats, max_patterns: int) -> _Sums:
    """The sums for each pattern. They stop growing once the patterns are too many."""

    def add_to(sums: _Sums, pattern: bytes, products: Floats) -> None:
        if pattern in sums or len(sums) <= max_patterns:
            sums[pattern] = sums.get(pattern, 0) + products

    def add_block(sums: _Sums, block: Block) -> None:
        z = (block.toarray() - mean) / deviation
        weights = np.ones(len(z)) if block.weights is None else block.weights
        z, weights = z[weights > 0], weights[weights > 0]
        is_gap = np.ascontiguousarray(np.isnan(z))
        rows = np.column_stack([np.ones(len(z)), np.where(is_gap, 0, z)]) * np.sqrt(weights)[:, None]
        patterns, numbers = np.unique(is_gap.view(f"V{len(mean)}")[:, 0], return_inverse=True)
        groups = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
        for pattern, group in zip(patterns, groups, strict=False):
            add_to(sums, pattern.tobytes(), rows[group].T @ rows[group])

    def merge(sums: _Sums, others: _Sums) -> None:
        for pattern, products in others.items():
            add_to(sums, pattern, products)

    return reader.fold(ROWS, dict, add_block, merge)


def _all_vary_together(is_gap: Array, products: Floats) -> bool:
    """Whether every variable varies among the rows that have any other. If not, a regression on it is unknown."""
    has = (~is_gap).astype(float)
    weight = has.T * products[:, 0, 0] @ has
    means = has.T @ products[:, 0, 1:] / weight
    squares = has.T @ np.diagonal(products, axis1=1, axis2=2)[:, 1:] / weight
    return bool((squares - means**2 > _RIDGE).all())


def _by_em(is_gap: Array, products: Floats) -> tuple[Floats, Floats]:
    """The mean and the covariance matrix of z."""
    n_patterns, d = is_gap.shape
    # M = E[(1, z)ᵀ(1, z)] holds both. With K = M⁻¹, a row's gaps g have the covariance K[g, g]⁻¹, and the expectation
    # −K[g, g]⁻¹ K[g, :] (1, z). Only the variables that have any gaps take part in that.
    gappy = 1 + np.flatnonzero(is_gap.any(axis=0))
    lacks = is_gap[:, gappy - 1]
    lacks_both = lacks[:, :, None] & lacks[:, None, :]
    weights = products[:, 0, 0, None, None]
    observed = products.sum(axis=0)
    identity = np.eye(d + 1)

    def improved(moments: Floats) -> Floats:
        precision = np.linalg.inv(moments + _RIDGE * identity)[gappy]
        uncertainty = np.linalg.inv(np.where(lacks_both, precision[:, gappy], np.eye(len(gappy)))) * lacks_both
        regression = -uncertainty @ precision
        with_observed = regression @ products
        added = np.zeros_like(moments)
        added[gappy] = with_observed.sum(axis=0)
        added[np.ix_(gappy, gappy)] += (with_observed @ regression.mT + weights * uncertainty).sum(axis=0) / 2
        return np.asarray(observed + added + added.T)

    moments = identity
    for _ in range(min(_MAX_ROUNDS, int(_WORK / (n_patterns * len(gappy) * d**2))) // 3):
        # EM creeps where much is missing, so two rounds are extrapolated (Varadhan and Roland's SQUAREM, 2008).
        once = improved(moments)
        twice = improved(once)
        step, bend = once - moments, twice - 2 * once + moments
        if np.abs(step).max() < _SETTLED or not bend.any():
            moments = twice
            break
        reach = max(1.0, float(np.linalg.norm(step) / np.linalg.norm(bend)))
        leap = moments + 2 * reach * step + reach**2 * bend
        while reach > 1.1 and np.linalg.eigvalsh(leap)[0] < np.linalg.eigvalsh(twice)[0] / 2:
            reach = (1 + reach) / 2
            leap = moments + 2 * reach * step + reach**2 * bend
        moments = improved(leap if reach > 1.1 else twice)
    mean = moments[0, 1:]
    return mean, moments[1:, 1:] - np.outer(mean, mean)
