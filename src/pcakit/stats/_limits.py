"""The distributions of T² and Q for new rows, from what the model kept of its training fit."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from pcakit._base import Floats
from pcakit._model import Result, effective_rows
from pcakit._model.empirical import Observed
from pcakit._model.gaps import gap_share
from pcakit._model.held_out import Eigenvalues, affordable_rows
from pcakit._model.row_summary import NewRows
from pcakit._model.spectrum import eigenvalues_of, independent_spectrum


@dataclass(frozen=True)
class Distribution:
    """shift + scale · F(dof, spare), where `spare` allows for the scale being an estimate."""

    shift: float
    scale: float
    dof: float
    spare: float

    def p_value(self, statistic: Floats) -> Floats:
        return np.asarray(special.fdtrc(self.dof, self.spare, np.maximum(statistic - self.shift, 0) / self.scale))

    def limit(self, alpha: float) -> float:
        return float(self.shift + self.scale / special.fdtri(self.spare, self.dof, alpha))


def _with_cumulants(mean: float, variance: float, third: float, spare: float) -> Distribution:
    """Pearson's shifted χ² with these three cumulants. No sum of squares is less skewed than an unshifted one."""
    third = max(third, 2 * variance**2 / mean)
    dof = 8 * variance**3 / third**2
    scale = np.sqrt(variance * dof / 2)
    return Distribution(mean - scale, scale, dof, min(dof * spare, 1e9))


def _widening(model: Result, n: float, training: bool) -> float:
    """A term fitted to the training rows shrank their residuals by this ratio, and its error widens new ones alike."""
    return 1 if training else (1 + model.steps.rank / max(n - 1, 1)) ** 2


def _unestimated(model: Result) -> float:
    """An estimated cell lies on the components, and so had no residual to give."""
    k, d = model.components.shape
    return max(0.1, 1 - gap_share(model) * d / (d - k)) if model.steps.missing == "iterative" else 1.0


def _scaling_bias(model: Result, n: float) -> float:
    """By how much a new row's z² exceeds a training row's, because the scale was estimated from the latter."""
    how = model.training
    scale, deviation = model.scale[how.deviation > 0], how.deviation[how.deviation > 0]
    if model.n_samples is not None and np.allclose(scale, deviation, rtol=1e-12, atol=0):
        return (n - 1) / max(n - 3, 1)
    return n / (n - 1) if model.n_samples is not None and np.array_equal(scale, np.sqrt(deviation)) else 1.0


def _gaussian_moments(spectrum: Eigenvalues) -> NewRows:
    k, n = len(spectrum.kept), spectrum.n_rows
    count = affordable_rows(k)
    # Even quantiles, shuffled for each component, leave far less noise than random draws.
    quantiles = special.chdtri(1, (np.arange(count) + 0.5) / count)
    squares = np.random.default_rng(0).permuted(np.tile(quantiles[:, None] / quantiles.mean(), k), axis=0)
    q = spectrum.tail_variance.sum() * spectrum.to_unbiased * (1 - 1 / n)
    rows = squares * spectrum.usual_squares(), np.full(count, q), np.full(count, 1 / n)
    return NewRows.of(spectrum, *rows, spectrum.parts_of_t2(*rows, range(1, k + 1)))


def of_training_t2(model: Result) -> Distribution:
    """χ² with a mean of k, as wide as the sampled rows show it to be and no narrower than for Gaussian ones."""
    k, summary = model.n_components, model.row_summary
    variance = max(2 * k, summary.t2_variance if summary else 0)
    return Distribution(0, k, 2 * k**2 / variance, 1e9)


def distributions(model: Result, training: bool) -> tuple[Distribution, Distribution]:
    """Of T², and of Q as a share of the total variance."""
    spectrum, summary = eigenvalues_of(model) if training else independent_spectrum(model), model.row_summary
    of_real_rows = summary.moments if summary else None
    new = of_real_rows or _gaussian_moments(spectrum)
    k, n, tail, energy = model.n_components, spectrum.n_rows, spectrum.tail_values, spectrum.tail_variance
    widening = _widening(model, n, training)
    inflation = _scaling_bias(model, n) * widening

    t2_mean, t2_spare = new.t2_mean * (inflation if of_real_rows else widening), max(n - k, 3.0)
    t2 = Distribution(0, t2_mean * (1 - 2 / t2_spare), new.t2_dof, t2_spare)

    left = float(energy.sum())
    mean, variance, third = left * spectrum.to_unbiased * (1 - 1 / n) + new.q_rise, new.q_variance, new.q_third
    if not of_real_rows:
        # A sample's Σλ² and Σλ³ overstate the population's (Jackson and Mudholkar, 1979, use them as they are).
        second = max(float(energy @ tail) - left**2 / n, left**2 / max(1, len(model.mean) - k))
        cubes = float(energy @ tail**2) - 3 * left * second / n - left**3 / n**2
        variance, third = variance + 2 * second * (mean / left) ** 2, third + 8 * cubes * (mean / left) ** 3
    inflation /= _unestimated(model)
    variance, spare = max(variance, 2 * mean**2 / len(model.mean)), max(n - k - 1, 1.0)
    return t2, _with_cumulants(mean * inflation, variance * inflation**2, third * inflation**3, spare)


def _inflations(model: Result) -> tuple[float, float]:
    """By what factors the steps raise a new row's T² and Q above those of a held-out one."""
    n = min(effective_rows(model), 1e9)
    inflation = _scaling_bias(model, n) * _widening(model, n, False)
    return inflation, inflation / _unestimated(model)


def observed(model: Result, training: bool) -> Observed | None:
    """T² and Q of the sampled rows, if there were enough: unless `training`, as they would be had they been new."""
    summary = model.row_summary
    if summary is None or summary.quantiles is None:
        return None
    if training or summary.quantiles.repeats:
        return summary.quantiles.training
    new, (of_t2, of_q) = summary.quantiles.new, _inflations(model)
    return new._replace(t2=new.t2.times(of_t2), q=new.q.times(of_q))


def usual_statistics(model: Result) -> tuple[float, float]:
    """A new row's mean T², and its mean Q as a share of the total variance."""
    summary = model.row_summary
    if summary is None or summary.quantiles is None:
        t2, q = distributions(model, False)
        return t2.scale / (1 - 2 / t2.spare), q.shift + q.scale
    # The training rows' own means are known exactly, so the sample has only to give the change from them.
    left, (of_t2, of_q) = model.spectrum.tail_variance.sum() / model.total_variance, _inflations(model)
    return model.n_components * summary.t2_gain * of_t2, left * summary.q_gain * of_q
