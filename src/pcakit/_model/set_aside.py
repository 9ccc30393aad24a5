"""Finding the rows that a robust fit set aside, in its training table whatever the order, and in no other.

Each row has a hash of its numbers, and a table the sum of its rows' hashes. A model keeps the hashes of the rows set
aside, enciphered with that of the table, which it does not keep. So only the whole table can tell which rows they are.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Floats, Positions, Workers, default_threads
from pcakit._base.silence import silenced
from pcakit._blocks import Block, BlockSize
from pcakit._model.projection import Projection
from pcakit._model.result import Result
from pcakit._operator import Reader, Resources
from pcakit._sources import NO_COLUMNS, Part, Table

Value = TypeVar("Value")

#: So many of the last of a float64's 52 bits are not hashed, since parsers of text disagree in the last few.
_IGNORED_BITS = 20
#: 2⁶⁴ over the golden ratio, which is the usual multiplier of a hash.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
#: The cells in a block, so few that it stays in cache.
_CACHED_CELLS = 1 << 16


def _scrambled(words: Array) -> Array:
    """Mixes the bits of each word in place, and returns the words. 0 stays 0, so sparse and dense rows hash alike."""
    for _ in range(2):
        words ^= words >> np.uint64(32)
        words *= _GOLDEN
    return words


def _rounded_words(numbers: Array) -> Array:
    """The bits of each number as a float64, rounded to leave out the last few."""
    values = np.add(numbers, 0.0, dtype=float)  # which turns −0 into 0
    values[np.isnan(values)] = np.nan  # of one sign and payload
    words: Array = values.view(np.uint64)
    words += np.uint64(1 << (_IGNORED_BITS - 1))
    words >>= np.uint64(_IGNORED_BITS)
    return words


class Totals(NamedTuple):
    """What one reading finds of a table, or of a run of its rows."""

    key: int  # the sum of all the rows' hashes
    n_rows: int
    chosen_hashes: Array  # of the rows that were asked for


@dataclass(frozen=True)
class HashedTable:
    """The hashes of a table's rows. Every question reads it again, so that nothing is held for each row."""

    parts: Callable[[], Iterable[Part]]
    memory: float
    columns: Positions | None = None  # those of the parts that count, if not all do

    def _of_block(self, block: Block) -> Array:
        """The hash of each row of a block."""
        if self.columns is not None:
            block = block.only(self.columns)
        n_columns = block.count(COLUMNS)
        odd_factors = _scrambled(np.arange(1, n_columns + 1, dtype=np.uint64)) | np.uint64(1)
        # The cells' hashes are cut so short that float64, with its 53 bits, adds those of a row exactly.
        n_cut_bits = np.uint64(11 + n_columns.bit_length())
        row_sums = []
        for piece in block.cellwise():
            cells = piece.on_host()
            words = _rounded_words(cells.values)
            words *= cells.expand(odd_factors, COLUMNS)
            row_sums.append(cells.totals(_scrambled(words) >> n_cut_bits, ROWS))
        return _scrambled(np.concatenate(row_sums).astype(np.uint64) + np.uint64(1))

    def _each_run(self, use: Callable[[Positions, Array], Value]) -> Iterator[Value]:
        """What `use` makes of each run of rows, from their positions and their hashes."""
        for part in self.parts():

            def add_block(values: list[Value], block: Block, first_row: int = part.first_row) -> None:
                values.append(use(first_row + np.r_[block.lines], self._of_block(block)))

            with Workers(default_threads(), limit_blas=False) as workers:
                reader = Reader(part.source.with_weights(None), Resources(workers, self.memory), name=str)
                yield from reader.fold(ROWS, list, add_block, list.extend, size=BlockSize(_CACHED_CELLS))

    def totals(self, rows: Positions = NO_COLUMNS) -> Totals:
        """The table's hash and its number of rows, with the sorted hashes of these ascending rows."""

        def totals_of_run(positions: Positions, hashes: Array) -> Totals:
            start, stop = np.searchsorted(rows, [positions[0], positions[-1] + 1])
            chosen_hashes = hashes[rows[start:stop] - positions[0]]
            return Totals(key=int(hashes.sum()), n_rows=len(hashes), chosen_hashes=chosen_hashes)

        runs = list(self._each_run(totals_of_run))
        chosen_hashes = np.concatenate([np.zeros(0, np.uint64), *(run.chosen_hashes for run in runs)])
        return Totals(
            key=sum(run.key for run in runs) % 2**64,
            n_rows=sum(run.n_rows for run in runs),
            chosen_hashes=np.sort(chosen_hashes),
        )

    def rows_with(self, wanted: Array) -> Positions:
        """The positions of the rows that have one of these ascending hashes."""

        def matches_in_run(positions: Positions, hashes: Array) -> Positions:
            nearest = wanted.take(np.searchsorted(wanted, hashes), mode="clip")
            return np.asarray(positions[nearest == hashes])

        return np.sort(np.concatenate(list(self._each_run(matches_in_run))))


