"""The variance along any direction, as far as the kept components tell it."""

from typing import Any

import numpy as np

from pcakit._base import Floats, InputError, counted
from pcakit._model.result import Result
from pcakit._sources.given_values import by_name, vector


def variance_along(result: Result, direction: Any) -> float:
    """uᵀSu, for this direction at unit length. It refuses if the discarded components could change the answer."""
    u = _unit_vector(result, direction)
    along = result.components @ u
    known = float(along**2 @ result.explained_variance)
    outside = float(np.sum((u - along @ result.components) ** 2))

    # No discarded component has more variance than the last one kept, or than all that is left.
    discarded = result.total_variance - result.explained_variance.sum()
    unknown = outside * float(np.clip(discarded, 0, result.explained_variance[-1]))
    is_negligible = outside <= 1e-24 or unknown <= result.accuracy.tol * known + 1e-14 * result.total_variance
    if is_negligible or _spans_data(result, discarded):
        return known
    raise InputError(
        f"This model is truncated to {counted(result.n_components, 'component')}, so it cannot know the variance "
        f"along that direction: it lies between {known:.6g} and {known + unknown:.6g}. Fit more components."
    )


def _unit_vector(result: Result, direction: Any) -> Floats:
    """A user's direction, checked, in the order of the variables and at unit length."""
    names = result.feature_names if result.layout.has_names else None
    u = vector("direction", by_name("direction", direction, names))
    if len(u) != len(result.mean) or not 0 < np.abs(u).max() < np.inf:
        raise InputError(f"direction must be {len(result.mean):,} finite numbers, one a variable, not all zero.")
    u /= np.abs(u).max()  # so that the norm cannot overflow
    u /= np.linalg.norm(u)
    return u


def _spans_data(result: Result, discarded: float) -> bool:
    """Whether the components span all the training rows, so that no other direction has any variance."""
    if result.n_samples is None:
        return False
    max_rank = result.n_samples - 1 if result.mean.any() else result.n_samples
    leaves_variance = discarded > result.accuracy.tol * result.total_variance  # as a pairwise matrix may
    return result.n_components >= max_rank and not leaves_variance
