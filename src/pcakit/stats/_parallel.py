"""Parallel analysis: the eigenvalues that chance alone would give.

J. L. Horn, "A rationale and test for the number of factors in factor analysis", Psychometrika 30, 1965. For large data,
E. Dobriban and A. B. Owen, "Deterministic parallel analysis", Journal of the Royal Statistical Society B 81, 2019.
"""

import numpy as np
from scipy.optimize import minimize_scalar

from pcakit._base import Floats

_N_DRAWS = 100
_PERCENTILE = 95
#: The 95% point of Tracy and Widom's law.
_TRACY_WIDOM_POINT = 0.98
#: Noise is simulated only if one draw of it takes at most so many multiplications, and has at most so many cells.
_MAX_MULTIPLICATIONS = 3e7
_MAX_CELLS = 6e5
#: The number of rows is capped, because counts can add up to more than an integer holds.
_MAX_ROWS = 1e18


def thresholds(variance: Floats, n_rows: float, seed: int) -> Floats:
    """The 95th percentile of each eigenvalue of independent Gaussian columns with these variances."""
    total = variance.sum()
    shares = variance[variance > 0] / total
    dof = max(1, round(min(n_rows, _MAX_ROWS)) - 1)
    rank = min(dof, len(shares))
    n_cells = rank * len(shares)
    if rank * n_cells > _MAX_MULTIPLICATIONS or n_cells > _MAX_CELLS:
        return np.full(rank, total * _largest_eigenvalue_limit(shares, dof))
    rng = np.random.default_rng([seed, 3])
    draws = [_simulated_eigenvalues(shares, dof, rng) for _ in range(_N_DRAWS)]
    return np.asarray(total * np.percentile(draws, _PERCENTILE, axis=0))


def _simulated_eigenvalues(variance: Floats, dof: int, rng: np.random.Generator) -> Floats:
    """The descending eigenvalues of one draw of independent Gaussian columns."""
    d = len(variance)
    if dof > d:  # Bartlett's triangle has the same Gram matrix as any number of Gaussian rows
        above_diagonal = np.triu(rng.standard_normal((d, d)), 1)
        diagonal = np.sqrt(rng.chisquare(dof - np.arange(d)))
        noise = above_diagonal + np.diag(diagonal)
    else:
        noise = rng.standard_normal((dof, d))
    noise *= np.sqrt(variance) / np.linalg.norm(noise, axis=0)  # each column gets exactly the data's variance
    return np.linalg.eigvalsh(noise @ noise.T)[::-1]


def _largest_eigenvalue_limit(variance: Floats, dof: float) -> float:
    """The upper edge of the generalised Marchenko–Pastur law, plus Tracy and Widom's 95% point."""

    def pole_at(log_excess: float) -> float:
        return float(variance.max() * (1 + np.exp(log_excess)))

    def bound_on_edge(log_excess: float) -> float:
        pole = pole_at(log_excess)
        return float(pole * (1 + np.sum(variance / (pole - variance)) / dof))

    edge = minimize_scalar(bound_on_edge, bounds=(-20, 20), method="bounded")
    pole = pole_at(edge.x)
    width = pole * np.cbrt(1 + np.sum((variance / (pole - variance)) ** 3) / dof) / dof ** (2 / 3)
    return float(edge.fun + _TRACY_WIDOM_POINT * width)