def _enciphered(words: Array, key: int) -> Array:
    """The words under a stream cipher with this key. The same call deciphers them."""
    stream = hashlib.shake_256(key.to_bytes(8, "little")).digest(8 * len(words))
    return np.asarray(words ^ np.frombuffer(stream, "<u8"))


def marks_of(tables: Sequence[HashedTable], rows: Positions) -> Array:
    """A line for each table that is to be recognised: a 0, and the hashes of these rows of the first, enciphered."""
    first = tables[0].totals(rows)
    words = np.append(np.uint64(0), first.chosen_hashes)
    keys = [first.key, *(table.totals().key for table in tables[1:])]
    return np.array([_enciphered(words, key) for key in keys])


def rows_set_aside(result: Result, table: Table, weights: Floats | None = None) -> Positions:
    """Where the rows that were set aside lie in this table. It has none unless it holds just the rows of the fit."""
    training = result.training
    if not len(training.set_aside):
        return NO_COLUMNS
    table = result.layout.adapted(table)
    columns = result.layout.find_in(table)
    hashed = HashedTable(lambda: table.parts(columns, NO_COLUMNS, training.memory), training.memory)
    totals = hashed.totals()
    for line in training.marks:
        words = _enciphered(line, totals.key)
        if words[0] == 0:  # so this table had the key
            return hashed.rows_with(words[1:])

    if totals.n_rows not in (training.n_rows, training.n_rows + len(training.held_out)):
        return NO_COLUMNS
    if weights is None:
        weights = np.ones(totals.n_rows)
    return _in_rounded_copy(result, table, weights)


def _in_rounded_copy(result: Result, table: Table, weights: Floats) -> Positions:
    """The rows set aside, if the table is a rounded copy of the training table. No hash survives rounding.

    A guess at the rows holds if the others have the fit's variance on every component.
    """
    training = result.training
    squares = _squared_scores_and_q(result, table)
    if len(squares) > training.n_rows:  # with the rows that were held out
        weights = _without_rows(weights, training.held_out, len(squares))
        guesses = [training.set_aside]
    else:
        in_same_order = training.set_aside - np.searchsorted(training.held_out, training.set_aside)
        guesses = [in_same_order, _furthest(result, squares)]

    fitted_variances = result.explained_variance
    tolerance = 0.05 if result.steps.estimates_gaps and training.n_gaps else 1e-3
    for rows in guesses:
        variances = _without_rows(weights, rows, len(squares)) @ squares[:, :-1] / (training.weight - training.ddof)
        is_fitted = np.allclose(variances, fitted_variances, rtol=tolerance, atol=1e-6 * fitted_variances[0])
        if is_fitted and rows.max() < len(squares):
            return rows
    return NO_COLUMNS


def _squared_scores_and_q(result: Result, table: Table) -> Floats:
    """A line for each row of the table, with its squared scores and then its Q. A row with no result gets zeros."""

    def measure(z: Floats) -> Floats:
        scores = z @ result.components.T
        distances = np.linalg.norm(z - scores @ result.components, axis=1)
        return np.column_stack([scores, distances]) ** 2

    projection = Projection(result, table, as_fitted=True)
    with silenced():
        by_part = [projection.each_row(part, measure) for part in projection.parts()]
        return np.asarray(np.nan_to_num(np.concatenate(by_part)))


def _without_rows(weights: Floats, rows: Positions, n_rows: int) -> Floats:
    """The weights, with 0 for these rows."""
    return np.where(np.isin(np.arange(n_rows), rows), 0, weights)


def _furthest(result: Result, squares: Floats) -> Positions:
    """The rows that lie furthest out by their squared scores and Q, as many as were set aside."""
    variances = np.append(result.explained_variance, result.spectrum.tail_variance.sum())
    distances = squares @ (1 / np.where(variances > 0, variances, np.inf))
    return np.sort(np.argsort(-distances)[: len(result.training.set_aside)])
