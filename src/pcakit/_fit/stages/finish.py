"""From a solution to a result, with what that needs to find, prepare and judge new rows."""

from dataclasses import replace

import numpy as np

from pcakit._diagnosis.fit_findings import on_fit
from pcakit._fit.stages.answer import answer_of
from pcakit._fit.stages.sample import sampled_rows
from pcakit._fit.stages.solve import Solved
from pcakit._job import Outcome
from pcakit._job.job import Job
from pcakit._model import Layout, Result, Spectrum, Training
from pcakit._model.patterns import spectrum_with
from pcakit._model.result import NO_MATRIX
from pcakit._model.set_aside import Hashed, marks_of
from pcakit._prepare import Pipeline, adjust
from pcakit._sources import NO_COLUMNS, Part
from pcakit._wrappers.subset import SubsetTable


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


def conclude(solved: Solved) -> Outcome:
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
    )
    return Outcome(
        job=prepared.job,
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


def finish(outcome: Outcome) -> Result:
    """The result, with its sample of rows for the outlier limits, and with its findings."""
    result = _bare_result(outcome)
    if outcome.job.is_rough:
        return result
    sample = sampled_rows(outcome, result)
    findings = on_fit(outcome, sample)
    if sample is not None:
        return replace(result, findings=findings, spectrum=spectrum_with(result, sample, _seeks_faults(outcome)))
    return replace(result, findings=findings) if findings else result


def _seeks_faults(outcome: Outcome) -> bool:
    """Whether a small group of rows that lies apart is a fault. It may be a population, or a rare category."""
    has_real_groups = outcome.steps.codes_categories or outcome.job.table.origin.field.holds_calls
    return not (outcome.training.robust or has_real_groups)


def _bare_result(outcome: Outcome) -> Result:
    job, answer, total = outcome.job, outcome.answer, outcome.total_variance
    layout, steps = _layout_of(job, outcome.steps.as_saved())
    training = outcome.training
    if len(job.set_aside):
        training = _with_marks(training, job, layout)
    spectrum = Spectrum(
        tail_values=answer.tail.values * total,
        tail_variance=answer.tail.variance * total,
        count_given=job.options.count_given,
        covariance=NO_MATRIX if outcome.unit_matrix is None else outcome.unit_matrix * total,
    )
    return Result(
        components=answer.components,
        explained_variance=answer.shares * total,
        total_variance=total,
        n_samples=outcome.moments.found.n_counted,
        findings=(),
        accuracy=answer.accuracy,
        steps=steps,
        training=training,
        layout=layout,
        spectrum=spectrum,
    )
