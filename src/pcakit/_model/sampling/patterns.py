"""What is learnt from a fresh fit's sample of its rows, when it is first asked for."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from pcakit._base.copying import copy_with
from pcakit._base.record import record
from pcakit._model.result import Result, Spectrum
from pcakit._model.sampling.bulk import without_faults
from pcakit._model.sampling.sample import Sample
from pcakit._model.spectrum import sample_of
from pcakit._model.summaries.dependence import Dependence


@record
class SampledPatterns:
    """The `RowPatterns` of a fit that still has its sample."""

    result: Result
    #: Gives the sample, which a small fit measures only then.
    sample: Callable[[], Sample]
    seeks_faults: bool

    @cached_property
    def dependence(self) -> Dependence:
        result, sample = self.result, self.sample()
        stride = max(1.0, (result.n_samples or 0) / len(sample.scores))
        if sample.variables is None:
            residuals = None
            coordinates = sample.scores[:, result.explained_variance > 0]
        else:
            rebuilt = sample.scores @ result.components
            coordinates = np.where(np.isnan(sample.variables), rebuilt, sample.variables)
            residuals = coordinates - rebuilt
        return Dependence.of(sample.scores, sample.q, residuals, coordinates, stride)

    @cached_property
    def bulk(self) -> Result | None:
        """A model of the other rows, if some were gross faults."""
        if not self.seeks_faults:
            return None
        bulk_and_sample = without_faults(self.result, self.sample())
        if bulk_and_sample is None:
            return None
        bulk, clean = bulk_and_sample
        if not len(clean.q):
            return bulk
        return replace(bulk, spectrum=spectrum_with(bulk, lambda: clean, clean.sets_limits, seeks_faults=False))


def spectrum_with(result: Result, sample: Callable[[], Sample], sets_limits: bool, seeks_faults: bool) -> Spectrum:
    """The model's spectrum, with the summaries and the patterns of a sample that has some rows."""
    if not result.total_variance:
        return result.spectrum
    patterns = SampledPatterns(result, sample, seeks_faults)
    rows = None
    if sets_limits:
        rows = sample_of(result, lambda: (sample().squares, sample().shares), lambda: patterns.dependence.n_alike)
    return copy_with(result.spectrum, rows=rows, patterns=patterns)
