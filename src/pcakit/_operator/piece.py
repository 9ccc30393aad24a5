"""One block's piece of the prepared matrix, and its products."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import Floats, cached_rows
from pcakit._blocks import Block
from pcakit._operator.gram import GramSum

#: The mean and a sparse block's shifts make up to so many terms. Covariates and filled gaps make more.
_FEW_TERMS = 3


def term_corrections(a: Floats, c: Floats, s: Floats) -> tuple[Floats, Floats]:
    """Rows whose leftᵀ right takes the term aᵀc out of MᵀM, given s = a M.

    That is since (M − aᵀc)ᵀ(M − aᵀc) = MᵀM − sᵀc − cᵀ(s − a aᵀ c).
    """
    return -np.concatenate([s, c]), np.concatenate([c, s - np.dot(a @ a.T, c)])


class Piece(NamedTuple):
    """Lines of A, or of Aᵀ, as P = diag(line_scale) (block − line_termsᵀ place_terms) diag(place_scale)."""

    block: Block
    line_scale: Floats
    line_terms: Floats
    place_scale: Floats
    place_terms: Floats
    single: bool

    def forward(self, vectors: Floats) -> Floats:
        """The product P vectorsᵀ."""
        return self.forward_scaled(np.multiply(vectors, self.place_scale, order="C"))

    def forward_scaled(self, scaled: Floats) -> Floats:
        """`forward` for vectors that are multiplied by `place_scale` already."""
        if len(self.place_terms) <= _FEW_TERMS:
            # `transform` does not limit BLAS, whose threads would wake for this and then spin beside ours.
            offsets = -np.einsum("tj,kj->tk", self.place_terms, scaled)
        else:
            offsets = -(self.place_terms @ scaled.T)
        scores: Floats = np.dot(self.line_terms.T, offsets)
        self.block.multiply(scaled, scores, self.line_scale, None, self.single)
        return scores

    def forward_in_place(self, vectors: Floats) -> Any:
        """The product P vectorsᵀ as an array that lives where the block does. The rows must have no weights."""
        scaled = np.multiply(vectors, self.place_scale, order="C")
        offsets = -(self.place_terms @ scaled.T)
        return self.block.scores_in_place(scaled, self.line_terms, offsets, self.single)

    def backward(self, scores: Floats, out: Floats) -> None:
        """Adds scoresᵀ P to `out`. It overwrites `scores`."""
        product = np.zeros(out.shape)
        self.block.multiply(None, scores, self.line_scale, product, self.single)
        term_sums = (self.line_scale * self.line_terms) @ scores
        self._add_product(product, term_sums, out)

    def there_and_back(self, vectors: Floats, out: Floats) -> None:
        """Adds vectors PᵀP to `out`."""
        scaled = np.multiply(vectors, self.place_scale, order="C")
        offsets = -(self.place_terms @ scaled.T)
        product, term_sums = self.block.there_and_back(scaled, self.line_terms, offsets, self.line_scale, self.single)
        self._add_product(product, term_sums, out)

    def _add_product(self, product: Floats, term_sums: Floats, out: Floats) -> None:
        """Adds (product − term_sumsᵀ place_terms) diag(place_scale) to `out`. It overwrites `product`."""
        for rows in cached_rows(product):
            strip = product[rows]
            strip -= np.dot(term_sums.T[rows], self.place_terms)
            strip *= self.place_scale
            out[rows] += strip

    def add_gram(self, total: GramSum) -> None:
        """Adds PᵀP to `total`, but leaves `place_scale` to the caller."""
        a = self.line_scale * self.line_terms
        c = self.place_terms
        s = np.zeros(c.shape)
        s[0], _ = total.add(self.block, self.line_scale, a[0])
        if len(a) > 1:
            self.block.multiply(None, a[1:].T.copy(), self.line_scale, s[1:], single=False)
        for left, right in zip(*term_corrections(a, c, s), strict=True):
            total.correct(left, right)

    def dense_strips(self, least_lines: int = 1) -> Iterator[Floats]:
        """The piece as dense arrays, a few lines at a time."""
        for lines, strip in self.block.strips(least_lines):
            strip -= np.dot(self.line_terms.T[lines], self.place_terms)
            yield strip * self.line_scale[lines, None] * self.place_scale

    def squares_by_place(self) -> Floats:
        """The sum of squares at each place, over the lines."""
        if self.line_terms.any():
            return np.asarray(sum(np.square(strip).sum(axis=0) for strip in self.dense_strips()))
        return self.block.squares_by_place(self.line_scale) * self.place_scale**2

    def squared_lengths(self) -> Floats:
        """The squared length of each line. The lines must be rows that have no weights."""
        if len(self.line_terms) > 1:
            return np.concatenate([np.square(strip).sum(axis=1) for strip in self.dense_strips()])
        (block,) = self.block.cellwise()
        return block.squared_lengths(self.place_scale, self.place_terms[0] * self.place_scale)
