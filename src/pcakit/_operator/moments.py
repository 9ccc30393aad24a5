"""The first pass: the moments of every column and, for dense data, a direct solver's sums at once."""

import math
from typing import NamedTuple, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Axis, Floats, InputError, other
from pcakit._base.arithmetic import has_any, largest
from pcakit._blocks import Block, BlockSize, Spread
from pcakit._operator.gram import GramSum
from pcakit._operator.piece import Piece
from pcakit._operator.reader import Reader

#: The bytes that a survey takes for each column, with its temporaries.
SURVEY_COLUMN_BYTES = 160


class RowSums(NamedTuple):
    """The Gram matrix of the weighted rows. A block of columns has its own moments, so it can be prepared at once."""

    total: GramSum
    centred: bool
    standardised: bool
    #: The factor that each column was given.
    factor: Floats
    #: The root of each row's weight, which is still to be applied.
    roots: Floats

    def add(self, block: Block, spread: Spread) -> None:
        """Adds a block of columns, whose moments are `spread`."""
        factor = self.factor[block.lines]
        if self.standardised:
            factor[:] = np.where(spread.squares > 0, spread.squares**-0.5, 0)
        else:
            factor[:] = 1
        shift = spread.mean
        if not self.standardised and block.seems_whole():
            shift = np.rint(shift)  # about which small integers have exact sums, and far quicker ones
        remainder = spread.mean_less(shift)
        if not self.centred:
            shift = 0 * shift
            remainder = 0 * remainder
        roots = block.root_weights()
        piece = Piece(
            block.shifted(shift),
            line_scale=factor,
            line_terms=remainder[None],
            place_scale=roots,
            place_terms=np.ones((1, len(roots))),
            single=False,
        )
        piece.add_gram(self.total)
        self.roots[:] = roots

    def merge(self, other: "RowSums") -> None:
        self.total.merge(other.total)
        np.maximum(self.factor, other.factor, out=self.factor)
        np.maximum(self.roots, other.roots, out=self.roots)


class Survey:
    """The running totals of the first pass. Pickles of `partial_fit` hold its attributes by name."""

    #: The total of each column before the rows were normalised, if they were.
    column_totals: Floats | None = None
    #: Whether any weight is not a whole number.
    has_fractions = False
    #: Whether a row may be nothing but gaps. Blocks of columns cannot tell for certain.
    may_have_blank_rows = False

    def __init__(self, n_columns: int, scatter: GramSum | None = None, row_sums: RowSums | None = None) -> None:
        self.spread = Spread._make(map(np.zeros, [n_columns] * 5))
        #: Σ w (x − mean)(x − mean)ᵀ. It is given up at the first gap, whose fill is not yet known.
        self.scatter = scatter
        #: The Gram matrix of the rows, which is also given up at the first gap.
        self.row_sums = row_sums
        self.n_rows = 0
        self.n_counted = 0  # rows with any weight
        self.n_empty_rows = 0  # rows with nothing to normalise
        self.weight = 0.0  # Σ w
        self.weight_squares = 0.0  # Σ w²

    @property
    def effective_rows(self) -> float:
        """Kish's effective number of rows."""
        return self.weight**2 / self.weight_squares

    def are_relative(self, weight_kind: str | None) -> bool:
        """Whether the weights are relative, and not counts. Unless their kind is given, whole weights are counts."""
        return self.has_fractions if weight_kind is None else weight_kind == "relative"

    def add(self, block: Block, reader: Reader, refuse_gaps: bool) -> None:
        """Takes in a block. The reader refuses any infinite cell, and any gap if it is to."""
        n_counted, weight, weight_squares = block.weight_sums()
        is_first = not self.n_rows
        if block.axis == ROWS or block.start == 0:  # every block of columns has the same rows
            self.n_rows += block.count(ROWS)
            self.n_counted += n_counted
            self.n_empty_rows += block.n_empty_rows
            self.weight += weight
            self.weight_squares += weight_squares
            if block.weights is not None and not self.has_fractions:
                self.has_fractions = bool((block.weights != np.rint(block.weights)).any())
        if block.column_totals is not None:
            if self.column_totals is None:
                self.column_totals = np.zeros(len(self.spread.weight))
            self.column_totals[block.span(COLUMNS)] += block.column_totals

        spread = self._add_scatter(block, weight)
        if spread is None:
            spread = self._checked_spread(block, reader, refuse_gaps)
        if self.row_sums is not None:
            if spread.gaps.any():
                self.row_sums = None
            else:
                self.row_sums.add(block, spread)

        if block.axis == ROWS and is_first:
            self.spread = spread
        elif block.axis == ROWS:
            self._absorb(spread)
        else:
            for of_all_columns, of_block in zip(self.spread, spread, strict=True):
                of_all_columns[block.span(COLUMNS)] = of_block

    def leave_out(self, n_blank: int) -> None:
        """Stops counting so many rows, each of which had a weight of 1 and nothing but gaps."""
        self.n_counted -= n_blank
        self.weight -= n_blank
        self.weight_squares -= n_blank

    def _add_scatter(self, block: Block, weight: float) -> Spread | None:
        """Adds the block to the scatter matrix, and returns its moments, which come free with that.

        It returns None if there is no scatter matrix, or if a cell that is not finite makes it give that up.
        """
        if self.scatter is None:
            return None
        origin = block.provisional_mean()
        if math.isnan(largest(origin)):
            self.scatter = None
            return None
        roots = block.root_weights()
        sums, squares = self.scatter.add(block.shifted(origin), roots, roots)
        if not largest(squares) < np.inf:
            self.scatter = None
            return None
        spread = Spread.from_sums(weight, origin, sums, squares)
        self.scatter.correct(-sums, spread.offset)  # from about the origin to about the block's own mean
        return spread

    def _checked_spread(self, block: Block, reader: Reader, refuse_gaps: bool) -> Spread:
        """The moments of a block that may hold gaps or infinite cells. It also notes whether a row may be blank."""
        spread = block.spread()
        if not np.isfinite(spread.squares).all():
            reader.refuse_infinity(block)
        if refuse_gaps and spread.gaps.any():
            reader.refuse_gaps(block)
        if not self.may_have_blank_rows and spread.gaps.all():
            self.may_have_blank_rows = len(block.blank_rows()) > 0
        return spread

    def _absorb(self, added: Spread) -> None:
        """Merges in the moments of more rows, and takes the scatter matrix about the joint mean."""
        so_far = self.spread
        if not has_any(so_far.weight):
            self.spread = added._replace(gaps=so_far.gaps + added.gaps)
            return
        if self.scatter is not None:
            between_means = (added.origin - so_far.origin) + (added.offset - so_far.offset)
            reduced_weight = so_far.weight * (added.weight / (so_far.weight + added.weight))
            self.scatter.correct(between_means * reduced_weight, between_means)
        self.spread = so_far.merged(added)

    def merge(self, other: Self) -> None:
        if self.scatter is not None and other.scatter is not None:
            self.scatter.merge(other.scatter)
        else:
            self.scatter = None
        if self.row_sums is not None and other.row_sums is not None:
            self.row_sums.merge(other.row_sums)
        else:
            self.row_sums = None
        self._absorb(other.spread)
        if other.column_totals is not None:
            so_far = 0 if self.column_totals is None else self.column_totals
            self.column_totals = other.column_totals + so_far
        self.n_rows += other.n_rows
        self.n_counted += other.n_counted
        self.n_empty_rows += other.n_empty_rows
        self.weight += other.weight
        self.weight_squares += other.weight_squares
        self.has_fractions |= other.has_fractions
        self.may_have_blank_rows |= other.may_have_blank_rows


