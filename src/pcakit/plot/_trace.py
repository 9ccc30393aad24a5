"""Values of rows in order of time, read in bounded memory and thinned so that no peak is lost."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import polars as pl

from pcakit._base import Floats, InputError, Positions, tuning
from pcakit._formats.writers.output import Rows
from pcakit.stats._clocks import Clock
from pcakit.stats._find_clock import some_rows, timing_of

#: A long trace is cut into so many equal stretches of time, which is about one for each pixel of a large figure.
_N_STRETCHES = 2000
#: The fewest rows that are held at once, however small the memory budget.
_MIN_HELD = 50_000
#: The bytes that a row takes while it is joined to others and sorted.
_ROW_BYTES = 400


@dataclass(frozen=True, kw_only=True)
class Trace:
    """Rows that have a time. A blank row's values are NaN."""

    clock: Clock
    times: Floats
    #: Each row's position in the data.
    positions: Positions
    stamps: pl.Series | None
    values: Floats
    # These count all the rows that the trace stands for, even where it is thinned.
    n_rows: int
    n_undated: int
    n_blank: int

    def __len__(self) -> int:
        return len(self.times)

    @property
    def is_thinned(self) -> bool:
        return len(self) < self.n_rows - self.n_undated

    def only(self, rows: Positions) -> "Trace":
        stamps = None if self.stamps is None else self.stamps.gather(rows)
        return replace(
            self, times=self.times[rows], positions=self.positions[rows], stamps=stamps, values=self.values[rows]
        )

    def in_order(self) -> "Trace":
        """The rows by their times. Those of one time keep their order, or reverse it if the table runs backwards."""
        if not len(self):
            return self
        runs_backwards = self.times[self.positions.argmin()] > self.times[self.positions.argmax()]
        return self.only(np.lexsort((-self.positions if runs_backwards else self.positions, self.times)))

    def thinned(self) -> "Trace":
        """A trace that is in order, with only the rows that are the highest or lowest of their stretch in a column."""
        if len(self) <= 4 * _N_STRETCHES:
            return self
        return self.only(np.unique(np.concatenate([extremes(self.times, column) for column in self.values.T])))

    def name(self, row: int) -> str:
        """What to call a row. Others of the trace show whether its date needs a time of day."""
        if self.stamps is not None:
            others = np.linspace(0, len(self) - 1, 50).astype(int)
            neighbours = np.arange(max(0, row - 1), min(len(self), row + 2))
            name: str | None = self.clock.names(self.stamps.gather([row, *neighbours, *others]))[0]
            if name:
                return name
        return f"row {self.positions[row]}"


def extremes(times: Floats, values: Floats) -> Positions:
    """The rows to draw of a long series: its ends, and each stretch's lowest and highest, or a blank if it has none."""
    if len(times) <= 4 * _N_STRETCHES:
        return np.arange(len(times))
    edges = np.linspace(times[0], times[-1], _N_STRETCHES, endpoint=False)
    starts = np.unique(np.searchsorted(times, edges))
    kept = [0, len(times) - 1]
    for start, stretch in zip(starts.tolist(), np.split(values, starts[1:]), strict=True):
        if np.isnan(stretch).all():
            kept.append(start)
        else:
            kept += [start + int(np.nanargmin(stretch)), start + int(np.nanargmax(stretch))]
    return np.unique(kept)


def joined(traces: Sequence[Trace]) -> Trace:
    """One trace with the rows of all these, as they come."""
    stamps = [trace.stamps for trace in traces if trace.stamps is not None]
    has_stamps = len(stamps) == len(traces) and len({each.dtype for each in stamps}) == 1
    return Trace(
        clock=traces[0].clock,
        times=np.concatenate([trace.times for trace in traces]),
        positions=np.concatenate([trace.positions for trace in traces]),
        stamps=pl.concat(stamps) if has_stamps else None,
        values=np.concatenate([trace.values for trace in traces]),
        n_rows=sum(trace.n_rows for trace in traces),
        n_undated=sum(trace.n_undated for trace in traces),
        n_blank=sum(trace.n_blank for trace in traces),
    )


def batches(runs: Iterable[Rows], memory: float) -> Iterator[Trace]:
    """The runs' numbers, in batches that fit the memory budget. Each is in order of time, and most tables are one."""
    max_rows = int(min(tuning.PLOTTED_ROWS, max(_MIN_HELD, memory / _ROW_BYTES)))
    held: list[Trace] = []
    n_held = 0
    for trace in _traces(iter(runs), max_rows):
        if n_held + len(trace) > max_rows:
            yield joined(held).in_order()
            held = []
            n_held = 0
        held.append(trace)
        n_held += len(trace)
    yield joined(held).in_order()


def _cut_up(runs: Iterable[Rows], max_rows: int) -> Iterator[Rows]:
    for run in runs:
        for start in range(0, max(1, len(run.numbers)), max_rows):
            yield some_rows(run, slice(start, start + max_rows))


def _traces(runs: Iterator[Rows], max_rows: int) -> Iterator[Trace]:
    first = next(runs)
    clock = timing_of(first).clock
    first_row = 0
    for run in _cut_up(chain([first], runs), max_rows):
        times = clock.times(run, first_row)
        is_dated = np.isfinite(times)
        trace = Trace(
            clock=clock,
            times=times,
            positions=first_row + np.arange(len(times)),
            stamps=clock.stamps(run),
            values=np.array(run.numbers, float),
            n_rows=len(times),
            n_undated=int(np.count_nonzero(~is_dated)),
            n_blank=int(np.count_nonzero(is_dated & np.isnan(run.numbers[:, 0]))),
        )
        yield trace.only(np.flatnonzero(is_dated)) if trace.n_undated else trace
        first_row += len(times)


def outline(traces: Iterable[Trace]) -> Trace:
    """One thinned trace for all these batches."""
    whole: Trace | None = None
    for trace in traces:
        whole = trace.thinned() if whole is None else joined([whole, trace.thinned()]).in_order().thinned()
    if whole is None or np.isnan(whole.values[:, 0]).all():
        raise InputError("There is no row to draw: the data are empty, or every row is dropped for missing values.")
    return whole
