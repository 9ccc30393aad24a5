"""A Dask collection's columns, and its bands of rows: their lengths, their tasks, and whether they stay the same."""

import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from operator import methodcaller
from typing import Any

import dask
import numpy as np

from pcakit._base import InputError, Positions
from pcakit._base.silence import silenced
from pcakit._options.clashes import DASK
from pcakit._sources.array import check_real
from pcakit._sources.base import NO_COLUMNS
from pcakit._sources.dask_tasks import checked_partition, is_sparse_chunk, signature
from pcakit._sources.frame import FrameTable
from pcakit._sources.origin import Origin
from pcakit._sources.table import MemoryTable, Traits

#: For the planner, until the first pass has counted the rows.
_GUESSED_ROWS = 1_000_000
#: So many of a partition's first rows are searched for vectors.
_SEARCHED_ROWS = 1000
#: The classes of Dask's expressions that work row by row, and of those that can read single columns of a file.
_ROW_BY_ROW = {"Elemwise", "Filter"}
_COLUMN_READERS = {"ReadParquet", "ReadCSV", "FromMapProjectable"}
#: Dask's functions are looked up by name, since its annotations do not export them.
delayed: Any = vars(dask)["delayed"]


def compute(*tasks: Any) -> Any:
    """Runs Dask's tasks, and returns a tuple of their results."""
    # The vectors travel in the graph. Scattered ahead of it, they would be lost with a worker.
    with silenced("Sending large graph"):
        return vars(dask)["compute"](*tasks)


def head_of_partition(frame: Any, partition: int, n_rows: int) -> Any:
    """The first rows of one partition, as a pandas frame."""
    return frame.partitions[partition].map_partitions(methodcaller("head", n_rows)).compute()


def _with_first_values(meta: Any, heads: Iterable[Any]) -> Any:
    """Joins as many of the partitions' heads as it takes for every column of objects or lists to show a value."""
    import pandas as pd

    is_unseen = np.array([_may_hold_vectors(dtype) for dtype in meta.dtypes])
    useful_heads = []
    for head in heads:
        is_shown = is_unseen & head.notna().any().to_numpy()
        if is_shown.any():
            useful_heads.append(head)
        is_unseen &= ~is_shown
        if not is_unseen.any():
            break
    if not useful_heads:
        return meta
    with silenced():  # pandas warns of columns that are all null
        return pd.concat(useful_heads)


def _may_hold_vectors(dtype: Any) -> bool:
    return bool(dtype == np.dtype(object) or re.search("list|tensor", str(dtype)))


