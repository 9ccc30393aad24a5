"""Least squares of each variable on the covariates, over the rows in which that variable is observed."""

from operator import iadd
from typing import NamedTuple

import numpy as np

from pcakit._base import COLUMNS, ROWS, Floats, Positions
from pcakit._blocks import Block, BlockSize
from pcakit._operator import Reader
from pcakit._operator.low_rank import OnDemand
from pcakit._prepare.marks import gap_marks
from pcakit._prepare.moments import Moments
from pcakit._prepare.steps.fill import Fill
from pcakit._prepare.steps.select import Select
from pcakit._sources.base import RowValues
from pcakit._sources.row_values import weights_or_ones

#: The ridge for a Gram matrix whose diagonal is at most 1. An effect that no observed row bears on comes out as 0.
_RIDGE = 1e-9
#: The bytes for each entry of a variable's Gram matrix, over all its copies.
_ENTRY_BYTES = 64
#: A variable's sums get a product of their own from so many covariates, and so many rows times their number squared.
_MIN_COVARIATES = 8
_MIN_WORK = 160_000
#: So many entries of the basis stay in cache while each variable takes its rows from it.
_CACHED_ENTRIES = 1 << 18
#: The fewest rows that are worth a product.
_MIN_ROWS = 2048


class JointBasis(NamedTuple):
    """The basis U of all the covariates: first the removed ones' directions, and then the protected ones'."""

    weighted: Floats | OnDemand  # (√W U)ᵀ
    weights: RowValues | None  # the diagonal of W
    gram: Floats  # UᵀW U
    rank: int  # how many of the directions are removed

    def removed_effects(self, cross: Floats) -> Floats:
        """The removed directions' part of the least-squares effects on complete variables, for `cross` = UᵀW X."""
        return np.asarray(np.linalg.solve(self.gram, cross)[: self.rank], float)


class ObservedEffects(NamedTuple):
    #: The effects of the removed covariates.
    effects: Floats
    #: How far it is from each variable's observed mean to its value at the covariates' centre.
    moved: Floats
    #: By how much each variable's sum of squares falls.
    explained: Floats


def observed_effects(moments: Moments, basis: JointBasis, cross: Floats) -> ObservedEffects:
    """The effects on each variable over its observed rows, for `cross` = UᵀW (x − its observed mean) over those."""
    size, n_variables = cross.shape
    rank = basis.rank
    effects = basis.removed_effects(cross)
    explained = _explained(effects.T, cross[:rank].T, basis.gram[:rank, :rank])
    moved = np.zeros(n_variables)

    # Each variable with gaps has a Gram matrix of its own. A pass serves as many as half the budget holds.
    gappy = np.flatnonzero(moments.is_gappy)
    resources = moments.reader.resources
    per_pass = max(1, int(resources.memory / (2 * _ENTRY_BYTES * resources.workers.threads * (size + 1) ** 2)))
    for first in range(0, len(gappy), per_pass):
        variables = gappy[first : first + per_pass]
        sums, products = _sums_over_gaps(moments, basis, variables)
        # U is centred, so its sum over a variable's observed rows is minus that over its gaps.
        centres = -sums / moments.spread.weight[variables, None]
        grams = basis.gram - products + sums[:, :, None] * centres[:, None, :]
        crosses = cross[:, variables].T
        removed = _least_norm(grams, crosses)[:, :rank]
        effects[:, variables] = removed.T
        moved[variables] = -np.vecdot(centres[:, :rank], removed)
        explained[variables] = _explained(removed, crosses[:, :rank], grams[:, :rank, :rank])
    return ObservedEffects(effects=effects, moved=moved, explained=explained)


def _explained(effects: Floats, crosses: Floats, grams: Floats) -> Floats:
    """‖x‖² − ‖x − U b‖² = 2 bᵀUᵀx − bᵀUᵀU b, for the b in each row."""
    return np.asarray(np.vecdot(effects, 2 * crosses - (grams @ effects[:, :, None])[:, :, 0]))


