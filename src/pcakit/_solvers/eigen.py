"""The leading eigenpairs of an explicit matrix: by Lanczos where a few stand out, else by its tridiagonal form."""

from dataclasses import replace

import numpy as np

from pcakit._base import COLUMNS, Array, Floats, Workers, tuning
from pcakit._base.sharing import MOVE_WORK, in_bands, product
from pcakit._operator import ROUNDOFF, SINGLE_ROUNDOFF, Gram
from pcakit._solvers.evidence import NOISE, PROBES
from pcakit._solvers.goal import Count, Goal, Solution
from pcakit._solvers.krylov import KrylovSettings, Symmetric, lanczos_pairs
from pcakit._solvers.linalg import orthonormal, row_norms, times_symmetric
from pcakit._solvers.tail import BLURRED_SHARE, Tail
from pcakit._solvers.tridiagonal import eigensystem, small_eigenpairs

#: A bound from probes will do for a residual, if it is below this share of what the goal allows.
_PROBED_SHARE = 0.01


def suits_lanczos(size: int, k: int, single: bool) -> bool:
    return size >= tuning.LANCZOS_ORDER + (7 if single else 5) * k


def suits_float32(size: int, count: Count, single: bool) -> bool:
    """Whether to reduce a matrix of float32 sums in float32."""
    return single and size >= tuning.SINGLE_ORDER and count.share is None and count.max_count <= size / 4


def leading(gram: Gram, goal: Goal, workers: Workers) -> Solution:
    """The leading eigenpairs, with residuals that are measured on the matrix and leave out the errors of its sums."""
    if len(gram.matrix) < tuning.TRIDIAGONAL_ORDER:
        values, vectors, residuals = small_eigenpairs(gram.matrix, goal.count.max_count)
        k = goal.count.among(values) or len(values)
        return _solution(values[:k], vectors[:k], residuals[:k], Tail.of(values[k:]))
    return _by_lanczos(gram, goal, workers) or _in_float32(gram, goal, workers) or _in_float64(gram, goal, workers)


def _solution(values: Floats, vectors: Floats, residuals: Floats, tail: Tail) -> Solution:
    residuals = residuals + NOISE * values[0]
    return Solution("", values, vectors, residuals=residuals, value_errors=residuals, tail=tail)


def _residuals(matrix: Floats, values: Floats, vectors: Floats, workers: Workers) -> Floats:
    return row_norms(times_symmetric(vectors, matrix, workers) - values[:, None] * vectors)


def _as_float32(matrix: Floats, workers: Workers) -> Array:
    copy = np.empty(matrix.shape, np.float32)
    in_bands(len(matrix), 2 * MOVE_WORK * matrix.size, workers, lambda rows: np.copyto(copy[rows], matrix[rows]))
    return copy


def _by_lanczos(gram: Gram, goal: Goal, workers: Workers) -> Solution | None:
    """The eigenpairs, to well within the tolerance. None once the tridiagonal form would be as quick."""
    size = len(gram.matrix)
    k, share = goal.count
    if share is not None or not suits_lanczos(size, k, gram.single):
        return None
    iterated = _as_float32(gram.matrix, workers) if gram.single else gram.matrix
    matrix = Symmetric(
        apply=lambda vectors: times_symmetric(vectors, iterated, workers),
        size=size,
        roundoff=max(SINGLE_ROUNDOFF / 4 if gram.single else ROUNDOFF, gram.rounding / 4),
        memory=np.inf,
        workers=workers,
    )
    settings = KrylovSettings(
        side=COLUMNS,
        width=8,
        step_seconds=4e-4 + 4e-11 * iterated.nbytes,
        max_basis=size // 2,
        max_steps=size // 16,
        quits_if_flat=size < 1400,
    )
    aim = goal.aim / (10 if gram.single else 1000)
    solution, _ = lanczos_pairs(matrix, replace(goal, aim=aim), settings, max(1, settings.max_steps))
    values, vectors = solution.values, solution.vectors
    # It resolves a variance only to about ε λ₁, where the reduction does better on a graded matrix.
    if solution.cut_short or 100 * NOISE * values[0] > goal.tol * values[-1]:
        return None
    if not gram.single:
        return _solution(values, vectors, _residuals(gram.matrix, values, vectors, workers), solution.tail)
    refined = _refined(gram.matrix, vectors, solution.tail, goal, workers)
    return None if refined is None else replace(refined, census=solution.census)


def _in_float32(gram: Gram, goal: Goal, workers: Workers) -> Solution | None:
    """The eigenpairs from a reduction in float32, or None where that does not pay or falls short."""
    if not suits_float32(len(gram.matrix), goal.count, gram.single):
        return None
    system = eigensystem(gram.matrix, goal.count, workers, single=True)
    vectors = orthonormal(system.vectors(workers).astype(float), workers)
    return _refined(gram.matrix, vectors, Tail.of(system.values[len(vectors) :]), goal, workers)


def _refined(matrix: Floats, vectors: Floats, tail: Tail, goal: Goal, workers: Workers) -> Solution | None:
    """The best eigenpairs in the span of vectors that were found in float32, or None if they fall short.

    Most of each residual lies along the larger components, and Rayleigh–Ritz in float64 takes that out.
    """
    if tail.variance.sum() < BLURRED_SHARE:
        return None
    images = times_symmetric(vectors, matrix, workers)
    values = np.vecdot(images, vectors)
    residuals = row_norms(images - values[:, None] * vectors)
    is_good_already = (residuals <= goal.tol / 10 * values).all() and (np.diff(values) <= 0).all()
    if not is_good_already:
        projected = product(images, vectors.T, workers)
        system = eigensystem((projected + projected.T) / 2, Count(len(vectors)), workers)
        values = system.values
        rotation = np.ascontiguousarray(system.vectors(workers))
        vectors = product(rotation, vectors, workers)
        residuals = row_norms(product(rotation, images, workers) - values[:, None] * vectors)
    solution = _solution(values, vectors, residuals, tail)
    return solution if (solution.residuals <= goal.tol / 3 * values).all() else None


def _in_float64(gram: Gram, goal: Goal, workers: Workers) -> Solution:
    matrix = gram.matrix
    system = eigensystem(matrix, goal.count, workers)
    vectors = system.vectors(workers)
    values, left_out = system.values[: len(vectors)], system.values[len(vectors) :]
    if len(vectors) * matrix.size <= tuning.CHEAP_MEASURE:
        return _solution(values, vectors, _residuals(matrix, values, vectors, workers), Tail.of(left_out))

    # Gaussian mixtures of the vectors estimate the root sum of squares of the residuals, which bounds each.
    mixture = np.random.default_rng([goal.seed, 2]).standard_normal((2 * PROBES, len(values)))
    mixed, expected = np.split(product(np.vstack([mixture, mixture * values]), vectors, workers), 2)
    missed = times_symmetric(mixed, matrix, workers) - expected
    bound = 2 * np.sqrt(np.mean(row_norms(missed) ** 2))
    residuals = np.full(len(values), bound)
    is_small = bound > _PROBED_SHARE * goal.tol * values
    if is_small.any():
        residuals[is_small] = _residuals(matrix, values[is_small], vectors[is_small], workers)
    return _solution(values, vectors, residuals, Tail.of(left_out))