class BandedTable(MemoryTable):
    """What a `DaskTable` knows of its collection: the columns, and the bands of rows. A `DaskSource` reads through it.

    It is sent to the workers without its collection, for its names.
    """

    origin = Origin(holder=DASK)

    def __init__(self, collection: Any) -> None:
        if collection.ndim != 2:
            remedy = "Use its .to_frame()." if hasattr(collection, "to_frame") else "For one row, use row[None]."
            raise InputError(f"The Dask collection has {collection.ndim} dimensions, not rows and columns. {remedy}")
        self.collection = collection
        #: The number of rows in each band, once it is known.
        self.band_lengths: list[int] | None = None
        #: For a frame, a table of made-up rows that has its columns and their types.
        self._meta_table: FrameTable | None = None
        #: A frame's partitions as tasks, by the columns that they hold.
        self._partitions: dict[bytes, list[Any]] = {}
        #: The column by which later passes check that a frame's rows are the same, and each partition's signature.
        self._signed_column: int | None = None
        self._signatures: Sequence[tuple[int, int]] = ()
        if hasattr(collection, "columns"):
            self._inspect_frame()
        else:
            self._inspect_array()

    def _inspect_frame(self) -> None:
        if any(map(_may_hold_vectors, self.collection.dtypes)):
            self._spread_vectors()
        self._meta_table = FrameTable.wrap(self.collection._meta_nonempty)
        self.names = self._meta_table.names
        self.n_columns = self._meta_table.n_columns
        self.id_column = self._meta_table.id_column
        self.notes = self._meta_table.notes
        self.labelled = True

    def _inspect_array(self) -> None:
        if self.collection.dtype == object:
            raise InputError("The Dask array has dtype object. Convert it with .astype(float), or pass the frame.")
        check_real(self.collection.dtype)
        if np.isnan(self.collection.shape[1]):
            self.collection = self.collection.copy().compute_chunk_sizes()
        self.n_columns = self.collection.shape[1]
        if not np.isnan(self.collection.shape[0]):
            self.band_lengths = list(self.collection.chunks[0])

    def _spread_vectors(self) -> None:
        """Gives the frame a column for each entry of its vectors, whose lengths its first rows show."""
        from pcakit._sources.vector_frame import VectorFrame, vectors_of, widened

        frame = self.collection
        heads = (head_of_partition(frame, partition, _SEARCHED_ROWS) for partition in range(frame.npartitions))
        sample = _with_first_values(frame._meta, heads)
        sample_table = FrameTable.wrap(sample)
        vectors = vectors_of(sample_table, sample_table.possible_vector_columns())
        if vectors:
            self.groups = VectorFrame(sample_table, vectors).groups
            self.collection = frame.map_partitions(widened, vectors, meta=widened(sample, vectors).iloc[:0])

    def __getstate__(self) -> dict[str, Any]:
        return {"names": self.names, "n_columns": self.n_columns}

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return _GUESSED_ROWS if self.band_lengths is None else sum(self.band_lengths)

    @property
    def is_frame(self) -> bool:
        """Whether the collection is a data frame, rather than an array."""
        return self._meta_table is not None

    @property
    def is_sparse(self) -> bool:
        """Whether the collection is an array that declares sparse chunks."""
        return self._meta_table is None and is_sparse_chunk(self.collection._meta)

    @cached_property
    def _reads_by_column(self) -> bool:
        """Whether it is safe to ask the frame for only some columns.

        It is for one reader whose output is taken row by row. Elsewhere a choice of columns can change the rows, or
        their order.
        """
        classes_by_node = [{base.__name__ for base in type(node).__mro__} for node in self.collection.expr.walk()]
        others = [classes for classes in classes_by_node if classes.isdisjoint(_ROW_BY_ROW)]
        has_one_reader = len(others) == 1 and not others[0].isdisjoint(_COLUMN_READERS)
        return has_one_reader and bool(self.collection.columns.is_unique)

    def frame_with(self, columns: Positions) -> tuple[Any, Positions]:
        """A Dask frame that has at least these columns, which ascend; and all the columns that it has."""
        if not self._reads_by_column:
            return self.collection, np.arange(self.n_columns)
        names = list(self.collection.columns[columns])
        return self.collection[names], columns

    def _unchecked_partitions(self, columns: Positions) -> tuple[list[Any], Positions]:
        """Tasks for partitions that have at least these columns, which ascend; and all the columns that they have."""
        frame, held = self.frame_with(columns)
        key = held.tobytes()
        if key not in self._partitions:
            # Dask's tuning would partition a file anew for each choice of columns.
            settings = {"optimization.tune.active": False} if self._reads_by_column else {}
            with dask.config.set(settings):
                self._partitions[key] = list(frame.to_delayed())
        return self._partitions[key], held

    def partitions(self, columns: Positions) -> tuple[list[Any], Positions]:
        """Tasks for partitions that have at least these columns, and where each column lies in them.

        Once the rows have been counted, each task checks that its rows are still the same.
        """
        signed = [] if self._signed_column is None else [self._signed_column]
        partitions, held = self._unchecked_partitions(np.union1d(columns, signed).astype(np.intp))
        if self._signed_column is not None:
            position = int(np.searchsorted(held, self._signed_column))
            partitions = [
                delayed(checked_partition)(partition, position, expected)
                for partition, expected in zip(partitions, self._signatures, strict=True)
            ]
        return partitions, np.searchsorted(held, columns)

    def count_rows(self, columns: Positions = NO_COLUMNS) -> None:
        """Finds `band_lengths`, so that rows can be matched by position. It costs a pass, unless they are known.

        A frame always costs one, the first time. Its order is from then on checked by one column, if possible one of
        these.
        """
        if self._meta_table is not None and self._signed_column is None:
            candidates = np.r_[columns, self.numeric(), 0]
            self._sign(int(candidates[0]))
        elif self.band_lengths is None:
            first_chunks = self.collection.to_delayed()[:, 0]
            self.band_lengths = list(compute(*(chunk.shape[0] for chunk in first_chunks)))

    def _sign(self, column: int) -> None:
        """Records the length of each partition, and a hash of this column."""
        partitions, (position,) = self.partitions(np.array([column]))
        self._signatures = compute(*(delayed(signature)(partition, int(position)) for partition in partitions))
        self.band_lengths = [length for length, _ in self._signatures]
        self._signed_column = column

    def sized_array(self) -> Any:
        """The Dask array, with the sizes of all its chunks known."""
        self.count_rows()
        assert self.band_lengths is not None
        array = self.collection.copy()
        array._chunks = (tuple(self.band_lengths), array.chunks[1])
        return array

    def numeric(self) -> Positions:
        return super().numeric() if self._meta_table is None else self._meta_table.numeric()

    def check_numeric(self, columns: Positions) -> None:
        if self._meta_table is None:
            return
        labels = np.setdiff1d(columns, self.numeric())
        if len(labels):
            raise InputError(f"Column {self.name(labels[0])!r} does not hold numbers. Convert it, or leave it out.")

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return np.dtype(self.collection.dtype) if self._meta_table is None else self._meta_table.dtype(columns)

    def traits(self, columns: Positions) -> Traits:
        return {} if self._meta_table is None else self._meta_table.traits(columns)
