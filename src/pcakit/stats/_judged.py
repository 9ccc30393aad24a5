"""The model that rows are judged by: with some variance left out, and without the pull of gross faults."""

from dataclasses import replace

import numpy as np

from pcakit._base import InputError, counted, option, option_name
from pcakit._findings import Finding, note
from pcakit._model import Result, gavish_donoho
from pcakit._prepare import adjust


def _for_count(model: Result, count: int) -> Result:
    model = model if count == model.n_components else model.truncate(count)
    if not model.explained_variance.all() or not model.spectrum.tail_variance.sum() > 0:
        raise InputError(
            f"With {counted(count, 'component')} the model keeps all the variance, so there is no "
            "residual for Q to judge by. Keep fewer components."
        )
    return model


def _rank(model: Result) -> int:
    return int(np.count_nonzero(model.explained_variance)) + len(model.spectrum.tail_values)


def _of_bulk(model: Result) -> Result | None:
    """With the components that it has in common with this model, which may have been cut since it was fitted."""
    patterns = model.spectrum.patterns
    if not patterns or not (bulk := patterns.bulk):
        return None
    # The model may have been finished, or given a budget, after its sample was taken.
    training = replace(bulk.training, memory=model.training.memory, n_gaps=model.training.n_gaps)
    steps = adjust.with_gap_rule_of(bulk.steps, model.steps)
    bulk = replace(bulk, layout=model.layout, training=training, steps=steps)
    count = min(model.n_components, int(np.count_nonzero(bulk.explained_variance)), _rank(bulk) - 1)
    return bulk.truncate(count) if count else None


def judged(model: Result, by_bulk: bool = True) -> tuple[Result, list[Finding]]:
    """The model that rows are judged by, and notes on how it differs from this one."""
    if (key := ("judged", by_bulk)) not in model.worked_out:
        model.worked_out[key] = _judged(model, by_bulk)
    judge, notes = model.worked_out[key]
    return judge, list(notes)


def _judged(model: Result, by_bulk: bool) -> tuple[Result, list[Finding]]:
    notes, count = [], model.n_components
    if not model.spectrum.count_given:
        count = max(1, min(gavish_donoho(model)[0], _rank(model) - 1))
    chosen = _for_count(model, count)
    if by_bulk and (bulk := _of_bulk(chosen)):
        chosen = bulk
    if not model.spectrum.count_given:
        notes.append(
            note(
                "count",
                f"No count was given, so rows are judged on {counted(chosen.n_components, 'component')}, chosen by the "
                "Gavish–Donoho threshold. To choose for yourself, fit the model with ",
                option_name("n_components"),
                ".",
            )
        )
    return chosen, notes


def on_far_rows(share: float, is_refitted: bool) -> Finding:
    what = "so rows are judged by the rest" if is_refitted else "did not count towards the limits"
    return note(
        "far-rows",
        f"About {share:.0%} of the training rows lie far beyond the others, and {what}. ",
        "If such rows are normal, judge new rows by a table that includes them, as ",
        option("reference"),
        ".",
    )
