"""Gathers what a user should know about a fit, in the order in which it is told."""

from collections.abc import Callable
from functools import partial

from pcakit._diagnosis.circumstances import on_device, on_options, on_table
from pcakit._diagnosis.counts import on_counts
from pcakit._diagnosis.far_rows import on_far_rows
from pcakit._diagnosis.gaps import on_gaps
from pcakit._diagnosis.misreading import may_warn_of_misreading, on_misreading
from pcakit._diagnosis.row_totals import on_row_totals
from pcakit._diagnosis.variances import on_constants, on_magnified, on_units, warns_of_units
from pcakit._findings import Finding, usable
from pcakit._job.options import Options
from pcakit._job.outcome import Outcome
from pcakit._job.weighting import on_weights
from pcakit._model.sampling.sample import Sample
from pcakit._prepare import Moments

#: Gives the rest of a fit's findings, from its sample of rows. None of them warns, so they can wait to be read.
Notes = Callable[[Outcome, Sample | None], tuple[Finding, ...]]


def on_fit(outcome: Outcome, can_wait: bool) -> tuple[tuple[Finding, ...], Notes]:
    """The findings of a fit, without any advice that its options would refuse; and how to get those that follow.

    If the fit `can_wait`, those include all that cannot warn.
    One cause of a swamped result shows in several ways, so only the first that is found is named.
    """
    job, steps, moments = outcome.job, outcome.steps, outcome.moments
    table, options = job.table, job.options
    name = partial(_variable_name, moments)

    findings = list(outcome.answer.findings)
    of_shape = [] if table.origin.shape is None else _on_shaped_fit(outcome)
    findings += on_options(outcome)
    findings += table.findings()
    findings += on_device(moments.reader, options)
    if table.origin.field.is_free_form:
        findings += on_table(table, job.dtype, steps.fill_values, options)
    findings += [*job.findings, *of_shape]
    findings += on_weights(moments.survey, options)
    findings += on_gaps(outcome, name)
    findings += moments.notes
    findings += on_constants(outcome, name)
    if steps.scale_rule == "unit" and not job.n_empty:  # beside mostly empty columns, none is small
        findings += on_magnified(outcome.training.deviation, name)

    of_counts = on_counts(job, steps, moments, outcome.answer.components[0]) if _may_be_counts(outcome) else []
    if can_wait and not of_counts and not _may_warn_of_cause(outcome):
        return _with_usable_advice(findings, options), _on_any_cause
    of_misreading = on_misreading(outcome) if _may_be_misread(outcome) else []
    findings += of_misreading
    findings += of_counts
    has_cause = bool(of_misreading) or "raw-counts" in [finding.code for finding in of_counts]
    if not has_cause and warns_of_units(outcome):
        of_units = _on_units(outcome)
        findings += of_units
        has_cause = bool(of_units)
    return _with_usable_advice(findings, options), _no_notes if has_cause else _on_other_cause


def _on_shaped_fit(outcome: Outcome) -> list[Finding]:
    from pcakit._diagnosis.fill_values import check_after_fit
    from pcakit._diagnosis.grids import on_seasons

    check_after_fit(outcome)
    return on_seasons(outcome)


def _may_warn_of_cause(outcome: Outcome) -> bool:
    if _may_be_misread(outcome) and may_warn_of_misreading(outcome):
        return True
    return warns_of_units(outcome) and bool(_on_units(outcome))


def _on_units(outcome: Outcome) -> list[Finding]:
    return on_units(outcome, partial(_variable_name, outcome.moments), _n_numeric(outcome))


def _no_notes(outcome: Outcome, sample: Sample | None) -> tuple[Finding, ...]:
    return ()


def _on_any_cause(outcome: Outcome, sample: Sample | None) -> tuple[Finding, ...]:
    """Notes on a misreading, or on what else may swamp the result."""
    of_misreading = on_misreading(outcome) if _may_be_misread(outcome) else []
    return _with_usable_advice(of_misreading, outcome.job.options) or _on_other_cause(outcome, sample)


def _on_other_cause(outcome: Outcome, sample: Sample | None) -> tuple[Finding, ...]:
    """Notes on what may swamp the result, other than a misreading."""
    cause = [] if warns_of_units(outcome) else _on_units(outcome)
    if not cause and _may_be_counts(outcome):
        cause = on_row_totals(outcome.job, outcome.moments.reader, outcome.steps, outcome.answer.components[0])
    if not cause and _may_be_misread(outcome):
        cause = on_far_rows(outcome, sample)
    return _with_usable_advice(cause, outcome.job.options)


def _variable_name(moments: Moments, variable: int) -> str:
    return moments.reader.name(int(moments.columns[variable]))


def _with_usable_advice(findings: list[Finding], options: Options) -> tuple[Finding, ...]:
    return tuple([usable(finding, options.given) for finding in findings])


def _n_numeric(outcome: Outcome) -> int:
    return len(outcome.moments.columns) - outcome.steps.n_indicators


def _may_be_counts(outcome: Outcome) -> bool:
    field = outcome.job.table.origin.field
    field_allows_counts = field.is_free_form or field.holds_cell_counts
    return field_allows_counts and not (outcome.job.is_factor or outcome.steps.codes_categories)


def _may_be_misread(outcome: Outcome) -> bool:
    has_varying_numbers = bool(outcome.answer.shares[0] > 0) and _n_numeric(outcome) > 0
    return outcome.job.table.origin.field.is_free_form and has_varying_numbers and not outcome.job.is_factor
