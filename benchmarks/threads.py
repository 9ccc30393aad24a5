"""`make bench-threads`: each fit's serial share, and the speed-up that it allows on many cores."""

import argparse
from functools import partial
from typing import Any

import pcakit
from benchmarks.measure import interleaved, require_kernels
from benchmarks.results import MISSING, Table, duration
from benchmarks.serial import LAPACK, SERIAL, Ledger, lane_by_lane
from benchmarks.workloads import EVERYDAY, WORKLOADS
from pcakit._base import default_threads, using_threads

_PLACES_SHOWN = 14


def _fit(data: Any, k: int | float, threads: int) -> pcakit.Model:
    with using_threads(threads):
        return pcakit.fit(data, k)


def _real_timings(data: Any, k: int | float, repeats: int) -> str:
    """The speed-ups that this machine's own cores give."""
    cores = default_threads()
    if cores == 1:
        return MISSING
    counts = [count for count in (1, 2, 4, 8, 16, 32, 64) if count < cores] + [cores]
    seconds = interleaved({count: partial(_fit, data, k, count) for count in counts}, repeats)
    return ", ".join(f"{seconds[1] / seconds[count]:.1f}× on {count}" for count in counts[1:])


def _print_places(ledger: Ledger) -> None:
    for (kind, place), seconds in ledger.places.most_common(_PLACES_SHOWN):
        print(f"    {1000 * seconds:8.1f} ms {seconds / ledger.work:6.1%}  {kind:<20} {place}")
    print(flush=True)


def main() -> None:
    large = [name for name in WORKLOADS if name not in (*EVERYDAY, "fashion-mnist")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=large, help=", ".join(WORKLOADS))
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--threads", type=int, default=16, help="the number of cores to predict for")
    parser.add_argument("--where", action="store_true", help="list the critical path's largest parts, by function")
    arguments = parser.parse_args()
    require_kernels()
    on_many = f"on {arguments.threads}"
    figures = ["solver", "work", "serial", "LAPACK", f"critical path {on_many}", f"predicted {on_many}", "measured"]
    table = Table("More cores", ["workload"], figures, merge=True, order=list(WORKLOADS))
    for name in arguments.workloads:
        make, k = WORKLOADS[name]
        data = make()
        solver = _fit(data, k, arguments.threads).accuracy.solver  # and imports are paid for
        run = partial(pcakit.fit, data, k)
        ledgers = [lane_by_lane(run, arguments.threads, arguments.where) for _ in range(arguments.repeats)]
        ledger = min(ledgers, key=lambda ledger: ledger.longest_path)
        cells = [
            name,
            solver,
            duration(ledger.work),
            f"**{ledger.seconds[SERIAL] / ledger.work:.1%}**",
            f"{ledger.seconds[LAPACK] / ledger.work:.1%}",
            duration(ledger.longest_path),
            f"{ledger.work / ledger.longest_path:.1f} to {ledger.work / ledger.shortest_path:.1f}×",
        ]
        if arguments.where:  # sampling slows the run, so its figures are not saved
            print(", ".join(f"{column} {cell}" for column, cell in zip(["workload", *figures], cells, strict=False)))
            _print_places(ledger)
        else:
            table.add(*cells, _real_timings(data, k, arguments.repeats))


if __name__ == "__main__":
    main()
