"""`center`: each variable less its mean."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import Array, Floats, Positions, stored
from pcakit._base.arithmetic import scattered
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import HoldsMeans, OnRows
from pcakit._prepare.step import Phase, learned


@dataclass(frozen=True, eq=False)
class Centre(OnRows, HoldsMeans):
    """Learns the variables' means, and subtracts them. With `center=False` it is still there, and subtracts zeros."""

    name = "center"
    phase = Phase.CENTRE
    options = ("center",)
    saved: ClassVar = {"is_on": stored.is_flag, "mean": stored.is_vector}
    is_standard = True
    takes_any_row = True

    #: The value of `center`.
    is_on: bool = True
    #: What is subtracted from each variable.
    mean: Floats = learned()

    @classmethod
    def asked(cls, center: bool = True) -> Self:
        return cls(is_on=center)

    def facts(self) -> dict[str, Any]:
        return {"is_centred": self.is_on, "mean": self.mean}

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        # The sums of squares are about the mean already, so the moments pass on as they are.
        return self.with_means_of(moments), moments

    def with_means_of(self, moments: Moments) -> Self:
        mean = moments.spread.mean if self.is_on else np.zeros(len(moments.columns))
        return type(self)(self.is_on, mean)

    @property
    def skips_empty_columns(self) -> bool:
        return not len(self.mean)

    def with_empty_columns(self, asked: Self, columns: Positions, width: int) -> Self:
        return type(self)(self.is_on, scattered(self.mean, columns, width))

    def for_columns(self, read: Array, variables: Array) -> Self:
        is_fitted = len(self.mean) > 0
        return type(self)(self.is_on, self.mean[variables]) if is_fitted else self

    def forward(self, rows: Floats) -> Floats:
        return rows - self.mean

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        return np.add(rows, self.mean, out=rows)

    def describe(self) -> str:
        return "centred" if self.is_on else "not centred"

    def as_saved(self) -> Self:
        return self  # every field is saved, so a small fit is spared the copy

    def fault(self, n_read: int, n_variables: int) -> str | None:
        if self.mean.shape != (n_variables,):
            return "means that do not fit its variables"
        return None
