"""Whether the variables are correlated enough to be worth summarising."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from pcakit._base import Array, Floats, InputError, listed, option, option_value
from pcakit._findings import advise, advise_either
from pcakit._fit import Refitter
from pcakit._job.options import options_of_fit
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Result, Rotation, effective_rows, result_of
from pcakit._model.spectrum import with_all_components
from pcakit._options.clashes import FITTED
from pcakit.stats._refit import open_refitter

MAX_VARIABLES = 2000
#: A correlation matrix is singular if its smallest eigenvalue is at most this share of its largest.
_SINGULAR_IN_FLOAT32 = 1e-6
_SINGULAR_IN_FLOAT64 = 1e-11
#: A variable is blamed for a singular matrix if its entry in the null vector exceeds this share of the largest.
_BLAMED_SHARE = 0.2
#: The limit of the KMO measure as the correlations go to 0.
_KMO_IF_UNCORRELATED = 0.5


class Bartlett(NamedTuple):
    """Bartlett's test of sphericity. A small `p_value` is evidence that the variables are correlated."""

    statistic: float
    df: int
    p_value: float


@dataclass(frozen=True)
class Adequacy:
    """How well some data suit PCA or factor analysis.

    Attributes
    ----------
    kmo : float
        The Kaiser–Meyer–Olkin measure of all the variables together.
    msa : Series
        The same measure for each variable.
    bartlett : Bartlett or None
        Bartlett's test of sphericity. It is None for a matrix that came without `n_samples`.
    n : float or None
        The number of observations in Bartlett's test, or None if there is no test.
    """

    kmo: float
    msa: "pd.Series[float]"
    bartlett: Bartlett | None
    n: float | None


@naming_absent_libraries
def adequacy(data_or_model: Any, **fit_options: Any) -> Adequacy:
    """Measure whether the variables are correlated enough for PCA to summarise them.

    Returns the Kaiser–Meyer–Olkin (KMO) measure, overall and for each variable, and Bartlett's test of sphericity.
    The measure is Σr² / (Σr² + Σp²), for the correlations r and the partial correlations p (Kaiser and Rice,
    Educational and Psychological Measurement 34, 1974). Below 0.5 is unacceptable, and above 0.8 is good. The test is
    from Bartlett (British Journal of Statistical Psychology 3, 1950). Constant variables are left out.

    Parameters
    ----------
    data_or_model : anything that `pcakit.fit` takes, or a Model
        A model must have every component, or have been fitted by way of the covariances of at most 150 variables.
    **fit_options
        The options of `pcakit.fit`. They apply only to data.

    Examples
    --------
    >>> import pcakit
    >>> round(pcakit.stats.adequacy("examples/wine.csv").kmo, 3)
    0.779
    """
    if isinstance(data_or_model, Model | Rotation):
        options_of_fit(data_or_model, fit_options, {FITTED: True})  # refuses options that need the data
        result = _with_all_correlations(result_of(data_or_model))
    else:
        # Standardised, a variable in small units loses no digits.
        result = fit_all(open_refitter(data_or_model, {"scale": True} | fit_options))
    _check_steps(result)
    return _adequacy_of(result)


def fit_all(fits: Refitter) -> Result:
    """A fit of the data with every component."""
    steps = fits.options.steps
    d = steps.n_variables(fits.source.n_columns)
    if d > MAX_VARIABLES:
        raise InputError(f"That needs the whole matrix, so at most {MAX_VARIABLES:,} variables. There are {d:,}.")
    count = fits.options.n_components if steps.missing == "iterative" else d
    whole = with_all_components(fits.fit(count))
    if whole is None:
        raise InputError(
            f"With {d:,} variables, ",
            option_value(missing="iterative"),
            " gives no whole matrix.",
            advise("Use", missing="pairwise"),
        )
    return whole


def _with_all_correlations(result: Result) -> Result:
    """The fit with either its covariance matrix or every component. One that has neither is refused."""
    if len(result.spectrum.covariance):
        return result
    whole = with_all_components(result)
    if whole is None:
        raise InputError("The KMO measure needs all the correlations, and this model has too few. Pass the data.")
    return whole


