"""Turning a file over: which of its columns are observations, and which only describe the variables."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from pcakit._base import DEFAULT_MEMORY, InputError, Positions, listed, option_value, tuning
from pcakit._base.errors import StrayCellError
from pcakit._findings import Finding, advise, decision, note, warning
from pcakit._formats.tables.footer import SUMMARY, is_total
from pcakit._screening.orientation import AXIS_HEADING, FEATURE_COUNTS, GENE_HEADING, GENE_WEIGHT, TAXON_HEADING
from pcakit._screening.vocabulary import OF_GENES, words_of
from pcakit._sources import NO_COLUMNS, Part, Table, default_name, distinct
from pcakit._sources.disk import Spill
from pcakit._sources.table import MatrixTable
from pcakit._wrappers.transposed import TransposedTable, as_take

_KEY_HEADING = re.compile(r"(?i)(gene|probe|feature|entrez|otu|variable|wavelength)?[ _.]?(id)?(?<=.)|id_ref")
#: The columns that the known formats always have, so that leaving them out needs no note.
_USUAL_ANNOTATION = {name.lower() for name in (*FEATURE_COUNTS, GENE_WEIGHT, "description", "taxonomy")}
#: The rows from which the last column is judged to be a total.
_JUDGED_ROWS = 50


def transposed(table: Table, file: str, left_out: Collection[str] = (), has_preamble: bool = False) -> Table:
    """The table turned over: its rows are the variables, named by the row names, and its numeric columns the rows.

    Nothing is said of the lines around a table whose format always `has_preamble`.
    """
    if not table.origin.field.is_free_form:
        raise InputError(
            f"{file!r} is always read with a row for each observation. Leave out ", option_value(transpose=True), "."
        )
    if isinstance(table, MatrixTable) and table.names is None:
        return _transposed_matrix(table)

    headings = [table.name(column) for column in range(table.n_columns)]
    table.id_column = _id_column(table, headings)
    observations = np.setdiff1d(table.numeric(), _annotation_columns(table, headings, left_out))
    others = np.setdiff1d(np.arange(table.n_columns), observations)
    if not len(observations):
        raise InputError(f"{file!r} has no column of numbers to transpose. Check how it is separated.")
    key = _key_column(table, others)
    observations, total_findings = _without_total(table, observations, headings)
    turned, has_variable_names = _turned(table, observations, key, headings)

    notes = [*table.notes, *total_findings, *turned.notes]
    notes += _describe_unused([headings[column] for column in np.setdiff1d(others, key)])
    if table.names is not None:
        notes += _doubts(headings, observations.tolist(), has_variable_names)
    reported = [*table.transform_warnings(()), *total_findings]
    if has_preamble:
        notes = [finding for finding in notes if finding.code != "skipped"]
        reported = [finding for finding in reported if finding.code != "skipped"]
    turned.notes = notes
    turned.reported = reported
    turned.skipped_rows = [*table.transform_warnings(table.notes), *total_findings]
    return turned


def _transposed_matrix(table: MatrixTable) -> Table:
    turned = table.transposed()
    turned.description = f"{table.description}, transposed"
    turned.notes = table.notes
    turned.origin = replace(table.origin, is_transposed=True)
    return turned


def _id_column(table: Table, headings: Sequence[str]) -> int | None:
    """The column that names the rows, also where the ids are numbers, or an axis that stands after pandas' index."""
    id_column = table.id_column
    id_headings = _KEY_HEADING, GENE_HEADING, TAXON_HEADING
    if id_column is None and any(pattern.fullmatch(headings[0]) for pattern in id_headings):
        return 0
    if id_column is None or headings[id_column] == "row":
        for column, heading in enumerate(headings[:2]):
            if AXIS_HEADING.fullmatch(heading):
                return column
    return id_column


def _annotation_columns(table: Table, headings: list[str], left_out: Collection[str]) -> list[int]:
    """The columns that are no observations even if they hold numbers."""
    columns = [
        column
        for column, heading in enumerate(headings)
        if heading in left_out or heading == GENE_WEIGHT or column == table.id_column
    ]
    if headings[: len(FEATURE_COUNTS)] == FEATURE_COUNTS:
        columns += range(1, len(FEATURE_COUNTS))
    return columns + _gene_location_columns(headings)


def _gene_location_columns(headings: Sequence[str]) -> list[int]:
    """If a start and an end are among the columns: those two, and any such as a length or a chromosome."""
    words_by_column = {
        column: OF_GENES.intersection(words_of(heading))
        for column, heading in enumerate(headings)
        if not re.search(r"\d", heading)
    }
    all_words = set[str]().union(*words_by_column.values())
    if "start" in all_words and all_words & {"end", "stop"}:
        return [column for column, words in words_by_column.items() if words]
    return []


def _is_named_by_index(table: Table) -> bool:
    """Whether a frame's index, and no column, holds the names of the rows."""
    return table.id_column is None and type(table.index).__name__ not in ("NoneType", "RangeIndex")


