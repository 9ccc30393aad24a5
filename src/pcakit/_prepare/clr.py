"""`normalize="clr"`: ln(1 + x) less the row's mean of it. A sparse block keeps the means apart, and so stays sparse."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Floats
from pcakit._blocks import CellBlock
from pcakit._prepare.normalize import RowWise, observed
from pcakit._prepare.step import Moments


@dataclass(frozen=True, eq=False)
class CentredLog(RowWise):
    name, saved, row_shape = "clr", (), (2,)

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        return self, moments.with_squares(moments.spread.squares, np.full(len(moments.columns), 1e-14))

    def row_sums(self, raw: CellBlock) -> Floats:
        logs = replace(raw, values=observed(raw)).mapped("log1p")
        return np.array([logs.totals(logs.values, ROWS), raw.count(COLUMNS) - raw.gaps_by_row()])

    def apply(self, block: CellBlock, sums: Floats) -> CellBlock:
        return block.mapped("log1p").less_by_row(sums[0] / np.maximum(sums[1], 1))

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        if read is None:
            return rows
        means = np.nansum(np.log1p(read), axis=1) / np.maximum(1, np.count_nonzero(~np.isnan(read), axis=1))
        return np.asarray(np.expm1(rows + means[:, None]))

    def describe(self) -> str:
        return "ln(1 + x) less the row's mean of it"
