"""A value of its own for each gap, as regularised iterative PCA gives them."""

from dataclasses import dataclass

import numpy as np

from pcakit._types import Floats, Positions

#: Numbers in the k × k systems that are built at a time.
_SYSTEM_CELLS = 1 << 21


@dataclass(frozen=True)
class CellFills:
    keys: Positions  # row · width + column, ascending
    width: int
    values: Floats

    def at(self, rows: Positions, columns: Positions) -> Floats:
        """NaN for a gap that has no value here."""
        keys = rows * self.width + columns
        found = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[found] == keys, self.values[found], np.nan)


def completed(rows: Positions, columns: Positions, scores: Floats, components: Floats, shrinkage: Floats) -> Floats:
    """The standardised values z at which refilling these gaps from the shrunk reconstruction changes nothing.

    `rows` ascend, and `scores` were taken with z = 0 in the gaps. With M the components' entries at a row's gaps
    and Φ the shrinkage, z = Mᵀ Φ (scores + M z), which is a k × k system for each row.
    """
    root = np.sqrt(np.minimum(shrinkage, 1 - 1e-10))
    shrunk, k = components.T * root, len(root)
    values = np.empty(len(rows))
    row_starts = np.flatnonzero(np.diff(rows, prepend=-1))
    cuts = row_starts[np.flatnonzero(np.diff(row_starts // max(1, _SYSTEM_CELLS // k**2), prepend=-1))]
    for first, last in zip(cuts, [*cuts[1:], len(rows)], strict=True):
        entries = shrunk[columns[first:last]]
        own_rows, starts, owner = np.unique(rows[first:last], return_index=True, return_inverse=True)
        systems = np.eye(k) - np.add.reduceat(entries[:, :, None] * entries[:, None, :], starts)
        solved = np.linalg.solve(systems, (scores[own_rows] * root)[:, :, None])[:, :, 0]
        values[first:last] = np.einsum("ij,ij->i", entries, solved[owner])
    return values
