"""Every eigenvalue of a symmetric matrix, and its leading eigenvectors, by way of its tridiagonal form.

Only the reduction is on one thread. Each eigenvalue and each vector is then found apart from the others.
"""

import math
from typing import NamedTuple

import numpy as np

from pcakit import _kernels
from pcakit._base import Array, Floats, Positions, Workers, tuning
from pcakit._base.sharing import in_bands, in_strips
from pcakit._kernels import twins
from pcakit._operator import ROUNDOFF
from pcakit._solvers.goal import Count
from pcakit._solvers.linalg import orthonormal

#: The bits to which the wanted eigenvalues are found; and the others, after a reduction in float64 and in float32.
_ALL_BITS, _TAIL_BITS, _SINGLE_TAIL_BITS = 52, 36, 18
#: The multiplications that take as long as one halving, and as one vector, for each row of the matrix.
_HALVING_WORK, _VECTOR_WORK = 6, 250
#: So many vectors are worked on at a time.
_BLOCK = 64
#: The longest vectors that the kernel reflects at its full speed.
_CACHED_VECTOR_BYTES = 7000
#: An overlap up to this is removed to first order, which leaves its square.
_SMALL_OVERLAP = 1e-8
#: An overlap that cannot be more than this is left.
_NO_OVERLAP = 1e-13


class Eigensystem(NamedTuple):
    """The eigenvalues, which descend and are never negative, and the leading eigenvectors in a reflected basis."""

    values: Floats
    reflected_vectors: Floats  # a row for each
    #: The v of each reflection I − v vᵀ that leads to that basis. There may be none.
    reflectors: Array

    def vectors(self, workers: Workers, count: int | None = None) -> Array:
        """The first so many eigenvectors, or all that were found, in the precision of the reflections."""
        return _reflected(self.reflected_vectors[:count], self.reflectors, workers, back=True)

    def entries(self, places: Positions, workers: Workers) -> Floats:
        """Just these entries of every eigenvector that was found, which costs far less than the vectors."""
        if not len(self.reflectors):
            return self.reflected_vectors[:, places]
        axes = np.zeros((len(places), len(self.values)))
        axes[np.arange(len(places)), places] = 1
        return np.asarray(self.reflected_vectors @ _reflected(axes, self.reflectors, workers, back=False).T)


def small_eigenpairs(matrix: Floats, n_measured: int = 0) -> tuple[Floats, Floats, Floats]:
    """Every eigenvalue and eigenvector of a small matrix, by QR steps; and the residuals of the first so many."""
    size = len(matrix)
    values, vectors, residuals = np.empty(size), np.empty((size, size)), np.empty(min(size, n_measured))
    _kernels.active.small_eigenpairs(np.ascontiguousarray(matrix), values, vectors, residuals)
    return values, vectors, residuals


def eigensystem(matrix: Floats, count: Count, workers: Workers, single: bool = False) -> Eigensystem:
    """The eigenvalues, and the vectors that the count asks for. With `single` the reduction is in float32."""
    size = len(matrix)
    if size < tuning.TRIDIAGONAL_ORDER:
        values, vectors, _ = small_eigenpairs(matrix)
        return Eigensystem(values, vectors[: count.among(values)], np.empty((0, size)))

    reflectors = np.empty((size, size), np.float32 if single else np.float64)
    diagonal, beside = np.empty(size), np.empty(size - 1)
    if reflectors.nbytes <= tuning.SWEPT_BYTES:
        _kernels.active.tridiagonalise(np.ascontiguousarray(matrix), reflectors, diagonal, beside)
    else:  # LAPACK moves half as many bytes, and has threads
        with workers.lapack(size):
            twins.tridiagonalise(matrix, reflectors, diagonal, beside)

    # From here on it is float64, since float32 would neglect couplings of 1e-6 λ₁.
    _, exponent = math.frexp(np.abs(diagonal).max() + 2 * np.abs(beside).max())
    norm_bound = 2.0**exponent
    tridiagonal = _Tridiagonal(diagonal / norm_bound, beside / norm_bound, workers)
    tail_bits = _SINGLE_TAIL_BITS if single else _TAIL_BITS
    values = tridiagonal.values(count.max_count if count.share is None else size, tail_bits)
    k = count.among(values * norm_bound)
    return Eigensystem(values * norm_bound, tridiagonal.vectors(values[:k]), reflectors)


