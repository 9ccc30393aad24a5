"""AnnData, as a file or an object, loom, and Cell Ranger's folder and `.h5`: cells by genes, with names and labels."""

import csv
import os
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import zip_longest
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
from xopen import xopen

from pcakit._base import DEFAULT_MEMORY, Array, Floats, InputError, Positions, counted, listed, needs_extra, option_name
from pcakit._base.files import Stamp, damage
from pcakit._base.silence import silenced
from pcakit._findings import note
from pcakit._formats.arrays.matrix_market import read_matrix_market
from pcakit._formats.cells import hdf5, loom, quality
from pcakit._formats.registry import matrix_folder
from pcakit._sources import Field, MemoryTable, Origin, SliceableSource, Table, Traits, as_table, distinct, nearest
from pcakit._sources.annotated import AnnotatedTable
from pcakit._sources.frame import FrameTable
from pcakit._sources.stream import StoredTable

_GENES, SAMPLE = "gene expression", "sample"
_USUAL_NAME = re.compile(r"outs|count|(sample_)?(filtered|raw)_(feature|gene)_bc_matri(x|ces)(\.h5)?")
_ENDING = re.compile(r"(?i)(_(filtered|raw)_feature_bc_matrix)?(\.(h5ad|h5|zarr|loom))?$")
_CELLS = Field(
    name="cells",
    is_free_form=False,
    row_names="the cells' names",
    holds_cell_counts=True,
    remedy_for_absent="Give the matrix from before genes were filtered out, if you have it.",
)


class MeasuredTable(AnnotatedTable):
    """Cells. After the labels that they came with are the measures of quality that those lack."""

    origin = Origin(field=_CELLS)
    measures: Sequence[str] = ()

    def amend_field(self, **changes: Any) -> None:
        self.amend_origin(field=replace(self.origin.field, **changes))

    def offer(self, measures: Sequence[str]) -> None:
        stored = self.names[: self._n_variables + len(self._labels)]
        self.measures = [name for name in measures if name not in stored]
        self.names = [*stored, *self.measures]
        self.n_columns = len(self.names)

    @abstractmethod
    def measure(self, name: str) -> pl.Series: ...

    def label(self, column: int, rows: slice) -> pl.Series:
        if column < self.n_columns - len(self.measures):
            return super().label(column, rows)
        return self.measure(self.name(column))[rows]


class CellTable(MeasuredTable):
    """The matrix is opened when it is first needed, by which time a model may have asked for its own layer."""

    #: Where something other than their names tells.
    is_mitochondrial: Array | None = None
    _symbols: Sequence[str] = ()

    def __init__(self, matrix: Callable[[str | None], MemoryTable], layer: str | None, genes: Positions | None) -> None:
        self._open, self._layer, self._genes = matrix, layer, genes
        self._layers_of_counts: Collection[str] = ()

    def with_counts_in(self, layers: Collection[str], measures: Sequence[str] = quality.MEASURES) -> Self:
        """Only raw counts have measures of quality."""
        self._layers_of_counts = layers
        self.offer(measures if (self._layer or "X") in layers else ())
        return self

    @cached_property
    def _measured(self) -> dict[str, pl.Series]:
        marked = self.is_mitochondrial
        is_mitochondrial = quality.are_mitochondrial(self._symbols) if marked is None else marked
        return quality.measured(self.select(self.numeric(), None), is_mitochondrial)

    def measure(self, name: str) -> pl.Series:
        return self._measured[name]

    @cached_property
    def _matrix(self) -> MemoryTable:
        matrix = self._open(self._layer)
        if matrix.n_rows != self.n_rows or (self._genes is None and matrix.n_columns != len(self.numeric())):
            raise InputError(
                f"The matrix is {matrix.n_rows:,} × {matrix.n_columns:,}, and there are names for "
                f"{counted(self.n_rows, 'cell')} and {counted(len(self.numeric()), 'gene')}. Save the data again."
            )
        return matrix

    def name_genes(
        self, symbols: Sequence[str], ids: Sequence[str], cells: pl.Series, labels: Sequence[pl.Series]
    ) -> None:
        self.annotate(_made_unique(symbols), cells, labels)
        self._symbols = symbols
        self.amend_field(aliases=partial(_earlier_names, symbols, ids))
        if repeats := [name for name, symbol in zip(self.names, symbols, strict=False) if name != symbol]:
            self.notes = [
                *self.notes,
                note("repeated-names", f"Repeated names of genes were numbered, as scanpy does: {listed(repeats, 3)}."),
            ]

    def _own(self, columns: Positions) -> Positions:
        return columns if self._genes is None else self._genes[columns]

    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        return self._matrix.select(self._own(columns), weights)

    def for_fit(self, columns: Positions, weights: Floats | None, memory: float = DEFAULT_MEMORY) -> SliceableSource:
        return self._matrix.for_fit(self._own(columns), weights, memory)

    def traits(self, columns: Positions) -> Traits:
        traits: Traits = {} if self._layer is None else {"layer": self._layer}
        return traits | {"measures": list(self.measures)} if self.measures else traits

    def like(self, traits: Traits, names: Sequence[str] | None) -> Table:
        """A label that the training cells came with may be in other units, so it is not worked out for these."""
        table, notes = self.copied(), self.notes
        if self._layer is None and "layer" in traits:
            vars(table).pop("_matrix", None)
            vars(table).pop("_measured", None)
            table._layer = traits["layer"]
        if traits.get("samples") and self.origin.files and SAMPLE not in self.names[len(self.numeric()) :]:
            sample = pl.repeat(sample_names(self.origin.files[:1])[0], self.n_rows, eager=True).alias(SAMPLE)
            table.annotate(self.names[: len(self.numeric())], self.index, [*self._labels, sample])
            table.notes = notes
        return table.with_counts_in(self._layers_of_counts, traits.get("measures", ()))


