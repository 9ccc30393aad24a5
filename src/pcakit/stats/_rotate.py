"""Varimax, promax and direct oblimin."""

from typing import Any, Literal

import numpy as np

from pcakit._base import Floats, InputError, Workers, choice, flag, option
from pcakit._findings import advise
from pcakit._model import Model, Rotation, Turn, Turned, plain_result_of
from pcakit._solvers.linalg import lead_signs
from pcakit.stats._criteria import oblimin, varimax, with_unit_scores

ROTATIONS = ("varimax", "promax", "oblimin")
_PROMAX_POWER = 4


def _promax(loadings: Floats) -> Floats:
    target = loadings * np.abs(loadings) ** (_PROMAX_POWER - 1)
    return with_unit_scores(np.asarray(np.linalg.lstsq(loadings, target / np.abs(target).max(axis=0))[0]))


def rotate(
    model: Model, method: Literal["varimax", "promax", "oblimin"] = "varimax", *, normalize: bool = True
) -> Rotation:
    """Turn the model's components so that each variable loads on few of them.

    Varimax keeps them uncorrelated (Kaiser, Psychometrika 23, 1958). Promax starts from it and lets them correlate
    (Hendrickson and White, British Journal of Statistical Psychology 17, 1964), with the power 4. So does direct
    oblimin (Jennrich and Sampson, Psychometrika 31, 1966), with δ = 0. `normalize` gives every variable the same say,
    as Kaiser proposed. All the model's components are rotated: truncate it first.
    """
    result = plain_result_of(model)
    choice("method", method, ROTATIONS)
    if not result.explained_variance.all():
        raise InputError("Components with no variance cannot be rotated. Keep fewer, as with model.truncate(k).")
    matrix = _from_whitened(result.loading_matrix(), method, flag("normalize", normalize))
    k = result.n_components
    turn = Turn(matrix / np.sqrt(result.explained_variance)[:, None], np.zeros(k), np.ones(k), "RC")
    return Rotation(model, turn)


def rotate_aligned(aligned: Turned, method: str, normalize: bool) -> Turned:
    """As the other model would be rotated. The alignment holds its components, as far as the new ones span them."""
    model, turn = aligned.result, aligned.turn
    if turn.prefix == "RC":
        raise InputError("This model is rotated already. Leave out ", option("rotate"), ".")
    if not turn.deviations.all():
        raise InputError("Components with no variance cannot be rotated. Keep fewer.")
    loadings = model.components.T @ turn.matrix * turn.deviations
    matrix = _from_whitened(loadings, method, normalize) / turn.deviations[:, None]
    return Turned(model, Turn(turn.matrix @ matrix, turn.offset @ matrix, np.ones(len(matrix)), "RC"))


def _from_whitened(loadings: Floats, method: str, normalize: bool) -> Floats:
    """The matrix that takes scores of unit variance to the rotated ones."""
    unit = loadings / np.abs(loadings).max()
    lengths = np.linalg.norm(unit, axis=1, keepdims=True)
    varied = lengths[:, 0] > 1e-12
    weighed = unit[varied] / lengths[varied] if normalize else unit[varied]
    with Workers(1, limit_blas=weighed.size > 10_000):  # BLAS's threads would slow so many small products
        matrix = varimax(weighed)
        if method == "oblimin":
            matrix = oblimin(weighed, [matrix, np.eye(len(matrix))])
    if method == "promax":
        matrix = matrix @ _promax(unit @ matrix)

    def described(matrix: Floats) -> tuple[Any, Any, Any]:
        pattern, correlations = loadings @ matrix, np.linalg.inv(matrix.T @ matrix)
        return pattern, correlations, (pattern * (pattern @ correlations)).sum(axis=0)

    pattern, _, variance = described(matrix)
    matrix = (matrix * lead_signs(pattern.T))[:, np.argsort(-variance, kind="stable")]
    pattern, correlations, variance = described(matrix)
    if variance.min() <= 0 or np.abs(np.triu(correlations, 1)).max() > 0.99:
        raise InputError(
            f"{method.title()} has no useful answer here: its components all but coincide, as happens when one "
            "variable's units swamp the rest. Keep fewer components, or use varimax.",
            advise("Or fit with", scale=True),
        )
    return np.asarray(np.linalg.inv(matrix).T)
