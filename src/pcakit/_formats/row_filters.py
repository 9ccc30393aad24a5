"""Some of a table's rows: those that options name, and without any that are no observations."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from operator import itemgetter

import numpy as np

from pcakit._base import Array, InputError, counted, listed, option
from pcakit._findings import Finding, advise, decision, warning
from pcakit._formats.name_lists import row_list
from pcakit._screening.summary_rows import SummaryRows, summary_rows
from pcakit._sources import NO_COLUMNS, Table
from pcakit._sources.origin import Totals
from pcakit._wrappers.subset import SubsetTable, has_row_names

_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def with_rows(
    table: Table, lists: Mapping[str, Sequence[str]], drops_totals: bool, spared: Sequence[str] = ()
) -> Table:
    """The table with only the rows that the lists leave, and without rows of totals if it `drops_totals`.

    `lists` has the names that keep, remove or hold_out was given. A row that is `spared` is no total.
    """
    summaries = None
    if drops_totals and table.labelled and table.origin.field.is_free_form:
        summaries = summary_rows(table)
    if lists:
        row_names = _row_names(table, asking_option=next(iter(lists)))
        is_kept = np.ones(len(row_names), bool)
    elif summaries is not None:
        is_kept = np.ones(summaries.n_rows, bool)
    else:
        return table

    findings = []
    left_out = dict(table.origin.left_out)
    for name, entries in lists.items():
        was_kept = is_kept
        is_kept, finding = row_list(name, _with_dates_expanded(entries, row_names), row_names).applied(was_kept, "row")
        findings.append(finding)
        left_out[name] = counted(int((was_kept ^ is_kept).sum()), "row")

    totals = table.origin.totals
    if summaries is not None:
        # A row that an option names has been seen to.
        named = set(spared).union(*lists.values())
        was_kept = is_kept
        is_kept, decisions = _without_summaries(summaries, was_kept, named)
        findings += decisions
        findings += _describe_doubtful(table, summaries, named)
        dropped = np.flatnonzero(was_kept & ~is_kept).tolist()
        if dropped:
            names_by_row = summaries.totals | summaries.codes
            totals = Totals(list(dict.fromkeys(names_by_row[row] for row in dropped)), is_kept)

    if lists or not is_kept.all():
        subset = SubsetTable(table, is_kept, findings)
        subset.amend_origin(totals=totals, left_out=left_out)
        return subset
    table = table.copied()
    table.amend_origin(findings=[*table.origin.findings, *findings])
    return table


def _without_summaries(summaries: SummaryRows, was_kept: Array, named: set[str]) -> tuple[Array, list[Finding]]:
    """A mask of rows without the totals and codes that are not `named`, and a finding for each of those two kinds."""
    is_kept = was_kept.copy()
    findings = []
    for rows, contents in (summaries.totals, "of totals or means"), (summaries.codes, "of codes, above the dates"):
        dropped = {row: name for row, name in rows.items() if is_kept[row] and name not in named}
        if dropped:
            is_kept[list(dropped)] = False
            names = list(dict.fromkeys(dropped.values()))
            message = f"Left out {counted(len(dropped), 'row')} {contents}: {listed(names)}."
            findings.append(decision("totals", message, advise("To keep every row, use", totals=False)))
    return is_kept, findings


def _describe_doubtful(table: Table, summaries: SummaryRows, named: set[str]) -> list[Finding]:
    """A warning of rows that are named like totals and were kept, unless the reader gave one."""
    doubtful = [name for name in dict.fromkeys(summaries.doubtful) if name not in named]
    if not doubtful or any(finding.code == "perhaps-total" for finding in table.notes):
        return []
    message = f"Named like a summary of other rows, and analysed as an observation: {listed(doubtful)}."
    remedy = advise("If it is one, use", remove=doubtful) if has_row_names(table) else " If it is one, take it out."
    return [warning("perhaps-total", message, remedy)]


def _with_dates_expanded(entries: Sequence[str], row_names: Sequence[str]) -> Sequence[str]:
    """The entries, with a date or the start of one, such as "1998-01", replaced by the rows' names within it."""
    if not row_names or not _DATE.match(row_names[0]):
        return entries
    names, in_order = set(row_names), sorted(row_names)
    spelled: list[str] = []
    for entry in entries:
        starts = tuple(start.strip().replace("T", " ") for start in entry.split(","))
        are_dates = all(re.fullmatch(r"\d{4}(-\d\d){0,2}( [\d:]+)?", start) for start in starts)
        within = _starting_with(starts, in_order) if are_dates and entry not in names else []
        spelled += within or [entry]
    return spelled


def _starting_with(starts: Sequence[str], in_order: list[str]) -> list[str]:
    """Those of these sorted names that begin with any of the `starts`."""
    names = []
    for start in starts:
        beginning = itemgetter(slice(len(start)))
        names += in_order[bisect_left(in_order, start, key=beginning) : bisect_right(in_order, start, key=beginning)]
    return list(dict.fromkeys(names))


def _row_names(table: Table, asking_option: str) -> list[str]:
    names_by_part = [part.row_names for part in table.parts(NO_COLUMNS)]
    if names_by_part[0] is None:
        remedy = "Use a frame with an index, or weights of 0."
        if table.origin.files or table.labelled:
            remedy = "Name their column with " + option("id_column") + "."
        raise InputError(option(asking_option), " needs rows with names, and these have none. ", remedy)
    return [str(name) for names in names_by_part for name in names.to_list()]
