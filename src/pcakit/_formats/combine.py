"""Tables made of other tables: several files as one, a file turned over, and a sample sheet joined on."""

import copy
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import polars as pl

from pcakit._errors import InputError, counted, listed
from pcakit._formats.arrays import StoredTable
from pcakit._formats.grid import GridTable
from pcakit._formats.writers import as_text
from pcakit._sources import Source, Table
from pcakit._sources.base import DEFAULT_MEMORY, NO_COLUMNS, is_narrow
from pcakit._sources.columns import ColumnFinder, nearest
from pcakit._sources.disk import Spill
from pcakit._sources.stream import Chunk, StreamTable
from pcakit._sources.table import MemoryTable, Part, Traits, distinct
from pcakit._types import Floats, Positions

#: Bytes of a transposed table that are held in memory; a larger one goes to a temporary file.
_TRANSPOSED_IN_MEMORY = 64e6
_GENE_HEADING = re.compile(r"(?i)(gene|probe|feature|entrez|otu|variable|wavelength)?[ _.]?(id)?(?<=.)")
#: How featureCounts begins its tables.
_FEATURE_COUNTS = ["Geneid", "Chr", "Start", "End", "Strand", "Length"]


def _is_sparse(table: Table) -> bool:
    return hasattr(table, "matrix")


def stacked(tables: Sequence[Table], files: Sequence[str]) -> Table:
    if any(table.kind != "table" for table in tables):
        raise InputError(
            "Single-cell files cannot be read as one table, with one another or with other files. "
            "Join them first, as with anndata.concat."
        )
    positions = [_matched(tables[0], table, files[0], file) for table, file in zip(tables, files, strict=True)]
    if not any(map(_is_sparse, tables)):
        _reconcile([(table, own) for table, own in zip(tables, positions, strict=True) if isinstance(table, GridTable)])
        return StackedTable(tables, files, positions)
    import scipy.sparse as sp

    from pcakit._sources.sparse import SparseTable

    if not all(map(_is_sparse, tables)):
        raise InputError("Sparse and dense files cannot be read as one table. Save them all the same way.")
    table = SparseTable(sp.vstack([vars(table)["matrix"] for table in tables], format="csr"))
    table.description = f"{len(tables)} files; {tables[0].description}"
    return table


def _reconcile(grids: Sequence[tuple[GridTable, Positions]]) -> None:
    """Each file was judged alone. Share what one settles, and refuse what they read differently."""
    marks = {table.decimal for table, _ in grids} - {None}
    for table, own in grids:
        first, positions = grids[0]
        table.decimal = table.decimal or (min(marks) if len(marks) == 1 else None)  # type: ignore[type-var]
        if table.names is None and not np.array_equal(table.places, first.places):
            raise InputError(
                f"{table.file!r} and {first.file!r} have no header, and different empty columns. Add headers."
            )
        for mine, theirs in zip(own, positions, strict=True):
            differ = (table.styles[mine] == "%") != (first.styles[theirs] == "%")
            if differ and mine in table.numeric() and theirs in first.numeric():
                raise InputError(
                    f"{table.name(mine)!r} has a % sign in only one of {first.file!r} and {table.file!r}. "
                    "Make them agree."
                )


def _matched(first: Table, table: Table, first_file: str, file: str) -> Positions:
    """Where each column of the first file lies in this one."""
    if first.names is None or table.names is None:
        if (first.names is None) != (table.names is None):
            raise InputError(f"Only one of {first_file!r} and {file!r} has a header. Settle it with header=.")
        if table.n_columns != first.n_columns:
            raise InputError(
                f"{file!r} has {table.n_columns:,} columns, and {first_file!r} {first.n_columns:,}. They must agree."
            )
        return np.arange(first.n_columns)
    known = ColumnFinder(table).positions
    extra = sorted(set(known) - set(first.names))
    for lacking, other, names in (
        (file, first_file, [n for n in first.names if n not in known]),
        (first_file, file, extra),
    ):
        if names:
            hint = nearest(names[0], extra) if extra and names is not extra else "Give every file the same columns."
            raise InputError(f"{lacking!r} lacks {listed(names)}, which {other!r} has. {hint}")
    return np.array([known[name] for name in first.names], np.intp)


