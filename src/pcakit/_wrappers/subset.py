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
    def __init__(self, whole: Table, is_kept: Array, findings: Sequence[Finding]) -> None:
        self.wrap(whole)
        self.added_notes = findings
        #: Where its rows lie among the `n_whole` of the inner table.
        self.rows = np.flatnonzero(is_kept)
        self.n_whole = len(is_kept)
        self.n_rows = len(self.rows)

    @property
    def notes(self) -> Sequence[Finding]:  # type: ignore[override]
        """Without a reader's doubt about a last row that has gone since."""
        is_settled = not len(self.rows) or self.rows[-1] < self.n_whole - 1
        doubts = [finding for finding in self.inner.notes if finding.code == "perhaps-total" and is_settled]
        return [finding for finding in super().notes if finding not in doubts]

    def reports(self, known: Sequence[str]) -> list[Finding]:
        """A file's totals are always named, since they get no scores."""
        of_totals = [finding for finding in self.added_notes if finding.code == "totals"]
        return [
            *super().reports(known),
            *(finding for finding in of_totals if self.origin.files or finding not in known),
        ]

    def places(self, rows: Positions) -> list[str] | None:
        return self.inner.places(self.rows[rows])

    def like(self, traits: Traits, names: Sequence[str] | None) -> Table:
        if (whole := self.inner.like(traits, names)) is self.inner:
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
        column = weights if isinstance(weights, int) else None
        source = SubsetSource(self.inner.source(columns, column, memory).stored(), self.rows)
        return source.with_weights(weights) if isinstance(weights, np.ndarray) else source

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        for source, first, names, series in self.inner.parts(columns, labels, memory):
            start, stop = np.searchsorted(self.rows, [first, first + source.n_rows]).tolist()
            if len(rows := self.rows[start:stop] - first):
                row_names = None if names is None else names[rows]
                yield Part(SubsetSource(source, rows), start, row_names, [label[rows] for label in series])


def has_row_names(table: Table) -> bool:
    """In words, by which `remove` can find a total."""
    while isinstance(table, SubsetTable):
        table = table.inner
    return table.id_column is not None or type(table.index).__name__ == "Index"
