"""Dask arrays and data frames. A pass is a graph: each part is folded where it lies, and the states merge in a tree."""

import copy
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from operator import methodcaller
from typing import TYPE_CHECKING, Any

import dask
import numpy as np

from pcakit._base import COLUMNS, DEFAULT_MEMORY, ROWS, Axis, Floats, InputError, Positions, Workers, other, tuning
from pcakit._base.silence import silenced
from pcakit._blocks import Block, DenseBlock, SparseBlock
from pcakit._options.clashes import DASK
from pcakit._sources import as_table
from pcakit._sources.array import check_real
from pcakit._sources.base import NO_COLUMNS, Loader, SliceableSource, Source, State
from pcakit._sources.dask_tasks import (
    Pass,
    RowFunction,
    columns_of,
    fold_band,
    is_sparse,
    joined,
    merged,
    numbers_of,
    signature,
    unchanged,
)
from pcakit._sources.frame import FrameTable
from pcakit._sources.origin import Origin
from pcakit._sources.table import Head, MemoryTable, Part, Traits

if TYPE_CHECKING:
    import polars as pl

_FAN_IN = 4
#: For the planner, until the first pass has counted the rows. A chunk's density is never known beforehand.
_GUESSED_ROWS, _GUESSED_DENSITY = 1_000_000, 0.05
#: Columns from which the plan depends on the number of rows, so that they are counted first.
_COUNTED_FROM = 4096
_delayed: Any = vars(dask)["delayed"]


def _compute(*tasks: Any) -> Any:
    # The vectors travel in the graph. Scattered ahead of it, they would be lost with a worker.
    with silenced("Sending large graph"):
        return vars(dask)["compute"](*tasks)


def _with_first_values(meta: Any, heads: Iterable[Any]) -> Any:
    """The first rows, and those of later partitions until every column of objects or lists has shown a value."""
    import pandas as pd

    unseen, taken = np.array([_may_hold_vectors(dtype) for dtype in meta.dtypes]), []
    for head in heads:
        if (shown := unseen & head.notna().any().to_numpy()).any():
            taken.append(head)
        if not (unseen := unseen & ~shown).any():
            break
    with silenced():  # of columns that are all null
        return pd.concat(taken) if taken else meta


def _may_hold_vectors(dtype: Any) -> bool:
    return bool(dtype == np.dtype(object) or re.search("list|tensor", str(dtype)))


