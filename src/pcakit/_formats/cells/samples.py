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


class SampleTable(MeasuredTable):
    def __init__(self, tables: Sequence[Any], files: Sequence[str]) -> None:
        self._tables, samples = list(tables), sample_names(files)
        places = [ColumnFinder(table).positions for table in tables]
        sizes = [len(table.numeric()) for table in tables]
        pairs = list(zip(places, sizes, strict=True))
        genes = [name for name in tables[0].names[: sizes[0]] if all(own.get(name, size) < size for own, size in pairs)]
        if len(genes) < 2:
            examples = "; ".join(
                f"{file!r} has {listed(own.names[:2])}" for file, own in zip(files, tables, strict=True)
            )
            raise InputError(f"The samples share {counted(len(genes), 'gene')}: {examples}. Name the genes alike.")
        self._places = [np.array([own[name] for name in genes]) for own in places]
        cells = pl.concat(table.index for table in tables)
        origins, notes = pl.Series(samples).gather(np.repeat(range(len(tables)), [own.n_rows for own in tables])), []
        if not cells.is_unique().all():
            cells = (cells + "-" + origins).alias(cells.name)
            notes.append(
                note("renamed-cells", f"Some cells have the same name, so each got its file's too, as in {cells[0]!r}.")
            )
        labels, categories = _joined_labels(tables, origins)
        self.annotate(genes, cells, labels)
        self._offer_shared()
        self.amend_field(aliases=partial(_shared_aliases, tables[0].origin.field, self._places[0]))
        self.categories = [len(genes) + at for at, own in enumerate(labels) if own.name in categories]
        if len(genes) < max(sizes):
            notes.append(
                note(
                    "shared-genes",
                    f"Kept the {counted(len(genes), 'gene')} that all samples have, of up to {max(sizes):,}.",
                )
            )
        self.notes = list(dict.fromkeys([*(found for table in tables for found in table.notes), *self.notes, *notes]))
        self.description = f"{len(tables)} samples; {tables[0].description}"

    def _offer_shared(self) -> None:
        self.offer([name for name in MEASURES if all(name in table.measures for table in self._tables)])

    def measure(self, name: str) -> pl.Series:
        """Over all of each sample's genes, so that it does not depend on the other samples."""
        return pl.concat([table.measure(name) for table in self._tables], rechunk=False)  # type: ignore[no-any-return]

    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        pairs = zip(self._tables, self._places, strict=True)
        return JoinedSource([table.select(places[columns], None) for table, places in pairs], weights)

    def traits(self, columns: Positions) -> Traits:
        traits: Traits = self._tables[0].traits(columns)
        return traits | {"samples": True, "measures": list(self.measures)}

    def like(self, traits: Traits, names: Sequence[str] | None) -> Table:
        table = self.copied()
        table._tables = [own.like(traits, names) for own in self._tables]
        table._offer_shared()
        return table


def _shared_aliases(first: Field, places: Positions) -> dict[str, int]:
    """The first sample's other names for the shared genes, which lie at these places in it."""
    shared = {place: position for position, place in enumerate(places.tolist())}
    return {name: shared[place] for name, place in first.aliases().items() if place in shared}


def _joined_labels(tables: Sequence[Any], origins: pl.Series) -> tuple[list[pl.Series], set[str]]:
    """A label that a file lacks is missing there, but for the sample, which is then the file's name."""
    frames, categories = [], set()
    for table in tables:
        columns = range(len(table.numeric()), table.n_columns - len(table.measures))
        labels = [table.label(column, slice(None)) for column in columns]
        plain = [own if own.dtype.is_numeric() or own.dtype == pl.Boolean else as_text(own) for own in labels]
        frames.append(pl.DataFrame([*plain, pl.int_range(table.n_rows, eager=True).alias("\0")]))
        categories |= {table.name(column) for column in table.categories}
    frame = pl.concat(frames, how="diagonal_relaxed").drop("\0")
    if SAMPLE in frame.columns:
        origins = frame[SAMPLE].cast(pl.String).fill_null(origins)
    return [origins.alias(SAMPLE), *frame.drop(SAMPLE, strict=False)], categories
