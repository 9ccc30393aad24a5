"""What the statistics share: options, weights and table shapes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pcakit._base import Floats, InputError
from pcakit._findings import advising_for
from pcakit._fit import Refitter
from pcakit._formats import open_table
from pcakit._job.options import options_of_fit
from pcakit._model import Result, Spectrum, component_names, free_variances
from pcakit._model.set_aside import rows_set_aside
from pcakit._options.clashes import Situation
from pcakit._sources import ColumnFinder, Table, check_weights
from pcakit._sources.base import check_one_for_each_row
from pcakit._sources.given_values import check_aligned, vector


def refitter(data: Any, fit_options: Mapping[str, Any], facts: Situation | None = None) -> Refitter:
    options = options_of_fit(data, fit_options, facts)
    with advising_for(options.given):
        return Refitter(open_table(data), options, warns=True)


def free_dimensions(model: Result) -> int:
    """The variables that vary, less one where normalising has tied their sum."""
    tied = model.steps.ties_sum and len(model.mean) == len(model.layout.positions) and not model.training.n_gaps
    return len(free_variances(model)) - tied


def with_all_components(model: Result) -> Result | None:
    """If it has them, or holds the matrix that they come from."""
    covariance, (k, d) = model.spectrum.covariance, model.components.shape
    if k == d or not len(model.spectrum.tail_values):
        return model
    if not len(covariance):
        return None
    values, vectors = np.linalg.eigh(covariance)
    values = np.where(values > 1e-14 * values[-1], values, 0)[::-1].copy()
    spectrum = Spectrum(np.zeros(0), np.zeros(0), True, covariance)
    return replace(model, components=vectors.T[::-1].copy(), explained_variance=values, spectrum=spectrum)


def row_weights(model: Result, data: Any, table: Table, weights: Any, n_rows: int) -> Floats:
    """Among the training rows of a robust fit, those that it set aside have none."""
    found = _given_weights(model, data, table, weights, n_rows).copy()
    found[rows_set_aside(model, table, found)] = 0
    return found


def _given_weights(model: Result, data: Any, table: Table, weights: Any, n_rows: int) -> Floats:
    check_aligned(weights, data)
    if totals := table.origin.totals:
        weights = totals.of(weights)
    weights = model.layout.weights if weights is None else weights
    if weights is None:
        if model.training.weighted:
            raise InputError("The model was fitted with a vector of weights. Pass these rows' own as weights=.")
        return np.ones(n_rows)
    if isinstance(weights, str):
        table.check_weights_column(column := ColumnFinder(table).one(weights, "weights"))
        weights = table.weights_in(column)
    weights = check_weights(vector("weights", weights))
    check_one_for_each_row(weights, n_rows)
    return np.asarray(weights)


def by_component(values: Floats, index: Any) -> pd.DataFrame:
    return pd.DataFrame(values, index, component_names(values.shape[1]))


def ratio(top: Any, bottom: Any) -> Floats:
    """NaN where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))
