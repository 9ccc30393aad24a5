"""pandas, Polars and Arrow frames, through Narwhals. Numeric columns are variables and the rest are labels."""

import math
import sys
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import narwhals as nw
import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, InputError, Positions, tuning
from pcakit._base.copying import copy_with
from pcakit._base.fork import check_polars_can
from pcakit._blocks import DenseBlock
from pcakit._findings import Finding
from pcakit._options.clashes import FRAME
from pcakit._sources.array import ArraySource, ArrayTable
from pcakit._sources.base import SliceableSource
from pcakit._sources.origin import Origin
from pcakit._sources.table import Head, MemoryTable, Traits, distinct, is_index_name
from pcakit._sources.typed_names import as_stored

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl

#: So many of a column's first values are looked at, to tell whether it holds numbers.
_N_TRIED = 200
#: What pandas calls a column of objects that are all numbers.
_INFERRED_NUMBERS = "integer", "floating", "mixed-integer-float", "decimal", "boolean"
#: The floats that are smaller than float64, by Narwhals' names for them.
_SMALL_FLOATS = {"Float16": np.float16, "Float32": np.float32}
_OBJECT = np.dtype(object)
_FLOAT64 = np.dtype(float)


def _is_number(value: object) -> bool:
    """Whether the value is one finite number, or text that spells one."""
    try:
        return not hasattr(value, "__array__") and math.isfinite(float(value))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False


def mostly_numbers(values: Sequence[object]) -> bool:
    """Whether over half of the values are finite numbers, or spell them."""
    return 2 * sum(map(_is_number, values)) > len(values)


class _NamedFrame(NamedTuple):
    """A user's frame with distinct names of text, and what else it held. The user's object is not changed."""

    native: Any
    row_names: "pd.Index[Any] | None" = None
    notes: Sequence[Finding] = ()
    typed_names: Sequence[Any] = ()
    index_columns: Sequence[int] = ()
    #: The types of a pandas frame's columns, which are slow to ask for.
    pandas_dtypes: list[Any] | None = None


def _named_pandas(frame: "pd.DataFrame") -> _NamedFrame:
    # Inferring types copies the whole frame, and is of no use where the only objects are text.
    dtypes = frame.dtypes.tolist()
    object_columns = [column for column, dtype in enumerate(dtypes) if dtype == _OBJECT]
    objects_are_text = all(_begins_with_text(frame.iloc[:, column]) for column in object_columns)
    copy: Any = frame.copy(deep=False) if objects_are_text else frame.infer_objects()
    user_names = copy.columns.tolist()
    names, notes = distinct([str(name) for name in user_names])
    if set(map(type, user_names)) != {str} or notes or not _is_plain_index(copy.columns):
        copy.columns = names
    keeps_types = not notes and not all(isinstance(name, str) for name in user_names)
    return _NamedFrame(
        copy,
        row_names=copy.index,
        notes=notes,
        typed_names=user_names if keeps_types else (),
        pandas_dtypes=dtypes if objects_are_text else None,
    )


def _is_plain_index(index: "pd.Index[Any]") -> bool:
    return type(index).__name__ == "Index" and index.name is None


def _named_arrow(data: Any) -> _NamedFrame:
    from pcakit._sources.list_columns import pandas_index

    table = sys.modules["pyarrow"].table(data)  # which takes a record batch too
    index_columns, counter = pandas_index(table.schema)
    names, notes = distinct(table.column_names)
    index = None
    if counter is not None:
        title, values = counter
        # pandas stores a RangeIndex as a title and a range. A nameless one from 0 says nothing.
        is_default = title == "row" and values == range(len(table))
        if len(values) == len(table) and not is_default:
            import pandas as pd

            index = pd.RangeIndex.from_range(values, title)
    return _NamedFrame(table.rename_columns(names), row_names=index, notes=notes, index_columns=index_columns)


