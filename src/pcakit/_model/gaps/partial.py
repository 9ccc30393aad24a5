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

from pcakit._base import Array, Floats, InputError, counted, listed, option, option_value, warn
from pcakit._model.gaps.absence import Absence, absence_of
from pcakit._model.gaps.least_squares import LEAST_OBSERVED
from pcakit._model.result import Result
from pcakit._prepare import Pipeline, adjust
from pcakit._sources import Table, Traits


def on_present_columns(result: Result, table: Table, directions: Floats) -> tuple[Result, Floats]:
    """A model that prepares only the columns that the table has, and the directions that then give the scores."""
    if result.layout.names is None or table.names is None:
        return result, directions
    has_column = result.layout.present_in(table)
    if has_column.all():
        return result, directions
    if result.steps.takes_derivative:
        raise InputError(
            option("derivative"),
            " needs each column's neighbours, so ",
            option_value(partial=True),
            " cannot. Add the absent columns, left blank, or refit on the shared columns.",
        )
    if result.steps.needs_all_columns:
        raise InputError(
            option_value(normalize=result.steps.needs_all_columns),
            " needs all of a row, so ",
            option_value(partial=True),
            " cannot. Refit on the shared columns.",
        )

    # The variables are the columns read, or a selection among them.
    selected = result.steps.keep_or_all
    has_variable = has_column[selected]
    absence = _absence(result, has_column)
    weights = np.where(has_variable, 1, absence.filtered[selected])
    _check_enough_known(result, has_variable, weights)
    _warn_of_absent(result, has_column, absence.filtered)

    steps = adjust.for_present_columns(result.steps, has_column, absence.filtered, absence.remaining)
    from_all = _to_scores(result, weights)
    from_present = from_all[:, has_variable]
    if steps.centres_logarithms:
        # A zero is −m, for the row's mean m. The row sums to 0, so its other values sum to m for each zero.
        n_zeros = float(absence.filtered.sum())
        from_zeros = from_all[:, ~has_variable] @ (1 / result.scale[~has_variable]) / (n_zeros or np.inf)
        from_present = from_present - np.outer(from_zeros, result.scale[has_variable])
    if absence.filtered[selected].any():
        remaining = absence.remaining[selected]
        steps = _with_filtered(steps, result, has_variable, remaining, from_all=from_all, from_present=from_present)
    return _narrowed(result, steps, has_column), directions @ result.components.T @ from_present


def _narrowed(result: Result, steps: Pipeline, has_column: Array) -> Result:
    """The model with these steps, and with only the marked ones of the columns that it reads."""
    layout, training = result.layout, result.training
    has_variable = has_column[result.steps.keep_or_all]
    traits = Traits(measures=layout.traits["measures"]) if "measures" in layout.traits else Traits()
    names = tuple(layout.name(column) for column in np.flatnonzero(has_column).tolist())
    return replace(
        result,
        components=result.components[:, has_variable],
        steps=steps,
        training=replace(
            training, deviation=training.deviation[has_variable], variance=training.variance[has_variable]
        ),
        layout=replace(
            layout, positions=layout.positions[has_column], names=names, keep=steps.keep, traits=traits, reading={}
        ),
    )


def _absence(result: Result, has_column: Array) -> Absence:
    """What is likely to have become of each column read.

    Only counts are filtered for being rare, and only the training rows say which are.
    """
    steps = result.steps
    absence = Absence.by_chance(len(has_column))
    if not steps.is_for_counts:
        return absence
    if steps.column_shares is not None and len(steps.column_shares):
        return absence_of(steps.column_shares, has_column)
    if steps.centres_logarithms and steps.keep is not None:  # then the variables do not tell what a zero becomes
        return absence
    selected = steps.keep_or_all
    of_variables = absence_of(_abundance(steps), has_column[selected])
    absence.filtered[selected] = of_variables.filtered
    absence.remaining[selected] = of_variables.remaining
    return absence


def _check_enough_known(result: Result, has_variable: Array, weights: Floats) -> None:
    """Refuses if the data tell too little of some component. Zeros are known too, but alone tell nothing of a row."""
    components, k = result.components, result.n_components
    least_known_share = np.linalg.eigvalsh(components * weights @ components.T)[0]
    mean_present_share = np.square(components[:, has_variable]).sum() / k
    n_present = has_variable.sum()
    if min(least_known_share, mean_present_share) < LEAST_OBSERVED or n_present < k:
        raise InputError(
            f"The data have {n_present:,} of the model's {counted(len(has_variable), 'variable')}, and lack "
            f"nearly all that one of its components rests on. The model's are like {listed(result.feature_names[:3])}. "
            "Check the names, keep fewer components, or refit on the shared columns."
        )


def _warn_of_absent(result: Result, has_column: Array, filtered: Floats) -> None:
    has_variable = has_column[result.steps.keep_or_all]
    lacking = [result.layout.name(column) for column in np.flatnonzero(~has_column).tolist()]
    message = (
        f"Scored from the {has_variable.sum():,} of the model's {counted(len(has_variable), 'variable')} that are in "
        f"these data. They lack {listed(lacking, 3)}."
    )
    if n_rare := np.count_nonzero(filtered > 0.5):
        message += f" Of those, {n_rare:,} are rare ones that seem to have been filtered out, and count as about 0."
    warn(message)


def _to_scores(result: Result, weights: Floats) -> Floats:
    """The matrix that takes a prepared row z to its scores t, with these weights w on the variables."""
    components = result.components
    if result.steps.centres_logarithms:  # the row's mean over fewer columns is off by a constant, which is fitted too
        level = 1 / result.scale
        components = components - np.outer(components @ (weights * level), level) / (weights @ level**2)
    weighted = components * weights
    return np.asarray(np.linalg.lstsq(weighted @ components.T, weighted)[0])


def _with_filtered(
    steps: Pipeline, result: Result, has_variable: Array, remaining: Floats, from_all: Floats, from_present: Floats
) -> Pipeline:
    """The steps for the present variables, changed to stand in for those that were filtered out.

    Those add a constant to the scores, and a term in any covariates. The present ones take that on, as the least change
    to their means and effects that moves the scores as much. `from_all` takes all the variables to the scores, and
    `from_present` the present ones alone.
    """
    scores_to_present = np.linalg.pinv(from_present).T * result.scale[has_variable]

    def moved_to_present(subtracted: Floats) -> Floats:
        """What to subtract from the present variables, in place of this from all of them."""
        prepared = subtracted / result.scale
        missed_scores = prepared @ from_all.T - prepared[..., has_variable] @ from_present.T
        return np.asarray(subtracted[..., has_variable] + missed_scores @ scores_to_present)

    def moved_effects(effects: Floats) -> Floats:
        return moved_to_present(effects * np.where(has_variable, 1, 1 - remaining))

    fitted_steps = result.steps
    if_filtered = fitted_steps.undetected + remaining * _abundance(fitted_steps)
    if fitted_steps.bounds:
        if_filtered = np.clip(if_filtered, *fitted_steps.bounds)
    steps = adjust.with_mean(steps, moved_to_present(result.mean - np.where(has_variable, 0, if_filtered)))
    return adjust.with_effects(steps, fitted_steps, moved_effects)


def _abundance(steps: Pipeline) -> Floats:
    """How far each variable's training mean lies above what it has where it was not detected."""
    means = steps.mean if steps.is_centred else steps.fill_values
    undetected = means.min() if steps.centres_logarithms else steps.undetected
    above = means - undetected
    return np.where(above > 1e-6 * above.max(), above, 0)
