"""A frame with columns of vectors. They are converted a block of rows at a time."""

from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from pcakit._base import ROWS, Array, Floats, InputError, Positions, tuning
from pcakit._options.clashes import FRAME
from pcakit._sources.array import ArraySource
from pcakit._sources.base import SliceableSource
from pcakit._sources.frame import FrameSource, FrameTable
from pcakit._sources.list_columns import SAMPLED_ROWS, Expansion, Vector, as_matrix, vector_in
from pcakit._sources.origin import Origin
from pcakit._sources.table import Head, MemoryTable

if TYPE_CHECKING:
    import polars as pl


def _in_arrow(column: nw.Series[Any]) -> Any:
    native = column.to_native()
    if not column.implementation.is_pandas():
        return native if column.implementation.is_pyarrow() else column.to_arrow()
    if native.dtype != object:
        return pa.array(native)
    if any(isinstance(own, set | frozenset) for own in native.iloc[:SAMPLED_ROWS]):  # which have no order
        return None
    try:
        # Arrow takes arrays of one dimension, but not tensors.
        return pa.array(
            [np.asarray(own).ravel() if hasattr(own, "shape") and own.shape else own for own in native],
            from_pandas=True,
        )
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        return None


def vectors_of(table: FrameTable, fields: list[int]) -> dict[int, Vector]:
    found = {}
    for at in fields:
        column = table.frame[table.names[at]]
        first = _in_arrow(column[np.flatnonzero(~column.is_null().to_numpy())[:SAMPLED_ROWS]])
        if first is not None and (vector := vector_in(first)):
            found[at] = vector
    return found


class VectorFrame(MemoryTable):
    labelled = True
    origin = Origin(holder=FRAME)

    def __init__(self, table: FrameTable, vectors: dict[int, Vector]) -> None:
        self._table, self._columns = table, Expansion(table.names, vectors)
        self.names, self.groups, starts = self._columns.names, self._columns.groups, self._columns.starts
        self.n_rows, self.n_columns, self.index = table.n_rows, len(self.names), table.index
        self.id_column = None if table.id_column is None else int(starts[table.id_column])
        self.notes = [*table.notes, *self._columns.notes]
        self.numbers_as_text = starts[list(table.numbers_as_text)].tolist()

    def numeric(self) -> Positions:
        return np.flatnonzero(np.isin(self._columns.fields, [*self._table.numeric(), *self._columns.vectors]))

    def _scalars(self, columns: Positions) -> Positions:
        return np.setdiff1d(self._columns.fields[columns], list(self._columns.vectors)).astype(np.intp)

    def check_numeric(self, columns: Positions) -> None:
        self._table.check_numeric(self._scalars(columns))

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        own = (vector.dtype for at, vector in self._columns.vectors.items() if at in self._columns.fields[columns])
        return np.result_type(self._table.dtype(self._scalars(columns)), *own)

    def label(self, column: int, rows: slice) -> "pl.Series":
        field = int(self._columns.fields[column])
        return super().label(column, rows) if field in self._columns.vectors else self._table.label(field, rows)

    def head(self, columns: Positions, labels: Positions, n_rows: int) -> Head:
        head = self._table.head(columns[:0], self._columns.fields[labels], n_rows)
        return head._replace(numbers=self.to_numpy(slice(0, len(head.numbers)), columns, np.dtype(float)))

    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        dtype = self.dtype(columns)
        if self.n_rows * len(columns) <= tuning.WHOLE_FRAME_CELLS:
            return ArraySource(self.to_numpy(slice(None), columns, dtype), None, weights)
        source = FrameSource(self, columns, dtype, weights)
        source.axes = (ROWS,)
        return source

    def to_numpy(self, rows: slice, columns: Positions, dtype: np.dtype[Any]) -> Array:
        numbers = range(self.n_rows)[rows]
        table = np.empty((len(numbers), len(columns)), dtype)
        for field, places, entries in self._columns.by_field(columns):
            if field not in self._columns.vectors:
                table[:, places] = self._table.to_numpy(rows, np.array([field]), dtype)
                continue
            name = self._table.names[field]
            if (lists := _in_arrow(self._table.frame[name][np.array(numbers, int) if rows.step else rows])) is None:
                raise InputError(f"Column {name!r} holds other things than vectors of numbers. Make those null.")
            values = as_matrix(lists, self._columns.vectors[field], name, numbers, "The frame")[:, entries]
            if values.shape == table.shape:
                return values.astype(dtype, copy=False)
            table[:, places] = values
        return table


def widened(part: Any, vectors: dict[int, Vector]) -> Any:
    """A pandas frame with a column for each entry of these vectors."""
    import pandas as pd

    table = VectorFrame(FrameTable.wrap(part), vectors)
    pieces, groups = [], dict(zip(vectors, table.groups.values(), strict=True))
    for at in range(part.shape[1]):
        own = table.to_numpy(slice(None), np.array(groups[at]), vectors[at].dtype) if at in vectors else None
        pieces.append(part.iloc[:, [at]].reset_index(drop=True) if own is None else pd.DataFrame(own, copy=False))
    return pd.concat(pieces, axis=1).set_axis(list(table.names or ()), axis=1).set_axis(part.index)
