"""`from_covariance`: a model from S alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from pcakit._base import Array, Floats, InputError, Workers, counted, option_value, tuning, whole_number
from pcakit._findings import give
from pcakit._fit.covariance_checks import checked_matrix, with_both_triangles
from pcakit._fit.stages.answer import answer_of
from pcakit._job.goal import DEFAULT_COMPONENTS, check_count, make_goal, wanted_count
from pcakit._job.options import Options
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Layout, Model, Result, Spectrum, Training
from pcakit._model.result import NO_MATRIX
from pcakit._prepare import adjust
from pcakit._solvers.explicit import solve_matrix
from pcakit._sources import counts_as_float32, real_array
from pcakit._sources.given_values import by_name, vector
from pcakit._sources.typed_names import as_stored

#: The power of its variance that each rule of scaling divides a variable by.
_POWERS = {"none": 0, "unit": 1 / 2, "pareto": 1 / 4}


@naming_absent_libraries
def from_covariance(
    S: ArrayLike,
    n_components: int | float | None = None,
    *,
    mean: ArrayLike | None = None,
    feature_names: Sequence[str] | None = None,
    scale: bool | Literal["pareto"] | ArrayLike | None = None,
    n_samples: int | None = None,
) -> Model:
    """The PCA of a covariance or correlation matrix.

    Parameters
    ----------
    S : array or frame of shape (n_variables, n_variables)
        Symmetric and positive semidefinite, to rounding: also that of a table printed to a few decimals.
        One triangle may be NaN.
    n_components : int or float, optional
        A count, or a share of the trace in (0, 1) to keep at least. The default is min(n_variables, 50).
    mean : vector, optional
        What `transform` subtracts from each row. The default is zeros.
    feature_names : sequence of str, optional
        The default is a frame's column names, or V1, V2, …
    scale : bool, "pareto" or vector, optional
        As in `fit`: True analyses the correlations of a covariance matrix. For a correlation matrix, give the
        variables' standard deviations. Either way `transform` then takes rows in their own units.
    n_samples : int, optional
        The number of rows behind S, which `stats.adequacy` and `stats.choose_k` need.

    Examples
    --------
    >>> import pcakit
    >>> model = pcakit.from_covariance([[5, 2], [2, 2]])
    >>> model.explained_variance
    array([6., 1.])
    >>> round(model.variance_along([-1, 2]), 12)
    1.0
    """
    options = Options.of(n_components=n_components, scale=scale)
    if feature_names is None and hasattr(S, "columns"):
        feature_names = list(S.columns)
    entries = real_array(S.toarray() if hasattr(S, "toarray") else S, "The entries of S")
    is_float32 = counts_as_float32(entries.dtype)
    roundoff = float(np.finfo(entries.dtype if is_float32 else float).eps)
    names = None if feature_names is None else tuple(map(str, feature_names))
    _check_shape(entries, names)
    d = len(entries)
    centre = _centre(mean, d, names)
    n = 0 if n_samples is None else whole_number("n_samples", n_samples, 2)

    whole = with_both_triangles(np.array(entries, float))
    unscaled, rounding_notes = checked_matrix(whole, slack=max(1e-10, 8 * roundoff), names=names)
    divisors, factor = _scaling(options, whole.diagonal(), names)
    matrix = unscaled * factor * factor[:, None]
    variance = matrix.diagonal().copy()
    total = float(variance.sum())
    steps = adjust.standardising(centre, options.steps.scale_rule or "none", divisors)
    training = Training(
        deviation=np.sqrt(variance) * divisors,
        variance=variance,
        is_float32=is_float32,
        ddof=1,
        weight=n,
        weight_squares=n,
        n_rows=n,
    )

    ample_rows = d + DEFAULT_COMPONENTS  # so that only the variables limit the count
    count = wanted_count(options, ample_rows, d, is_float32)
    check_count(count, None, d)
    goal = make_goal(options, count, is_float32, small=True)
    with Workers(options.threads, limit_blas=d > tuning.TINY_SIDE) as workers:
        solution = solve_matrix(matrix, goal, workers, roundoff)
    answer = answer_of(
        solution=solution, goal=goal, wanted=count, steps=steps, training=training, data_roundoff=0.0, n_passes=0
    )
    findings = (*answer.findings, *rounding_notes)
    give(findings)

    spectrum = Spectrum(
        tail_values=answer.tail.values * total,
        tail_variance=answer.tail.variance * total,
        count_given=n_components is not None,
        covariance=matrix if d <= tuning.KEPT_ORDER else NO_MATRIX,
    )
    result = Result(
        components=answer.components,
        explained_variance=answer.shares * total,
        total_variance=total,
        n_samples=None if n_samples is None else n,
        findings=findings,
        accuracy=answer.accuracy,
        steps=steps,
        training=training,
        layout=_layout(d, names, feature_names),
        spectrum=spectrum,
    )
    return Model(result)


def _check_shape(entries: Array, names: Sequence[str] | None) -> None:
    if entries.ndim != 2 or entries.shape[0] != entries.shape[1] or not entries.size:
        raise InputError(f"S must be a square matrix, and has shape {entries.shape}. For raw data, use fit.")
    d = len(entries)
    if names is not None and not len(names) == len(set(names)) == d:
        raise InputError(f"feature_names must be {counted(d, 'different name')}, one for each variable of S.")


def _centre(mean: ArrayLike | None, d: int, names: Sequence[str] | None) -> Floats:
    if mean is None:
        return np.zeros(d)
    centre = vector("mean", by_name("mean", mean, names))
    if len(centre) != d or not np.isfinite(centre).all():
        raise InputError(f"mean must be {counted(d, 'finite number')}, one for each variable of S.")
    return centre


def _scaling(options: Options, variance: Floats, names: Sequence[str] | None) -> tuple[Floats, Floats]:
    """The divisors, and the factor that takes S to the scaled variables. A correlation matrix is of those already."""
    rule = options.steps.scale_rule or "none"
    if rule == "binomial":
        raise InputError(option_value(scale="binomial"), " needs allele counts. Give True, or the standard deviations.")
    if rule != "given":
        divisors = np.where(variance > 0, variance, 1) ** _POWERS[rule]
        return divisors, 1 / divisors

    d = len(variance)
    divisors = vector("scale", by_name("scale", options["scale"], names))
    if len(divisors) != d:
        raise InputError(f"scale has {len(divisors):,} entries for {counted(d, 'variable')}.")
    holds_correlations = np.allclose(variance, 1, rtol=0, atol=1e-6)
    factor = np.ones(d) if holds_correlations else 1 / divisors
    return divisors, factor


def _layout(d: int, names: tuple[str, ...] | None, typed_names: Sequence[Any] | None) -> Layout:
    """The layout of d variables. Names that were not all text are also kept with their types."""
    layout = Layout(d, np.arange(d), names)
    if typed_names is None or all(isinstance(name, str) for name in typed_names):
        return layout
    return replace(layout, traits={"typed_names": list(map(as_stored, typed_names))})
