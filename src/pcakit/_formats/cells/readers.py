"""The readers of cells by genes: AnnData as an object or a file, loom, and Cell Ranger's folder and `.h5`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from pcakit._base import InputError, listed, needs_extra
from pcakit._base.files import Stamp, reporting_damage
from pcakit._base.silence import silenced
from pcakit._formats.cells import cell_ranger, hdf5, loom, quality
from pcakit._formats.cells.table import CellTable, LayerOpener, choose_layer, only_layer
from pcakit._formats.registry import cell_ranger_matrix
from pcakit._sources import MemoryTable, Table, as_table
from pcakit._sources.frame import FrameTable
from pcakit._sources.stream import StoredTable

#: Stands for an X that is not read, since a layer was asked for.
_UNREAD = object()


def from_anndata(adata: Any, layer: str | None = None, with_labels: bool = True) -> Table:
    """An AnnData object as a table, whose matrix may be in memory or backed by a file."""

    def open_layer(layer: str | None) -> MemoryTable:
        matrix = choose_layer(layer, {**adata.layers, "X": adata.X if layer in (None, "X") else _UNREAD})
        if hasattr(matrix, "group"):  # backed and sparse
            return _stored_matrix(matrix.group)
        if type(matrix).__module__.startswith("h5py"):  # backed and dense
            return _stored_matrix(matrix)
        table = as_table(matrix)
        if not isinstance(table, MemoryTable):
            raise InputError("The AnnData object's matrix is lazy. Pass that matrix itself, or load it first.")
        return table

    table = _annotated_table(open_layer, layer, adata.obs, adata.var, with_labels=with_labels)
    if with_labels:
        table.mark_counts(_layers_of_counts({**adata.layers, "X": adata.X}))
    table.description = "AnnData"
    return table


def read_hdf5(path: Path, name: str, layer: str | None = None, sheet: str | int | None = None) -> Table:
    """Reads AnnData, loom, Cell Ranger's matrix or a plain one, whichever the file holds."""
    with hdf5.opened(str(path), name) as file:
        is_netcdf = "_NCProperties" in file.attrs
    if is_netcdf:  # under another name
        from pcakit._formats.grids.netcdf import read_netcdf

        return only_layer(read_netcdf(path, name, sheet), layer)
    with hdf5.opened(str(path), name) as file:
        if sheet is not None:
            return only_layer(hdf5.plain_table(file, name, sheet), layer)
        if "obs" in file and "var" in file:
            return _read_h5ad(file, str(path), name, layer)
        if loom.is_loom(file):
            return _read_loom(file, str(path), name, layer)
        groups = cell_ranger.matrix_groups(file)
        if len(groups) > 1:
            raise InputError(f"{name!r} holds a matrix for each of {listed(groups)}. Save one of them as .h5ad.")
        if not groups:
            return only_layer(hdf5.plain_table(file, name, sheet), layer)
        output = cell_ranger.read_group(file[groups[0]])
    return cell_ranger.as_cell_table(output, name, layer)


def read_zarr(path: Path, name: str, layer: str | None = None) -> Table:
    """Reads AnnData from a Zarr store."""
    try:
        import zarr
        from anndata.io import read_elem
    except ImportError:
        raise needs_extra(repr(name), "bio") from None

    def open_layer(layer: str | None) -> MemoryTable:
        with reporting_damage(name, "AnnData Zarr"):
            return _stored_matrix(choose_layer(layer, _zarr_matrices(store)))

    with reporting_damage(name, "AnnData Zarr"), silenced():
        store: Any = zarr.open(str(path), mode="r")
        table = _annotated_table(open_layer, layer, read_elem(store["obs"]), read_elem(store["var"]))
        table.mark_counts(_layers_of_counts(_zarr_matrices(store)))
    table.description = _describe("AnnData in Zarr", layer)
    return table


def read_cell_ranger(path: Path, name: str) -> Table:
    """Reads the matrix in a folder of Cell Ranger's, or in one of the usual places below it."""
    is_as_named = path.absolute() == Path(name).absolute()
    location = cell_ranger_matrix(name if is_as_named else str(path))
    if not location:
        location = name
    if os.path.isfile(location):
        return read_hdf5(Path(location), location)
    return cell_ranger.as_cell_table(cell_ranger.read_folder(location), location, layer=None)


