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
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Result, Rotation, effective_rows, free_variances, gavish_donoho, result_of
from pcakit._model.minka import log_evidence
from pcakit._model.spectrum import above_noise_of_gaps, with_all_components
from pcakit._options.clashes import FITTED, PREDICTION, refuse_clashes
from pcakit._prepare import Pipeline, adjust
from pcakit.stats._cross_validation import CrossValidation
from pcakit.stats._dimensions import free_dimensions
from pcakit.stats._parallel import thresholds
from pcakit.stats._refit import open_refitter

#: Up to this many variables, every eigenvalue is worked out for a method that calls for them all.
_MAX_FULL_SPECTRUM = 2000
#: The methods that judge a count by how well it predicts the data.
_PREDICTING_METHODS = ("mle", "cv")
#: A variance must exceed its threshold by this factor, so that rounding cannot break a tie.
_CLEAR_MARGIN = 1 + 1e-10


@dataclass(frozen=True)
class Choice:
    """A number of components, and the evidence for it.

    Attributes
    ----------
    k : int
        The number of components. It is 0 if nothing stands out.
    method : str
        The method that chose it.
    evidence : DataFrame
        A row for each count k, with the k-th `variance` and one more column. That is the `log_evidence` for "mle", the
        held-out `error` for "cv", and otherwise the `threshold` that the variance had to exceed. For "mle" and "cv",
        the rows start at k = 0.
    n : float or None
        The number of observations in the method's formula. It is None for "kaiser" and "cv", which have none.
    """

    k: int
    method: str
    evidence: pd.DataFrame
    n: float | None


@naming_absent_libraries
def choose_k(
    data: Any, method: Literal["parallel", "gavish-donoho", "mle", "cv", "kaiser"] = "parallel", **fit_options: Any
) -> Choice:
    """Choose the number of components. Returns `.k`, `.evidence` to plot, and the `.n` that the method used.

    Parameters
    ----------
    data : anything that `pcakit.fit` takes, or a Model
        Every method but "cv" accepts a model. A model that was made from a matrix needs its `n_samples`.
    method
        "parallel" keeps the variances above those of independent noise (Horn, Psychometrika 30, 1965).
        "gavish-donoho" keeps those above a multiple of the median (IEEE Transactions on Information Theory 60, 2014).
        "mle" takes the count with the most Bayesian evidence (Minka, NIPS 2000).
        "cv" takes the count with the least error on held-out cells (Bro and others, Analytical and Bioanalytical
        Chemistry 390, 2008). In a spectrum, where neighbouring variables share their noise, it holds out whole bands.
        "kaiser" keeps the variances above their mean (Educational and Psychological Measurement 20, 1960).
    **fit_options
        The options of `pcakit.fit`. `missing="iterative"` itself needs a count, so here it fills gaps with the means.

    Examples
    --------
    >>> import pcakit
    >>> pcakit.stats.choose_k("examples/wine.csv", scale=True).k
    3
    """
    choice("method", method, K_METHODS)
    if isinstance(data, Model | Rotation):
        result = result_of(data)
        options = options_of_fit(data, fit_options, {FITTED: True})
        return choose_from_result(result, method, options.random_state)
    fits = open_refitter(data, fit_options, {PREDICTION: method in _PREDICTING_METHODS})
    return choose_from_data(fits, method)


def choose_from_data(fits: Refitter, method: str) -> Choice:
    """Choose a count from the data, fitting more and more components until some of them fail the method's test."""
    fits = copy.copy(fits)
    _check_method(fits.options.steps, method)
    if fits.options.steps.missing == "iterative":
        fits.options = replace(fits.options, steps=adjust.with_missing(fits.options.steps, "mean"))
    d = fits.options.steps.n_variables(fits.source.n_columns)
    fits_full_spectrum = method in ("mle", "gavish-donoho") and d <= _MAX_FULL_SPECTRUM
    count = d if fits_full_spectrum else DEFAULT_COMPONENTS
    while True:
        result = fits.fit(count)
        if method == "cv":
            chosen = _by_cross_validation(fits, result)
        else:
            chosen = _by_spectrum(result, method, fits.options.random_state)
        max_count = min(d, result.n_samples or 0)
        if chosen.k < count or count >= max_count:
            return chosen
        count *= 4


