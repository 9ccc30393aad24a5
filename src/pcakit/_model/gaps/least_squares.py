"""Scores by least squares on each row's observed cells. Filling with means would shrink them by the share missing.

With V the components and z the prepared row, they solve (I − M) a = V z over the observed cells, where M is Σ v vᵀ
over the missing ones.
"""

from collections.abc import Callable

import numpy as np

from pcakit._base import ROWS, Floats, InputError, Positions, option
from pcakit._blocks import Block
from pcakit._model.result import Result
from pcakit._operator import Reader
from pcakit._prepare import Pipeline

#: The share of its squared length that a direction among the components must have in observed cells.
LEAST_OBSERVED = 0.02


def check_enough_present(components: Floats, absent: Positions) -> None:
    """Refuses if some direction among the components lies almost wholly in the absent variables."""
    lost_shares = np.linalg.eigvalsh(components[:, absent] @ components[:, absent].T)
    if lost_shares[-1] > 1 - LEAST_OBSERVED:
        raise InputError(
            "These data lack nearly all that one of the model's components rests on. Keep fewer components, or "
            "refit on the shared variants with ",
            option("extract"),
            ".",
        )


def _solved(missing: Floats, observed: Floats) -> Floats:
    """The scores of each row, from its M and its V z.

    A direction that is barely observed stays near 0, and a row that barely is gets NaN.
    """
    k = observed.shape[1]
    systems = np.eye(k) - missing
    lost = np.einsum("ijj->i", missing)  # the trace, which no direction's lost share exceeds
    poor_rows = np.flatnonzero(lost > 1 - LEAST_OBSERVED)
    if len(poor_rows):
        shares, axes = np.linalg.eigh(systems[poor_rows])
        systems[poor_rows] = axes * np.maximum(shares, LEAST_OBSERVED)[:, None] @ axes.mT
    scores = np.linalg.solve(systems, observed[:, :, None])[:, :, 0]
    is_barely_observed = lost > (1 - LEAST_OBSERVED) * k
    return np.where(is_barely_observed[:, None], np.nan, scores)


def complete(z: Floats, components: Floats) -> None:
    """Fills the gaps of dense rows in place from their own scores, so that projecting them gives those scores."""
    for position in np.flatnonzero(np.isnan(z).any(axis=1)):
        row = z[position]
        gaps = np.isnan(row)
        at_gaps = components[:, gaps]
        row[gaps] = 0
        (scores,) = _solved(missing=(at_gaps @ at_gaps.T)[None], observed=(components @ row)[None])
        row[gaps] = scores @ at_gaps


def on_observed_cells(
    result: Result, steps: Pipeline, reader: Reader, absent: Positions, filled: Floats, squares: Floats
) -> tuple[Floats, Floats]:
    """The scores, and each row's squared distance from the components as it would be with no gaps.

    `filled` and `squares` are the scores and the squared lengths of the rows with their gaps filled.
    """
    k = result.n_components
    source = reader.source.stored()
    row_factors, column_factors = _factors_of_filled_cells(steps, source.n_rows)
    variance = result.training.variance
    root_shares = np.sqrt(variance / (variance.sum() or 1))
    # One Gram matrix of these vectors over a row's gaps holds M, what filling added, and the share of variance lost.
    vectors = np.vstack([result.components, column_factors / result.scale, root_shares]).T
    of_components, of_filling = slice(0, k), slice(k, -1)
    gram_of_absent = vectors[absent].T @ vectors[absent]

    scores = filled.astype(float)
    distances = squares.copy()

    def solve(rows: slice, grams_of_gaps: Floats) -> None:
        grams = grams_of_gaps + gram_of_absent
        t = row_factors[:, rows].T
        observed = filled[rows] - np.einsum("ijr,ir->ij", grams[:, of_components, of_filling], t)
        scores[rows] = _solved(grams[:, of_components, of_components], observed)
        observed_squares = squares[rows] - np.einsum("ir,irs,is->i", t, grams[:, of_filling, of_filling], t)
        residual_squares = observed_squares - np.vecdot(scores[rows], observed)
        observed_shares = 1 - grams[:, -1, -1]
        distances[rows] = residual_squares / np.maximum(observed_shares, LEAST_OBSERVED)

    by_column = _for_all_columns(vectors, steps.keep, source.n_columns)
    if steps.takes_derivative:
        _each_cleaned_gap_gram(reader.through(steps.recoding.on_cells()), by_column, solve)
    else:
        source.each_gap_gram(by_column, solve)
    return scores, distances


def _each_cleaned_gap_gram(reader: Reader, vectors: Floats, use: Callable[[slice, Floats], None]) -> None:
    """As a source's `each_gap_gram`, for steps that leave other gaps than the stored ones."""

    def use_block(block: Block) -> None:
        for lines, strip in block.strips():
            first = block.start + lines.start
            grams = [vectors[is_gap].T @ vectors[is_gap] for is_gap in np.isnan(strip)]
            use(slice(first, first + len(strip)), np.array(grams))

    reader.gather(ROWS, use_block)


def _factors_of_filled_cells(steps: Pipeline, n_rows: int) -> tuple[Floats, Floats]:
    """The t of each row and the c of each column that make a filled cell Σ tᵣ cᵣ once centred. That is usually 0."""
    row_factors = np.ones((1, n_rows))
    column_factors = (steps.fill_values - steps.mean)[None]
    if term := steps.term():
        row_factors = np.vstack([row_factors, -term.rows])
        column_factors = np.vstack([column_factors, term.columns])
    return row_factors, column_factors


def _for_all_columns(by_variable: Floats, keep: Positions | None, n_columns: int) -> Floats:
    """A matrix with a line for each column read, from one with a line for each variable. The other lines are 0."""
    if keep is None:
        return by_variable
    by_column = np.zeros((n_columns, by_variable.shape[1]))
    by_column[keep] = by_variable
    return by_column
