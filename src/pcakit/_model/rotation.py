"""`Rotation`, the public face of a `Turned`; and the ways between either public face and what it holds."""

import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pcakit._base import Floats
from pcakit._base.wording import encodable
from pcakit._libraries import naming_absent_libraries
from pcakit._model import scoring
from pcakit._model.public import Model, plain_result_of
from pcakit._model.result import Result, Turn
from pcakit._model.storing import load_scorer, save
from pcakit._model.turned import Scorer, Turned, unturned

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Rotation:
    """From `stats.rotate`, components RC1, RC2, … by falling variance; from `stats.align`, another model's PC1, PC2, …

    Attributes
    ----------
    loadings : variables × components
        If they are correlated, the pattern.
    variance : Series
        What each explains. Together they explain what the unrotated ones do.
    correlations : components × components
        The identity for varimax.
    matrix : the model's loadings times this give `loadings`
    reproduced : float or None
        After `stats.align`, the share of the variance of the other model's scores that these give, for new rows.
    """

    _model: Model
    _turn: Turn

    @cached_property
    def _turned(self) -> Turned:
        return Turned(plain_result_of(self._model), self._turn)

    @property
    def matrix(self) -> "pd.DataFrame":
        return self._turned.matrix

    @property
    def loadings(self) -> "pd.DataFrame":
        return self._turned.loadings

    @property
    @naming_absent_libraries
    def maps(self) -> Any:
        """The columns of `loadings` at unit length, on the data's own grid, as `Model.maps` has the components."""
        from pcakit._model.in_shape import maps

        loadings = self.loadings.to_numpy().T
        lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
        return maps(self._turned.result.layout, loadings / np.where(lengths > 0, lengths, 1), self._turned.names)

    @property
    def correlations(self) -> "pd.DataFrame":
        return self._turned.correlations

    @property
    def variance(self) -> "pd.Series[float]":
        return self._turned.variance

    @property
    def reproduced(self) -> float | None:
        return self._turned.reproduced

    def transform(
        self,
        data: Any,
        *,
        whiten: bool = False,
        out: str | os.PathLike[str] | None = None,
        memory: str | float | None = None,
        covariates: Any = None,
        vector_column: str | None = None,
        unbiased: bool | None = None,
        partial: bool = False,
    ) -> Any:
        """The scores of rows, with the options of `Model.transform`.

        Rotated scores have unit variance anyway, and aligned ones are the other model's.
        """
        return scoring.transform(
            self._turned,
            data,
            whiten=whiten,
            out=out,
            memory=memory,
            covariates=covariates,
            vector_column=vector_column,
            unbiased=unbiased,
            partial=partial,
        )

    def as_affine(self, whiten: bool = False, *, prepared: bool = False) -> tuple[Floats, Floats]:
        """W and b such that the scores of x are x @ W + b, as `Model.as_affine` gives them."""
        return self._turned.as_affine(whiten, prepared)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rotation with its model, under exactly this name, for `pcakit.load`."""
        save(path, self._turned.result, self._turn)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the model and the turn, and nothing that was worked out from them."""
        return {"_model": self._model, "_turn": self._turn}

    def __repr__(self) -> str:
        title = "Rotation"
        if self.reproduced is not None:
            title += f" that reproduces {self.reproduced:.1%} of another model's scores"
        return encodable(f"{title}, with the loadings\n{self.loadings!r}")


def turned_of(rotation: Rotation) -> Turned:
    """What a user's rotation holds."""
    return rotation._turned


def scorer_of(model: Model | Rotation) -> Scorer:
    """What a user's model or rotation holds."""
    return turned_of(model) if isinstance(model, Rotation) else plain_result_of(model)


def result_of(model: Model | Rotation) -> Result:
    """What a user's model holds, without any rotation."""
    return unturned(scorer_of(model))


def as_public(scorer: Scorer) -> Model | Rotation:
    """The `Model` that a user is given for a `Result`, or the `Rotation` for a `Turned`."""
    if isinstance(scorer, Turned):
        return Rotation(Model(scorer.result), scorer.turn)
    return Model(scorer)


@naming_absent_libraries
def load(path: str | os.PathLike[str]) -> Model | Rotation:
    """Open what `save` or `pcakit fit --model` wrote, in this or any earlier release."""
    return as_public(load_scorer(path))
