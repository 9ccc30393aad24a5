"""The variables of a file or a frame: without columns that are labels, and with a stop where the table is misread."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pcakit._base import Message, Positions, counted, listed, option, some
from pcakit._base.memory import current_budget
from pcakit._base.message import Spelt
from pcakit._findings import Finding, advise, advise_either, decision, note, stop
from pcakit._job.options import Options
from pcakit._options.clashes import DASK, FRAME
from pcakit._screening.answers import Answers, answers_in, is_mostly_answers
from pcakit._screening.glimpse import Glimpse
from pcakit._screening.label_columns import label_columns
from pcakit._screening.orientation import reason_to_turn
from pcakit._screening.shapes import DISTANCES, long_table, square_matrix
from pcakit._sources import NO_COLUMNS, ColumnFinder, Table
from pcakit._wrappers.indicators import uncoded
from pcakit._wrappers.subset import has_row_names

_NOT_RATED = "no rating"
#: The most names that one piece of advice spells out.
_MOST_KEPT = 20
#: Up to so many rows, a table of one variable is read whole, to see whether it is long.
_MOST_LONG_ROWS = 500_000


def is_screened(table: Table, options: Options) -> bool:
    """Whether pcakit acts on what it sees. A bare array, and whatever `PCA` is given, only get warnings."""
    return table.labelled and table.origin.field.is_free_form and not (options["as_is"] or options.only_warns)


def as_it_stands(lead: str, table: Table, labels: Sequence[str]) -> Message:
    """Advice that ends a stop, and keeps what was decided of these labels, of totals and of the orientation."""
    kept: dict[str, Any] = {"exclude": list(labels)} if 0 < len(labels) <= _MOST_KEPT else {}
    if table.origin.request is not None and table.origin.request.is_turned_by_content:
        kept["transpose"] = True
    if (totals := table.origin.totals) and len(totals.names) <= _MOST_KEPT and has_row_names(uncoded(table)):
        kept["remove"] = totals.names
    return advise(lead, as_is=True, **kept)


def found_labels(table: Table, options: Options, side_columns: Sequence[int]) -> tuple[list[int], list[Finding]]:
    """The numeric columns that are to be labels, and what to say of them."""
    if not is_screened(table, options):
        return [], []
    glimpse, finder = Glimpse(table), ColumnFinder(table)
    _stop_for_orientation(table, options)
    categories = options["categorical"]
    named = [*side_columns, *finder.many(options.exclude or [], "exclude")]
    named += finder.many(categories, "categorical") if isinstance(categories, list) else []
    if options.columns is not None:
        chosen = np.setdiff1d(finder.many(options.columns, "columns"), named).astype(np.intp)
        if not categories:
            _stop_for_answers(glimpse, np.setdiff1d(chosen, glimpse.numeric).tolist(), None, [])
        return [], []
    numeric = np.setdiff1d(glimpse.numeric, named).astype(np.intp) if named else glimpse.numeric
    if table.origin.holder is DASK:
        glimpse.numbers(numeric)  # in one read of its first partition
    empty = _empty_columns(glimpse, numeric)
    numeric = numeric[~np.isin(numeric, empty)] if empty else numeric
    kinds = {} if table.origin.is_transposed or not len(numeric) else label_columns(glimpse, numeric)
    words = [column for column in glimpse.label_columns if column not in named and column != table.id_column]
    variables = numeric[~np.isin(numeric, list(kinds))] if kinds else numeric
    names = list(map(table.name, [*kinds, *empty]))
    findings = [decision("empty", f"Empty, so not analysed: {listed(list(map(table.name, empty)))}.")] if empty else []
    if not categories:
        findings += _stop_for_answers(glimpse, words, variables, names)
        if not len(variables):
            kinds, variables = {}, numeric
        _stop_for_square(glimpse, variables, names)
        _stop_for_long(glimpse, variables, sorted([*words, *kinds]), names)
    kinds |= dict.fromkeys(_beside_ratings(glimpse, variables), _NOT_RATED)
    return [*kinds, *empty], [*_on_labels(table, kinds), *findings]


def _empty_columns(glimpse: Glimpse, numeric: Positions) -> list[int]:
    """A frame holds them as numbers. Only one whose first rows are gaps is looked at further."""
    table = glimpse.table
    if table.origin.holder is not FRAME or len(numeric) < 2 or table.n_rows < 2:
        return []
    table.check_numeric(numeric)
    first = glimpse.numbers(numeric) if glimpse.is_whole else table.head(numeric, NO_COLUMNS, 1).numbers
    candidates = numeric[np.isnan(first).all(axis=0)]
    for n_rows in () if glimpse.is_whole else (100, table.n_rows):
        if len(candidates):
            candidates = candidates[np.isnan(table.head(candidates, NO_COLUMNS, n_rows).numbers).all(axis=0)]
    return candidates.tolist() if len(candidates) < len(numeric) else []


def _on_labels(table: Table, kinds: dict[int, str]) -> list[Finding]:
    if not kinds:
        return []
    shown = some([f"{table.name(column)!r} ({kind})" for column, kind in sorted(kinds.items())], 8)
    said = f"Kept as {'a label' if len(kinds) == 1 else 'labels'}, and not analysed: {shown}."
    return [decision("label-columns", said, advise("To analyse the whole table, use", as_is=True))]


def _beside_ratings(glimpse: Glimpse, variables: Positions) -> list[int]:
    """In a table that is mostly ratings, the other numbers describe who answered, unless they have the same scale."""
    table = glimpse.table
    rated = (
        set(table.origin.request.rated)
        if table.origin.request is not None and not table.origin.is_transposed
        else set()
    )
    others = [column for column in variables.tolist() if table.name(column) not in rated] if rated else []
    if not others or len(variables) - len(others) <= len(others):
        return []
    top = len(table.origin.request.remembered()["ratings"])
    return [column for column in others if not np.array_equal(np.unique(glimpse.observed(column)), 1 + np.arange(top))]


def _stop_for_orientation(table: Table, options: Options) -> None:
    """A file has been turned already."""
    if (
        table.origin.files
        or table.origin.holder is not FRAME
        or table.origin.is_transposed
        or "transpose" in options.given
        or "pivot" in options.given
    ):
        return
    if turn := reason_to_turn(table):
        said = f"The frame looks like {turn.kind}, whose columns are the observations."
        remedy = advise_either("Say whether they are, with", {"transpose": True}, {"transpose": False})
        raise stop("genes-in-rows", said, remedy, advise("Or to analyse its rows, use", as_is=True))


def _stop_for_answers(
    glimpse: Glimpse, words: list[int], variables: Positions | None, labels: list[str]
) -> list[Finding]:
    """`variables` is None where the user has named these columns of words. Many that stop nothing get a note."""
    if not words or (variables is not None and len(words) <= max(2, len(variables))):
        return []
    if (answers := answers_in(glimpse, words)) is None:
        return []
    names = listed(list(map(glimpse.table.name, answers.columns)))
    as_categories = advise("To analyse words as categories without an order, use", categorical=True)
    if variables is None:
        if len(answers.columns) < len(words):
            return []
        raise stop("answers", f"These columns hold words, and not numbers: {names}.", _ratings(answers), as_categories)
    if not is_mostly_answers(answers, len(variables)):
        is_many = len(answers.columns) > max(2, len(variables)) and not glimpse.table.origin.joins_sheet
        return [note("labels", f"Not numeric, so kept as labels: {names}.", as_categories)] if is_many else []
    said = f"The table is mostly answers in words: {names}, beside {counted(len(variables), 'column')} of numbers."
    numbers = list(map(glimpse.table.name, variables.tolist()))
    alone = as_it_stands("For the numbers alone, use", glimpse.table, labels) if numbers else ""
    if 0 < len("".join(numbers)) <= 80:
        alone = advise("For the numbers alone, use", columns=numbers)
    raise stop("answers", said, _ratings(answers), as_categories, alone)


def _ratings(answers: Answers) -> str:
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


def on_square(kind: str) -> Message:
    if kind == DISTANCES:
        return Message(
            "The table is square and symmetric, like a matrix of distances. PCA needs the measurements that they "
            "came from."
        )
    said = f"The table is square and symmetric, like a {kind} matrix."
    return said + advise("For the PCA that it stands for, use", matrix=kind)


def _stop_for_square(glimpse: Glimpse, variables: Positions, labels: list[str]) -> None:
    if kind := square_matrix(glimpse, variables):
        no_rows = Spelt("", "" if kind == DISTANCES else " --matrix takes no flag that needs rows, such as --scores.")
        as_rows = as_it_stands("To analyse its rows as observations, use", glimpse.table, labels)
        raise stop("square", on_square(kind), no_rows, as_rows)


def _stop_for_long(glimpse: Glimpse, variables: Positions, keys: list[int], labels: list[str]) -> None:
    table = glimpse.table
    if len(variables) == 1 and len(keys) >= 2 and not glimpse.is_whole and table.origin.holder is not DASK:
        # In its first rows a long table may have only one value of the key by which it is sorted.
        is_affordable = 400 * table.n_rows * table.n_columns <= current_budget()
        glimpse = Glimpse(table, whole=True) if is_affordable and table.n_rows <= _MOST_LONG_ROWS else glimpse
    if (found := long_table(glimpse, variables, keys)) is None:
        return
    name = glimpse.table.name
    said = f"The table is long: it has one value, {name(found.value)!r}, on each row."
    if found.variable is None:
        remedy = Message(
            " To make it wide, name its columns of rows, of variables and of values with ", option("pivot"), "."
        )
    else:
        way = tuple(map(name, (*found.rows, found.variable, found.value)))
        remedy = advise(f"For a variable for each {name(found.variable)!r}, use", pivot=way)
    raise stop("long", said, remedy, as_it_stands("To analyse it as it is, use", glimpse.table, labels))
