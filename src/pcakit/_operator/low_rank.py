"""Matrices with an entry for each row of the data, which are worked out only where they are needed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import COLUMNS, ROWS, Floats, Positions
from pcakit._blocks import Block
from pcakit._sources.row_values import run_length, runs_of


@dataclass(frozen=True)
class OnDemand:
    """A matrix with a column for each row of the data. Indexed as `[:, rows]`, it works out only those."""

    shape: tuple[int, int]
    of_rows: Callable[[slice], Floats]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: tuple[slice, slice]) -> Floats:
        entries, rows = key
        bounded_rows = slice(*rows.indices(self.shape[1]))
        return self.of_rows(bounded_rows)[entries]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        whole = np.empty(self.shape, dtype)
        for rows in short_runs(self):
            whole[:, rows] = self[:, rows]
        return whole

    def __neg__(self) -> Floats:
        return -np.asarray(self)

    def held_within(self, room: float) -> "Floats | OnDemand":
        """The matrix as an array if that takes no more than `room` bytes, and otherwise as it is."""
        n_bytes = 8 * self.shape[0] * self.shape[1]
        return np.asarray(self) if n_bytes <= room else self


def short_runs(matrix: Floats | OnDemand) -> Iterator[slice]:
    """Runs of the data's rows, which are the matrix's columns, so short that several copies of one fit the budget."""
    return runs_of(matrix.shape[1], run_length(32 * max(1, len(matrix))))


class LowRank(NamedTuple):
    """The matrix rowsᵀ columns, which is never formed."""

    rows: Floats | OnDemand  # rank × the data's rows
    columns: Floats  # rank × the data's columns

    def plus(self, other: "LowRank") -> "LowRank":
        return LowRank(np.vstack([self.rows, other.rows]), np.vstack([self.columns, other.columns]))

    def factors_in(self, block: Block) -> tuple[Floats, Floats]:
        """The two factors, cut to the rows and the columns of a block."""
        return self.rows[:, block.span(ROWS)], self.columns[:, block.span(COLUMNS)]

    def at(self, rows: Positions, columns: Positions) -> Floats:
        """The entries at these pairs of a row and a column. The rows must ascend."""
        entries = np.zeros(len(rows))
        for run in short_runs(self.rows):
            first, last = np.searchsorted(rows, [run.start, run.stop])
            rows_in_run = rows[first:last] - run.start
            for left, right in zip(self.rows[:, run], self.columns, strict=True):
                entries[first:last] += left[rows_in_run] * right[columns[first:last]]
        return entries
