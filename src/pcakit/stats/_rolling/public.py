"""`rolling`, and the tables that it returns."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pcakit._base import (
    Floats,
    InputError,
    Positions,
    Workers,
    check_fits_in_memory,
    counted,
    option_name,
    whole_number,
)
from pcakit._base.progress import progress_bar
from pcakit._findings import Finding, give, warning
from pcakit._findings.finding import INACCURATE
from pcakit._formats import open_table
from pcakit._job import BudgetAndAdvice
from pcakit._job.options import options_of_fit
from pcakit._libraries import naming_absent_libraries
from pcakit._model import component_names
from pcakit._options.clashes import ROLLING
from pcakit.stats._frames import by_component
from pcakit.stats._rolling.batches import plan_batches
from pcakit.stats._rolling.dates import timeline_of
from pcakit.stats._rolling.series import Series
from pcakit.stats._rolling.signs import keep_signs
from pcakit.stats._rolling.spectra import Spectra


@dataclass(frozen=True)
class Rolling:
    """The components of each window, indexed by its last row: that row's date or name, or else its position.

    Attributes
    ----------
    variances, shares : DataFrame
        A row for each window, and a column for each component.
    loadings : DataFrame
        Components × √variance, with a row for each window and variable. So `loadings.loc[date]` is like
        `Model.loadings`, and `loadings["PC1"].unstack()` has a row for each window and a column for each variable.
    """

    variances: pd.DataFrame
    shares: pd.DataFrame
    loadings: pd.DataFrame


@naming_absent_libraries
def rolling(data: Any, k: int, *, window: int, step: int = 1, **fit_options: Any) -> Rolling:
    """Fit `k` components to each run of `window` rows, with signs that do not flip from one window to the next.

    The first window starts at the earliest row, and each later one `step` rows further on. Rows whose dates run
    backwards are taken in the order of time. Apart from its signs, a window has the numbers that `pcakit.fit` gives for
    its rows with these `fit_options`. Labels are set aside, and warnings given, once for the whole table.

    Components are in order of variance in every window. Where two swap places, each takes its sign along.
    `signs_like` sets the signs of the first window.

    Returns
    -------
    Rolling
        With the tables `variances`, `shares` and `loadings`.

    Examples
    --------
    >>> from pcakit import stats
    >>> stats.rolling([[0, 0], [1, 0], [2, 0], [4, 0]], 1, window=3).variances["PC1"].round(2).to_dict()
    {2: 1.0, 3: 2.33}
    """
    k = whole_number("k", k, 1)
    window = whole_number("window", window, 2)
    step = whole_number("step", step, 1)
    options = options_of_fit(data, fit_options, {ROLLING: True})
    with BudgetAndAdvice(options):
        series = Series(open_table(data, options["dim"]), options)
        _check_sizes(series, k, window)
        timeline = timeline_of(series)
        findings = [*series.findings(), *timeline.findings]

        starts = np.arange(0, series.n_rows - window + 1, step)
        check_fits_in_memory(8.0 * len(starts) * series.n_variables * (k + 1), "The table of every window's loadings")
        if timeline.runs_backwards:
            starts = series.n_rows - window - starts
        ends = timeline.index_at(starts if timeline.runs_backwards else starts + window - 1)

        spectra = Spectra.empty(len(starts), series.n_variables, k)
        with _progress(options.progress, len(starts)) as advance:
            left = _solve_by_sums(series, starts, window, spectra, advance)
            findings += _solve_by_fits(series, starts, window, spectra, left, ends, advance)
        keep_signs(spectra, series.first_signs)
    give(findings)
    return Rolling(
        variances=by_component(spectra.variances, ends),
        shares=by_component(spectra.shares, ends),
        loadings=_stacked(spectra.loadings, ends, series.variable_index()),
    )


def _check_sizes(series: Series, k: int, window: int) -> None:
    if window > series.n_rows:
        raise InputError(
            f"window={window:,} is longer than the data, which have {counted(series.n_rows, 'row')}. Shorten it."
        )
    limit = min(window, series.n_variables)
    if k > limit:
        raise InputError(
            f"k={k:,} is too large: with windows of {window:,} rows and {counted(series.n_variables, 'variable')}, "
            f"at most {limit:,} can be kept."
        )


@contextmanager
def _progress(is_shown: bool, n_windows: int) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with each number of windows that are done."""
    if not is_shown:
        yield lambda count: None
        return
    with progress_bar("Fitting windows") as bar:
        yield lambda count: bar(1, count / n_windows)


def _solve_by_sums(
    series: Series, starts: Positions, window: int, spectra: Spectra, advance: Callable[[int], None]
) -> Positions:
    """Fills in the windows that sums of products can serve, and returns the others."""
    is_solved = np.zeros(len(starts), bool)
    plan = plan_batches(series, starts, window, spectra.k)
    if plan is None:
        return np.arange(len(starts))

    def solve(_: None, batch: Positions) -> None:
        found, is_sound = plan.solve(starts[batch])
        spectra.put(batch, found)
        is_solved[batch] = is_sound
        advance(int(is_sound.sum()))

    with Workers(plan.n_threads, limit_blas=True) as workers:
        workers.deal(plan.batches, [None] * plan.n_threads, solve)
    return np.flatnonzero(~is_solved)


def _solve_by_fits(
    series: Series,
    starts: Positions,
    window: int,
    spectra: Spectra,
    left: Positions,
    ends: "pd.Index[Any]",
    advance: Callable[[int], None],
) -> list[Finding]:
    """Fills in the windows that are `left`, each by a fit of its own. One finding tells of all that fall short."""
    inaccurate = []
    for position in left.tolist():
        start = int(starts[position])
        try:
            result = series.fit(slice(start, start + window), spectra.k)
        except InputError as error:
            raise InputError(
                f"The window that ends at {_name(ends, position)} cannot be fitted. ", *error.args
            ) from None
        spectra.put_result(position, result, series.variables_of(result))
        if not result.accuracy.converged:
            inaccurate.append(position)
        advance(1)
    if not inaccurate:
        return []
    message = (
        f"{len(inaccurate):,} of {counted(len(starts), 'window')} fell short of the accuracy asked for, first the one "
        f"that ends at {_name(ends, inaccurate[0])}. Raise "
    )
    return [warning(INACCURATE, message, option_name("max_passes"), " or loosen ", option_name("tol"), ".")]


def _name(ends: "pd.Index[Any]", position: int) -> str:
    """A window's last row, as a message names it. A date has no time of day if that is midnight."""
    text = str(ends[position]).removesuffix(" 00:00:00")
    return f"row {text}" if text.isdecimal() else text


def _stacked(loadings: Floats, ends: "pd.Index[Any]", variables: "pd.Index[Any]") -> pd.DataFrame:
    """One table of all the loadings. The index's levels are not sorted, so `unstack` keeps the variables in order."""
    n_windows, n_variables, k = loadings.shape
    levels: list[Any] = []
    codes: list[Any] = []
    for index, repeats, tiles in ((ends, n_variables, 1), (variables, 1, n_windows)):
        for level in range(index.nlevels):
            level_codes, values = index.get_level_values(level).factorize()
            levels.append(values)
            small_codes = level_codes.astype(np.min_scalar_type(-len(values) - 1))
            codes.append(np.tile(np.repeat(small_codes, repeats), tiles))
    both = pd.MultiIndex(levels, codes, names=[*ends.names, *variables.names], verify_integrity=False)
    return pd.DataFrame(loadings.reshape(-1, k), both, component_names(k), copy=False)
