"""`column_weights`: each prepared variable times the root of its weight, which `Scale` takes into its divisors."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import Array, Floats, InputError, Positions, counted, option_name, stored
from pcakit._prepare.moments import Moments
from pcakit._prepare.step import Phase, Step, learned
from pcakit._sources import Source, Table
from pcakit._sources.given_values import by_name, has_several_dimensions, vector

#: What stands for the root of a weight of 0. A divisor must be finite, so that a loading of 0 rebuilds the mean.
_NEGLIGIBLE = 1e-140
#: A weight above 0 must lie between the inverse of this and this.
_LARGEST = 1e100


@dataclass(frozen=True, eq=False)
class ColumnWeights(Step):
    """Multiplies each variable's variance by its weight. Its name puts it just before `Scale`."""

    name = "column_weights"
    phase = Phase.SCALE
    options = ("column_weights",)
    saved: ClassVar = {"weights": stored.is_vector, "is_area": stored.is_flag}
    takes_any_row = True

    weights: Floats = learned()
    is_area: bool = False
    #: Before the fit, the option's value; and then a weight for each column of the source.
    given: Any = None

    @classmethod
    def asked(cls, column_weights: Any = None) -> Self | None:
        if column_weights is None or column_weights is False:
            return None
        return cls(is_area=isinstance(column_weights, str), given=column_weights)

    def facts(self) -> dict[str, Any]:
        weights = self.weights if len(self.weights) else self.given
        if not isinstance(weights, np.ndarray) or weights.ndim != 1:
            return {}
        return {"column_weights": weights, "weight_roots": np.where(weights > 0, np.sqrt(np.abs(weights)), _NEGLIGIBLE)}

    def for_fit(self, table: Table, columns: Positions, source: Source, memory: float) -> Self:
        if self.given is None:
            return self
        weights = _areas(table, columns) if self.is_area else _of_columns(self.given, table, columns)
        return replace(self, given=weights)

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        weights = self.weights if self.given is None else self.given[moments.columns]
        _check(weights, moments)
        fitted = type(self)(weights, self.is_area)
        return fitted, moments._replace(weight_roots=fitted.facts()["weight_roots"])

    @property
    def keeps_zeros(self) -> bool:
        return True

    def for_columns(self, read: Array, variables: Array) -> Self:
        if self.given is not None:
            return replace(self, given=self.given[read])
        return replace(self, weights=self.weights[variables])

    def describe(self) -> str:
        return "weighted by area" if self.is_area else "with a weight on each variable"

    def fault(self, n_read: int, n_variables: int) -> str | None:
        is_sound = self.weights.shape == (n_variables,) and (self.weights >= 0).all()
        return None if is_sound else "impossible weights of its variables"


def _areas(table: Table, columns: Positions) -> Floats:
    from pcakit._shapes.area import cell_areas

    shape = table.origin.shape
    areas = None if shape is None else cell_areas(shape, columns)
    if areas is None:
        raise InputError(
            option_name("column_weights"),
            " by area needs a grid whose variables have latitudes, and these data show none. "
            "Give the weights themselves, such as the cosines of the latitudes.",
        )
    return areas


def _of_columns(given: Any, table: Table, columns: Positions) -> Floats:
    """The user's weights for these columns. In data with a shape they may be given for all the cells."""
    shape = table.origin.shape
    if shape is not None and has_several_dimensions(given):
        from pcakit._shapes.given import over_cells

        return over_cells("column_weights", given, shape, columns)
    names = [table.name(column) for column in columns] if hasattr(given, "items") and table.names else None
    weights = vector("column_weights", by_name("column_weights", given, names))
    if shape is not None and len(weights) == shape.n_cells:
        return weights[columns]
    if len(weights) != len(columns):
        raise InputError(
            option_name("column_weights"), f" has {len(weights):,} entries for {counted(len(columns), 'variable')}."
        )
    return weights


def _check(weights: Floats, moments: Moments) -> None:
    """Refuses impossible weights, once the cells that take no part have gone. Those may have NaN for a weight."""
    moments.refuse(~(weights >= 0) | np.isinf(weights), "The weight of {} is negative, missing or infinite. Use 0.")
    is_extreme = (weights > _LARGEST) | ((weights > 0) & (weights < 1 / _LARGEST))
    moments.refuse(is_extreme, "The weight of {} is extreme. Use 0, or one between 1e-100 and 1e100.")
    if not weights.any():
        raise InputError(option_name("column_weights"), " are all 0. Give some variable a weight.")
