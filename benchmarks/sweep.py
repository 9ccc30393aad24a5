"""`make bench-sweep`: the planner beside our own best solver and scikit-learn, on many shapes.

It ends with the cases that we lose. `--growth` times ten times the rows instead.
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.decomposition import PCA

import pcakit
from benchmarks.measure import interleaved, require_kernels, residual, timed, tolerance, turn, with_peak_memory
from benchmarks.peers import DEFAULT
from benchmarks.results import MISSING, Row, Table, duration
from benchmarks.workloads import cached, cells, dense

_AUTO = "auto"
#: "auto" may take so many times as long as our best solver.
_ALLOWED = 1.3
#: The order of a matrix beyond which a solver that forms it is tried only if it was chosen.
_HOPELESS_ORDER = 3_100
_HOPELESS_FOR_KRYLOV = 300
_OVER_BEST, _PEER_RATIO = "over our best", "scikit-learn over ours"
_SHAPES = (1_000, 20), (400_000, 8), (50_000, 300), (500, 500), (6_000, 1_500), (1_800, 1_800), (300, 30_000)


def _flat(n: int, d: int) -> np.ndarray:
    return np.asfortranarray(np.random.default_rng(0).standard_normal((n, d), "f4"))


def cases() -> Iterator[tuple[str, Callable[[], Any]]]:
    """Each table's name, and a function that makes it."""
    for n, d in _SHAPES:
        yield f"{n:,} × {d:,} steep f8 C", partial(dense, n, d, "f8")
        yield f"{n:,} × {d:,} flat f4 F", partial(_flat, n, d)
    yield "30,000 × 1,200 cells CSC", lambda: cached(cells, 30_000, 1_200, 300).tocsc()
    yield "1,200 × 15,000 cells CSR", partial(cached, cells, 1_200, 15_000, 1_500)
    for n, density, layout in ((60_000, 0.002, "csr"), (60_000, 0.05, "csc"), (10_000, 0.4, "csr")):
        make = partial(sp.random_array, (n, 1_000), density=density, format=layout, rng=0)
        yield f"{n:,} × 1,000 flat {density:.1%} {layout.upper()}", make


def _rivals(data: Any, k: int | float | str, count: int | float, model: pcakit.Model) -> dict[str, Callable[[], Any]]:
    """Our solvers by name, and scikit-learn. The chosen solver is among them, since "auto" may begin with another."""
    n, d = data.shape
    is_worth_trying = {
        "covariance": d <= _HOPELESS_ORDER,
        "gram": n <= _HOPELESS_ORDER,
        "krylov": model.n_components <= _HOPELESS_FOR_KRYLOV,
    }
    is_worth_trying[model.accuracy.solver] = True
    runs = {}
    for solver, is_worth in is_worth_trying.items():
        if is_worth:
            runs[solver] = partial(pcakit.fit, data, count, solver=solver)
    if not sp.issparse(data) or k in (2, 50):
        runs[DEFAULT] = partial(PCA(count).fit, data)
    elif d <= _HOPELESS_ORDER:  # for sparse data its default takes no share, and cannot keep everything
        runs[DEFAULT] = partial(PCA(count, svd_solver="covariance_eigh").fit, data)
    return runs


def _is_accurate(data: Any, pca: PCA) -> bool:
    some = np.unique(np.linspace(0, pca.n_components_ - 1, 60).astype(int))
    return residual(data, pca.components_[some], pca.explained_variance_[some]) <= tolerance(data)


def _best_solver(seconds: dict[str, float]) -> str:
    return min((name for name in seconds if name not in (_AUTO, DEFAULT)), key=seconds.__getitem__)


def _take_turns(runs: dict[str, Callable[[], Any]], seconds: dict[str, float], rounds: int) -> None:
    """Lowers each contender's `seconds` to the least of its turns."""
    for _ in range(rounds):
        for name, run in runs.items():
            seconds[name] = min(seconds[name], turn(run))


