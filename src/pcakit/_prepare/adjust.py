"""Pipelines made from others, for refits and for new rows. Callers say what they want, and not which step does it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pcakit._base import Array, Floats, Positions
from pcakit._operator import LowRank
from pcakit._prepare.covariates import Covariate
from pcakit._prepare.estimates import Estimates
from pcakit._prepare.pipeline import Pipeline
from pcakit._prepare.roles import OnCells, Previews, Recodes, Selects
from pcakit._prepare.step import Step
from pcakit._prepare.steps.centre import Centre
from pcakit._prepare.steps.clr import CentredLog
from pcakit._prepare.steps.column_weights import ColumnWeights
from pcakit._prepare.steps.fill import Fill
from pcakit._prepare.steps.normalize import Normalize
from pcakit._prepare.steps.regress_out import RegressOut
from pcakit._prepare.steps.scale import Scale
from pcakit._prepare.steps.select import Select
from pcakit._sources import Table


def _changed(steps: Pipeline, step_class: type[Step], **fields: Any) -> Pipeline:
    """The pipeline with these fields replaced in its step of this class, if it has one."""
    return steps.each(step_class, lambda step: replace(step, **fields))


# Gaps


def leaving_gaps(steps: Pipeline) -> Pipeline:
    """Fitted steps through which a gap stays NaN."""
    return _changed(steps, Fill, acts=False)


def filling_gaps(steps: Pipeline, estimates: Estimates | None = None) -> Pipeline:
    """Fitted steps that search every block for gaps, and fill them with these estimates or else with the means."""
    return _changed(steps, Fill, missing="mean", acts=True, estimates=estimates)


def filling_with_centre(steps: Pipeline, estimates: Estimates | None) -> Pipeline:
    """Fitted steps that fill gaps with these estimates, or else with what centring subtracts."""
    return _changed(steps, Fill, values=steps.mean, acts=True, estimates=estimates)


def filling_onto(steps: Pipeline, term: LowRank | None) -> OnCells:
    """The one step that fills gaps, set so that a filled cell is 0 once the mean and this term are subtracted."""
    (fill,) = steps.in_role(Fill)
    return replace(fill, added=term)


def with_missing(steps: Pipeline, missing: str | None) -> Pipeline:
    """The steps with another rule for gaps, and all that they have learnt."""
    return _changed(steps, Fill, missing=missing, warns_of_means=False)


def with_shrinkage(steps: Pipeline, shrinkage: Floats) -> Pipeline:
    """Fitted steps that shrink each component by this factor when they estimate a gap."""
    return _changed(steps, Fill, shrinkage=shrinkage)


def with_gap_rule_of(steps: Pipeline, other: Pipeline) -> Pipeline:
    """Fitted steps that treat gaps as the other pipeline does, but keep their own means."""
    fills = [replace(fill, values=steps.fill_values) for fill in other.in_role(Fill)]
    return steps.having(*fills)


def to_refit(steps: Pipeline, missing: str | None) -> Pipeline:
    """The steps for a new fit with this rule for gaps."""
    return steps.having(Fill.asked(missing))


def to_refit_with_estimates(steps: Pipeline, estimates: Estimates) -> Pipeline:
    """The steps for a new fit whose gaps take these values."""
    return steps.having(Fill("mean", acts=True, estimates=estimates._replace(columns=None)))


# Centring and scaling


def standardising(mean: Floats, scale_rule: str, divisors: Floats) -> Pipeline:
    """Fitted steps that only subtract this mean and divide by these divisors."""
    return Pipeline([Fill(missing=None, values=mean), Centre(is_on=True, mean=mean), Scale(scale_rule, divisors)])


def with_mean(steps: Pipeline, mean: Floats) -> Pipeline:
    return _changed(steps, Centre, mean=mean)


def with_divisors(steps: Pipeline, divisors: Floats) -> Pipeline:
    return _changed(steps, Scale, divisors=divisors)


def with_given_divisors(steps: Pipeline, divisors: Floats) -> Pipeline:
    return _changed(steps, Scale, given_divisors=divisors)


def weighting_by_area(steps: Pipeline) -> Pipeline:
    """Unfitted steps that weight each cell of a grid by its area."""
    return steps.having(ColumnWeights(is_area=True, given="area"))


def with_fill_values(steps: Pipeline, values: Floats) -> Pipeline:
    return _changed(steps, Fill, values=values)


def without_labels(steps: Pipeline, variables: Positions, labels: Sequence[int]) -> Pipeline:
    """Unfitted steps for just the `variables`, once the other numeric columns have been found to be `labels`."""
    return steps.each(Scale, lambda scale: scale.without(variables, labels))


# Selecting


def selecting(steps: Pipeline, columns: Positions) -> Pipeline:
    """The steps with a selection of just these columns of the source."""
    return steps.having(Select(len(columns), columns))


def for_selected_columns(steps: Pipeline) -> Pipeline:
    """Fitted steps for a source that holds only the columns that they selected."""
    return _changed(steps, Select, keep=None)


def with_selection_of(steps: Pipeline, fitted: Pipeline) -> Pipeline:
    """Unfitted steps that keep the variables that a fit chose."""
    return steps.having(*fitted.in_role(Selects))


def with_choices_of(steps: Pipeline, fitted: Pipeline) -> Pipeline:
    """Unfitted steps for much the same rows as a fit had, with the variables and the constants that it settled."""
    settled = [step for step in fitted.in_role(Previews) if step.holds_for_refits]
    return steps.having(*settled)


def for_judging_rows(steps: Pipeline) -> Pipeline:
    """Unfitted steps that recode, select and scale as these do, but always fill with means and centre."""
    kept = Pipeline(step for step in steps if isinstance(step, Recodes | Selects | ColumnWeights | Scale))
    return kept.having(Fill("mean"), Centre())


# Covariates


def unprotected(steps: Pipeline) -> Pipeline:
    """The steps for a refit that protects no covariate."""
    return _changed(steps, RegressOut, protected=())


def removed_covariates(steps: Pipeline, table: Table, columns: Positions) -> list[Covariate]:
    """This table's values of the covariates whose effect the fitted steps remove."""
    for_table = steps.for_new_rows(table, columns, beside=None)
    return [covariate for step in for_table.in_role(RegressOut) for covariate in step.removed]


def with_effects(steps: Pipeline, whole: Pipeline, change: Callable[[Floats], Floats]) -> Pipeline:
    """The steps with the covariates' effects that `change` makes of those in `whole`."""
    for step in whole.in_role(RegressOut):
        if step.effects.size:
            steps = _changed(steps, RegressOut, effects=change(step.effects))
    return steps


# Rows that lack some columns


def for_present_columns(steps: Pipeline, present: Array, filtered: Floats, remaining: Floats) -> Pipeline:
    """Fitted steps for rows that have only the columns `present`.

    Each column was `filtered` out as rare with some probability, and then still has the share `remaining` of its mean.
    """
    adjusted = steps.for_columns(present, present[steps.keep_or_all])
    for normalize in steps.in_role(Normalize):
        if len(normalize.shares) and np.any(filtered):  # a filtered gene held less of a row's total than in training
            share = float(normalize.shares @ (present + filtered * (1 - remaining)))
            adjusted = _changed(adjusted, Normalize, total=normalize.total * share)
    return _changed(adjusted, CentredLog, n_absent_zeros=float(filtered.sum()))
