"""`scale`: each variable over a divisor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import Array, Floats, InputError, Positions, counted, stored
from pcakit._blocks import CellBlock
from pcakit._operator import ROUNDOFF, SINGLE_ROUNDOFF, Reader
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import (
    OnCells,
    OnRows,
)
from pcakit._prepare.step import Stage, learned
from pcakit._sources import Source, Table
from pcakit._sources.given_values import by_name, vector

_WORDS = {
    "none": "not scaled",
    "unit": "scaled to unit variance",
    "pareto": "pareto scaling",
    "binomial": "binomial scaling",
    "given": "divided by the given scales",
}
#: A variance below this has lost digits to underflow.
_TINY = 1e-306
#: By the cells' roundoff, how many of it a constant's deviation may be. Spreadsheets keep 15 of float64's digits.
_ROUNDINGS = {ROUNDOFF: 8, SINGLE_ROUNDOFF: 2}


@dataclass(frozen=True, eq=False)
class Scale(OnRows, OnCells):
    name = "scale"
    stage = Stage.SCALE
    options = ("scale",)
    saved: ClassVar = {"rule": stored.is_text, "divisors": stored.is_vector}
    is_standard = True
    takes_any_row = True
    by_cell = False

    rule: str | None = None  # None leaves it to the kind of data
    divisors: Floats = learned()
    given: Any = None  # one for each column of the source, perhaps by name

    @classmethod
    def asked(cls, scale: Any = None) -> Self:
        if scale is None or isinstance(scale, bool):
            return cls(None if scale is None else "unit" if scale else "none")
        if isinstance(scale, str):
            return cls(scale)
        divisors = vector("scale", scale)
        if len(bad := np.flatnonzero(~((divisors > 0) & (divisors < np.inf)))):
            raise InputError(f"scale[{bad[0]}] is {divisors[bad[0]]:g}. Each column's scale must be above zero.")
        return cls("given", given=scale if hasattr(scale, "reindex") else divisors)

    def facts(self) -> dict[str, Any]:
        return {"scale_rule": self.rule, "divisors": self.divisors, "given_divisors": self.given}

    def without(self, columns: Positions, labels: Sequence[int]) -> Self:
        """A vector that also covers the numeric columns that were found to be labels loses their entries."""
        if not isinstance(self.given, np.ndarray) or len(self.given) != len(columns) + len(labels):
            return self
        return replace(self, given=self.given[np.isin(np.union1d(columns, labels), columns)])

    def for_fit(self, table: Table, columns: Positions, source: Source, memory: float) -> Self:
        if self.given is None:
            default = table.origin.field.default_scale
            return replace(self, rule=default) if default and self.rule is None else self
        given = vector("scale", by_name("scale", self.given, table.names and [table.name(c) for c in columns]))
        if len(given) != len(columns):
            raise InputError(f"scale has {len(given):,} entries for {counted(len(columns), 'variable')}.")
        return replace(self, given=given)

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        rule, spread = self.rule or "none", moments.spread
        if rule != "none" or spread.squares.max() < _TINY * moments.divisor:
            deviation, size = moments.deviation, np.abs(spread.origin) + np.abs(spread.offset)
            moments.refuse(
                (deviation**2 < _TINY) & ((deviation > 0) | ((size > 0) & (size < 1e-140))),
                "The squares of {} underflow float64. Multiply by a power of ten; values down to 1e-150 are fine.",
            )
        if rule == "none":
            divisors = np.ones(len(moments.columns))
        elif rule == "given":
            divisors = self.divisors if self.given is None else self.given[moments.columns]
        else:
            # A column that varies only by the rounding of its last digits would be blown up into a variable.
            if (noise := _ROUNDINGS.get(moments.roundoff, 0) * moments.roundoff * np.abs(spread.mean)).any():
                deviation = (moments := moments.with_squares(spread.squares, noise)).deviation
            # The binomial divisor is √(2p(1 − p)), with p = mean / 2.
            squared = spread.mean * (1 - spread.mean / 2) if rule == "binomial" else deviation
            divisors = deviation if rule == "unit" else np.sqrt(squared)
            divisors = np.where(divisors > 0, divisors, 1.0)
        if (last := moments.last_divisors) is not None:
            divisors = np.append(divisors[: -len(last)], last)
        return type(self)(rule, divisors), moments

    def for_columns(self, read: Array, variables: Array) -> Self:
        if self.given is not None:
            return replace(self, given=self.given[read])
        return replace(self, divisors=self.divisors[variables]) if len(self.divisors) else self

    @property
    def acts(self) -> bool:
        return self.rule == "binomial" and not len(self.divisors)  # only to check the training rows

    def check(self, raw: CellBlock, reader: Reader) -> None:
        outside = (raw.values < 0) | (raw.values > 2)
        reader.refuse(raw, outside, "Binomial scaling needs allele counts from 0 to 2. Write a missing call as NaN.")

    def forward(self, rows: Floats) -> Floats:
        return rows / self.divisors

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        return np.multiply(rows, self.divisors, out=rows)

    def undo_change(self, rows: Floats, change: Floats) -> Floats:
        return change * self.divisors

    def describe(self) -> str:
        return _WORDS[self.rule or "none"]

    def as_saved(self) -> Self:
        return self

    def fault(self, n_read: int, n_variables: int) -> str | None:
        sound = self.rule in _WORDS and self.divisors.shape == (n_variables,) and (self.divisors > 0).all()
        return None if sound else "a scale of 0, or one that is otherwise impossible"