class StackedTable(StreamTable):
    def __init__(self, tables: Sequence[Table], files: Sequence[str], positions: Sequence[Positions]) -> None:
        self._members = list(zip(tables, files, positions, strict=True))
        first = tables[0]
        self.names, self.n_columns, self.labelled = first.names, first.n_columns, first.labelled
        self.n_rows = sum(table.n_rows for table in tables)
        self.description = f"{len(tables)} files; {first.description}"
        if all(table.id_column == own[first.id_column or 0] for table, _, own in self._members):
            self.id_column = first.id_column

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        return list(dict.fromkeys(note for table, _, _ in self._members for note in table.notes))

    def add_gaps(self, na: Sequence[str]) -> None:
        for table, _, _ in self._members:
            table.add_gaps(na)

    def numeric(self) -> Positions:
        # Numbers in any file make a variable, so words in another are an error rather than a label.
        return np.flatnonzero(np.any([np.isin(own, table.numeric()) for table, _, own in self._members], axis=0))

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        kinds = [table.dtype(own[columns]) for table, _, own in self._members]
        return np.dtype(np.float32 if all(map(is_narrow, kinds)) else float)

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        for table, _, own in self._members:
            if isinstance(table, StreamTable):
                with closing(table.chunks(own[variables], own[labels], size)) as chunks:
                    # One file may hold as numbers a label that another holds as text.
                    yield from (Chunk(numbers, [as_text(s) for s in series]) for numbers, series in chunks)
            else:
                for part in table.parts(own[variables], own[labels], 32 * size):
                    yield Chunk(part.to_array().astype(self.dtype(variables), copy=False), part.labels)


def transposed(table: Table, file: str) -> Table:
    """Its rows become the variables, named by the row names, and its numeric columns the observations."""
    if table.kind != "table":
        raise InputError(f"{file!r} is always read with a row for each observation. Leave out transpose=True.")
    if isinstance(table, MemoryTable):
        turned: Table = type(table)(vars(table)["matrix" if _is_sparse(table) else "array"].T)  # type: ignore[call-arg]
        turned.description, turned.notes = f"{table.description}, transposed", table.notes
        return turned
    if table.id_column is None and _GENE_HEADING.fullmatch(table.name(0)):
        table.id_column = 0  # also where the ids are numbers
    names_in_file = [table.name(column) for column in range(table.n_columns)]
    annotation = range(1, 6) if names_in_file[:6] == _FEATURE_COUNTS else ()
    columns = np.setdiff1d(table.numeric(), [*annotation, *([] if table.id_column is None else [table.id_column])])
    others = np.setdiff1d(np.arange(table.n_columns), columns)
    if not len(columns):
        raise InputError(f"{file!r} has no column of numbers to transpose. Check how it is separated.")
    key = others[:1] if table.id_column is None else np.array([table.id_column])
    spill, names = Spill(len(columns), table.dtype(columns), _TRANSPOSED_IN_MEMORY), []
    for part in table.parts(columns, key):
        spill.add(part.to_array())
        names += [name or "" for series in part.labels for name in series.cast(pl.String)]
    result = StoredTable(spill.array().T)
    result.names, notes = distinct(names) if len(key) else (None, [])
    if unused := [table.name(column) for column in np.setdiff1d(others, key)]:
        notes.append(f"Not observations, so left out in transposing: {listed(unused)}.")
    if not len(key) and table.names is not None:
        notes.append(f"{table.name(0)!r} was taken as an observation. If it names the variables, use id_column=.")
    result.notes, result.description = [*table.notes, *notes], f"{table.description}, transposed"
    result.labelled = table.labelled
    if table.names is not None:
        result.index = pl.Series("sample", [table.names[column] for column in columns])
    return result