class DaskTable(MemoryTable):
    """It is sent to the workers without its collection, for its names."""

    index_names_rows = True
    origin = Origin(holder=DASK)
    _first_rows: tuple[FrameTable, Positions] | None = None

    def __init__(self, collection: Any) -> None:
        self.collection, self._frame = collection, None
        self.lengths: list[int] | None = None  # of the bands of rows
        self._partitions: dict[bytes, list[Any]] = {}
        self._signed: int | None = None  # the column whose hashes are the signatures
        self._signatures: Sequence[tuple[int, int]] = ()
        if collection.ndim != 2:
            remedy = "Use its .to_frame()." if hasattr(collection, "to_frame") else "For one row, use row[None]."
            raise InputError(f"The Dask collection has {collection.ndim} dimensions, not rows and columns. {remedy}")
        if hasattr(collection, "columns"):
            self.collection = collection = self._widened(collection)
            self._frame = FrameTable.wrap(collection._meta_nonempty)
            self.id_column = self._frame.id_column
            self.names, self.n_columns, self.labelled = self._frame.names, self._frame.n_columns, True
            self.notes = self._frame.notes
            return
        if collection.dtype == object:
            raise InputError("The Dask array has dtype object. Convert it with .astype(float), or pass the frame.")
        check_real(collection.dtype)
        if np.isnan(collection.shape[1]):
            self.collection = collection.copy().compute_chunk_sizes()
        self.n_columns = self.collection.shape[1]
        if not np.isnan(self.collection.shape[0]):
            self.lengths = list(self.collection.chunks[0])

    def _widened(self, frame: Any) -> Any:
        """With a column for each entry of its vectors, whose lengths its first rows show."""
        if not any(map(_may_hold_vectors, frame.dtypes)):
            return frame
        from pcakit._sources.vector_frame import VectorFrame, vectors_of, widened

        heads = (
            frame.partitions[at].map_partitions(methodcaller("head", 1000)).compute() for at in range(frame.npartitions)
        )
        head = _with_first_values(frame._meta, heads)
        if not (vectors := vectors_of(first := FrameTable.wrap(head), first.maybe_vectors())):
            return frame
        self.groups = VectorFrame(first, vectors).groups
        return frame.map_partitions(widened, vectors, meta=widened(head, vectors).iloc[:0])

    def __getstate__(self) -> dict[str, Any]:
        return {"names": self.names, "n_columns": self.n_columns}

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return _GUESSED_ROWS if self.lengths is None else sum(self.lengths)

    @property
    def sparse(self) -> bool:
        return self._frame is None and is_sparse(self.collection._meta)

    @cached_property
    def _reads_by_column(self) -> bool:
        """Only for one source taken row by row. Elsewhere a choice of columns can change the rows, or their order."""
        kinds = [{kind.__name__ for kind in type(node).__mro__} for node in self.collection.expr.walk()]
        sources = [own for own in kinds if not own & {"Elemwise", "Filter"}]
        is_plain = len(sources) == 1 and bool(sources[0] & {"ReadParquet", "ReadCSV", "FromMapProjectable"})
        return is_plain and bool(self.collection.columns.is_unique)

    def having(self, columns: Positions) -> tuple[Any, Positions]:
        """The frame with at least these columns, which ascend, and those that it has."""
        if not self._reads_by_column:
            return self.collection, np.arange(self.n_columns)
        return self.collection[list(self.collection.columns[columns])], columns

    def _read(self, columns: Positions) -> tuple[list[Any], Positions]:
        frame, read = self.having(columns)
        if read.tobytes() not in self._partitions:
            # Dask's tuning would partition a file anew for each choice of columns.
            with dask.config.set({"optimization.tune.active": False} if self._reads_by_column else {}):
                self._partitions[read.tobytes()] = list(frame.to_delayed())
        return self._partitions[read.tobytes()], read

    def partitions(self, columns: Positions) -> tuple[list[Any], Positions]:
        """They hold at least these columns. Also returns where each lies in them."""
        parts, read = self._read(np.union1d(columns, [] if self._signed is None else [self._signed]).astype(np.intp))
        if self._signed is not None:
            at, pairs = int(np.searchsorted(read, self._signed)), zip(parts, self._signatures, strict=True)
            parts = [_delayed(unchanged)(part, at, expected) for part, expected in pairs]
        return parts, np.searchsorted(read, columns)

    def count_rows(self, columns: Positions = NO_COLUMNS) -> None:
        """Before rows are matched by position. It costs a pass, unless this is an array of known sizes.

        A frame's order is from then on checked by one column, if possible one of these.
        """
        if self._frame is not None and self._signed is None:
            signed = int(np.r_[columns, self.numeric(), 0][0])
            parts, (at,) = self.partitions(np.array([signed]))
            self._signatures = _compute(*(_delayed(signature)(part, int(at)) for part in parts))
            self.lengths, self._signed = [length for length, _ in self._signatures], signed
        elif self.lengths is None:
            self.lengths = list(_compute(*(chunk.shape[0] for chunk in self.collection.to_delayed()[:, 0])))

    def _from_each(self, function: Callable[..., Any], columns: Positions) -> Any:
        self.count_rows()
        parts, places = self.partitions(columns)
        return _compute(*(_delayed(function)(part, places) for part in parts))

    def array(self) -> Any:
        """With the sizes known."""
        self.count_rows()
        array = self.collection.copy()
        array._chunks = tuple(self.lengths or ()), array.chunks[1]
        return array

    def numeric(self) -> Positions:
        return super().numeric() if self._frame is None else self._frame.numeric()

    def check_numeric(self, columns: Positions) -> None:
        if self._frame is not None and len(labels := np.setdiff1d(columns, self.numeric())):
            raise InputError(f"Column {self.name(labels[0])!r} does not hold numbers. Convert it, or leave it out.")

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return np.dtype(self.collection.dtype) if self._frame is None else self._frame.dtype(columns)

    def select(self, columns: Positions, weights: Floats | int | None) -> "DaskSource":
        return DaskSource(self, columns, weights)

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        if len(columns) > _COUNTED_FROM:
            self.count_rows(columns)
        if isinstance(weights, int) and self.n_columns <= self.n_rows:
            return self.select(columns, weights)
        if weights is not None:
            self.count_rows(columns)
        return super().source(columns, weights, memory)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        self.count_rows(columns)
        if self._frame is not None and self.index is None and self.index_names_rows:
            first, *others = (own.index for own in self._from_each(columns_of, NO_COLUMNS))
            self.index = first.append(others)
        return super().parts(columns, labels, memory)

    def traits(self, columns: Positions) -> Traits:
        return {} if self._frame is None else self._frame.traits(columns)

    def head(self, columns: Positions, labels: Positions, n_rows: int) -> Head:
        """Of the first partition, which is read again only for other columns."""
        needed = np.union1d(columns, [*labels, *([] if self.id_column is None else [self.id_column])]).astype(np.intp)
        if self._first_rows is None or not np.isin(needed, self._first_rows[1]).all():
            frame, read = self.having(needed)
            first = frame.partitions[0].map_partitions(methodcaller("head", n_rows)).compute()
            self._first_rows = FrameTable.wrap(first), read
        table, read = self._first_rows
        return table.head(read.searchsorted(columns), read.searchsorted(labels), n_rows)._replace(is_whole=False)

    def label(self, column: int, rows: slice) -> "pl.Series":
        if self._frame is None:
            return super().label(column, rows)
        import pandas as pd

        whole = pd.concat(self._from_each(columns_of, np.array([column])))
        return FrameTable.wrap(whole).label(0, rows).alias(self.name(column))


