"""Rotations that make components easier to read: varimax, promax and direct oblimin."""

from typing import Literal, NamedTuple

import numpy as np

from pcakit._base import Floats, InputError, Workers, choice, flag, option
from pcakit._findings import advise
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Rotation, Turn, Turned, plain_result_of
from pcakit._solvers.linalg import with_positive_lead
from pcakit.stats._rotation_criteria import oblimin, varimax, with_unit_scores

ROTATIONS = ("varimax", "promax", "oblimin")
_PROMAX_POWER = 4
#: Rotated components that correlate more than this all but coincide.
_MAX_CORRELATION = 0.99


class _Rotated(NamedTuple):
    """What a matrix makes of some loadings."""

    pattern: Floats  # the rotated loadings
    correlations: Floats  # between the rotated components
    variances: Floats  # that each of those explains

    @classmethod
    def of(cls, loadings: Floats, matrix: Floats) -> "_Rotated":
        pattern = loadings @ matrix
        correlations: Floats = np.asarray(np.linalg.inv(matrix.T @ matrix))
        variances = (pattern * (pattern @ correlations)).sum(axis=0)
        return cls(pattern, correlations, variances)


@naming_absent_libraries
def rotate(
    model: Model, method: Literal["varimax", "promax", "oblimin"] = "varimax", *, normalize: bool = True
) -> Rotation:
    """Rotate the model's components so that each variable loads on few of them.

    All the model's components are rotated, so truncate it first to the number that you want.

    Parameters
    ----------
    method
        "varimax" keeps the components uncorrelated (Kaiser, Psychometrika 23, 1958).
        "promax" starts from varimax and lets them correlate, with the power 4 (Hendrickson and White, British Journal
        of Statistical Psychology 17, 1964).
        "oblimin" is direct oblimin with δ = 0, which does so too (Jennrich and Sampson, Psychometrika 31, 1966).
    normalize : bool
        Whether to give every variable the same weight, as Kaiser proposed.
    """
    result = plain_result_of(model)
    choice("method", method, ROTATIONS)
    if not result.explained_variance.all():
        raise InputError("Components with no variance cannot be rotated. Keep fewer, as with model.truncate(k).")
    from_whitened = _whitened_to_rotated(result.loading_matrix(), method, flag("normalize", normalize))
    matrix = from_whitened / np.sqrt(result.explained_variance)[:, None]
    k = result.n_components
    return Rotation(model, Turn(matrix=matrix, offset=np.zeros(k), deviations=np.ones(k), prefix="RC"))


def rotate_aligned(aligned: Turned, method: str, normalize: bool) -> Turned:
    """Rotate an aligned model as the model that it was aligned to would be rotated.

    The alignment holds that model's components, as far as the new ones span them.
    """
    result = aligned.result
    turn = aligned.turn
    if turn.prefix == "RC":
        raise InputError("This model is rotated already. Leave out ", option("rotate"), ".")
    if not turn.deviations.all():
        raise InputError("Components with no variance cannot be rotated. Keep fewer.")
    loadings = result.components.T @ turn.matrix * turn.deviations
    matrix = _whitened_to_rotated(loadings, method, normalize) / turn.deviations[:, None]
    both = Turn(matrix=turn.matrix @ matrix, offset=turn.offset @ matrix, deviations=np.ones(len(matrix)), prefix="RC")
    return Turned(result, both)


def _whitened_to_rotated(loadings: Floats, method: str, normalize: bool) -> Floats:
    """The matrix that takes scores of unit variance to the rotated scores, which come by falling variance."""
    matrix = _rotation_of_loadings(loadings, method, normalize)
    unordered = _Rotated.of(loadings, matrix)
    order = np.argsort(-unordered.variances, kind="stable")
    _, signs = with_positive_lead(unordered.pattern.T)
    matrix = (matrix * signs)[:, order]

    rotated = _Rotated.of(loadings, matrix)
    largest_correlation = np.abs(np.triu(rotated.correlations, 1)).max()
    if rotated.variances.min() <= 0 or largest_correlation > _MAX_CORRELATION:
        raise InputError(
            f"{method.title()} has no useful answer here: its components all but coincide, as happens when one "
            "variable's units swamp the rest. Keep fewer components, or use varimax.",
            advise("Or fit with", scale=True),
        )
    return np.asarray(np.linalg.inv(matrix).T)


def _rotation_of_loadings(loadings: Floats, method: str, normalize: bool) -> Floats:
    """The matrix by which the method multiplies the loadings, with its columns in any order and of any sign."""
    scaled = loadings / np.abs(loadings).max()
    lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
    has_loadings = lengths[:, 0] > 1e-12
    weighted = scaled[has_loadings]
    if normalize:
        weighted = weighted / lengths[has_loadings]
    with Workers(1, limit_blas=weighted.size > 10_000):  # BLAS's threads would slow so many small products
        matrix = varimax(weighted)
        if method == "oblimin":
            matrix = oblimin(weighted, starts=[matrix, np.eye(len(matrix))])
    if method == "promax":
        matrix = matrix @ _promax(scaled @ matrix)
    return matrix


def _promax(loadings: Floats) -> Floats:
    """The matrix that takes varimax loadings closest to their signed powers, in which the small ones all but vanish."""
    target = loadings * np.abs(loadings) ** (_PROMAX_POWER - 1)
    matrix = np.linalg.lstsq(loadings, target / np.abs(target).max(axis=0))[0]
    return with_unit_scores(np.asarray(matrix))
