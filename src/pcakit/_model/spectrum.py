"""What a model knows of all its eigenvalues, kept or not."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pcakit._base import Floats
from pcakit._model.result import Result, Spectrum
from pcakit._model.summaries.held_out import Eigenvalues
from pcakit._model.summaries.row_summary import Measured, SampledRows
from pcakit._solvers.linalg import with_positive_lead

#: The points at which the Marchenko–Pastur density is summed.
_N_ANGLES = 4000

#: An eigenvalue below this share of the largest is rounding error.
_NEGLIGIBLE_SHARE = 1e-14


def effective_rows(result: Result) -> float:
    """The observations, less the degrees of freedom that the steps took. A covariance matrix counts as exact."""
    if not result.n_samples:
        return np.inf
    return result.training.n_observations - result.steps.rank


def eigenvalues_of(result: Result) -> Eigenvalues:
    """The model's whole spectrum, in shares of the total variance."""
    training, spectrum = result.training, result.spectrum
    total = result.total_variance
    n = min(effective_rows(result), 1e9)
    return Eigenvalues(
        kept=result.explained_variance / total,
        tail_values=spectrum.tail_values / total,
        tail_variance=spectrum.tail_variance / total,
        n_rows=n,
        to_unbiased=(1 - training.ddof / training.weight) / (1 - 1 / n) if result.n_samples else 1.0,
    )


def independent_spectrum(result: Result) -> Eigenvalues:
    """The model's whole spectrum, with the number of independent rows that the training rows amount to."""
    patterns = result.spectrum.patterns
    n_alike = 1.0 if patterns is None else patterns.dependence.n_alike
    return eigenvalues_of(result).of_alike_rows(n_alike)


def sample_of(
    result: Result, sizes: Callable[[], tuple[Floats, Floats]], n_alike: Callable[[], float] = lambda: 1.0
) -> SampledRows | None:
    """A sample to summarise, or None if the rows cannot vary.

    `sizes` gives some training rows' squared scores and Q, and their shares of the weight.
    """
    n = effective_rows(result)
    if not (result.total_variance and n > 1):
        return None

    def measure() -> Measured:
        squares, shares = sizes()
        return Measured(squares / result.total_variance, shares, eigenvalues_of(result))

    return SampledRows(measure, is_wide=n + result.steps.rank < 2 * len(result.mean), n_alike=n_alike)


def free_variances(result: Result) -> Floats:
    """The variances of as many variables as vary freely.

    The indicators of m categories span m − 1 directions of one variance.
    """
    variance = result.training.variance
    if result.steps.codes_categories:
        # The indicators are the last variables, so they are split off from the end.
        n_levels = [len(levels) for levels in result.steps.levels.values()]
        *of_indicators, of_numbers = np.split(variance[::-1], np.cumsum(n_levels[::-1]))
        n_directions = np.maximum(1, [np.count_nonzero(of_column) - 1 for of_column in of_indicators])
        totals = np.array([of_column.sum() for of_column in of_indicators])
        variance = np.r_[of_numbers, np.repeat(totals / n_directions, n_directions)]
    return variance[variance > 0]


def nodes(result: Result) -> tuple[Floats, Floats]:
    """Descending eigenvalues, and how many each stands for: one if kept, and perhaps many in the tail."""
    spectrum = result.spectrum
    values = np.r_[result.explained_variance, spectrum.tail_values]
    counts = np.r_[np.ones(result.n_components), spectrum.tail_variance / spectrum.tail_values]
    return values, counts


def _marchenko_pastur_median(ratio: float) -> float:
    """The median eigenvalue of noise with unit variance, in a table whose sides have the ratio β."""
    # With x = 1 + β − 2√β cos t, the density is proportional to sin² t / x.
    angles = (np.arange(_N_ANGLES) + 0.5) * np.pi / _N_ANGLES
    x = 1 + ratio - 2 * np.sqrt(ratio) * np.cos(angles)
    mass = np.sin(angles) ** 2 / x
    return float(np.interp(mass.sum() / 2, mass.cumsum() - mass / 2, x))


def _noise_scale(result: Result) -> tuple[float, float]:
    """The table's shorter side over its longer, and the mean eigenvalue of noise that has the model's median one."""
    shorter, longer = sorted([effective_rows(result) - 1, float(len(free_variances(result)))])
    ratio = max(shorter, 1) / max(longer, 1)
    values, counts = nodes(result)
    median = np.interp(shorter / 2, counts.cumsum() - counts / 2, values, right=0) if len(values) else 0
    return ratio, float(median / _marchenko_pastur_median(ratio))


def noise_edge(result: Result) -> float:
    """The largest variance that pure noise gives, if it has the model's median eigenvalue."""
    ratio, scale = _noise_scale(result)
    return float(scale * (1 + np.sqrt(ratio)) ** 2)


def _noise_of_gaps(result: Result) -> float:
    """The largest eigenvalue of the errors in a matrix that was estimated from the observed cells.

    They grow with the whole variance, signal included, so the median eigenvalue does not show them.
    """
    training = result.training
    if not training.unobserved_share:
        return 0.0
    observed_share = 1 - training.unobserved_share
    n_rows = result.n_samples if training.is_relative and result.n_samples else training.weight
    n_cells = n_rows * len(result.mean)
    return float(3 * result.total_variance * np.sqrt((observed_share**-2 - 1) / n_cells))


def above_noise_of_gaps(result: Result, variances: Floats) -> int:
    """How many of all the variances stand out from the rest by more than sampling and the gaps' errors explain."""
    noise = _noise_of_gaps(result)
    if not noise:
        return len(variances)
    n_left = np.arange(len(variances), 0, -1)
    means_of_rest = np.cumsum(variances[::-1])[::-1] / n_left
    edges = means_of_rest * (1 + np.sqrt(n_left / effective_rows(result))) ** 2 + noise
    return int(np.argmax(variances <= edges))


def gavish_donoho(result: Result) -> tuple[int, float]:
    """How many kept variances exceed the optimal hard threshold for unknown noise, and that threshold.

    M. Gavish and D. L. Donoho, "The optimal hard threshold for singular values is 4/√3", IEEE Transactions on
    Information Theory 60(8), 2014.
    """
    ratio, scale = _noise_scale(result)
    factor_if_noise_known = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + np.sqrt(ratio**2 + 14 * ratio + 1))
    threshold = float(factor_if_noise_known * scale + _noise_of_gaps(result))
    return int(np.count_nonzero(result.explained_variance > threshold)), threshold


def with_all_components(result: Result) -> Result | None:
    """The same fit with every component, or None if it has neither those nor the covariance matrix that gives them."""
    k, d = result.components.shape
    if k == d or not len(result.spectrum.tail_values):
        return result
    covariance = result.spectrum.covariance
    if not len(covariance):
        return None
    values, vectors = np.linalg.eigh(covariance)
    values = np.where(values > _NEGLIGIBLE_SHARE * values[-1], values, 0)
    spectrum = Spectrum(tail_values=np.zeros(0), tail_variance=np.zeros(0), count_given=True, covariance=covariance)
    components, _ = with_positive_lead(vectors.T[::-1])
    components[:k][np.vecdot(components[:k], result.components) < -0.5] *= -1  # as `signs_like` may have set them
    return replace(result, components=components, explained_variance=values[::-1].copy(), spectrum=spectrum)
