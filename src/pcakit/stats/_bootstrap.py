"""Confidence intervals from resampled rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from scipy.optimize import linear_sum_assignment

from pcakit._base import Floats, InputError, check_fits_in_memory, count_or_share, probability, warn, whole_number
from pcakit._fit import Refitter
from pcakit._job.goal import check_count
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Result, component_names, effective_rows
from pcakit._solvers import Count
from pcakit.stats._block_bootstrap import BlockBootstrap
from pcakit.stats._frames import by_heading_and_component
from pcakit.stats._refit import open_refitter
from pcakit.stats._resampling import resampled

#: A resample is fitted with so many extra components, so that one which has swapped places can be found.
_SPARE_COMPONENTS = 2
_MIN_RESAMPLES = 20
_MIN_OBSERVATIONS = 3
#: The first so many components and variables show whether the rows are independent.
_LEADING = 10


@dataclass(frozen=True)
class Bootstrap:
    """Bootstrap intervals. Each table has the headings `estimate`, `lower` and `upper`.

    Attributes
    ----------
    variances, shares : DataFrame
        A row for each component.
    loadings : DataFrame
        A row for each variable, and under each of the three headings a column for each component.
    model
        The fit to the data themselves.
    n : float
        The number of observations behind the intervals. Weights, copies and autocorrelation change it.
    """

    variances: pd.DataFrame
    shares: pd.DataFrame
    loadings: pd.DataFrame
    model: Model
    n: float


class _Draws(NamedTuple):
    """The estimates from every resample, which lie along the first axis."""

    variances: Floats
    shares: Floats
    loadings: Floats


@naming_absent_libraries
def bootstrap(
    data: Any, n_components: int | float, *, n_resamples: int = 200, level: float = 0.95, **fit_options: Any
) -> Bootstrap:
    """Find confidence intervals for the variances, their shares and the loadings, by resampling the rows.

    Each resample (Efron, Annals of Statistics 7, 1979) is a fit with the rows weighted by how often they were drawn,
    so no data are copied. Its components are matched to the model's by order and sign (Timmerman, Kiers and Smilde,
    British Journal of Mathematical and Statistical Psychology 60, 2007).

    A row with a count is drawn as that many rows, and a row with a relative weight as one. Rows that follow one another
    in time are drawn in blocks, and the copies of a row are drawn together.

    Parameters
    ----------
    data : anything that `pcakit.fit` takes
    n_components : int or float
        The number of components, or the share of the variance to keep.
    n_resamples : int
        The number of resamples, at least 20.
    level : float
        The confidence level of the intervals.
    **fit_options
        The options of `pcakit.fit`. `random_state` also seeds the draws.
    """
    n_resamples = whole_number("n_resamples", n_resamples, _MIN_RESAMPLES)
    level = probability("level", level)
    fits = open_refitter(data, fit_options)
    wanted = count_or_share(n_components)
    result = fits.fit(wanted)
    if isinstance(wanted, int):
        check_count(Count(wanted), result.n_samples, len(result.mean))
    n = effective_rows(result)
    if n < _MIN_OBSERVATIONS:
        raise InputError(
            f"The data are too few to resample: they amount to {n:.3g} observations, and that needs at least "
            f"{_MIN_OBSERVATIONS}."
        )
    check_fits_in_memory(16 * n_resamples * result.components.size, "Keeping every resample's loadings")

    repeats = fits.repeats()
    blocks = _block_bootstrap_for(fits, result, repeats)
    draws = _fit_resamples(fits, result, repeats, blocks, n_resamples)
    reach = _reach(level, n, n_resamples, blocks)
    if blocks is not None:
        n *= blocks.n_independent / len(blocks.rows)
        if blocks.run_length > 1:
            warn(
                "Each row is like the one before, as in a time series. So they were drawn in blocks of "
                f"{blocks.run_length:,}, and count as {n:,.0f} observations. If their order means nothing, "
                "shuffle them."
            )

    return Bootstrap(
        variances=_normal_intervals(result.explained_variance, draws.variances, reach, np.log, np.exp),
        shares=_normal_intervals(result.explained_variance_ratio, draws.shares, reach, _logit, special.expit),
        loadings=_loading_intervals(result, draws.loadings, reach),
        model=Model(result),
        n=n,
    )


def _block_bootstrap_for(fits: Refitter, result: Result, repeats: Floats) -> BlockBootstrap | None:
    """The way to resample the fitted rows if they depend on one another, and otherwise None."""
    k, d = result.components.shape
    first_variables = np.eye(min(d, _LEADING), d)
    directions = np.vstack([result.components[:_LEADING], first_variables])
    scores, variables = np.split(fits.projected(result, directions), [min(k, _LEADING)], axis=1)
    return BlockBootstrap.of(scores, variables, repeats)


def _fit_resamples(
    fits: Refitter, result: Result, repeats: Floats, blocks: BlockBootstrap | None, n_resamples: int
) -> _Draws:
    k, d = result.components.shape
    count = k
    if fits.options.steps.missing != "iterative":  # where the count also sets the fills
        count += _SPARE_COMPONENTS
    rng = np.random.default_rng([fits.options.random_state, 2])
    variances = np.empty((n_resamples, k))
    shares = np.empty((n_resamples, k))
    loadings = np.empty((n_resamples, d, k))
    for i in range(n_resamples):
        drawn = resampled(repeats, rng) if blocks is None else blocks.resampled(len(repeats), rng)
        try:
            refit = fits.fit(count, drawn)
        except InputError as error:
            raise InputError(f"The data are too few to resample. In one resample: {error}") from None
        variances[i], loadings[i] = _matched(refit, result)
        shares[i] = variances[i]
        if refit.total_variance:
            shares[i] /= refit.total_variance
    return _Draws(variances, shares, loadings)


def _matched(refit: Result, original: Result) -> tuple[Floats, Floats]:
    """A resample's variances and loadings, in the order and with the signs that best match the original fit's."""
    if refit.n_components < original.n_components:
        raise InputError(
            f"A resample has too few different rows for {original.n_components} components. Keep fewer: about half "
            "the number of rows at most."
        )
    cosines = original.components @ refit.components.T
    components, matches = linear_sum_assignment(-np.abs(cosines))
    signs = np.where(cosines[components, matches] < 0, -1, 1)
    return refit.explained_variance[matches], refit.loading_matrix()[:, matches] * signs


def _reach(level: float, n: float, n_resamples: int, blocks: BlockBootstrap | None) -> float:
    """How far an interval reaches to each side, in standard deviations of the resamples' estimates.

    It comes from Student's t, as both the n observations and the resamples are finite.
    """
    degrees_of_rows = max(n - 1, 1)
    widening = np.sqrt(n / (n - 1))
    if blocks is not None:
        degrees_of_rows = min(degrees_of_rows, blocks.n_units / blocks.run_length)
        widening = max(widening, blocks.widening)
    degrees = 1 / (1 / degrees_of_rows + 1 / (n_resamples - 1))
    return float(special.stdtrit(degrees, (1 + level) / 2) * widening)


def _logit(shares: Floats) -> Floats:
    """The log odds of shares, kept finite for a share of 1."""
    return np.asarray(special.logit(np.minimum(shares, 1 - 1e-16)))


def _normal_intervals(
    estimate: Floats,
    draws: Floats,
    reach: float,
    to_scale: Callable[[Floats], Floats],
    from_scale: Callable[[Floats], Floats],
) -> pd.DataFrame:
    """An interval for each component's positive estimate, worked out on a scale where the error is nearly normal."""
    scaled_draws = to_scale(np.clip(draws, 1e-300, None))
    scaled_estimate = to_scale(np.clip(estimate, 1e-300, None))
    # Sampling spreads eigenvalues apart, so the bias is taken off.
    centre = 2 * scaled_estimate - scaled_draws.mean(axis=0)
    half_width = reach * scaled_draws.std(axis=0, ddof=1)
    columns = {
        "estimate": estimate,
        "lower": np.minimum(from_scale(centre - half_width), estimate),
        "upper": np.maximum(from_scale(centre + half_width), estimate),
    }
    table = pd.DataFrame(columns, pd.Index(component_names(len(estimate)), name="component"))
    return table.where(np.broadcast_to(estimate[:, None] > 0, table.shape), 0.0)


def _loading_intervals(result: Result, draws: Floats, reach: float) -> pd.DataFrame:
    """Percentile intervals for the loadings, with the tails that a normal variable has beyond `reach`."""
    tail = 100 * special.ndtr(-reach)
    lower, upper = np.percentile(draws, [tail, 100 - tail], axis=0, method="median_unbiased")
    tables = {"estimate": result.loading_matrix(), "lower": lower, "upper": upper}
    return by_heading_and_component(tables, result.layout.variable_index("variable"))
