"""What a solver is asked for, and what it returns. The operator is scaled so that its trace is 1."""

from typing import NamedTuple

import numpy as np

from pcakit._base import Floats
from pcakit._base.arithmetic import largest
from pcakit._base.record import record
from pcakit._solvers.tail import NO_TAIL, Census, Tail

#: Variances above this share of the first are promised to relative accuracy.
PROMISED_SHARE = 1e-10


class Count(NamedTuple):
    """How many components: `max_count`, or the fewest up to that which reach `share`."""

    max_count: int
    share: float | None = None

    @classmethod
    def of_share(cls, share: float, max_count: int, *, exceed: bool = False, is_float32: bool = False) -> "Count":
        """The count that reaches or exceeds a share. One that is met to rounding is reached, and not exceeded."""
        rounding = 5e-7 if is_float32 else 1e-13
        return cls(max_count, share + rounding if exceed else share - rounding)

    def among(self, values: Floats) -> int | None:
        """The count, judged by these leading eigenvalues, or None if more are needed."""
        if self.share is not None:
            reached = int(np.add.accumulate(values).searchsorted(self.share)) + 1
            if reached <= min(len(values), self.max_count):
                return reached
        return self.max_count if len(values) >= self.max_count else None


class RowSizes(NamedTuple):
    """What AAᵀ tells of each row of A."""

    along: Floats  # its scores
    whole: Floats  # its squared length


@record
class Solution:
    """The leading eigenpairs of AᵀA, with the evidence of their accuracy."""

    solver: str
    values: Floats  # descending
    vectors: Floats  # a row for each value
    residuals: Floats  # ‖AᵀA v − λ v‖, rounding included
    value_errors: Floats
    tail: Tail = NO_TAIL
    #: Where the tail is only an estimate, one that does not undercount close eigenvalues.
    census: Census | None = None
    #: Whether the values have an SVD's accuracy, so that nothing more can be learnt of the smallest.
    resolved: bool = False
    #: Whether an iteration ran out of passes.
    cut_short: bool = False
    of_rows: RowSizes | None = None
    #: The eigenvectors of AAᵀ, if the solver came by way of them.
    row_vectors: Floats | None = None
    #: AᵀA itself, if it is small and the solver formed it.
    matrix: Floats | None = None

    @classmethod
    def of_nothing(cls, n_columns: int) -> "Solution":
        """The solution for data with no variance at all."""
        return cls(
            "covariance",
            values=np.zeros(0),
            vectors=np.zeros((0, n_columns)),
            residuals=np.zeros(0),
            value_errors=np.zeros(0),
        )


@record
class Goal:
    """‖AᵀA v − λ v‖ ≤ tol · max(λ, floor · λ₁), and each λ right to `tol`."""

    count: Count
    tol: float
    floor: float
    max_passes: int
    seed: int
    #: What an iteration aims for, where going beyond `tol` is nearly free.
    aim: float

    def yardstick(self, values: Floats) -> Floats:
        """What each residual is measured against: max(λ, floor · λ₁)."""
        return np.maximum(values, float(self.floor * values[0]))

    def errors(self, solution: Solution) -> Floats:
        """For each component, the larger of its relative residual and its variance's relative error."""
        values = solution.values
        of_values = solution.value_errors / np.maximum(values, 1e-300)
        if solution.resolved:
            of_values[values + solution.value_errors <= PROMISED_SHARE * values[0]] = 0
        return np.maximum(solution.residuals / self.yardstick(values), of_values, out=of_values)

    def is_met(self, solution: Solution) -> bool:
        if largest(solution.residuals + solution.value_errors) <= self.tol * solution.values[-1]:
            return True  # a shorter test, which most solutions pass
        return bool((self.errors(solution) <= self.tol).all())  # NaN is a miss