class FrameTable(MemoryTable):
    """A data frame in memory. Make one with `wrap`."""

    labelled = True
    slices_labels = True
    origin = Origin(holder=FRAME)
    names: Sequence[str]
    #: The columns' names as pandas had them, if any is not text.
    _typed_names: Sequence[Any] = ()
    #: Narwhals' type of each column that is a label.
    _label_types: dict[int, Any]
    #: The columns in which Arrow holds a pandas index.
    _index_columns: Sequence[int] = ()

    def __init__(self, named: _NamedFrame) -> None:
        self._native = named.native
        self.index = named.row_names
        self.pandas_frame = named.native if nw.dependencies.is_pandas_dataframe(named.native) else None
        self._pandas_dtypes = named.pandas_dtypes
        if self.pandas_frame is None:
            self.names = self.frame.columns
            self.n_rows, self.n_columns = self.frame.shape
        else:
            self.names = self.pandas_frame.columns.tolist()
            self.n_rows, self.n_columns = self.pandas_frame.shape
            self._pandas_dtypes = self._pandas_dtypes or self.pandas_frame.dtypes.tolist()
        #: Whether it is a pandas frame whose columns all have NumPy's types for real numbers.
        self._has_numpy_numbers = self._pandas_dtypes is not None and all(
            map(_is_numpy_number, set(self._pandas_dtypes))
        )
        self._float_types = self._find_float_types()

    @cached_property
    def frame(self) -> nw.DataFrame[Any]:
        """The frame through Narwhals, which a pandas frame of numbers can do without."""
        frame: nw.DataFrame[Any] = nw.from_native(self._native, eager_only=True)
        return frame

    @classmethod
    def wrap(cls, data: Any) -> Self:
        """A table of a pandas, Polars or Arrow frame. Any column of lists is a label."""
        if nw.dependencies.is_pandas_dataframe(data):
            named = _named_pandas(data)
        elif type(data).__module__ == "pyarrow.lib":
            named = _named_arrow(data)
        else:
            named = _NamedFrame(data)
        try:
            table = cls(named)
        except TypeError:
            raise InputError(
                f"A {type(named.native).__name__} is not a frame in memory. "
                "Collect it into a pandas, Polars or Arrow table."
            ) from None
        table.notes = list(named.notes)
        table._typed_names = named.typed_names
        table._find_index(named.index_columns)
        table._inspect_labels()
        return table

    def _find_index(self, declared: Sequence[int]) -> None:
        """Takes the declared columns as a stored pandas index, or else those named as one. The first names the rows."""
        self._index_columns = declared
        if not declared:
            self._index_columns = [column for column, name in enumerate(self.names) if is_index_name(name)]
        self.id_column = self._index_columns[0] if self._index_columns else None
        self.is_plain = self._has_numpy_numbers and not self._index_columns

    def _inspect_labels(self) -> None:
        """Records the labels' types, and which of them are text that looks like numbers."""
        labels = [column for column, float_type in enumerate(self._float_types) if float_type is None]
        self._label_types = {column: self._series(column).dtype for column in labels}
        numbers_as_text = []
        for column, dtype in self._label_types.items():
            if dtype in (nw.String, nw.Object) and column != self.id_column:
                first_values = self._series(column).head(_N_TRIED).drop_nulls().to_list()
                if mostly_numbers(first_values):
                    numbers_as_text.append(column)
        self.numbers_as_text = numbers_as_text

    def _series(self, column: int) -> nw.Series[Any]:
        series: nw.Series[Any] = self.frame[self.names[column]]
        return series

    def _find_float_types(self) -> list[np.dtype[Any] | None]:
        """The float type that holds each column, or None for a label."""
        if self._pandas_dtypes is not None:
            if self._has_numpy_numbers:
                return list(map(_as_float, self._pandas_dtypes))
            # Narwhals' schema is slow for a wide frame, so NumPy's types are used where they tell all.
            numpy_types = [getattr(dtype, "subtype", dtype) for dtype in self._pandas_dtypes]  # of sparse columns too
            if all(isinstance(dtype, np.dtype) and dtype.kind in "biufO" for dtype in numpy_types):
                return [self._float_type_by_numpy(column, dtype) for column, dtype in enumerate(numpy_types)]
        return [self._float_type_by_narwhals(column, dtype) for column, dtype in enumerate(self.frame.schema.values())]

    def _float_type_by_numpy(self, column: int, dtype: np.dtype[Any]) -> np.dtype[Any] | None:
        is_label = dtype.kind == "O" and not self._holds_numbers(column, dtype=None)
        return None if is_label else _as_float(dtype)

    def _float_type_by_narwhals(self, column: int, dtype: Any) -> np.dtype[Any] | None:
        return np.dtype(_SMALL_FLOATS.get(str(dtype), float)) if self._holds_numbers(column, dtype) else None

    def _holds_numbers(self, column: int, dtype: Any) -> bool:
        """Whether a column holds numbers. `dtype` is Narwhals' type for it, which a pandas column can do without."""
        if self.pandas_frame is None or self._pandas_dtypes is None:
            return bool(dtype.is_numeric() or dtype == nw.Boolean)
        pandas_dtype = self._pandas_dtypes[column]
        if pandas_dtype != np.dtype(object):
            return bool(pandas_dtype.kind in "biufc" or (dtype is not None and dtype.is_numeric()))
        import pandas as pd

        objects = self.pandas_frame.iloc[:, column]
        return not _begins_with_text(objects) and pd.api.types.infer_dtype(objects.dropna()) in _INFERRED_NUMBERS

    def possible_vector_columns(self) -> list[int]:
        """The labels whose type allows a vector in each row."""
        vector_types = (nw.List, nw.Array, nw.Object, nw.Unknown)
        return [column for column, dtype in self._label_types.items() if dtype in vector_types]

    def traits(self, columns: Positions) -> Traits:
        if not self._typed_names:
            return {}
        return {"typed_names": [as_stored(self._typed_names[column]) for column in columns.tolist()]}

    def numeric(self) -> Positions:
        if self.is_plain:
            return np.arange(self.n_columns)
        is_variable = [
            float_type is not None and column not in self._index_columns
            for column, float_type in enumerate(self._float_types)
        ]
        return np.flatnonzero(is_variable)

    def check_numeric(self, columns: Positions) -> None:
        if self._has_numpy_numbers:
            return
        for column in columns:
            name = self.names[column]
            if self._pandas_dtypes is not None and self._pandas_dtypes[column].kind == "c":
                raise InputError(f"Column {name!r} holds complex numbers. Take its absolute value, or exclude it.")
            if self._float_types[column] is None:
                series = self.frame[name]
                examples = [value for value in series.head(_N_TRIED).drop_nulls() if not _is_number(value)]
                such_as = f", such as {examples[0]!r}" if examples else ""
                raise InputError(
                    f"Column {name!r} holds {series.dtype} values{such_as}, not numbers. Convert it, or leave it out."
                )

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        least = np.float16  # the type of no columns at all
        return np.result_type(least, *{self._float_types[column] for column in np.asarray(columns).tolist()})

    def subtable(self, columns: Positions, n_rows: int | None) -> "FrameTable":
        """A table of these columns of the first `n_rows` rows. They must include any column of row names."""
        native = self.frame[:n_rows, [self.names[column] for column in columns]].to_native()
        if self._typed_names:
            native = native.set_axis([self._typed_names[column] for column in columns], axis=1)
        table = FrameTable.wrap(native)
        table.id_column = None if self.id_column is None else columns.tolist().index(self.id_column)
        return table

    def head(self, columns: Positions, labels: Positions, n_rows: int) -> Head:
        """Reads the first rows with the labels as Narwhals' series, so that a pandas frame need not import Polars."""
        rows = slice(0, min(n_rows, self.n_rows))
        is_whole = n_rows >= self.n_rows
        self.check_numeric(columns)
        if len(columns):
            numbers = self.to_numpy(slice(None) if is_whole else rows, columns, np.dtype(float))
        else:
            numbers = np.zeros((rows.stop, 0))
        row_names = None if self.index is None else self.index[rows]
        if self.id_column is not None:
            row_names = self._series(self.id_column)[rows]
        series = [self._series(column)[rows] for column in labels]
        return Head(numbers=numbers, row_names=row_names, labels=series, is_whole=is_whole)

    def label(self, column: int, rows: slice) -> "pl.Series":
        from pcakit._sources.date_text import needs_text  # late, since it imports Polars

        series = self._series(column)[rows]
        native = series.to_native()
        if self.pandas_frame is not None and (_is_mixed(native) or needs_text(native.dtype)):
            try:
                text = native.astype("string")
            except UnicodeDecodeError:  # bytes, such as an image's
                text = native.map(repr, na_action="ignore").astype("string")
            series = nw.from_native(text, series_only=True)
        name = "row" if is_index_name(series.name) else series.name
        return series.to_polars().alias(name)

    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        dtype = self.dtype(columns)
        if self.n_rows * len(columns) <= tuning.WHOLE_FRAME_CELLS:
            numbers = self.numbers_at_hand(columns)
            if numbers is None:
                return ArraySource(self.to_numpy(slice(None), columns, dtype), columns=None, weights=weights)
            return ArraySource(numbers.astype(dtype, copy=False), columns=None, weights=weights)
        if self._is_one_array():
            return ArrayTable(self.frame.to_native().to_numpy()).select(columns, weights)
        return FrameSource(table=self, columns=columns, dtype=dtype, weights=weights)

    @property
    def _is_as_given(self) -> bool:
        """Whether it is a plain frame of the user's, in which no reader has found anything more."""
        return self.is_plain and self.origin is FrameTable.origin and self.id_column is None

    def snapshot(self) -> "FrameTable":
        is_copied = self.n_rows * self.n_columns <= tuning.WHOLE_FRAME_CELLS  # by `select`
        return copy_with(self, is_snapshot=True) if is_copied and self._is_as_given else self

    def as_plain_array(self) -> Array | None:
        if self.pandas_frame is None or not self._is_as_given:
            return None
        return np.asarray(self.pandas_frame.to_numpy(dtype=self.dtype(self.numeric())))

    def _is_one_array(self) -> bool:
        """Whether pandas holds every column in a single array, which its `to_numpy` then returns uncopied."""
        if self.pandas_frame is None or len(self.numeric()) < self.n_columns:
            return False
        first_row = self.pandas_frame.iloc[:1]
        return bool(np.may_share_memory(first_row.to_numpy(), first_row.iloc[:, 0].to_numpy()))

    def to_numpy(self, rows: slice, columns: Positions, dtype: np.dtype[Any]) -> Array:
        """A copy of these cells, with NaN for nulls."""
        if self.pandas_frame is not None:
            cells = self.pandas_frame if rows == slice(None) else self.pandas_frame.iloc[rows]
            takes_all_columns = np.array_equal(columns, np.arange(self.n_columns))
            if self._has_numpy_numbers and takes_all_columns:  # `take` is slow to set up
                return np.array(cells.to_numpy(dtype=dtype), order="F")
            cells = cells.take(columns, axis=1)
            return np.asarray(cells.to_numpy(dtype=dtype, na_value=np.nan))
        if not len(columns):  # an Arrow table without columns has no rows
            return np.empty((len(range(self.n_rows)[rows]), 0), dtype)
        picked_rows = np.arange(*rows.indices(self.n_rows)) if rows.step else rows  # Arrow's slices have no step
        frame = _cast_to_floats(self.frame[picked_rows, [self.names[column] for column in columns]], dtype)
        numbers = np.empty(frame.shape, dtype, order="F")
        for position, series in enumerate(frame.iter_columns()):
            numbers[:, position] = series.to_numpy()
        return numbers


