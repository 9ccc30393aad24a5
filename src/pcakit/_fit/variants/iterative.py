"""`missing="iterative"`: regularised iterative PCA.

J. Josse and F. Husson, "Handling missing values in exploratory multivariate data analysis methods", Journal de la
Société Française de Statistique 153(2), 2012. The mean and the scale are estimated anew in each round.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from pcakit._base import (
    Floats,
    InputError,
    Positions,
    Workers,
    counted,
    option_name,
    option_value,
    tuning,
)
from pcakit._diagnosis.gaps import on_blank_rows
from pcakit._findings import Finding, advise, note, warning
from pcakit._findings.finding import INACCURATE
from pcakit._fit.stages.blank_rows import find_blank_rows, without_rows
from pcakit._job import Fitted
from pcakit._job.job import Job
from pcakit._job.options import Options
from pcakit._model import Result, gavish_donoho
from pcakit._operator import Reader, Resources
from pcakit._prepare import Estimates, Pipeline, adjust, estimate_gaps, find_gaps
from pcakit._sources import NO_COLUMNS

_Round = tuple[Result, Pipeline]


def _shrinkage(model: Result, rank: int) -> Floats:
    """(λ − σ²) / λ, where σ² is the residual variance over its degrees of freedom, and at most the next eigenvalue."""
    spectrum, how = model.spectrum.after(model.explained_variance, rank), model.training
    n, d = how.n_observations - 1 - model.steps.rank, int(np.count_nonzero(how.variance))
    noise = spectrum.tail_variance.sum() * max(n, d) / max(1, (n - rank) * (d - rank))
    noise = min(noise, spectrum.tail_values[:1].sum())
    variance = model.explained_variance[:rank]
    return np.where(variance > noise, 1 - noise / np.where(variance > 0, variance, 1), 0)


def _rank(first: Result, options: Options) -> int:
    """Of the components that estimate the gaps."""
    most = min((first.n_samples or 0) - 2 - first.steps.rank, int(np.count_nonzero(first.training.variance)) - 1)
    rank = first.n_components
    if not options.count_given:
        rank = min(rank, most, max(1, gavish_donoho(first)[0]))
    if not 1 <= rank <= most:
        raise InputError(
            option_value(missing="iterative"),
            f" estimates values from fewer components than the data have: here at most {most}, not {rank}. Lower ",
            option_name("n_components"),
            ".",
            advise("Or use", missing="mean"),
        )
    return rank


def _settled(
    fitted: _Round,
    rank: int,
    reader: Reader,
    gaps: tuple[Positions, Positions],
    fit: Callable[[Estimates, int, int | None], _Round],
    max_passes: int | None,
) -> tuple[_Round, Finding]:
    """Estimates the gaps and refits in turn until the estimates stand still. Returns the last fit, and a note."""
    model, steps = fitted
    first, previous, n_passes = model, steps.fill_values[gaps[1]], model.accuracy.n_passes
    unit = first.scale[gaps[1]] * np.sqrt(first.total_variance / len(first.mean) or 1)
    for rounds in range(1, tuning.MAX_FILL_ROUNDS + 1):
        steps = adjust.with_shrinkage(steps, _shrinkage(model, rank))
        fills = estimate_gaps(reader, steps, gaps, model.components, model.training.deviation)
        change, previous = np.sqrt(np.mean(np.square((fills.values - previous) / unit))), fills.values
        converged = bool(change <= max(first.accuracy.tol, 1e-12))
        spent = n_passes + reader.resources.n_passes
        left = max_passes and max(1, max_passes - spent)
        out_of_passes = left is not None and left < 2 * spent / rounds  # this round's fit, and one round more
        last = converged or out_of_passes or rounds == tuning.MAX_FILL_ROUNDS
        model, steps = fit(fills, first.n_components if last else rank, left)
        n_passes += model.accuracy.n_passes
        if last:
            break
    finding = note("gaps", _outcome(len(previous), rank, rounds, converged, change))
    if not converged:
        remedy = " Raise " + option_name("max_passes") + "." if out_of_passes else " Try fewer components."
        finding = warning(INACCURATE, finding, remedy)
    accuracy = replace(model.accuracy, converged=model.accuracy.converged and converged, n_passes=n_passes)
    return (replace(model, accuracy=accuracy), steps), finding


def fit_iteratively(job: Job, fit_once: Callable[[Job], Fitted]) -> Fitted:
    table, options, source = job.table, job.options, job.source.stored()

    def fit(steps: Pipeline, **changes: Any) -> _Round:
        fitted = fit_once(replace(job, source=source, options=replace(options, steps=steps, **changes)))
        return fitted.result, fitted.steps

    def refit(estimates: Estimates, count: int, max_passes: int | None) -> _Round:
        filling = adjust.to_refit_with_estimates(asked, estimates)
        return fit(filling, progress=False, n_components=count, max_passes=max_passes)

    half = options.max_passes and max(1, options.max_passes // 2)  # at least one refit follows
    model, steps = fit(adjust.to_refit(options.steps, "mean"), max_passes=half)
    blank = NO_COLUMNS
    if model.training.n_gaps >= source.n_columns:
        with replace(job, source=source).reading() as raw:
            blank = find_blank_rows(raw)
    if len(blank):
        source, n_passes = without_rows(job, blank).source.stored(), model.accuracy.n_passes + 1
        model, steps = fit(adjust.to_refit(options.steps, "mean"), max_passes=half)
        model = replace(model, accuracy=replace(model.accuracy, n_passes=model.accuracy.n_passes + n_passes))
    asked, rank, n_gaps, notes = (
        adjust.with_selection_of(options.steps, steps),
        _rank(model, options),
        model.training.n_gaps,
        [],
    )
    with Workers(options.threads, limit_blas=False) as workers:
        resources = Resources(workers, options.memory)
        reader = Reader(source.with_weights(None), resources, lambda column: table.name(job.columns[column]))
        if len((gaps := find_gaps(reader, steps))[0]):
            (model, steps), finding = _settled((model, steps), rank, reader, gaps, refit, options.max_passes)
            notes = [finding]
    if len(blank):
        notes.append(note("blank-rows", on_blank_rows(table, blank)))
    result = replace(
        model,
        findings=(*notes, *model.findings),
        accuracy=replace(model.accuracy, n_passes=model.accuracy.n_passes + resources.n_passes),
        steps=adjust.with_shrinkage(adjust.with_missing(model.steps, "iterative"), _shrinkage(model, rank)),
        training=replace(model.training, n_gaps=n_gaps),
        spectrum=replace(model.spectrum, count_given=options.count_given),
    )
    return Fitted(result, steps, job)


def _outcome(n_gaps: int, rank: int, rounds: int, converged: bool, change: float) -> str:
    outcome = f"{'converged in' if converged else 'had not converged after'} {counted(rounds, 'round')}"
    return (
        f"Estimated {counted(n_gaps, 'missing value')} by regularised iterative PCA with {counted(rank, 'component')}, "
        f"which {outcome} (last change {change:.1e} of a deviation)."
    )
