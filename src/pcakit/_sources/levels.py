"""The levels of a column of labels, in one spelling however they are stored."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pcakit._base import Array, InputError, Positions, in_bytes, listed, natural_order, option
from pcakit._base.memory import current_budget
from pcakit._findings import Finding, warning
from pcakit._sources.base import NO_COLUMNS
from pcakit._sources.row_values import run_length, runs_of
from pcakit._sources.table import MemoryTable, Table, distinct

if TYPE_CHECKING:
    import polars as pl

#: As labels, these are missing values. "None" and "-" are not: they often name a control group.
MISSING_LABELS = "NA", "N/A", "#N/A", "<NA>", "NaN", "nan"
#: In place of a code: a level that has no column; and a missing one, where that is to be a missing value.
UNSEEN_CODE, GAP_CODE = -1, -2
MISSING_LEVEL = "(missing)"
#: A whole number or a date, with zeros after it.
_PADDED = re.compile(r"(-?\d+)\.0+|(\d{4}-\d\d-\d\d)[ T]00:00:00[.0]*")
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
#: Bytes that a row's label takes while it is coded, and that a level takes while it is counted.
_LABEL_BYTES, _LEVEL_BYTES = 100, 200


class Levels(NamedTuple):
    #: Of each value as it is stored, in order of appearance. None is a missing one, and several may be the same.
    spellings: list[str | None]
    codes: Array  # of each row, a position in `spellings`


def composed(text: str) -> str:
    """In Unicode's form NFC, so that é is one level whether it was stored as one character or as two."""
    return unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    """As two answers are compared: whatever their case and their spaces."""
    return " ".join(composed(text).casefold().split())


def on_case(name: str, levels: Sequence[str]) -> list[Finding]:
    """They may be meant, as the genotypes Aa and AA are, so they stay apart."""
    by_case: dict[str, list[str]] = {}
    for level in levels:
        by_case.setdefault(level.casefold(), []).append(level)
    if not (alike := [level for group in by_case.values() if len(group) > 1 for level in group]):
        return []
    said = f"In {name!r} these differ only in case, and were taken as different levels: {listed(alike, 6)}."
    return [warning("case-of-levels", said, " If they are the same, spell them alike.")]


def as_levels(labels: "pl.Series", missing: Iterable[str]) -> Levels:
    """A level is the same whether it is stored as 1, 1.0 or "1", and as True or "TRUE".

    Arrow finds the distinct values, since it needs no threads and so works after a fork.
    """
    import polars as pl

    if labels.dtype.is_nested() or labels.dtype in (pl.Binary, pl.Duration, pl.Object):
        raise InputError(f"The column {labels.name!r} holds {labels.dtype}. Give numbers or labels.")
    gaps = {"", *missing}
    if labels.dtype.is_float():
        gaps.add("NaN")

    def spelled(stored: str | None) -> str | None:
        text = composed(stored or "").strip()
        if padded := _PADDED.fullmatch(text):
            text = padded[1] or padded[2]
        text = _BOOLEANS.get(text, text)
        return None if text in gaps else text

    coded = labels.cast(pl.String).to_arrow().dictionary_encode(null_encoding="encode")
    return Levels(list(map(spelled, coded.dictionary.to_pylist())), pl.Series(coded.indices).to_numpy())


def label_runs(table: Table, columns: Positions) -> Iterator[tuple[int, list["pl.Series"]]]:
    """These columns as labels, in runs of rows that the budget holds, each with its first row."""
    length = run_length(_LABEL_BYTES * len(columns), np.inf)
    if isinstance(table, MemoryTable) and table.slices_labels:
        for rows in runs_of(table.n_rows, length):
            yield rows.start, [table.label(column, rows) for column in columns.tolist()]
        return
    for part in table.parts(NO_COLUMNS, columns):
        for rows in runs_of(part.source.n_rows, length):
            yield part.first_row + rows.start, [series[rows] for series in part.labels]


def check_levels_fit(name: str, n_levels: int) -> None:
    """While they are counted, so that a column of ids is refused before it is all in memory."""
    if (size := _LEVEL_BYTES * n_levels) > current_budget():
        raise InputError(
            f"{name!r} has at least {n_levels:,} different values, which need over {in_bytes(size)} as levels. The "
            f"memory budget is {in_bytes(current_budget())}. If they are ids, leave the column out; or raise ",
            option("memory"),
            ".",
        )


def missing_categories(table: Table) -> set[str]:
    """In memory NA may be North America, since there a missing value is no text."""
    return {*table.origin.na, *(MISSING_LABELS if table.origin.files else ())}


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
