"""How many components stand out from noise."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from pcakit._base import Floats, InputError, choice
from pcakit._fit import K_METHODS, Refitter
from pcakit._fit.finish import DEFAULT_COMPONENTS
from pcakit._model import Model, effective_rows, gavish_donoho
from pcakit._model.minka import log_evidence
from pcakit._prepare import Fill
from pcakit.stats._common import after_first_fit, free_dimensions, refitter
from pcakit.stats._cross_validation import held_out_errors
from pcakit.stats._parallel import thresholds

#: Variables up to which every eigenvalue is worked out where a method calls for them.
_FULL_SPECTRUM = 2000


@dataclass(frozen=True)
class Choice:
    """`k` is 0 if nothing stands out.

    `evidence` has a row for each count k, with the k-th `variance` and the method's own column: the `threshold` that
    it had to exceed, the `log_evidence` ("mle"), or the held-out `error` ("cv"), which starts at k = 0.
    """

    k: int
    method: str
    evidence: pd.DataFrame


def _evidence(model: Model, name: str, values: Floats, first: int = 1) -> pd.DataFrame:
    index = pd.RangeIndex(first, first + len(values), name="k")
    variance = pd.Series(model.explained_variance, range(1, model.n_components + 1))
    return pd.DataFrame({"variance": variance.reindex(index), name: values}, index)


def _by_threshold(threshold: Callable[[Model], Any]) -> Callable[[Refitter, Model], tuple[int, pd.DataFrame]]:
    def count(fits: Refitter, model: Model) -> tuple[int, pd.DataFrame]:
        limits = np.atleast_1d(threshold(model) if model.total_variance else 0.0)
        limits = limits[np.minimum(np.arange(model.n_components), len(limits) - 1)]
        above = model.explained_variance > limits * (1 + 1e-10)
        return int(np.logical_and.accumulate(above).sum()), _evidence(model, "threshold", limits)

    return count


def _by_evidence(fits: Refitter, model: Model) -> tuple[int, pd.DataFrame]:
    n, d = effective_rows(model), free_dimensions(fits, model)
    if not 2 <= d <= min(n - 1, _FULL_SPECTRUM):
        raise InputError(
            f"'mle' needs every eigenvalue: from 2 to {_FULL_SPECTRUM:,} variables, and more rows than variables. "
            f"Here there are {d:,} and {n:,.0f}. Use 'parallel' or 'gavish-donoho'."
        )
    values = log_evidence(model.explained_variance[:d], n)
    return int(values.argmax()), _evidence(model, "log_evidence", values, first=0)


def _by_error(fits: Refitter, model: Model) -> tuple[int, pd.DataFrame]:
    errors = held_out_errors(fits, model)
    return int(errors.argmin()), _evidence(model, "error", errors, first=0)


def choose_with(fits: Refitter, method: str) -> Choice:
    def variance(model: Model) -> Floats:
        return model._training.variance

    fits = copy.copy(fits)
    if fits.options.steps.fill.missing == "iterative":
        fits.options = replace(fits.options, steps=fits.options.steps.changed(Fill, missing="mean"))
    rules = {
        "parallel": _by_threshold(lambda m: thresholds(variance(m), effective_rows(m), fits.options.random_state)),
        "gavish-donoho": _by_threshold(lambda model: gavish_donoho(model)[1]),
        "kaiser": _by_threshold(lambda model: model.total_variance / np.count_nonzero(variance(model))),
        "mle": _by_evidence,
        "cv": _by_error,
    }
    d = fits.options.steps.n_variables(fits.source.n_columns)
    count = d if method in ("mle", "gavish-donoho") and d <= _FULL_SPECTRUM else DEFAULT_COMPONENTS
    while True:
        model = fits.fit(count)
        after_first_fit(fits)
        k, evidence = rules[method](fits, model)
        if k < count or count >= min(d, model.n_samples or 0):
            return Choice(k, method, evidence)
        count *= 4


def choose_k(
    data: Any, method: Literal["parallel", "gavish-donoho", "mle", "cv", "kaiser"] = "parallel", **fit_options: Any
) -> Choice:
    """Choose the number of components. Returns `.k`, and `.evidence` to plot.

    Parameters
    ----------
    method
        "parallel": variances above those of independent noise (Horn, Psychometrika 30, 1965).
        "gavish-donoho": above a multiple of the median (IEEE Transactions on Information Theory 60, 2014).
        "mle": the most Bayesian evidence (Minka, NIPS 2000).
        "cv": the least error on held-out cells (Bro and others, Analytical and Bioanalytical Chemistry 390, 2008).
        "kaiser": above the mean variance (Educational and Psychological Measurement 20, 1960).
    **fit_options
        Those of `pcakit.fit`. Under `missing="iterative"`, which itself needs a count, gaps take the column's mean.

    Examples
    --------
    >>> import pcakit
    >>> pcakit.stats.choose_k("examples/wine.csv", scale=True).k
    3
    """
    choice("method", method, K_METHODS)
    return choose_with(refitter(data, fit_options), method)
