"""The leading eigenpairs of each of many symmetric matrices, with few calls for each."""

import numpy as np

from pcakit import _kernels
from pcakit._base import Array, Floats, Positions, tuning
from pcakit._base.sharing import ALONE
from pcakit._kernels import twins
from pcakit._operator import ROUNDOFF
from pcakit._solvers.goal import Count
from pcakit._solvers.tridiagonal import eigensystem

#: From this order, and for up to this share of the pairs, it pays to find each apart from the others.
_MIN_ORDER_APART = 16
_MAX_SHARE_APART = 1 / 2
#: The residual and the overlap that such vectors may have.
_MAX_RESIDUAL = 32 * ROUNDOFF
_MAX_OVERLAP = 1e-10


def leading_of_each(matrices: Floats, k: int, is_wanted: Array) -> tuple[Floats, Floats]:
    """Matrices × k eigenvalues, and matrices × k × order eigenvectors. Both are 0 for a matrix that is not wanted.

    The matrices have a trace of 1, and no eigenvalue below 0 but by rounding.
    """
    count, order, _ = matrices.shape
    matrices = np.ascontiguousarray(matrices)
    values, vectors = np.zeros((count, k)), np.zeros((count, k, order))
    left = np.flatnonzero(is_wanted)
    if order >= _MIN_ORDER_APART and k <= _MAX_SHARE_APART * order and _kernels.active is not twins:
        left = _find_apart(matrices, left, values, vectors)

    if order >= tuning.TRIDIAGONAL_ORDER:
        for position in left.tolist():
            system = eigensystem(matrices[position], Count(k), ALONE)
            values[position], vectors[position] = system.values[:k], system.vectors(ALONE)
        return values, vectors
    all_values, all_vectors, no_residuals = np.empty(order), np.empty((order, order)), np.empty(0)
    for position in left.tolist():
        _kernels.active.small_eigenpairs(matrices[position], all_values, all_vectors, no_residuals)
        values[position], vectors[position] = all_values[:k], all_vectors[:k]
    return values, vectors


def _find_apart(matrices: Floats, wanted: Positions, values: Floats, vectors: Floats) -> Positions:
    """Fills in the pairs by bisection and twisted factorisations, and returns the matrices where ties spoilt those."""
    kernels = _kernels.active
    _, k, order = vectors.shape
    reflectors, diagonal, beside = np.empty((order, order)), np.empty(order), np.empty(order - 1)
    for position in wanted.tolist():
        its_values, its_vectors = values[position], vectors[position]
        kernels.tridiagonalise(matrices[position], reflectors, diagonal, beside)
        kernels.tridiagonal_values(diagonal, beside, 0, 52, its_values)
        kernels.tridiagonal_vectors(diagonal, beside, its_values, its_vectors)
        kernels.reflect(reflectors, True, its_vectors)

    missed = vectors @ matrices - values[:, :, None] * vectors
    overlaps = vectors @ vectors.swapaxes(1, 2) - np.eye(k)
    is_good = (np.vecdot(missed, missed) <= _MAX_RESIDUAL**2).all(axis=1)
    is_good &= (np.abs(overlaps) <= _MAX_OVERLAP).all(axis=(1, 2))
    return np.asarray(wanted[~is_good[wanted]])
