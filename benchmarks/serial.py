"""Where a fit's time would go on many cores, measured on one.

The fit is told that it has so many threads, and divides its work as it would for them. But the lanes of each
`Workers.deal` run one after another, each against the clock, and BLAS keeps to one thread. So every moment is one of:

- serial: outside any deal, or in a deal with one lane;
- LAPACK: in a block that would lend BLAS more than one thread;
- dealt: in one of several lanes, of which only the slowest is on the critical path.

This leaves out the limit of memory's bandwidth, the interpreter's lock, and the cost of waking threads.
"""

import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from types import FrameType
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

import pcakit
from pcakit._base import Workers, blas, using_threads

SERIAL, LAPACK, DEALT = "serial", "LAPACK", "dealt"
_PACKAGE = Path(pcakit.__file__).parent
#: Every pass goes through these, so they do not tell one deal from another.
_PLUMBING = ("_base/", "_sources/base.py", "_operator/reader.py")
_SAMPLE_SECONDS = 5e-4


def _place(frame: FrameType | None, skipped: tuple[str, ...] = ()) -> str:
    """The innermost two of pcakit's functions on the stack, but for those in files whose names start as `skipped`."""
    names: list[str] = []
    while frame is not None and len(names) < 2:
        file = frame.f_code.co_filename.removeprefix(f"{_PACKAGE}/")
        if file != frame.f_code.co_filename and not file.startswith(skipped):
            names.append(f"{file}:{frame.f_code.co_name}")
        frame = frame.f_back
    return " ← ".join(names) or "outside pcakit"


class Ledger:
    """The seconds of one run, by the kind of work."""

    def __init__(self) -> None:
        self.seconds = {SERIAL: 0.0, LAPACK: 0.0, DEALT: 0.0}
        self.slowest_lanes = 0.0
        #: LAPACK's seconds if each block were as many times as quick as it has threads.
        self.divided_lapack = 0.0
        #: The critical path's seconds, by the kind of work and its place in the code.
        self.places: Counter[tuple[str, str]] = Counter()
        self._kind = SERIAL
        self._blas_threads = 1
        self._booked_until = self._sampled_until = time.perf_counter()

    @property
    def work(self) -> float:
        return sum(self.seconds.values())

    @property
    def longest_path(self) -> float:
        """The critical path if LAPACK gains nothing from its threads."""
        return self.seconds[SERIAL] + self.seconds[LAPACK] + self.slowest_lanes

    @property
    def shortest_path(self) -> float:
        """The critical path if LAPACK gains in full."""
        return self.seconds[SERIAL] + self.divided_lapack + self.slowest_lanes

    def book(self) -> None:
        """Adds the time since the last booking to the present kind of work."""
        now = time.perf_counter()
        elapsed = now - self._booked_until
        self._booked_until = now
        self.seconds[self._kind] += elapsed
        if self._kind == LAPACK:
            self.divided_lapack += elapsed / self._blas_threads

    @contextmanager
    def _doing(self, kind: str, blas_threads: int = 1) -> Iterator[None]:
        self.book()
        before = self._kind, self._blas_threads
        self._kind, self._blas_threads = kind, blas_threads
        try:
            yield
        finally:
            self.book()
            self._kind, self._blas_threads = before

    def limit_blas(self, threads: int) -> Any:
        """Stands in for `blas.limited`."""
        if self._kind == DEALT:
            return nullcontext()
        return self._doing(LAPACK if threads > 1 else SERIAL, threads)

    def deal(self, tasks: Sequence[Any], states: list[Any], step: Callable[[Any, Any], None]) -> None:
        """Stands in for `Workers.deal`. A deal within a lane counts as part of that lane."""
        n_lanes = min(len(states), len(tasks))

        def run_lane(lane: int) -> float:
            start = time.perf_counter()
            with np.errstate(all="ignore"):
                for index in range(lane, len(tasks), len(states)):
                    step(states[lane], tasks[index])
            return time.perf_counter() - start

        if n_lanes <= 1 or self._kind == DEALT:
            for lane in range(n_lanes):
                run_lane(lane)
            return
        with self._doing(DEALT):
            slowest = max(run_lane(lane) for lane in range(n_lanes))
            self.places[f"slowest of {n_lanes} lanes", _place(sys._getframe(), _PLUMBING)] += slowest
        self.slowest_lanes += slowest

    def sample(self, _: int, frame: FrameType | None) -> None:
        """Handles the timer's signal. It waits for a compiled call to end, so it counts all the time since the last."""
        now = time.perf_counter()
        elapsed = now - self._sampled_until
        self._sampled_until = now
        if self._kind != DEALT:
            self.places[self._kind, _place(frame)] += elapsed


@contextmanager
def _sampling(ledger: Ledger) -> Iterator[None]:
    handler = signal.signal(signal.SIGALRM, ledger.sample)
    signal.setitimer(signal.ITIMER_REAL, _SAMPLE_SECONDS, _SAMPLE_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)


def lane_by_lane(run: Callable[[], object], threads: int, find_places: bool = False) -> Ledger:
    """Accounts for the time of `run`, as it would be divided among so many threads."""
    with threadpool_limits(1), using_threads(threads):
        ledger = Ledger()
        with (
            patch.object(Workers, "deal", ledger.deal),
            patch.object(blas, "limited", ledger.limit_blas),
            _sampling(ledger) if find_places else nullcontext(),
        ):
            run()
            ledger.book()
    return ledger
