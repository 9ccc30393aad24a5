"""`make bench-robust`: the angle to the true plane, of a plain fit, a robust one, and rrcov's PcaHubert."""

import itertools
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg import subspace_angles

import pcakit
from benchmarks.measure import interleaved
from benchmarks.results import Table
from benchmarks.workloads import CONTAMINATIONS, cells, contaminated

_SEEDS = 10
_HUBERT = """given <- commandArgs(TRUE); k <- as.integer(given[1]); for (file in given[-1]) {
found <- rrcov::PcaHubert(read.csv(file, FALSE), k); write(t(found@loadings), file, k, sep = ",") }"""


def hubert(tables: list[np.ndarray], k: int) -> list[np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{at}.csv") for at in range(len(tables))]
        for file, table in zip(files, tables, strict=True):
            np.savetxt(file, table, delimiter=",")
        subprocess.run(["Rscript", "-e", _HUBERT, str(k), *files], check=True)
        return [np.loadtxt(file, delimiter=",") for file in files]


def angles() -> None:
    table = Table("Robust fits", ["bad rows", "share"], ["plain", "robust", "PcaHubert"])
    for kind, share in [("clustered", 0), *itertools.product(CONTAMINATIONS, (0.05, 0.2))]:
        samples = [contaminated(400, 20, 2, kind, share, seed) for seed in range(_SEEDS)]
        tables = [data for data, _, _ in samples]
        planes = [plane for _, plane, _ in samples]
        plain = [pcakit.fit(data, 2).components.T for data in tables]
        robust = [pcakit.fit(data, 2, robust=True).components.T for data in tables]
        degrees = []
        for fits in (plain, robust, hubert(tables, 2)):
            worst = max(subspace_angles(fit, plane).max() for fit, plane in zip(fits, planes, strict=True))
            degrees.append(f"{np.degrees(worst):.1f}°")
        table.add(kind if share else "none", f"{share:.0%}", *degrees)


def costs() -> None:
    table = Table("The cost of a robust fit", ["data"], ["plain", "robust, over plain"])
    shapes = [(400, 20), (600, 5000), (500_000, 100), (50_000, 768)]
    tables = [contaminated(n, d, 10, "clustered", 0.1)[0] for n, d in shapes]
    for data in [*tables, cells(30_000, 2000, 300)]:
        runs = {"plain": partial(pcakit.fit, data, 10), "robust": partial(pcakit.fit, data, 10, robust=True)}
        seconds = interleaved(runs, 5)
        n, d = data.shape
        table.add(f"{n:,} × {d:,}", f"{seconds['plain']:.2g} s", f"{seconds['robust'] / seconds['plain']:.1f}×")


def main() -> None:
    angles()
    costs()


if __name__ == "__main__":
    main()
