"""Rows as a sentence calls them."""

import numpy as np

from pcakit._base import Positions
from pcakit._sources import NO_COLUMNS, MemoryTable, Table
from pcakit._sources.levels import label_runs
from pcakit._wrappers.indicators import uncoded
from pcakit._wrappers.subset import has_row_names


def row_names(table: Table, first: int, count: int) -> list[str]:
    """The names of up to `count` rows from the `first` on, or none if the rows have no names."""
    if isinstance(table, MemoryTable):
        if table.id_column is None and type(table.index).__name__ in ("RangeIndex", "NoneType"):
            return []
        return list(map(str, table.annotations(NO_COLUMNS, slice(first, first + count))[0]))
    if not has_row_names(table):
        return []
    for part in table.parts(NO_COLUMNS, memory=4e6):
        if first < part.first_row + part.source.n_rows:
            return list(map(str, part.row_names[first - part.first_row :][:count]))
    return []


def labels_of_row(table: Table, row: int, columns: list[int]) -> dict[int | None, str]:
    """The labels that one row has in these columns, as text."""
    if not columns:
        return {}
    for first, run in label_runs(table, np.array(columns, np.intp)):
        if row < first + len(run[0]):
            return {column: str(labels[row - first]) for column, labels in zip(columns, run, strict=True)}
    return {}


def named_rows(table: Table, rows: Positions, max_shown: int = 10) -> str:
    """The first of these rows, which ascend: by name, by their line in the file, or else by number."""
    table = uncoded(table)
    shown = rows[:max_shown]
    and_others = f" and {len(rows) - max_shown:,} more" if len(rows) > max_shown else ""
    names = _names_of(table, shown)
    if names and all(name is not None for name in names):
        return ", ".join(repr(str(name)) for name in names) + and_others
    places = table.row_locations(shown)
    if places:
        return ", ".join(places) + and_others
    training_rows = table.origin.training_rows
    positions = shown if training_rows is None else training_rows[shown]
    noun = "rows" if len(rows) > 1 else "row"
    return f"{noun} {', '.join(map(str, positions))}{and_others} (counting from 0)"


def _names_of(table: Table, rows: Positions) -> list[object]:
    """The names of these ascending rows, or none if the table's rows are only numbered."""
    has_no_index = isinstance(table, MemoryTable) and table.index is None
    if table.id_column is None and (has_no_index or not table.labelled):
        return []
    names: list[object] = []
    for part in table.parts(NO_COLUMNS):
        if part.row_names is None or type(part.row_names).__name__ == "RangeIndex" or len(names) == len(rows):
            break
        in_part = rows[(rows >= part.first_row) & (rows < part.first_row + len(part.row_names))]
        names += [part.row_names[row - part.first_row] for row in in_part.tolist()]
    return names
