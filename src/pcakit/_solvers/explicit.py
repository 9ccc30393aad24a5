"""Eigenpairs of a covariance matrix that is given as it is."""

from dataclasses import replace

import numpy as np

from pcakit._base import Floats, Workers
from pcakit._operator import Gram
from pcakit._solvers.direct import solve_gram_matrix
from pcakit._solvers.goal import Goal, Solution


def solve_matrix(matrix: Floats, goal: Goal, workers: Workers, roundoff: float = 2.0**-52) -> Solution:
    """The eigenpairs of the matrix over its trace. Its own rounding decides which variances are zero."""
    variance = matrix.diagonal()
    if not (total := variance.sum()) > 0:
        return Solution.of_nothing(len(matrix))
    solution = solve_gram_matrix("covariance", Gram(matrix / total, variance / total, 0.0), goal, workers)
    null = solution.values <= solution.value_errors + len(matrix) * roundoff * (solution.vectors**2 @ variance) / total
    values = np.where(np.logical_and.accumulate(null[::-1])[::-1], 0, solution.values)
    residuals = solution.residuals + (solution.values - values)
    return replace(solution, values=values, residuals=residuals, value_errors=0 * values, resolved=True)


def without_negative_part(matrix: Floats) -> tuple[Floats, Floats]:
    """The nearest positive semidefinite matrix, and the eigenvalues that were raised to 0."""
    values, vectors = np.linalg.eigh(matrix)
    if not (is_negative := values < -1e-13 * values[-1]).any():
        return matrix, values[:0]
    root = vectors * np.sqrt(np.maximum(values, 0))
    return root @ root.T, values[is_negative]
