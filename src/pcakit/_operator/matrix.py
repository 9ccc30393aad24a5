"""The prepared matrix A, known only through passes over the data."""

from collections.abc import Callable
from dataclasses import replace
from operator import iadd
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, other, tuning
from pcakit._base.arithmetic import ones
from pcakit._base.record import record
from pcakit._blocks import Block, BlockSize
from pcakit._operator.genotype_gram import genotype_gram
from pcakit._operator.gram import Gram, GramSum
from pcakit._operator.low_rank import LowRank, OnDemand
from pcakit._operator.piece import Piece
from pcakit._operator.reader import Reader, Resources
from pcakit._sources.array import ArraySource

State = TypeVar("State")

#: The multiplications for one block that are done soon enough for Ctrl-C.
_MAX_BLOCK_WORK = 1e9


class _UnscaledGram(NamedTuple):
    """A running Gram sum, and the scale of each place, which is applied once the sum is finished."""

    total: GramSum
    place_scale: Floats

    def add(self, piece: Piece) -> None:
        piece.add_gram(self.total)
        self.place_scale[:] = piece.place_scale

    def merge(self, other: "_UnscaledGram") -> None:
        self.total.merge(other.total)
        # The scales are the same, unless one of the two has seen no block.
        np.maximum(self.place_scale, other.place_scale, out=self.place_scale)


