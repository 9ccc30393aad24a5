"""Each cell's `total_counts`, `n_genes` and `pct_mito`, as labels that are worked out when they are first read."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from pcakit._base import COLUMNS, ROWS, Array
from pcakit._base.memory import current_budget
from pcakit._sources import SliceableSource

MEASURES = TOTAL_COUNTS, N_GENES, PCT_MITO = "total_counts", "n_genes", "pct_mito"
#: MT-CO1 in people, mt-Co1 in mice and mt:CoI in flies, perhaps after a genome's name; and Arabidopsis's loci.
_MITOCHONDRIAL = re.compile(r"(?i)(\w+_)?mt[-:].+|ATMG\d{5}")
#: Columns of `var` that mark such genes, and that hold symbols where the names are ids.
_MARKS = "mt", "mito", "is_mito", "MT"
_SYMBOLS = "feature_name", "gene_symbols", "gene_symbol", "gene_name", "gene_names", "symbol", "Symbol"
_PEEKED_CELLS, _BLOCK_CELLS = 20_000, 1 << 21


def are_mitochondrial(symbols: Sequence[str]) -> Array:
    return np.array([bool(_MITOCHONDRIAL.fullmatch(symbol)) for symbol in symbols], bool)


def marked_mitochondrial(var: Any) -> Array | None:
    """By a column of AnnData's `var`, if one tells."""
    for name in _MARKS:
        if name in var and var[name].dtype.kind == "b":
            return np.asarray(var[name].fillna(False), bool)
    for name in _SYMBOLS:
        if name in var and (found := are_mitochondrial(list(map(str, var[name])))).any():
            return found
    return None


def holds_counts(matrix: Any) -> bool:
    """By the first stored values of a matrix in memory, in HDF5 or in Zarr. Estimated counts are mostly whole too."""
    matrix = getattr(matrix, "group", matrix)  # of a backed AnnData
    if hasattr(matrix, "nnz"):
        matrix = matrix.data if matrix.format in ("csr", "csc", "coo") else matrix.tocoo().data
    elif hasattr(matrix, "keys") and not hasattr(matrix, "dtype"):
        matrix = matrix.get("data")
    if getattr(getattr(matrix, "dtype", None), "kind", "O") not in "iuf" or hasattr(matrix, "dask"):
        return False
    if not matrix.shape or 0 in matrix.shape or hasattr(matrix, "__cuda_array_interface__"):
        return False
    values = np.asarray(matrix[: max(1, _PEEKED_CELLS // int(np.prod(matrix.shape[1:])))], float)
    positive = values[values > 0]
    n_whole = int(np.count_nonzero(positive == np.rint(positive)))
    return not (values < 0).any() and 2 * n_whole > len(positive)


def measured(source: SliceableSource, is_mitochondrial: Array) -> dict[str, pl.Series]:
    """In one pass over all the genes. A cell with no count has a `pct_mito` of 0."""
    sums, axis = np.zeros((3, source.n_rows)), source.axes[0]
    for loads in source.batches(axis, int(min(_BLOCK_CELLS, current_budget() / 64))):
        for block in (piece.on_host() for load in loads for piece in load().cellwise()):
            counts = np.nan_to_num(block.values.astype(float))
            of_mitochondria = counts * block.expand(is_mitochondrial[block.span(COLUMNS)], COLUMNS)
            sums[:, block.span(ROWS)] += [block.totals(cells, ROWS) for cells in (counts, counts > 0, of_mitochondria)]
    totals, n_genes, mitochondrial = sums
    columns = totals, n_genes.astype(np.int64), 100 * mitochondrial / np.where(totals > 0, totals, 1)
    return {name: pl.Series(name, column) for name, column in zip(MEASURES, columns, strict=True)}
