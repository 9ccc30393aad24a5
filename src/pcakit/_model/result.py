"""What a model holds.

The fields of these records give the keys of the model file their names, so they cannot be renamed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from pcakit._base import DEFAULT_MEMORY, Array, Floats, InputError, Positions, count_or_share, counted, memory_budget
from pcakit._base.record import record
from pcakit._findings import Finding
from pcakit._model.columns import Layout
from pcakit._model.containers import component_names
from pcakit._model.remarks import remarks
from pcakit._model.summaries.dependence import Dependence
from pcakit._model.summaries.held_out import longer_tail
from pcakit._model.summaries.row_summary import RowSummaries, RowSummary
from pcakit._prepare import Pipeline
from pcakit._solvers import Count
from pcakit._sources import NO_COLUMNS

NO_MATRIX = np.zeros((0, 0))
_NO_MARKS = np.zeros((0, 0), np.uint64)


@dataclass(frozen=True, eq=False)
class Accuracy:
    """The evidence for a fit.

    Attributes
    ----------
    residuals : ndarray of shape (n_components,)
        ‖S v − λ v‖ / max(λ, c λ₁) for each component, with an allowance for rounding. c is 1e-2 for
        float32 and float16 data, and 1e-8 otherwise.
    tol : float
        The bound that the residuals, and the variances' relative errors, were to meet.
    converged : bool
        Whether they met it.
    solver : str
        The solver that gave the answer: "covariance", "gram", "krylov" or "svd".
    n_passes : int
        How often the data were read.
    """

    residuals: Floats
    tol: float
    converged: bool
    solver: str
    n_passes: int


@record
class Training:
    """What the training rows were like."""

    deviation: Floats  # of each variable before scaling
    variance: Floats  # of each prepared variable
    is_float32: bool  # whether the data were float32 or float16
    ddof: float = 1.0  # what the divisor of a variance takes from Σw
    weight: float = 0.0  # Σw
    weight_squares: float = 0.0  # Σw² over the observations, so Σw for counts
    n_rows: int = 0  # the rows read, whether or not they took part
    n_gaps: int = 0
    weighted: bool = False
    memory: float = DEFAULT_MEMORY  # the budget, which holds for new rows too
    robust: bool = False
    set_aside: Positions = field(default_factory=lambda: NO_COLUMNS)  # the rows that a robust fit left out
    marks: Array = field(default_factory=lambda: _NO_MARKS)  # enciphered hashes, which find those rows again
    held_out: Positions = field(default_factory=lambda: NO_COLUMNS)  # rows, noted only if some were set aside too
    is_relative: bool = False  # whether only the weights' ratios count, or each is a number of rows
    #: The share of the fitted cells that was missing, if the fit rested on the others alone.
    unobserved_share: float = 0.0
    #: The gaps of each variable, if there were any and they were counted.
    gaps_by_variable: Floats = field(default_factory=lambda: np.zeros(0))
    n_empty: int = 0  # rows that had nothing to normalise
    #: In a model of the bulk, the share of the rows that it leaves out as gross faults.
    fault_share: float = 0.0

    @property
    def n_observations(self) -> float:
        """The n of a test: the sum of counts, or Kish's (Σw)² / Σw² of relative weights."""
        if not self.weight_squares:
            return 0.0
        return self.weight * (self.weight / self.weight_squares)


class RowPatterns(Protocol):
    """What the training rows showed beyond their sizes."""

    @property
    def dependence(self) -> Dependence: ...

    @property
    def bulk(self) -> "Result | None":
        """A model of the other rows, if some were gross faults."""


@dataclass(frozen=True, eq=False)
class StoredPatterns:
    """The `RowPatterns` of a model that was read from a file."""

    dependence: Dependence
    bulk: "Result | None"


@record
class Spectrum:
    """What lies beyond the kept components. The outlier limits come from it."""

    tail_values: Floats  # descending; each stands for tail_variance / tail_values eigenvalues
    tail_variance: Floats
    count_given: bool  # whether the user chose the number of components
    #: The covariance matrix of the prepared variables, if they are few and the fit formed it.
    covariance: Floats = field(default_factory=lambda: NO_MATRIX)
    #: Summaries of up to a thousand training rows, if the fit measured any.
    rows: RowSummaries | None = None
    patterns: RowPatterns | None = None

    def after(self, variances: Floats, count: int) -> "Spectrum":
        """The spectrum that is left once only `count` of the components with these variances are kept."""
        tail_values, tail_variance = longer_tail(variances[count:], self.tail_values, self.tail_variance)
        return replace(self, tail_values=tail_values, tail_variance=tail_variance, count_given=True)


@dataclass(frozen=True, eq=False)
class Members:
    """Salted hashes of the ids that a model of genotypes was fitted to. Any other model has none."""

    salt: str = ""
    ids: Array = field(default_factory=lambda: np.zeros(0, np.uint64))  # ascending
    #: Sums over all the samples, as bytes in this unit, by which the calls bear an id out.
    probes: Array = field(default_factory=lambda: np.zeros((0, 0), np.int8))
    unit: float = 0.0
    usual_square: float = 0.0  # the usual squared length of a fitted sample's residual
    least_square: float = 0.0  # the least mean square of a fitted sample's products with the probes

    def __bool__(self) -> bool:
        return len(self.ids) > 0


NO_MEMBERS = Members()


class Turn(NamedTuple):
    """A rotation or an alignment, which takes a model's scores t to t @ matrix + offset."""

    matrix: Floats
    offset: Floats
    deviations: Floats  # by which the turned scores are whitened
    prefix: str  # of their names, such as "RC"
    reproduced: float | None = None  # of an alignment: the share of the variance of the other model's scores


class InUse(NamedTuple):
    """The variables outside which every component is 0, and the components' entries for them."""

    columns: Positions  # ascending
    components: Floats


