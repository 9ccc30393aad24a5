"""`missing="iterative"`: regularised iterative PCA.

J. Josse and F. Husson, "Handling missing values in exploratory multivariate data analysis methods", Journal de la
Société Française de Statistique 153(2), 2012. The mean and the scale are estimated anew in each round.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcakit._base import Floats, InputError, Positions, Workers, counted, option_name, option_value, tuning
from pcakit._diagnosis.gaps import on_blank_rows
from pcakit._findings import Finding, advise, note, warning
from pcakit._findings.finding import INACCURATE
from pcakit._fit.stages.blank_rows import find_blank_rows, without_rows
from pcakit._job import Fitted, Job, Options
from pcakit._model import Result, gavish_donoho
from pcakit._operator import Reader, Resources
from pcakit._prepare import adjust, estimate_gaps, find_gaps
from pcakit._sources import NO_COLUMNS

FitOnce = Callable[[Job], Fitted]


class _Rounds(NamedTuple):
    """How the rounds of estimating and refitting ended."""

    last_fit: Fitted
    n_rounds: int
    converged: bool
    is_out_of_passes: bool
    #: The root mean square of the estimates' last change, in deviations.
    change: float


def fit_iteratively(job: Job, fit_once: FitOnce) -> Fitted:
    """Fills the gaps with means, and then estimates them and refits in turn until the estimates stand still."""
    options = job.options
    first, fitted_job, blank_rows = _start(job, fit_once)
    unfitted_steps = adjust.with_selection_of(options.steps, first.steps)
    refit_job = replace(fitted_job, options=replace(options, steps=unfitted_steps, progress=False))
    rank = _rank(first.result, options)

    def column_name(column: int) -> str:
        return job.table.name(job.columns[column])

    last = first
    notes = []
    with Workers(options.threads, limit_blas=False) as workers:
        resources = Resources(workers, options.memory)
        reader = Reader(refit_job.source.stored().with_weights(None), resources, column_name)
        gaps = find_gaps(reader, first.steps)
        n_gaps = len(gaps[0])
        if n_gaps:
            rounds = _iterate(first, refit_job, fit_once, reader=reader, gaps=gaps, rank=rank)
            last = rounds.last_fit
            notes.append(_on_rounds(rounds, n_gaps, rank))
    if len(blank_rows):
        notes.append(note("blank-rows", on_blank_rows(job.table, blank_rows)))

    result = _with_more_passes(last.result, resources.n_passes)
    steps_for_new_rows = adjust.with_missing(result.steps, "iterative")
    result = replace(
        result,
        findings=(*notes, *result.findings),
        steps=adjust.with_shrinkage(steps_for_new_rows, _shrinkage(result, rank)),
        training=replace(result.training, n_gaps=first.result.training.n_gaps),
        spectrum=replace(result.spectrum, count_given=options.count_given),
    )
    return Fitted(result, last.steps, job)


class _Start(NamedTuple):
    #: A fit with each gap at its column's mean.
    fit: Fitted
    #: The job with its source stored, and with the weight 0 for the blank rows.
    job: Job
    blank_rows: Positions


def _start(job: Job, fit_once: FitOnce) -> _Start:
    """Makes the first fit, and makes it again if it shows rows that are blank."""
    job = replace(job, source=job.source.stored())
    first = _fit_with_means(job, fit_once)
    blank_rows = NO_COLUMNS
    if first.result.training.n_gaps >= job.source.n_columns:
        with job.open_reader() as reader:
            blank_rows = find_blank_rows(reader)
    if not len(blank_rows):
        return _Start(first, job, blank_rows)

    n_spent = first.result.accuracy.n_passes + 1  # with the pass that found them
    job = replace(job, source=without_rows(job, blank_rows).source.stored())
    first = _fit_with_means(job, fit_once)
    first = first._replace(result=_with_more_passes(first.result, n_spent))
    return _Start(first, job, blank_rows)


def _fit_with_means(job: Job, fit_once: FitOnce) -> Fitted:
    max_passes = job.options.max_passes
    if max_passes:
        max_passes = max(1, max_passes // 2)  # at least one refit follows
    options = replace(job.options, steps=adjust.to_refit(job.options.steps, "mean"), max_passes=max_passes)
    return fit_once(replace(job, options=options))


def _iterate(
    first: Fitted, job: Job, fit_once: FitOnce, reader: Reader, gaps: tuple[Positions, Positions], rank: int
) -> _Rounds:
    """Estimates the gaps from `rank` components and refits the job, in turn. The last fit has the first one's count."""
    _, gap_columns = gaps
    mean_variance = first.result.total_variance / len(first.result.mean)
    unit = first.result.scale[gap_columns] * np.sqrt(mean_variance or 1)
    tol = max(first.result.accuracy.tol, 1e-12)

    fitted = first
    previous_values = first.steps.fill_values[gap_columns]
    n_fit_passes = first.result.accuracy.n_passes
    for n_rounds in range(1, tuning.MAX_FILL_ROUNDS + 1):
        result = fitted.result
        steps = adjust.with_shrinkage(fitted.steps, _shrinkage(result, rank))
        estimates = estimate_gaps(reader, steps, gaps, result.components, result.training.deviation)
        change = np.sqrt(np.mean(np.square((estimates.values - previous_values) / unit)))
        previous_values = estimates.values
        converged = bool(change <= tol)

        passes_left = None
        is_out_of_passes = False
        if job.options.max_passes:
            n_spent = n_fit_passes + reader.resources.n_passes
            passes_left = max(1, job.options.max_passes - n_spent)
            is_out_of_passes = passes_left < 2 * n_spent / n_rounds  # for this round's fit, and one round more
        is_last = converged or is_out_of_passes or n_rounds == tuning.MAX_FILL_ROUNDS

        options = replace(
            job.options,
            steps=adjust.to_refit_with_estimates(job.options.steps, estimates),
            n_components=first.result.n_components if is_last else rank,
            max_passes=passes_left,
        )
        fitted = fit_once(replace(job, options=options))
        n_fit_passes += fitted.result.accuracy.n_passes
        if is_last:
            break

    accuracy = fitted.result.accuracy
    accuracy = replace(accuracy, converged=accuracy.converged and converged, n_passes=n_fit_passes)
    return _Rounds(
        last_fit=fitted._replace(result=replace(fitted.result, accuracy=accuracy)),
        n_rounds=n_rounds,
        converged=converged,
        is_out_of_passes=is_out_of_passes,
        change=change,
    )


