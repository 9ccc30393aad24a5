"""What the ways to normalise rows share."""

from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Floats
from pcakit._blocks import CellBlock
from pcakit._operator import Reader
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import (
    Recodes,
)
from pcakit._prepare.step import Stage

#: A row's sum is never raised by more than one over this, however much of it is missing.
_LEAST_PART = 1e-3


def observed(block: CellBlock) -> Any:
    """The stored cells, with 0 for the gaps."""
    return (
        block.xp.where(block.xp.isnan(block.values), 0.0, block.values) if np.isnan(block.extremes[0]) else block.values
    )


def count_empty(block: CellBlock, has_no_size: Array) -> int:
    """The rows that cannot be normalised, but for the blank ones."""
    if not has_no_size.any():
        return 0
    return int(np.count_nonzero(has_no_size & (block.gaps_by_row() < block.count(COLUMNS))))


@dataclass(frozen=True, eq=False)
class RowWise(Recodes):
    """Normalises each row by something that it works out from the whole row."""

    stage = Stage.NORMALISE
    options: ClassVar[tuple[str, ...]] = ("normalize",)
    is_reversible = False
    by_row = True

    @classmethod
    def asked(cls, normalize: Any = None) -> Self | None:
        return cls() if isinstance(normalize, str) and normalize == cls.name else None

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"normalises": True}

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        return self, moments.with_squares(moments.spread.squares, 8 * moments.roundoff * np.abs(moments.spread.mean))

    def without_logarithm(self) -> Recodes | None:
        return self

    def check(self, raw: CellBlock, reader: Reader) -> None:
        reader.refuse_negative(raw, "normalize")


@dataclass(frozen=True, eq=False)
class OverSum(RowWise):
    """A row is divided by a function of a sum over it, which gaps would make too small."""

    row_shape = (2,)

    #: If it allows for gaps: each column's part in a usual row's sum.
    parts: Floats | None = field(default=None, kw_only=True)

    def allowing_for_gaps(self, n_columns: int, means: Floats | None = None) -> Self:
        """A step that is not yet fitted is given the means of the stored cells. Here the columns count alike."""
        return replace(self, parts=np.full(n_columns, 1 / n_columns))

    def with_totals(self, totals: Floats) -> Self:
        """The step once it is told each column's total over the training rows."""
        return self

    def terms(self, raw: CellBlock) -> Any:
        """Of the sum, with 0 for the gaps."""
        raise NotImplementedError

    def row_sums(self, raw: CellBlock) -> Floats:
        """The sum over the observed cells, and the part of the whole that the gaps stand for."""
        sums = np.zeros((2, raw.count(ROWS)))
        sums[0] = raw.totals(self.terms(raw), ROWS)
        if self.parts is not None and np.isnan(raw.extremes[0]):
            marks = raw.xp.astype(raw.xp.isnan(raw.values), raw.xp.float64)
            sums[1] = raw.totals(marks * raw.expand(self.parts[raw.span(COLUMNS)], COLUMNS), ROWS)
        return sums

    @staticmethod
    def whole(sums: Floats) -> Floats:
        """The sum as it would be without gaps."""
        return np.asarray(sums[0] / np.maximum(1 - sums[1], _LEAST_PART))