def sample_names(files: Sequence[str]) -> list[str]:
    """The last part of each path that is not one of Cell Ranger's own, or the last few where that is the same."""
    parts = [[own for own in Path(file).absolute().parts if not _USUAL_NAME.fullmatch(own)] for file in files]
    for count in range(1, max(map(len, parts)) + 1):
        names = [_ENDING.sub("", "/".join(own[-count:])) for own in parts]
        if len(set(names)) == len(names):
            return names
    return list(files)


def _earlier_names(symbols: Sequence[str], ids: Sequence[str]) -> dict[str, int]:
    """The names that stored models have for repeated genes, TBCE_2 or with the id, and the genes' positions."""
    positions = {name: position for position, name in enumerate(distinct(symbols)[0])}
    for position, (symbol, gene_id) in enumerate(zip(symbols, ids, strict=False)):
        positions[f"{symbol}_{gene_id}"] = position
        positions[f"{symbol.rpartition('-')[0]}_{gene_id}"] = position
    return positions


def _made_unique(symbols: Sequence[str]) -> list[str]:
    """The first keeps its name, and the others get -1, -2, …, as in anndata."""
    taken, counts, names = set(symbols), Counter[str](), []
    for symbol in symbols:
        name = symbol
        while counts[symbol] and (name := f"{symbol}-{counts[symbol]}") in taken:
            counts[symbol] += 1
        counts[symbol] += 1
        taken.add(name)
        names.append(name)
    return names


def _labels(obs: Any) -> list[pl.Series]:
    frame = FrameTable.wrap(obs)
    return [frame.label(column, slice(None)) for column in range(frame.n_columns)]


def _annotated(table: CellTable, obs: Any, var: Any, with_labels: bool = True) -> CellTable:
    cells = pl.from_pandas(obs.index.astype(str).to_series()).alias(str(obs.index.name or "cell"))
    ids = next((list(map(str, var[name])) for name in ("gene_ids", "gene_id") if name in var), [])
    table.name_genes(list(map(str, var.index)), ids, cells, _labels(obs) if with_labels and obs.shape[1] else [])
    if "highly_variable" in var and var["highly_variable"].dtype.kind == "b":
        table.amend_field(n_marked=int(var["highly_variable"].sum()) % len(var))
    table.is_mitochondrial = quality.marked_mitochondrial(var)
    table.categories = [len(var) + at for at, dtype in enumerate(obs.dtypes) if dtype.name == "category"]
    return table


def _choose(layer: str | None, matrices: dict[str, Any]) -> Any:
    if (chosen := matrices.get("X" if layer is None else layer)) is not None:
        return chosen
    known = [name for name, matrix in matrices.items() if matrix is not None]
    hint = nearest(layer or "", known) if known else "They hold no matrix at all."
    raise InputError(option_name("layer"), f": the data have no {'X' if layer is None else layer!r}. {hint}")


def _of_counts(matrices: Mapping[str, Any]) -> list[str]:
    return [name for name, matrix in matrices.items() if quality.holds_counts(matrix)]


