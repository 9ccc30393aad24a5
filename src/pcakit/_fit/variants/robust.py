"""`robust=True`: rows that lie far from a fit of the others get the weight 0, and the fit itself is a plain one.

`robust_start.py` finds the near rows of a sample. All rows are then judged against rough fits of those that are kept,
until the verdict settles. Nothing here holds more than a run of rows, or than the budget has room for.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcakit._base import ROWS, Array, Floats, InputError, Positions, counted, option_value, tuning
from pcakit._blocks import Block, BlockSize
from pcakit._diagnosis.row_names import named_rows
from pcakit._findings import Finding, note
from pcakit._fit.stages.sample import stride_for
from pcakit._fit.variants.robust_plane import Plane
from pcakit._fit.variants.robust_start import start
from pcakit._job import Fitted, Job, Options
from pcakit._job.weighting import with_settled_weight_kind
from pcakit._model import Result
from pcakit._operator import PreparedMatrix, Reader
from pcakit._prepare import Pipeline, adjust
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
_MIN_COUNT = 10
_MAX_COUNT = 50
_MIN_ROWS = 10
_MAX_ROUGH_FITS = 4
_ROUGH_TOL = 1e-2
#: A rough fit is the last if the rows that it newly shows to be far out hold no more than this share of its variance,
#: and no more than this share of the rows change sides.
_SETTLED = 0.02
#: Beyond this share of the rows, those set aside may well be no errors.
_MANY = 0.25
#: Bytes that judging one row takes.
_ROW_BYTES = 128


class _Kept(NamedTuple):
    """The rows that are not far out."""

    mask: ByRow
    n_rows: int


class _Verdict(NamedTuple):
    """What judging every row against one plane has shown."""

    kept: _Kept
    n_changed: int
    #: The sums of T² and of Q over the fitted rows that are no longer kept.
    lost: Floats


def set_aside_far_rows(job: Job, fit_once: FitOnce) -> Job:
    """The job with the weight 0 for the rows that lie far from rough fits of the others."""
    job = with_settled_weight_kind(job)
    source = job.source.stored()
    n_rows = count_weighted(source)
    if n_rows < _MIN_ROWS:
        raise InputError(
            option_value(robust=True), f" needs at least {_MIN_ROWS} rows, and there are {n_rows}. Leave it out."
        )
    rough_job = replace(job, source=source, options=_rough_options(job.options, n_rows), is_rough=True)
    is_kept = _near_rows(rough_job, n_rows, fit_once)
    far_by_run = [run.start + np.flatnonzero((weights > 0) & ~is_kept[run]) for run, weights in _runs(source)]
    far_rows = np.concatenate(far_by_run)
    if len(far_rows):
        source = _with_only(source, is_kept)
    findings = (*job.findings, _on_set_aside(job, far_rows, n_rows))
    return replace(job, source=source, set_aside=far_rows, findings=findings)


def _rough_options(options: Options, n_rows: int) -> Options:
    """The options of the fits by which rows are judged."""
    wanted = options.n_components if isinstance(options.n_components, int) else 0
    count = min(max(wanted + 2, _MIN_COUNT), _MAX_COUNT, max(1, n_rows // 8))
    return replace(
        options,
        n_components=count,
        up_to_count=True,
        steps=adjust.for_judging_rows(options.steps),
        solver="auto",
        tol=_ROUGH_TOL,
        max_passes=None,
        progress=False,
    )


def _near_rows(job: Job, n_rows: int, fit_once: FitOnce) -> ByRow:
    """A mask of the source's rows that are not far out. `n_rows` of the rows have any weight."""
    source = job.source.stored()
    steps = job.options.steps
    if steps.n_selected is not None or steps.previews:  # one fit of all the rows chooses the variables
        steps = fit_once(job).steps
        with_selection = adjust.with_selection_of(job.options.steps, steps)
        job = replace(job, options=replace(job.options, steps=with_selection))

    variables = np.arange(source.n_columns)[steps.keep_or_all]
    columns = variables[:: stride_for(len(variables), tuning.START_COLUMNS)]
    rows = _spaced_rows(source, stride_for(n_rows, tuning.START_ROWS))
    has_all_rows = len(rows) == n_rows
    kept = _kept_at_start(job, steps, rows, columns, has_all_rows)
    if kept is None:
        return collected((weights > 0 for _, weights in _runs(source)), room_for())
    if has_all_rows and len(columns) == len(variables):
        return kept.mask
    return _settled(job, kept, n_rows, fit_once).mask


