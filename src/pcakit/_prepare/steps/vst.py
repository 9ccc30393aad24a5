"""`normalize="vst"`: DESeq2's variance-stabilising transform of the counts over their size factors.

Where the dispersion at the mean μ is a + b/μ, the variance is (1 + b) μ + a μ². Integrating one over its root gives

    v(q) = 2 asinh(√(q / c)) / ln 2 + log₂(c / 4),  with  c = (1 + b) / a,

which is like a square root below the count c, and tends to log₂ q above it.
"""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import ROWS, Array, Floats, Positions, stored
from pcakit._blocks import Block, CellBlock
from pcakit._findings import note
from pcakit._prepare.dispersions import Samples, dispersion_trend
from pcakit._prepare.roles import (
    Preview,
)
from pcakit._prepare.steps.ratios import Ratios

#: The trend is fitted to at most so many counts. Beyond that, genes are skipped, and beyond so many samples, those too.
_TREND_CELLS, _TREND_SAMPLES = 1 << 22, 2000
_PER_BIT = np.log(2) / 2


@dataclass(frozen=True, eq=False)
class Stabilised(Ratios):
    name = "vst"
    options = ("normalize", "weight_kind")
    saved: ClassVar = {"reference": stored.is_vector, "knee": stored.is_positive}
    holds_for_refits = True

    knee: float = 1.0  # c
    weight_kind: str | None = None

    @classmethod
    def asked(cls, normalize: Any = None, weight_kind: Any = None) -> Self | None:
        return cls(weight_kind=weight_kind) if isinstance(normalize, str) and normalize == cls.name else None

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"compresses": True, "undetected": self.of_zero}

    def previewed(self, preview: Preview) -> Self:
        step = super().previewed(preview)
        trend = dispersion_trend(step._samples(preview))
        if not trend.extra_poisson:
            said = "The genes' dispersions do not fall with their means, so the transform takes them as one constant."
            preview.notes.append(note("dispersions", said))
        return replace(step, knee=(1 + trend.extra_poisson) / trend.asymptote)

    def _samples(self, preview: Preview) -> Samples:
        reader, found = preview.reader, preview.raw
        counted = np.arange(reader.source.n_rows)
        if (weights := reader.source.stored().weights) is not None:
            counted = counted[weights > 0]
        wanted = _spread_over(counted, _TREND_SAMPLES)
        means = found.spread.mean
        by_mean = np.argsort(means, kind="stable")
        genes = np.sort(_spread_over(by_mean[means[by_mean] > 0], _TREND_CELLS // len(wanted)))

        def of_block(block: Block) -> Floats:
            runs = [np.zeros((0, 2 + len(genes)))]
            for piece in block.cellwise():
                if len(rows := np.flatnonzero(np.isin(np.r_[piece.span(ROWS)], wanted))):
                    chosen = piece.on_host().take_rows(rows)
                    counts = chosen.take_columns(genes).toarray()
                    runs.append(np.column_stack([self.row_sums(chosen), chosen.row_weights(), counts]))
            return np.vstack(runs)

        table = np.vstack(reader.gather(ROWS, of_block))
        table = table[(table[:, 0] > 0) & (table[:, 1] > 0)]
        one_sample = found.weight_squares / found.weight if found.are_relative(self.weight_kind) else 1.0
        return Samples(table[:, 2:], table[:, 0], table[:, 1] / one_sample)

    def without_logarithm(self) -> Ratios:
        return Ratios(self.reference)

    def for_columns(self, read: Array, variables: Array) -> Self:
        return replace(self, reference=super().for_columns(read, variables).reference)

    @property
    def of_zero(self) -> float:
        """v(0). A sparse block keeps it apart, and so stays sparse."""
        return float(np.log2(self.knee / 4))

    def apply(self, block: CellBlock, sums: Floats) -> CellBlock:
        block = super().apply(block, sums)
        values = block.xp.asinh(block.xp.sqrt(block.values / self.knee)) / float(_PER_BIT)
        return replace(block, values=values).less_by_row(np.full(block.count(ROWS), -self.of_zero))

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        """A rebuilt value below v(0) becomes a negative count, as it does after `log1p`."""
        roots = np.sinh((rows - self.of_zero) * _PER_BIT)
        return super().undo(self.knee * roots * np.abs(roots), read)

    def undo_change(self, rows: Floats, change: Floats) -> Floats:
        """sinh² x − sinh² y = sinh(x + y) sinh(x − y), where x and y have one sign."""
        upper, step = (rows - self.of_zero) * _PER_BIT, change * _PER_BIT
        lower = upper - step
        same_side = np.abs(np.sinh(upper + lower)) * np.sinh(step)
        across = np.sign(step) * (np.sinh(upper) ** 2 + np.sinh(lower) ** 2)
        return np.asarray(self.knee * np.where(upper * lower >= 0, same_side, across))

    def describe(self) -> str:
        return "rows over their size factors, variance-stabilised"


def _spread_over(positions: Positions, most: int) -> Positions:
    """At most so many of them, evenly spaced."""
    if len(positions) <= most:
        return positions
    return np.asarray(positions[((np.arange(most) + 0.5) * len(positions) / most).astype(np.intp)])
