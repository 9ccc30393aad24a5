"""Whether a batch's means and spreads differ from those of the training rows, or of a reference.

Every test is of a mean over the rows, so it rests on the central limit theorem and not on Gaussian rows. Most arrays
here have an entry for each of the k components, one for all of them together, and one for the residual.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from pcakit._base import Floats
from pcakit._model import Result, component_names, effective_rows, nodes
from pcakit._model.spectrum import independent_spectrum
from pcakit.stats._batch import Summary
from pcakit.stats._defects import training_mean
from pcakit.stats._inflation import Inflation, variance_factor
from pcakit.stats._limits import NEARLY_INFINITE, usual_statistics

#: The spreads of sampled training rows are used if there are more rows than this.
_MIN_SAMPLED_ROWS = 10
#: Of the correction for the training rows' better fit, this share is taken as its standard error.
#: It is up to three times that if they were not independent.
_DOUBT = 0.2
#: Alpha is shared among the means and the spreads of the single components, of all together and of the residual.
_N_FAMILIES = 6


class Comparison(NamedTuple):
    """One test of the batch, which is a row of `Drift.table`."""

    part: str
    statistic: str
    change: float
    p_value: float


def expected_summary(result: Result) -> Summary:
    """The summary that new rows from a fit's training population would give."""
    k, d = result.components.shape
    n = min(effective_rows(result), NEARLY_INFINITE)
    n_independent = independent_spectrum(result).n_rows
    discarded_share = result.spectrum.tail_variance.sum() / result.total_variance

    # The training rows' sizes about their mean. Without centring, the variances hold the mean's square too.
    mean = training_mean(result)
    if result.n_samples:
        mean = mean * np.sqrt(result.training.weight / (result.training.weight - result.training.ddof))
    mean_scores = result.components @ mean
    centred = np.maximum(1 - mean_scores**2 / result.explained_variance, 1e-12)
    q_of_mean = (mean @ mean - mean_scores @ mean_scores) / result.total_variance
    training_sizes = np.r_[centred, centred.sum(), discarded_share - q_of_mean]

    usual_t2, usual_q = usual_statistics(result)
    gains = np.r_[_gains_of_components(result, n_independent), usual_t2 / k, usual_q / discarded_share]
    doubt_of_gains = _DOUBT * (3 - 2 * n_independent / n) * np.abs(np.log(gains))
    # A mean that was not subtracted magnifies the solver's error in the variance about it.
    solver_errors = np.minimum(result.accuracy.residuals * (1 - centred) / centred, 1)
    # Each mean is of its variable's observed rows. Those differ between variables, so the error is off the components.
    unobserved = result.training.unobserved_share
    return Summary(
        n_rows=n,
        mean=np.zeros(k),
        residual=np.zeros(d),
        sizes=training_sizes * gains,
        unevenness=_expected_unevenness(result),
        n_free=k,
        doubt=doubt_of_gains + np.r_[solver_errors, solver_errors.mean(), 0],
        residual_error=unobserved / (1 - unobserved) / n,
        gains=gains,
    )


def _gains_of_components(result: Result, n_independent: float) -> Floats:
    """The variance of new rows along each component, over that of the training rows.

    It is 1 / |λ m(λ)|², with m as in `shrinkage.gains` (Ledoit and Péché, 2011).
    """
    values, counts = nodes(result)
    off_axis = values[: result.n_components, None] * complex(1, 2 * n_independent**-0.5)
    terms = counts * values / (off_axis - values)
    np.fill_diagonal(terms, 0)
    return np.asarray(np.abs(1 + terms.sum(axis=1) / n_independent) ** -2)


def _expected_unevenness(result: Result) -> Floats:
    """Each size's variance over its squared mean: among the sampled training rows, or else for Gaussian rows."""
    k = result.n_components
    rows = result.spectrum.rows
    summary = result.row_summary
    if rows and summary and rows.n_rows > _MIN_SAMPLED_ROWS:
        return np.asarray(np.r_[rows.unevenness[:k], summary.t2_unevenness, summary.q_unevenness])
    return np.asarray(np.r_[np.full(k, 2.0), 2 / k, 2 / _residual_freedom(result)])


def _residual_freedom(result: Result) -> float:
    """How many independent coordinates the residual amounts to.

    It is (Σλ)² / Σλ² over the discarded components, without what sampling adds to the latter.
    """
    k, d = result.components.shape
    spectrum = result.spectrum
    discarded = spectrum.tail_variance.sum()
    shares = spectrum.tail_variance / discarded
    reciprocal = shares @ spectrum.tail_values / discarded - 1 / effective_rows(result)
    return float(1 / max(reciprocal, 1 / max(1, d - k)))