def _kept_at_start(job: Job, steps: Pipeline, rows: Positions, columns: Positions, has_all_rows: bool) -> _Kept | None:
    """The rows that are near a robust fit of a sample of rows and columns, or None if the sample's rows are alike."""
    source = job.source.stored()
    recoding = steps.recoding
    if len(columns) < source.n_columns:
        recoding = adjust.selecting(recoding, columns)
    cell_steps = recoding.on_cells()
    given_divisors = job.options.steps.given_divisors
    divisors: Floats | None
    if steps.scale_rule in (None, "none"):
        divisors = np.ones(len(columns))
    elif given_divisors is not None:
        divisors = given_divisors[columns]
    else:
        divisors = None  # the start finds robust ones
    asked = job.options.steps
    if divisors is not None and isinstance(asked.weight_roots, np.ndarray):
        divisors = divisors / asked.weight_roots[columns]

    with _unweighted(job).open_reader() as reader:
        k = int(job.options.n_components or 1)
        is_near, plane = start(_dense_rows(reader.through(cell_steps), rows), k, divisors)
        if plane is None:
            return None
        kept = _Kept(_mask_of(source, rows[is_near]), int(is_near.sum()))
        if has_all_rows:
            return kept
        distances = _distances(reader.through(cell_steps), plane)
        return _judged(source, plane, distances, kept.mask).kept


def _settled(job: Job, kept: _Kept, n_rows: int, fit_once: FitOnce) -> _Kept:
    """Fits the kept rows and judges all rows by that fit, in turn, until little changes."""
    source = job.source.stored()
    for _ in range(_MAX_ROUGH_FITS):
        fitted = fit_once(replace(job, source=_with_only(source, kept.mask)))
        plane = _plane_of(fitted.result, kept.n_rows)
        k = len(plane.variances)
        if not k:
            break
        with _unweighted(job).open_reader() as reader:
            unfilled = reader.through(adjust.leaving_gaps(fitted.steps).on_cells())
            verdict = _judged(source, plane, _distances(unfilled, plane), kept.mask)
        kept = verdict.kept
        lost_shares = verdict.lost / plane.n_rows / [k, plane.total]
        if lost_shares.max() <= _SETTLED and verdict.n_changed <= _SETTLED * n_rows:
            break
    return kept


def _plane_of(result: Result, n_rows: int) -> Plane:
    """The plane of a fit of so many rows, without its null components."""
    k = np.count_nonzero(result.explained_variance)
    return Plane(
        mean=result.mean,
        factor=(result.training.variance > 0) / result.scale,
        components=result.components[:k],
        variances=result.explained_variance[:k],
        total=result.total_variance,
        n_rows=n_rows,
    )


@np.errstate(invalid="ignore", over="ignore")  # in rows that have no weight
def _judged(source: SliceableSource, plane: Plane, distances: ByRow, were_fitted: ByRow) -> _Verdict:
    """Judges every row by its T² and Q, against limits that come from the rows to which the plane was fitted."""
    fitted_t2 = Collector(room_for())
    fitted_q = Collector(room_for())
    for run, _ in _runs(source):
        was_fitted = were_fitted[run]
        t2, q = np.abs(plane.stretched(distances[run].T, was_fitted))  # −0.0 would be ranked last
        fitted_t2.add(t2[was_fitted])
        fitted_q.add(q[was_fitted])
    max_t2, max_q = plane.limits(fitted_t2.whole(), fitted_q.whole())

    mask = Collector(room_for())
    n_kept = n_changed = 0
    lost = np.zeros(2)
    for run, weights in _runs(source):
        run_distances = distances[run]
        was_fitted = were_fitted[run]
        t2, q = plane.stretched(run_distances.T, was_fitted)
        is_kept = (t2 <= max_t2) & (q <= max_q) & (weights > 0)
        mask.add(is_kept)
        n_kept += int(np.count_nonzero(is_kept))
        n_changed += int(np.count_nonzero(was_fitted != is_kept))
        lost += run_distances[was_fitted & ~is_kept].sum(axis=0)
    return _Verdict(kept=_Kept(mask.whole(), n_kept), n_changed=n_changed, lost=lost)


