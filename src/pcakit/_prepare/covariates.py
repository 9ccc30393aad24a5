"""Covariates and batches, read from the columns of a table."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import ROWS, InputError, listed
from pcakit._base.errors import StrayCellError
from pcakit._sources import ColumnFinder, Table, is_lazy
from pcakit._sources.levels import MISSING_LABELS, as_levels, check_levels_fit, in_order, label_runs
from pcakit._sources.row_values import ByRow, Collector, collected, each_run, room_for, run_length, runs_of

#: How a user asks for a column of numbers to be taken as groups.
FACTOR = re.compile(r"factor\((.*)\)", re.DOTALL)
#: Up to so many different numbers may be codes for groups.
MAX_CODES = 12


class Covariate(NamedTuple):
    """A number or a level for each row. One that has levels is a *factor*."""

    name: str
    #: A number for each row, or for a factor a position in `levels`.
    values: ByRow
    levels: list[str] | None
    #: Whether it is a column of the data, and was not given beside them.
    is_column: bool = True


def n_design_columns(levels: Sequence[str] | None) -> int:
    """How many columns of the design matrix a covariate takes: one for each level, or one for its numbers."""
    return len(levels) if levels else 1


def spelled(name: str, levels: Sequence[str] | None) -> str:
    """A covariate's name as an option would ask for it."""
    return name if levels is None else f"factor({name})"


def are_names(value: Any, table: Table) -> bool:
    """Whether an option's value names columns of the table, rather than holding a value for each row.

    Values for the rows repeat, or are not all text or whole numbers.
    """
    if isinstance(value, str | int | np.integer):
        return True
    is_plain = isinstance(value, list | tuple | range)
    if not is_plain and (len(getattr(value, "shape", ())) != 1 or is_lazy(value)):
        return False
    if len(value) <= table.n_columns and all(isinstance(key, str) and key in (table.names or ()) for key in value):
        return True
    return is_plain and all(isinstance(key, str | int) for key in value) and len(set(value)) == len(value)


def find_columns(option: str, keys: Any, table: Table) -> dict[int, bool]:
    """The columns that these keys name, each with whether it was asked for as a factor."""
    if isinstance(keys, str | int | np.integer):
        keys = [keys]
    finder = ColumnFinder(table)
    are_factors: dict[int, bool] = {}
    for key in keys:
        factor = None
        if isinstance(key, str) and key not in finder.positions:
            factor = FACTOR.fullmatch(key)
        for column in finder.positions_of(factor[1] if factor else key, option):
            are_factors[column] = factor is not None
    return are_factors


def read_columns(table: Table, are_factors: Mapping[int, bool]) -> list[Covariate]:
    """The covariates in these columns. Each is a factor if it is marked as one, or if it holds no numbers."""
    room = room_for(len(are_factors))
    try:
        numbers = _read_numbers(table, [column for column, is_factor in are_factors.items() if not is_factor], room)
    except StrayCellError as error:
        as_factor = f"factor({error.column})"
        raise InputError(f"{error.finding} Correct it, or if it names groups, ask for it as {as_factor!r}.") from None
    covariates = {column: Covariate(table.name(column), values, levels=None) for column, values in numbers.items()}
    labels = sorted(set(are_factors) - set(numbers))
    if labels:
        covariates |= _read_factors(table, {column: are_factors[column] for column in labels}, room)
    for covariate in covariates.values():
        _check_finite(covariate)
    return [covariates[column] for column in are_factors]


def _read_numbers(table: Table, columns: list[int], room: float) -> dict[int, ByRow]:
    """The values of those among these columns that hold numbers."""
    wanted = np.array(columns, np.intp)
    numeric = np.intersect1d(wanted, table.numeric())
    collectors = {column: Collector(room) for column in numeric.tolist()}
    if collectors:
        for part in table.parts(numeric):
            for rows in runs_of(part.source.n_rows, run_length(24 * len(numeric), np.inf)):
                run = part.source.load(ROWS, rows).toarray()
                for collector, values in zip(collectors.values(), run.T, strict=True):
                    collector.add(values.astype(float))
    in_labels = table.numbers_in(np.setdiff1d(wanted, numeric))
    numbers = {column: collector.whole() for column, collector in collectors.items()}
    return {**numbers, **in_labels}


