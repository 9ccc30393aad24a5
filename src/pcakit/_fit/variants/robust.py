"""`robust=True`: rows that lie far from a fit of the others get the weight 0, and the fit itself is a plain one."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcakit._base import ROWS, Array, Floats, InputError, Positions, counted, option_value, tuning
from pcakit._blocks import Block, BlockSize
from pcakit._diagnosis.row_names import named_rows
from pcakit._findings import note
from pcakit._fit.stages.sample import stride_for
from pcakit._fit.variants.robust_start import Plane, start
from pcakit._job import Fitted
from pcakit._job.job import Job
from pcakit._job.weighting import keeping_kind
from pcakit._operator import PreparedMatrix, Reader
from pcakit._prepare import adjust
from pcakit._sources import SliceableSource
from pcakit._sources.row_values import (
    ByRow,
    Collector,
    collected,
    count_weighted,
    room_for,
    run_length,
    runs_of,
    weights_or_ones,
)

FitOnce = Callable[[Job], Fitted]

#: Rows are judged on two more components than are wanted, within these bounds.
_LEAST_COUNT, _MOST_COUNT = 10, 50
_LEAST_ROWS, _MOST_FITS, _TOL = 10, 4, 1e-2
#: Of a fit's variance, what the rows that it newly shows to be far out may hold, if it is to be the last.
_SETTLED = 0.02
_MANY = 0.25
#: Bytes that judging one row takes.
_ROW_BYTES = 128


def set_aside_far_rows(job: Job, fit_once: FitOnce) -> Job:
    """With `robust`, the job with the weight 0 for the rows that lie far from rough fits of the others."""
    if not job.options.robust:
        return job
    job = keeping_kind(job)
    source, options = job.source.stored(), job.options
    n_rows = count_weighted(source)
    if n_rows < _LEAST_ROWS:
        raise InputError(
            option_value(robust=True), f" needs at least {_LEAST_ROWS} rows, and there are {n_rows}. Leave it out."
        )
    wanted = options.n_components if isinstance(options.n_components, int) else 0
    count = min(max(wanted + 2, _LEAST_COUNT), _MOST_COUNT, max(1, n_rows // 8))
    steps = adjust.for_judging_rows(options.steps)
    rough = replace(
        options, n_components=count, up_to_count=True, steps=steps, solver="auto", tol=_TOL, max_passes=None
    )
    rough_job = replace(job, source=source, options=replace(rough, progress=False), is_rough=True)
    kept = _kept(rough_job, n_rows, fit_once)
    aside = np.concatenate([run.start + np.flatnonzero((weights > 0) & ~kept[run]) for run, weights in _runs(source)])
    source = _only(source, kept) if len(aside) else source
    return replace(
        job, source=source, set_aside=aside, findings=(*job.findings, note("robust", _outcome(job, aside, n_rows)))
    )


def _runs(source: SliceableSource) -> Iterator[tuple[slice, Floats]]:
    """Of rows, with their weights. Nothing here holds more than a run, or than the budget has room for."""
    for run in runs_of(source.n_rows, run_length(_ROW_BYTES)):
        yield run, weights_or_ones(source.stored_weights, run)


def _only(source: SliceableSource, kept: ByRow) -> SliceableSource:
    room = np.inf if source.is_remote else room_for()
    return source.with_weights(collected((weights * kept[run] for run, weights in _runs(source)), room))


def _every(source: SliceableSource, stride: int) -> Positions:
    """One in so many of the rows that have any weight."""
    found, n_before = [], 0
    for run, weights in _runs(source):
        rows = np.flatnonzero(weights)
        found.append(run.start + rows[-n_before % stride :: stride])
        n_before += len(rows)
    return np.concatenate(found)


def _marked(source: SliceableSource, rows: Positions) -> ByRow:
    """A mask of these few rows."""

    def of_run(run: slice) -> Array:
        mask = np.zeros(run.stop - run.start, bool)
        mask[rows[(rows >= run.start) & (rows < run.stop)] - run.start] = True
        return mask

    return collected((of_run(run) for run, _ in _runs(source)), room_for())


def _kept(job: Job, n_rows: int, fit_once: FitOnce) -> ByRow:
    """A mask of the source's rows, of which `n_rows` have any weight."""
    source, steps = job.source.stored(), job.options.steps
    if steps.n_selected is not None or steps.previews:
        asked, steps = steps, fit_once(job).steps
        job = replace(job, options=replace(job.options, steps=adjust.with_selection_of(asked, steps)))
    unweighted = replace(job, source=source.with_weights(None))
    variables = np.arange(source.n_columns)[steps.keep_or_all]
    columns = variables[:: stride_for(len(variables), tuning.START_COLUMNS)]
    sampled = _every(source, stride_for(n_rows, tuning.START_ROWS))
    recoding = steps.recoding
    if len(columns) < source.n_columns:
        recoding = adjust.selecting(recoding, columns)
    cells = recoding.on_cells()
    given = job.options.steps.given_divisors
    divisors = (
        np.ones(len(columns)) if steps.scale_rule in (None, "none") else None if given is None else given[columns]
    )
    with unweighted.reading() as reader:
        within, plane = start(_sample(reader.through(cells), sampled), int(job.options.n_components or 1), divisors)
        if plane is None:
            return collected((weights > 0 for _, weights in _runs(source)), room_for())
        kept, n_kept = _marked(source, sampled[within]), int(within.sum())
        if len(sampled) < n_rows:
            kept, n_kept, *_ = _judged(source, plane, _distances(reader.through(cells), plane), kept)
    if len(sampled) == n_rows and len(columns) == len(variables):
        return kept
    for _ in range(_MOST_FITS):
        model, steps, _ = fit_once(replace(job, source=_only(source, kept)))
        k, factor = np.count_nonzero(model.explained_variance), (model.training.variance > 0) / model.scale
        if not k:
            break
        fitted = model.components[:k], model.explained_variance[:k], model.total_variance, n_kept
        plane = Plane(model.mean, factor, *fitted)
        with unweighted.reading() as reader:
            on_cells = reader.through(adjust.leaving_gaps(steps).on_cells())
            kept, n_kept, n_changed, lost = _judged(source, plane, _distances(on_cells, plane), kept)
        shares = lost / plane.n_rows / [k, plane.total]
        if shares.max() <= _SETTLED and n_changed <= _SETTLED * n_rows:
            break
    return kept


