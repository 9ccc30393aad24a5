"""The levels of a column of labels, in one spelling however they are stored."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from pcakit._base import InputError, natural_order
from pcakit._sources.table import Table, distinct

if TYPE_CHECKING:
    import polars as pl

#: As labels, these are missing values. "None" and "-" are not: they often name a control group.
MISSING_LABELS = "NA", "N/A", "#N/A", "<NA>", "NaN", "nan"
MISSING_LEVEL = "(missing)"


def as_levels(labels: "pl.Series", missing: Iterable[str]) -> "pl.Series":
    """Text, or null. A level is the same whether it is stored as 1, 1.0 or "1", and as True or "TRUE"."""
    import polars as pl

    if labels.dtype.is_nested() or labels.dtype in (pl.Binary, pl.Duration, pl.Object):
        raise InputError(f"The column {labels.name!r} holds {labels.dtype}. Give numbers or labels.")
    text = (labels.fill_nan(None) if labels.dtype.is_float() else labels).cast(pl.String).str.strip_chars()
    text = text.str.replace(r"^(-?\d+)\.0+$|^(\d{4}-\d\d-\d\d)[ T]00:00:00[.0]*$", "${1}${2}")
    text = text.replace(["True", "TRUE", "False", "FALSE"], ["true", "true", "false", "false"])
    return text.replace(list({"", *missing}), None)


def missing_categories(table: Table) -> set[str]:
    """In memory NA may be North America, since there a missing value is no text."""
    return {*table.na, *(MISSING_LABELS if table.files else ())}


def by_value(levels: Iterable[str]) -> dict[float, str]:
    """Those that are numbers, unless two are one number. A sheet holds the code 01 as 1."""
    values: dict[float, list[str]] = {}
    for level in levels:
        with suppress(ValueError):
            values.setdefault(float(level), []).append(level)
    return {value: own[0] for value, own in values.items() if len(own) == 1}


def in_order(levels: Iterable[str]) -> list[str]:
    return sorted(levels, key=lambda own: (natural_order(own), own))


def indicator_names(levels: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """For each variable, those of its categories' columns."""
    names = iter(distinct([f"{name}={level}" for name, own in levels.items() for level in own])[0])
    return {name: [next(names) for _ in own] for name, own in levels.items()}
