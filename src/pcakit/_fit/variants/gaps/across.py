"""From the eigenvectors u of the rows' matrix to the components, which without gaps would be Zᵀu."""

import numpy as np

from pcakit._base import COLUMNS, Floats
from pcakit._fit.variants.gaps.table import GappyTable
from pcakit._operator import LowRank
from pcakit._prepare.marks import gap_marks
from pcakit._solvers.linalg import orthonormal

#: The leading components: at most this many, each with so many times the variance that noise has in one direction.
_MOST_LEADING, _LEAST_SIGNAL = 8, 3
_LEAST_RIDGE = 1e-6


def carried_across(table: GappyTable, values: Floats, row_vectors: Floats, single: bool) -> Floats:
    """Over a variable's observed rows the u are not orthogonal, so the leading components would leak into all others.

    Each variable is therefore regressed on those. The others take what that leaves, over the observed share.
    """
    roots, n_rows = table.root_weights, int(np.count_nonzero(table.root_weights))
    unit = roots / np.linalg.norm(roots)
    # The variance of noise over a component's own: the ridge that a Gaussian prior on its entries gives.
    noise = np.maximum(1 - np.cumsum(values), 0) / np.maximum(n_rows - 1 - np.arange(len(values)), 1)
    n_clear = int(np.logical_and.accumulate(values > _LEAST_SIGNAL * noise).sum())
    count = int(np.clip(n_clear, 1, min(_MOST_LEADING, max(1, n_rows // 4))))
    ridges = np.maximum(noise[count - 1] / np.maximum(values, noise[count - 1] / 4 + 1e-300), _LEAST_RIDGE)

    # A variable's mean, too, is of its observed rows, so the basis begins with a constant. Where the model leaves the
    # mean in, one component is little else, and that one is not repeated.
    leading = np.flatnonzero(np.square(row_vectors[:count] @ unit) < 0.5)
    basis = orthonormal(np.vstack([unit, row_vectors[leading]]))
    fitted = _regressed(table, basis, np.r_[_LEAST_RIDGE, ridges[leading]], single)
    along = row_vectors @ basis.T
    carried = along[:, 1:] @ fitted[1:]
    if len(others := np.setdiff1d(np.arange(len(values)), leading)):
        of_rows = basis / np.where(roots > 0, roots, np.inf)
        left = table.less(LowRank(of_rows, fitted / np.where(table.factor > 0, table.factor, np.inf)))
        outside = left.carry(COLUMNS, row_vectors[others] - along[others] @ basis, single)
        outside *= 1 + ridges[others, None]
        outside /= table.column_shares + ridges[others, None]
        carried[others] += outside
    if table.offset.any():
        carried += np.outer(row_vectors @ roots, table.offset)
    with table.filled.resources.workers.lapack(*carried.shape):
        return orthonormal(carried)


def _regressed(table: GappyTable, basis: Floats, ridges: Floats, single: bool) -> Floats:
    """Each variable's coefficients on the basis, over its observed rows. Without gaps they are its plain products."""
    size, (left, right) = len(basis), np.triu_indices(len(basis))
    found = table.filled.carry(COLUMNS, basis, single)
    marks = gap_marks(table.unfilled, np.ones(len(table.factor)), keeps_weights=False)
    lost = marks.carry(COLUMNS, basis[left] * basis[right], single)
    gappy = np.flatnonzero(table.moments.is_gappy)
    whole = basis @ basis.T + np.diag(ridges)
    for run in np.array_split(gappy, 1 + len(gappy) // 2048):
        grams = np.empty((size, size, len(run)))
        grams[left, right] = whole[left, right, None] - lost[:, run]
        found[:, run] = _solved(grams, found[:, run]) * (1 + ridges[:, None])
    return np.asarray(found)


def _solved(grams: Floats, wanted: Floats) -> Floats:
    """Many small positive definite systems, along the last axis, of which only the upper triangles are read.

    Gaussian elimination on all of them at once is several times as quick as LAPACK on each.
    """
    size, x = len(wanted), np.array(wanted, order="C")
    for pivot in range(size):
        for row in range(pivot + 1, size):
            multiple = grams[pivot, row] / grams[pivot, pivot]
            grams[row, row:] -= multiple * grams[pivot, row:]
            x[row] -= multiple * x[pivot]
    for row in reversed(range(size)):
        x[row] -= (grams[row, row + 1 :] * x[row + 1 :]).sum(axis=0)
        x[row] /= grams[row, row]
    return x
