"""What a model records of its fit, so that it can find, prepare and judge new rows."""

from dataclasses import replace

import numpy as np

from pcakit._base import InputError
from pcakit._findings import usable
from pcakit._fit import notes
from pcakit._fit.calibration import sampled_rows
from pcakit._fit.job import Job
from pcakit._fit.members import members_of
from pcakit._fit.solved import Solved
from pcakit._fit.weighting import are_relative, weight_squares
from pcakit._model import Layout, Result, Spectrum, Training
from pcakit._model.patterns import spectrum_with
from pcakit._model.result import NO_MATRIX
from pcakit._model.set_aside import Hashed, marks_of
from pcakit._prepare import Moments, Pipeline, adjust
from pcakit._sources import NO_COLUMNS, Part
from pcakit._wrappers.subset import SubsetTable


def training_of(job: Job, steps: Pipeline, moments: Moments) -> tuple[Training, float]:
    """And the total variance."""
    found, options, deviation, scale = moments.found, job.options, moments.deviation, steps.divisors
    variance = (deviation / scale) ** 2
    if not steps.is_centred:
        variance += found.weight / moments.divisor * (moments.spread.mean / scale) ** 2
    if not (total := float(variance.sum())) < np.inf:
        raise InputError("The total variance overflows float64. Divide the data by a power of ten.")
    sums = found.weight, weight_squares(found, options), found.n_rows, int(found.spread.gaps.sum())
    whole = job.table.origin.training_rows
    robust = bool(options.robust), job.set_aside if whole is None else whole[job.set_aside]
    asked = options.weights is not None, options.memory
    training = Training(
        deviation,
        variance,
        job.is_float32,
        moments.ddof,
        *sums,
        *asked,
        *robust,
        is_relative=are_relative(found, options),
        gaps_by_variable=np.asarray(moments.spread.gaps if moments.spread.gaps.any() else (), float),
        n_empty=found.n_empty_rows,
    )
    return training, total


def _layout_of(job: Job, steps: Pipeline) -> tuple[Layout, Pipeline]:
    offered = np.append(job.columns, job.unobserved) if len(job.unobserved) else job.columns
    table, columns, labels = job.table, job.columns, job.table.labels_beside(offered)
    if steps.keep is not None and not steps.reads_whole_rows:  # new rows need only the kept columns
        columns, steps = columns[steps.keep], adjust.for_selected_columns(steps)
    traits = table.traits(columns)
    if table.id_column is not None:
        traits["id_column"] = table.name(table.id_column)
    names = None if table.names is None else tuple(map(table.names.__getitem__, columns.tolist()))
    weights = job.options.weights if isinstance(job.options.weights, str) else None
    reading = {} if table.origin.request is None else table.origin.request.remembered()
    if table.origin.totals:
        reading["totals"] = True
    return Layout(table.n_columns, columns, names, labels, steps.keep, weights, reading, traits, steps.coding), steps


def _with_marks(training: Training, job: Job, layout: Layout) -> Training:
    """The rows set aside are to be found among those that were fitted, and also with any that were held out."""
    memory, table = job.options.memory, job.table
    is_narrowed = len(layout.positions) < len(job.columns)
    columns = np.flatnonzero(np.isin(job.columns, layout.positions)) if is_narrowed else None
    tables = [Hashed(lambda: [Part(job.source.stored(), 0, None, [])], memory, columns)]
    if isinstance(table, SubsetTable) and table.origin.training_rows is not None:
        tables.append(Hashed(lambda: table.inner.parts(layout.positions, NO_COLUMNS, memory), memory))
        training = replace(training, held_out=np.delete(np.arange(table.n_whole), table.rows))
    return replace(training, marks=marks_of(tables, job.set_aside))


def as_model(fit: Solved) -> Result:
    job, result, total, n_rows = fit.job, fit.result, fit.total, fit.moments.found.n_counted
    tail = result.tail.values * total, result.tail.variance * total
    covariance = NO_MATRIX if fit.unit_matrix is None else fit.unit_matrix * total
    spectrum = Spectrum(*tail, job.options.count_given, covariance)
    layout, steps = _layout_of(job, fit.steps.as_saved())
    contents = result.components, result.shares * total, total, n_rows, (), result.accuracy
    training = _with_marks(fit.training, job, layout) if len(job.set_aside) else fit.training
    model = Result(*contents, steps, training, layout, spectrum)
    sample = sampled_rows(fit, model)
    said = () if job.is_rough else notes.on_fit(fit, sample)
    if sample is not None:
        # Among genotypes and categories, a small group that lies apart is a population or a rare level.
        seeks_faults = not (training.robust or steps.codes_categories or job.table.origin.field.holds_calls)
        spectrum = spectrum_with(model, sample, seeks_faults)
    if said or sample:
        model = replace(model, findings=said, spectrum=spectrum)
    if job.table.origin.field.holds_calls and job.table.origin.absent is None:
        from pcakit._fit.ownership import on_regions, on_samples

        more = [*on_regions(model, job), *on_samples(job, result, fit.matrix, fit.single)]
        if not job.is_rough:
            model = replace(model, members=members_of(fit, model))
        model = replace(model, findings=(*said, *(usable(finding, job.options.given) for finding in more)))
    return model
