"""Large array operations on our own threads, which unlike BLAS's lose little when a core is busy."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from pcakit._base import tuning
from pcakit._base.threads import Workers
from pcakit._base.types import Array

#: Reading or writing a number in memory takes about as long as so many multiplications.
MOVE_WORK = 12
#: For work that the calling thread does by itself.
ALONE = Workers(1, limit_blas=False)


def bands(size: int, work: float, workers: Workers) -> list[slice]:
    """Even runs of so many positions: one for each thread that this many multiplications are worth."""
    count = max(1, min(workers.threads, size, int(work // tuning.THREAD_WORK)))
    return [slice(first, end) for first, end in pairwise(size * band // count for band in range(count + 1))]


def in_bands(size: int, work: float, workers: Workers, function: Callable[[slice], object]) -> None:
    """Calls the function on each of the `bands`, each on its own thread."""
    if work < 2 * tuning.THREAD_WORK:
        function(slice(0, size))
    else:
        each(bands(size, work, workers), workers.threads, workers, function)


def in_strips(size: int, height: int, work: float, workers: Workers, function: Callable[[slice], object]) -> None:
    """Calls the function on runs of this height, which are dealt to the threads in turn. That suits a triangle."""
    strips = [slice(first, min(first + height, size)) for first in range(0, size, height)]
    each(strips, len(bands(size, work, workers)), workers, function)


def each(runs: list[slice], n_threads: int, workers: Workers, function: Callable[[slice], object]) -> None:
    """Calls the function on each run, on up to so many threads."""

    def step(_: None, run: slice) -> None:
        function(run)

    workers.deal(runs, [None] * n_threads, step)


def product(left: Array, right: Array, workers: Workers) -> Array:
    """The matrix product, cut along its longest side."""
    n_rows, depth = left.shape
    n_columns = right.shape[1]
    work = left.size * n_columns + MOVE_WORK * (left.size + right.size)
    if work < 2 * tuning.THREAD_WORK or workers.threads == 1:
        return np.asarray(left @ right)
    if depth > 4 * max(n_rows, n_columns):
        runs = bands(depth, work, workers)
        terms: dict[int, Array] = {}
        each(runs, len(runs), workers, lambda run: terms.update({run.start: left[:, run] @ right[run]}))
        return np.asarray(sum(terms[run.start] for run in runs))
    result = np.empty((n_rows, n_columns), np.result_type(left, right))
    if n_rows >= n_columns:
        in_bands(n_rows, work, workers, lambda rows: np.matmul(left[rows], right, out=result[rows]))
    else:
        in_bands(n_columns, work, workers, lambda columns: np.matmul(left, right[:, columns], out=result[:, columns]))
    return result
