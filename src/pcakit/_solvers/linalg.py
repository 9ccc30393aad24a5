"""Small dense steps that the solvers share."""

import numpy as np

from pcakit._base import Floats


def row_norms(rows: Floats) -> Floats:
    return np.asarray(np.sqrt(np.vecdot(rows, rows)))


def lead_signs(rows: Floats) -> Floats:
    """The sign of each row's first entry within 1e-3 of its largest in size, so that rounding cannot decide a tie."""
    sizes = np.abs(rows)
    leads = (sizes >= (1 - 1e-3) * np.maximum.reduce(sizes, axis=1, keepdims=True)).argmax(axis=1)
    return np.asarray(np.sign(rows[np.arange(len(rows)), leads]))


def orthonormal(rows: Floats) -> Floats:
    """Gram–Schmidt on the rows, in their order. A dependent row becomes some unit vector normal to the rest."""
    gram = rows @ rows.T
    norms = np.sqrt(gram.diagonal())
    if norms.min() > 1e-140:
        try:
            factor = np.linalg.cholesky(gram / norms / norms[:, None])
        except np.linalg.LinAlgError:
            pass
        else:
            # Cholesky QR is several times faster than Householder's, and loses the square of the condition.
            inverse = np.linalg.inv(factor)
            growth = np.abs(inverse).max()
            if growth < 1e5:
                nearly_orthonormal: Floats = (inverse / norms) @ rows
                return nearly_orthonormal if growth < 2 else orthonormal(nearly_orthonormal)
    return np.ascontiguousarray(np.linalg.qr(rows.T)[0].T)
