"""`log1p`: x ↦ ln(1 + x)."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pcakit._base import Floats, option_name
from pcakit._blocks import CellBlock
from pcakit._operator import Reader
from pcakit._prepare.roles import Recodes


@dataclass(frozen=True, eq=False)
class Log(Recodes):
    """Takes ln(1 + x) of every cell. That keeps a zero at zero, as its role demands, and there is nothing to learn."""

    name = "log1p"
    options = ("log1p",)

    @classmethod
    def asked(cls, log1p: bool = False) -> Self | None:
        return cls() if log1p else None

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"takes_logarithm": True, "compresses": True, "is_for_counts": True}

    @property
    def keeps_zeros(self) -> bool:
        return True

    @property
    def skips_empty_columns(self) -> bool:
        return True

    def check(self, raw: CellBlock, reader: Reader) -> None:
        lowest, _ = raw.extremes
        if lowest > -1:  # a gap makes it NaN, and then the cells must be searched
            return
        reason = option_name("log1p") + " needs values above -1. Were they logged already?"
        reader.refuse(raw, raw.values <= -1, reason)

    def apply(self, block: CellBlock, sums: None) -> CellBlock:
        return block.mapped("log1p")

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        return np.expm1(rows)

    def undo_change(self, rows: Floats, change: Floats) -> Floats:
        # exp(y) − exp(y − c) = −exp(y) (exp(−c) − 1)
        return -np.exp(rows) * np.expm1(-change)

    def describe(self) -> str:
        return "ln(1 + x)"
