"""A matrix with its annotation held apart, as the formats of genetics, single cells and images have it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from pcakit._base import Floats, InputError, Positions, option_name
from pcakit._sources.base import check_weights
from pcakit._sources.table import MemoryTable, distinct

if TYPE_CHECKING:
    import polars as pl


class AnnotatedTable(MemoryTable):
    """A table whose columns are a matrix's variables, and after them the labels. A subclass must call `annotate`."""

    labelled = True
    names: Sequence[str]
    #: The labels that name groups, even where they do so by numbers.
    categories: Sequence[int] = ()

    def annotate(self, variables: Sequence[str], index: "pl.Series", labels: Sequence["pl.Series"]) -> None:
        """Gives the table its variables' names, its rows' names and its labels, and with those its size."""
        self.names, self.notes = distinct([*variables, *(series.name for series in labels)])
        self.index = index
        self.label_series = labels
        self.n_variables = len(variables)
        self.n_rows = len(index)
        self.n_columns = len(self.names)

    def numeric(self) -> Positions:
        return np.arange(self.n_variables)

    def check_numeric(self, columns: Positions) -> None:
        labels = columns[columns >= self.n_variables]
        if len(labels):
            raise InputError(f"{self.name(labels[0])!r} is a label. Only the data's own columns can be used.")

    def check_weights_column(self, column: int) -> None:
        if not self.label(column, slice(0, 1)).dtype.is_numeric():
            raise InputError(option_name("weights"), f": {self.name(column)!r} does not hold numbers.")

    def weights_in(self, column: int, first_row: int = 0) -> Floats:
        series = self.label(column, slice(0, self.n_rows))
        return check_weights(series.cast(float).to_numpy().copy(), first_row)

    def numbers_in(self, columns: Positions) -> dict[int, Floats]:
        labels = columns[columns >= self.n_variables]
        numbers_in_labels = {}
        for column in np.setdiff1d(labels, self.categories).tolist():
            series = self.label(column, slice(None))
            if series.dtype.is_numeric():
                numbers_in_labels[column] = series.cast(float).to_numpy()
        return super().numbers_in(columns) | numbers_in_labels

    def label(self, column: int, rows: slice) -> "pl.Series":
        if column < self.n_variables:
            return super().label(column, rows)
        series = self.label_series[column - self.n_variables]
        return series[rows].alias(self.name(column))
