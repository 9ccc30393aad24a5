"""The distributions of T² and Q for new rows, from what a fit kept of its training rows."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from pcakit._base import Floats
from pcakit._model import Result, effective_rows
from pcakit._model.gaps.completion import gap_share
from pcakit._model.spectrum import eigenvalues_of, independent_spectrum
from pcakit._model.summaries.empirical import Observed
from pcakit._model.summaries.held_out import Eigenvalues, affordable_rows
from pcakit._model.summaries.row_summary import NewRowMoments

#: So many rows, or degrees of freedom, are as good as infinitely many.
NEARLY_INFINITE = 1e9


@dataclass(frozen=True)
class Distribution:
    """The distribution of shift + scale · F(dof, spare_dof). The latter allows for the scale being an estimate."""

    shift: float
    scale: float
    dof: float
    spare_dof: float

    def p_value(self, statistic: Floats) -> Floats:
        f_ratio = np.maximum(statistic - self.shift, 0) / self.scale
        return np.asarray(special.fdtrc(self.dof, self.spare_dof, f_ratio))

    def limit(self, alpha: float) -> float:
        """The value that is exceeded with probability alpha."""
        return float(self.shift + self.scale / special.fdtri(self.spare_dof, self.dof, alpha))


def distributions(result: Result, *, training: bool) -> tuple[Distribution, Distribution]:
    """The distributions in theory of T², and of Q as a share of the total variance.

    They are for new rows, unless `training`.
    """
    spectrum = eigenvalues_of(result) if training else independent_spectrum(result)
    summary = result.row_summary
    sampled = summary.moments if summary else None
    is_gaussian = sampled is None
    moments = _gaussian_moments(spectrum) if sampled is None else sampled

    n = spectrum.n_rows
    widening = 1 if training else _widening(result, n)
    inflation = _scaling_bias(result, n) * widening
    t2_mean = moments.t2_mean * (widening if is_gaussian else inflation)
    spare_dof = max(n - result.n_components, 3.0)
    t2 = Distribution(shift=0, scale=t2_mean * (1 - 2 / spare_dof), dof=moments.t2_dof, spare_dof=spare_dof)
    q = _q_distribution(result, spectrum, moments, inflation / _share_with_residual(result), is_gaussian)
    return t2, q


def training_t2_distribution(result: Result) -> Distribution:
    """The distribution of the training rows' T².

    It is a χ² with a mean of k, as wide as the sampled rows show it to be, and no narrower than for Gaussian rows.
    """
    k = result.n_components
    summary = result.row_summary
    variance = max(2 * k, summary.t2_variance if summary else 0)
    return Distribution(shift=0, scale=k, dof=2 * k**2 / variance, spare_dof=NEARLY_INFINITE)


def observed_statistics(result: Result, *, training: bool) -> Observed | None:
    """T² and Q of the sampled training rows, or None if those were too few.

    Unless `training`, the statistics are those that the rows would have had as new ones.
    """
    summary = result.row_summary
    if summary is None or summary.quantiles is None:
        return None
    if training or summary.quantiles.repeats:
        return summary.quantiles.training
    held_out = summary.quantiles.new
    t2_inflation, q_inflation = _inflations(result)
    return held_out._replace(t2=held_out.t2.times(t2_inflation), q=held_out.q.times(q_inflation))


def usual_statistics(result: Result) -> tuple[float, float]:
    """A new row's mean T², and its mean Q as a share of the total variance."""
    summary = result.row_summary
    if summary is None or summary.quantiles is None:
        t2, q = distributions(result, training=False)
        return t2.scale / (1 - 2 / t2.spare_dof), q.shift + q.scale
    # The training rows' own means are known exactly, so the sample has only to give the change from them.
    discarded_share = result.spectrum.tail_variance.sum() / result.total_variance
    t2_inflation, q_inflation = _inflations(result)
    return result.n_components * summary.t2_gain * t2_inflation, discarded_share * summary.q_gain * q_inflation


