"""`clip`: scaled values, limited to ± a bound. They are then centred again, but not scaled again, as in scanpy.

It acts on the cells, with the bounds in their own units.
"""

from dataclasses import dataclass, replace
from operator import iadd
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Floats, stored
from pcakit._blocks import Beyond, Block, CellBlock
from pcakit._findings import note
from pcakit._operator import LowRank, Reader
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import (
    Bounds,
)
from pcakit._prepare.step import Stage, learned


@dataclass(frozen=True, eq=False)
class Clip(Bounds):
    name = "clip"
    stage = Stage.CLIP
    options = ("clip",)
    saved: ClassVar = {"limit": stored.is_positive, "low": stored.is_vector, "high": stored.is_vector}
    is_affine = False
    is_reversible = False

    limit: float
    low: Floats = learned()
    high: Floats = learned()
    removed: LowRank | None = None  # what earlier steps take from the rows at hand, which the bounds come after

    @classmethod
    def asked(cls, clip: Any = None) -> Self | None:
        return None if clip is None else cls(clip)

    def facts(self) -> dict[str, Any]:
        return {"bounds": (self.low, self.high)}

    def about(self, mean: Floats, divisors: Floats, term: LowRank | None) -> Self:
        return type(self)(self.limit, mean - self.limit * divisors, mean + self.limit * divisors, term)

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        """Few cells change, so the moments are corrected for those."""
        spread, mean, d = moments.spread, moments.spread.mean, len(self.low)

        def add(sums: Floats, block: Block) -> None:
            for piece in block.cellwise():
                rows, columns, values = self._clipped(piece)[1]
                columns, weights = columns + piece.span(COLUMNS).start, piece.row_weights()[rows]
                before, after = (
                    values - mean[columns],
                    np.clip(values, self.low[columns], self.high[columns]) - mean[columns],
                )
                terms = weights * (after - before), weights * (after**2 - before**2), weights > 0
                sums += [np.bincount(columns, term, d) for term in terms]

        reader = moments.reader
        sums, squares, counts = reader.fold(reader.source.axes[0], lambda: np.zeros((3, d)), add, iadd)
        moved = sums / (moments.found.weight if moments.rank_of_observed is None else spread.weight)
        squares = np.maximum(spread.squares + squares - sums * moved, 0)
        spread = spread._replace(offset=spread.offset + moved, squares=squares * (squares > 1e-13 * spread.squares))
        share = counts.sum() / d / moments.found.n_counted
        notes = (
            [note("clipped", f"Clipped {100 * share:.2g}% of the scaled values to ±{self.limit:g}.")] if share else []
        )
        return replace(self, removed=None), moments._replace(spread=spread, notes=(*moments.notes, *notes))

    def for_fit(self, *_: Any) -> Self:
        return type(self)(self.limit)

    def for_columns(self, read: Array, variables: Array) -> Self:
        return type(self)(self.limit, self.low[variables], self.high[variables]) if self.acts else self

    @property
    def acts(self) -> bool:
        return bool(len(self.low))

    def check(self, raw: CellBlock, reader: Reader) -> None:
        reader.refuse_infinity(raw)

    def beside_term(self, term: LowRank) -> Self:
        return replace(self, removed=term)

    def _clipped(self, block: CellBlock) -> tuple[CellBlock, Beyond]:
        columns, removed = block.span(COLUMNS), self.removed
        term = None if removed is None else (removed.rows[:, block.span(ROWS)], removed.columns[:, columns])
        return block.clipped(self.low[columns], self.high[columns], term)

    def apply(self, block: CellBlock, sums: None) -> CellBlock:
        return self._clipped(block)[0]

    def describe(self) -> str:
        return f"clipped at ±{self.limit:g}"

    def fault(self, n_read: int, n_variables: int) -> str | None:
        is_sound = self.low.shape == self.high.shape == (n_variables,) and (self.low <= self.high).all()
        return None if is_sound else "impossible bounds to clip to"