def compare(name: str, data: Any, k: int | float | str, table: Table) -> None:
    count = min(data.shape[0] - 1, data.shape[1]) if k == "all" else k
    runs = {_AUTO: partial(pcakit.fit, data, count)}
    results, seconds = {}, {}
    results[_AUTO], seconds[_AUTO] = timed(runs[_AUTO])
    for rival, run in _rivals(data, k, count, results[_AUTO]).items():
        results[rival], seconds[rival] = timed(run)
        if seconds[rival] < 2.5 * seconds[_AUTO] + 0.02:  # or it is too far behind for noise to be the cause
            runs[rival] = run
    is_accurate = DEFAULT in results and _is_accurate(data, results[DEFAULT])

    is_slow = seconds[_AUTO] > 0.25
    _take_turns(runs, seconds, rounds=1 if is_slow else 2)
    loses_to_peer = is_accurate and seconds[DEFAULT] < seconds[_AUTO]
    if loses_to_peer or seconds[_AUTO] > _ALLOWED * seconds[_best_solver(seconds)]:
        _take_turns(runs, seconds, rounds=3 if is_slow else 5)

    best = _best_solver(seconds)
    peer_cells = [MISSING, MISSING]
    if DEFAULT in seconds:
        peer_cells = [f"{seconds[DEFAULT] / seconds[_AUTO]:.2f}", "yes" if is_accurate else "no"]
    chosen = results[_AUTO].accuracy.solver
    table.add(name, k, chosen, duration(seconds[_AUTO]), best, f"{seconds[_AUTO] / seconds[best]:.2f}", *peer_cells)


def losses(rows: list[Row]) -> str:
    """The count and the list of each kind of loss."""
    with_peer = [row for row in rows if row["accurate"] != MISSING]
    to_peer = [row for row in with_peer if row["accurate"] == "yes" and float(row[_PEER_RATIO]) < 1]
    paragraphs = [f"scikit-learn is faster and accurate in {len(to_peer)} of {len(with_peer)} cases."]
    if to_peer:
        items = [f"- {row['data']}, k = {row['k']}: it takes {row[_PEER_RATIO]} of our time" for row in to_peer]
        paragraphs.append("\n".join(items))
    to_solver = [row for row in rows if float(row[_OVER_BEST]) > _ALLOWED]
    paragraphs.append(f'`"auto"` is over {_ALLOWED} times our best solver in {len(to_solver)} of {len(rows)} cases.')
    if to_solver:
        items = [
            f"- {row['data']}, k = {row['k']}: {row['chosen']} takes {row[_OVER_BEST]} times as long as {row['best']}"
            for row in to_solver
        ]
        paragraphs.append("\n".join(items))
    return "\n\n".join(paragraphs)


def sweep(only: str) -> None:
    figures = ["chosen", "time", "best", _OVER_BEST, _PEER_RATIO, "accurate"]
    table = Table("Other shapes", ["data", "k"], figures, merge=True, order=[name for name, _ in cases()])
    warm_up = dense(700, 700, "f8")
    for solver, k in itertools.product(("covariance", "krylov"), (2, 100)):  # so that no case pays for imports
        pcakit.fit(warm_up, k, solver=solver)
    for name, make in cases():
        if only not in name:
            continue
        data = make()
        for k in (2, 50, 0.95, "all"):
            if k != 50 or min(data.shape) > 50:
                compare(name, data, k, table)
    table.conclude(losses(table.rows))


def growth() -> None:
    table = Table("Ten times the rows", ["data", "solver"], ["time: 1× / 10× the rows", "extra MB: 1× / 10×"])
    for data, k in (
        (dense(200_000, 100, "f8"), 10),
        (dense(5_000, 5_000, "f4"), 20),
        (cached(cells, 10_000, 20_000, 2_000), 50),
    ):
        name = f"{data.shape[0]:,} × {data.shape[1]:,}"
        if sp.issparse(data):
            name += " CSR"
            tenfold = sp.vstack([data] * 10, format="csr")
        else:
            tenfold = np.tile(data, (10, 1))
        runs = {1: partial(pcakit.fit, data, k), 10: partial(pcakit.fit, tenfold, k)}
        seconds = interleaved(runs, 3)
        _, small_bytes = with_peak_memory(runs[1])
        model, large_bytes = with_peak_memory(runs[10])
        times = f"{seconds[1]:.3g} / {seconds[10]:.3g} s"
        table.add(name, model.accuracy.solver, times, f"{small_bytes / 1e6:.0f} / {large_bytes / 1e6:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the cases whose names hold this text")
    parser.add_argument("--growth", action="store_true", help="time and memory at ten times the rows")
    arguments = parser.parse_args()
    require_kernels()
    if arguments.growth:
        growth()
    else:
        sweep(arguments.only)


if __name__ == "__main__":
    main()
