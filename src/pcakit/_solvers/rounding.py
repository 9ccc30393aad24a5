"""What rounding the cells to 16 bits does to the eigenpairs of their Gram matrix, and whether to try it.

With independent errors E of variance w at each place, the matrix is off by YᵀE + EᵀY. A vector v then gains a
residual whose covariance is ‖Yv‖² diag(w) + (v²·w) YᵀY, and which is close to Gaussian.
"""

import numpy as np

from pcakit._base import Floats
from pcakit._operator import Gram

#: Beyond the typical length. Every variance here is itself too large by half, on average.
_DEVIATIONS = 3.0
#: A cell's variance over its place's squares in a strip, where the unit is 1/46300 of the strip's length.
_NOISE_SHARE = 1 / 46300**2 / 4
#: The kernel's strip, allowing for some that are larger than the rest.
_STRIP_LINES = 1.3 * 512
#: How much the largest square may grow with four times the lines. It is 1.45 for Gaussian cells, and 2.5 for t₃.
_LIGHT_TAILS = 1.7


def _bound(trace: Floats, largest: Floats) -> Floats:
    """On the length of a Gaussian vector, from its covariance's trace and largest eigenvalue."""
    return np.asarray(np.sqrt(trace) + _DEVIATIONS * np.sqrt(largest))


def noise_residuals(gram: Gram, values: Floats, vectors: Floats, carried: bool = False) -> Floats:
    """Of these eigenvectors u; or if `carried`, of Aᵀu / √λ, where the matrix is AAᵀ."""
    assert gram.noise is not None
    (noise, left, right), spread = gram.noise, float(gram.magnitude.sum())
    squares = values + np.maximum(-np.einsum("ij,ij->j", left @ vectors.T, right @ vectors.T), 0)
    own, top = np.square(vectors) @ noise, float(values[0]) + max(0.0, spread - float(gram.matrix.trace()))
    if not carried:
        return _bound(squares * noise.sum() + own * spread, squares * noise.max() + own * top)
    trace = squares * (noise @ gram.magnitude) + own * (np.vdot(gram.matrix, gram.matrix) + top**2 - values[0] ** 2)
    return _bound(trace, (squares * noise.max() + own * top) * top) / np.sqrt(np.maximum(values, 1e-300))


def sample_size(k: int) -> int:
    return 3 * max(64, k + k // 2)


def promises_enough(sample: Floats, n_lines: int, k: int, tol: float) -> bool:
    """Judged by a few prepared lines. A wrong verdict costs only time."""
    held_out, lines = sample[::3], np.delete(sample, np.s_[::3], axis=0)
    sizes, mixtures = np.linalg.eigh(lines @ lines.T)
    if not sizes[-k] > 1e-9 * sizes[-1] > 0:
        return False
    # A sample's own eigenvalues are too large. Other lines' variance along its directions is not.
    picked = np.r_[-1, -k : min(-k + 8, 0)]
    directions = (mixtures[:, picked] / np.sqrt(sizes[picked])).T @ lines
    squares, along = np.square(sample), np.square(held_out @ directions.T).mean(axis=0)
    variance, last = squares.mean(axis=0), along[1:].min() if k <= 8 else along[1:].mean()
    # The strip with the largest cell sets the noise, and heavy tails put that far beyond any sample.
    of_quarter = np.mean([squares[first::4].max(axis=0).sum() for first in range(4)])
    if squares.max(axis=0).sum() > _LIGHT_TAILS * of_quarter:
        return False
    noise = _NOISE_SHARE * _STRIP_LINES * variance / n_lines
    own = (np.square(directions[1:]) @ noise).mean()
    error = _bound(last * noise.sum() + own * variance.sum(), last * noise.max() + own * along[0])
    return bool(error <= tol * last)
