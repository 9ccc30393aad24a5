"""`normalize="l2"`: each row over its Euclidean length, so that distances follow cosines."""

from dataclasses import dataclass, replace

import numpy as np

from pcakit._base import ROWS, Floats
from pcakit._blocks import CellBlock
from pcakit._operator import Reader
from pcakit._prepare.normalize import RowWise, observed


@dataclass(frozen=True, eq=False)
class UnitLength(RowWise):
    name, saved = "l2", ()

    def check(self, raw: CellBlock, reader: Reader) -> None:
        reader.refuse_infinity(raw)

    def row_sums(self, raw: CellBlock) -> Floats:
        values = raw.xp.astype(observed(raw), raw.xp.float64)
        values *= values
        return raw.totals(values, ROWS)

    def apply(self, block: CellBlock, sums: Floats) -> CellBlock:
        return replace(block, values=block.values * block.expand(np.where(sums > 0, sums, 1) ** -0.5, ROWS))

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        return rows if read is None else rows * np.sqrt(np.nansum(read**2, axis=1, keepdims=True))

    def describe(self) -> str:
        return "rows at unit length"
