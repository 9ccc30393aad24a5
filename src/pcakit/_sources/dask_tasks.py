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
from pcakit._sources.base import Loader, Source, load_shifted
from pcakit._sources.sparse import SparseTable
from pcakit._sources.table import MemoryTable


def is_sparse_chunk(chunk: Any) -> bool:
    return hasattr(chunk, "nnz")


def joined(chunks: Sequence[Any], axis: Axis, *, is_sparse: bool) -> Any:
    """The chunks of one band as whole lines, which are sparse if the collection declares so."""
    if hasattr(chunks[0], "columns"):  # a frame's partition is a whole band
        return chunks[0]
    return _joined_sparse(chunks, axis) if is_sparse else _joined_dense(chunks, axis)


def _joined_dense(chunks: Sequence[Any], axis: Axis) -> Any:
    if any(map(is_sparse_chunk, chunks)):
        raise InputError("The Dask array has sparse chunks but a dense meta. Pass meta= where it is made.")
    concatenate = np.ma.concatenate if any(map(np.ma.isMaskedArray, chunks)) else np.concatenate
    return chunks[0] if len(chunks) == 1 else concatenate(chunks, other(axis))


def _joined_sparse(chunks: Sequence[Any], axis: Axis) -> Any:
    # SciPy joins and converts without looking at the indices, so each chunk is checked as a table first.
    matrices = [
        SparseTable(as_scipy(chunk)).matrix if is_sparse_chunk(chunk) else sp.csr_array(chunk) for chunk in chunks
    ]
    stack = sp.hstack if axis == ROWS else sp.vstack
    band = matrices[0] if len(chunks) == 1 else stack(matrices)
    return band.tocsr() if axis == ROWS else band.tocsc()


@dataclass(frozen=True)
class Pass:
    """What every task of a pass needs, as `Source.fold` was given it. It is sent once."""

    axis: Axis
    is_sparse: bool
    cells: int
    start: Callable[[], Any]
    step: Callable[[Any, Loader], None]
    merge: Callable[[Any, Any], object]
    #: Where the variables lie in a band of rows.
    columns: Positions | None
    #: For bands of columns, all the rows' weights. For bands of rows, the position of any column of weights.
    weights: Floats | int | None


def _source_of_band(this_pass: Pass, chunks: Sequence[Any], weights: Floats | None, first_line: int) -> Source:
    table = as_table(joined(chunks, this_pass.axis, is_sparse=this_pass.is_sparse))
    columns = np.arange(table.n_columns) if this_pass.columns is None else this_pass.columns
    table.check_numeric(columns)
    assert isinstance(table, MemoryTable)
    if isinstance(this_pass.weights, int):
        weights = table.weights_in(this_pass.weights, first_line)
    elif weights is None:
        weights = this_pass.weights
    return table.select(columns, weights)


def fold_band(this_pass: Pass, first_line: int, weights: Floats | None, *chunks: Any) -> tuple[Any, list[int]]:
    """Steps a new state through one band's blocks. Returns the state, and the band's number of lines in a list."""
    source = _source_of_band(this_pass, chunks, weights, first_line)
    state = this_pass.start()
    with np.errstate(all="ignore"):
        for batch in source.batches(this_pass.axis, this_pass.cells):
            for load in batch:
                this_pass.step(state, partial(load_shifted, load, first_line))
    return state, [source.size(this_pass.axis)]


def merged(this_pass: Pass, *results: tuple[Any, list[int]]) -> tuple[Any, list[int]]:
    """Merges the results of neighbouring bands into one state, and one list of the bands' lengths."""
    first_state, *later_states = (state for state, _ in results)
    state = copy.deepcopy(first_state)  # Dask may run a task again, so its inputs must stay as they were
    with np.errstate(all="ignore"):
        for later_state in later_states:
            this_pass.merge(state, later_state)
    return state, [length for _, lengths in results for length in lengths]


def signature(partition: Any, column: int) -> tuple[int, int]:
    """A partition's length, and a hash of one column that changes with the order of its rows."""
    import pandas as pd

    hashes = pd.util.hash_pandas_object(partition.iloc[:, column]).to_numpy()
    row_numbers = np.arange(1, len(hashes) + 1, dtype=np.uint64)
    return len(hashes), int(hashes @ row_numbers)


def checked_partition(partition: Any, column: int, expected: tuple[int, int]) -> Any:
    """Returns the partition, unless its signature differs from the one that it had before."""
    if signature(partition, column) != tuple(expected):
        raise InputError(
            "The Dask frame's rows, or their order, change from one computation to the next, as after a shuffle or a "
            "merge. This needs several passes that agree, so call persist() on it first."
        )
    return partition


def columns_of(partition: Any, columns: Positions) -> Any:
    return partition.iloc[:, columns]


def numbers_of(partition: Any, columns: Positions, dtype: Any) -> Any:
    """These columns of a partition as an array, with NaN for nulls."""
    return partition.iloc[:, columns].to_numpy(dtype=dtype, na_value=np.nan)


@dataclass(frozen=True)
class RowFunction:
    """Applies `function` to a band of rows, and gives its result as `dtype`."""

    function: Callable[[Any], Any]
    dtype: Any
    is_sparse: bool

    def __call__(self, chunks: Any) -> Any:
        rows = joined(chunks, ROWS, is_sparse=self.is_sparse) if isinstance(chunks, list) else chunks
        try:
            with using_threads(1):  # the scheduler fills the cores
                return self.function(rows).astype(self.dtype)
        except InputError as error:
            raise InputError(f"{error} (Rows are counted within one chunk or partition.)") from None
