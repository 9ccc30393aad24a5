"""The eigenpairs of the prepared matrix, from the first pass's sums where those will do."""

import logging
from typing import NamedTuple

import numpy as np

from pcakit import _solvers
from pcakit._base import Floats
from pcakit._fit.stages.plan import Planned
from pcakit._fit.stages.rounding import with_rounding
from pcakit._job.outcome import AroundGaps
from pcakit._operator import fits_float32
from pcakit._solvers import Plan, Solution

_log = logging.getLogger("pcakit")


class Solved(NamedTuple):
    """A planned fit, with its eigenpairs."""

    planned: Planned
    solution: Solution
    #: The covariance matrix over its trace, if it is to be kept.
    unit_matrix: Floats | None = None
    around_gaps: AroundGaps | None = None


def solve_without_variance(planned: Planned) -> Solved:
    """The solution for data that do not vary, which have only null components."""
    solution = Solution.of_nothing(len(planned.prepared.moments.columns))
    return Solved(planned, solution, solution.matrix)


def solve_prepared(planned: Planned) -> Solved:
    """Solves the prepared matrix, starting from any sums of the first pass."""
    prepared = planned.prepared
    from_sums = prepared.first.sums.solve(prepared.moments, prepared.steps, prepared.matrix, planned.goal)
    plan = _solver_plan(planned, has_sums=from_sums is not None)
    _log.debug("Using the %s solver, as %s.", plan.solver, plan.reason)
    if plan.solver != "covariance":
        prepared.job.source.expect_many_passes()
    solution = _solvers.solve(prepared.matrix, planned.goal, plan, from_sums)
    unit_matrix = solution.matrix if from_sums is None else from_sums.matrix
    return Solved(planned, solution, unit_matrix)


def _solver_plan(planned: Planned, has_sums: bool) -> Plan:
    """The plan of the first pass if its sums were of use, and otherwise a new one for the true sizes."""
    prepared, goal = planned.prepared, planned.goal
    job, matrix, first_plan = prepared.job, prepared.matrix, prepared.first.plan
    if has_sums:
        assert first_plan is not None
        return first_plan
    n_variables = len(prepared.moments.columns)
    plan = job.choose_solver(matrix.reader, n_variables, goal.count, planned.single, job.options.solver)
    if first_plan is not None and not first_plan.rounded:  # a rounding that has failed is not tried again
        plan = with_rounding(plan, job, matrix.reader, goal)
    weight = np.array([prepared.moments.survey.weight])
    if plan.solver == "krylov" and not fits_float32(matrix.deviation, matrix.factor, weight):
        plan = plan._replace(rounded=False)
    return plan
