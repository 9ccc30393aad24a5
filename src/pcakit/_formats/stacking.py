"""Several files as one table: their columns are matched, and what they read differently is refused."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from pcakit._base import InputError, Positions, listed, option
from pcakit._findings import advise
from pcakit._formats.arrays.libsvm import PairsTable
from pcakit._formats.gap_codes import gap_codes
from pcakit._formats.tables.grid import GridTable
from pcakit._formats.tables.spelling import BARE_PERCENT
from pcakit._sources import ColumnFinder, Table, nearest
from pcakit._sources.sparse import SparseTable
from pcakit._sources.stream import ColumnarTable
from pcakit._wrappers.stacked import StackedTable

_PERCENT = "%", BARE_PERCENT


def stacked(tables: Sequence[Table], files: Sequence[str]) -> Table:
    if all(table.origin.field.holds_cell_counts for table in tables):
        from pcakit._formats.cells.samples import SampleTable

        return SampleTable(tables, files)
    if not all(table.origin.field.is_free_form for table in tables):
        raise InputError("Single-cell files cannot be read as one table with other files. Save those as .h5ad too.")
    of_pairs = [table for table in tables if isinstance(table, PairsTable)]
    if len(of_pairs) == len(tables):
        return PairsTable.stacked(of_pairs)
    columnar = [table for table in tables if isinstance(table, ColumnarTable)]
    vectors = {name: vector for table in columnar for name, vector in table.vectors().items()}
    for table in columnar:
        table.adopt(vectors)
    positions = [_matched(tables[0], table, files[0], file) for table, file in zip(tables, files, strict=True)]
    matrices = [table.matrix for table in tables if isinstance(table, SparseTable)]
    if not matrices:
        _reconcile([(table, own) for table, own in zip(tables, positions, strict=True) if isinstance(table, GridTable)])
        return StackedTable(tables, files, positions)
    if len(matrices) < len(tables):
        raise InputError("Sparse and dense files cannot be read as one table. Save them all the same way.")
    joined = SparseTable(sp.vstack(matrices, format="csr"))
    joined.description = f"{len(tables)} files; {tables[0].description}"
    return joined


def part_of(table: Table, file: str, columns: Positions, n_rows: int | None, na: Sequence[str]) -> Table:
    """These columns of its first rows, with gaps for the numbers among `na`."""
    field = table.origin.field
    if not field.is_free_form or (na and table.origin.is_sparse):
        asked = option("na") if na else option("take") + " or " + option("n_rows")
        contents = "a sparse matrix" if field.is_free_form else field.name
        raise InputError(asked, f" does not apply to {file!r}, which holds {contents}. Leave it out.")
    if not isinstance(table, SparseTable):
        return StackedTable([table], [file], [columns], n_rows, gap_codes(na))
    part = SparseTable(table.matrix[:n_rows][:, columns])
    part.origin = table.origin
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
