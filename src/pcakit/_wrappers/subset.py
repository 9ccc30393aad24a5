"""Some of the rows of another table."""

from collections.abc import Iterator, Sequence

import numpy as np

from pcakit._base import DEFAULT_MEMORY, Array, Floats, Positions
from pcakit._findings import Finding
from pcakit._sources import NO_COLUMNS, Part, Source, Table, Traits
from pcakit._sources.base import check_one_for_each_row
from pcakit._sources.subset import SubsetSource
from pcakit._wrappers.base import WrappedTable


class SubsetTable(WrappedTable):
    """The rows of `whole` for which `is_kept` is true. `findings` tell the user which were left out."""

    def __init__(self, whole: Table, is_kept: Array, findings: Sequence[Finding]) -> None:
        self.wrap(whole)
        self.added_notes = findings
        #: Where its rows lie among the `n_whole` of the inner table.
        self.rows = np.flatnonzero(is_kept)
        self.n_whole = len(is_kept)
        self.n_rows = len(self.rows)

    @property
    def notes(self) -> Sequence[Finding]:  # type: ignore[override]
        """All the notes, less a reader's doubt about a last row that has since been left out."""
        notes = super().notes
        keeps_last_row = len(self.rows) > 0 and self.rows[-1] == self.n_whole - 1
        if keeps_last_row:
            return notes
        doubts = [finding for finding in self.inner.notes if finding.code == "perhaps-total"]
        return [finding for finding in notes if finding not in doubts]

    def transform_warnings(self, known: Sequence[str]) -> list[Finding]:
        """Adds the totals that were left out. A file's totals are always named, since they get no scores."""
        on_totals = [finding for finding in self.added_notes if finding.code == "totals"]
        if not self.origin.files:
            on_totals = [finding for finding in on_totals if finding not in known]
        return [*super().transform_warnings(known), *on_totals]

    def row_locations(self, rows: Positions) -> list[str] | None:
        return self.inner.row_locations(self.rows[rows])

    def adapted_to(self, traits: Traits, names: Sequence[str] | None) -> Table:
        whole = self.inner.adapted_to(traits, names)
        if whole is self.inner:
            return self
        table = self.copied()
        table.wrap(whole)
        table.n_rows = self.n_rows
        table.origin = self.origin
        return table

    def weights_in(self, column: int) -> Floats:
        return self.inner.weights_in(column)[self.rows]

    def numbers_in(self, columns: Positions) -> dict[int, Floats]:
        return {column: values[self.rows] for column, values in self.inner.numbers_in(columns).items()}

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        check_one_for_each_row(weights, self.n_rows)
        # A column of weights has an entry for each row of the whole, and a vector only for those that are kept.
        weight_column = weights if isinstance(weights, int) else None
        whole = self.inner.source(columns, weight_column, memory).stored()
        source = SubsetSource(whole, self.rows)
        return source.with_weights(weights) if isinstance(weights, np.ndarray) else source

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        for part in self.inner.parts(columns, labels, memory):
            start, stop = np.searchsorted(self.rows, [part.first_row, part.first_row + part.source.n_rows]).tolist()
            rows = self.rows[start:stop] - part.first_row
            if len(rows):
                yield Part(
                    source=SubsetSource(part.source, rows),
                    first_row=start,
                    row_names=None if part.row_names is None else part.row_names[rows],
                    labels=[label[rows] for label in part.labels],
                )


def has_row_names(table: Table) -> bool:
    """Whether the table's rows are named in words, by which `remove` can find a total."""
    while isinstance(table, SubsetTable):
        table = table.inner
    has_plain_pandas_index = type(table.index).__name__ == "Index"
    return table.id_column is not None or has_plain_pandas_index
