"""Rows on their way into a model, and results on their way out in a container like theirs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pcakit._base import InputError, Positions
from pcakit._base.devices import is_device_array
from pcakit._formats import names_files, open_table
from pcakit._formats.writers.output import Rows
from pcakit._sources import Table, counts_as_float32, is_batch, is_lazy, real_array


def component_names(count: int) -> list[str]:
    return [f"PC{number}" for number in range(1, count + 1)]


def _from_dicts(data: Any) -> tuple[Table, bool]:
    """A dict is one row, unless it holds several columns, or one of vectors."""
    import pandas as pd

    is_row = isinstance(data, Mapping) and sorted(map(np.ndim, data.values()))[:2] in ([0], [1], [0, 0], [0, 1])
    try:
        frame = pd.DataFrame([dict(data)] if is_row else dict(data) if isinstance(data, Mapping) else list(data))
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(f"These dicts do not make a table ({error}). Give a dict for each row.") from None
    return open_table(frame.astype(dict.fromkeys(frame.columns[frame.isna().all()], float))), is_row


def as_rows(data: Any) -> tuple[Table, bool]:
    """The data as a table, and whether they were a single 1-D row."""
    if isinstance(data, Mapping) or (isinstance(data, list | tuple) and data and isinstance(data[0], Mapping)):
        return _from_dicts(data)
    if (
        isinstance(data, list | tuple)
        and data
        and not names_files(data)
        and not is_batch(data[0])
        and np.ndim(data[0]) == 0
    ):
        data = real_array(data)
    if is_lazy(data):
        return open_table(data), False
    if hasattr(data, "to_frame") and hasattr(data, "index"):  # a row of a pandas frame, with its names
        return open_table(data.to_frame().T), True
    if len(getattr(data, "shape", ())) == 1:
        if is_device_array(data):
            return open_table(data[None, :]), True
        return open_table(data.reshape(1, -1) if hasattr(data, "nnz") else np.asanyarray(data)[None]), True
    return open_table(data), False


def index_of(runs: Sequence[Rows]) -> Any:
    """The rows' names for pandas, if they have any."""
    import pandas as pd

    index = runs[0].row_names
    if index is None or isinstance(index, pd.Index):
        return index
    return pd.Index([name for run in runs for name in run.row_names.to_list()], name=index.name)


def gathered(runs: Iterable[Rows], names: Sequence[str], as_frame: bool, is_row: bool) -> Any:
    runs = list(runs)
    numbers = runs[0].numbers if len(runs) == 1 else np.concatenate([run.numbers for run in runs])
    if is_row or not as_frame:
        return numbers[0] if is_row else numbers
    import pandas as pd

    return pd.DataFrame(numbers, index_of(runs), names if isinstance(names, pd.Index) else list(names), copy=False)


def check_vector_column(name: Any) -> bool:
    """Whether there is one."""
    if name is not None and not (isinstance(name, str) and name):
        raise InputError(f"vector_column must be a name for the column, not {name!r}.")
    return name is not None


def as_vectors(scores: Any, name: str) -> Any:
    """A frame with one column, which holds each row as an array."""
    import pandas as pd

    if is_lazy(scores):
        frame = scores if hasattr(scores, "columns") else scores.to_dask_dataframe()
        return frame.map_partitions(as_vectors, name, meta=as_vectors(frame._meta, name))
    index = scores.index if isinstance(scores, pd.DataFrame) else None
    return pd.Series(list(np.atleast_2d(real_array(scores))), index, object, name).to_frame()


def lazily(
    table: Table, columns: Positions, function: Callable[[Any], Any], names: Sequence[str], by_name: bool = False
) -> Any:
    """With `by_name`, the function finds these columns by their names, and needs no others."""
    from pcakit._sources.dask import DaskTable, mapped_rows

    assert isinstance(table, DaskTable)
    table.check_numeric(columns)
    dtype = np.float32 if counts_as_float32(table.dtype(columns)) else np.float64
    return mapped_rows(table, function, names, dtype, columns if by_name else None)
