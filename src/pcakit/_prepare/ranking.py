"""Which genes vary most, for their level of expression, within batches.

"dispersion" is that of Satija et al. (Nature Biotechnology 33, 2015), and "vst" of Stuart et al. (Cell 177, 2019).
Batches are combined as scanpy's flavours "seurat" and "seurat_v3" combine them.
"""

from collections.abc import Iterator
from operator import iadd

import numpy as np

from pcakit._base import COLUMNS, ROWS, Floats, Positions
from pcakit._blocks import Block, BlockSize, CellBlock, Spread
from pcakit._operator import Reader, Survey
from pcakit._prepare.loess import loess
from pcakit._sources.row_values import ByRow, each_run

_BINS, _SPAN = 20, 0.3
#: Genes with the same counts must tie, in whatever order they were summed.
_DECIMALS = 9


def _by_batch(block: Block, batches: ByRow | None) -> Iterator[tuple[int, CellBlock]]:
    for piece in block.cellwise():
        own = np.zeros(1, np.intp) if batches is None else batches[piece.span(ROWS)]
        present = np.unique(own).tolist()
        for batch in present:
            yield (
                batch,
                piece.on_host() if len(present) == 1 else piece.on_host().take_rows(np.flatnonzero(own == batch)),
            )


def spreads_by_batch(reader: Reader, batches: ByRow) -> list[Spread]:
    def add(found: list[Survey], block: Block) -> None:
        for batch, piece in _by_batch(block, batches):
            found[batch].add(piece, reader, False)

    def merge(found: list[Survey], more: list[Survey]) -> None:
        for mine, theirs in zip(found, more, strict=True):
            mine.merge(theirs)

    d, count = reader.source.n_columns, 1 + max(int(run.max()) for run in each_run(batches))
    found = reader.fold(reader.source.axes[0], lambda: [Survey(d) for _ in range(count)], add, merge, 160 * d * count)
    return [own.spread for own in found]


def _variance(spread: Spread) -> Floats:
    return spread.squares / np.where(spread.weight > 1, spread.weight - 1, np.inf)


def _ranks(scores: Floats) -> Floats:
    """Within each batch, from 0 for the highest."""
    return np.argsort(np.argsort(-scores, axis=1, kind="stable"), axis=1, kind="stable").astype(float)


def by_variance(spreads: list[Spread]) -> Floats:
    """Pooled within the batches."""
    freedom = sum(np.maximum(own.weight - 1, 0) for own in spreads)
    return np.asarray(sum(own.squares for own in spreads) / np.where(freedom > 0, freedom, np.inf))


def _standardised_dispersions(mean: Floats, variance: Floats) -> Floats:
    """ln(variance / mean), in standard deviations among the genes of a like mean. NaN for a gene that does not vary."""
    varies, levels = (variance > 0) & (mean > 0), np.log1p(np.maximum(mean, 0))
    values = np.log(np.where(varies, variance, 1) / np.where(varies, mean, 1))
    bins = np.searchsorted(np.linspace(levels.min(), levels.max(), _BINS + 1)[1:-1], levels)
    counts = np.bincount(bins, varies, _BINS)
    moved = (values - (np.bincount(bins, values, _BINS) / np.maximum(counts, 1))[bins]) * varies
    deviations = np.sqrt(np.bincount(bins, moved**2, _BINS) / np.maximum(counts - 1, 1))[bins]
    scores = np.where(counts[bins] == 1, 1, moved / np.where(deviations > 0, deviations, np.inf))
    return np.where(varies, scores.round(_DECIMALS), np.nan)


def by_dispersion(spreads: list[Spread], count: int) -> Positions:
    """The genes in order: by the number of batches in which they are among the top, and then by their mean score."""
    scores, votes = np.zeros((2, len(spreads), len(spreads[0].weight)))
    for batch, spread in enumerate(spreads):
        if len(genes := np.flatnonzero((spread.mean > 0) | (len(spreads) == 1))):
            scores[batch, genes] = own = _standardised_dispersions(spread.mean[genes], _variance(spread)[genes])
            top = np.sort(own[~np.isnan(own)])[-count:]
            votes[batch, genes] = own >= (top[0] if len(top) else np.inf)
    n_known = np.count_nonzero(~np.isnan(scores), axis=0)
    varies = np.any([spread.squares > 0 for spread in spreads], axis=0)
    means = np.where((n_known > 0) & varies, np.nansum(scores, axis=0) / np.maximum(n_known, 1), -np.inf)
    return np.lexsort((-means.round(_DECIMALS - 1), -votes.sum(axis=0)))


def by_vst(reader: Reader, spreads: list[Spread], batches: ByRow | None, count: int, unit: float) -> Positions:
    """The genes in order: by their median rank in the batches where they are among the top, then by how many.

    A gene's score is the variance of its counts over that expected for their mean, once each is cut to √n deviations.
    The spreads are in rows, each of which has the weight `unit`.
    """
    means, weights = (np.array([getattr(own, name) for own in spreads]) for name in ("mean", "weight"))
    variances = np.array(list(map(_variance, spreads)))
    expected = np.ones(means.shape)
    for batch, varies in enumerate((variances > 0) & (means > 0)):
        levels = np.log10(means[batch, varies]).round(_DECIMALS)
        expected[batch, varies] = 10 ** loess(levels, np.log10(variances[batch, varies]), _SPAN)
    limits = np.maximum(means + np.sqrt(expected * weights), 0)

    def add(excess: Floats, block: Block) -> None:
        for batch, piece in _by_batch(block, batches):
            span = piece.span(COLUMNS)
            rows, columns, values = piece.above(limits[batch, span])
            mean, limit = means[batch, span][columns], limits[batch, span][columns]
            lost = piece.row_weights()[rows] / unit * ((values - mean) ** 2 - (limit - mean) ** 2)
            excess[batch, span] += np.bincount(columns, lost, piece.count(COLUMNS))

    size = BlockSize(np.inf if reader.source.block_kind.skips_zeros else 1 << 20)
    excess = reader.fold(reader.source.axes[0], lambda: np.zeros(means.shape), add, iadd, 8 * means.size, size)
    scores = ((variances - excess / np.where(weights > 1, weights - 1, np.inf)) / expected).round(_DECIMALS)
    ranks = _ranks(scores)
    is_top = (ranks < count) & (variances > 0)
    ordered, n_top, genes = (
        np.sort(np.where(is_top, ranks, np.inf), axis=0),
        is_top.sum(axis=0),
        np.arange(means.shape[1]),
    )
    return np.lexsort((-scores.mean(axis=0), -n_top, ordered[(n_top - 1) // 2, genes] + ordered[n_top // 2, genes]))
