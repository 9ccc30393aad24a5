"""`make bench-domains`: genotypes and single cells from their own files, beside the usual ways to do it."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

import pcakit
from benchmarks.files import COMMAND, WITH_PEAK, timed_command
from benchmarks.measure import interleaved, require_kernels, residual, with_peak_memory
from benchmarks.results import Table
from benchmarks.workloads import WORKLOADS, cached_bed

COMMAND_FIGURES = ["file MB", "time", "peak resident MB", "passes", "reported residual"]


def whole_command(path: str | Path, *flags: object) -> list[str]:
    """The `COMMAND_FIGURES` of `pcakit fit`."""
    seconds, (printed, peak) = timed_command(sys.executable, "-c", WITH_PEAK, COMMAND, "fit", path, "--json", *flags)
    accuracy = json.loads(printed)["accuracy"]
    return [
        f"{Path(path).stat().st_size / 1e6:,.0f}",
        f"{seconds:.1f} s",
        f"{int(peak) * 1024 / 1e6:,.0f}",
        str(accuracy["n_passes"]),
        f"{max(accuracy['residuals']):.0e}",
    ]


def on_genotypes(folder: Path) -> None:
    n, d = 5_000, 100_000
    bed = Path(cached_bed(n, d))
    table = Table("Genotypes", ["samples × variants"], COMMAND_FIGURES)
    table.add(f"{n:,} × {d:,}", *whole_command(bed, "-k", 10))
    # Every sample ten times. A variant's calls fill whole bytes, so its bytes repeat.
    calls = np.fromfile(bed, "u1")
    tenfold = folder / "tenfold.bed"
    tenfold.write_bytes(calls[:3].tobytes() + np.tile(calls[3:].reshape(d, -1), 10).tobytes())
    tenfold.with_suffix(".fam").write_text("".join(f"0 id{i} 0 0 0 -9\n" for i in range(10 * n)))
    shutil.copy(bed.with_suffix(".bim"), tenfold.with_suffix(".bim"))
    table.add(f"{10 * n:,} × {d:,}", *whole_command(tenfold, "-k", 10))


def on_cells(repeats: int) -> None:
    import anndata
    import scanpy

    figures = ["annotate", "scanpy.pp.pca", "ratio", "residual: pcakit / scanpy"]
    table = Table("Single cells", ["workload"], figures, peers=["scanpy"])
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
        errors = [residual(data, cells.varm["PCs"].T, cells.uns["pca"]["variance"]) for cells in (ours, theirs)]
        table.add(
            name,
            f"{seconds['ours']:.2f} s",
            f"{seconds['theirs']:.2f} s",
            f"**{seconds['theirs'] / seconds['ours']:.1f}×**",
            " / ".join(f"{error:.0e}" for error in errors),
        )


def with_covariates(repeats: int) -> None:
    """Five numbers for each cell: its depth, its count of genes, and three that follow neither."""
    make, k = WORKLOADS["cells-2k"]
    data = make()
    unrelated = np.random.default_rng(0).normal(size=(data.shape[0], 3))
    covariates = np.column_stack([np.asarray(data.sum(axis=1)).ravel(), np.diff(data.indptr), unrelated])
    contenders = {"none": lambda: pcakit.fit(data, k), "five": lambda: pcakit.fit(data, k, regress_out=covariates)}
    seconds = interleaved(contenders, repeats)
    table = Table("Covariates", ["covariates"], ["fit", "over none", "passes", "extra MB", "reported residual"])
    for name, run in contenders.items():
        model, peak = with_peak_memory(run)
        table.add(
            name,
            f"{seconds[name]:.2f} s",
            f"{seconds[name] / seconds['none']:.2f}",
            model.accuracy.n_passes,
            f"{peak / 1e6:.0f}",
            f"{model.accuracy.residuals.max():.0e}",
        )


def a_million_cells(folder: Path) -> None:
    import anndata

    path = folder / "cells.h5ad"
    anndata.AnnData(sp.vstack([WORKLOADS["cells-2k"].make()] * 10, format="csr")).write_h5ad(path)
    table = Table("A million cells", ["flags"], COMMAND_FIGURES)
    variants = {
        "none": [],
        "--scores": ["--scores", folder / "scores.parquet"],
        "--normalize --log1p": ["--normalize", 1e4, "--log1p"],
    }
    for label, flags in variants.items():
        table.add(label, *whole_command(path, "-k", 50, *flags))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["genotypes", "cells", "covariates", "million"]
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    require_kernels()
    with tempfile.TemporaryDirectory() as folder:
        if "genotypes" in arguments.parts:
            on_genotypes(Path(folder))
        if "cells" in arguments.parts:
            on_cells(arguments.repeats)
        if "covariates" in arguments.parts:
            with_covariates(arguments.repeats)
        if "million" in arguments.parts:
            a_million_cells(Path(folder))


if __name__ == "__main__":
    main()