def _stored(element: Any) -> MemoryTable:
    """A dataset or a group of an open `.h5ad`, or of a Zarr store."""
    if hasattr(element, "dtype"):
        return hdf5.dense_table(element)
    kind = element.attrs.get("encoding-type", element.attrs.get("h5sparse_format"))
    n_rows, n_columns = element.attrs.get("shape", element.attrs.get("h5sparse_shape"))
    layout = (kind.decode() if isinstance(kind, bytes) else kind)[:3]
    return hdf5.sparse_table(element, layout, (int(n_rows), int(n_columns)))


def from_anndata(adata: Any, layer: str | None = None, with_labels: bool = True) -> Table:
    def matrix(layer: str | None) -> MemoryTable:
        found = _choose(layer, {**adata.layers, "X": adata.X if layer in (None, "X") else ...})
        if hasattr(found, "group") or type(found).__module__.startswith("h5py"):  # backed
            return _stored(getattr(found, "group", found))
        table = as_table(found)
        if not isinstance(table, MemoryTable):
            raise InputError("The AnnData object's matrix is lazy. Pass that matrix itself, or load it first.")
        return table

    table = _annotated(CellTable(matrix, layer, None), adata.obs, adata.var, with_labels)
    if with_labels:
        table.with_counts_in(_of_counts({**adata.layers, "X": adata.X}))
    table.description = "AnnData"
    return table


def read_hdf5(path: Path, name: str, layer: str | None = None, sheet: str | int | None = None) -> Table:
    with hdf5.opened(str(path), name) as file:
        if sheet is not None:
            return _only_matrix(hdf5.plain_table(file, name, sheet), layer)
        if "obs" in file and "var" in file:
            return _read_h5ad(file, str(path), name, layer)
        if loom.is_loom(file):
            return _read_loom(file, str(path), name, layer)
        groups = [key for key, group in file.items() if hasattr(group, "keys") and {"barcodes", "indptr"} <= set(group)]
        if len(groups) > 1:
            raise InputError(f"{name!r} holds a matrix for each of {listed(groups)}. Save one of them as .h5ad.")
        if not groups:
            return _only_matrix(hdf5.plain_table(file, name, sheet), layer)
        group = file[groups[0]]
        keys = (
            ("features/id", "features/name", "features/feature_type")
            if "features" in group
            else ("genes", "gene_names")
        )
        ids, genes, *types = ([word.decode() for word in group[key][()]] for key in keys)
        cells = [word.decode() for word in group["barcodes"][()]]
        n_genes, n_cells = group["shape"][()].tolist()
        # Compressed by column, genes by cells is the same arrays as cells by genes, compressed by row.
        matrix = hdf5.sparse_table(group, "csr", (n_cells, n_genes))
    return _cell_ranger(
        matrix, list(zip_longest(ids, genes, types[0] if types else [], fillvalue="")), cells, name, layer
    )


def _read_h5ad(file: Any, path: str, name: str, layer: str | None) -> Table:
    try:
        from anndata.io import read_elem
    except ImportError:
        raise needs_extra(repr(name), "bio") from None

    stamp, path = Stamp(path, name), os.path.abspath(path)

    def matrix(layer: str | None) -> MemoryTable:
        with stamp.held(), hdf5.opened(path, name) as again:
            return _stored(_choose(layer, {**again.get("layers", {}), "X": again.get("X")}))

    if hasattr(file["obs"], "dtype"):
        raise InputError(f"{name!r} is from anndata before 0.7. Open it with anndata.read_h5ad, and write it again.")
    with silenced():  # about older layouts, which it still reads
        table = _annotated(CellTable(matrix, layer, None), read_elem(file["obs"]), read_elem(file["var"]))
    table.with_counts_in(_of_counts({**file.get("layers", {}), "X": file.get("X")}))
    table.description = "AnnData" if layer is None else f"AnnData, layer {layer}"
    return table


def _read_loom(file: Any, path: str, name: str, layer: str | None) -> Table:
    stamp, path = Stamp(path, name), os.path.abspath(path)

    def matrix(layer: str | None) -> MemoryTable:
        with stamp.held(), hdf5.opened(path, name, "loom") as again:
            return StoredTable(hdf5.turned(_choose(layer, {**again.get("layers", {}), "X": again["matrix"]})))

    table = _annotated(CellTable(matrix, layer, None), *loom.annotations(file))
    table.with_counts_in(_of_counts({**file.get("layers", {}), "X": file["matrix"]}))
    table.description = "loom" if layer is None else f"loom, layer {layer}"
    return table


