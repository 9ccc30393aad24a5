"""A table with one more column for each category, which is 1 in that category's rows. Only their codes are held."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse as sp

from pcakit._base import COLUMNS, DEFAULT_MEMORY, ROWS, Array, Axis, Floats, InputError, Positions, listed, tuning
from pcakit._base.memory import using_budget
from pcakit._blocks import Block, DenseBlock, SparseBlock
from pcakit._findings import Finding, advise, warning
from pcakit._sources.base import NO_COLUMNS, SliceableSource, Source, check_one_for_each_row, counts_as_float32
from pcakit._sources.columns import ColumnFinder
from pcakit._sources.derived import DerivedTable
from pcakit._sources.joined import as_csr
from pcakit._sources.levels import (
    MISSING_LEVEL,
    as_levels,
    by_value,
    composed,
    indicator_names,
    label_runs,
    missing_categories,
)
from pcakit._sources.row_values import ByRow, collected, room_for
from pcakit._sources.table import Part, Table, Traits

if TYPE_CHECKING:
    import polars as pl

#: In place of a code: a level that has no column; and a missing one, where that is to be a missing value.
_UNSEEN, _GAP = -1, -2
_MOST_DENSITY = 0.1


class IndicatorTable(DerivedTable):
    """`levels` are by the column's name. A column that the table lacks gets no indicators."""

    def __init__(self, whole: Table, levels: Mapping[str, Sequence[str]], missing: str | None) -> None:
        self._join(whole)
        self.n_rows, self.training_rows, self.left_out = whole.n_rows, whole.training_rows, whole.left_out
        known, names = ColumnFinder(whole).positions, indicator_names(levels)
        self._levels = {known[name]: own for name, own in levels.items() if name in known}
        added = [own for name in levels if name in known for own in names[name]]
        self.names, self.n_columns = [*map(whole.name, range(whole.n_columns)), *added], whole.n_columns + len(added)
        self.numbers_as_text = [column for column in whole.numbers_as_text if column not in self._levels]
        self._missing, self._unseen = missing, dict[str, None]()

    @property
    def uncoded(self) -> Table:
        return self._whole

    def traits(self, columns: Positions) -> Traits:
        traits = super().traits(columns)
        if "typed_names" in traits:
            given = iter(traits["typed_names"])
            traits["typed_names"] = [next(given) if at < self._whole.n_columns else self.name(at) for at in columns]
        return traits

    def numeric(self) -> Positions:
        own = np.setdiff1d(self._whole.numeric(), list(self._levels))
        return np.append(own, np.arange(self._whole.n_columns, self.n_columns))

    def labels_beside(self, columns: Positions) -> tuple[str, ...]:
        return super().labels_beside(np.union1d(columns, list(self._levels)))

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return super().dtype(columns) if len(self._own(columns)) else np.dtype(float)

    def weights_in(self, column: int) -> Floats:
        return self._whole.weights_in(column)

    def reports(self, known: Sequence[str]) -> list[Finding]:
        unseen = f"The fit did not see {listed(list(self._unseen))}. Such a category adds nothing to its row's scores."
        return super().reports(known) + ([warning("unseen-category", unseen)] if self._unseen else [])

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        with using_budget(memory):
            runs = label_runs(self._whole, np.array(list(self._levels)))
            codes = collected((self._codes(labels, first_row) for first_row, labels in runs), room_for())
        weights = self.weights_in(weights) if isinstance(weights, int) else weights
        check_one_for_each_row(weights, len(codes))
        numbers = self._whole.source(own, None, memory).stored() if len(own := self._own(columns)) else None
        return self._source(columns, numbers, codes).with_weights(weights)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        if len(own := self._own(columns)) == len(columns):
            yield from self._whole.parts(columns, labels, memory)
            return
        read = list(dict.fromkeys([*self._levels, *labels.tolist()]))
        for part in self._whole.parts(own, np.array(read), memory):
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
        code_of[None] = _GAP if self._missing == "drop" else code_of.get(MISSING_LEVEL, _UNSEEN)
        codes = np.array([code_of.get(level, _UNSEEN) for level in spellings], np.int32)
        for at in np.flatnonzero(codes == _UNSEEN).tolist():
            self._unseen[f"{self.name(column)}={spellings[at] or MISSING_LEVEL}"] = None
        return codes

    def _source(self, columns: Positions, numbers: SliceableSource | None, codes: ByRow) -> "IndicatorSource":
        places = np.full(self.n_columns, -1)
        places[columns] = np.arange(len(columns))
        firsts = self._whole.n_columns + np.cumsum([0, *map(len, self._levels.values())])[:-1]
        return IndicatorSource(numbers, places[self._own(columns)], codes, firsts, places)


