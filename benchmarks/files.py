"""`make bench-files`: fits straight from files, beside the usual ways to do it; then 5 GB files in bounded memory."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
from sklearn.decomposition import PCA, IncrementalPCA

import pcakit
from benchmarks.measure import interleaved, require_kernels, residual
from benchmarks.results import Table
from benchmarks.workloads import dense

K, COLUMNS, BATCH = 10, 100, 20_000
COMMAND = str(Path(sys.executable).with_name("pcakit"))
# A child's peak memory starts at its parent's, so a small process stands between the benchmark and the command.
WITH_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


def write(path: Path, block: np.ndarray, copies: int) -> None:
    frame = pl.DataFrame(block, orient="row")
    if path.suffix == ".parquet":
        table = frame.to_arrow()
        with pq.ParquetWriter(path, table.schema, use_dictionary=False) as writer:
            for _ in range(copies):
                writer.write_table(table, row_group_size=100_000)
        return
    with path.open("wb") as file:
        if path.suffix == ".npy":
            header = {"descr": "<f8", "fortran_order": False, "shape": (copies * len(block), COLUMNS)}
            np.lib.format.write_array_header_1_0(file, header)
            body = block.tobytes()
        else:
            file.write(frame[:0].write_csv().encode())
            body = frame.write_csv(include_header=False, float_precision=6).encode()
        for _ in range(copies):
            file.write(body)
    os.sync()


def incremental(path: Path) -> IncrementalPCA:
    pca = IncrementalPCA(K)
    for batch in pq.ParquetFile(path).iter_batches(BATCH):
        pca.partial_fit(pl.DataFrame(batch).to_numpy())
    return pca


def compare(path: Path, data: np.ndarray, peers: dict[str, Callable[[], Any]], repeats: int, table: Table) -> None:
    contenders = {"pcakit": lambda: pcakit.fit(path, K)} | peers
    fitted = {name: run() for name, run in contenders.items()}
    seconds = interleaved(contenders, repeats)
    for name, model in fitted.items():
        if name == "pcakit":
            error = residual(data, model.components, model.explained_variance)
        else:
            error = residual(data, model.components_, model.explained_variance_)
        table.add(
            f"{path.stat().st_size / 1e6:.0f} MB {path.suffix[1:]}",
            name,
            f"{seconds[name]:.2f} s",
            f"{seconds[name] / seconds['pcakit']:.1f}×",
            f"{error:.0e}",
        )


def side_by_side(folder: Path, block: np.ndarray, repeats: int) -> None:
    figures = ["time", "over pcakit's", "residual"]
    table = Table("Files", ["file", "reader"], figures, peers=["polars", "pandas", "pyarrow"])
    csv, parquet = folder / "table.csv", folder / "table.parquet"
    write(csv, block, 1)
    peers = {
        "Polars + scikit-learn": lambda: PCA(K).fit(pl.read_csv(csv).to_numpy()),
        "pandas + scikit-learn": lambda: PCA(K).fit(pd.read_csv(csv)),
    }
    compare(csv, pl.read_csv(csv).to_numpy(), peers, repeats, table)
    write(parquet, block, 1)
    compare(parquet, block, {"IncrementalPCA": lambda: incremental(parquet)}, repeats, table)


def timed_command(*arguments: object) -> tuple[float, list[str]]:
    start = time.perf_counter()
    output = subprocess.run(list(map(str, arguments)), capture_output=True, text=True, check=True).stdout
    return time.perf_counter() - start, output.splitlines()


def bounded_memory(folder: Path, block: np.ndarray) -> None:
    figures = ["time", "s per GB", "peak resident MB", "passes", "error of λ₁"]
    table = Table("Files in bounded memory", ["file"], figures, peers=["polars", "pyarrow"])
    top = np.linalg.eigvalsh(np.cov(block, rowvar=False, ddof=0))[-1]
    for suffix, sizes in {"csv": (1, 10), "parquet": (1, 12), "npy": (1, 12)}.items():
        for copies in sizes:
            path = folder / f"large.{suffix}"
            write(path, block, copies)
            flags = ["-k", K, "--ddof", 0, "--memory", "300MB", "--json"]
            seconds, (printed, peak) = timed_command(sys.executable, "-c", WITH_PEAK, COMMAND, "fit", path, *flags)
            result = json.loads(printed)
            gigabytes = path.stat().st_size / 1e9
            table.add(
                f"{gigabytes:.1f} GB {suffix}",
                f"{seconds:.1f} s",
                f"{seconds / gigabytes:.1f}",
                f"{int(peak) * 1024 / 1e6:.0f}",
                result["accuracy"]["n_passes"],
                f"{abs(result['explained_variance'][0] / top - 1):.0e}",
            )
            path.unlink()


def start_up() -> None:
    wine = Path(__file__).parents[1] / "examples" / "wine.csv"
    table = Table("Starting the command", ["command"], ["time"])
    for arguments in (["--help"], ["fit", "--help"], ["fit", wine]):
        seconds = np.median([timed_command(COMMAND, *arguments)[0] for _ in range(7)])
        words = " ".join(Path(argument).name for argument in arguments)
        table.add(f"pcakit {words}", f"{seconds:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["peers", "memory", "start"], help="peers, memory, start")
    parser.add_argument("--folder", help="where to write the files, which take 6 GB")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    require_kernels()
    block = dense(530_000, COLUMNS, "f8").round(6)
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        if "peers" in arguments.parts:
            side_by_side(Path(folder), block, arguments.repeats)
        if "memory" in arguments.parts:
            bounded_memory(Path(folder), block)
    if "start" in arguments.parts:
        start_up()


if __name__ == "__main__":
    main()
