"""`normalize`: each row of counts, rescaled to one total."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from pcakit._base import ROWS, Floats, number
from pcakit._blocks import CellBlock
from pcakit._operator import Reader
from pcakit._prepare.step import Moments, Step


@dataclass(frozen=True, eq=False)
class Normalize(Step):
    name, options, saved = "normalize", ("normalize",), ("total",)
    is_affine, recodes, is_reversible, by_row = False, True, False, True

    total: float

    @classmethod
    def asked(cls, normalize: Any = None) -> Self | None:
        return None if normalize is None else cls(number("normalize", normalize, "above 0, the total for each row", 0))

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        return self, moments.with_squares(moments.spread.squares, 8 * moments.roundoff * np.abs(moments.spread.mean))

    def check(self, raw: CellBlock, reader: Reader) -> None:
        reader.refuse(raw, raw.values < 0, "normalize is for counts, which cannot be negative.")
        reader.refuse_infinity(raw)

    def row_sums(self, raw: CellBlock) -> Floats:
        gap = raw.xp.isnan(raw.values)
        return raw.totals(raw.xp.where(gap, 0.0, raw.values) if raw.xp.any(gap) else raw.values, ROWS)

    def apply(self, block: CellBlock, sums: Floats) -> CellBlock:
        values = block.values * block.expand(self.total / np.where(sums > 0, sums, 1), ROWS)
        return replace(block, values=values, n_empty_rows=int(np.count_nonzero(sums == 0)))

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        return rows if read is None else rows * (np.nansum(read, axis=1, keepdims=True) / self.total)

    def describe(self) -> str:
        return f"rows normalised to {self.total:g}"

    def fault(self, n_read: int, n_variables: int) -> str | None:
        return None if 0 < self.total < np.inf else f"rows normalised to {self.total}"
