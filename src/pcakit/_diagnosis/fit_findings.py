"""Gathers what a user should know about a fit, in the order in which it is told."""

from pcakit._diagnosis.circumstances import on_device, on_options, on_table
from pcakit._diagnosis.counts import on_counts
from pcakit._diagnosis.far_rows import on_far_rows
from pcakit._diagnosis.gaps import on_gaps
from pcakit._diagnosis.misreading import on_misreading
from pcakit._diagnosis.row_totals import on_row_totals
from pcakit._diagnosis.variances import Namer, on_constants, on_magnified, on_units
from pcakit._findings import Finding, usable
from pcakit._job.outcome import Outcome
from pcakit._job.weighting import on_weights
from pcakit._model.sampling.sample import Sample


def on_fit(outcome: Outcome, sample: Sample | None) -> tuple[Finding, ...]:
    """All the findings of a fit, without any advice that its options would refuse."""
    job, steps, moments = outcome.job, outcome.steps, outcome.moments
    table, options = job.table, job.options

    def name(variable: int) -> str:
        return moments.reader.name(int(moments.columns[variable]))

    findings = list(outcome.answer.findings)
    findings += on_options(outcome)
    findings += table.findings()
    findings += on_device(moments.reader, options)
    if table.origin.field.is_free_form:
        findings += on_table(table, job.dtype, steps.fill_values, options)
    findings += job.findings
    findings += on_weights(moments.survey, options)
    findings += on_gaps(outcome, name)
    findings += moments.notes
    findings += on_constants(outcome, name)
    if steps.scale_rule == "unit":
        findings += on_magnified(outcome.training.deviation, name)
    findings += _on_what_swamps(outcome, sample, name)
    return tuple(usable(finding, options.given) for finding in findings)


def _on_what_swamps(outcome: Outcome, sample: Sample | None, name: Namer) -> list[Finding]:
    """Findings on what may swamp the result. One cause shows in several ways, so only the first found is named."""
    job, steps, moments = outcome.job, outcome.steps, outcome.moments
    field = job.table.origin.field
    first_component = outcome.answer.components[0]
    n_numeric = len(moments.columns) - steps.n_indicators
    has_rows = not job.is_factor
    has_varying_numbers = outcome.answer.shares[0] > 0 and n_numeric > 0
    may_be_misread = has_rows and field.is_free_form and has_varying_numbers
    field_allows_counts = field.is_free_form or field.holds_cell_counts
    may_be_counts = has_rows and field_allows_counts and not steps.codes_categories

    of_counts = on_counts(job, steps, moments, first_component) if may_be_counts else []
    of_misreading = on_misreading(outcome) if may_be_misread else []
    if of_misreading or any(finding.code == "raw-counts" for finding in of_counts):
        return [*of_misreading, *of_counts]

    cause = on_units(outcome, name, n_numeric)
    if not cause and may_be_counts:
        cause = on_row_totals(moments.reader, steps, first_component)
    if not cause and may_be_misread:
        cause = on_far_rows(outcome, sample)
    return [*of_counts, *cause]
