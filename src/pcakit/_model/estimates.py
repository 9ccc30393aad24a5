"""The default for a row with gaps: each takes its expected value, given the row's observed cells.

The prepared variables are taken to have the covariance Vᵀ Λ V + diag(ψ): the components, and for each variable the
variance that they leave. Over √ψ that is probabilistic PCA with a noise of 1.

An expected value is the best guess of a cell, but it is drawn toward the mean, and the scores with it. So for scores
the components that stand out are given a wider prior.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pcakit._base import ROWS, Array, Floats, Positions
from pcakit._blocks import Block
from pcakit._model.gaps import WIDENING, gaps_by_count
from pcakit._model.result import Result
from pcakit._model.spectrum import effective_rows, nodes
from pcakit._operator import Reader
from pcakit._prepare import Pipeline, adjust

#: Of a variable's variance, the least that is taken as its own, however many rows the model had.
_LEAST_NOISE = 1e-4
#: Of a typical variable's noise, what each has at least, so that one which hardly varied cannot steer the others.
_SHARED_NOISE = 0.1
#: Over the largest variance.
_NEGLIGIBLE = 1e-20


def _widened(variances: Floats, model: Result) -> Floats:
    """Each times its ratio to the model's median variance, from 1 to `WIDENING`."""
    values, counts = nodes(model)
    median = np.interp(np.count_nonzero(model.training.variance) / 2, counts.cumsum() - counts / 2, values, right=0)
    return variances * (np.clip(variances, median, WIDENING * median) / median if median else WIDENING)


def _noise(model: Result) -> Floats:
    """ψ. It is infinite for a variable so small that its entries in the components are only rounding."""
    how, variances = model.training, model.explained_variance
    left = np.abs(how.variance - variances @ model.components**2)
    # A correlation is known to about 1/√n, so no variable is predicted much better than that.
    doubt = max(_LEAST_NOISE, max(effective_rows(model), 1) ** -0.5 / 2)
    about_mean = (how.deviation / model.scale) ** 2
    noise = left + doubt * about_mean + _SHARED_NOISE * np.median(left)
    return np.where(about_mean > _NEGLIGIBLE * about_mean.max(), noise, np.inf)


class GapEstimates:
    def __init__(self, model: Result, for_scores: bool = True) -> None:
        components, variances, noise = model.components, model.explained_variance, _noise(model)
        self._deviation = model.training.deviation
        #: A filled cell, once prepared.
        self._origin = (model.steps.fill_values - model.mean) / model.scale
        if self._origin.any():  # the mean is in the components, and is no variation
            along = components @ self._origin
            values, axes = np.linalg.eigh(np.diag(variances) - np.outer(along, along))
            components, variances = axes.T @ components, np.maximum(values, 0)
        variances = _widened(variances, model) if for_scores else variances
        loadings = np.sqrt(variances)[:, None] * components / np.sqrt(noise)
        self._roots = np.sqrt(np.where(noise < np.inf, noise, 0))
        # The precision matrix is I − WᵀW, with W = (I + B Bᵀ)^−½ B for these loadings B.
        values, axes = np.linalg.eigh(loadings @ loadings.T)
        whitened = (axes / np.sqrt(1 + np.maximum(values, 0))).T @ loadings
        self._entries, self._vectors = np.ascontiguousarray(whitened.T), whitened / np.sqrt(noise)

    def _from_origin(
        self, scores: Floats, rows: Positions, columns: Positions
    ) -> Iterator[tuple[Array, Array, Floats]]:
        """As `gaps_by_count`, from the filled rows' products with the vectors."""
        scores = scores - self._vectors @ self._origin
        for alike, at, values in gaps_by_count(self._entries, scores, rows, columns):
            yield alike, at, values * self._roots[at]

    def complete(self, z: Floats) -> None:
        """Fills the gaps of dense prepared rows in place."""
        rows, columns = np.nonzero(np.isnan(z))
        z[rows, columns] = self._origin[columns]
        for alike, at, values in self._from_origin(z @ self._vectors.T, rows, columns):
            z[alike[:, None], at] += values

    def scores(self, reader: Reader, steps: Pipeline, directions: Floats) -> Floats:
        """Of the completed rows, in one pass that keeps sparse blocks sparse. A row with no value gets NaN."""
        matrix = adjust.leaving_gaps(steps).matrix(reader, self._deviation)
        fill = adjust.filling_onto(steps, steps.term())
        vectors, shift, k = np.vstack([directions, self._vectors]), matrix.shift(False), len(directions)
        by_variable = np.ascontiguousarray(directions.T)

        def of_piece(piece: Block) -> Floats:
            (cells,) = piece.cellwise()
            cells = cells.on_host()
            rows, columns = cells.cells(np.isnan(cells.values))
            rows = rows - cells.start
            cells = replace(cells, values=cells.values.astype(float, copy=False))
            products = matrix.piece(fill.apply(cells, None), shift, False).forward(vectors)
            scores = products[:, :k].copy()
            for alike, at, values in self._from_origin(products[:, k:], rows, columns):
                scores[alike] += (values[:, None] @ by_variable[at])[:, 0] if at.shape[1] < len(by_variable) else np.nan
            return scores

        def of_block(block: Block) -> Floats:
            return np.concatenate([of_piece(piece) for piece in block.cellwise()])

        return np.concatenate(matrix.reader.gather(ROWS, of_block))
