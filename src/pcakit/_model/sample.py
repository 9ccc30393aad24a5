"""A fresh fit's sample of its rows. They never leave the process."""

from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats

#: Up to so many, a sample keeps its rows whole.
MOST_VARIABLES = 128


class Sample(NamedTuple):
    """Prepared rows, in their order."""

    scores: Floats
    q: Floats
    shares: Floats  # of the weight of all the rows
    variables: Floats | None = None  # the rows themselves, if they are short, with their gaps
    #: Whether they are to set the limits. A small table is left to the theory.
    sets_limits: bool = True

    @property
    def squares(self) -> Floats:
        """The squared scores, and then Q."""
        return np.column_stack([self.scores**2, self.q])

    def only(self, rows: Array) -> "Sample":
        variables = None if self.variables is None else self.variables[rows]
        return Sample(self.scores[rows], self.q[rows], self.shares[rows], variables, self.sets_limits)
