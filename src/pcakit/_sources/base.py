"""The two protocols of this part: `Table` and `Source`."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypedDict, TypeVar

import numpy as np

from pcakit._blocks import Block, DenseBlock
from pcakit._devices import HOST, Device
from pcakit._errors import InputError, listed
from pcakit._threads import Workers
from pcakit._types import ROWS, Array, Axis, Floats, Positions, other

if TYPE_CHECKING:
    import polars as pl

State = TypeVar("State")
#: Loads one block. It is called on a worker thread.
Loader = Callable[[], Block]
#: The budget where no `memory` is given.
DEFAULT_MEMORY = 1e9
NO_COLUMNS = np.arange(0)


def default_name(position: int) -> str:
    return f"V{position + 1}"


def distinct(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names with repeats numbered (a, a_2, …), and a note if there were any."""
    taken, result = set(names), []
    if len(taken) == len(names):
        return list(names), []
    counts: dict[str, int] = {}
    for name in names:
        fresh, count = name, counts.get(name, 1)
        while name in counts and fresh in taken:
            count += 1
            fresh = f"{name}_{count}"
        counts[name] = count
        taken.add(fresh)
        result.append(fresh)
    renamed = [fresh for fresh, name in zip(result, names, strict=True) if fresh != name]
    return result, [f"Repeated column names were numbered: {listed(renamed)}."] if renamed else []


def stored_as_text(names: Sequence[str]) -> str:
    return (
        f"Mostly numbers, but stored as text and so left out: {listed(names)}. "
        "Convert such a column to a numeric type to make it a variable."
    )


def is_narrow(dtype: np.dtype[Any]) -> bool:
    """float32 or float16, which have a looser tolerance and give float32 scores."""
    return dtype.kind == "f" and dtype.itemsize <= 4


def as_floats(values: Array) -> Array:
    """The values as the kernels take them: float32 where that holds them exactly, else float64."""
    kind, size = values.dtype.kind, values.dtype.itemsize
    dtype = np.dtype(np.float32 if size <= 2 or (kind == "f" and size == 4) else np.float64)
    return values if values.dtype == dtype and values.flags.aligned else values.astype(dtype)


def moved(load: Loader, first: int) -> Block:
    """A block of a part that begins at this line of the whole."""
    block = load()
    return replace(block, start=first + block.start)


def check_weights(weights: Floats, first_row: int = 0) -> Floats:
    bad = np.flatnonzero(~((weights >= 0) & (weights < np.inf)))
    if len(bad):
        raise InputError(
            f"The weight of row {first_row + bad[0]} (counting from 0) is {weights[bad[0]]:g}. "
            "Weights cannot be negative, missing or infinite; use 0 to leave a row out."
        )
    if len(weights) and (top := weights.max()) > 0 and not 1e-100 < top < 1e100:
        raise InputError(f"The largest weight is {top:g}. Rescale the weights to between 1e-100 and 1e100.")
    return weights


