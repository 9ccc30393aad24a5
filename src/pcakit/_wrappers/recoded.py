"""A table whose answers in words are numbers (`ratings`), or some of whose numbers are gaps (`na`)."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pcakit._base import ROWS, Floats, InputError, Positions, listed, option, option_name, tuning
from pcakit._findings import advise
from pcakit._sources import NO_COLUMNS, ArraySource, Part, Table, Traits, counts_as_float32
from pcakit._sources.levels import MISSING_LABELS, as_levels, folded
from pcakit._sources.parsed import Chunk
from pcakit._sources.row_values import runs_of
from pcakit._sources.stream import CHUNKS_IN_MEMORY, StreamTable, rows_per_chunk
from pcakit._wrappers.base import WrappedTable

if TYPE_CHECKING:
    import polars as pl

#: Up to this width, a text file's columns of numbers are searched for words too.
_SEARCHED_COLUMNS = 1000


class RecodedTable(WrappedTable, StreamTable):
    """A table whose `rated` columns hold 1, 2, … for the answers in `ratings`, and whose codes for gaps are NaN.

    `gaps` gives those codes by column.
    """

    def __init__(self, whole: Table, gaps: Mapping[int, Floats], ratings: Sequence[str], rated: Sequence[int]) -> None:
        self.wrap(whole)
        self.numbers_as_text = [column for column in whole.numbers_as_text if column not in rated]
        self._gap_codes = gaps
        self._ratings = ratings
        self._rated = np.array(rated, np.intp)

    def numeric(self) -> Positions:
        return np.union1d(self.inner.numeric(), self._rated)

    def _inner_columns(self, columns: Positions) -> Positions:
        return columns[~np.isin(columns, self._rated)]

    def traits(self, columns: Positions) -> Traits:
        return self.inner.traits(columns)

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        has_ratings = np.isin(columns, self._rated).any()
        is_float32 = not has_ratings and counts_as_float32(self.inner.dtype(columns))
        return np.dtype(np.float32 if is_float32 else float)

    def check_weights_column(self, column: int) -> None:
        if column not in self._rated:
            self.inner.check_weights_column(column)

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        for part in self.parts(variables, labels, CHUNKS_IN_MEMORY * size):
            yield Chunk(part.to_array(), part.labels)

    def _read_parts(self, columns: Positions, labels: Positions, memory: float, *, reads_ahead: bool) -> Iterator[Part]:
        """Yields the inner table's parts, recoded a chunk at a time. Any reading ahead is left to that table."""
        is_rated = np.isin(columns, self._rated)
        dtype = self.dtype(columns)
        # In ascending order, since a sample sheet's columns come after the table's own whatever is asked.
        read_labels = sorted({*columns[is_rated].tolist(), *labels.tolist()})
        length = rows_per_chunk(len(columns), memory)
        for part in self.inner.parts(columns[~is_rated], np.array(read_labels, np.intp), memory):
            for rows in runs_of(part.source.n_rows, length):
                series = {column: label[rows] for column, label in zip(read_labels, part.labels, strict=True)}
                numbers = np.empty((rows.stop - rows.start, len(columns)), dtype)
                if not is_rated.all():
                    numbers[:, ~is_rated] = part.source.load(ROWS, rows).toarray()
                for position in np.flatnonzero(is_rated):
                    column = int(columns[position])
                    numbers[:, position] = self._ratings_in(series[column], column)
                self._blank_gap_codes(numbers, columns)
                yield Part(
                    source=ArraySource(numbers, columns=None, weights=None),
                    first_row=part.first_row + rows.start,
                    row_names=None if part.row_names is None else part.row_names[rows],
                    labels=[series[column] for column in labels.tolist()],
                )

    def _blank_gap_codes(self, numbers: Floats, columns: Positions) -> None:
        """Overwrites with NaN each cell of `numbers` that is one of its column's codes for a gap."""
        for position, column in enumerate(columns.tolist()):
            if column in self._gap_codes and column not in self._rated:
                cells = numbers[:, position]
                is_gap = np.isin(cells, self._gap_codes[column].astype(cells.dtype))
                cells[is_gap] = np.nan

    def _ratings_in(self, answers: "pl.Series", column: int) -> Floats:
        """Each answer's number among the ratings, from 1, or NaN for no answer. Any other answer is refused."""
        spellings, spelling_of_row = as_levels(answers, missing=())
        number_of: dict[str, float] = dict.fromkeys(_non_answers(self), np.nan)
        number_of |= {folded(answer): number for number, answer in enumerate(self._ratings, 1)}
        texts = ["" if spelling is None else spelling for spelling in spellings]
        unknown = [text for text in texts if folded(text) not in number_of]
        if unknown:
            raise InputError(
                f"Column {self.name(column)!r} has the answer {unknown[0]!r}, which is not among the ",
                option_name("ratings"),
                f" ({listed(self._ratings, 12)}). Add it in its place.",
                advise("If it is no answer, use", na=unknown[0]),
            )
        return np.array([number_of[folded(text)] for text in texts], float)[spelling_of_row]


def _non_answers(table: Table) -> set[str]:
    """The folded spellings that mean no answer in this table."""
    return {folded(text) for text in ("", *MISSING_LABELS, *table.origin.na)}


def can_be_recoded(table: Table) -> bool:
    """Whether a `RecodedTable` can stand for this table. It makes every part dense."""
    return table.origin.field.is_free_form and not table.origin.is_sparse


def rated_columns(table: Table, ratings: Sequence[str], needed: Sequence[str] | None) -> list[int]:
    """The columns whose first answers are mostly among the ratings, and any that a model `needed` and holds words."""
    numeric = table.numeric()
    candidates = np.arange(table.n_columns)
    # In text, words may stand among numbers, as "1 - Never", 2, 3, … do.
    searches_numbers = isinstance(table, StreamTable) and table.is_text and table.n_columns <= _SEARCHED_COLUMNS
    if not searches_numbers:
        candidates = np.setdiff1d(candidates, numeric)
    known = set(map(folded, ratings))
    known_words = {answer for answer in known if not answer.isdecimal()}
    ignored = _non_answers(table) - known
    head = table.head(NO_COLUMNS, candidates, tuning.GLIMPSED_ROWS)
    rated = []
    for column, series in zip(candidates.tolist(), head.labels, strict=True):
        answers = {folded(answer) for answer in series.to_list() if isinstance(answer, str)} - ignored
        is_needed = needed is not None and column not in numeric and table.name(column) in needed
        is_mostly_rated = not answers.isdisjoint(known_words) and len(answers & known) > len(answers) / 2
        if is_needed or is_mostly_rated:
            rated.append(column)
    if not rated and needed is None:
        raise InputError(option("ratings"), f" names {listed(ratings)}, which no column holds. Check their spelling.")
    return rated
