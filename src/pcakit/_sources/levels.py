"""The levels of a column of labels, in one spelling however they are stored."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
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
#: The code of a level that has no column.
UNSEEN_CODE = -1
#: The code of a missing label, where that is to be a missing value.
GAP_CODE = -2
#: What a missing label is called, where it is a level like any other.
MISSING_LEVEL = "(missing)"
#: A whole number or a date, with zeros after it.
_PADDED = re.compile(r"(-?\d+)\.0+|(\d{4}-\d\d-\d\d)[ T]00:00:00[.0]*")
_BOOLEANS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false"}
#: Bytes that a row's label takes while it is coded, and that a level takes while it is counted.
_LABEL_BYTES, _LEVEL_BYTES = 100, 200


class Levels(NamedTuple):
    """A column of labels as its distinct stored values, and which of them each row has."""

    #: The spelling of each stored value, in order of appearance. None is a missing one, and several may be the same.
    spellings: list[str | None]
    #: For each row, a position in `spellings`.
    codes: Array


def composed(text: str) -> str:
    """The text in Unicode's form NFC, so that é is one level whether it was one character or two."""
    return unicodedata.normalize("NFC", text)


def folded(text: str) -> str:
    """The text in one case and with single spaces, which is the form in which two answers are compared."""
    return " ".join(composed(text).casefold().split())


def on_case(name: str, levels: Sequence[str]) -> list[Finding]:
    """Warns of levels that differ only in case. They stay apart, since they may be meant, as Aa and AA are."""
    by_case: dict[str, list[str]] = {}
    for level in levels:
        by_case.setdefault(level.casefold(), []).append(level)
    alike = []
    for group in by_case.values():
        if len(group) > 1:
            alike += group
    if not alike:
        return []
    message = f"In {name!r} these differ only in case, and were taken as different levels: {listed(alike, 6)}."
    return [warning("case-of-levels", message, " If they are the same, spell them alike.")]


def as_levels(labels: "pl.Series", missing: Iterable[str]) -> Levels:
    """Codes a column of labels. An empty label is missing, and so is any that is spelt as in `missing`.

    A level is the same whether it is stored as 1, 1.0 or "1", and as True or "TRUE".
    Arrow finds the distinct values, since it needs no threads and so works after a fork.
    """
    import polars as pl

    from pcakit._sources.label_text import lacks_text_cast

    if lacks_text_cast(labels):
        raise InputError(f"The column {labels.name!r} holds {labels.dtype}. Give numbers or labels.")
    gaps = {"", *missing}
    if labels.dtype.is_float():
        gaps.add("NaN")

    coded = labels.cast(pl.String).to_arrow().dictionary_encode(null_encoding="encode")
    spellings = [_spelling_of(stored, gaps) for stored in coded.dictionary.to_pylist()]
    return Levels(spellings, pl.Series(coded.indices).to_numpy())


def _spelling_of(stored: str | None, gaps: set[str]) -> str | None:
    """The one spelling of a stored label, or None if it is a missing value."""
    if stored is None:
        return None
    text = composed(stored).strip()
    if padded := _PADDED.fullmatch(text):
        whole_number, date = padded.groups()
        text = date if whole_number is None else whole_number
    text = _BOOLEANS.get(text, text)
    return None if text in gaps else text


def label_runs(table: Table, columns: Positions) -> Iterator[tuple[int, list["pl.Series"]]]:
    """Yields these columns as labels, in runs of rows that the budget holds, each with its first row."""
    length = run_length(_LABEL_BYTES * len(columns), most_bytes=np.inf)
    if isinstance(table, MemoryTable) and table.slices_labels:
        for rows in runs_of(table.n_rows, length):
            yield rows.start, [table.label(column, rows) for column in columns.tolist()]
        return
    for part in table.parts(NO_COLUMNS, columns):
        for rows in runs_of(part.source.n_rows, length):
            yield part.first_row + rows.start, [series[rows] for series in part.labels]


def check_levels_fit(name: str, n_levels: int) -> None:
    """Refuses more levels than the budget holds. Called as they are counted, it stops a column of ids early."""
    size = _LEVEL_BYTES * n_levels
    if size > current_budget():
        raise InputError(
            f"{name!r} has at least {n_levels:,} different values, which need over {in_bytes(size)} as levels. The "
            f"memory budget is {in_bytes(current_budget())}. If they are ids, leave the column out; or raise ",
            option("memory"),
            ".",
        )


def missing_categories(table: Table) -> set[str]:
    """The spellings of a missing category in this table.

    The usual ones count only in files. In memory NA may be North America, since there a missing value is no text.
    """
    spellings = set(table.origin.na)
    if table.origin.files:
        spellings.update(MISSING_LABELS)
    return spellings


def by_value(levels: Iterable[str]) -> dict[float, str]:
    """The levels that spell numbers, by their values, since a sheet holds the code 01 as 1.

    A value that two levels spell is left out.
    """
    spellings_of: dict[float, list[str]] = {}
    for level in levels:
        with suppress(ValueError):
            spellings_of.setdefault(float(level), []).append(level)
    return {value: spellings[0] for value, spellings in spellings_of.items() if len(spellings) == 1}


def in_order(levels: Iterable[str]) -> list[str]:
    """The levels in natural order, so that a2 comes before a10."""
    return sorted(levels, key=lambda level: (natural_order(level), level))


def indicator_names(levels: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """For each categorical variable, the names of its indicators, such as "diet=vegan". No two are the same."""
    plain_names = [f"{variable}={level}" for variable, categories in levels.items() for level in categories]
    distinct_names, _ = distinct(plain_names)
    remaining = iter(distinct_names)
    return {variable: list(islice(remaining, len(categories))) for variable, categories in levels.items()}
