"""What rounding the cells does to the eigenpairs of their Gram matrix, and whether to try it.

With independent errors E of variance w at each place, the matrix is off by YᵀE + EᵀY. A vector v then gains a
residual whose covariance is ‖Yv‖² diag(w) + (v²·w) YᵀY, and which is close to Gaussian.
"""

from typing import NamedTuple

import numpy as np

from pcakit._base import Floats
from pcakit._operator import STRIP_ROUNDOFF, Gram
from pcakit._solvers.tail import BLURRED_SHARE

#: The standard deviations that a bound lies beyond the typical length.
#: Every variance here is itself too large by half, on average.
_DEVIATIONS = 3.0
#: A cell's variance over its place's squares in a strip, where the unit is 1/46300 of the strip's length.
_NOISE_SHARE = 1 / 46300**2 / 4
#: The kernel's strip, allowing for some that are larger than the rest.
_STRIP_LINES = 1.3 * 512
#: How much the largest square may grow with four times the lines. It is 1.45 for Gaussian cells, and 2.5 for t₃.
_LIGHT_TAILS = 1.7


def _bound(trace: Floats, largest: Floats) -> Floats:
    """A bound on the length of a Gaussian vector, from its covariance's trace and largest eigenvalue."""
    return np.asarray(np.sqrt(trace) + _DEVIATIONS * np.sqrt(largest))


def noise_residuals(gram: Gram, values: Floats, vectors: Floats, carried: bool = False) -> Floats:
    """Bounds on the residuals that rounding gives these eigenvectors u; or if `carried`, gives Aᵀu / √λ, for AAᵀ."""
    assert gram.noise is not None
    noise, left, right = gram.noise
    total = float(gram.magnitude.sum())
    # The corrections leftᵀ right came after the rounding, so ‖Yv‖² and the top of YᵀY may exceed the matrix's own.
    squares = values + np.maximum(-np.einsum("ij,ij->j", left @ vectors.T, right @ vectors.T), 0)
    top = float(values[0]) + max(0.0, total - float(gram.matrix.trace()))
    noise_along = np.square(vectors) @ noise
    largest = squares * noise.max() + noise_along * top
    if not carried:
        return _bound(squares * noise.sum() + noise_along * total, largest)
    squared_norm = np.vdot(gram.matrix, gram.matrix) + top**2 - values[0] ** 2
    trace = squares * (noise @ gram.magnitude) + noise_along * squared_norm
    return _bound(trace, largest * top) / np.sqrt(np.maximum(values, 1e-300))


def sample_size(k: int) -> int:
    """The lines that a forecast for k components needs."""
    return 3 * max(64, k + k // 2)


class _Forecast(NamedTuple):
    """What a sample of lines foretells of the first k components."""

    directions: Floats  # near the k-th component
    first: float  # the variance of the first
    last: float  # and of the k-th
    rest: float  # all the variance that follows it


def _forecast(sample: Floats, k: int) -> _Forecast:
    held_out = sample[::3]
    lines = np.delete(sample, np.s_[::3], axis=0)
    is_tall = len(lines) > lines.shape[1]
    sizes, vectors = np.linalg.eigh(lines.T @ lines if is_tall else lines @ lines.T)
    if not sizes[-k] > 1e-9 * sizes[-1] > 0:
        return _Forecast(directions=sample[:1], first=1, last=0, rest=0)
    # A sample's own eigenvalues are too large. Other lines' variance along its directions is not.
    directions = vectors[:, -k:].T if is_tall else (vectors[:, -k:] / np.sqrt(sizes[-k:])).T @ lines
    along = np.square(held_out @ directions.T).mean(axis=0)
    rest = np.square(held_out).sum(axis=1).mean() - along.sum()
    last = along.min() if k <= 8 else along[:8].mean()
    return _Forecast(directions=directions[:8], first=along[-1], last=last, rest=rest)


def float32_promises_enough(sample: Floats, n_lines: int, k: int, tol: float) -> bool:
    """Whether float32 sums of float64 cells should meet `tol`, by a few prepared lines. A mistake costs only time."""
    directions, first, last, rest = _forecast(sample, k)
    variance = np.square(sample).mean(axis=0)
    # The largest error that is measured on the diagonal is about twice the typical one, and the two are added.
    rounding = 3 * STRIP_ROUNDOFF / np.sqrt(max(1, n_lines / 256))
    scattered = np.sqrt(variance.sum() * (np.square(directions) @ variance).mean())
    has_tail = k == len(variance) or rest >= 2 * BLURRED_SHARE * variance.sum()
    return bool(has_tail and rounding * (first + scattered) <= 0.7 * tol * last)


def int16_promises_enough(sample: Floats, n_lines: int, k: int, tol: float) -> bool:
    """Whether 16-bit sums of float32 cells should meet `tol`, by a few prepared lines. A mistake costs only time."""
    directions, first, last, _ = _forecast(sample, k)
    squares = np.square(sample)
    variance = squares.mean(axis=0)
    # The strip with the largest cell sets the noise, and heavy tails put that far beyond any sample.
    of_quarter = np.mean([squares[start::4].max(axis=0).sum() for start in range(4)])
    if squares.max(axis=0).sum() > _LIGHT_TAILS * of_quarter:
        return False
    noise = _NOISE_SHARE * _STRIP_LINES * variance / n_lines
    noise_along = (np.square(directions) @ noise).mean()
    error = _bound(last * noise.sum() + noise_along * variance.sum(), last * noise.max() + noise_along * first)
    return bool(0 < error <= tol * last)
