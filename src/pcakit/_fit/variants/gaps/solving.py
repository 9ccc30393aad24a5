"""The choice of an estimate, and its components. It goes by the table's shape, so any holder gives the same answer."""

from dataclasses import replace

import numpy as np

from pcakit._base import COLUMNS, ROWS, Axis, Floats, Workers, tuning
from pcakit._fit.stages.plan import Planned
from pcakit._fit.stages.solve import Solved, solve_prepared
from pcakit._fit.variants.gaps.across import carried_across
from pcakit._fit.variants.gaps.definite import made_definite
from pcakit._fit.variants.gaps.pairs import Estimate, from_correlations, from_likelihood, from_shares
from pcakit._fit.variants.gaps.scattered import Pattern, pattern_of, solve_scattered, thinning_of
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
_CORRELATION_BYTES = 100
_SHARE_BYTES = 40
#: The variance is concentrated if there are so many rows for each variable that holds a full part of it.
_CONCENTRATED = 3
#: The gaps are even if every row has this part of the median row's observed share.
_EVEN = 0.8
#: The gaps are few if this share of all cells is observed.
_MOSTLY_OBSERVED = 0.9


def solve_around_gaps(planned: Planned) -> Solved:
    """Solves the matrix that the whole table would have given, as its observed cells estimate it."""
    prepared = planned.prepared
    training, survey = prepared.training, prepared.moments.survey
    n_rows = survey.n_counted if training.is_relative else survey.weight
    table = GappyTable(steps=prepared.steps, moments=prepared.moments, factor=prepared.matrix.factor, n_rows=n_rows)
    if prepared.likeliest is None:
        estimate = _estimated(prepared.job, table, planned.goal, planned.single)
    else:
        likeliest = from_likelihood(table, prepared.likeliest.correlations, prepared.likeliest.pair_shares)
        solution = _eigenpairs("covariance", likeliest.gram, planned.goal, table.filled.resources.workers)
        estimate = AroundGaps(solution, likeliest.thinning, likeliest.unknown, is_by_likelihood=True)

    # The gaps leave fewer observations, but never fewer than two.
    thinning = min(estimate.thinning, max(1, training.n_observations / 2))
    training = replace(
        training,
        weight_squares=training.weight_squares * thinning,
        unobserved_share=float(1 - table.column_shares.mean()),
    )
    planned = planned._replace(prepared=prepared._replace(training=training))
    return Solved(planned, estimate.solution, unit_matrix=estimate.solution.matrix, around_gaps=estimate)


def solve_from_first_sums(planned: Planned) -> Solved:
    """Solves the estimate by the pairs' shares for a stream that was not kept, whose one pass has summed it."""
    prepared = planned.prepared
    gram = prepared.first.sums.covariance(prepared.moments, prepared.steps, prepared.matrix)
    if gram is None:
        return solve_prepared(planned)  # which asks for a second pass
    if len(gram.matrix) <= tuning.MENDED_ORDER:
        gram.matrix = made_definite(gram.matrix)
    solution = _within_trace(_eigenpairs("covariance", gram, planned.goal, prepared.matrix.resources.workers))
    return Solved(planned, solution, unit_matrix=solution.matrix)


def _estimated(job: Job, table: GappyTable, goal: Goal, single: bool) -> AroundGaps:
    """Solves the estimate as an explicit matrix, unless that does not fit, or is large and the gaps are scattered."""
    d = len(table.factor)
    side = _side(table)
    size = d if side == COLUMNS else len(table.root_weights)
    has_room = _SHARE_BYTES * size**2 <= job.options.memory
    pattern = None
    if size > tuning.PAIRED_ORDER or not has_room:
        pattern = pattern_of(table, side)
    if pattern is None or (has_room and not pattern.is_scattered):
        estimate = _by_pairs(job, table, side, goal, single)
    else:
        estimate = _as_scattered(job, table, side, pattern, goal, single)
    solution = _within_trace(estimate.solution)
    if side == COLUMNS:
        return estimate._replace(solution=solution)

    # The edge of noise is (1/√n + 1/√d)² of the total. Here the gaps thin d, and this n gives the same edge.
    thinning = (1 + np.sqrt(table.n_rows / d) * (np.sqrt(estimate.thinning) - 1)) ** 2
    components = carried_across(table, solution.values, solution.vectors, single)
    return estimate._replace(solution=replace(solution, vectors=components), thinning=float(thinning))


