"""`from_covariance`: a model from S alone."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from pcakit._base import Floats, InputError, Workers, counted, option_value, tuning, whole_number
from pcakit._findings import Finding, give, note
from pcakit._fit.stages.answer import answer_of
from pcakit._job.goal import DEFAULT_COMPONENTS, check_count, make_goal, wanted_count
from pcakit._job.options import Options
from pcakit._model import Layout, Model, Result, Spectrum, Training
from pcakit._model.result import NO_MATRIX
from pcakit._prepare import adjust
from pcakit._solvers.explicit import solve_matrix, without_negative_part
from pcakit._sources import counts_as_float32, real_array
from pcakit._sources.given_values import by_name, vector
from pcakit._sources.typed_names import as_stored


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
    given = real_array(S.toarray() if hasattr(S, "toarray") else S, "The entries of S")
    is_float32 = counts_as_float32(given.dtype)
    roundoff = float(np.finfo(given.dtype if is_float32 else float).eps)
    names = None if feature_names is None else tuple(map(str, feature_names))
    if given.ndim != 2 or given.shape[0] != given.shape[1] or not given.size:
        raise InputError(f"S must be a square matrix, and has shape {given.shape}. For raw data, use fit.")
    d = len(given)
    if names is not None and not len(names) == len(set(names)) == d:
        raise InputError(f"feature_names must be {counted(d, 'different name')}, one for each variable of S.")
    centre = np.zeros(d) if mean is None else vector("mean", by_name("mean", mean, names))
    if len(centre) != d or not np.isfinite(centre).all():
        raise InputError(f"mean must be {counted(d, 'finite number')}, one for each variable of S.")
    n = 0 if n_samples is None else whole_number("n_samples", n_samples, 2)
    matrix, on_rounding = _checked(whole := _completed(np.array(given, float)), max(1e-10, 8 * roundoff), names)
    divisors, factor = _scaling(options, whole.diagonal(), names)
    matrix = matrix * factor * factor[:, None]
    variance = matrix.diagonal().copy()

    count = wanted_count(options, d + DEFAULT_COMPONENTS, d, is_float32)
    check_count(count, None, d)
    goal, total = make_goal(options, count, is_float32, small=True), float(variance.sum())
    steps = adjust.standardising(centre, options.steps.scale_rule or "none", divisors)
    training = Training(np.sqrt(variance) * divisors, variance, is_float32, 1, n, n, n)
    with Workers(options.threads, limit_blas=False) as workers:
        solution = solve_matrix(matrix, goal, workers, roundoff)
    result = answer_of(solution, goal, count, steps, training, 0.0, 0)
    said = (*result.findings, *on_rounding)
    give(said)
    tail = result.tail.values * total, result.tail.variance * total
    kept = matrix if d <= tuning.KEPT_ORDER else NO_MATRIX
    spectrum = Spectrum(*tail, n_components is not None, kept)
    contents = result.components, result.shares * total, total, n or None, said, result.accuracy
    layout = Layout(d, np.arange(d), names)
    if feature_names is not None and not all(isinstance(name, str) for name in feature_names):
        layout = replace(layout, traits={"typed_names": list(map(as_stored, feature_names))})
    return Model(Result(*contents, steps, training, layout, spectrum))


def _scaling(options: Options, variance: Floats, names: Sequence[str] | None) -> tuple[Floats, Floats]:
    """The divisors, and the factor that takes S to the scaled variables. A correlation matrix is of those already."""
    rule, d = options.steps.scale_rule or "none", len(variance)
    if rule == "binomial":
        raise InputError(option_value(scale="binomial"), " needs allele counts. Give True, or the standard deviations.")
    if rule == "given":
        if len(divisors := vector("scale", by_name("scale", options["scale"], names))) != d:
            raise InputError(f"scale has {len(divisors):,} entries for {counted(d, 'variable')}.")
        return divisors, np.ones(d) if np.allclose(variance, 1, 0, 1e-6) else 1 / divisors
    divisors = np.where(variance > 0, variance, 1) ** {"none": 0, "unit": 1 / 2, "pareto": 1 / 4}[rule]
    return divisors, 1 / divisors


def _completed(matrix: Floats) -> Floats:
    """One triangle may be NaN."""
    for own in (matrix, matrix.T):
        if np.isnan(own[np.triu_indices(len(own), 1)]).all():
            return np.where(np.isnan(own), own.T, own)
    return matrix


def _checked(matrix: Floats, slack: float, names: Sequence[str] | None) -> tuple[Floats, list[Finding]]:
    """S made exactly symmetric. It is judged as a correlation matrix, so that units do not matter."""

    def entry(i: Any, j: Any) -> str:
        return f"S[{i}, {j}]" if names is None else f"S[{names[i]!r}, {names[j]!r}]"

    if not np.isfinite(matrix).all():
        i, j = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"{entry(i, j)} is {matrix[i, j]}. Every entry must be finite, or one whole triangle missing.")
    i = matrix.diagonal().argmin()
    if matrix[i, i] < 0:
        raise InputError(f"S is not positive semidefinite: the variance {entry(i, i)} is negative ({matrix[i, i]:g}).")
    deviation = np.sqrt(matrix.diagonal())
    deviation[deviation == 0] = deviation.max() or 1
    unit = matrix / deviation / deviation[:, None]
    i, j = np.unravel_index(np.abs(unit - unit.T).argmax(), unit.shape)
    if abs(unit[i, j] - unit[j, i]) > slack:
        raise InputError(
            f"S is not symmetric: {entry(i, j)} is {matrix[i, j]:.12g} and {entry(j, i)} is {matrix[j, i]:.12g}. "
            "Correct the entry, or give one triangle alone."
        )
    spectrum = np.linalg.eigvalsh(unit)
    matrix = matrix / 2 + matrix.T / 2
    if spectrum[0] < -slack * spectrum[-1]:
        # Entries rounded to a step h move an eigenvalue by about 2 h √(d / 12), and never by more than h d / 2.
        digits = next((own for own in range(7) if np.allclose(matrix, matrix.round(own), rtol=slack, atol=0)), 99)
        (mended, negative), d = without_negative_part(matrix), len(matrix)
        is_fine = digits > 0 or matrix.diagonal().min() >= 20  # small whole numbers are exact
        if (
            -negative.min(initial=0) <= 0.1**digits * min(d / 2, d**0.5)
            and spectrum[0] > -0.05 * spectrum[-1]
            and is_fine
        ):
            said = f"S is rounded to {counted(digits, 'decimal')}, which explains its eigenvalue of "
            return mended, [note("rounded-matrix", said, f"{negative.min(initial=0):.2g}. That was taken as 0.")]
        raise InputError(
            f"S is not positive semidefinite: its correlation matrix has the negative eigenvalue {spectrum[0]:.3g}, "
            "so no data have this covariance. Check the entries; rounding and pairwise deletion can cause this."
        )
    return matrix, []
