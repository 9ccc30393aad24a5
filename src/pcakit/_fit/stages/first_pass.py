"""The pass that measures the columns. For dense data it makes a direct solver's sums too."""

import math
from typing import NamedTuple

import numpy as np

from pcakit._base import COLUMNS, ROWS, Axis, Floats
from pcakit._base.arithmetic import largest
from pcakit._fit.stages.rounding import with_rounding
from pcakit._job.goal import check_count, make_goal, wanted_count
from pcakit._job.job import Job
from pcakit._operator import ROUNDOFF, Gram, PreparedMatrix, Reader, Sums, Survey, survey
from pcakit._operator.gram import GramSum, observed_shares
from pcakit._operator.moments import RowSums
from pcakit._prepare import Moments, Pipeline
from pcakit._solvers import Goal, Plan, Solution
from pcakit._solvers.direct import from_row_gram, solve_gram_matrix

#: Beyond this magnitude of a sum, scaling has blown up a column that was too small for float32.
_MAX_MAGNITUDE = 1e10


class FirstSums:
    """A direct solver's sums from the first pass. They are as large as its matrix, so solving uses them up in place."""

    def __init__(
        self, scatter: GramSum | None = None, row_sums: RowSums | None = None, pair_shares: Floats | None = None
    ) -> None:
        #: If the source filled gaps with the means, which add nothing: the share of the rows that count in each sum.
        self.pair_shares = pair_shares
        self._scatter = scatter
        self._row_sums = row_sums

    def solve(self, moments: Moments, steps: Pipeline, matrix: PreparedMatrix, goal: Goal) -> Solution | None:
        """The direct solver's answer, or None if there are no sums or they will not do."""
        if self._row_sums is not None:
            return self._solve_row_sums(moments.survey, matrix, goal)
        gram = self.covariance(moments, steps, matrix)
        return None if gram is None else solve_gram_matrix("covariance", gram, goal, matrix.resources.workers)

    def covariance(self, moments: Moments, steps: Pipeline, matrix: PreparedMatrix) -> Gram | None:
        """AᵀA for the prepared matrix, or None if there are no such sums or they will not do."""
        if self._scatter is None:
            return None
        scatter, self._scatter = self._scatter, None
        for left, right in moments.scatter_changes:
            scatter.correct(left, right)
        gram = scatter.finish(matrix.resources.workers)
        if gram is None:
            return None
        if self.pair_shares is not None:
            gram.matrix /= self.pair_shares
        if not steps.is_centred:
            gram.add_outer(math.sqrt(moments.survey.weight) * steps.fill_values)
        gram.rescale(matrix.factor, matrix.resources.workers)
        return None if largest(gram.magnitude) > _MAX_MAGNITUDE else gram

    def _solve_row_sums(self, survey: Survey, matrix: PreparedMatrix, goal: Goal) -> Solution | None:
        sums, self._row_sums = self._row_sums, None
        assert sums is not None
        # The columns were scaled before the steps had learnt. Those may have judged one constant, and so differ.
        in_use = (matrix.factor > 0) | ((survey.spread.squares > 0) & (sums.factor > 0))
        ratios = matrix.factor[in_use] / sums.factor[in_use]
        is_proportional = np.ptp(ratios) <= 16 * ROUNDOFF * ratios.min() < np.inf
        if not is_proportional:
            return None
        gram = sums.total.finish(matrix.resources.workers)
        if gram is None:
            return None
        gram.rescale(sums.roots * ratios[0], matrix.resources.workers)
        return from_row_gram(matrix, gram, goal)


class FirstPass(NamedTuple):
    """What the first pass has gathered."""

    survey: Survey
    sums: FirstSums
    #: The plan for which the sums were made.
    plan: Plan | None


def first_pass(job: Job, reader: Reader, single: bool) -> FirstPass:
    """Surveys the columns, and makes a direct solver's sums on the way where it can."""
    source, options, steps = job.source, job.options, job.options.steps
    reader = reader.through(steps.on_cells(all_columns=not steps.selects_early))
    d = steps.n_variables(source.n_columns)
    count = wanted_count(options, source.n_rows, d, job.is_float32)
    check_count(count, None if source.is_stream else source.n_rows, d + job.n_empty)
    plan = job.choose_solver(reader, d, count, single, options.solver)

    side = _side_to_sum(job, plan, d)
    wanted_sums = None
    if side is not None:
        if not job.is_small:
            goal = make_goal(options, count, job.is_float32, small=False)
            plan = with_rounding(plan, job, reader, goal)
        wanted_sums = Sums(
            side=side,
            single=single,
            rounded=plan.rounded,
            centred=steps.is_centred,
            standardised=steps.scale_rule == "unit",
        )
    if side != COLUMNS or source.n_rows < 4 * d:
        source.expect_many_passes()

    n_selected = d if steps.selects_early else 0
    totals = survey(reader, refuse_gaps=steps.missing == "error", sums=wanted_sums, n_columns=n_selected)
    pair_shares = None
    if (lacking_both := source.filled_pairs()) is not None:
        lacking_both /= totals.weight
        pair_shares = observed_shares(lacking_both)
        totals.spread = totals.spread._replace(squares=totals.spread.squares / pair_shares.diagonal())
    sums = FirstSums(totals.scatter, totals.row_sums, pair_shares)
    totals.scatter = totals.row_sums = None  # so that solving frees them
    return FirstPass(totals, sums, plan)


def _side_to_sum(job: Job, plan: Plan, n_variables: int) -> Axis | None:
    """The side whose Gram matrix the first pass can sum, before the steps have learnt."""
    source, steps = job.source, job.options.steps
    if n_variables != source.n_columns or steps.bounds or not source.block_kind.centres_on_load:
        return None
    if plan.solver == "covariance":
        return COLUMNS
    if plan.solver != "gram" or job.is_small:
        return None
    # A block of columns has its own moments, so it can be centred and scaled at once, but no more than that.
    is_standard = steps.is_standard and steps.scale_rule in (None, "none", "unit")
    has_columns_at_hand = COLUMNS in source.axes and not (source.is_stream or source.is_remote)
    return ROWS if is_standard and has_columns_at_hand else None
