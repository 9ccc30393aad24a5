"""The prepared matrix A, known only through passes over the data."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import iadd
from typing import TypeVar

import numpy as np
from numpy.typing import DTypeLike

from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, other, tuning
from pcakit._blocks import Block, BlockSize
from pcakit._operator.gram import Gram, GramSum
from pcakit._operator.piece import LowRank, OnDemand, Piece
from pcakit._operator.reader import Reader, Resources
from pcakit._sources.array import ArraySource

State = TypeVar("State")


@dataclass(frozen=True)
class PreparedMatrix:
    """The solvers' `Operator`: A = diag(√weights) (X − mean − term) diag(factor), where X is what the reader yields."""

    reader: Reader
    mean: Floats
    deviation: Floats  # against which a mean counts as large
    factor: Floats
    term: LowRank | None = None
    remainder: Floats | float = 0.0  # what rounding took from `mean`

    def __post_init__(self) -> None:
        if self.term is not None:
            object.__setattr__(self, "reader", self.reader.for_term(len(self.term.rows)))

    @property
    def resources(self) -> Resources:
        return self.reader.resources

    def size(self, side: Axis) -> int:
        return self.reader.source.n_rows if side == ROWS else len(self.mean)

    def passes(self, side: Axis) -> int:
        return 1 if other(side) in self.reader.source.axes else 2

    def work(self, width: int) -> float:
        return width * self.reader.working.cells

    def shift(self, single: bool) -> Floats:
        """The part of the mean that comes off the cells themselves. The rest joins the term."""
        return self.reader.source.block_kind.explicit_shift(self.mean, self.deviation, single)

    def piece(self, block: Block, shift: Floats, single: bool) -> Piece:
        columns, root = block.span(COLUMNS), block.root_weights()
        rest = ((self.mean - shift) + self.remainder)[None, columns]
        block, offsets = block.without_offsets()
        block, term = block.shifted(shift[columns]), LowRank(np.ones((1, len(root))), rest)
        if offsets is not None:
            term = term.plus(LowRank(offsets[None], np.ones(rest.shape)))
        if block.unshifted is not None:
            term = term.plus(LowRank(block.unshifted[None], shift[None, columns]))
        if self.term is not None:
            term = term.plus(LowRank(self.term.rows[:, block.span(ROWS)], self.term.columns[:, columns]))
        of_rows = np.asarray(term.rows)
        if block.axis == ROWS:
            return Piece(block, root, of_rows, self.factor, term.columns, single)
        return Piece(block, self.factor[columns], term.columns, root, of_rows, single)

    def fold(
        self,
        axis: Axis,
        single: bool,
        start: Callable[[], State],
        step: Callable[[State, Piece], object],
        merge: Callable[[State, State], object],
        state_bytes: float,
        size: BlockSize,
    ) -> State:
        shift = self.shift(single)
        if self.reader.source.block_kind.skips_zeros and shift.any():
            size = BlockSize(min(size.most, tuning.COPIED_CELLS))
        return self.reader.fold(
            axis, start, lambda state, block: step(state, self.piece(block, shift, single)), merge, state_bytes, size
        )

    def _for_product(self, axis: Axis, width: int) -> BlockSize:
        most = 1e9 / max(1, width)  # that are done soon enough for Ctrl-C
        return BlockSize(most if width > 16 else np.inf, min(most, self.reader.roomy_cells(axis)), width)

    def _sum(self, axis: Axis, width: int, single: bool, step: Callable[[Floats, Piece], object]) -> Floats:
        shape, size = (width, self.size(other(axis))), self._for_product(axis, width)
        return self.fold(axis, single, lambda: np.zeros(shape), step, iadd, 32 * width * shape[1], size)

    def apply(self, side: Axis, vectors: Floats, single: bool) -> Floats:
        if self.passes(side) == 2:
            return self.carry(side, self.carry(other(side), vectors, single), single)
        return self._sum(other(side), len(vectors), single, lambda out, piece: piece.there_and_back(vectors, out))

    def carry(self, to: Axis, vectors: Floats | OnDemand, single: bool, dtype: DTypeLike = np.float64) -> Array:
        def add(out: Floats, piece: Piece) -> None:
            piece.backward(vectors[:, piece.block.lines].T.copy(), out)

        if to not in self.reader.source.axes:
            return self._sum(other(to), len(vectors), single, add).astype(dtype, copy=False)
        whole, result = np.asarray(vectors), np.empty((self.size(to), len(vectors)), dtype)
        shared = None if self.reader.source.is_remote else result

        def fill(sent: list[tuple[slice, Floats]], piece: Piece) -> None:
            if shared is None:
                sent.append((piece.block.lines, piece.forward(whole)))
            else:
                shared[piece.block.lines] = piece.forward(whole)

        sent: list[tuple[slice, Floats]]
        sent = self.fold(to, single, list, fill, list.extend, 16 * whole.size, self._for_product(to, len(vectors)))
        for lines, scores in sent:
            result[lines] = scores
        return result.T

    def row_squares(self) -> Floats:
        """The squared length of each row, for rows that have no weights."""
        if ROWS in self.reader.source.axes:
            shift = self.shift(False)
            return np.concatenate(self.reader.gather(ROWS, lambda own: self.piece(own, shift, False).squared_lengths()))
        return np.asarray(
            self._sum(COLUMNS, 1, False, lambda out, piece: np.add(out, piece.squares_by_place(), out))[0]
        )

    def gram(self, side: Axis, single: bool, rounded: bool = False) -> Gram:
        size = self.size(side)

        def add(state: tuple[GramSum, Floats], piece: Piece) -> None:
            piece.add_gram(state[0])
            state[1][:] = piece.place_scale

        def merge(state: tuple[GramSum, Floats], more: tuple[GramSum, Floats]) -> None:
            state[0].merge(more[0])
            np.maximum(state[1], more[1], out=state[1])  # the same, unless one has seen no block

        needs = self.reader.source.block_kind.gram_needs(size, self.reader.cost > 0)
        total, scale = self.fold(
            other(side), single, lambda: (GramSum(size, single, rounded), np.zeros(size)), add, merge, *needs
        )
        if (summed := total.finish()) is None:
            return self.gram(side, False)
        summed.rescale(scale)
        return summed

    def as_float32(self) -> "PreparedMatrix":
        axis = self.reader.source.axes[0]
        lines, weights = np.empty((self.size(axis), self.size(other(axis))), np.float32), np.ones(self.size(ROWS))

        def copy(_: None, block: Block) -> None:
            shift = self.mean if axis == ROWS else self.mean[block.lines, None]
            np.subtract(block.values, shift, out=lines[block.lines], casting="same_kind")
            if block.weights is not None:
                weights[block.span(ROWS)] = block.weights

        self.reader.fold(axis, lambda: None, copy, lambda *_: None)
        source = ArraySource(lines if axis == ROWS else lines.T, None, None if (weights == 1).all() else weights)
        return replace(self, reader=Reader(source, self.resources, self.reader.name), mean=0 * self.mean)

    def triangle(self, side: Axis) -> Floats:
        """From a QR factorisation that takes in a strip at a time (TSQR)."""
        size = self.size(side)

        def stack(held: list[Floats], strips: list[Floats]) -> None:
            held[:] = [triangle_of(held + strips)] if held or strips else []

        def add(held: list[Floats], piece: Piece) -> None:
            for strip in piece.dense_strips(size):
                held.append(strip)
                if sum(map(len, held)) >= 3 * size:
                    stack(held, [])

        blocks = BlockSize(Block.gram_needs(size, True)[1].most / 8)
        held: list[Floats] = self.fold(other(side), False, list, add, stack, 72 * size**2, blocks)
        stack(held, [])
        return held[0]


def triangle_of(strips: list[Floats]) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack(strips), mode="r"))


def fits_float32(*magnitudes: Floats) -> bool:
    """Whether squares and long sums of numbers of these sizes stay far inside float32's range.

    Tiny ones may underflow where they are negligible beside the others of their kind.
    """
    sizes = map(np.abs, magnitudes)
    return all(own.max() < 1e12 and (own.max() > 1e-6 or not own[own < 1e-12].any()) for own in sizes)
