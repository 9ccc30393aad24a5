"""`partial=True`: rows that lack some of the model's columns.

With the probability p that an absent variable was filtered out as rare, it is taken to be 0, or what little a filter
lets pass. Otherwise it is as the row's scores t rebuild it.
With V the components, and w = p for an absent variable and 1 for the others, that gives

    V diag(w) Vᵀ t = V diag(w) z,

where z is the prepared row with those low values for what it lacks.
So it is least squares on the other variables where p is 0, and the plain projection of the filled row where p is 1.
"""

from dataclasses import replace

import numpy as np

from pcakit._base import Array, Floats, InputError, counted, listed, option_value, warn
from pcakit._model.absence import Absence, absence_of
from pcakit._model.least_squares import LEAST_OBSERVED
from pcakit._model.result import Result
from pcakit._prepare import (
    Pipeline,
    adjust,
)
from pcakit._sources import Table, Traits


def on_present_columns(model: Result, table: Table, directions: Floats) -> tuple[Result, Floats]:
    """A model that prepares only the columns that the table has, and the directions that then give the scores."""
    layout = model.layout
    if layout.names is None or table.names is None or (read := layout.present_in(table)).all():
        return model, directions
    if model.steps.needs_all_columns:
        raise InputError(
            option_value(normalize=model.steps.needs_all_columns),
            " needs all of a row, so ",
            option_value(partial=True),
            " cannot. Refit on the shared columns.",
        )
    variables = read[model.steps.keep_or_all]
    absence = _absence(model, read)
    filtered, remaining = (of_read[model.steps.keep_or_all] for of_read in absence)
    weights = np.where(variables, 1, filtered)
    _check_enough_known(model, variables, weights)
    _warn_of_absent(model, read, absence.filtered)

    steps = adjust.for_present_columns(model.steps, read, absence.filtered, absence.remaining)
    solution = _solution(model, weights)
    of_present, of_absent = solution[:, variables], solution[:, ~variables]
    if steps.centres_logarithms:
        # A zero is −m, for the row's mean m. The row sums to 0, so its other values sum to m for each zero.
        of_zeros = of_absent @ (1 / model.scale[~variables]) / (float(absence.filtered.sum()) or np.inf)
        of_present = of_present - np.outer(of_zeros, model.scale[variables])
    if filtered.any():
        steps = _with_filtered(steps, model, variables, remaining, solution, of_present)
    how, names = model.training, tuple(name for name, is_there in zip(layout.names, read, strict=True) if is_there)
    traits = Traits(measures=layout.traits["measures"]) if "measures" in layout.traits else Traits()
    layout = replace(layout, positions=layout.positions[read], names=names, keep=steps.keep, traits=traits, reading={})
    part = replace(
        model,
        components=model.components[:, variables],
        steps=steps,
        training=replace(how, deviation=how.deviation[variables], variance=how.variance[variables]),
        layout=layout,
    )
    return part, directions @ model.components.T @ of_present


def _absence(model: Result, read: Array) -> Absence:
    """For each column read. Only counts are filtered for being rare; and only the training rows say which are."""
    steps, absence = model.steps, Absence.by_chance(len(read))
    if not steps.is_for_counts:
        return absence
    if steps.column_shares is not None and len(steps.column_shares):
        return absence_of(steps.column_shares, read)
    if steps.centres_logarithms and steps.keep is not None:  # then the variables do not tell what a zero becomes
        return absence
    kept = steps.keep_or_all
    absence.filtered[kept], absence.remaining[kept] = absence_of(_abundance(steps), read[kept])
    return absence


def _check_enough_known(model: Result, variables: Array, weights: Floats) -> None:
    """Zeros are known too, but by themselves they tell nothing of a row."""
    present, components = model.components[:, variables], model.components
    least_known = np.linalg.eigvalsh(components * weights @ components.T)[0]
    if min(least_known, np.square(present).sum() / len(present)) < LEAST_OBSERVED or variables.sum() < len(present):
        raise InputError(
            f"The data have {variables.sum():,} of the model's {counted(len(variables), 'variable')}, and lack "
            f"nearly all that one of its components rests on. The model's are like {listed(model.feature_names[:3])}. "
            "Check the names, keep fewer components, or refit on the shared columns."
        )


def _warn_of_absent(model: Result, read: Array, filtered: Floats) -> None:
    variables = read[model.steps.keep_or_all]
    lacking = [model.layout.name(column) for column in np.flatnonzero(~read).tolist()]
    said = (
        f"Scored from the {variables.sum():,} of the model's {counted(len(variables), 'variable')} that are in these "
        f"data. They lack {listed(lacking, 3)}."
    )
    if n_filtered := np.count_nonzero(filtered > 0.5):
        said += f" Of those, {n_filtered:,} are rare ones that seem to have been filtered out, and count as about 0."
    warn(said)


def _solution(model: Result, weights: Floats) -> Floats:
    """The matrix that takes z to t."""
    components = model.components
    if model.steps.centres_logarithms:  # the row's mean over fewer columns is off by a constant, which is fitted too
        level = 1 / model.scale
        components = components - np.outer(components @ (weights * level), level) / (weights @ level**2)
    weighted = components * weights
    return np.asarray(np.linalg.lstsq(weighted @ components.T, weighted)[0])


def _with_filtered(
    steps: Pipeline, model: Result, variables: Array, remaining: Floats, solution: Floats, of_present: Floats
) -> Pipeline:
    """The absent variables add a constant to the scores, and a term in any covariates.

    The present ones take that on, as the least change to their means and effects that moves the scores as much.
    """
    whole, back = model.steps, np.linalg.pinv(of_present).T * model.scale[variables]

    def moved(subtracted: Floats) -> Floats:
        """What to subtract from the present variables, in place of this from all of them."""
        in_units = subtracted / model.scale
        missed = in_units @ solution.T - in_units[..., variables] @ of_present.T
        return np.asarray(subtracted[..., variables] + missed @ back)

    expected = whole.undetected + remaining * _abundance(whole)
    if whole.bounds:
        expected = np.clip(expected, *whole.bounds)
    steps = adjust.with_mean(steps, moved(model.mean - np.where(variables, 0, expected)))
    return adjust.with_effects(steps, whole, lambda effects: moved(effects * np.where(variables, 1, 1 - remaining)))


def _abundance(steps: Pipeline) -> Floats:
    """How far each variable's training mean lies above what it has where it was not detected."""
    means = steps.mean if steps.is_centred else steps.fill_values
    above = means - (means.min() if steps.centres_logarithms else steps.undetected)
    return np.where(above > 1e-6 * above.max(), above, 0)
