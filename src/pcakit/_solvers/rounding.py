"""What rounding the cells does to the eigenpairs of their Gram matrix, and whether to try it.

With independent errors E of variance w at each place, the matrix is off by YᵀE + EᵀY. A vector v then gains a
residual whose covariance is ‖Yv‖² diag(w) + (v²·w) YᵀY, and which is close to Gaussian.
"""

from typing import Any, NamedTuple

import numpy as np

from pcakit._base import Floats, Workers
from pcakit._base.sharing import product
from pcakit._operator import STRIP_ROUNDOFF, Gram
from pcakit._operator.gram import CellNoise
from pcakit._solvers.goal import Count, Goal, Solution
from pcakit._solvers.tail import BLURRED_SHARE, Census
from pcakit._solvers.tridiagonal import eigensystem

#: The standard deviations that a bound lies beyond the typical length.
#: Every variance here is itself too large by half, on average.
_DEVIATIONS = 3.0
#: A cell's variance over its place's squares in a strip, where the unit is 1/46300 of the strip's length.
_NOISE_SHARE = 1 / 46300**2 / 4
#: The kernel's strip, allowing for some that are larger than the rest.
_STRIP_LINES = 1.3 * 512
#: How much the largest square may grow with four times the lines. It is 1.45 for Gaussian cells, and 2.5 for t₃.
_LIGHT_TAILS = 1.7
#: Eigenvalues within this share of one another are close.
_CLOSE = 0.003
#: The share of all the eigenvalues that a forecast takes to be close to the last one kept.
_CLOSE_SHARE = 0.01


def _bound(trace: Floats, largest: Floats) -> Floats:
    """A bound on the length of a Gaussian vector, from its covariance's trace and largest eigenvalue."""
    return np.asarray(np.sqrt(trace) + _DEVIATIONS * np.sqrt(largest))


def _summed_squares(noise: CellNoise, values: Floats, vectors: Floats) -> Floats:
    """‖Yv‖² for each eigenvector. The corrections leftᵀ right came after the rounding, so it may exceed λ."""
    corrections = np.einsum("ij,ij->j", noise.left @ vectors.T, noise.right @ vectors.T)
    return np.asarray(values + np.maximum(-corrections, 0))


def noise_residuals(gram: Gram, values: Floats, vectors: Floats, carried: bool = False) -> Floats:
    """Bounds on the residuals that rounding gives these eigenvectors u; or if `carried`, gives Aᵀu / √λ, for AAᵀ."""
    assert gram.noise is not None
    noise = gram.noise.variance
    total = float(gram.magnitude.sum())
    squares = _summed_squares(gram.noise, values, vectors)
    # The top of YᵀY too may exceed the matrix's own.
    top = float(values[0]) + max(0.0, total - float(gram.matrix.trace()))
    noise_along = np.square(vectors) @ noise
    largest = squares * noise.max() + noise_along * top
    if not carried:
        return _bound(squares * noise.sum() + noise_along * total, largest)
    squared_norm = np.vdot(gram.matrix, gram.matrix) + top**2 - values[0] ** 2
    trace = squares * (noise @ gram.magnitude) + noise_along * squared_norm
    return _bound(trace, largest * top) / np.sqrt(np.maximum(values, 1e-300))


def noise_value_errors(gram: Gram, pairs: Solution) -> Floats:
    """Bounds on what rounding does to these eigenvalues. One is infinite where it cannot improve on the residual."""
    assert gram.noise is not None
    noise = gram.noise.variance
    values, vectors = pairs.values, pairs.vectors
    squares = _summed_squares(gram.noise, values, vectors)
    errors = _value_error(squares, noise, np.square(vectors) @ noise, _count_close(pairs))
    return np.where(errors < _CLOSE / 10 * values, errors, np.inf)


def float32_value_errors(gram: Gram, pairs: Solution, residuals: Floats) -> Floats:
    """Bounds on what float32 sums do to these eigenvalues, given the residuals that their scattered errors make.

    The argument is that of `_value_error`. These errors are less surely independent, so its gain is limited.
    """
    entry = gram.rounding * np.sqrt((np.square(pairs.vectors) @ gram.magnitude) * gram.magnitude.max())
    from_close = entry * (2 * np.sqrt(_count_close(pairs)) + _DEVIATIONS)
    from_far = 2 * residuals**2 / (_CLOSE * pairs.values + 1e-300)
    return np.asarray(np.clip(from_close + from_far, residuals / 4, 2 * residuals))


