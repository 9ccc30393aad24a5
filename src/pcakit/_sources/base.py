"""The two protocols of this part: `Table` and `Source`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from pcakit._blocks import Block, DenseBlock
from pcakit._errors import InputError
from pcakit._threads import Workers
from pcakit._types import ROWS, Array, Axis, Floats, Positions

if TYPE_CHECKING:
    import pandas as pd

State = TypeVar("State")
#: Loads one block. It is called on a worker thread.
Loader = Callable[[], Block]


def default_name(position: int) -> str:
    return f"V{position + 1}"


def as_floats(values: Array) -> Array:
    """The values as the kernels take them: float32 where that holds them exactly, else float64."""
    kind, size = values.dtype.kind, values.dtype.itemsize
    dtype = np.dtype(np.float32 if size <= 2 or (kind == "f" and size == 4) else np.float64)
    return values if values.dtype == dtype and values.flags.aligned else values.astype(dtype)


def check_weights(weights: Floats, first_row: int = 0) -> Floats:
    bad = np.flatnonzero(~((weights >= 0) & (weights < np.inf)))
    if len(bad):
        raise InputError(
            f"The weight of row {first_row + bad[0]} (counting from 0) is {weights[bad[0]]:g}. "
            "Weights cannot be negative, missing or infinite; use 0 to leave a row out."
        )
    return weights


class Source(ABC):
    """The chosen columns of a table as numbers, with the rows' weights."""

    n_rows: int  # an estimate for a stream, until it has been read once
    n_columns: int
    dtype: np.dtype[Any]
    #: The axes along which blocks are cheap, the cheapest first.
    axes: tuple[Axis, ...] = (ROWS,)
    block_kind: type[Block] = DenseBlock
    #: Stored cells over all cells.
    density: float = 1.0
    #: Seconds that loading a stored cell takes, for the planner. Zero where blocks are views.
    load_cost: float = 0.0
    is_stream: bool = False

    @property
    def cells(self) -> float:
        return self.n_rows * self.n_columns * self.density

    @property
    def nbytes(self) -> float:
        return self.cells * self.dtype.itemsize

    def size(self, axis: Axis) -> int:
        return self.n_rows if axis == ROWS else self.n_columns

    @abstractmethod
    def batches(self, axis: Axis, cells: int) -> Iterator[Sequence[Loader]]:
        """Blocks of about `cells` stored cells, in order, grouped into runs that can be loaded at once."""

    @abstractmethod
    def sample(self, n_rows: int) -> Block:
        """At most this many rows, for hints only."""

    def for_many_passes(self) -> "Source":
        """The same numbers, where reading them again, by rows or by columns, is affordable."""
        return self

    def close(self) -> None:
        """Release any temporary file."""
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
        """One pass: each of up to `lanes` threads steps a state of its own through its share of the blocks."""
        states = [start()]
        for batch in self.batches(axis, cells):
            states += [start() for _ in range(min(lanes, len(batch)) - len(states))]
            workers.deal(batch, states, step)
        while len(states) > 1:
            merge(states[-2], states.pop())
        return states[0]


class SliceableSource(Source):
    """A source that can load any run of lines at any time."""

    weights: Floats | None

    @abstractmethod
    def load(self, axis: Axis, lines: slice) -> Block: ...

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        """Where blocks begin, and the last one ends."""
        n_lines = self.size(axis)
        step = max(8, -(-cells // max(1, self.size(1 if axis == ROWS else 0))))
        return [*range(0, n_lines, step), n_lines]

    def batches(self, axis: Axis, cells: int) -> Iterator[Sequence[Loader]]:
        cuts = self.cuts(axis, cells)
        yield [partial(self.load, axis, slice(*cuts[i : i + 2])) for i in range(len(cuts) - 1)]

    def sample(self, n_rows: int) -> Block:
        return self.load(ROWS, slice(0, self.n_rows, -(-self.n_rows // n_rows)))

    def weights_of(self, axis: Axis, lines: slice) -> Floats | None:
        return self.weights[lines] if self.weights is not None and axis == ROWS else self.weights


class Table(ABC):
    """Rows and columns as the user holds them. Only some columns may be numbers."""

    n_columns: int
    #: None where the columns have no names of their own.
    names: Sequence[str] | None = None
    #: What a user should know about how the data were taken in.
    notes: Sequence[str] = ()
    #: Whether scores come back as a frame.
    labelled: bool = False
    #: Where the table is a part of a larger one.
    first_row: int = 0

    def name(self, position: int) -> str:
        return default_name(position) if self.names is None else self.names[position]

    def numeric(self) -> Positions:
        return np.arange(self.n_columns)

    def check_numeric(self, columns: Positions) -> None:
        """Raise an error that says why, unless all these columns hold real numbers."""
        return

    @abstractmethod
    def source(self, columns: Positions, weights: Floats | int | None = None) -> Source:
        """These columns, weighted by a vector or by the column at a position."""

    def to_array(self, columns: Positions) -> Array:
        """These columns, dense and whole: float32 if they are no wider, else float64."""
        self.check_numeric(columns)
        source = self.source(columns)
        blocks = [load().toarray() for batch in source.batches(ROWS, 1 << 22) for load in batch]
        narrow = source.dtype.kind == "f" and source.dtype.itemsize <= 4
        return np.concatenate([np.zeros((0, len(columns))), *blocks], dtype=np.float32 if narrow else float)

    def parts(self) -> Iterator["Table"]:
        """The table as runs of rows that each fit in memory."""
        yield self

    def row_names(self) -> "pd.Index[Any] | None":
        return None


class MemoryTable(Table):
    """A table whose every row is at hand."""

    n_rows: int

    @abstractmethod
    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource: ...

    def source(self, columns: Positions, weights: Floats | int | None = None) -> SliceableSource:
        if isinstance(weights, int):
            column = self.select(np.array([weights]), None).load(ROWS, slice(0, self.n_rows))
            weights = check_weights(column.toarray()[:, 0])
        if weights is not None and len(weights) != self.n_rows:
            raise InputError(f"There are {len(weights):,} weights for {self.n_rows:,} rows. Give one a row.")
        return self.select(columns, weights)