@record
class Result:
    """What a fit found, as the inner code sees it. A `Model` wraps one, and documents its public attributes."""

    components: Floats
    explained_variance: Floats
    total_variance: float
    n_samples: int | None
    findings: tuple[Finding, ...]
    accuracy: Accuracy
    steps: Pipeline
    training: Training
    layout: Layout
    spectrum: Spectrum
    members: Members = NO_MEMBERS
    #: Gives the notes that follow `findings`, which a small fit works out only when they are read.
    late_notes: Callable[[], tuple[Finding, ...]] = tuple

    #: What a `CompactResult` holds in place of its components.
    in_use: ClassVar[InUse | None] = None

    def __post_init__(self) -> None:
        for array in (self.components, self.explained_variance, self.mean, self.scale, self.accuracy.residuals):
            array.setflags(write=False)

    @cached_property
    def all_findings(self) -> tuple[Finding, ...]:
        return *self.findings, *self.late_notes()

    @cached_property
    def notes(self) -> tuple[Finding, ...]:
        """What you should know about this fit."""
        training = self.training
        has_pairwise_gaps = self.steps.missing == "pairwise" and training.n_gaps > 0
        from_variances = remarks(
            self.all_findings,
            self.explained_variance_ratio,
            next_share=self._next_share_of_grid(),
            n_rows=training.n_observations,
            n_variables=len(self.mean),
            count_given=self.spectrum.count_given,
            is_estimate=training.unobserved_share > 0 or has_pairwise_gaps,
        )
        return *self.all_findings, *from_variances

    def _next_share_of_grid(self) -> float:
        """The share of the first component that is left out, where EOFs are read one by one. Otherwise 0."""
        values = self.spectrum.tail_values
        return float(values[0] / self.total_variance) if self.layout.shape is not None and len(values) else 0.0

    @cached_property
    def cache(self) -> dict[Any, Any]:
        """A cache for what the statistics work out once, such as the limits."""
        return {}

    def has_finding(self, code: str) -> bool:
        """Whether there is a finding with this code, other than among the late notes."""
        return any(finding.code == code for finding in self.findings)

    def with_findings(self, *first: Finding) -> Self:
        """The result with these findings ahead of those that it has."""
        return replace(self, findings=(*first, *self.findings))

    @property
    def n_components(self) -> int:
        return len(self.components if self.in_use is None else self.in_use.components)

    @property
    def explained_variance_ratio(self) -> Floats:
        """Each component's share of the total variance, kept or not."""
        return self.explained_variance / (self.total_variance or 1)

    @property
    def mean(self) -> Floats:
        """What is subtracted from each variable: zeros if `center` was off."""
        return self.steps.mean

    @property
    def scale(self) -> Floats:
        """What each centred variable is divided by: ones if there was no scaling."""
        return self.steps.divisors

    @property
    def row_summary(self) -> RowSummary | None:
        """The summary of the sampled rows for this number of components, if there is one."""
        rows = self.spectrum.rows
        return None if rows is None else rows.summary(self.n_components)

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        """The variables' names. Unnamed columns are V1, V2, …"""
        return tuple(map(self.layout.variable_name, range(len(self.mean))))

    @property
    def names(self) -> list[str]:
        """The names of the scores: PC1, PC2, …"""
        return component_names(self.n_components)

    def loading_matrix(self) -> Floats:
        """Variables × components: each component times the root of its variance."""
        return self.components.T * np.sqrt(self.explained_variance) + 0.0  # which turns −0 into 0

    def directions(self, whiten: bool) -> Floats:
        """The vectors whose products with a prepared row are its scores. A null component's is 0 if whitened."""
        return self.as_directions(self.components, whiten)

    def as_directions(self, components: Floats, whiten: bool) -> Floats:
        """`directions`, for the variables of which these are the components' entries."""
        if not whitens(whiten):
            return components
        deviation = np.sqrt(self.explained_variance)
        return components / np.where(deviation > 0, deviation, np.inf)[:, None]

    def as_affine(self, whiten: bool = False, prepared: bool = False) -> tuple[Floats, Floats]:
        """W and b, such that the scores of x are x W + b."""
        return self.steps.affine(self.directions(whiten), prepared)

    def within(self, memory: str | float) -> Self:
        """The result with another memory budget for new rows."""
        return replace(self, training=replace(self.training, memory=memory_budget(memory)))

    def leading(self, count: int) -> Self:
        """The result with only its first `count` components."""
        return replace(
            self,
            components=self.components[:count].copy(),
            explained_variance=self.explained_variance[:count].copy(),
            accuracy=replace(self.accuracy, residuals=self.accuracy.residuals[:count].copy()),
            spectrum=self.spectrum.after(self.explained_variance, count),
        )

    def truncate(self, k: int | float) -> Self:
        """The result with only its first `k` components, or the fewest that keep the share `k`."""
        wanted = count_or_share(k) or self.n_components
        if isinstance(wanted, float):
            by_share = Count.of_share(wanted, self.n_components + 1, is_float32=self.training.is_float32)
            count = by_share.among(self.explained_variance_ratio)
        else:
            count = wanted
        if count is None or count > self.n_components:
            raise InputError(
                f"The model has {counted(self.n_components, 'component')}, with "
                f"{self.explained_variance_ratio.sum():.2%} of the variance, so it cannot give {k}. Fit more."
            )
        return self.leading(count)


def whitens(whiten: Any) -> bool:
    """The user's `whiten` as a flag. It refuses the name of a method, which other libraries take."""
    if isinstance(whiten, str):
        raise InputError(
            f"whiten must be True or False, not {whiten!r}. For ZCA, multiply the whitened scores by model.components."
        )
    return bool(whiten)
