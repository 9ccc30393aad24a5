"""Whether the variables share enough to be worth summing up."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from pcakit._base import InputError, listed, option, option_value
from pcakit._findings import advise, advise_either
from pcakit._fit import Refitter
from pcakit._job.options import options_of_fit
from pcakit._model import Model, Result, Rotation, effective_rows, result_of
from pcakit._options.clashes import FITTED
from pcakit.stats._common import refitter, with_all_components

MOST_VARIABLES = 2000


class Bartlett(NamedTuple):
    """The test that the variables are uncorrelated."""

    statistic: float
    df: int
    p_value: float


@dataclass(frozen=True)
class Adequacy:
    """`kmo` is overall and `msa` by variable, and `n` is the number of observations in Bartlett's test.

    `bartlett` and `n` are None for a matrix that came without `n_samples`.
    """

    kmo: float
    msa: "pd.Series[float]"
    bartlett: Bartlett | None
    n: float | None


def fit_all(fits: Refitter) -> Result:
    """A model with every component."""
    if (d := fits.options.steps.n_variables(fits.source.n_columns)) > MOST_VARIABLES:
        raise InputError(f"That needs the whole matrix, so at most {MOST_VARIABLES:,} variables. There are {d:,}.")
    is_iterative = fits.options.steps.missing == "iterative"
    if (model := with_all_components(fits.fit(fits.options.n_components if is_iterative else d))) is None:
        raise InputError(
            f"With {d:,} variables, ",
            option_value(missing="iterative"),
            " gives no whole matrix.",
            advise("Use", missing="pairwise"),
        )
    return model


def adequacy(data_or_model: Any, **fit_options: Any) -> Adequacy:
    """The Kaiser–Meyer–Olkin measure, overall and for each variable, and Bartlett's test of sphericity.

    The measure is the squared correlations' share of themselves and the squared partial correlations (Kaiser and Rice,
    Educational and Psychological Measurement 34, 1974). Below 0.5 is unacceptable, and above 0.8 is good. The test is
    of Bartlett (British Journal of Statistical Psychology 3, 1950). Constant variables are left out.

    A model will do if it has every component, or was fitted by way of the covariances of at most 150 variables.
    `fit_options` are those of `pcakit.fit`, for data.

    Examples
    --------
    >>> import pcakit
    >>> round(pcakit.stats.adequacy("examples/wine.csv").kmo, 3)
    0.779
    """
    if not isinstance(data_or_model, Model | Rotation):
        # Standardised, a variable in small units loses no digits.
        model: Result | None = fit_all(refitter(data_or_model, {"scale": True} | fit_options))
    else:
        options_of_fit(data_or_model, fit_options, {FITTED: True})
        model = result_of(data_or_model)
        model = model if len(model.spectrum.covariance) else with_all_components(model)
    if model is None:
        raise InputError("The KMO measure needs all the correlations, and this model has too few. Pass the data.")
    if model.steps.codes_categories or not model.steps.is_centred:
        raise InputError(
            "The KMO measure is for correlations of numbers, so not for ",
            option("categorical"),
            " or ",
            option_value(center=False),
            ".",
        )
    if model.steps.missing == "pairwise" and model.training.n_gaps and model.steps.scale_rule != "unit":
        raise InputError(
            "The KMO measure needs pairwise correlations, which the covariances do not give.", advise("Use", scale=True)
        )
    return _of_model(model)


def _of_model(model: Result) -> Adequacy:
    covariance, varies = model.spectrum.covariance, model.training.variance > 0
    covariance = (covariance if len(covariance) else model.loading_matrix() @ model.loading_matrix().T)[
        np.ix_(varies, varies)
    ]
    d, n, deviation = len(covariance), effective_rows(model), np.sqrt(covariance.diagonal())
    if d < 2:
        raise InputError("The KMO measure needs at least 2 variables that vary. Add more.")
    if n <= d:
        raise InputError(f"The KMO measure needs more rows than variables, and there are {n:,.0f} for {d:,}.")
    correlations = covariance / deviation / deviation[:, None]
    values, vectors = np.linalg.eigh(correlations)
    if values[0] <= (1e-6 if model.training.is_float32 else 1e-11) * values[-1]:
        if model.training.unobserved_share > 0:
            raise InputError(
                "The correlations that were estimated around the missing values are singular, so they have no KMO "
                "measure. Too few rows may be complete, or some variables determine one another.",
                advise_either("Use", {"missing": "drop"}, {"missing": "mean"}),
            )
        sizes, names = np.abs(vectors[:, 0]), np.array(model.feature_names)[varies]
        tied = names[np.argsort(-sizes)[: np.count_nonzero(sizes > 0.2 * sizes.max())]].tolist()
        raise InputError(
            f"The correlation matrix is singular, so it has no KMO measure: {listed(tied)} determine one another, as a "
            "total and its items do, or as rounding can make them. Leave one of them out."
        )
    inverse = (vectors / values) @ vectors.T
    is_pair = ~np.eye(d, dtype=bool)
    plain = (correlations**2 * is_pair).sum(axis=0)
    partial = (inverse**2 / np.outer(inverse.diagonal(), inverse.diagonal()) * is_pair).sum(axis=0)
    msa = np.full(len(varies), np.nan)
    msa[varies] = np.where(plain > 0, plain / np.where(plain > 0, plain + partial, 1), 0.5)  # which is its limit
    kmo = float(plain.sum() / (plain + partial).sum()) if plain.any() else 0.5
    by_variable = pd.Series(msa, model.layout.variable_index("variable"), name="msa")
    if model.n_samples is None:
        return Adequacy(kmo, by_variable, None, None)
    statistic, df = max(0.0, float(-(n - 1 - (2 * d + 5) / 6) * np.log(values).sum())), d * (d - 1) // 2
    return Adequacy(kmo, by_variable, Bartlett(statistic, df, float(special.chdtrc(df, statistic))), float(n))
