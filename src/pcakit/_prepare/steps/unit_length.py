"""`normalize="l2"`: each row over its Euclidean length, so that distances follow cosines."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcakit._base import ROWS, Floats
from pcakit._blocks import CellBlock
from pcakit._operator import Reader
from pcakit._prepare.row_wise import OverSum, count_empty, observed


@dataclass(frozen=True, eq=False)
class UnitLength(OverSum):
    """Divides each row by the root of its sum of squares."""

    name = "l2"
    takes_any_row = True

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"needs_all_columns": self.name, "empty_row": "only zeros"}

    @property
    def keeps_zeros(self) -> bool:
        return True

    @property
    def skips_empty_columns(self) -> bool:
        return self.usual_shares is None

    def check(self, raw: CellBlock, reader: Reader) -> None:
        reader.refuse_infinity(raw)

    def terms(self, raw: CellBlock) -> Any:
        values = raw.xp.astype(observed(raw), raw.xp.float64)
        values *= values
        return values

    def apply(self, block: CellBlock, sums: Floats) -> CellBlock:
        squares = self.whole(sums)
        factors = np.where(squares > 0, squares, 1) ** -0.5
        values = block.values * block.expand(factors, ROWS)
        return replace(block, values=values, n_empty_rows=count_empty(block, squares == 0))

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        if read is None:
            return rows
        lengths = np.sqrt(self.whole(self.dense_row_sums(read)))
        return np.asarray(rows * lengths[:, None])

    def describe(self) -> str:
        return "rows at unit length"
