"""The first stage: the table is read as the options of `fit` need it, and those are checked against it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from pcakit._base import InputError, option_value
from pcakit._base.copying import copy_with
from pcakit._fit.stages.variables import choose_variables, find_labels
from pcakit._formats.gap_codes import CANNOT_MARK_ZEROS
from pcakit._job import Task
from pcakit._job.options import PLAIN_TYPES, Options
from pcakit._options import clashes
from pcakit._options.clashes import refuse_clashes
from pcakit._screening.proteins import protein_columns
from pcakit._sources import NO_COLUMNS, ArrayTable, ColumnFinder, Table
from pcakit._wrappers.recoded import can_be_recoded

if TYPE_CHECKING:
    from pcakit._formats.request import Request


def start_task(table: Table, options: Options, regions: Sequence[str]) -> Task:
    """The task for this table. Its options then hold all that is in use, by which advice is filtered."""
    table, options = as_read(table, options)
    situation = _situation(table, options)
    if set(map(type, situation.values())) <= PLAIN_TYPES:
        _refuse_plain_clashes(*situation.items())
    else:
        refuse_clashes(situation)
    return Task(table, copy_with(options, given=situation), regions)


@lru_cache(64)
def _refuse_plain_clashes(*situation: tuple[Any, Any]) -> None:
    """`refuse_clashes`, which need not look again at a situation that it has passed."""
    refuse_clashes(dict(situation))


def _situation(table: Table, options: Options) -> dict[Any, Any]:
    """The options of `fit`, those of `scan` that opened the table, and the facts of what holds the data."""
    origin, request = table.origin, table.origin.request
    situation: dict[Any, Any] = {**options.given, clashes.GENOTYPES: False, clashes.OTHER_DATA: False}
    situation[origin.field.fact] = True
    if request is None:
        if not origin.files or origin.holder == clashes.DASK:
            situation[origin.holder] = True
        return situation
    if request.files is None:
        situation[clashes.FRAME] = True
    return {**request.options, **situation}


def as_read(table: Table, options: Options) -> tuple[Table, Options]:
    """The table and the options to fit. A scanned table is opened again where an option of `fit` bears on its rows."""
    if table.origin.shape is not None or "dim" in options.given or options.weights is not None:
        from pcakit._fit.stages.shapes import with_rows_settled

        table, options = with_rows_settled(table, options)
    request = table.origin.request
    if request is None or not table.origin.field.is_free_form or table.origin.comes_from_fit:
        return table, options
    if options["as_is"] and not request.as_is:
        request = replace(request, as_is=True)
    if options.hold_out and not request.spared and any(finding.code == "totals" for finding in table.notes):
        request = replace(request, spared=options.hold_out)
    if request.is_turned_by_content and options.columns is not None and not _has_columns(table, options.columns):
        request = request.having(transpose=False)  # the user has named the file's columns, and not its rows
    elif table.origin.is_transposed and options.exclude:
        request, options = _without_file_columns(request, table, options)
    if request is not table.origin.request:
        table = request.open()
    return table, options


def _has_columns(table: Table, columns: Any) -> bool:
    try:
        ColumnFinder(table).positions_of(columns, "columns")
    except InputError:
        return False
    return True


def _without_file_columns(request: "Request", table: Table, options: Options) -> tuple["Request", Options]:
    """The request and the options, with any of the file's columns that `exclude` names removed as rows.

    In a transposed table the file's columns are rows, or else are left out already.
    """
    variables = ColumnFinder(table).positions
    exclude: list[Any] = list(options.exclude or ())
    unknown = [key for key in exclude if isinstance(key, str) and key not in variables]
    if not unknown:
        return request, options

    row_names = _row_names(table)
    already_removed = request.options.get("remove", ())
    file_columns = {*row_names, *request.annotation, *already_removed}
    to_remove = [key for key in unknown if key in row_names]
    if to_remove:
        request = request.having(remove=(*already_removed, *to_remove))
    still_excluded = [key for key in exclude if key not in file_columns or key in variables]
    return request, replace(options, exclude=still_excluded)


def _row_names(table: Table) -> set[str]:
    names: set[str] = set()
    for part in table.parts(NO_COLUMNS):
        if part.row_names is not None:
            names.update(map(str, part.row_names))
    return names


def mark_zeros_as_gaps(task: Task) -> Task:
    """With preset="proteomics", the variables' zeros are gaps. MaxQuant's or DIA-NN's frame is read as its file is."""
    table, options, request = task.table, task.options, task.table.origin.request
    if options["preset"] != "proteomics" or table.origin.comes_from_fit:
        return task
    if request is not None and request.has_gaps_for_zeros:
        return task

    is_frame = table.origin.holder == clashes.FRAME
    is_in_reach = request is not None or is_frame or isinstance(table, ArrayTable)
    if not (is_in_reach and can_be_recoded(table)):
        raise InputError(option_value(preset="proteomics"), CANNOT_MARK_ZEROS)
    if request is None:
        from pcakit._formats.request import Request  # late, since it imports all the ways of scanning

        request = Request(files=None, frame=table, options={}, as_is=options["as_is"], seeks_totals=False)

    may_turn = is_frame and not options["as_is"] and "transpose" not in request.options
    if may_turn and protein_columns(table):
        return task._replace(table=request.having(transpose=True).open())
    variables = choose_variables(find_labels(task)).columns
    assert variables is not None
    names = [table.name(column) for column in variables.tolist()]
    return task._replace(table=replace(request, zeros_are_gaps_in=names).open())
