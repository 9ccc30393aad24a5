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
from pcakit._operator import ROUNDOFF, SINGLE_ROUNDOFF
from pcakit._solvers import Goal, Solution
from pcakit._solvers.evidence import NOISE, passes_left
from pcakit._solvers.krylov import KrylovSettings, Symmetric, lanczos_pairs
from pcakit._solvers.linalg import row_norms

#: The places whose pairs are counted exactly, to see whether the gaps are scattered.
_PROBED = 96
#: Beyond chance, the root mean square by which those pairs' shares may miss κ pᵢ pⱼ, relative to it.
_MOST_MISS = 0.05
#: No place is raised by more than this, since its noise is raised with it.
_MOST_GAIN = 10


class Pattern(NamedTuple):
    overlap: float  # κ
    is_scattered: bool


def pattern_of(table: GappyTable, side: Axis) -> Pattern:
    """In one pass over the gaps."""
    marks, shares = table.marks(side), table.shares(side)
    is_counted = (shares > 0) & (table.root_weights > 0 if side == ROWS else table.variance > 0)
    candidates = np.flatnonzero(is_counted)
    places = np.sort(np.random.default_rng(0).permutation(candidates)[:_PROBED])
    if len(places) < 2:
        return Pattern(1.0, True)

    def add(sums: Floats, block: Block) -> None:
        probed = block.take_columns(places) if side == COLUMNS else block.take_rows(places)
        roots = block.root_weights() * marks.factor[0] if side == COLUMNS else marks.factor[block.lines]
        for lines, strip in probed.strips():
            strip *= roots[lines, None]
            sums += strip.T @ strip

    lacking = marks.reader.fold(other(side), lambda: np.zeros((len(places),) * 2), add, iadd)
    present, pairs = shares[places], np.triu_indices(len(places), 1)
    found, expected = (lacking + present + present[:, None] - 1)[pairs], np.outer(present, present)[pairs]
    overlap = max(found.sum() / expected.sum(), 1 / _MOST_GAIN)
    expected *= overlap
    by_chance = np.mean(expected * np.outer(1 - present, 1 - present)[pairs]) / table.n_lines(side)
    is_scattered = np.mean((found - expected) ** 2) <= _MOST_MISS**2 * np.mean(expected**2) + 2 * by_chance
    return Pattern(float(overlap), bool(is_scattered))


def thinning_of(table: GappyTable, side: Axis, pattern: Pattern) -> float:
    shares = table.shares(side)
    return float(max(1, np.mean(1 / np.maximum(shares[shares > 0], 1 / _MOST_GAIN)) ** 2 / pattern.overlap))


def solve_scattered(
    table: GappyTable, side: Axis, pattern: Pattern, goal: Goal, settings: KrylovSettings, single: bool
) -> Solution:
    """By Lanczos. The residuals are measured on the same estimate, in float64."""
    shares = table.shares(side)
    gains = 1 / np.maximum(np.sqrt(pattern.overlap) * shares, 1 / _MOST_GAIN)
    if side == COLUMNS:
        squares, diagonal = table.moments.spread.squares * table.factor**2, table.variance
    else:
        squares = table.row_squares()
        diagonal = squares / np.where(shares > 0, shares, np.inf)
        diagonal *= table.variance.sum() / (diagonal.sum() or 1)
    correction = diagonal - gains**2 * squares
    none = np.zeros((0, len(shares)))
    left, right = offset_terms(table, side) if table.offset.any() else (none, none)
    reader = table.filled.reader
    filled = replace(table.filled, reader=reader.through(reader.steps, cached_share=1))

    def times(vectors: Floats, single: bool) -> Floats:
        product = filled.apply(side, vectors * gains, single) * gains + vectors * correction
        return np.asarray(product + (vectors @ left.T) @ right)

    def attempt(single: bool) -> Solution:
        size, roundoff = len(shares), SINGLE_ROUNDOFF if single else ROUNDOFF
        matrix = Symmetric(lambda vectors: times(vectors, single), size, roundoff, filled.resources.memory)
        steps = max(1, passes_left(filled, goal) // filled.passes(side) - 3)
        found, _ = lanczos_pairs(matrix, goal, settings, steps)
        values, vectors = found.values, found.vectors
        missed = times(vectors, False)
        # A negative eigenvalue is the estimate's noise, and has become 0.
        missed -= np.where(values > 0, values, np.vecdot(missed, vectors))[:, None] * vectors
        residuals = row_norms(missed) + NOISE * values[0]
        # A Ritz value is off by its residual squared, over the gap to the eigenvalues that are left out.
        errors = residuals**2 / np.maximum(values - found.tail.values[:1].sum(), residuals + 1e-300)
        return replace(found, residuals=residuals, value_errors=np.where(values > 0, errors, 0))

    solution = attempt(single)
    return attempt(False) if single and not solution.cut_short and not goal.is_met(solution) else solution