def compare_moments(
    result: Result, new: Summary, old: Summary, inflation: Inflation, *, is_reference: bool
) -> list[Comparison]:
    """Test each mean and each spread of the new rows. The old summary is of a reference, or is what the fit expects."""
    k = result.n_components
    n_free = np.r_[np.ones(k), old.n_free, min(_residual_freedom(result), inflation.n_free)]
    ratios = new.sizes / old.sizes
    shifts, p_of_means = _compare_means(new, old, ratios, n_free, inflation)

    seen_share = _seen_share(new, inflation.mean_times, inflation.new_copies)
    expected_ratios = seen_share
    if is_reference:
        expected_ratios = seen_share / _seen_share(old, inflation.mean_times, inflation.old_copies)
    doubt_of_seen_share = -np.log(seen_share) * np.sqrt(2 / (inflation.degrees * n_free) + _DOUBT**2)
    doubt = np.hypot(old.doubt, doubt_of_seen_share)
    p_of_spreads = _compare_spreads(new, old, ratios / expected_ratios, doubt, inflation)

    # Šidák's correction. Two of the families have a test for each component.
    family_sizes = np.r_[np.full(k, k), 1, 1]
    uncorrected = np.minimum(np.column_stack([p_of_means, p_of_spreads]), 1 - 1e-16)
    p_values = -np.expm1(np.log1p(-uncorrected) * _N_FAMILIES * family_sizes[:, None])
    changes = np.column_stack([shifts, np.sqrt(ratios)])
    return [
        Comparison(part=part, statistic=statistic, change=changes[row, column], p_value=p_values[row, column])
        for row, part in enumerate([*component_names(k), "all", "residual"])
        for column, statistic in enumerate(("mean", "spread"))
    ]


def _compare_means(
    new: Summary, old: Summary, size_ratios: Floats, n_free: Floats, inflation: Inflation
) -> tuple[Floats, Floats]:
    """The shift of each mean in the old rows' standard deviations, and its p-value."""
    k = len(new.mean)
    score_shifts = (new.mean - old.mean) / np.sqrt(old.sizes[:k])
    squared_residual_shift = np.square(new.residual - old.residual).sum() / old.sizes[-1]
    shifts = np.r_[score_shifts, np.sqrt([np.mean(score_shifts**2), squared_residual_shift])]

    # The squared shifts that chance alone would give.
    by_chance = variance_factor(inflation.mean_times, inflation.new_copies, new.n_rows) / new.n_rows
    by_chance += variance_factor(inflation.mean_times, inflation.old_copies, old.n_rows) / old.n_rows
    by_chance[-1] += old.residual_error / old.sizes[-1]

    f_of_components = score_shifts**2 / by_chance[:k]
    f_ratios = np.r_[f_of_components, np.mean(f_of_components), squared_residual_shift / by_chance[-1]]
    # A heavy-tailed row can carry a mean of the batch, but then it widens the batch too.
    f_ratios /= np.maximum(1, (1 + size_ratios) / 2)
    # Each term of "all" has a time of its own, whose error raises its mean.
    degrees_of_times = inflation.degrees[:k]
    f_ratios[k] /= np.mean(np.where(np.isfinite(degrees_of_times), 1 / (1 - 2 / degrees_of_times), 1))

    degrees = np.minimum(inflation.degrees_of_mean(n_free), n_free * (old.n_rows - 1))
    return shifts, np.asarray(special.fdtrc(n_free, degrees, f_ratios), float)


def _compare_spreads(new: Summary, old: Summary, ratios: Floats, doubt: Floats, inflation: Inflation) -> Floats:
    """The two-sided p-value of each ratio of sizes. A mean of squares is taken as a scaled χ² of equal variance."""
    unevenness = np.maximum(old.unevenness, new.unevenness) + 1e-6
    n_new = new.n_rows / variance_factor(inflation.spread_times, inflation.new_copies, new.n_rows)
    n_old = old.n_rows / variance_factor(inflation.spread_times, inflation.old_copies, old.n_rows)
    new_degrees = 2 * np.maximum(n_new - 1, 1) / unevenness
    old_degrees = 2 / (unevenness / np.maximum(n_old - 1, 1) + doubt**2)
    below = special.fdtr(new_degrees, old_degrees, ratios)
    above = special.fdtrc(new_degrees, old_degrees, ratios)
    return np.asarray(2 * np.minimum(below, above))


def _seen_share(rows: Summary, times: Floats, copies: float) -> Floats:
    """The share of the variance that dependent rows show about their own mean. The rest moves the mean."""
    n_lost = variance_factor(times, copies, rows.n_rows)
    return np.asarray(np.maximum(rows.n_rows - n_lost, 0.1) / (rows.n_rows - 1))
