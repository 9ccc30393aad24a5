"""The leading eigenpairs of an explicit matrix: by Lanczos where a few stand out, and else by LAPACK."""

from dataclasses import replace
from typing import Any

import numpy as np

from pcakit._base import COLUMNS, Array, Floats, Workers, tuning
from pcakit._operator import ROUNDOFF, Gram
from pcakit._solvers.evidence import NOISE
from pcakit._solvers.goal import Count, Goal, Solution
from pcakit._solvers.krylov import KrylovSettings, Symmetric, lanczos_pairs
from pcakit._solvers.linalg import orthonormal, row_norms
from pcakit._solvers.tail import BLURRED_SHARE, Tail

#: Up to this share of the eigenvectors, inverse iteration finds them sooner than divide and conquer finds all.
FEW_VECTORS = 1 / 5


def suits_lanczos(size: int, k: int, single: bool) -> bool:
    return size >= tuning.LANCZOS_ORDER + (10 if single else 5) * k


def leading(gram: Gram, goal: Goal, workers: Workers) -> Solution:
    """The leading eigenpairs, with residuals that are measured on the matrix and leave out the errors of its sums."""
    return _by_lanczos(gram, goal, workers) or _in_float32(gram, goal, workers) or _in_float64(gram, goal, workers)


def _measured(values: Floats, vectors: Floats, product: Floats, tail: Tail) -> Solution:
    residuals = row_norms(product - values[:, None] * vectors) + NOISE * values[0]
    return Solution("", values, vectors, residuals=residuals, value_errors=residuals, tail=tail)


def _by_lanczos(gram: Gram, goal: Goal, workers: Workers) -> Solution | None:
    """The eigenpairs, to well within the tolerance. None once LAPACK would be as quick."""
    size = len(gram.matrix)
    k, share = goal.count
    if share is not None or not suits_lanczos(size, k, gram.single):
        return None
    matrix = Symmetric(
        apply=lambda vectors: gram.times(vectors, workers),
        size=size,
        roundoff=max(ROUNDOFF, gram.rounding / 4),
        memory=np.inf,
    )
    settings = KrylovSettings(
        side=COLUMNS,
        width=8,
        step_seconds=4e-4 + 5e-10 * size**2,
        max_basis=size // 2,
        max_steps=size // 16,
        quits_if_flat=size < 2000,
    )
    aim = goal.aim / (30 if gram.single else 1000)
    solution, _ = lanczos_pairs(matrix, replace(goal, aim=aim), settings, max(1, settings.max_steps))
    # It resolves a variance only to about ε λ₁, where LAPACK does better on a graded matrix.
    if solution.cut_short or 100 * NOISE * solution.values[0] > goal.tol * solution.values[-1]:
        return None
    return _measured(solution.values, solution.vectors, gram.times(solution.vectors, workers), solution.tail)


def _in_float32(gram: Gram, goal: Goal, workers: Workers) -> Solution | None:
    """The eigenpairs by LAPACK in float32, or None where that does not pay or falls short.

    Most of each residual lies along the larger components, and Rayleigh–Ritz in float64 takes that out.
    """
    size = len(gram.matrix)
    k, share = goal.count
    wants_few = share is None and k <= size / 4
    if not gram.single or size < tuning.LANCZOS_ORDER or not wants_few:
        return None
    spectrum, vectors = _by_tridiagonal(gram.matrix, goal.count, np.float32, workers)
    if spectrum[k:].sum() < BLURRED_SHARE:
        return None
    with workers.lapack(k, size):
        vectors = orthonormal(vectors.astype(float))
    product = gram.times(vectors, workers)
    with workers.lapack(k):
        values, rotation = np.linalg.eigh(product @ vectors.T)
    with workers.lapack(k, size):
        rotation = rotation.T[::-1].copy()
        solution = _measured(np.maximum(values[::-1], 0), rotation @ vectors, rotation @ product, Tail.of(spectrum[k:]))
    return solution if (solution.residuals <= goal.tol / 3 * solution.values).all() else None


def _in_float64(gram: Gram, goal: Goal, workers: Workers) -> Solution:
    size = len(gram.matrix)
    if size <= 200 or (size < 600 and goal.count.max_count > size / 6):  # not worth importing SciPy for
        spectrum, all_vectors = np.linalg.eigh(gram.matrix)
        spectrum = np.maximum(spectrum[::-1], 0)
        vectors = all_vectors.T[::-1][: goal.count.among(spectrum)].copy()
    else:
        spectrum, vectors = _by_tridiagonal(gram.matrix, goal.count, np.float64, workers)
    k = len(vectors)
    return _measured(spectrum[:k], vectors, gram.times(vectors, workers), Tail.of(spectrum[k:]))


def _by_tridiagonal(matrix: Floats, count: Count, dtype: Any, workers: Workers) -> tuple[Floats, Array]:
    """Every eigenvalue, descending, and the vectors that the count asks for. Only those are transformed back."""
    from scipy.linalg import lapack

    size = len(matrix)
    store = np.zeros(size * size + 1, dtype)
    store[:-1] = matrix.ravel()
    tridiagonalise = lapack.ssytrd if dtype == np.float32 else lapack.dsytrd
    reflect = lapack.sormqr if dtype == np.float32 else lapack.dormqr
    with workers.lapack(size):
        square = store[:-1].reshape(size, size).T
        _, diagonal, beside, factors, _ = tridiagonalise(square, lower=True, lwork=64 * size, overwrite_a=True)
        spectrum, inner = _tridiagonal_pairs(diagonal.astype(float), beside.astype(float), count)
    # The reflectors act on all but the first coordinate. One place on, the same memory holds them as QR would.
    reflectors = store[1 : 1 + size * (size - 1)].reshape(size - 1, size).T
    vectors = np.zeros((inner.shape[1], size + 1), dtype)
    vectors[:, :-1] = np.where(np.abs(inner) > np.finfo(dtype).eps ** 2, inner, 0).T  # subnormal numbers are slow
    reflectors[-1] = 0
    with workers.lapack(size, len(vectors)):
        workspace = 64 * len(vectors) + 65 * 64
        moved = reflect("L", "N", reflectors, factors, vectors[:, 1:].T, workspace)[0]
    vectors[:, 1:] = moved.T
    return spectrum, vectors[:, :-1].copy()


def _tridiagonal_pairs(diagonal: Floats, beside: Floats, count: Count) -> tuple[Floats, Array]:
    """A tridiagonal matrix's eigenpairs, in float64 since in float32 LAPACK would neglect couplings of 1e-6 λ₁."""
    from scipy.linalg import eigh_tridiagonal, lapack

    size = len(diagonal)
    k = count.max_count
    if count.share is None and k <= FEW_VECTORS * size:
        values, failed = lapack.dsterf(diagonal, beside)
        vectors, unsettled = lapack.dstein(diagonal, beside, values[-k:], np.ones(size, "i"), np.full(size, size, "i"))
        # Inverse iteration can lose its way among many tied eigenvalues.
        if not (failed or unsettled) and np.abs(vectors.T @ vectors - np.eye(k)).max() < 1e-13:
            return np.maximum(values[::-1], 0), vectors[:, ::-1]
    values, vectors = eigh_tridiagonal(diagonal, beside)
    values = np.maximum(values[::-1], 0)
    return values, vectors[:, ::-1][:, : count.among(values)]
