"""Whether a matrix S that the user gives is a covariance matrix, to rounding."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pcakit._base import Array, Floats, InputError, counted
from pcakit._findings import Finding, note
from pcakit._solvers.explicit import without_negative_part

#: A printed table has up to so many decimals. A matrix with more counts as having `_UNROUNDED` of them.
_MAX_DECIMALS = 6
_UNROUNDED = 99
#: Whole numbers are taken as exact if any variance is below this.
_MIN_ROUNDED_VARIANCE = 20
#: No rounding explains a negative eigenvalue of the correlations from this share of their largest.
_MAX_NEGATIVE_SHARE = 0.05


def with_both_triangles(matrix: Floats) -> Floats:
    """The matrix with a triangle that is all NaN filled from the other."""
    for oriented in (matrix, matrix.T):
        upper = oriented[np.triu_indices(len(oriented), 1)]
        if np.isnan(upper).all():
            return np.where(np.isnan(oriented), oriented.T, oriented)
    return matrix


def checked_matrix(matrix: Floats, slack: float, names: Sequence[str] | None) -> tuple[Floats, list[Finding]]:
    """S made exactly symmetric, and a note if it had to be mended for its rounding.

    It is judged as a correlation matrix, so that units do not matter. `slack` is the relative error of an entry.
    """
    _check_entries(matrix, names)
    deviation = np.sqrt(matrix.diagonal())
    deviation[deviation == 0] = deviation.max() or 1
    correlations = matrix / deviation / deviation[:, None]

    asymmetry = np.abs(correlations - correlations.T)
    i, j = np.unravel_index(asymmetry.argmax(), asymmetry.shape)
    if asymmetry[i, j] > slack:
        raise InputError(
            f"S is not symmetric: {_entry(i, j, names)} is {matrix[i, j]:.12g} and {_entry(j, i, names)} is "
            f"{matrix[j, i]:.12g}. Correct the entry, or give one triangle alone."
        )
    spectrum = np.linalg.eigvalsh(correlations)
    symmetric = matrix / 2 + matrix.T / 2
    if spectrum[0] < -slack * spectrum[-1]:
        return _mended(symmetric, spectrum, slack)
    return symmetric, []


def _entry(i: Any, j: Any, names: Sequence[str] | None) -> str:
    return f"S[{i}, {j}]" if names is None else f"S[{names[i]!r}, {names[j]!r}]"


def _check_entries(matrix: Floats, names: Sequence[str] | None) -> None:
    """Refuses an entry that is not finite, and a negative variance."""
    if not np.isfinite(matrix).all():
        i, j = np.argwhere(~np.isfinite(matrix))[0]
        raise InputError(
            f"{_entry(i, j, names)} is {matrix[i, j]}. Every entry must be finite, or one whole triangle missing."
        )
    i = matrix.diagonal().argmin()
    if matrix[i, i] < 0:
        raise InputError(
            f"S is not positive semidefinite: the variance {_entry(i, i, names)} is negative ({matrix[i, i]:g})."
        )


def _mended(matrix: Floats, spectrum: Array, slack: float) -> tuple[Floats, list[Finding]]:
    """The matrix without its negative eigenvalues, which are refused unless its rounding explains them.

    `spectrum` holds the ascending eigenvalues of its correlations.
    """
    d = len(matrix)
    decimals = _decimals(matrix, slack)
    mended, negative = without_negative_part(matrix)
    lowest = negative.min(initial=0)
    # Entries rounded to a step h move an eigenvalue by about 2 h √(d / 12), and never by more than h d / 2.
    is_within_rounding = -lowest <= 0.1**decimals * min(d / 2, d**0.5)
    is_slight = spectrum[0] > -_MAX_NEGATIVE_SHARE * spectrum[-1]
    may_be_rounded = decimals > 0 or matrix.diagonal().min() >= _MIN_ROUNDED_VARIANCE
    if not (is_within_rounding and is_slight and may_be_rounded):
        raise InputError(
            f"S is not positive semidefinite: its correlation matrix has the negative eigenvalue {spectrum[0]:.3g}, "
            "so no data have this covariance. Check the entries; rounding and pairwise deletion can cause this."
        )
    message = (
        f"S is rounded to {counted(decimals, 'decimal')}, which explains its eigenvalue of {lowest:.2g}. "
        "That was taken as 0."
    )
    return mended, [note("rounded-matrix", message)]


def _decimals(matrix: Floats, slack: float) -> int:
    """The fewest decimals to which the entries may have been rounded."""
    for decimals in range(_MAX_DECIMALS + 1):
        if np.allclose(matrix, matrix.round(decimals), rtol=slack, atol=0):
            return decimals
    return _UNROUNDED
