"""`clip`: scaled values, limited to ± a bound. They are then centred again, but not scaled again, as in scanpy.

It acts on the cells, with the bounds in their own units.
"""

from dataclasses import dataclass, replace
from operator import iadd
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import COLUMNS, Array, Floats, Positions, stored
from pcakit._blocks import Block, CellBlock
from pcakit._findings import note
from pcakit._operator import LowRank, Reader
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import Bounds
from pcakit._prepare.step import Phase, learned
from pcakit._sources import Source, Table


@dataclass(frozen=True, eq=False)
class Clip(Bounds):
    """Moves each cell that lies more than `limit` scaled units from its variable's mean to that distance."""

    name = "clip"
    phase = Phase.CLIP
    options = ("clip",)
    saved: ClassVar = {"limit": stored.is_positive, "low": stored.is_vector, "high": stored.is_vector}
    is_affine = False
    is_reversible = False

    limit: float
    #: Each variable's bounds, before centring and scaling.
    low: Floats = learned()
    high: Floats = learned()
    #: What earlier steps take from the rows at hand. The bounds apply to what is left.
    removed: LowRank | None = None

    @classmethod
    def asked(cls, clip: float | None = None) -> Self | None:
        return None if clip is None else cls(clip)

    def facts(self) -> dict[str, Any]:
        return {"bounds": (self.low, self.high)}

    def about(self, mean: Floats, divisors: Floats, term: LowRank | None) -> Self:
        reach = self.limit * divisors
        return type(self)(self.limit, low=mean - reach, high=mean + reach, removed=term)

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        """Corrects the moments for the cells that are clipped, which are few."""
        spread = moments.spread
        added_sums, added_squares, counts = self._changes(moments.reader, spread.mean)
        weight = moments.survey.weight if moments.rank_of_observed is None else spread.weight
        moved = added_sums / weight
        squares = np.maximum(spread.squares + added_squares - added_sums * moved, 0)
        is_above_rounding = squares > 1e-13 * spread.squares
        spread = spread._replace(offset=spread.offset + moved, squares=squares * is_above_rounding)

        notes = moments.notes
        share = counts.sum() / len(self.low) / moments.survey.n_counted
        if share:
            notes += (note("clipped", f"Clipped {100 * share:.2g}% of the scaled values to ±{self.limit:g}."),)
        return replace(self, removed=None), moments._replace(spread=spread, notes=notes)

    def _changes(self, reader: Reader, mean: Floats) -> Floats:
        """What clipping adds to each variable's Σ w (x − mean) and Σ w (x − mean)², and how many cells it changes.

        They are the three rows of an array, from one pass.
        """
        n_variables = len(self.low)

        def add(sums: Floats, block: Block) -> None:
            for cells in block.cellwise():
                _, beyond = cells.clipped(*self._bounds_in(cells))
                columns = beyond.columns + cells.span(COLUMNS).start
                weights = cells.row_weights()[beyond.rows]
                before = beyond.values - mean[columns]
                after = np.clip(beyond.values, self.low[columns], self.high[columns]) - mean[columns]
                terms = weights * (after - before), weights * (after**2 - before**2), weights > 0
                sums += [np.bincount(columns, term, n_variables) for term in terms]

        return reader.fold(reader.source.axes[0], lambda: np.zeros((3, n_variables)), add, iadd)

    def for_fit(self, table: Table, columns: Positions, source: Source, memory: float) -> Self:
        return type(self)(self.limit)  # without the bounds of any earlier fit

    def for_columns(self, read: Array, variables: Array) -> Self:
        return type(self)(self.limit, self.low[variables], self.high[variables]) if self.acts else self

    @property
    def acts(self) -> bool:
        return bool(len(self.low))

    def check(self, raw: CellBlock, reader: Reader) -> None:
        reader.refuse_infinity(raw)

    def beside_term(self, term: LowRank) -> Self:
        return replace(self, removed=term)

    def _bounds_in(self, block: CellBlock) -> tuple[Floats, Floats, tuple[Floats, Floats] | None]:
        """The bounds of the block's columns, and the factors of what is taken from its cells before they apply."""
        columns = block.span(COLUMNS)
        term = None if self.removed is None else self.removed.factors_in(block)
        return self.low[columns], self.high[columns], term

    def apply(self, block: CellBlock, sums: None) -> CellBlock:
        return block.within(*self._bounds_in(block))

    def describe(self) -> str:
        return f"clipped at ±{self.limit:g}"

    def fault(self, n_read: int, n_variables: int) -> str | None:
        is_sound = self.low.shape == self.high.shape == (n_variables,) and (self.low <= self.high).all()
        return None if is_sound else "impossible bounds to clip to"