def _read_h5ad(file: Any, path: str, name: str, layer: str | None) -> Table:
    try:
        from anndata.io import read_elem
    except ImportError:
        raise needs_extra(repr(name), "bio") from None
    stamp = Stamp(path, name)
    absolute_path = os.path.abspath(path)

    def open_layer(layer: str | None) -> MemoryTable:
        with stamp.unchanged(), hdf5.opened(absolute_path, name) as reopened:
            return _stored_matrix(choose_layer(layer, _h5ad_matrices(reopened)))

    if hasattr(file["obs"], "dtype"):
        raise InputError(f"{name!r} is from anndata before 0.7. Open it with anndata.read_h5ad, and write it again.")
    with silenced():  # about older layouts, which it still reads
        table = _annotated_table(open_layer, layer, read_elem(file["obs"]), read_elem(file["var"]))
    table.mark_counts(_layers_of_counts(_h5ad_matrices(file)))
    table.description = _describe("AnnData", layer)
    return table


def _read_loom(file: Any, path: str, name: str, layer: str | None) -> Table:
    stamp = Stamp(path, name)
    absolute_path = os.path.abspath(path)

    def open_layer(layer: str | None) -> MemoryTable:
        with stamp.unchanged(), hdf5.opened(absolute_path, name, "loom") as reopened:
            return StoredTable(hdf5.turned(choose_layer(layer, loom.matrices(reopened))))

    obs, var = loom.annotations(file)
    table = _annotated_table(open_layer, layer, obs, var)
    table.mark_counts(_layers_of_counts(loom.matrices(file)))
    table.description = _describe("loom", layer)
    return table


def _h5ad_matrices(file: Any) -> dict[str, Any]:
    return {**file.get("layers", {}), "X": file.get("X")}


def _zarr_matrices(store: Any) -> dict[str, Any]:
    layers = {layer: store["layers"][layer] for layer in store.get("layers") or ()}
    return {**layers, "X": store.get("X")}


def _describe(format_name: str, layer: str | None) -> str:
    return format_name if layer is None else f"{format_name}, layer {layer}"


def _annotated_table(
    open_layer: LayerOpener, layer: str | None, obs: Any, var: Any, with_labels: bool = True
) -> CellTable:
    """A table whose cells and genes are those of AnnData's frames `obs` and `var`."""
    cells = pl.from_pandas(obs.index.astype(str).to_series()).alias(str(obs.index.name or "cell"))
    labels = _labels(obs) if with_labels and obs.shape[1] else []
    table = CellTable(open_layer, layer)
    table.name_genes(symbols=list(map(str, var.index)), ids=_gene_ids(var), cells=cells, labels=labels)
    if "highly_variable" in var and var["highly_variable"].dtype.kind == "b":
        n_marked = int(var["highly_variable"].sum())
        table.amend_field(n_marked=n_marked % len(var))  # to mark all the genes is to mark none
    table.is_mitochondrial = quality.marked_mitochondrial(var)
    table.categories = [len(var) + label for label, dtype in enumerate(obs.dtypes) if dtype.name == "category"]
    return table


def _gene_ids(var: Any) -> list[str]:
    for name in "gene_ids", "gene_id":
        if name in var:
            return list(map(str, var[name]))
    return []


def _labels(obs: Any) -> list[pl.Series]:
    frame = FrameTable.wrap(obs)
    return [frame.label(column, slice(None)) for column in range(frame.n_columns)]


def _layers_of_counts(matrices: Mapping[str, Any]) -> list[str]:
    return [name for name, matrix in matrices.items() if quality.holds_counts(matrix)]


def _stored_matrix(element: Any) -> MemoryTable:
    """The matrix in a dataset or a group of an open `.h5ad`, or of a Zarr store."""
    if hasattr(element, "dtype"):
        return hdf5.dense_table(element)
    encoding = element.attrs.get("encoding-type", element.attrs.get("h5sparse_format"))
    n_rows, n_columns = element.attrs.get("shape", element.attrs.get("h5sparse_shape"))
    if isinstance(encoding, bytes):
        encoding = encoding.decode()
    layout = encoding[:3]  # "csr" of "csr_matrix"
    return hdf5.sparse_table(element, layout, (int(n_rows), int(n_columns)))
