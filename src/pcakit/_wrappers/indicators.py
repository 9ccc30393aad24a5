"""A table with one more column for each category, which is 1 in that category's rows. Only their codes are held."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pcakit._base import DEFAULT_MEMORY, Array, Floats, InputError, Positions, listed
from pcakit._base.memory import using_budget
from pcakit._findings import Finding, advise, warning
from pcakit._sources.base import NO_COLUMNS, SliceableSource, Source, check_one_for_each_row
from pcakit._sources.columns import ColumnFinder
from pcakit._sources.levels import (
    GAP_CODE,
    MISSING_LEVEL,
    UNSEEN_CODE,
    as_levels,
    by_value,
    composed,
    indicator_names,
    label_runs,
    missing_categories,
)
from pcakit._sources.row_values import ByRow, collected, room_for
from pcakit._sources.table import Part, Table, Traits
from pcakit._wrappers.base import WrappedTable

if TYPE_CHECKING:
    import polars as pl

    from pcakit._sources.indicators import IndicatorSource


class IndicatorTable(WrappedTable):
    """A table with an indicator for each of the `levels`, which are given by their column's name.

    A column that the table lacks gets no indicators. `missing` is the fit's option of that name.
    """

    def __init__(self, whole: Table, levels: Mapping[str, Sequence[str]], missing: str | None) -> None:
        self.wrap(whole)
        positions = ColumnFinder(whole).positions
        present = [name for name in levels if name in positions]
        #: The levels of each categorical column, by its position.
        self._levels = {positions[name]: levels[name] for name in present}
        self._missing = missing
        #: The categories that were met and have no indicator, as an ordered set.
        self._unseen: dict[str, None] = {}
        indicators = indicator_names(levels)
        added_names = [indicator for name in present for indicator in indicators[name]]
        self.names = [*map(whole.name, range(whole.n_columns)), *added_names]
        self.n_columns = len(self.names)
        self.numbers_as_text = [column for column in whole.numbers_as_text if column not in self._levels]

    def traits(self, columns: Positions) -> Traits:
        traits = super().traits(columns)
        if "typed_names" in traits:
            inner_names = iter(traits["typed_names"])
            traits["typed_names"] = [
                next(inner_names) if column < self.inner.n_columns else self.name(column) for column in columns
            ]
        return traits

    def numeric(self) -> Positions:
        uncoded_numbers = np.setdiff1d(self.inner.numeric(), list(self._levels))
        indicators = np.arange(self.inner.n_columns, self.n_columns)
        return np.append(uncoded_numbers, indicators)

    def labels_beside(self, columns: Positions) -> tuple[str, ...]:
        """Leaves out the categorical columns too, since they are analysed through their indicators."""
        return super().labels_beside(np.union1d(columns, list(self._levels)))

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return super().dtype(columns) if len(self._inner_columns(columns)) else np.dtype(float)

    def weights_in(self, column: int) -> Floats:
        return self.inner.weights_in(column)

    def transform_warnings(self, known: Sequence[str]) -> list[Finding]:
        findings = super().transform_warnings(known)
        if not self._unseen:
            return findings
        message = f"The fit did not see {listed(list(self._unseen))}. Such a category adds nothing to its row's scores."
        return [*findings, warning("unseen-category", message)]

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        with using_budget(memory):
            runs = label_runs(self.inner, np.array(list(self._levels)))
            codes = collected((self._codes_of_rows(labels, first_row) for first_row, labels in runs), room_for())
        row_weights = self.weights_in(weights) if isinstance(weights, int) else weights
        check_one_for_each_row(row_weights, len(codes))
        inner_columns = self._inner_columns(columns)
        numbers = None
        if len(inner_columns):
            numbers = self.inner.source(inner_columns, None, memory).stored()
        return self._with_indicators(columns, numbers, codes).with_weights(row_weights)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        inner_columns = self._inner_columns(columns)
        if len(inner_columns) == len(columns):
            yield from self.inner.parts(columns, labels, memory)
            return
        read_labels = list(dict.fromkeys([*self._levels, *labels.tolist()]))  # with the categorical columns first
        for part in self.inner.parts(inner_columns, np.array(read_labels), memory):
            codes = self._codes_of_rows(part.labels[: len(self._levels)], part.first_row)
            numbers = part.source if len(inner_columns) else None
            series = [part.labels[read_labels.index(column)] for column in labels.tolist()]
            yield part._replace(source=self._with_indicators(columns, numbers, codes), labels=series)

    def _codes_of_rows(self, labels: Sequence["pl.Series"], first_row: int) -> Array:
        """The code of each row's category in each categorical column, from a run of those columns' labels."""
        codes = np.empty((len(labels[0]), len(labels)), np.int32)
        for position, (series, column) in enumerate(zip(labels, self._levels, strict=True)):
            missing_spellings = missing_categories(self) - set(self._levels[column])
            spellings, spelling_of_row = as_levels(series, missing_spellings)
            if self._missing == "error" and None in spellings:
                row = first_row + (spelling_of_row == spellings.index(None)).argmax()
                raise InputError(
                    f"Row {row} (counting from 0) of column {self.name(column)!r} is missing.",
                    advise("Make that a category with", missing="mean"),
                    advise("To skip such rows, use", missing="drop"),
                )
            codes[:, position] = self._codes_of_spellings(spellings, column)[spelling_of_row]
        return codes

    def _codes_of_spellings(self, spellings: Sequence[str | None], column: int) -> Array:
        """The code of each spelling in a column. Any that has no indicator is recorded as unseen."""
        levels = self._levels[column]
        code_of: dict[str | None, int] = {composed(level): code for code, level in enumerate(levels)}
        # A spelling that is no level may still be the same number as one, as 1 is for 01.
        unknown_by_value = by_value({text for text in spellings if text is not None and text not in code_of})
        if unknown_by_value:
            levels_by_value = by_value(levels)
            for value, text in unknown_by_value.items():
                if value in levels_by_value:
                    code_of[text] = code_of[levels_by_value[value]]
        code_of[None] = GAP_CODE if self._missing == "drop" else code_of.get(MISSING_LEVEL, UNSEEN_CODE)
        codes = np.array([code_of.get(text, UNSEEN_CODE) for text in spellings], np.int32)
        for position in np.flatnonzero(codes == UNSEEN_CODE).tolist():
            level = MISSING_LEVEL if spellings[position] is None else spellings[position]
            self._unseen[f"{self.name(column)}={level}"] = None
        return codes

    def _with_indicators(self, columns: Positions, numbers: SliceableSource | None, codes: ByRow) -> "IndicatorSource":
        """A source of these columns, from the inner table's numbers among them and the rows' codes."""
        from pcakit._sources.indicators import IndicatorSource  # which imports SciPy

        positions = np.full(self.n_columns, -1)
        positions[columns] = np.arange(len(columns))
        level_counts = [len(levels) for levels in self._levels.values()]
        return IndicatorSource(
            numbers=numbers,
            number_positions=positions[self._inner_columns(columns)],
            codes=codes,
            first_indicators=self.inner.n_columns + np.cumsum([0, *level_counts])[:-1],
            positions=positions,
        )


def uncoded(table: Table) -> Table:
    """The table without any columns that were made from its categories."""
    return table.inner if isinstance(table, IndicatorTable) else table
