"""The pass that measures the columns. For dense data it makes a direct solver's sums too."""

import math
from collections.abc import Callable

import numpy as np

from pcakit._base import COLUMNS, ROWS
from pcakit._fit.finish import check_count, make_goal, wanted_count
from pcakit._fit.job import Job
from pcakit._fit.rounding import with_rounding
from pcakit._operator import ROUNDOFF, PreparedMatrix, Reader, Sums, Survey, survey
from pcakit._prepare import Moments, Pipeline
from pcakit._solvers import Goal, Plan, Problem, Solution
from pcakit._solvers.direct import from_row_gram, solve_gram_matrix

Planner = Callable[[Problem, str], Plan]


def first_pass(job: Job, reader: Reader, single: bool, planner: Planner) -> tuple[Survey, Plan]:
    source, options, steps = job.source, job.options, job.options.steps
    reader = reader.through(steps.on_cells(all_columns=not steps.selects_early))
    d = steps.n_variables(source.n_columns)
    count = wanted_count(options, source.n_rows, d, job.is_float32)
    check_count(count, None if source.is_stream else source.n_rows, d)
    chosen, sums = planner(job.problem(reader, d, count, single), options.solver), None
    side = COLUMNS if chosen.solver == "covariance" else ROWS if _suits_row_sums(job, reader, chosen) else None
    if side is not None and d == source.n_columns and not steps.bounds and source.block_kind.centres_on_load:
        if not job.is_small:
            chosen = with_rounding(chosen, job, reader, make_goal(options, count, job.is_float32, False))
        sums = Sums(side, single, chosen.rounded, steps.is_centred, steps.scale_rule == "unit")
    if sums is None or side == ROWS or source.n_rows < 4 * d:
        source.expect_many_passes()
    return survey(reader, steps.missing == "error", sums, d * steps.selects_early), chosen


def _suits_row_sums(job: Job, reader: Reader, chosen: Plan) -> bool:
    source, steps = job.source, job.options.steps
    is_plain = steps.is_standard and steps.scale_rule in (None, "none", "unit")
    is_at_hand = COLUMNS in source.axes and not (source.is_stream or source.is_remote)
    return chosen.solver == "gram" and is_plain and is_at_hand and not job.is_small


def from_sums(moments: Moments, steps: Pipeline, matrix: PreparedMatrix, goal: Goal) -> Solution | None:
    """The direct solver's answer, if the first pass made its sums."""
    found = moments.found
    if found.scatter is not None:
        for left, right in moments.scatter_changes:
            found.scatter.correct(left, right)
    if found.row_sums is not None:
        return _from_row_sums(found, matrix, goal)
    gram, found.scatter = found.scatter.finish() if found.scatter else None, None
    if gram is None:
        return None
    if not steps.is_centred:
        gram.add_outer(math.sqrt(found.weight) * steps.fill_values)
    gram.rescale(matrix.factor)
    if gram.magnitude.max() > 1e10:  # scaling has blown up a column that was too small for float32
        return None
    return solve_gram_matrix("covariance", gram, goal, matrix.resources.workers)


def _from_row_sums(found: Survey, matrix: PreparedMatrix, goal: Goal) -> Solution | None:
    assert found.row_sums is not None
    sums, found.row_sums = found.row_sums, None
    # The columns were scaled before the steps had learnt. Those may have judged one constant, and so differ.
    counts = (matrix.factor > 0) | ((found.spread.squares > 0) & (sums.factor > 0))
    ratios = matrix.factor[counts] / sums.factor[counts]
    if not np.ptp(ratios) <= 16 * ROUNDOFF * ratios.min() < np.inf or (gram := sums.total.finish()) is None:
        return None
    gram.rescale(sums.roots * ratios[0])
    return from_row_gram(matrix, gram, goal)
