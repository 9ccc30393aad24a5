"""Whether a batch as a whole is like the training rows, and what moved.

Every test is of a mean over the rows, so it rests on the central limit theorem and not on Gaussian rows.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pcakit._base import Floats, InputError, counted, probability, warn
from pcakit._model import Model, Result, Rotation, as_rows, component_names, effective_rows, nodes, result_of
from pcakit._model.dependence import Dependence
from pcakit._model.gaps import call_rate
from pcakit._model.spectrum import independent_spectrum
from pcakit._sources import Table
from pcakit.stats._batch import Batch, Summary, measured
from pcakit.stats._defect_tests import Test, counts_of_model, tests_of_defects
from pcakit.stats._defects import Defects, training_mean
from pcakit.stats._inflation import Inflation, inflation, over_rows
from pcakit.stats._judged import judged, on_far_rows
from pcakit.stats._limits import usual_statistics

_LEAST_ROWS = 10
#: Of the correction for the training rows' better fit, the share that is taken as its standard error.
#: It is up to three times that if they were not independent.
_DOUBT = 0.2


@dataclass(frozen=True)
class Drift:
    """
    Attributes
    ----------
    drifted : bool
        Whether `p_value`, which allows for all the tests, is below alpha.
    table : a row for the mean and the spread of each component, of "all" together, and of the "residual" off them
        `change` is a mean's shift in standard deviations, or the ratio of the spreads. Its `p_value` allows for all the
        tests too. For "all" and "residual", the shift is a distance, over a typical row's. If rows are blank or empty,
        a constant has moved or a variable is absent, further rows give the share of the batch that it affects.
    """

    drifted: bool
    p_value: float
    table: pd.DataFrame
    n_rows: int


def _of_model(model: Result) -> Summary:
    """What new rows from the training population would give."""
    (k, d), n, (values, counts) = model.components.shape, min(effective_rows(model), 1e9), nodes(model)
    origin, left = training_mean(model), model.spectrum.tail_variance.sum() / model.total_variance
    how = model.training
    origin = origin * np.sqrt(
        how.weight / (how.weight - how.ddof) if model.n_samples else 1
    )  # as the variances hold it
    along = model.components @ origin
    # New rows vary along a component by λ / |λ m(λ)|², with m as in `gains` (Ledoit and Péché, 2011).
    n_independent = independent_spectrum(model).n_rows
    terms = counts * values / (values[:k, None] * complex(1, 2 * n_independent**-0.5) - values)
    np.fill_diagonal(terms, 0)
    ratios, (t2, q) = np.abs(1 + terms.sum(axis=1) / n_independent) ** -2, usual_statistics(model)
    unevenness = np.r_[np.full(k, 2.0), 2 / k, 2 / _free_of_residual(model)]
    rows, summary = model.spectrum.rows, model.row_summary
    if rows and summary and rows.n_rows > _LEAST_ROWS:
        unevenness = np.r_[rows.unevenness[:k], summary.t2_unevenness, summary.q_unevenness]
    ratios = np.r_[ratios, t2 / k, q / left]
    centred = np.maximum(1 - along**2 / model.explained_variance, 1e-12)
    sizes = np.r_[centred, centred.sum(), left - (origin @ origin - along @ along) / model.total_variance] * ratios
    lost = np.minimum(model.accuracy.residuals * (1 - centred) / centred, 1)  # to a mean that was not subtracted
    doubt = _DOUBT * (3 - 2 * n_independent / n) * np.abs(np.log(ratios)) + np.r_[lost, lost.mean(), 0]
    # Each mean is of its variable's observed rows. Those differ between variables, so the error is off the components.
    lost_share = how.unobserved_share
    return Summary(n, np.zeros(k), np.zeros(d), sizes, unevenness, k, doubt, lost_share / (1 - lost_share) / n, ratios)


def _free_of_residual(model: Result) -> float:
    """(Σλ)² / Σλ² over the discarded components, without what sampling adds to the latter."""
    spectrum, (k, d) = model.spectrum, model.components.shape
    shares = spectrum.tail_variance / (left := spectrum.tail_variance.sum())
    return float(1 / max(shares @ spectrum.tail_values / left - 1 / effective_rows(model), 1 / max(1, d - k)))


def _of_means(new: Summary, old: Summary, ratios: Floats, free: Floats, how: Inflation) -> tuple[Floats, Floats]:
    """The shifts and their p-values."""
    k = len(new.mean)
    moved = (new.mean - old.mean) / np.sqrt(old.sizes[:k])
    off = np.square(new.residual - old.residual).sum() / old.sizes[-1]
    chances = np.maximum(over_rows(how.of_means, new.n_rows), how.new_copies) / new.n_rows
    chances += np.maximum(over_rows(how.of_means, old.n_rows), how.old_copies) / old.n_rows
    chances[-1] += old.residual_error / old.sizes[-1]
    statistics = np.r_[moved**2 / chances[:k], np.mean(moved**2 / chances[:k]), off / chances[-1]]
    # A heavy-tailed row can carry a mean of the batch, but then it widens the batch too.
    statistics /= np.maximum(1, (1 + ratios) / 2)
    degrees = np.minimum(how.degrees_of_mean(free), free * (old.n_rows - 1))
    # Each term of "all" has a time of its own, whose error raises its mean.
    statistics[k] /= np.mean(np.where(np.isfinite(how.degrees[:k]), 1 / (1 - 2 / how.degrees[:k]), 1))
    shifts = np.r_[moved, np.sqrt([np.mean(moved**2), off])]
    return shifts, np.asarray(special.fdtrc(free, degrees, statistics), float)


def _of_spreads(new: Summary, old: Summary, ratios: Floats, doubt: Floats, how: Inflation) -> Floats:
    """A mean of squares is taken as a scaled χ² with the same variance."""
    unevenness = np.maximum(old.unevenness, new.unevenness) + 1e-6
    n_new = new.n_rows / np.maximum(over_rows(how.of_spreads, new.n_rows), how.new_copies)
    n_old = old.n_rows / np.maximum(over_rows(how.of_spreads, old.n_rows), how.old_copies)
    ours = 2 * np.maximum(n_new - 1, 1) / unevenness
    theirs = 2 / (unevenness / np.maximum(n_old - 1, 1) + doubt**2)
    return np.asarray(2 * np.minimum(special.fdtr(ours, theirs, ratios), special.fdtrc(ours, theirs, ratios)))


def _seen_share(rows: Summary, times: Floats, copies: float) -> Floats:
    """Of the variance, what dependent rows show about their own mean. The rest moves the mean."""
    lost = np.maximum(over_rows(times, rows.n_rows), copies)
    return np.asarray(np.maximum(rows.n_rows - lost, 0.1) / (rows.n_rows - 1))


def _compared(model: Result, new: Summary, old: Summary, how: Inflation, is_reference: bool) -> list[Test]:
    k = model.n_components
    free = np.r_[np.ones(k), old.n_free, min(_free_of_residual(model), how.n_free)]
    seen = _seen_share(new, how.of_means, how.new_copies)
    expected = seen / (_seen_share(old, how.of_means, how.old_copies) if is_reference else 1)
    ratios = new.sizes / old.sizes
    doubt = np.hypot(old.doubt, -np.log(seen) * np.sqrt(2 / (how.degrees * free) + _DOUBT**2))
    shifts, of_means = _of_means(new, old, ratios, free, how)
    of_spreads = _of_spreads(new, old, ratios / expected, doubt, how)
    # Six families of tests share alpha, and two of them have a test for each component (Šidák).
    p = np.minimum(np.column_stack([of_means, of_spreads]), 1 - 1e-16)
    p = -np.expm1(np.log1p(-p) * 6 * np.r_[np.full(k, k), 1, 1][:, None])
    changes = np.column_stack([shifts, np.sqrt(ratios)])
    return [
        (part, statistic, changes[row, column], p[row, column])
        for row, part in enumerate([*component_names(k), "all", "residual"])
        for column, statistic in enumerate(("mean", "spread"))
    ]


def _check_enough(called: str, n_rows: int) -> None:
    if n_rows < _LEAST_ROWS:
        raise InputError(
            f"{called} has {counted(n_rows, 'row')}, and {_LEAST_ROWS} are needed. For single rows, see outliers."
        )


def _of_training(model: Result, fitted: Result) -> tuple[Summary, Defects]:
    if "drift" not in model.worked_out:
        model.worked_out["drift"] = _of_model(model), Defects(model, fitted)
    found: tuple[Summary, Defects] = model.worked_out["drift"]
    return found


def drift(model: Model | Rotation, data: Any, *, reference: Any = None, alpha: float = 0.05) -> Drift:
    """Test whether the rows of `data` come from the training population, or from that of the rows in `reference`.

    It compares the mean and the spread along each component, along all together, and off them. It allows for rows that
    follow one another in time, if they are given in their order, and for copies. Blank rows, rows that cannot be
    normalised, a constant that moves and a variable with no value count as drift. A large batch shows even a trifling
    change, so read `table["change"]` too.
    """
    alpha, fitted = probability("alpha", alpha), result_of(model)
    judge, notes = judged(fitted, by_bulk=reference is None)
    share = judge.training.fault_share
    if share:
        notes.append(on_far_rows(share, is_refitted=True))
    for note in notes:
        warn(note)
    table, patterns = as_rows(data)[0], judge.spectrum.patterns
    if reference is not None:
        return _from_reference(judge, table, as_rows(reference)[0], alpha)
    dependence = patterns.dependence if patterns else None
    found = _from_model(judge, fitted, table, dependence, alpha)
    if found.drifted and share:  # to have the training rows' share of faults is no drift either
        # The bulk's correlation times still hold, since a run of faults would pass for a slow swing.
        whole = judged(fitted, by_bulk=False)[0]
        if whole.n_components > judge.n_components:
            whole = whole.truncate(judge.n_components)
        again = _from_model(whole, fitted, table, dependence, alpha)
        return found if again.drifted else again
    return found


def _from_reference(model: Result, table: Table, reference: Table, alpha: float) -> Drift:
    defects = Defects(model, model)
    batch = measured(model, table, defects, "The batch", fills=False)
    _check_enough("The batch", batch.counts.n_rows)
    clean = measured(model, reference, defects, "The reference", fills=False)
    _check_enough("The reference", clean.counts.n_with_values)
    assert clean.summary is not None
    series = clean.series
    dependence = Dependence.of(series.scores, series.q, series.residuals, series.coordinates, 1.0)
    tests = tests_of_defects(model, defects, batch.counts, clean.counts)
    return _verdict(batch, _of_moments(model, batch, clean.summary, dependence, True) + tests, alpha)


def _from_model(model: Result, fitted: Result, table: Table, dependence: Dependence | None, alpha: float) -> Drift:
    old, defects = _of_training(model, fitted)
    batch = measured(model, table, defects, "The batch", fills=call_rate(model) < 0.999)
    _check_enough("The batch", batch.counts.n_rows)
    tests = tests_of_defects(model, defects, batch.counts, counts_of_model(model, defects))
    found = _verdict(batch, _of_moments(model, batch, old, dependence, False) + tests, alpha)
    if not found.drifted or batch.summary is None or dependence is None:
        return found
    # Rows that were fitted spread further along the components than new ones, and less off them. The batch may hold
    # some, and its Q says how many. That takes a model which measured its rows.
    fitted_sizes = old.sizes / old.gains
    share = np.clip((old.sizes[-1] - batch.summary.sizes[-1]) / max(old.sizes[-1] - fitted_sizes[-1], 1e-300), 0, 1)
    mixed = old._replace(sizes=old.sizes + share * (fitted_sizes - old.sizes))
    again = _verdict(batch, _of_moments(model, batch, mixed, dependence, False) + tests, alpha)
    return found if again.drifted else again


def _of_moments(
    model: Result, batch: Batch, old: Summary, dependence: Dependence | None, is_reference: bool
) -> list[Test]:
    """The tests of the means and the spreads, unless too few rows have values."""
    if batch.summary is None or batch.summary.n_rows < _LEAST_ROWS:
        return []
    how = inflation(dependence, batch.series, old.sizes[: model.n_components] * model.explained_variance)
    return _compared(model, batch.summary, old, how, is_reference)


def _verdict(batch: Batch, tests: list[Test], alpha: float) -> Drift:
    parts, statistics, changes, p_values = zip(*tests, strict=True)
    if (p_value := float(np.nanmin(p_values))) >= alpha:
        _check_enough("The batch", batch.counts.n_with_values)
    index = pd.MultiIndex.from_arrays([parts, statistics], names=["part", "statistic"])
    table = pd.DataFrame({"change": changes, "p_value": p_values}, index)
    return Drift(p_value < alpha, p_value, table, batch.counts.n_rows)
