"""A copy of a fit's sampled rows, which meet all the components only when the sample is first read."""

from functools import cached_property

import numpy as np

from pcakit._base import ROWS, Floats
from pcakit._blocks import DenseBlock
from pcakit._job.outcome import Outcome
from pcakit._model.sampling.sample import Sample


class KeptRows:
    """Dense, unweighted rows that are only centred and scaled. They are rows, so they must never leave the process.

    It keeps nothing else of the data alive.
    """

    def __init__(self, outcome: Outcome, stride: int, sets_limits: bool) -> None:
        source, steps = outcome.job.source.stored(), outcome.steps
        rows = source.load(ROWS, slice(0, source.n_rows, stride)).values.copy()
        self._block = DenseBlock(rows, axis=ROWS, start=0, weights=None, shift=steps.mean)
        self._factor: Floats = (outcome.training.variance > 0) / steps.divisors
        self._components = outcome.answer.components
        self._share = 1 / source.n_rows
        self._sets_limits = sets_limits

    def leading(self, k: int) -> Sample:
        """The sample that a model of just the first k components would have."""
        block, factor = self._block, self._factor
        n_rows, n_variables = block.shape
        vectors = np.multiply(self._components[:k], factor, order="C")
        scores = np.zeros((n_rows, len(vectors)))
        block.multiply(vectors, scores, block.row_weights(), None, single=False)
        squares = block.squared_lengths(factor, offset=np.zeros(n_variables))
        q = np.maximum(squares - np.vecdot(scores, scores), 0)
        return Sample(scores=scores, q=q, shares=np.full(n_rows, self._share), sets_limits=self._sets_limits)

    @cached_property
    def _sample(self) -> Sample:
        with np.errstate(all="ignore"):  # as in the fit
            return self.leading(len(self._components))

    def sample(self) -> Sample:
        return self._sample
