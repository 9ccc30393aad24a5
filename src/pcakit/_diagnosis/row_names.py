"""Rows as a sentence calls them."""

import numpy as np

from pcakit._base import Positions
from pcakit._sources import NO_COLUMNS, MemoryTable, Table
from pcakit._sources.levels import label_runs
from pcakit._wrappers.indicators import uncoded
from pcakit._wrappers.subset import has_row_names


def row_names(table: Table, first: int, count: int) -> list[str]:
    if isinstance(table, MemoryTable):
        if table.id_column is None and type(table.index).__name__ in ("RangeIndex", "NoneType"):
            return []
        return list(map(str, table.annotations(NO_COLUMNS, slice(first, first + count))[0]))
    for part in table.parts(NO_COLUMNS, memory=4e6) if has_row_names(table) else ():
        if first < part.first_row + part.source.n_rows:
            return list(map(str, part.row_names[first - part.first_row :][:count]))
    return []


def labels_of_row(table: Table, row: int, columns: list[int]) -> dict[int | None, str]:
    for first, run in label_runs(table, np.array(columns, np.intp)) if columns else ():
        if row < first + len(run[0]):
            return {column: str(labels[row - first]) for column, labels in zip(columns, run, strict=True)}
    return {}


def named_rows(table: Table, rows: Positions, most: int = 10) -> str:
    """The first of these rows, which ascend: by name, by their line in the file, or else by number."""
    table, shown, names = uncoded(table), rows[:most], list[object]()
    more = f" and {len(rows) - most:,} more" * (len(rows) > most)
    is_unnamed = isinstance(table, MemoryTable) and table.index is None and table.id_column is None
    for part in () if is_unnamed or not (table.labelled or table.id_column is not None) else table.parts(NO_COLUMNS):
        if part.row_names is None or type(part.row_names).__name__ == "RangeIndex" or len(names) == len(shown):
            break
        own = shown[(shown >= part.first_row) & (shown < part.first_row + len(part.row_names))]
        names += [part.row_names[row - part.first_row] for row in own.tolist()]
    if names and all(name is not None for name in names):
        return ", ".join(repr(str(name)) for name in names) + more
    if lines := table.places(shown):
        return ", ".join(lines) + more
    places = shown if table.origin.training_rows is None else table.origin.training_rows[shown]
    return f"{'rows' if len(rows) > 1 else 'row'} {', '.join(map(str, places))}{more} (counting from 0)"