def choose_from_result(result: Result, method: str, seed: int = 0) -> Choice:
    """Choose a count from a finished fit, without its data."""
    _check_method(result.steps, method)
    if method == "cv":
        raise InputError("'cv' needs the rows themselves. For a model or a matrix, use 'parallel'.")
    if result.n_samples is None and method != "kaiser":
        raise InputError(
            f"{method!r} needs the number of rows behind the matrix. Give it as ", option("n_samples"), "."
        )
    whole = with_all_components(result)
    if whole is not None:
        return _by_spectrum(whole, method, seed)
    chosen = _by_spectrum(result, method, seed)
    if chosen.k == result.n_components:
        raise InputError(f"All of the model's {chosen.k:,} components pass, and more may. Fit more, or pass the data.")
    return chosen


def _check_method(steps: Pipeline, method: str) -> None:
    refuse_clashes({"categorical": steps.codes_categories, PREDICTION: method in _PREDICTING_METHODS})


def _by_cross_validation(fits: Refitter, result: Result) -> Choice:
    k, errors = CrossValidation(fits, result).choose()
    return Choice(k=k, method="cv", evidence=_evidence_table(result, "error", errors, first_count=0), n=None)


def _by_spectrum(result: Result, method: str, seed: int) -> Choice:
    """The choice of any method that needs only the variances."""
    if method == "mle":
        return _by_bayesian_evidence(result)
    limits = _thresholds_of(result, method, seed)
    # The last threshold serves all the components after it.
    limits = limits[np.minimum(np.arange(result.n_components), len(limits) - 1)]
    passes = result.explained_variance > limits * _CLEAR_MARGIN
    return Choice(
        k=int(np.logical_and.accumulate(passes).sum()),  # up to the first that fails
        method=method,
        evidence=_evidence_table(result, "threshold", limits, first_count=1),
        n=None if method == "kaiser" else float(effective_rows(result)),
    )


def _thresholds_of(result: Result, method: str, seed: int) -> Floats:
    """The variances that the leading components must exceed. A method may give just one for them all."""
    if not result.total_variance:
        return np.zeros(1)
    if method == "parallel":
        return thresholds(free_variances(result), effective_rows(result), seed)
    if method == "kaiser":
        return np.array([free_variances(result).mean()])
    _, threshold = gavish_donoho(result)
    return np.array([threshold])


def _by_bayesian_evidence(result: Result) -> Choice:
    n = effective_rows(result)
    d = free_dimensions(result)
    variances = result.explained_variance
    if result.n_components == result.n_samples:  # counts can make many observations of a few rows, which span no more
        variances = np.pad(variances, (0, max(0, d - len(variances))))
    if not 2 <= d <= min(n - 1, _MAX_FULL_SPECTRUM, len(variances)):
        raise InputError(
            f"'mle' needs every eigenvalue: from 2 to {_MAX_FULL_SPECTRUM:,} variables, and more rows than variables. "
            f"Here there are {d:,} and {n:,.0f}. Use 'parallel' or 'gavish-donoho'."
        )
    log_evidences = log_evidence(variances[:d], n)
    max_count = above_noise_of_gaps(result, variances[:d])
    log_evidences[max_count + 1 :] = -np.inf
    evidence = _evidence_table(result, "log_evidence", log_evidences, first_count=0)
    return Choice(k=int(log_evidences.argmax()), method="mle", evidence=evidence, n=float(n))


def _evidence_table(result: Result, name: str, values: Floats, first_count: int) -> pd.DataFrame:
    """A row for each count from `first_count` on, with that component's variance and the method's own value."""
    index = pd.RangeIndex(first_count, first_count + len(values), name="k")
    variances = pd.Series(result.explained_variance, range(1, result.n_components + 1))
    return pd.DataFrame({"variance": variances.reindex(index), name: values}, index)
