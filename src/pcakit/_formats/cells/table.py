"""The table of cells by genes, with their names, their labels and their measures of quality."""

import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from pcakit._base import DEFAULT_MEMORY, Array, Floats, InputError, Positions, counted, listed, option_name
from pcakit._findings import note
from pcakit._formats.cells import quality
from pcakit._sources import Field, MemoryTable, Origin, SliceableSource, Table, Traits, distinct, nearest
from pcakit._sources.annotated import AnnotatedTable

#: The label that tells which file a cell came from.
SAMPLE = "sample"
#: The folders and files that Cell Ranger names alike for every sample, and the endings that a sample's name loses.
_USUAL_NAME = re.compile(r"outs|count|(sample_)?(filtered|raw)_(feature|gene)_bc_matri(x|ces)(\.h5)?")
_ENDING = re.compile(r"(?i)(_(filtered|raw)_feature_bc_matrix)?(\.(h5ad|h5|zarr|loom))?$")
_CELLS = Field(
    name="cells",
    is_free_form=False,
    row_names="the cells' names",
    holds_cell_counts=True,
    remedy_for_absent="Give the matrix from before genes were filtered out, if you have it.",
)

#: Opens the matrix of a layer, or X for None.
LayerOpener = Callable[[str | None], MemoryTable]


class MeasuredTable(AnnotatedTable):
    """A table of cells. After the labels that they came with are the measures of quality that those lack."""

    origin = Origin(field=_CELLS)
    measures: Sequence[str] = ()

    def amend_field(self, **changes: Any) -> None:
        self.amend_origin(field=replace(self.origin.field, **changes))

    def offer_measures(self, measures: Sequence[str]) -> None:
        """Makes these measures the last columns, but for any that a stored column is named after."""
        stored = self.names[: self.n_variables + len(self.label_series)]
        self.measures = [name for name in measures if name not in stored]
        self.names = [*stored, *self.measures]
        self.n_columns = len(self.names)

    @abstractmethod
    def measure(self, name: str) -> pl.Series:
        """One measure of quality, for all the cells."""

    def label(self, column: int, rows: slice) -> pl.Series:
        if column < self.n_columns - len(self.measures):
            return super().label(column, rows)
        return self.measure(self.name(column))[rows]


class CellTable(MeasuredTable):
    """The cells of one file or object.

    The matrix is opened when it is first needed, by which time a model may have asked for its own layer.
    `gene_columns` are the matrix's columns that hold genes, unless all of them do.
    """

    #: Which genes are mitochondrial, where something other than their names tells.
    is_mitochondrial: Array | None = None

    def __init__(self, open_layer: LayerOpener, layer: str | None, gene_columns: Positions | None = None) -> None:
        self._open_layer = open_layer
        self._layer = layer
        self._gene_columns = gene_columns
        self._symbols: Sequence[str] = ()
        self._layers_of_counts: Collection[str] = ()
        #: The layer's matrix and the measures of its cells, once they have been needed.
        self._opened_matrix: MemoryTable | None = None
        self._measured: dict[str, pl.Series] | None = None

    def name_genes(
        self, symbols: Sequence[str], ids: Sequence[str], cells: pl.Series, labels: Sequence[pl.Series]
    ) -> None:
        """Names the columns by the genes' symbols, made unique, and gives the rows their names and labels."""
        self.annotate(_made_unique(symbols), cells, labels)
        self._symbols = symbols
        self.amend_field(aliases=partial(_earlier_names, symbols, ids))
        repeats = [name for name, symbol in zip(self.names, symbols, strict=False) if name != symbol]
        if repeats:
            message = f"Repeated names of genes were numbered, as scanpy does: {listed(repeats, 3)}."
            self.notes = [*self.notes, note("repeated-names", message)]

    def mark_counts(self, layers: Collection[str], measures: Sequence[str] = quality.MEASURES) -> None:
        """Records which layers hold raw counts, and offers the measures of quality if the table's own is one."""
        self._layers_of_counts = layers
        holds_counts = (self._layer or "X") in layers
        self.offer_measures(measures if holds_counts else ())

    def measure(self, name: str) -> pl.Series:
        if self._measured is None:
            is_mitochondrial = self.is_mitochondrial
            if is_mitochondrial is None:
                is_mitochondrial = quality.are_mitochondrial(self._symbols)
            self._measured = quality.measured(self.select(self.numeric(), None), is_mitochondrial)
        return self._measured[name]

    def _matrix(self) -> MemoryTable:
        if self._opened_matrix is None:
            matrix = self._open_layer(self._layer)
            n_genes = len(self.numeric())
            if matrix.n_rows != self.n_rows or (self._gene_columns is None and matrix.n_columns != n_genes):
                raise InputError(
                    f"The matrix is {matrix.n_rows:,} × {matrix.n_columns:,}, and there are names for "
                    f"{counted(self.n_rows, 'cell')} and {counted(n_genes, 'gene')}. Save the data again."
                )
            self._opened_matrix = matrix
        return self._opened_matrix

    def _matrix_columns(self, columns: Positions) -> Positions:
        return columns if self._gene_columns is None else self._gene_columns[columns]

    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        return self._matrix().select(self._matrix_columns(columns), weights)

    def for_fit(self, columns: Positions, weights: Floats | None, memory: float = DEFAULT_MEMORY) -> SliceableSource:
        return self._matrix().for_fit(self._matrix_columns(columns), weights, memory)

    def traits(self, columns: Positions) -> Traits:
        traits: Traits = {}
        if self._layer is not None:
            traits["layer"] = self._layer
        if self.measures:
            traits["measures"] = list(self.measures)
        return traits

    def adapted_to(self, traits: Traits, names: Sequence[str] | None) -> Table:
        """These cells with a model's layer, its label of samples, and the measures that its fit worked out.

        A label that the training cells came with may be in other units, so it is not worked out for these.
        """
        table = self.copied()
        if self._layer is None and "layer" in traits:
            table._layer = traits["layer"]
            table._opened_matrix = None
            table._measured = None
        n_genes = len(self.numeric())
        if traits.get("samples") and self.origin.files and SAMPLE not in self.names[n_genes:]:
            (sample,) = sample_names(self.origin.files[:1])
            samples = pl.repeat(sample, self.n_rows, eager=True).alias(SAMPLE)
            table.annotate(self.names[:n_genes], self.index, [*self.label_series, samples])
            table.notes = self.notes
        table.mark_counts(self._layers_of_counts, traits.get("measures", ()))
        return table


