"""`make bench-threads`: how the fit's time falls with more threads, beside scikit-learn on every core."""

import argparse
from functools import partial

import pcakit
from benchmarks.measure import interleaved, require_kernels, residual
from benchmarks.peers import DEFAULT, OURS, contenders
from benchmarks.workloads import WORKLOADS
from pcakit import _kernels
from pcakit._base import default_threads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[own for own in WORKLOADS if own not in ("small", "genotypes")])
    parser.add_argument("--repeats", type=int, default=3)
    arguments, cores = parser.parse_args(), default_threads()
    require_kernels()
    counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if count < cores] + [cores]
    print(
        f"{_kernels.name} kernels\n\n| workload | 1 thread | {' | '.join(map(str, counts[1:]))} | default | residuals |"
    )
    print("|---|" + "--:|" * (len(counts) + 2))
    for name in arguments.workloads:
        make, k = WORKLOADS[name]
        data = make()
        entrants = contenders(data, k, False)
        errors = " / ".join(f"{residual(data, *entrants[own].fit()):.0e}" for own in (OURS, DEFAULT))
        runs = {count: partial(pcakit.fit, data, k, threads=count) for count in counts}
        seconds = interleaved(runs | {DEFAULT: entrants[DEFAULT].fit}, arguments.repeats)
        gains = " | ".join(f"{seconds[1] / seconds[count]:.1f}×" for count in counts[1:])
        ratio = seconds[DEFAULT] / seconds[cores]
        print(f"| {name} | {seconds[1]:.2f} s | {gains} | **{ratio:.1f}×** | {errors} |", flush=True)


if __name__ == "__main__":
    main()
