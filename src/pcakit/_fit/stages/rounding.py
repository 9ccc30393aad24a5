"""Whether Gram sums should start at half the cells' bits, decided from a few lines so that a miss is rare."""

import numpy as np

from pcakit import _kernels
from pcakit._base import COLUMNS, ROWS, other, tuning
from pcakit._job.job import Job
from pcakit._operator import Reader
from pcakit._solvers import Goal, Plan
from pcakit._solvers.rounding import float32_promises_enough, promises_enough, sample_size
from pcakit._sources import SliceableSource


def with_rounding(chosen: Plan, job: Job, reader: Reader, goal: Goal) -> Plan:
    source, axis, k = reader.source, ROWS if chosen.solver == "covariance" else COLUMNS, goal.count.most
    if chosen.solver not in ("covariance", "gram") or job.is_small or goal.count.share is not None:
        return chosen
    if not (_kernels.rounding_pays() if chosen.single else job.may_use_float32(reader)) or not reader.device.is_host:
        return chosen
    if not isinstance(source, SliceableSource) or source.is_remote or not source.block_kind.centres_on_load:
        return chosen
    n_lines, length, n_sampled = source.size(axis), source.size(other(axis)), sample_size(k)
    # Short lines cost more to round than they save, and the sample's own eigenproblem must be a small part.
    is_long = length >= (tuning.ROUNDED_LENGTH if chosen.single else tuning.FLOAT32_LENGTH)
    is_worth = is_long and n_lines * length**2 >= tuning.ROUNDED_WORK * n_sampled**2 * min(n_sampled, length)
    # A miss costs the passes of a second attempt.
    if not is_worth or n_lines < n_sampled or reader.steps or goal.max_passes < 10:
        return chosen
    block = source.load(axis, slice(0, n_lines, n_lines // n_sampled))
    table = block.toarray() if axis == ROWS else block.toarray().T
    if not np.abs(table).max() < 1e12:
        return chosen
    # Whole numbers have exact sums that are as quick, and the squares of tiny ones underflow float32.
    if not chosen.single and ((table == np.rint(table)).all() or np.abs(table).max() < 1e-12):
        return chosen
    centred = table - table.mean(axis=0)
    table = centred if job.options.steps.is_centred else table
    if job.options.steps.scale_rule not in (None, "none"):
        deviation = centred.std(axis=0)
        table /= np.where(deviation > 0, deviation, np.inf)
    forecast = promises_enough if chosen.single else float32_promises_enough
    return chosen._replace(rounded=forecast(table if axis == ROWS else table.T, n_lines, k, goal.tol))
