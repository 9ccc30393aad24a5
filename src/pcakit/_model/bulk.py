"""A model of the training rows without their gross faults, by which rows are judged.

Faults draw the mean, the scales and the components towards themselves, and then look ordinary under the fit itself.
"""

import math
from dataclasses import replace

import numpy as np

from pcakit._base import Array, Floats
from pcakit._model.gaps import Completion
from pcakit._model.gross_rows import gross_among_few, gross_rows
from pcakit._model.result import NO_MATRIX, Result, Spectrum
from pcakit._model.sample import MOST_VARIABLES, Sample
from pcakit._prepare import adjust

#: Faults are sought on at most so many components.
_MOST_SEARCHED = 50
#: The clean rows get uneven weights, or the difference of the two models' sums would give the faults' values.
_WEIGHTS, _UNEVENNESS = (0.5, 1.5), 13 / 12  # their range, and their mean square
#: The share of the largest variance below which one is only rounding.
_NULL = 1e-12
#: Faults made a component if the clean rows have less than this share of its variance.
_LEAST_OWN_SHARE = 0.3


def without_faults(model: Result, sample: Sample) -> tuple[Result, Sample] | None:
    """And its own sample. None if there are no faults."""
    is_gross = _gross(model, sample)
    if not is_gross.any():
        return None
    clean = sample.only(~is_gross)
    shares = clean.shares * np.random.default_rng(0).uniform(*_WEIGHTS, len(clean.shares))
    clean = clean._replace(shares=shares * clean.shares.sum() / shares.sum())
    if clean.shares.sum() < 0.75 * sample.shares.sum() or _n_effective(clean.shares) < 6:
        return None
    if clean.variables is None:
        bulk, clean = _along_components(model, clean, clean.shares.sum() / sample.shares.sum())
    else:
        bulk, clean = _refitted(model, clean, clean.variables)
    if not (bulk.explained_variance > 0).any():
        return None
    training = replace(bulk.training, fault_share=float(is_gross.mean()))
    accuracy = replace(model.accuracy, residuals=model.accuracy.residuals[: bulk.n_components])
    return replace(bulk, training=training, accuracy=accuracy), clean


def _n_effective(weights: Floats) -> float:
    return float(weights.sum() ** 2 / (weights @ weights))


def _gross(model: Result, sample: Sample) -> Array:
    if sample.variables is not None:
        return gross_rows(sample.variables[:, model.training.variance > 0], np.zeros(len(sample.q)))
    k = min(int(np.count_nonzero(model.explained_variance)), _MOST_SEARCHED)
    rest = sample.q + np.square(sample.scores[:, k:]).sum(axis=1)
    is_gross = gross_rows(sample.scores[:, :k], rest * (rest > 1e-9 * model.total_variance))
    if not is_gross.any():
        return gross_among_few(sample.scores[:, :k], rest) if len(model.mean) > MOST_VARIABLES else is_gross
    # Among many variables, a topic or a cell type lies apart on a component too. But its rows are of a usual length.
    centre = sample.scores[~is_gross, :k].mean(axis=0)
    lengths = np.square(sample.scores[:, :k] - centre).sum(axis=1) + rest
    middle, high = np.quantile(lengths[~is_gross], [0.5, 0.9])
    return is_gross if np.median(lengths[is_gross]) > high * (high / (middle or 1)) ** 2 else np.zeros_like(is_gross)


