"""`scale`: each variable over a divisor."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import Array, Floats, InputError, Positions, counted, stored
from pcakit._base.arithmetic import largest, ones, scattered
from pcakit._blocks import CellBlock
from pcakit._operator import ROUNDOFF, SINGLE_ROUNDOFF, Reader
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import OnCells, OnRows
from pcakit._prepare.step import Phase, learned
from pcakit._sources import Source, Table
from pcakit._sources.given_values import by_name, vector

#: The rules, each with its words for a summary.
_DESCRIPTIONS = {
    "none": "not scaled",
    "unit": "scaled to unit variance",
    "pareto": "pareto scaling",
    "binomial": "binomial scaling",
    "given": "divided by the given scales",
}
#: A variance below this has lost digits to underflow.
_TINY = 1e-306
#: Among values below this, a variance of 0 may be one that underflowed altogether.
_TINY_VALUE = 1e-140
#: How many roundoffs a constant's deviation may be, by the cells' roundoff. Spreadsheets keep 15 of float64's digits.
_ROUNDINGS = {ROUNDOFF: 8, SINGLE_ROUNDOFF: 2}


@dataclass(frozen=True, eq=False)
class Scale(OnRows, OnCells):
    """Divides each variable by a number that its rule gives. It sees blocks only to check allele counts."""

    name = "scale"
    phase = Phase.SCALE
    options = ("scale",)
    saved: ClassVar = {"rule": stored.is_text, "divisors": stored.is_vector}
    is_standard = True
    takes_any_row = True
    by_cell = False

    #: A key of `_DESCRIPTIONS`. Before the fit, None leaves it to the kind of data.
    rule: str | None = None
    divisors: Floats = learned()
    #: Before the fit, the user's divisors: one for each column of the source, perhaps by name.
    given_divisors: Any = None

    @classmethod
    def asked(cls, scale: Any = None) -> Self:
        if scale is None or isinstance(scale, str):
            return cls(scale)
        if isinstance(scale, bool):
            return cls("unit" if scale else "none")
        divisors = vector("scale", scale)
        bad = np.flatnonzero(~((divisors > 0) & (divisors < np.inf)))
        if len(bad):
            raise InputError(f"scale[{bad[0]}] is {divisors[bad[0]]:g}. Each column's scale must be above zero.")
        has_names = hasattr(scale, "items")
        return cls("given", given_divisors=scale if has_names else divisors)

    def facts(self) -> dict[str, Any]:
        return {"scale_rule": self.rule, "divisors": self.divisors, "given_divisors": self.given_divisors}

    def without(self, columns: Positions, labels: Sequence[int]) -> Self:
        """The step without the given divisors of these labels, if its vector covers them as well as the `columns`."""
        divisors = self.given_divisors
        if not isinstance(divisors, np.ndarray) or len(divisors) != len(columns) + len(labels):
            return self
        is_variable = np.isin(np.union1d(columns, labels), columns)
        return replace(self, given_divisors=divisors[is_variable])

    def for_fit(self, table: Table, columns: Positions, source: Source, memory: float) -> Self:
        if self.given_divisors is None:
            default = table.origin.field.default_scale
            return replace(self, rule=default) if default and self.rule is None else self
        names = [table.name(column) for column in columns] if table.names else table.names
        divisors = vector("scale", by_name("scale", self.given_divisors, names))
        if len(divisors) != len(columns):
            raise InputError(f"scale has {len(divisors):,} entries for {counted(len(columns), 'variable')}.")
        return replace(self, given_divisors=divisors)

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        rule = self.rule or "none"
        if rule != "none" or largest(moments.spread.squares) < _TINY * moments.divisor:
            deviation = moments.deviation
            _refuse_underflow(moments, deviation)

        if rule == "none":
            divisors = ones(len(moments.columns))
        elif rule == "given":
            divisors = self.divisors if self.given_divisors is None else self.given_divisors[moments.columns]
        else:
            # A column that varies only by the rounding of its last digits would be blown up into a variable.
            mean = moments.spread.mean
            noise = _ROUNDINGS.get(moments.roundoff, 0) * moments.roundoff * np.abs(mean)
            if noise.any():
                moments = moments.with_squares(moments.spread.squares, noise)
                deviation = moments.deviation
            divisors = _divisors_by_rule(rule, mean, deviation)

        last = moments.last_divisors
        if last is not None:
            divisors = np.append(divisors[: -len(last)], last)
        has_weights_already = rule == "given" and self.given_divisors is None
        if moments.weight_roots is not None and not has_weights_already:
            divisors = divisors / moments.weight_roots
        return type(self)(rule, divisors), moments

    @property
    def skips_empty_columns(self) -> bool:
        return not len(self.divisors)

    def with_empty_columns(self, asked: Self, columns: Positions, width: int) -> Self:
        if asked.given_divisors is not None:
            return type(self)(self.rule, asked.given_divisors.copy())
        return type(self)(self.rule, scattered(self.divisors, columns, width, others=1.0))

    def for_columns(self, read: Array, variables: Array) -> Self:
        if self.given_divisors is not None:
            return replace(self, given_divisors=self.given_divisors[read])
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
        return _DESCRIPTIONS[self.rule or "none"]

    def as_saved(self) -> Self:
        return self  # `learn` keeps only the fields that are saved

    def fault(self, n_read: int, n_variables: int) -> str | None:
        is_sound = self.rule in _DESCRIPTIONS and self.divisors.shape == (n_variables,) and (self.divisors > 0).all()
        return None if is_sound else "a scale of 0, or one that is otherwise impossible"


def _refuse_underflow(moments: Moments, deviation: Floats) -> None:
    size = np.abs(moments.spread.origin) + np.abs(moments.spread.offset)
    may_vary = (deviation > 0) | ((size > 0) & (size < _TINY_VALUE))
    moments.refuse(
        (deviation**2 < _TINY) & may_vary,
        "The squares of {} underflow float64. Multiply by a power of ten; values down to 1e-150 are fine.",
    )


def _divisors_by_rule(rule: str, mean: Floats, deviation: Floats) -> Floats:
    """The divisors of the rule "unit", "binomial" or "pareto". Any that would be 0 is 1."""
    if rule == "unit":
        divisors = deviation
    elif rule == "binomial":
        divisors = np.sqrt(mean * (1 - mean / 2))  # √(2p(1 − p)), with p = mean / 2
    else:
        divisors = np.sqrt(deviation)
    return np.where(divisors > 0, divisors, 1.0)
