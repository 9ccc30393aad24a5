"""The model that rows are judged by: with some variance left out, and without the pull of gross faults."""

from dataclasses import fields, replace

import numpy as np

from pcakit._base import InputError, counted, option, option_name
from pcakit._findings import Finding, note
from pcakit._model import Model, gavish_donoho
from pcakit._prepare import adjust


def _for_count(model: Model, count: int) -> Model:
    model = model if count == model.n_components else model.truncate(count)
    if not model.explained_variance.all() or not model._spectrum.tail_variance.sum() > 0:
        raise InputError(
            f"With {counted(count, 'component')} the model keeps all the variance, so there is no "
            "residual for Q to judge by. Keep fewer components."
        )
    return model


def _rank(model: Model) -> int:
    return int(np.count_nonzero(model.explained_variance)) + len(model._spectrum.tail_values)


def _of_bulk(model: Model) -> Model | None:
    """With the components that it has in common with this model, which may have been cut since it was fitted."""
    patterns = model._spectrum.patterns
    if not patterns or not (found := patterns.bulk):
        return None
    bulk = Model(**{field.name: getattr(found, field.name) for field in fields(found)})
    # The model may have been finished, or given a budget, after its sample was taken.
    training = replace(bulk._training, memory=model._training.memory, n_gaps=model._training.n_gaps)
    steps = adjust.with_gap_rule_of(bulk._steps, model._steps)
    bulk = replace(bulk, _layout=model._layout, _training=training, _steps=steps)
    count = min(model.n_components, int(np.count_nonzero(bulk.explained_variance)), _rank(bulk) - 1)
    return bulk.truncate(count) if count else None


def judged(model: Model, by_bulk: bool = True) -> tuple[Model, list[Finding]]:
    """The model that rows are judged by, and notes on how it differs from this one."""
    if (key := ("judged", by_bulk)) not in model._worked_out:
        model._worked_out[key] = _judged(model, by_bulk)
    judge, notes = model._worked_out[key]
    return judge, list(notes)


def _judged(model: Model, by_bulk: bool) -> tuple[Model, list[Finding]]:
    notes, count = [], model.n_components
    if not model._spectrum.count_given:
        count = max(1, min(gavish_donoho(model)[0], _rank(model) - 1))
    chosen = _for_count(model, count)
    if by_bulk and (bulk := _of_bulk(chosen)):
        chosen = bulk
    if not model._spectrum.count_given:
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
