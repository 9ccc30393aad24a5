"""Which columns a fit analyses."""

from dataclasses import replace

from pcakit import _sources
from pcakit._diagnosis.labels import found_labels
from pcakit._job import Task
from pcakit._prepare import adjust
from pcakit._prepare.roles import AddsColumns
from pcakit._sources import ColumnFinder


def find_labels(task: Task) -> Task:
    """The task with the columns that are no variables: weights, covariates, and numbers that are only labels."""
    table, options = task.table, task.options
    side_columns = options.steps.side_columns(table)
    weights = options.weights
    if isinstance(weights, str):
        weights = ColumnFinder(table).position_of(weights, "weights")
        table.check_weights_column(weights)
        side_columns.append(weights)
    labels, findings = found_labels(table, options, side_columns)
    if weights is None and not (side_columns or labels or findings):
        return task
    return task._replace(weights=weights, side_columns=side_columns + labels, labels=labels, findings=tuple(findings))


def code_categories(task: Task) -> Task:
    """With `categorical`, the table gains a column for each category. That also settles the variables."""
    options = task.options
    if not options.steps.codes_categories:
        return task
    (step,) = options.steps.in_role(AddsColumns)
    coded = step.coded(task.table, options.columns, options.exclude, task.side_columns, options.steps.missing)
    options = replace(options, steps=options.steps.having(coded.step))
    return task._replace(table=coded.table, options=options, columns=coded.variables)


def choose_variables(task: Task) -> Task:
    """The task with its variables: the columns that were named, or else all the numeric ones that are no labels."""
    if task.columns is not None:
        return task
    options = task.options
    columns = _sources.choose_variables(task.table, options.columns, options.exclude, task.side_columns)
    if task.labels:
        options = replace(options, steps=adjust.without_labels(options.steps, columns, task.labels))
    return task._replace(options=options, columns=columns)
