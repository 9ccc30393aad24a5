"""The default for a row with gaps: each takes its expected value, given the row's observed cells.

The prepared variables are taken to have the covariance Vᵀ Λ V + diag(ψ): the components, and for each variable the
variance that they leave. Over √ψ that is probabilistic PCA with a noise of 1.

An expected value is the best guess of a cell, but it is drawn toward the mean, and the scores with it. So for scores
the components that stand out are given a wider prior.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pcakit._base import ROWS, Floats, Positions
from pcakit._blocks import Block
from pcakit._model.gaps.completion import WIDENING, GapGroup, gaps_by_count
from pcakit._model.result import Result
from pcakit._model.spectrum import effective_rows, nodes
from pcakit._operator import Reader
from pcakit._prepare import Pipeline, adjust

#: The least share of a variable's variance that is taken as noise, however many rows the model had.
_MIN_NOISE = 1e-4
#: Every variable has at least this share of a typical one's noise, so that one which hardly varied cannot steer others.
_SHARED_NOISE = 0.1
#: A variance below this share of the largest is negligible.
_NEGLIGIBLE = 1e-20


def _widened(variances: Floats, result: Result) -> Floats:
    """The variances, each times its ratio to the model's median variance. That ratio is held from 1 to `WIDENING`."""
    values, counts = nodes(result)
    middle_rank = np.count_nonzero(result.training.variance) / 2
    median = np.interp(middle_rank, counts.cumsum() - counts / 2, values, right=0)
    if not median:
        return variances * WIDENING
    return np.asarray(variances * (np.clip(variances, median, WIDENING * median) / median))


def _noise(result: Result) -> Floats:
    """ψ, each variable's noise. It is infinite for one so small that its entries in the components are rounding."""
    training = result.training
    unexplained = np.abs(training.variance - result.explained_variance @ result.components**2)
    # A correlation is known to about 1/√n, so no variable is predicted much better than that.
    doubt = max(_MIN_NOISE, max(effective_rows(result), 1) ** -0.5 / 2)
    variance_about_mean = (training.deviation / result.scale) ** 2
    noise = unexplained + doubt * variance_about_mean + _SHARED_NOISE * np.median(unexplained)
    return np.where(variance_about_mean > _NEGLIGIBLE * variance_about_mean.max(), noise, np.inf)


class GapEstimates:
    """The expected values of gaps under one model. `for_scores` gives its clear components the wider prior."""

    def __init__(self, result: Result, for_scores: bool = True) -> None:
        self._deviation = result.training.deviation
        #: What each variable's mean becomes once it is prepared.
        self._origin = (result.steps.fill_values - result.mean) / result.scale

        components, variances = result.components, result.explained_variance
        if self._origin.any():  # the mean is in the components, and is no variation
            along = components @ self._origin
            values, axes = np.linalg.eigh(np.diag(variances) - np.outer(along, along))
            components = axes.T @ components
            variances = np.maximum(values, 0)
        if for_scores:
            variances = _widened(variances, result)

        noise = _noise(result)
        loadings = np.sqrt(variances)[:, None] * components / np.sqrt(noise)
        # The precision matrix is I − WᵀW, with W = (I + B Bᵀ)^−½ B for these loadings B.
        values, axes = np.linalg.eigh(loadings @ loadings.T)
        w = (axes / np.sqrt(1 + np.maximum(values, 0))).T @ loadings
        self._w_by_variable = np.ascontiguousarray(w.T)
        #: W as it applies to prepared rows, which have not been divided by √ψ.
        self._vectors = w / np.sqrt(noise)
        self._root_noise = np.sqrt(np.where(noise < np.inf, noise, 0))

    def _changes_from_origin(self, products: Floats, rows: Positions, columns: Positions) -> Iterator[GapGroup]:
        """How far each gap's expected value lies from the mean, given the filled rows' products with the vectors."""
        centred = products - self._vectors @ self._origin
        for group in gaps_by_count(self._w_by_variable, centred, rows, columns):
            yield group._replace(values=group.values * self._root_noise[group.columns])

    def complete(self, z: Floats) -> None:
        """Fills the gaps of dense prepared rows in place."""
        rows, columns = np.nonzero(np.isnan(z))
        z[rows, columns] = self._origin[columns]
        for group in self._changes_from_origin(z @ self._vectors.T, rows, columns):
            z[group.rows[:, None], group.columns] += group.values

    def scores(self, reader: Reader, steps: Pipeline, directions: Floats) -> Floats:
        """The scores of the completed rows, in one pass that keeps sparse blocks sparse. A blank row gets NaN."""
        k, d = directions.shape
        matrix = adjust.leaving_gaps(steps).matrix(reader, self._deviation)
        fill = adjust.filling_onto(steps, steps.term())
        shift = matrix.shift(single=False)
        # One product gives the filled rows' scores, and what the estimates need.
        vectors = np.vstack([directions, self._vectors])
        directions_by_variable = np.ascontiguousarray(directions.T)

        def score_piece(piece: Block) -> Floats:
            (cells,) = piece.cellwise()
            cells = cells.on_host()
            rows, columns = cells.cells(np.isnan(cells.values))
            rows = rows - cells.start
            cells = replace(cells, values=cells.values.astype(float, copy=False))
            products = matrix.piece(fill.apply(cells, None), shift, single=False).forward(vectors)

            scores = products[:, :k].copy()
            for group in self._changes_from_origin(products[:, k:], rows, columns):
                if group.columns.shape[1] < d:
                    scores[group.rows] += (group.values[:, None] @ directions_by_variable[group.columns])[:, 0]
                else:
                    scores[group.rows] = np.nan
            return scores

        def score_block(block: Block) -> Floats:
            return np.concatenate([score_piece(piece) for piece in block.cellwise()])

        return np.concatenate(matrix.reader.gather(ROWS, score_block))
