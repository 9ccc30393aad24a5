"""Passes over a source, with the steps that act on stored cells applied to each block as it is read."""

import copy
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from pcakit._base import COLUMNS, ROWS, Axis, Floats, Workers, other, tuning
from pcakit._base.devices import HOST, Device
from pcakit._blocks import Block, BlockSize, CellBlock, DenseBlock
from pcakit._blocks.device import placed
from pcakit._operator.margins import LoadWithMargins, WithMargins
from pcakit._operator.refusals import Refusals
from pcakit._sources.base import Loader, Source
from pcakit._sources.row_values import ByRow, empty_rows, room_for, runs_of

State = TypeVar("State")
Result = TypeVar("Result")

_ANY_SIZE = BlockSize()
#: How many of the numbers that a pass works out for a block stay in the processor's cache.
_CACHED_RESULTS = 1 << 17
#: The seconds that a step takes for each stored cell, for the planner.
_STEP_SECONDS = 2e-9
#: The bytes that the products take for each row of a block and each unit of a term's rank.
_TERM_BYTES = 48
#: Blocks are not cut to fewer rows than this for the sake of a term.
_MIN_ROWS = 64
#: The bytes that a copy of cleaned cells may take beyond its share of the source's.
_SPARE_BYTES = 30e6
#: The bytes that a cell of a block may take on a card, with its float64 temporaries.
_DEVICE_CELL_BYTES = 64
#: The bytes of the budget for each cell of a block that is fetched from a cluster, and then filtered.
_FETCHED_CELL_BYTES = 160


class CellStep(Protocol):
    """What a reader needs of a step of the preparation. `_prepare.roles.OnCells` says what each member means."""

    @property
    def by_row(self) -> bool: ...
    @property
    def by_cell(self) -> bool: ...
    @property
    def row_shape(self) -> tuple[int, ...]: ...
    @property
    def needs_whole_rows(self) -> bool: ...
    @property
    def margin(self) -> int: ...
    def check(self, raw: CellBlock, reader: "Reader") -> None: ...
    def row_sums(self, raw: CellBlock) -> Floats: ...
    def apply(self, block: Any, sums: Any) -> Any: ...


@dataclass
class Resources:
    """What all the passes of one job share."""

    workers: Workers
    memory: float
    #: Is called after each block, with the pass's number and the block's share of the pass.
    on_block: Callable[[int, float], None] | None = None
    n_passes: int = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Resources, (self.workers, self.memory)  # another process only works on blocks


class _HeldCopy(NamedTuple):
    """A copy of the cells as a reader's first steps leave them."""

    steps: tuple[CellStep, ...]
    source: Source


