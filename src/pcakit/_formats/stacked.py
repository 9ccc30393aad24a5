"""Several files as one table."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any, Self

import numpy as np

from pcakit._base import InputError, Positions, listed
from pcakit._formats.tables.grid import GridTable
from pcakit._formats.writers.tables import as_text
from pcakit._sources import ColumnFinder, Table, is_narrow, nearest
from pcakit._sources.stream import Chunk, StreamTable


def is_sparse(table: Table) -> bool:
    return hasattr(table, "matrix")


def stacked(tables: Sequence[Table], files: Sequence[str]) -> Table:
    if any(table.kind != "table" for table in tables):
        raise InputError(
            "Single-cell files cannot be read as one table, with one another or with other files. "
            "Join them first, as with anndata.concat."
        )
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
        self.numbers_as_text = first.numbers_as_text
        self.n_rows = sum(table.n_rows for table in tables)
        self.description = f"{len(tables)} files; {first.description}"
        if all(table.id_column == own[first.id_column or 0] for table, _, own in self._members):
            self.id_column = first.id_column

    @property
    def notes(self) -> Sequence[str]:  # type: ignore[override]
        return list(dict.fromkeys(note for table, _, _ in self._members for note in table.notes))

    def with_gaps(self, na: Sequence[str]) -> Self:
        stack = self.copied()
        stack._members = [(table.with_gaps(na), file, own) for table, file, own in self._members]
        return stack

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
