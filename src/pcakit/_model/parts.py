"""The immutable parts of a model."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from pcakit._types import Floats


@dataclass(frozen=True, eq=False)
class Frozen:
    """Makes its arrays read-only, also after a copy or a pickle."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, own.name) for own in fields(self))


@dataclass(frozen=True, eq=False)
class Accuracy(Frozen):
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


@dataclass(frozen=True, eq=False)
class Preparation(Frozen):
    """What turns a row into the z that is projected, and what the training rows were like."""

    mean: Floats
    scale: Floats
    fill: Floats
    deviation: Floats  # of each variable before scaling
    variance: Floats  # of each z
    missing: str | None = None
    normalize: float | None = None
    log1p: bool = False
    ddof: float = 1.0
    weight: float = 0.0  # Σw
    weight_squares: float = 0.0  # Σw²
    n_rows: int = 0  # read, whether or not they took part
    n_gaps: int = 0
    narrow: bool = False  # whether the data were float32 or float16
    weighted: bool = False
    #: For missing="iterative", how far each component is trusted in estimating a gap.
    shrinkage: Floats = field(default_factory=lambda: np.zeros(0))

    @property
    def centred(self) -> bool:
        """Gaps are filled with the means, whether or not those are subtracted."""
        return np.array_equal(self.mean, self.fill)


@dataclass(frozen=True, eq=False)
class Spectrum(Frozen):
    """What lies beyond the kept components. The outlier limits come from it."""

    tail_values: Floats  # descending; each stands for tail_variance / tail_values eigenvalues
    tail_variance: Floats
    #: For wide data, of up to a few hundred rows: the squared scores and then Q; and each row's share of the weight.
    row_squares: Floats
    row_shares: Floats
    count_given: bool

    def after(self, variances: Floats, count: int) -> "Spectrum":
        """Once only `count` of the components with these variances are kept."""
        dropped = variances[count:][variances[count:] > 0]
        squares = np.column_stack([self.row_squares[:, :count], self.row_squares[:, count:].sum(axis=1)])
        return Spectrum(
            np.r_[dropped, self.tail_values], np.r_[dropped, self.tail_variance], squares, self.row_shares, True
        )
