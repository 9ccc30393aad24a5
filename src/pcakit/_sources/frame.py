"""pandas, Polars and Arrow frames, through Narwhals. Numeric columns are variables and the rest are labels."""

import math
import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import narwhals as nw
import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Axis, Floats, InputError, Positions, tuning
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

#: Values of a text column that are tried as numbers.
_TRIED = 200


def _is_number(text: object) -> bool:
    try:
        return not hasattr(text, "__array__") and math.isfinite(float(text))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False


def mostly_numbers(values: Sequence[object]) -> bool:
    return 2 * sum(map(_is_number, values)) > len(values)


class FrameTable(MemoryTable):
    labelled = slices_labels = True
    origin = Origin(holder=FRAME)
    #: The columns' own names in pandas, if any is not text.
    _typed_names: Sequence[Any] = ()
    names: Sequence[str]
    _kinds: dict[int, Any]  # of the labels
    _of_index: Sequence[int] = ()  # the columns in which Arrow holds a pandas index

    def __init__(self, frame: nw.DataFrame[Any], index: "pd.Index[Any] | None" = None) -> None:
        self.frame, self.index = frame, index
        self.names = frame.columns
        self.n_rows, self.n_columns = frame.shape
        self._pandas = frame.to_native() if frame.implementation.is_pandas() else None
        self._pandas_dtypes = None if self._pandas is None else list(self._pandas.dtypes)
        self._dtypes = self._numpy_dtypes()

    @classmethod
    def wrap(cls, data: Any) -> Self:
        """With any lists as labels."""
        index, of_index, typed_names = None, None, list[Any]()
        notes: list[Finding] = []
        if nw.dependencies.is_pandas_dataframe(data):
            # Shallow copies: the user's frame keeps its names and types.
            # Inferring types copies the whole frame, and is of no use where the only objects are text.
            objects = [at for at, dtype in enumerate(data.dtypes) if dtype == np.dtype(object)]
            is_typed = all(_begins_with_text(data.iloc[:, at]) for at in objects)
            data = data.copy(deep=False) if is_typed else data.infer_objects()
            given = data.columns.tolist()
            data.columns, notes = distinct([str(name) for name in given])
            typed_names = [] if notes or all(isinstance(name, str) for name in given) else given
            index = data.index
        elif type(data).__module__ == "pyarrow.lib":
            from pcakit._sources.list_columns import pandas_index

            data = sys.modules["pyarrow"].table(data)  # a record batch too
            (of_index, counter), (names, notes) = pandas_index(data.schema), distinct(data.column_names)
            if counter and len(counter[1]) == len(data) and counter != ("row", range(len(data))):
                import pandas as pd

                index = pd.RangeIndex.from_range(counter[1], counter[0])
            data = data.rename_columns(names)
        try:
            table = cls(nw.from_native(data, eager_only=True), index)
        except TypeError:
            raise InputError(
                f"A {type(data).__name__} is not a frame in memory. Collect it into a pandas, Polars or Arrow table."
            ) from None
        table._typed_names = typed_names
        table._of_index = of_index or [at for at, name in enumerate(table.names) if is_index_name(name)]
        table.id_column = next(iter(table._of_index), None)
        table._kinds = {at: table.frame[table.names[at]].dtype for at, own in enumerate(table._dtypes) if own is None}
        text = (at for at, kind in table._kinds.items() if kind in (nw.String, nw.Object) and at != table.id_column)
        table.notes, table.numbers_as_text = notes, [at for at in text if mostly_numbers(table._first(at))]
        return table

    def traits(self, columns: Positions) -> Traits:
        return (
            {"typed_names": [as_stored(self._typed_names[at]) for at in columns.tolist()]} if self._typed_names else {}
        )

    def part(self, columns: Positions, n_rows: int | None) -> "FrameTable":
        """These columns of its first rows. Any column of row names is among them."""
        native = self.frame[:n_rows, [self.names[at] for at in columns]].to_native()
        if self._typed_names:
            native = native.set_axis([self._typed_names[at] for at in columns], axis=1)
        table = FrameTable.wrap(native)
        table.id_column = None if self.id_column is None else columns.tolist().index(self.id_column)
        return table

    def head(self, columns: Positions, labels: Positions, n_rows: int) -> Head:
        """Without Polars, which a pandas frame would wait for."""
        rows = slice(0, min(n_rows, self.n_rows))
        self.check_numeric(columns)
        numbers = np.zeros((rows.stop, 0))
        if len(columns):
            numbers = self.to_numpy(rows if n_rows < self.n_rows else slice(None), columns, np.dtype(float))
        names = None if self.index is None else self.index[rows]
        if self.id_column is not None:
            names = self.frame[self.names[self.id_column]][rows]
        return Head(numbers, names, [self.frame[self.names[at]][rows] for at in labels], n_rows >= self.n_rows)

    def _first(self, column: int) -> list[Any]:
        return list(self.frame[self.names[column]].head(_TRIED).drop_nulls().to_list())

    def maybe_vectors(self) -> list[int]:
        return [at for at, kind in self._kinds.items() if kind in (nw.List, nw.Array, nw.Object, nw.Unknown)]

    def _numpy_dtypes(self) -> list[np.dtype[Any] | None]:
        """The float type that holds each column, or None for a label."""
        if self._pandas_dtypes is not None:
            dtypes = [getattr(dtype, "subtype", dtype) for dtype in self._pandas_dtypes]  # sparse columns
            if all(isinstance(dtype, np.dtype) and dtype.kind in "biufO" for dtype in dtypes):
                return [
                    None if dtype.kind == "O" and not self._holds_numbers(position, None) else _as_float(dtype)
                    for position, dtype in enumerate(dtypes)
                ]
        narrow = {"Float16": np.float16, "Float32": np.float32}
        return [
            np.dtype(narrow.get(str(dtype), float)) if self._holds_numbers(position, dtype) else None
            for position, dtype in enumerate(self.frame.schema.values())
        ]

    def _holds_numbers(self, position: int, dtype: Any) -> bool:
        if self._pandas is None or self._pandas_dtypes is None:
            return bool(dtype.is_numeric() or dtype == nw.Boolean)
        if (native := self._pandas_dtypes[position]) != np.dtype(object):
            return bool(native.kind in "biufc" or (dtype is not None and dtype.is_numeric()))
        import pandas as pd

        column, numeric = (
            self._pandas.iloc[:, position],
            ("integer", "floating", "mixed-integer-float", "decimal", "boolean"),
        )
        return not _begins_with_text(column) and pd.api.types.infer_dtype(column.dropna()) in numeric

    def numeric(self) -> Positions:
        return np.flatnonzero([dtype is not None and at not in self._of_index for at, dtype in enumerate(self._dtypes)])

    def check_numeric(self, columns: Positions) -> None:
        native = self._pandas_dtypes
        for position in columns:
            name = self.names[position]
            if native is not None and native[position].kind == "c":
                raise InputError(f"Column {name!r} holds complex numbers. Take its absolute value, or exclude it.")
            if self._dtypes[position] is None:
                column = self.frame[name]
                examples = [value for value in column.head(_TRIED).drop_nulls() if not _is_number(value)]
                such_as = f", such as {examples[0]!r}" if examples else ""
                raise InputError(
                    f"Column {name!r} holds {column.dtype} values{such_as}, not numbers. Convert it, or leave it out."
                )

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return np.result_type(np.float16, *{self._dtypes[position] for position in columns})

    def label(self, column: int, rows: slice) -> "pl.Series":
        series: nw.Series[Any] = self.frame[self.names[column]][rows]
        if self._pandas is not None and _is_mixed(series.to_native()):
            series = nw.from_native(series.to_native().astype("string"), series_only=True)
        return series.to_polars().alias("row" if is_index_name(series.name) else series.name)

    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        dtype = self.dtype(columns)
        if self.n_rows * len(columns) <= tuning.WHOLE_FRAME_CELLS:
            if (numbers := self.numbers_at_hand(columns)) is not None:
                return ArraySource(numbers.astype(dtype, copy=False), None, weights)
            return ArraySource(self.to_numpy(slice(None), columns, dtype), None, weights)
        if self._is_one_array():
            return ArrayTable(self.frame.to_native().to_numpy()).select(columns, weights)
        return FrameSource(self, columns, dtype, weights)

    def _is_one_array(self) -> bool:
        """Whether pandas holds every column in a single array, which `to_numpy` then returns uncopied."""
        if self._pandas is None or len(self.numeric()) < self.n_columns:
            return False
        head = self._pandas.iloc[:1]
        return bool(np.may_share_memory(head.to_numpy(), head.iloc[:, 0].to_numpy()))

    def to_numpy(self, rows: slice, columns: Positions, dtype: np.dtype[Any]) -> Array:
        """A copy of these cells, with NaN for nulls."""
        if self._pandas is not None:
            part = self._pandas if rows == slice(None) else self._pandas.iloc[rows]
            part = part.take(columns, axis=1)
            return np.asarray(part.to_numpy(dtype=dtype, na_value=np.nan))
        if not len(columns):  # an Arrow table without columns has no rows
            return np.empty((len(range(self.n_rows)[rows]), 0), dtype)
        picked = np.arange(*rows.indices(self.n_rows)) if rows.step else rows  # Arrow's slices have no step
        frame = self.frame[picked, [self.names[position] for position in columns]]
        target = nw.Float64 if dtype == np.float64 else nw.Float32
        is_arrow = frame.implementation.is_pyarrow()  # which refuses to round a long integer, as NumPy will
        if cast := [
            name for name, kind in frame.schema.items() if kind != target and not (is_arrow and kind.is_integer())
        ]:
            if frame.implementation.is_polars():
                check_polars_can("A Polars frame cannot be converted")
            frame = frame.with_columns(frame[name].cast(target) for name in cast)
        table = np.empty(frame.shape, dtype, order="F")
        for position, column in enumerate(frame.iter_columns()):
            table[:, position] = column.to_numpy()
        return table


