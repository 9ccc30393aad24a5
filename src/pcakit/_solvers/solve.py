"""Runs the planned solver, and moves to safer routes until the goal is met."""

from pcakit._operator import Operator
from pcakit._solvers import direct
from pcakit._solvers.evidence import NOISE, can_measure, passes_left, refined, with_refined_end
from pcakit._solvers.goal import Goal, Solution
from pcakit._solvers.krylov import krylov
from pcakit._solvers.plan import Plan
from pcakit._types import COLUMNS

_DIRECT = {"covariance": direct.covariance, "gram": direct.gram, "svd": direct.svd}


def solve(operator: Operator, goal: Goal, plan: Plan) -> Solution:
    """The rungs are: the planned solver, the same in float64, a refining pass, and QR + SVD."""

    def run(solver: str) -> Solution:
        if solver == "svd":
            operator.single = False
        return (
            krylov(operator, goal, plan.krylov)
            if plan.krylov and solver == "krylov"
            else _DIRECT[solver](operator, goal)
        )

    def attempt(solver: str) -> Solution:
        solution = run(solver)
        return run(plan.fallback) if solution.cut_short and plan.fallback else solution

    def falls_short(solution: Solution) -> bool:
        return not solution.cut_short and not goal.is_met(solution)

    solution = attempt(plan.solver)
    if not falls_short(solution):
        return solution
    if operator.single and passes_left(operator, goal) >= operator.reader.n_passes:
        operator.single = False
        solution = attempt(solution.solver)
    if falls_short(solution) and can_measure(operator, goal):
        has_room = passes_left(operator, goal) >= 2 * operator.passes(COLUMNS)
        solution = (has_room and with_refined_end(operator, solution, goal)) or refined(operator, solution)
    worth_svd = plan.svd_allowed and solution.solver != "svd" and goal.tol > 2 * NOISE
    if falls_short(solution) and worth_svd and passes_left(operator, goal) >= 3:
        solution = run("svd")
        if falls_short(solution) and can_measure(operator, goal):
            solution = refined(operator, solution)
    return solution
