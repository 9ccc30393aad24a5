"""The sizes of some training rows along and off the components, from which outliers get their limits."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pcakit._base import ROWS, Floats, tuning
from pcakit._blocks import Block
from pcakit._blocks.device import placed
from pcakit._job.outcome import Outcome
from pcakit._job.weighting import n_observations
from pcakit._model import Result
from pcakit._model.gaps import FEW_COMPONENTS, Completion, expected_gaps, noise_of
from pcakit._model.gross_rows import LEAST_ROWS
from pcakit._model.sample import MOST_VARIABLES, Sample
from pcakit._model.spectrum import gavish_donoho
from pcakit._operator import PreparedMatrix, Reader
from pcakit._prepare import adjust
from pcakit._solvers.goal import RowSizes
from pcakit._sources import ArraySource, SliceableSource

#: Stored cells in one load of rows; and the bytes of all the threads' loads of genotypes.
_CELLS, _UNPACKED_BYTES = 1 << 20, 64e6
#: From the raw rows and the scores of the filled ones, what to add to those.
Mending = Callable[[Block, Floats], Floats]
#: From a cleaned block of rows, and the raw one if it is at hand: each row's weight, Q, scores and perhaps values.
Measure = Callable[[Block, Block | None], Floats]
#: Rows with gaps cost more, so a short table gives only as many as quantiles need.
_ENOUGH_ROWS = 640
#: They are also made dense. Beyond the least rows, they may have this many cells, or an eighth of those stored.
_LEAST_ROWS, _DENSE_CELLS = 50, 5e5


def stride_for(n_rows: int, count: int) -> int:
    """With no small factor, so that it does not fall in step with groups that take turns."""
    stride = -(-n_rows // count)
    while stride > 6 and math.gcd(stride, 210) > 1:
        stride += 1
    return stride


def _keeps_variables(outcome: Outcome) -> bool:
    """Whether the rows are short and dense, and the budget has room for a few copies of the sample."""
    reader, d = outcome.matrix.reader, outcome.answer.components.shape[1]
    is_dense = not reader.source.block_kind.skips_zeros and reader.device.is_host and reader.source.device.is_host
    return is_dense and d <= MOST_VARIABLES and 32 * tuning.SAMPLED_ROWS * d <= reader.resources.memory / 8


def sampled_rows(outcome: Outcome, model: Result) -> Sample | None:
    """Wide data say too little about their own spectrum for outlier limits. Others are sampled where that is cheap."""
    steps, training, total, result, matrix = (
        outcome.steps,
        outcome.training,
        outcome.total_variance,
        outcome.answer,
        outcome.matrix,
    )
    found, (k, d), source = outcome.moments.found, result.components.shape, outcome.job.source
    n = n_observations(found, outcome.job.options)
    is_wide, is_unweighted = n < 2 * d, found.n_rows == found.weight == found.weight_squares
    has_reservoir = source.is_stream and not training.weighted and not is_wide
    is_at_hand = (source.has_rows_at_hand or has_reservoir) and not matrix.reader.stays_packed
    is_long = is_at_hand and max(n, found.n_counted) >= tuning.SAMPLED_ROWS / 2
    # Until it is reduced, a factor of unweighted rows is those rows, centred.
    has_rows = not outcome.job.is_factor or (is_wide and source.n_rows == found.n_rows and is_unweighted)
    is_wanted = is_wide or is_long or (is_at_hand and found.n_counted >= LEAST_ROWS)
    if not (is_wanted and has_rows) or outcome.job.is_rough:
        return None
    has_large_q = bool(result.shares.sum() < 0.99)  # Q is a difference, so it needs float64 where it is small
    was_filled = bool(training.n_gaps and total) and steps.fills_with_zeros and not outcome.job.is_factor
    mends, keeps_variables = was_filled and (is_long or not is_wide), _keeps_variables(outcome)
    if result.of_rows is not None and has_large_q and is_unweighted and not (mends or keeps_variables):
        return _known_rows(result.of_rows, total * outcome.moments.divisor)._replace(sets_limits=is_wide or is_long)
    factor = np.where(training.variance > 0, 1 / steps.divisors, 0)
    count = tuning.FEW_SAMPLED_ROWS if is_wide and not is_long else tuning.SAMPLED_ROWS
    is_plain = isinstance(source, ArraySource) and keeps_variables and not (matrix.reader.steps or steps.rank)
    if outcome.around_gaps:
        unfilled = matrix.reader.through(adjust.leaving_gaps(steps).on_cells())
        if not source.is_stream:
            count = min(count, max(_ENOUGH_ROWS, source.n_rows // 16))
            count = min(count, int(max(_DENSE_CELLS / d, source.cells / d / 8, _LEAST_ROWS)))
        measure = _as_if_whole(replace(matrix, factor=factor), model, keeps_variables)
        sample = _sampled(unfilled, measure, count, found.weight, k, d)
    elif is_plain and is_at_hand and is_unweighted and not is_wide:
        sample = _plain_rows(source.stored(), steps.mean, factor, result.components)
    else:
        single, mending = outcome.single and has_large_q, _mending(outcome) if mends else None
        measure = _as_filled(replace(matrix, factor=factor), result.components, single, mending, keeps_variables)
        sample = _sampled(matrix.reader, measure, count, found.weight, k, d)
    return sample._replace(sets_limits=is_wide or is_long)


def _mending(outcome: Outcome) -> Mending:
    components, variances, training = (
        outcome.answer.components,
        outcome.answer.shares * outcome.total_variance,
        outcome.training,
    )
    filled = training.n_gaps / (training.n_rows * outcome.job.source.n_columns) * (not outcome.steps.estimates_gaps)
    noise = noise_of(
        variances, float(outcome.answer.tail.variance.sum() * outcome.total_variance), components.shape[1], 1 - filled
    )
    variables = outcome.steps.keep_or_all
    return lambda raw, scores: expected_gaps(
        components, variances, noise, scores, np.isnan(raw.toarray())[:, variables]
    )


def _known_rows(sizes: RowSizes, sum_of_squares: float) -> Sample:
    """As `_sampled`, with no pass, for rows that have no weights."""
    rows = slice(None, None, stride_for(len(sizes.whole), tuning.SAMPLED_ROWS))
    scores = sizes.along[rows] * math.sqrt(sum_of_squares)
    q = np.maximum(sizes.whole[rows] * sum_of_squares - np.vecdot(scores, scores), 0)
    return Sample(scores, q, np.full(len(q), 1 / len(sizes.whole)))


def _plain_rows(source: SliceableSource, mean: Floats, factor: Floats, components: Floats) -> Sample:
    """As `_sampled`, without its set-up, for dense rows that have no weights and are only centred and scaled."""
    rows = source.load(ROWS, slice(0, source.n_rows, stride_for(source.n_rows, tuning.SAMPLED_ROWS))).values
    z = rows - mean
    z *= factor
    scores = z @ components.T
    q = np.maximum(np.vecdot(z, z) - np.vecdot(scores, scores), 0)
    return Sample(scores, q, np.full(len(z), 1 / source.n_rows), z)


def _as_filled(
    matrix: PreparedMatrix, components: Floats, single: bool, mending: Mending | None, keeps_variables: bool
) -> Measure:
    single = single and not keeps_variables
    shift = matrix.shift(single)

    def measure(block: Block, raw: Block | None) -> Floats:
        piece = matrix.piece(replace(block, weights=None), shift, single)
        if keeps_variables:
            z = np.concatenate(list(piece.dense_strips()))
            scores, lengths = z @ components.T, np.vecdot(z, z)
        else:
            scores, lengths = piece.forward(components), piece.squared_lengths()
        if mending and raw:
            added = mending(raw, scores)
            scores, lengths = scores + added @ components.T, lengths + np.vecdot(added, added)
            if keeps_variables:
                z[added != 0] = np.nan
        measured = [block.row_weights(), np.maximum(lengths - np.vecdot(scores, scores), 0), scores]
        return np.column_stack([*measured, z] if keeps_variables else measured)

    return measure


def _as_if_whole(matrix: PreparedMatrix, model: Result, keeps_variables: bool) -> Measure:
    """Rows that keep their gaps are completed as they are for outliers, and what is left is raised to full size."""
    count, shift = model.n_components, matrix.shift(False)
    if not (model.spectrum.count_given and len(model.spectrum.tail_values)):
        rank = int(np.count_nonzero(model.explained_variance))
        count = max(1, min(gavish_donoho(model)[0], rank - 1, FEW_COMPONENTS))
    spectrum = model.spectrum.after(model.explained_variance, count)
    leading = model.components[:count], model.explained_variance[:count]
    complete = Completion(replace(model, components=leading[0], explained_variance=leading[1], spectrum=spectrum))

    def of_strip(z: Floats) -> Floats:
        with_gaps = [z.copy()] if keeps_variables else []
        sizes = complete(z)
        scores = z @ model.components.T
        q = np.maximum(np.vecdot(z, z) - np.vecdot(scores, scores), 0) / sizes
        scores[:, count:] /= np.sqrt(sizes)[:, None]
        return np.column_stack([q, scores, *with_gaps])

    def measure(block: Block, raw: Block | None) -> Floats:
        strips = matrix.piece(replace(block, weights=None), shift, False).dense_strips()
        return np.column_stack([block.row_weights(), np.concatenate(list(map(of_strip, strips)))])

    return measure


def _sampled(reader: Reader, measure: Measure, count: int, weight: float, k: int, d: int) -> Sample:
    """Up to `count` rows with any weight, of `weight` in all. There are k components of d entries."""
    stride, workers = stride_for(reader.source.n_rows, count), reader.resources.workers

    def of_rows(block: Block, stride: int) -> Floats:
        (raw,) = placed(block, reader.device).cellwise()
        with reader.device.current():
            return measure(reader.clean(replace(raw, stride=stride)), raw)

    if reader.source.is_remote:  # rows cannot be fetched, so all are measured where they lie
        found = reader.gather(ROWS, lambda block: measure(block, None)[-block.start % stride :: stride].copy())
    elif reader.source.is_stream and not reader.source.has_rows_at_hand and count == tuning.SAMPLED_ROWS:
        found = [of_rows(reader.source.sample(count), 1)]
    else:
        source = reader.source.stored()
        # Each load costs a copy of the components, so where rows are views every thread takes just one.
        n_loads = max(source.cells, 1) / stride / _CELLS
        n_loads = max(min(workers.threads, 8 * n_loads), n_loads if reader.cost or reader.stays_packed else 1)
        span = stride * max(16, math.ceil(source.n_rows / stride / math.ceil(n_loads)))
        found = [np.zeros(0)] * -(-source.n_rows // span)

        def load(_: None, at: int) -> None:
            rows = slice(at * span, min((at + 1) * span, source.n_rows), stride)
            found[at] = of_rows(source.load(ROWS, rows), stride)

        lanes = workers.threads if source.device.is_host and reader.device.is_host else 1
        if reader.stays_packed:  # unpacked rows are sixteen times their stored size, so few loads are held at a time
            load_bytes = 4 * source.n_columns * span // stride + 16 * k * d
            lanes = int(np.clip(min(_UNPACKED_BYTES, reader.resources.memory / 4) // load_bytes, 1, lanes))
        workers.deal(list(range(len(found))), [None] * lanes, load)
    rows = np.concatenate(found)
    weights, q, scores, variables = np.split(rows[rows[:, 0] > 0], [1, 2, 2 + k], axis=1)
    return Sample(scores, q[:, 0], weights[:, 0] / weight, variables if variables.shape[1] else None)
