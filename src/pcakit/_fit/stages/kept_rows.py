"""A copy of a fit's sampled rows, which meet all the components only when the sample is first read."""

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
        #: The rows, until their sample takes their place.
        self._kept: DenseBlock | Sample = DenseBlock(rows, axis=ROWS, start=0, weights=None, shift=steps.mean)
        self._factor: Floats = (outcome.training.variance > 0) / steps.divisors
        self._components = outcome.answer.components
        self._share = 1 / source.n_rows
        self._sets_limits = sets_limits

    def leading(self, k: int) -> Sample:
        """The sample that a model of just the first k components would have. It is for the fit, before `sample`."""
        assert isinstance(self._kept, DenseBlock)
        return self._measured(self._kept, k)

    def sample(self) -> Sample:
        kept = self._kept  # read once, since another thread may be measuring too
        if isinstance(kept, DenseBlock):
            with np.errstate(all="ignore"):  # as in the fit
                kept = self._kept = self._measured(kept, len(self._components))
        return kept

    def _measured(self, block: DenseBlock, k: int) -> Sample:
        n_rows, n_variables = block.shape
        vectors = np.multiply(self._components[:k], self._factor, order="C")
        scores = np.zeros((n_rows, len(vectors)))
        block.multiply(vectors, scores, block.row_weights(), None, single=False)
        squares = block.squared_lengths(self._factor, offset=np.zeros(n_variables))
        q = np.maximum(squares - np.vecdot(scores, scores), 0)
        return Sample(scores=scores, q=q, shares=np.full(n_rows, self._share), sets_limits=self._sets_limits)
