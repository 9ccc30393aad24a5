"""`Source`: a table's chosen numbers, in blocks."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, Protocol, TypeVar

import numpy as np

from pcakit._base import ROWS, Array, Axis, Floats, InputError, Positions, Workers, default_threads, other, tuning
from pcakit._base.devices import HOST, Device
from pcakit._blocks import Block, DenseBlock

State = TypeVar("State")
#: Loads one block. It is called on a worker thread.
Loader = Callable[[], Block]
NO_COLUMNS = np.arange(0)
#: The `load_cost` of a source that copies or converts its cells in memory.
COPYING_COST = 1e-9
#: The fewest lines that a block has, unless it is the last.
_MIN_BLOCK_LINES = 8
_FLOAT32 = np.dtype(np.float32)
_FLOAT64 = np.dtype(np.float64)


class RowValues(Protocol):
    """A vector with an entry for each row, in memory or in a file."""

    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice, /) -> Array: ...


def is_small_float(dtype: np.dtype[Any]) -> bool:
    """Whether the type is bfloat16 or another float from `ml_dtypes`, all of which float32 holds exactly."""
    return dtype.isbuiltin != 1 and dtype.type.__module__ == "ml_dtypes" and "float" in dtype.name


def counts_as_float32(dtype: np.dtype[Any]) -> bool:
    """Whether the type is float32 or float16, which have a looser tolerance and give float32 scores."""
    return dtype.kind == "f" and dtype.itemsize <= 4


def as_floats(values: Array) -> Array:
    """The values as the kernels take them: float32 where that holds them exactly, else float64."""
    size = values.dtype.itemsize
    fits_float32 = size <= 2 or (values.dtype.kind == "f" and size == 4)
    dtype = _FLOAT32 if fits_float32 else _FLOAT64
    if values.dtype == dtype and values.flags.aligned:
        return values
    return values.astype(dtype)


def load_shifted(load: Loader, first_line: int) -> Block:
    """Loads a block of a part that begins at `first_line`, and numbers its lines as in the whole data."""
    block = load()
    return replace(block, start=first_line + block.start)


def check_weights(weights: Floats, first_row: int = 0) -> Floats:
    """Returns the weights, unless one is invalid or their scale is extreme. An error counts rows from `first_row`."""
    is_valid = (weights >= 0) & (weights < np.inf)
    bad_rows = np.flatnonzero(~is_valid)
    if len(bad_rows):
        raise InputError(
            f"The weight of row {first_row + bad_rows[0]} (counting from 0) is {weights[bad_rows[0]]:g}. "
            "Weights cannot be negative, missing or infinite; use 0 to leave a row out."
        )
    largest = weights.max() if len(weights) else 0
    if largest > 0 and not 1e-100 < largest < 1e100:
        raise InputError(f"The largest weight is {largest:g}. Rescale the weights to between 1e-100 and 1e100.")
    return weights


def check_one_for_each_row(weights: Floats | int | None, n_rows: int) -> None:
    """Refuses a vector of weights of the wrong length. The position of a column of weights needs no check."""
    if isinstance(weights, np.ndarray) and len(weights) != n_rows:
        raise InputError(f"There are {len(weights):,} weights for {n_rows:,} rows. Give one a row.")


class Source(ABC):
    """The chosen columns of a table as numbers, with the rows' weights.

    A subclass sets `n_rows`, `n_columns` and `dtype`. Most subclass `SliceableSource`, and then define only `load`.
    """

    #: The number of rows. See `is_stream`.
    n_rows: int
    #: The number of chosen columns.
    n_columns: int
    #: The type of the stored numbers, which settles the fit's precision. Blocks hold them as float32 or float64.
    dtype: np.dtype[Any]
    #: The axes along which blocks are cheap, the cheapest first.
    axes: tuple[Axis, ...] = (ROWS,)
    #: The kind of storage that its blocks have.
    block_kind: type[Block] = DenseBlock
    #: The share of all the cells that are stored.
    density: float = 1.0
    #: The seconds that loading a stored cell takes, for the planner. It is zero where blocks are views.
    load_cost: float = 0.0
    #: Whether each pass reads the numbers from outside memory.
    on_disk: bool = False
    #: Whether it is one array in memory, whose size is known and any block of which is at hand.
    is_in_memory: bool = False
    #: Whether `n_rows` is only a guess before the first pass.
    is_stream: bool = False
    #: Whether blocks are worked on elsewhere. A step of `fold` can then change nothing but its state.
    is_remote: bool = False
    #: Where the numbers live: in the host's memory, or on a card.
    device: Device = HOST

    @property
    def cells(self) -> float:
        """The number of stored cells."""
        return self.n_rows * self.n_columns * self.density

    @property
    def nbytes(self) -> float:
        """The bytes that the stored cells take."""
        return self.cells * self.dtype.itemsize

    @property
    def known_gap_share(self) -> float:
        """The share of the cells that are known to be gaps without a pass, for the planner."""
        return 0.0

    @property
    def is_local(self) -> bool:
        """Whether a sample of its rows need not be fetched from a cluster or a card."""
        return not self.is_remote and self.device.is_host

    @property
    def has_rows_at_hand(self) -> bool:
        """Whether a few scattered rows cost much less than a pass."""
        return not self.is_remote and (not self.on_disk or ROWS in self.axes)

    def size(self, axis: Axis) -> int:
        """The number of rows or of columns, as `axis` says."""
        return self.n_rows if axis == ROWS else self.n_columns

    @abstractmethod
    def batches(self, axis: Axis, cells: int) -> Iterator[Sequence[Loader]]:
        """Yields loaders for blocks of about `cells` stored cells, in order, in batches that can be loaded at once."""

    @abstractmethod
    def sample(self, n_rows: int) -> Block:
        """A block of at most `n_rows` scattered rows, for hints only."""

    @abstractmethod
    def stored(self) -> "SliceableSource":
        """A source of the same numbers that can load any run of them at any time. Making it may cost a pass."""

    def without_empty_columns(self, n_spared: int, room: float) -> tuple["Source", Positions] | None:
        """A source of the columns that store a cell, and of the first `n_spared` others; and where those lie.

        None unless that leaves out most of many columns, all the cells are finite, and `room` bytes are enough.
        """
        return None

    def as_bytes(self) -> "Source | None":
        """A source for float32 products that reads the same 8-bit integers as they lie, if there can be one."""
        return None

    def filled_pairs(self) -> Floats | None:
        """If its pass has put the means in any gaps: for each two columns, the weight of the rows that lacked both."""
        return None

    def expect_many_passes(self) -> None:
        """Hints that the numbers are worth keeping once they have been parsed."""
        return

    def close(self) -> None:
        """Releases any temporary file."""
        return

    def fold(
        self,
        axis: Axis,
        cells: int,
        workers: Workers,
        lanes: int,
        start: Callable[[], State],
        step: Callable[[State, Loader], None],
        merge: Callable[[State, State], object],
    ) -> State:
        """Makes one pass over blocks of about `cells` cells, and returns the state that sums them all up.

        Each of up to `lanes` threads makes a state with `start`, and updates it with `step` for its share of the
        blocks. Then `merge` adds every second state into the one before it, until one is left.
        """
        by_lane: list[list[State]] = [[] for _ in range(lanes)]

        def step_in_lane(held: list[State], load: Loader) -> None:
            if not held:  # a large state is best made, and first written, by its own thread
                held.append(start())
            step(held[0], load)

        def merge_pair(_: None, first: int) -> None:
            merge(by_lane[first][0], by_lane[first + 1].pop())

        for batch in self.batches(axis, cells):
            workers.deal(batch, by_lane, step_in_lane)
        by_lane = [held for held in by_lane if held] or [[start()]]
        while len(by_lane) > 1:
            workers.deal(range(0, len(by_lane) - 1, 2), [None] * lanes, merge_pair)
            by_lane = by_lane[::2]
        return by_lane[0][0]


class SliceableSource(Source):
    """A source that can load any run of lines at any time."""

    #: The rows' weights, or None. They may be in a file, so they are read a run of rows at a time.
    stored_weights: RowValues | None

    @property
    def weights(self) -> Floats | None:
        """All the rows' weights in memory, or None if the rows have none."""
        return None if self.stored_weights is None else self.stored_weights[:]

    @weights.setter
    def weights(self, weights: Floats | None) -> None:
        self.stored_weights = weights

    def weights_of(self, axis: Axis, lines: slice) -> Floats | None:
        """The weights of the rows that a block of these lines covers. A block of columns covers them all."""
        if self.stored_weights is not None and axis == ROWS:
            return self.stored_weights[lines]
        return self.weights

    def with_weights(self, weights: RowValues | None) -> "SliceableSource":
        """A source of the same numbers with other weights. The numbers are not copied."""
        source = copy.copy(self)
        source.stored_weights = weights
        return source

    @abstractmethod
    def load(self, axis: Axis, lines: slice) -> Block:
        """The block of these whole rows or whole columns, with its weights. In a sample, the slice has a step."""

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        """The lines at which blocks of about `cells` stored cells begin, and then the end of the last one."""
        n_lines = self.size(axis)
        line_length = max(1, self.size(other(axis)))
        lines_per_block = max(_MIN_BLOCK_LINES, -(-cells // line_length))
        return [*range(0, n_lines, lines_per_block), n_lines]

    def batches(self, axis: Axis, cells: int) -> Iterator[Sequence[Loader]]:
        yield [partial(self.load, axis, slice(first, end)) for first, end in pairwise(self.cuts(axis, cells))]

    def sample(self, n_rows: int) -> Block:
        stride = -(-self.n_rows // n_rows)
        return self.load(ROWS, slice(0, self.n_rows, stride))

    def stored(self) -> "SliceableSource":
        return self

    def each_gap_gram(self, vectors: Floats, use: Callable[[slice, Floats], None]) -> None:
        """Gives `use` runs of rows, and for each row Σ v vᵀ over its gaps, where v is the column's row of `vectors`."""
        run_length, grams_of = self._plan_gap_grams(vectors)
        runs = [slice(first, min(first + run_length, self.n_rows)) for first in range(0, self.n_rows, run_length)]
        threads = default_threads() if self.is_local else 1
        with Workers(threads, limit_blas=False) as workers:
            workers.deal(runs, [None] * threads, lambda _, rows: use(rows, grams_of(rows)))

    def _plan_gap_grams(self, vectors: Floats) -> tuple[int, Callable[[slice], Floats]]:
        """The rows that `each_gap_gram` takes at a time, and a function that gives the matrices of such a run."""

        def grams_of(rows: slice) -> Floats:
            gaps_by_row = [is_gap for _, strip in self.load(ROWS, rows).strips() for is_gap in np.isnan(strip)]
            return np.array([vectors[is_gap].T @ vectors[is_gap] for is_gap in gaps_by_row])

        cells_per_row = max(self.n_columns, vectors.shape[1] ** 2)
        return max(1, tuning.VIEWED_CELLS // cells_per_row), grams_of