def _read_factors(table: Table, asked_as_factors: Mapping[int, bool], room: float) -> dict[int, Covariate]:
    """These columns as factors. The levels are numbered as they appear, and again once their order is known."""
    import polars as pl

    columns = list(asked_as_factors)
    seen: dict[int, dict[str | None, int]] = {column: {} for column in columns}
    collectors = {column: Collector(room) for column in columns}
    text_columns = set()
    for _, run in label_runs(table, np.array(columns)):
        for column, labels in zip(columns, run, strict=True):
            spellings, codes = as_levels(labels, (*MISSING_LABELS, *table.origin.na))
            numbering = seen[column]
            numbers = [numbering.setdefault(level, len(numbering)) for level in spellings]
            check_levels_fit(table.name(column), len(numbering))
            collectors[column].add(np.array(numbers, np.int32)[codes])
            if labels.dtype == pl.String:
                text_columns.add(column)

    factors = {}
    for column in columns:
        name = table.name(column)
        levels = in_order(level for level in seen[column] if level is not None)
        if column in text_columns and not asked_as_factors[column]:
            _check_not_numbers(name, levels)
        positions: dict[str | None, float] = {level: position for position, level in enumerate(levels)}
        new_codes = [positions.get(level, np.nan) for level in seen[column]]
        factors[column] = Covariate(name, recoded(collectors.pop(column).whole(), new_codes, room), levels)
    return factors


def recoded(codes: ByRow, new_codes: Sequence[float], room: float) -> ByRow:
    """The codes with each i replaced by `new_codes[i]`."""
    lookup = np.array(new_codes, float)
    return collected((lookup[run.astype(np.intp)] for run in each_run(codes)), room)


def _check_not_numbers(name: str, levels: list[str]) -> None:
    """Refuses a column of text whose levels are mostly numbers, and too many to be codes."""
    import polars as pl

    numbers = pl.Series(levels, dtype=pl.String).cast(pl.Float64, strict=False).to_list()
    words = [level for level, number in zip(levels, numbers, strict=True) if number is None]
    n_numbers = len(levels) - len(words)
    if n_numbers > max(MAX_CODES, len(levels) / 2):
        beside = f", beside {listed(words, 3)}" if words else ""
        raise InputError(
            f"The covariate {name!r} holds {n_numbers:,} different numbers as text{beside}. Store it as numbers, or "
            "as categories if they name groups."
        )


def _check_finite(covariate: Covariate) -> None:
    n_bad = 0
    first_row = 0
    first_fault = ""
    for run in each_run(covariate.values):
        bad = np.flatnonzero(~np.isfinite(run))
        if len(bad) and not n_bad:
            problem = "missing" if np.isnan(run[bad[0]]) else "infinite"
            first_fault = f"{problem} in row {first_row + bad[0]}"
        n_bad += len(bad)
        first_row += len(run)
    if n_bad:
        others = f" and {n_bad - 1:,} more" if n_bad > 1 else ""
        raise InputError(
            f"The covariate {covariate.name!r} is {first_fault} (counting from 0){others}, and every row needs one. "
            "Fill that in, or remove such rows."
        )


def combinations(covariates: Sequence[Covariate]) -> tuple[ByRow, int]:
    """For each row, the rank of its combination of values among those that occur; and how many do occur."""
    combined, n_combinations = _ranks(covariates[0].values)
    for covariate in covariates[1:]:
        # The next covariate's rank is one more digit, in the base of its number of values.
        digits, base = _ranks(covariate.values)
        pairs = zip(each_run(combined), each_run(digits), strict=True)
        numbers = collected((high * base + low for high, low in pairs), room_for())
        combined, n_combinations = _ranks(numbers)
    return combined, n_combinations


def _ranks(values: ByRow) -> tuple[ByRow, int]:
    """Each value's rank among the distinct ones, and how many of those there are."""
    distinct = reduce(np.union1d, each_run(values), np.zeros(0))
    ranks = collected((np.searchsorted(distinct, run) for run in each_run(values)), room_for())
    return ranks, len(distinct)
