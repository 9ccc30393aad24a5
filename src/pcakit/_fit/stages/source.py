"""From a task to a job: the variables' numbers are opened, and the steps take what they need of the table."""

from dataclasses import replace

from pcakit._base import Positions, option
from pcakit._base.errors import StrayCellError
from pcakit._fit.stages.late import snapshot_if_small
from pcakit._job import Job, Task
from pcakit._job.goal import check_enough_rows
from pcakit._sources import Source, Table


def open_source(task: Task) -> Job:
    """The job for a task whose rows and variables have been chosen."""
    options, columns = task.options, task.columns
    assert columns is not None, "the variables are chosen first"
    table = snapshot_if_small(task.table, options)
    source = _source(task, table, columns)
    check_enough_rows(source.n_rows)
    steps = options.steps.for_fit(table, columns, source, options.memory)
    if steps is not options.steps:
        options = replace(options, steps=steps)
    return Job(
        table=table,
        columns=columns,
        source=source,
        options=options,
        dtype=source.dtype,
        weights=task.weights,
        findings=task.findings,
        labels=tuple(map(table.name, task.labels)),
    )


def _source(task: Task, table: Table, columns: Positions) -> Source:
    options, steps = task.options, task.options.steps
    try:
        source = table.source(columns, task.weights, options.memory)
    except StrayCellError as error:
        if steps.codes_categories:
            remedy = " If its values are categories, name it with the others in " + option("categorical") + "."
            error.args = (error.args[0] + remedy,)
        raise
    # Labels are matched by position, and the memory of those two solvers depends on the number of rows.
    needs_row_count = steps.reads_labels or (source.is_remote and options.solver in ("gram", "svd"))
    return source.stored() if needs_row_count or steps.previews else source
