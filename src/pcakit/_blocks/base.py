"""What every kind of block offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, Positions, other
from pcakit._base.arithmetic import ones
from pcakit._base.devices import Device
from pcakit._base.record import record

#: Cells made dense, or copied several times over, at a time.
STRIP_CELLS = 1 << 17


class Spread(NamedTuple):
    """Weighted moments of each column's observed values.

    The mean is origin + offset. Keeping the two apart keeps every digit of the small part, however far
    from zero the data lie.
    """

    weight: Floats
    origin: Floats
    offset: Floats
    squares: Floats  # Σ w (x − mean)²
    gaps: Floats  # the count of NaN

    @classmethod
    def from_sums(cls, weight: Floats | float, origin: Floats, sums: Floats, squares: Floats) -> Self:
        """The moments of columns with no gaps, from their sums about `origin`."""
        zeros = np.zeros(len(sums))
        # A column of no weight has sums of 0, which any divisor leaves so.
        divisor = np.where(weight > 0, weight, 1) if isinstance(weight, np.ndarray) else (weight or 1)
        offset = sums / divisor
        about_mean = np.maximum(squares - sums * offset, zeros)
        return cls(zeros + weight, origin, offset, about_mean, zeros)

    def mean_less(self, near: Floats) -> Floats:
        """The mean less a value near it, with the digits that `mean` itself has lost to rounding."""
        return (self.origin - near) + self.offset

    @classmethod
    def side_by_side(cls, parts: Iterable["Spread"]) -> Self:
        """The moments of several runs of columns, joined in order."""
        return cls._make(np.concatenate(field_parts) for field_parts in zip(*parts, strict=True))

    @property
    def mean(self) -> Floats:
        return self.origin + self.offset

    def merged(self, other: "Spread") -> "Spread":
        """The moments of both sets of rows together (Chan, Golub and LeVeque, 1979)."""
        weight = self.weight + other.weight
        share = other.weight / np.where(weight > 0, weight, 1)
        origin = np.where(self.weight > 0, self.origin, other.origin)
        step = (other.origin - origin) + (other.offset - self.offset)
        between = (step * np.sqrt(self.weight * share)) ** 2
        squares = self.squares + other.squares + between
        offset = self.offset + step * share
        return Spread(weight=weight, origin=origin, offset=offset, squares=squares, gaps=self.gaps + other.gaps)


class Beyond(NamedTuple):
    """Cells outside their column's bounds, by their positions in a block."""

    rows: Positions
    columns: Positions
    values: Floats


class BlockSize(NamedTuple):
    """What a pass asks of its blocks."""

    max_cells: float = np.inf  # of those that are stored
    min_cells: float = 0  # this outranks `max_cells`, as far as memory allows
    width: int = 0  # numbers worked out for each line, which should stay in cache


