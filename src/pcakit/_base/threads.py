"""Python threads that drive the kernels."""

import math
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from pcakit._base import blas, machine
from pcakit._base.context import setting

State = TypeVar("State")
Task = TypeVar("Task")


_given = ContextVar("threads", default=0)


def using_threads(count: int) -> AbstractContextManager[None]:
    """Sets the default, for work that takes no `threads` of its own."""
    return setting(_given, count)


def default_threads() -> int:
    """The cores that this process may use. joblib and batch systems lower that through OMP_NUM_THREADS."""
    if count := _given.get():
        return count
    cores = machine.cores()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(cores, int(asked)) if asked.isdecimal() and int(asked) > 0 else cores


#: A product gains from one thread for every so many rows of its matrices.
_ROWS_TO_A_THREAD = 350
#: A factorisation's threads meet at every column, and if a core is busy each meeting can take a millisecond.
_FACTORED_ROWS_TO_A_THREAD = 1200
_NO_LIMIT = nullcontext()


class Workers:
    """The threads of one call. Tasks are dealt to them in a fixed order, so results repeat bit for bit."""

    def __init__(self, threads: int, *, limit_blas: bool) -> None:
        self.threads = threads
        self._limit_blas = limit_blas
        self._pool: ThreadPoolExecutor | None = None
        self._stop = False
        # Overflow and NaN are looked for in the results, where they can be named.
        self._quiet = np.errstate(all="ignore")
        self._limit = blas.limited(1) if limit_blas else _NO_LIMIT

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Workers, limit_blas=False), (1,)

    def __enter__(self) -> Self:
        self._limit.__enter__()
        self._quiet.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop = True
        try:
            if self._pool is not None:
                self._pool.shutdown()
        finally:
            self._quiet.__exit__(None, None, None)
            self._limit.__exit__(None, None, None)

    def lapack(self, order: int, length: int | None = None) -> AbstractContextManager[None]:
        """Lend the cores to LAPACK to factorise a matrix of this order, or for products of order² × length."""
        useful = math.cbrt(order**2 * length) / _ROWS_TO_A_THREAD if length else order / _FACTORED_ROWS_TO_A_THREAD
        threads = min(self.threads, int(useful))
        return blas.limited(max(1, threads)) if self._limit_blas else _NO_LIMIT

    def deal(self, tasks: Sequence[Task], states: list[State], step: Callable[[State, Task], None]) -> None:
        """Run `step(states[i], task)` for tasks i, i + n, i + 2n, …, each of the n states on its own thread."""
        if len(tasks) == 1:
            return step(states[0], tasks[0])
        failures: dict[int, Exception] = {}

        def run(lane: int) -> None:
            for index in range(lane, len(tasks), len(states)):
                # Earlier tasks still run after a failure, so the error raised is always the first in the data.
                if self._stop or (failures and index > min(list(failures))):
                    return
                try:
                    with np.errstate(all="ignore"):
                        step(states[lane], tasks[index])
                except Exception as error:
                    failures[index] = error

        others = [self._started().submit(run, lane) for lane in range(1, min(len(states), len(tasks)))]
        run(0)
        for other in others:
            other.result()
        if failures:
            raise failures[min(failures)]
        return None

    def _started(self) -> ThreadPoolExecutor:
        if self._pool is None:
            prepare = blas.limit_this_thread if self._limit_blas else None
            self._pool = ThreadPoolExecutor(self.threads - 1, "pcakit", prepare)
        return self._pool