def _check_steps(result: Result) -> None:
    """Refuse a fit whose matrix does not give the correlations of numeric variables."""
    steps = result.steps
    if steps.codes_categories or not steps.is_centred:
        raise InputError(
            "The KMO measure is for correlations of numbers, so not for ",
            option("categorical"),
            " or ",
            option_value(center=False),
            ".",
        )
    if steps.missing == "pairwise" and result.training.n_gaps and steps.scale_rule != "unit":
        raise InputError(
            "The KMO measure needs pairwise correlations, which the covariances do not give.", advise("Use", scale=True)
        )


def _adequacy_of(result: Result) -> Adequacy:
    varies = result.training.variance > 0
    covariance = _covariance_of(result)[np.ix_(varies, varies)]
    deviations = np.sqrt(covariance.diagonal())
    d = len(covariance)
    n = effective_rows(result)
    if d < 2:
        raise InputError("The KMO measure needs at least 2 variables that vary. Add more.")
    if n <= d:
        raise InputError(f"The KMO measure needs more rows than variables, and there are {n:,.0f} for {d:,}.")

    correlations = covariance / deviations / deviations[:, None]
    values, vectors = np.linalg.eigh(correlations)
    tolerance = _SINGULAR_IN_FLOAT32 if result.training.is_float32 else _SINGULAR_IN_FLOAT64
    if values[0] <= tolerance * values[-1]:
        raise _singular_error(result, varies, null_vector=vectors[:, 0])

    kmo, of_varying = _kmo(correlations, inverse=(vectors / values) @ vectors.T)
    of_variables = np.full(len(varies), np.nan)
    of_variables[varies] = of_varying
    msa = pd.Series(of_variables, result.layout.variable_index("variable"), name="msa")
    if result.n_samples is None:
        return Adequacy(kmo=kmo, msa=msa, bartlett=None, n=None)
    return Adequacy(kmo=kmo, msa=msa, bartlett=_bartlett(values, n), n=float(n))


def _covariance_of(result: Result) -> Floats:
    """The covariance matrix of the prepared variables, for a fit that holds it or has every component."""
    if len(result.spectrum.covariance):
        return result.spectrum.covariance
    return result.loading_matrix() @ result.loading_matrix().T


def _singular_error(result: Result, varies: Array, null_vector: Floats) -> InputError:
    """The error for a singular correlation matrix, which names the variables to blame where it can."""
    if result.training.unobserved_share > 0:
        return InputError(
            "The correlations that were estimated around the missing values are singular, so they have no KMO "
            "measure. Too few rows may be complete, or some variables determine one another.",
            advise_either("Use", {"missing": "drop"}, {"missing": "mean"}),
        )
    sizes = np.abs(null_vector)
    n_blamed = np.count_nonzero(sizes > _BLAMED_SHARE * sizes.max())
    names = np.array(result.feature_names)[varies]
    blamed = names[np.argsort(-sizes)[:n_blamed]].tolist()
    return InputError(
        f"The correlation matrix is singular, so it has no KMO measure: {listed(blamed)} determine one another, as a "
        "total and its items do, or as rounding can make them. Leave one of them out."
    )


def _kmo(correlations: Floats, inverse: Floats) -> tuple[float, Floats]:
    """The KMO measure overall and for each variable, from the correlation matrix and its inverse."""
    is_pair = ~np.eye(len(correlations), dtype=bool)
    partial_squares = inverse**2 / np.outer(inverse.diagonal(), inverse.diagonal())
    plain = (correlations**2 * is_pair).sum(axis=0)
    partial = (partial_squares * is_pair).sum(axis=0)
    both = plain + partial

    is_correlated = plain > 0
    of_variables = np.full(len(plain), _KMO_IF_UNCORRELATED)
    of_variables[is_correlated] = plain[is_correlated] / both[is_correlated]
    overall = float(plain.sum() / both.sum()) if plain.any() else _KMO_IF_UNCORRELATED
    return overall, of_variables


def _bartlett(eigenvalues: Floats, n: float) -> Bartlett:
    """Bartlett's test of a correlation matrix with these eigenvalues, from n observations."""
    d = len(eigenvalues)
    log_determinant = np.log(eigenvalues).sum()
    statistic = max(0.0, float(-(n - 1 - (2 * d + 5) / 6) * log_determinant))
    df = d * (d - 1) // 2
    return Bartlett(statistic, df, p_value=float(special.chdtrc(df, statistic)))