class _Verdict(NamedTuple):
    kept: ByRow
    n_kept: int
    n_changed: int
    lost: Floats  # the sums of T² and of Q over the fitted rows that are no longer kept


@np.errstate(invalid="ignore", over="ignore")  # in rows that have no weight
def _judged(source: SliceableSource, plane: Plane, distances: ByRow, were_fitted: ByRow) -> _Verdict:
    fitted_t2, fitted_q = Collector(room_for()), Collector(room_for())
    for run, _ in _runs(source):
        t2, q = np.abs(plane.stretched(distances[run].T, before := were_fitted[run]))  # −0.0 would be ranked last
        fitted_t2.add(t2[before])
        fitted_q.add(q[before])
    most_t2, most_q = plane.limits(fitted_t2.whole(), fitted_q.whole())
    kept, n_kept, n_changed, lost = Collector(room_for()), 0, 0, np.zeros(2)
    for run, weights in _runs(source):
        both, before = distances[run], were_fitted[run]
        t2, q = plane.stretched(both.T, before)
        kept.add(within := (t2 <= most_t2) & (q <= most_q) & (weights > 0))
        n_kept += int(np.count_nonzero(within))
        n_changed += int(np.count_nonzero(before != within))
        lost += both[before & ~within].sum(axis=0)
    return _Verdict(kept.whole(), n_kept, n_changed, lost)


def _sample(reader: Reader, rows: Positions) -> Floats:
    """Dense, and with its gaps. Evenly spaced rows are loaded together."""
    source, step, found = reader.source.stored(), int(rows[1] - rows[0]), []
    n_loads = len(rows) * source.cells / source.n_rows / min(tuning.VIEWED_CELLS, reader.resources.memory / 64)
    for run in np.array_split(rows, len(rows) if (np.diff(rows) != step).any() else min(len(rows), 1 + int(n_loads))):
        for raw in source.load(ROWS, slice(int(run[0]), int(run[-1]) + 1, step if step > 1 else None)).cellwise():
            reader.refuse_infinity(raw := replace(raw, stride=step))
            found.append(reader.clean(raw).toarray())
    return np.vstack(found)


def _distances(reader: Reader, plane: Plane) -> ByRow:
    """T² and Q, as columns."""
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
        return plane.distances(scores, squares).T

    return reader.by_row(measure, (2,), BlockSize(tuning.VIEWED_CELLS, width=len(plane.components)))


def _outcome(job: Job, aside: Positions, n_rows: int) -> str:
    if not len(aside):
        return "The robust fit found no row far from the others, so it is the plain one."
    said = f"The robust fit set aside {len(aside):,} of {counted(n_rows, 'row')}: {named_rows(job.table, aside)}."
    if len(aside) > _MANY * n_rows:
        said += " So many may be a second group or a skewed tail, rather than errors. Look at their scores."
    return said
