"""`Turned`: a result whose scores go on through an affine map. A `Rotation` wraps one."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pcakit._base import Floats, InputError, counted
from pcakit._model.result import Result, Turn, whitens

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Turned:
    """A rotated or aligned model, as the inner code sees it. `Rotation` documents its public attributes."""

    result: Result
    turn: Turn

    @cached_property
    def names(self) -> list[str]:
        """The names of the scores, such as RC1, RC2, …"""
        return [f"{self.turn.prefix}{number + 1}" for number in range(len(self.turn.offset))]

    @cached_property
    def from_whitened(self) -> Floats:
        """The matrix that takes the result's whitened scores to turned ones of unit variance."""
        matrix = np.sqrt(self.result.explained_variance)[:, None] * self.turn.matrix
        sizes = np.linalg.norm(matrix, axis=0)
        return np.asarray(matrix / np.where(sizes > 0, sizes, 1))

    def _frame(self, values: Any, index: Any) -> "pd.DataFrame":
        """A frame with a column for each turned score."""
        import pandas as pd

        return pd.DataFrame(values, index, self.names)

    @cached_property
    def matrix(self) -> "pd.DataFrame":
        return self._frame(np.linalg.pinv(self.from_whitened).T, self.result.names)

    @cached_property
    def loadings(self) -> "pd.DataFrame":
        pattern = self.result.loading_matrix() @ self.matrix.to_numpy()
        return self._frame(pattern, self.result.layout.variable_index("variable"))

    @cached_property
    def correlations(self) -> "pd.DataFrame":
        return self._frame(self.from_whitened.T @ self.from_whitened, self.names)

    @cached_property
    def variance(self) -> "pd.Series[float]":
        return (self.loadings * (self.loadings @ self.correlations)).sum().rename("variance")

    @property
    def reproduced(self) -> float | None:
        return self.turn.reproduced

    def map_of_scores(self, whiten: bool) -> tuple[Floats, Floats]:
        """The matrix and the offset that take the result's plain scores to the turned ones."""
        deviations = self.turn.deviations
        divisors = np.where(deviations > 0, deviations, np.inf) if whitens(whiten) else 1
        return self.turn.matrix / divisors, self.turn.offset / divisors

    def as_affine(self, whiten: bool = False, prepared: bool = False) -> tuple[Floats, Floats]:
        """W and b, such that the turned scores of x are x W + b."""
        weights, intercept = self.result.as_affine(prepared=prepared)
        matrix, offset = self.map_of_scores(whiten)
        return weights @ matrix, intercept @ matrix + offset

    def within(self, memory: str | float) -> Self:
        """The turned model with another memory budget for new rows."""
        return replace(self, result=self.result.within(memory))

    def truncate(self, k: int | float) -> Self:
        """The turned model with only its first `k` scores, or the fewest that keep the share `k` of the variance."""
        cumulative_shares = self.variance.to_numpy().cumsum() / (self.result.total_variance or 1)
        n_scores = len(cumulative_shares)
        count = int(np.count_nonzero(cumulative_shares < k)) + 1 if isinstance(k, float) else int(k)
        if count > n_scores:
            raise InputError(
                f"The model gives {counted(n_scores, 'component')}, with {cumulative_shares[-1]:.2%} of the variance, "
                f"so it cannot give {k}. Ask for less."
            )
        turn = self.turn
        leading = Turn(
            matrix=turn.matrix[:, :count],
            offset=turn.offset[:count],
            deviations=turn.deviations[:count],
            prefix=turn.prefix,
        )
        return replace(self, turn=leading)


#: Whatever gives rows their scores.
Scorer = Result | Turned


def unturned(scorer: Scorer) -> Result:
    """The result beneath any rotation."""
    return scorer.result if isinstance(scorer, Turned) else scorer
