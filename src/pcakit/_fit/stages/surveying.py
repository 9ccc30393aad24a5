"""The passes before the steps learn: any previews, and the first pass. Gaps can call for them to be made again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcakit._base import InputError, Positions
from pcakit._fit.stages.blank_rows import find_blank_rows, without_rows
from pcakit._fit.stages.first_pass import FirstPass, FirstSums, first_pass
from pcakit._job.job import Job
from pcakit._operator import Reader, Survey, survey
from pcakit._prepare import learning
from pcakit._sources import NO_COLUMNS


class Surveyed(NamedTuple):
    #: With what the previews settled, and with the weight 0 for the blank rows.
    job: Job
    reader: Reader
    first: FirstPass
    blank_rows: Positions = NO_COLUMNS


def surveyed(asked: Job, unprepared: Reader, single: bool) -> Surveyed:
    """Makes the passes that the steps need before they can learn."""
    job, reader = _previewed(asked, unprepared, single)
    if job.factor_of is not None:
        return Surveyed(job, reader, FirstPass(job.factor_of, FirstSums(), None))
    first = first_pass(job, reader, single)
    steps = job.options.steps
    if not (steps.estimates_gaps and np.count_nonzero(first.survey.spread.gaps)):
        return Surveyed(job, reader, first)

    job.source.expect_many_passes()
    blank = _blank_rows(job, reader, first.survey)
    needs_parts = learning.must_allow_for_gaps(steps)
    if not (len(blank) or needs_parts):
        return Surveyed(job, _for_filling(job, reader, first.survey), first)

    if len(blank):
        asked = without_rows(asked, blank)
    # A reader keeps its sums over rows, which no longer hold.
    unprepared = Reader(asked.source, reader.resources, reader.name, 0, job.options.device)
    if needs_parts:
        asked = _allowing_for_gaps(asked, unprepared)
    job, reader = _previewed(asked, unprepared, single)
    totals = first.survey
    has_weights = not totals.n_counted == totals.weight == totals.weight_squares
    if steps.recoding or steps.selects_early or has_weights:
        first = first_pass(job, reader, single)
    else:  # the moments are of the observed cells, and stay as they are
        totals.leave_out(len(blank))
    return Surveyed(job, _for_filling(job, reader, first.survey), first, blank)


def _allowing_for_gaps(job: Job, unprepared: Reader) -> Job:
    """The job with steps whose sums over a row make up for its gaps. That takes a pass for the columns' means."""
    means = survey(unprepared, refuse_gaps=False).spread.mean
    steps = learning.allowing_for_gaps(job.options.steps, len(means), means)
    return replace(job, options=replace(job.options, steps=steps))


def _for_filling(job: Job, reader: Reader, found: Survey) -> Reader:
    """Filled blocks are small copies. Cut by columns, a long table has many, and each needs every row's covariates."""
    is_long = found.n_counted >= job.source.n_columns
    return reader.in_rows() if is_long and job.options.steps.removes_covariates else reader


def _previewed(job: Job, reader: Reader, single: bool) -> tuple[Job, Reader]:
    """After any passes that steps need before the first. Chosen genes are then prepared once, and held."""
    if job.options.steps.previews:
        steps, notes = learning.previewed(job.options.steps, reader)
        job = replace(job, options=replace(job.options, steps=steps), findings=(*job.findings, *notes))
    steps = job.options.steps
    return job, reader.through(steps.on_cells()).held(single) if steps.selects_early else reader


def _blank_rows(job: Job, reader: Reader, found: Survey) -> Positions:
    steps = job.options.steps
    if not (found.may_have_blank_rows and found.spread.gaps.all()):
        return NO_COLUMNS
    if not found.spread.weight.any():  # then the steps say that every value is missing
        return NO_COLUMNS
    blank = find_blank_rows(reader.through(steps.on_cells(all_columns=not steps.selects_early)))
    if len(blank) and found.n_counted - len(blank) < 2:
        raise InputError("PCA needs at least 2 rows, and all but one are wholly blank. Check how the data were read.")
    return blank
