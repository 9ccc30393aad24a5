"""Rows on their way into a model, and results on their way out in a container like theirs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pcakit._base import InputError, Positions
from pcakit._base.devices import is_device_array
from pcakit._formats import names_files, open_table
from pcakit._formats.writers.output import Rows
from pcakit._model.columns import Layout
from pcakit._sources import (
    Table,
    as_table,
    comes_in_batches,
    counts_as_float32,
    is_batch,
    is_lazy,
    is_xarray,
    real_array,
)


def component_names(count: int) -> list[str]:
    return [f"PC{number}" for number in range(1, count + 1)]


# On the way in


def as_rows(data: Any, layout: Layout | None = None) -> tuple[Table, bool]:
    """The data as a table, and whether they were a single 1-D row. Batches of any rank need their model's layout."""
    if layout is not None and layout.shape is not None and comes_in_batches(data) and not names_files(data):
        from pcakit._shapes.batches import flattened_like

        flat = flattened_like(data, layout.shape, layout.positions)
        if flat.shape is not None:
            return as_table(flat.batches), False
        data = flat.batches
    if is_xarray(data):
        return open_table(data), False
    if isinstance(data, Mapping):
        return _from_dicts(data)
    if isinstance(data, list | tuple) and data:
        if isinstance(data[0], Mapping):
            return _from_dicts(data)
        is_list_of_numbers = not names_files(data) and not is_batch(data[0]) and np.ndim(data[0]) == 0
        if is_list_of_numbers:
            data = real_array(data)

    if is_lazy(data):
        return open_table(data), False
    if hasattr(data, "to_frame") and hasattr(data, "index"):  # a row of a pandas frame, with its names
        return open_table(data.to_frame().T), True
    if len(getattr(data, "shape", ())) == 1:
        return open_table(_as_matrix(data)), True
    return open_table(data), False


def _as_matrix(row: Any) -> Any:
    """A 1-D array as a matrix of one row, in the same kind of storage."""
    if is_device_array(row):
        return row[None, :]
    if hasattr(row, "nnz"):  # sparse
        return row.reshape(1, -1)
    return np.asanyarray(row)[None]


def _from_dicts(data: Any) -> tuple[Table, bool]:
    """A dict, or a list of them, as a table; and whether it was a single row."""
    import pandas as pd

    is_row = isinstance(data, Mapping) and _is_one_row(data)
    try:
        if is_row:
            frame = pd.DataFrame([dict(data)])
        elif isinstance(data, Mapping):
            frame = pd.DataFrame(dict(data))
        else:
            frame = pd.DataFrame(list(data))
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"These dicts do not make a table ({error}). Give a dict for each row.") from None
    blank_columns = frame.columns[frame.isna().all()]
    return open_table(frame.astype(dict.fromkeys(blank_columns, float))), is_row


def _is_one_row(data: Mapping[Any, Any]) -> bool:
    """Whether a dict is one row. It is, unless it holds several columns, or one of vectors."""
    lowest_dimensions = sorted(map(np.ndim, data.values()))[:2]
    return lowest_dimensions in ([0], [1], [0, 0], [0, 1])


# On the way out


def index_of(runs: Sequence[Rows]) -> Any:
    """The rows' names for pandas, if they have any."""
    import pandas as pd

    first_names = runs[0].row_names
    if first_names is None or isinstance(first_names, pd.Index):
        return first_names
    return pd.Index([name for run in runs for name in run.row_names.to_list()], name=first_names.name)


def gathered(runs: Iterable[Rows], names: Sequence[str], as_frame: bool, is_row: bool) -> Any:
    """The runs' numbers in one piece: a 1-D array for a single row, else an array or a frame with these columns."""
    runs = list(runs)
    numbers = runs[0].numbers if len(runs) == 1 else np.concatenate([run.numbers for run in runs])
    if is_row:
        return numbers[0]
    if not as_frame:
        return numbers

    import pandas as pd

    columns = names if isinstance(names, pd.Index) else list(names)
    return pd.DataFrame(numbers, index_of(runs), columns, copy=False)


def check_vector_column(name: Any) -> None:
    """Refuses a `vector_column` that is neither None nor a name."""
    if name is not None and not (isinstance(name, str) and name):
        raise InputError(f"vector_column must be a name for the column, not {name!r}.")


def as_vectors(scores: Any, name: str) -> Any:
    """A frame with one column, which holds each row as an array."""
    import pandas as pd

    if is_lazy(scores):
        frame = scores if hasattr(scores, "columns") else scores.to_dask_dataframe()
        return frame.map_partitions(as_vectors, name, meta=as_vectors(frame._meta, name))
    index = scores.index if isinstance(scores, pd.DataFrame) else None
    vectors = list(np.atleast_2d(real_array(scores)))
    return pd.Series(vectors, index=index, dtype=object, name=name).to_frame()


def lazily(
    table: Table, columns: Positions, function: Callable[[Any], Any], names: Sequence[str], by_name: bool = False
) -> Any:
    """A Dask collection of what `function` gives for each partition of the table, with a column for each name.

    The function reads these `columns`. With `by_name` it finds them by their names, and needs no others.
    """
    from pcakit._sources.dask import DaskTable, mapped_rows

    assert isinstance(table, DaskTable)
    table.check_numeric(columns)
    dtype = np.float32 if counts_as_float32(table.dtype(columns)) else np.float64
    return mapped_rows(table, function, names, dtype, columns if by_name else None)
