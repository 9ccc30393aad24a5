"""Passes over a source, with the steps that act on stored cells applied to each block as it is read."""

import copy
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from operator import iadd, setitem
from typing import Any, Protocol, TypeVar

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, InputError, Workers, option_name, other, tuning
from pcakit._base.devices import HOST, Device
from pcakit._blocks import Block, BlockSize, CellBlock
from pcakit._blocks.device import placed
from pcakit._findings import advise
from pcakit._sources.base import Loader, Source
from pcakit._sources.row_values import ByRow, empty_rows, room_for, runs_of

State = TypeVar("State")
Result = TypeVar("Result")

_CACHED_RESULTS = 1 << 17
#: What a step takes for each stored cell, for the planner.
_STEP_SECONDS = 2e-9
_ANY_SIZE = BlockSize()
#: Bytes that the products take for each row of a block and each unit of a term's rank; and the fewest rows to a block.
_TERM_BYTES, _LEAST_ROWS = 48, 64


class CellStep(Protocol):
    """What a reader needs of a step of the preparation. `_prepare.Step` says what each member means."""

    @property
    def by_row(self) -> bool: ...
    @property
    def by_cell(self) -> bool: ...
    @property
    def row_shape(self) -> tuple[int, ...]: ...
    @property
    def needs_whole_rows(self) -> bool: ...
    def check(self, raw: CellBlock, reader: "Reader") -> None: ...
    def row_sums(self, raw: CellBlock) -> Floats: ...
    def apply(self, block: Any, sums: Any) -> Any: ...


@dataclass
class Resources:
    """What all the passes of one job share."""

    workers: Workers
    memory: float
    #: Told the pass's number and the share of it that a block adds.
    on_block: Callable[[int, float], None] | None = None
    n_passes: int = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Resources, (self.workers, self.memory)  # another process only works on blocks


