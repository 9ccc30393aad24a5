"""Which genes vary most, for their level of expression, within batches.

"dispersion" is that of Satija et al. (Nature Biotechnology 33, 2015), and "vst" of Stuart et al. (Cell 177, 2019).
Batches are combined as scanpy's flavours "seurat" and "seurat_v3" combine them.
"""

from collections.abc import Iterator
from operator import iadd

import numpy as np

from pcakit._base import COLUMNS, ROWS, Floats, Positions
from pcakit._blocks import Block, BlockSize, CellBlock, Spread
from pcakit._operator import SURVEY_COLUMN_BYTES, Reader, Survey
from pcakit._prepare.loess import loess
from pcakit._sources.row_values import ByRow, each_run

#: "dispersion" compares the genes within so many bins of their means.
_BINS = 20
#: The span of the loess by which "vst" finds the expected variance.
_SPAN = 0.3
#: Scores are rounded to so many decimals, since genes with the same counts must tie, however they were summed.
_DECIMALS = 9


def _by_batch(block: Block, batches: ByRow | None) -> Iterator[tuple[int, CellBlock]]:
    """Each batch in the block, with its rows. Without `batches`, all rows are in batch 0."""
    for cells in block.cellwise():
        of_rows = np.zeros(1, np.intp) if batches is None else batches[cells.span(ROWS)]
        present = np.unique(of_rows).tolist()
        for batch in present:
            rows = cells
            if len(present) > 1:
                rows = rows.take_rows(np.flatnonzero(of_rows == batch))
            yield batch, rows


def spreads_by_batch(reader: Reader, batches: ByRow) -> list[Spread]:
    """The moments of the genes within each batch, from one pass."""
    n_genes = reader.source.n_columns
    n_batches = 1 + max(int(run.max()) for run in each_run(batches))

    def start() -> list[Survey]:
        return [Survey(n_genes) for _ in range(n_batches)]

    def add(surveys: list[Survey], block: Block) -> None:
        for batch, rows in _by_batch(block, batches):
            surveys[batch].add(rows, reader, refuse_gaps=False)

    def merge(surveys: list[Survey], others: list[Survey]) -> None:
        for survey, other in zip(surveys, others, strict=True):
            survey.merge(other)

    surveys = reader.fold(reader.source.axes[0], start, add, merge, SURVEY_COLUMN_BYTES * n_genes * n_batches)
    return [survey.spread for survey in surveys]


def _over_freedom(squares: Floats, weights: Floats) -> Floats:
    """Sums of squares over n − 1, or 0 where there is no more than one row."""
    return squares / np.where(weights > 1, weights - 1, np.inf)


def _variance(spread: Spread) -> Floats:
    return _over_freedom(spread.squares, spread.weight)


def by_variance(spreads: list[Spread]) -> Floats:
    """Each gene's variance, pooled within the batches."""
    freedom = sum(np.maximum(spread.weight - 1, 0) for spread in spreads)
    squares = sum(spread.squares for spread in spreads)
    return np.asarray(squares / np.where(freedom > 0, freedom, np.inf))


def by_dispersion(spreads: list[Spread], count: int) -> Positions:
    """The genes in order: by the number of batches in which they are among the top, and then by their mean score."""
    shape = len(spreads), len(spreads[0].weight)
    scores = np.zeros(shape)
    votes = np.zeros(shape)
    for batch, spread in enumerate(spreads):
        # Among several batches, each judges only the genes that it has.
        genes = np.flatnonzero((spread.mean > 0) | (len(spreads) == 1))
        if not len(genes):
            continue
        batch_scores = _standardised_dispersions(spread.mean[genes], _variance(spread)[genes])
        top = np.sort(batch_scores[~np.isnan(batch_scores)])[-count:]
        cutoff = top[0] if len(top) else np.inf
        scores[batch, genes] = batch_scores
        votes[batch, genes] = batch_scores >= cutoff
    n_known = np.count_nonzero(~np.isnan(scores), axis=0)
    varies = np.any([spread.squares > 0 for spread in spreads], axis=0)
    mean_scores = np.where((n_known > 0) & varies, np.nansum(scores, axis=0) / np.maximum(n_known, 1), -np.inf)
    return np.lexsort((-mean_scores.round(_DECIMALS - 1), -votes.sum(axis=0)))


