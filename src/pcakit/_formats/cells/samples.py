"""Several samples of cells as one table, on the genes that they share."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from pcakit._base import Floats, InputError, Positions, counted, listed
from pcakit._findings import note
from pcakit._formats.cells.quality import MEASURES
from pcakit._formats.cells.table import SAMPLE, MeasuredTable, sample_names
from pcakit._sources import ColumnFinder, Field, SliceableSource, Table, Traits
from pcakit._sources.joined import JoinedSource
from pcakit._sources.label_text import as_text

#: A column that gives a sample without labels its number of rows.
_FILLER = "\0"


class SampleTable(MeasuredTable):
    """The cells of several tables, one below another, with a label that tells their samples apart."""

    def __init__(self, tables: Sequence[Any], files: Sequence[str]) -> None:
        self._tables = list(tables)
        genes, self._gene_columns = _shared_genes(tables, files)
        notes = []

        table_of_cell = np.repeat(range(len(tables)), [table.n_rows for table in tables])
        samples = pl.Series(sample_names(files)).gather(table_of_cell)
        cells = pl.concat(table.index for table in tables)
        if not cells.is_unique().all():
            cells = (cells + "-" + samples).alias(cells.name)
            message = f"Some cells have the same name, so each got its file's too, as in {cells[0]!r}."
            notes.append(note("renamed-cells", message))

        labels = _joined_labels(tables, samples)
        self.annotate(genes, cells, labels)
        self._offer_shared_measures()
        self.amend_field(aliases=partial(_shared_aliases, tables[0].origin.field, self._gene_columns[0]))
        category_names = {table.name(column) for table in tables for column in table.categories}
        self.categories = [len(genes) + index for index, label in enumerate(labels) if label.name in category_names]

        max_genes = max(len(table.numeric()) for table in tables)
        if len(genes) < max_genes:
            message = f"Kept the {counted(len(genes), 'gene')} that all samples have, of up to {max_genes:,}."
            notes.append(note("shared-genes", message))
        notes_of_samples = [finding for table in tables for finding in table.notes]
        self.notes = list(dict.fromkeys([*notes_of_samples, *self.notes, *notes]))
        self.description = f"{len(tables)} samples; {tables[0].description}"

    def _offer_shared_measures(self) -> None:
        self.offer_measures([name for name in MEASURES if all(name in table.measures for table in self._tables)])

    def measure(self, name: str) -> pl.Series:
        """A measure of quality over all of each sample's genes, so that it does not depend on the other samples."""
        by_sample: list[pl.Series] = [table.measure(name) for table in self._tables]
        return pl.concat(by_sample, rechunk=False)

    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        sources = [
            table.select(gene_columns[columns], None)
            for table, gene_columns in zip(self._tables, self._gene_columns, strict=True)
        ]
        return JoinedSource(sources, weights)

    def traits(self, columns: Positions) -> Traits:
        traits: Traits = self._tables[0].traits(columns)
        return traits | {"samples": True, "measures": list(self.measures)}

    def adapted_to(self, traits: Traits, names: Sequence[str] | None) -> Table:
        table = self.copied()
        table._tables = [sample.adapted_to(traits, names) for sample in self._tables]
        table._offer_shared_measures()
        return table


def _shared_genes(tables: Sequence[Any], files: Sequence[str]) -> tuple[list[str], list[Positions]]:
    """The genes that all the samples have, in the first one's order; and their columns in each sample."""
    columns_by_name = [ColumnFinder(table).positions for table in tables]
    genes = list(tables[0].names[: len(tables[0].numeric())])
    for table, column_of in zip(tables, columns_by_name, strict=True):
        n_genes = len(table.numeric())  # the columns after those are labels
        genes = [name for name in genes if column_of.get(name, n_genes) < n_genes]
    if len(genes) < 2:
        examples = [f"{file!r} has {listed(table.names[:2])}" for file, table in zip(files, tables, strict=True)]
        raise InputError(
            f"The samples share {counted(len(genes), 'gene')}: {'; '.join(examples)}. Name the genes alike."
        )
    return genes, [np.array([column_of[name] for name in genes]) for column_of in columns_by_name]


def _shared_aliases(first: Field, gene_columns: Positions) -> dict[str, int]:
    """The first sample's other names for the shared genes, which lie in these columns of it."""
    shared_position = {column: position for position, column in enumerate(gene_columns.tolist())}
    return {name: shared_position[column] for name, column in first.aliases().items() if column in shared_position}


def _joined_labels(tables: Sequence[Any], samples: pl.Series) -> list[pl.Series]:
    """The label of samples, and then all the others that any table has.

    A label that a file lacks is missing there, but for the sample, which is then the file's name.
    """
    frames = [_stored_labels(table) for table in tables]
    frame = pl.concat(frames, how="diagonal_relaxed").drop(_FILLER)
    if SAMPLE in frame.columns:
        samples = frame[SAMPLE].cast(pl.String).fill_null(samples)
    return [samples.alias(SAMPLE), *frame.drop(SAMPLE, strict=False)]


def _stored_labels(table: Any) -> pl.DataFrame:
    """The labels that a sample came with, as numbers, booleans or text, so that they join those of any other."""
    labels = []
    for column in range(len(table.numeric()), table.n_columns - len(table.measures)):
        label = table.label(column, slice(None))
        is_plain = label.dtype.is_numeric() or label.dtype == pl.Boolean
        labels.append(label if is_plain else as_text(label))
    return pl.DataFrame([*labels, pl.int_range(table.n_rows, eager=True).alias(_FILLER)])