def _as_float(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return dtype if dtype.kind == "f" and dtype.itemsize < 8 else np.dtype(float)


def _begins_with_text(column: "pd.Series[Any]") -> bool:
    """Whether there is any among its first values."""
    return any(isinstance(value, str) for value in column.iloc[:_TRIED])


def _is_mixed(column: Any) -> bool:
    """Whether a pandas column may hold values of several types, which only text can hold together."""
    categories = getattr(column.dtype, "categories", None)
    return bool(column.dtype == object or (categories is not None and categories.inferred_type.startswith("mixed")))


class FrameSource(SliceableSource):
    load_cost = 2e-9

    def __init__(self, table: Any, columns: Positions, dtype: np.dtype[Any], weights: Floats | None) -> None:
        self._table, self._columns, self.dtype, self.weights = table, columns, dtype, weights
        self.n_rows, self.n_columns = table.n_rows, len(columns)
        # A block of rows costs a call for each column, so only a narrow frame is read that way by choice.
        self.axes = (ROWS, COLUMNS) if self.n_columns <= 200 else (COLUMNS,)

    def cuts(self, axis: Axis, cells: int) -> list[int]:
        return super().cuts(axis, max(cells, tuning.FRAME_BLOCK_CELLS))

    def load(self, axis: Axis, lines: slice) -> DenseBlock:
        dtype = np.promote_types(self.dtype, np.float32)
        if axis == ROWS:
            values = self._table.to_numpy(lines, self._columns, dtype)
        else:
            values = self._table.to_numpy(slice(None), self._columns[lines], dtype).T
        return DenseBlock(values, axis, lines.start, self.weights_of(axis, lines))
