"""What runs on Dask's workers, each on one thread. A *band* is the chunks that make up a run of whole lines."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from pcakit._base import ROWS, Axis, Floats, InputError, Positions, other, using_threads
from pcakit._sources import as_scipy, as_table
from pcakit._sources.base import Loader, Source, moved
from pcakit._sources.sparse import SparseTable
from pcakit._sources.table import MemoryTable


def is_sparse(chunk: Any) -> bool:
    return hasattr(chunk, "nnz")


def joined(chunks: Sequence[Any], axis: Axis, sparse: bool) -> Any:
    """The chunks of one band, as whole lines of the kind that the collection declares."""
    if hasattr(chunks[0], "columns"):
        return chunks[0]
    if not sparse:
        if any(map(is_sparse, chunks)):
            raise InputError("The Dask array has sparse chunks but a dense meta. Pass meta= where it is made.")
        concatenate = np.ma.concatenate if any(map(np.ma.isMaskedArray, chunks)) else np.concatenate
        return chunks[0] if len(chunks) == 1 else concatenate(chunks, other(axis))
    # SciPy joins and converts without looking at the indices, so each chunk is checked as a table first.
    matrices = [SparseTable(as_scipy(own)).matrix if is_sparse(own) else sp.csr_array(own) for own in chunks]
    whole = matrices[0] if len(chunks) == 1 else (sp.hstack if axis == ROWS else sp.vstack)(matrices)
    return whole.tocsr() if axis == ROWS else whole.tocsc()


@dataclass(frozen=True)
class Pass:
    """What every task of a pass needs. It is sent once."""

    axis: Axis
    sparse: bool
    cells: int
    start: Callable[[], Any]
    step: Callable[[Any, Loader], None]
    merge: Callable[[Any, Any], object]
    columns: Positions | None  # of a band of rows
    weights: Floats | int | None  # for bands of columns, or the position of a column of them


def _source_of(job: Pass, chunks: Sequence[Any], weights: Floats | None, first: int) -> Source:
    table = as_table(joined(chunks, job.axis, job.sparse))
    columns = np.arange(table.n_columns) if job.columns is None else job.columns
    table.check_numeric(columns)
    assert isinstance(table, MemoryTable)
    if isinstance(job.weights, int):
        weights = table.weights_in(job.weights, first)
    return table.select(columns, job.weights if weights is None else weights)  # type: ignore[arg-type]


def fold_band(job: Pass, first: int, weights: Floats | None, *chunks: Any) -> tuple[Any, list[int]]:
    """On one of a worker's threads. Returns the state, and the band's number of lines."""
    source, state = _source_of(job, chunks, weights, first), job.start()
    with np.errstate(all="ignore"):
        for batch in source.batches(job.axis, job.cells):
            for load in batch:
                job.step(state, partial(moved, load, first))
    return state, [source.size(job.axis)]


def merged(job: Pass, *results: tuple[Any, list[int]]) -> tuple[Any, list[int]]:
    state = copy.deepcopy(results[0][0])  # Dask may run a task again, so its inputs must stay as they were
    with np.errstate(all="ignore"):
        for other_state, _ in results[1:]:
            job.merge(state, other_state)
    return state, [length for _, lengths in results for length in lengths]


def signature(partition: Any, column: int) -> tuple[int, int]:
    """A partition's length, and a hash that changes with the order of its rows."""
    import pandas as pd

    hashes = pd.util.hash_pandas_object(partition.iloc[:, column]).to_numpy()
    return len(hashes), int(hashes @ np.arange(1, len(hashes) + 1, dtype=np.uint64))


def unchanged(partition: Any, column: int, expected: tuple[int, int]) -> Any:
    if signature(partition, column) != tuple(expected):
        raise InputError(
            "The Dask frame's rows, or their order, change from one computation to the next, as after a shuffle or a "
            "merge. This needs several passes that agree, so call persist() on it first."
        )
    return partition


def columns_of(partition: Any, columns: Positions) -> Any:
    return partition.iloc[:, columns]


def numbers_of(partition: Any, columns: Positions, dtype: Any) -> Any:
    return partition.iloc[:, columns].to_numpy(dtype=dtype, na_value=np.nan)


@dataclass(frozen=True)
class RowFunction:
    function: Callable[[Any], Any]
    dtype: Any
    sparse: bool

    def __call__(self, chunks: Any) -> Any:
        rows = joined(chunks, ROWS, self.sparse) if isinstance(chunks, list) else chunks
        try:
            with using_threads(1):  # the scheduler fills the cores
                return self.function(rows).astype(self.dtype)
        except InputError as error:
            raise InputError(f"{error} (Rows are counted within one chunk or partition.)") from None
