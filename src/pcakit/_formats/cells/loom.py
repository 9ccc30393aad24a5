"""Loom files: an HDF5 matrix of genes by cells, with the attributes of its rows and of its columns."""

import html
from collections.abc import Sequence
from typing import Any

import pandas as pd

#: The attributes that may hold the names, as loompy, anndata, Seurat and Bioconductor write them.
_GENE_NAMES = "Gene", "var_names", "gene_names", "gene_name", "Name", "rownames", "Accession"
_CELL_NAMES = "CellID", "obs_names", "cell_names", "cell_id", "Barcode", "colnames"


def is_loom(file: Any) -> bool:
    return {"matrix", "row_attrs", "col_attrs"} <= set(file) and hasattr(file["matrix"], "shape")


def matrices(file: Any) -> dict[str, Any]:
    """The file's layers by their names, with its main matrix as X."""
    return {**file.get("layers", {}), "X": file["matrix"]}


def _values(dataset: Any) -> Any:
    """An attribute's texts, or its numbers in the machine's byte order."""
    if dataset.dtype.kind in "SO":  # version 2 writes what is not ASCII as XML entities
        return [html.unescape(text) for text in dataset.asstr("utf-8", "replace")[()]]
    return dataset[()].astype(dataset.dtype.newbyteorder("="))


def _annotation(group: Any, length: int, name_keys: Sequence[str]) -> pd.DataFrame:
    """A group's attributes as a frame, indexed by the first of `name_keys` among them.

    Attributes of several columns, such as embeddings, are left out.
    """
    vectors = {key: node for key, node in group.items() if getattr(node, "ndim", 0) == 1 and not node.dtype.names}
    frame = pd.DataFrame({key: _values(node) for key, node in vectors.items()}, index=pd.RangeIndex(1, length + 1))
    for key in name_keys:
        if key in frame:
            return frame.set_index(key)
    return frame


def annotations(file: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The attributes of the cells and of the genes, as AnnData's `obs` and `var`."""
    n_genes, n_cells = file["matrix"].shape
    genes = _annotation(file["row_attrs"], n_genes, _GENE_NAMES).rename(columns={"Accession": "gene_ids"})
    cells = _annotation(file["col_attrs"], n_cells, _CELL_NAMES)
    return cells, genes
