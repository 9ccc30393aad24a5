"""Measuring a solution against the data in float64, and mending its smallest components."""

from dataclasses import replace

import numpy as np

from pcakit._base import COLUMNS, Floats, tuning
from pcakit._operator import ROUNDOFF
from pcakit._solvers.goal import Goal, Solution
from pcakit._solvers.linalg import orthonormal, row_norms
from pcakit._solvers.operator import Operator

#: Over λ₁, the rounding in a float64 residual itself: none is reported below this.
NOISE = 8 * ROUNDOFF
#: Over λ₁, the variance below which even an SVD's answer is rounding.
UNRESOLVED = 1e-22
#: The Gaussian mixtures of the vectors that are measured, where measuring them all is dear.
PROBES = 4
#: Over the tolerance, the largest bound that is worth measuring.
_NEAR_MISS = 100
#: Over the tolerance, the largest measured error that a power step may mend.
_POWER_GAIN = 20


def passes_left(operator: Operator, goal: Goal) -> int:
    return goal.max_passes - operator.resources.n_passes


def can_measure(operator: Operator, goal: Goal) -> bool:
    return passes_left(operator, goal) >= operator.passes(COLUMNS)


def from_row_side(operator: Operator, solution: Solution, single: bool) -> Solution:
    """Turn eigenvectors u of AAᵀ into v ∝ Aᵀu.

    Aᵀ magnifies what u holds of the larger components. Orthogonalising in order takes that out again.
    """
    carried = operator.carry(COLUMNS, solution.vectors, single)
    return replace(solution, vectors=orthonormal(carried, operator.resources.workers), row_vectors=solution.vectors)


def audited(operator: Operator, solution: Solution, goal: Goal, expected: Floats | None = None) -> Solution:
    """The solution with residuals from one more pass, which sees every error that the solver could not.

    `expected` holds the residual vectors as the solver believes them to be. Where measuring all k is dear,
    a few Gaussian mixtures of the vectors estimate the root sum of squares of what it missed, which bounds
    each term.
    """
    values, vectors = solution.values, solution.vectors
    if len(values) <= 2 * PROBES or operator.work(len(values)) <= tuning.CHEAP_AUDIT:
        residuals = row_norms(operator.apply(COLUMNS, vectors, single=False) - values[:, None] * vectors)
    else:
        yardstick = goal.yardstick(values)
        mixture = np.random.default_rng([goal.seed, 1]).standard_normal((PROBES, len(values))) / yardstick
        missed = operator.apply(COLUMNS, mixture @ vectors, single=False) - (mixture * values) @ vectors
        residuals = np.zeros(len(values))
        if expected is not None:
            missed -= mixture @ expected
            residuals = row_norms(expected)
        residuals += 2 * np.sqrt(np.mean(row_norms(missed) ** 2)) * yardstick
    residuals = residuals + NOISE * values[0]
    # An eigenvalue lies within the residual of λ.
    return replace(solution, residuals=residuals, value_errors=np.minimum(solution.value_errors, residuals))


def _ritz_errors(values: Floats, residuals: Floats, gaps: Floats, top: float) -> Floats:
    """A Ritz value is off by its residual squared over the gap to the eigenvalues outside the span."""
    return residuals**2 / np.maximum(gaps, residuals) + NOISE * np.sqrt(values * top)


def _largest_left_out(solution: Solution) -> float:
    """The first eigenvalue of the tail, or 0 if there is none."""
    return float(solution.tail.values[:1].sum())


def refined(operator: Operator, solution: Solution) -> Solution:
    """The best components within the solution's span, from one more product in float64."""
    return _rayleigh_ritz(operator, solution)[0]


def polished(operator: Operator, solution: Solution, goal: Goal) -> Solution | None:
    """A near miss of float32 arithmetic, mended in a pass or two. None if that fails.

    Rounding's errors are spread over all directions, most of which have so little variance that a power step
    removes them.
    """
    values = solution.values
    gap = values[-1] - _largest_left_out(solution)
    # No step could find a direction that rounding has swapped for the first one left out.
    may_be_swapped = not solution.value_errors[-1] <= max(goal.tol * values[-1], gap / 2)
    is_near = goal.errors(solution).max() <= _NEAR_MISS * goal.tol
    if may_be_swapped or not is_near or passes_left(operator, goal) < 2 * operator.passes(COLUMNS):
        return None
    mended, product = _rayleigh_ritz(operator, solution)
    if not goal.is_met(mended) and goal.errors(mended).max() <= _POWER_GAIN * goal.tol:
        mended = refined(operator, replace(mended, vectors=orthonormal(product, operator.resources.workers)))
    return mended if goal.is_met(mended) else None


def _rayleigh_ritz(operator: Operator, solution: Solution) -> tuple[Solution, Floats]:
    """The best components within the solution's span, with measured residuals; and their product with AᵀA.

    Entry (i, j) of H = V Aᵀ(A Vᵀ) is off by only ε σ₁ (σᵢ + σⱼ). Its pivoted Cholesky factor keeps that
    grading, so the factor's SVD gives small variances as accurately as an SVD of the data would.
    """
    from scipy.linalg.lapack import dpstrf

    vectors = solution.vectors
    product = operator.apply(COLUMNS, vectors, single=False)
    projected = product @ vectors.T
    with operator.resources.workers.lapack(len(projected)):
        factor, pivots, rank, _ = dpstrf((projected + projected.T) / 2, tol=UNRESOLVED * projected.max())
        root = np.zeros_like(projected)
        root[:rank, pivots - 1] = np.triu(factor[:rank])
        _, singular, rotation = np.linalg.svd(root)
    values = singular**2
    vectors = rotation @ vectors
    product = rotation @ product
    residuals = row_norms(product - values[:, None] * vectors) + NOISE * values[0]
    value_errors = _ritz_errors(values, residuals, values - _largest_left_out(solution), values[0])
    best = Solution(
        solution.solver,
        values,
        vectors,
        residuals=residuals,
        value_errors=value_errors,
        tail=solution.tail,
        resolved=True,
    )
    return best, product


def with_refined_end(operator: Operator, solution: Solution, goal: Goal) -> Solution | None:
    """The solution with only its smallest components refined, if most are sound already. None if that falls short."""
    values = solution.values
    fails = ~(goal.errors(solution) <= goal.tol)
    # Those kept as they are must lie well above the ones that fail, or their gap would spoil the bound.
    first = int(np.argmax(values <= 4 * values[fails.argmax()]))
    if first <= len(values) / 2 or not (solution.residuals <= goal.tol * goal.yardstick(values)).all():
        return None
    end = refined(operator, replace(solution, vectors=solution.vectors[first:]))
    residuals = end.residuals + NOISE * values[0]
    gaps = np.minimum(values[first - 1] - end.values, end.values - _largest_left_out(solution))
    errors = _ritz_errors(end.values, residuals, gaps, values[0])
    # The span was already that of the smallest variances, so the bounds from before hold too.
    errors = np.minimum(errors, solution.value_errors[first:].max())
    joined = Solution(
        solution.solver,
        values=np.r_[values[:first], end.values],
        vectors=np.vstack([solution.vectors[:first], end.vectors]),
        residuals=np.r_[solution.residuals[:first], residuals],
        value_errors=np.r_[solution.value_errors[:first], errors],
        tail=solution.tail,
        resolved=True,
    )
    return joined if goal.is_met(joined) and (np.diff(joined.values) <= 0).all() else None
