"""Two helpers that the command, the plots and the report share with the statistics."""

from dataclasses import replace
from typing import Any

import numpy as np

from pcakit._base import Floats
from pcakit._model import Result, Spectrum

#: An eigenvalue below this share of the largest is rounding error.
_NEGLIGIBLE_SHARE = 1e-14


def with_all_components(result: Result) -> Result | None:
    """The same fit with every component, or None if it has neither those nor the covariance matrix that gives them."""
    k, d = result.components.shape
    if k == d or not len(result.spectrum.tail_values):
        return result
    covariance = result.spectrum.covariance
    if not len(covariance):
        return None
    values, vectors = np.linalg.eigh(covariance)
    values = np.where(values > _NEGLIGIBLE_SHARE * values[-1], values, 0)
    spectrum = Spectrum(tail_values=np.zeros(0), tail_variance=np.zeros(0), count_given=True, covariance=covariance)
    return replace(result, components=vectors.T[::-1].copy(), explained_variance=values[::-1].copy(), spectrum=spectrum)


def ratio(numerator: Any, denominator: Any) -> Floats:
    """The quotient of two arrays, with NaN wherever the denominator is not positive."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))
