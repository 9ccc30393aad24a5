"""`Source`: a table's chosen numbers, in blocks."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np

from pcakit._base import ROWS, Array, Axis, Floats, InputError, Workers, default_threads, other, tuning
from pcakit._base.devices import HOST, Device
from pcakit._blocks import Block, DenseBlock

State = TypeVar("State")
#: Loads one block. It is called on a worker thread.
Loader = Callable[[], Block]
NO_COLUMNS = np.arange(0)


class RowValues(Protocol):
    """A vector with an entry for each row, in memory or in a file."""

    def __len__(self) -> int: ...
    def __getitem__(self, rows: slice, /) -> Array: ...


def is_small_float(dtype: np.dtype[Any]) -> bool:
    """bfloat16 and the others from `ml_dtypes`, all of which float32 holds exactly."""
    return dtype.type.__module__ == "ml_dtypes" and "float" in dtype.name


def counts_as_float32(dtype: np.dtype[Any]) -> bool:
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


def check_one_for_each_row(weights: Floats | int | None, n_rows: int) -> None:
    """A position stands for a column of them."""
    if isinstance(weights, np.ndarray) and len(weights) != n_rows:
        raise InputError(f"There are {len(weights):,} weights for {n_rows:,} rows. Give one a row.")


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

    @property
    def is_local(self) -> bool:
        """Whether a sample of its rows need not be fetched from a cluster or a card."""
        return not self.is_remote and self.device.is_host

    @property
    def has_rows_at_hand(self) -> bool:
        """Whether a few scattered rows cost much less than a pass."""
        return not self.is_remote and (not self.on_disk or ROWS in self.axes)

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

    #: Perhaps in a file, so they are read a run of rows at a time.
    stored_weights: RowValues | None

    @property
    def weights(self) -> Floats | None:
        """All of them, in memory."""
        return None if self.stored_weights is None else self.stored_weights[:]

    @weights.setter
    def weights(self, weights: Floats | None) -> None:
        self.stored_weights = weights

    @abstractmethod
    def load(self, axis: Axis, lines: slice) -> Block: ...

    def stored(self) -> "SliceableSource":
        return self

    def with_weights(self, weights: RowValues | None) -> "SliceableSource":
        source = copy.copy(self)
        source.stored_weights = weights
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

    def each_gap_gram(self, vectors: Floats, use: Callable[[slice, Floats], None]) -> None:
        """Gives `use` runs of rows, and for each row Σ v vᵀ over its gaps, where v is the column's row of `vectors`."""
        step, of_rows = self._gap_grams(vectors)
        runs = [slice(first, min(first + step, self.n_rows)) for first in range(0, self.n_rows, step)]
        threads = default_threads() if self.is_local else 1
        with Workers(threads, limit_blas=False) as workers:
            workers.deal(runs, [None] * threads, lambda _, rows: use(rows, of_rows(rows)))

    def _gap_grams(self, vectors: Floats) -> tuple[int, Callable[[slice], Floats]]:
        """The rows to a run, and the function that works one out."""

        def of_rows(rows: slice) -> Floats:
            gaps = [gap for _, strip in self.load(ROWS, rows).strips() for gap in np.isnan(strip)]
            return np.array([vectors[gap].T @ vectors[gap] for gap in gaps])

        return max(1, tuning.VIEWED_CELLS // max(self.n_columns, vectors.shape[1] ** 2)), of_rows

    def weights_of(self, axis: Axis, lines: slice) -> Floats | None:
        return self.stored_weights[lines] if self.stored_weights is not None and axis == ROWS else self.weights
