"""The columns of numbers in a file or a frame that are only labels. The same look stops a table that is misread."""

from collections.abc import Sequence

import numpy as np

from pcakit._base import Positions, listed, some
from pcakit._diagnosis.stops import (
    is_screened,
    stop_for_answers,
    stop_for_long,
    stop_for_named_answers,
    stop_for_orientation,
    stop_for_square,
)
from pcakit._findings import Finding, advise, decision
from pcakit._job.options import Options
from pcakit._options.clashes import DASK, FRAME
from pcakit._screening.glimpse import Glimpse
from pcakit._screening.label_columns import label_columns
from pcakit._sources import NO_COLUMNS, ColumnFinder, Table

_NOT_RATED = "no rating"


def found_labels(table: Table, options: Options, side_columns: Sequence[int]) -> tuple[list[int], list[Finding]]:
    """The numeric columns that are to be labels, and what to say of them."""
    if not is_screened(table, options):
        return [], []
    glimpse = Glimpse(table)
    finder = ColumnFinder(table)
    stop_for_orientation(table, options)

    categorical = options["categorical"]
    named = [*side_columns, *finder.positions_of(options.exclude or [], "exclude")]
    if isinstance(categorical, list):
        named += finder.positions_of(categorical, "categorical")
    if options.columns is None:
        return _labels_beside(glimpse, named, codes_categories=bool(categorical))
    chosen = np.setdiff1d(finder.positions_of(options.columns, "columns"), named).astype(np.intp)
    if not categorical:
        stop_for_named_answers(glimpse, np.setdiff1d(chosen, glimpse.numeric).tolist())
    return [], []


def _labels_beside(glimpse: Glimpse, named: list[int], codes_categories: bool) -> tuple[list[int], list[Finding]]:
    """The labels among the numeric columns that the user has not `named` for anything, and what to say of them."""
    table = glimpse.table
    numeric = glimpse.numeric
    if named:
        numeric = np.setdiff1d(numeric, named).astype(np.intp)
    if table.origin.holder == DASK:
        glimpse.numbers(numeric)  # in one read of its first partition

    findings = []
    empty = _empty_columns(glimpse, numeric)
    if empty:
        numeric = numeric[~np.isin(numeric, empty)]
        findings.append(decision("empty", f"Empty, so not analysed: {listed(list(map(table.name, empty)))}."))
    reasons: dict[int, str] = {}  # why each column is a label
    if len(numeric) and not table.origin.is_transposed:
        reasons = label_columns(glimpse, numeric)
    variables = numeric[~np.isin(numeric, list(reasons))] if reasons else numeric

    if not codes_categories:
        text_columns = [column for column in glimpse.label_columns if column not in named and column != table.id_column]
        label_names = list(map(table.name, [*reasons, *empty]))
        findings += stop_for_answers(glimpse, text_columns, variables, label_names)
        if not len(variables):  # then the labels are all that there is to analyse
            reasons = {}
            variables = numeric
        stop_for_square(glimpse, variables, label_names)
        stop_for_long(glimpse, variables, sorted([*text_columns, *reasons]), label_names)
    reasons |= dict.fromkeys(_beside_ratings(glimpse, variables), _NOT_RATED)
    return [*reasons, *empty], [*_on_labels(table, reasons), *findings]


def _empty_columns(glimpse: Glimpse, numeric: Positions) -> list[int]:
    """The columns without any value, which a frame holds as numbers. There are none if that would be all of them."""
    table = glimpse.table
    if table.origin.holder != FRAME or len(numeric) < 2 or table.n_rows < 2:
        return []
    table.check_numeric(numeric)
    if glimpse.is_whole:
        empty = numeric[np.isnan(glimpse.numbers(numeric)).all(axis=0)]
    else:
        empty = numeric
        for n_rows in (1, 100, table.n_rows):  # only a column whose first rows are gaps is looked at further
            if len(empty):
                empty = empty[np.isnan(table.head(empty, NO_COLUMNS, n_rows).numbers).all(axis=0)]
    return empty.tolist() if len(empty) < len(numeric) else []


def _beside_ratings(glimpse: Glimpse, variables: Positions) -> list[int]:
    """In a table that is mostly ratings, the columns of other numbers, which describe who answered.

    A column that has the same scale as the ratings is one of them.
    """
    table = glimpse.table
    request = table.origin.request
    if request is None or table.origin.is_transposed or not request.rated:
        return []
    rated = set(request.rated)
    others = [column for column in variables.tolist() if table.name(column) not in rated]
    n_rated = len(variables) - len(others)
    if not others or n_rated <= len(others):
        return []
    scale = 1 + np.arange(len(request.remembered()["ratings"]))
    return [column for column in others if not np.array_equal(np.unique(glimpse.observed(column)), scale)]


def _on_labels(table: Table, reasons: dict[int, str]) -> list[Finding]:
    if not reasons:
        return []
    columns = some([f"{table.name(column)!r} ({reason})" for column, reason in sorted(reasons.items())], 8)
    labels = "a label" if len(reasons) == 1 else "labels"
    message = f"Kept as {labels}, and not analysed: {columns}."
    return [decision("label-columns", message, advise("To analyse the whole table, use", as_is=True))]
