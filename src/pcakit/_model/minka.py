"""The number of components by Bayesian evidence.

T. P. Minka, "Automatic choice of dimensionality for PCA", NIPS 2000, equation 30.
"""

from math import lgamma, log, pi

import numpy as np

from pcakit._base import Floats


def _log_curvatures(curvature: Floats) -> float:
    """The sum of the logarithms of the posterior's curvatures, of which there is one for each pair of eigenvalues."""
    # Between tied eigenvalues Laplace's Gaussian would be infinitely wide. Sampling parts two equal variances
    # by about 2λ/√n, so a tie gets the curvature of that gap: n (Δ/λ)² = 4.
    return float(np.log(np.where(curvature < 1e-6, 4, curvature)).sum())


def log_evidence(spectrum: Floats, n_rows: float) -> Floats:
    """ln p(data | k) up to a constant, for k = 0 … d − 1, from all d eigenvalues in descending order."""
    d = len(spectrum)
    evidence = np.full(d, -np.inf)
    if not spectrum[0] > 0:
        return evidence
    values = spectrum / spectrum[0]
    rank = int(np.count_nonzero(values))
    evidence[0] = -n_rows * d / 2 * log(values.mean())
    # These two are running sums, to which each new component adds.
    log_prior = 0.0
    among_kept = 0.0
    for k in range(1, min(rank, d - 1) + 1):
        kept = values[:k]
        newest = values[k - 1]
        noise = max(values[k:].mean(), 1e-15 * values[rank - 1])
        log_prior += lgamma((d - k + 1) / 2) - (d - k + 1) / 2 * log(pi) - log(2)
        among_kept += _log_curvatures(n_rows * (kept[:-1] - newest) * (1 / newest - 1 / kept[:-1]))
        kept_with_discarded = _log_curvatures(n_rows * (kept[:, None] - values[k:]) * (1 / noise - 1 / kept[:, None]))
        n_parameters = d * k - k * (k + 1) / 2
        evidence[k] = (
            log_prior
            - n_rows / 2 * (np.log(kept).sum() + (d - k) * log(noise))
            + (n_parameters + k) / 2 * log(2 * pi)
            - (among_kept + kept_with_discarded) / 2
            - k / 2 * log(n_rows)
        )
    return evidence


def most_evident_count(spectrum: Floats, n_rows: float) -> int:
    """The number of components with the most evidence. It is at least 1, as in scikit-learn."""
    if len(spectrum) <= 1:
        return 1
    return int(log_evidence(spectrum, n_rows)[1:].argmax()) + 1
