"""`PanelSource`: some cells of some panels, in blocks."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, Positions, tuning
from pcakit._base.memory import current_budget
from pcakit._blocks import DenseBlock
from pcakit._shapes.panel import Panel
from pcakit._sources.base import COPYING_COST, Loader, SliceableSource, load_shifted
from pcakit._sources.disk import DECODING_COST
from pcakit._sources.row_values import runs_of
from pcakit._sources.stream import read_ahead

#: The budget holds so many strips: one in use, one that is being read, and the library's copies of that.
_STRIPS_IN_MEMORY = 8


def strip_bytes() -> float:
    """The most that is read of a file at a time."""
    return min(tuning.STRIP_BYTES, current_budget() / _STRIPS_IN_MEMORY)


class Chosen(NamedTuple):
    """The cells of one panel that a source has."""

    panel: Panel
    cells: Positions
    #: Where they lie among the source's columns.
    columns: Positions


def as_index(positions: Positions) -> Positions | slice:
    """The positions as a slice if they are neighbours, so that they pick a view."""
    if len(positions) and np.array_equal(positions, np.arange(positions[0], positions[0] + len(positions))):
        return slice(int(positions[0]), int(positions[0]) + len(positions))
    return positions


class PanelSource(SliceableSource):
    """A file is read a strip of whole chunks at a time, from which the threads then take their blocks."""

    def __init__(self, chosen: Sequence[Chosen], n_rows: int, weights: Floats | None) -> None:
        self._chosen = chosen
        self._indices = [(as_index(cells), as_index(columns)) for _, cells, columns in chosen]
        panels = [choice.panel for choice in chosen]
        self.weights = weights
        self.n_rows = n_rows
        self.n_columns = sum(len(choice.cells) for choice in chosen)
        self.dtype = np.result_type(*(panel.dtype for panel in panels)) if panels else np.dtype(float)
        self.on_disk = not all(panel.is_in_memory for panel in panels)
        self.load_cost = DECODING_COST if self.on_disk else COPYING_COST
        if all(panel.view is not None for panel in panels):
            self.axes = (ROWS, COLUMNS)

    @property
    def has_rows_at_hand(self) -> bool:
        return not self.on_disk

    @property
    def _rows_per_chunk(self) -> int:
        return max(choice.panel.rows_per_chunk for choice in self._chosen)

    @property
    def _row_bytes(self) -> int:
        return max(1, sum(choice.panel.row_bytes for choice in self._chosen))

    @property
    def suits_strips(self) -> bool:
        """Whether a strip holds whole chunks. Otherwise a pass unpacks each chunk many times."""
        return not self.on_disk or self._rows_per_chunk * self._row_bytes <= strip_bytes()

    def strips(self) -> Generator[tuple[int, "PanelSource"], None, None]:
        """Yields the rows in runs that are in memory, each with its first row."""
        if not self.on_disk or not self.n_rows:
            yield 0, self
            return
        height = max(1, int(strip_bytes() // self._row_bytes))
        if self.suits_strips:
            usual = min(height, tuning.MAPPED_BYTES // self._row_bytes)
            height = self._rows_per_chunk * max(1, usual // self._rows_per_chunk)
        with closing(read_ahead((rows.start, self._strip(rows)) for rows in runs_of(self.n_rows, height))) as strips:
            yield from strips

    def _strip(self, rows: slice) -> "PanelSource":
        chosen = [choice._replace(panel=choice.panel.holding(choice.panel.stored(rows))) for choice in self._chosen]
        return PanelSource(chosen, rows.stop - rows.start, self.weights_of(ROWS, rows))

    def batches(self, axis: Axis, cells: int) -> Iterator[Sequence[Loader]]:
        if axis != ROWS or not self.on_disk:
            yield from super().batches(axis, cells)
            return
        for first_row, strip in self.strips():
            for batch in strip.batches(ROWS, cells):
                yield [partial(load_shifted, load, first_row) for load in batch]

    def load(self, axis: Axis, lines: slice) -> DenseBlock:
        values = self._rows(lines) if axis == ROWS else self._columns(lines).T
        return DenseBlock(values, axis, lines.start, self.weights_of(axis, lines))

    def _rows(self, rows: slice) -> Array:
        pieces = [
            choice.panel.numbers(rows, cells) for choice, (cells, _) in zip(self._chosen, self._indices, strict=True)
        ]
        if len(pieces) == 1:
            return pieces[0]
        dtype = np.result_type(np.float32, *(piece.dtype for piece in pieces))
        values = np.empty((len(range(*rows.indices(self.n_rows))), self.n_columns), dtype)
        for piece, (_, columns) in zip(pieces, self._indices, strict=True):
            values[:, columns] = piece
        return values

    def _columns(self, columns: slice) -> Array:
        """These whole columns, with a row for each row."""
        wanted = np.arange(*columns.indices(self.n_columns))
        chosen = []
        for panel, cells, places in self._chosen:
            is_wanted = np.isin(places, wanted, kind="table")
            if is_wanted.any():
                chosen.append(Chosen(panel, cells[is_wanted], np.searchsorted(wanted, places[is_wanted])))
        narrow = PanelSource(chosen, self.n_rows, weights=None)
        if COLUMNS in self.axes:
            return narrow._rows(slice(0, self.n_rows))
        height = max(1, tuning.MAPPED_BYTES // self._row_bytes)
        runs = [strip._rows(rows) for _, strip in narrow.strips() for rows in runs_of(strip.n_rows, height)]
        return np.concatenate(runs)
