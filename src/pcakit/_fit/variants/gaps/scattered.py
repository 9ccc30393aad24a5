"""The estimate where no square matrix is formed, for gaps that are scattered.

If a cell is observed with a chance of its row times one of its column, places i and j share κ pᵢ pⱼ of the lines, with
p their own shares. The estimate is then diag(f) G diag(f) plus a diagonal, where G is ZᵀZ or ZZᵀ and f = 1 / (√κ p).
"""

from dataclasses import replace
from operator import iadd
from typing import NamedTuple

import numpy as np

from pcakit._base import COLUMNS, ROWS, Axis, Floats, other
from pcakit._blocks import Block
from pcakit._fit.variants.gaps.pairs import offset_terms
from pcakit._fit.variants.gaps.table import GappyTable
from pcakit._operator import ROUNDOFF, SINGLE_ROUNDOFF, PreparedMatrix
from pcakit._solvers import Goal, Solution
from pcakit._solvers.evidence import NOISE, passes_left
from pcakit._solvers.krylov import KrylovSettings, Symmetric, lanczos_pairs
from pcakit._solvers.linalg import row_norms

#: The places whose pairs are counted exactly, to see whether the gaps are scattered.
_PROBED = 96
#: Beyond chance, the root mean square by which those pairs' shares may miss κ pᵢ pⱼ, relative to it.
_MAX_MISS = 0.05
#: No place is raised by more than this, since its noise is raised with it.
_MAX_GAIN = 10


class Pattern(NamedTuple):
    """How the gaps of different places fall together."""

    overlap: float  # κ
    is_scattered: bool


def pattern_of(table: GappyTable, side: Axis) -> Pattern:
    """Measures the pattern on the pairs of a few places, in one pass over the gaps."""
    marks = table.marks(side)
    shares = table.shares(side)
    takes_part = table.root_weights > 0 if side == ROWS else table.variance > 0
    candidates = np.flatnonzero((shares > 0) & takes_part)
    places = np.sort(np.random.default_rng(0).permutation(candidates)[:_PROBED])
    n_places = len(places)
    if n_places < 2:
        return Pattern(overlap=1.0, is_scattered=True)

    def add(sums: Floats, block: Block) -> None:
        if side == COLUMNS:
            probed = block.take_columns(places)
            roots = block.root_weights() * marks.factor[0]
        else:
            probed = block.take_rows(places)
            roots = marks.factor[block.lines]
        for lines, strip in probed.strips():
            strip *= roots[lines, None]
            sums += strip.T @ strip

    lacking_both = marks.reader.fold(other(side), lambda: np.zeros((n_places, n_places)), add, iadd)
    present = shares[places]
    pairs = np.triu_indices(n_places, 1)
    observed = (lacking_both + present + present[:, None] - 1)[pairs]
    if_independent = np.outer(present, present)[pairs]
    overlap = max(observed.sum() / if_independent.sum(), 1 / _MAX_GAIN)
    expected = if_independent * overlap
    chance_variance = np.mean(expected * np.outer(1 - present, 1 - present)[pairs]) / table.n_lines(side)
    allowed_miss = _MAX_MISS**2 * np.mean(expected**2) + 2 * chance_variance
    is_scattered = np.mean((observed - expected) ** 2) <= allowed_miss
    return Pattern(overlap=float(overlap), is_scattered=bool(is_scattered))


def thinning_of(table: GappyTable, side: Axis, pattern: Pattern) -> float:
    """How many times as large an entry's squared error is as without gaps."""
    shares = table.shares(side)
    mean_gain = np.mean(1 / np.maximum(shares[shares > 0], 1 / _MAX_GAIN))
    return float(max(1, mean_gain**2 / pattern.overlap))


def solve_scattered(
    table: GappyTable, side: Axis, pattern: Pattern, goal: Goal, settings: KrylovSettings, single: bool
) -> Solution:
    """Solves the estimate by Lanczos. The residuals are measured on the same estimate, in float64."""
    estimate = _implicit_estimate(table, side, pattern)
    solution = _solve(estimate, goal, settings, single)
    if single and not solution.cut_short and not goal.is_met(solution):
        return _solve(estimate, goal, settings, single=False)
    return solution


class _ImplicitEstimate(NamedTuple):
    """diag(gains) G diag(gains) + diag(correction) + leftᵀ right, where G is the Gram matrix of `filled` on a side."""

    filled: PreparedMatrix
    side: Axis
    gains: Floats
    correction: Floats
    left: Floats
    right: Floats

    def times(self, vectors: Floats, single: bool) -> Floats:
        product = self.filled.apply(self.side, vectors * self.gains, single) * self.gains + vectors * self.correction
        return np.asarray(product + (vectors @ self.left.T) @ self.right)


def _implicit_estimate(table: GappyTable, side: Axis, pattern: Pattern) -> _ImplicitEstimate:
    shares = table.shares(side)
    gains = 1 / np.maximum(np.sqrt(pattern.overlap) * shares, 1 / _MAX_GAIN)
    if side == COLUMNS:
        squares = table.moments.spread.squares * table.factor**2
        diagonal = table.variance
    else:
        squares = table.row_squares()
        diagonal = squares / np.where(shares > 0, shares, np.inf)
        diagonal *= table.variance.sum() / (diagonal.sum() or 1)
    if table.offset.any():
        left, right = offset_terms(table, side)
    else:
        left = right = np.zeros((0, len(shares)))
    reader = table.filled.reader
    return _ImplicitEstimate(
        filled=replace(table.filled, reader=reader.through(reader.steps, cached_share=1)),
        side=side,
        gains=gains,
        correction=diagonal - gains**2 * squares,
        left=left,
        right=right,
    )


def _solve(estimate: _ImplicitEstimate, goal: Goal, settings: KrylovSettings, single: bool) -> Solution:
    filled = estimate.filled
    matrix = Symmetric(
        apply=lambda vectors: estimate.times(vectors, single),
        size=len(estimate.gains),
        roundoff=SINGLE_ROUNDOFF if single else ROUNDOFF,
        memory=filled.resources.memory,
        workers=filled.resources.workers,
    )
    max_steps = max(1, passes_left(filled, goal) // filled.passes(estimate.side) - 3)
    solution, _ = lanczos_pairs(matrix, goal, settings, max_steps)
    values, vectors = solution.values, solution.vectors

    products = estimate.times(vectors, single=False)
    # A negative eigenvalue is the estimate's noise, and has become 0.
    true_values = np.where(values > 0, values, np.vecdot(products, vectors))
    products -= true_values[:, None] * vectors
    residuals = row_norms(products) + NOISE * values[0]
    # A Ritz value is off by its residual squared, over the gap to the eigenvalues that are left out.
    next_value = solution.tail.values[:1].sum()
    errors = residuals**2 / np.maximum(values - next_value, residuals + 1e-300)
    return replace(solution, residuals=residuals, value_errors=np.where(values > 0, errors, 0))
