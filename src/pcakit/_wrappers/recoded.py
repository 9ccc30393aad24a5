"""A table whose answers in words are numbers (`ratings`), or some of whose numbers are gaps (`na`)."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pcakit._base import DEFAULT_MEMORY, ROWS, Floats, InputError, Positions, listed, option, option_name, tuning
from pcakit._findings import advise
from pcakit._sources import NO_COLUMNS, ArraySource, Part, Table, counts_as_float32
from pcakit._sources.levels import MISSING_LABELS, as_levels, folded
from pcakit._sources.parsed import Chunk
from pcakit._sources.row_values import runs_of
from pcakit._sources.stream import StreamTable, chunk_bytes
from pcakit._wrappers.base import WrappedTable

if TYPE_CHECKING:
    import polars as pl

#: Up to this width, a text file's columns of numbers are searched for words too.
_SEARCHED_COLUMNS = 1000


class RecodedTable(WrappedTable, StreamTable):
    """`gaps` are the codes of each column, and `rated` the columns of answers."""

    def __init__(self, whole: Table, gaps: Mapping[int, Floats], ratings: Sequence[str], rated: Sequence[int]) -> None:
        self.wrap(whole)
        self.numbers_as_text = [column for column in whole.numbers_as_text if column not in rated]
        self._gaps, self._ratings, self._rated = gaps, ratings, np.array(rated, np.intp)

    def numeric(self) -> Positions:
        return np.union1d(self.inner.numeric(), self._rated)

    def _inner_columns(self, columns: Positions) -> Positions:
        return columns[~np.isin(columns, self._rated)]

    def traits(self, columns: Positions) -> Any:
        return self.inner.traits(columns)

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        is_single = len(self._inner_columns(columns)) == len(columns) and counts_as_float32(self.inner.dtype(columns))
        return np.dtype(np.float32 if is_single else float)

    def check_weights_column(self, column: int) -> None:
        if column not in self._rated:
            self.inner.check_weights_column(column)

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        for part in self.parts(variables, labels, 32 * size):
            yield Chunk(part.to_array(), part.labels)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        is_rated, dtype = np.isin(columns, self._rated), self.dtype(columns)
        rated = columns[is_rated].tolist()
        # In ascending order, since a sample sheet's columns come after the table's own whatever is asked.
        read = sorted({*rated, *labels.tolist()})
        length = max(1, chunk_bytes(memory) // (8 * max(1, len(columns))))
        for part in self.inner.parts(columns[~is_rated], np.array(read, np.intp), memory):
            for rows in runs_of(part.source.n_rows, length):
                series = {column: label[rows] for column, label in zip(read, part.labels, strict=True)}
                numbers = np.empty((rows.stop - rows.start, len(columns)), dtype)
                if not is_rated.all():
                    numbers[:, ~is_rated] = part.source.load(ROWS, rows).toarray()
                for place, column in zip(np.flatnonzero(is_rated), rated, strict=True):
                    numbers[:, place] = self._codes_of(series[column], column)
                self._mark_gaps(numbers, columns)
                names = None if part.row_names is None else part.row_names[rows]
                beside = [series[column] for column in labels.tolist()]
                yield Part(ArraySource(numbers, None, None), part.first_row + rows.start, names, beside)

    def _first_parts(self, columns: Positions, labels: Positions, memory: float) -> Iterator[Part]:
        return self.parts(columns, labels, memory)

    def _mark_gaps(self, numbers: Floats, columns: Positions) -> None:
        for place, column in enumerate(columns.tolist()):
            if column in self._gaps and column not in self._rated:
                cells = numbers[:, place]
                cells[np.isin(cells, self._gaps[column].astype(cells.dtype))] = np.nan

    def _codes_of(self, answers: "pl.Series", column: int) -> Floats:
        spellings, stored = as_levels(answers, ())
        code_of: dict[str, float] = dict.fromkeys(map(folded, ("", *MISSING_LABELS, *self.origin.na)), np.nan)
        code_of |= {folded(answer): code for code, answer in enumerate(self._ratings, 1)}
        if unknown := [text for text in spellings if text is not None and folded(text) not in code_of]:
            raise InputError(
                f"Column {self.name(column)!r} has the answer {unknown[0]!r}, which is not among the ",
                option_name("ratings"),
                f" ({listed(self._ratings, 12)}). Add it in its place.",
                advise("If it is no answer, use", na=unknown[0]),
            )
        return np.array([code_of[folded(text or "")] for text in spellings], float)[stored]


def can_be_recoded(table: Table) -> bool:
    """Whether a `RecodedTable` can stand for this table. It makes every part dense."""
    return table.origin.field.is_free_form and not table.origin.is_sparse


def rated_columns(table: Table, ratings: Sequence[str], needed: Sequence[str] | None) -> list[int]:
    """Those whose first rows are mostly among the ratings; and for a model, any of its variables that holds words."""
    numeric = table.numeric()
    candidates = np.setdiff1d(np.arange(table.n_columns), numeric)
    if isinstance(table, StreamTable) and table.is_text and table.n_columns <= _SEARCHED_COLUMNS:
        # Words may stand among numbers, as "1 - Never", 2, 3, … do.
        candidates = np.arange(table.n_columns)
    known, no_answers = set(map(folded, ratings)), set(map(folded, ("", *MISSING_LABELS, *table.origin.na)))
    words = {answer for answer in known if not answer.isdecimal()}
    head = table.head(NO_COLUMNS, candidates, tuning.GLIMPSED_ROWS)
    rated = []
    for column, series in zip(candidates.tolist(), head.labels, strict=True):
        levels = {folded(answer) for answer in series.to_list() if isinstance(answer, str)} - (no_answers - known)
        is_needed = column not in numeric and table.name(column) in (needed or ())
        if is_needed or (levels & words and len(levels & known) > len(levels) / 2):
            rated.append(column)
    if not rated and needed is None:
        raise InputError(option("ratings"), f" names {listed(ratings)}, which no column holds. Check their spelling.")
    return rated
