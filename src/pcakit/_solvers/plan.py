"""Picks a solver by estimated cost. Pure: it sees sizes, never data."""

import math
from dataclasses import replace
from typing import NamedTuple

from pcakit._base import COLUMNS, ROWS, InputError, in_bytes, option
from pcakit._findings import advise
from pcakit._solvers.costs import (
    Estimate,
    KrylovChoice,
    Problem,
    best_krylov,
    device_bytes,
    direct_estimate,
    krylov_on_copy,
    product_seconds,
    svd_estimate,
)
from pcakit._solvers.krylov import KrylovSettings

SOLVERS = ("covariance", "gram", "krylov", "svd")
#: With so few columns nothing can beat one pass, and weighing the others would cost more than a small fit.
_FEW_COLUMNS = 128
#: A tall file with up to so many columns is read only once, whatever the arithmetic costs.
_ONE_PASS_COLUMNS = 4096
#: Krylov's estimate is for a falling spectrum. A flat one takes so many times as long, at float32's tol and float64's.
_FLAT_SINGLE, _FLAT_DOUBLE = 2.6, 4.0
#: That is up to this size. Beyond it the gaps at the edge of noise shrink, and the steps grow as its cube root.
_FLAT_SIZE = 1000
#: They also grow with the components, and double at so many.
_FLAT_COUNT = 120
#: Krylov's time counts so many times, since unlike a direct solver's it depends on the spectrum.
_RISK = 1.4


class Plan(NamedTuple):
    solver: str
    reason: str
    #: Whether the first attempt sums in float32.
    single: bool
    krylov: KrylovSettings | None
    #: The direct solver to turn to if Krylov has used up that solver's cost without converging.
    fallback: str | None
    #: Whether QR + SVD is affordable as a last resort.
    svd_allowed: bool
    #: Whether it first tries cells that are rounded: to 16 bits if `single`, and else to float32.
    rounded: bool = False
    #: Whether two float64 passes with all the components cost less than solving again.
    polishes: bool = False


def plan_for_few_columns(n_rows: int, n_columns: int, single: bool) -> Plan | None:
    """The plan for dense data, if they have so few columns that there is nothing to weigh."""
    if n_columns > min(n_rows, _FEW_COLUMNS):
        return None
    reason = "few columns need only one pass"
    return Plan("covariance", reason, single=single, krylov=None, fallback=None, svd_allowed=True)


def plan(p: Problem, solver: str) -> Plan:
    """The cheapest solver that fits in memory, or the one named."""
    krylov = best_krylov(p)
    on_copy = krylov_on_copy(p)
    uses_copy = False
    worth_its_memory = 1 if p.in_bytes else 0.9  # bytes are multiplied as they lie, and take none
    if on_copy is not None and on_copy.estimate.seconds < worth_its_memory * krylov.estimate.seconds:
        krylov = on_copy
        uses_copy = True
    estimates = {
        "covariance": direct_estimate(p, COLUMNS),
        "gram": direct_estimate(p, ROWS),
        "krylov": krylov.estimate,
        "svd": svd_estimate(p),
    }
    fitting = [name for name in SOLVERS if estimates[name].bytes <= p.memory]
    fitting = [name for name in fitting if device_bytes(p, name) <= p.device_memory]
    if not fitting or solver not in ("auto", *fitting):
        raise _too_large(p, solver, estimates, fitting)

    reason = "it was asked for"
    settings = krylov.settings
    fallback = None
    if solver == "auto":
        costs = {name: _cost(p, name, estimates[name]) for name in fitting}
        solver, *dearer = sorted(fitting, key=lambda name: costs[name])
        reason = _why_cheapest(solver, costs)
        if solver == "krylov" and dearer:
            fallback = dearer[0]
            settings = _handing_over(p, krylov, fallback, estimates[fallback].seconds)
    return Plan(
        solver,
        reason,
        single=p.single,
        krylov=settings,
        fallback=fallback,
        svd_allowed="svd" in fitting and estimates["svd"].seconds <= max(60, 100 * estimates[solver].seconds),
        rounded=uses_copy and solver == "krylov",
        polishes=_polishing_pays(p, solver),
    )


def _cost(p: Problem, solver: str, estimate: Estimate) -> float:
    """The estimated seconds, weighted for what else counts: passes over a file, risk and memory."""
    if solver == "covariance" and p.on_disk and p.n_columns <= min(_ONE_PASS_COLUMNS, p.n_rows):
        return 0
    cost = estimate.seconds
    if solver == "krylov":
        cost *= _RISK if p.max_passes >= 30 else 100
    if estimate.bytes > 0.25 * p.nbytes + 100e6:  # a lean solver is worth some waiting
        cost *= 2
    return cost


def _why_cheapest(solver: str, costs: dict[str, float]) -> str:
    if not costs[solver]:
        return "it reads the file only once"
    listed = ", ".join(f"{name} {costs[name]:.2g} s" if name in costs else f"{name} too large" for name in SOLVERS)
    return f"its estimated cost is the least ({listed})"


def _too_large(p: Problem, solver: str, estimates: dict[str, Estimate], fitting: list[str]) -> InputError:
    """The refusal of the solver that was named, or for "auto" of the leanest one."""
    if solver == "auto":
        solver = min(SOLVERS, key=lambda name: estimates[name].bytes)
    if estimates[solver].bytes <= p.memory:
        return InputError(
            f"The {solver} solver needs about {in_bytes(device_bytes(p, solver))} on the card for {p.n_rows:,} rows × "
            f"{p.n_columns:,} columns, and the card has room for {in_bytes(p.device_memory)}.",
            advise("Use", solver="auto") if fitting else " Keep fewer components.",
            advise("Or work on the processor, with", device="cpu"),
        )
    return InputError(
        f"The {solver} solver needs about {in_bytes(estimates[solver].bytes)} for {p.n_rows:,} rows × "
        f"{p.n_columns:,} columns, and the memory budget is {in_bytes(p.memory)}. Raise ",
        option("memory"),
        ", or keep fewer components.",
        advise("Or use", solver="auto") if fitting else "",
    )


def _handing_over(p: Problem, krylov: KrylovChoice, fallback: str, direct_seconds: float) -> KrylovSettings:
    """Settings by which Krylov makes way for a direct solver: on seeing a flat spectrum, or on spending as much."""
    if_falling = krylov.estimate.seconds
    slowness = _FLAT_SINGLE if p.single else _FLAT_DOUBLE
    slowness *= math.cbrt(max(1, min(p.n_rows, p.n_columns) / _FLAT_SIZE)) * (1 + p.likely_count / _FLAT_COUNT)
    if_flat = if_falling * slowness
    if fallback != "svd":  # its own eigenproblem is then slow too
        direct_seconds = direct_estimate(p, COLUMNS if fallback == "covariance" else ROWS, slowness).seconds
    quits = direct_seconds < if_flat
    patience = 1.7 * if_falling if quits else 1.4 * if_flat
    steps = int(max(direct_seconds, patience) / krylov.settings.step_seconds)
    return replace(krylov.settings, max_steps=min(steps, p.max_passes - 5), has_fallback=True, quits_if_flat=quits)


def _polishing_pays(p: Problem, solver: str) -> bool:
    """Whether two float64 passes with all the components cost less than solving again in float64."""
    double = p._replace(single=False)
    if solver == "krylov":
        again = best_krylov(double).estimate
    else:
        again = direct_estimate(double, ROWS if solver == "gram" else COLUMNS)
    return 2 * product_seconds(double, p.likely_count) < again.seconds
