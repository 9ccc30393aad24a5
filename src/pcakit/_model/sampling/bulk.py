"""A model of the training rows without their gross faults, by which rows are judged.

Faults draw the mean, the scales and the components towards themselves, and then look ordinary under the fit itself.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats
from pcakit._model.gaps.completion import Completion
from pcakit._model.result import NO_MATRIX, Result, Spectrum
from pcakit._model.sampling.gross_rows import gross_among_few, gross_rows
from pcakit._model.sampling.sample import MAX_VARIABLES, Sample
from pcakit._prepare import adjust
from pcakit._solvers.signs import agreeing_signs

#: Faults are sought on at most so many components.
_MAX_SEARCHED = 50
#: The clean rows get uneven weights, or the difference of the two models' sums would give the faults' values.
_WEIGHT_RANGE = 0.5, 1.5
_MEAN_SQUARE_WEIGHT = 13 / 12
#: The clean rows must have this share of the weight, and amount to so many rows.
_MIN_CLEAN_SHARE = 0.75
_MIN_CLEAN_ROWS = 6
#: The share of the largest variance below which one is only rounding.
_NULL = 1e-12
#: Faults made a component if the clean rows have less than this share of its variance.
_MIN_SHARE_OF_CLEAN = 0.3
#: The power of a variable's deviation that each rule for scaling divides by.
_SCALE_EXPONENTS: dict[str | None, float] = {"unit": 1.0, "pareto": 0.5}


def without_faults(result: Result, sample: Sample) -> tuple[Result, Sample] | None:
    """A model of the sampled rows that are not gross faults, and those rows under it. None if there are no faults."""
    is_gross = _are_gross(result, sample)
    if not is_gross.any():
        return None
    clean = _unevenly_weighted(sample.only(~is_gross))
    if clean.shares.sum() < _MIN_CLEAN_SHARE * sample.shares.sum() or _n_effective(clean.shares) < _MIN_CLEAN_ROWS:
        return None

    if clean.variables is None:
        bulk, clean = _along_components(result, clean, clean_share=clean.shares.sum() / sample.shares.sum())
    else:
        bulk, clean = _refitted(result, clean, clean.variables)
    if not (bulk.explained_variance > 0).any():
        return None
    training = replace(bulk.training, fault_share=float(is_gross.mean()))
    accuracy = replace(result.accuracy, residuals=result.accuracy.residuals[: bulk.n_components])
    return replace(bulk, training=training, accuracy=accuracy), clean


def _unevenly_weighted(sample: Sample) -> Sample:
    """The sample with random factors on its rows' shares, and the same total."""
    shares = sample.shares * np.random.default_rng(0).uniform(*_WEIGHT_RANGE, len(sample.shares))
    return sample._replace(shares=shares * sample.shares.sum() / shares.sum())


def _n_effective(weights: Floats) -> float:
    """Kish's effective number of rows."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _are_gross(result: Result, sample: Sample) -> Array:
    """Marks the sampled rows that are gross faults."""
    if sample.variables is not None:
        varying = sample.variables[:, result.training.variance > 0]
        return gross_rows(varying, rest=np.zeros(len(sample.q)))

    k = min(int(np.count_nonzero(result.explained_variance)), _MAX_SEARCHED)
    scores = sample.scores[:, :k]
    rest = sample.q + np.square(sample.scores[:, k:]).sum(axis=1)
    is_above_rounding = rest > 1e-9 * result.total_variance
    is_gross = gross_rows(scores, rest * is_above_rounding)
    if not is_gross.any():
        return gross_among_few(scores, rest) if len(result.mean) > MAX_VARIABLES else is_gross

    # Among many variables, a topic or a cell type lies apart on a component too. But its rows are of a usual length.
    centre = sample.scores[~is_gross, :k].mean(axis=0)
    lengths = np.square(scores - centre).sum(axis=1) + rest
    middle, high = np.quantile(lengths[~is_gross], [0.5, 0.9])
    if np.median(lengths[is_gross]) > high * (high / (middle or 1)) ** 2:
        return is_gross
    return np.zeros_like(is_gross)


# Short rows, which the sample holds whole


class _Restandardised(NamedTuple):
    """The clean rows, centred and scaled anew. The vectors are in the units of the fit's prepared variables."""

    rows: Floats  # with 0 in the gaps
    covariance: Floats
    mean: Floats
    deviation: Floats
    varies: Array
    shift: Floats  # what was subtracted
    rescale: Floats  # what was then divided by


def _restandardised(result: Result, variables: Floats, weights: Floats, ddof: float) -> _Restandardised:
    """Prepared rows, centred and scaled by their own moments as the fit was by those of all the rows."""
    training, steps = result.training, result.steps
    is_observed = ~np.isnan(variables)
    z = np.nan_to_num(variables)
    # Each sum is over the rows that have its variables.
    pair_weights = is_observed.T * weights @ is_observed
    divisors = np.maximum(pair_weights - ddof, ddof)
    mean = weights @ z / np.maximum(pair_weights.diagonal(), 1e-300)
    deviation = np.sqrt(weights @ np.square((z - mean) * is_observed) / divisors.diagonal())
    varies = (deviation > 1e-9 * np.sqrt(training.variance)) & (training.variance > 0)

    deviation_ratio = np.where(varies, deviation * result.scale / np.where(varies, training.deviation, 1), 1)
    rescale = deviation_ratio ** _SCALE_EXPONENTS.get(steps.scale_rule, 0.0)
    if steps.is_centred:
        shift = mean
        z = (z - shift) / rescale * varies * is_observed
    else:
        shift = np.zeros(len(mean))
        z = z / rescale * is_observed
    return _Restandardised(
        rows=z,
        covariance=z.T * weights @ z / divisors,
        mean=mean,
        deviation=deviation,
        varies=varies,
        shift=shift,
        rescale=rescale,
    )


