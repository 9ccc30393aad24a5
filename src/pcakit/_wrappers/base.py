"""A table that is made from another, and leaves most questions to it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pcakit._base import Positions
from pcakit._findings import Finding
from pcakit._sources import Table, Traits


class WrappedTable(Table):
    """A table with the rows and columns of `inner`, until a subclass says otherwise. Columns that it adds come last."""

    inner: Table
    #: What the wrapper has to say, after what the inner table says.
    added_notes: Sequence[Finding] = ()

    def wrap(self, inner: Table) -> None:
        """Takes `inner` as the table within, and starts from its size, names and origin."""
        self.inner = inner
        self.origin = inner.origin
        self.description = inner.description
        self.n_rows = inner.n_rows
        self.n_columns = inner.n_columns
        self.names = inner.names
        self.id_column = inner.id_column
        self.labelled = inner.labelled
        self.groups = inner.groups
        self.numbers_as_text = inner.numbers_as_text

    @property
    def notes(self) -> Sequence[Finding]:  # type: ignore[override]
        return [*self.inner.notes, *self.added_notes]

    def traits(self, columns: Positions) -> Traits:
        return self.inner.traits(self._inner_columns(columns))

    def transform_warnings(self, known: Sequence[str]) -> list[Finding]:
        return self.inner.transform_warnings(known)

    def row_locations(self, rows: Positions) -> list[str] | None:
        return self.inner.row_locations(rows)

    def expect_rereading(self) -> None:
        self.inner.expect_rereading()

    def empty_columns(self) -> Positions:
        return self.inner.empty_columns()

    def numeric(self) -> Positions:
        return self.inner.numeric()

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return self.inner.dtype(self._inner_columns(columns))

    def check_numeric(self, columns: Positions) -> None:
        self.inner.check_numeric(self._inner_columns(columns))

    def check_weights_column(self, column: int) -> None:
        self.inner.check_weights_column(column)

    def _inner_columns(self, columns: Positions) -> Positions:
        """The columns among these whose numbers the inner table gives."""
        return columns[columns < self.inner.n_columns]