class Reader(Refusals):
    """Makes passes over a source. A block is *raw* as it is stored, and *cleaned* once the steps have acted on it."""

    steps: tuple[CellStep, ...] = ()
    #: How many rows had nothing to normalise when the held copy was made.
    n_empty_rows = 0
    _held: _HeldCopy | None = None
    #: The bytes that are left for keeping cleaned blocks from one pass to the next.
    _cache_room = 0.0
    #: Longer blocks of rows are cut up.
    _max_rows = sys.maxsize
    #: How many columns to either side of a cell the steps read.
    _margin = 0

    def __init__(
        self,
        source: Source,
        resources: Resources,
        name: Callable[[int], str],
        first_row: int = 0,
        device: Device | None = None,
    ) -> None:
        self.source = source
        self.resources = resources
        self.name = name
        self.first_row = first_row
        if not source.block_kind.runs_on_devices:
            device = HOST
        elif device is None:
            device = source.device
        #: Where blocks are worked on.
        self.device = device if device.has_float64 else HOST
        #: The sums over whole rows that blocks of columns need, by the class of the step.
        self._row_sums: dict[type, Floats] = {}
        self._cache: dict[tuple[Axis, int, int], Block] = {}

    # Other readers of the same source

    def through(self, steps: tuple[CellStep, ...], cached_share: float = 0) -> "Reader":
        """A reader through these steps. It may keep cleaned blocks of about this share of the source's bytes."""
        if steps == self.steps and not (steps and cached_share):
            return self
        reader = copy.copy(self)
        reader.steps = steps
        reader._cache = {}
        reader._cache_room = 0
        if cached_share and self.device.is_host and not self.source.is_remote:
            reader._cache_room = min(self.resources.memory / 4, cached_share * self.source.nbytes + _SPARE_BYTES)
        reader._margin = max([step.margin for step in steps], default=0)
        if reader._margin and self.source.is_remote:  # a cluster's workers cannot give a block of columns its margins
            reader.source = copy.copy(self.source)
            reader.source.axes = (ROWS,)
        return reader

    def for_term(self, rank: int) -> "Reader":
        """A reader with blocks so short that half the budget holds every thread's rows of a term of this rank."""
        row_bytes = _TERM_BYTES * max(1, rank) * self.resources.workers.threads
        max_rows = max(_MIN_ROWS, int(self.resources.memory / 2 / row_bytes))
        if max_rows >= min(self._max_rows, self.source.n_rows):
            return self
        reader = self.in_rows()  # a block of columns needs the whole term
        reader._max_rows = max_rows
        return reader

    def in_rows(self) -> "Reader":
        """A copy of the reader that reads only blocks of rows, if the source has them."""
        reader = copy.copy(self)
        if self.source.axes != (ROWS,) and ROWS in self.source.axes:
            reader.source = copy.copy(self.source)
            reader.source.axes = (ROWS,)
        return reader

    def held(self, single: bool) -> "Reader":
        """A reader of a copy of the cleaned cells, if they are sparse rows. A large copy goes to disk."""
        source = self.working
        has_sparse_rows = self.block_kind.skips_zeros and ROWS in source.axes
        if not has_sparse_rows or not self._steps_left or source.is_remote:
            return self
        from pcakit._sources.sparse import SparseRows

        room = min(self.resources.memory / 4, self.source.nbytes / 4 + _SPARE_BYTES, tuning.HELD_BYTES)
        rows = SparseRows(np.dtype(np.float32 if single else float), room)
        reader = copy.copy(self)
        for block in self._cleaned_in_order():
            _, offsets = block.without_offsets()
            if offsets is not None:  # the copy has no place for them
                return self
            rows.add(block)
            reader.n_empty_rows += block.n_empty_rows
        reader._held = _HeldCopy(self.steps, rows.source(source.stored().weights))
        reader._cache_room = 0
        return reader

    # What passes read, and what that costs

    @property
    def _n_held(self) -> int:
        """How many of the steps the held copy has been through. It is 0 if the copy is of no use to these steps."""
        if self._held is None:
            return 0
        done = self._held.steps
        return len(done) if self.steps[: len(done)] == done else 0

    @property
    def working(self) -> Source:
        """The source that passes read: the held copy if it serves, and otherwise the original."""
        return self._held.source if self._held and self._n_held else self.source

    @property
    def _steps_left(self) -> tuple[CellStep, ...]:
        return self.steps[self._n_held :]

    @property
    def block_kind(self) -> type[Block]:
        """The kind of storage that the cleaned blocks have."""
        return DenseBlock if self._margin else self.source.block_kind

    @property
    def cost(self) -> float:
        """The seconds that it takes to load and clean a stored cell."""
        if self.stays_packed:
            return 0.0
        cleaning = _STEP_SECONDS * len(self._steps_left)
        if self._margin and self.source.density:  # the zeros are filtered too
            cleaning /= self.source.density
        return self.working.load_cost + cleaning

    @property
    def stays_packed(self) -> bool:
        """Whether the blocks are packed, and no step needs them unpacked."""
        return self.working.block_kind.has_levels and not any(step.by_cell for step in self.steps)

    @property
    def byte_source(self) -> Source | None:
        """The source as 8-bit integers that the kernels multiply as they lie, if it holds such and no step acts."""
        return self.source.as_bytes() if self.device.is_host and not self.steps else None

    @property
    def device_room(self) -> float:
        """The bytes that the data leave of the card. Blocks may take a quarter of them, and a solver half."""
        total = self.device.memory
        if total < np.inf and self.source.device == self.device:
            return max(0, total - self.source.nbytes)
        return total

    # Passes

    def fold(
        self,
        axis: Axis,
        start: Callable[[], State],
        step: Callable[[State, Block], object],
        merge: Callable[[State, State], object],
        state_bytes: float = 0,
        size: BlockSize = _ANY_SIZE,
    ) -> State:
        """Makes one pass over the cleaned blocks, and returns the merged state.

        Each thread has a state from `start`, of about `state_bytes`. `step` and `merge` add to their first argument.
        """
        if axis == COLUMNS:
            self._sum_rows()
        resources = self.resources
        if self._is_one_plain_block(axis, size):
            resources.n_passes += 1
            state = start()
            step(state, self.source.stored().load(axis, slice(0, self.source.size(axis))))
            return state
        source = self.working
        cells = self._block_cells(axis, size)
        if self._margin and axis == COLUMNS:
            if source.is_remote:  # each block is a request to the cluster
                cells = max(cells, int(resources.memory / _FETCHED_CELL_BYTES / resources.workers.threads))
            source = WithMargins(source.stored(), self._margin)
        is_remote = source.is_remote
        max_rows = self._max_rows
        if self._margin and source.block_kind.skips_zeros:  # its blocks are about to be made dense
            max_rows = min(max_rows, max(1, cells // source.n_columns))

        def clean_and_step(state: State, load: Loader) -> None:
            raw = load()
            columns = load.columns if isinstance(load, LoadWithMargins) else None
            for short in _shortened(raw, max_rows):
                for block in self._cleaned(placed(short, self.device), columns):
                    if block.shape[0]:
                        step(state, block)
            if resources.on_block is not None and not is_remote:
                n_lines = raw.shape[0] if columns is None else columns.stop - columns.start
                resources.on_block(resources.n_passes, n_lines / self.working.size(axis))

        affordable_states = resources.memory / 2 // max(1, state_bytes)
        lanes = int(max(1, min(resources.workers.threads, affordable_states)))
        state = self._pass(source, axis, cells, lanes, start, clean_and_step, merge)
        if resources.on_block is not None and is_remote:
            resources.on_block(resources.n_passes, 1)
        return state

    def _is_one_plain_block(self, axis: Axis, size: BlockSize) -> bool:
        """Whether a pass has only one block, which is worked on as it lies. That needs no workers."""
        source = self.source
        if self.steps or not (source.is_in_memory and self.device.is_host) or self.resources.on_block is not None:
            return False
        return source.n_rows <= self._max_rows and 0 < source.cells <= self._block_cells(axis, size)

    def gather(self, axis: Axis, function: Callable[[Block], Result]) -> list[Result]:
        """Makes one pass, and returns what `function` gives for each cleaned block, in their order."""

        def add(by_start: dict[int, Result], block: Block) -> None:
            by_start[block.start] = function(block)

        by_start: dict[int, Result] = self.fold(axis, dict, add, dict.update)
        return [by_start[start] for start in sorted(by_start)]

    def by_row(self, function: Callable[[Block], Floats], shape: tuple[int, ...], size: BlockSize = _ANY_SIZE) -> ByRow:
        """Makes one pass, and returns what `function` gives for each cleaned row: an array of this shape."""
        if self.working.is_remote:
            return np.concatenate(self.gather(ROWS, function))
        results = empty_rows((self.source.n_rows, *shape), float, room_for())

        def add(_: None, block: Block) -> None:
            results[block.lines] = function(block)

        self.fold(ROWS, lambda: None, add, lambda *_: None, size=size)
        return results

    def _pass(
        self, source: Source, axis: Axis, cells: int, lanes: int, start: Callable[[], State], step: Any, merge: Any
    ) -> State:
        """Makes one pass over the loaders of raw blocks of so many cells, on at most `lanes` threads."""
        self.resources.n_passes += 1
        if not (self.device.is_host and self.working.device.is_host):
            lanes = 1  # a device's current card and stream belong to the calling thread
        with self.device.current():
            return source.fold(axis, cells, self.resources.workers, lanes, start, step, merge)

    def _cleaned_in_order(self) -> Iterator[Any]:
        """Makes one pass that yields the cleaned blocks of rows in order. The threads clean several at a time."""
        workers = self.resources.workers
        (loaders,) = self.working.batches(ROWS, self._block_cells(ROWS, _ANY_SIZE))
        window = 8 * workers.threads
        self.resources.n_passes += 1

        def clean(blocks: dict[int, Any], position: int) -> None:
            blocks[position] = self._clean(loaders[position](), self._steps_left)

        for first in range(0, len(loaders), window):
            blocks: dict[int, Any] = dict.fromkeys(range(first, min(first + window, len(loaders))))
            workers.deal(list(blocks), [blocks] * workers.threads, clean)
            yield from blocks.values()

    def _sum_rows(self) -> None:
        """Works out any sums over whole rows that the steps still need, all in one pass."""
        steps = [step for step in self._steps_left if step.by_row and type(step) not in self._row_sums]
        if not steps:
            return
        shapes = [(*step.row_shape, self.source.n_rows) for step in steps]

        def start() -> list[Floats]:
            return [np.zeros(shape) for shape in shapes]

        def add(by_step: list[Floats], load: Loader) -> None:
            for raw in placed(load(), self.device).cellwise():
                for sums, step in zip(by_step, steps, strict=True):
                    sums[..., raw.span(ROWS)] += step.row_sums(raw)

        def merge(by_step: list[Floats], others: list[Floats]) -> None:
            for sums, other_sums in zip(by_step, others, strict=True):
                sums += other_sums

        axis = ROWS if any(step.needs_whole_rows for step in steps) else self.source.axes[0]
        by_step = self._pass(
            self.working, axis, self._block_cells(axis, _ANY_SIZE), self.resources.workers.threads, start, add, merge
        )
        self._row_sums.update(zip(map(type, steps), by_step, strict=True))

    # The size of blocks

    def roomy_cells(self, axis: Axis) -> float:
        """The fewest cells to a block that suit a pass which copies nothing, or 0 if this reader's passes do copy.

        Such a pass pays for each block with a few vectors as long as a line.
        """
        if self.cost or self.stays_packed:
            return 0
        return tuning.VIEWED_CELLS * min(self._line_cells(axis) / 64, 8)

    def _line_cells(self, axis: Axis) -> float:
        """The mean number of stored cells in a line."""
        return self.working.cells / max(1, self.working.size(axis))

    def _block_cells(self, axis: Axis, size: BlockSize) -> int:
        """How many stored cells a block should have, in a pass that asks for this size."""
        total = self.working.cells
        if total <= tuning.COPIED_CELLS / 32:  # one block, within any budget
            return tuning.COPIED_CELLS
        if not self.device.is_host:
            on_card = self.device_room / 4 / _DEVICE_CELL_BYTES
            return int(min(tuning.DEVICE_CELLS, self.resources.memory / 16, on_card))
        cells = self._suitable_cells(axis, size)

        # The same number of equal blocks for every thread, unless waking one would cost more than its share.
        threads = self.resources.workers.threads
        blocks_per_thread = max(1, math.ceil(total / (threads * cells)))
        even = 1.01 * total / (threads * blocks_per_thread)
        worth_sharing = 1 << 17 if self.cost else min(1 << 19, size.max_cells / 64)
        return math.ceil(max(even, min(cells, worth_sharing)))

    def _suitable_cells(self, axis: Axis, size: BlockSize) -> float:
        """The cells to a block that suit the cache, the budget and the pass, before the threads get even shares."""
        cells: float
        if not self.cost:
            cells = tuning.VIEWED_CELLS
        elif self._steps_left:
            cells = tuning.COPIED_CELLS
        else:
            cells = 4 * tuning.COPIED_CELLS
        # A copied cell needs about 40 bytes of temporaries.
        affordable = self.resources.memory / (160 * self.resources.workers.threads)
        if (self.cost or size.max_cells < np.inf) and not self.stays_packed:
            cells = min(cells, size.max_cells, affordable)
        cells = max(cells, min(size.min_cells, affordable))
        if size.width and not self.stays_packed:
            lines = _CACHED_RESULTS / max(2, size.width)
            cells = min(cells, max(lines * self._line_cells(axis), 512 * self.working.size(other(axis))))
        return cells

    # Cleaning blocks

    def clean(self, raw: CellBlock) -> CellBlock:
        """A block of the original source, and not of a held copy, through all the steps."""
        return self._clean(raw, self.steps)

    def _cleaned(self, raw: Block, columns: slice | None) -> Iterator[Block]:
        """A block of the working source through the steps that are left, in as many blocks as unpacking makes.

        If the block has margins, `columns` are those between them.
        """
        steps = self._steps_left
        if not steps or self.stays_packed:
            for step in steps:
                raw = step.apply(raw, None)
            yield raw
            return
        for block in raw.cellwise():
            lines = columns or block.lines
            key = block.axis, lines.start, lines.stop
            if key in self._cache:
                yield self._cache[key]
                continue
            cleaned = self._clean(block, steps, columns)
            if self._cache_room > 0 and cleaned.nbytes <= self._cache_room:
                self._cache_room -= cleaned.nbytes
                self._cache[key] = cleaned
            yield cleaned

    def _clean(self, raw: Any, steps: tuple[CellStep, ...], columns: slice | None = None) -> CellBlock:
        """Applies the steps in turn. Each checks and sums the raw cells, and not what the step before it left."""
        block: CellBlock = raw
        for step in steps:
            step.check(raw, self)
            sums = None
            if step.by_row:
                sums = step.row_sums(raw) if raw.axis == ROWS else self._row_sums[type(step)]
            block = step.apply(block, sums)
            if columns is not None and step.margin:
                block = block.cut_to(columns)
        return block


def _shortened(raw: Block, max_rows: int) -> Iterator[Block]:
    """The block, cut into runs of rows if it is too long."""
    if raw.axis != ROWS or raw.shape[0] <= max_rows:
        yield raw
        return
    for rows in runs_of(raw.shape[0], max_rows):
        yield replace(raw.take_rows(np.arange(rows.start, rows.stop)), start=raw.start + rows.start)
