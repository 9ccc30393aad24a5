"""The passes before the steps learn: any previews, and the first pass. Gaps can call for them to be made again."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcakit._base import InputError, Positions
from pcakit._fit.first_pass import Planner, first_pass
from pcakit._fit.gaps.blank_rows import find_blank_rows, without_rows
from pcakit._fit.job import Job
from pcakit._operator import Reader, Survey, survey
from pcakit._prepare import learning
from pcakit._solvers import Plan
from pcakit._sources import NO_COLUMNS


class Surveyed(NamedTuple):
    job: Job
    reader: Reader
    found: Survey
    plan: Plan | None
    blank_rows: Positions  # which now have no weight


def surveyed(asked: Job, unprepared: Reader, single: bool, planner: Planner, of_factor: Survey | None) -> Surveyed:
    job, reader = _previewed(asked, unprepared, single)
    if of_factor:
        return Surveyed(job, reader, of_factor, None, NO_COLUMNS)
    found, plan = first_pass(job, reader, single, planner)
    steps = job.options.steps
    if not (steps.estimates_gaps and np.count_nonzero(found.spread.gaps)):
        return Surveyed(job, reader, found, plan, NO_COLUMNS)
    job.source.expect_many_passes()
    blank, needs_parts = _blank_rows(job, reader, found), learning.must_allow_for_gaps(steps)
    if not (len(blank) or needs_parts):
        return Surveyed(job, _for_filling(job, reader, found), found, plan, blank)

    if len(blank):
        asked = without_rows(asked, blank)
    # A reader keeps its sums over rows, which no longer hold.
    unprepared = Reader(asked.source, reader.resources, reader.name, 0, job.options.device)
    if needs_parts:
        means = survey(unprepared, False).spread.mean
        options = replace(asked.options, steps=learning.allowing_for_gaps(asked.options.steps, len(means), means))
        asked = replace(asked, options=options)
    job, reader = _previewed(asked, unprepared, single)
    has_weights = not found.n_counted == found.weight == found.weight_squares
    if steps.recoding or steps.selects_early or has_weights:
        found, plan = first_pass(job, reader, single, planner)
    else:  # the moments are of the observed cells, and stay as they are
        found.leave_out(len(blank))
    return Surveyed(job, _for_filling(job, reader, found), found, plan, blank)


def _for_filling(job: Job, reader: Reader, found: Survey) -> Reader:
    """Filled blocks are small copies. Cut by columns, a long table has many, and each needs every row's covariates."""
    is_long = found.n_counted >= job.source.n_columns
    return reader.in_rows() if is_long and job.options.steps.removes_covariates else reader


def _previewed(job: Job, reader: Reader, single: bool) -> tuple[Job, Reader]:
    """After any passes that steps need before the first. Chosen genes are then prepared once, and held."""
    if job.options.steps.previews:
        steps, notes = learning.previewed(job.options.steps, reader)
        job = replace(job, options=replace(job.options, steps=steps), notes=(*job.notes, *notes))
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