def _refitted(result: Result, clean: Sample, variables: Floats) -> tuple[Result, Sample]:
    """A plain fit of the clean rows of the sample, with their own mean and scales; and those rows under it."""
    weights = clean.shares * result.training.weight
    if result.training.is_relative:
        weight_squares = float(weights @ weights)
    else:
        weight_squares = float(weights.sum() * _MEAN_SQUARE_WEIGHT)
    ddof = weight_squares / weights.sum()
    standardised = _restandardised(result, variables, weights, ddof)
    covariance = standardised.covariance

    ascending_values, ascending_vectors = np.linalg.eigh(covariance)
    values, vectors = ascending_values[::-1], ascending_vectors.T[::-1]
    values = values[values > _NULL * values[0]]
    k = min(result.n_components, len(values))

    training = replace(
        result.training,
        deviation=standardised.deviation * result.scale * standardised.varies,
        variance=covariance.diagonal().copy(),
        ddof=float(ddof),
        weight=float(weights.sum()),
        weight_squares=weight_squares,
    )
    steps = adjust.with_fill_values(result.steps, result.mean + standardised.mean * result.scale)
    steps = adjust.with_mean(steps, result.mean + standardised.shift * result.scale)
    steps = adjust.with_divisors(steps, result.scale * standardised.rescale)
    spectrum = Spectrum(
        tail_values=values[k:].copy(),
        tail_variance=values[k:].copy(),
        count_given=result.spectrum.count_given,
        covariance=NO_MATRIX,
    )
    bulk = replace(
        result,
        components=vectors[:k] * agreeing_signs(vectors[:k], result.components)[:, None],
        explained_variance=values[:k].copy(),
        total_variance=float(covariance.trace()),
        n_samples=len(variables),
        steps=steps,
        training=training,
        spectrum=spectrum,
    )
    return bulk, _measured(bulk, standardised.rows, np.isnan(variables), weights, sets_limits=clean.sets_limits)


def _measured(bulk: Result, z: Floats, is_gap: Array, weights: Floats, *, sets_limits: bool) -> Sample:
    """The sample of these rows, which have 0 in their gaps, under the model of the bulk."""
    with_gaps = np.where(is_gap, np.nan, z)
    q_factors = np.ones(len(z))
    if is_gap.any() and len(bulk.spectrum.tail_values):
        z = with_gaps.copy()
        q_factors = Completion(bulk)(z)
    scores = z @ bulk.components.T
    q = np.square(z - scores @ bulk.components).sum(axis=1) / q_factors
    return Sample(scores=scores, q=q, shares=weights / weights.sum(), variables=with_gaps, sets_limits=sets_limits)


# Long rows, which are known only by their scores


def _along_components(result: Result, clean: Sample, clean_share: float) -> tuple[Result, Sample]:
    """A model with the fit's components but the clean rows' means and variances; and those rows under it.

    The variances need not descend. `clean_share` is the clean rows' share of the weight.
    """
    training, spectrum = result.training, result.spectrum
    average = clean.shares / clean.shares.sum()
    shift = average @ clean.scores if result.steps.is_centred else np.zeros(result.n_components)
    scores = clean.scores - shift

    to_unbiased = 1 / (1 - training.ddof / training.weight / clean_share)
    variances = average @ scores**2 * to_unbiased
    variances = np.maximum(variances, _NULL * result.total_variance) * (result.explained_variance > 0)
    discarded = spectrum.tail_variance.sum()
    tail_factor = max(float(average @ clean.q) * to_unbiased / discarded, _NULL) if discarded else 1.0
    bulk = replace(
        result,
        explained_variance=variances,
        total_variance=float(variances.sum() + tail_factor * discarded),
        n_samples=math.ceil((result.n_samples or 0) * clean_share),
        steps=adjust.with_mean(result.steps, result.mean + shift @ result.components * result.scale),
        training=replace(
            training, weight=training.weight * clean_share, weight_squares=training.weight_squares * clean_share
        ),
        spectrum=Spectrum(
            tail_values=spectrum.tail_values * tail_factor,
            tail_variance=spectrum.tail_variance * tail_factor,
            count_given=spectrum.count_given,
        ),
    )

    # Leaving a clean row out moves the mean and the components that such rows made, but not those that faults made.
    n_made_by_clean = np.count_nonzero(variances > _MIN_SHARE_OF_CLEAN * result.explained_variance)
    pull = (1 + n_made_by_clean) / (1 + np.count_nonzero(variances))
    shares = clean.shares / clean_share * pull
    return bulk, Sample(scores=scores, q=clean.q, shares=shares, variables=None, sets_limits=clean.sets_limits)