def _refitted(model: Result, clean: Sample, z: Floats) -> tuple[Result, Sample]:
    """A plain fit of the clean rows of the sample, with their own mean and scales."""
    how, steps = model.training, model.steps
    weights = clean.shares * how.weight
    weight_squares = float(weights @ weights if how.is_relative else weights.sum() * _UNEVENNESS)
    ddof = weight_squares / weights.sum()
    gaps, z = np.isnan(z), np.nan_to_num(z)
    # Each sum is over the rows that have its variables.
    pairs = ~gaps.T * weights @ ~gaps
    divisors = np.maximum(pairs - ddof, ddof)
    mean = weights @ z / np.maximum(pairs.diagonal(), 1e-300)
    deviation = np.sqrt(weights @ np.square((z - mean) * ~gaps) / divisors.diagonal())
    varies = deviation > 1e-9 * np.sqrt(how.variance)
    varies &= how.variance > 0
    shrinkage = np.where(varies, deviation * model.scale / np.where(varies, how.deviation, 1), 1)
    rescale = shrinkage ** {"unit": 1.0, "pareto": 0.5}.get(steps.scale_rule or "", 0.0)
    shift = mean if steps.is_centred else np.zeros(len(mean))
    z = (z - shift) / rescale * (varies | (not steps.is_centred)) * ~gaps
    covariance = z.T * weights @ z / divisors
    values, vectors = np.linalg.eigh(covariance)
    values, vectors = values[::-1], vectors.T[::-1]
    values = values[values > _NULL * values[0]]
    k = min(model.n_components, len(values))
    training = replace(
        how,
        deviation=deviation * model.scale * varies,
        variance=covariance.diagonal().copy(),
        ddof=float(ddof),
        weight=float(weights.sum()),
        weight_squares=weight_squares,
    )
    steps = adjust.with_fill_values(steps, model.mean + mean * model.scale)
    steps = adjust.with_mean(steps, model.mean + shift * model.scale)
    steps = adjust.with_divisors(steps, model.scale * rescale)
    bulk = replace(
        model,
        components=vectors[:k].copy(),
        explained_variance=values[:k].copy(),
        total_variance=float(covariance.trace()),
        n_samples=len(z),
        steps=steps,
        training=training,
        spectrum=Spectrum(values[k:].copy(), values[k:].copy(), model.spectrum.count_given, NO_MATRIX),
    )
    with_gaps, sizes = np.where(gaps, np.nan, z), np.ones(len(z))
    if gaps.any() and k < len(values):
        sizes = Completion(bulk)(z := with_gaps.copy())
    scores = z @ bulk.components.T
    q = np.square(z - scores @ bulk.components).sum(axis=1) / sizes
    return bulk, Sample(scores, q, weights / weights.sum(), with_gaps, clean.sets_limits)


def _along_components(model: Result, clean: Sample, share: float) -> tuple[Result, Sample]:
    """Long rows are known only by their scores. So the components stay, with the clean rows' means and variances,
    which need not descend."""
    how, spectrum, steps = model.training, model.spectrum, model.steps
    average = clean.shares / clean.shares.sum()
    shift = average @ clean.scores if steps.is_centred else np.zeros(model.n_components)
    scores = clean.scores - shift
    to_unbiased = 1 / (1 - how.ddof / how.weight / share)
    variances = average @ scores**2 * to_unbiased
    variances = np.maximum(variances, _NULL * model.total_variance) * (model.explained_variance > 0)
    left = spectrum.tail_variance.sum()
    factor = max(float(average @ clean.q) * to_unbiased / left, _NULL) if left else 1.0
    bulk = replace(
        model,
        explained_variance=variances,
        total_variance=float(variances.sum() + factor * left),
        n_samples=math.ceil((model.n_samples or 0) * share),
        steps=adjust.with_mean(steps, model.mean + shift @ model.components * model.scale),
        training=replace(how, weight=how.weight * share, weight_squares=how.weight_squares * share),
        spectrum=Spectrum(spectrum.tail_values * factor, spectrum.tail_variance * factor, spectrum.count_given),
    )
    # Leaving a clean row out moves the mean and the components that such rows made, but not those that faults made.
    n_own = np.count_nonzero(variances > _LEAST_OWN_SHARE * model.explained_variance)
    pull = (1 + n_own) / (1 + np.count_nonzero(variances))
    return bulk, Sample(scores, clean.q, clean.shares / share * pull, None, clean.sets_limits)
