"""From an estimator's fitted attributes back to a result."""

from dataclasses import replace
from typing import Any

import numpy as np

from pcakit._base import Array, InputError
from pcakit._estimator.inputs import on_host
from pcakit._fit import fit_table
from pcakit._job import Options
from pcakit._model import Result, plain_result_of
from pcakit._prepare import adjust
from pcakit._sources.array import ArrayTable


def current_result(pca: Any) -> Result:
    """What `model_` holds, with any edits to the fitted attributes, such as a flipped sign, which scikit-learn honours.

    A user may also have set the attributes with no fit at all, so any of them but `components_` may be absent.
    """
    result = plain_result_of(pca.model_) if hasattr(pca, "model_") else None
    n_features = np.shape(pca.components_)[1]
    if result is None or result.components.shape[1] != n_features:
        result = _blank_result(n_features, pca.missing)
    if pca.whiten and not hasattr(pca, "explained_variance_"):
        raise InputError("whiten=True needs explained_variance_. Set that too.")

    components = _current(pca, "components_", result.components)
    variances = _current(pca, "explained_variance_", result.explained_variance)
    mean = _current(pca, "mean_", result.mean)
    scale = _current(pca, "scale_", result.scale)
    has_same_steps = mean is result.mean and scale is result.scale
    if has_same_steps and components is result.components and variances is result.explained_variance:
        return result
    steps = adjust.with_divisors(adjust.with_mean(result.steps, mean), scale)
    return replace(result, components=components, explained_variance=variances, steps=steps)


def _current(pca: Any, name: str, exact: Array) -> Array:
    """A fitted attribute in float64: the `exact` values that it was rounded from, unless it has been edited."""
    attribute = getattr(pca, name, None)
    if attribute is None:
        return exact
    values = on_host(attribute)
    if values.dtype.kind == "f" and _is_equal(values, exact.astype(values.dtype, copy=False)):
        return exact
    return np.array(values, float)


def _is_equal(first: Array, second: Array) -> bool:
    return first.shape == second.shape and not np.count_nonzero(first != second)


def _blank_result(n_features: int, missing: str) -> Result:
    """A result to hold attributes that were set by hand. It knows no means to fill gaps with."""
    zeros = ArrayTable(np.zeros((2, n_features)))
    result = fit_table(zeros, Options.of(n_components=1)).result
    steps = adjust.with_missing(result.steps, "drop" if missing == "drop" else "error")
    return replace(result, steps=steps)
