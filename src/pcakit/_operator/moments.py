"""The first pass: the moments of every column and, for dense rows, the whole scatter matrix at once."""

from typing import Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, InputError
from pcakit._blocks import Block, BlockSize, Spread
from pcakit._operator.gram import GramSum
from pcakit._operator.reader import Reader


class Survey:
    """Running totals over blocks."""

    def __init__(self, n_columns: int, scatter: GramSum | None = None) -> None:
        self.spread = Spread(*np.zeros((5, n_columns)))
        #: Σ w (x − mean)(x − mean)ᵀ. It is given up at the first gap, whose fill is not yet known.
        self.scatter = scatter
        self.n_rows = 0
        self.n_counted = 0  # rows with any weight
        self.n_empty_rows = 0
        self.weight = 0.0
        self.weight_squares = 0.0

    @property
    def effective_rows(self) -> float:
        return self.weight**2 / self.weight_squares

    def add(self, block: Block, reader: Reader, refuse_gaps: bool) -> None:
        n_counted, weight, weight_squares = block.weight_sums()
        if block.axis == ROWS or block.start == 0:
            self.n_rows += block.count(ROWS)
            self.n_counted += n_counted
            self.n_empty_rows += block.n_empty_rows
            self.weight += weight
            self.weight_squares += weight_squares
        if (spread := self._add_scatter(block, weight)) is None:
            spread = block.spread()
            if not np.isfinite(spread.squares).all():
                reader.refuse_infinity(block)
            if refuse_gaps and spread.gaps.any():
                reader.refuse_gaps(block)
        if block.axis == ROWS:
            self._absorb(spread)
        else:
            for mine, theirs in zip(self.spread, spread, strict=True):
                mine[block.span(COLUMNS)] = theirs

    def _add_scatter(self, block: Block, weight: float) -> Spread | None:
        if self.scatter is None:
            return None
        origin, root = block.provisional_mean(), block.root_weights()
        sums, squares = self.scatter.add(block.shifted(origin), root, root)
        if not squares.max() < np.inf:
            self.scatter = None
            return None
        spread = Spread.from_sums(weight, origin, sums, squares)
        self.scatter.correct(-sums, spread.offset)  # from about the origin to about the block's own mean
        return spread

    def _absorb(self, other: Spread) -> None:
        mine = self.spread
        if not np.count_nonzero(mine.weight):
            self.spread = Spread(*other[:4], mine.gaps + other.gaps)
            return
        if self.scatter is not None:
            step = (other.origin - mine.origin) + (other.offset - mine.offset)
            self.scatter.correct(step * (mine.weight * (other.weight / (mine.weight + other.weight))), step)
        self.spread = mine.merged(other)

    def merge(self, other: Self) -> None:
        if self.scatter is not None and other.scatter is not None:
            self.scatter.merge(other.scatter)
        else:
            self.scatter = None
        self._absorb(other.spread)
        self.n_rows += other.n_rows
        self.n_counted += other.n_counted
        self.n_empty_rows += other.n_empty_rows
        self.weight += other.weight
        self.weight_squares += other.weight_squares


def survey(reader: Reader, refuse_gaps: bool, with_scatter: bool, single: bool, rounded: bool) -> Survey:
    d, kind = reader.source.n_columns, reader.source.block_kind
    if with_scatter:
        axis, (state_bytes, size) = ROWS, kind.gram_needs(d, False)
    else:
        axis, state_bytes = reader.source.axes[0], 160 * d
        size = BlockSize(least=reader.roomy_cells(axis) if kind.centres_on_load else 0)
    found = reader.fold(
        axis,
        lambda: Survey(d, GramSum(d, single, rounded) if with_scatter else None),
        lambda state, block: state.add(block, reader, refuse_gaps),
        Survey.merge,
        state_bytes,
        BlockSize(size.most, size.least, int(with_scatter)),
    )
    if not found.spread.squares.max() < np.inf:
        too_large = np.flatnonzero(~np.isfinite(found.spread.squares))
        raise InputError(
            f"The squares of column {reader.name(int(too_large[0]))!r} overflow float64. "
            "Divide it by a power of ten; values up to about 1e150 are fine."
        )
    return found
