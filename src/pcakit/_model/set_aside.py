"""Finding the rows that a robust fit set aside, in its training table whatever the order, and in no other.

Each row has a hash of its numbers, and a table the sum of its rows' hashes. A model keeps the hashes of the rows set
aside, enciphered with that of the table, which it does not keep. So only the whole table can tell which rows they are.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Floats, Positions, Workers, default_threads
from pcakit._base.silence import silenced
from pcakit._blocks import Block, BlockSize
from pcakit._model.projection import Projection
from pcakit._model.result import Result
from pcakit._operator import Reader, Resources
from pcakit._sources import NO_COLUMNS, Part, Table

Found = TypeVar("Found")

#: Of a float64's 52 bits. Parsers of text disagree in the last few.
_IGNORED_BITS = 20
_GOLDEN, _CACHED_CELLS = np.uint64(0x9E3779B97F4A7C15), 1 << 16


def _scrambled(words: Array) -> Array:
    """In place. It takes 0 to 0, so a sparse matrix hashes as a dense one does."""
    for _ in range(2):
        words ^= words >> np.uint64(32)
        words *= _GOLDEN
    return words


@dataclass(frozen=True)
class Hashed:
    """The hashes of a table's rows. Every question reads it again, so that nothing is held for each row."""

    parts: Callable[[], Iterable[Part]]
    memory: float
    columns: Positions | None = None  # of the parts' own, if not all count

    def _of_block(self, block: Block) -> Array:
        block = block if self.columns is None else block.only(self.columns)
        n_columns, runs = block.count(COLUMNS), []
        keys = _scrambled(np.arange(1, n_columns + 1, dtype=np.uint64)) | np.uint64(1)
        for cells in (part.on_host() for part in block.cellwise()):
            values = np.add(cells.values, 0.0, dtype=float)  # which turns −0 into 0
            values[np.isnan(values)] = np.nan  # of one sign and payload
            words = values.view(np.uint64)
            words += np.uint64(1 << (_IGNORED_BITS - 1))
            words >>= np.uint64(_IGNORED_BITS)
            words *= cells.expand(keys, COLUMNS)
            # So short that float64 adds a row's words exactly.
            runs.append(cells.totals(_scrambled(words) >> np.uint64(11 + n_columns.bit_length()), ROWS))
        return _scrambled(np.concatenate(runs).astype(np.uint64) + np.uint64(1))

    def _each(self, use: Callable[[Positions, Array], Found]) -> Iterator[Found]:
        """What `use` makes of runs of rows, from their positions and their hashes."""
        for part in self.parts():

            def add(found: list[Found], block: Block, first: int = part.first_row) -> None:
                found.append(use(first + np.r_[block.lines], self._of_block(block)))

            with Workers(default_threads(), limit_blas=False) as workers:
                reader = Reader(part.source.with_weights(None), Resources(workers, self.memory), str)
                yield from reader.fold(ROWS, list, add, list.extend, 0, BlockSize(_CACHED_CELLS))

    def totals(self, rows: Positions = NO_COLUMNS) -> tuple[int, int, Array]:
        """The table's hash, its number of rows, and the hashes of these rows."""

        def use(positions: Positions, hashes: Array) -> tuple[int, int, Array]:
            first, last = np.searchsorted(rows, [positions[0], positions[-1] + 1])
            return int(hashes.sum()), len(hashes), hashes[rows[first:last] - positions[0]]

        sums, counts, chosen = zip((0, 0, np.zeros(0, np.uint64)), *self._each(use), strict=True)
        return sum(sums) % 2**64, sum(counts), np.sort(np.concatenate(chosen))

    def rows_with(self, wanted: Array) -> Positions:
        """For ascending hashes."""

        def use(positions: Positions, hashes: Array) -> Positions:
            return np.asarray(positions[wanted.take(np.searchsorted(wanted, hashes), mode="clip") == hashes])

        return np.sort(np.concatenate(list(self._each(use))))


def _enciphered(words: Array, key: int) -> Array:
    """Twice over, it gives the words back."""
    stream = hashlib.shake_256(key.to_bytes(8, "little")).digest(8 * len(words))
    return np.asarray(words ^ np.frombuffer(stream, "<u8"))


def marks_of(tables: Sequence[Hashed], rows: Positions) -> Array:
    """A line for each table that is to be recognised: a 0, and the hashes of these rows of the first, enciphered."""
    key, _, hashes = tables[0].totals(rows)
    keys = [key, *(table.totals()[0] for table in tables[1:])]
    return np.array([_enciphered(np.append(np.uint64(0), hashes), key) for key in keys])


def rows_set_aside(model: Result, table: Table, weights: Floats | None = None) -> Positions:
    """Their positions in this table. There are none unless it holds just the rows that the fit was given."""
    how = model.training
    if not len(how.set_aside):
        return NO_COLUMNS
    table = model.layout.adapted(table)
    columns = model.layout.find_in(table)
    hashed = Hashed(lambda: table.parts(columns, NO_COLUMNS, how.memory), how.memory)
    key, n_rows, _ = hashed.totals()
    for words in (_enciphered(line, key) for line in how.marks):
        if words[0] == 0:
            return hashed.rows_with(words[1:])
    if n_rows not in (how.n_rows, how.n_rows + len(how.held_out)):
        return NO_COLUMNS
    return _in_rounded_copy(model, table, np.ones(n_rows) if weights is None else weights)


def _in_rounded_copy(model: Result, table: Table, weights: Floats) -> Positions:
    """No hash survives rounding. A guess at the rows holds if the others have the fit's variance on every component."""
    how, projection = model.training, Projection(model, table, as_fitted=True)

    def measure(z: Floats) -> Floats:
        scores = z @ model.components.T
        return np.column_stack([scores, np.linalg.norm(z - scores @ model.components, axis=1)]) ** 2

    with silenced():
        squares = np.nan_to_num(np.concatenate([projection.each_row(part, measure) for part in projection.parts()]))
    if len(squares) > how.n_rows:  # with the rows that were held out
        weights = np.where(np.isin(np.arange(len(squares)), how.held_out), 0, weights)
        guesses = [how.set_aside]
    else:
        guesses = [how.set_aside - np.searchsorted(how.held_out, how.set_aside), _furthest(model, squares)]
    tolerance = 0.05 if model.steps.estimates_gaps and how.n_gaps else 1e-3
    for rows in guesses:
        kept = np.where(np.isin(np.arange(len(squares)), rows), 0, weights)
        variances = kept @ squares[:, :-1] / (how.weight - how.ddof)
        is_fitted = np.allclose(variances, model.explained_variance, tolerance, 1e-6 * model.explained_variance[0])
        if is_fitted and rows.max() < len(squares):
            return rows
    return NO_COLUMNS


def _furthest(model: Result, squares: Floats) -> Positions:
    """As many as were set aside, from their squared scores and Q."""
    variances = np.append(model.explained_variance, model.spectrum.tail_variance.sum())
    distances = squares @ (1 / np.where(variances > 0, variances, np.inf))
    return np.sort(np.argsort(-distances)[: len(model.training.set_aside)])
