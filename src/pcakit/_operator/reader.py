"""Passes over a source, with the options that act on single cells applied to each block as it is read."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from operator import iadd
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pcakit._blocks import Block, CellBlock, DenseBlock, PackedBlock
from pcakit._blocks.device import placed
from pcakit._devices import HOST, Device
from pcakit._errors import InputError
from pcakit._operator.gaps import CellFills
from pcakit._sources.base import Loader, Source
from pcakit._threads import Workers
from pcakit._types import COLUMNS, ROWS, Array, Axis, Floats, Positions, other

State = TypeVar("State")
Result = TypeVar("Result")
Kind = TypeVar("Kind", bound=Block)

#: Stored cells to a block: many where it is a view, and few enough to stay in cache where it is copied.
VIEWED_CELLS, COPIED_CELLS = 1 << 22, 1 << 19
#: Enough to keep a device busy, and few enough that a cleaned copy fits on a small one.
DEVICE_CELLS = 1 << 26
_CACHED_RESULTS = 1 << 17


class BlockSize(NamedTuple):
    """What a pass asks of its blocks."""

    most: float = np.inf  # stored cells
    least: float = 0  # which comes first, as far as memory allows
    width: int = 0  # numbers worked out for each line, which should stay in cache


_ANY_SIZE = BlockSize()


class Cleaning(NamedTuple):
    """The steps before centring, in their order."""

    allele_counts: bool = False  # refuse anything outside 0 to 2
    drop_gaps: bool = False  # give rows with gaps no weight
    normalize: float | None = None
    log1p: bool = False
    keep: Positions | None = None  # ascending
    fill: Floats | None = None  # of each kept column
    cells: CellFills | None = None  # of single gaps, which come first

    @property
    def cost(self) -> float:
        """Seconds for each stored cell, for the planner."""
        steps = self.drop_gaps, self.normalize, self.log1p, self.keep is not None, self.fill is not None, self.cells
        return 2e-9 * (self.allele_counts + sum(map(bool, steps)))

    @property
    def is_by_column(self) -> bool:
        """Whether it only selects and fills columns, which packed genotypes can do as they are."""
        return not (self.drop_gaps or self.normalize or self.log1p or self.cells)


class Reader:
    def __init__(
        self,
        source: Source,
        cleaning: Cleaning,
        workers: Workers,
        memory: float,
        name: Callable[[int], str],
        first_row: int = 0,
        device: Device | None = None,
    ) -> None:
        self.source, self.cleaning, self.workers, self.memory = source, cleaning, workers, memory
        self.name = name  # of the source's column at a position
        self.first_row = first_row  # where the source is a part of a larger table
        #: Where dense blocks are worked on.
        self.device = (device or source.device) if source.block_kind is DenseBlock else HOST
        self.device = self.device if self.device.has_float64 else HOST
        self.n_passes = 0
        #: Told the pass's number and the share of it that a block adds.
        self.on_block: Callable[[int, float], None] | None = None
        self._row_facts: Floats | None = None
        self._cache: dict[tuple[Axis, int, int], Block] = {}
        self._cache_room = 0.0

    def __getstate__(self) -> dict[str, Any]:
        """For another process, which only cleans blocks."""
        return vars(self) | {"on_block": None}

    @property
    def n_columns(self) -> int:
        return self.source.n_columns if self.cleaning.keep is None else len(self.cleaning.keep)

    @property
    def cost(self) -> float:
        return 0.0 if self.stays_packed else self.source.load_cost + self.cleaning.cost

    @property
    def stays_packed(self) -> bool:
        return self.source.block_kind is PackedBlock and self.cleaning.is_by_column

    def settle(self, cleaning: Cleaning) -> None:
        """Fix the cleaning for all later passes, which may then reuse a bounded share of the cleaned blocks."""
        self.cleaning = cleaning
        if cleaning.cost and self.device.is_host and not self.source.is_remote:
            self._cache_room = min(self.memory / 4, (0.1 if cleaning.keep is None else 0.5) * self.source.nbytes + 30e6)

    def fold(
        self,
        axis: Axis,
        start: Callable[[], State],
        step: Callable[[State, Block], None],
        merge: Callable[[State, State], object],
        *,
        state_bytes: float = 0,
        size: BlockSize = _ANY_SIZE,
    ) -> State:
        """One pass over the cleaned blocks. Each thread holds a state of about `state_bytes`."""
        cleaning = self.cleaning
        if axis == COLUMNS and (cleaning.normalize or cleaning.drop_gaps) and self._row_facts is None:
            self._row_facts = self._gather_row_facts()

        def clean_and_step(state: State, load: Loader) -> None:
            raw = load()
            for block in self._cleaned(placed(raw, self.device)):
                if block.shape[0]:
                    step(state, block)
            if self.on_block is not None and not self.source.is_remote:
                self.on_block(self.n_passes, raw.shape[0] / self.source.size(axis))

        lanes = int(max(1, min(self.workers.threads, self.memory / 2 // max(1, state_bytes))))
        state = self._pass(axis, self._cells(axis, size), lanes, start, clean_and_step, merge)
        if self.on_block is not None and self.source.is_remote:
            self.on_block(self.n_passes, 1)
        return state

    def gather(self, axis: Axis, function: Callable[[Block], Result]) -> dict[int, Result]:
        """One pass. What `function` gives for each cleaned block, by its first line and in their order."""

        def add(found: dict[int, Result], block: Block) -> None:
            found[block.start] = function(block)

        found: dict[int, Result] = self.fold(axis, dict, add, dict.update)
        return {start: found[start] for start in sorted(found)}

    def _pass(self, axis: Axis, cells: int, lanes: int, start: Callable[[], State], step: Any, merge: Any) -> State:
        self.n_passes += 1
        if not (self.device.is_host and self.source.device.is_host):
            lanes = 1  # a device's current card and stream belong to the calling thread
        with self.device.current():
            return self.source.fold(axis, cells, self.workers, lanes, start, step, merge)

    def roomy_cells(self, axis: Axis) -> float:
        """For a pass that copies nothing, and pays for each block with a few vectors as long as a line."""
        return 0 if self.cost or self.stays_packed else VIEWED_CELLS * min(self._line_cells(axis) / 64, 8)

    def _line_cells(self, axis: Axis) -> float:
        return self.source.cells / max(1, self.source.size(axis))

    def _cells(self, axis: Axis, size: BlockSize) -> int:
        total, threads = self.source.cells, self.workers.threads
        if total <= COPIED_CELLS / 32:  # one block, within any budget
            return COPIED_CELLS
        if not self.device.is_host:
            return int(min(DEVICE_CELLS, self.memory / 16))
        affordable = self.memory / (160 * threads)  # a copied cell needs about 40 bytes of temporaries
        cells: float = COPIED_CELLS * (1 if self.cleaning.cost else 4) if self.cost else VIEWED_CELLS
        if (self.cost or size.most < np.inf) and not self.stays_packed:
            cells = min(cells, size.most, affordable)
        cells = max(cells, min(size.least, affordable))
        if size.width and not self.stays_packed:
            lines = _CACHED_RESULTS / max(2, size.width)
            cells = min(cells, max(lines * self._line_cells(axis), 512 * self.source.size(other(axis))))
        # The same number of equal blocks for every thread, unless waking one would cost more than its share.
        even = 1.01 * total / (threads * max(1, math.ceil(total / (threads * cells))))
        worth_sharing = 1 << 17 if self.cost else min(1 << 19, size.most / 64)
        return math.ceil(max(even, min(cells, worth_sharing)))

    def _facts_of_rows(self, block: CellBlock) -> Floats:
        """Each row's total of observed values, and its count of gaps."""
        xp = block.xp
        if not xp.any(gap := xp.isnan(block.values)):
            return np.stack([block.totals(block.values, ROWS), np.zeros(block.count(ROWS))])
        return np.stack([block.totals(xp.where(gap, 0.0, block.values), ROWS), block.totals(gap, ROWS)])

    def _gather_row_facts(self) -> Floats:
        def add(facts: Floats, load: Loader) -> None:
            for block in placed(load(), self.device).cellwise():
                facts[:, block.span(ROWS)] += self._facts_of_rows(block)

        shape, axis = (2, self.source.n_rows), self.source.axes[0]
        return self._pass(axis, self._cells(axis, _ANY_SIZE), self.workers.threads, lambda: np.zeros(shape), add, iadd)

    def _cleaned(self, raw: Block) -> Iterator[Block]:
        if not self.cleaning.cost:
            yield raw
        elif self.stays_packed:
            yield self._filled(_kept(raw, self.cleaning.keep))
        else:
            for block in raw.cellwise():
                key = block.axis, block.start, block.shape[0]
                cleaned = self._cache[key] if key in self._cache else self.clean(block)
                if key not in self._cache and cleaned.nbytes <= self._cache_room:
                    self._cache_room -= cleaned.nbytes
                    self._cache[key] = cleaned
                yield cleaned

    def _filled(self, block: Kind) -> Kind:
        return block if self.cleaning.fill is None else block.filled(self.cleaning.fill[block.span(COLUMNS)])

    def clean(self, block: CellBlock) -> CellBlock:
        cleaning = self.cleaning
        block = block if cleaning.cells is None else block.on_host()
        xp = block.xp
        if cleaning.allele_counts:
            outside = (block.values < 0) | (block.values > 2)
            self.refuse(
                block, outside, "Binomial scaling needs allele counts from 0 to 2. Write a missing call as NaN."
            )
        if cleaning.normalize:
            self.refuse(block, block.values < 0, "normalize is for counts, which cannot be negative.")
            self.refuse_infinity(block)
        elif cleaning.log1p:
            self.refuse(block, block.values <= -1, "log1p needs values above -1. Were they logged already?")
        if cleaning.normalize or cleaning.drop_gaps:
            facts = self._facts_of_rows(block) if block.axis == ROWS else self._row_facts
            assert facts is not None
            totals, gaps = facts
        # The steps act on each cell alone, so selecting first gives the same for less work.
        block = _kept(block, cleaning.keep)
        values = block.values
        if cleaning.normalize:
            block = replace(block, n_empty_rows=int(np.count_nonzero(totals == 0)))
            values = values * block.expand(cleaning.normalize / np.where(totals > 0, totals, 1), ROWS)
        if cleaning.log1p:
            values = np.log1p(values, dtype=float) if xp is np else xp.log1p(xp.astype(values, xp.float64))
        if cleaning.drop_gaps and gaps.any():
            block = replace(block, weights=np.where(gaps > 0, 0, block.row_weights()))
        if cleaning.cells is not None and (gap := np.isnan(values)).any():
            rows, columns = block.cells(gap)
            values = values.astype(float)
            values[gap] = cleaning.cells.at(rows, columns if cleaning.keep is None else cleaning.keep[columns])
        return self._filled(replace(block, values=values))

    def refuse(self, block: CellBlock, mask: Array, reason: str) -> None:
        """Raise an error about the first cell of a raw block that `mask` picks, if there is one."""
        if block.xp.any(mask):
            block, mask = block.on_host(), block.to_numpy(mask)
            (row, *_), (column, *_) = (positions[:1].tolist() for positions in block.cells(mask))
            value = float(block.values[mask][0])
            shown = "is missing (NaN)" if np.isnan(value) else f"is {value:g}".replace("inf", "infinity")
            raise InputError(
                f"Row {self.first_row + row} (counting from 0) of column {self.name(column)!r} {shown}. {reason}"
            )

    def refuse_infinity(self, block: Block) -> None:
        if isinstance(block, CellBlock):
            self.refuse(block, block.xp.isinf(block.values), "Correct it, or set it to NaN to mark it as missing.")

    def refuse_gaps(self, block: Block) -> None:
        remedy = "Fill gaps with missing='mean', or skip their rows with missing='drop'."
        for piece in block.cellwise():
            self.refuse(piece, piece.xp.isnan(piece.values), remedy)


def _kept(block: Kind, keep: Positions | None) -> Kind:
    if keep is None:
        return block
    if block.axis == ROWS:
        return block.take_columns(keep)
    first, last = np.searchsorted(keep, [block.lines.start, block.lines.stop])
    return replace(block.take_columns(keep[first:last] - block.start), start=int(first))