def _gaussian_moments(spectrum: Eigenvalues) -> NewRowMoments:
    """The moments of new rows' T² and Q, from made-up Gaussian training rows with this spectrum."""
    k = len(spectrum.kept)
    n = spectrum.n_rows
    count = affordable_rows(k)
    # Even quantiles, shuffled for each component, leave far less noise than random draws.
    quantiles = special.chdtri(1, (np.arange(count) + 0.5) / count)
    in_order = np.tile(quantiles[:, None] / quantiles.mean(), k)
    squares = np.random.default_rng(0).permuted(in_order, axis=0) * spectrum.usual_squares()
    q = np.full(count, spectrum.tail_variance.sum() * spectrum.to_unbiased * (1 - 1 / n))
    shares = np.full(count, 1 / n)
    parts_of_t2 = spectrum.parts_of_t2(squares, q, shares, range(1, k + 1))
    return NewRowMoments.of(spectrum, squares, q, shares, parts_of_t2)


def _q_distribution(
    result: Result, spectrum: Eigenvalues, moments: NewRowMoments, inflation: float, is_gaussian: bool
) -> Distribution:
    """The distribution of Q times `inflation`. Moments of made-up Gaussian rows lack the residual's own spread."""
    k = result.n_components
    d = len(result.mean)
    n = spectrum.n_rows
    discarded = float(spectrum.tail_variance.sum())
    mean = discarded * spectrum.to_unbiased * (1 - 1 / n) + moments.q_rise
    variance = moments.q_variance
    third = moments.q_third
    if is_gaussian:
        # A sample's Σλ² and Σλ³ overstate the population's (Jackson and Mudholkar, 1979, use them as they are).
        sample_squares = float(spectrum.tail_variance @ spectrum.tail_values)
        sample_cubes = float(spectrum.tail_variance @ spectrum.tail_values**2)
        squares = max(sample_squares - discarded**2 / n, discarded**2 / max(1, d - k))
        cubes = sample_cubes - 3 * discarded * squares / n - discarded**3 / n**2
        variance = variance + 2 * squares * (mean / discarded) ** 2
        third = third + 8 * cubes * (mean / discarded) ** 3
    variance = max(variance, 2 * mean**2 / d)
    return _with_cumulants(
        mean=mean * inflation,
        variance=variance * inflation**2,
        third=third * inflation**3,
        spare_rows=max(n - k - 1, 1.0),
    )


def _with_cumulants(mean: float, variance: float, third: float, spare_rows: float) -> Distribution:
    """Pearson's shifted χ² with these three cumulants, whose scale was estimated from `spare_rows` rows."""
    third = max(third, 2 * variance**2 / mean)  # no sum of squares is less skewed than an unshifted χ²
    dof = 8 * variance**3 / third**2
    scale = np.sqrt(variance * dof / 2)
    return Distribution(shift=mean - scale, scale=scale, dof=dof, spare_dof=min(dof * spare_rows, NEARLY_INFINITE))


def _inflations(result: Result) -> tuple[float, float]:
    """The factors by which the steps raise a new row's T² and Q above those of a held-out training row."""
    n = min(effective_rows(result), NEARLY_INFINITE)
    inflation = _scaling_bias(result, n) * _widening(result, n)
    return inflation, inflation / _share_with_residual(result)


def _scaling_bias(result: Result, n: float) -> float:
    """The factor by which a new row's z² exceeds a training row's, because the scale was estimated from the latter."""
    if result.n_samples is None:
        return 1.0
    varies = result.training.deviation > 0
    scale = result.scale[varies]
    deviation = result.training.deviation[varies]
    if np.allclose(scale, deviation, rtol=1e-12, atol=0):  # unit variance
        return (n - 1) / max(n - 3, 1)
    if np.array_equal(scale, np.sqrt(deviation)):  # Pareto scaling
        return n / (n - 1)
    return 1.0


def _widening(result: Result, n: float) -> float:
    """The factor by which a new row's z² exceeds a training row's, because covariates were regressed out.

    A term that was fitted to the training rows shrank their residuals, and its error widens new ones by the same ratio.
    """
    return (1 + result.steps.rank / max(n - 1, 1)) ** 2


def _share_with_residual(result: Result) -> float:
    """The share of Q that the training rows could show. An estimated cell lies on the components, and so shows none."""
    if result.steps.missing != "iterative":
        return 1.0
    k, d = result.n_components, len(result.mean)
    return max(0.1, 1 - gap_share(result) * d / (d - k))