class LabelledTable(Table):
    """A table, and after its columns those of a sample sheet, found by row name."""

    labelled = True

    def __init__(self, table: Table, sheet: Table, sheet_file: str) -> None:
        self._file = sheet_file
        self.n_rows, self.id_column, self.description = table.n_rows, table.id_column, table.description
        sheet.id_column = None
        frame = pl.concat(pl.DataFrame(part.labels) for part in sheet.parts(NO_COLUMNS, np.arange(sheet.n_columns)))
        row_names = [part.row_names for part in table.parts(NO_COLUMNS)]
        if row_names[0] is None:
            raise InputError(
                f"The data have no row names to find in {sheet_file!r}. Use a format with names, or set id_column=."
            )
        wanted = pl.concat(row_names).cast(pl.String)
        paired = [name for name in frame.columns if name in ("FID", "#FID", "IID")] if table.kind == "genotypes" else []
        if len(paired) == 2 and "IID" in paired:  # a sample's id need only be unique in its family
            (part,) = table.parts(NO_COLUMNS, np.array([len(table.numeric())]))
            family = min(paired)
            by_pair = frame[family].cast(pl.String) + " " + frame["IID"].cast(pl.String)
            frame = frame.drop(family)
            if not wanted.is_unique().all():
                wanted, frame = part.labels[0] + " " + wanted, frame.with_columns(by_pair.alias("IID"))
        keys = max(
            (column.cast(pl.String) for column in frame), key=lambda column: wanted.is_in(column.implode()).sum()
        )
        absent = wanted.filter(~wanted.is_in(keys.implode()).fill_null(False)).to_list()
        if len(absent) == len(wanted):
            raise InputError(
                f"No column of {sheet_file!r} holds the data's row names, such as {listed(absent, 3)}. Add one."
            )
        if len(twice := keys.filter(keys.is_duplicated() & keys.is_in(wanted.implode())).unique().sort()):
            raise InputError(f"{sheet_file!r} has more than one row for {listed(twice.to_list())}. Keep one for each.")
        self._sheet = frame.drop(keys.name)
        row_of = {key: row for row, key in enumerate(keys)}
        self._rows = pl.Series([row_of.get(name) for name in wanted], dtype=pl.Int64)
        self._notes = self._join(table)
        if absent:
            self._notes.append(f"{sheet_file!r} has no labels for {counted(len(absent), 'row')}: {listed(absent)}.")

    def _join(self, table: Table) -> list[str]:
        self._table, self.kind, self.absent, self.cautions = table, table.kind, table.absent, table.cautions
        self.names, notes = distinct([*map(table.name, range(table.n_columns)), *self._sheet.columns])
        self.n_columns = len(self.names)
        return notes

    def traits(self, columns: Positions) -> Traits:
        return self._table.traits(columns)

    def like(self, traits: Traits, names: Sequence[str] | None) -> Table:
        table = copy.copy(self)
        table._join(self._table.like(traits, names))
        return table

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        return [*self._table.notes, *self._notes]

    def add_gaps(self, na: Sequence[str]) -> None:
        self._table.add_gaps(na)

    def numeric(self) -> Positions:
        return self._table.numeric()

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return self._table.dtype(columns)

    def check_numeric(self, columns: Positions) -> None:
        if len(joined := columns[columns >= self._table.n_columns]):
            raise InputError(
                f"{self.name(joined[0])!r} is a label from {self._file!r}. Only the data's own columns can be used."
            )
        self._table.check_numeric(columns)

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        return self._table.source(columns, weights, memory)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        n_own = self._table.n_columns
        for part in self._table.parts(columns, labels[labels < n_own], memory):
            rows = self._rows.slice(part.first_row, part.source.n_rows)
            joined = [
                self._sheet.to_series(int(at) - n_own).gather(rows).alias(self.name(at))
                for at in labels[labels >= n_own]
            ]
            yield part._replace(labels=part.labels + joined)
