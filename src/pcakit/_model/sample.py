"""A fresh fit's sample of its rows, and what is learnt from it when first asked. The rows never leave the process."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from pcakit._base import Array, Floats
from pcakit._model.dependence import Dependence

if TYPE_CHECKING:
    from pcakit._model.result import Result, Spectrum


class Sample(NamedTuple):
    """Prepared rows, in their order."""

    scores: Floats
    q: Floats
    shares: Floats  # of the weight of all the rows
    variables: Floats | None = None  # the rows themselves, if they are short
    #: Whether they are to set the limits. A small table is left to the theory.
    sets_limits: bool = True

    @property
    def squares(self) -> Floats:
        """The squared scores, and then Q."""
        return np.column_stack([self.scores**2, self.q])

    def only(self, rows: Array) -> "Sample":
        variables = None if self.variables is None else self.variables[rows]
        return Sample(self.scores[rows], self.q[rows], self.shares[rows], variables, self.sets_limits)


class RowPatterns(Protocol):
    """What the training rows showed beyond their sizes."""

    @property
    def dependence(self) -> Dependence: ...

    @property
    def bulk(self) -> "Result | None":
        """A model of the other rows, if some were gross faults."""


@dataclass(frozen=True, eq=False)
class StoredPatterns:
    dependence: Dependence
    bulk: "Result | None"


@dataclass(frozen=True, eq=False)
class SampledPatterns:
    model: "Result"
    sample: Sample
    seeks_faults: bool

    @cached_property
    def dependence(self) -> Dependence:
        model, (scores, q, _, variables, _) = self.model, self.sample
        stride = max(1.0, (model.n_samples or 0) / len(scores))
        if variables is None:
            return Dependence.of(scores, q, None, scores[:, model.explained_variance > 0], stride)
        return Dependence.of(scores, q, variables - scores @ model.components, variables, stride)

    @cached_property
    def bulk(self) -> "Result | None":
        from pcakit._model.bulk import without_faults

        return without_faults(self.model, self.sample) if self.seeks_faults else None


def spectrum_with(model: "Result", sample: Sample, seeks_faults: bool) -> "Spectrum":
    from pcakit._model.spectrum import sample_of

    if not (len(sample.q) and model.total_variance):
        return model._spectrum
    patterns, rows = SampledPatterns(model, sample, seeks_faults), None
    if sample.sets_limits:
        rows = sample_of(model, sample.squares, sample.shares, lambda: patterns.dependence.n_alike)
    return replace(model._spectrum, rows=rows, patterns=patterns)
