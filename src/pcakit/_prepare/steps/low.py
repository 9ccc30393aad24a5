"""`missing="low"`: a gap fell below detection, and gets one low value of the training table.

It comes before `select`, so that a variable which is absent from one group of rows counts as one that varies.
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Floats, InputError, counted, stored
from pcakit._blocks import Block, CellBlock
from pcakit._findings import note
from pcakit._prepare.roles import Preview, Previews, Recodes
from pcakit._prepare.step import Phase

#: A gap is filled with this quantile of the observed values.
_QUANTILE = 0.01


class _Lowest:
    """The lowest distinct values so far, up to the first at which their weights add up to `wanted_weight`."""

    def __init__(self, wanted_weight: float) -> None:
        self.wanted_weight = wanted_weight
        self.values = np.zeros(0)  # ascending
        self.weights = np.zeros(0)

    def add(self, values: Floats, weights: Floats) -> None:
        has_enough = self.weights.sum() >= self.wanted_weight > 0
        bound = self.values[-1] if has_enough else np.inf
        is_low = (values <= bound) & (weights > 0)
        distinct, positions = np.unique(np.r_[self.values, values[is_low]], return_inverse=True)
        totals = np.bincount(positions, np.r_[self.weights, weights[is_low]]).astype(float)
        n_kept = np.searchsorted(np.cumsum(totals), self.wanted_weight) + 1
        self.values = distinct[:n_kept]
        self.weights = totals[:n_kept]

    def add_block(self, block: Block) -> None:
        for lines, strip in block.strips():
            weights = block.row_weights()[lines, None] if block.axis == ROWS else block.row_weights()
            self.add(strip.ravel(), np.broadcast_to(weights, strip.shape).ravel())

    def merge(self, other: "_Lowest") -> None:
        self.add(other.values, other.weights)


@dataclass(frozen=True, eq=False)
class Low(Recodes, Previews):
    """Fills every gap with the same low level."""

    name = "low"
    phase = Phase.FILL_LOW
    options = ("missing",)
    saved: ClassVar = {"level": stored.is_number}
    is_affine = True

    #: What a gap is filled with, once the data have been seen.
    level: float | None = None

    @classmethod
    def asked(cls, missing: str | None = None) -> Self | None:
        return cls() if missing == "low" else None

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"fills_low": True, "undetected": float(self.level or 0)}

    @property
    def previews(self) -> bool:
        return self.level is None

    def previewed(self, preview: Preview) -> Self:
        """The step with the 1% quantile of the observed values, as the earlier steps leave them."""
        raw = preview.raw
        reader = preview.through(preview.acting)
        # It is a little less, so that rounding cannot lift it past a value.
        weight_below = _QUANTILE * float(raw.spread.weight.sum()) * (1 - 1e-9)
        lowest = reader.fold(reader.source.axes[0], lambda: _Lowest(weight_below), _Lowest.add_block, _Lowest.merge)
        if not len(lowest.values):
            raise InputError("Every value is missing. Check how the data were read.")
        level = float(lowest.values[-1])
        n_gaps = int(raw.spread.gaps.sum())
        if n_gaps:
            share = n_gaps / raw.n_rows / reader.source.n_columns
            message = (
                f"Took {counted(n_gaps, 'missing value')} ({share:.1%} of the cells) as below detection, and filled in "
                f"{level:.4g}, the {_QUANTILE:.0%} quantile of the prepared values."
            )
            preview.notes.append(note("gaps", message))
        return type(self)(level)

    def apply(self, block: CellBlock, sums: None) -> CellBlock:
        return block.filled(np.full(block.count(COLUMNS), self.level))

    def describe(self) -> str:
        return "missing values filled low"
