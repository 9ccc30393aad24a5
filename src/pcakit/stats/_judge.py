"""The *judge*: the fit that rows are judged by, which leaves some variance out and is not pulled by gross faults."""

from dataclasses import replace

import numpy as np

from pcakit._base import InputError, counted, option, option_name
from pcakit._findings import Finding, note
from pcakit._model import Result, gavish_donoho
from pcakit._prepare import adjust


def judge_of(fitted: Result, *, by_bulk: bool = True) -> tuple[Result, list[Finding]]:
    """The fit that rows are judged by, and notes on how it differs from this one. It is worked out once.

    With `by_bulk`, it leaves out any training rows that were gross faults.
    """
    key = ("judge", by_bulk)
    if key not in fitted.cache:
        fitted.cache[key] = _choose_judge(fitted, by_bulk)
    judge, notes = fitted.cache[key]
    return judge, list(notes)


def note_on_far_rows(share: float, *, is_refitted: bool) -> Finding:
    """The note that this share of the training rows was left out, of the judge's fit or only of the limits."""
    consequence = "so rows are judged by the rest" if is_refitted else "did not count towards the limits"
    return note(
        "far-rows",
        f"About {share:.0%} of the training rows lie far beyond the others, and {consequence}. ",
        "If such rows are normal, judge new rows by a table that includes them, as ",
        option("reference"),
        ".",
    )


def _choose_judge(fitted: Result, by_bulk: bool) -> tuple[Result, list[Finding]]:
    count = fitted.n_components
    if not fitted.spectrum.count_given:
        n_above_noise, _ = gavish_donoho(fitted)
        count = max(1, min(n_above_noise, _rank(fitted) - 1))
    judge = fitted if count == fitted.n_components else fitted.truncate(count)
    _check_has_residual(judge, count)
    if by_bulk:
        bulk = _bulk_of(judge)
        if bulk is not None:
            judge = bulk
    if fitted.spectrum.count_given:
        return judge, []
    return judge, [_note_on_count(judge.n_components)]


def _rank(result: Result) -> int:
    """The number of non-zero eigenvalues that a fit holds, kept or discarded."""
    return int(np.count_nonzero(result.explained_variance)) + len(result.spectrum.tail_values)


def _check_has_residual(judge: Result, count: int) -> None:
    has_residual = judge.explained_variance.all() and judge.spectrum.tail_variance.sum() > 0
    if not has_residual:
        raise InputError(
            f"With {counted(count, 'component')} the model keeps all the variance, so there is no "
            "residual for Q to judge by. Keep fewer components."
        )


def _bulk_of(result: Result) -> Result | None:
    """The fit of the training rows without their gross faults, or None if they had none.

    It keeps no more components than this result, which may have been cut since it was fitted.
    """
    patterns = result.spectrum.patterns
    bulk = patterns.bulk if patterns else None
    if bulk is None:
        return None
    # The result may have been finished, or given a budget, after its sample was taken.
    training = replace(bulk.training, memory=result.training.memory, n_gaps=result.training.n_gaps)
    steps = adjust.with_gap_rule_of(bulk.steps, result.steps)
    bulk = replace(bulk, layout=result.layout, training=training, steps=steps)
    count = min(result.n_components, int(np.count_nonzero(bulk.explained_variance)), _rank(bulk) - 1)
    return bulk.truncate(count) if count else None


def _note_on_count(count: int) -> Finding:
    return note(
        "count",
        f"No count was given, so rows are judged on {counted(count, 'component')}, chosen by the "
        "Gavish–Donoho threshold. To choose for yourself, fit the model with ",
        option_name("n_components"),
        ".",
    )
