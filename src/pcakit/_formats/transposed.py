"""A file turned over, so that its columns are the observations."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import polars as pl

from pcakit._base import DEFAULT_MEMORY, InputError, Positions, listed, tuning, use
from pcakit._base.errors import StrayCellError
from pcakit._formats.stacked import grids_in, is_sparse
from pcakit._sources import MemoryTable, Part, Table, default_name, distinct
from pcakit._sources.annotated import AnnotatedTable
from pcakit._sources.disk import Spill
from pcakit._sources.stream import StoredTable

_GENE_HEADING = re.compile(r"(?i)(gene|probe|feature|entrez|otu|variable|wavelength)?[ _.]?(id)?(?<=.)")
_AXIS_HEADING = re.compile(r"(?i)(wave[ _]?(length|number)s?|raman[ _]shift|m/z|ppm|2[ -]?theta|nm|cm-1)([ _/(\[].*)?")
#: How featureCounts begins its tables.
_FEATURE_COUNTS = ["Geneid", "Chr", "Start", "End", "Strand", "Length"]


class TurnedTable(AnnotatedTable, StoredTable):
    """The file's rows of words are its labels."""

    reported: Sequence[str] = ()
    skipped_rows: Sequence[str] = ()

    def reports(self, known: Sequence[str]) -> list[str]:
        return [note for note in self.reported if note in self.skipped_rows or note not in known]

    def without_row(self, row: int, n_rows: int) -> str:
        if self.index is None:
            return ""
        remedy = "If it names the variables, use " + use(id_column=self.index[row]) + "."
        others = _as_take(self.index.to_list(), [at for at in range(n_rows) if at != row])
        return remedy + (" To leave it out, use " + use(take=others) + "." if len(others) else "")


def _as_take(names: Sequence[str], columns: Sequence[int]) -> list[str]:
    """As ranges of neighbours."""
    runs = np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1) if len(columns) else []
    return [names[run[0]] if len(run) == 1 else f"{names[run[0]]}:{names[run[-1]]}" for run in runs]


def _samples_among(names: Sequence[str], columns: list[int]) -> list[int]:
    """Samples have a number in their names, or share a word with several others. Annotation seldom does."""
    stems = Counter(re.split("[ _.]", names[at])[0] for at in columns)
    return [at for at in columns if re.search(r"\d", names[at]) or stems[re.split("[ _.]", names[at])[0]] > 2]


def _parts(table: Table, columns: Positions, key: Positions, names: Sequence[str]) -> Iterator[Part]:
    try:
        yield from table.parts(columns, key, DEFAULT_MEMORY / 8)
    except StrayCellError as error:
        others = [at for at in columns.tolist() if names[at] != error.column]
        if take := _as_take(names, _samples_among(names, others) or others):
            error.args = (
                error.args[0] + " If that column is no observation, name those that are: " + use(take=take) + ".",
            )
        raise


def transposed(table: Table, file: str, left_out: Collection[str] = ()) -> Table:
    """Its rows become the variables, named by the row names, and its numeric columns the observations."""
    if table.kind != "table":
        raise InputError(f"{file!r} is always read with a row for each observation. Leave out transpose=True.")
    if isinstance(table, MemoryTable) and table.names is None:
        turned: Table = type(table)(vars(table)["matrix" if is_sparse(table) else "array"].T)  # type: ignore[call-arg]
        turned.description, turned.notes = f"{table.description}, transposed", table.notes
        return turned
    in_file = [table.name(column) for column in range(table.n_columns)]
    if table.id_column is None and _GENE_HEADING.fullmatch(in_file[0]):
        table.id_column = 0  # also where the ids are numbers
    # An axis after pandas' index, or in place of row names.
    if in_file[table.id_column or 0] == "row" or table.id_column is None:
        table.id_column = next(
            (at for at, name in enumerate(in_file[:2]) if _AXIS_HEADING.fullmatch(name)), table.id_column
        )
    annotation = [at for at, name in enumerate(in_file) if name in left_out or at == table.id_column]
    columns = np.setdiff1d(
        table.numeric(), [*annotation, *range(1, 6 if in_file[:6] == _FEATURE_COUNTS else 0)]
    ).astype(np.intp)
    others = np.setdiff1d(np.arange(table.n_columns), columns)
    if not len(columns):
        raise InputError(f"{file!r} has no column of numbers to transpose. Check how it is separated.")
    key = others[:1] if table.id_column is None else np.array([table.id_column])
    spill, names = Spill(len(columns), table.dtype(columns), tuning.TRANSPOSED_BYTES), []
    for part in _parts(table, columns, key, in_file):
        spill.add(part.to_array())
        names += [name or "" for series in part.labels for name in series.cast(pl.String)]
    result = TurnedTable(spill.array().T)
    samples = pl.Series("sample", [in_file[column] for column in columns])
    labels = _labels(table, samples.to_list(), in_file[key[0]] if len(key) else None)
    result.annotate(names if len(key) else list(map(default_name, range(result.n_columns))), samples, labels)
    result.index, result.labelled = None if table.names is None else samples, table.labelled
    result.names = result.names if len(key) or labels else None  # type: ignore[assignment]
    notes = [*table.notes, *result.notes]
    if unused := [in_file[column] for column in np.setdiff1d(others, key)]:
        notes.append(f"Not observations, so left out in transposing: {listed(unused)}.")
    likely = _samples_among(in_file, columns.tolist())
    if 2 <= len(likely) < len(columns) and likely[0] > columns[0]:
        odd = listed([in_file[at] for at in np.setdiff1d(columns, likely)])
        notes.append(
            f"Taken as observations, though named unlike the rest: {odd}. To leave them out, use "
            + use(take=_as_take(in_file, likely))
            + "."
        )
    if not len(key) and table.names is not None:
        notes.append(
            f"{in_file[0]!r} was taken as an observation. If it names the variables, use "
            + use(id_column=in_file[0])
            + "."
        )
    result.notes, result.description, result.reported = notes, f"{table.description}, transposed", table.reports(())
    result.skipped_rows = table.reports(table.notes)
    return result


def _labels(table: Table, samples: Sequence[str], key: str | None) -> list[pl.Series]:
    found: dict[str, pl.Series] = {}
    for grid in grids_in(table):
        place = {grid.name(column): at for column, at in enumerate(grid.reading.places.tolist())}
        for _, row in sorted(grid.word_rows.items()):
            cells = row.cells + [""] * grid.reading.width
            name = distinct([*found, (key and cells[place[key]]) or "label"])[0][-1]
            found[name] = pl.Series(name, [cells[place[sample]] or None for sample in samples], pl.String)
    return list(found.values())