def read_zarr(path: Path, name: str, layer: str | None = None) -> Table:
    try:
        import zarr
        from anndata.io import read_elem
    except ImportError:
        raise needs_extra(repr(name), "bio") from None

    def matrices() -> dict[str, Any]:
        layers = {layer: store["layers"][layer] for layer in store.get("layers") or ()}
        return {**layers, "X": store.get("X")}

    def matrix(layer: str | None) -> MemoryTable:
        with damage(name, "AnnData Zarr"):
            return _stored(_choose(layer, matrices()))

    with damage(name, "AnnData Zarr"), silenced():
        store: Any = zarr.open(str(path), mode="r")
        table = _annotated(CellTable(matrix, layer, None), read_elem(store["obs"]), read_elem(store["var"]))
        table.with_counts_in(_of_counts(matrices()))
    table.description = "AnnData in Zarr" + f", layer {layer}" * (layer is not None)
    return table


def _only_matrix(matrix: MemoryTable, layer: str | None) -> MemoryTable:
    """Cell Ranger writes the counts alone."""
    return _choose(layer, {"X": matrix})  # type: ignore[no-any-return]


def _cell_ranger(
    matrix: MemoryTable, features: Sequence[tuple[str, str, str]], cells: list[str], name: str, layer: str | None
) -> Table:
    """Each feature has an id, a symbol and a type."""
    names, types = [symbol for _, symbol, _ in features], [kind.lower() for *_, kind in features]
    if (matrix.n_rows, matrix.n_columns) != (len(cells), len(names)):
        raise InputError(
            f"The matrix of {name!r} has {matrix.n_columns:,} features by {matrix.n_rows:,} cells, and there are names "
            f"for {len(names):,} and {len(cells):,}. Its files must come from one run of Cell Ranger."
        )
    genes = np.flatnonzero([kind == _GENES for kind in types]) if _GENES in types else np.arange(len(names))
    table = CellTable(partial(_only_matrix, matrix), layer, genes)
    table.name_genes(
        [names[gene] for gene in genes], [features[int(gene)][0] for gene in genes], pl.Series("barcode", cells), []
    )
    table.with_counts_in(["X"])
    table.description = "Cell Ranger"
    if len(genes) < len(names):
        others = listed(sorted(set(types) - {_GENES}))
        table.notes = [
            *table.notes,
            note("other-features", f"Left out {counted(len(names) - len(genes), 'feature')} of type {others}."),
        ]
    return table


def _cell_ranger_files(folder: str) -> list[str]:
    """The matrix, the features and the barcodes, also with a sample's name in front as GEO has them."""
    names = sorted(name for name in os.listdir(folder) if not name.startswith("."))

    def ending(*endings: str) -> list[str]:
        found = {name.removesuffix(".gz"): name for name in names if name.removesuffix(".gz").endswith(endings)}
        return [os.path.join(folder, name) for name in found.values()]

    found = ending("matrix.mtx"), ending("features.tsv", "genes.tsv"), ending("barcodes.tsv")
    if len(found[0]) > 1 or not all(found):
        raise InputError(
            f"{folder!r} must hold one matrix.mtx, one features.tsv and one barcodes.tsv, and has "
            f"{', '.join(str(len(own)) for own in found)} of them. Give each sample a folder with all three."
        )
    return [own[0] for own in found]


def _tab_separated(path: str) -> list[list[str]]:
    with damage(path, "text"), xopen(path, "rt", encoding="utf-8-sig", errors="replace", threads=0) as file:
        return [[cell.strip() for cell in row] for row in csv.reader(file, delimiter="\t") if "".join(row).strip()]


def read_cell_ranger(path: Path, name: str) -> Table:
    if os.path.isfile(folder := matrix_folder(name if path.absolute() == Path(name).absolute() else str(path)) or name):
        return read_hdf5(Path(folder), folder)
    files = _cell_ranger_files(folder)
    read = read_matrix_market(Path(files[0]), files[0], transposed=True)
    assert isinstance(read, MemoryTable)
    features = _tab_separated(files[1])
    if features and len(features[0]) == 1 and _GENES in features[0][0].lower():
        raise InputError(f"{files[1]!r} is not separated by tabs. Use the file as Cell Ranger wrote it.")
    columns = [(row[0], row[:2][-1], "".join(row[2:3])) for row in features]
    return _cell_ranger(read, columns, [row[0] for row in _tab_separated(files[2])], folder, None)
