"""`make bench`: every workload beside the fastest installable peers, as Markdown tables and a chart.

It ends with the table of docs/performance.md, made from every saved row. `summary` alone measures nothing, and gives
that table and the chart.
"""

import argparse
import sys
import time
import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

import pcakit
from benchmarks import measure, summary
from benchmarks.floor import floor
from benchmarks.measure import require_kernels, residual, timed, tolerance, turn, with_peak_memory
from benchmarks.peers import DEFAULT, OURS, PACKAGES, Contender, as_matrix, contenders
from benchmarks.results import Table, duration
from benchmarks.serving import serving
from benchmarks.workloads import EVERYDAY, WORKLOADS, pixels

_JOBS = ("fit", "fit_transform")
#: A first call of more seconds than this counts as a timing, since imports and cold caches are a small part of it.
_LONG_CALL = 3


@dataclass
class Timing:
    """The turns of one contender at one job. It takes `least` of them, and then more while its budget lasts."""

    run: Any
    least: int
    most: int
    budget: float
    seconds: list[float]

    @property
    def wants_turn(self) -> bool:
        if len(self.seconds) < self.least:
            return True
        return len(self.seconds) < self.most and sum(self.seconds) + self.seconds[-1] <= self.budget


def _timing(name: str, run: Any, is_judged: bool, repeats: int, budget: float) -> Timing:
    """The headline ratio gets the most turns, and other peers and the other job get fewer."""
    if is_judged and name in (OURS, DEFAULT):
        least = min(3, repeats) if name == OURS else 1
        return Timing(run, least=least, most=repeats, budget=budget, seconds=[])
    return Timing(run, least=1, most=(repeats + 1) // 2, budget=budget / 3, seconds=[])


def _first_fit(entrant: Contender) -> tuple[Any, float, float]:
    """The components and variances, the seconds, and the extra bytes."""
    time.sleep(measure.PAUSE)
    (fitted, seconds), extra_bytes = with_peak_memory(partial(timed, entrant.fit))
    return fitted, seconds, extra_bytes


def _describe(name: str, data: Any, matrix: Any, k: int | float, table: Table) -> None:
    """Adds the workload's shape, our route and its floor. This fit also pays for our imports."""
    if isinstance(data, str) or name in EVERYDAY:
        least, model = None, pcakit.fit(data, k)
    else:
        least, model = floor(data, k)
    if isinstance(data, str):
        kind = ".bed"
    elif sp.issparse(data):
        kind = f"{data.dtype} {data.format.upper()}"
    else:
        kind = str(data.dtype)
    shape = f"{matrix.shape[0]:,} × {matrix.shape[1]:,} {kind}"
    table.add(name, shape, f"{k:,}", model.accuracy.solver, model.accuracy.n_passes, duration(least), quiet=True)


def compare(name: str, data: Any, arguments: argparse.Namespace, workloads: Table, table: Table) -> None:
    k = WORKLOADS[name].k
    matrix = as_matrix(data)
    _describe(name, data, matrix, k, workloads)
    entrants = contenders(name, data, k, everyone=not arguments.default_only)
    judged = summary.judged_job(name)
    jobs = [judged] if arguments.default_only and name not in EVERYDAY else _JOBS
    repeats = 3 * arguments.repeats if name in EVERYDAY else arguments.repeats

    timings, errors, extra_bytes = {}, {}, {}
    for contender, entrant in entrants.items():
        fitted, seconds, extra_bytes[contender] = _first_fit(entrant)
        errors[contender] = residual(matrix, *fitted, centred=entrant.centres)
        for job in jobs:
            timings[contender, job] = _timing(
                contender, getattr(entrant, job), job == judged, repeats, arguments.budget
            )
        if seconds > _LONG_CALL:
            timings[contender, "fit"].seconds.append(seconds)
            if contender not in (OURS, DEFAULT) and judged == "fit":
                del timings[contender, "fit_transform"]

    while waiting := [timing for timing in timings.values() if timing.wants_turn]:
        for timing in waiting:
            timing.seconds.append(turn(timing.run))

    medians = {key: float(np.median(timing.seconds)) for key, timing in timings.items()}
    if not arguments.default_only:
        table.drop(name)
    for contender, error in errors.items():
        table.add(
            name,
            contender,
            duration(medians.get((contender, "fit"))),
            duration(medians.get((contender, "fit_transform"))),
            len(timings[contender, judged].seconds),
            f"{error:.0e}",
            "yes" if error <= tolerance(matrix) else "no",
            f"{max(0, extra_bytes[contender]) / 1e6:.0f}",
        )


def beyond_32_bits() -> None:
    """More than 2³¹ cells, on two solvers. scikit-learn would first copy them to 18 GB of float64."""
    data = np.tile(pixels(100_000, 200), (110, 1))
    data[-1000:, :20] = 0  # so that an index that wraps round gives another answer
    table = Table("Two billion cells", ["solver"], ["residual", "extra MB"])
    for solver in ("covariance", "krylov"):
        model, extra = with_peak_memory(partial(pcakit.fit, data, 5, solver=solver))
        error = residual(data, model.components, model.explained_variance)
        table.add(solver, f"{error:.0e}", f"{extra / 1e6:.0f}")


def _arguments() -> argparse.Namespace:
    known = [*WORKLOADS, "serving", "huge", "summary"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=[*WORKLOADS, "serving"], help=", ".join(known))
    parser.add_argument("--repeats", type=int, default=5, help="the most turns; the everyday rows take thrice as many")
    parser.add_argument("--budget", type=float, default=12, help="the seconds after which a contender takes no turn")
    parser.add_argument(
        "--default-only", action="store_true", help="no peers but scikit-learn's default, and no scores on large rows"
    )
    parser.add_argument("--chart", help="a file for the chart")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(known):
        parser.error(f"unknown parts: {sorted(unknown)}")
    return arguments


def main() -> None:
    arguments = _arguments()
    require_kernels()
    warnings.simplefilter("ignore", FutureWarning)
    names = list(WORKLOADS)
    workloads = Table("Workloads", ["workload"], ["data", "k", "solver", "passes", "floor"], merge=True, order=names)
    figures = [*_JOBS, "turns", "residual", "accurate", "extra MB"]
    timings = Table("Every contender", ["workload", "contender"], figures, merge=True, order=names, peers=PACKAGES)
    for name in arguments.parts:
        if name not in WORKLOADS:
            continue
        data = WORKLOADS[name].make()
        if data is None:
            print(f"Skipped {name}, which needs Debian's dataset-fashion-mnist.", file=sys.stderr)
        else:
            compare(name, data, arguments, workloads, timings)
    if "serving" in arguments.parts:
        serving()
    if "huge" in arguments.parts:
        beyond_32_bits()
    if found := summary.comparisons(workloads.rows, timings.rows):
        print(f"\nFor docs/performance.md\n\n{summary.table(found)}")
        if arguments.chart:
            summary.draw(found, arguments.chart)


if __name__ == "__main__":
    main()
