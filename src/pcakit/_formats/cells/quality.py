"""Each cell's `total_counts`, `n_genes` and `pct_mito`, as labels that are worked out when they are first read."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from pcakit._base import COLUMNS, ROWS, Array
from pcakit._base.memory import current_budget
from pcakit._blocks import CellBlock
from pcakit._sources import SliceableSource

TOTAL_COUNTS = "total_counts"
N_GENES = "n_genes"
PCT_MITO = "pct_mito"
MEASURES = TOTAL_COUNTS, N_GENES, PCT_MITO

#: MT-CO1 in people, mt-Co1 in mice and mt:CoI in flies, perhaps after a genome's name; and Arabidopsis's loci.
_MITOCHONDRIAL = re.compile(r"(?i)(\w+_)?mt[-:].+|ATMG\d{5}")
#: Columns of `var` that mark such genes, and that hold symbols where the names are ids.
_MARKS = "mt", "mito", "is_mito", "MT"
_SYMBOLS = "feature_name", "gene_symbols", "gene_symbol", "gene_name", "gene_names", "symbol", "Symbol"
#: How many of a matrix's values show whether it holds counts.
_PEEKED_VALUES = 20_000
#: The most values that are measured at a time, and the bytes of the budget that each takes.
_BLOCK_VALUES = 1 << 21
_BYTES_PER_VALUE = 64


def are_mitochondrial(symbols: Sequence[str]) -> Array:
    return np.array([bool(_MITOCHONDRIAL.fullmatch(symbol)) for symbol in symbols], bool)


def marked_mitochondrial(var: Any) -> Array | None:
    """Which genes are mitochondrial, if a column of AnnData's `var` tells."""
    for name in _MARKS:
        if name in var and var[name].dtype.kind == "b":
            return np.asarray(var[name].fillna(False), bool)
    for name in _SYMBOLS:
        if name in var:
            is_mitochondrial = are_mitochondrial(list(map(str, var[name])))
            if is_mitochondrial.any():
                return is_mitochondrial
    return None


def holds_counts(matrix: Any) -> bool:
    """Whether the first stored values of a matrix in memory, in HDF5 or in Zarr look like raw counts."""
    stored = _stored_values(matrix)
    if not _can_peek(stored):
        return False
    row_length = int(np.prod(stored.shape[1:]))
    values = np.asarray(stored[: max(1, _PEEKED_VALUES // row_length)], float)
    positive = values[values > 0]
    n_whole = int(np.count_nonzero(positive == np.rint(positive)))
    return not (values < 0).any() and 2 * n_whole > len(positive)  # estimated counts are mostly whole too


def _stored_values(matrix: Any) -> Any:
    """The entries of a sparse matrix, or any other matrix itself."""
    matrix = getattr(matrix, "group", matrix)  # of a backed AnnData
    if hasattr(matrix, "nnz"):
        return matrix.data if matrix.format in ("csr", "csc", "coo") else matrix.tocoo().data
    if hasattr(matrix, "keys") and not hasattr(matrix, "dtype"):
        return matrix.get("data")
    return matrix


def _can_peek(values: Any) -> bool:
    """Whether these are some real numbers that can be read without Dask or a GPU."""
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "kind", "O") not in "iuf" or hasattr(values, "dask"):
        return False
    is_empty = not values.shape or 0 in values.shape
    return not is_empty and not hasattr(values, "__cuda_array_interface__")


def measured(source: SliceableSource, is_mitochondrial: Array) -> dict[str, pl.Series]:
    """All the measures by their names, from one pass over all the genes. A cell with no count has a `pct_mito` of 0."""
    totals = np.zeros(source.n_rows)
    n_genes = np.zeros(source.n_rows)
    mitochondrial_totals = np.zeros(source.n_rows)
    for block in _blocks_on_host(source):
        rows = block.span(ROWS)
        counts = np.nan_to_num(block.values.astype(float))
        in_mitochondria = block.expand(is_mitochondrial[block.span(COLUMNS)], COLUMNS)
        totals[rows] += block.totals(counts, ROWS)
        n_genes[rows] += block.totals(counts > 0, ROWS)
        mitochondrial_totals[rows] += block.totals(counts * in_mitochondria, ROWS)
    return {
        TOTAL_COUNTS: pl.Series(TOTAL_COUNTS, totals),
        N_GENES: pl.Series(N_GENES, n_genes.astype(np.int64)),
        PCT_MITO: pl.Series(PCT_MITO, 100 * mitochondrial_totals / np.where(totals > 0, totals, 1)),
    }


def _blocks_on_host(source: SliceableSource) -> Iterator[CellBlock]:
    max_values = int(min(_BLOCK_VALUES, current_budget() / _BYTES_PER_VALUE))
    for loads in source.batches(source.axes[0], max_values):
        for load in loads:
            for piece in load().cellwise():
                yield piece.on_host()
