"""Whether Gram sums should start at half the cells' bits, decided from a few lines so that a miss is rare."""

import numpy as np

from pcakit import _kernels
from pcakit._base import COLUMNS, ROWS, Axis, Floats, other, tuning
from pcakit._job.job import Job
from pcakit._operator import Reader
from pcakit._prepare import Pipeline
from pcakit._solvers import Goal, Plan
from pcakit._solvers.rounding import float32_promises_enough, int16_promises_enough, sample_size
from pcakit._sources import SliceableSource

#: A miss costs the passes of a second attempt, so the goal must allow so many.
_MIN_PASSES = 10
#: Between these sizes, the squares of cells neither underflow nor overflow float32.
_SMALLEST_CELL = 1e-12
_LARGEST_CELL = 1e12


def with_rounding(plan: Plan, job: Job, reader: Reader, goal: Goal) -> Plan:
    """The plan, with rounded sums if a sample of the lines forecasts that they will meet the goal."""
    if plan.solver not in ("covariance", "gram") or job.is_small or goal.count.share is not None:
        return plan
    can_round = _kernels.rounding_pays() if plan.single else job.may_use_float32(reader)
    if not can_round or not reader.device.is_host:
        return plan
    source = reader.source
    if not isinstance(source, SliceableSource) or source.is_remote or not source.block_kind.centres_on_load:
        return plan

    axis = ROWS if plan.solver == "covariance" else COLUMNS
    k = goal.count.max_count
    n_lines = source.size(axis)
    n_sampled = sample_size(k)
    if not _is_worth_a_forecast(n_lines, source.size(other(axis)), n_sampled, plan.single):
        return plan
    if reader.steps or goal.max_passes < _MIN_PASSES:
        return plan

    sample = _sample(source, axis, n_sampled)
    if not _suits_rounding(sample, plan.single):
        return plan
    prepared = _roughly_prepared(sample, job.options.steps)
    lines = prepared if axis == ROWS else prepared.T
    forecast = int16_promises_enough if plan.single else float32_promises_enough
    return plan._replace(rounded=forecast(lines, n_lines, goal, reader.resources.workers))


def _is_worth_a_forecast(n_lines: int, length: int, n_sampled: int, single: bool) -> bool:
    """Whether the lines are long enough to gain by rounding, and so many that the sample's eigenproblem is cheap."""
    min_length = tuning.ROUNDED_LENGTH if single else tuning.FLOAT32_LENGTH
    min_work = tuning.ROUNDED_WORK * n_sampled**2 * min(n_sampled, length)
    return length >= min_length and n_lines * length**2 >= min_work and n_lines >= n_sampled


def _sample(source: SliceableSource, axis: Axis, n_sampled: int) -> Floats:
    """About so many evenly spaced lines, as an array with a column for each variable."""
    n_lines = source.size(axis)
    lines = source.load(axis, slice(0, n_lines, n_lines // n_sampled)).toarray()
    return lines if axis == ROWS else lines.T


def _suits_rounding(sample: Floats, single: bool) -> bool:
    largest = np.abs(sample).max()
    if not largest < _LARGEST_CELL:  # or there is a gap
        return False
    if single:
        return True
    are_whole = (sample == np.rint(sample)).all()  # such numbers have exact sums that are as quick
    return not (are_whole or largest < _SMALLEST_CELL)


def _roughly_prepared(sample: Floats, steps: Pipeline) -> Floats:
    """The sample, centred and standardised by its own moments where the steps centre and scale."""
    centred = sample - sample.mean(axis=0)
    prepared = centred if steps.is_centred else sample
    if steps.scale_rule in (None, "none"):
        return prepared
    deviation = centred.std(axis=0)
    return prepared / np.where(deviation > 0, deviation, np.inf)
