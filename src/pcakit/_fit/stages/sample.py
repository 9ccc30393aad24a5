"""The sizes of some training rows along and off the components, from which outliers get their limits.

This file chooses whether and how to sample. `sample_measures.py` measures the rows.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pcakit._base import ROWS, Floats, tuning
from pcakit._blocks import Block
from pcakit._blocks.device import placed
from pcakit._fit.stages.kept_rows import KeptRows
from pcakit._fit.stages.sample_measures import Measure, as_filled, as_if_whole, as_sample, mending_of
from pcakit._job.outcome import Outcome
from pcakit._job.weighting import n_observations
from pcakit._model import Result
from pcakit._model.sampling.gross_rows import MIN_ROWS
from pcakit._model.sampling.sample import MAX_VARIABLES, Sample
from pcakit._operator import Reader
from pcakit._prepare import adjust
from pcakit._solvers.goal import RowSizes
from pcakit._sources import ArraySource, Source

#: Stored cells in one load of rows.
_LOAD_CELLS = 1 << 20
#: The bytes of all the threads' loads of genotypes.
_UNPACKED_BYTES = 64e6
#: Rows with gaps cost more, so a short table gives only as many as quantiles need.
_ENOUGH_GAPPY_ROWS = 640
#: Rows with gaps are made dense. Beyond the fewest rows, they may have so many cells, or an eighth of those stored.
_MIN_GAPPY_ROWS = 50
_DENSE_CELLS = 5e5
#: From so many components, copying the sampled rows is much quicker than measuring them.
_MANY_COMPONENTS = 16
#: The copy may take so many bytes, as a small fit's does, or else as many as the rows' scores would.
_KEPT_BYTES = 2e6


class _Rows(NamedTuple):
    """What the training rows are like, as far as that bears on sampling them."""

    #: Whether there are fewer than two observations for each variable.
    is_wide: bool
    #: Whether a sample of them can be had without a pass, and they are enough to set the outlier limits.
    is_long: bool
    is_unweighted: bool

    @property
    def max_sampled(self) -> int:
        """The most rows to sample."""
        return tuning.FEW_SAMPLED_ROWS if self.is_wide and not self.is_long else tuning.SAMPLED_ROWS


class Draw(NamedTuple):
    """A way to sample the training rows."""

    measure: Callable[[], Sample]
    #: Whether the rows are to set the outlier limits.
    sets_limits: bool
    #: Whether it only slices an array, and so needs none of the fit's threads.
    is_slice: bool
    #: A copy of the rows, if that lets them be measured later.
    kept: KeptRows | None = None

    def sample(self) -> Sample:
        return self.measure()._replace(sets_limits=self.sets_limits)


def choose_draw(outcome: Outcome, result: Result) -> Draw | None:
    """How to sample the training rows, or None if that would cost too much or tell too little.

    Wide data say too little about their own spectrum for outlier limits, so they are always sampled. Others are
    sampled where that is cheap.
    """
    job, survey = outcome.job, outcome.moments.survey
    source = job.source
    n = n_observations(survey, job.options)
    is_wide = n < 2 * (outcome.answer.components.shape[1] + job.n_empty)
    is_unweighted = survey.n_rows == survey.weight == survey.weight_squares
    has_reservoir = source.is_stream and not outcome.training.weighted and not is_wide
    is_at_hand = (source.has_rows_at_hand or has_reservoir) and not outcome.matrix.reader.stays_packed
    is_long = is_at_hand and max(n, survey.n_counted) >= tuning.SAMPLED_ROWS / 2

    # Until it is reduced, a factor of unweighted rows is those rows, centred.
    has_rows = not job.is_factor or (is_wide and source.n_rows == survey.n_rows and is_unweighted)
    sets_limits = is_wide or is_long
    is_wanted = sets_limits or (is_at_hand and survey.n_counted >= MIN_ROWS)
    if not (is_wanted and has_rows) or job.is_rough:
        return None
    is_plain = is_at_hand and is_unweighted and _is_plain_array(outcome)
    if is_plain and not is_wide and _keeps_variables(outcome):
        return Draw(partial(_plain_rows, outcome), sets_limits, is_slice=True)
    rows = _Rows(is_wide=is_wide, is_long=is_long, is_unweighted=is_unweighted)
    stride = stride_for(source.n_rows, rows.max_sampled)
    if is_plain and _copying_pays(outcome, stride):
        kept = KeptRows(outcome, stride, sets_limits)
        return Draw(kept.sample, sets_limits, is_slice=False, kept=kept)
    return Draw(partial(_cheapest_sample, outcome, result, rows), sets_limits, is_slice=False)


def _is_plain_array(outcome: Outcome) -> bool:
    """Whether the rows lie in an array, and are only centred and scaled."""
    has_more_steps = outcome.matrix.reader.steps or outcome.steps.rank or outcome.around_gaps
    return isinstance(outcome.job.source, ArraySource) and not has_more_steps


def _copying_pays(outcome: Outcome, stride: int) -> bool:
    """Whether to copy one row in every `stride` of a plain array, and measure those only when they are read."""
    job, answer = outcome.job, outcome.answer
    k, d = answer.components.shape
    if k < _MANY_COMPONENTS or answer.of_rows is not None or job.is_factor or _keeps_variables(outcome):
        return False
    n_sampled = math.ceil(job.source.n_rows / stride)
    n_bytes = n_sampled * d * (4 if job.is_float32 else 8)
    max_bytes = min(max(_KEPT_BYTES, 8 * n_sampled * k), job.options.memory / 32)
    return bool(n_bytes <= max_bytes)


def _cheapest_sample(outcome: Outcome, result: Result, rows: _Rows) -> Sample:
    """The sample from what the solver knows, or else from blocks that are loaded for it."""
    steps, training, answer = outcome.steps, outcome.training, outcome.answer
    source, reader = outcome.job.source, outcome.matrix.reader
    has_large_q = bool(answer.shares.sum() < 0.99)  # Q is a difference, so it needs float64 where it is small
    has_gaps = training.n_gaps > 0 and outcome.total_variance > 0
    was_filled = has_gaps and steps.fills_with_zeros and not outcome.job.is_factor
    mends = was_filled and (rows.is_long or not rows.is_wide)
    keeps_variables = _keeps_variables(outcome)

    sizes_will_do = has_large_q and rows.is_unweighted and not (mends or keeps_variables)
    if answer.of_rows is not None and sizes_will_do:
        return _known_rows(answer.of_rows, outcome.total_variance * outcome.moments.divisor)

    factor = (training.variance > 0) / steps.divisors
    count = rows.max_sampled
    if outcome.around_gaps:
        unfilled = reader.through(adjust.leaving_gaps(steps).on_cells())
        count = _affordable_with_gaps(count, source, answer.components.shape[1])
        measure = as_if_whole(replace(outcome.matrix, factor=factor), result, keeps_variables)
        return _measured_rows(outcome, unfilled, measure, count)

    mending = mending_of(outcome) if mends else None
    measure = as_filled(
        replace(outcome.matrix, factor=factor),
        answer.components,
        single=outcome.single and has_large_q and not keeps_variables,
        mending=mending,
        keeps_variables=keeps_variables,
    )
    return _measured_rows(outcome, reader, measure, count)


def stride_for(n_rows: int, count: int) -> int:
    """A stride that takes up to `count` of the rows.

    A long one has no small factor, so that it does not fall in step with groups that take turns.
    """
    stride = -(-n_rows // count)
    while stride > 6 and math.gcd(stride, 2 * 3 * 5 * 7) > 1:
        stride += 1
    return stride


def _keeps_variables(outcome: Outcome) -> bool:
    """Whether the sample keeps the rows themselves: they are short and dense, and the budget holds a few copies."""
    reader = outcome.matrix.reader
    d = outcome.answer.components.shape[1]
    is_dense = not reader.source.block_kind.skips_zeros and reader.device.is_host and reader.source.device.is_host
    return is_dense and d <= MAX_VARIABLES and 32 * tuning.SAMPLED_ROWS * d <= reader.resources.memory / 8


def _affordable_with_gaps(count: int, source: Source, d: int) -> int:
    """How many rows with gaps to sample, in place of `count` whole ones of d variables."""
    if source.is_stream:
        return count
    enough = max(_ENOUGH_GAPPY_ROWS, source.n_rows // 16)
    affordable = int(max(_DENSE_CELLS / d, source.cells / d / 8, _MIN_GAPPY_ROWS))
    return min(count, enough, affordable)


def _known_rows(sizes: RowSizes, sum_of_squares: float) -> Sample:
    """A sample of unweighted rows from the sizes that the solver found, which takes no pass."""
    rows = slice(None, None, stride_for(len(sizes.whole), tuning.SAMPLED_ROWS))
    scores = sizes.along[rows] * math.sqrt(sum_of_squares)
    q = np.maximum(sizes.whole[rows] * sum_of_squares - np.vecdot(scores, scores), 0)
    return Sample(scores=scores, q=q, shares=np.full(len(q), 1 / len(sizes.whole)))


def _plain_rows(outcome: Outcome) -> Sample:
    """A sample of dense, unweighted rows that are only centred and scaled, which needs no reader to be set up."""
    source, steps = outcome.job.source.stored(), outcome.steps
    stride = stride_for(source.n_rows, tuning.SAMPLED_ROWS)
    z = source.load(ROWS, slice(0, source.n_rows, stride)).values - steps.mean
    z *= (outcome.training.variance > 0) / steps.divisors
    scores = z @ outcome.answer.components.T
    q = np.maximum(np.vecdot(z, z) - np.vecdot(scores, scores), 0)
    return Sample(scores=scores, q=q, shares=np.full(len(z), 1 / source.n_rows), variables=z)


def _measured_rows(outcome: Outcome, reader: Reader, measure: Measure, count: int) -> Sample:
    """A sample of up to `count` of the reader's rows, without those that have no weight."""
    source = reader.source
    k, d = outcome.answer.components.shape
    stride = stride_for(source.n_rows, count)

    def measure_and_thin(block: Block) -> Floats:
        return measure(block, None)[-block.start % stride :: stride].copy()

    if source.is_remote:  # rows cannot be fetched, so all are measured where they lie
        measured = reader.gather(ROWS, measure_and_thin)
    elif source.is_stream and not source.has_rows_at_hand and count == tuning.SAMPLED_ROWS:
        measured = [_measure_loaded(reader, measure, source.sample(count), stride=1)]
    else:
        measured = _measure_in_loads(reader, measure, stride, n_component_entries=k * d)
    return as_sample(np.concatenate(measured), k, outcome.moments.survey.weight)


