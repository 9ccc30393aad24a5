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
    """`levels` are by the column's name. A column that the table lacks gets no indicators."""

    def __init__(self, whole: Table, levels: Mapping[str, Sequence[str]], missing: str | None) -> None:
        self.wrap(whole)
        known, names = ColumnFinder(whole).positions, indicator_names(levels)
        self._levels = {known[name]: own for name, own in levels.items() if name in known}
        added = [own for name in levels if name in known for own in names[name]]
        self.names, self.n_columns = [*map(whole.name, range(whole.n_columns)), *added], whole.n_columns + len(added)
        self.numbers_as_text = [column for column in whole.numbers_as_text if column not in self._levels]
        self._missing, self._unseen = missing, dict[str, None]()

    def traits(self, columns: Positions) -> Traits:
        traits = super().traits(columns)
        if "typed_names" in traits:
            given = iter(traits["typed_names"])
            traits["typed_names"] = [next(given) if at < self.inner.n_columns else self.name(at) for at in columns]
        return traits

    def numeric(self) -> Positions:
        own = np.setdiff1d(self.inner.numeric(), list(self._levels))
        return np.append(own, np.arange(self.inner.n_columns, self.n_columns))

    def labels_beside(self, columns: Positions) -> tuple[str, ...]:
        return super().labels_beside(np.union1d(columns, list(self._levels)))

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return super().dtype(columns) if len(self._inner_columns(columns)) else np.dtype(float)

    def weights_in(self, column: int) -> Floats:
        return self.inner.weights_in(column)

    def reports(self, known: Sequence[str]) -> list[Finding]:
        unseen = f"The fit did not see {listed(list(self._unseen))}. Such a category adds nothing to its row's scores."
        return super().reports(known) + ([warning("unseen-category", unseen)] if self._unseen else [])

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        with using_budget(memory):
            runs = label_runs(self.inner, np.array(list(self._levels)))
            codes = collected((self._codes(labels, first_row) for first_row, labels in runs), room_for())
        weights = self.weights_in(weights) if isinstance(weights, int) else weights
        check_one_for_each_row(weights, len(codes))
        numbers = self.inner.source(own, None, memory).stored() if len(own := self._inner_columns(columns)) else None
        return self._source(columns, numbers, codes).with_weights(weights)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        if len(own := self._inner_columns(columns)) == len(columns):
            yield from self.inner.parts(columns, labels, memory)
            return
        read = list(dict.fromkeys([*self._levels, *labels.tolist()]))
        for part in self.inner.parts(own, np.array(read), memory):
            codes = self._codes(part.labels[: len(self._levels)], part.first_row)
            source = self._source(columns, part.source if len(own) else None, codes)
            yield part._replace(source=source, labels=[part.labels[read.index(at)] for at in labels.tolist()])

    def _codes(self, labels: Sequence["pl.Series"], first_row: int) -> Array:
        codes = np.empty((len(labels[0]), len(labels)), np.int32)
        for at, (series, (column, levels)) in enumerate(zip(labels, self._levels.items(), strict=True)):
            spellings, stored = as_levels(series, missing_categories(self) - set(levels))
            if self._missing == "error" and None in spellings:
                row = first_row + (stored == spellings.index(None)).argmax()
                raise InputError(
                    f"Row {row} (counting from 0) of column {self.name(column)!r} is missing.",
                    advise("Make that a category with", missing="mean"),
                    advise("To skip such rows, use", missing="drop"),
                )
            codes[:, at] = self._codes_of(spellings, column)[stored]
        return codes

    def _codes_of(self, spellings: Sequence[str | None], column: int) -> Array:
        """Notes those that have no indicator."""
        levels = self._levels[column]
        code_of: dict[str | None, int] = {composed(level): code for code, level in enumerate(levels)}
        if others := by_value({level for level in spellings if level not in code_of and level is not None}):
            known = by_value(levels)
            code_of |= {level: code_of[known[value]] for value, level in others.items() if value in known}
        code_of[None] = GAP_CODE if self._missing == "drop" else code_of.get(MISSING_LEVEL, UNSEEN_CODE)
        codes = np.array([code_of.get(level, UNSEEN_CODE) for level in spellings], np.int32)
        for at in np.flatnonzero(codes == UNSEEN_CODE).tolist():
            self._unseen[f"{self.name(column)}={spellings[at] or MISSING_LEVEL}"] = None
        return codes

    def _source(self, columns: Positions, numbers: SliceableSource | None, codes: ByRow) -> "IndicatorSource":
        from pcakit._sources.indicators import IndicatorSource  # which imports SciPy

        places = np.full(self.n_columns, -1)
        places[columns] = np.arange(len(columns))
        firsts = self.inner.n_columns + np.cumsum([0, *map(len, self._levels.values())])[:-1]
        return IndicatorSource(numbers, places[self._inner_columns(columns)], codes, firsts, places)


def uncoded(table: Table) -> Table:
    """The table without any columns that were made from its categories."""
    return table.inner if isinstance(table, IndicatorTable) else table
