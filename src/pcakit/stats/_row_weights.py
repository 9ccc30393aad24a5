"""The weights of the rows that a statistic sums over."""

from typing import Any

import numpy as np

from pcakit._base import Floats, InputError
from pcakit._model import Result
from pcakit._model.set_aside import rows_set_aside
from pcakit._sources import ColumnFinder, Table, check_weights
from pcakit._sources.base import check_one_for_each_row
from pcakit._sources.given_values import check_index_of_weights, vector


def row_weights(result: Result, data: Any, table: Table, weights: Any, n_rows: int) -> Floats:
    """A weight for each row of the table. Training rows that a robust fit set aside get 0."""
    of_rows = _requested_weights(result, data, table, weights, n_rows).copy()
    of_rows[rows_set_aside(result, table, of_rows)] = 0
    return of_rows


def _requested_weights(result: Result, data: Any, table: Table, weights: Any, n_rows: int) -> Floats:
    """The weights that the user passed, or else those in the column that weighted the fit, or else ones."""
    check_index_of_weights(weights, data)
    if totals := table.origin.totals:
        weights = totals.of(weights)
    if weights is None:
        weights = result.layout.weights
    if weights is None:
        if result.training.weighted:
            raise InputError("The model was fitted with a vector of weights. Pass these rows' own as weights=.")
        return np.ones(n_rows)
    if isinstance(weights, str):
        column = ColumnFinder(table).position_of(weights, "weights")
        table.check_weights_column(column)
        weights = table.weights_in(column)
    checked = check_weights(vector("weights", weights))
    check_one_for_each_row(checked, n_rows)
    return np.asarray(checked)
