"""What a model knows of all its eigenvalues, kept or not."""

from collections.abc import Callable

import numpy as np

from pcakit._base import Floats
from pcakit._model.held_out import Eigenvalues
from pcakit._model.result import Result
from pcakit._model.row_summary import SampledRows


def effective_rows(model: Result) -> float:
    """The observations, less the degrees of freedom that the steps took. A covariance matrix counts as exact."""
    return model.training.n_observations - model.steps.rank if model.n_samples else np.inf


def eigenvalues_of(model: Result) -> Eigenvalues:
    how, tail, total = model.training, model.spectrum, model.total_variance
    n = min(effective_rows(model), 1e9)
    return Eigenvalues(
        kept=model.explained_variance / total,
        tail_values=tail.tail_values / total,
        tail_variance=tail.tail_variance / total,
        n_rows=n,
        to_unbiased=(1 - how.ddof / how.weight) / (1 - 1 / n) if model.n_samples else 1.0,
    )


def independent_spectrum(model: Result) -> Eigenvalues:
    """With the number of independent rows that the training rows amount to."""
    patterns = model.spectrum.patterns
    return eigenvalues_of(model).of_alike_rows(patterns.dependence.n_alike if patterns else 1.0)


def sample_of(
    model: Result, squares: Floats, shares: Floats, n_alike: Callable[[], float] = lambda: 1.0
) -> SampledRows | None:
    """From some training rows' squared scores and Q, and their shares of the weight."""
    if not (len(shares) and model.total_variance and effective_rows(model) > 1):
        return None
    is_wide = effective_rows(model) + model.steps.rank < 2 * len(model.mean)
    return SampledRows(squares / model.total_variance, shares, eigenvalues_of(model), is_wide, n_alike)


def free_variances(model: Result) -> Floats:
    """Of as many variables as vary freely. The indicators of m categories span m − 1 directions of one variance."""
    variance = model.training.variance
    if model.steps.codes_categories:
        *_, numbers = runs = np.split(
            variance[::-1], np.cumsum([len(levels) for levels in model.steps.levels.values()][::-1])
        )
        sizes = np.maximum(1, [np.count_nonzero(own) - 1 for own in runs[:-1]])
        variance = np.r_[numbers, np.repeat([own.sum() for own in runs[:-1]] / sizes, sizes)]
    return variance[variance > 0]


def nodes(model: Result) -> tuple[Floats, Floats]:
    """Descending eigenvalues, and how many each stands for: one if kept, and perhaps many in the tail."""
    tail = model.spectrum
    counts = np.r_[np.ones(model.n_components), tail.tail_variance / tail.tail_values]
    return np.r_[model.explained_variance, tail.tail_values], counts


def _marchenko_pastur_median(ratio: float) -> float:
    # With x = 1 + β − 2√β cos t, the density is proportional to sin² t / x.
    angles = (np.arange(4000) + 0.5) * np.pi / 4000
    x = 1 + ratio - 2 * np.sqrt(ratio) * np.cos(angles)
    mass = np.sin(angles) ** 2 / x
    return float(np.interp(mass.sum() / 2, mass.cumsum() - mass / 2, x))


def _noise_scale(model: Result) -> tuple[float, float]:
    """The table's shorter side over its longer, and the mean eigenvalue of noise that would give their median."""
    small, large = sorted([effective_rows(model) - 1, float(len(free_variances(model)))])
    ratio, (values, counts) = max(small, 1) / max(large, 1), nodes(model)
    median = np.interp(small / 2, counts.cumsum() - counts / 2, values, right=0) if len(values) else 0
    return ratio, float(median / _marchenko_pastur_median(ratio))


def noise_edge(model: Result) -> float:
    """The largest variance that such noise gives."""
    ratio, scale = _noise_scale(model)
    return float(scale * (1 + np.sqrt(ratio)) ** 2)


def _noise_of_gaps(model: Result) -> float:
    """The largest eigenvalue of the errors in a matrix that was estimated from the observed cells.

    They grow with the whole variance, signal included, so the median eigenvalue does not show them.
    """
    how = model.training
    if not how.unobserved_share:
        return 0.0
    observed = 1 - how.unobserved_share
    n_cells = (model.n_samples if how.is_relative and model.n_samples else how.weight) * len(model.mean)
    return float(3 * model.total_variance * np.sqrt((observed**-2 - 1) / n_cells))


def above_noise_of_gaps(model: Result, variances: Floats) -> int:
    """How many of all the variances stand out from the rest by more than sampling and the gaps' errors explain."""
    if not (noise := _noise_of_gaps(model)):
        return len(variances)
    n_left = np.arange(len(variances), 0, -1)
    means = np.cumsum(variances[::-1])[::-1] / n_left
    edges = means * (1 + np.sqrt(n_left / effective_rows(model))) ** 2 + noise
    return int(np.argmax(variances <= edges))


def gavish_donoho(model: Result) -> tuple[int, float]:
    """How many kept variances exceed the optimal hard threshold for unknown noise, and that threshold.

    M. Gavish and D. L. Donoho, "The optimal hard threshold for singular values is 4/√3", IEEE Transactions on
    Information Theory 60(8), 2014.
    """
    ratio, scale = _noise_scale(model)
    known_noise = 2 * (ratio + 1) + 8 * ratio / (ratio + 1 + np.sqrt(ratio**2 + 14 * ratio + 1))
    threshold = float(known_noise * scale + _noise_of_gaps(model))
    return int(np.count_nonzero(model.explained_variance > threshold)), threshold