class DaskSource(SliceableSource):
    on_disk = is_remote = True
    load_cost = 3e-10

    def __init__(self, table: DaskTable, columns: Positions, weights: Floats | int | None) -> None:
        self._table, self._columns, self.n_columns, self.dtype = table, columns, len(columns), table.dtype(columns)
        self._weight_column = weights if isinstance(weights, int) else None
        self.weights = None if isinstance(weights, int) else weights
        self.block_kind, self.density = (SparseBlock, _GUESSED_DENSITY) if table.sparse else (DenseBlock, 1.0)
        is_split = table.names is None and len(table.collection.chunks[1]) > 1
        self.axes = (COLUMNS,) if is_split and self.n_columns > self.n_rows else (ROWS,)

    def __getstate__(self) -> dict[str, Any]:
        return {"block_kind": self.block_kind}

    def __copy__(self) -> "DaskSource":
        source = DaskSource.__new__(DaskSource)
        vars(source).update(vars(self))
        return source

    @property
    def n_rows(self) -> int:  # type: ignore[override]
        return self._table.n_rows

    @property
    def is_stream(self) -> bool:  # type: ignore[override]
        return self._table.lengths is None

    def stored(self) -> SliceableSource:
        self._table.count_rows(self._columns)
        if self._weight_column is not None:
            self.weights, self._weight_column = self._table.weights_in(self._weight_column), None
        return self

    def _array(self) -> Any:
        """The chosen columns, with the sizes known."""
        table = self._table
        if table.names is None:
            whole = np.array_equal(self._columns, np.arange(table.n_columns))
            return table.array() if whole else table.array()[:, self._columns]
        table.count_rows(self._columns)
        import dask.array as da

        dtype, from_delayed = np.promote_types(self.dtype, "f4"), vars(da)["from_delayed"]
        partitions, places = table.partitions(self._columns)
        parts = (_delayed(numbers_of)(part, places, dtype) for part in partitions)
        shapes = ((length, self.n_columns) for length in table.lengths or ())
        return vars(da)["concatenate"]([from_delayed(*pair, dtype) for pair in zip(parts, shapes, strict=True)])

    def _bands(self, axis: Axis) -> tuple[list[list[Any]], Sequence[int] | None, Positions | None, int | None]:
        """The chunks of each band, the bands' lengths, and where the variables and the weights lie in one."""
        table = self._table
        if axis == ROWS and table.names is not None:
            is_weighted = self._weight_column is not None
            parts, places = table.partitions(np.array([*self._columns, *[self._weight_column] * is_weighted], np.intp))
            weights = int(places[-1]) if is_weighted else None
            return [[part] for part in parts], table.lengths, places[: self.n_columns], weights
        array = table.collection if axis == ROWS else self._array()
        band = np.max(array.chunks[axis]) * array.shape[other(axis)] * array.dtype.itemsize * self.density
        if len(array.chunks[other(axis)]) > 1 and band > tuning.JOINED_BYTES:
            array = array.rechunk({axis: max(1, int(np.max(array.chunks[axis]) * tuning.JOINED_BYTES / 2 / band))})
        grid, lengths = array.to_delayed(), table.lengths if array is table.collection else array.chunks[axis]
        if axis == ROWS:
            return grid.tolist(), lengths, self._columns, self._weight_column
        return grid.T.tolist(), array.chunks[axis], None, None

    def fold(
        self,
        axis: Axis,
        cells: int,
        workers: Workers,
        lanes: int,
        start: Callable[[], State],
        step: Callable[[State, Loader], None],
        merge: Callable[[State, State], object],
    ) -> State:
        if axis == COLUMNS or self.n_rows < self.n_columns:  # vectors will have an entry for each row
            self.stored()
        bands, lengths, columns, weight_column = self._bands(axis)
        shared = weight_column if axis == ROWS else self.weights
        job = Pass(axis, self._table.sparse, cells, start, step, merge, columns, shared)
        sent = _delayed(job, traverse=False)
        firsts = np.r_[0, np.cumsum(lengths or [0] * len(bands))].tolist()
        tasks = [
            _delayed(fold_band)(sent, first, self._weights_in(axis, first, last), *band)
            for band, first, last in zip(bands, firsts[:-1], firsts[1:], strict=True)
        ]
        while len(tasks) > 1:
            tasks = [_delayed(merged)(sent, *tasks[at : at + _FAN_IN]) for at in range(0, len(tasks), _FAN_IN)]
        try:
            ((state, counted),) = _compute(*tasks)
        except InputError:
            if lengths is not None:
                raise
            self._table.count_rows(self._columns)  # so that the error can name the row
            return self.fold(axis, cells, workers, lanes, start, step, merge)
        if lengths is None:
            self._table.lengths = counted
        elif list(lengths) != counted:
            raise InputError(
                "The Dask collection's chunks do not have the sizes that it declares, or that they had in the last "
                "pass. Call compute_chunk_sizes() on an array, or persist() data that change."
            )
        return copy.deepcopy(state)  # type: ignore[no-any-return]  # what arrives may be read-only

    def _weights_in(self, axis: Axis, first: int, last: int) -> Floats | None:
        return self.weights[first:last] if axis == ROWS and self.weights is not None else None

    def load(self, axis: Axis, lines: slice) -> Block:
        """To the client, for a result that is itself the data."""
        array = self._array()
        (part,) = _compute(array[lines] if axis == ROWS else array[:, lines])
        table = as_table(joined([part], axis, self._table.sparse))
        assert isinstance(table, MemoryTable)
        source = table.select(np.arange(table.n_columns), self.weights_of(axis, lines))
        return replace(source.load(axis, slice(0, source.size(axis))), start=lines.start)


def mapped_rows(
    table: DaskTable, function: Callable[[Any], Any], names: Sequence[str], dtype: Any, needed: Positions | None
) -> Any:
    """A lazy collection of what `function` gives for each band of rows: a column for each name."""
    collection = table.collection
    if table.names is not None:
        import pandas as pd

        collection = collection if needed is None else table.having(np.sort(needed))[0]
        meta = pd.DataFrame(np.zeros((0, len(names)), dtype), collection._meta.index, pd.Index(names))
        return collection.map_partitions(RowFunction(function, dtype, False), meta=meta)
    import dask.array as da

    blockwise: Any = da.blockwise
    call = RowFunction(function, dtype, table.sparse)
    return blockwise(
        call, "ik", collection, "ij", new_axes={"k": len(names)}, meta=np.zeros((0, 0), dtype), align_arrays=False
    )
