"""Covariates and batches: columns of the data, or values that were given beside them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import ROWS, InputError, counted, listed, option_name
from pcakit._base.errors import StrayCellError
from pcakit._sources import NO_COLUMNS, ColumnFinder, MemoryTable, Table, as_table, is_lazy
from pcakit._sources.levels import MISSING_LABELS, as_levels, check_levels_fit, composed, in_order, label_runs
from pcakit._sources.row_values import ByRow, Collector, collected, each_run, room_for, run_length, runs_of

FACTOR = re.compile(r"factor\((.*)\)", re.DOTALL)
MOST_CODES = 12


class Covariate(NamedTuple):
    name: str
    values: ByRow  # a number for each row, or a position in `levels`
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
    room = room_for(len(columns))
    try:
        numbers = _read_numbers(table, [at for at, is_factor in columns.items() if not is_factor], room)
    except StrayCellError as error:
        raise InputError(
            f"{error.finding} Correct it, or if it names groups, ask for it as {f'factor({error.column})'!r}."
        ) from None
    found = {at: Covariate(table.name(at), values, None) for at, values in numbers.items()}
    if labels := sorted(set(columns) - set(numbers)):
        found |= _read_factors(table, {at: columns[at] for at in labels}, room)
    for covariate in found.values():
        _check_finite(covariate)
    return [found[at] for at in columns]


def _read_numbers(table: Table, columns: list[int], room: float) -> dict[int, ByRow]:
    """Those of these columns that hold numbers."""
    wanted = np.array(columns, np.intp)
    numeric = np.intersect1d(wanted, table.numeric())
    collectors = {at: Collector(room) for at in numeric.tolist()}
    for part in table.parts(numeric) if collectors else ():
        for rows in runs_of(part.source.n_rows, run_length(24 * len(numeric), np.inf)):
            values = part.source.load(ROWS, rows).toarray()
            for collector, column in zip(collectors.values(), values.T, strict=True):
                collector.add(column.astype(float))
    of_labels = table.numbers_in(np.setdiff1d(wanted, numeric))
    return {**{at: collector.whole() for at, collector in collectors.items()}, **of_labels}


def _read_factors(table: Table, columns: Mapping[int, bool], room: float) -> dict[int, Covariate]:
    """The levels are numbered as they appear, and again once their order is known."""
    import polars as pl

    seen = {at: dict[str | None, int]() for at in columns}
    collectors, text_columns = {at: Collector(room) for at in columns}, set[int]()
    for _, run in label_runs(table, np.array(list(columns))):
        for at, labels in zip(columns, run, strict=True):
            spellings, codes = as_levels(labels, (*MISSING_LABELS, *table.origin.na))
            numbers = [seen[at].setdefault(level, len(seen[at])) for level in spellings]
            check_levels_fit(table.name(at), len(seen[at]))
            collectors[at].add(np.array(numbers, np.int32)[codes])
            if labels.dtype == pl.String:
                text_columns.add(at)
    found = {}
    for at, is_factor in columns.items():
        levels = in_order(level for level in seen[at] if level is not None)
        if at in text_columns and not is_factor:
            _check_not_numbers(table.name(at), levels)
        place: dict[str | None, float] = {level: number for number, level in enumerate(levels)}
        places = [place.get(level, np.nan) for level in seen[at]]
        found[at] = Covariate(table.name(at), _recoded(collectors.pop(at).whole(), places, room), levels)
    return found


def _recoded(codes: ByRow, places: Sequence[float], room: float) -> ByRow:
    new = np.array(places, float)
    return collected((new[run.astype(np.intp)] for run in each_run(codes)), room)


def _check_not_numbers(name: str, levels: list[str]) -> None:
    import polars as pl

    numbers = pl.Series(levels, dtype=pl.String).cast(pl.Float64, strict=False).to_list()
    words = [level for level, number in zip(levels, numbers, strict=True) if number is None]
    if (n_numbers := len(levels) - len(words)) > max(MOST_CODES, len(levels) / 2):
        beside = f", beside {listed(words, 3)}" if words else ""
        raise InputError(
            f"The covariate {name!r} holds {n_numbers:,} different numbers as text{beside}. Store it as numbers, or "
            "as categories if they name groups."
        )


def _check_finite(covariate: Covariate) -> None:
    n_bad, first_row, fault = 0, 0, ""
    for run in each_run(covariate.values):
        bad = np.flatnonzero(~np.isfinite(run))
        if len(bad) and not n_bad:
            fault = f"{'missing' if np.isnan(run[bad[0]]) else 'infinite'} in row {first_row + bad[0]}"
        n_bad, first_row = n_bad + len(bad), first_row + len(run)
    if n_bad:
        more = f" and {n_bad - 1:,} more" if n_bad > 1 else ""
        raise InputError(
            f"The covariate {covariate.name!r} is {fault} (counting from 0){more}, and every row needs one. Fill that "
            "in, or remove such rows."
        )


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
            raise InputError(
                option_name(option), f" must hold a value for each row, or a row of them. ({error})"
            ) from None
    given, index = as_table(values), values.index if indexed else None
    runs = [(part.row_names, part.source.n_rows) for part in data.parts(NO_COLUMNS)]
    if given.n_rows != (n_rows := data.n_rows if isinstance(data, MemoryTable) else sum(own for _, own in runs)):
        raise InputError(
            option_name(option), f" has {counted(given.n_rows, 'row')}, and the data have {n_rows:,}. They must agree."
        )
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
                is_named = theirs.levels == own.levels and _are_equal(theirs.values, own.values)
        found[at] = own._replace(name=own.name if is_named else f"{option}[{at}]", is_column=False)
    return found


def combinations(covariates: Sequence[Covariate]) -> tuple[ByRow, int]:
    """For each row, the rank of its combination of values among those that occur; and their number."""

    def ranks(values: ByRow) -> tuple[ByRow, int]:
        distinct = reduce(np.union1d, each_run(values), np.zeros(0))
        return collected((np.searchsorted(distinct, run) for run in each_run(values)), room_for()), len(distinct)

    combined, count = ranks(covariates[0].values)
    for covariate in covariates[1:]:
        last, base = ranks(covariate.values)
        pairs = zip(each_run(combined), each_run(last), strict=True)
        combined, count = ranks(collected((high * base + low for high, low in pairs), room_for()))
    return combined, count


def _are_equal(first: ByRow, second: ByRow) -> bool:
    return len(first) == len(second) and all(map(np.array_equal, each_run(first), each_run(second)))


def as_in_training(found: Covariate, name: str, levels: list[str] | None) -> Covariate:
    if found.levels is None:
        return found
    if levels is None and len(found.values):
        raise InputError(
            f"The covariate {name!r} held numbers in the fit, and here has {listed(found.levels, 3)}. Convert it."
        )
    place = {composed(level).strip(): at for at, level in enumerate(levels or ())}
    if unseen := [level for level in found.levels if level not in place]:
        raise InputError(
            f"The covariate {name!r} has {listed(unseen)}, which the fit did not see, so the effect is not known. "
            f"It saw {listed(levels or (), 8)}. Correct the spelling, or refit with such rows among the data."
        )
    return Covariate(name, _recoded(found.values, [place[level] for level in found.levels], room_for()), levels)