class _Tridiagonal(NamedTuple):
    """A tridiagonal matrix whose norm is about 1, and no more."""

    diagonal: Floats
    beside: Floats
    workers: Workers

    def values(self, n_exact: int, tail_bits: int) -> Floats:
        """All the eigenvalues: so many to every bit, and the others to fewer."""
        size = len(self.diagonal)
        values = np.empty(size)

        def bisect(run: slice) -> None:
            bits = _ALL_BITS if run.start < n_exact else tail_bits
            _kernels.active.tridiagonal_values(self.diagonal, self.beside, run.start, bits, values[run])

        height = size if _kernels.active is twins else 24  # the twin finds them all at every call
        in_strips(size, height, size**2 * tail_bits * _HALVING_WORK, self.workers, bisect)
        return np.minimum.accumulate(values)

    def vectors(self, values: Floats) -> Floats:
        """Orthonormal eigenvectors for these leading eigenvalues."""
        are_apart = (-np.diff(values) > 1e3 * ROUNDOFF * values[1:]).all()
        vectors = self._twisted_vectors(values) if are_apart else None
        if vectors is not None:
            return vectors
        from scipy.linalg import eigh_tridiagonal

        # Divide and conquer is safe among ties.
        _, columns = eigh_tridiagonal(self.diagonal, self.beside)
        leading = columns.T[::-1][: len(values)]
        return np.where(np.abs(leading) > 1e-30, leading, 0)  # subnormal numbers are slow

    def _twisted_vectors(self, values: Floats) -> Floats | None:
        """The vectors one by one, or None if ties have spoilt any.

        Two of them overlap by at most the sum of their residuals over their gap. So only those of close values need
        be made orthogonal, and that adds no more than rounding to a residual.
        """
        k, size = len(values), len(self.diagonal)
        rough, vectors = np.empty((k, size)), np.empty((k, size))
        rough_residuals, overlaps, residuals = np.empty((3, k))

        def find(run: slice) -> None:
            _kernels.active.tridiagonal_vectors(self.diagonal, self.beside, values[run], rough[run])
            rough_residuals[run] = self._residuals(values[run], rough[run])

        def orthogonalise(run: slice) -> None:
            reach = (rough_residuals[: run.start] + rough_residuals[run].max()) / _NO_OVERLAP
            is_close = np.append(values[: run.start] - values[run.start] <= reach, True)
            first = int(is_close.argmax())
            earlier = rough[first : run.stop]
            overlap = np.tril(rough[run] @ earlier.T, run.start - first - 1)
            overlaps[run] = np.abs(overlap).max(axis=1)
            np.subtract(rough[run], overlap @ earlier, out=vectors[run])
            residuals[run] = self._residuals(values[run], vectors[run])

        work = k * size * _VECTOR_WORK
        in_strips(k, _BLOCK, work, self.workers, find)
        in_strips(k, _BLOCK, work, self.workers, orthogonalise)
        if not overlaps.max() < 0.1:
            return None
        if overlaps.max() > _SMALL_OVERLAP:
            vectors = orthonormal(vectors, self.workers)
            residuals = self._residuals(values, vectors)
        return vectors if residuals.max() <= 40 * ROUNDOFF else None

    def _residuals(self, values: Floats, vectors: Floats) -> Floats:
        residuals = np.empty(len(values))
        rows = np.ascontiguousarray(vectors)
        _kernels.active.tridiagonal_residuals(self.diagonal, self.beside, values, rows, residuals)
        return residuals


def _coarse(numbers: Floats) -> Array:
    """Numbers of size up to 1 in float32, less any so small that their products would be subnormal, and slow."""
    coarse = numbers.astype(np.float32, order="C")
    coarse *= np.abs(coarse) > 1e-18
    return coarse


def _reflected(rows: Floats, reflectors: Array, workers: Workers, *, back: bool) -> Array:
    """The rows through all the reflections: into the tridiagonal form's basis, or back out of it."""
    moved = _coarse(rows) if reflectors.dtype == np.float32 else rows.copy()
    if len(reflectors):
        work = len(rows) * reflectors.size
        # BLAS is the quicker where a few vectors outgrow the nearest cache, and there are enough to pay for its set-up.
        kernels = (
            twins
            if reflectors[0].nbytes > _CACHED_VECTOR_BYTES and len(rows) > _BLOCK * workers.threads
            else _kernels.active
        )
        in_bands(len(rows), work, workers, lambda band: kernels.reflect(reflectors, back, moved[band]))
    return moved
