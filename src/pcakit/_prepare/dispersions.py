"""The trend of the negative binomial dispersion over the genes' means, blind to any design.

M. I. Love, W. Huber and S. Anders, "Moderated estimation of fold change and dispersion for RNA-seq data with DESeq2",
Genome Biology 15, 2014.
"""

from typing import NamedTuple

import numpy as np

from pcakit._base import Floats

#: DESeq2's bounds on a dispersion and on an expected count.
_MIN_DISPERSION = 1e-8
_MAX_DISPERSION = 10
_MIN_EXPECTED = 0.5
#: DESeq2's bounds on a gene's dispersion over the trend's, beyond which the gene is left out of the trend.
_MIN_RATIO = 1e-4
_MAX_RATIO = 15
#: So many bisections leave a dispersion within 0.3% of the maximum, which averages out in the trend.
_BISECTIONS = 12
#: So many counts are worked on at a time.
_STRIP_CELLS = 1 << 16
_MAX_ROUNDS = 100
#: The trend's two coefficients cannot be told apart on fewer genes.
_MIN_GENES = 10
#: A coefficient of the trend that falls to this counts as 0.
_VANISHED = 1e-10


class Samples(NamedTuple):
    counts: Floats  # a row for each sample, with NaN for gaps
    sizes: Floats  # the size factors
    weights: Floats  # how many samples each row stands for


class Trend(NamedTuple):
    """The dispersion at the mean μ is `asymptote` + `extra_poisson` / μ."""

    asymptote: float
    extra_poisson: float


def dispersion_trend(samples: Samples) -> Trend:
    """The trend in these counts. It is constant, with no `extra_poisson`, if dispersions do not fall with the mean."""
    width = max(1, _STRIP_CELLS // len(samples.sizes))
    strips = [
        _gene_dispersions(samples._replace(counts=samples.counts[:, first : first + width]))
        for first in range(0, samples.counts.shape[1], width)
    ]
    means, dispersions = np.hstack(strips)
    is_dispersed = dispersions > 10 * _MIN_DISPERSION
    if not is_dispersed.any():
        return Trend(_MIN_DISPERSION, extra_poisson=0.0)
    trend = _falling_trend(means[is_dispersed], dispersions[is_dispersed], means[~is_dispersed])
    if trend is not None:
        return trend
    ordered = np.sort(dispersions[is_dispersed])
    n_trimmed = len(ordered) // 1000
    trimmed_mean = float(ordered[n_trimmed : len(ordered) - n_trimmed].mean())
    return Trend(trimmed_mean, extra_poisson=0.0)


def _gene_dispersions(samples: Samples) -> Floats:
    """The normalised means and the dispersions of the genes that have any count, as the two rows of an array."""
    sizes = samples.sizes[:, None]
    weights = samples.weights[:, None] * ~np.isnan(samples.counts)
    counts = np.nan_to_num(samples.counts)
    is_expressed = ((counts * weights).sum(axis=0) > 0) & (weights.sum(axis=0) > 1)
    counts = counts[:, is_expressed]
    weights = weights[:, is_expressed]
    n_samples = weights.sum(axis=0)
    means = (weights * counts / sizes).sum(axis=0) / n_samples
    squares = (weights * (counts / sizes - means) ** 2).sum(axis=0)

    # As in DESeq2, a gene that varies no more than Poisson counts would, by either of two moment estimates, has none.
    exceeds_depth = squares / (n_samples - 1) > means * (weights / sizes).sum(axis=0) / n_samples
    floored = np.maximum(means, 1)
    exceeds_mean = squares + n_samples * (floored - means) ** 2 > n_samples * floored
    varies = exceeds_depth & exceeds_mean

    dispersions = np.full(len(means), _MIN_DISPERSION)
    expected = np.maximum(sizes * means[varies], _MIN_EXPECTED)
    max_dispersion = max(_MAX_DISPERSION, float(samples.weights.sum()))
    dispersions[varies] = _most_likely(counts[:, varies], expected, weights[:, varies], max_dispersion)
    return np.array([means, dispersions])


def _most_likely(counts: Floats, expected: Floats, weights: Floats, max_dispersion: float) -> Floats:
    """Each gene's α where the Cox–Reid likelihood, ℓ(α) − ½ ln Σ μ / (1 + αμ), stops rising. It bisects ln α."""
    from scipy.special import digamma

    low = np.full(counts.shape[1], np.log(_MIN_DISPERSION))
    span = np.log(max_dispersion / _MIN_DISPERSION)
    for _ in range(_BISECTIONS):
        span /= 2
        alpha = np.exp(low + span)
        damping = 1 / (1 + alpha * expected)
        terms = digamma(1 / alpha) - digamma(counts + 1 / alpha) - np.log(damping)
        terms += alpha * (counts - expected) * damping
        information = expected * damping
        adjustment = (weights * information**2).sum(axis=0) / (weights * information).sum(axis=0) / 2
        slope = (weights * terms).sum(axis=0) / alpha**2 + adjustment
        low = np.where(slope > 0, low + span, low)
    return np.asarray(np.exp(low + span / 2))


def _falling_trend(means: Floats, dispersions: Floats, undispersed_means: Floats) -> Trend | None:
    """The trend that falls with the mean, or None if there is none.

    It comes of Gamma regressions, each without the genes that lay far from the last. The first has every gene.
    """
    if len(means) < _MIN_GENES:
        return None
    dispersions = np.r_[dispersions, np.full(len(undispersed_means), _MIN_DISPERSION)]
    design = np.c_[np.ones(len(dispersions)), 1 / np.r_[means, undispersed_means]]
    coefficients = np.ones(2)
    for _ in range(_MAX_ROUNDS):
        before = coefficients
        coefficients = _gamma_regression(design, dispersions, coefficients)
        if coefficients.min() <= _VANISHED:
            return None
        if np.sum(np.log(coefficients / before) ** 2) < 1e-6:
            break
        ratios = dispersions / (design @ coefficients)
        is_near = (ratios >= _MIN_RATIO) & (ratios < _MAX_RATIO)
        design = design[is_near]
        dispersions = dispersions[is_near]
    asymptote, extra_poisson = coefficients.tolist()
    return Trend(asymptote, extra_poisson)


def _gamma_regression(design: Floats, targets: Floats, coefficients: Floats) -> Floats:
    """The coefficients of a Gamma regression with the identity link, by reweighted least squares from these.

    A coefficient whose best value is negative tends to 0.
    """
    for _ in range(_MAX_ROUNDS):
        fitted = design @ coefficients
        proposed = np.linalg.lstsq(design / fitted[:, None], targets / fitted)[0]
        # Half steps, since whole ones can swing for ever; and none that crosses 0.
        proposed = np.maximum((proposed + coefficients) / 2, coefficients / 4)
        if np.abs(proposed / coefficients - 1).max() < 1e-9 or proposed.min() <= _VANISHED:
            return np.asarray(proposed)
        coefficients = proposed.astype(float)
    return coefficients
