"""An estimate with negative eigenvalues, made a covariance matrix without losing its small components."""

import numpy as np

from pcakit._base import Floats

#: A component stands clear of the estimate's errors from this many times its most negative eigenvalue.
_CLEAR = 3
_ROUNDING = 1e-9


def made_definite(matrix: Floats) -> Floats:
    """With the same trace, and the same clear components but for the common factor that this takes.

    The errors of the widest variables can exceed the whole variance of the narrow ones. So the rest of the space is
    taken from the correlations, mended, in which every variable's errors are of one size.
    """
    deviation = np.sqrt(np.maximum(matrix.diagonal(), 0))
    inverse = 1 / np.where(deviation > 0, deviation, np.inf)
    correlations = matrix * inverse * inverse[:, None]
    if _is_definite(correlations + _ROUNDING * np.eye(len(matrix))):
        return matrix
    values, vectors = np.linalg.eigh(correlations)
    root = vectors * np.sqrt(_shrunk(np.maximum(values, 0), int(np.count_nonzero(deviation))))
    root *= (deviation / np.maximum(np.linalg.norm(root, axis=1), 1e-150))[:, None]

    values, vectors = np.linalg.eigh(matrix)
    is_clear = values > _CLEAR * abs(values[0])
    clear = vectors[:, is_clear]
    root -= clear @ (clear.T @ root)
    root = np.hstack([clear * np.sqrt(values[is_clear]), root])
    root[deviation == 0] = 0
    mended = root @ root.T
    return np.asarray(mended * (matrix.trace() / mended.trace()))


def _is_definite(matrix: Floats) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def _shrunk(values: Floats, total: float) -> Floats:
    """λ³ / (λ² + c²), with the c that gives this total. It takes the excess from the small ones, which are noise."""
    logs = np.linspace(np.log(values.max() * len(values)), np.log(_ROUNDING), 100)
    totals = (values**3 / (values**2 + np.exp(2 * logs)[:, None])).sum(axis=1)
    return np.asarray(values**3 / (values**2 + np.exp(2 * np.interp(total, totals, logs))))
