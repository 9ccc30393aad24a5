"""Stops for a file or a frame that is no plain table of observations: turned, in words, square or long."""

from collections.abc import Sequence
from typing import Any

from pcakit._base import Message, Positions, counted, listed, option
from pcakit._base.memory import current_budget
from pcakit._base.message import Spelt
from pcakit._findings import Finding, advise, advise_either, note, stop
from pcakit._job.options import Options
from pcakit._options.clashes import DASK, FRAME
from pcakit._screening.answers import Answers, answers_in, is_mostly_answers
from pcakit._screening.glimpse import Glimpse
from pcakit._screening.orientation import reason_to_turn
from pcakit._screening.shapes import DISTANCES, long_table, square_matrix
from pcakit._sources import Table
from pcakit._wrappers.indicators import uncoded
from pcakit._wrappers.subset import has_row_names

#: The most names, and the most characters in the names of columns, that one piece of advice spells out.
_MAX_NAMES = 20
_MAX_CHARACTERS = 80
#: Up to so many rows, a table of one variable is read whole, to see whether it is long.
_MAX_LONG_ROWS = 500_000
#: Bytes that a cell may take in a glimpse of a whole table.
_CELL_BYTES = 400


def is_screened(table: Table, options: Options) -> bool:
    """Whether pcakit acts on what it sees. A bare array, and whatever `PCA` is given, only get warnings."""
    return table.labelled and table.origin.field.is_free_form and not (options["as_is"] or options.only_warns)


def as_it_stands(lead: str, table: Table, labels: Sequence[str]) -> Message:
    """Advice that ends a stop, and keeps what was decided of these labels, of totals and of the orientation."""
    decided: dict[str, Any] = {}
    if 0 < len(labels) <= _MAX_NAMES:
        decided["exclude"] = list(labels)
    request, totals = table.origin.request, table.origin.totals
    if request is not None and request.is_turned_by_content:
        decided["transpose"] = True
    if totals and len(totals.names) <= _MAX_NAMES and has_row_names(uncoded(table)):
        decided["remove"] = totals.names
    return advise(lead, as_is=True, **decided)


def stop_for_orientation(table: Table, options: Options) -> None:
    """Stops at a frame whose columns seem to be the observations. A file has been turned already."""
    origin = table.origin
    if origin.files or origin.holder != FRAME or origin.is_transposed:
        return
    if "transpose" in options.given or "pivot" in options.given:
        return
    reason = reason_to_turn(table)
    if reason:
        message = f"The frame looks like {reason.kind}, whose columns are the observations."
        remedy = advise_either("Say whether they are, with", {"transpose": True}, {"transpose": False})
        raise stop("genes-in-rows", message, remedy, advise("Or to analyse its rows, use", as_is=True))


def stop_for_named_answers(glimpse: Glimpse, text_columns: list[int]) -> None:
    """Stops if these columns, which the user has named as variables, all hold answers in words."""
    if not text_columns:
        return
    answers = answers_in(glimpse, text_columns)
    if answers is None or len(answers.columns) < len(text_columns):
        return
    names = listed(list(map(glimpse.table.name, answers.columns)))
    raise stop(
        "answers", f"These columns hold words, and not numbers: {names}.", _as_ratings(answers), _as_categories()
    )


def stop_for_answers(
    glimpse: Glimpse, text_columns: list[int], variables: Positions, labels: list[str]
) -> list[Finding]:
    """Stops at a table that is mostly answers in words. Many such columns that stop nothing get a note."""
    table = glimpse.table
    few = max(2, len(variables))
    if len(text_columns) <= few:
        return []
    answers = answers_in(glimpse, text_columns)
    if answers is None:
        return []
    names = listed(list(map(table.name, answers.columns)))
    if not is_mostly_answers(answers, len(variables)):
        if len(answers.columns) <= few or table.origin.joins_sheet:
            return []
        return [note("labels", f"Not numeric, so kept as labels: {names}.", _as_categories())]
    message = f"The table is mostly answers in words: {names}, beside {counted(len(variables), 'column')} of numbers."
    raise stop("answers", message, _as_ratings(answers), _as_categories(), _numbers_alone(table, variables, labels))


def _as_categories() -> Message:
    return advise("To analyse words as categories without an order, use", categorical=True)


def _as_ratings(answers: Answers) -> str:
    """Advice to code the answers as numbers, or nothing if too few of the columns share a scale."""
    if len(answers.items) < min(3, len(answers.columns)) or len(answers.scale) < 2:
        return ""
    gaps: dict[str, Any] = {"na": answers.no_answers} if answers.no_answers else {}
    if answers.is_ordered or len(answers.scale) == 2:
        return advise("To code them 1, 2, … in this order, use", ratings=answers.scale, **gaps)
    return Message(
        " If they have an order, give it with ",
        option("ratings"),
        f", from lowest to highest: {listed(answers.scale, 12)}.",
    )


def _numbers_alone(table: Table, variables: Positions, labels: list[str]) -> str:
    """Advice to analyse just these variables, by name if that is short. It is nothing if there are none."""
    names = list(map(table.name, variables.tolist()))
    if not names:
        return ""
    if 0 < len("".join(names)) <= _MAX_CHARACTERS:
        return advise("For the numbers alone, use", columns=names)
    return as_it_stands("For the numbers alone, use", table, labels)


def on_square(matrix_kind: str) -> Message:
    """Says that the table looks like a matrix of distances, covariances or correlations, and what to do."""
    if matrix_kind == DISTANCES:
        return Message(
            "The table is square and symmetric, like a matrix of distances. PCA needs the measurements that they "
            "came from."
        )
    message = f"The table is square and symmetric, like a {matrix_kind} matrix."
    return message + advise("For the PCA that it stands for, use", matrix=matrix_kind)


def stop_for_square(glimpse: Glimpse, variables: Positions, labels: list[str]) -> None:
    """Stops at a table whose variables make a symmetric matrix."""
    matrix_kind = square_matrix(glimpse, variables)
    if not matrix_kind:
        return
    caveat = "" if matrix_kind == DISTANCES else " --matrix takes no flag that needs rows, such as --scores."
    as_rows = as_it_stands("To analyse its rows as observations, use", glimpse.table, labels)
    raise stop("square", on_square(matrix_kind), Spelt(in_python="", on_command=caveat), as_rows)


def stop_for_long(glimpse: Glimpse, variables: Positions, keys: list[int], labels: list[str]) -> None:
    """Stops at a table that has one value on each row, which some of the `keys` identify."""
    table = glimpse.table
    may_be_long = len(variables) == 1 and len(keys) >= 2
    if may_be_long and not glimpse.is_whole and table.origin.holder != DASK:
        # In its first rows a long table may have only one value of the key by which it is sorted.
        is_affordable = _CELL_BYTES * table.n_rows * table.n_columns <= current_budget()
        if is_affordable and table.n_rows <= _MAX_LONG_ROWS:
            glimpse = Glimpse(table, whole=True)
    roles = long_table(glimpse, variables, keys)
    if roles is None:
        return

    name = glimpse.table.name
    message = f"The table is long: it has one value, {name(roles.value)!r}, on each row."
    if roles.variable is None:
        remedy = Message(
            " To make it wide, name its columns of rows, of variables and of values with ", option("pivot"), "."
        )
    else:
        pivot = tuple(map(name, (*roles.rows, roles.variable, roles.value)))
        remedy = advise(f"For a variable for each {name(roles.variable)!r}, use", pivot=pivot)
    raise stop("long", message, remedy, as_it_stands("To analyse it as it is, use", glimpse.table, labels))
