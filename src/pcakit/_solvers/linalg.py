"""Small dense steps that the solvers share."""

import numpy as np

from pcakit import _kernels
from pcakit._base import ROWS, Array, Floats, Workers
from pcakit._base.sharing import ALONE, MOVE_WORK, bands, in_bands, product
from pcakit._blocks import DenseBlock

#: With up to so many vectors, our kernel beats BLAS, which would first copy the large matrix.
_FEW_VECTORS = 32
#: So many entries stay in cache, where that copy costs less than setting up the kernel.
_CACHED_ENTRIES = 1 << 16


def row_norms(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.vecdot(rows, rows)))


def with_positive_lead(rows: Floats, workers: Workers = ALONE) -> tuple[Floats, Floats]:
    """The rows with their leading entries positive, and the signs that they were multiplied by.

    A row's lead is its first entry within 1e-3 of its largest in size, so that rounding cannot decide a tie.
    """
    rows = np.ascontiguousarray(rows, float)
    signed, signs = np.empty(rows.shape), np.empty(len(rows))

    def sign(band: slice) -> None:
        _kernels.active.with_positive_lead(rows[band], signed[band], signs[band])

    in_bands(len(rows), 2 * MOVE_WORK * rows.size, workers, sign)
    return signed, signs


def times_symmetric(vectors: Floats, matrix: Array, workers: Workers) -> Floats:
    """The product vectors · matrix, in the matrix's precision."""
    single = matrix.dtype == np.float32
    if not single and (matrix.size <= _CACHED_ENTRIES or len(vectors) > _FEW_VECTORS):
        return product(vectors, matrix, workers)
    vectors = np.ascontiguousarray(vectors)
    images = np.zeros((len(matrix), len(vectors)))

    def fill(rows: slice) -> None:
        band = DenseBlock(matrix[rows], axis=ROWS, start=rows.start, weights=None)
        band.multiply(vectors, images[rows], band.row_weights(), None, single)

    in_bands(len(matrix), matrix.size * (len(vectors) + MOVE_WORK), workers, fill)
    return images.T.copy()


def part_within(rows: Floats, basis: Floats, workers: Workers) -> Floats:
    """The projection of the rows onto the span of an orthonormal basis. A few rows read it only once."""
    is_long = basis.shape[1] > 16 * len(basis)  # so that each thread's copy of the result would be dear
    if basis.size <= _CACHED_ENTRIES or len(rows) > _FEW_VECTORS or is_long:
        return product(product(rows, basis.T, workers), basis, workers)
    rows = np.ascontiguousarray(rows)
    runs = bands(len(basis), basis.size * (2 * len(rows) + MOVE_WORK), workers)
    parts = np.zeros((len(runs), *rows.shape))

    def project(_: None, position: int) -> None:
        band = DenseBlock(basis[runs[position]], axis=ROWS, start=0, weights=None)
        coefficients = np.zeros((band.shape[0], len(rows)))
        band.multiply(rows, coefficients, band.row_weights(), parts[position], single=False)

    workers.deal(range(len(runs)), [None] * len(runs), project)
    return np.asarray(parts.sum(axis=0))


def _lower_inverse(lower: Array) -> Floats:
    """The inverse of a lower triangular matrix, by halves. NumPy's own does not use the zeros."""
    if len(lower) <= 64:
        return np.asarray(np.linalg.inv(lower))
    top, bottom = slice(len(lower) // 2), slice(len(lower) // 2, None)
    inverse = np.zeros(lower.shape)
    inverse[top, top] = _lower_inverse(lower[top, top])
    inverse[bottom, bottom] = _lower_inverse(lower[bottom, bottom])
    inverse[bottom, top] = -inverse[bottom, bottom] @ lower[bottom, top] @ inverse[top, top]
    return inverse


def orthonormal(rows: Floats, workers: Workers = ALONE) -> Floats:
    """Gram–Schmidt on the rows, in their order. A dependent row becomes some unit vector normal to the rest."""
    gram = product(rows, rows.T, workers)
    norms = np.sqrt(gram.diagonal())
    if norms.min() > 1e-140:
        try:
            factor = np.linalg.cholesky(gram / norms / norms[:, None])
        except np.linalg.LinAlgError:
            pass
        else:
            # Cholesky QR is several times faster than Householder's, and loses the square of the condition.
            inverse = _lower_inverse(factor)
            growth = np.abs(inverse).max()
            if growth < 1e5:
                nearly_orthonormal = product(inverse / norms, rows, workers)
                return nearly_orthonormal if growth < 2 else orthonormal(nearly_orthonormal, workers)
    return np.ascontiguousarray(np.linalg.qr(rows.T)[0].T)
