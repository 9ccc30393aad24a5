"""What a model remembers of how its training table was read, and whether a new table must be opened again for it.

Throughout, `trained` is what the model remembers, and `names` are the columns that it reads.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pcakit._base import InputError
from pcakit._formats.scanning.opening import Opening
from pcakit._formats.scanning.settings import Settings
from pcakit._sources import Table

#: The entries of `trained` that change a scanned table's values, and those that change any other table's.
_CHANGE_SCANNED = {"na", "ratings", "pivot", "keep_totals", "zeros_are_gaps"}
_CHANGE_UNSCANNED = {"na", "ratings", "zeros_are_gaps", "proteins"}
#: A file that differs from the training file in one of these cannot be used as it was first read.
_NEED_THE_FILE = {"na", "units", "ratings", "pivot"}


class Changes(NamedTuple):
    """How a table is to be opened again for a model."""

    options: dict[str, Any]  # of `scan`
    seeks_totals: bool


def remembered(settings: Settings, opening: Opening) -> dict[str, Any]:
    """The record of how a table was read that a model keeps. It has only the entries that apply."""
    entries = {
        "id_column": opening.id_column if opening.is_transposed else None,
        "left_out": opening.left_out if opening.is_transposed else None,
        "pivot": opening.pivot,
        "ratings": opening.ratings,
        "transpose": opening.n_variables is not None or opening.protein_measure is not None,
        "n_variables": opening.n_variables,
        "proteins": opening.protein_measure,
        "na": opening.na,
        "zeros_are_gaps": opening.zeros_are_gaps,
        "encoding": settings.options.get("encoding"),
        "keep_totals": settings.keeps_totals,
        "totals": opening.has_totals,
    }
    reading = {name: value for name, value in entries.items() if value}
    if opening.grids:
        from pcakit._formats.scanning.units import remembered_spelling

        reading |= remembered_spelling(opening.grids)
    return reading


def changes_for_scanned(
    settings: Settings, opening: Opening, table: Table, trained: dict[str, Any], names: Sequence[str] | None
) -> Changes | None:
    """How to open a scanned table again as the training table was read, or None if it will do as it is."""
    if trained is settings.trained or not table.origin.field.is_free_form:
        return None
    is_upright = _is_upright(table, trained, names)
    was_transposed = bool(trained.get("transpose"))
    must_turn = was_transposed and not opening.is_transposed and not is_upright
    must_turn_back = not was_transposed and opening.turn is not None and not is_upright
    is_wrong_way_up = must_turn or must_turn_back

    reading = remembered(settings, opening)
    differences = _differences(reading, trained)
    # Another search has other protein groups.
    has_other_proteins = "proteins" in reading and was_transposed and ("proteins" in differences or not is_upright)
    # A row's score should not depend on the others, so totals are sought only if the training table had some.
    seeks_totals = bool(trained.get("totals"))
    lost_rows = opening.has_totals and not seeks_totals
    has_other_values = bool(differences & trained.keys() & _CHANGE_SCANNED) or has_other_proteins or lost_rows
    may_be_misspelled = bool(differences and opening.grids)
    if not (is_wrong_way_up or has_other_values or may_be_misspelled):
        return None

    gone = None if settings.files is None else settings.files.first_gone()
    if gone:
        if is_wrong_way_up or differences & _NEED_THE_FILE:
            raise InputError(f"{gone!r} must be read again as the model's file was, and is gone. Restore it.")
        return None
    return Changes(options={"transpose": must_turn} if is_wrong_way_up else {}, seeks_totals=seeks_totals)


def changes_for_unscanned(
    table: Table, trained: dict[str, Any], names: Sequence[str] | None, without_totals: bool
) -> Changes | None:
    """How to open a frame, an array or batches as the training table was read, or None if they will do as they are."""
    is_long = "pivot" in trained and set(trained["pivot"]) <= set(table.names or ())
    must_turn = False
    if trained.get("transpose") and names and table.names:
        must_turn = set(names).isdisjoint(table.names)
    seeks_totals = without_totals and "totals" in trained
    must_reshape = is_long or must_turn
    if must_reshape or seeks_totals or trained.keys() & _CHANGE_UNSCANNED:
        return Changes(options={"transpose": must_turn}, seeks_totals=seeks_totals)
    return None


def _is_upright(table: Table, trained: dict[str, Any], names: Sequence[str] | None) -> bool:
    """Whether the table has the model's variables as its columns, and so is the right way up as it is."""
    if names:
        return set(names).issubset(table.names or ())
    n_variables = trained.get("n_variables")
    return table.n_columns == n_variables and table.n_rows != n_variables


def _differences(reading: dict[str, Any], trained: dict[str, Any]) -> set[str]:
    """The entries in which two records of reading differ. There are none if the model remembers nothing."""
    if not trained:
        return set()
    new = _comparable(reading)
    old = _comparable(trained)
    return {key for key in new | old if new.get(key) != old.get(key)}


def _comparable(reading: dict[str, Any]) -> dict[str, Any]:
    """A record of reading without what depends on the table's numbers, and with one type for each list."""
    return reading | {
        "ratings": tuple(reading.get("ratings", ())),
        "pivot": tuple(reading.get("pivot", ())),
        "units": {name: sign for name, (sign, _size) in reading.get("units", {}).items()},
        "na": set(reading.get("na", ())),
        "n_variables": None,
        "totals": None,
    }
