"""The levels of a column of labels, in one spelling however they are stored."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from pcakit._base import InputError, natural_order
from pcakit._sources.table import distinct

if TYPE_CHECKING:
    import polars as pl

#: As labels, these are missing values. "None" and "-" are not: they often name a control group.
_MISSING = "", "NA", "N/A", "#N/A", "<NA>", "NaN", "nan"
MISSING_LEVEL = "(missing)"


def as_levels(labels: "pl.Series", na: Sequence[str]) -> "pl.Series":
    """Text, or null. A level is the same whether it is stored as 1, 1.0 or "1", and as True or "TRUE"."""
    import polars as pl

    if labels.dtype.is_nested() or labels.dtype in (pl.Binary, pl.Duration, pl.Object):
        raise InputError(f"The column {labels.name!r} holds {labels.dtype}. Give numbers or labels.")
    text = labels.cast(pl.String).str.strip_chars()
    text = text.str.replace(r"^(-?\d+)\.0+$|^(\d{4}-\d\d-\d\d)[ T]00:00:00[.0]*$", "${1}${2}")
    text = text.replace(["True", "TRUE", "False", "FALSE"], ["true", "true", "false", "false"])
    return text.replace(list({*_MISSING, *na}), None)


def in_order(levels: Iterable[str]) -> list[str]:
    return sorted(levels, key=lambda own: (natural_order(own), own))


def indicator_names(levels: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """For each variable, those of its categories' columns."""
    names = iter(distinct([f"{name}={level}" for name, own in levels.items() for level in own])[0])
    return {name: [next(names) for _ in own] for name, own in levels.items()}
