"""From a solution to a result, with what that needs to find, prepare and judge new rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from pcakit._base.copying import copy_with
from pcakit._diagnosis.far_rows import JUDGED_COMPONENTS
from pcakit._diagnosis.fit_findings import on_fit
from pcakit._fit.stages.answer import answer_of
from pcakit._fit.stages.empty_columns import with_empty_columns
from pcakit._fit.stages.late import LateWork, can_wait
from pcakit._fit.stages.sample import Draw, choose_draw
from pcakit._fit.stages.signs import with_signs_like
from pcakit._fit.stages.solve import Solved
from pcakit._job import Outcome
from pcakit._job.job import Job
from pcakit._model import Layout, Result, Spectrum, Training
from pcakit._model.compact import CompactResult
from pcakit._model.result import NO_MATRIX
from pcakit._model.sampling.patterns import spectrum_with
from pcakit._model.sampling.sample import Sample
from pcakit._model.set_aside import HashedTable, marks_of
from pcakit._prepare import Pipeline, adjust
from pcakit._sources import NO_COLUMNS, Part
from pcakit._wrappers.subset import SubsetTable


def settle_components(solved: Solved) -> Outcome:
    """The components that were asked for, with all else that the fit has found."""
    planned, prepared = solved.planned, solved.planned.prepared
    answer = answer_of(
        solution=solved.solution,
        goal=planned.goal,
        wanted=planned.wanted,
        steps=prepared.steps,
        training=prepared.training,
        data_roundoff=prepared.job.roundoff,
        n_passes=prepared.matrix.resources.n_passes,
        workers=prepared.matrix.resources.workers,
    )
    job = prepared.job
    if "signs_like" in job.options.given:
        answer = with_signs_like(answer, job.options["signs_like"], job.columns[prepared.moments.columns])
    outcome = Outcome(
        job=job,
        steps=prepared.steps,
        moments=prepared.moments,
        training=prepared.training,
        total_variance=prepared.total_variance,
        answer=answer,
        matrix=prepared.matrix,
        single=planned.single,
        unit_matrix=solved.unit_matrix,
        blank_rows=prepared.blank_rows,
        around_gaps=solved.around_gaps,
    )
    return with_empty_columns(outcome)


def finish(outcome: Outcome) -> Result:
    """The result, with its sample of rows for the outlier limits, and with its findings."""
    result = _bare_result(outcome)
    if outcome.job.is_rough:
        return result
    outcome = outcome.narrow or outcome  # whose rows and moments were measured
    draw = choose_draw(outcome, result)
    waits = can_wait(outcome, draw)
    findings, notes = on_fit(outcome, waits)
    if waits:
        late = LateWork(outcome, draw, notes)
        spectrum = result.spectrum if draw is None else _spectrum(outcome, result, draw, late.sample)
        return copy_with(result, findings=findings, spectrum=spectrum, late_notes=late.notes)

    if draw is not None and draw.kept is not None:
        findings += notes(outcome, draw.kept.leading(JUDGED_COMPONENTS))
        return copy_with(result, findings=findings, spectrum=_spectrum(outcome, result, draw, draw.kept.sample))

    sample = None if draw is None else draw.sample()
    findings += notes(outcome, sample)
    if draw is None or sample is None or not len(sample.q):
        return copy_with(result, findings=findings)
    return copy_with(result, findings=findings, spectrum=_spectrum(outcome, result, draw, lambda: sample))


def _spectrum(outcome: Outcome, result: Result, draw: Draw, sample: Callable[[], Sample]) -> Spectrum:
    return spectrum_with(result, sample, sets_limits=draw.sets_limits, seeks_faults=_seeks_faults(outcome))


def _seeks_faults(outcome: Outcome) -> bool:
    """Whether a small group of rows that lies apart is a fault. It may be a population, or a rare category."""
    has_real_groups = outcome.steps.codes_categories or outcome.job.table.origin.field.holds_genotypes
    return not (outcome.training.robust or has_real_groups)


def _bare_result(outcome: Outcome) -> Result:
    """The result without its sample of rows and its findings."""
    job, answer = outcome.job, outcome.answer
    total = outcome.total_variance
    layout, steps = _layout_and_steps(job, outcome.steps.as_saved())
    training = outcome.training
    if (pixels := job.whole_pixels) is not None:
        training = replace(training, n_rows=training.n_rows + pixels.n_left_out, n_gaps=pixels.n_gaps)
    if len(job.set_aside):
        training = _with_marks(training, job, layout)
    spectrum = Spectrum(
        tail_values=answer.tail.values * total,
        tail_variance=answer.tail.variance * total,
        count_given=job.options.count_given,
        covariance=NO_MATRIX if outcome.unit_matrix is None else outcome.unit_matrix * total,
    )
    make: Callable[..., Result] = Result
    if outcome.narrow is not None:
        make = partial(CompactResult.of, outcome.narrow.job.in_use)
    return make(
        components=answer.components,
        explained_variance=answer.shares * total,
        total_variance=total,
        n_samples=outcome.moments.survey.n_counted,
        findings=(),
        accuracy=answer.accuracy,
        steps=steps,
        training=training,
        layout=layout,
        spectrum=spectrum,
    )


def _layout_and_steps(job: Job, steps: Pipeline) -> tuple[Layout, Pipeline]:
    """Where the columns of new rows are found, and the steps as they act on just those columns."""
    table, columns, weights = job.table, job.columns, job.options.weights
    offered = np.append(columns, job.unobserved) if len(job.unobserved) else columns
    shape = table.origin.shape
    labels = table.labels_beside(offered if shape is None else np.arange(shape.n_cells))
    if steps.keep is not None and not steps.reads_whole_rows:  # new rows need only the kept columns
        columns = columns[steps.keep]
        steps = adjust.for_selected_columns(steps)
    traits = table.traits(columns)
    if table.id_column is not None:
        traits["id_column"] = table.name(table.id_column)
    names = None
    if table.names is not None and shape is None:  # a shape names its cells itself
        names = tuple(map(table.names.__getitem__, columns.tolist()))
    reading = {} if table.origin.request is None else table.origin.request.remembered()
    if table.origin.totals:
        reading["totals"] = True
    layout = Layout(
        width=table.n_columns,
        positions=columns,
        names=names,
        labels=labels,
        keep=steps.keep,
        weights=weights if isinstance(weights, str) else None,
        reading=reading,
        traits=traits,
        coding=steps.coding,
        shape=None if shape is None else shape.without_rows(),
    )
    return layout, steps


def _with_marks(training: Training, job: Job, layout: Layout) -> Training:
    """The training record, with marks by which the rows that a robust fit set aside are found again.

    They are to be found among the rows that were fitted, and also in the whole table if any were held out.
    """
    table, memory = job.table, job.options.memory
    columns = None
    if len(layout.positions) < len(job.columns):
        columns = np.flatnonzero(np.isin(job.columns, layout.positions))

    def fitted_parts() -> list[Part]:
        return [Part(source=job.source.stored(), first_row=0, row_names=None, labels=[])]

    tables = [HashedTable(fitted_parts, memory, columns)]
    if isinstance(table, SubsetTable) and table.origin.training_rows is not None:
        tables.append(HashedTable(lambda: table.inner.parts(layout.positions, NO_COLUMNS, memory), memory))
        training = replace(training, held_out=np.delete(np.arange(table.n_whole), table.rows))
    return replace(training, marks=marks_of(tables, job.set_aside))
