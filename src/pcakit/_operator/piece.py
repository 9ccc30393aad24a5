"""One block's part of the prepared matrix, and its products."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import Floats, Positions, cached_rows
from pcakit._blocks import Block
from pcakit._operator.gram import GramSum
from pcakit._sources.row_values import run_length, runs_of


@dataclass(frozen=True)
class OnDemand:
    """A matrix with a column for each row of the data. Indexed as `[:, rows]`, it works out only those."""

    shape: tuple[int, int]
    of_rows: Callable[[slice], Floats]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: tuple[slice, slice]) -> Floats:
        return self.of_rows(slice(*key[1].indices(self.shape[1])))[key[0]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        whole = np.empty(self.shape, dtype)
        for rows in short_runs(self):
            whole[:, rows] = self[:, rows]
        return whole

    def __neg__(self) -> Floats:
        return -np.asarray(self)

    def held_within(self, room: float) -> "Floats | OnDemand":
        return np.asarray(self) if 8 * self.shape[0] * self.shape[1] <= room else self


def short_runs(matrix: Floats | OnDemand) -> Iterator[slice]:
    """Of the data's rows, which are its columns: so few that several copies of a run fit the budget."""
    return runs_of(matrix.shape[1], run_length(32 * max(1, len(matrix))))


class LowRank(NamedTuple):
    """The matrix rowsᵀ columns, which is never formed."""

    rows: Floats | OnDemand  # rank × the data's rows
    columns: Floats  # rank × its columns

    def plus(self, other: "LowRank") -> "LowRank":
        return LowRank(np.vstack([self.rows, other.rows]), np.vstack([self.columns, other.columns]))

    def at(self, rows: Positions, columns: Positions) -> Floats:
        """The entries at these pairs, whose rows ascend."""
        entries = np.zeros(len(rows))
        for run in short_runs(self.rows):
            pairs = slice(*np.searchsorted(rows, [run.start, run.stop]))
            within = rows[pairs] - run.start
            for left, right in zip(self.rows[:, run], self.columns, strict=True):
                entries[pairs] += left[within] * right[columns[pairs]]
        return entries


class Piece(NamedTuple):
    """Lines of A, or of Aᵀ, as P = diag(line_scale) (block − line_termsᵀ place_terms) diag(place_scale)."""

    block: Block
    line_scale: Floats
    line_terms: Floats
    place_scale: Floats
    place_terms: Floats
    single: bool

    def forward(self, vectors: Floats) -> Floats:
        """P vectorsᵀ."""
        vectors = np.multiply(vectors, self.place_scale, order="C")
        scores: Floats = np.dot(self.line_terms.T, -(self.place_terms @ vectors.T))
        self.block.multiply(vectors, scores, self.line_scale, None, self.single)
        return scores

    def forward_in_place(self, vectors: Floats) -> Any:
        """The same where the block lives, for rows that have no weights."""
        vectors = np.multiply(vectors, self.place_scale, order="C")
        return self.block.scores_in_place(vectors, self.line_terms, -(self.place_terms @ vectors.T), self.single)

    def backward(self, scores: Floats, out: Floats) -> None:
        """out += scoresᵀ P."""
        product = np.zeros(out.shape)
        self.block.multiply(None, scores, self.line_scale, product, self.single)
        self._add(product, (self.line_scale * self.line_terms) @ scores, out)

    def there_and_back(self, vectors: Floats, out: Floats) -> None:
        """out += vectors PᵀP."""
        vectors = np.multiply(vectors, self.place_scale, order="C")
        offsets = -(self.place_terms @ vectors.T)
        self._add(*self.block.there_and_back(vectors, self.line_terms, offsets, self.line_scale, self.single), out)

    def _add(self, product: Floats, sums: Floats, out: Floats) -> None:
        for rows in cached_rows(product):
            strip = product[rows]
            strip -= np.dot(sums.T[rows], self.place_terms)
            strip *= self.place_scale
            out[rows] += strip

    def add_gram(self, total: GramSum) -> None:
        """PᵀP, but for `place_scale`: (M − aᵀc)ᵀ(M − aᵀc) = MᵀM − sᵀc − cᵀ(s − a aᵀ c), with s = a M."""
        a, c, s = self.line_scale * self.line_terms, self.place_terms, np.zeros(self.place_terms.shape)
        s[0], _ = total.add(self.block, self.line_scale, a[0])
        if len(a) > 1:
            self.block.multiply(None, a[1:].T.copy(), self.line_scale, s[1:], False)
        for left, right in zip([*-s, *-c], [*c, *s - np.dot(a @ a.T, c)], strict=True):
            total.correct(left, right)

    def dense_strips(self, least_lines: int = 1) -> Iterator[Floats]:
        for lines, strip in self.block.strips(least_lines):
            strip -= np.dot(self.line_terms.T[lines], self.place_terms)
            yield strip * self.line_scale[lines, None] * self.place_scale

    def squares_by_place(self) -> Floats:
        if self.line_terms.any():
            return np.asarray(sum(np.square(strip).sum(axis=0) for strip in self.dense_strips()))
        return self.block.squares_by_place(self.line_scale) * self.place_scale**2

    def squared_lengths(self) -> Floats:
        """Of each line, for a piece of rows that have no weights."""
        if len(self.line_terms) > 1:
            return np.concatenate([np.square(strip).sum(axis=1) for strip in self.dense_strips()])
        (block,) = self.block.cellwise()
        return block.squared_lengths(self.place_scale, self.place_terms[0] * self.place_scale)
