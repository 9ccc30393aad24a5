"""`make bench-domains`: genotypes and single cells from their own files, beside the usual ways to do it."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.decomposition import PCA

import pcakit
from benchmarks.files import COMMAND, WITH_PEAK, timed_command
from benchmarks.measure import interleaved, require_kernels, residual, with_peak_memory
from benchmarks.workloads import WORKLOADS, cells, genotypes, write_trio


def standardised(bed: str) -> np.ndarray:
    from bed_reader import open_bed

    with open_bed(bed) as file:
        calls = file.read(dtype="float32")
    mean = calls.mean(axis=0)  # the workload has no missing calls, so the slower nanmean is not needed
    calls -= mean
    calls /= np.sqrt(np.maximum(mean * (1 - mean / 2), 1e-30))
    return calls


def whole_command(path: object, *flags: object) -> str:
    seconds, (printed, peak) = timed_command(sys.executable, "-c", WITH_PEAK, COMMAND, "fit", path, "--json", *flags)
    accuracy = json.loads(printed)["accuracy"]
    return (
        f"| {Path(str(path)).stat().st_size / 1e6:,.0f} | {seconds:.1f} s | {int(peak) * 1024 / 1e6:,.0f} "
        f"| {accuracy['n_passes']} | {max(accuracy['residuals']):.0e} |"
    )


def on_genotypes(folder: Path, repeats: int) -> None:
    n, d = 5_000, 100_000
    bed = write_trio(folder / "cohort", genotypes(n, d))
    print("| k | passes | pcakit | bed-reader + scikit-learn | ratio | residual: pcakit / scikit-learn |")
    print("|--:|--:|--:|--:|--:|--:|")
    for k in (10, 20, 40):
        contenders = {"ours": lambda k=k: pcakit.fit(bed, k), "theirs": lambda k=k: PCA(k).fit(standardised(bed))}
        ours, theirs = (run() for run in contenders.values())
        seconds, z = interleaved(contenders, repeats), standardised(bed)
        print(
            f"| {k} | {ours.accuracy.n_passes} | {seconds['ours']:.2f} s | {seconds['theirs']:.2f} s "
            f"| **{seconds['theirs'] / seconds['ours']:.1f}×** "
            f"| {residual(z, ours.components, ours.explained_variance):.0e} "
            f"/ {residual(z, theirs.components_, theirs.explained_variance_):.0e} |",
            flush=True,
        )
        del z
    print("\n| samples × variants | file MB | time | peak resident MB | passes | reported residual |")
    print("|---|--:|--:|--:|--:|--:|")
    print(f"| {n:,} × {d:,} {whole_command(bed, '-k', 10)}", flush=True)
    # Every sample ten times. A variant's calls fill whole bytes, so its bytes repeat.
    calls = np.fromfile(bed, "u1")
    Path(bed).write_bytes(calls[:3].tobytes() + np.tile(calls[3:].reshape(d, -1), 10).tobytes())
    Path(bed).with_suffix(".fam").write_text("".join(f"0 id{i} 0 0 0 -9\n" for i in range(10 * n)))
    print(f"| {10 * n:,} × {d:,} {whole_command(bed, '-k', 10)}")


def on_cells(repeats: int) -> None:
    import anndata
    import scanpy

    print("\n| workload | annotate | scanpy.pp.pca | ratio | residual: pcakit / scanpy |\n|---|--:|--:|--:|--:|")
    for name in ("cells-2k", "cells-20k"):
        make, k = WORKLOADS[name]
        data = make()
        ours, theirs = anndata.AnnData(data), anndata.AnnData(data)
        contenders: dict[str, Any] = {
            "ours": lambda ours=ours, k=k: pcakit.annotate(ours, k),
            "theirs": lambda theirs=theirs, k=k: scanpy.pp.pca(theirs, k),
        }
        contenders["ours"]()
        seconds = interleaved(contenders, repeats)
        errors = (f"{residual(data, own.varm['PCs'].T, own.uns['pca']['variance']):.0e}" for own in (ours, theirs))
        print(
            f"| {name} | {seconds['ours']:.2f} s | {seconds['theirs']:.2f} s "
            f"| **{seconds['theirs'] / seconds['ours']:.1f}×** | {' / '.join(errors)} |",
            flush=True,
        )


def with_covariates(repeats: int) -> None:
    """Five numbers for each cell: its depth, its count of genes, and three that follow neither."""
    make, k = WORKLOADS["cells-2k"]
    data = make()
    unrelated = np.random.default_rng(0).normal(size=(data.shape[0], 3))
    covariates = np.column_stack([np.asarray(data.sum(axis=1)).ravel(), np.diff(data.indptr), unrelated])
    contenders = {"none": lambda: pcakit.fit(data, k), "five": lambda: pcakit.fit(data, k, regress_out=covariates)}
    seconds = interleaved(contenders, repeats)
    print("\n| covariates | fit | over none | passes | extra MB | reported residual |\n|---|--:|--:|--:|--:|--:|")
    for name, run in contenders.items():
        model, peak = with_peak_memory(run)
        print(
            f"| {name} | {seconds[name]:.2f} s | {seconds[name] / seconds['none']:.2f} | {model.accuracy.n_passes} "
            f"| {peak / 1e6:.0f} | {model.accuracy.residuals.max():.0e} |"
        )


def a_million_cells(folder: Path) -> None:
    import anndata

    anndata.AnnData(sp.vstack([cells(100_000, 2_000, 300)] * 10, format="csr")).write_h5ad(path := folder / "a.h5ad")
    print("\n| flags | file MB | time | peak resident MB | passes | reported residual |\n|---|--:|--:|--:|--:|--:|")
    scores = ["--scores", folder / "scores.parquet"]
    for label, flags in {
        "none": [],
        "--scores": scores,
        "--normalize --log1p": ["--normalize", 1e4, "--log1p"],
    }.items():
        print(f"| {label} {whole_command(path, '-k', 50, *flags)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["genotypes", "cells", "covariates", "million"]
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    require_kernels()
    with tempfile.TemporaryDirectory() as folder:
        if "genotypes" in arguments.parts:
            on_genotypes(Path(folder), arguments.repeats)
        if "cells" in arguments.parts:
            on_cells(arguments.repeats)
        if "covariates" in arguments.parts:
            with_covariates(arguments.repeats)
        if "million" in arguments.parts:
            a_million_cells(Path(folder))


if __name__ == "__main__":
    main()