@record
class PreparedMatrix:
    """The matrix A = diag(√weights) (X − mean − term) diag(factor), where X is what the reader yields.

    It is the solvers' `Operator`, and `_solvers/operator.py` says more of the methods that they use.
    """

    reader: Reader
    mean: Floats
    #: The standard deviations, against which a mean counts as large.
    deviation: Floats
    factor: Floats
    term: LowRank | None = None
    #: What rounding took from `mean`.
    remainder: Floats | float = 0.0

    def __post_init__(self) -> None:
        if self.term is not None:
            object.__setattr__(self, "reader", self.reader.for_term(len(self.term.rows)))

    @property
    def resources(self) -> Resources:
        return self.reader.resources

    def size(self, side: Axis) -> int:
        return self.reader.source.n_rows if side == ROWS else len(self.mean)

    def passes(self, side: Axis) -> int:
        """How many passes `apply` takes on this side."""
        return 1 if other(side) in self.reader.source.axes else 2

    def work(self, width: int) -> float:
        """How many multiplications `carry` takes for this many vectors."""
        return width * self.reader.working.cells

    def shift(self, single: bool) -> Floats:
        """The part of the mean that comes off the cells themselves. The rest joins the term."""
        return self.reader.block_kind.explicit_shift(self.mean, self.deviation, single)

    def piece(self, block: Block, shift: Floats, single: bool) -> Piece:
        """The piece of A that a cleaned block holds. `shift` comes off its cells, and all else makes one term."""
        columns = block.span(COLUMNS)
        root_weights = block.root_weights()
        rest_of_mean = ((self.mean - shift) + self.remainder)[None, columns]
        block, offsets = block.without_offsets()
        block = block.shifted(shift[columns])

        term = LowRank(ones(len(root_weights))[None], rest_of_mean)
        if offsets is not None:
            term = term.plus(LowRank(offsets[None], np.ones(rest_of_mean.shape)))
        if block.unshifted is not None:
            term = term.plus(LowRank(block.unshifted[None], shift[None, columns]))
        if self.term is not None:
            term = term.plus(LowRank(self.term.rows[:, block.span(ROWS)], self.term.columns[:, columns]))

        row_terms = np.asarray(term.rows)
        if block.axis == ROWS:
            return Piece(
                block,
                line_scale=root_weights,
                line_terms=row_terms,
                place_scale=self.factor,
                place_terms=term.columns,
                single=single,
            )
        return Piece(
            block,
            line_scale=self.factor[columns],
            line_terms=term.columns,
            place_scale=root_weights,
            place_terms=row_terms,
            single=single,
        )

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
        """Makes one pass over the pieces of A, as `Reader.fold` does over blocks."""
        shift = self.shift(single)
        if self.reader.block_kind.skips_zeros and shift.any():  # shifting copies a sparse block
            size = BlockSize(min(size.max_cells, tuning.COPIED_CELLS))

        def step_on_piece(state: State, block: Block) -> None:
            step(state, self.piece(block, shift, single))

        return self.reader.fold(axis, start, step_on_piece, merge, state_bytes, size)

    def _size_for_product(self, axis: Axis, width: int) -> BlockSize:
        """The blocks that suit a product with this many vectors."""
        max_cells = _MAX_BLOCK_WORK / max(1, width)
        min_cells = min(max_cells, self.reader.roomy_cells(axis))
        return BlockSize(max_cells if width > 16 else np.inf, min_cells, width)

    def _sum(self, axis: Axis, width: int, single: bool, add: Callable[[Floats, Piece], object]) -> Floats:
        """Makes one pass, in which `add` adds each piece's share to `width` vectors that are as long as a line."""
        length = self.size(other(axis))
        size = self._size_for_product(axis, width)
        return self.fold(axis, single, lambda: np.zeros((width, length)), add, iadd, 32 * width * length, size)

    def apply(self, side: Axis, vectors: Floats, single: bool) -> Floats:
        """Each vector times AᵀA on the side of the columns, or AAᵀ on that of the rows."""
        if self.passes(side) == 2:
            return self.carry(side, self.carry(other(side), vectors, single), single)
        return self._sum(other(side), len(vectors), single, lambda out, piece: piece.there_and_back(vectors, out))

    def carry(self, to: Axis, vectors: Floats | OnDemand, single: bool, dtype: DTypeLike = np.float64) -> Array:
        """Vectors of the other side, times Aᵀ to reach the side of the rows, or times A to reach the columns'."""
        if to in self.reader.source.axes:
            return self._carry_to_lines(to, np.asarray(vectors), single, dtype)

        def add(out: Floats, piece: Piece) -> None:
            piece.backward(vectors[:, piece.block.lines].T.copy(), out)

        return self._sum(other(to), len(vectors), single, add).astype(dtype, copy=False)

    def _carry_to_lines(self, axis: Axis, vectors: Floats, single: bool, dtype: DTypeLike) -> Array:
        """The product of the vectors with every line. Threads write it in place, and a cluster's workers send it."""
        result = np.empty((self.size(axis), len(vectors)), dtype)
        shared = None if self.reader.source.is_remote else result
        if axis == ROWS:  # every block of rows has the same factors, and mostly they are 1
            vectors = np.ascontiguousarray(vectors if (self.factor == 1).all() else vectors * self.factor, float)

        def fill(sent: list[tuple[slice, Floats]], piece: Piece) -> None:
            scores = piece.forward_scaled(vectors) if axis == ROWS else piece.forward(vectors)
            if shared is None:
                sent.append((piece.block.lines, scores))
            else:
                shared[piece.block.lines] = scores

        size = self._size_for_product(axis, len(vectors))
        sent: list[tuple[slice, Floats]] = self.fold(axis, single, list, fill, list.extend, 16 * vectors.size, size)
        for lines, scores in sent:
            result[lines] = scores
        return result.T

    def row_squares(self) -> Floats:
        """The squared length of each row, for rows that have no weights."""
        if ROWS in self.reader.source.axes:
            shift = self.shift(single=False)
            by_block = self.reader.gather(ROWS, lambda block: self.piece(block, shift, single=False).squared_lengths())
            return np.concatenate(by_block)

        def add(out: Floats, piece: Piece) -> None:
            out += piece.squares_by_place()

        return np.asarray(self._sum(COLUMNS, width=1, single=False, add=add)[0])

    def gram(self, side: Axis, single: bool, rounded: bool = False) -> Gram:
        """AᵀA or AAᵀ, in float64 after all if float32 cannot hold it. With `rounded`, of cells at half the bits."""
        if side == ROWS and single and self.reader.stays_packed:
            shift = self.shift(single=False)
            pieces = self.reader.gather(COLUMNS, lambda block: self.piece(block, shift, single=False))
            return genotype_gram(pieces, self.resources.workers, self.resources.memory)
        length = self.size(side)

        def start() -> _UnscaledGram:
            return _UnscaledGram(GramSum(length, single, rounded), np.zeros(length))

        is_copied = self.reader.cost > 0
        state_bytes, size = self.reader.block_kind.gram_needs(length, is_copied)
        unscaled = self.fold(other(side), single, start, _UnscaledGram.add, _UnscaledGram.merge, state_bytes, size)
        gram = unscaled.total.finish(self.resources.workers)
        if gram is None:
            return self.gram(side, single=False)
        gram.rescale(unscaled.place_scale, self.resources.workers)
        return gram

    def as_float32(self) -> "PreparedMatrix":
        """The same matrix on a centred float32 copy of the cells, which takes a pass to make. Bytes need none."""
        if byte_source := self.reader.byte_source:
            return replace(self, reader=Reader(byte_source, self.resources, self.reader.name))
        axis = self.reader.source.axes[0]
        lines = np.empty((self.size(axis), self.size(other(axis))), np.float32)
        weights = np.ones(self.size(ROWS))

        def copy(_: None, block: Block) -> None:
            shift = self.mean if axis == ROWS else self.mean[block.lines, None]
            np.subtract(block.values, shift, out=lines[block.lines], casting="same_kind")
            if block.weights is not None:
                weights[block.span(ROWS)] = block.weights

        self.reader.fold(axis, lambda: None, copy, lambda *_: None)
        rows = lines if axis == ROWS else lines.T
        is_unweighted = (weights == 1).all()
        source = ArraySource(rows, columns=None, weights=None if is_unweighted else weights)
        return replace(self, reader=Reader(source, self.resources, self.reader.name), mean=0 * self.mean)

    def triangle(self, side: Axis) -> Floats:
        """R with RᵀR = AᵀA or AAᵀ, from a QR factorisation that takes in a strip at a time (TSQR)."""
        length = self.size(side)

        def merge(strips: list[Floats], others: list[Floats]) -> None:
            if strips or others:
                strips[:] = [triangle_of(strips + others)]

        def add(strips: list[Floats], piece: Piece) -> None:
            for strip in piece.dense_strips(length):
                strips.append(strip)
                if sum(map(len, strips)) >= 3 * length:
                    strips[:] = [triangle_of(strips)]

        _, gram_size = Block.gram_needs(length, is_copied=True)
        strips: list[Floats] = self.fold(
            other(side),
            single=False,
            start=list,
            step=add,
            merge=merge,
            state_bytes=72 * length**2,
            size=BlockSize(gram_size.max_cells / 8),
        )
        merge(strips, [])
        return strips[0]


def triangle_of(strips: list[Floats]) -> Floats:
    """The R of a QR factorisation of the strips, one above the other."""
    return np.asarray(np.linalg.qr(np.vstack(strips), mode="r"))


def fits_float32(*magnitudes: Floats) -> bool:
    """Whether squares and long sums of numbers of these sizes stay far inside float32's range.

    Tiny ones may underflow where they are negligible beside the others of their kind.
    """
    for numbers in magnitudes:
        sizes = np.abs(numbers)
        largest = sizes.max()
        if not largest < 1e12:
            return False
        if largest <= 1e-6 and sizes[sizes < 1e-12].any():
            return False
    return True
