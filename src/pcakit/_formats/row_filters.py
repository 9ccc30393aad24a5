"""Some of a table's rows: those that options name, and without any that are no observations."""

from collections.abc import Mapping, Sequence

import numpy as np

from pcakit._base import Array, InputError, counted, listed, option
from pcakit._findings import Finding, advise, decision, warning
from pcakit._formats.name_lists import row_list
from pcakit._screening.summary_rows import SummaryRows, summary_rows
from pcakit._sources import NO_COLUMNS, Table
from pcakit._sources.origin import Totals
from pcakit._wrappers.subset import SubsetTable, has_row_names


def with_rows(
    table: Table, lists: Mapping[str, Sequence[str]], drops_totals: bool, spared: Sequence[str] = ()
) -> Table:
    """`lists` has the names that keep, remove or hold_out was given. A row that is `spared` is no total."""
    found = summary_rows(table) if drops_totals and table.labelled and table.origin.field.is_free_form else None
    if not (lists or found):
        return table
    findings, left_out, names = list[Finding](), {}, _row_names(table, next(iter(lists))) if lists else []
    is_kept = np.ones(len(names) if lists or not found else found.n_rows, bool)
    for name, given in lists.items():
        before = is_kept
        is_kept, finding = row_list(name, given, names).applied(before, "row")
        findings.append(finding)
        left_out[name] = counted(int((before ^ is_kept).sum()), "row")
    totals = table.origin.totals
    if found:
        is_listed, named = is_kept.copy(), {*spared, *(name for run in lists.values() for name in run)}
        findings += _without_summaries(table, found, is_kept, named)
        if gone := np.flatnonzero(is_listed & ~is_kept).tolist():
            names_of = found.totals | found.codes
            totals = Totals(list(dict.fromkeys(names_of[row] for row in gone)), is_kept)
    if lists or not is_kept.all():
        subset = SubsetTable(table, is_kept, findings)
        subset.amend_origin(totals=totals, left_out={**table.origin.left_out, **left_out})
        return subset
    table = table.copied()
    table.amend_origin(findings=[*table.origin.findings, *findings])
    return table


def _without_summaries(table: Table, found: SummaryRows, is_kept: Array, named: set[str]) -> list[Finding]:
    """Takes them out of `is_kept`. A row that an option names has been seen to."""
    findings = []
    for rows, what in (found.totals, "of totals or means"), (found.codes, "of codes, above the dates"):
        if names := {row: name for row, name in rows.items() if is_kept[row] and name not in named}:
            is_kept[list(names)] = False
            said = f"Left out {counted(len(names), 'row')} {what}: {listed(list(dict.fromkeys(names.values())))}."
            findings.append(decision("totals", said, advise("To keep every row, use", totals=False)))
    doubtful = [name for name in dict.fromkeys(found.doubtful) if name not in named]
    if doubtful and not any(finding.code == "perhaps-total" for finding in table.notes):
        said = f"Named like a summary of other rows, and analysed as an observation: {listed(doubtful)}."
        remedy = advise("If it is one, use", remove=doubtful) if has_row_names(table) else " If it is one, take it out."
        findings.append(warning("perhaps-total", said, remedy))
    return findings


def _row_names(table: Table, name: str) -> list[str]:
    runs = [part.row_names for part in table.parts(NO_COLUMNS)]
    if runs[0] is None:
        remedy = "Use a frame with an index, or weights of 0."
        if table.origin.files or table.labelled:
            remedy = "Name their column with " + option("id_column") + "."
        raise InputError(option(name), " needs rows with names, and these have none. ", remedy)
    return [str(row) for run in runs for row in run.to_list()]
