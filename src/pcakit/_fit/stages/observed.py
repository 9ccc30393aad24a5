"""`min_observed` leaves out the variables that have too many gaps. A model then never reads them."""

from dataclasses import replace

import numpy as np

from pcakit._base import Array, InputError, counted, listed, option, option_value
from pcakit._findings import Finding, advise, note
from pcakit._fit.stages.blank_rows import find_blank_rows
from pcakit._job.job import Job
from pcakit._operator import survey
from pcakit._sources import SliceableSource


def leave_out_unobserved(job: Job) -> Job:
    """With `min_observed`, the job without the variables that have too many gaps. It takes one pass."""
    min_share = job.options["min_observed"]
    if min_share is None:
        return job
    with job.open_reader() as reader:
        totals = survey(reader, refuse_gaps=False)
    if not totals.spread.gaps.any():
        return _with_note_of_no_gaps(job)

    steps = job.options.steps
    shares = totals.spread.weight / (totals.weight or 1)
    if steps.codes_categories:
        shares[-steps.n_indicators :] = 1
    is_kept = (shares >= min_share * (1 - 1e-12)) & (shares > 0)
    if not is_kept.any() and job.weights is None and steps.skips_blank_rows:
        with job.open_reader() as reader:  # blank rows take no part, and so must not count against every variable
            n_filled = totals.weight - len(find_blank_rows(reader))
        shares = np.minimum(shares * totals.weight / max(1, n_filled), 1)
        is_kept = (shares >= min_share * (1 - 1e-12)) & (shares > 0)
    if is_kept.all() or not totals.weight:
        return job
    if not is_kept.any():
        raise InputError(
            option_value(min_observed=min_share), f" leaves no variable: the fullest has {shares.max():.1%}. Lower it."
        )
    names = list(map(job.table.name, job.columns[~is_kept].tolist()))
    return with_only(job, is_kept, _on_unobserved(names, min_share))


def _with_note_of_no_gaps(job: Job) -> Job:
    request = job.table.origin.request
    if request and request.has_gaps_for_zeros:
        return job
    finding = note(
        "no-gaps", option("min_observed"), " found no missing value.", advise("If 0 stands for one, use", na=0)
    )
    return replace(job, findings=(*job.findings, finding))


def with_only(job: Job, is_kept: Array, finding: Finding) -> Job:
    """The job with a new source of just the kept variables, and with a finding on the others."""
    table, options = job.table, job.options
    columns = job.columns[is_kept]
    unobserved = np.append(job.unobserved, job.columns[~is_kept])
    source = table.source(columns, job.weights, options.memory)
    if isinstance(job.source, SliceableSource) and not job.source.is_stream:
        source = source.stored()
    steps = options.steps.for_columns(is_kept, np.zeros(0, bool))
    return replace(
        job,
        columns=columns,
        source=source,
        options=replace(options, steps=steps),
        dtype=source.dtype,
        unobserved=unobserved,
        findings=(*job.findings, finding),
    )


def _on_unobserved(names: list[str], min_share: float) -> Finding:
    share = f"under {100 * min_share:g}%" if min_share else "none"
    message = f"Left out {counted(len(names), 'variable')} observed in {share} of the rows: {listed(names)}."
    return note("unobserved", message)
