"""The prepared matrix A, known only through passes over the data."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import iadd
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from pcakit._blocks import Block, SparseBlock
from pcakit._memory import cached_rows
from pcakit._operator.gram import Gram, GramSum, gram_cells
from pcakit._operator.reader import COPIED_CELLS, BlockSize, Reader
from pcakit._types import COLUMNS, ROWS, Array, Axis, Floats, other

State = TypeVar("State")


class _Piece(NamedTuple):
    """Lines of A, or of Aᵀ, as diag(line_scale) (block − line_term · place_termᵀ) diag(place_scale)."""

    block: Block
    line_scale: Floats
    line_term: Floats
    place_scale: Floats
    place_term: Floats

    def forward(self, vectors: Floats, single: bool) -> Floats:
        """P vectorsᵀ, with P these lines."""
        vectors = np.multiply(vectors, self.place_scale, order="C")
        # An outer product through BLAS, since broadcasting over short rows is slow.
        scores: Floats = np.dot(self.line_term[:, None], -(vectors @ self.place_term)[None])
        self.block.multiply(vectors, scores, self.line_scale, None, single)
        return scores

    def backward(self, scores: Floats, out: Floats, single: bool) -> None:
        """out += scoresᵀ P."""
        product = np.zeros(out.shape)
        self.block.multiply(None, scores, self.line_scale, product, single)
        self._add(product, (self.line_scale * self.line_term) @ scores, out)

    def there_and_back(self, vectors: Floats, out: Floats, single: bool) -> None:
        """out += vectors PᵀP."""
        vectors = np.multiply(vectors, self.place_scale, order="C")
        offsets = -(vectors @ self.place_term)
        self._add(*self.block.there_and_back(vectors, self.line_term, offsets, self.line_scale, single), out)

    def _add(self, product: Floats, sums: Floats, out: Floats) -> None:
        for rows in cached_rows(product):
            strip = product[rows]
            strip -= sums[rows, None] * self.place_term
            strip *= self.place_scale
            out[rows] += strip

    def dense_strips(self) -> Iterator[Floats]:
        for lines, strip in self.block.strips(self.block.shape[1]):
            strip -= self.line_term[lines, None] * self.place_term
            yield strip * self.line_scale[lines, None] * self.place_scale


@dataclass
class Operator:
    """A = diag(√weights) (X − mean) diag(factor), where X is what the reader yields.

    Vectors are the rows of an array. A *side* names the space they live in: on the COLUMNS side they have
    an entry for each column and meet AᵀA; on the ROWS side an entry for each row, and meet AAᵀ.
    """

    reader: Reader
    n_rows: int
    mean: Floats
    mean_remainder: Floats
    deviation: Floats
    factor: Floats
    #: Whether sums run in float32 before they are gathered in float64.
    single: bool
    #: AᵀA, if the survey has summed it already. It is handed out once.
    known_gram: Gram | None = None

    def size(self, side: Axis) -> int:
        return self.n_rows if side == ROWS else len(self.mean)

    def _fold(
        self,
        axis: Axis,
        start: Callable[[], State],
        step: Callable[[State, _Piece], object],
        merge: Callable[[State, State], object],
        state_bytes: float,
        size: BlockSize,
    ) -> State:
        shift = self.reader.source.block_kind.explicit_shift(self.mean, self.deviation, self.single)
        implicit = (self.mean - shift) + self.mean_remainder

        def step_piece(state: State, block: Block) -> None:
            columns, root = block.span(COLUMNS), block.root_weights()
            row_side, column_side = (root, np.ones(len(root))), (self.factor[columns], implicit[columns])
            sides = (*row_side, *column_side) if axis == ROWS else (*column_side, *row_side)
            step(state, _Piece(block.shifted(shift[columns]), *sides))

        if self.reader.source.block_kind is SparseBlock and shift.any():  # which copies the block
            size = BlockSize(min(size.most, COPIED_CELLS))
        return self.reader.fold(axis, start, step_piece, merge, state_bytes=state_bytes, size=size)

    def _for_product(self, axis: Axis, width: int) -> BlockSize:
        most = 1e9 / max(1, width)  # that are done soon enough for Ctrl-C
        return BlockSize(most if width > 16 else np.inf, min(most, self.reader.roomy_cells(axis)), width)

    def _sum(self, axis: Axis, width: int, step: Callable[[Floats, _Piece], object]) -> Floats:
        shape = width, self.size(other(axis))
        return self._fold(
            axis, lambda: np.zeros(shape), step, iadd, 32 * width * shape[1], self._for_product(axis, width)
        )

    def passes(self, side: Axis) -> int:
        """That `apply` takes."""
        return 1 if other(side) in self.reader.source.axes else 2

    def apply(self, side: Axis, vectors: Floats) -> Floats:
        """Each vector times AᵀA or AAᵀ."""
        if self.passes(side) == 2:
            return self.carry(side, self.carry(other(side), vectors))
        return self._sum(other(side), len(vectors), lambda out, piece: piece.there_and_back(vectors, out, self.single))

    def carry(self, to: Axis, vectors: Floats, dtype: DTypeLike = np.float64) -> Array:
        """Vectors of the other side, times Aᵀ to reach the ROWS side or times A to reach the COLUMNS side."""
        if to not in self.reader.source.axes:
            return self._sum(
                other(to),
                len(vectors),
                lambda out, piece: piece.backward(vectors[:, piece.block.lines].T.copy(), out, self.single),
            ).astype(dtype, copy=False)
        result = np.empty((self.size(to), len(vectors)), dtype)
        shared = None if self.reader.source.is_remote else result

        def fill(sent: list[tuple[slice, Floats]], piece: _Piece) -> None:
            scores = piece.forward(vectors, self.single)
            if shared is None:
                sent.append((piece.block.lines, scores))
            else:
                shared[piece.block.lines] = scores

        sent: list[tuple[slice, Floats]]
        sent = self._fold(to, list, fill, list.extend, 16 * vectors.size, self._for_product(to, len(vectors)))
        for lines, scores in sent:
            result[lines] = scores
        return result.T

    def gram(self, side: Axis) -> Gram:
        """AᵀA or AAᵀ."""
        if side == COLUMNS and self.known_gram is not None:
            gram, self.known_gram = self.known_gram, None
            return gram
        size = self.size(side)

        def add(state: tuple[GramSum, Floats], piece: _Piece) -> None:
            # (M − a cᵀ)ᵀ(M − a cᵀ) = MᵀM − s cᵀ − c (s − aᵀa c)ᵀ, with s = Mᵀa.
            total, place_scale = state
            a, c = piece.line_scale * piece.line_term, piece.place_term
            s, _ = total.add(piece.block, piece.line_scale, a)
            total.correct(-s, c)
            total.correct(-c, s - (a @ a) * c)
            place_scale[:] = piece.place_scale

        def merge(state: tuple[GramSum, Floats], more: tuple[GramSum, Floats]) -> None:
            state[0].merge(more[0])
            np.maximum(state[1], more[1], out=state[1])  # the same, unless one has seen no block

        # The sparse kernel has a matrix of its own to add up at the end of each block, so its blocks must be large.
        state_bytes, blocks = 8 * size**2, BlockSize(gram_cells(size))
        if self.reader.source.block_kind is SparseBlock:
            least = min(size**2, 4e6) if self.reader.cost else 4 * size**2
            state_bytes, blocks = 12 * size**2, BlockSize(max(4 * size**2, blocks.most), least)
        total, place_scale = self._fold(
            other(side), lambda: (GramSum(size, self.single), np.zeros(size)), add, merge, state_bytes, blocks
        )
        if (summed := total.finish()) is None:
            self.single = False
            return self.gram(side)
        summed.rescale(place_scale)
        return summed

    def triangle(self, side: Axis) -> Floats:
        """R with RᵀR = AᵀA or AAᵀ, from a QR factorisation that takes in a strip at a time (TSQR)."""
        size = self.size(side)

        def stack(held: list[Floats], strips: list[Floats]) -> None:
            held[:] = [triangle_of(held + strips)] if held or strips else []

        def add(held: list[Floats], piece: _Piece) -> None:
            for strip in piece.dense_strips():
                held.append(strip)
                if sum(map(len, held)) >= 3 * size:
                    stack(held, [])

        held: list[Floats] = self._fold(other(side), list, add, stack, 72 * size**2, BlockSize(gram_cells(size) / 8))
        stack(held, [])
        return held[0]


def triangle_of(strips: list[Floats]) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack(strips), mode="r"))


def fits_float32(*magnitudes: Floats) -> bool:
    """Whether squares and long sums of numbers of these sizes stay far inside float32's range."""
    sizes = np.abs(np.concatenate(magnitudes))
    return bool(((sizes < 1e12) & ((sizes > 1e-12) | (sizes == 0))).all())
