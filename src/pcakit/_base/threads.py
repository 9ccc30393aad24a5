"""Python threads that drive the kernels."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from pcakit._base import blas, machine
from pcakit._base.context import Setting

State = TypeVar("State")
Task = TypeVar("Task")


#: The count that `using_threads` has set, or 0.
_chosen_threads = ContextVar("threads", default=0)


def using_threads(count: int) -> AbstractContextManager[None]:
    """Sets the number of threads within a `with` block, for work that takes no `threads` argument."""
    return Setting(_chosen_threads, count)


def default_threads() -> int:
    """The cores that this process may use. joblib and batch systems lower that through OMP_NUM_THREADS."""
    if count := _chosen_threads.get():
        return count
    cores = machine.cores()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit) > 0:
        return min(cores, int(limit))
    return cores


#: A factorisation's threads meet at every column, and if a core is busy each meeting can take a millisecond.
_FACTORED_ROWS_TO_A_THREAD = 1200
_NO_LIMIT = nullcontext()


class Workers:
    """The threads of one call. Tasks are dealt to them in a fixed order, so results repeat bit for bit."""

    def __init__(self, threads: int, *, limit_blas: bool) -> None:
        self.threads = threads
        self._limit_blas = limit_blas
        self._pool: ThreadPoolExecutor | None = None
        self._is_closed = False
        # Overflow and NaN are looked for in the results, where they can be named.
        self._float_errors_ignored = np.errstate(all="ignore")
        self._blas_limit = blas.limited(1) if limit_blas else _NO_LIMIT

    def __reduce__(self) -> tuple[Any, ...]:
        """Threads cannot be pickled, so a copy in another process works on one thread."""
        return partial(Workers, limit_blas=False), (1,)

    def __enter__(self) -> Self:
        self._blas_limit.__enter__()
        self._float_errors_ignored.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        try:
            if self._pool is not None:
                self._pool.shutdown()
        finally:
            self._float_errors_ignored.__exit__(None, None, None)
            self._blas_limit.__exit__(None, None, None)

    def lapack(self, order: int) -> AbstractContextManager[None]:
        """Lends the cores to LAPACK, to factorise a matrix of this order."""
        threads = min(self.threads, order // _FACTORED_ROWS_TO_A_THREAD)
        return blas.limited(max(1, threads)) if self._limit_blas else _NO_LIMIT

    def deal(self, tasks: Sequence[Task], states: list[State], step: Callable[[State, Task], object]) -> None:
        """Runs `step(states[i], task)` for tasks i, i + n, i + 2n, …, each of the n states on its own thread."""
        if len(tasks) == 1:
            step(states[0], tasks[0])
            return
        failures: dict[int, Exception] = {}

        def run_lane(lane: int) -> None:
            for index in range(lane, len(tasks), len(states)):
                # Earlier tasks still run after a failure, so the error raised is always the first in the data.
                if self._is_closed or (failures and index > min(list(failures))):
                    return
                try:
                    with np.errstate(all="ignore"):
                        step(states[lane], tasks[index])
                except Exception as error:
                    failures[index] = error

        n_lanes = min(len(states), len(tasks))
        futures = [self._started_pool().submit(run_lane, lane) for lane in range(1, n_lanes)]
        run_lane(0)
        for future in futures:
            future.result()
        if failures:
            raise failures[min(failures)]

    def _started_pool(self) -> ThreadPoolExecutor:
        """The threads other than the caller's, which are started when they are first needed."""
        if self._pool is None:
            initializer = blas.limit_this_thread if self._limit_blas else None
            self._pool = ThreadPoolExecutor(self.threads - 1, thread_name_prefix="pcakit", initializer=initializer)
        return self._pool
