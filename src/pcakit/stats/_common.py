"""What the statistics share: options, weights and table shapes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pcakit._errors import InputError
from pcakit._fit.data import options_of_fit
from pcakit._fit.refit import Refitter
from pcakit._formats import open_table
from pcakit._model import Model
from pcakit._model.rows import component_names
from pcakit._options import check_aligned, vector
from pcakit._sources import Table
from pcakit._sources.base import check_weights
from pcakit._sources.columns import ColumnFinder
from pcakit._types import Floats


def check_model(model: object) -> None:
    if not isinstance(model, Model):
        hint = " Pass its .model_ instead." if hasattr(model, "model_") else ""
        raise TypeError(f"The first argument must be a pcakit.Model, not a {type(model).__name__}.{hint}")


def refitter(data: Any, fit_options: Mapping[str, Any]) -> Refitter:
    return Refitter(open_table(data), options_of_fit(data, fit_options))


def after_first_fit(fits: Refitter) -> None:
    """Later fits see the same gaps, and need not warn of them again."""
    fits.options.missing, fits.options.progress = fits.options.missing or "mean", False


def free_dimensions(fits: Refitter, model: Model) -> int:
    """The variables that vary, less one where normalising has tied their sum."""
    how = model._preparation
    tied = bool(how.normalize) and not how.log1p and len(how.mean) == fits.source.n_columns and not how.n_gaps
    return int(np.count_nonzero(how.variance)) - tied


def row_weights(model: Model, data: Any, table: Table, weights: Any, n_rows: int) -> Floats:
    check_aligned(weights, data)
    weights = model._layout.weights if weights is None else weights
    if weights is None:
        if model._preparation.weighted:
            raise InputError("The model was fitted with a vector of weights. Pass these rows' own as weights=.")
        return np.ones(n_rows)
    if isinstance(weights, str):
        table.check_weights_column(column := ColumnFinder(table).one(weights, "weights"))
        weights = table.weights_in(column)
    weights = check_weights(vector("weights", weights))
    if len(weights) != n_rows:
        raise InputError(f"There are {len(weights):,} weights for {n_rows:,} rows. Give one a row.")
    return np.asarray(weights)


def by_component(values: Floats, index: Any) -> pd.DataFrame:
    return pd.DataFrame(values, index, component_names(values.shape[1]))


def ratio(top: Any, bottom: Any) -> Floats:
    """NaN where there is nothing to divide by."""
    return np.asarray(top / np.where(bottom > 0, bottom, np.nan))