def _count_close(pairs: Solution) -> Floats:
    """How many eigenvalues lie close to each of those kept. It errs high."""
    values, tail = pairs.values, pairs.tail
    census = pairs.census
    if census is None:
        counts = np.concatenate([np.ones(len(values)), tail.variance / tail.values])
        census = Census(np.concatenate([values, tail.values]), counts, blur=1)
    n_above = np.concatenate([[0], census.counts.cumsum()])
    first = np.searchsorted(-census.values, -values * (1 + _CLOSE))
    end = np.searchsorted(-census.values, -values * (1 - 2 * _CLOSE)) + census.blur
    return np.asarray(n_above[np.minimum(end, len(census.values))] - n_above[np.maximum(first - 1, 0)])


def _value_error(value: Any, noise: Floats, noise_along: Any, n_close: Any) -> Any:
    """A bound on an eigenvalue's error, which is far below its residual since that is spread over all directions.

    Among m close eigenvalues the errors make a random symmetric matrix, whose norm is about 2 √m times an entry.
    Any other eigenvalue moves this one by the square of their entry over their gap.
    """
    from_close = np.sqrt(2 * value * noise.max()) * (2 * np.sqrt(n_close) + _DEVIATIONS)
    from_far = 2 * (noise.sum() + len(noise) * noise_along) / _CLOSE
    return from_close + from_far


def sample_size(k: int) -> int:
    """The lines that a forecast for k components needs."""
    return 3 * max(64, k + k // 2)


class _Forecast(NamedTuple):
    """What a sample of lines foretells of the first k components."""

    directions: Floats  # near the k-th component
    first: float  # the variance of the first
    last: float  # and of the k-th
    rest: float  # all the variance that follows it


def _forecast(sample: Floats, k: int, workers: Workers) -> _Forecast:
    held_out = sample[::3]
    lines = np.delete(sample, np.s_[::3], axis=0)
    is_tall = len(lines) > lines.shape[1]
    gram = product(lines.T, lines, workers) if is_tall else product(lines, lines.T, workers)
    system = eigensystem(gram.astype(float), Count(k), workers, single=sample.dtype == np.float32)
    sizes = system.values[:k]
    if not sizes[-1] > 1e-9 * sizes[0] > 0:
        return _Forecast(directions=sample[:1], first=1, last=0, rest=0)
    # A sample's own eigenvalues are too large. Other lines' variance along its directions is not.
    directions = system.vectors(workers)
    if not is_tall:
        directions = product((directions / np.sqrt(sizes[:, None])).astype(lines.dtype), lines, workers)
    along = np.square(product(held_out, directions.T, workers)).mean(axis=0)
    rest = np.vecdot(held_out, held_out).mean() - along.sum()
    last = along.min() if k <= 8 else along[-8:].mean()
    return _Forecast(directions=directions[-8:], first=float(along[0]), last=float(last), rest=float(rest))


def float32_promises_enough(sample: Floats, n_lines: int, goal: Goal, workers: Workers) -> bool:
    """Whether float32 sums of float64 cells should meet the goal, by a few prepared lines. A mistake costs time."""
    k = goal.count.max_count
    directions, first, last, rest = _forecast(sample, k, workers)
    variance = np.square(sample).mean(axis=0)
    # The largest error that is measured on the diagonal is about twice the typical one, and the two are added.
    rounding = 3 * STRIP_ROUNDOFF / np.sqrt(max(1, n_lines / 256))
    scattered = np.sqrt(variance.sum() * (np.square(directions) @ variance).mean())
    has_tail = k == len(variance) or rest >= 2 * BLURRED_SHARE * variance.sum()
    return bool(has_tail and rounding * (first + scattered) <= 0.7 * goal.tol * last)


def int16_promises_enough(sample: Floats, n_lines: int, goal: Goal, workers: Workers) -> bool:
    """Whether 16-bit sums of float32 cells should meet the goal, by a few prepared lines. A mistake costs time."""
    sample = sample.astype(np.float32, copy=False)  # which resolves any variance that 16 bits can
    squares = np.square(sample)
    variance = squares.mean(axis=0).astype(float)
    # The strip with the largest cell sets the noise, and heavy tails put that far beyond any sample.
    of_quarters = np.array([squares[start::4].max(axis=0) for start in range(4)])
    if of_quarters.max(axis=0).sum() > _LIGHT_TAILS * of_quarters.sum() / 4:
        return False
    directions, first, last, _ = _forecast(sample, goal.count.max_count, workers)
    noise = _NOISE_SHARE * _STRIP_LINES * variance / n_lines
    noise_along = (np.square(directions) @ noise).mean()
    error = _bound(last * noise.sum() + noise_along * variance.sum(), last * noise.max() + noise_along * first)
    value_error = min(2 * error, _value_error(last, noise, noise_along, _CLOSE_SHARE * len(noise)))
    return bool(0 < error <= goal.tol * max(last, goal.floor * first) and value_error <= goal.tol * last)
