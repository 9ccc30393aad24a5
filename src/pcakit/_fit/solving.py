"""From an opened job to its model: prepare, plan, solve, finish."""

import logging
import math
from dataclasses import replace

import numpy as np

from pcakit._base.memory import using_budget
from pcakit._findings import advising_for
from pcakit._fit.finish import check_count, check_enough_rows, finish, make_goal, wanted_count
from pcakit._fit.first_pass import Planner, from_sums
from pcakit._fit.gaps.solving import solve_around_gaps
from pcakit._fit.gaps.table import GappyTable
from pcakit._fit.iterative import fit_iteratively
from pcakit._fit.job import Job
from pcakit._fit.pairwise import solve_pairwise
from pcakit._fit.records import as_model, training_of
from pcakit._fit.rounding import with_rounding
from pcakit._fit.solved import Solved
from pcakit._fit.surveying import surveyed
from pcakit._fit.weighting import check_enough_weight, lost_weight
from pcakit._model import Result, Training
from pcakit._operator import PreparedMatrix, Survey, fits_float32
from pcakit._prepare import Moments, Pipeline, learning
from pcakit._solvers import Solution, plan, solve

_log = logging.getLogger("pcakit")


def fit_job(job: Job) -> tuple[Result, Pipeline]:
    """The model, and its steps as they act on the job's source."""
    with using_budget(job.options.memory), advising_for(job.options.given):
        return fit_iteratively(job, fit_once) if job.options.steps.missing == "iterative" else fit_once(job)


def fit_once(job: Job, of_factor: Survey | None = None, planner: Planner = plan) -> tuple[Result, Pipeline]:
    """With the survey `of_factor`, the source is not the rows but any R whose RᵀR is their scatter matrix."""
    options, is_float32 = job.options, job.is_float32
    with job.reading() as reader:
        # Prepare: one pass, from which each step learns in turn.
        single = job.suits_float32()
        job, reader, found, first_plan, blank = surveyed(job, reader, single, planner, of_factor)
        options = job.options
        check_enough_rows(found.n_rows, found, options.steps.missing == "drop")
        check_enough_weight(found, options)
        ddof = lost_weight(found, options)
        columns = options.steps.keep if options.steps.selects_early else np.arange(job.source.n_columns)
        assert columns is not None
        steps, moments = learning.learned(
            options.steps, Moments(found, found.spread, columns, ddof, job.roundoff, reader)
        )
        if steps.selects_early:
            moments = moments._replace(reader=moments.reader.held(single))
        (training, total), d = training_of(job, steps, moments), len(moments.columns)
        matrix = _operator(steps, moments, training, total, of_factor is not None)

        # Plan.
        count = wanted_count(options, found.n_counted, d, is_float32, steps.rank)
        check_count(count, found.n_counted, d)
        rank = min(found.n_counted - steps.is_centred - steps.rank, int(np.count_nonzero(training.variance)))
        goal = make_goal(options, count._replace(most=min(count.most, rank)), is_float32, job.is_small)
        single = single and fits_float32(steps.fill_values, matrix.deviation, matrix.factor, np.array([found.weight]))

        # Solve.
        first = around_gaps = None
        if rank <= 0:
            solution = Solution.of_nothing(d)
        elif steps.missing == "pairwise" and training.n_gaps:
            solution, training, said = solve_pairwise(steps, moments, training, replace(goal, count=count))
            moments, total = moments._replace(notes=(*said, *moments.notes)), float(training.variance.sum())
        elif moments.rank_of_observed is not None:
            n_rows = found.n_counted if training.is_relative else found.weight
            gappy = GappyTable(steps, moments, matrix.factor, n_rows)
            around_gaps = solve_around_gaps(job, gappy, goal, single)
            solution, training = around_gaps.solution, _thinned(training, gappy, around_gaps.thinning)
        else:
            first = from_sums(moments, steps, matrix, goal)
            chosen = (first and first_plan) or planner(
                job.problem(matrix.reader, d, goal.count, single), options.solver
            )
            if first is None and first_plan and not first_plan.rounded:
                chosen = with_rounding(chosen, job, matrix.reader, goal)
            if chosen.solver == "krylov" and not fits_float32(
                matrix.deviation, matrix.factor, np.array([found.weight])
            ):
                chosen = chosen._replace(rounded=False)
            _log.debug("Using the %s solver, as %s.", chosen.solver, chosen.reason)
            if chosen.solver != "covariance":
                job.source.expect_many_passes()
            solution = solve(matrix, goal, chosen, first)

        # Finish.
        result = finish(solution, goal, count, steps, training, job.roundoff, reader.resources.n_passes)
        how = matrix, single, of_factor is not None, (first or solution).matrix, blank, around_gaps
        return as_model(Solved(job, steps, moments, training, total, result, *how)), steps


def _thinned(training: Training, gappy: GappyTable, thinning: float) -> Training:
    """With so many times fewer observations, but no fewer than two."""
    most = max(1, training.weight * (training.weight / training.weight_squares) / 2)
    return replace(
        training,
        weight_squares=training.weight_squares * min(thinning, most),
        unobserved_share=float(1 - gappy.column_shares.mean()),
    )


def _operator(steps: Pipeline, moments: Moments, training: Training, total: float, is_factor: bool) -> PreparedMatrix:
    # Scaled to a trace of 1, nothing in a solver can overflow.
    factor = 1 / (math.sqrt(total) or 1) / steps.divisors / math.sqrt(moments.divisor)
    factor[training.variance == 0] = 0
    mean, spread = steps.mean, moments.spread
    if is_factor or not steps.is_centred:
        return PreparedMatrix(moments.reader, 0 * mean, training.deviation, factor, steps.term())
    remainder = (spread.origin - mean) + spread.offset
    return PreparedMatrix(moments.reader, mean, training.deviation, factor, steps.term(), remainder)
