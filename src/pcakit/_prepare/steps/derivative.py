"""`derivative`: a Savitzky–Golay derivative along the variables, within each range of neighbouring ones."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Floats, Positions, stored
from pcakit._blocks import CellBlock, DenseBlock
from pcakit._findings import Finding
from pcakit._operator import Reader
from pcakit._prepare import derivative_findings as say
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import Filters
from pcakit._prepare.savitzky_golay import Tile, degree_for, tiles
from pcakit._screening.spectral_ranges import ranges_of
from pcakit._sources import NO_COLUMNS, Source, Table

#: When gaps are rebuilt, the weight of a second difference beside that of the filter. From 1 to 5 suit real spectra.
_SMOOTHNESS = 2
_ORDINALS = {1: "first", 2: "second"}


@dataclass(frozen=True, eq=False)
class Derivative(Filters):
    """Replaces each cell by the derivative, over one variable's step, of a polynomial through the cells around it.

    The result is a gap wherever the window holds one, so no derivative rests on a value that was made up.
    """

    name = "derivative"
    options = ("derivative", "missing", "as_is")
    saved: ClassVar = {"order": stored.is_count, "window": stored.is_count, "breaks": stored.are_positions}
    takes_any_row = True

    order: int
    window: int
    #: The columns at which a new range begins, ascending. No window reaches across one. None until the table is seen.
    breaks: Positions | None = None

    #: Whether all the columns are one range, whatever their names and places.
    as_is: bool = False
    #: It refuses gaps itself under missing="error", since afterwards their own columns are no longer known.
    refuses_gaps: bool = False
    findings: tuple[Finding, ...] = ()

    @classmethod
    def asked(cls, derivative: Any = None, missing: Any = None, as_is: Any = False) -> Self | None:
        if derivative is None:
            return None
        order, window = derivative
        return cls(order=order, window=window, as_is=bool(as_is), refuses_gaps=missing == "error")

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"takes_derivative": True, "centres_logarithms": False}

    @property
    def margin(self) -> int:
        return self.window - 1  # at the end of a range, all the window lies to one side

    # The ranges

    def _runs(self, columns: slice) -> list[range]:
        """The parts of the ranges that lie within these columns, counted from the first of those."""
        breaks = NO_COLUMNS if self.breaks is None else self.breaks
        inside = breaks[(breaks > columns.start) & (breaks < columns.stop)] - columns.start
        return [range(first, end) for first, end in pairwise([0, *inside.tolist(), columns.stop - columns.start])]

    def _tiles(self, run: range) -> Iterator[Tile]:
        return tiles(self.order, self.window, run)

    def for_fit(self, table: Table, columns: Positions, source: Source, memory: float) -> Self:
        if self.breaks is not None:  # a refit keeps the model's ranges
            return self

        def name(variable: int) -> str:
            return table.name(int(columns[variable]))

        every_column = slice(0, len(columns))
        say.refuse_short_runs(self._runs(every_column), self.order, self.window, name)
        names = None if table.names is None else list(map(table.name, columns.tolist()))
        ranges = ranges_of(columns, names, min_bands=self.window)
        findings = say.on_spacing(ranges)
        if self.as_is:
            return replace(self, breaks=NO_COLUMNS, findings=(*say.on_joined_ranges(ranges, name), *findings))
        step = replace(self, breaks=ranges.breaks, findings=tuple(findings))
        say.refuse_short_runs(step._runs(every_column), self.order, self.window, name)
        return step

    def for_columns(self, read: Array, variables: Array) -> Self:
        """The step for fewer columns. Where some are taken out, a range ends."""
        kept = np.flatnonzero(read)
        range_of_column = np.searchsorted(NO_COLUMNS if self.breaks is None else self.breaks, kept, side="right")
        ends_range = (np.diff(kept) > 1) | (np.diff(range_of_column) > 0)
        return replace(self, breaks=np.flatnonzero(ends_range) + 1)

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        """It learns nothing, but only now are the ranges final and the gaps known."""
        name = moments.reader.name
        runs = self._runs(slice(0, moments.reader.source.n_columns))
        say.refuse_short_runs(runs, self.order, self.window, name)
        findings = [*say.on_ranges(runs, name), *self.findings]
        if moments.spread.gaps.any():
            findings.append(say.on_spread_gaps(self.window))
        return self, moments._replace(notes=(*moments.notes, *findings))

    # Filtering

    def check(self, raw: CellBlock, reader: Reader) -> None:
        reader.refuse_infinity(raw)
        if self.refuses_gaps:
            reader.refuse_gaps(raw)

    def apply(self, block: CellBlock, sums: None) -> CellBlock:
        dense = block.made_dense()
        xp = dense.xp
        cells = xp.astype(dense.values, xp.float64, copy=False)
        if dense.axis == COLUMNS:
            cells = cells.T
        marks = None
        is_gap = xp.isnan(cells)
        if xp.any(is_gap):  # a NaN would spoil all of its tile
            cells = xp.where(is_gap, 0.0, cells)
            marks = xp.astype(is_gap, xp.float64)
        # From differences, a flat stretch gives exactly 0, and an offset costs no digits.
        inputs = cells[:, 1:] - cells[:, :-1] if self.order else cells

        pieces = []
        for run in self._runs(dense.span(COLUMNS)):
            if len(run) < self.window:  # it lies in a block's margin, which the reader cuts off
                pieces.append(cells[:, run.start : run.stop])
                continue
            pieces += [self._through_tile(dense, tile, inputs, marks) for tile in self._tiles(run)]
        filtered = xp.concat(pieces, axis=1)
        return replace(dense, values=filtered if dense.axis == ROWS else filtered.T)

    def _through_tile(self, block: CellBlock, tile: Tile, inputs: Any, marks: Any) -> Any:
        """A tile's outputs, from the rows' differences or else the rows themselves. `marks` shows any gaps."""
        if self.order:
            differences = inputs[:, tile.inputs.start : tile.inputs.stop - 1]
            outputs = differences @ block.from_numpy(tile.weights_of_differences)
        else:
            outputs = inputs[:, tile.inputs] @ block.from_numpy(tile.weights)
        if marks is None:
            return outputs
        n_gaps = marks[:, tile.inputs] @ block.from_numpy(tile.windows)
        return block.xp.where(n_gaps > 0, block.xp.nan, outputs)

    def before(self, matrix: Floats) -> Floats:
        product = np.zeros(matrix.shape)
        for run in self._runs(slice(0, len(matrix))):
            for tile in self._tiles(run):
                product[tile.inputs] += tile.weights @ matrix[tile.outputs]
        return product

    # Rebuilding gaps

    def completed(self, rows: Floats, filtered: Floats) -> Floats:
        completed = rows.copy()
        for run in self._runs(slice(0, rows.shape[1])):
            columns = slice(run.start, run.stop)
            is_gap = np.isnan(rows[:, columns])
            for row in np.flatnonzero(is_gap.any(axis=1) & ~is_gap.all(axis=1)):
                completed[row, columns][is_gap[row]] = self._values_of_gaps(rows[row, columns], filtered[row, columns])
        return completed

    def _values_of_gaps(self, values: Floats, filtered: Floats) -> Floats:
        """The gaps of one range with which its derivative comes closest to `filtered`, by least squares.

        The filter is nearly blind to a zigzag, so the second differences are held near 0 as well.
        """
        is_gap = np.isnan(values)
        gaps, observed = np.flatnonzero(is_gap), np.flatnonzero(~is_gap)
        straight = np.interp(np.arange(len(values)), observed, values[observed])
        # The first row is the range with straight lines across its gaps, and each other a unit change to one gap.
        rows = np.zeros((1 + len(gaps), len(values)))
        rows[0] = straight
        rows[1 + np.arange(len(gaps)), gaps] = 1
        block = DenseBlock(rows, axis=ROWS, start=0, weights=None)
        derivatives = replace(self, breaks=None).apply(block, None).values
        derivatives[0] -= filtered
        derivatives = derivatives[:, np.isfinite(filtered)]

        middle = next(tiles(self.order, self.window, range(self.window)))
        size = np.linalg.norm(middle.weights, axis=0).min()
        misfits = np.hstack([derivatives, _SMOOTHNESS * size * np.diff(rows, 2)])
        return np.asarray(straight[gaps] - np.linalg.lstsq(misfits[1:].T, misfits[0])[0])

    # The saved step

    def describe(self) -> str:
        kind = f"{_ORDINALS[self.order]} derivative" if self.order in _ORDINALS else f"derivative of order {self.order}"
        return f"{kind if self.order else 'smoothed'} (Savitzky–Golay, window {self.window})"

    def fault(self, n_read: int, n_variables: int) -> str | None:
        if self.window % 2 == 0 or self.window <= degree_for(self.order):
            return "a derivative with an impossible order or window"
        lengths = np.diff(np.r_[0, self.breaks, n_read])
        return None if (lengths >= self.window).all() else "a derivative whose window does not fit its columns"