def choose_layer(layer: str | None, matrices: Mapping[str, Any]) -> Any:
    """The matrix of a layer, or X for None. If there is none, the error names the layers that there are."""
    name = "X" if layer is None else layer
    chosen = matrices.get(name)
    if chosen is not None:
        return chosen
    known = [other for other, matrix in matrices.items() if matrix is not None]
    hint = nearest(layer or "", known) if known else "They hold no matrix at all."
    raise InputError(option_name("layer"), f": the data have no {name!r}. {hint}")


def only_layer(matrix: MemoryTable, layer: str | None) -> MemoryTable:
    """The one matrix of a format without layers, such as Cell Ranger's. Any layer but X is refused."""
    chosen: MemoryTable = choose_layer(layer, {"X": matrix})
    return chosen


def sample_names(files: Sequence[str]) -> list[str]:
    """A name for each file: the last part of its path that is not Cell Ranger's, or the last few if that repeats."""
    paths = [_telling_parts(file) for file in files]
    for n_parts in range(1, max(map(len, paths)) + 1):
        names = [_ENDING.sub("", "/".join(parts[-n_parts:])) for parts in paths]
        if len(set(names)) == len(names):
            return names
    return list(files)


def _telling_parts(file: str) -> list[str]:
    return [part for part in Path(file).absolute().parts if not _USUAL_NAME.fullmatch(part)]


def _earlier_names(symbols: Sequence[str], ids: Sequence[str]) -> dict[str, int]:
    """The names that stored models have for repeated genes, TBCE_2 or with the id, and the genes' positions."""
    positions = {name: position for position, name in enumerate(distinct(symbols)[0])}
    for position, (symbol, gene_id) in enumerate(zip(symbols, ids, strict=False)):
        positions[f"{symbol}_{gene_id}"] = position
        positions[f"{symbol.rpartition('-')[0]}_{gene_id}"] = position
    return positions


def _made_unique(symbols: Sequence[str]) -> list[str]:
    """The symbols with -1, -2, … after each repeat, as in anndata. The first keeps its name."""
    taken = set(symbols)
    next_suffix = Counter[str]()
    names = []
    for symbol in symbols:
        name = symbol
        if next_suffix[symbol]:
            while f"{symbol}-{next_suffix[symbol]}" in taken:
                next_suffix[symbol] += 1
            name = f"{symbol}-{next_suffix[symbol]}"
            taken.add(name)
        next_suffix[symbol] += 1
        names.append(name)
    return names