class IndicatorSource(SliceableSource):
    """`places` takes a column of the table, such as a variable's first indicator plus a code, to one of the source."""

    def __init__(
        self, numbers: SliceableSource | None, of_numbers: Positions, codes: ByRow, firsts: Positions, places: Positions
    ) -> None:
        self._numbers, self._of_numbers, self._codes, self._firsts, self._places = (
            numbers,
            of_numbers,
            codes,
            firsts,
            places,
        )
        self.n_rows, self.n_columns, self.weights = len(codes), int(places.max()) + 1, None
        self.dtype = numbers.dtype if numbers and counts_as_float32(numbers.dtype) else np.dtype(float)
        self.on_disk, self.load_cost = bool(numbers and numbers.on_disk), 2e-9
        density = (len(firsts) + (numbers.density * numbers.n_columns if numbers else 0)) / self.n_columns
        if density < _MOST_DENSITY or (numbers and numbers.block_kind.skips_zeros):
            self.block_kind, self.density, self.load_cost = SparseBlock, density, 2e-8

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        """A block of columns is cut from all the rows, so there are few of them."""
        return super().cuts(axis, int(max(cells, self.cells / 16 * (axis == COLUMNS)) / self.density))

    def load(self, axis: Axis, lines: slice) -> Block:
        if axis == ROWS:
            cells = self._rows(lines)
        else:
            step = max(1, int(tuning.VIEWED_CELLS / (self.n_columns * self.density)))
            runs = (slice(first, min(first + step, self.n_rows)) for first in range(0, self.n_rows, step))
            strips = [self._rows(run)[:, lines].copy() for run in runs]
            cells = np.vstack(strips).T if self.block_kind is DenseBlock else sp.vstack(strips).T.tocsr()
        where = axis, lines.start, self.weights_of(axis, lines)
        if self.block_kind is DenseBlock:
            return DenseBlock(cells, *where)
        return SparseBlock(cells.data, *where, cells.indices, cells.indptr.astype(np.int64), cells.shape[1])

    def _rows(self, lines: slice) -> Any:
        """A missing value stands in its variable's first indicator alone, which is enough to drop the row."""
        codes, numbers = self._codes[lines], self._numbers.load(ROWS, lines) if self._numbers else None
        places = self._places[self._firsts + np.maximum(codes, 0)]
        is_stored, shape = (codes != _UNSEEN) & (places >= 0), (len(codes), self.n_columns)
        rows, places, ones = is_stored.nonzero()[0], places[is_stored], np.where(codes[is_stored] == _GAP, np.nan, 1)
        if self.block_kind is DenseBlock:
            dense = np.zeros(shape)
            dense[:, self._of_numbers], dense[rows, places] = numbers.toarray() if numbers else 0, ones
            return dense
        cells = sp.csr_array((ones, (rows, places)), shape)
        if numbers is None:
            return cells
        own = as_csr(numbers) if numbers.skips_zeros else sp.csr_array(numbers.toarray())
        return cells + sp.csr_array((own.data, self._of_numbers[own.indices], own.indptr), shape)
