"""The rows of several tables, one after another."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from pcakit._base import Positions
from pcakit._findings import Finding, about_columns
from pcakit._sources import NO_COLUMNS, Table, counts_as_float32
from pcakit._sources.label_text import as_text
from pcakit._sources.parsed import Chunk
from pcakit._sources.stream import ColumnarTable, StreamTable


def _numbered(table: Table) -> Table:
    """The table with its counter as the rows' names, even if that only counts from 0."""
    assert isinstance(table, ColumnarTable)
    numbered = table.copied()
    numbered.is_numbered = True
    return numbered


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
        self.origin = first.origin
        self.amend_origin(
            grids=[grid for table in tables for grid in table.origin.grids],
            cautions=[caution for table in tables for caution in table.origin.cautions],
        )
        streams = [table for table in tables if isinstance(table, StreamTable)]
        self.is_text = any(stream.is_text for stream in streams)
        are_all_columnar = all(isinstance(table, ColumnarTable) for table in tables)
        self.is_numbered = are_all_columnar and any(stream.is_numbered for stream in streams)
        if self.is_numbered:
            self.members = [(_numbered(table), file, columns) for table, file, columns in self.members]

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
            if not table.origin.grids:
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
