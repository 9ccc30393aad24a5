"""From an estimator's fitted attributes back to a result."""

from dataclasses import replace
from typing import Any

import numpy as np

from pcakit._base import Array, InputError
from pcakit._base.arithmetic import scattered
from pcakit._estimator.inputs import on_host
from pcakit._fit import fit_table
from pcakit._job import Options
from pcakit._model import Result, plain_result_of
from pcakit._prepare import adjust
from pcakit._sources.array import ArrayTable

#: The attributes with an entry for each feature, and their names on a result.
WIDE = {"components_": "components", "mean_": "mean", "scale_": "scale"}


def is_unbuilt(pca: Any, name: str) -> bool:
    """Whether one of the `WIDE` attributes of a compact model is still to be read or set."""
    attributes = vars(pca)
    return name not in attributes and "_compact" in attributes


def built(pca: Any, name: str) -> Array:
    """One of the `WIDE` attributes of a compact model, as a fit leaves it."""
    model, dtype = pca._compact
    result = plain_result_of(model)
    if name == "components_" and result.in_use is not None:
        columns, components = result.in_use
        return scattered(components.astype(dtype), columns, len(result.mean))
    return np.array(getattr(result, WIDE[name]), dtype)


def can_be_rebuilt(pca: Any, name: str) -> bool:
    """Whether `built` gives just what one of the `WIDE` attributes holds, so that a pickle can do without it."""
    model, dtype = pca._compact
    values = getattr(pca, name)
    if type(values) is not np.ndarray or values.dtype != dtype:
        return False
    return getattr(pca, "model_", None) is model and not _is_edited(pca, name)


def _is_edited(pca: Any, name: str) -> bool:
    """Whether one of the `WIDE` attributes differs from what `model_` holds."""
    if is_unbuilt(pca, name):
        model, _ = pca._compact
        return model is not pca.model_
    result = plain_result_of(pca.model_)
    if name != "components_" or result.in_use is None:
        exact = getattr(result, WIDE[name])
        return _current(pca, name, exact) is not exact
    values = on_host(pca.components_)
    if values.dtype not in (np.float32, np.float64) or values.shape != (result.n_components, len(result.mean)):
        return True
    columns, components = result.in_use
    bits = values.view(f"i{values.itemsize}")  # whose zeros are several times as quick to count
    has_other_entries = np.count_nonzero(bits) != np.count_nonzero(bits[:, columns])
    return has_other_entries or not _is_equal(values[:, columns], components.astype(values.dtype))


def current_result(pca: Any) -> Result:
    """What `model_` holds, with any edits to the fitted attributes, such as a flipped sign, which scikit-learn honours.

    A user may also have set the attributes with no fit at all, so any of them but `components_` may be absent.
    """
    result = plain_result_of(pca.model_) if hasattr(pca, "model_") else None
    if result is not None and _is_as_fitted(pca, result):
        return result
    n_features = np.shape(pca.components_)[1]
    if result is None or result.components.shape[1] != n_features:
        result = _blank_result(n_features, pca.missing)
    if pca.whiten and not hasattr(pca, "explained_variance_"):
        raise InputError("whiten=True needs explained_variance_. Set that too.")

    steps = adjust.with_mean(result.steps, _current(pca, "mean_", result.mean))
    return replace(
        result,
        components=_current(pca, "components_", result.components),
        explained_variance=_current(pca, "explained_variance_", result.explained_variance),
        steps=adjust.with_divisors(steps, _current(pca, "scale_", result.scale)),
    )


def _is_as_fitted(pca: Any, result: Result) -> bool:
    variances = result.explained_variance
    if "explained_variance_" not in vars(pca) or _current(pca, "explained_variance_", variances) is not variances:
        return False
    return not any(_is_edited(pca, name) for name in WIDE)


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