class Source(ABC):
    """The chosen columns of a table as numbers, with the rows' weights."""

    n_rows: int
    n_columns: int
    dtype: np.dtype[Any]
    #: The axes along which blocks are cheap, the cheapest first.
    axes: tuple[Axis, ...] = (ROWS,)
    block_kind: type[Block] = DenseBlock
    #: Stored cells over all cells.
    density: float = 1.0
    #: Seconds that loading a stored cell takes, for the planner. Zero where blocks are views.
    load_cost: float = 0.0
    on_disk: bool = False
    #: Whether `n_rows` is only a guess before the first pass.
    is_stream: bool = False
    #: Whether blocks are worked on elsewhere. A step of `fold` can then change nothing but its state.
    is_remote: bool = False
    device: Device = HOST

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

    def expect_many_passes(self) -> None:
        """A hint that the numbers are worth keeping once they have been parsed."""
        return

    @abstractmethod
    def stored(self) -> "SliceableSource":
        """The same numbers where any part of them can be loaded at any time."""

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

    def stored(self) -> "SliceableSource":
        return self

    def with_weights(self, weights: Floats | None) -> "SliceableSource":
        source = copy.copy(self)
        source.weights = weights
        return source

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        """Where blocks begin, and the last one ends."""
        n_lines = self.size(axis)
        step = max(8, -(-cells // max(1, self.size(other(axis)))))
        return [*range(0, n_lines, step), n_lines]

    def batches(self, axis: Axis, cells: int) -> Iterator[Sequence[Loader]]:
        cuts = self.cuts(axis, cells)
        yield [partial(self.load, axis, slice(*cuts[i : i + 2])) for i in range(len(cuts) - 1)]

    def sample(self, n_rows: int) -> Block:
        return self.load(ROWS, slice(0, self.n_rows, -(-self.n_rows // n_rows)))

    def weights_of(self, axis: Axis, lines: slice) -> Floats | None:
        return self.weights[lines] if self.weights is not None and axis == ROWS else self.weights


class Part(NamedTuple):
    """A run of a table's rows that fits in memory."""

    source: SliceableSource
    first_row: int
    row_names: Any  # a Polars series, a pandas index, or None
    labels: list["pl.Series"]

    def to_array(self) -> Array:
        dtype = np.float32 if is_narrow(self.source.dtype) else np.float64
        return self.source.load(ROWS, slice(0, self.source.n_rows)).toarray().astype(dtype, copy=False)


class Traits(TypedDict, total=False):
    """What a model keeps of its data's format, so that new data are read the same way."""

    alleles: list[list[str]]  # the counted one of each variant, and the other one
    renamed: dict[str, list[str]]  # the id and the site of each variant that is not named by its id
    uncalled: list[int]
    layer: str
    image_shape: list[int]  # height, width and, for colour, 3
    image_bits: int


class Table(ABC):
    """Rows and columns as the user holds them. Only some columns may be numbers."""

    n_rows: int  # for a stream, a guess
    n_columns: int
    #: None where the columns have no names of their own.
    names: Sequence[str] | None = None
    #: The column that names the rows.
    id_column: int | None = None
    #: What a user should know about how the data were taken in.
    notes: Sequence[str] = ()
    #: Whether scores come back as a frame.
    labelled: bool = False
    #: The files behind it, and how they were read.
    files: Sequence[str] = ()
    description: str = ""
    #: The user's own spellings of a gap.
    na: tuple[str, ...] = ()
    kind: Literal["table", "genotypes", "cells", "images"] = "table"
    #: After `like`: the model's columns that the data lack, which read as gaps; and what to warn of.
    absent: Positions | None = None
    cautions: Sequence[str] = ()

    def __repr__(self) -> str:
        return f"<pcakit table: {', '.join(self.files)} ({self.description})>"

    def name(self, position: int) -> str:
        return default_name(position) if self.names is None else self.names[position]

    def add_gaps(self, na: Sequence[str]) -> None:
        """Read these as gaps too, where cells are text."""
        return

    def traits(self, columns: Positions) -> Traits:
        return {}

    def like(self, traits: Traits, names: Sequence[str] | None) -> "Table":
        """As a model with these traits, which reads these columns, needs it."""
        return self

    def numeric(self) -> Positions:
        return np.arange(self.n_columns)

    def check_numeric(self, columns: Positions) -> None:
        """Raise an error that says why, if it is already known that one of these does not hold real numbers."""
        return

    def check_weights_column(self, column: int) -> None:
        self.check_numeric(np.array([column]))

    @abstractmethod
    def dtype(self, columns: Positions) -> np.dtype[Any]: ...

    @abstractmethod
    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        """These columns, weighted by a vector or by the column at a position."""

    @abstractmethod
    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        """At least one run of rows, with `columns` as numbers and `labels` as they are."""


class MemoryTable(Table):
    """A table whose every row is at hand."""

    #: The rows' names: a Polars series or a pandas index.
    index: Any = None

    @abstractmethod
    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource: ...

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return self.select(columns, None).dtype

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        if isinstance(weights, int):
            weights = self.weights_in(weights)
        if weights is not None and len(weights) != self.n_rows:
            raise InputError(f"There are {len(weights):,} weights for {self.n_rows:,} rows. Give one a row.")
        return self.for_fit(columns, weights, memory)

    def weights_in(self, column: int, first_row: int = 0) -> Floats:
        return check_weights(self._column(column, slice(0, self.n_rows)), first_row)

    def for_fit(self, columns: Positions, weights: Floats | None, memory: float = DEFAULT_MEMORY) -> SliceableSource:
        """As `select`, for many passes."""
        return self.select(columns, weights)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        yield Part(self.select(columns, None), 0, *self.annotations(labels, slice(0, self.n_rows)))

    def annotations(self, labels: Positions, rows: slice) -> tuple[Any, list["pl.Series"]]:
        """These rows' names and labels."""
        row_names = None if self.index is None else self.index[rows]
        if self.id_column is not None:
            row_names = self.label(self.id_column, rows)
        return row_names, [self.label(int(column), rows) for column in labels]

    def label(self, column: int, rows: slice) -> "pl.Series":
        import polars as pl

        return pl.Series(self.name(column), self._column(column, rows), nan_to_null=True)

    def _column(self, column: int, rows: slice) -> Floats:
        return self.select(np.array([column]), None).load(ROWS, rows).toarray()[:, 0]
