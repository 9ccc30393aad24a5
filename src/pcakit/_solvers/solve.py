"""Runs the planned solver, and moves to safer routes until the goal is met."""

from pcakit._base import COLUMNS
from pcakit._solvers import direct
from pcakit._solvers.evidence import NOISE, can_measure, passes_left, polished, refined, with_refined_end
from pcakit._solvers.goal import Goal, Solution
from pcakit._solvers.krylov import krylov
from pcakit._solvers.operator import Operator
from pcakit._solvers.plan import Plan
from pcakit._solvers.tail import BLURRED_SHARE

_DIRECT = {"covariance": direct.covariance, "gram": direct.gram}


def _has_blurred_tail(solution: Solution, operator: Operator) -> bool:
    """Whether so little variance is left out that float32 blurs it.

    Outlier limits rest on what is left out, which float64 data may hold to far more digits than float32's.
    """
    return len(solution.values) < operator.size(COLUMNS) and 1 - solution.values.sum() < BLURRED_SHARE


def solve(operator: Operator, goal: Goal, plan: Plan, first: Solution | None = None) -> Solution:
    """The solution from the first route that meets the goal, or from the last that the passes allow.

    The routes are: the planned solver on rounded cells, in float32 and in float64, a refining pass, and QR + SVD.
    `first` is the planned solver's answer, where the caller has it already.
    """
    solution = first
    if plan.rounded:
        solution = _on_rounded_cells(operator, goal, plan, first)
    if solution is None:
        solution = _attempt(operator, goal, plan, plan.solver, single=plan.single)
    if not _falls_short(solution, goal):
        return solution

    can_repeat = passes_left(operator, goal) >= operator.resources.n_passes
    if plan.single and solution.solver != "svd" and can_repeat:
        mended = _polished_if_cheap(operator, goal, plan, solution)
        solution = _attempt(operator, goal, plan, solution.solver, single=False) if mended is None else mended
    if _falls_short(solution, goal) and can_measure(operator, goal):
        solution = _refined_cheaply(operator, goal, solution)

    worth_svd = plan.svd_allowed and solution.solver != "svd" and goal.tol > 2 * NOISE
    if _falls_short(solution, goal) and worth_svd and passes_left(operator, goal) >= 3:
        solution = direct.svd(operator, goal)
        if _falls_short(solution, goal) and can_measure(operator, goal):
            solution = refined(operator, solution)
    return solution


def _falls_short(solution: Solution, goal: Goal) -> bool:
    """Whether the solution misses the goal for want of accuracy, and not of passes."""
    return not solution.cut_short and not goal.is_met(solution)


def _run(operator: Operator, goal: Goal, plan: Plan, solver: str, single: bool, rounded: bool = False) -> Solution:
    if plan.krylov and solver == "krylov":
        return krylov(operator, goal, plan.krylov, single, rounded)
    if solver == "svd":
        return direct.svd(operator, goal)
    return _DIRECT[solver](operator, goal, single, rounded)


def _attempt(operator: Operator, goal: Goal, plan: Plan, solver: str, single: bool, rounded: bool = False) -> Solution:
    """This solver's answer, or the fallback's if it was cut short."""
    solution = _run(operator, goal, plan, solver, single, rounded)
    if solution.cut_short and plan.fallback:
        return _run(operator, goal, plan, plan.fallback, single)
    return solution


def _on_rounded_cells(operator: Operator, goal: Goal, plan: Plan, solution: Solution | None) -> Solution | None:
    """The answer from rounded cells, which may be known already. None if the cells must be taken as they are."""
    if solution is None:
        solution = _attempt(operator, goal, plan, plan.solver, single=plan.single, rounded=True)
    if solution.solver != plan.solver:  # the fallback, which rounds nothing
        return solution
    if not plan.single and _has_blurred_tail(solution, operator):
        return None
    if not _falls_short(solution, goal):
        return solution
    return None if plan.single else _polished_if_cheap(operator, goal, plan, solution)


def _polished_if_cheap(operator: Operator, goal: Goal, plan: Plan, solution: Solution) -> Solution | None:
    return polished(operator, solution, goal) if plan.polishes else None


def _refined_cheaply(operator: Operator, goal: Goal, solution: Solution) -> Solution:
    """The solution with only its smallest components refined if that is enough, and else with all of them."""
    if passes_left(operator, goal) >= 2 * operator.passes(COLUMNS):
        mended = with_refined_end(operator, solution, goal)
        if mended is not None:
            return mended
    return refined(operator, solution)
