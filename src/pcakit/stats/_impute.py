"""A table with its missing values filled as the model fills them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pcakit._base import check_fits_in_memory
from pcakit._formats.writers.output import Rows
from pcakit._model import Model, as_rows, gathered, plain_result_of
from pcakit._model.projection import Projection
from pcakit._prepare import adjust
from pcakit._sources import is_lazy
from pcakit._wrappers.indicators import uncoded


def impute(model: Model, data: Any) -> pd.DataFrame:
    """The model's variables in the data's own units, filled in, and the labels beside them.

    Observed cells are unchanged. By default, and with `missing="iterative"` (Josse and Husson, Journal de la Société
    Française de Statistique 153, 2012) or `"pairwise"`, a missing value is estimated from the rest of its row, and a
    row with no value stays blank. Any other model gives the column's mean.
    Categories stay as they are. A pandas frame keeps all its columns, in their order.
    """
    fitted = plain_result_of(model)
    data = data.compute() if is_lazy(data) else data  # the result is the whole table anyway
    table, layout = as_rows(data)[0], fitted.layout
    check_fits_in_memory(24 * table.n_rows * len(layout.positions), "The filled table")
    if not fitted.steps.estimates_gaps:
        fitted = replace(fitted, steps=adjust.with_missing(fitted.steps, "mean"))
    projection, runs = Projection(fitted, table, as_fitted=True, imputes=True), []
    for part in projection.parts(labels=True):
        read = part.to_array().astype(float)
        filled = projection.steps_for(part).undo(projection.each_row(part, lambda z: z), read)
        values = read if layout.keep is None else read[:, layout.keep]
        runs.append(Rows(np.where(np.isnan(values), filled, values), part.row_names, part.labels))
    n_numbers = len(fitted.mean) - fitted.steps.n_indicators
    result: pd.DataFrame = gathered(runs, fitted.feature_names, True, False).iloc[:, :n_numbers].copy()
    adapted = layout.adapted(table)
    if isinstance(data, pd.DataFrame) and uncoded(adapted).names == table.names:  # unless it was pivoted or turned
        whole, columns = data.copy(), layout.find_in(adapted)
        is_recoded = adapted.origin.request is not None
        for variable, column in enumerate(columns[fitted.steps.keep_or_all][:n_numbers]):
            if is_recoded or whole.iloc[:, column].isna().any():
                whole.isetitem(column, result.iloc[:, variable].to_numpy())
        return whole
    for at, label in enumerate(runs[0].labels):
        result[label.name] = [value for run in runs for value in run.labels[at].to_list()]
    return result
