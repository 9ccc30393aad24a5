"""Arithmetic on arrays that several parts need."""

from typing import Any

import numpy as np

from pcakit._base.types import Floats


def ratio(numerator: Any, denominator: Any) -> Floats:
    """The quotient of two arrays, with NaN wherever the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))
