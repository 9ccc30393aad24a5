"""What a step learns from."""

from typing import Any, NamedTuple, Self

import numpy as np

from pcakit._base import Array, Floats, InputError, Positions, listed
from pcakit._blocks import Spread
from pcakit._findings import Finding
from pcakit._operator import Reader, Survey


class Moments(NamedTuple):
    """What the first pass found, as the steps so far leave it."""

    #: The survey itself, of every column and before any step has learnt from it.
    survey: Survey
    #: The moments of the variables.
    spread: Spread
    #: Where the variables lie in the source.
    columns: Positions
    ddof: float
    #: The relative rounding error of a stored cell.
    roundoff: float
    #: Reads through the steps so far, for a step that needs a pass of its own.
    reader: Reader
    notes: tuple[Finding, ...] = ()
    #: The divisors of the last variables, where those do not follow the rule for scaling.
    last_divisors: Floats | None = None
    #: The roots of any weights on the variables, which the divisors are to take in.
    weight_roots: Floats | None = None
    #: Where each variance is that of the observed values alone, the degrees of freedom that the steps took from them.
    rank_of_observed: int | None = None
    #: Pairs of vectors, whose outer products take the first pass's scatter matrix to that of what the steps leave.
    scatter_changes: tuple[tuple[Floats, Floats], ...] = ()

    @property
    def divisor(self) -> float:
        """What a sum of squares is divided by to give a variance."""
        return self.survey.weight - self.ddof

    @property
    def deviation(self) -> Floats:
        """The standard deviation of each variable."""
        variance = self.spread.squares / self.divisor  # filled cells sit at the mean and add nothing
        if self.rank_of_observed is not None:
            variance = variance * self._gap_gains(self.rank_of_observed)
        return np.sqrt(variance)

    @property
    def is_gappy(self) -> Array:
        """Whether each variable has a gap in a row that has any weight."""
        return (self.spread.gaps > 0) & (self.spread.weight < self.survey.weight * (1 - 1e-12))

    def _gap_gains(self, rank: int) -> Floats:
        """The degrees of freedom of a whole column, over those of each variable's observed values."""
        whole = self.survey.weight
        observed = self.spread.weight
        lost = self.ddof + rank * whole / self.survey.n_counted
        min_share = 1 / (2 + rank)  # of the weight, where hardly any freedom is left
        gains = max(whole - lost, min_share * whole) / np.maximum(observed - lost, min_share * observed)
        return np.where(self.is_gappy, gains, 1)

    def with_squares(self, squares: Floats, noise: Floats) -> Self:
        """The moments with these sums of squares.

        A variable whose deviation is no more than the `noise` that rounding leaves counts as constant.
        """
        squares = np.where(np.sqrt(squares / self.divisor) <= noise, 0, squares)
        return self._replace(spread=self.spread._replace(squares=squares))

    def names(self, mask: Any) -> str:
        """The names of the variables that the mask picks, listed for a message."""
        return listed([self.reader.name(int(column)) for column in self.columns[mask]])

    def refuse(self, mask: Any, problem: str) -> None:
        """Raises an error if the mask picks any variable. Their names take the place of {} in `problem`."""
        if np.count_nonzero(mask):
            raise InputError(problem.format(self.names(mask)))