def _standardised_dispersions(mean: Floats, variance: Floats) -> Floats:
    """ln(variance / mean), in standard deviations among the genes of a like mean. NaN for a gene that does not vary."""
    varies = (variance > 0) & (mean > 0)
    dispersions = np.log(np.where(varies, variance, 1) / np.where(varies, mean, 1))
    log_means = np.log1p(np.maximum(mean, 0))
    edges = np.linspace(log_means.min(), log_means.max(), _BINS + 1)
    bins = np.searchsorted(edges[1:-1], log_means)

    bin_counts = np.bincount(bins, varies, _BINS)
    bin_means = np.bincount(bins, dispersions, _BINS) / np.maximum(bin_counts, 1)
    centred = (dispersions - bin_means[bins]) * varies
    bin_deviations = np.sqrt(np.bincount(bins, centred**2, _BINS) / np.maximum(bin_counts - 1, 1))
    standardised = centred / np.where(bin_deviations > 0, bin_deviations, np.inf)[bins]
    scores = np.where(bin_counts[bins] == 1, 1, standardised)
    return np.where(varies, scores.round(_DECIMALS), np.nan)


def by_vst(reader: Reader, spreads: list[Spread], batches: ByRow | None, count: int, unit: float) -> Positions:
    """The genes in order: by their median rank in the batches where they are among the top, then by how many.

    A gene's score is the variance of its counts over that expected for their mean, once each is cut to √n deviations.
    The spreads are in rows, each of which has the weight `unit`.
    """
    # Each array has a row for each batch.
    means = np.array([spread.mean for spread in spreads])
    weights = np.array([spread.weight for spread in spreads])
    variances = np.array([_variance(spread) for spread in spreads])
    expected = _expected_variances(means, variances)
    limits = np.maximum(means + np.sqrt(expected * weights), 0)
    excess = _excess_squares(reader, batches, means, limits, unit)
    scores = ((variances - _over_freedom(excess, weights)) / expected).round(_DECIMALS)

    ranks = _ranks(scores)
    is_top = (ranks < count) & (variances > 0)
    n_top = is_top.sum(axis=0)
    sorted_ranks = np.sort(np.where(is_top, ranks, np.inf), axis=0)
    genes = np.arange(means.shape[1])
    twice_median = sorted_ranks[(n_top - 1) // 2, genes] + sorted_ranks[n_top // 2, genes]
    return np.lexsort((-scores.mean(axis=0), -n_top, twice_median))


def _expected_variances(means: Floats, variances: Floats) -> Floats:
    """The variance that each batch's trend gives for a gene's mean, or 1 for a gene that does not vary."""
    expected = np.ones(means.shape)
    for batch, varies in enumerate((variances > 0) & (means > 0)):
        log_means = np.log10(means[batch, varies]).round(_DECIMALS)
        expected[batch, varies] = 10 ** loess(log_means, np.log10(variances[batch, varies]), _SPAN)
    return expected


def _excess_squares(reader: Reader, batches: ByRow | None, means: Floats, limits: Floats, unit: float) -> Floats:
    """What each batch's sums of squares lose when the counts are cut to their limits, from one pass."""

    def add(excess: Floats, block: Block) -> None:
        for batch, cells in _by_batch(block, batches):
            span = cells.span(COLUMNS)
            rows, columns, values = cells.above(limits[batch, span])
            mean = means[batch, span][columns]
            limit = limits[batch, span][columns]
            lost = cells.row_weights()[rows] / unit * ((values - mean) ** 2 - (limit - mean) ** 2)
            excess[batch, span] += np.bincount(columns, lost, cells.count(COLUMNS))

    size = BlockSize(np.inf if reader.source.block_kind.skips_zeros else 1 << 20)
    return reader.fold(reader.source.axes[0], lambda: np.zeros(means.shape), add, iadd, 8 * means.size, size)


def _ranks(scores: Floats) -> Floats:
    """The rank of each gene's score within each batch, from 0 for the highest."""
    order = np.argsort(-scores, axis=1, kind="stable")
    return np.argsort(order, axis=1, kind="stable").astype(float)
