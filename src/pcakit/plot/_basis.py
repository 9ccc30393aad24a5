"""The components that a figure shows: a model's own, or a rotation's."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from pcakit._base import Floats, InputError, counted, option
from pcakit._model import Model, Result, Rotation, Scorer, Turned, as_public, scorer_of, unturned
from pcakit.stats._common import ratio

Components = int | str | Iterable[int | str]


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 or share == 0 else f"{100 * share:.2g}%"


@dataclass(frozen=True)
class Basis:
    model: Result
    rotation: Turned | None

    @classmethod
    def of_model(cls, model: Model | Rotation) -> "Basis":
        return cls.of(scorer_of(model))

    @classmethod
    def of(cls, given: Scorer) -> "Basis":
        return cls(unturned(given), given if isinstance(given, Turned) else None)

    @property
    def given(self) -> Scorer:
        return self.rotation or self.model

    @property
    def public(self) -> Model | Rotation:
        """The components as the public functions take them."""
        return as_public(self.given)

    @property
    def names(self) -> list[str]:
        return self.given.names

    @property
    def shares(self) -> Floats:
        if self.rotation is None:
            return self.model.explained_variance_ratio
        return np.asarray(self.rotation.variance.to_numpy() / self.model.total_variance)

    @property
    def loadings(self) -> Floats:
        return self.model.loading_matrix() if self.rotation is None else self.rotation.loadings.to_numpy()

    @property
    def correlations(self) -> Floats:
        """Of the variables with the scores. After an oblique rotation that is the structure, not the pattern."""
        covariances = (
            self.model.loading_matrix()
            if self.rotation is None
            else self.model.loading_matrix() @ self.rotation.from_whitened
        )
        return ratio(covariances, np.sqrt(self.model.training.variance)[:, None])

    @property
    def is_oblique(self) -> bool:
        return self.rotation is not None and bool(np.abs(np.triu(self.rotation.correlations, 1)).max() > 1e-6)

    def scoring(self, components: Iterable[int]) -> tuple[Floats, Floats]:
        """Directions and offsets that take a prepared row to these scores."""
        if self.rotation is None:
            return self.model.components[own := list(components)], np.zeros(len(own))
        matrix, offset = self.rotation.map_of_scores(False)
        return matrix[:, own := list(components)].T @ self.model.components, offset[own]

    def title(self, component: int) -> str:
        return f"{self.names[component]} ({percent(self.shares[component])})"

    def chosen(self, components: Components, count: int | None = None) -> list[int]:
        """0-based positions, from numbers such as 1 or names such as "PC1"."""
        is_many, prefix = isinstance(components, Iterable) and not isinstance(components, str), self.names[0][:2]
        given = list(components) if is_many else [components]  # type: ignore[arg-type]
        numbers = [int(c[2:]) if isinstance(c, str) and re.fullmatch(rf"{prefix}\d+", c) else c for c in given]
        positions = [int(c) - 1 for c in numbers if isinstance(c, Integral) and int(c) >= 1]
        if not given or len(set(positions)) != (count or len(given)) or len(positions) != len(given):
            raise InputError(
                f"components must be {count or 'one or more'} different components, numbered from 1 as in (1, 2), "
                f"not {components!r}."
            )
        if max(positions) >= len(self.names):
            raise InputError(
                f"The model has {counted(len(self.names), 'component')}, so it cannot show "
                f"{prefix}{max(positions) + 1}. Fit more, or choose others with " + option("components") + "."
            )
        return positions
