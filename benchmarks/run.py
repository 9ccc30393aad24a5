"""`make bench`: pcakit beside scikit-learn's default `PCA(k).fit`, as a Markdown table."""

import argparse
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn
from sklearn.decomposition import PCA

import pcakit
from benchmarks.measure import interleaved, require_kernels, residual, with_peak_memory
from benchmarks.workloads import WORKLOADS, pixels
from pcakit import _kernels
from pcakit._threads import default_threads

DEFAULT = [name for name in WORKLOADS if name != "genotypes"]
HEADER = """\
| workload | shape | k | solver | pcakit | scikit-learn | ratio | residual: pcakit / scikit-learn \
| extra MB: pcakit / scikit-learn | input MB |
|---|---|--:|---|--:|--:|--:|--:|--:|--:|"""


def input_bytes(data: Any) -> int:
    return data.data.nbytes + data.indices.nbytes + data.indptr.nbytes if sp.issparse(data) else data.nbytes


def compare(name: str, repeats: int) -> str:
    make, k = WORKLOADS[name]
    data = make()
    contenders = {"ours": lambda: pcakit.fit(data, k), "theirs": lambda: PCA(k).fit(data)}
    for run in contenders.values():  # imports and caches are paid for once
        run()
    seconds = interleaved(contenders, repeats)
    (ours, our_bytes), (theirs, their_bytes) = map(with_peak_memory, contenders.values())
    our_residual = residual(data, ours.components, ours.explained_variance)
    their_residual = residual(data, theirs.components_, theirs.explained_variance_)
    kind = f"{data.dtype} CSR" if sp.issparse(data) else data.dtype
    return (
        f"| {name} | {data.shape[0]:,} × {data.shape[1]:,} {kind} | {k} | {ours.accuracy.solver} "
        f"| {seconds['ours']:.3g} s | {seconds['theirs']:.3g} s | **{seconds['theirs'] / seconds['ours']:.1f}×** "
        f"| {our_residual:.0e} / {their_residual:.0e} | {our_bytes / 1e6:.0f} / {their_bytes / 1e6:.0f} "
        f"| {input_bytes(data) / 1e6:.0f} |"
    )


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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", default=[*DEFAULT, "huge"], help=", ".join([*WORKLOADS, "huge"]))
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - {*WORKLOADS, "huge"}:
        parser.error(f"unknown workloads: {sorted(unknown)}")
    require_kernels()
    print(f"{_kernels.name} kernels, {default_threads()} threads, scikit-learn {sklearn.__version__}\n\n{HEADER}")
    for name in arguments.workloads:
        print(f"\n{beyond_32_bits()}" if name == "huge" else compare(name, arguments.repeats), flush=True)


if __name__ == "__main__":
    main()
