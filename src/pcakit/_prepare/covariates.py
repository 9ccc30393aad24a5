"""Covariates and batches: columns of the data, or values that were given beside them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import Floats, InputError, counted, listed
from pcakit._base.errors import StrayCellError
from pcakit._sources import NO_COLUMNS, ColumnFinder, MemoryTable, Table, as_table, is_lazy
from pcakit._sources.levels import MISSING_LABELS, as_levels, in_order

FACTOR = re.compile(r"factor\((.*)\)", re.DOTALL)
MOST_CODES = 12


class Covariate(NamedTuple):
    name: str
    values: Floats  # a number for each row, or a position in `levels`
    levels: list[str] | None
    is_column: bool = True  # of the data, and not given beside them


def are_names(value: Any, table: Table) -> bool:
    """Rather than a value for each row. Values repeat, or are not all text or whole numbers."""
    if isinstance(value, str | int | np.integer):
        return True
    is_plain = isinstance(value, list | tuple | range)
    if not is_plain and (len(getattr(value, "shape", ())) != 1 or is_lazy(value)):
        return False
    if len(value) <= table.n_columns and all(isinstance(key, str) and key in (table.names or ()) for key in value):
        return True
    return is_plain and all(isinstance(key, str | int) for key in value) and len(set(value)) == len(value)


def find_columns(option: str, keys: Any, table: Table) -> dict[int, bool]:
    """The columns, and whether each was asked for as a factor."""
    finder, found = ColumnFinder(table), dict[int, bool]()
    for key in list[Any]([keys] if isinstance(keys, str | int | np.integer) else keys):
        factor = FACTOR.fullmatch(key) if isinstance(key, str) and key not in finder.positions else None
        found |= dict.fromkeys(finder.many(factor[1] if factor else key, option), bool(factor))
    return found


def read_columns(table: Table, columns: Mapping[int, bool]) -> list[Covariate]:
    try:
        numbers = table.numbers_in(np.array([at for at, is_factor in columns.items() if not is_factor], np.intp))
    except StrayCellError as error:
        raise InputError(
            f"{error.finding} Correct it, or if it names groups, ask for it as {f'factor({error.column})'!r}."
        ) from None
    found = {at: Covariate(table.name(at), values, None) for at, values in numbers.items()}
    if labels := sorted(set(columns) - set(numbers)):
        import polars as pl

        runs = [part.labels for part in table.parts(NO_COLUMNS, np.array(labels))]
        for at, pieces in zip(labels, zip(*runs, strict=True), strict=True):
            text = pl.concat(as_levels(own, (*MISSING_LABELS, *table.na)) for own in pieces)
            levels = in_order(text.drop_nulls().unique())
            are_numbers = pl.Series(levels, dtype=pl.String).cast(pl.Float64, strict=False).is_not_null()
            if (
                not columns[at]
                and pieces[0].dtype == pl.String
                and are_numbers.sum() > max(MOST_CODES, len(levels) / 2)
            ):
                words = listed(pl.Series(levels).filter(~are_numbers).to_list(), 3)
                raise InputError(
                    f"The covariate {table.name(at)!r} holds {are_numbers.sum():,} different numbers as text"
                    f"{f', beside {words}' * bool(words)}. Store it as numbers, or as categories if they name groups."
                )
            codes = text.cast(pl.Enum(levels), strict=False).to_physical().cast(pl.Float64).to_numpy()
            found[at] = Covariate(table.name(at), codes, levels)
    for name, values, *_ in found.values():
        if len(bad := np.flatnonzero(~np.isfinite(values))):
            raise InputError(
                f"The covariate {name!r} is {'missing' if np.isnan(values[bad[0]]) else 'infinite'} in row {bad[0]} "
                f"(counting from 0){f' and {len(bad) - 1:,} more' * (len(bad) > 1)}, and every row needs "
                "one. Fill that in, or remove such rows."
            )
    return [found[at] for at in columns]


def beside_table(option: str, values: Any, data: Table) -> Table:
    """Values that were given beside the data, checked against its rows."""
    values = values.compute() if is_lazy(values) else values
    if data.n_rows == 1 and np.size(values) * (np.ndim(values) < 2) > 1:  # the several covariates of one row
        values = dict(values) if hasattr(values, "iloc") else dict(enumerate(values))
    if data.n_rows == 1 and np.ndim(values) == 0:
        values = {name: np.ravel(own) for name, own in values.items()} if isinstance(values, Mapping) else [values]
    indexed = [own for own in (values.values() if isinstance(values, Mapping) else [values]) if hasattr(own, "iloc")]
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        values = values[:, None] if values.ndim == 1 else values
    elif len(getattr(values, "shape", ())) != 2 or isinstance(values, np.ndarray):
        import pandas as pd

        try:
            values = values.to_frame() if hasattr(values, "to_frame") else pd.DataFrame(values)
        except ValueError as error:
            raise InputError(f"{option} must hold a value for each row, or a row of them. ({error})") from None
    given, index = as_table(values), values.index if indexed else None
    runs = [(part.row_names, part.source.n_rows) for part in data.parts(NO_COLUMNS)]
    if given.n_rows != (n_rows := data.n_rows if isinstance(data, MemoryTable) else sum(own for _, own in runs)):
        raise InputError(f"{option} has {counted(given.n_rows, 'row')}, and the data have {n_rows:,}. They must agree.")
    if index is not None and runs[0][0] is not None and not (hasattr(runs[0][0], "take") and index.equals(runs[0][0])):
        is_unnamed = not hasattr(runs[0][0], "take") and list(index) == list(range(n_rows))
        if not is_unnamed and list(map(str, index)) != [str(name) for names, _ in runs for name in names]:
            raise InputError(
                f"The index of {option} differs from the data's. Align them, or pass an array to go by position."
            )
    return given


def _is_unnamed(table: Table) -> bool:
    return table.names is None or list(table.names) in ([""], list(map(str, range(table.n_columns))))


def matched(names: Sequence[str], given: Table) -> dict[str, int]:
    """By name. Covariates that had none, and all those of an array, go by position."""
    known = {} if _is_unnamed(given) else ColumnFinder(given).positions
    by_name = {name: known[name] for name in names if name in known}
    by_place = {
        name: known.get(str(at), at) for at, name in enumerate(names) if not known or name.startswith("regress_out[")
    }
    places = by_place | by_name
    if not places or (by_place and not given.n_columns == len(set(places.values())) == len(names)):
        raise InputError(
            f"covariates has {listed(list(known)) or counted(given.n_columns, 'column')}, and needs {listed(names)}, "
            "in that order."
        )
    return places


def given_values(option: str, values: Any, data: Table) -> list[Covariate]:
    """Each keeps its name, by which new data may hold it, unless the data have other values under that name."""
    given, known = beside_table(option, values, data), ColumnFinder(data).positions
    found = read_columns(given, dict.fromkeys(range(given.n_columns), False))
    for at, own in enumerate(found):
        is_named = not _is_unnamed(given)
        if is_named and own.name in known:
            with suppress(InputError):
                is_named = False
                (theirs,) = read_columns(data, {known[own.name]: own.levels is not None})
                is_named = theirs.levels == own.levels and np.array_equal(theirs.values, own.values)
        found[at] = own._replace(name=own.name if is_named else f"{option}[{at}]", is_column=False)
    return found


def as_in_training(found: Covariate, name: str, levels: list[str] | None) -> Covariate:
    if found.levels is None:
        return found
    if levels is None and len(found.values):
        raise InputError(
            f"The covariate {name!r} held numbers in the fit, and here has {listed(found.levels, 3)}. Convert it."
        )
    place = {level: at for at, level in enumerate(levels or ())}
    if unseen := [level for level in found.levels if level not in place]:
        raise InputError(
            f"The covariate {name!r} has {listed(unseen)}, which the fit did not see, so the effect is not known. "
            f"It saw {listed(levels or (), 8)}. Correct the spelling, or refit with such rows among the data."
        )
    return Covariate(name, np.array([place[level] for level in found.levels], float)[found.values.astype(int)], levels)
