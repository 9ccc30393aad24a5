"""Some of a table's rows: those that options name, and without any that are no observations."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import DEFAULT_MEMORY, Array, Floats, InputError, Positions, counted, listed, option
from pcakit._findings import Finding, advise, decision, warning
from pcakit._formats.name_lists import row_list
from pcakit._screening.summary_rows import SummaryRows, summary_rows
from pcakit._sources import NO_COLUMNS, Part, Source, Table, Traits
from pcakit._sources.base import check_one_for_each_row
from pcakit._sources.derived import DerivedTable
from pcakit._sources.subset import SubsetSource


class Totals(NamedTuple):
    """The rows that were left out as no observations."""

    names: list[str]
    is_kept: Array  # of each row of the whole table

    def of(self, values: Any) -> Any:
        """Values that were given for every row, the totals included, without theirs. Any others stay as they are."""
        if not hasattr(values, "__len__") or isinstance(values, str) or len(values) != len(self.is_kept):
            return values
        rows = np.flatnonzero(self.is_kept)
        if isinstance(values, list | tuple):
            return [values[row] for row in rows]
        return values.iloc[rows] if hasattr(values, "iloc") else values[rows]


class SubsetTable(DerivedTable):
    totals: Totals | None = None

    def __init__(self, whole: Table, is_kept: Array, findings: Sequence[Finding], left_out: Mapping[str, str]) -> None:
        self._notes, self.left_out = findings, {**whole.left_out, **left_out}
        self.rows, self.n_rows, self.n_whole = np.flatnonzero(is_kept), int(is_kept.sum()), len(is_kept)
        self._join(whole)

    @property
    def whole(self) -> Table:
        return self._whole

    @property
    def notes(self) -> Sequence[Finding]:  # type: ignore[override]
        """Without a reader's doubt about a last row that has gone since."""
        is_settled = not len(self.rows) or self.rows[-1] < self.n_whole - 1
        doubts = [finding for finding in self._whole.notes if finding.code == "perhaps-total" and is_settled]
        return [finding for finding in super().notes if finding not in doubts]

    def reports(self, known: Sequence[str]) -> list[Finding]:
        """A file's totals are always named, since they get no scores."""
        of_totals = [finding for finding in self._notes if finding.code == "totals"]
        return [*super().reports(known), *(finding for finding in of_totals if self.files or finding not in known)]

    def places(self, rows: Positions) -> list[str] | None:
        return self._whole.places(self.rows[rows])

    def like(self, traits: Traits, names: Sequence[str] | None) -> Table:
        if (whole := self._whole.like(traits, names)) is self._whole:
            return self
        table = self.copied()
        table._join(whole)
        return table

    def weights_in(self, column: int) -> Floats:
        return self._whole.weights_in(column)[self.rows]

    def numbers_in(self, columns: Positions) -> dict[int, Floats]:
        return {column: values[self.rows] for column, values in self._whole.numbers_in(columns).items()}

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        check_one_for_each_row(weights, self.n_rows)
        column = weights if isinstance(weights, int) else None
        source = SubsetSource(self._whole.source(columns, column, memory).stored(), self.rows)
        return source.with_weights(weights) if isinstance(weights, np.ndarray) else source

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        for source, first, names, series in self._whole.parts(columns, labels, memory):
            start, stop = np.searchsorted(self.rows, [first, first + source.n_rows]).tolist()
            if len(rows := self.rows[start:stop] - first):
                row_names = None if names is None else names[rows]
                yield Part(SubsetSource(source, rows), start, row_names, [label[rows] for label in series])


def with_rows(
    table: Table, lists: Mapping[str, Sequence[str]], drops_totals: bool, spared: Sequence[str] = ()
) -> Table:
    """`lists` has the names that keep, remove or hold_out was given. A row that is `spared` is no total."""
    found = summary_rows(table) if drops_totals and table.labelled and table.kind == "table" else None
    if not (lists or found):
        return table
    findings, left_out, names = list[Finding](), {}, _row_names(table, next(iter(lists))) if lists else []
    is_kept = np.ones(len(names) if lists or not found else found.n_rows, bool)
    for name, given in lists.items():
        before = is_kept
        is_kept, finding = row_list(name, given, names).applied(before, "row")
        findings.append(finding)
        left_out[name] = counted(int((before ^ is_kept).sum()), "row")
    totals = None
    if found:
        is_listed, named = is_kept.copy(), {*spared, *(name for run in lists.values() for name in run)}
        findings += _without_summaries(table, found, is_kept, named)
        if gone := np.flatnonzero(is_listed & ~is_kept).tolist():
            names_of = found.totals | found.codes
            totals = Totals(list(dict.fromkeys(names_of[row] for row in gone)), is_kept)
    if lists or not is_kept.all():
        subset = SubsetTable(table, is_kept, findings, left_out)
        subset.totals = totals
        return subset
    table = table.copied()
    table.late_notes = findings
    return table


def totals_of(table: Table) -> Totals | None:
    """Those that were left out of it, when it was scanned or fitted."""
    table = table.uncoded
    if isinstance(table, SubsetTable) and table.totals:
        return table.totals
    return table.request.totals if table.request else None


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


def has_row_names(table: Table) -> bool:
    """In words, by which `remove` can find a total."""
    while isinstance(table, SubsetTable):
        table = table.whole
    return table.id_column is not None or type(getattr(table, "index", None)).__name__ == "Index"


def _row_names(table: Table, name: str) -> list[str]:
    runs = [part.row_names for part in table.parts(NO_COLUMNS)]
    if runs[0] is None:
        remedy = "Use a frame with an index, or weights of 0."
        if table.files or table.labelled:
            remedy = "Name their column with " + option("id_column") + "."
        raise InputError(option(name), " needs rows with names, and these have none. ", remedy)
    return [str(row) for run in runs for row in run.to_list()]
