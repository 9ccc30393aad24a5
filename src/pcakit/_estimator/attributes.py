"""From an estimator's fitted attributes back to a model."""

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


def current_model(pca: Any) -> Result:
    """`model_`, with any edits to the fitted attributes, such as a flipped sign, which scikit-learn honours.

    They may also have been set with no fit at all.
    """
    model = plain_result_of(pca.model_) if hasattr(pca, "model_") else None
    if model is None or model.components.shape[1] != np.shape(pca.components_)[1]:
        model = _blank_model(np.shape(pca.components_)[1], pca.missing)

    def current(name: str, exact: Array) -> Array:
        if (given := getattr(pca, name, None)) is None:
            return exact
        attribute = on_host(given)
        return (
            exact
            if attribute.dtype.kind == "f" and np.array_equal(attribute, exact.astype(attribute.dtype))
            else np.array(attribute, float)
        )

    if pca.whiten and not hasattr(pca, "explained_variance_"):
        raise InputError("whiten=True needs explained_variance_. Set that too.")
    steps = adjust.with_mean(model.steps, current("mean_", model.mean))
    return replace(
        model,
        components=current("components_", model.components),
        explained_variance=current("explained_variance_", model.explained_variance),
        steps=adjust.with_divisors(steps, current("scale_", model.scale)),
    )


def _blank_model(d: int, missing: str) -> Result:
    """For attributes that were set by hand. It knows no means to fill gaps with."""
    model = fit_table(ArrayTable(np.zeros((2, d))), Options.of(n_components=1)).result
    return replace(model, steps=adjust.with_missing(model.steps, "drop" if missing == "drop" else "error"))
