"""Runs the planned solver, and moves to safer routes until the goal is met."""

from pcakit._base import COLUMNS
from pcakit._solvers import direct
from pcakit._solvers.evidence import NOISE, can_measure, passes_left, refined, with_refined_end
from pcakit._solvers.goal import Goal, Solution
from pcakit._solvers.krylov import krylov
from pcakit._solvers.operator import Operator
from pcakit._solvers.plan import Plan

_DIRECT = {"covariance": direct.covariance, "gram": direct.gram}


def solve(operator: Operator, goal: Goal, plan: Plan, first: Solution | None = None) -> Solution:
    """The rungs are: the planned solver in 16 bits, float32 and float64, a refining pass, and QR + SVD.

    `first` is the planned solver's answer, where the caller has it already.
    """

    def run(solver: str, single: bool) -> Solution:
        if plan.krylov and solver == "krylov":
            return krylov(operator, goal, plan.krylov, single)
        return direct.svd(operator, goal) if solver == "svd" else _DIRECT[solver](operator, goal, single, False)

    def attempt(solver: str, single: bool) -> Solution:
        solution = run(solver, single)
        return run(plan.fallback, single) if solution.cut_short and plan.fallback else solution

    def falls_short(solution: Solution) -> bool:
        return not solution.cut_short and not goal.is_met(solution)

    if plan.rounded:
        first = first or _DIRECT[plan.solver](operator, goal, True, True)
        first = None if falls_short(first) else first
    solution = first or attempt(plan.solver, plan.single)
    if not falls_short(solution):
        return solution
    if plan.single and solution.solver != "svd" and passes_left(operator, goal) >= operator.resources.n_passes:
        solution = attempt(solution.solver, False)
    if falls_short(solution) and can_measure(operator, goal):
        has_room = passes_left(operator, goal) >= 2 * operator.passes(COLUMNS)
        solution = (has_room and with_refined_end(operator, solution, goal)) or refined(operator, solution)
    worth_svd = plan.svd_allowed and solution.solver != "svd" and goal.tol > 2 * NOISE
    if falls_short(solution) and worth_svd and passes_left(operator, goal) >= 3:
        solution = run("svd", False)
        if falls_short(solution) and can_measure(operator, goal):
            solution = refined(operator, solution)
    return solution
