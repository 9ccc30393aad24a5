"""`min_observed`: without the variables that have too many gaps. A model then never reads them."""

from dataclasses import replace

import numpy as np

from pcakit._base import Floats, InputError, counted, listed, option, option_value
from pcakit._findings import advise, note
from pcakit._job.job import Job
from pcakit._operator import survey
from pcakit._sources import SliceableSource


def leave_out_unobserved(job: Job, weights: Floats | int | None) -> Job:
    """With `min_observed`, the job without the variables that have too many gaps. It takes one pass."""
    if job.options["min_observed"] is None:
        return job
    table, options, least = job.table, job.options, job.options["min_observed"] or 0
    with job.reading() as reader:
        found = survey(reader, False)
    shares = found.spread.weight / (found.weight or 1)
    if options.steps.codes_categories:
        shares[-options.steps.n_indicators :] = 1
    if not found.spread.gaps.any():
        if table.origin.request and table.origin.request.has_gaps_for_zeros:
            return job
        said = note(
            "no-gaps", option("min_observed"), " found no missing value.", advise("If 0 stands for one, use", na=0)
        )
        return replace(job, findings=(*job.findings, said))
    if (kept := (shares >= least * (1 - 1e-12)) & (shares > 0)).all() or not found.weight:
        return job
    if not kept.any():
        raise InputError(
            option_value(min_observed=least), f" leaves no variable: the fullest has {shares.max():.1%}. Lower it."
        )
    names = list(map(table.name, job.columns[~kept].tolist()))
    share = f"under {100 * least:g}%" if least else "none"
    said = note(
        "unobserved", f"Left out {counted(len(names), 'variable')} observed in {share} of the rows: {listed(names)}."
    )
    source = table.source(job.columns[kept], weights, options.memory)
    source = source.stored() if isinstance(job.source, SliceableSource) and not job.source.is_stream else source
    options = replace(options, steps=options.steps.for_columns(kept, np.zeros(0, bool)))
    return replace(
        job,
        columns=job.columns[kept],
        source=source,
        options=options,
        dtype=source.dtype,
        unobserved=job.columns[~kept],
        findings=(*job.findings, said),
    )