def _measure_loaded(reader: Reader, measure: Measure, block: Block, stride: int) -> Floats:
    """Cleans and measures a block of rows that lie `stride` apart in the source."""
    (raw,) = placed(block, reader.device).cellwise()
    with reader.device.current():
        return measure(reader.clean(replace(raw, stride=stride)), raw)


def _measure_in_loads(reader: Reader, measure: Measure, stride: int, n_component_entries: int) -> list[Floats]:
    """Measures one row in every `stride`, in loads that are dealt to the threads."""
    source = reader.source.stored()
    workers = reader.resources.workers
    # Each load costs a copy of the components, so where rows are views every thread takes just one.
    n_full_loads = max(source.cells, 1) / stride / _LOAD_CELLS
    min_loads = n_full_loads if reader.cost or reader.stays_packed else 1
    n_loads = math.ceil(max(min(workers.threads, 8 * n_full_loads), min_loads))
    span = stride * max(16, math.ceil(source.n_rows / stride / n_loads))
    starts = range(0, source.n_rows, span)

    n_threads = workers.threads if source.device.is_host and reader.device.is_host else 1
    if reader.stays_packed:  # unpacked rows are sixteen times their stored size, so few loads are held at a time
        load_bytes = 4 * source.n_columns * span // stride + 16 * n_component_entries
        room = min(_UNPACKED_BYTES, reader.resources.memory / 4)
        n_threads = int(np.clip(room // load_bytes, 1, n_threads))

    by_start: dict[int, Floats] = {}

    def load(_: None, start: int) -> None:
        rows = slice(start, min(start + span, source.n_rows), stride)
        by_start[start] = _measure_loaded(reader, measure, source.load(ROWS, rows), stride)

    workers.deal(list(starts), [None] * n_threads, load)
    return [by_start[start] for start in starts]
