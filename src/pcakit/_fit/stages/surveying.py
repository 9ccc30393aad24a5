"""The passes before the steps learn: any previews, and the first pass. Gaps can call for them to be made again."""

from dataclasses import replace
from typing import NamedTuple

from pcakit._base import InputError, Positions
from pcakit._base.arithmetic import has_any
from pcakit._fit.stages.blank_rows import find_blank_rows, without_rows
from pcakit._fit.stages.first_pass import FirstPass, FirstSums, first_pass
from pcakit._job.job import Job
from pcakit._operator import Reader, Survey, survey
from pcakit._prepare import learning
from pcakit._sources import NO_COLUMNS


class Surveyed(NamedTuple):
    """A job after the passes from which its steps will learn."""

    #: The job with what the previews settled, and with the weight 0 for the blank rows.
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
    if not (steps.estimates_gaps and has_any(first.survey.spread.gaps)):
        return Surveyed(job, reader, first)

    job.source.expect_many_passes()
    blank_rows = _blank_rows(job, reader, first.survey)
    must_allow_for_gaps = learning.must_allow_for_gaps(steps)
    if not (len(blank_rows) or must_allow_for_gaps):
        return Surveyed(job, _for_filling(job, reader, first.survey), first)

    if len(blank_rows):
        asked = without_rows(asked, blank_rows)
    # A reader keeps its sums over rows, which no longer hold.
    unprepared = Reader(asked.source, reader.resources, reader.name, first_row=0, device=job.options.device)
    if must_allow_for_gaps:
        asked = _allowing_for_gaps(asked, unprepared)
    job, reader = _previewed(asked, unprepared, single)
    totals = first.survey
    has_weights = not totals.n_counted == totals.weight == totals.weight_squares
    if steps.recoding or steps.selects_early or has_weights:
        first = first_pass(job, reader, single)
    else:  # the moments are of the observed cells, and stay as they are
        totals.leave_out(len(blank_rows))
    reader = _for_filling(job, reader, first.survey)
    return Surveyed(job=job, reader=reader, first=first, blank_rows=blank_rows)


def _allowing_for_gaps(job: Job, unprepared: Reader) -> Job:
    """The job with steps whose sums over a row make up for its gaps. That takes a pass for the columns' means."""
    means = survey(unprepared, refuse_gaps=False).spread.mean
    steps = learning.allowing_for_gaps(job.options.steps, len(means), means)
    return replace(job, options=replace(job.options, steps=steps))


def _for_filling(job: Job, reader: Reader, totals: Survey) -> Reader:
    """The reader with which to fill gaps. It reads a long table with covariates in blocks of rows.

    Filled blocks are small copies. Cut by columns, a long table has many, and each needs every row's covariates.
    """
    is_long = totals.n_counted >= job.source.n_columns
    return reader.in_rows() if is_long and job.options.steps.removes_covariates else reader


def _previewed(job: Job, reader: Reader, single: bool) -> tuple[Job, Reader]:
    """The job and its reader after any passes that steps need before the first."""
    if job.options.steps.previews:
        steps, notes = learning.previewed(job.options.steps, reader)
        job = replace(job, options=replace(job.options, steps=steps), findings=(*job.findings, *notes))
    steps = job.options.steps
    if steps.selects_early:  # the chosen genes are prepared once, and held
        reader = reader.through(steps.on_cells()).held(single)
    return job, reader


def _blank_rows(job: Job, reader: Reader, totals: Survey) -> Positions:
    """The rows that have no value. Finding them takes a pass, unless the survey rules them out."""
    steps = job.options.steps
    if not (totals.may_have_blank_rows and totals.spread.gaps.all()):
        return NO_COLUMNS
    if not totals.spread.weight.any():  # then the steps say that every value is missing
        return NO_COLUMNS
    blank = find_blank_rows(reader.through(steps.on_cells(all_columns=not steps.selects_early)))
    if len(blank) and totals.n_counted - len(blank) < 2:
        raise InputError("PCA needs at least 2 rows, and all but one are wholly blank. Check how the data were read.")
    return blank
