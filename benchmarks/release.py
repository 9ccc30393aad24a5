"""`make bench-release`: this checkout beside an earlier commit, in two processes that take turns."""

import argparse
import os
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import numpy as np

import pcakit
from benchmarks.workloads import WORKLOADS

ROOT = Path(__file__).parents[1]
JOBS = ("fit", "fit_transform")


def serve(name: str) -> None:
    """Times the job that each line of the input names."""
    make, k = WORKLOADS[name]
    data = make()

    def fit_transform() -> object:
        if isinstance(data, str):  # the estimator takes no file
            return pcakit.fit(data, k).transform(data)
        return pcakit.PCA(k).fit_transform(data)

    jobs = {"fit": lambda: pcakit.fit(data, k), "fit_transform": fit_transform}
    for line in sys.stdin:
        start, calls = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < 0.05:
            jobs[line.strip()]()
            calls += 1
        print(elapsed / calls, flush=True)


def installed(commit: str) -> Path:
    target = ROOT / "build" / f"release-{commit}"
    if not target.exists():
        source = f"git+{ROOT.as_uri()}@{commit}"
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "-t", target, source], check=True)
    return target


def compared(name: str, release: Path, repeats: int) -> np.ndarray:
    """Seconds, by repeat, job and version."""
    # -S keeps the editable install's import hook away from the release.
    path = {"PYTHONPATH": os.pathsep.join([str(release), sysconfig.get_path("purelib")])}
    command = ["-m", "benchmarks.release", "--serve", name]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        subprocess.Popen([sys.executable, "-S", *command], env=os.environ | path, **pipes) as old,
        subprocess.Popen([sys.executable, *command], **pipes) as new,
    ):
        seconds = np.zeros((1 + repeats, len(JOBS), 2))
        for repeat, job, turn in np.ndindex(seconds.shape):
            version = (turn + repeat) % 2
            time.sleep(0.2)  # BLAS's threads spin for a while after a call
            print(JOBS[job], file=(old, new)[version].stdin, flush=True)
            seconds[repeat, job, version] = float((old, new)[version].stdout.readline())
    return seconds[1:]  # the first round pays for imports


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[name for name in WORKLOADS if name != "fashion-mnist"])
    parser.add_argument("--commit", default="1a94ab1")
    parser.add_argument("--repeats", type=int, default=11)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.serve:
        return serve(arguments.serve)
    release = installed(arguments.commit)
    # Imported here, since the earlier commit's process runs this file too, and may lack what that module needs.
    from benchmarks.results import Table

    figures = [f"fit, {arguments.commit}", "now over then", "with scores"]
    table = Table("Beside an earlier commit", ["workload"], figures, merge=True, order=list(WORKLOADS))
    for name in arguments.workloads:
        seconds = compared(name, release, arguments.repeats)
        fit, with_scores = np.median(seconds[..., 1] / seconds[..., 0], axis=0)
        table.add(name, f"{np.median(seconds[:, 0, 0]):.3g} s", f"{fit:.2f}", f"{with_scores:.2f}")
    return None


if __name__ == "__main__":
    main()
