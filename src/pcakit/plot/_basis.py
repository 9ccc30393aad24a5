"""The components that a figure shows: a model's own, or a rotation's."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from pcakit._base import Floats, InputError, counted, option
from pcakit._base.arithmetic import ratio
from pcakit._model import Model, Result, Rotation, Scorer, Turned, as_public, scorer_of, unturned
from pcakit.plot._wording import percent

Components = int | str | Iterable[int | str]


@dataclass(frozen=True)
class Basis:
    """A result's components, after its rotation if there is one. Here they are counted from 0."""

    result: Result
    rotation: Turned | None

    @classmethod
    def of_model(cls, model: Model | Rotation) -> "Basis":
        return cls.of(scorer_of(model))

    @classmethod
    def of(cls, scorer: Scorer) -> "Basis":
        return cls(unturned(scorer), scorer if isinstance(scorer, Turned) else None)

    @property
    def scorer(self) -> Scorer:
        return self.result if self.rotation is None else self.rotation

    @property
    def public(self) -> Model | Rotation:
        """The components as the public functions take them."""
        return as_public(self.scorer)

    @property
    def names(self) -> list[str]:
        return self.scorer.names

    @property
    def shares(self) -> Floats:
        """Each component's share of the total variance."""
        if self.rotation is None:
            return self.result.explained_variance_ratio
        return np.asarray(self.rotation.variance.to_numpy() / self.result.total_variance)

    @property
    def loadings(self) -> Floats:
        if self.rotation is None:
            return self.result.loading_matrix()
        return self.rotation.loadings.to_numpy()

    @property
    def correlations(self) -> Floats:
        """The variables' correlations with the scores. After an oblique rotation: the structure, not the pattern."""
        covariances = self.result.loading_matrix()
        if self.rotation is not None:
            covariances = covariances @ self.rotation.from_whitened
        return ratio(covariances, np.sqrt(self.result.training.variance)[:, None])

    @property
    def is_oblique(self) -> bool:
        if self.rotation is None:
            return False
        off_diagonal = np.triu(self.rotation.correlations, 1)
        return bool(np.abs(off_diagonal).max() > 1e-6)

    def correlation_of(self, pair: Sequence[int]) -> float:
        """The correlation between the scores on two components."""
        if self.rotation is None:
            return 0
        return float(self.rotation.correlations.to_numpy()[pair[0], pair[1]])

    def scoring(self, components: Iterable[int]) -> tuple[Floats, Floats]:
        """The directions and offsets that take a prepared row to its scores on these components."""
        chosen = list(components)
        if self.rotation is None:
            return self.result.components[chosen], np.zeros(len(chosen))
        matrix, offset = self.rotation.map_of_scores(whiten=False)
        return matrix[:, chosen].T @ self.result.components, offset[chosen]

    def title(self, component: int) -> str:
        """A component's name with its share, such as "PC1 (36.2%)"."""
        return f"{self.names[component]} ({percent(self.shares[component])})"

    def chosen(self, components: Components, count: int | None = None) -> list[int]:
        """The 0-based positions of the components that a user gave as numbers, such as 1, or names, such as "PC1".

        With a `count`, there must be exactly so many.
        """
        prefix = self.names[0][:2]
        is_many = isinstance(components, Iterable) and not isinstance(components, str)
        requested = list(components) if is_many else [components]  # type: ignore[arg-type]
        numbers = [_as_number(component, prefix) for component in requested]
        positions = [int(number) - 1 for number in numbers if isinstance(number, Integral) and int(number) >= 1]
        n_expected = count or len(requested)
        if not requested or len(positions) != len(requested) or len(set(positions)) != n_expected:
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

    def chosen_or_first(self, components: Components | None, max_count: int) -> list[int]:
        """The positions of the components that a user gave, or by default of up to `max_count` leading ones."""
        if components is None:
            return list(range(min(max_count, len(self.names))))
        return self.chosen(components)


def _as_number(component: object, prefix: str) -> object:
    """The number in a name such as "PC1". Anything else is returned as it is."""
    if isinstance(component, str) and re.fullmatch(rf"{prefix}\d+", component):
        return int(component[2:])
    return component
