"""Whether a batch as a whole is like the training rows, and what moved."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pcakit._base import InputError, counted, probability, warn
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Result, Rotation, as_rows, result_of
from pcakit._model.gaps.completion import call_rate
from pcakit._model.summaries.dependence import Dependence
from pcakit._sources import Table
from pcakit.stats._batch import Batch, Summary, measure_batch
from pcakit.stats._defect_tests import compare_defects, training_counts
from pcakit.stats._defects import Defects
from pcakit.stats._inflation import estimate_inflation
from pcakit.stats._judge import judge_of, note_on_far_rows
from pcakit.stats._moment_tests import Comparison, compare_moments, expected_summary

_MIN_ROWS = 10
#: If a fit's call rate is below this, its variances show that gaps took the mean, so the batch's gaps must take it too.
_FULL_CALL_RATE = 0.999


@dataclass(frozen=True)
class Drift:
    """Whether a batch of rows has drifted, and how.

    Attributes
    ----------
    drifted : bool
        Whether `p_value` is below alpha.
    p_value : float
        The smallest p-value in `table`. It allows for all the tests.
    table : DataFrame
        A row for the mean and the spread of each component, of "all" together, and of the "residual" off them.
        `change` is a mean's shift in standard deviations, or the ratio of the spreads. For "all" and "residual", the
        shift is a distance, divided by a typical row's. Each `p_value` allows for all the tests.
        If rows are blank or empty, a constant has moved or a variable is absent, further rows give the share of the
        batch that is affected.
    n_rows : int
        The number of rows in the batch.
    """

    drifted: bool
    p_value: float
    table: pd.DataFrame
    n_rows: int


@naming_absent_libraries
def drift(model: Model | Rotation, data: Any, *, reference: Any = None, alpha: float = 0.05) -> Drift:
    """Test whether the rows of `data` come from the training population, or from that of the rows in `reference`.

    The test compares the mean and the spread along each component, along all of them together, and off them. It allows
    for copies, and for rows that follow one another in time if they are given in their order. Blank rows, rows that
    cannot be normalised, a constant that moves and a variable with no value all count as drift.

    In a large batch even a trifling change is significant, so read `table["change"]` too.
    """
    alpha = probability("alpha", alpha)
    fitted = result_of(model)
    judge, notes = judge_of(fitted, by_bulk=reference is None)
    fault_share = judge.training.fault_share
    if fault_share:
        notes.append(note_on_far_rows(fault_share, is_refitted=True))
    for note in notes:
        warn(note)
    table, _ = as_rows(data, fitted.layout)
    if reference is not None:
        reference_table, _ = as_rows(reference, fitted.layout)
        return _drift_from_reference(judge, table, reference_table, alpha)

    patterns = judge.spectrum.patterns
    dependence = patterns.dependence if patterns else None
    verdict = _drift_from_training(judge, fitted, table, dependence, alpha)
    if not verdict.drifted or not fault_share:
        return verdict

    # To have the training rows' share of faults is no drift either, so the batch is also compared with all those rows.
    # The bulk's correlation times still hold, since a run of faults would pass for a slow swing.
    whole, _ = judge_of(fitted, by_bulk=False)
    if whole.n_components > judge.n_components:
        whole = whole.truncate(judge.n_components)
    second_verdict = _drift_from_training(whole, fitted, table, dependence, alpha)
    return verdict if second_verdict.drifted else second_verdict


def _drift_from_reference(judge: Result, table: Table, reference: Table, alpha: float) -> Drift:
    defects = Defects(judge, fitted=judge)
    batch = measure_batch(judge, table, defects, "The batch", fills_with_mean=False)
    _check_enough_rows("The batch", batch.counts.n_rows)
    clean = measure_batch(judge, reference, defects, "The reference", fills_with_mean=False)
    _check_enough_rows("The reference", clean.counts.n_with_values)
    assert clean.summary is not None

    series = clean.series
    dependence = Dependence.of(series.scores, series.q, series.residuals, series.coordinates, stride=1.0)
    of_defects = compare_defects(judge, defects, batch.counts, clean.counts)
    of_moments = _compare_moments_if_enough(judge, batch, clean.summary, dependence, is_reference=True)
    return _verdict(batch, of_moments + of_defects, alpha)


def _drift_from_training(
    judge: Result, fitted: Result, table: Table, dependence: Dependence | None, alpha: float
) -> Drift:
    expected, defects = _expectations(judge, fitted)
    batch = measure_batch(judge, table, defects, "The batch", fills_with_mean=call_rate(judge) < _FULL_CALL_RATE)
    _check_enough_rows("The batch", batch.counts.n_rows)
    of_defects = compare_defects(judge, defects, batch.counts, training_counts(judge, defects))

    def verdict_against(old: Summary) -> Drift:
        of_moments = _compare_moments_if_enough(judge, batch, old, dependence, is_reference=False)
        return _verdict(batch, of_moments + of_defects, alpha)

    verdict = verdict_against(expected)
    # Only a fit that measured its rows, and so has a `dependence`, can allow for some of them being in the batch.
    if not verdict.drifted or batch.summary is None or dependence is None:
        return verdict
    second_verdict = verdict_against(_mixed_with_training_rows(expected, batch.summary))
    return verdict if second_verdict.drifted else second_verdict


def _expectations(judge: Result, fitted: Result) -> tuple[Summary, Defects]:
    """The summary to expect of new rows, and the defects to watch for. They are worked out once for each judge."""
    if "drift" not in judge.cache:
        judge.cache["drift"] = expected_summary(judge), Defects(judge, fitted)
    expectations: tuple[Summary, Defects] = judge.cache["drift"]
    return expectations


def _mixed_with_training_rows(expected: Summary, batch: Summary) -> Summary:
    """The summary to expect if the batch holds as large a share of the training rows as its Q suggests.

    Rows that were fitted spread further along the components than new ones, and less off them.
    """
    training_sizes = expected.sizes / expected.gains
    new_q = expected.sizes[-1]
    training_q = training_sizes[-1]
    share = np.clip((new_q - batch.sizes[-1]) / max(new_q - training_q, 1e-300), 0, 1)
    return expected._replace(sizes=expected.sizes + share * (training_sizes - expected.sizes))


def _compare_moments_if_enough(
    judge: Result, batch: Batch, old: Summary, dependence: Dependence | None, *, is_reference: bool
) -> list[Comparison]:
    """The tests of the batch's means and spreads, or none if too few of its rows have values."""
    if batch.summary is None or batch.summary.n_rows < _MIN_ROWS:
        return []
    score_variances = old.sizes[: judge.n_components] * judge.explained_variance
    inflation = estimate_inflation(dependence, batch.series, score_variances)
    return compare_moments(judge, batch.summary, old, inflation, is_reference=is_reference)


def _verdict(batch: Batch, comparisons: list[Comparison], alpha: float) -> Drift:
    parts, statistics, changes, p_values = zip(*comparisons, strict=True)
    p_value = float(np.nanmin(p_values))
    if p_value >= alpha:  # a few rows with values can show drift, but cannot rule it out
        _check_enough_rows("The batch", batch.counts.n_with_values)
    index = pd.MultiIndex.from_arrays([parts, statistics], names=["part", "statistic"])
    table = pd.DataFrame({"change": changes, "p_value": p_values}, index)
    return Drift(drifted=p_value < alpha, p_value=p_value, table=table, n_rows=batch.counts.n_rows)


def _check_enough_rows(subject: str, n_rows: int) -> None:
    if n_rows < _MIN_ROWS:
        raise InputError(
            f"{subject} has {counted(n_rows, 'row')}, and {_MIN_ROWS} are needed. For single rows, see outliers."
        )
