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

_N_BINS = 32
#: The curves that are tried have every combination of a depth, a threshold on N, a shape of N, and a floor.
_N_DEPTHS = 40
_THRESHOLDS = 1, 2, 3, 5, 10, 30
_SHAPES = 0.5, 1.5, 5, 30
_FLOORS = 0.1, 0.4, 1.5  # which are added to x, in units of the smallest x above 0
#: The values of c that are tried with each curve.
_CHANCES = 0.0005, 0.005, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95
#: The gain in log likelihood over chance alone that a filter must show.
_MIN_EVIDENCE = 7


class Absence(NamedTuple):
    """What is likely to have become of each gene."""

    filtered: Floats  # the probability that a filter took it, which is 0 if it is present
    remaining: Floats  # if one did, its expected count over that in training

    @classmethod
    def by_chance(cls, n_genes: int) -> "Absence":
        """The absence of genes from a table that no filter has touched."""
        return cls(filtered=np.zeros(n_genes), remaining=np.zeros(n_genes))


class _Filter(NamedTuple):
    """A filter of rare genes. Each field is one number, or a column of them for several filters."""

    depth: Floats  # the mean of N over x
    threshold: Floats
    shape: Floats
    floor: Floats

    def share_taken(self, abundance: Floats) -> Floats:
        """f(x), the probability that the filter removes a gene of this abundance."""
        from scipy.special import betainc

        means = self.depth * (abundance + self.floor)
        return np.asarray(betainc(self.shape, self.threshold, self.shape / (self.shape + means)))

    def remaining(self, abundance: Floats) -> Floats:
        """The share of its usual count that a removed gene had: E[N | N is below the threshold] / E[N]."""
        from scipy.special import betainc

        if self.threshold == 1:
            return np.zeros(len(abundance))
        odds = self.shape / (self.shape + self.depth * (abundance + self.floor))
        below = betainc(self.shape + 1, self.threshold - 1, odds)
        return np.asarray(below / np.maximum(self.share_taken(abundance), 1e-300))


def absence_of(abundance: Floats, is_present: Array) -> Absence:
    """How likely each gene is to have been filtered out. `abundance` is 0 for one that training never detected."""
    if is_present.all() or len(np.unique(abundance)) < 3:
        return Absence.by_chance(len(abundance))

    # The curve is fitted to bins of about equally many genes.
    ordered = np.sort(abundance)
    bins = np.searchsorted(ordered, abundance) * _N_BINS // len(ordered)
    _, bins = np.unique(bins, return_inverse=True)
    n_genes = np.bincount(bins)
    n_absent = np.bincount(bins, ~is_present)
    centres = np.bincount(bins, abundance) / n_genes

    def log_likelihood(absent_shares: Floats) -> Floats:
        shares = np.clip(absent_shares, 1e-4, 1 - 1e-4)
        return np.asarray(np.log(shares) @ n_absent + np.log1p(-shares) @ (n_genes - n_absent))

    filters = _candidate_filters(smallest=ordered[ordered > 0][0], largest=centres[-1])
    taken_by_bin = filters.share_taken(centres)
    likelihoods = np.array([log_likelihood(chance + (1 - chance) * taken_by_bin) for chance in _CHANCES])
    of_chance_alone = log_likelihood(np.full(len(centres), 1 - is_present.mean()))
    if likelihoods.max() < of_chance_alone + _MIN_EVIDENCE:
        return Absence.by_chance(len(abundance))

    chance_index, filter_index = np.unravel_index(likelihoods.argmax(), likelihoods.shape)
    chance = _CHANCES[chance_index]
    best = _Filter._make(field[filter_index] for field in filters)
    taken = best.share_taken(abundance)
    filtered = np.where(is_present, 0, taken / (chance + (1 - chance) * taken))  # by Bayes' rule
    return Absence(filtered=filtered, remaining=best.remaining(abundance))


def _candidate_filters(smallest: float, largest: float) -> _Filter:
    """All the filters that are tried, for abundances in this range."""
    middles = np.geomspace(smallest / 10, largest, _N_DEPTHS)  # the abundances at which the mean of N is the threshold
    grids = np.meshgrid(middles, _THRESHOLDS, _SHAPES, smallest * np.array(_FLOORS))
    middle, threshold, shape, floor = (grid.reshape(-1, 1) for grid in grids)
    return _Filter(depth=threshold / middle, threshold=threshold, shape=shape, floor=floor)
