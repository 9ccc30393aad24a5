"""Close relatives among a few samples, by KING's estimate (Manichaikul et al., Bioinformatics 26, 2010).

It rests on the two samples' own heterozygosity, so two members of a small or distant population do not pass for kin.
"""

import numpy as np

from pcakit._base import Array, Positions

#: A close kinship lies above this, which is between those of the second degree, 1/8, and of the third, 1/16.
_CLOSE_KINSHIP = 2**-3.5
#: By how many standard errors a pair must exceed it.
_STANDARD_ERRORS = 2


def surplus_relatives(copies: Array) -> Positions:
    """The rows to leave out so that no close pair is left. Every family keeps a member."""
    are_close = _are_close(copies)
    surplus = []
    while are_close.any():
        most_related = int(are_close.sum(axis=1).argmax())
        surplus.append(most_related)
        are_close[most_related, :] = False
        are_close[:, most_related] = False
    return np.array(sorted(surplus), np.intp)


def _are_close(copies: Array) -> Array:
    """For each pair of samples, whether their kinship φ is surely close.

    φ = 1/2 − Σ (a − b)² / (4 h), where h counts the heterozygous calls of the sample that has fewer.
    """
    has_none, has_one, has_two = ((copies == count).astype(np.float32) for count in range(3))
    one_apart = has_one @ (has_none + has_two).T
    one_apart = one_apart + one_apart.T
    two_apart = has_none @ has_two.T
    two_apart = two_apart + two_apart.T
    heterozygous = has_one @ (has_none + has_one + has_two).T  # where the other sample has a call too
    h = np.minimum(heterozygous, heterozygous.T)

    squares = one_apart + 4 * two_apart
    standard_error = np.sqrt(one_apart + 16 * two_apart + h)
    are_close = squares + _STANDARD_ERRORS * standard_error < 4 * h * (0.5 - _CLOSE_KINSHIP)
    np.fill_diagonal(are_close, val=False)
    return np.asarray(are_close)
