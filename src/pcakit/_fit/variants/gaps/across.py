"""From the eigenvectors u of the rows' matrix to the components, which without gaps would be Zᵀu."""

import numpy as np

from pcakit._base import COLUMNS, Floats
from pcakit._fit.variants.gaps.table import GappyTable
from pcakit._operator import LowRank
from pcakit._prepare.marks import gap_marks
from pcakit._solvers.linalg import orthonormal

#: The leading components: at most this many, each with so many times the variance that noise has in one direction.
_MAX_LEADING = 8
_MIN_SIGNAL = 3
_MIN_RIDGE = 1e-6
#: The regressions of about so many variables are solved together.
_VARIABLES_TO_A_RUN = 2048


def carried_across(table: GappyTable, values: Floats, row_vectors: Floats, single: bool) -> Floats:
    """The components that belong to these eigenvectors u of the rows' matrix.

    Over a variable's observed rows the u are not orthogonal, so the leading components would leak into all others.
    Each variable is therefore regressed on those. The others take what that leaves, over the observed share.
    """
    roots = table.root_weights
    constant = roots / np.linalg.norm(roots)
    n_leading, ridges = _leading_count_and_ridges(values, n_rows=int(np.count_nonzero(roots)))

    # A variable's mean, too, is of its observed rows, so the basis begins with a constant. Where the model leaves the
    # mean in, one component is little else, and that one is not repeated.
    leading = np.flatnonzero(np.square(row_vectors[:n_leading] @ constant) < 0.5)
    basis = orthonormal(np.vstack([constant, row_vectors[leading]]))
    coefficients = _regressed(table, basis, np.r_[_MIN_RIDGE, ridges[leading]], single)
    along = row_vectors @ basis.T
    carried = along[:, 1:] @ coefficients[1:]

    others = np.setdiff1d(np.arange(len(values)), leading)
    if len(others):
        of_rows = basis / np.where(roots > 0, roots, np.inf)
        of_columns = coefficients / np.where(table.factor > 0, table.factor, np.inf)
        residuals = table.less(LowRank(of_rows, of_columns))
        outside = residuals.carry(COLUMNS, row_vectors[others] - along[others] @ basis, single)
        outside *= 1 + ridges[others, None]
        outside /= table.column_shares + ridges[others, None]
        carried[others] += outside
    if table.offset.any():
        carried += np.outer(row_vectors @ roots, table.offset)
    return orthonormal(carried, table.filled.resources.workers)


def _leading_count_and_ridges(values: Floats, n_rows: int) -> tuple[int, Floats]:
    """How many components lead, and the ridge of every component.

    A ridge is the variance of noise over the component's own, which is what a Gaussian prior on its entries gives.
    """
    noise_after = np.maximum(1 - np.cumsum(values), 0) / np.maximum(n_rows - 1 - np.arange(len(values)), 1)
    n_clear = int(np.logical_and.accumulate(values > _MIN_SIGNAL * noise_after).sum())
    n_leading = int(np.clip(n_clear, 1, min(_MAX_LEADING, max(1, n_rows // 4))))
    noise = noise_after[n_leading - 1]
    return n_leading, np.maximum(noise / np.maximum(values, noise / 4 + 1e-300), _MIN_RIDGE)


def _regressed(table: GappyTable, basis: Floats, ridges: Floats, single: bool) -> Floats:
    """Each variable's coefficients on the basis, over its observed rows. Without gaps they are its plain products."""
    size = len(basis)
    i, j = np.triu_indices(size)
    coefficients = table.filled.carry(COLUMNS, basis, single)
    marks = gap_marks(table.unfilled, np.ones(len(table.factor)), keeps_weights=False)
    gram_in_gaps = marks.carry(COLUMNS, basis[i] * basis[j], single)
    whole_gram = basis @ basis.T + np.diag(ridges)
    gappy = np.flatnonzero(table.moments.is_gappy)
    for run in np.array_split(gappy, 1 + len(gappy) // _VARIABLES_TO_A_RUN):
        grams = np.empty((size, size, len(run)))
        grams[i, j] = whole_gram[i, j, None] - gram_in_gaps[:, run]
        coefficients[:, run] = _solve_in_place(grams, coefficients[:, run]) * (1 + ridges[:, None])
    return np.asarray(coefficients)


def _solve_in_place(grams: Floats, right_sides: Floats) -> Floats:
    """Solves many small positive definite systems, which lie along the last axis.

    Only the upper triangles of `grams` are read, and they are overwritten. Gaussian elimination on all the systems at
    once is several times as quick as LAPACK on each.
    """
    size = len(right_sides)
    x = np.array(right_sides, order="C")
    for pivot in range(size):
        for row in range(pivot + 1, size):
            multiple = grams[pivot, row] / grams[pivot, pivot]
            grams[row, row:] -= multiple * grams[pivot, row:]
            x[row] -= multiple * x[pivot]
    for row in reversed(range(size)):
        x[row] -= (grams[row, row + 1 :] * x[row + 1 :]).sum(axis=0)
        x[row] /= grams[row, row]
    return x
