"""Cell Ranger's output: a folder of three text files, or a group in an `.h5`."""

import csv
import os
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from xopen import xopen

from pcakit._base import InputError, counted, listed
from pcakit._base.files import reporting_damage
from pcakit._findings import note
from pcakit._formats.arrays.matrix_market import read_matrix_market
from pcakit._formats.cells import hdf5
from pcakit._formats.cells.table import CellTable, only_layer
from pcakit._sources import MemoryTable

#: The type of the features that are genes.
_GENES = "gene expression"


class Output(NamedTuple):
    """What Cell Ranger writes of a sample."""

    matrix: MemoryTable  # cells by features
    features: list[tuple[str, str, str]]  # the id, the symbol and the type of each
    barcodes: list[str]


def matrix_groups(file: Any) -> list[str]:
    """The names of the groups of an HDF5 file that hold a matrix of Cell Ranger's."""
    return [key for key, node in file.items() if hasattr(node, "keys") and {"barcodes", "indptr"} <= set(node)]


def read_group(group: Any) -> Output:
    """Reads a group of an `.h5`. Before version 3, Cell Ranger wrote only genes, and no types."""

    def texts(key: str) -> list[str]:
        return [text.decode() for text in group[key][()]]

    if "features" in group:
        ids = texts("features/id")
        symbols = texts("features/name")
        types = texts("features/feature_type")
    else:
        ids = texts("genes")
        symbols = texts("gene_names")
        types = []
    barcodes = texts("barcodes")
    n_features, n_cells = group["shape"][()].tolist()
    # Compressed by column, genes by cells is the same arrays as cells by genes, compressed by row.
    matrix = hdf5.sparse_table(group, "csr", (n_cells, n_features))
    return Output(matrix, list(zip_longest(ids, symbols, types, fillvalue="")), barcodes)


def read_folder(folder: str) -> Output:
    """Reads the three files of a folder, also with a sample's name in front as GEO has them."""
    matrix_files = _files_ending_in(folder, "matrix.mtx")
    feature_files = _files_ending_in(folder, "features.tsv", "genes.tsv")
    barcode_files = _files_ending_in(folder, "barcodes.tsv")
    if len(matrix_files) != 1 or not feature_files or not barcode_files:
        raise InputError(
            f"{folder!r} must hold one matrix.mtx, one features.tsv and one barcodes.tsv, and has {len(matrix_files)}, "
            f"{len(feature_files)}, {len(barcode_files)} of them. Give each sample a folder with all three."
        )
    matrix = read_matrix_market(Path(matrix_files[0]), matrix_files[0], transposed=True)
    assert isinstance(matrix, MemoryTable)
    features = _read_features(feature_files[0])
    barcodes = [row[0] for row in _tab_separated(barcode_files[0])]
    return Output(matrix, features, barcodes)


def as_cell_table(output: Output, name: str, layer: str | None) -> CellTable:
    """The table of a sample's cells and genes, without its other features, such as antibodies."""
    matrix, features, barcodes = output
    if (matrix.n_rows, matrix.n_columns) != (len(barcodes), len(features)):
        raise InputError(
            f"The matrix of {name!r} has {matrix.n_columns:,} features by {matrix.n_rows:,} cells, and there are names "
            f"for {len(features):,} and {len(barcodes):,}. Its files must come from one run of Cell Ranger."
        )
    types = [feature_type.lower() for _, _, feature_type in features]
    if _GENES in types:
        gene_columns = np.flatnonzero([feature_type == _GENES for feature_type in types])
    else:
        gene_columns = np.arange(len(features))
    genes = [features[column] for column in gene_columns.tolist()]

    table = CellTable(partial(only_layer, matrix), layer, gene_columns)
    table.name_genes(
        symbols=[symbol for _, symbol, _ in genes],
        ids=[gene_id for gene_id, _, _ in genes],
        cells=pl.Series("barcode", barcodes),
        labels=[],
    )
    table.mark_counts(["X"])
    table.description = "Cell Ranger"
    n_others = len(features) - len(genes)
    if n_others:
        message = f"Left out {counted(n_others, 'feature')} of type {listed(sorted(set(types) - {_GENES}))}."
        table.notes = [*table.notes, note("other-features", message)]
    return table


def _files_ending_in(folder: str, *endings: str) -> list[str]:
    """The folder's visible files with any of these endings. One that is there both plain and as .gz counts once."""
    by_plain_name = {}
    for name in sorted(os.listdir(folder)):
        plain_name = name.removesuffix(".gz")
        if plain_name.endswith(endings) and not name.startswith("."):
            by_plain_name[plain_name] = os.path.join(folder, name)
    return list(by_plain_name.values())


def _read_features(path: str) -> list[tuple[str, str, str]]:
    """The id, the symbol and the type of each feature. The id stands in for an absent symbol, and "" for a type."""
    rows = _tab_separated(path)
    if rows and len(rows[0]) == 1 and _GENES in rows[0][0].lower():
        raise InputError(f"{path!r} is not separated by tabs. Use the file as Cell Ranger wrote it.")
    features = []
    for row in rows:
        symbol = row[1] if len(row) > 1 else row[0]
        feature_type = row[2] if len(row) > 2 else ""
        features.append((row[0], symbol, feature_type))
    return features


def _tab_separated(path: str) -> list[list[str]]:
    """The fields of each line that is not blank."""
    with reporting_damage(path, "text"), xopen(path, "rt", encoding="utf-8-sig", errors="replace", threads=0) as file:
        rows = csv.reader(file, delimiter="\t")
        return [[field.strip() for field in row] for row in rows if "".join(row).strip()]
