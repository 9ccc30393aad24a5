"""A long table, with one value on each row, as a wide one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from pcakit._base import Array, InputError, Positions, check_fits_in_memory, counted, listed, option_name
from pcakit._findings import Finding, advise, note
from pcakit._options.clashes import ARRAY
from pcakit._sources import ColumnFinder, Table
from pcakit._sources.annotated import AnnotatedTable
from pcakit._sources.levels import MISSING_LEVEL, as_levels
from pcakit._sources.stream import StoredTable

#: Beyond so many other columns, none is looked at for a label.
_MOST_OTHERS = 50


class PivotedTable(AnnotatedTable, StoredTable):
    reported: Sequence[Finding] = ()

    def reports(self, known: Sequence[str]) -> list[Finding]:
        return [finding for finding in self.reported if finding not in known]


class _Key(NamedTuple):
    """A column's levels, in the order in which they appear, and each row's."""

    levels: list[str | None]
    codes: Array

    @classmethod
    def of(cls, series: pl.Series) -> "_Key":
        spellings, stored = as_levels(series, ())
        code_of = {level: code for code, level in enumerate(dict.fromkeys(spellings))}
        return cls(list(code_of), np.array([code_of[level] for level in spellings], np.intp)[stored])

    def name(self, row: int) -> str:
        return self.levels[self.codes[row]] or MISSING_LEVEL


def _groups(keys: Sequence[_Key]) -> tuple[Positions, Positions]:
    """The first row of each combination of levels, ascending; and each row's combination."""
    combined = keys[0].codes
    for key in keys[1:]:
        combined = np.unique(combined * len(key.levels) + key.codes, return_inverse=True)[1]
    _, firsts, groups = np.unique(combined, return_index=True, return_inverse=True)
    return np.sort(firsts), np.argsort(np.argsort(firsts))[groups]


def pivoted(table: Table, names: Sequence[str], needed: Sequence[str] = ()) -> Table:
    """`names` are those of the rows' columns, of the variables' and of the values'.

    A model's `needed` variables that no row has are missing values, as they would be beside a row that has them.
    """
    if not table.origin.field.is_free_form:
        raise InputError(
            option_name("pivot"), f" is for a long table, and not for {table.origin.field.name}. Leave it out."
        )
    *of_rows, of_variables, of_values = (ColumnFinder(table).one(name, "pivot") for name in names)
    table.check_numeric(np.array([of_values]))
    others = [column for column in range(table.n_columns) if column not in (*of_rows, of_variables, of_values)]
    read = sorted([*of_rows, of_variables, *(others if len(others) <= _MOST_OTHERS else [])])
    check_fits_in_memory(40 * table.n_rows * (1 + len(read)), "Pivoting the table")
    parts = list(table.parts(np.array([of_values]), np.array(read)))
    values = np.concatenate([part.to_array()[:, 0] for part in parts])
    series = {column: pl.concat([part.labels[at] for part in parts]) for at, column in enumerate(read)}
    keys = {column: _Key.of(own) for column, own in series.items() if column not in others or not own.dtype.is_nested()}

    firsts, rows = _groups([keys[column] for column in of_rows])
    variables = keys[of_variables]
    _refuse_repeats(table, keys, of_rows, of_variables, names)
    wide_names = [level or MISSING_LEVEL for level in variables.levels]
    if (present := set(wide_names)).intersection(needed):
        wide_names += [name for name in needed if name not in present and name not in (table.names or ())]
    check_fits_in_memory(16 * len(firsts) * len(wide_names), "The pivoted table")
    wide = np.full((len(firsts), len(wide_names)), np.nan, values.dtype)
    wide[rows, variables.codes] = values

    is_label = {at: at in keys and np.array_equal(keys[at].codes, keys[at].codes[firsts][rows]) for at in others}
    labels = [*(of_rows if len(of_rows) > 1 else []), *(column for column in others if is_label[column])]
    row_names = [" / ".join(keys[column].name(row) for column in of_rows) for row in firsts.tolist()]
    index = pl.Series(" / ".join(map(table.name, of_rows)), row_names)
    if len(of_rows) == 1 and not series[of_rows[0]].dtype.is_(pl.String):
        index = series[of_rows[0]][firsts].alias(index.name)  # in its own type, so that the scores join on it
    result = PivotedTable(wide)
    result.origin = replace(table.origin, holder=ARRAY)
    result.annotate(wide_names, index, [series[at][firsts] for at in labels])
    result.notes, result.reported = [*table.notes, *result.notes], table.reports(())
    if lost := [table.name(at) for at in others if not is_label[at] and not _describes(keys.get(at), variables)]:
        result.notes.append(note("pivot", f"Left out in pivoting, as they differ within a row: {listed(lost)}."))
    result.description = ", ".join(filter(None, [table.description, "pivoted"]))
    return result


def _describes(key: _Key | None, variables: _Key) -> bool:
    """As a column of units does."""
    return key is not None and len(_groups([variables, key])[0]) == len(variables.levels)


def _refuse_repeats(
    table: Table, keys: dict[int, _Key], of_rows: list[int], of_variables: int, names: Sequence[str]
) -> None:
    used = [keys[column] for column in (*of_rows, of_variables)]
    firsts, cells = _groups(used)
    if len(firsts) == len(cells):
        return
    row = int(np.setdiff1d(np.arange(len(cells)), firsts)[0])
    said = f" found {counted(int(np.sum(cells == cells[row])), 'value')} for {listed([key.name(row) for key in used])}"
    for column in sorted(keys.keys() - {*of_rows, of_variables}, key=lambda column: len(keys[column].levels)):
        if len(keys[column].levels) <= len(cells) / 2 and len(_groups([*used, keys[column]])[0]) == len(cells):
            way = (*names[:-2], table.name(column), *names[-2:])
            raise InputError(option_name("pivot"), said, ".", advise("To tell them apart, use", pivot=way))
    raise InputError(
        option_name("pivot"),
        f"{said}, where a cell holds one. Average them first, or add the columns that tell them apart to the rows'.",
    )
