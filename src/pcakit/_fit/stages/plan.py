"""What the solver is to find, now that the sizes and the variances are known."""

from typing import NamedTuple

import numpy as np

from pcakit._fit.stages.prepare import Prepared
from pcakit._job.goal import check_count, make_goal, wanted_count
from pcakit._operator import fits_float32
from pcakit._solvers import Count, Goal


class Planned(NamedTuple):
    """A prepared fit, with its goal."""

    prepared: Prepared
    #: The components that the user is to get. Those beyond the rank are null.
    wanted: Count
    #: A bound on the rank of the prepared matrix.
    rank: int
    goal: Goal
    #: Whether the arithmetic starts in float32.
    single: bool

    @property
    def has_no_variance(self) -> bool:
        return self.rank < 1


def plan(prepared: Prepared) -> Planned:
    """Settles how many components the solver is to find, how accurately, and in which precision it starts."""
    job, steps, matrix = prepared.job, prepared.steps, prepared.matrix
    survey = prepared.moments.survey
    n_rows = survey.n_counted
    n_variables = len(prepared.moments.columns)
    wanted = wanted_count(job.options, n_rows, n_variables, job.is_float32, steps.rank)
    check_count(wanted, n_rows, n_variables + job.n_empty)

    n_free_rows = n_rows - steps.rank  # each covariate takes one, and so does the mean
    if steps.is_centred:
        n_free_rows -= 1
    n_varying = int(np.count_nonzero(prepared.training.variance))
    rank = min(n_free_rows, n_varying)
    solvable = Count(min(wanted.max_count, rank), wanted.share)
    goal = make_goal(job.options, solvable, job.is_float32, job.is_small)
    single = prepared.suits_float32 and fits_float32(
        steps.fill_values, matrix.deviation, matrix.factor, np.array([survey.weight])
    )
    return Planned(prepared=prepared, wanted=wanted, rank=rank, goal=goal, single=single)
