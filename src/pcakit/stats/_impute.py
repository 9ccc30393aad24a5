"""A table with its missing values filled as the model fills them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pcakit._base import check_fits_in_memory
from pcakit._formats.writers.output import Rows
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Projection, Result, as_rows, gathered, plain_result_of
from pcakit._prepare import adjust
from pcakit._sources import Table, is_lazy
from pcakit._wrappers.indicators import uncoded


@naming_absent_libraries
def impute(model: Model, data: Any) -> Any:
    """Fill the missing values of `data` by the model. Observed cells and categories stay as they are.

    By default a missing value is estimated from the rest of its row, and a row with no value stays blank. The same
    holds for a model that was fitted with `missing="iterative"` (Josse and Husson, Journal de la Société Française de
    Statistique 153, 2012) or `"pairwise"`. Any other model fills in the column's mean.

    Returns
    -------
    DataFrame
        The model's variables in the data's own units, with the labels beside them. A pandas frame keeps all its
        columns, in their order. Data with a shape come back in that shape.
    """
    result = plain_result_of(model)
    if is_lazy(data):
        data = data.compute()  # the answer is the whole table anyway
    table, _ = as_rows(data, result.layout)
    check_fits_in_memory(24 * table.n_rows * len(result.layout.positions), "The filled table")
    if not result.steps.estimates_gaps:
        result = replace(result, steps=adjust.with_missing(result.steps, "mean"))

    if result.layout.shape is not None or table.origin.whole is not None:
        table = result.layout.adapted(table)
    runs = _filled_runs(result, table)
    if table.shape_of_rows() is not None:
        return _in_shape(result, table, runs)
    n_numeric = len(result.mean) - result.steps.n_indicators
    with_indicators = gathered(runs, result.feature_names, as_frame=True, is_row=False)
    filled: pd.DataFrame = with_indicators.iloc[:, :n_numeric].copy()

    adapted = result.layout.adapted(table)
    if isinstance(data, pd.DataFrame) and uncoded(adapted).names == table.names:  # so neither pivoted nor turned
        return _with_filled_columns(data, filled, result, adapted)
    for position, label in enumerate(runs[0].labels):
        filled[label.name] = [value for run in runs for value in run.labels[position].to_list()]
    return filled


def _in_shape(result: Result, table: Table, runs: list[Rows]) -> Any:
    """The data in their own shape, with the filled variables in their cells. Any other cell stays as it is."""
    from pcakit._shapes.results import shaped

    shape = table.origin.shape
    cells = np.concatenate([part.to_array() for part in table.parts(np.arange(shape.n_cells))])
    variables = result.layout.find_in(table)[result.steps.keep_or_all]
    cells[:, variables] = np.concatenate([run.numbers for run in runs])
    return shaped(shape, cells)


def _filled_runs(result: Result, table: Table) -> list[Rows]:
    """The table's rows with their labels, and with the model's variables in the data's own units and filled in."""
    projection = Projection(result, table, as_fitted=True, imputes=True)
    keep = result.layout.keep
    runs = []
    for part in projection.parts(labels=True):
        raw = part.to_array().astype(float)
        steps = projection.steps_for(part)
        prepared = projection.each_row(part, lambda z: z)
        estimates = steps.undo(prepared, raw)
        values = raw if keep is None else raw[:, keep]
        runs.append(Rows(np.where(np.isnan(values), estimates, values), part.row_names, part.labels))
    return runs


def _with_filled_columns(frame: pd.DataFrame, filled: pd.DataFrame, result: Result, table: Table) -> pd.DataFrame:
    """A copy of the user's frame, in which each variable that had gaps or was recoded is replaced by its filled one."""
    copy = frame.copy()
    columns = result.layout.find_in(table)[result.steps.keep_or_all]
    is_recoded = table.origin.request is not None
    for variable, column in enumerate(columns[: filled.shape[1]]):
        if is_recoded or copy.iloc[:, column].isna().any():
            copy.isetitem(column, filled.iloc[:, variable].to_numpy())
    return copy
