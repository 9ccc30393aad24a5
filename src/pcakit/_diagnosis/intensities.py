"""What a fit says of the intensities of proteins: that they are raw, were logged twice, or differ by run."""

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
_TRACKS = 0.9
_UNEVEN = 0.2
_SAMPLED_ROWS = 100


def on_intensities(job: Job, steps: Pipeline, reader: Reader, component: Floats) -> list[Finding]:
    """Findings on a table that is known to hold intensities, by its format or by the preset."""
    request = job.table.origin.request
    if job.options["preset"] != _PRESET and not (request and request.has_gaps_for_zeros):
        return []
    (raw,) = reader.source.sample(_SAMPLED_ROWS).cellwise()
    values = raw.toarray()
    looks_logged = np.nanmax(values, initial=0) < _LOGGED_BELOW and (values % 1 > 0).any()
    if not steps.takes_logarithm:
        user_has_decided = steps.recoding.not_affine or job.options["preset"] or job.options["as_is"]
        if looks_logged or user_has_decided:
            return []
        message = "These are raw intensities, whose largest proteins may swamp the result."
        return [warning("raw-counts", message, advise("Use", preset=_PRESET))]
    if looks_logged:
        message = f"The values look logged already, since all are under {_LOGGED_BELOW}, and were logged again."
        return [warning("logged", message, advise("If so, use", log1p=False))]
    if steps.normalises or steps.term():
        return []

    levels = _levels(values)
    if levels is None:
        return []
    scores = reader.clean(raw).toarray() @ (component / steps.divisors)
    if levels.std() < _UNEVEN or not np.ptp(scores):
        return []
    correlation = abs(np.corrcoef(levels, scores)[0, 1])
    if correlation < _TRACKS:
        return []
    message = f"PC1 mostly tracks each run's overall intensity (correlation {correlation:.2f})."
    return [note("row-totals", message, advise("If the runs should hold equal amounts, use", normalize="ratios"))]


def _levels(intensities: Floats) -> Floats | None:
    """Each run's median log-ratio over the proteins that every run has, or None if there are too few to tell."""
    is_whole = ~np.isnan(intensities).any(axis=0)
    if len(intensities) < 4 or is_whole.sum() < 10:
        return None
    logs = np.log1p(intensities[:, is_whole])
    return np.asarray(np.median(logs - logs.mean(axis=0), axis=1))
