"""The rows of several tables, one after another."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import Positions
from pcakit._findings import Finding, about_columns
from pcakit._sources import NO_COLUMNS, Table, counts_as_float32
from pcakit._sources.label_text import as_text
from pcakit._sources.parsed import Chunk
from pcakit._sources.stream import CHUNKS_IN_MEMORY, ColumnarTable, StreamTable


class Member(NamedTuple):
    """One of the tables in a stack."""

    table: Table
    file: str
    positions: Positions  # of the stack's columns, in this table


def _numbered(table: Table) -> Table:
    """A copy of the table with its counter as the rows' names, even if that only counts from 0."""
    assert isinstance(table, ColumnarTable)
    numbered = table.copied()
    numbered.is_numbered = True
    return numbered


class StackedTable(StreamTable):
    """The rows of `tables`, which were read from `files`. `positions` says where the stack's columns lie in each.

    It ends after `most` rows, and a number that is among `codes` is a gap.
    """

    def __init__(
        self,
        tables: Sequence[Table],
        files: Sequence[str],
        positions: Sequence[Positions],
        most: int | None = None,
        codes: Any = (),
    ) -> None:
        self.members = [
            Member(table, file, columns) for table, file, columns in zip(tables, files, positions, strict=True)
        ]
        self._max_rows = most
        self._gap_codes = codes
        self._take_columns_of_first()
        self.n_rows = sum(table.n_rows for table in tables)
        if most:
            self.n_rows = min(self.n_rows, most)
        first = tables[0]
        self.labelled = first.labelled
        self.description = first.description
        if len(tables) > 1:
            self.description = f"{len(tables)} files; " + first.description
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
            self.members = [member._replace(table=_numbered(member.table)) for member in self.members]

    def _take_columns_of_first(self) -> None:
        """Gives the stack's columns the names and the roles that they have in the first table."""
        first, _, positions = self.members[0]
        in_stack = {int(column): position for position, column in enumerate(positions)}
        self.n_columns = len(in_stack)
        self.names = first.names if self.n_columns == first.n_columns else list(map(first.name, in_stack))
        self.numbers_as_text = [in_stack[column] for column in first.numbers_as_text if column in in_stack]
        self.groups = {
            name: range(in_stack[columns[0]], in_stack[columns[-1]] + 1)
            for name, columns in first.groups.items()
            if in_stack.keys() >= set(columns)
        }
        if first.id_column is not None and first.id_column in in_stack:
            id_column = in_stack[first.id_column]
            if all(member.table.id_column in (None, member.positions[id_column]) for member in self.members):
                self.id_column = id_column

    @property
    def notes(self) -> Sequence[Finding]:  # type: ignore[override]
        """The members' notes, each once, less any about columns that the stack leaves out."""
        notes = dict.fromkeys(note for member in self.members for note in member.table.notes)
        if self.n_columns == self.members[0].table.n_columns:
            return list(notes)
        assert self.names is not None
        return about_columns(notes, set(self.names))

    def transform_warnings(self, known: Sequence[str]) -> list[Finding]:
        return list(
            dict.fromkeys(finding for member in self.members for finding in member.table.transform_warnings(known))
        )

    def row_locations(self, rows: Positions) -> list[str] | None:
        base_names = {os.path.basename(member.file) for member in self.members}
        has_distinct_base_names = len(base_names) == len(self.members)
        places: list[str] = []
        first_row = 0
        for table, file, _ in self.members:
            if not table.origin.grids:
                return None
            if len(self.members) == 1:
                return table.row_locations(rows)
            end_row = first_row + sum(part.source.n_rows for part in table.parts(NO_COLUMNS))
            rows_in_file = rows[len(places) : np.searchsorted(rows, end_row)] - first_row
            places_in_file = table.row_locations(rows_in_file)
            if places_in_file is not None:
                file_name = os.path.basename(file) if has_distinct_base_names else str(file)
                places += [f"{place} of {file_name}" for place in places_in_file]
            first_row = end_row
        return places

    def advice_to_drop_row(self, row: int, n_rows: int) -> str:
        return self.members[0].table.advice_to_drop_row(row, n_rows) if len(self.members) == 1 else ""

    def numeric(self) -> Positions:
        # Numbers in any file make a variable, so words in another are an error rather than a label.
        is_numeric = [np.isin(member.positions, member.table.numeric()) for member in self.members]
        return np.flatnonzero(np.any(is_numeric, axis=0))

    def empty_columns(self) -> Positions:
        is_empty = [np.isin(member.positions, member.table.empty_columns()) for member in self.members]
        return np.flatnonzero(np.all(is_empty, axis=0))

    def check_numeric(self, columns: Positions) -> None:
        for member in self.members:
            member.table.check_numeric(member.positions[columns])

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        dtypes = [member.table.dtype(member.positions[columns]) for member in self.members]
        return np.dtype(np.float32 if all(map(counts_as_float32, dtypes)) else float)

    def label_type(self, column: int) -> Any:
        """The type that every member declares for a column, or None if they do not agree on one."""
        types = {
            table.label_type(positions[column]) if isinstance(table, StreamTable) else None
            for table, _, positions in self.members
        }
        return types.pop() if len(types) == 1 else None

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        n_rows_left = self._max_rows if self._max_rows else np.inf
        # One file may hold as numbers a label that another holds as text.
        needs_text = [len(self.members) > 1 and self.label_type(column) is None for column in labels]
        with closing(self._chunks_of_members(variables, labels, size)) as chunks:
            for numbers, series, counter in chunks:
                rows = slice(int(min(n_rows_left, len(numbers))))
                n_rows_left -= len(numbers)
                series = [
                    as_text(label[rows]) if is_text else label[rows]
                    for label, is_text in zip(series, needs_text, strict=True)
                ]
                if len(self._gap_codes):
                    numbers = np.where(np.isin(numbers, self._gap_codes.astype(numbers.dtype)), np.nan, numbers)
                yield Chunk(numbers[rows], series, None if counter is None else counter[rows])
                if n_rows_left <= 0:
                    break

    def _chunks_of_members(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        for table, _, positions in self.members:
            if isinstance(table, StreamTable):
                yield from table.chunks(positions[variables], positions[labels], size)
            else:
                for part in table.parts(positions[variables], positions[labels], CHUNKS_IN_MEMORY * size):
                    yield Chunk(part.to_array().astype(self.dtype(variables), copy=False), part.labels)
