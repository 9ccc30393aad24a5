"""The choice of an estimate, and its components. It goes by the table's shape, so any holder gives the same answer."""

from dataclasses import replace

import numpy as np

from pcakit._base import COLUMNS, ROWS, Axis, Floats, Workers, tuning
from pcakit._fit.stages.plan import Planned
from pcakit._fit.stages.solve import Solved
from pcakit._fit.variants.gaps.across import carried_across
from pcakit._fit.variants.gaps.pairs import Estimate, from_correlations, from_shares
from pcakit._fit.variants.gaps.scattered import pattern_of, solve_scattered, thinning_of
from pcakit._fit.variants.gaps.table import GappyTable
from pcakit._job.job import Job
from pcakit._job.outcome import AroundGaps
from pcakit._operator import Gram
from pcakit._solvers import Goal, Solution
from pcakit._solvers.direct import solve_gram_matrix
from pcakit._solvers.evidence import NOISE
from pcakit._solvers.linalg import row_norms
from pcakit._solvers.tail import Tail

#: Bytes for each entry of the square matrix, over all its copies: with correlations, and with shares.
_CORRELATION_BYTES, _SHARE_BYTES = 100, 40
#: The variance is concentrated if there are so many rows for each variable that holds a full part of it.
_CONCENTRATED = 3
#: Of the median row's observed share, what every row has if the gaps are even; and of all cells, if they are few.
_EVEN, _MOSTLY_OBSERVED = 0.8, 0.9


def _side(table: GappyTable) -> Axis:
    """As a rule the shorter, where the diagonal holds most of the noise that the gaps add.

    But the rows' side takes a row's observed cells for a fair sample of it. They are not if a few variables hold most
    of the variance, or if some rows lack far more than the others, as series that begin late do.
    """
    d, n_rows = len(table.factor), table.n_rows
    if d <= n_rows or not table.variance.any() or _CONCENTRATED * table.n_lines(ROWS) <= n_rows:
        return COLUMNS
    if d > tuning.PAIRED_ORDER or not (d <= 2 * n_rows or table.column_shares.mean() >= _MOSTLY_OBSERVED):
        return ROWS
    shares = table.row_shares[table.root_weights > 0]
    return COLUMNS if shares.min() < _EVEN * np.median(shares) else ROWS


def solve_around_gaps(planned: Planned) -> Solved:
    """Solves the matrix that the whole table would have given, as its observed cells estimate it."""
    prepared = planned.prepared
    training, survey = prepared.training, prepared.moments.found
    n_rows = survey.n_counted if training.is_relative else survey.weight
    table = GappyTable(prepared.steps, prepared.moments, prepared.matrix.factor, n_rows)
    estimate = _estimated(prepared.job, table, planned.goal, planned.single)

    # The gaps leave fewer observations, but never fewer than two.
    thinning = min(estimate.thinning, max(1, training.n_observations / 2))
    training = replace(
        training,
        weight_squares=training.weight_squares * thinning,
        unobserved_share=float(1 - table.column_shares.mean()),
    )
    planned = planned._replace(prepared=prepared._replace(training=training))
    return Solved(planned, estimate.solution, estimate.solution.matrix, estimate)


def _estimated(job: Job, table: GappyTable, goal: Goal, single: bool) -> AroundGaps:
    d, memory, side = len(table.factor), job.options.memory, _side(table)
    size = d if side == COLUMNS else len(table.root_weights)
    has_room, pattern = _SHARE_BYTES * size**2 <= memory, None
    if size > tuning.PAIRED_ORDER or not has_room:
        pattern = pattern_of(table, side)
    if pattern is None or (has_room and not pattern.is_scattered):
        found = _by_pairs(job, table, side, goal, single)
    else:
        settings = job.choose_solver(table.filled.reader, d, goal.count, single, "krylov").krylov
        assert settings is not None
        solution = solve_scattered(table, side, pattern, goal, replace(settings, side=side), single)
        no_pairs = np.zeros((0, 2), np.intp)
        found = AroundGaps(solution, thinning_of(table, side, pattern), no_pairs, not pattern.is_scattered)
    solution = _within_trace(found.solution, goal)
    if side == COLUMNS:
        return found._replace(solution=solution)
    # The edge of noise is (1/√n + 1/√d)² of the total. Here the gaps thin d, and this n gives the same edge.
    thinning = (1 + np.sqrt(table.n_rows / d) * (np.sqrt(found.thinning) - 1)) ** 2
    solution = replace(solution, vectors=carried_across(table, solution.values, solution.vectors, single))
    return found._replace(solution=solution, thinning=float(thinning))


