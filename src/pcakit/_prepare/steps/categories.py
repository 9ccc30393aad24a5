"""`categorical`: a column of 0 and 1 for each category, over the root of the category's share of the rows.

Beside standardised numbers that gives factor analysis of mixed data (J. Pagès, Revue de Statistique Appliquée 52(4),
2004), and alone it gives multiple correspondence analysis. A variable of m categories has the variance m − 1.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import Floats, InputError, counted, listed, option, option_name, option_value, stored
from pcakit._findings import Finding, advise, note
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import AddsColumns, Coded, ReadsLabels
from pcakit._prepare.step import Phase, learned
from pcakit._sources import ColumnFinder, Columns, Table, choose_variables
from pcakit._sources.levels import (
    MISSING_LEVEL,
    as_levels,
    check_levels_fit,
    in_order,
    indicator_names,
    label_runs,
    missing_categories,
    on_case,
)
from pcakit._wrappers.indicators import IndicatorTable, uncoded

#: A category is rare if it has fewer rows than this.
_FEW_ROWS = 5
#: A category is also rare if it has less than this fraction of an even share of the rows.
_RARE = 0.1
#: Up to so many levels, a column may have nearly one for each row.
_FEW_LEVELS = 10


@dataclass(frozen=True, eq=False)
class Categories(AddsColumns, ReadsLabels):
    """Adds an indicator for each category of some columns. The indicators are the last variables."""

    name = "categories"
    phase = Phase.CODE
    options = ("categorical",)
    saved: ClassVar = {"names": stored.are_texts, "levels": stored.each(stored.are_texts), "shares": stored.is_vector}

    #: The names of the coded columns, and the categories of each.
    names: Sequence[str] = ()
    levels: Sequence[Sequence[str]] = ()
    #: The share of the training rows in each category.
    shares: Floats = learned()
    #: The value of the option: columns, or True for all those of text.
    wanted: Any = None

    @classmethod
    def asked(cls, categorical: Any = None) -> Self | None:
        return None if categorical is None else cls(wanted=categorical)

    @property
    def by_name(self) -> dict[str, Sequence[str]]:
        """The categories of each coded column, by its name."""
        return dict(zip(self.names, self.levels, strict=True))

    @property
    def n_indicators(self) -> int:
        return sum(map(len, self.levels))

    def facts(self) -> dict[str, Any]:
        return {"codes_categories": True, "levels": self.by_name, "n_indicators": self.n_indicators}

    def coded(
        self, table: Table, columns: Columns | None, exclude: Columns | None, side: Sequence[int], missing: str | None
    ) -> Coded:
        table = uncoded(table)
        finder = ColumnFinder(table)
        included = None if columns is None else finder.positions_of(columns, "columns")
        left_out = list(side)
        if exclude is not None:
            left_out += finder.positions_of(exclude, "exclude")
        if self.wanted is True:
            to_code = _text_columns(table, included, left_out)
        else:
            to_code = finder.positions_of(self.wanted or self.names, "categorical")
        _check_choice(table, to_code, left_out)

        counts_missing = missing not in ("drop", "error")
        step = replace(self, names=tuple(map(table.name, to_code)), levels=_levels_in(table, to_code, counts_missing))
        coded = IndicatorTable(table, step.by_name, missing)
        indicators = (coded.names or ())[table.n_columns :]
        taken = sorted(set(indicators) & set(finder.positions))
        if taken:
            raise InputError(f"A category's column would be called {taken[0]!r}, as another column is. Rename that.")
        names = None if included is None else [*map(table.name, included), *indicators]
        variables = choose_variables(coded, names, None, [*left_out, *to_code])
        return Coded(step, coded, variables)

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        """Finds the categories' shares, and hands their divisors on to `Scale`.

        The root mean square stands for √share, so that a logarithm of the 0s and 1s changes nothing.
        """
        indicators = slice(-self.n_indicators, None)
        weight = moments.survey.weight
        squared_mean = moments.spread.mean[indicators] ** 2
        mean_square = squared_mean + moments.spread.squares[indicators] / weight
        shares = squared_mean / np.where(mean_square > 0, mean_square, 1)
        divisors = np.where(mean_square > 0, np.sqrt(mean_square * weight / moments.divisor), 1)
        notes = (*moments.notes, *self._notes(shares, moments.survey.n_counted))
        return replace(self, shares=shares), moments._replace(last_divisors=divisors, notes=notes)

    def _notes(self, shares: Floats, n_rows: int) -> list[Finding]:
        notes: list[Finding] = []
        for name, levels in self.by_name.items():
            notes += on_case(name, levels)
        gappy = [name for name, levels in self.by_name.items() if MISSING_LEVEL in levels]
        if gappy:
            message = f"Missing values, such as blanks and a file's NA, are a category of their own in {listed(gappy)}."
            notes.append(note("missing-category", message, advise("To leave those rows out, use", missing="drop")))
        rare = self._rare(shares, n_rows)
        if rare:
            message = (
                f"Rare, and analysed like the other categories: {listed(rare)}. A rare category lies far out, and "
                "can take a component for itself. If one does, merge it with another."
            )
            notes.append(note("rare-category", message))
        return notes

    def _rare(self, shares: Floats, n_rows: int) -> list[str]:
        """The names of the indicators whose categories occur, but are rare."""
        names = [name for of_column in indicator_names(self.by_name).values() for name in of_column]
        n_siblings = [len(levels) for levels in self.levels for _ in levels]
        has_few_rows = shares * n_rows < _FEW_ROWS - 0.5
        has_small_share = shares * n_siblings < _RARE
        return [names[position] for position in np.flatnonzero((shares > 0) & (has_few_rows | has_small_share))]

    def describe(self) -> str:
        return f"{counted(len(self.names), 'variable')} coded as {self.n_indicators:,} categories"

    def fault(self, n_read: int, n_variables: int) -> str | None:
        word_lists = self.names, *self.levels
        is_text = all(isinstance(word, str) for words in word_lists for word in words)
        are_distinct = all(0 < len(set(words)) == len(words) for words in word_lists)
        fits = len(self.names) == len(self.levels) and len(self.shares) == self.n_indicators <= n_variables
        return None if is_text and are_distinct and fits else "categories that do not fit its variables"


def _text_columns(table: Table, included: Sequence[int] | None, left_out: Sequence[int]) -> list[int]:
    """The columns of text that may be analysed, among those `included` or else among all."""
    unsuitable = {*table.numeric().tolist(), *table.empty_columns().tolist(), *left_out, table.id_column}
    candidates = range(table.n_columns) if included is None else included
    return [column for column in candidates if column not in unsuitable]


def _check_choice(table: Table, to_code: Sequence[int], left_out: Sequence[int]) -> None:
    """Refuses a choice of no column, or of one that is also left out."""
    if not to_code:
        raise InputError(
            option_value(categorical=True),
            " found no column of text to analyse. If the categories are coded as numbers, name their columns.",
        )
    clashing = [table.name(column) for column in to_code if column in left_out]
    if clashing:
        raise InputError(
            option_name("categorical"), f": {listed(clashing)} is also excluded, or used by another option. Choose one."
        )


def _levels_in(table: Table, columns: list[int], counts_missing: bool) -> tuple[tuple[str, ...], ...]:
    """The categories of each of these columns. With `counts_missing`, its missing values are one more."""
    tallies = [Counter[str | None]() for _ in columns]
    for _, run in label_runs(table, np.array(columns)):
        for column, tally, labels in zip(columns, tallies, run, strict=True):
            spellings, codes = as_levels(labels, missing_categories(table))
            for level, count in zip(spellings, np.bincount(codes).tolist(), strict=True):
                tally[level] += count
            check_levels_fit(table.name(column), len(tally))
    return tuple(
        _levels_of(table.name(column), tally, counts_missing) for column, tally in zip(columns, tallies, strict=True)
    )


def _levels_of(name: str, tally: Counter[str | None], counts_missing: bool) -> tuple[str, ...]:
    """One column's categories in order, from the count of each. The tally has its missing values under None."""
    levels = [level for level in tally if level is not None]
    if not levels:
        raise InputError(f"The column {name!r} is empty. Leave it out of ", option("categorical"), ".")
    n_missing = tally[None]
    n_observed = tally.total() - n_missing
    are_all_different = len(levels) == n_observed > 2
    if are_all_different or len(levels) > max(_FEW_LEVELS, n_observed / 2):
        raise InputError(
            f"{name!r} has {len(levels):,} different values in {n_observed:,} rows, as a column of ids or of "
            "measurements would, so it cannot be analysed as categories. Name the others.",
            advise("Or with " + option_value(categorical=True) + " use", exclude=name),
        )
    ordered = in_order(levels)
    if counts_missing and n_missing and MISSING_LEVEL not in ordered:
        ordered.append(MISSING_LEVEL)
    return tuple(ordered)
