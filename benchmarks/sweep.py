"""`make bench-sweep`: the planner beside our own best solver and scikit-learn, on many shapes; and growth."""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.decomposition import PCA

import pcakit
from benchmarks.measure import require_kernels, residual, tolerance, with_peak_memory
from benchmarks.workloads import cells, dense

#: Multiplications beyond which a solver that was not chosen is not tried.
_HOPELESS = 3e11


def cases() -> Iterator[tuple[str, Any]]:
    rng = np.random.default_rng(0)
    shapes = (1_000, 20), (400_000, 8), (50_000, 300), (500, 500), (6_000, 1_500), (1_800, 1_800), (300, 30_000)
    for (n, d), (spectrum, order, dtype) in itertools.product(shapes, (("steep", "C", "f8"), ("flat", "F", "f4"))):
        data = dense(n, d, dtype) if spectrum == "steep" else rng.standard_normal((n, d), dtype)
        yield f"{n:,} × {d:,} {spectrum} {dtype} {order}", np.asarray(data, order=order)
    yield "30,000 × 1,200 cells CSC", cells(30_000, 1_200, 300).tocsc()
    yield "1,200 × 15,000 cells CSR", cells(1_200, 15_000, 1_500)
    for density, layout in ((0.002, "csr"), (0.05, "csc"), (0.4, "csr")):
        n = int(min(60_000, 4_000 / density))
        yield (
            f"{n:,} × 1,000 flat {density:.1%} {layout.upper()}",
            sp.random_array((n, 1_000), density=density, format=layout, rng=rng),
        )


def fastest(run: Callable[[], Any]) -> tuple[float, Any]:
    """The least of as many runs as fit in half a second, and of two at least unless one is long."""
    seconds = []
    time.sleep(0.1)  # BLAS's threads spin for a while after a call
    while sum(seconds) < 0.5 or (len(seconds) < 2 and sum(seconds) < 1.5):
        start, result = time.perf_counter(), run()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def compare(name: str, data: Any, k: int | float | str) -> str:
    (n, d), sparse = data.shape, sp.issparse(data)
    count = min(n - 1, d) if k == "all" else k
    chosen, model = fastest(partial(pcakit.fit, data, count))
    worth = {"covariance": d**3 < _HOPELESS / 10, "gram": n**3 < _HOPELESS / 10, "krylov": model.n_components <= 300}
    # The chosen solver is timed by name too, since "auto" may have begun with another.
    named = {
        solver: fastest(partial(pcakit.fit, data, count, solver=solver))[0]
        for solver in worth
        if worth[solver] or solver == model.accuracy.solver
    }
    best = min(named, key=named.get)
    peer = "–"
    # For sparse data its default takes no share, and cannot keep everything.
    if not sparse or k in (2, 50) or worth["covariance"]:
        solver = "covariance_eigh" if sparse and k not in (2, 50) else "auto"
        seconds, pca = fastest(partial(PCA(count, svd_solver=solver).fit, data))
        some = np.unique(np.linspace(0, pca.n_components_ - 1, 60).astype(int))
        accurate = residual(data, pca.components_[some], pca.explained_variance_[some]) <= tolerance(data)
        peer = f"{seconds / chosen:.1f}×{'' if accurate else ' (inaccurate)'}"
    return f"| {name} | {k} | {model.accuracy.solver} | {chosen:.3g} s | {chosen / named[best]:.2f} {best} | {peer} |"


def growth() -> None:
    print("\n| data | solver | time: 1× / 10× the rows | extra MB: 1× / 10× |\n|---|---|--:|--:|")
    for data, k in (
        (dense(200_000, 100, "f8"), 10),
        (dense(5_000, 5_000, "f4"), 20),
        (cells(10_000, 20_000, 2_000), 50),
    ):
        tenfold = sp.vstack([data] * 10, format="csr") if sp.issparse(data) else np.tile(data, (10, 1))
        runs = [partial(pcakit.fit, own, k) for own in (data, tenfold)]
        times, (_, small), (model, large) = [fastest(run)[0] for run in runs], *map(with_peak_memory, runs)
        print(
            f"| {data.shape[0]:,} × {data.shape[1]:,}{' CSR' * sp.issparse(data)} | {model.accuracy.solver} "
            f"| {times[0]:.3g} / {times[1]:.3g} s | {small / 1e6:.0f} / {large / 1e6:.0f} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the cases whose names hold this text")
    arguments = parser.parse_args()
    require_kernels()
    print("| data | k | chosen | time | over our best | scikit-learn over ours |\n|---|--:|---|--:|--:|--:|")
    for name, data in cases():
        for k in (2, 50, 0.95, "all") if arguments.only in name else ():
            if k != 50 or min(data.shape) > 50:
                print(compare(name, data, k), flush=True)
    if not arguments.only:
        growth()


if __name__ == "__main__":
    main()
