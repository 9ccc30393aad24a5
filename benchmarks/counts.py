"""`make bench-counts`: from raw single-cell counts to scores, beside scanpy's and CREST's pipelines."""

import argparse
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anndata
import numpy as np
import scipy.sparse as sp

import pcakit
from benchmarks.domains import COMMAND_FIGURES, whole_command
from benchmarks.measure import interleaved, require_kernels, residual, with_peak_memory
from benchmarks.results import MISSING, Table
from benchmarks.workloads import cells

K, TOP, COVARIATES = 50, 2000, ["depth", "other"]
#: The genes chosen, the components, and their variances.
Answer = tuple[np.ndarray, np.ndarray, np.ndarray]


def raw_counts(n: int, d: int = 20_000) -> anndata.AnnData:
    counts = cells(n, d, 2_000)
    counts.data = np.expm1(counts.data).round()
    data = anndata.AnnData(counts)
    data.obs["depth"], data.obs["other"] = np.ravel(counts.sum(axis=1)), np.random.default_rng(0).random(n)
    return data


def with_pcakit(data: anndata.AnnData, **options: Any) -> Answer:
    model = pcakit.annotate(data, K, **options)
    return np.array(model.feature_names, int), model.components, model.explained_variance


def prepared_by_scanpy(data: anndata.AnnData, flavor: str, covariates: list[str]) -> anndata.AnnData:
    import scanpy as sc

    data = anndata.AnnData(data.X.copy(), data.obs)  # scanpy works in place
    if flavor == "seurat_v3":
        sc.pp.highly_variable_genes(data, flavor=flavor, n_top_genes=TOP)
    sc.pp.normalize_total(data, target_sum=1e4)
    sc.pp.log1p(data)
    if flavor == "seurat":
        sc.pp.highly_variable_genes(data, flavor=flavor, n_top_genes=TOP)
    data = data[:, data.var["highly_variable"]].copy()
    if covariates:
        sc.pp.regress_out(data, covariates)
    sc.pp.scale(data, max_value=10)
    return data


def with_scanpy(data: anndata.AnnData, flavor: str, covariates: list[str]) -> Answer:
    import scanpy as sc

    data = prepared_by_scanpy(data, flavor, covariates)
    sc.pp.pca(data, K)
    return np.array(data.var_names, int), data.varm["PCs"].T, data.uns["pca"]["variance"]


def with_crest(data: anndata.AnnData, flavor: str) -> Answer:
    import crest

    frame = crest.pp.log1p(crest.pp.normalize_total(crest.BioFrame.from_scipy(data.X), 1e4))
    frame = crest.tl.pca(crest.pp.scale(crest.pp.highly_variable_genes(frame, TOP, flavor), 10), K)
    genes, components = np.flatnonzero(frame.var["highly_variable"]), frame.varm["PCs"].T
    return genes, components[:, genes] if components.shape[1] > TOP else components, frame.uns["pca"]["variance"]


def pipelines(repeats: int) -> None:
    data = raw_counts(40_000)
    figures = ["time", "scanpy's over this", "extra MB", "scanpy's genes", "residual"]
    table = Table("From raw counts", ["pipeline", "by"], figures, peers=["scanpy", "crest-sc"])
    routes = {
        "preset": ("seurat_v3", [], {}),
        "with 2 covariates": ("seurat_v3", COVARIATES, {"regress_out": COVARIATES}),
        "by dispersion": ("seurat", [], {"rank_by": "dispersion"}),
    }
    for name, (flavor, covariates, options) in routes.items():
        runs: dict[str, Callable[[], Answer]] = {
            "pcakit": lambda options=options: with_pcakit(data, preset="single-cell", **options),
            "scanpy": lambda flavor=flavor, covariates=covariates: with_scanpy(data, flavor, covariates),
        }
        if not covariates:
            runs["CREST"] = lambda flavor=flavor: with_crest(data, flavor)
        seconds = interleaved(runs, repeats)
        reference = prepared_by_scanpy(data, flavor, covariates)
        wanted = np.array(reference.var_names, int)
        scaled = reference.X.astype(np.float32)
        for peer, run in runs.items():
            (genes, components, variances), peak = with_peak_memory(run)
            error = f"{residual(scaled, components, variances):.0e}" if np.array_equal(genes, wanted) else MISSING
            table.add(
                name,
                peer,
                f"{seconds[peer]:.2f} s",
                f"{seconds['scanpy'] / seconds[peer]:.1f}×",
                f"{peak / 1e6:,.0f}",
                f"{np.isin(wanted, genes).mean():.1%}",
                error,
            )


def from_disk(folder: Path, sizes: list[int]) -> None:
    """The same 50,000 cells, over and over."""
    import h5py

    counts, path = sp.csr_matrix(raw_counts(50_000).X), folder / "cells.h5ad"
    counts.indptr = counts.indptr.astype(np.int64)
    table = Table("Raw counts from a file", ["cells"], COMMAND_FIGURES, merge=True)
    for n in sizes:
        anndata.AnnData(shape=(n, counts.shape[1])).write_h5ad(path)
        with h5py.File(path, "a") as file:
            matrix, times = file.create_group("X"), n // counts.shape[0]
            matrix.attrs.update({"encoding-type": "csr_matrix", "shape": (n, counts.shape[1])})
            matrix["indptr"] = np.r_[0, np.cumsum(np.tile(np.diff(counts.indptr), times), dtype=np.int64)]
            for name, values in {"data": counts.data, "indices": counts.indices.astype(np.int32)}.items():
                stored = matrix.create_dataset(name, times * counts.nnz, values.dtype)
                for first in range(0, len(stored), counts.nnz):
                    stored[first : first + counts.nnz] = values
        flags = "--preset", "single-cell", "--scores", folder / "scores.parquet"
        table.add(f"{n:,}", *whole_command(path, "-k", K, *flags))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["pipelines", "disk"], help="pipelines, disk")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--cells", type=int, nargs="+", default=[250_000, 1_000_000], help="multiples of 50,000")
    arguments = parser.parse_args()
    require_kernels()
    warnings.simplefilter("ignore")
    if "pipelines" in arguments.parts:
        pipelines(arguments.repeats)
    if "disk" in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            from_disk(Path(folder), arguments.cells)


if __name__ == "__main__":
    main()
