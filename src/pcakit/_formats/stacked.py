"""Several files as one table."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from pcakit._base import InputError, Positions, listed, option
from pcakit._findings import Finding, about_columns, advise
from pcakit._formats.arrays.libsvm import PairsTable
from pcakit._formats.gap_codes import gap_codes
from pcakit._formats.tables.grid import GridTable
from pcakit._formats.tables.spelling import BARE_PERCENT
from pcakit._formats.writers.tables import as_text
from pcakit._sources import NO_COLUMNS, ColumnFinder, Table, counts_as_float32, nearest
from pcakit._sources.parsed import Chunk
from pcakit._sources.stream import StreamTable

_PERCENT = "%", BARE_PERCENT


def is_sparse(table: Table) -> bool:
    return hasattr(table, "matrix")


def stacked(tables: Sequence[Table], files: Sequence[str]) -> Table:
    if all(table.kind == "cells" for table in tables):
        from pcakit._formats.cells.samples import SampleTable

        return SampleTable(tables, files)
    if any(table.kind != "table" for table in tables):
        raise InputError("Single-cell files cannot be read as one table with other files. Save those as .h5ad too.")
    of_pairs = [table for table in tables if isinstance(table, PairsTable)]
    if len(of_pairs) == len(tables):
        return PairsTable.stacked(of_pairs)
    of_arrow: list[Any] = [table for table in tables if hasattr(table, "adopt")]
    vectors = {name: vector for table in of_arrow for name, vector in table.vectors().items()}
    for own in of_arrow:
        own.adopt(vectors)
    positions = [_matched(tables[0], table, files[0], file) for table, file in zip(tables, files, strict=True)]
    if not any(map(is_sparse, tables)):
        _reconcile([(table, own) for table, own in zip(tables, positions, strict=True) if isinstance(table, GridTable)])
        return StackedTable(tables, files, positions)
    import scipy.sparse as sp

    from pcakit._sources.sparse import SparseTable

    if not all(map(is_sparse, tables)):
        raise InputError("Sparse and dense files cannot be read as one table. Save them all the same way.")
    table = SparseTable(sp.vstack([vars(table)["matrix"] for table in tables], format="csr"))
    table.description = f"{len(tables)} files; {tables[0].description}"
    return table


def grids_in(table: Table) -> list[GridTable]:
    if isinstance(table, StackedTable):
        return [grid for member, _, _ in table.members for grid in grids_in(member)]
    return [table] if isinstance(table, GridTable) else []


def part_of(table: Table, file: str, columns: Positions, n_rows: int | None, na: Sequence[str]) -> Table:
    """These columns of its first rows, with gaps for the numbers among `na`."""
    if table.kind != "table" or (na and is_sparse(table)):
        asked = option("na") if na else option("take") + " or " + option("n_rows")
        kind = "a sparse matrix" if table.kind == "table" else table.kind
        raise InputError(asked, f" does not apply to {file!r}, which holds {kind}. Leave it out.")
    if not is_sparse(table):
        return StackedTable([table], [file], [columns], n_rows, gap_codes(na))
    part: Table = type(table)(vars(table)["matrix"][:n_rows][:, columns])  # type: ignore[call-arg]
    part.description, part.notes = table.description, table.notes
    return part


def _reconcile(grids: Sequence[tuple[GridTable, Positions]]) -> None:
    """Each file was judged alone. Share what one settles, and refuse what they read differently."""
    marks = {table.reading.decimal or "" for table, _ in grids} - {""}
    for table, own in grids:
        (first, positions), reading = grids[0], table.reading
        reading.decimal = reading.decimal or (min(marks) if len(marks) == 1 else None)
        if table.names is None and not np.array_equal(reading.places, first.reading.places):
            raise InputError(
                f"{table.file!r} and {first.file!r} have no header, and different empty columns. Add headers."
            )
        for mine, theirs in zip(own, positions, strict=True):
            differ = (reading.styles[mine] in _PERCENT) != (first.reading.styles[theirs] in _PERCENT)
            if differ and mine in table.numeric() and theirs in first.numeric():
                raise InputError(
                    f"{table.name(mine)!r} has a % sign in only one of {first.file!r} and {table.file!r}. "
                    "Make them agree."
                )


def _matched(first: Table, table: Table, first_file: str, file: str) -> Positions:
    """Where each column of the first file lies in this one."""
    if first.names is None or table.names is None:
        if (first.names is None) != (table.names is None):
            raise InputError(
                f"Only one of {first_file!r} and {file!r} seems to have a header.",
                advise("If both do, use", header=True),
            )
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
    """`positions` says where its columns lie in each file. It ends after `most` rows, and `codes` are gaps."""

    def __init__(
        self,
        tables: Sequence[Table],
        files: Sequence[str],
        positions: Sequence[Positions],
        most: int | None = None,
        codes: Any = (),
    ) -> None:
        self.members, self._most = list(zip(tables, files, positions, strict=True)), most
        self._codes = codes
        first, at = tables[0], {int(column): at for at, column in enumerate(positions[0])}
        is_whole, self.n_columns, self.labelled = len(at) == first.n_columns, len(at), first.labelled
        self.names = first.names if is_whole else list(map(first.name, at))
        self.numbers_as_text = [at[column] for column in first.numbers_as_text if column in at]
        self.groups = {
            name: range(at[own[0]], at[own[-1]] + 1) for name, own in first.groups.items() if at.keys() >= set(own)
        }
        self.n_rows = min(sum(table.n_rows for table in tables), most or 1 << 62)
        self.description = f"{len(tables)} files; " * (len(tables) > 1) + first.description
        if (key := at.get(-1 if first.id_column is None else first.id_column)) is not None:
            self.id_column = key if all(table.id_column in (None, own[key]) for table, _, own in self.members) else None
        self.is_text = any(getattr(table, "is_text", False) for table in tables)
        self.is_numbered = any(getattr(own, "is_numbered", False) for own in tables) and all(
            hasattr(own, "counter") for own in tables
        )
        for table in tables if self.is_numbered else ():
            vars(table)["is_numbered"] = True  # also the one whose range starts at 0

    @property
    def notes(self) -> Sequence[Finding]:  # type: ignore[override]
        notes = dict.fromkeys(note for table, _, _ in self.members for note in table.notes)
        is_whole = self.n_columns == self.members[0][0].n_columns
        return list(notes) if is_whole else about_columns(notes, set(self.names or ()))

    def reports(self, known: Sequence[str]) -> list[Finding]:
        return list(dict.fromkeys(note for table, _, _ in self.members for note in table.reports(known)))

    def places(self, rows: Positions) -> list[str] | None:
        found, first, files = list[str](), 0, [file for _, file, _ in self.members]
        shortened = os.path.basename if len(set(map(os.path.basename, files))) == len(files) else str
        for table, file, _ in self.members:
            if not isinstance(table, GridTable | StackedTable) or not grids_in(table):
                return None
            if len(self.members) == 1:
                return table.places(rows)
            n_rows = sum(part.source.n_rows for part in table.parts(NO_COLUMNS))
            own = rows[len(found) : np.searchsorted(rows, first + n_rows)] - first
            found += [f"{place} of {shortened(file)}" for place in table.places(own) or ()]
            first += n_rows
        return found

    def without_row(self, row: int, n_rows: int) -> str:
        return self.members[0][0].without_row(row, n_rows) if len(self.members) == 1 else ""

    def numeric(self) -> Positions:
        # Numbers in any file make a variable, so words in another are an error rather than a label.
        return np.flatnonzero(np.any([np.isin(own, table.numeric()) for table, _, own in self.members], axis=0))

    def empty(self) -> Positions:
        return np.flatnonzero(np.all([np.isin(own, table.empty()) for table, _, own in self.members], axis=0))

    def check_numeric(self, columns: Positions) -> None:
        for table, _, own in self.members:
            table.check_numeric(own[columns])

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        kinds = [table.dtype(own[columns]) for table, _, own in self.members]
        return np.dtype(np.float32 if all(map(counts_as_float32, kinds)) else float)

    def label_type(self, column: int) -> Any:
        kinds = {
            table.label_type(own[column]) if isinstance(table, StreamTable) else None for table, _, own in self.members
        }
        return kinds.pop() if len(kinds) == 1 else None

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        left = self._most or np.inf
        # One file may hold as numbers a label that another holds as text.
        are_alike = [len(self.members) == 1 or self.label_type(column) is not None for column in labels]
        with closing(self._of_members(variables, labels, size)) as chunks:
            for numbers, series, counter in chunks:
                rows, left = slice(int(min(left, len(numbers)))), left - len(numbers)
                series = [
                    own[rows] if alike else as_text(own[rows]) for own, alike in zip(series, are_alike, strict=True)
                ]
                if len(self._codes):
                    numbers = np.where(np.isin(numbers, self._codes.astype(numbers.dtype)), np.nan, numbers)
                yield Chunk(numbers[rows], series, None if counter is None else counter[rows])
                if left <= 0:
                    break

    def _of_members(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        for table, _, own in self.members:
            if isinstance(table, StreamTable):
                yield from table.chunks(own[variables], own[labels], size)
            else:
                for part in table.parts(own[variables], own[labels], 32 * size):
                    yield Chunk(part.to_array().astype(self.dtype(variables), copy=False), part.labels)