def _side(table: GappyTable) -> Axis:
    """The side whose Gram matrix is estimated: as a rule the shorter, whose diagonal holds most of the gaps' noise.

    But the rows' side takes a row's observed cells for a fair sample of it. They are not if a few variables hold most
    of the variance, or if some rows lack far more than the others, as series that begin late do.
    """
    d = len(table.factor)
    if d <= table.n_rows or not table.variance.any():
        return COLUMNS
    is_concentrated = _CONCENTRATED * table.n_lines(ROWS) <= table.n_rows
    if is_concentrated:
        return COLUMNS
    if d > tuning.PAIRED_ORDER:
        return ROWS
    columns_would_do = d <= 2 * table.n_rows or table.column_shares.mean() >= _MOSTLY_OBSERVED
    if not columns_would_do:
        return ROWS
    shares = table.row_shares[table.root_weights > 0]
    is_uneven = shares.min() < _EVEN * np.median(shares)
    return COLUMNS if is_uneven else ROWS


def _as_scattered(job: Job, table: GappyTable, side: Axis, pattern: Pattern, goal: Goal, single: bool) -> AroundGaps:
    """Solves the estimate that takes the gaps to be scattered, and that needs no square matrix."""
    settings = job.choose_solver(table.filled.reader, len(table.factor), goal.count, single, "krylov").krylov
    assert settings is not None
    return AroundGaps(
        solution=solve_scattered(table, side, pattern, goal, replace(settings, side=side), single),
        thinning=thinning_of(table, side, pattern),
        unknown=np.zeros((0, 2), np.intp),
        lacks_memory=not pattern.is_scattered,
    )


def _by_pairs(job: Job, table: GappyTable, side: Axis, goal: Goal, single: bool) -> AroundGaps:
    """Solves the explicit estimate: from correlations in a short table, and otherwise from the pairs' shares."""
    d = len(table.factor)
    resources = table.filled.resources
    solver = "covariance" if side == COLUMNS else "gram"

    def solved(estimate: Estimate) -> AroundGaps:
        solution = _eigenpairs(solver, estimate.gram, goal, resources.workers)
        return AroundGaps(solution=solution, thinning=estimate.thinning, unknown=estimate.unknown)

    is_short = table.n_rows * d <= tuning.CORRELATED_CELLS and _CORRELATION_BYTES * d * d <= job.options.memory
    if side == COLUMNS and is_short:
        return solved(from_correlations(table))
    if single:
        in_float32 = solved(from_shares(table, side, single=True, rough_shares=True))
        if goal.is_met(in_float32.solution) or resources.n_passes + 2 > goal.max_passes:
            return in_float32
    rough_shares = not job.is_small and goal.tol >= 1e-6
    return solved(from_shares(table, side, single=False, rough_shares=rough_shares))


def _eigenpairs(solver: str, gram: Gram, goal: Goal, workers: Workers) -> Solution:
    """Solves an explicit estimate.

    In float64 the estimate, as it was summed, is the matrix to be solved. Sums in float32 count their rounding.
    """
    if not gram.single:
        gram = replace(gram, rounding=0.0)
    solution = solve_gram_matrix(solver, gram, goal, workers)
    values = solution.values.copy()
    residuals = solution.residuals.copy()
    nulls = np.flatnonzero(values <= solution.value_errors)
    if len(nulls):
        # The solver takes a negative eigenvalue as 0, and so has counted it as a residual. It is no error of solving.
        first_null = nulls[0]
        vectors = solution.vectors[first_null:]
        products = vectors @ gram.matrix
        quotients = np.minimum(np.vecdot(products, vectors), 0)
        if gram.single and not (quotients < 0).all():
            return solution
        residuals[first_null:] = row_norms(products - quotients[:, None] * vectors) + NOISE * values[0]
        values[first_null:] = 0
    value_errors = np.where(values > 0, solution.value_errors, 0) if gram.single else np.zeros(len(values))
    return replace(solution, values=values, residuals=residuals, value_errors=value_errors)


def _within_trace(solution: Solution) -> Solution:
    """The solution without its smallest variances, as far as the shares add up to more than 1.

    An estimate can have negative eigenvalues, and its positive ones then add up to more than the total variance. The
    smallest of those are the same noise.
    """
    tail = solution.tail
    shares = np.r_[solution.values, tail.variance]
    if not shares.sum() <= 1 + 1e-12:
        shares = _up_to_one(shares)
    values, tail_shares = np.split(shares, [len(solution.values)])
    has_variance = tail_shares > 0

    matrix = solution.matrix
    if matrix is not None and solution.values.sum() + tail.variance.sum() > 1 + 1e-12:
        ascending, vectors = np.linalg.eigh(matrix)
        descending = _up_to_one(np.maximum(ascending[::-1], 0))
        root = vectors * np.sqrt(descending[::-1])
        matrix = root @ root.T
    return replace(
        solution,
        values=values,
        value_errors=np.where(values > 0, solution.value_errors, 0),
        tail=Tail(np.minimum(tail.values, tail_shares)[has_variance], tail_shares[has_variance]),
        matrix=matrix,
        resolved=True,
    )


def _up_to_one(shares: Floats) -> Floats:
    """The descending shares, cut off where their sum reaches 1."""
    room = 1 - (np.cumsum(shares) - shares)
    return np.where(room > 1e-12, np.minimum(shares, room), 0)
