"""Finding a fit's covariates among new rows, or beside them, and coding them as the fit did."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pcakit._base import InputError, Positions, counted, listed, option
from pcakit._prepare.calendar import dated, read_dated
from pcakit._prepare.covariates import Covariate, read_columns, recoded
from pcakit._prepare.covariates_beside import beside_table, is_unnamed
from pcakit._sources import ColumnFinder, Table
from pcakit._sources.levels import composed
from pcakit._sources.row_values import room_for


class _Location(NamedTuple):
    table: Table
    column: int


def read_for_new_rows(
    names: Sequence[str], levels: Sequence[list[str] | None], table: Table, variables: Positions, beside: Any
) -> tuple[Covariate, ...]:
    """The covariates that had these names and levels in the fit. Values `beside` the table come before its columns."""
    covariates: dict[str, Covariate] = {}
    if beside is None:
        for name, training_levels in zip(names, levels, strict=True):
            asked = dated(name, table)
            if asked is not None and (asked.part is None) == (training_levels is None):
                covariates[name] = read_dated(asked, table)
    locations = _locate([name for name in names if name not in covariates], table, variables, beside)
    for holder in {location.table for location in locations.values()}:
        columns = {name: location.column for name, location in locations.items() if location.table is holder}
        are_factors = {column: levels[names.index(name)] is not None for name, column in columns.items()}
        covariates.update(zip(columns, read_columns(holder, are_factors), strict=True))
    return tuple(
        _as_in_training(covariates[name], name, training_levels)
        for name, training_levels in zip(names, levels, strict=True)
    )


def _locate(names: Sequence[str], table: Table, variables: Positions, beside: Any) -> dict[str, _Location]:
    """The table and the column that hold each of these covariates."""
    columns = ColumnFinder(table).positions
    # In an array of just the variables, V1 is one of them, and not the V1 of the training table.
    taken = set(variables.tolist()) if table.names is None else set()
    locations = {
        name: _Location(table, columns[name]) for name in names if name in columns and columns[name] not in taken
    }
    if beside is not None:
        values = beside_table("covariates", beside, table)
        for name, column in _match(names, values).items():
            locations[name] = _Location(values, column)
    absent = [name for name in names if name not in locations]
    if absent:
        raise _lacking_error(absent, table)
    return locations


def _lacking_error(absent: list[str], table: Table) -> InputError:
    to_add = "a column of that name" if len(absent) == 1 else "columns of those names"
    if table.names is None:
        to_add += ", in a frame whose variables are named as in the model"
    remedy = "give transform their values as covariates="
    if table.origin.files:
        remedy = "join a sample sheet with " + option("labels")
    return InputError(
        f"The model removes the effect of {listed(absent)}, which the data lack. Add {to_add}, or ", remedy, "."
    )


def _match(names: Sequence[str], beside: Table) -> dict[str, int]:
    """The column of `beside` for each covariate that it holds.

    Covariates are matched by name. Those that had none, and all those of an array, go by position.
    """
    named = {} if is_unnamed(beside) else ColumnFinder(beside).positions
    by_name = {name: named[name] for name in names if name in named}
    by_position = {
        name: named.get(str(position), position)
        for position, name in enumerate(names)
        if not named or name.startswith("regress_out[")
    }
    columns = by_position | by_name
    is_one_to_one = beside.n_columns == len(set(columns.values())) == len(names)
    if not columns or (by_position and not is_one_to_one):
        held = listed(list(named)) or counted(beside.n_columns, "column")
        raise InputError(f"covariates has {held}, and needs {listed(names)}, in that order.")
    return columns


def _as_in_training(covariate: Covariate, name: str, levels: list[str] | None) -> Covariate:
    """The covariate with its values as positions in the fit's `levels`, if it is a factor."""
    if covariate.levels is None:
        return covariate
    if levels is None and len(covariate.values):
        raise InputError(
            f"The covariate {name!r} held numbers in the fit, and here has {listed(covariate.levels, 3)}. Convert it."
        )
    positions = {composed(level).strip(): position for position, level in enumerate(levels or ())}
    unseen = [level for level in covariate.levels if level not in positions]
    if unseen:
        raise InputError(
            f"The covariate {name!r} has {listed(unseen)}, which the fit did not see, so the effect is not known. "
            f"It saw {listed(levels or (), 8)}. Correct the spelling, or refit with such rows among the data."
        )
    new_codes = [positions[level] for level in covariate.levels]
    return Covariate(name, recoded(covariate.values, new_codes, room_for()), levels)
