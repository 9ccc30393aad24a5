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
from pcakit._prepare.roles import (
    AddsColumns,
    Coded,
    ReadsLabels,
)
from pcakit._prepare.step import Stage, learned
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

#: A category is rare with fewer rows than this, or less than this part of an even share.
_FEW_ROWS, _RARE = 5, 0.1
#: Up to so many levels, a column may have nearly one for each row.
_FEW_LEVELS = 10


@dataclass(frozen=True, eq=False)
class Categories(AddsColumns, ReadsLabels):
    """The indicators are the last variables."""

    name = "categories"
    stage = Stage.CODE
    options = ("categorical",)
    saved: ClassVar = {"names": stored.are_texts, "levels": stored.each(stored.are_texts), "shares": stored.is_vector}

    names: Sequence[str] = ()
    levels: Sequence[Sequence[str]] = ()
    shares: Floats = learned()  # of the training rows, in each category
    wanted: Any = None  # columns, or True

    @classmethod
    def asked(cls, categorical: Any = None) -> Self | None:
        return None if categorical is None else cls(wanted=categorical)

    @property
    def by_name(self) -> dict[str, Sequence[str]]:
        return dict(zip(self.names, self.levels, strict=True))

    @property
    def n_indicators(self) -> int:
        return sum(map(len, self.levels))

    def facts(self) -> dict[str, Any]:
        return {"codes_categories": True, "levels": self.by_name, "n_indicators": self.n_indicators}

    def coded(
        self, table: Table, columns: Columns | None, exclude: Columns | None, side: Sequence[int], missing: str | None
    ) -> Coded:
        finder, table = ColumnFinder(uncoded(table)), uncoded(table)
        given = None if columns is None else finder.many(columns, "columns")
        left_out = [*side, *([] if exclude is None else finder.many(exclude, "exclude"))]
        if self.wanted is True:
            no_text = {*table.numeric().tolist(), *table.empty().tolist(), *left_out, table.id_column}
            chosen = [at for at in (range(table.n_columns) if given is None else given) if at not in no_text]
        else:
            chosen = finder.many(self.wanted or self.names, "categorical")
        if not chosen:
            raise InputError(
                option_value(categorical=True),
                " found no column of text to analyse. If the categories are coded as numbers, name their columns.",
            )
        if both := [table.name(at) for at in chosen if at in left_out]:
            raise InputError(
                option_name("categorical"), f": {listed(both)} is also excluded, or used by another option. Choose one."
            )
        levels = _levels_in(table, chosen, missing not in ("drop", "error"))
        step = replace(self, names=tuple(map(table.name, chosen)), levels=levels)
        coded = IndicatorTable(table, step.by_name, missing)
        if taken := sorted(set((coded.names or ())[table.n_columns :]) & set(finder.positions)):
            raise InputError(f"A category's column would be called {taken[0]!r}, as another column is. Rename that.")
        wanted = None if given is None else [*map(table.name, given), *(coded.names or ())[table.n_columns :]]
        return Coded(step, coded, choose_variables(coded, wanted, None, [*left_out, *chosen]))

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        """The root mean square stands for √share, so that a logarithm of the 0s and 1s changes nothing."""
        spread, weight, last = moments.spread, moments.found.weight, slice(-self.n_indicators, None)
        squares = spread.mean[last] ** 2 + spread.squares[last] / weight
        shares = spread.mean[last] ** 2 / np.where(squares > 0, squares, 1)
        divisors = np.where(squares > 0, np.sqrt(squares * weight / moments.divisor), 1)
        notes = (*moments.notes, *self._notes(shares, moments.found.n_counted))
        return replace(self, shares=shares), moments._replace(last_divisors=divisors, notes=notes)

    def _notes(self, shares: Floats, n_rows: int) -> list[Finding]:
        names = [own for each in indicator_names(self.by_name).values() for own in each]
        sizes, notes = [len(own) for own in self.levels for _ in own], list[Finding]()
        notes += [finding for name, levels in self.by_name.items() for finding in on_case(name, levels)]
        if gappy := [name for name, own in self.by_name.items() if MISSING_LEVEL in own]:
            said = f"Missing values, such as blanks and a file's NA, are a category of their own in {listed(gappy)}."
            notes.append(note("missing-category", said, advise("To leave those rows out, use", missing="drop")))
        is_rare = (shares > 0) & ((shares * n_rows < _FEW_ROWS - 0.5) | (shares * sizes < _RARE))
        if rare := [names[at] for at in np.flatnonzero(is_rare)]:
            notes.append(
                note(
                    "rare-category",
                    f"Rare, and analysed like the other categories: {listed(rare)}. A rare category lies far out, and "
                    "can take a component for itself. If one does, merge it with another.",
                )
            )
        return notes

    def describe(self) -> str:
        return f"{counted(len(self.names), 'variable')} coded as {self.n_indicators:,} categories"

    def fault(self, n_read: int, n_variables: int) -> str | None:
        is_text = all(isinstance(own, str) for each in (self.names, *self.levels) for own in each)
        are_distinct = all(0 < len(set(own)) == len(own) for own in (self.names, *self.levels))
        fits = len(self.names) == len(self.levels) and len(self.shares) == self.n_indicators <= n_variables
        return None if is_text and are_distinct and fits else "categories that do not fit its variables"


def _levels_in(table: Table, columns: list[int], counts_missing: bool) -> tuple[tuple[str, ...], ...]:
    tallies = [Counter[str | None]() for _ in columns]
    for _, run in label_runs(table, np.array(columns)):
        for column, tally, labels in zip(columns, tallies, run, strict=True):
            spellings, codes = as_levels(labels, missing_categories(table))
            for level, count in zip(spellings, np.bincount(codes).tolist(), strict=True):
                tally[level] += count
            check_levels_fit(table.name(column), len(tally))
    found = []
    for name, tally in zip(map(table.name, columns), tallies, strict=True):
        n_missing, levels = tally.pop(None, 0), [own for own in tally if own is not None]
        if not levels:
            raise InputError(f"The column {name!r} is empty. Leave it out of ", option("categorical"), ".")
        if len(levels) > max(_FEW_LEVELS, tally.total() / 2) or len(levels) == tally.total() > 2:
            said = f"{name!r} has {len(levels):,} different values in {tally.total():,} rows, as a column of ids or of "
            said += "measurements would, so it cannot be analysed as categories. Name the others."
            raise InputError(said, advise("Or with " + option_value(categorical=True) + " use", exclude=name))
        found.append(tuple(dict.fromkeys(in_order(levels) + [MISSING_LEVEL] * bool(n_missing and counts_missing))))
    return tuple(found)