def _rank(first: Result, options: Options) -> int:
    """How many components estimate the gaps: as many as the user chose, or else the first fit's clear ones."""
    n_rows = first.n_samples or 0
    n_varying = int(np.count_nonzero(first.training.variance))
    max_rank = min(n_rows - 2 - first.steps.rank, n_varying - 1)
    rank = first.n_components
    if not options.count_given:
        rank = min(rank, max_rank, max(1, gavish_donoho(first)[0]))
    if not 1 <= rank <= max_rank:
        raise InputError(
            option_value(missing="iterative"),
            f" estimates values from fewer components than the data have: here at most {max_rank}, not {rank}. Lower ",
            option_name("n_components"),
            ".",
            advise("Or use", missing="mean"),
        )
    return rank


def _shrinkage(result: Result, rank: int) -> Floats:
    """The factor (λ − σ²) / λ of each leading component.

    σ² is the residual variance over its degrees of freedom, and at most the next eigenvalue.
    """
    spectrum = result.spectrum.after(result.explained_variance, rank)
    n = result.training.n_observations - 1 - result.steps.rank
    d = int(np.count_nonzero(result.training.variance))
    noise = spectrum.tail_variance.sum() * max(n, d) / max(1, (n - rank) * (d - rank))
    noise = min(noise, spectrum.tail_values[:1].sum())
    variance = result.explained_variance[:rank]
    return np.where(variance > noise, 1 - noise / np.where(variance > 0, variance, 1), 0)


def _with_more_passes(result: Result, n_passes: int) -> Result:
    return replace(result, accuracy=replace(result.accuracy, n_passes=result.accuracy.n_passes + n_passes))


def _on_rounds(rounds: _Rounds, n_gaps: int, rank: int) -> Finding:
    """A note of how the gaps were estimated, or a warning if the estimates had not converged."""
    ending = "converged in" if rounds.converged else "had not converged after"
    message = (
        f"Estimated {counted(n_gaps, 'missing value')} by regularised iterative PCA with {counted(rank, 'component')}, "
        f"which {ending} {counted(rounds.n_rounds, 'round')} (last change {rounds.change:.1e} of a deviation)."
    )
    if rounds.converged:
        return note("gaps", message)
    if rounds.is_out_of_passes:
        return warning(INACCURATE, message, " Raise ", option_name("max_passes"), ".")
    return warning(INACCURATE, message, " Try fewer components.")
