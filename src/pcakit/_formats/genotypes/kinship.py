"""Close relatives among a few samples, by KING's estimate (Manichaikul et al., Bioinformatics 26, 2010).

It rests on the two samples' own heterozygosity, so two members of a small or distant population do not pass for kin.
"""

import numpy as np

from pcakit._base import Array, Positions

#: Between the kinships of the second degree, 1/8, and of the third, 1/16.
_CLOSE = 2**-3.5
#: By how many standard errors a pair must exceed it.
_SURE = 2


def _are_close(copies: Array) -> Array:
    """φ = 1/2 − Σ (a − b)² / (4 h), where h counts the heterozygous calls of the sample that has fewer."""
    none, one, two = ((copies == count).astype(np.float32) for count in range(3))
    neighbours, opposites = one @ (none + two).T, none @ two.T
    neighbours, opposites = neighbours + neighbours.T, opposites + opposites.T
    heterozygous = one @ (none + one + two).T
    fewer = np.minimum(heterozygous, heterozygous.T)
    squares, error = neighbours + 4 * opposites, np.sqrt(neighbours + 16 * opposites + fewer)
    are_close = squares + _SURE * error < 4 * fewer * (0.5 - _CLOSE)
    np.fill_diagonal(are_close, False)
    return np.asarray(are_close)


def surplus_relatives(copies: Array) -> Positions:
    """The rows to leave out so that no close pair is left. Every family keeps a member."""
    are_close, surplus = _are_close(copies), []
    while are_close.any():
        surplus.append(row := int(are_close.sum(axis=1).argmax()))
        are_close[row], are_close[:, row] = False, False
    return np.array(sorted(surplus), np.intp)
