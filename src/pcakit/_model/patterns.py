"""What is learnt from a fresh fit's sample of its rows, when it is first asked for."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pcakit._model.bulk import without_faults
from pcakit._model.dependence import Dependence
from pcakit._model.result import Result, Spectrum
from pcakit._model.sample import Sample
from pcakit._model.spectrum import sample_of


@dataclass(frozen=True, eq=False)
class SampledPatterns:
    model: Result
    sample: Sample
    seeks_faults: bool

    @cached_property
    def dependence(self) -> Dependence:
        model, (scores, q, _, variables, _) = self.model, self.sample
        stride = max(1.0, (model.n_samples or 0) / len(scores))
        if variables is None:
            return Dependence.of(scores, q, None, scores[:, model.explained_variance > 0], stride)
        fitted = scores @ model.components
        variables = np.where(np.isnan(variables), fitted, variables)
        return Dependence.of(scores, q, variables - fitted, variables, stride)

    @cached_property
    def bulk(self) -> Result | None:
        found = without_faults(self.model, self.sample) if self.seeks_faults else None
        if found is None:
            return None
        bulk, clean = found
        return replace(bulk, spectrum=spectrum_with(bulk, clean, seeks_faults=False))


def spectrum_with(model: Result, sample: Sample, seeks_faults: bool) -> Spectrum:
    """The model's own, with the summaries and the patterns of this sample."""
    if not (len(sample.q) and model.total_variance):
        return model.spectrum
    patterns, rows = SampledPatterns(model, sample, seeks_faults), None
    if sample.sets_limits:
        rows = sample_of(model, sample.squares, sample.shares, lambda: patterns.dependence.n_alike)
    return replace(model.spectrum, rows=rows, patterns=patterns)
