"""A frame with columns of vectors. They are converted a block of rows at a time."""

from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import pyarrow as pa

from pcakit._base import ROWS, Array, Floats, InputError, Positions, tuning
from pcakit._options.clashes import FRAME
from pcakit._sources.array import ArraySource
from pcakit._sources.base import NO_COLUMNS, SliceableSource
from pcakit._sources.frame import FrameSource, FrameTable
from pcakit._sources.list_columns import SAMPLED_ROWS, Expansion, Vector, as_matrix, vector_in
from pcakit._sources.origin import Origin
from pcakit._sources.table import Head, MemoryTable

if TYPE_CHECKING:
    import polars as pl


def _in_arrow(series: nw.Series[Any]) -> Any:
    """A column of any frame as an Arrow array. None if it holds objects that cannot be vectors."""
    native = series.to_native()
    if series.implementation.is_pyarrow():
        return native
    if not series.implementation.is_pandas():
        return series.to_arrow()
    if native.dtype != object:
        return pa.array(native)
    if any(isinstance(value, set | frozenset) for value in native.iloc[:SAMPLED_ROWS]):  # which have no order
        return None
    try:
        return pa.array([_raveled(value) for value in native], from_pandas=True)
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        return None


def _raveled(value: Any) -> Any:
    """An array or a tensor as a NumPy array of one dimension, which Arrow takes. Anything else stays as it is."""
    if hasattr(value, "shape") and value.shape:
        return np.asarray(value).ravel()
    return value


def vectors_of(table: FrameTable, fields: list[int]) -> dict[int, Vector]:
    """The vectors' length and type, for each of these columns whose first values are vectors of numbers."""
    vectors = {}
    for field in fields:
        series = table.frame[table.names[field]]
        present_rows = np.flatnonzero(~series.is_null().to_numpy())
        sample = _in_arrow(series[present_rows[:SAMPLED_ROWS]])
        vector = None if sample is None else vector_in(sample)
        if vector is not None:
            vectors[field] = vector
    return vectors


class VectorFrame(MemoryTable):
    """A frame with a column for each entry of its `vectors`. The columns of the frame itself are called fields here."""

    labelled = True
    origin = Origin(holder=FRAME)

    def __init__(self, table: FrameTable, vectors: dict[int, Vector]) -> None:
        self._table = table
        self._vectors = vectors
        self._expansion = Expansion(table.names, vectors)
        self.names = self._expansion.names
        self.groups = self._expansion.groups
        self.n_rows = table.n_rows
        self.n_columns = len(self.names)
        self.index = table.index
        self.notes = [*table.notes, *self._expansion.notes]
        first_columns = self._expansion.starts
        self.id_column = None if table.id_column is None else int(first_columns[table.id_column])
        self.numbers_as_text = first_columns[list(table.numbers_as_text)].tolist()

    def numeric(self) -> Positions:
        numeric_fields = [*self._table.numeric(), *self._vectors]
        return np.flatnonzero(np.isin(self._expansion.fields, numeric_fields))

    def _scalar_fields(self, columns: Positions) -> Positions:
        """The fields behind these columns that do not hold vectors."""
        return np.setdiff1d(self._expansion.fields[columns], list(self._vectors)).astype(np.intp)

    def check_numeric(self, columns: Positions) -> None:
        self._table.check_numeric(self._scalar_fields(columns))

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        fields = self._expansion.fields[columns]
        vector_types = [vector.dtype for field, vector in self._vectors.items() if field in fields]
        return np.result_type(self._table.dtype(self._scalar_fields(columns)), *vector_types)

    def label(self, column: int, rows: slice) -> "pl.Series":
        field = int(self._expansion.fields[column])
        if field in self._vectors:
            return super().label(column, rows)
        return self._table.label(field, rows)

    def head(self, columns: Positions, labels: Positions, n_rows: int) -> Head:
        head = self._table.head(NO_COLUMNS, self._expansion.fields[labels], n_rows)
        numbers = self.to_numpy(slice(0, len(head.numbers)), columns, np.dtype(float))
        return head._replace(numbers=numbers)

    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        dtype = self.dtype(columns)
        if self.n_rows * len(columns) <= tuning.WHOLE_FRAME_CELLS:
            return ArraySource(self.to_numpy(slice(None), columns, dtype), columns=None, weights=weights)
        source = FrameSource(table=self, columns=columns, dtype=dtype, weights=weights)
        source.axes = (ROWS,)
        return source

    def to_numpy(self, rows: slice, columns: Positions, dtype: np.dtype[Any]) -> Array:
        """These cells as an array, with NaN for nulls."""
        numbers = np.empty((len(range(self.n_rows)[rows]), len(columns)), dtype)
        for field, positions, entries in self._expansion.by_field(columns):
            if field not in self._vectors:
                numbers[:, positions] = self._table.to_numpy(rows, np.array([field]), dtype)
                continue
            values = self._matrix_of(field, rows)[:, entries]
            if values.shape == numbers.shape:  # this field is all that was asked for
                return values.astype(dtype, copy=False)
            numbers[:, positions] = values
        return numbers

    def _matrix_of(self, field: int, rows: slice) -> Array:
        """These rows of a field of vectors, as a matrix."""
        name = self._table.names[field]
        row_numbers = range(self.n_rows)[rows]
        picked_rows = np.array(row_numbers, int) if rows.step else rows  # Arrow's slices have no step
        lists = _in_arrow(self._table.frame[name][picked_rows])
        if lists is None:
            raise InputError(f"Column {name!r} holds other things than vectors of numbers. Make those null.")
        return as_matrix(lists, self._vectors[field], name, row_numbers, where="The frame")


def widened(frame: Any, vectors: dict[int, Vector]) -> Any:
    """A pandas frame with a column for each entry of these vectors, in place of their fields."""
    import pandas as pd

    table = VectorFrame(FrameTable.wrap(frame), vectors)
    columns_of_field = dict(zip(vectors, table.groups.values(), strict=True))
    pieces = []
    for field in range(frame.shape[1]):
        if field in vectors:
            entries = table.to_numpy(slice(None), np.array(columns_of_field[field]), vectors[field].dtype)
            pieces.append(pd.DataFrame(entries, copy=False))
        else:
            pieces.append(frame.iloc[:, [field]].reset_index(drop=True))
    assert table.names is not None
    return pd.concat(pieces, axis=1).set_axis(list(table.names), axis=1).set_axis(frame.index)
