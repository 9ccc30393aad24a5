"""The variance along any direction, as far as the kept components tell it."""

from typing import Any

import numpy as np

from pcakit._base import InputError, counted
from pcakit._model.result import Result
from pcakit._sources.given_values import by_name, vector


def variance_along(result: Result, direction: Any) -> float:
    """uᵀSu, for this direction at unit length. It refuses if the discarded components could change the answer."""
    u = vector("direction", by_name("direction", direction, result.layout.names and result.feature_names))
    if len(u) != len(result.mean) or not 0 < np.abs(u).max() < np.inf:
        raise InputError(f"direction must be {len(result.mean):,} finite numbers, one a variable, not all zero.")
    u /= np.abs(u).max()
    u /= np.linalg.norm(u)
    along = result.components @ u
    known = float(along**2 @ result.explained_variance)
    outside = float(np.sum((u - along @ result.components) ** 2))
    # No discarded component has more variance than the last one kept, or than all that is left.
    left = result.total_variance - result.explained_variance.sum()
    unknown = outside * float(np.clip(left, 0, result.explained_variance[-1]))
    spans_data = result.n_samples is not None and result.n_components >= result.n_samples - bool(result.mean.any())
    spans_data = spans_data and not left > result.accuracy.tol * result.total_variance  # as a pairwise matrix may
    if spans_data or outside <= 1e-24 or unknown <= result.accuracy.tol * known + 1e-14 * result.total_variance:
        return known
    raise InputError(
        f"This model is truncated to {counted(result.n_components, 'component')}, so it cannot know the variance "
        f"along that direction: it lies between {known:.6g} and {known + unknown:.6g}. Fit more components."
    )
