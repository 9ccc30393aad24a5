"""Scores by least squares on each row's own observed cells. Filling with means would shrink them by the share missing.

With V the components and z the prepared row, they solve (I − M) a = V z over the observed cells, where M is Σ v vᵀ
over the missing ones.
"""

import numpy as np

from pcakit._base import Floats, InputError, Positions, option
from pcakit._model.result import Result
from pcakit._prepare import Pipeline
from pcakit._sources import SliceableSource

#: Of a direction among the components, the share of its squared length that must lie in observed cells.
LEAST_OBSERVED = 0.02


def check_enough_present(components: Floats, absent: Positions) -> None:
    if np.linalg.eigvalsh(components[:, absent] @ components[:, absent].T)[-1] > 1 - LEAST_OBSERVED:
        raise InputError(
            "These data lack nearly all that one of the model's components rests on. Keep fewer components, or "
            "refit on the shared variants with ",
            option("extract"),
            ".",
        )


def _solved(missing: Floats, observed: Floats) -> Floats:
    """For each row's M and V z. A direction that is barely observed stays near 0, and a row that barely is gets NaN."""
    k, lost = observed.shape[1], np.einsum("ijj->i", missing)
    systems, (poor,) = np.eye(k) - missing, np.nonzero(lost > 1 - LEAST_OBSERVED)
    if len(poor):
        shares, axes = np.linalg.eigh(systems[poor])
        systems[poor] = axes * np.maximum(shares, LEAST_OBSERVED)[:, None] @ axes.mT
    scores = np.linalg.solve(systems, observed[:, :, None])[:, :, 0]
    return np.where((lost > (1 - LEAST_OBSERVED) * k)[:, None], np.nan, scores)


def complete(z: Floats, components: Floats) -> None:
    """Fills the gaps of dense rows from their own scores, so that projecting them gives those scores."""
    for row in (z[at] for at in np.flatnonzero(np.isnan(z).any(axis=1))):
        entries = components[:, gaps := np.isnan(row)]
        row[gaps] = 0
        row[gaps] = _solved((entries @ entries.T)[None], (components @ row)[None])[0] @ entries


def on_own_cells(
    model: Result, steps: Pipeline, source: SliceableSource, absent: Positions, filled: Floats, squares: Floats
) -> tuple[Floats, Floats]:
    """The scores, and each row's squared distance from the components as it would be with no gaps.

    `filled` and `squares` are the scores and the squared lengths of the rows with their gaps filled.
    """
    # A filled cell is Σ tᵣ cᵣ once prepared, with t of its row and c of its column. That is 0 for a plain model.
    of_rows, of_columns = np.ones((1, source.n_rows)), (steps.fill_values - steps.mean)[None]
    if term := steps.term():
        of_rows, of_columns = np.vstack([of_rows, -term.rows]), np.vstack([of_columns, term.columns])
    variance, k = model.training.variance, model.n_components
    vectors = np.vstack([model.components, of_columns / model.scale, np.sqrt(variance / (variance.sum() or 1))]).T
    of_absent, scores, distances = vectors[absent].T @ vectors[absent], filled.astype(float), squares.copy()
    if steps.keep is not None:
        vectors, kept = np.zeros((source.n_columns, vectors.shape[1])), vectors
        vectors[steps.keep] = kept

    def solve(rows: slice, grams: Floats) -> None:
        grams, t = grams + of_absent, of_rows[:, rows].T
        observed = filled[rows] - np.einsum("ijr,ir->ij", grams[:, :k, k:-1], t)
        scores[rows] = _solved(grams[:, :k, :k], observed)
        left = squares[rows] - np.einsum("ir,irs,is->i", t, grams[:, k:-1, k:-1], t) - np.vecdot(scores[rows], observed)
        distances[rows] = left / np.maximum(1 - grams[:, -1, -1], LEAST_OBSERVED)

    source.each_gap_gram(vectors, solve)
    return scores, distances
