"""The eigenvalues that a fit leaves out, as a few dozen nodes. Outlier limits need more of them than their sum."""

from typing import NamedTuple

import numpy as np

from pcakit._base import Floats

#: So many of the largest eigenvalues have a node each, and the others share so many nodes.
_KEPT_SINGLY, _GROUPS = 32, 32
#: A tail with less of the variance than this is blurred by float32.
BLURRED_SHARE = 1e-3


class Tail(NamedTuple):
    """Node i stands for variance[i] / values[i] eigenvalues near values[i]. The values descend."""

    values: Floats
    variance: Floats

    @classmethod
    def of(cls, values: Floats, counts: Floats | None = None) -> "Tail":
        """The tail of these descending eigenvalues. The small ones are merged in groups, which keeps Σλ and Σλ²."""
        variance = values if counts is None else values * counts
        if counts is not None or (len(values) and not values[-1] > 0):
            is_kept = variance > 0
            values, variance = values[is_kept], variance[is_kept]
        if len(values) <= _KEPT_SINGLY + _GROUPS:
            return cls(values, variance)
        group_starts = _KEPT_SINGLY + np.arange(_GROUPS) * (len(values) - _KEPT_SINGLY) // _GROUPS
        starts = np.concatenate([np.arange(_KEPT_SINGLY), group_starts])
        grouped = np.add.reduceat(variance, starts)
        return cls(np.add.reduceat(variance * values, starts) / grouped, grouped)


NO_TAIL = Tail(np.zeros(0), np.zeros(0))


class Census(NamedTuple):
    """The whole spectrum, as descending nodes that each stand for so many eigenvalues."""

    values: Floats
    counts: Floats
    #: How many of the nodes below a value may stand for eigenvalues above it.
    blur: int


class Quadrature(NamedTuple):
    """The spectrum as a Lanczos run has seen it (Golub and Meurant).

    A Ritz value that has settled counts once. Any other counts by how much of the random start block lies along its
    vector.
    """

    values: Floats
    residuals: Floats
    start_weights: Floats

    def _n_settled(self) -> int:
        gaps = np.maximum(-np.diff(self.values, append=0), 0.05 * self.values)
        return int(np.logical_and.accumulate(self.residuals <= 0.5 * gaps).sum())

    def tail(self, trace: float, skip: int) -> Tail:
        """The spectrum less its `skip` largest eigenvalues, with counts scaled so that the trace comes out right."""
        values = self.values
        n_settled = self._n_settled()
        rest = slice(n_settled, None)
        counts = np.ones(len(values))
        seen = values[rest] @ self.start_weights[rest]
        if seen > 0:
            counts[rest] = self.start_weights[rest] * max(0, trace - values[:n_settled].sum()) / seen
        return Tail.of(values, np.clip(np.cumsum(counts) - skip, 0, counts))

    def census(self, size: int) -> Census:
        """The spectrum by the start block's weights alone. Unlike `tail`, it sees every copy of a tied eigenvalue."""
        width = round(self.start_weights.sum())
        return Census(self.values, np.maximum(1, self.start_weights * size / width), blur=width)

    def is_flat_at(self, k: int, aspect: float) -> bool:
        """Whether the k-th eigenvalue is among unsettled ones that all lie together, as those of noise do.

        The top of a Marchenko–Pastur law is 2 + √γ deviations above its mean, where the `aspect` γ is the length of
        the vectors over that of the data's other side.
        """
        n_settled = self._n_settled()
        values, weights = self.values[n_settled:], self.start_weights[n_settled:]
        if k <= n_settled or not weights.sum() > 0:
            return False
        mean = np.average(values, weights=weights)
        deviation = np.sqrt(np.average((values - mean) ** 2, weights=weights))
        return bool(values[0] - mean <= 1.1 * (2 + np.sqrt(max(1, aspect))) * deviation)
