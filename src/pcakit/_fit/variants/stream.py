"""The fit of batches that come only once. A long stream is not kept if one pass will do.

Its first batches are kept, and are screened as any table is. They are then fitted just as the whole stream would be.
Only if that succeeds in one pass are the other batches let go, so a stream is seldom found to need them afterwards.
If the earliest of the kept batches are typical of them all, the trial fits just those.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import InputError, tuning
from pcakit._base.copying import copy_with
from pcakit._diagnosis.one_pass import with_findings_of_one_pass
from pcakit._findings import usable
from pcakit._fit.stages.shapes import with_rows_settled
from pcakit._job import BudgetAndAdvice, Fitted, Job, Options
from pcakit._job.goal import wanted_count
from pcakit._model import Result
from pcakit._shapes.batches import flattened
from pcakit._sources import Table, as_table
from pcakit._sources.batches import BatchTable, FirstBatches, batch_table
from pcakit._sources.one_pass import MeanFill, NeedsRowsError, OnePassSource, OnGaps
from pcakit._wrappers.sampled import SampledTable

OpenJob = Callable[[Table, Options], Job]
FitJob = Callable[[Job], Fitted]

#: A trial on the earliest batches stands for the others only if its errors are within this share of the tolerance.
_SPARE_ACCURACY = 0.01


class _Trial(NamedTuple):
    """The job for a stream, as its first batches settle it, and the result for those."""

    job: Job
    result: Result


def fit_stream(data: Any, options: Options, open_job: OpenJob, fit_job: FitJob) -> Result:
    """Fits batches that come only once. All are kept unless they are many, and one pass over them is enough."""
    max_kept = tuning.KEPT_BATCH_BYTES if _may_take_one_pass(options) else np.inf
    with BudgetAndAdvice(options):
        flat = flattened(data, options["dim"])
        table, options = with_rows_settled(flat.marked(batch_table(flat.batches, as_table, max_kept)), options)
    if isinstance(table, FirstBatches):
        trial = _trial_of_one_pass(table, options, open_job, fit_job)
        if trial is not None:
            return _fit_in_one_pass(trial, table, fit_job)
        table = flat.marked(table.with_rest_kept())
    return fit_job(open_job(table, options)).result


def _may_take_one_pass(options: Options) -> bool:
    """Whether no option needs the rows twice, or says that they may be read again."""
    steps = options.steps
    chooses_rows = options.robust or options.hold_out
    chooses_variables = steps.codes_categories or steps.n_selected is not None or options["min_observed"] is not None
    steps_need_passes = steps.previews or steps.reads_labels or steps.removes_covariates or steps.bounds is not None
    if chooses_rows or chooses_variables or steps_need_passes:
        return False
    fills_gaps = steps.missing not in (None, "drop", "error")
    return not fills_gaps and options.solver in ("auto", "covariance") and options.max_passes in (None, 1)


def _trial_of_one_pass(first: FirstBatches, options: Options, open_job: OpenJob, fit_job: FitJob) -> _Trial | None:
    """Fits the first batches. None if that cannot be done in one pass."""
    weights = options.weights
    has_vector = isinstance(weights, np.ndarray)
    trial_options = replace(options, weights=weights[: first.n_rows] if has_vector else weights, progress=False)
    try:
        job = open_job(first, trial_options)
        leaves_rows_out = job.table.origin.training_rows is not None  # such as totals, which may come again
        has_blank_cells = len(job.unobserved) > 0  # which may yet have values
        if leaves_rows_out or has_blank_cells or not _has_room_for_covariance(job):
            return None
        result = _short_trial(job, first, fit_job)
        if result is None:
            result = fit_job(_reading_once(job, first, by_default="raise")).result
    except NeedsRowsError:
        return None
    except InputError:
        if weights is None and options.steps.missing != "drop":
            raise
        return None  # the rows that count may be yet to come
    if not result.accuracy.converged and options.max_passes is None:
        return None
    job = replace(
        job,
        weights=weights if has_vector else job.weights,
        options=replace(job.options, weights=weights, progress=options.progress),
    )
    return _Trial(job, result)


def _short_trial(job: Job, first: FirstBatches, fit_job: FitJob) -> Result | None:
    """The fit of only the earliest batches, if it leaves no doubt. Any other verdict is for all the first batches."""
    # Weights and recoding could make much of cells whose range is usual.
    if job.weights is not None or not job.options.steps.is_standard:
        return None
    start = first.typical_start(job.columns)
    if start is None:
        return None
    try:
        result = fit_job(_reading_once(job, start, by_default="raise")).result
    except InputError:
        return None
    accuracy = result.accuracy
    has_room_to_spare = accuracy.converged and accuracy.residuals.max() <= _SPARE_ACCURACY * accuracy.tol
    return result if has_room_to_spare else None


def _has_room_for_covariance(job: Job) -> bool:
    """Whether the one solver that needs a single pass fits in memory."""
    d = job.source.n_columns
    count = wanted_count(job.options, job.source.n_rows, d, job.is_float32)
    with job.open_reader() as reader:
        try:
            job.choose_solver(reader, d, count, single=False, solver="covariance")
        except InputError:
            return False
    return True


def _reading_once(job: Job, batches: BatchTable, by_default: OnGaps, fill: MeanFill | None = None) -> Job:
    """The job on these batches, with a source that gives them only once and a solver that needs no more."""
    options = job.options
    by_option: dict[str | None, OnGaps] = {None: by_default, "drop": "drop", "error": "leave"}
    source = OnePassSource(batches, job.columns, job.weights, options.memory, by_option[options.steps.missing], fill)
    return replace(job, source=source, options=replace(options, solver="covariance", max_passes=1))


def _fit_in_one_pass(trial: _Trial, first: FirstBatches, fit_job: FitJob) -> Result:
    """Fits the whole stream, without keeping any more of it than the rows that are to be filled."""
    steps = trial.result.steps
    # Any other step comes before the filling, and would change the means.
    can_fill = steps.missing is None and steps.is_standard
    fill = MeanFill(steps.fill_values) if can_fill else None
    job = _reading_once(trial.job, first.with_rest_once(), by_default="drop", fill=fill)
    source = job.source
    assert isinstance(source, OnePassSource)
    # A stop at the end would lose the stream, on the evidence of a sample.
    options = replace(job.options, only_warns=True)
    result = fit_job(replace(job, table=SampledTable(job.table, source, job.columns), options=options)).result

    training = result.training
    if options.steps.missing == "drop" and source.n_dropped:
        training = replace(training, n_gaps=int(source.gaps.sum()), gaps_by_variable=source.gaps)
    findings = tuple(usable(finding, options.given) for finding in with_findings_of_one_pass(result, source))
    return copy_with(result, training=training, findings=findings)
