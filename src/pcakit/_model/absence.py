"""Why a table of counts lacks some of a model's genes: by chance, or because a filter found them too rare.

A filter takes rare genes and spares common ones, and chance takes both alike. A gene with the training abundance x is
taken to be detected N times in the new table, where N is negative binomial with a mean in proportion to x. The filter
removes it if N is below a threshold, which happens with the probability f(x). With the share c lost by chance,

    π(x) = c + (1 − c) f(x)

of such genes are absent. That curve is fitted to which columns there are, and looks at no row.
"""

from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats

_N_BINS, _N_DEPTHS = 32, 40
#: The curves that are tried: thresholds on N, its shapes, and what is added to x, in units of the smallest above 0.
_THRESHOLDS, _SHAPES, _FLOORS = (1, 2, 3, 5, 10, 30), (0.5, 1.5, 5, 30), (0.1, 0.4, 1.5)
_CHANCES = 0.0005, 0.005, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95
#: The gain in log likelihood over chance alone that a filter must show.
_EVIDENCE = 7


class Absence(NamedTuple):
    """For each gene."""

    filtered: Floats  # the probability that a filter took it, which is 0 if it is present
    remaining: Floats  # if one did, its expected count over that in training

    @classmethod
    def by_chance(cls, n_genes: int) -> "Absence":
        return cls(np.zeros(n_genes), np.zeros(n_genes))


class _Filter(NamedTuple):
    """Each field is one number, or a column of them for several curves."""

    depth: Floats  # the mean of N over x
    threshold: Floats
    shape: Floats
    floor: Floats

    def share_taken(self, abundance: Floats) -> Floats:
        """f(x)."""
        from scipy.special import betainc

        means = self.depth * (abundance + self.floor)
        return np.asarray(betainc(self.shape, self.threshold, self.shape / (self.shape + means)))

    def remaining(self, abundance: Floats) -> Floats:
        """E[N | N is below the threshold] / E[N]."""
        from scipy.special import betainc

        if self.threshold == 1:
            return np.zeros(len(abundance))
        odds = self.shape / (self.shape + self.depth * (abundance + self.floor))
        below = betainc(self.shape + 1, self.threshold - 1, odds)
        return np.asarray(below / np.maximum(self.share_taken(abundance), 1e-300))


def absence_of(abundance: Floats, is_present: Array) -> Absence:
    """`abundance` is 0 for a gene that was never detected in training."""
    if is_present.all() or len(np.unique(abundance)) < 3:
        return Absence.by_chance(len(abundance))
    ordered = np.sort(abundance)
    bins = np.searchsorted(ordered, abundance) * _N_BINS // len(ordered)
    bins = np.unique(bins, return_inverse=True)[1]
    n_genes, n_absent = np.bincount(bins), np.bincount(bins, ~is_present)
    centres = np.bincount(bins, abundance) / n_genes

    def log_likelihood(absent_shares: Floats) -> Floats:
        shares = np.clip(absent_shares, 1e-4, 1 - 1e-4)
        return np.asarray(np.log(shares) @ n_absent + np.log1p(-shares) @ (n_genes - n_absent))

    smallest = ordered[ordered > 0][0]
    middles = np.geomspace(smallest / 10, centres[-1], _N_DEPTHS)  # where the mean of N is the threshold
    grids = np.meshgrid(middles, _THRESHOLDS, _SHAPES, smallest * np.array(_FLOORS))
    middle, threshold, shape, floor = (grid.reshape(-1, 1) for grid in grids)
    curves = _Filter(threshold / middle, threshold, shape, floor)
    taken = curves.share_taken(centres)
    fits = np.array([log_likelihood(chance + (1 - chance) * taken) for chance in _CHANCES])
    if fits.max() < log_likelihood(np.full(len(centres), 1 - is_present.mean())) + _EVIDENCE:
        return Absence.by_chance(len(abundance))
    of_chance, of_curve = np.unravel_index(fits.argmax(), fits.shape)
    chance, curve = _CHANCES[of_chance], _Filter(*(field[of_curve] for field in curves))
    taken = curve.share_taken(abundance)
    return Absence(np.where(is_present, 0, taken / (chance + (1 - chance) * taken)), curve.remaining(abundance))
