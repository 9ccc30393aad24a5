"""What a step learns from."""

from typing import Any, NamedTuple, Self

import numpy as np

from pcakit._base import Array, Floats, InputError, Positions, listed
from pcakit._blocks import Spread
from pcakit._findings import Finding
from pcakit._operator import Reader, Survey


class Moments(NamedTuple):
    """What the first pass found, as the steps so far leave it."""

    found: Survey
    spread: Spread  # of the variables
    columns: Positions  # where those lie in the source
    ddof: float
    roundoff: float  # of a stored cell
    reader: Reader  # through the steps so far, for one that needs a pass of its own
    notes: tuple[Finding, ...] = ()
    #: The divisors of the last variables, where those do not follow the rule for scaling.
    last_divisors: Floats | None = None
    #: Where each variance is that of the observed values alone, the degrees of freedom that the steps took from them.
    rank_of_observed: int | None = None
    #: Pairs of vectors, whose outer products take the first pass's scatter matrix to that of what the steps leave.
    scatter_changes: tuple[tuple[Floats, Floats], ...] = ()

    @property
    def divisor(self) -> float:
        return self.found.weight - self.ddof

    @property
    def deviation(self) -> Floats:
        variance = self.spread.squares / self.divisor  # filled cells sit at the mean and add nothing
        return np.sqrt(variance if self.rank_of_observed is None else variance * self._gap_gains())

    @property
    def is_gappy(self) -> Array:
        """Whether each variable has a gap in a row that has any weight."""
        return (self.spread.gaps > 0) & (self.spread.weight < self.found.weight * (1 - 1e-12))

    def _gap_gains(self) -> Floats:
        """The degrees of freedom of a whole column, over those of each variable's observed values."""
        whole, observed = self.found.weight, self.spread.weight
        lost = self.ddof + (self.rank_of_observed or 0) * whole / self.found.n_counted
        least = 1 / (2 + (self.rank_of_observed or 0))  # of the weight, where hardly any freedom is left
        gains = max(whole - lost, least * whole) / np.maximum(observed - lost, least * observed)
        return np.where(self.is_gappy, gains, 1)

    def with_squares(self, squares: Floats, noise: Floats) -> Self:
        """A variable whose deviation is no more than the `noise` that rounding leaves counts as constant."""
        squares = np.where(np.sqrt(squares / self.divisor) <= noise, 0, squares)
        return self._replace(spread=self.spread._replace(squares=squares))

    def names(self, mask: Any) -> str:
        return listed([self.reader.name(int(column)) for column in self.columns[mask]])

    def refuse(self, mask: Any, problem: str) -> None:
        if np.count_nonzero(mask):
            raise InputError(problem.format(self.names(mask)))
