"""`make bench-cluster`: beside dask-ml on a cluster of processes; then the bytes that move, and the client's memory."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import psutil
from distributed import Client, wait

import pcakit
from benchmarks.measure import interleaved, require_kernels, residual, with_peak_memory
from benchmarks.results import Table
from benchmarks.workloads import WORKLOADS, dense

#: Of the chunks, so that each worker has several.
CHUNKS = 8


def side_by_side(client: Client, repeats: int) -> None:
    from dask_ml.decomposition import PCA

    figures = ["pcakit", "dask-ml", "ratio", "residual: pcakit / dask-ml"]
    table = Table("Dask", ["workload"], figures, peers=["dask", "dask-ml"])
    for name in ("tall", "embeddings"):
        make, k = WORKLOADS[name]
        data = make()
        step = len(data) // CHUNKS
        parts = client.scatter([data[first : first + step] for first in range(0, len(data), step)])
        array = da.concatenate([da.from_delayed(part, (step, data.shape[1]), data.dtype) for part in parts]).persist()
        wait(array)
        contenders = {"ours": partial(pcakit.fit, array, k), "theirs": partial(PCA(k, random_state=0).fit, array)}
        ours, theirs = (run() for run in contenders.values())
        seconds = interleaved(contenders, repeats)
        our_error = residual(data, ours.components, ours.explained_variance)
        their_error = residual(data, theirs.components_, theirs.explained_variance_)
        table.add(
            name,
            f"{seconds['ours']:.2f} s",
            f"{seconds['theirs']:.2f} s",
            f"**{seconds['theirs'] / seconds['ours']:.1f}×**",
            f"{our_error:.0e} / {their_error:.0e}",
        )


def _with_traffic(run: Callable[[], Any]) -> tuple[Any, int]:
    """All bytes on the loopback interface: between workers, to the client, and the scheduler's messages."""
    before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    return run(), psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before


def traffic() -> None:
    labels = ["rows × columns", "chunks", "data GB", "solver"]
    table = Table("Dask's traffic", labels, ["passes", "MB moved a pass", "client's extra MB"], peers=["dask"])
    rows, d = 20_000, 1_000

    def lazy(n_chunks: int) -> da.Array:
        return da.map_blocks(
            lambda: dense(rows, d, "f4"), chunks=((rows,) * n_chunks, (d,)), meta=dense(2, d, "f4")[:0]
        )

    pcakit.fit(lazy(2), 10)
    for array, solver in ((lazy(4), "auto"), (lazy(40), "auto"), (lazy(4).persist(), "krylov")):
        fit = partial(pcakit.fit, array, 10, solver=solver)
        (model, moved), extra = with_peak_memory(partial(_with_traffic, fit))
        n_passes = model.accuracy.n_passes
        table.add(
            f"{len(array):,} × {d:,}",
            array.npartitions,
            f"{array.nbytes / 1e9:.1f}",
            model.accuracy.solver,
            n_passes,
            f"{moved / n_passes / 1e6:.1f}",
            f"{extra / 1e6:.0f}",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    require_kernels()
    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as client:
        side_by_side(client, arguments.repeats)
        traffic()


if __name__ == "__main__":
    main()
