"""`normalize="l2"`: each row over its Euclidean length, so that distances follow cosines."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pcakit._base import ROWS, Floats
from pcakit._blocks import CellBlock, DenseBlock
from pcakit._operator import Reader
from pcakit._prepare.row_wise import OverSum, count_empty, observed


@dataclass(frozen=True, eq=False)
class UnitLength(OverSum):
    name = "l2"
    takes_any_row = True

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"needs_all_columns": self.name, "empty_row": "only zeros"}

    def check(self, raw: CellBlock, reader: Reader) -> None:
        reader.refuse_infinity(raw)

    def terms(self, raw: CellBlock) -> Any:
        values = raw.xp.astype(observed(raw), raw.xp.float64)
        values *= values
        return values

    def apply(self, block: CellBlock, sums: Floats) -> CellBlock:
        sums = self.whole(sums)
        values = block.values * block.expand(np.where(sums > 0, sums, 1) ** -0.5, ROWS)
        return replace(block, values=values, n_empty_rows=count_empty(block, sums == 0))

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        if read is None:
            return rows
        return np.asarray(rows * np.sqrt(self.whole(self.row_sums(DenseBlock(read, ROWS, 0, None))))[:, None])

    def describe(self) -> str:
        return "rows at unit length"
