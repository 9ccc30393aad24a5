"""`robust=True`: rows that lie far from a fit of the others get the weight 0, and the fit itself is a plain one."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pcakit._base import ROWS, Array, Floats, InputError, Positions, counted, tuning
from pcakit._base.silence import silenced
from pcakit._blocks import Block
from pcakit._fit.calibration import stride_for
from pcakit._fit.job import Job
from pcakit._fit.misreading import named_rows
from pcakit._fit.robust_start import Plane, start
from pcakit._model import Model
from pcakit._operator import PreparedMatrix, Reader
from pcakit._prepare import Centre, Fill, Pipeline, Select

FitOnce = Callable[[Job], tuple[Model, Pipeline]]

#: Rows are judged on two more components than are wanted, within these bounds.
_LEAST_COUNT, _MOST_COUNT = 10, 50
_LEAST_ROWS, _MOST_FITS, _TOL = 10, 4, 1e-2
#: Of a fit's variance, what the rows that it newly shows to be far out may hold, if it is to be the last.
_SETTLED = 0.02
_MANY = 0.25


def screened(job: Job, fit_once: FitOnce) -> Job:
    if job.table.kind == "genotypes":
        raise InputError("robust=True does not apply to genotypes. Find its outliers, and remove those samples.")
    source, options = job.source.stored(), job.options
    weights = np.ones(source.n_rows) if source.weights is None else source.weights
    if len(rows := np.flatnonzero(weights)) < _LEAST_ROWS:
        raise InputError(f"robust=True needs at least {_LEAST_ROWS} rows, and there are {len(rows)}. Leave it out.")
    wanted = options.n_components if isinstance(options.n_components, int) else 0
    count = min(max(wanted + 2, _LEAST_COUNT), _MOST_COUNT, max(1, len(rows) // 8))
    steps = Pipeline(step for step in options.steps if step.recodes or isinstance(step, Select))
    steps = steps.having(Fill("mean")).having(Centre()).having(options.steps.scale)
    rough = replace(
        options, n_components=count, up_to_count=True, steps=steps, solver="auto", tol=_TOL, max_passes=None
    )
    rough_job = replace(job, source=source, options=replace(rough, progress=False), is_rough=True)
    with silenced():
        kept = _kept(rough_job, weights, fit_once)
    aside = rows[~kept[rows]]
    source = source.with_weights(weights * kept) if len(aside) else source
    return replace(job, source=source, set_aside=aside, notes=(*job.notes, _note(job, aside, len(rows))))


def _kept(job: Job, weights: Floats, fit_once: FitOnce) -> Array:
    source, steps, rows = job.source.stored(), job.options.steps, np.flatnonzero(weights)
    if steps.get(Select) or any(step.previews for step in steps):
        job = replace(job, options=replace(job.options, steps=steps.having((steps := fit_once(job)[1]).get(Select))))
    unweighted, kept = replace(job, source=source.with_weights(None)), weights > 0
    variables = np.arange(source.n_columns)[steps.keep_or_all]
    columns = variables[:: stride_for(len(variables), tuning.START_COLUMNS)]
    sampled = rows[:: stride_for(len(rows), tuning.START_ROWS)]
    cells = (*[Select(len(columns), columns)] * (len(columns) < source.n_columns), *steps.recoding)
    given = job.options.steps.scale.given
    divisors = (
        np.ones(len(columns)) if steps.scale.rule in (None, "none") else None if given is None else given[columns]
    )
    with unweighted.reading() as reader:
        within, plane = start(_sample(reader.through(cells), sampled), int(job.options.n_components or 1), divisors)
        if plane is None:
            return kept
        if len(sampled) < len(rows):
            within = plane.keeps(_distances(reader.through(cells), plane)[:, rows], np.isin(rows, sampled[within]))
    kept[rows] = within
    for _ in range(_MOST_FITS * (len(sampled) < len(rows) or len(columns) < len(variables))):
        model, steps = fit_once(replace(job, source=source.with_weights(weights * kept)))
        k, factor = np.count_nonzero(model.explained_variance), (model._training.variance > 0) / model.scale
        if not k:
            break
        fitted = model.components[:k], model.explained_variance[:k], model.total_variance, int(kept.sum())
        plane = Plane(model.mean, factor, *fitted)
        with unweighted.reading() as reader:
            distances = _distances(reader.through(steps.changed(Fill, acts=False).on_cells()), plane)
        before, kept = kept, kept.copy()
        kept[rows] = plane.keeps(distances[:, rows], before[rows])
        shares = distances[:, before & ~kept].sum(axis=1) / plane.n_rows / [k, plane.total]
        if shares.max() <= _SETTLED and np.count_nonzero(before != kept) <= _SETTLED * len(rows):
            break
    return kept


def _sample(reader: Reader, rows: Positions) -> Floats:
    """Dense, and with its gaps. Evenly spaced rows are loaded together."""
    source, step, found = reader.source.stored(), int(rows[1] - rows[0]), []
    n_loads = len(rows) * source.cells / source.n_rows / tuning.VIEWED_CELLS
    for run in np.array_split(rows, len(rows) if (np.diff(rows) != step).any() else min(len(rows), 1 + int(n_loads))):
        for raw in source.load(ROWS, slice(int(run[0]), int(run[-1]) + 1, step if step > 1 else None)).cellwise():
            reader.refuse_infinity(raw := replace(raw, stride=step))
            found.append(reader.clean(raw).toarray())
    return np.vstack(found)


def _distances(reader: Reader, plane: Plane) -> Floats:
    deviation = np.sqrt(plane.total / len(plane.mean)) / np.where(plane.factor > 0, plane.factor, np.inf)
    matrix = PreparedMatrix(reader, plane.mean, deviation, plane.factor)
    shift = matrix.shift(False)

    def measure(block: Block) -> Floats:
        piece = matrix.piece(block, shift, False)
        scores, squares = piece.forward(plane.components), piece.squared_lengths()
        if len(gappy := np.flatnonzero(~np.isfinite(squares))):
            reader.refuse_infinity(block)
            for lines, strip in block.take_rows(gappy).strips():
                z = plane.completed((strip - plane.mean) * plane.factor)
                scores[gappy[lines]], squares[gappy[lines]] = z @ plane.components.T, np.vecdot(z, z)
        return plane.distances(scores, squares)

    return np.hstack(reader.gather(ROWS, measure))


def _note(job: Job, aside: Positions, n_rows: int) -> str:
    if not len(aside):
        return "The robust fit found no row far from the others, so it is the plain one."
    said = f"The robust fit set aside {len(aside):,} of {counted(n_rows, 'row')}: {named_rows(job.table, aside)}."
    if len(aside) > _MANY * n_rows:
        said += " So many may be a second group or a skewed tail, rather than errors. Look at their scores."
    return said
