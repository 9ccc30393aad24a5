"""Arithmetic on arrays that several parts need."""

from typing import Any

import numpy as np

from pcakit._base.types import Array, Floats, Positions


def ratio(numerator: Any, denominator: Any) -> Floats:
    """The quotient of two arrays, with NaN wherever the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))


# On a short vector, NumPy's own `ones`, `max`, `any` and `sum` take several times as long as these.
_SHORT = 100


def ones(length: int) -> Floats:
    vector = np.empty(length)
    vector.fill(1.0)
    return vector


def largest(vector: Array) -> float:
    """The largest entry, or NaN if there is one."""
    return float(vector[vector.argmax()])


def has_any(vector: Array) -> bool:
    """Whether any entry is true, or other than 0."""
    return any(vector.tolist()) if len(vector) <= _SHORT else bool(vector.any())


def sum_of(vector: Array) -> float:
    return float(sum(vector.tolist()) if len(vector) <= _SHORT else vector.sum())


def scattered(values: Array, positions: Positions, width: int, others: float = 0.0) -> Array:
    """An array with a last axis of this width, which holds the values at these positions and `others` elsewhere."""
    shape = (*values.shape[:-1], width)
    wide = np.full(shape, others, values.dtype) if others else np.zeros(shape, values.dtype)
    wide[..., positions] = values
    return wide
