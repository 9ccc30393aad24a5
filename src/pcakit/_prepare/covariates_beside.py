"""Covariates and batches whose values were given beside the data, as an array, a frame or the like."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pcakit._base import InputError, counted, option_name
from pcakit._prepare.covariates import Covariate, read_columns
from pcakit._sources import NO_COLUMNS, ColumnFinder, MemoryTable, Table, as_table, is_lazy, is_xarray
from pcakit._sources.row_values import each_run


def read_beside(option: str, values: Any, data: Table) -> list[Covariate]:
    """The covariates in the values that an option gives beside the data.

    Each keeps its name, by which new data may hold it, unless the data have other values under that name.
    """
    beside = beside_table(option, values, data)
    in_data = ColumnFinder(data).positions
    as_read = read_columns(beside, dict.fromkeys(range(beside.n_columns), False))
    covariates = []
    for position, covariate in enumerate(as_read):
        keeps_name = not is_unnamed(beside)
        if keeps_name and covariate.name in in_data:
            keeps_name = _is_in_column(covariate, data, in_data[covariate.name])
        name = covariate.name if keeps_name else f"{option}[{position}]"
        covariates.append(covariate._replace(name=name, is_column=False))
    return covariates


def is_unnamed(table: Table) -> bool:
    """Whether the columns have no names, or only those that stand in for none."""
    if table.names is None:
        return True
    numbers = [str(column) for column in range(table.n_columns)]
    return list(table.names) in ([""], numbers)


def _is_in_column(covariate: Covariate, data: Table, column: int) -> bool:
    """Whether this column of the data has the covariate's very levels and values."""
    try:
        (stored,) = read_columns(data, {column: covariate.levels is not None})
        if stored.levels != covariate.levels or len(stored.values) != len(covariate.values):
            return False
        return all(map(np.array_equal, each_run(stored.values), each_run(covariate.values)))
    except InputError:
        return False


def beside_table(option: str, values: Any, data: Table) -> Table:
    """A table of the values that were given beside the data, checked against the data's rows."""
    if is_lazy(values):
        values = values.compute()
    if is_xarray(values) and hasattr(values, "ndim") and 1 <= values.ndim <= 2 and values.dims[0] in values.coords:
        values = values.to_pandas()  # whose index is then checked against the rows' names
    if data.n_rows == 1:
        values = _for_one_row(values)
    holders = values.values() if isinstance(values, Mapping) else [values]
    has_index = any(hasattr(holder, "iloc") for holder in holders)
    matrix = _in_two_dimensions(option, values)
    beside = as_table(matrix)

    names_by_part = []
    n_rows = 0
    for part in data.parts(NO_COLUMNS):
        names_by_part.append(part.row_names)
        n_rows += part.source.n_rows
    if isinstance(data, MemoryTable):
        n_rows = data.n_rows
    if beside.n_rows != n_rows:
        raise InputError(
            option_name(option), f" has {counted(beside.n_rows, 'row')}, and the data have {n_rows:,}. They must agree."
        )
    if has_index and not _is_aligned(matrix.index, names_by_part, n_rows):
        raise InputError(
            f"The index of {option} differs from the data's. Align them, or pass an array to go by position."
        )
    return beside


def _for_one_row(values: Any) -> Any:
    """Values for data of a single row, with a sequence of one in place of each single value."""
    if np.size(values) > 1 and np.ndim(values) < 2:  # a vector holds that row's several covariates
        values = dict(values) if hasattr(values, "iloc") else dict(enumerate(values))
    if np.ndim(values) != 0:
        return values
    if isinstance(values, Mapping):
        return {name: np.ravel(value) for name, value in values.items()}
    return [values]


def _in_two_dimensions(option: str, values: Any) -> Any:
    """The values as an array of numbers or as a frame, with a column for each covariate."""
    is_array = isinstance(values, np.ndarray)
    if is_array and values.dtype.kind in "biuf":
        return values[:, None] if values.ndim == 1 else values
    if not is_array and len(getattr(values, "shape", ())) == 2:
        return values
    import pandas as pd

    try:
        return values.to_frame() if hasattr(values, "to_frame") else pd.DataFrame(values)
    except ValueError as error:
        raise InputError(option_name(option), f" must hold a value for each row, or a row of them. ({error})") from None


def _is_aligned(index: Any, names_by_part: list[Any], n_rows: int) -> bool:
    """Whether a pandas index agrees with the names of the data's rows, if those have any."""
    first_names = names_by_part[0]
    if first_names is None:
        return True
    if hasattr(first_names, "take"):  # the data have an index too
        if index.equals(first_names):
            return True
    elif list(index) == list(range(n_rows)):  # a default index names nothing
        return True
    return list(map(str, index)) == [str(name) for names in names_by_part for name in names]