def _sums_over_gaps(moments: Moments, basis: JointBasis, variables: Positions) -> tuple[Floats, Floats]:
    """Σ w u and Σ w u uᵀ over the gaps of each of these variables, in one pass."""
    steps = [step for step in moments.reader.steps if not isinstance(step, Fill)]
    if len(variables) < len(moments.columns):
        steps.append(Select(len(variables), variables))
    unfilled = moments.reader.through(tuple(steps))
    size, n_rows = basis.weighted.shape
    if size >= _MIN_COVARIATES and n_rows * size**2 >= _MIN_WORK:
        return _sums_by_variable(unfilled, basis, len(variables))
    return _sums_at_once(unfilled, basis, len(variables))


def _sums_by_variable(unfilled: Reader, basis: JointBasis, n_variables: int) -> tuple[Floats, Floats]:
    """The sums over each variable's gaps, as the Gram matrix of √w (1, u) over just the rows that it lacks.

    So the work goes with the number of gaps.
    """
    weighted = basis.weighted
    size = len(weighted) + 1

    def add(grams: Floats, block: Block) -> None:
        for cells in block.cellwise():
            design = np.empty((cells.count(ROWS), size))
            design[:, 0] = cells.root_weights()
            design[:, 1:] = weighted[:, cells.span(ROWS)].T
            for gram, rows in zip(grams[cells.span(COLUMNS)], cells.gaps_by_column(), strict=True):
                if len(rows):
                    lacking = design.take(rows, axis=0)
                    gram += lacking.T @ lacking

    reader = unfilled.for_term(size)
    axis = reader.working.axes[0]
    row_cells = reader.working.cells / weighted.shape[1]
    block_cells = row_cells * max(_CACHED_ENTRIES / size, _MIN_ROWS)
    block_size = BlockSize(block_cells, block_cells) if axis == ROWS else BlockSize()
    shape = n_variables, size, size
    grams = reader.fold(axis, lambda: np.zeros(shape), add, iadd, 8 * n_variables * size**2, block_size)
    return grams[:, 0, 1:], grams[:, 1:, 1:]


def _sums_at_once(unfilled: Reader, basis: JointBasis, n_variables: int) -> tuple[Floats, Floats]:
    """The sums over each variable's gaps, as the product of the gaps' marks with every entry of w u and w u uᵀ."""
    size, n_rows = basis.weighted.shape
    left, right = np.triu_indices(size)
    n_terms = size + len(left)

    def of_rows(rows: slice) -> Floats:
        weighted = basis.weighted[:, rows]
        roots = np.sqrt(weights_or_ones(basis.weights, rows))
        plain = weighted / np.where(roots > 0, roots, 1)
        terms = np.empty((n_terms, weighted.shape[1]))
        terms[:size] = weighted
        first = size
        for i in range(size):  # the upper triangle, a row at a time
            last = first + size - i
            np.multiply(weighted[i], plain[i:], out=terms[first:last])
            first = last
        return terms

    marks = gap_marks(unfilled.for_term(n_terms), np.ones(n_variables))
    sums = marks.carry(COLUMNS, OnDemand((n_terms, n_rows), of_rows), single=False).T
    products = np.empty((n_variables, size, size))
    products[:, left, right] = products[:, right, left] = sums[:, size:]
    return sums[:, :size], products


def _least_norm(grams: Floats, crosses: Floats) -> Floats:
    """The least-norm solution b of gram b = cross, for each variable.

    It comes by ridge regression, and once more on what that left, which squares the ridge's small bias.
    """
    inverses = np.linalg.inv(grams + _RIDGE * np.eye(grams.shape[1]))
    targets = crosses[:, :, None]
    biased = inverses @ targets
    return np.asarray(biased + inverses @ (targets - grams @ biased))[:, :, 0]
