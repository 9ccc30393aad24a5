"""The solvers that reduce the data to one square matrix in a single pass: covariance, Gram, and QR + SVD."""

from dataclasses import replace

import numpy as np

from pcakit._base import COLUMNS, ROWS, Workers, tuning
from pcakit._base.arithmetic import sum_of
from pcakit._operator import ROUNDOFF, Gram
from pcakit._solvers.eigen import leading
from pcakit._solvers.evidence import NOISE, audited, from_row_side
from pcakit._solvers.goal import Goal, RowSizes, Solution
from pcakit._solvers.operator import Operator
from pcakit._solvers.rounding import float32_value_errors, noise_residuals, noise_value_errors
from pcakit._solvers.tail import Tail


def solve_gram_matrix(solver: str, gram: Gram, goal: Goal, workers: Workers) -> Solution:
    """Eigenpairs of an explicit matrix, with errors that include those of its sums."""
    pairs = leading(gram, goal, workers)
    values, vectors = pairs.values, pairs.vectors
    top = float(values[0])
    residuals = value_errors = pairs.residuals
    if gram.noise is not None:
        from_noise = noise_residuals(gram, values, vectors)
        residuals = residuals + from_noise
        # Among tied eigenvalues the largest rises by twice the residual.
        value_errors = value_errors + np.minimum(2 * from_noise, noise_value_errors(gram, pairs))
    if gram.skew:  # which moves each eigenvalue by no more than its own share (Ostrowski)
        residuals = residuals + gram.skew * np.sqrt(values * top)
        value_errors = value_errors + gram.skew * values
    # Errors of independent sign move a vector by `scattered`. Errors that follow the data add λ₁ at most.
    scattered = np.sqrt(gram.rounding**2 * sum_of(gram.magnitude) * np.square(vectors).dot(gram.magnitude))
    from_scattered = float32_value_errors(gram, pairs, scattered) if gram.single else 2 * scattered
    following = np.sqrt(values * (gram.rounding**2 * top))
    is_kept = solver == "covariance" and len(gram.matrix) <= tuning.KEPT_ORDER and gram.noise is None
    return Solution(
        solver,
        values,
        vectors,
        residuals=residuals + scattered + gram.rounding * top,
        value_errors=value_errors + from_scattered + following,
        tail=pairs.tail,
        matrix=gram.matrix if is_kept else None,
    )


def covariance(operator: Operator, goal: Goal, single: bool, rounded: bool) -> Solution:
    return solve_gram_matrix("covariance", operator.gram(COLUMNS, single, rounded), goal, operator.resources.workers)


def gram(operator: Operator, goal: Goal, single: bool, rounded: bool) -> Solution:
    return from_row_gram(operator, operator.gram(ROWS, single, rounded), goal)


def from_row_gram(operator: Operator, summed: Gram, goal: Goal) -> Solution:
    """The eigenpairs of AᵀA, from AAᵀ.

    One pass carries the vectors across. Another measures them, unless their bounds are already good enough.
    """
    solution = solve_gram_matrix("gram", summed, goal, operator.resources.workers)
    values, vectors = solution.values, solution.vectors
    single = summed.single
    is_noisy = summed.noise is not None
    is_skewed = summed.skew > 0
    # Aᵀ / √λ magnifies a residual by at most √(λ₁/λ), and the noise, which is spread over all directions, by less.
    growth = np.sqrt(values[0] / (values + 1e-300))
    bounds = solution.residuals * growth
    if is_noisy:
        when_carried = noise_residuals(summed, values, vectors, carried=True)
        bounds += when_carried - noise_residuals(summed, values, vectors) * growth
    of_rows = RowSizes(along=vectors.T * np.sqrt(np.maximum(values, 0)), whole=summed.matrix.diagonal().copy())
    solution = replace(solution, residuals=bounds, of_rows=of_rows)
    del summed
    is_met = goal.is_met(solution)
    if is_noisy and not is_met:
        return solution
    solution = from_row_side(operator, solution, single)
    is_dear = operator.work(len(values)) > tuning.CHEAP_AUDIT
    if is_met and (is_noisy or is_dear) and not is_skewed:
        return solution
    return audited(operator, solution, goal)


def svd(operator: Operator, goal: Goal) -> Solution:
    """Solves by QR and an SVD. That never squares the data, so a variance of 1e-10 λ₁ keeps 11 digits."""
    side = COLUMNS if operator.size(COLUMNS) <= operator.size(ROWS) else ROWS
    triangle = operator.triangle(side)
    with operator.resources.workers.lapack(len(triangle)):
        _, singular, vectors = np.linalg.svd(triangle, full_matrices=False)
    k = goal.count.among(singular**2) or len(singular)
    values = singular[:k] ** 2
    vectors = vectors[:k].copy()
    tail = Tail.of(singular[k:] ** 2)
    value_errors = 20 * ROUNDOFF * np.sqrt(len(triangle) * values * values[0])
    residuals = np.full(len(values), np.sqrt(len(triangle)) * NOISE * values[0])
    solution = Solution(
        "svd", values, vectors, residuals=residuals, value_errors=value_errors, tail=tail, resolved=True
    )
    if side == ROWS:
        solution = from_row_side(operator, solution, single=False)
    return audited(operator, solution, goal)
