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
from pcakit._prepare.roles import Preview
from pcakit._prepare.steps.ratios import Ratios

#: The trend is fitted to at most so many counts. Beyond that, genes are skipped.
_TREND_CELLS = 1 << 22
#: The trend is fitted to at most so many samples.
_TREND_SAMPLES = 2000
#: By how much the asinh grows for each unit of v.
_PER_BIT = np.log(2) / 2


@dataclass(frozen=True, eq=False)
class Stabilised(Ratios):
    """Divides each row by its size factor, as `Ratios` does, and then applies v."""

    name = "vst"
    options = ("normalize", "weight_kind")
    saved: ClassVar = {"reference": stored.is_vector, "knee": stored.is_positive}
    holds_for_refits = True

    #: The count c, at which v turns from a root into a logarithm.
    knee: float = 1.0
    weight_kind: str | None = None

    @classmethod
    def asked(cls, normalize: Any = None, weight_kind: Any = None) -> Self | None:
        return cls(weight_kind=weight_kind) if cls.is_named_by(normalize) else None

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"compresses": True, "undetected": self.of_zero}

    def previewed(self, preview: Preview) -> Self:
        step = super().previewed(preview)
        trend = dispersion_trend(step._samples(preview))
        if not trend.extra_poisson:
            message = (
                "The genes' dispersions do not fall with their means, so the transform takes them as one constant."
            )
            preview.notes.append(note("dispersions", message))
        return replace(step, knee=(1 + trend.extra_poisson) / trend.asymptote)

    def _samples(self, preview: Preview) -> Samples:
        """The counts to fit the trend to: evenly spaced rows, and genes that are evenly spaced by their means."""
        reader = preview.reader
        raw = preview.raw
        counted_rows = np.arange(reader.source.n_rows)
        source_weights = reader.source.stored().weights
        if source_weights is not None:
            counted_rows = counted_rows[source_weights > 0]
        sampled_rows = _evenly_spaced(counted_rows, _TREND_SAMPLES)
        means = raw.spread.mean
        by_mean = np.argsort(means, kind="stable")
        expressed = by_mean[means[by_mean] > 0]
        genes = np.sort(_evenly_spaced(expressed, _TREND_CELLS // len(sampled_rows)))

        def of_block(block: Block) -> Floats:
            """For each of the block's sampled rows: its size factor, its weight and its counts."""
            runs = [np.zeros((0, 2 + len(genes)))]
            for cells in block.cellwise():
                rows = np.flatnonzero(np.isin(np.r_[cells.span(ROWS)], sampled_rows))
                if len(rows):
                    sampled = cells.take_rows(rows)
                    counts = sampled.take_columns(genes).toarray()
                    runs.append(np.column_stack([self.row_sums(sampled), sampled.row_weights(), counts]))
            return np.vstack(runs)

        records = np.vstack(reader.gather(ROWS, of_block))
        has_size_and_weight = (records[:, 0] > 0) & (records[:, 1] > 0)
        records = records[has_size_and_weight]
        one_sample = raw.weight_squares / raw.weight if raw.are_relative(self.weight_kind) else 1.0
        return Samples(counts=records[:, 2:], sizes=records[:, 0], weights=records[:, 1] / one_sample)

    def without_logarithm(self) -> Ratios:
        return Ratios(self.reference)

    def for_columns(self, read: Array, variables: Array) -> Self:
        return replace(self, reference=super().for_columns(read, variables).reference)

    @property
    def of_zero(self) -> float:
        """The value v(0). A sparse block keeps it apart, and so stays sparse."""
        return float(np.log2(self.knee / 4))

    def apply(self, block: CellBlock, sums: Floats) -> CellBlock:
        block = super().apply(block, sums)
        values = block.xp.asinh(block.xp.sqrt(block.values / self.knee)) / float(_PER_BIT)
        return replace(block, values=values).less_by_row(np.full(block.count(ROWS), -self.of_zero))

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        """The counts behind these values. One that is rebuilt below v(0) becomes negative, as after `log1p`."""
        roots = np.sinh((rows - self.of_zero) * _PER_BIT)
        return super().undo(self.knee * roots * np.abs(roots), read)

    def undo_change(self, rows: Floats, change: Floats) -> Floats:
        x = (rows - self.of_zero) * _PER_BIT
        difference = change * _PER_BIT
        y = x - difference
        # Where x and y have one sign, sinh² x − sinh² y = sinh(x + y) sinh(x − y).
        same_side = np.abs(np.sinh(x + y)) * np.sinh(difference)
        across = np.sign(difference) * (np.sinh(x) ** 2 + np.sinh(y) ** 2)
        return np.asarray(self.knee * np.where(x * y >= 0, same_side, across))

    def describe(self) -> str:
        return "rows over their size factors, variance-stabilised"


def _evenly_spaced(positions: Positions, max_count: int) -> Positions:
    """At most `max_count` of the positions, evenly spaced among them."""
    if len(positions) <= max_count:
        return positions
    midpoints = (np.arange(max_count) + 0.5) * len(positions) / max_count
    return np.asarray(positions[midpoints.astype(np.intp)])