class Reader:
    steps: tuple[CellStep, ...] = ()
    _cache_room = 0.0
    #: A copy of the cells as these first steps leave them, and the count of rows that had nothing to normalise.
    _held: tuple[tuple[CellStep, ...], Source] | None = None
    n_empty_rows = 0
    #: Longer blocks of rows are cut up.
    _most_rows = sys.maxsize

    def __init__(
        self,
        source: Source,
        resources: Resources,
        name: Callable[[int], str],
        first_row: int = 0,
        device: Device | None = None,
    ) -> None:
        self.source, self.resources = source, resources
        self.name = name  # of the source's column at a position
        self.first_row = first_row  # where the source is a part of a larger table
        device = (device or source.device) if source.block_kind.runs_on_devices else HOST
        #: Where blocks are worked on.
        self.device = device if device.has_float64 else HOST
        #: For blocks of columns: each kind of step's sums over the whole of every row.
        self._row_sums: dict[type, Floats] = {}
        self._cache: dict[tuple[Axis, int, int], Block] = {}

    def through(self, steps: tuple[CellStep, ...], cached_share: float = 0) -> "Reader":
        """The same source through these steps. It may keep cleaned blocks of about this share of the source's bytes."""
        if steps == self.steps and not (steps and cached_share):
            return self
        reader, may_keep = copy.copy(self), cached_share and self.device.is_host and not self.source.is_remote
        reader.steps, reader._cache = steps, {}
        reader._cache_room = min(self.resources.memory / 4, cached_share * self.source.nbytes + 30e6) if may_keep else 0
        return reader

    def for_term(self, rank: int) -> "Reader":
        """With blocks so short that half the budget holds every thread's rows of a term of this rank."""
        row_bytes = _TERM_BYTES * max(1, rank) * self.resources.workers.threads
        most_rows = max(_LEAST_ROWS, int(self.resources.memory / 2 / row_bytes))
        if most_rows >= min(self._most_rows, self.source.n_rows):
            return self
        reader = self.in_rows()  # a block of columns needs the whole term
        reader._most_rows = most_rows
        return reader

    def in_rows(self) -> "Reader":
        """A copy that reads only blocks of rows, if the source has them."""
        reader = copy.copy(self)
        if self.source.axes != (ROWS,) and ROWS in self.source.axes:
            reader.source = copy.copy(self.source)
            reader.source.axes = (ROWS,)
        return reader

    def _shortened(self, raw: Block) -> Iterator[Block]:
        if raw.axis != ROWS or raw.shape[0] <= self._most_rows:
            yield raw
            return
        for rows in runs_of(raw.shape[0], self._most_rows):
            yield replace(raw.take_rows(np.arange(rows.start, rows.stop)), start=raw.start + rows.start)

    @property
    def _n_held(self) -> int:
        done = self._held[0] if self._held else ()
        return len(done) if self.steps[: len(done)] == done else 0

    @property
    def working(self) -> Source:
        """What passes read."""
        return self._held[1] if self._held and self._n_held else self.source

    @property
    def _steps_left(self) -> tuple[CellStep, ...]:
        return self.steps[self._n_held :]

    def held(self, single: bool) -> "Reader":
        """With a copy of the cleaned cells to read from, if they are sparse rows. A large one goes to disk."""
        source, workers = self.working, self.resources.workers
        if not (source.block_kind.skips_zeros and ROWS in source.axes and self._steps_left) or source.is_remote:
            return self
        from pcakit._sources.sparse import SparseRows

        room = min(self.resources.memory / 4, self.source.nbytes / 4 + 30e6, tuning.HELD_BYTES)
        rows, reader = SparseRows(np.dtype(np.float32 if single else float), room), copy.copy(self)
        (loads,), window = source.batches(ROWS, self._cells(ROWS, _ANY_SIZE)), 8 * workers.threads
        self.resources.n_passes += 1
        for first in range(0, len(loads), window):
            blocks: dict[int, Any] = dict.fromkeys(range(first, min(first + window, len(loads))))
            workers.deal(
                list(blocks), [blocks] * workers.threads, lambda own, at: setitem(own, at, self._clean(loads[at]()))
            )
            for block in blocks.values():
                if block.without_offsets()[1] is not None:
                    return self
                rows.add(block)
                reader.n_empty_rows += block.n_empty_rows
        reader._held, reader._cache_room = (self.steps, rows.source(source.stored().weights)), 0
        return reader

    @property
    def cost(self) -> float:
        """Seconds to load and clean a stored cell."""
        return 0.0 if self.stays_packed else self.working.load_cost + _STEP_SECONDS * len(self._steps_left)

    @property
    def stays_packed(self) -> bool:
        return self.working.block_kind.has_levels and not any(step.by_cell for step in self.steps)

    def fold(
        self,
        axis: Axis,
        start: Callable[[], State],
        step: Callable[[State, Block], object],
        merge: Callable[[State, State], object],
        state_bytes: float = 0,
        size: BlockSize = _ANY_SIZE,
    ) -> State:
        """One pass over the cleaned blocks. Each thread holds a state of about `state_bytes`."""
        if axis == COLUMNS and (
            unsummed := [s for s in self._steps_left if s.by_row and type(s) not in self._row_sums]
        ):
            self._sum_rows(unsummed)
        resources, is_remote = self.resources, self.working.is_remote

        def clean_and_step(state: State, load: Loader) -> None:
            raw = load()
            for short in self._shortened(raw):
                for block in self._cleaned(placed(short, self.device)):
                    if block.shape[0]:
                        step(state, block)
            if resources.on_block is not None and not is_remote:
                resources.on_block(resources.n_passes, raw.shape[0] / self.working.size(axis))

        lanes = int(max(1, min(resources.workers.threads, resources.memory / 2 // max(1, state_bytes))))
        state = self._pass(axis, self._cells(axis, size), lanes, start, clean_and_step, merge)
        if resources.on_block is not None and is_remote:
            resources.on_block(resources.n_passes, 1)
        return state

    def gather(self, axis: Axis, function: Callable[[Block], Result]) -> list[Result]:
        """One pass. What `function` gives for each cleaned block, in their order."""

        def add(found: dict[int, Result], block: Block) -> None:
            found[block.start] = function(block)

        found: dict[int, Result] = self.fold(axis, dict, add, dict.update)
        return [found[start] for start in sorted(found)]

    def by_row(self, function: Callable[[Block], Floats], shape: tuple[int, ...], size: BlockSize = _ANY_SIZE) -> ByRow:
        """One pass. What `function` gives for each row of each cleaned block, which has this shape."""
        if self.working.is_remote:
            return np.concatenate(self.gather(ROWS, function))
        found = empty_rows((self.source.n_rows, *shape), float, room_for())

        def add(_: None, block: Block) -> None:
            found[block.lines] = function(block)

        self.fold(ROWS, lambda: None, add, lambda *_: None, size=size)
        return found

    def _pass(self, axis: Axis, cells: int, lanes: int, start: Callable[[], State], step: Any, merge: Any) -> State:
        self.resources.n_passes += 1
        if not (self.device.is_host and self.working.device.is_host):
            lanes = 1  # a device's current card and stream belong to the calling thread
        with self.device.current():
            return self.working.fold(axis, cells, self.resources.workers, lanes, start, step, merge)

    def roomy_cells(self, axis: Axis) -> float:
        """For a pass that copies nothing, and pays for each block with a few vectors as long as a line."""
        return 0 if self.cost or self.stays_packed else tuning.VIEWED_CELLS * min(self._line_cells(axis) / 64, 8)

    def _line_cells(self, axis: Axis) -> float:
        return self.working.cells / max(1, self.working.size(axis))

    def _cells(self, axis: Axis, size: BlockSize) -> int:
        total, threads, memory = self.working.cells, self.resources.workers.threads, self.resources.memory
        if total <= tuning.COPIED_CELLS / 32:  # one block, within any budget
            return tuning.COPIED_CELLS
        if not self.device.is_host:
            return int(min(tuning.DEVICE_CELLS, memory / 16))
        affordable = memory / (160 * threads)  # a copied cell needs about 40 bytes of temporaries
        cells: float = tuning.COPIED_CELLS * (1 if self._steps_left else 4) if self.cost else tuning.VIEWED_CELLS
        if (self.cost or size.most < np.inf) and not self.stays_packed:
            cells = min(cells, size.most, affordable)
        cells = max(cells, min(size.least, affordable))
        if size.width and not self.stays_packed:
            lines = _CACHED_RESULTS / max(2, size.width)
            cells = min(cells, max(lines * self._line_cells(axis), 512 * self.working.size(other(axis))))
        # The same number of equal blocks for every thread, unless waking one would cost more than its share.
        even = 1.01 * total / (threads * max(1, math.ceil(total / (threads * cells))))
        worth_sharing = 1 << 17 if self.cost else min(1 << 19, size.most / 64)
        return math.ceil(max(even, min(cells, worth_sharing)))

    def _sum_rows(self, steps: list[CellStep]) -> None:
        """One pass serves them all."""

        def add(sums: list[Floats], load: Loader) -> None:
            for raw in placed(load(), self.device).cellwise():
                for own, step in zip(sums, steps, strict=True):
                    own[..., raw.span(ROWS)] += step.row_sums(raw)

        shapes = [(*step.row_shape, self.source.n_rows) for step in steps]
        axis = ROWS if any(step.needs_whole_rows for step in steps) else self.source.axes[0]
        cells, lanes = self._cells(axis, _ANY_SIZE), self.resources.workers.threads
        sums = self._pass(
            axis, cells, lanes, lambda: list(map(np.zeros, shapes)), add, lambda *both: list(map(iadd, *both))
        )
        self._row_sums.update(zip(map(type, steps), sums, strict=True))

    def _cleaned(self, raw: Block) -> Iterator[Block]:
        if not self._steps_left or self.stays_packed:
            for step in self._steps_left:
                raw = step.apply(raw, None)
            yield raw
            return
        for block in raw.cellwise():
            key = block.axis, block.start, block.shape[0]
            cleaned = self._cache[key] if key in self._cache else self._clean(block)
            if key not in self._cache and cleaned.nbytes <= self._cache_room > 0:
                self._cache_room -= cleaned.nbytes
                self._cache[key] = cleaned
            yield cleaned

    def clean(self, raw: CellBlock) -> CellBlock:
        """A block of the source itself."""
        return self._clean(raw, self.steps)

    def _clean(self, raw: Any, steps: tuple[CellStep, ...] | None = None) -> CellBlock:
        block: CellBlock = raw
        for step in self._steps_left if steps is None else steps:
            step.check(raw, self)
            sums = None if not step.by_row else step.row_sums(raw) if raw.axis == ROWS else self._row_sums[type(step)]
            block = step.apply(block, sums)
        return block

    def refuse(self, block: CellBlock, mask: Array, reason: str) -> None:
        """Raise an error about the first cell of a raw block that `mask` picks, if there is one."""
        if block.xp.any(mask):
            block, mask = block.on_host(), block.to_numpy(mask)
            (row, *_), (column, *_) = (positions[:1].tolist() for positions in block.cells(mask))
            value = float(block.values[mask][0])
            shown = "is missing (NaN)" if np.isnan(value) else f"is {value:g}".replace("inf", "infinity")
            raise InputError(
                f"Row {self.first_row + row} (counting from 0) of column {self.name(column)!r} {shown}. " + reason
            )

    def refuse_infinity(self, block: Block) -> None:
        for piece in () if block.has_levels else block.cellwise():
            if not np.isfinite(piece.extremes).all():
                self.refuse(piece, piece.xp.isinf(piece.values), "Correct it, or set it to NaN to mark it as missing.")

    def refuse_negative(self, raw: CellBlock, option: str) -> None:
        if not raw.extremes[0] >= 0:
            self.refuse(raw, raw.values < 0, option_name(option) + " is for counts, which cannot be negative.")
        self.refuse_infinity(raw)

    def refuse_gaps(self, block: Block) -> None:
        remedy = (
            "Correct it."
            + advise("Or fill missing values with", missing="mean")
            + advise("To skip their rows, use", missing="drop")
        )
        for piece in block.cellwise():
            self.refuse(piece, piece.xp.isnan(piece.values), remedy)
