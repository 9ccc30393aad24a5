"""`from_covariance`: a model from S alone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from pcakit._base import Floats, InputError, Workers, counted
from pcakit._fit import notes
from pcakit._fit.finish import DEFAULT_COMPONENTS, check_count, finish, make_goal, wanted_count
from pcakit._fit.options import Options
from pcakit._model import Layout, Model, Spectrum, Training
from pcakit._operator import Gram
from pcakit._prepare import Centre, Fill, Pipeline, Scale
from pcakit._solvers import Solution
from pcakit._solvers.direct import solve_gram_matrix
from pcakit._sources import is_narrow, real_array
from pcakit._sources.vectors import by_name, vector


def from_covariance(
    S: ArrayLike,
    n_components: int | float | None = None,
    *,
    mean: ArrayLike | None = None,
    feature_names: Sequence[str] | None = None,
) -> Model:
    """The PCA of a covariance or correlation matrix.

    Parameters
    ----------
    S : array or frame of shape (n_variables, n_variables)
        Symmetric and positive semidefinite, to rounding: also that of a table printed to a few decimals.
    n_components : int or float, optional
        A count, or a share of the trace in (0, 1) to keep at least. The default is min(n_variables, 50).
    mean : vector, optional
        What `transform` subtracts from each row. The default is zeros.
    feature_names : sequence of str, optional
        The default is a frame's column names, or V1, V2, …

    Examples
    --------
    >>> import pcakit
    >>> model = pcakit.from_covariance([[5, 2], [2, 2]])
    >>> model.explained_variance
    array([6., 1.])
    >>> round(model.variance_along([-1, 2]), 12)
    1.0
    """
    options = Options(n_components)
    if feature_names is None and hasattr(S, "columns"):
        feature_names = list(S.columns)
    given = real_array(S.toarray() if hasattr(S, "toarray") else S, "The entries of S")
    narrow = is_narrow(given.dtype)
    roundoff = float(np.finfo(given.dtype if narrow else float).eps)
    matrix, on_rounding = _checked(np.array(given, float), max(1e-10, 8 * roundoff))
    d, variance = len(matrix), matrix.diagonal().copy()
    names = None if feature_names is None else tuple(map(str, feature_names))
    centre = np.zeros(d) if mean is None else vector("mean", by_name("mean", mean, names))
    if len(centre) != d or not np.isfinite(centre).all():
        raise InputError(f"mean must be {counted(d, 'finite number')}, one for each variable of S.")
    if names is not None and not len(names) == len(set(names)) == d:
        raise InputError(f"feature_names must be {counted(d, 'different name')}, one for each variable of S.")

    count = wanted_count(options, d + DEFAULT_COMPONENTS, d, narrow)
    check_count(count, None, d)
    goal, total = make_goal(options, count, narrow, small=True), float(variance.sum())
    steps = Pipeline([Fill(None, centre), Centre(True, centre), Scale("none", np.ones(d))])
    training = Training(np.sqrt(variance), variance, narrow)
    if total > 0:
        with Workers(options.threads, limit_blas=False) as workers:
            solution = solve_gram_matrix("covariance", Gram(matrix / total, variance / total, 0.0), goal, workers)
        # S is all there is, so its own rounding decides which variances are zero.
        null = solution.values <= solution.value_errors + d * roundoff * (solution.vectors**2 @ variance) / total
        values = np.where(np.logical_and.accumulate(null[::-1])[::-1], 0, solution.values)
        residuals = solution.residuals + (solution.values - values)
        solution = replace(solution, values=values, residuals=residuals, value_errors=0 * values, resolved=True)
    else:
        solution = Solution.of_nothing(d)
    result = finish(solution, goal, count, steps, training, 0.0, 0)
    said = (*result.notes, *on_rounding, *notes.on_null_components(result.shares))
    layout = Layout(d, np.arange(d), names)
    no_rows = np.zeros((0, len(result.shares) + 1)), np.zeros(0)
    spectrum = Spectrum(result.tail.values * total, result.tail.variance * total, *no_rows, n_components is not None)
    contents = result.components, result.shares * total, total, None, said, result.accuracy
    return Model(*contents, steps, training, layout, spectrum)


def _checked(matrix: Floats, slack: float) -> tuple[Floats, list[str]]:
    """S made exactly symmetric. It is judged as a correlation matrix, so that units do not matter."""
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.size:
        raise InputError(f"S must be a square matrix, and has shape {matrix.shape}. For raw data, use fit.")
    if not np.isfinite(matrix).all():
        i, j = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(f"S[{i}, {j}] is {matrix[i, j]}. Every entry must be finite.")
    i = matrix.diagonal().argmin()
    if matrix[i, i] < 0:
        raise InputError(f"S is not positive semidefinite: the variance S[{i}, {i}] is negative ({matrix[i, i]:g}).")
    deviation = np.sqrt(matrix.diagonal())
    deviation[deviation == 0] = deviation.max() or 1
    unit = matrix / deviation / deviation[:, None]
    i, j = np.unravel_index(np.abs(unit - unit.T).argmax(), unit.shape)
    if abs(unit[i, j] - unit[j, i]) > slack:
        raise InputError(
            f"S is not symmetric: S[{i}, {j}] is {matrix[i, j]:.12g} and S[{j}, {i}] is {matrix[j, i]:.12g}. "
            "Correct the entry, or pass (S + S.T) / 2."
        )
    spectrum = np.linalg.eigvalsh(unit)
    matrix = matrix / 2 + matrix.T / 2
    if spectrum[0] < -slack * spectrum[-1]:
        # Entries rounded to a step h move an eigenvalue by about 2 h √(d / 12), and never by more than h d / 2.
        digits = next((own for own in range(1, 7) if np.allclose(matrix, matrix.round(own), rtol=slack, atol=0)), 99)
        (values, vectors), d = np.linalg.eigh(matrix), len(matrix)
        if -values[0] <= 0.1**digits * min(d / 2, d**0.5) and spectrum[0] > -0.05 * spectrum[-1]:
            note = f"S is rounded to {counted(digits, 'decimal')}, which explains its eigenvalue of "
            note += f"{values[0]:.2g}. That was taken as 0."
            root = vectors * np.sqrt(np.maximum(values, 0))
            return root @ root.T, [note]
        raise InputError(
            f"S is not positive semidefinite: its correlation matrix has the negative eigenvalue {spectrum[0]:.3g}, "
            "so no data have this covariance. Check the entries; rounding and pairwise deletion can cause this."
        )
    return matrix, []
