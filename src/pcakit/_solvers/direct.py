"""The solvers that reduce the data to one square matrix in a single pass: covariance, Gram, and QR + SVD."""

import numpy as np

from pcakit._operator import Gram, Operator
from pcakit._operator.gram import ROUNDOFF
from pcakit._solvers.evidence import NOISE, audited, from_row_side
from pcakit._solvers.goal import Goal, Solution
from pcakit._solvers.linalg import leading_eigenpairs, row_norms
from pcakit._solvers.tail import Tail, of_matrix
from pcakit._threads import Workers
from pcakit._types import COLUMNS, ROWS, Floats


def _leading(solver: str, values: Floats, vectors: Floats, goal: Goal) -> Solution:
    k = goal.count.among(values) or len(values)
    unknown = np.full(k, np.inf)
    return Solution(solver, values[:k], vectors[:k].copy(), unknown, unknown, Tail.of(values[k:]))


def solve_gram_matrix(solver: str, gram: Gram, goal: Goal, workers: Workers) -> Solution:
    """Eigenpairs of an explicit matrix, with errors that include those of its sums."""
    count = goal.count
    needed = len(gram.matrix) if count.share is not None else count.most
    all_values, all_vectors = leading_eigenpairs(gram.matrix, needed, workers)
    found = _leading(solver, all_values, all_vectors, goal)
    values, vectors = found.values, found.vectors
    tail = found.tail if len(all_values) == len(gram.matrix) else of_matrix(gram.matrix, vectors, goal.seed)
    residuals = row_norms(vectors @ gram.matrix - values[:, None] * vectors) + NOISE * values[0]
    # Errors of independent sign move a vector by `scattered`. Errors that follow the data add λ₁ at most.
    scattered = np.sqrt(gram.magnitude.sum() * (vectors**2 @ gram.magnitude))
    return Solution(
        solver,
        values,
        vectors,
        residuals + gram.rounding * (values[0] + scattered),
        residuals + gram.rounding * (np.sqrt(values * values[0]) + 2 * scattered),
        tail,
    )


def covariance(operator: Operator, goal: Goal) -> Solution:
    return solve_gram_matrix("covariance", operator.gram(COLUMNS), goal, operator.reader.workers)


def gram(operator: Operator, goal: Goal) -> Solution:
    found = solve_gram_matrix("gram", operator.gram(ROWS), goal, operator.reader.workers)
    return audited(operator, from_row_side(operator, found), goal)


def svd(operator: Operator, goal: Goal) -> Solution:
    """Never squares the data, so a variance of 1e-10 λ₁ keeps 11 digits."""
    side = COLUMNS if operator.size(COLUMNS) <= operator.size(ROWS) else ROWS
    triangle = operator.triangle(side)
    with operator.reader.workers.lapack(len(triangle)):
        _, singular, vectors = np.linalg.svd(triangle, full_matrices=False)
    found = _leading("svd", singular**2, vectors, goal)
    values = found.values
    value_errors = 20 * ROUNDOFF * np.sqrt(len(triangle) * values * values[0])
    residuals = np.full(len(values), np.sqrt(len(triangle)) * NOISE * values[0])
    found = Solution("svd", values, found.vectors, residuals, value_errors, found.tail, resolved=True)
    return audited(operator, found if side == COLUMNS else from_row_side(operator, found), goal)