def _key_column(table: Table, others: Positions) -> Positions:
    """The one column that names the variables, or no column. `others` are those that are no observations."""
    if table.id_column is not None:
        return np.array([table.id_column])
    if _is_named_by_index(table):
        return others[:0]
    return others[:1]


def _without_total(table: Table, columns: Positions, headings: Sequence[str]) -> tuple[Positions, list[Finding]]:
    """The columns without the last if that sums up the others. It is judged as a last row would be."""
    name = headings[columns[-1]]
    may_drop = any(grid.reading.totals is not False for grid in table.origin.grids)
    if len(columns) < 3 or not SUMMARY.fullmatch(name) or not may_drop:
        return columns, []
    first_part = next(_parts(table, columns, NO_COLUMNS, headings))
    values = first_part.to_array()[:_JUDGED_ROWS].T.astype(float)
    if is_total(name, values[-1], [values[:-1]]) != "yes":
        return columns, []
    message = f"Skipped the column {name!r}, which sums up the others."
    return columns[:-1], [decision("totals", message, advise("To keep it, use", totals=False))]


def _turned(
    table: Table, observations: Positions, key: Positions, headings: Sequence[str]
) -> tuple[TransposedTable, bool]:
    """A table with a row for each of these columns, and whether the file has names for its variables."""
    is_named_by_index = _is_named_by_index(table)
    spill = Spill(len(observations), table.dtype(observations), tuning.TRANSPOSED_BYTES)
    names: list[str] = []
    for part in _parts(table, observations, key, headings):
        spill.add(part.to_array())
        if is_named_by_index:
            names += map(str, part.row_names)
        for series in part.labels:
            names += [name or "" for name in series.cast(pl.String)]

    turned = TransposedTable(spill.array().T, table)
    samples = pl.Series("sample", [headings[column] for column in observations])
    key_heading = headings[key[0]] if len(key) else None
    labels = _labels_from_word_rows(table, samples.to_list(), key_heading)
    if names:
        turned.annotate(names, samples, labels)
    else:
        turned.annotate([default_name(column) for column in range(turned.n_columns)], samples, labels)
    turned.index = None if table.names is None else samples
    turned.labelled = table.labelled
    if not (names or labels):
        turned.names = None  # type: ignore[assignment]
    return turned, bool(names)


def _parts(table: Table, columns: Positions, key: Positions, headings: Sequence[str]) -> Iterator[Part]:
    """The table's parts. The refusal of a stray cell also advises how to leave its column out."""
    try:
        yield from table.parts(columns, key, DEFAULT_MEMORY / 8)
    except StrayCellError as error:
        others = [column for column in columns.tolist() if headings[column] != error.column]
        take = as_take(headings, _likely_samples(headings, others) or others)
        if take:
            error.args = (error.args[0] + advise("If that column is no observation, name those that are:", take=take),)
        raise


def _likely_samples(headings: Sequence[str], columns: list[int]) -> list[int]:
    """The columns whose names have a number, or share their first word with several others. Annotation seldom does."""
    stems = {column: re.split("[ _.]", headings[column])[0] for column in columns}
    counts = Counter(stems.values())
    return [column for column in columns if re.search(r"\d", headings[column]) or counts[stems[column]] > 2]


def _labels_from_word_rows(table: Table, samples: Sequence[str], key_heading: str | None) -> list[pl.Series]:
    """A label for each row of words in the file, named by that row's cell in the key column."""
    labels: dict[str, pl.Series] = {}
    for grid in table.origin.grids:
        reading = grid.reading
        places = {reading.name(column): place for column, place in enumerate(reading.places.tolist())}
        for _, row in sorted(grid.word_rows.items()):
            cells = row.cells + [""] * reading.width
            name = cells[places[key_heading]] if key_heading else ""
            name = distinct([*labels, name or "label"])[0][-1]
            labels[name] = pl.Series(name, [cells[places[sample]] or None for sample in samples], pl.String)
    return list(labels.values())


def _describe_unused(headings: Sequence[str]) -> list[Finding]:
    unusual = [heading for heading in headings if heading.lower() not in _USUAL_ANNOTATION]
    if not unusual:
        return []
    return [note("annotation", f"Not observations, so left out in transposing: {listed(unusual)}.")]


def _doubts(headings: Sequence[str], observations: list[int], has_variable_names: bool) -> list[Finding]:
    """Findings on columns that were taken as observations, and may describe or name the variables instead."""
    findings = []
    likely = _likely_samples(headings, observations)
    if 2 <= len(likely) < len(observations) and likely[0] > observations[0]:
        odd = listed([headings[column] for column in np.setdiff1d(observations, likely)])
        message = f"Taken as observations, though named unlike the rest: {odd}."
        remedy = advise("To leave them out, use", take=as_take(headings, likely))
        findings.append(warning("odd-observations", message, remedy))
    if not has_variable_names:
        message = f"{headings[0]!r} was taken as an observation."
        remedy = advise("If it names the variables, use", id_column=headings[0])
        findings.append(note("no-variable-names", message, remedy))
    return findings
