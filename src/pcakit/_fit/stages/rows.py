"""The rows that a fit sees: without totals and the rows held out, and through the filters of genotypes."""

from dataclasses import replace
from typing import Any

import numpy as np

from pcakit._base import InputError, option
from pcakit._diagnosis.stops import is_screened
from pcakit._formats.row_filters import with_rows
from pcakit._job import Task
from pcakit._job.options import Options
from pcakit._options.clashes import COVARIATE_VALUES, DASK, refuse_clashes
from pcakit._sources import ColumnFinder, Table
from pcakit._sources.base import check_one_for_each_row
from pcakit._wrappers.subset import SubsetTable


def choose_rows(task: Task) -> Task:
    """The task with the table's training rows alone, and with the weights of those."""
    whole = task.table
    if whole.origin.comes_from_fit:
        return task
    if whole.origin.field.filters_rows:
        task = _filtered_genotypes(task)
        n_whole = whole.n_rows
    else:
        task, n_whole = _without_totals_and_held_out(task)

    rows, options = task.table.origin.training_rows, task.options
    if rows is None or len(rows) == n_whole:
        return task
    if isinstance(options.weights, np.ndarray):
        check_one_for_each_row(options.weights, n_whole)
        options = replace(options, weights=options.weights[rows])
    refuse_clashes({**options.given, COVARIATE_VALUES: options.steps.has_values_beside(whole)})
    return task._replace(options=options)


def _without_totals_and_held_out(task: Task) -> tuple[Task, int]:
    """The task without its totals and held-out rows, and how many rows the table had with them."""
    table, options = task.table, task.options
    drops_totals = (
        is_screened(table, options)
        and table.origin.request is None  # a table that was scanned is without them already
        and table.origin.holder != DASK
        and not options.steps.has_values_beside(table)  # which have an entry for every row
    )
    if not (drops_totals or options.hold_out):
        return task, table.n_rows
    row_lists = {"hold_out": options.hold_out} if options.hold_out else {}
    chosen = with_rows(table, row_lists, drops_totals)
    if not isinstance(chosen, SubsetTable):
        return task._replace(table=chosen), table.n_rows
    chosen.amend_origin(training_rows=chosen.rows)
    return task._replace(table=chosen), chosen.n_whole


def _filtered_genotypes(task: Task) -> Task:
    """The task with the samples and the variants that pass the user's filters, and those of any preset."""
    from pcakit._formats.genotypes import for_fit  # which imports Polars

    table, options = task.table, task.options
    defaults = for_fit.preset_filters(table, options["preset"])
    if options["as_is"] or options.columns is not None:
        defaults = {"autosomes": 0} | defaults
    extra: dict[str, Any] = {"exclude_regions": task.regions}
    if options.hold_out:
        extra["hold_out"] = options.hold_out
    filtered = for_fit.for_training(table, defaults, extra)
    return task._replace(table=filtered, options=_with_columns_of(filtered, table, options))


def _with_columns_of(filtered: Table, table: Table, options: Options) -> Options:
    """The options with `columns` and `exclude`, which refer to the user's table, as positions in the filtered one."""
    if filtered.n_columns == table.n_columns or (options.columns is None and options.exclude is None):
        return options
    finder = ColumnFinder(table)
    positions = ColumnFinder(filtered).positions

    def in_filtered(keys: list[Any] | None, name: str) -> list[Any] | None:
        if keys is None:
            return None
        variants = map(table.name, finder.positions_of(keys, name))
        return [positions[variant] for variant in variants if variant in positions]

    columns = in_filtered(options.columns, "columns")
    if columns == []:
        raise InputError(
            "The filters leave none of the variants that ",
            option("columns"),
            " names. Loosen them, or use ",
            option("extract"),
            ".",
        )
    exclude = in_filtered(options.exclude, "exclude")
    return replace(options, columns=columns, exclude=exclude if exclude else None)