def _by_pairs(job: Job, table: GappyTable, side: Axis, goal: Goal, single: bool) -> AroundGaps:
    d, workers = len(table.factor), table.filled.resources.workers

    def solved(estimate: Estimate) -> AroundGaps:
        solution = _eigenpairs("covariance" if side == COLUMNS else "gram", estimate.gram, goal, workers)
        return AroundGaps(solution, estimate.thinning, estimate.unknown)

    is_short = table.n_rows * d <= tuning.CORRELATED_CELLS and _CORRELATION_BYTES * d * d <= job.options.memory
    if side == COLUMNS and is_short:
        return solved(from_correlations(table))
    if single:
        narrow = solved(from_shares(table, side, single=True, rough_shares=True))
        if goal.is_met(narrow.solution) or table.filled.resources.n_passes + 2 > goal.max_passes:
            return narrow
    return solved(from_shares(table, side, single=False, rough_shares=not job.is_small and goal.tol >= 1e-6))


def _eigenpairs(solver: str, gram: Gram, goal: Goal, workers: Workers) -> Solution:
    """In float64 the estimate, as it was summed, is the matrix to be solved. Sums in float32 count their rounding."""
    solution = solve_gram_matrix(solver, gram if gram.single else replace(gram, rounding=0.0), goal, workers)
    values, residuals = solution.values.copy(), solution.residuals.copy()
    if nulls := np.flatnonzero(values <= solution.value_errors).tolist():
        # The solver takes a negative eigenvalue as 0, and so has counted it as a residual. It is no error of solving.
        null = slice(nulls[0], None)
        vectors, product = solution.vectors[null], solution.vectors[null] @ gram.matrix
        quotients = np.minimum(np.vecdot(product, vectors), 0)
        if gram.single and not (quotients < 0).all():
            return solution
        values[null], residuals[null] = 0, row_norms(product - quotients[:, None] * vectors) + NOISE * values[0]
    value_errors = np.where(values > 0, solution.value_errors, 0) if gram.single else np.zeros(len(values))
    return replace(solution, values=values, residuals=residuals, value_errors=value_errors)


def _within_trace(solution: Solution, goal: Goal) -> Solution:
    """An estimate can have negative eigenvalues, and its positive ones then add up to more than the total variance.

    The smallest are the same noise, so they are dropped until the shares add up to 1.
    """
    tail, k = solution.tail, len(solution.values)
    shares = np.r_[solution.values, tail.variance]
    shares = shares if shares.sum() <= 1 + 1e-12 else _up_to_one(shares)
    has_variance = shares[k:] > 0
    matrix = solution.matrix
    if matrix is not None and solution.values.sum() + tail.variance.sum() > 1 + 1e-12:
        values, vectors = np.linalg.eigh(matrix)
        root = vectors * np.sqrt(_up_to_one(np.maximum(values[::-1], 0))[::-1])
        matrix = root @ root.T
    values = shares[:k]
    return replace(
        solution,
        values=values,
        value_errors=np.where(values > 0, solution.value_errors, 0),
        tail=Tail(np.minimum(tail.values, shares[k:])[has_variance], shares[k:][has_variance]),
        matrix=matrix,
        resolved=True,
    )


def _up_to_one(shares: Floats) -> Floats:
    left = 1 - (np.cumsum(shares) - shares)
    return np.where(left > 1e-12, np.minimum(shares, left), 0)