class Sums(NamedTuple):
    """A request that the first pass sum a Gram matrix as well."""

    side: Axis
    single: bool
    rounded: bool
    centred: bool = True
    standardised: bool = False


def survey(reader: Reader, refuse_gaps: bool, sums: Sums | None = None, n_columns: int = 0) -> Survey:
    """Makes the first pass. If the reader selects columns, `n_columns` says how many it leaves."""
    source = reader.working
    block_kind = reader.source.block_kind
    if not n_columns:
        n_columns = reader.source.n_columns
    if sums is None:
        axis = source.axes[0]
        length = 0
        gram_bytes = 0.0
        size = BlockSize(min_cells=reader.roomy_cells(axis) if block_kind.centres_on_load else 0)
    else:
        axis = other(sums.side)
        length = source.size(sums.side)
        gram_bytes, gram_size = block_kind.gram_needs(length, is_copied=False)
        size = BlockSize(gram_size.max_cells, gram_size.min_cells, width=1 if axis == ROWS else 0)

    def start() -> Survey:
        if sums is None:
            return Survey(n_columns)
        total = GramSum(length, sums.single, sums.rounded)
        if sums.side == COLUMNS:
            return Survey(n_columns, scatter=total)
        row_sums = RowSums(
            total,
            centred=sums.centred,
            standardised=sums.standardised,
            factor=np.zeros(n_columns),
            roots=np.zeros(length),
        )
        return Survey(n_columns, row_sums=row_sums)

    def add(totals: Survey, block: Block) -> None:
        totals.add(block, reader, refuse_gaps)

    totals = reader.fold(axis, start, add, Survey.merge, gram_bytes + SURVEY_COLUMN_BYTES * n_columns, size)
    totals.n_empty_rows += reader.n_empty_rows
    if not largest(totals.spread.squares) < np.inf:
        too_large = np.flatnonzero(~np.isfinite(totals.spread.squares))
        raise InputError(
            f"The squares of column {reader.name(int(too_large[0]))!r} overflow float64. "
            "Divide it by a power of ten; values up to about 1e150 are fine."
        )
    return totals
