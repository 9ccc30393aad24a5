"""Keeps BLAS's own threads from competing with ours, and leaves its settings as they were."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

_lock = threading.Lock()
#: The limits in force, in the order they were asked for. Each is a list of one, so that equal ones can be told apart.
_limits: list[list[int]] = []
#: By its path, each library that has one count for the process, and what that count was before the limits.
_originals: dict[str, tuple[Any, int]] = {}


@lru_cache(maxsize=1)
def _find_libraries(with_scipy: bool) -> list[Any]:
    """The BLAS libraries that are loaded. `with_scipy` is only the key of the cache."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _libraries(*, per_thread: bool) -> list[Any]:
    """The libraries that keep a count for each thread (MKL and OpenMP builds), or those with one for the process."""
    # The search costs milliseconds, so it is repeated only once SciPy has brought its own BLAS.
    return [
        library
        for library in _find_libraries(with_scipy="scipy.linalg" in sys.modules)
        if per_thread == (library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp")
    ]


def _apply_shared_limit() -> None:
    """Sets the process-wide counts to the newest limit, or restores them if none is left."""
    for library, original in _originals.values():
        if _limits:
            (newest,) = _limits[-1]
            library.set_num_threads(min(original, newest))
        else:
            library.set_num_threads(original)
        # threadpoolctl 3.8 ignores every thread but the first to set a count, until that one lets go.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()
    if not _limits:
        _originals.clear()


def limit_this_thread() -> None:
    """Keeps BLAS to one thread in a worker thread. Nothing is restored, since its settings end with it."""
    for library in _libraries(per_thread=True):
        library.set_num_threads(1)


@contextmanager
def limited(threads: int) -> Iterator[None]:
    """Limits BLAS to so many threads within a `with` block.

    Limits may nest, and overlap across threads: the newest holds, and the last to end restores.
    """
    limit = [threads]
    thread_originals = [(library, library.num_threads) for library in _libraries(per_thread=True)]
    try:
        with _lock:
            _limits.append(limit)
            for library in _libraries(per_thread=False):
                _originals.setdefault(library.filepath, (library, library.num_threads))
            _apply_shared_limit()
        for library, _ in thread_originals:
            library.set_num_threads(threads)
        yield
    finally:
        for library, original in thread_originals:
            library.set_num_threads(original)
        with _lock:
            _limits[:] = [other for other in _limits if other is not limit]
            _apply_shared_limit()
