"""Intensities of proteins: how `preset="proteomics"` reads a table, and what a fit says of them."""

import numpy as np

from pcakit._base import Floats
from pcakit._findings import Finding, advise, note, warning
from pcakit._job.job import Job
from pcakit._operator import Reader
from pcakit._prepare import Pipeline

_PRESET = "proteomics"
#: No instrument's intensities all lie below this, and their logarithms do.
_LOGGED_BELOW = 64
#: The correlation of PC1 with the runs' levels, and the deviation of those in natural logarithms, for a note.
_TRACKS, _UNEVEN = 0.9, 0.2
_SAMPLED_ROWS = 100


def on_intensities(job: Job, steps: Pipeline, reader: Reader, component: Floats) -> list[Finding]:
    request = job.table.origin.request
    if job.options["preset"] != _PRESET and not (request and request.has_gaps_for_zeros):
        return []
    (raw,) = reader.source.sample(_SAMPLED_ROWS).cellwise()
    values = raw.toarray()
    looks_logged = np.nanmax(values, initial=0) < _LOGGED_BELOW and (values % 1 > 0).any()
    if not steps.takes_logarithm:
        if looks_logged or steps.recoding.not_affine or job.options["preset"] or job.options["as_is"]:
            return []
        said = "These are raw intensities, whose largest proteins may swamp the result."
        return [warning("raw-counts", said, advise("Use", preset=_PRESET))]
    if looks_logged:
        said = f"The values look logged already, since all are under {_LOGGED_BELOW}, and were logged again."
        return [warning("logged", said, advise("If so, use", log1p=False))]
    is_whole = ~np.isnan(values).any(axis=0)
    if steps.normalises or steps.term() or len(values) < 4 or is_whole.sum() < 10:
        return []
    logs = np.log1p(values[:, is_whole])
    levels = np.median(logs - logs.mean(axis=0), axis=1)
    scores = reader.clean(raw).toarray() @ (component / steps.divisors)
    if levels.std() < _UNEVEN or not np.ptp(scores) or abs(correlation := np.corrcoef(levels, scores)[0, 1]) < _TRACKS:
        return []
    said = f"PC1 mostly tracks each run's overall intensity (correlation {abs(correlation):.2f})."
    return [note("row-totals", said, advise("If the runs should hold equal amounts, use", normalize="ratios"))]
