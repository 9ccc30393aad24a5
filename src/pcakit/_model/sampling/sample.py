"""A fresh fit's sample of its rows. They never leave the process."""

from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats

#: Up to so many variables, a sample keeps its rows whole.
MAX_VARIABLES = 128


class Sample(NamedTuple):
    """Some prepared training rows, in their order, as a model measures them."""

    scores: Floats
    q: Floats
    shares: Floats  # of the weight of all the rows
    variables: Floats | None = None  # the rows themselves, if they are short, with their gaps
    #: Whether they are to set the limits. A small table is left to the theory.
    sets_limits: bool = True

    @property
    def squares(self) -> Floats:
        """A line for each row, with its squared scores and then its Q."""
        return np.column_stack([self.scores**2, self.q])

    def only(self, rows: Array) -> "Sample":
        """The sample of just the marked rows."""
        return Sample(
            scores=self.scores[rows],
            q=self.q[rows],
            shares=self.shares[rows],
            variables=None if self.variables is None else self.variables[rows],
            sets_limits=self.sets_limits,
        )
