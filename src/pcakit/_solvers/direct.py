"""The solvers that reduce the data to one square matrix in a single pass: covariance, Gram, and QR + SVD."""

from dataclasses import replace

import numpy as np

from pcakit._base import COLUMNS, ROWS, Floats, Workers, tuning
from pcakit._operator import ROUNDOFF, Gram
from pcakit._solvers.evidence import NOISE, audited, from_row_side
from pcakit._solvers.goal import Goal, Solution
from pcakit._solvers.krylov import KrylovSettings, Symmetric, lanczos_pairs
from pcakit._solvers.linalg import leading_eigenpairs, row_norms
from pcakit._solvers.operator import Operator
from pcakit._solvers.rounding import noise_residuals
from pcakit._solvers.tail import Tail, of_matrix


def _leading(solver: str, values: Floats, vectors: Floats, goal: Goal) -> Solution:
    k = goal.count.among(values) or len(values)
    unknown = values[:k] + np.inf
    return Solution(solver, values[:k], vectors[:k].copy(), unknown, unknown, Tail.of(values[k:]))


def _by_lapack(matrix: Floats, goal: Goal, workers: Workers) -> Solution:
    count = goal.count
    values, vectors = leading_eigenpairs(matrix, len(matrix) if count.share is not None else count.most, workers)
    found = _leading("", values, vectors, goal)
    return found if len(values) == len(matrix) else replace(found, tail=of_matrix(matrix, found.vectors, goal.seed))


def _by_lanczos(gram: Gram, goal: Goal, workers: Workers) -> Solution | None:
    """A few pairs of a large matrix, to about the rounding of its sums. None once LAPACK would be as quick."""
    size, (k, share) = len(gram.matrix), goal.count
    if share is not None or not suits_lanczos(size, k):
        return None
    matrix = Symmetric(lambda vectors: vectors @ gram.matrix, size, max(ROUNDOFF, gram.rounding / 4), np.inf)
    settings = KrylovSettings(COLUMNS, width=8, step_seconds=1e-9 * size**2, max_basis=size // 2, max_steps=size // 20)
    with workers.lapack(size):
        found, _ = lanczos_pairs(matrix, replace(goal, aim=goal.aim / 1000), settings, settings.max_steps)
    # It resolves a variance only to about ε λ₁, where LAPACK does better on a graded matrix.
    return None if found.cut_short or 100 * NOISE * found.values[0] > goal.tol * found.values[-1] else found


def suits_lanczos(size: int, k: int) -> bool:
    return size >= tuning.LANCZOS_ORDER + 10 * k


def solve_gram_matrix(solver: str, gram: Gram, goal: Goal, workers: Workers) -> Solution:
    """Eigenpairs of an explicit matrix, with errors that include those of its sums."""
    found = _by_lanczos(gram, goal, workers) or _by_lapack(gram.matrix, goal, workers)
    values, vectors, tail, top = found.values, found.vectors, found.tail, float(found.values[0])
    with workers.lapack(len(gram.matrix), len(vectors)):
        residuals = row_norms(vectors @ gram.matrix - values[:, None] * vectors) + NOISE * top
    if gram.noise is not None:
        residuals += noise_residuals(gram, values, vectors)
    # Errors of independent sign move a vector by `scattered`. Errors that follow the data add λ₁ at most.
    scattered = np.sqrt(gram.rounding**2 * gram.magnitude.sum() * (np.square(vectors) @ gram.magnitude))
    residuals += scattered
    following = np.sqrt(values * (gram.rounding**2 * top))
    return Solution(solver, values, vectors, residuals + gram.rounding * top, residuals + scattered + following, tail)


def covariance(operator: Operator, goal: Goal, single: bool, rounded: bool) -> Solution:
    return solve_gram_matrix("covariance", operator.gram(COLUMNS, single, rounded), goal, operator.resources.workers)


def gram(operator: Operator, goal: Goal, single: bool, rounded: bool) -> Solution:
    summed = operator.gram(ROWS, single, rounded)
    found, single = solve_gram_matrix("gram", summed, goal, operator.resources.workers), summed.single
    if summed.noise is not None:
        # Aᵀ / √λ magnifies a residual by at most √(λ₁/λ), and the noise, which is spread over all directions, by less.
        values, vectors = found.values, found.vectors
        others = (found.residuals - noise_residuals(summed, values, vectors)) * np.sqrt(values[0] / (values + 1e-300))
        found = replace(found, residuals=others + noise_residuals(summed, values, vectors, carried=True))
        return from_row_side(operator, found, single) if goal.is_met(found) else found
    del summed
    return audited(operator, from_row_side(operator, found, single), goal)


def svd(operator: Operator, goal: Goal) -> Solution:
    """Never squares the data, so a variance of 1e-10 λ₁ keeps 11 digits."""
    side = COLUMNS if operator.size(COLUMNS) <= operator.size(ROWS) else ROWS
    triangle = operator.triangle(side)
    with operator.resources.workers.lapack(len(triangle)):
        _, singular, vectors = np.linalg.svd(triangle, full_matrices=False)
    found = _leading("svd", singular**2, vectors, goal)
    values = found.values
    value_errors = 20 * ROUNDOFF * np.sqrt(len(triangle) * values * values[0])
    residuals = np.full(len(values), np.sqrt(len(triangle)) * NOISE * values[0])
    found = Solution("svd", values, found.vectors, residuals, value_errors, found.tail, resolved=True)
    return audited(operator, found if side == COLUMNS else from_row_side(operator, found, False), goal)