def _distances(reader: Reader, plane: Plane) -> ByRow:
    """Every row's T² and Q, as two columns. It takes one pass."""
    deviation = np.sqrt(plane.total / len(plane.mean)) / np.where(plane.factor > 0, plane.factor, np.inf)
    matrix = PreparedMatrix(reader=reader, mean=plane.mean, deviation=deviation, factor=plane.factor)
    shift = matrix.shift(single=False)

    def measure(block: Block) -> Floats:
        piece = matrix.piece(block, shift, single=False)
        scores = piece.forward(plane.components)
        squares = piece.squared_lengths()
        gappy_rows = np.flatnonzero(~np.isfinite(squares))
        if len(gappy_rows):
            reader.refuse_infinity(block)
            for lines, strip in block.take_rows(gappy_rows).strips():
                z = plane.completed((strip - plane.mean) * plane.factor)
                scores[gappy_rows[lines]] = z @ plane.components.T
                squares[gappy_rows[lines]] = np.vecdot(z, z)
        return plane.distances(scores, squares).T

    return reader.by_row(measure, (2,), BlockSize(tuning.VIEWED_CELLS, width=len(plane.components)))


def _dense_rows(reader: Reader, rows: Positions) -> Floats:
    """These rows as a dense array, with their gaps. Evenly spaced rows are loaded together."""
    source = reader.source.stored()
    stride = int(rows[1] - rows[0])
    if (np.diff(rows) == stride).all():
        cells_to_a_load = min(tuning.VIEWED_CELLS, reader.resources.memory / 64)
        n_loads = min(len(rows), 1 + int(len(rows) * source.cells / source.n_rows / cells_to_a_load))
    else:
        n_loads = len(rows)

    arrays = []
    for run in np.array_split(rows, n_loads):
        lines = slice(int(run[0]), int(run[-1]) + 1, stride if stride > 1 else None)
        for block in source.load(ROWS, lines).cellwise():
            raw = replace(block, stride=stride)
            reader.refuse_infinity(raw)
            arrays.append(reader.clean(raw).toarray())
    return np.vstack(arrays)


def _runs(source: SliceableSource) -> Iterator[tuple[slice, Floats]]:
    """The source's rows in runs that the budget has room for, each with its weights."""
    for run in runs_of(source.n_rows, run_length(_ROW_BYTES)):
        yield run, weights_or_ones(source.stored_weights, run)


def _unweighted(job: Job) -> Job:
    return replace(job, source=job.source.stored().with_weights(None))


def _with_only(source: SliceableSource, is_kept: ByRow) -> SliceableSource:
    """The source with the weight 0 for the rows that are not kept."""
    room = np.inf if source.is_remote else room_for()
    weights_by_run = (weights * is_kept[run] for run, weights in _runs(source))
    return source.with_weights(collected(weights_by_run, room))


def _spaced_rows(source: SliceableSource, stride: int) -> Positions:
    """One in every `stride` of the rows that have any weight."""
    by_run = []
    n_before = 0
    for run, weights in _runs(source):
        rows = np.flatnonzero(weights)
        by_run.append(run.start + rows[-n_before % stride :: stride])
        n_before += len(rows)
    return np.concatenate(by_run)


def _mask_of(source: SliceableSource, rows: Positions) -> ByRow:
    """A mask over all the source's rows, which marks these few."""

    def of_run(run: slice) -> Array:
        mask = np.zeros(run.stop - run.start, bool)
        mask[rows[(rows >= run.start) & (rows < run.stop)] - run.start] = True
        return mask

    return collected((of_run(run) for run, _ in _runs(source)), room_for())


def _on_set_aside(job: Job, far_rows: Positions, n_rows: int) -> Finding:
    if not len(far_rows):
        return note("robust", "The robust fit found no row far from the others, so it is the plain one.")
    names = named_rows(job.table, far_rows)
    message = f"The robust fit set aside {len(far_rows):,} of {counted(n_rows, 'row')}: {names}."
    if len(far_rows) > _MANY * n_rows:
        message += " So many may be a second group or a skewed tail, rather than errors. Look at their scores."
    return note("robust", message)
