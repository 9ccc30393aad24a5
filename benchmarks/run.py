"""`make bench`: every workload beside the fastest installable peers, as Markdown tables and a chart."""

import argparse
import sys
import time
import warnings
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import sklearn
from matplotlib.figure import Figure
from threadpoolctl import threadpool_info

import pcakit
from benchmarks.floor import bandwidth, floor, gemm_rate, input_bytes
from benchmarks.measure import interleaved, require_kernels, residual, tolerance, with_peak_memory
from benchmarks.peers import DEFAULT, OURS, Contender, contenders
from benchmarks.workloads import WORKLOADS, pixels
from pcakit import _kernels
from pcakit._base.threads import default_threads
from pcakit.plot._canvas import BLUE, GREY, INK, RED

#: A peer that takes more seconds than this, and four times the default's or ours, is timed only once.
_SLOW = 2


class Result(NamedTuple):
    fit: float
    fit_transform: float
    residual: float
    extra_bytes: float


def _once(run: Any) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def measured(data: Any, entrants: dict[str, Contender], repeats: int) -> dict[str, Result]:
    first: dict[str, Result] = {}
    for name, entrant in entrants.items():
        if name in (OURS, DEFAULT):
            entrant.fit()  # imports and caches are paid for once
        start = time.perf_counter()
        fitted, extra = with_peak_memory(entrant.fit)
        first[name] = Result(time.perf_counter() - start, np.nan, residual(data, *fitted), extra)
    quick = [name for name in entrants if name == DEFAULT or first[name].fit < max(_SLOW, 4 * first[OURS].fit)]
    seconds = interleaved({(name, job): entrants[name][job] for job in (0, 1) for name in quick}, repeats)
    return {
        name: own._replace(fit=seconds[name, 0], fit_transform=seconds[name, 1]) if name in quick else own
        for name, own in first.items()
    }


def _seconds(value: float) -> str:
    return "–" if np.isnan(value) else f"{1000 * value:.2f} ms" if value < 0.01 else f"{value:.3g} s"


def rival(data: Any, results: dict[str, Result]) -> str | None:
    """The fastest peer that is as accurate as we promise to be."""
    accurate = [name for name, own in results.items() if name != OURS and own.residual <= tolerance(data)]
    return min(accurate, key=lambda name: results[name].fit, default=None)


def summary_row(name: str, data: Any, k: int, results: dict[str, Result]) -> str:
    (least, model), own, default, best = floor(data, k), results[OURS], results[DEFAULT], rival(data, results)
    return (
        f"| {name} | {data.shape[0]:,} × {data.shape[1]:,} {data.dtype}{' CSR' * sp.issparse(data)}, "
        f"{input_bytes(data) / 1e6:.0f} MB | {k} | {model.accuracy.solver} | {_seconds(own.fit)} | {_seconds(least)} "
        f"| **{default.fit / own.fit:.1f}×** | {default.fit_transform / own.fit_transform:.1f}× "
        f"| {f'{results[best].fit / own.fit:.1f}× {best}' if best else 'none'} |"
    )


def draw(rows: dict[str, tuple[float, float, bool]], path: str) -> None:
    """Each row has the ratios to the default and to the rival, and whether the default was accurate."""
    figure = Figure((7, 0.9 + 0.42 * len(rows)), layout="constrained")
    ax, places = figure.add_subplot(), np.arange(len(rows))
    default, best, accurate = zip(*rows.values(), strict=True)
    bars = ax.barh(places - 0.2, default, 0.38, color=BLUE, label="scikit-learn's default")
    texts = [
        f"{ratio:.1f}×{'' if holds else ', and it misses the tolerance'}"
        for ratio, holds in zip(default, accurate, strict=True)
    ]
    ax.bar_label(bars, texts, padding=3, fontsize=8, color=INK)
    bars = ax.barh(places + 0.2, best, 0.38, color=GREY, label="the fastest peer within the tolerance")
    ax.bar_label(bars, [f"{ratio:.1f}×" for ratio in best], padding=3, fontsize=8, color=INK)
    ax.axvline(1, color=RED, linewidth=0.8, zorder=0)
    ax.set_yticks(places, list(rows))
    ax.set(xlabel="The peer's time to fit, over pcakit's", ylim=(len(rows) - 0.4, -0.6), xmargin=0.1)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False, fontsize=9, loc="upper right")
    figure.savefig(path, dpi=130)


def beyond_32_bits() -> str:
    """More than 2³¹ cells, on two solvers. scikit-learn would first copy them to 18 GB of float64."""
    data = np.tile(pixels(100_000, 200), (110, 1))
    data[-1000:, :20] = 0  # so that an index that wraps round gives another answer
    lines = []
    for solver in ("covariance", "krylov"):
        model, extra = with_peak_memory(lambda solver=solver: pcakit.fit(data, 5, solver=solver))
        lines.append(
            f"{data.size:,} uint8 cells, {solver}: {extra / 1e6:.0f} MB extra, "
            f"residual {residual(data, model.components, model.explained_variance):.0e}"
        )
    return "\n".join(lines)


def main() -> None:
    workloads = WORKLOADS
    usual = [name for name in workloads if not name.startswith("genotypes")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=usual, help=", ".join([*workloads, "huge"]))
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--default-only", action="store_true", help="no peers but scikit-learn's default")
    parser.add_argument("--chart", help="a file for the chart")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - {*workloads, "huge"}:
        parser.error(f"unknown workloads: {sorted(unknown)}")
    require_kernels()
    warnings.simplefilter("ignore", FutureWarning)
    # OPENBLAS_CORETYPE can hold BLAS to narrower vectors than ours, which would flatter every ratio.
    blas = {f"{pool['internal_api']} {pool['architecture']}" for pool in threadpool_info() if "architecture" in pool}
    print(
        f"{_kernels.name} kernels, {', '.join(sorted(blas))}, {default_threads()} threads, "
        f"scikit-learn {sklearn.__version__}; gemm at "
        f"{gemm_rate('f8') / 1e9:.0f} and {gemm_rate('f4') / 1e9:.0f} GFLOP/s, memory at {bandwidth() / 1e9:.0f} GB/s"
        "\n\n| workload | contender | fit | fit_transform | residual | extra MB |\n|---|---|--:|--:|--:|--:|"
    )
    summary, ratios = [], {}
    for name in (name for name in arguments.workloads if name != "huge"):
        make, k = workloads[name]
        if (data := make()) is None:
            print(f"Skipped {name}, which needs Debian's dataset-fashion-mnist.", file=sys.stderr)
            continue
        results = measured(data, contenders(data, k, not arguments.default_only), arguments.repeats)
        for entrant, own in results.items():
            print(
                f"| {name} | {entrant} | {_seconds(own.fit)} | {_seconds(own.fit_transform)} | {own.residual:.0e} "
                f"| {own.extra_bytes / 1e6:.0f} |",
                flush=True,
            )
        summary.append(summary_row(name, data, k, results))
        best, own = rival(data, results), results[OURS].fit
        accurate = results[DEFAULT].residual <= tolerance(data)
        ratios[name] = results[DEFAULT].fit / own, results[best].fit / own if best else np.nan, accurate
    print("\n| workload | data | k | solver | fit | floor | default | default, with scores | fastest accurate peer |")
    print("|---|---|--:|---|--:|--:|--:|--:|---|", *summary, sep="\n")
    if arguments.chart:
        draw(ratios, arguments.chart)
    if "huge" in arguments.workloads:
        print(f"\n{beyond_32_bits()}")


if __name__ == "__main__":
    main()