def _cast_to_floats(frame: nw.DataFrame[Any], dtype: np.dtype[Any]) -> nw.DataFrame[Any]:
    """Casts the columns of a Polars or Arrow frame to float64 or float32, as `dtype` needs.

    Arrow's integers stay as they are, since Arrow refuses to round a long one, and NumPy will.
    """
    target = nw.Float64 if dtype == np.float64 else nw.Float32
    is_arrow = frame.implementation.is_pyarrow()
    names = []
    for name, stored_type in frame.schema.items():
        if stored_type != target and not (is_arrow and stored_type.is_integer()):
            names.append(name)
    if not names:
        return frame
    if frame.implementation.is_polars():
        check_polars_can("A Polars frame cannot be converted")
    return frame.with_columns(frame[name].cast(target) for name in names)


def _is_numpy_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf"


def _as_float(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The type itself if it is float16 or float32, and otherwise float64."""
    return dtype if dtype.kind == "f" and dtype.itemsize < 8 else _FLOAT64


def _begins_with_text(column: "pd.Series[Any]") -> bool:
    """Whether there is any text among a pandas column's first values."""
    return any(isinstance(value, str) for value in column.iloc[:_N_TRIED])


def _is_mixed(column: Any) -> bool:
    """Whether a pandas column may hold values of several types, which only text can hold together."""
    if column.dtype == object:
        return True
    categories = getattr(column.dtype, "categories", None)
    return categories is not None and bool(categories.inferred_type.startswith("mixed"))


class FrameSource(SliceableSource):
    """Some columns of a large frame, which its table's `to_numpy` copies out a block at a time."""

    load_cost = 2e-9  # seconds for each cell
    #: A block of rows costs a call for each column, so only a frame this narrow is read that way by choice.
    _MAX_COLUMNS_BY_ROWS = 200

    def __init__(self, table: Any, columns: Positions, dtype: np.dtype[Any], weights: Floats | None) -> None:
        self._table = table
        self._columns = columns
        self.dtype = dtype
        self.weights = weights
        self.n_rows = table.n_rows
        self.n_columns = len(columns)
        self.axes = (ROWS, COLUMNS) if self.n_columns <= self._MAX_COLUMNS_BY_ROWS else (COLUMNS,)

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        return super().cuts(axis, max(cells, tuning.FRAME_BLOCK_CELLS))

    def load(self, axis: Axis, lines: slice) -> DenseBlock:
        dtype = np.promote_types(self.dtype, np.float32)
        if axis == ROWS:
            values = self._table.to_numpy(lines, self._columns, dtype)
        else:
            values = self._table.to_numpy(slice(None), self._columns[lines], dtype).T
        return DenseBlock(values=values, axis=axis, start=lines.start, weights=self.weights_of(axis, lines))
