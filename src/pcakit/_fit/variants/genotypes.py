"""What a fit of genotypes adds: refits without the regions that hold a component, and a record of its samples."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from pcakit._diagnosis.few_samples import on_samples
from pcakit._diagnosis.regions import Owner, merged, on_regions, owning_regions
from pcakit._findings import Finding, note, usable
from pcakit._fit.variants.genotype_members import members_of
from pcakit._formats.genotypes.for_fit import preset_filters
from pcakit._job import Fitted, Job, Options, Outcome
from pcakit._model import Result
from pcakit._options.presets import stands_for
from pcakit._sources import Table

_MAX_REFITS = 5
#: The tolerance of a fit that only looks for regions.
_ROUGH_TOL = 0.1


def fit_without_regions(
    table: Table,
    options: Options,
    open_job: Callable[[Table, Options, Sequence[str]], Job],
    fit_job: Callable[[Job], Fitted],
) -> Fitted:
    """Fits again and again, each time without the regions found so far, until none holds a component."""
    owners: list[Owner] = []
    for _ in range(_MAX_REFITS):
        fitted, new_owners = _fit_and_search(open_job(table, options, merged(owners)), fit_job)
        if not new_owners:
            break
        owners += new_owners
    else:
        fitted = fit_job(open_job(table, options, merged(owners)))
    preset = options["preset"]
    finding = _on_preset(preset, preset_filters(table, preset), merged(owners))
    return fitted._replace(result=fitted.result.with_findings(finding))


def _fit_and_search(job: Job, fit_job: Callable[[Job], Fitted]) -> tuple[Fitted, list[Owner]]:
    """A fit, and the regions that hold its components. If there are any, it may be only a quick and loose one."""
    if not job.is_small:
        rough = fit_job(replace(job, options=replace(job.options, tol=_ROUGH_TOL)))
        owners = owning_regions(rough.result)
        if owners:
            return rough, owners
    fitted = fit_job(job)
    return fitted, owning_regions(fitted.result)


def _on_preset(preset: str, filters: dict[str, Any], regions: list[str]) -> Finding:
    """A note of the filters that the preset stood for, and of the regions that it left out."""
    n_autosomes = filters.get("autosomes")
    if n_autosomes in (0, 22):  # which the option spells as False and True
        filters = filters | {"autosomes": n_autosomes == 22}
    refit = f" It refitted without {', '.join(regions)}, which held a component." if regions else ""
    return note("preset", stands_for(preset, filters), ", and refits without any region that holds a component.", refit)


def finish_genotypes(result: Result, outcome: Outcome) -> Result:
    """The result with what tells its own samples from new ones, and with notes on components that are not ancestry."""
    job = outcome.job
    if job.table.origin.absent is not None:  # the table was lined up with another model, and has no sites of its own
        return result
    findings = [*on_regions(result, job), *on_samples(job, outcome.answer, outcome.matrix, outcome.single)]
    if not job.is_rough:
        result = replace(result, members=members_of(outcome, result))
    usable_findings = [usable(finding, job.options.given) for finding in findings]
    return replace(result, findings=(*result.findings, *usable_findings))
