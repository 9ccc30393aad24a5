"""Least squares of each variable on the covariates, over the rows in which that variable is observed."""

from operator import iadd
from typing import NamedTuple

import numpy as np

from pcakit._base import COLUMNS, ROWS, Floats, Positions
from pcakit._blocks import Block, BlockSize
from pcakit._operator import Reader
from pcakit._operator.piece import OnDemand
from pcakit._prepare.marks import gap_marks
from pcakit._prepare.moments import Moments
from pcakit._prepare.steps.fill import Fill
from pcakit._prepare.steps.select import Select
from pcakit._sources.base import RowValues
from pcakit._sources.row_values import weights_or_ones

#: Beside a Gram matrix whose diagonal is at most 1. An effect that the observed rows say nothing about comes out as 0.
_RIDGE = 1e-9
#: Bytes for each entry of a variable's Gram matrix, over all its copies.
_ENTRY_BYTES = 64
#: A variable's sums get a product of their own from so many covariates, and so many rows times their number squared.
_LEAST_GATHERED, _LEAST_WORK = 8, 160_000
#: Of the basis, what stays in cache while each variable takes its rows from it; and the fewest rows worth a product.
_CACHED_ENTRIES, _LEAST_ROWS = 1 << 18, 2048


class ObservedEffects(NamedTuple):
    effects: Floats  # of the removed covariates
    moved: Floats  # from each variable's observed mean to its value at the covariates' centre
    explained: Floats  # by how much its sum of squares falls


def observed_effects(
    moments: Moments, basis: Floats | OnDemand, weights: RowValues | None, gram: Floats, cross: Floats, rank: int
) -> ObservedEffects:
    """`basis` is √W U for all the covariates, of which the first `rank` are removed, and `gram` is UᵀW U.

    `cross` is UᵀW (x − its observed mean), summed over the observed cells.
    """
    size, d = cross.shape
    effects = np.asarray(np.linalg.solve(gram, cross)[:rank], float)
    explained, moved = _explained(effects.T, cross[:rank].T, gram[:rank, :rank]), np.zeros(d)
    gappy, resources = np.flatnonzero(moments.is_gappy), moments.reader.resources
    step = max(1, int(resources.memory / (2 * _ENTRY_BYTES * resources.workers.threads * (size + 1) ** 2)))
    for first in range(0, len(gappy), step):
        variables = gappy[first : first + step]
        sums, products = _sums_over_gaps(moments, basis, weights, variables)
        # U is centred, so its sum over a variable's observed rows is minus that over its gaps.
        centres = -sums / moments.spread.weight[variables, None]
        grams = gram - products + sums[:, :, None] * centres[:, None, :]
        crosses = cross[:, variables].T
        removed = _least_norm(grams, crosses)[:, :rank]
        effects[:, variables] = removed.T
        moved[variables] = -np.vecdot(centres[:, :rank], removed)
        explained[variables] = _explained(removed, crosses[:, :rank], grams[:, :rank, :rank])
    return ObservedEffects(effects, moved, explained)


def _explained(effects: Floats, crosses: Floats, grams: Floats) -> Floats:
    """‖x‖² − ‖x − U b‖² = 2 bᵀUᵀx − bᵀUᵀU b, for the b in each row."""
    return np.asarray(np.vecdot(effects, 2 * crosses - (grams @ effects[:, :, None])[:, :, 0]))


def _sums_over_gaps(
    moments: Moments, basis: Floats | OnDemand, weights: RowValues | None, variables: Positions
) -> tuple[Floats, Floats]:
    """Σ w u and Σ w u uᵀ over the gaps of each of these variables, in one pass."""
    steps = [step for step in moments.reader.steps if not isinstance(step, Fill)]
    if len(variables) < len(moments.columns):
        steps.append(Select(len(variables), variables))
    unfilled, (size, n_rows) = moments.reader.through(tuple(steps)), basis.shape
    if size >= _LEAST_GATHERED and n_rows * size**2 >= _LEAST_WORK:
        return _by_variable(unfilled, basis, len(variables))
    return _all_at_once(unfilled, basis, weights, len(variables))


def _by_variable(unfilled: Reader, basis: Floats | OnDemand, n_variables: int) -> tuple[Floats, Floats]:
    """As the Gram matrix of √w (1, u) over just the rows that a variable lacks, so the work goes with the gaps."""
    size = len(basis) + 1

    def add(grams: Floats, block: Block) -> None:
        for piece in block.cellwise():
            of_rows = np.empty((piece.count(ROWS), size))
            of_rows[:, 0] = piece.root_weights()
            of_rows[:, 1:] = basis[:, piece.span(ROWS)].T
            for gram, rows in zip(grams[piece.span(COLUMNS)], piece.gaps_by_column(), strict=True):
                if len(rows):
                    lacking = of_rows.take(rows, axis=0)
                    gram += lacking.T @ lacking

    reader = unfilled.for_term(size)
    axis, row_cells = reader.working.axes[0], reader.working.cells / basis.shape[1]
    cells = row_cells * max(_CACHED_ENTRIES / size, _LEAST_ROWS)
    blocks = BlockSize(cells, cells) if axis == ROWS else BlockSize()
    shape = n_variables, size, size
    grams = reader.fold(axis, lambda: np.zeros(shape), add, iadd, 8 * n_variables * size**2, blocks)
    return grams[:, 0, 1:], grams[:, 1:, 1:]


def _all_at_once(
    unfilled: Reader, basis: Floats | OnDemand, weights: RowValues | None, n_variables: int
) -> tuple[Floats, Floats]:
    """As the product of the gaps' marks with every entry of w u and w u uᵀ."""
    size = len(basis)
    left, right = np.triu_indices(size)

    def of_rows(rows: slice) -> Floats:
        weighted, roots = basis[:, rows], np.sqrt(weights_or_ones(weights, rows))
        plain = weighted / np.where(roots > 0, roots, 1)
        terms = np.empty((size + len(left), weighted.shape[1]))
        terms[:size], first = weighted, size
        for at in range(size):  # the upper triangle, a row at a time
            np.multiply(weighted[at], plain[at:], out=terms[first : first + size - at])
            first += size - at
        return terms

    terms = OnDemand((size + len(left), basis.shape[1]), of_rows)
    found = gap_marks(unfilled.for_term(len(terms)), np.ones(n_variables)).carry(COLUMNS, terms, False).T
    products = np.empty((n_variables, size, size))
    products[:, left, right] = products[:, right, left] = found[:, size:]
    return found[:, :size], products


def _least_norm(grams: Floats, crosses: Floats) -> Floats:
    """By ridge regression, and once more on what that left, which squares the ridge's small bias."""
    inverses, wanted = np.linalg.inv(grams + _RIDGE * np.eye(grams.shape[1])), crosses[:, :, None]
    first = inverses @ wanted
    return np.asarray(first + inverses @ (wanted - grams @ first))[:, :, 0]
