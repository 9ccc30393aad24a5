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
    """One table with the rows of each file's table in turn, and the columns in the order of the first."""
    if all(table.origin.field.holds_cell_counts for table in tables):
        from pcakit._formats.cells.samples import SampleTable

        return SampleTable(tables, files)
    if not all(table.origin.field.is_free_form for table in tables):
        raise InputError("Single-cell files cannot be read as one table with other files. Save those as .h5ad too.")
    libsvm_tables = [table for table in tables if isinstance(table, PairsTable)]
    if len(libsvm_tables) == len(tables):
        return PairsTable.stacked(libsvm_tables)
    _share_vector_columns([table for table in tables if isinstance(table, ColumnarTable)])
    positions = [_matched(tables[0], table, files[0], file) for table, file in zip(tables, files, strict=True)]
    matrices = [table.matrix for table in tables if isinstance(table, SparseTable)]
    if not matrices:
        grids = [
            (table, columns) for table, columns in zip(tables, positions, strict=True) if isinstance(table, GridTable)
        ]
        _reconcile(grids)
        return StackedTable(tables, files, positions)
    if len(matrices) < len(tables):
        raise InputError("Sparse and dense files cannot be read as one table. Save them all the same way.")
    joined = SparseTable(sp.vstack(matrices, format="csr"))
    joined.description = f"{len(tables)} files; {tables[0].description}"
    return joined


def part_of(table: Table, file: str, columns: Positions, n_rows: int | None, na: Sequence[str]) -> Table:
    """A table of these columns of the first `n_rows` rows, with gaps for the numbers among `na`."""
    field = table.origin.field
    if not field.is_free_form or (na and table.origin.is_sparse):
        asked = option("na") if na else option("take") + " or " + option("n_rows")
        contents = "a sparse matrix" if field.is_free_form else field.name
        raise InputError(asked, f" does not apply to {file!r}, which holds {contents}. Leave it out.")
    if not isinstance(table, SparseTable):
        return StackedTable([table], [file], [columns], n_rows, gap_codes(na))
    part = SparseTable(table.matrix[:n_rows][:, columns])
    part.origin = table.origin
    part.description = table.description
    part.notes = table.notes
    return part


def _share_vector_columns(tables: Sequence[ColumnarTable]) -> None:
    """Has each table adopt the columns of vectors that any of them has."""
    vectors = {name: vector for table in tables for name, vector in table.vectors().items()}
    for table in tables:
        table.adopt(vectors)


def _reconcile(grids: Sequence[tuple[GridTable, Positions]]) -> None:
    """Gives every text file or sheet the decimal mark that any settles, and refuses what they read differently.

    Each was judged alone, and comes with the positions at which it has the common columns.
    """
    if not grids:
        return
    marks = {table.reading.decimal for table, _ in grids if table.reading.decimal}
    shared_mark = marks.pop() if len(marks) == 1 else None
    first, first_columns = grids[0]
    for table, columns in grids:
        reading = table.reading
        if not reading.decimal:
            reading.decimal = shared_mark
        if table.names is None and not np.array_equal(reading.places, first.reading.places):
            raise InputError(
                f"{table.file!r} and {first.file!r} have no header, and different empty columns. Add headers."
            )
        for column, first_column in zip(columns, first_columns, strict=True):
            is_percent = reading.styles[column] in _PERCENT
            is_first_percent = first.reading.styles[first_column] in _PERCENT
            if is_percent != is_first_percent and column in table.numeric() and first_column in first.numeric():
                raise InputError(
                    f"{table.name(column)!r} has a % sign in only one of {first.file!r} and {table.file!r}. "
                    "Make them agree."
                )


def _matched(first: Table, table: Table, first_file: str, file: str) -> Positions:
    """The position in `table` of each column of the first file. Files with different columns are refused."""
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
    positions = ColumnFinder(table).positions
    absent = [name for name in first.names if name not in positions]
    extra = sorted(set(positions) - set(first.names))
    remedy = "Give every file the same columns."
    if absent:
        if extra:
            remedy = nearest(absent[0], extra)
        raise InputError(f"{file!r} lacks {listed(absent)}, which {first_file!r} has. {remedy}")
    if extra:
        raise InputError(f"{first_file!r} lacks {listed(extra)}, which {file!r} has. {remedy}")
    return np.array([positions[name] for name in first.names], np.intp)
