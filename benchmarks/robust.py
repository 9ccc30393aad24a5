"""`make bench-robust`: the angle to the true plane, of a plain fit, a robust one, and rrcov's PcaHubert."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy.linalg import subspace_angles

import pcakit
from benchmarks.measure import interleaved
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


def main() -> None:
    print("| bad rows | share | plain | robust | PcaHubert |\n|---|--:|--:|--:|--:|")
    for kind, share in [("clustered", 0), *((kind, share) for kind in CONTAMINATIONS for share in (0.05, 0.2))]:
        tables, planes, _ = zip(*(contaminated(400, 20, 2, kind, share, seed) for seed in range(_SEEDS)), strict=True)
        fits = [[pcakit.fit(own, 2, robust=robust).components.T for own in tables] for robust in (False, True)]
        worst = [max(map(np.max, map(subspace_angles, own, planes))) for own in (*fits, hubert(list(tables), 2))]
        print(
            f"| {kind if share else 'none'} | {share:.0%} | {' | '.join(f'{own:.1f}°' for own in np.degrees(worst))} |"
        )
    print("\n| data | plain | robust, over plain |\n|---|--:|--:|")
    shapes = [(400, 20), (600, 5000), (500_000, 100), (50_000, 768)]
    for data in [*(contaminated(*shape, 10, "clustered", 0.1)[0] for shape in shapes), cells(30_000, 2000, 300)]:
        seconds = interleaved({own: partial(pcakit.fit, data, 10, robust=own) for own in (False, True)}, 5)
        (n, d), plain = data.shape, seconds[False]
        print(f"| {n:,} × {d:,} | {plain:.2g} s | {seconds[True] / plain:.1f}× |")


if __name__ == "__main__":
    main()
