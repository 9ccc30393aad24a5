"""An estimate with negative eigenvalues, made a covariance matrix without losing its small components."""

import numpy as np

from pcakit._base import Floats

#: A component stands clear of the estimate's errors from this many times its most negative eigenvalue.
_CLEAR = 3
_ROUNDING = 1e-9


def made_definite(matrix: Floats) -> Floats:
    """A positive semidefinite matrix with the trace of this one, and with its clear components.

    Their variances change only by the common factor that keeps the trace. The errors of the variables that vary most
    can exceed the whole variance of those that vary least. So the rest of the space is taken from the correlations,
    mended, in which every variable's errors are of one size.
    """
    deviation = np.sqrt(np.maximum(matrix.diagonal(), 0))
    inverse = 1 / np.where(deviation > 0, deviation, np.inf)
    correlations = matrix * inverse * inverse[:, None]
    if _is_definite(correlations + _ROUNDING * np.eye(len(matrix))):
        return matrix
    rest = _root_of_mended(correlations, deviation)

    values, vectors = np.linalg.eigh(matrix)
    is_clear = values > _CLEAR * abs(values[0])
    clear = vectors[:, is_clear]
    rest -= clear @ (clear.T @ rest)
    root = np.hstack([clear * np.sqrt(values[is_clear]), rest])
    root[deviation == 0] = 0
    mended = root @ root.T
    return np.asarray(mended * (matrix.trace() / mended.trace()))


def _root_of_mended(correlations: Floats, deviation: Floats) -> Floats:
    """An R for which R Rᵀ has these deviations, and these correlations without their negative eigenvalues."""
    values, vectors = np.linalg.eigh(correlations)
    n_varying = int(np.count_nonzero(deviation))
    root: Floats = vectors * np.sqrt(_shrunk(np.maximum(values, 0), total=n_varying))
    root *= (deviation / np.maximum(np.linalg.norm(root, axis=1), 1e-150))[:, None]
    return root


def _is_definite(matrix: Floats) -> bool:
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def _shrunk(values: Floats, total: float) -> Floats:
    """The values λ shrunk to λ³ / (λ² + c²), with the c that gives this total.

    That takes the excess from the small ones, which are noise.
    """
    trial_log_c = np.linspace(np.log(values.max() * len(values)), np.log(_ROUNDING), 100)
    trial_totals = (values**3 / (values**2 + np.exp(2 * trial_log_c)[:, None])).sum(axis=1)
    log_c = np.interp(total, trial_totals, trial_log_c)
    return np.asarray(values**3 / (values**2 + np.exp(2 * log_c)))
