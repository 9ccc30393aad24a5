"""`top_variable`: only the columns that vary most."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from pcakit._base import Positions, whole_number
from pcakit._blocks import CellBlock, Spread
from pcakit._prepare.step import Moments, Step


@dataclass(frozen=True, eq=False)
class Select(Step):
    name, options, saved = "select", ("top_variable",), ("count", "keep")

    count: int
    #: The choice, ascending, once it is made. None again in a model that reads no other columns.
    keep: Positions | None = None

    @classmethod
    def asked(cls, top_variable: Any = None) -> Self | None:
        return None if top_variable is None else cls(whole_number("top_variable", top_variable, 1))

    def learn(self, moments: Moments) -> tuple[Self | None, Moments]:
        keep, spread, ddof = self.keep, moments.spread, moments.ddof
        if self.count >= len(moments.columns):
            return None, moments
        if keep is None:
            variance = spread.squares / np.where(spread.weight > ddof, spread.weight - ddof, np.inf)
            # Ties are common in counts, and rounding must not break them: they go to the earlier column.
            cutoff = np.partition(variance, -self.count)[-self.count]
            tied = np.abs(variance - cutoff) <= 1e-10 * cutoff
            keep = np.sort(np.argsort(-np.where(tied, cutoff, variance), kind="stable")[: self.count])
        kept = moments._replace(spread=Spread(*(part[keep] for part in spread)), columns=moments.columns[keep])
        return type(self)(self.count, keep), kept

    @property
    def acts(self) -> bool:
        return self.keep is not None

    def apply(self, block: CellBlock, sums: None) -> CellBlock:
        return block if self.keep is None else block.only(self.keep)

    def describe(self) -> str:
        return f"the {self.count:,} most variable columns"

    def fault(self, n_read: int, n_variables: int) -> str | None:
        ascends = self.keep is None or np.array_equal(np.arange(n_read)[self.keep], np.unique(self.keep))
        return None if ascends and self.count == n_variables else "a selection that does not fit its columns"
