"""How many components stand out from noise."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from pcakit._base import Floats, InputError, choice, option
from pcakit._fit import Refitter
from pcakit._job import K_METHODS
from pcakit._job.goal import DEFAULT_COMPONENTS
from pcakit._job.options import options_of_fit
from pcakit._model import (
    Model,
    Result,
    Rotation,
    effective_rows,
    free_variances,
    gavish_donoho,
    result_of,
)
from pcakit._model.minka import log_evidence
from pcakit._model.spectrum import above_noise_of_gaps
from pcakit._options.clashes import FITTED, PREDICTION, refuse_clashes
from pcakit._prepare import Pipeline, adjust
from pcakit.stats._common import free_dimensions, refitter, with_all_components
from pcakit.stats._cross_validation import Folds
from pcakit.stats._parallel import thresholds

#: Variables up to which every eigenvalue is worked out where a method calls for them.
_FULL_SPECTRUM = 2000


@dataclass(frozen=True)
class Choice:
    """`k` is 0 if nothing stands out.

    `evidence` has a row for each count k, with the k-th `variance` and the method's own column: the `threshold` that
    it had to exceed, the `log_evidence` ("mle"), or the held-out `error` ("cv"), which starts at k = 0.
    `n` is the number of observations in the method's formula, and None for "kaiser" and "cv", which have none.
    """

    k: int
    method: str
    evidence: pd.DataFrame
    n: float | None


def _n_used(model: Result, method: str) -> float | None:
    return None if method in ("kaiser", "cv") else float(effective_rows(model))


def _evidence(model: Result, name: str, values: Floats, first: int = 1) -> pd.DataFrame:
    index = pd.RangeIndex(first, first + len(values), name="k")
    variance = pd.Series(model.explained_variance, range(1, model.n_components + 1))
    return pd.DataFrame({"variance": variance.reindex(index), name: values}, index)


def _by_threshold(model: Result, method: str, seed: int) -> tuple[int, pd.DataFrame]:
    variances, limits = free_variances(model), np.zeros(1)
    if model.total_variance and method == "parallel":
        limits = thresholds(variances, effective_rows(model), seed)
    elif model.total_variance:
        limits = np.array([variances.mean() if method == "kaiser" else gavish_donoho(model)[1]])
    limits = limits[np.minimum(np.arange(model.n_components), len(limits) - 1)]
    above = model.explained_variance > limits * (1 + 1e-10)
    return int(np.logical_and.accumulate(above).sum()), _evidence(model, "threshold", limits)


def _by_evidence(model: Result) -> tuple[int, pd.DataFrame]:
    n, d = effective_rows(model), free_dimensions(model)
    variances = model.explained_variance
    if model.n_components == model.n_samples:  # counts can make many observations of a few rows, which span no more
        variances = np.pad(variances, (0, max(0, d - len(variances))))
    if not 2 <= d <= min(n - 1, _FULL_SPECTRUM, len(variances)):
        raise InputError(
            f"'mle' needs every eigenvalue: from 2 to {_FULL_SPECTRUM:,} variables, and more rows than variables. "
            f"Here there are {d:,} and {n:,.0f}. Use 'parallel' or 'gavish-donoho'."
        )
    values = log_evidence(variances[:d], n)
    values[above_noise_of_gaps(model, variances[:d]) + 1 :] = -np.inf
    return int(values.argmax()), _evidence(model, "log_evidence", values, first=0)


def _check_method(steps: Pipeline, method: str) -> None:
    refuse_clashes({"categorical": steps.codes_categories, PREDICTION: method in ("mle", "cv")})


def choose_with(fits: Refitter, method: str) -> Choice:
    fits = copy.copy(fits)
    _check_method(fits.options.steps, method)
    if fits.options.steps.missing == "iterative":
        fits.options = replace(fits.options, steps=adjust.with_missing(fits.options.steps, "mean"))
    d = fits.options.steps.n_variables(fits.source.n_columns)
    count = d if method in ("mle", "gavish-donoho") and d <= _FULL_SPECTRUM else DEFAULT_COMPONENTS
    while True:
        model = fits.fit(count)
        if method == "cv":
            k, errors = Folds(fits, model).choice()
            evidence = _evidence(model, "error", errors, first=0)
        else:
            k, evidence = (
                _by_evidence(model) if method == "mle" else _by_threshold(model, method, fits.options.random_state)
            )
        if k < count or count >= min(d, model.n_samples or 0):
            return Choice(k, method, evidence, _n_used(model, method))
        count *= 4


def choose_from(model: Result, method: str, seed: int = 0) -> Choice:
    """Without the data."""
    _check_method(model.steps, method)
    if method == "cv":
        raise InputError("'cv' needs the rows themselves. For a model or a matrix, use 'parallel'.")
    if model.n_samples is None and method != "kaiser":
        raise InputError(
            f"{method!r} needs the number of rows behind the matrix. Give it as ", option("n_samples"), "."
        )
    known = (whole := with_all_components(model)) or model
    k, evidence = _by_evidence(known) if method == "mle" else _by_threshold(known, method, seed)
    if whole is None and k == model.n_components:
        raise InputError(f"All of the model's {k:,} components pass, and more may. Fit more, or pass the data.")
    return Choice(k, method, evidence, _n_used(model, method))


def choose_k(
    data: Any, method: Literal["parallel", "gavish-donoho", "mle", "cv", "kaiser"] = "parallel", **fit_options: Any
) -> Choice:
    """Choose the number of components. Returns `.k`, `.evidence` to plot, and the `.n` that the method used.

    Parameters
    ----------
    data : anything that `pcakit.fit` takes, or a Model
        A model serves every method but "cv". One from a matrix needs its `n_samples`.
    method
        "parallel": variances above those of independent noise (Horn, Psychometrika 30, 1965).
        "gavish-donoho": above a multiple of the median (IEEE Transactions on Information Theory 60, 2014).
        "mle": the most Bayesian evidence (Minka, NIPS 2000).
        "cv": the least error on held-out cells (Bro and others, Analytical and Bioanalytical Chemistry 390, 2008).
        Along a spectrum, whose neighbours share their noise, it holds out whole bands.
        "kaiser": above the mean variance (Educational and Psychological Measurement 20, 1960).
    **fit_options
        Those of `pcakit.fit`. Under `missing="iterative"`, which itself needs a count, the means fill in.

    Examples
    --------
    >>> import pcakit
    >>> pcakit.stats.choose_k("examples/wine.csv", scale=True).k
    3
    """
    choice("method", method, K_METHODS)
    if not isinstance(data, Model | Rotation):
        return choose_with(refitter(data, fit_options, {PREDICTION: method in ("mle", "cv")}), method)
    return choose_from(result_of(data), method, options_of_fit(data, fit_options, {FITTED: True}).random_state)
