"""The twins of the kernels for symmetric matrices and their eigenpairs."""

import numpy as np

from pcakit._base import Array, Floats
from pcakit._kernels.twins.shared import strips


def tridiagonalise(matrix: Floats, reflectors: Array, diagonal: Floats, beside: Floats) -> None:
    """Reduces a symmetric matrix to T = … H₁ H₀ matrix H₀ H₁ …, in the precision of `reflectors`.

    Hⱼ = I − v vᵀ, where v is row j of `reflectors`. It is 0 up to place j, and its squared length is 2 or 0.
    """
    from scipy.linalg import lapack

    reduce = lapack.ssytrd if reflectors.dtype == np.float32 else lapack.dsytrd
    reflectors[:] = matrix
    _, diagonal[:], beside[:], factors, _ = reduce(reflectors.T, lower=True, lwork=64 * len(matrix), overwrite_a=True)
    for j, factor in enumerate(factors):
        reflectors[j, : j + 1] = 0
        reflectors[j, j + 1] = 1
        reflectors[j] *= np.sqrt(factor)
    reflectors[-1] = 0


def reflect(reflectors: Array, back: bool, vectors: Array) -> None:
    """Takes each vector through the reflections of `tridiagonalise` in place, from the last to the first if `back`.

    With V a block of reflectors, their product is I − Vᵀ (I + U)⁻¹ V, where U is VVᵀ above its diagonal.
    """
    for first in sorted(range(0, len(reflectors), 96), reverse=back):
        block = reflectors[first : first + 96, first:]
        triangle = np.triu(block @ block.T)
        np.fill_diagonal(triangle, 1)
        inverse = np.linalg.inv(triangle)
        for some in strips(len(vectors)):
            ends = vectors[some, first:]
            ends -= (ends @ block.T @ (inverse.T if back else inverse)) @ block


def tridiagonal_values(diagonal: Floats, beside: Floats, first: int, bits: int, values: Floats) -> None:
    """Eigenvalues of a tridiagonal matrix of norm up to 1, from the `first` largest down, to at least so many bits.

    A negative one is given as 0.
    """
    from scipy.linalg import eigvalsh_tridiagonal

    ascending = eigvalsh_tridiagonal(diagonal, beside, lapack_driver="sterf")
    values[:] = np.maximum(ascending[::-1][first : first + len(values)], 0)


def tridiagonal_vectors(diagonal: Floats, beside: Floats, values: Floats, vectors: Floats) -> None:
    """A unit eigenvector for each eigenvalue of a tridiagonal matrix. Close eigenvalues can get much the same one."""

    def pivots(shifted: Floats, couplings: Floats) -> Floats:
        rows = shifted.copy()
        for i, row in enumerate(rows):
            if i:
                row -= couplings[i - 1] ** 2 / rows[i - 1]
            row[np.abs(row) < 1e-100] = 1e-100
        return rows

    shifted = diagonal[:, None] - values
    down = pivots(shifted, beside)
    up = pivots(shifted[::-1], beside[::-1])[::-1]
    twists = np.abs(down + up - shifted).argmin(axis=0)
    entries = np.zeros(shifted.shape)
    entries[twists, np.arange(len(values))] = 1
    for i in reversed(range(len(beside))):
        entries[i] -= np.where(i < twists, beside[i] / down[i] * entries[i + 1], 0)
    for i in range(len(beside)):
        entries[i + 1] -= np.where(i >= twists, beside[i] / up[i + 1] * entries[i], 0)
    entries[np.abs(entries) < 1e-30] = 0
    vectors[:] = (entries / np.linalg.norm(entries, axis=0)).T


def tridiagonal_residuals(diagonal: Floats, beside: Floats, values: Floats, vectors: Floats, residuals: Floats) -> None:
    """The length of T v − λ v, for each of these values and its vector."""
    missed = (diagonal - values[:, None]) * vectors
    missed[:, 1:] += beside * vectors[:, :-1]
    missed[:, :-1] += beside * vectors[:, 1:]
    residuals[:] = np.linalg.norm(missed, axis=1)


def small_eigenpairs(matrix: Floats, values: Floats, vectors: Floats, residuals: Floats) -> None:
    """Every eigenpair, with the first so many residuals. The values descend, and a negative one is given as 0."""
    ascending, columns = np.linalg.eigh(matrix)
    values[:] = np.maximum(ascending[::-1], 0)
    vectors[:] = columns.T[::-1]
    measured = slice(len(residuals))
    residuals[:] = np.linalg.norm(vectors[measured] @ matrix - values[measured, None] * vectors[measured], axis=1)


def mirror(matrix: Floats, first: int, end: int) -> None:
    """Copies these rows of the upper triangle onto the lower one."""
    corner = matrix[first:end, first:end]
    np.copyto(corner, corner.T.copy(), where=np.tri(len(corner), dtype=bool))
    matrix[end:, first:end] = matrix[first:end, end:].T


def with_positive_lead(rows: Floats, signed_rows: Floats, signs: Floats) -> None:
    """Gives each row the sign that makes its lead positive.

    That is its first entry within 1e-3 of its largest in size, so that rounding cannot decide a tie.
    """
    for position, row in enumerate(rows):
        sizes = np.abs(row)
        signs[position] = -1 if row[np.argmax(sizes >= (1 - 1e-3) * sizes.max())] < 0 else 1
        signed_rows[position] = row * signs[position] + 0.0  # which turns −0 into 0
