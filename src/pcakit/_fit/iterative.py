"""`missing="iterative"`: regularised iterative PCA.

J. Josse and F. Husson, "Handling missing values in exploratory multivariate data analysis methods", Journal de la
Société Française de Statistique 153(2), 2012. The mean and the scale are estimated anew in each round.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pcakit._errors import AccuracyWarning, InputError, warn
from pcakit._fit.run import Run
from pcakit._model import Model
from pcakit._model.imputation import estimate_gaps, find_gaps
from pcakit._model.spectrum import gavish_donoho
from pcakit._operator import Reader
from pcakit._operator.gaps import CellFills
from pcakit._options import Options
from pcakit._sources import Table
from pcakit._sources.base import NO_COLUMNS, SliceableSource
from pcakit._threads import Workers
from pcakit._types import Floats, Positions
from pcakit._wording import counted

_MAX_ROUNDS = 1000


def _shrinkage(model: Model, rank: int) -> Floats:
    """(λ − σ²) / λ, where σ² is the residual variance over its degrees of freedom, and at most the next eigenvalue."""
    spectrum, how = model._spectrum.after(model.explained_variance, rank), model._preparation
    n, d = max(how.weight, model.n_samples or 0) - 1, int(np.count_nonzero(how.variance))
    noise = spectrum.tail_variance.sum() * max(n, d) / max(1, (n - rank) * (d - rank))
    noise = min(noise, spectrum.tail_values[:1].sum())
    variance = model.explained_variance[:rank]
    return np.where(variance > noise, 1 - noise / np.where(variance > 0, variance, 1), 0)


def _rank(first: Model, options: Options) -> int:
    """Of the components that estimate the gaps."""
    most = min((first.n_samples or 0) - 2, int(np.count_nonzero(first._preparation.variance)) - 1)
    rank = first.n_components
    if not options.count_given:
        rank = min(rank, most, max(1, gavish_donoho(first)[0]))
    if not 1 <= rank <= most:
        raise InputError(
            f"missing='iterative' estimates gaps from fewer components than the data have: here at most {most}, "
            f"not {rank}. Lower n_components, or use missing='mean'."
        )
    return rank


def _settled(
    first: Model,
    rank: int,
    reader: Reader,
    gaps: tuple[Positions, Positions],
    fit: Callable[[CellFills, int, int | None], Model],
    max_passes: int | None,
) -> tuple[Model, str]:
    """Estimates the gaps and refits in turn until the estimates stand still. Returns the last fit, and a note."""
    model, previous, n_passes = first, first._preparation.fill[gaps[1]], first.accuracy.n_passes
    unit = first.scale[gaps[1]] * np.sqrt(first.total_variance / len(first.mean) or 1)
    for rounds in range(1, _MAX_ROUNDS + 1):
        how = replace(model._preparation, shrinkage=_shrinkage(model, rank))
        fills = estimate_gaps(reader, gaps, how, model.components)
        change, previous = np.sqrt(np.mean(np.square((fills.values - previous) / unit))), fills.values
        converged = bool(change <= max(first.accuracy.tol, 1e-12))
        spent = n_passes + reader.n_passes
        left = max_passes and max(1, max_passes - spent)
        out_of_passes = left is not None and left < 2 * spent / rounds  # this round's fit, and one round more
        last = converged or out_of_passes or rounds == _MAX_ROUNDS
        model = fit(fills, first.n_components if last else rank, left)
        n_passes += model.accuracy.n_passes
        if last:
            break
    note = _note(len(previous), rank, rounds, converged, change)
    if not converged:
        note += " Raise max_passes." if out_of_passes else " Try fewer components."
        warn(note, AccuracyWarning)
    accuracy = replace(model.accuracy, converged=model.accuracy.converged and converged, n_passes=n_passes)
    return replace(model, accuracy=accuracy), note


def fit_iteratively(table: Table, columns: Positions, source: SliceableSource, options: Options) -> Model:
    def fit(own: Options, fills: CellFills | None = None) -> Model:
        with Run(table, columns, source, replace(own, missing="mean"), fills=fills) as run:
            return run.model(run.survey())

    def refit(fills: CellFills, count: int, max_passes: int | None) -> Model:
        return fit(replace(options, keep=keep, progress=False, n_components=count, max_passes=max_passes), fills)

    half = options.max_passes and max(1, options.max_passes // 2)  # at least one refit follows
    first = model = fit(replace(options, max_passes=half))
    rank, notes = _rank(first, options), []
    keep = options.keep if options.top_variable is None else first._layout.variables_among(columns)
    cleaning = options.cleaning()._replace(allele_counts=False, keep=keep)
    with Workers(options.threads, limit_blas=False) as workers:
        reader = Reader(
            source.with_weights(None), cleaning, workers, options.memory, lambda column: table.name(columns[column])
        )
        if len((gaps := find_gaps(reader))[0]):
            model, note = _settled(first, rank, reader, gaps, refit, options.max_passes)
            notes = [note, *_blank_rows(table, gaps[0], len(model.mean))]
    how = replace(
        model._preparation, missing="iterative", shrinkage=_shrinkage(model, rank), n_gaps=first._preparation.n_gaps
    )
    accuracy = replace(model.accuracy, n_passes=model.accuracy.n_passes + reader.n_passes)
    spectrum = replace(model._spectrum, count_given=options.count_given)
    return replace(model, notes=(*notes, *model.notes), accuracy=accuracy, _preparation=how, _spectrum=spectrum)


def _note(n_gaps: int, rank: int, rounds: int, converged: bool, change: float) -> str:
    outcome = f"{'converged in' if converged else 'had not converged after'} {counted(rounds, 'round')}"
    return (
        f"Estimated {counted(n_gaps, 'missing value')} by regularised iterative PCA with {counted(rank, 'component')}, "
        f"which {outcome} (last change {change:.1e} of a deviation)."
    )


def _blank_rows(table: Table, rows: Positions, n_variables: int) -> list[str]:
    blank = np.flatnonzero(np.bincount(rows) == n_variables)
    if not len(blank):
        return []
    shown = {row: f"row {row} (counting from 0)" for row in blank[:5].tolist()}
    for part in table.parts(NO_COLUMNS):
        for row in shown if part.row_names is not None else ():
            if 0 <= (at := row - part.first_row) < len(part.row_names):
                shown[row] = f"{str(part.row_names[at])!r} (row {row}, counting from 0)"
    more = f" and {len(blank) - 5:,} more" if len(blank) > 5 else ""
    return [f"Wholly blank, and so placed at the centre: {', '.join(shown.values())}{more}."]
