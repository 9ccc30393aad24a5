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

    def key_and_hashes(self, rows: Positions = NO_COLUMNS) -> tuple[int, Array]:
        """The table's hash, and those of these rows."""

        def use(positions: Positions, hashes: Array) -> tuple[int, Array]:
            first, last = np.searchsorted(rows, [positions[0], positions[-1] + 1])
            return int(hashes.sum()), hashes[rows[first:last] - positions[0]]

        runs = list(self._each(use))
        chosen = np.concatenate([np.zeros(0, np.uint64), *(hashes for _, hashes in runs)])
        return sum(total for total, _ in runs) % 2**64, np.sort(chosen)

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
    key, hashes = tables[0].key_and_hashes(rows)
    keys = [key, *(table.key_and_hashes()[0] for table in tables[1:])]
    return np.array([_enciphered(np.append(np.uint64(0), hashes), key) for key in keys])


def rows_set_aside(model: Result, table: Table, weights: Floats | None = None) -> Positions:
    """Their positions in this table. There are none unless it holds just the rows that the fit was given."""
    how = model._training
    if not len(how.set_aside):
        return NO_COLUMNS
    if not len(how.marks):
        return how.set_aside if _give_the_fit(model, table, weights) else NO_COLUMNS
    table = model._layout.adapted(table)
    columns = model._layout.find_in(table)
    hashed = Hashed(lambda: table.parts(columns, NO_COLUMNS, how.memory), how.memory)
    key, _ = hashed.key_and_hashes()
    for words in (_enciphered(line, key) for line in how.marks):
        if words[0] == 0:
            return hashed.rows_with(words[1:])
    return NO_COLUMNS


def _give_the_fit(model: Result, table: Table, weights: Floats | None) -> bool:
    """A file of format 3 has only positions. They hold if the other rows have the fit's variance on every component."""
    how, projection = model._training, Projection(model, table, as_fitted=True)
    with silenced():
        scores = np.concatenate([projection.scores(part, model.components) for part in projection.parts()])
    if len(scores) != how.n_rows or how.set_aside[-1] >= len(scores):
        return False
    kept = np.ones(len(scores)) if weights is None else weights.copy()
    kept[how.set_aside] = 0
    variances = kept @ np.nan_to_num(scores) ** 2 / (how.weight - how.ddof)
    tolerance = 0.05 if model._steps.fill.estimates_gaps and how.n_gaps else 1e-3
    return np.allclose(variances, model.explained_variance, tolerance, 1e-6 * model.explained_variance[0])
