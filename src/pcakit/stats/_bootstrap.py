"""Intervals from resampled rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special
from scipy.optimize import linear_sum_assignment

from pcakit._base import Floats, InputError, check_fits_in_memory, count_or_share, probability, warn, whole_number
from pcakit._job.goal import check_count
from pcakit._model import Result, component_names, effective_rows
from pcakit._solvers import Count
from pcakit.stats._block_bootstrap import Runs
from pcakit.stats._common import by_component, refitter
from pcakit.stats._resampling import resampled

#: Further components fitted to a resample, so that one which has swapped places can be found.
_SPARE = 2
_LEAST_OBSERVATIONS = 3
#: So many components and variables show whether the rows are independent.
_LEADING = 10


@dataclass(frozen=True)
class Bootstrap:
    """Each table has `estimate`, `lower` and `upper`.

    Attributes
    ----------
    variances, shares : a row for each component
    loadings : a row for each variable, and under each of the three headings a column for each component
    model : the fit to the data themselves
    n : the number of observations behind the intervals, which weights, copies and autocorrelation change
    """

    variances: pd.DataFrame
    shares: pd.DataFrame
    loadings: pd.DataFrame
    model: Result
    n: float


def _aligned(refitted: Result, model: Result) -> tuple[Floats, Floats]:
    """The resample's variances and loadings, in the order and with the signs that best match the model's."""
    cosines = model.components @ refitted.components.T
    if cosines.shape[1] < len(cosines):
        raise InputError(
            f"A resample has too few different rows for {model.n_components} components. Keep fewer: about half "
            "the number of rows at most."
        )
    places, match = linear_sum_assignment(-np.abs(cosines))
    signs = np.where(cosines[places, match] < 0, -1, 1)
    return refitted.explained_variance[match], refitted.loading_matrix()[:, match] * signs


def bootstrap(
    data: Any, n_components: int | float, *, n_resamples: int = 200, level: float = 0.95, **fit_options: Any
) -> Bootstrap:
    """Intervals for the variances, shares and loadings (Efron, Annals of Statistics 7, 1979).

    Each resample is a fit with the rows weighted by how often they were drawn, so no data are copied. Its
    components are matched to the model's by order and sign (Timmerman, Kiers and Smilde, British Journal of
    Mathematical and Statistical Psychology 60, 2007). `fit_options` are those of `pcakit.fit`, and `random_state`
    also seeds the draws. A row with a count is drawn as that many rows, and one with a relative weight as one.
    Rows that follow one another in time are drawn in blocks, and copies of a row together.
    """
    n_resamples, level = whole_number("n_resamples", n_resamples, 20), probability("level", level)
    fits, wanted = refitter(data, fit_options), count_or_share(n_components)
    model = fits.fit(wanted)
    if isinstance(wanted, int):
        check_count(Count(wanted), model.n_samples, len(model.mean))
    (k, d), repeats, n = model.components.shape, fits.repeats(), effective_rows(model)
    if n < _LEAST_OBSERVATIONS:
        raise InputError(
            f"The data are too few to resample: they amount to {n:.3g} observations, and that needs at least "
            f"{_LEAST_OBSERVATIONS}."
        )
    check_fits_in_memory(16 * n_resamples * k * d, "Keeping every resample's loadings")
    directions = np.vstack([model.components[:_LEADING], np.eye(min(d, _LEADING), d)])
    scores, variables = np.split(fits.projected(model, directions), [min(k, _LEADING)], axis=1)
    runs = Runs.of(scores, variables, repeats)
    rng = np.random.default_rng([fits.options.random_state, 2])
    variances, shares, loadings = np.empty((n_resamples, k)), np.empty((n_resamples, k)), np.empty((n_resamples, d, k))
    spare = 0 if fits.options.steps.missing == "iterative" else _SPARE  # there the count also sets the fills
    for i in range(n_resamples):
        try:
            refitted = fits.fit(k + spare, runs.drawn(len(repeats), rng) if runs else resampled(repeats, rng))
        except InputError as error:
            raise InputError(f"The data are too few to resample. In one resample: {error}") from None
        variances[i], loadings[i] = _aligned(refitted, model)
        shares[i] = variances[i] / (refitted.total_variance or 1)

    # Student's t, as both the rows and the resamples are finite.
    degrees, widening = max(n - 1, 1), np.sqrt(n / (n - 1))
    if runs:
        degrees, widening = min(degrees, runs.n_units / runs.length), max(widening, runs.widening)
        n *= runs.n_independent / len(runs.rows)
    if runs and runs.length > 1:
        warn(
            "Each row is like the one before, as in a time series. So they were drawn in blocks of "
            f"{runs.length:,}, and count as {n:,.0f} observations. If their order means nothing, shuffle them."
        )
    reach = special.stdtrit(1 / (1 / degrees + 1 / (n_resamples - 1)), (1 + level) / 2) * widening

    def interval(estimate: Floats, draws: Floats, there: Any, back: Any) -> pd.DataFrame:
        # On a scale where the error is near normal. Sampling spreads eigenvalues apart, so the bias is taken off.
        moved = there(np.clip(draws, 1e-300, None))
        centre = 2 * there(np.clip(estimate, 1e-300, None)) - moved.mean(axis=0)
        half = reach * moved.std(axis=0, ddof=1)
        bounds = {
            "lower": np.minimum(back(centre - half), estimate),
            "upper": np.maximum(back(centre + half), estimate),
        }
        table = pd.DataFrame({"estimate": estimate} | bounds, pd.Index(component_names(k), name="component"))
        return table.where(np.broadcast_to(estimate[:, None] > 0, table.shape), 0.0)

    tail = 100 * special.ndtr(-reach)
    lower, upper = np.percentile(loadings, [tail, 100 - tail], axis=0, method="median_unbiased")
    index = model.layout.variable_index("variable")
    bounds = {"estimate": model.loading_matrix(), "lower": lower, "upper": upper}
    return Bootstrap(
        interval(model.explained_variance, variances, np.log, np.exp),
        interval(
            model.explained_variance_ratio, shares, lambda x: special.logit(np.minimum(x, 1 - 1e-16)), special.expit
        ),
        pd.concat({name: by_component(values, index) for name, values in bounds.items()}, axis=1),
        model,
        n,
    )