@record
class Block(ABC):
    """A matrix M of *lines*: whole rows of the data if `axis` is ROWS, else whole columns.

    A position along a line is a *place*. `values` is often a view of the user's data: never write to it.
    """

    #: Whether only stored entries cost time, and a shift costs a copy of them.
    skips_zeros: ClassVar[bool] = False
    #: Whether any shift is subtracted as the cells are loaded, so that one pass can sum the scatter matrix.
    centres_on_load: ClassVar[bool] = False
    runs_on_devices: ClassVar[bool] = False
    #: Whether cells are codes for a few finite levels, so that selecting and filling columns touches none of them.
    has_levels: ClassVar[bool] = False

    values: Array
    axis: Axis
    start: int  # of the first line, in the whole data
    weights: Floats | None  # of the rows that the block covers
    stride: int = field(default=1, kw_only=True)  # between its lines, in a sample
    n_empty_rows: int = field(default=0, kw_only=True)  # that had nothing to normalise
    column_totals: Floats | None = field(default=None, kw_only=True)  # from before it was normalised
    unshifted: Floats | None = field(default=None, kw_only=True)  # 1 for each row that `shifted` left as it was

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]:
        """Lines and places."""

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    @property
    def lines(self) -> slice:
        return slice(self.start, self.start + self.shape[0])

    def count(self, axis: Axis) -> int:
        return self.shape[0 if axis == self.axis else 1]

    def span(self, axis: Axis) -> slice:
        """The rows or columns of the whole data that the block covers."""
        if axis != self.axis:
            return slice(0, self.shape[1])
        return slice(self.start, self.start + self.shape[0] * self.stride, self.stride)

    def row_weights(self) -> Floats:
        return ones(self.count(ROWS)) if self.weights is None else self.weights

    def root_weights(self) -> Floats:
        return self.row_weights() if self.weights is None else np.sqrt(self.weights)

    def weight_sums(self) -> tuple[int, float, float]:
        """The count of rows with any weight, Σw and Σw²."""
        weights = self.weights
        if weights is None:
            n_rows = self.count(ROWS)
            return n_rows, float(n_rows), float(n_rows)
        return int(np.count_nonzero(weights)), float(weights.sum()), float(weights @ weights)

    def strips(self, least_lines: int = 1) -> Iterator[tuple[slice, Floats]]:
        """Runs of the block's own lines, each with a dense copy."""
        step = max(least_lines, STRIP_CELLS // self.shape[1])
        for first in range(0, self.shape[0], step):
            lines = slice(first, first + step)
            yield lines, self.toarray(lines)

    def take_rows(self, rows: Positions) -> Self:
        """The block with only these of its own rows, which ascend."""
        taken = replace(self, axis=other(self.axis)).take_columns(rows)
        return replace(taken, axis=self.axis, weights=None if self.weights is None else self.weights[rows])

    def without_offsets(self) -> tuple[Self, Floats | None]:
        """The stored cells, and any number that is still to be subtracted from each row."""
        return self, None

    def squares_by_place(self, scale: Floats) -> Floats:
        """The column sums of (diag(scale) M)², cell by cell."""
        return np.asarray(sum(scale[lines] ** 2 @ strip**2 for lines, strip in self.strips()))

    def blank_rows(self) -> Positions:
        """The positions in the block of the rows that have a weight and nothing but gaps."""
        return np.flatnonzero((self.gaps_by_row() == self.count(COLUMNS)) & (self.row_weights() > 0))

    def gap_pairs(self) -> Floats:
        """For each two columns, how many counted rows lack both. The lines must be rows, with weights of 0 or 1."""
        is_counted = self.row_weights() > 0
        counts = np.zeros((self.shape[1], self.shape[1]))
        for lines, strip in self.strips():
            marks = np.isnan(strip[is_counted[lines]]).astype(float)
            counts += marks.T @ marks
        return counts

    def only(self, columns: Positions) -> Self:
        """The block with these columns of the whole data, which ascend, as if there were no others."""
        if self.axis == ROWS:
            return self.take_columns(columns)
        first, last = np.searchsorted(columns, [self.lines.start, self.lines.stop])
        return replace(self.take_columns(columns[first:last] - self.start), start=int(first))

    def seems_whole(self) -> bool:
        """Whether a few of the cells suggest that all are whole numbers."""
        return False

    def provisional_mean(self) -> Floats:
        """A point so near the mean that sums about it do not cancel. It is exact for a constant column."""
        return self.spread().mean

    @staticmethod
    def gram_needs(length: int, is_copied: bool) -> tuple[float, BlockSize]:
        """The bytes that `add_gram` takes on each thread, and blocks whose sums are short enough for Ctrl-C."""
        usual_cells = 4e9 / length
        # Long lines make so large a matrix that a block may take ten times as long, for up to 2,048 of them.
        cells_of_long_lines = min(2048.0 * length, 4e10 / length)
        return 8 * length**2, BlockSize(max_cells=max(usual_cells, cells_of_long_lines, 64.0 * length))

    @abstractmethod
    def cellwise(self) -> Iterator["CellBlock"]:
        """The same lines, in blocks whose cells can be read and changed one by one."""

    @abstractmethod
    def filled(self, fill: Floats) -> Self:
        """The block with its gaps filled, by one number for each of its columns."""

    @abstractmethod
    def gaps_by_row(self) -> Floats: ...

    @abstractmethod
    def take_columns(self, columns: Positions) -> Self:
        """The block with only these of its own columns, which ascend."""

    @abstractmethod
    def toarray(self, lines: slice = slice(None)) -> Floats:
        """A dense copy of these lines of M."""

    @abstractmethod
    def spread(self) -> Spread:
        """The moments of the block's columns. An infinite cell makes its column's non-finite."""

    @staticmethod
    @abstractmethod
    def explicit_shift(mean: Floats, deviation: Floats, single: bool) -> Floats:
        """The part of the mean to subtract from the cells. The caller takes the rest out of the results."""

    @abstractmethod
    def shifted(self, shift: Floats) -> Self:
        """The block less one number for each of its columns."""

    @abstractmethod
    def multiply(self, vectors: Floats | None, scores: Floats, scale: Floats, out: Floats | None, single: bool) -> None:
        """scores ← (scores + M vectorsᵀ) · scale, then out += (scores · scale)ᵀ M. None skips a step."""

    def scores_in_place(self, vectors: Floats, terms: Floats, offsets: Floats, single: bool) -> Any:
        """M vectorsᵀ + termsᵀ offsets, as an array that lives where the block does."""
        scores = np.dot(terms.T, offsets)
        self.multiply(vectors, scores, np.ones(len(scores)), None, single)
        return scores

    def there_and_back(
        self, vectors: Floats, terms: Floats, offsets: Floats, scale: Floats, single: bool
    ) -> tuple[Floats, Floats]:
        """With T = diag(scale²) (M vectorsᵀ + termsᵀ offsets): TᵀM and terms T."""
        scores = np.dot(terms.T, offsets)
        product = np.zeros(vectors.shape)
        self.multiply(vectors, scores, scale, product, single)
        return product, (scale * terms) @ scores

    def gram_for(self, on_host: Floats, by_device: dict[Device, Any]) -> Any:
        """The one of these running sums that lives where the block does. A device's first block starts its sum."""
        return on_host

    @abstractmethod
    def add_gram(self, gram: Floats, scale: Floats, coefficients: Floats, single: bool) -> tuple[Floats, Floats]:
        """With Y = diag(scale) M, add YᵀY to the upper triangle of `gram`, which lives where the block does.

        Returns Yᵀ coefficients and the diagonal of YᵀY, both summed in float64.
        """

    def add_rounded_gram(
        self, gram: Floats, scale: Floats, coefficients: Floats, single: bool, coarseness: Floats
    ) -> tuple[Floats, Floats]:
        """`add_gram`, where Y may be rounded at random to half the bits. The kernel says what `coarseness` records."""
        return self.add_gram(gram, scale, coefficients, single)


@record
class CellBlock(Block):
    """A block whose `values` are its stored cells, as float32 or float64."""

    def cellwise(self) -> Iterator["CellBlock"]:
        yield self

    @property
    def xp(self) -> Any:
        """The namespace of functions for `values`."""
        return np

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest of 0 and the stored cells. Both are NaN if there is a gap."""
        if 0 in self.values.shape:
            return 0.0, 0.0
        least = float(self.xp.min(self.values))
        greatest = float(self.xp.max(self.values))
        return float(np.minimum(least, 0)), float(np.maximum(greatest, 0))

    def on_host(self) -> "CellBlock":
        return self

    def to_numpy(self, cells: Any) -> Array:
        return np.asarray(cells)

    def from_numpy(self, array: Array) -> Any:
        """The array where the cells are."""
        return array

    @abstractmethod
    def made_dense(self) -> "CellBlock":
        """The same lines, with every cell stored."""

    def cut_to(self, columns: slice) -> Self:
        """A block of columns, with only this run of the whole data's."""
        among_lines = np.arange(columns.start, columns.stop) - self.start
        totals = None if self.column_totals is None else self.column_totals[among_lines]
        return replace(self.take_columns(among_lines), start=columns.start, column_totals=totals)

    def filled(self, fill: Floats) -> Self:
        gap = self.xp.isnan(self.values)
        if not self.xp.any(gap):
            return self
        return replace(self, values=self.xp.where(gap, self.expand(fill, COLUMNS), self.values))

    def filled_closely(self, fill: Floats, term: tuple[Floats, Floats] | None) -> Self:
        """The block with fill + term[0]ᵀ term[1] in its gaps, which may be rounded as the stored cells are."""
        block = self.filled(fill)
        gap = self.xp.isnan(self.values)
        if term is None or block is self:
            return block
        return replace(block, values=self.xp.where(gap, block.values + self._expand_term(term), block.values))

    def _expand_term(self, term: tuple[Floats, Floats]) -> Any:
        """The cells of term[0]ᵀ term[1], lined up with `values`."""
        return sum(self.expand(rows, ROWS) * self.expand(columns, COLUMNS) for rows, columns in zip(*term, strict=True))

    def gaps_by_row(self) -> Floats:
        gap = self.xp.isnan(self.values)
        return self.totals(gap, ROWS) if self.xp.any(gap) else np.zeros(self.count(ROWS))

    def mapped(self, function: str) -> Self:
        """Each stored cell through the array API's function of this name, in float64. It must take 0 to 0."""
        xp = self.xp
        apply = getattr(xp, function)
        if xp is np:
            return replace(self, values=apply(self.values, dtype=float))
        return replace(self, values=apply(xp.astype(self.values, xp.float64)))

    def cells(self, mask: Array) -> tuple[Positions, Positions]:
        """The rows and columns, in the whole data, of the stored cells that `mask` picks."""

        def positions(axis: Axis) -> Positions:
            of_cells = self.expand(np.r_[self.span(axis)], axis)
            return np.asarray(np.broadcast_to(of_cells, mask.shape)[mask])

        return positions(ROWS), positions(COLUMNS)

    def gaps_by_column(self) -> Iterator[Positions]:
        """For each of the block's own columns, its own rows that lack a value there."""
        block = self.on_host()
        rows, columns = block.cells(np.isnan(block.values))
        order = np.argsort(columns, kind="stable")
        ends = np.searchsorted(columns[order], np.r_[self.span(COLUMNS)][1:])
        return iter(np.split(rows[order] - self.span(ROWS).start, ends))

    @abstractmethod
    def less_by_row(self, offsets: Floats) -> Self:
        """The block with a number subtracted from every cell of each row."""

    @abstractmethod
    def row_medians(self, cells: Array) -> Floats:
        """The median of each row of `cells`, which is shaped like `values`. The lines must be rows.

        NaN is skipped, and is the median of nothing.
        """

    @abstractmethod
    def clipped(self, low: Floats, high: Floats, term: tuple[Floats, Floats] | None) -> tuple["CellBlock", Beyond]:
        """The block with its outlying cells moved to their columns' bounds, and those cells as they were.

        The bounds apply to the cells less term[0]ᵀ term[1], and so do the values that are returned.
        """

    def within(self, low: Floats, high: Floats, term: tuple[Floats, Floats] | None) -> "CellBlock":
        """The block that `clipped` gives, for a caller that needs no list of the cells."""
        return self.clipped(low, high, term)[0]

    def above(self, high: Floats) -> Beyond:
        """The cells above their column's bound, which must be 0 or more."""
        return self.clipped(np.full(len(high), -np.inf), high, None)[1]

    @abstractmethod
    def squared_lengths(self, factor: Floats, offset: Floats) -> Floats:
        """‖line · factor − offset‖² for each line."""

    @abstractmethod
    def expand(self, vector: Array, axis: Axis) -> Array:
        """One number for each row or column of the block, lined up with `values`."""

    @abstractmethod
    def totals(self, cells: Array, axis: Axis) -> Floats:
        """The sum for each row or column of `cells`, which is shaped like `values`."""
