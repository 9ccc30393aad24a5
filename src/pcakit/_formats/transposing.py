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
from pcakit._wrappers.transposed import TurnedTable, as_take

_KEY_HEADING = re.compile(r"(?i)(gene|probe|feature|entrez|otu|variable|wavelength)?[ _.]?(id)?(?<=.)|id_ref")
#: The columns that these formats always have.
_USUAL_ANNOTATION = {name.lower() for name in (*FEATURE_COUNTS, GENE_WEIGHT, "description", "taxonomy")}


def _places_of_genes(names: Sequence[str]) -> list[int]:
    """Where a start and an end are among the columns: those, and any such as a length or a chromosome."""
    candidates = [at for at, name in enumerate(names) if not re.search(r"\d", name)]
    words = {at: OF_GENES.intersection(words_of(names[at])) for at in candidates}
    found = set[str]().union(*words.values())
    return [at for at in candidates if words[at]] if "start" in found and found & {"end", "stop"} else []


def _samples_among(names: Sequence[str], columns: list[int]) -> list[int]:
    """Samples have a number in their names, or share a word with several others. Annotation seldom does."""
    stems = Counter(re.split("[ _.]", names[at])[0] for at in columns)
    return [at for at in columns if re.search(r"\d", names[at]) or stems[re.split("[ _.]", names[at])[0]] > 2]


def _parts(table: Table, columns: Positions, key: Positions, names: Sequence[str]) -> Iterator[Part]:
    try:
        yield from table.parts(columns, key, DEFAULT_MEMORY / 8)
    except StrayCellError as error:
        others = [at for at in columns.tolist() if names[at] != error.column]
        if take := as_take(names, _samples_among(names, others) or others):
            error.args = (error.args[0] + advise("If that column is no observation, name those that are:", take=take),)
        raise


def _without_total(table: Table, columns: Positions, names: Sequence[str]) -> tuple[Positions, list[Finding]]:
    """The last column is judged as a last row would be."""
    name = names[columns[-1]]
    may_drop = [grid.reading.totals is not False for grid in table.origin.grids]
    if len(columns) < 3 or not SUMMARY.fullmatch(name) or not any(may_drop):
        return columns, []
    values = next(_parts(table, columns, NO_COLUMNS, names)).to_array()[:50].T.astype(float)
    if is_total(name, values[-1], [values[:-1]]) != "yes":
        return columns, []
    return columns[:-1], [
        decision(
            "totals", f"Skipped the column {name!r}, which sums up the others.", advise("To keep it, use", totals=False)
        )
    ]


def transposed(table: Table, file: str, left_out: Collection[str] = (), has_preamble: bool = False) -> Table:
    """Its rows become the variables, named by the row names, and its numeric columns the observations.

    Nothing is said of the lines around a table whose format always `has_preamble`.
    """
    if not table.origin.field.is_free_form:
        raise InputError(
            f"{file!r} is always read with a row for each observation. Leave out ", option_value(transpose=True), "."
        )
    if isinstance(table, MatrixTable) and table.names is None:
        turned = table.transposed()
        turned.description, turned.notes = f"{table.description}, transposed", table.notes
        turned.origin = replace(table.origin, is_transposed=True)
        return turned
    in_file = [table.name(column) for column in range(table.n_columns)]
    table.id_column = _id_column(table, in_file)
    annotation = [
        at for at, name in enumerate(in_file) if name in left_out or name == GENE_WEIGHT or at == table.id_column
    ]
    annotation += range(1, 6) if in_file[:6] == FEATURE_COUNTS else ()
    annotation += _places_of_genes(in_file)
    columns = np.setdiff1d(table.numeric(), annotation)
    others = np.setdiff1d(np.arange(table.n_columns), columns)
    if not len(columns):
        raise InputError(f"{file!r} has no column of numbers to transpose. Check how it is separated.")
    key = others[:1] if table.id_column is None else np.array([table.id_column])
    index = table.index if table.id_column is None else None
    has_index = type(index).__name__ not in ("NoneType", "RangeIndex")  # which then names the variables
    key = key[:0] if has_index else key
    columns, on_totals = _without_total(table, columns, in_file)
    spill, names = Spill(len(columns), table.dtype(columns), tuning.TRANSPOSED_BYTES), []
    for part in _parts(table, columns, key, in_file):
        spill.add(part.to_array())
        names += list(map(str, part.row_names)) if has_index else []
        names += [name or "" for series in part.labels for name in series.cast(pl.String)]
    result = TurnedTable(spill.array().T, table)
    samples = pl.Series("sample", [in_file[column] for column in columns])
    labels = _labels(table, samples.to_list(), in_file[key[0]] if len(key) else None)
    result.annotate(names if names else list(map(default_name, range(result.n_columns))), samples, labels)
    result.index, result.labelled = None if table.names is None else samples, table.labelled
    result.names = result.names if names or labels else None  # type: ignore[assignment]
    result.notes = [*table.notes, *on_totals, *result.notes]
    unused = [in_file[column] for column in np.setdiff1d(others, key)]
    if unused := [name for name in unused if name.lower() not in _USUAL_ANNOTATION]:
        result.notes.append(note("annotation", f"Not observations, so left out in transposing: {listed(unused)}."))
    result.notes += _doubts(in_file, columns.tolist(), bool(names)) if table.names is not None else []
    result.reported, result.skipped_rows = ([*table.reports(known), *on_totals] for known in ((), table.notes))
    if has_preamble:
        result.notes, result.reported = (
            [finding for finding in findings if finding.code != "skipped"]
            for findings in (result.notes, result.reported)
        )
    return result


def _id_column(table: Table, names: Sequence[str]) -> int | None:
    """Also where the ids are numbers; or an axis, which may stand after pandas' index."""
    if table.id_column is None and any(
        heading.fullmatch(names[0]) for heading in (_KEY_HEADING, GENE_HEADING, TAXON_HEADING)
    ):
        return 0
    if table.id_column is None or names[table.id_column] == "row":
        return next((at for at, name in enumerate(names[:2]) if AXIS_HEADING.fullmatch(name)), table.id_column)
    return table.id_column


def _doubts(names: Sequence[str], columns: list[int], has_key: bool) -> list[Finding]:
    notes: list[Finding] = []
    if 2 <= len(likely := _samples_among(names, columns)) < len(columns) and likely[0] > columns[0]:
        odd = listed([names[at] for at in np.setdiff1d(columns, likely)])
        found = f"Taken as observations, though named unlike the rest: {odd}."
        notes.append(warning("odd-observations", found, advise("To leave them out, use", take=as_take(names, likely))))
    if not has_key:
        found = f"{names[0]!r} was taken as an observation."
        notes.append(note("no-variable-names", found, advise("If it names the variables, use", id_column=names[0])))
    return notes


def _labels(table: Table, samples: Sequence[str], key: str | None) -> list[pl.Series]:
    found: dict[str, pl.Series] = {}
    for grid in table.origin.grids:
        place = {grid.reading.name(column): at for column, at in enumerate(grid.reading.places.tolist())}
        for _, row in sorted(grid.word_rows.items()):
            cells = row.cells + [""] * grid.reading.width
            name = distinct([*found, (key and cells[place[key]]) or "label"])[0][-1]
            found[name] = pl.Series(name, [cells[place[sample]] or None for sample in samples], pl.String)
    return list(found.values())
