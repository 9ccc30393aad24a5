"""Rows that are no observations: totals, subtotals and means of other rows, and a row of codes above dates.

A row goes if its name and the arithmetic agree, or if the arithmetic holds to so many digits that it is no chance.
"""

import re
from collections.abc import Iterator
from itertools import compress
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats, Positions, tuning
from pcakit._base.memory import current_budget
from pcakit._screening.glimpse import Glimpse
from pcakit._screening.vocabulary import (
    COUNTRIES,
    PLAIN_MEAN,
    PLAIN_SUMMARY,
    REGIONS,
    SUMMARY,
    UNIONS,
    WHOLE,
    may_name_a_summary,
)
from pcakit._sources import Table

_NAMING_COLUMNS, _JUDGED_COLUMNS, _MOST_LEVELS = 4, 50, 4
#: Decimal digits that must agree by arithmetic alone, beyond those that so many rows would give by chance.
_SURE_DIGITS = 4.5
_DATE = re.compile(
    r"(?i)\d{4}([-/.: ]?[qmw]?\d\d?){0,2}([ t].*)?|\d\d?[-/.]\d\d?[-/.]\d{2,4}( .*)?|[a-z]{3}[- ]\d{2,4}"
)


class SummaryRows(NamedTuple):
    #: How many rows the table has, and those that are not observations, by their place, with their names.
    n_rows: int
    totals: dict[int, str]
    codes: dict[int, str]
    #: Rows that are named like totals, and whose numbers do not bear that out.
    doubtful: list[str]


def summary_rows(table: Table) -> SummaryRows | None:
    """None where there are none. A large table is read whole only if its first rows have any."""
    glimpse = Glimpse(table)
    is_unnamed = not glimpse.label_columns and type(getattr(table, "index", 0)).__name__ in ("RangeIndex", "NoneType")
    found = None if is_unnamed else _among(glimpse)
    if found is None or glimpse.is_whole:
        return found
    n_cells = table.n_rows * (min(len(glimpse.numeric), _JUDGED_COLUMNS) + 10 * len(glimpse.label_columns))
    if 40 * n_cells > current_budget() or n_cells > tuning.SEARCHED_CELLS:
        return SummaryRows(0, {}, {}, [*found.totals.values(), *found.codes.values(), *found.doubtful])
    return _among(Glimpse(table, whole=True))


def _among(glimpse: Glimpse) -> SummaryRows | None:
    columns = [column for column in glimpse.label_columns if column != glimpse.table.id_column]
    texts = [glimpse.text(column) for column in columns[:_NAMING_COLUMNS] if glimpse.is_text(column)]
    if (index := glimpse.row_names()) is not None:
        texts.insert(0, index)
    if not texts or glimpse.n_rows < 4 or not len(glimpse.numeric):
        return None
    named = _Names(texts)
    codes = _code_rows(texts[0])
    is_total = named.of_countries()
    doubtful = np.zeros(len(is_total), bool)
    are_numbers_read = glimpse.is_whole or bool(glimpse.table.origin.files)
    if are_numbers_read or named.is_summary.any() or named.is_whole.any():
        judged = glimpse.numeric[:: 1 + (len(glimpse.numeric) - 1) // _JUDGED_COLUMNS]
        sums = _Sums(glimpse.numbers(judged), is_total | codes)
        is_total |= sums.totals(named, glimpse.is_whole)
        for row in np.flatnonzero(named.is_plain_summary & named.is_plain_mean & ~is_total & ~codes)[:3].tolist():
            is_at_end = row in (0, len(is_total) - 1) and not named.name(row).islower()
            doubtful[row] = is_at_end or sums.exceeds_others(row)
    if not (is_total.any() or codes.any() or doubtful.any()) or np.count_nonzero(~is_total & ~codes) < 2:
        return None
    return SummaryRows(glimpse.n_rows, named.of(is_total & ~codes), named.of(codes), list(named.of(doubtful).values()))


def _code_rows(names: list[str]) -> Array:
    """One or two rows with a word for a name, above nothing but dates."""
    is_code = np.zeros(len(names), bool)
    n_words = next((row for row, name in enumerate(names[:3]) if _DATE.fullmatch(name)), 0)
    are_words = n_words and all(name and not re.search(r"\d", name) for name in names[:n_words])
    below = names[n_words : n_words + 50]
    if are_words and len(below) >= 8 and len(set(below)) > len(below) / 2 and all(map(_DATE.fullmatch, below)):
        is_code[:n_words] = True
    return is_code


class _Names:
    """The rows' first few labels."""

    def __init__(self, texts: list[list[str]]) -> None:
        self._texts, self._levels = texts, [set(column) for column in texts]
        # One search of all the names is far quicker than one of each.
        self._may_sum_up = [may_name_a_summary("\n".join(levels)) for levels in self._levels]
        self.is_summary, self.is_whole = self._where(SUMMARY), self._where(WHOLE)
        self.is_plain_summary = self._where(PLAIN_SUMMARY) if self.is_summary.any() else self.is_summary
        #: Rows whose name says so much that a weighted mean, which no arithmetic can check, is believed.
        is_named = self.is_summary | self.is_whole
        self.is_plain_mean = self._where(PLAIN_MEAN, among_distinct=True) if is_named.any() else is_named

    def _where(self, pattern: re.Pattern[str], among_distinct: bool = False) -> Array:
        """A word in most rows' names, as in "Total, 2024", tells none of them apart.

        `among_distinct` passes over categories, such as Poor, Average and Good.
        """
        found = np.zeros(len(self._texts[0]), bool)
        for column, levels in compress(zip(self._texts, self._levels, strict=True), self._may_sum_up):
            if among_distinct and len(levels) < 0.7 * (len(column) - column.count("")):
                continue
            matches = set(filter(pattern.fullmatch, levels))
            if matches and len(matches) < len(levels):
                rows = np.array([name in matches for name in column])
                found |= rows if rows.mean() <= 0.5 else False
        return found

    def of_countries(self) -> Array:
        """Unions and regions, in a list of countries that has the world or a union among them."""
        for column, levels in compress(zip(self._texts, self._levels, strict=True), self._may_sum_up):
            if len(levels) >= 10 and (unions := set(filter(UNIONS.fullmatch, levels))):
                groups = unions | set(filter(REGIONS.fullmatch, levels))
                if len(groups) <= len(levels) / 3 and sum(map(bool, map(COUNTRIES.fullmatch, levels))) >= 3:
                    return np.array([name in groups for name in column])
        return np.zeros(len(self._texts[0]), bool)

    def name(self, row: int) -> str:
        """The label that says most."""
        labels = [column[row] for column, levels in zip(self._texts, self._levels, strict=True) if len(levels) > 1]
        return next(filter(SUMMARY.fullmatch, labels), next(filter(None, labels), ""))

    def of(self, rows: Array) -> dict[int, str]:
        return {row: self.name(row) for row in np.flatnonzero(rows).tolist()}


class _Sums:
    def __init__(self, numbers: Floats, is_out: Array) -> None:
        self._numbers, self._is_out = np.where(np.isfinite(numbers), numbers, np.nan), is_out.copy()
        # The last digit that each column shows.
        first = np.nan_to_num(self._numbers[:50])
        is_shown = [np.abs(np.round(first, digits) - first).max(axis=0) > 1e-7 * 0.1**digits for digits in range(7)]
        self._unit = 0.1 ** np.sum(is_shown, axis=0)

    def totals(self, named: _Names, is_whole: bool) -> Array:
        before = self._is_out.copy()
        self._is_out |= self._named(named.is_summary & ~before, named)
        self._is_out |= self._named(named.is_whole & ~self._is_out, named)
        for _ in range(_MOST_LEVELS):
            if not len(rows := self._exact_sums()):
                break
            self._is_out[rows] = True
        if is_whole:
            self._is_out[self._exact_mean()] = True
        return np.asarray(self._is_out & ~before)

    def exceeds_others(self, row: int) -> bool:
        """In most columns, as a total of more rows than are listed does."""
        others = np.fmax.reduce(np.delete(self._numbers, row, axis=0))
        return bool(np.mean(self._numbers[row] > others) > 0.5)

    def _named(self, is_named: Array, named: _Names) -> Array:
        """Each is judged against the run of rows above it, that below it, and all of them."""
        found, rows = np.zeros(len(is_named), bool), np.flatnonzero(is_named)
        others, is_plain = np.flatnonzero(~is_named & ~self._is_out), named.is_plain_summary
        if not len(rows) or len(others) < 2:
            return found
        cuts = np.unique(np.r_[0, np.searchsorted(others, rows), len(others)])
        digits = np.zeros(len(rows))
        for at, row in enumerate(rows.tolist()):
            cut = int(np.searchsorted(cuts, np.searchsorted(others, row)))
            above, below = (
                others[cuts[max(0, cut - 1)] : cuts[cut]],
                others[cuts[cut] : cuts[min(cut + 1, len(cuts) - 1)]],
            )
            is_at_end = not others[0] < row < others[-1]
            groups = [above, below] + ([others] if len(rows) <= 20 or is_at_end else [])
            digits[at] = max(self._digits_of_agreement(row, group) for group in groups if len(group))
            if is_at_end and len(rows) <= 3 and named.is_plain_mean[row]:
                found[row] = self._is_weighted_mean(row, others, 0.75 if is_plain[row] else 0.4)
        needed = np.where(is_plain[rows], 1.5, np.where(named.is_plain_mean[rows], 2.5, _SURE_DIGITS))
        agrees = digits >= (needed if len(rows) <= 3 else _SURE_DIGITS) + np.log10(len(rows))
        if agrees.mean() >= 0.1:  # or it is one of a category's many rows, by chance
            found[rows] |= agrees
        # Subtotals come as a set, so one of a single row, or one that was not brought up to date, goes with the rest.
        if len(rows) > 2 and (np.mean(digits >= 1.5) >= 0.7 or self._add_up_alike(rows, others)):
            found[rows] = True
        return found

    def _add_up_alike(self, rows: Positions, others: Positions) -> bool:
        """As the rows "Total" of a panel do with those of men and of women, wherever they lie."""
        totals, parts = (np.nansum(self._numbers[group], axis=0) for group in (rows, others))
        is_sum = (np.abs(totals - parts) <= 0.001 * np.abs(parts)) & (np.abs(parts) > 100 * self._unit)
        return bool(is_sum.mean() >= 0.5 and len(others) >= 1.5 * len(rows))

    def _beside(self, row: int, members: Positions) -> tuple[Floats, Floats, Floats]:
        """The row, the members and the units, in the columns where both have values."""
        cells = self._numbers[members]
        is_judged = np.isfinite(self._numbers[row]) & np.isfinite(cells).any(axis=0)
        return self._numbers[row, is_judged], cells[:, is_judged], self._unit[is_judged]

    def _digits_of_agreement(self, row: int, members: Positions) -> float:
        """With the members' sums or means, over all columns. People add amounts up, and average rates."""
        values, cells, unit = self._beside(row, members)
        if len(members) < 2 or not len(values):
            return 0.0
        counts, sums = np.isfinite(cells).sum(axis=0), np.nansum(cells, axis=0)
        low, high = np.nanmin(cells, axis=0), np.nanmax(cells, axis=0)
        off_sum, off_mean = np.abs(values - sums), np.abs(values - sums / counts)
        allowed = np.maximum(np.minimum(unit * np.sqrt(counts), 0.02 * np.abs(sums)), 0.003 * np.abs(sums))
        is_sum = (off_sum <= allowed) & (np.count_nonzero(np.nan_to_num(cells), axis=0) >= 2)
        is_mean = (off_mean <= np.maximum(unit, 0.001 * (high - low))) & ~is_sum
        is_mean &= (values > low) | (low == high)  # the zeros of sparse counts are all near their mean
        if np.mean(is_sum | ((low - unit <= values) & (values <= high + unit))) < 0.7:
            return 0.0
        # The chance of such a match is about its error over the spread of the values that the row could have had.
        of_sums = np.abs(sums[is_sum]) / np.maximum(2 * off_sum, unit)[is_sum]
        of_means = np.nanstd(cells, axis=0)[is_mean] / np.maximum(off_mean, unit / 2)[is_mean]
        if np.count_nonzero(is_sum | is_mean) < len(values) / 2:  # so that many columns give no more chances
            of_sums, of_means = of_sums / len(values), of_means[:0]
        return float(np.log10(np.maximum(1, np.append(of_sums, of_means))).sum())

    def _is_weighted_mean(self, row: int, members: Positions, reach: float) -> bool:
        """It need only lie within so many standard deviations of the plain one."""
        values, cells, unit = self._beside(row, members)
        if np.count_nonzero(varies := np.nanmax(cells, axis=0) > np.nanmin(cells, axis=0)) < 3:
            return False
        is_near = np.abs(values - np.nanmean(cells, axis=0)) <= reach * np.nanstd(cells, axis=0) + unit / 2
        is_inside = (np.nanmin(cells, axis=0) < values) & (values < np.nanmax(cells, axis=0))
        return bool((is_near & is_inside)[varies].mean() >= 0.8)

    def _exact_sums(self) -> Positions:
        """Rows that are the sums of a run just above or below them. One column proposes, and all decide."""
        rows = np.flatnonzero(~self._is_out)
        cells = self._numbers[rows]
        filled = np.nan_to_num(cells)
        digits = np.where((filled >= 0).all(axis=0), filled.sum(axis=0) / self._unit, 0)
        if len(rows) < 4 or not digits.max() > 0:
            return rows[:0]
        running = np.vstack([np.zeros(filled.shape[1]), filled.cumsum(axis=0)])
        found: list[int] = []
        for row, start, stop in self._proposals(filled, running, int(digits.argmax())):
            if self._is_sure_sum(cells[row], cells[start:stop], len(rows)):
                found += [row, *self._first_breakdown(cells, running, row, start, stop, int(digits.argmax()))]
        return rows[np.unique(np.array(found, np.intp))]

    def _proposals(self, filled: Floats, running: Floats, key: int) -> Iterator[tuple[int, int, int]]:
        """Each is a row, and the bounds of a run that adds up to it in the column `key` and in a part of the others."""
        at, n_rows = np.arange(len(filled)), len(filled)
        slack = self._unit[key] * np.minimum(3, 1e-3 * filled[:, key] / self._unit[key])
        above = np.searchsorted(running[:, key], running[:-1, key] - filled[:, key] - slack)
        below = np.searchsorted(running[:, key], running[1:, key] + filled[:, key] + slack, "right") - 1
        for starts, stops in (above, at), (at + 1, below):
            is_close = np.abs(running[stops, key] - running[starts, key] - filled[:, key]) <= slack + 1e-9
            (rows,) = np.nonzero(is_close & (stops - starts >= 2) & (filled[:, key] > 0))
            sums = running[stops[rows]] - running[starts[rows]]
            agrees = (np.abs(sums - filled[rows]) <= 3 * self._unit) & (np.abs(sums) > 9 * self._unit)
            is_all = stops[rows] - starts[rows] >= 0.9 * (n_rows - 1)
            for row in rows[(agrees.sum(axis=1) >= max(2, filled.shape[1] / 3)) | is_all].tolist():
                yield row, int(starts[row]), int(stops[row])
        # The grand total may stand anywhere, and a long sum may be off by the rounding of its terms.
        top = int(filled[:, key].argmax())
        if abs(2 * filled[top, key] - running[-1, key]) <= 1e-3 * filled[top, key]:
            yield top, 0, n_rows

    def _is_sure_sum(self, row: Floats, run: Floats, n_rows: int) -> bool:
        """`run` may hold the row itself."""
        run = run[~((run == row) | np.isnan(row)).all(axis=1)]
        if len(run) < 2:
            return False
        sums, low, high = np.nansum(run, axis=0), np.fmin.reduce(run), np.fmax.reduce(run)
        error, rounding = np.abs(row - sums), self._unit * np.sqrt(len(run))
        is_sum = (error <= np.minimum(rounding, 0.01 * np.abs(sums))) & (np.abs(row) > 2 * self._unit)
        is_sum &= np.count_nonzero(np.nan_to_num(run), axis=0) >= 2
        is_inside = (low - self._unit <= row) & (row <= high + self._unit)
        # Columns in proportion to one another, as in a table of multiples, agree or fail together.
        shares = np.nan_to_num(run[:, is_sum]) / sums[is_sum]
        _, distinct = np.unique(shares.round(2), axis=1, return_index=True)
        digits = np.log10(np.abs(sums[is_sum]) / np.maximum(2 * error[is_sum], self._unit[is_sum]))[distinct]
        is_enough = len(distinct) >= 2 or len(run) >= max(8, 0.9 * (n_rows - 1))
        needed = _SURE_DIGITS + (2 * np.log10(n_rows) if len(run) < 0.9 * (n_rows - 1) else 0)
        return bool(is_enough and digits.sum() >= needed and np.mean(is_sum | is_inside | np.isnan(row)) >= 0.8)

    def _first_breakdown(self, cells: Floats, running: Floats, row: int, start: int, stop: int, key: int) -> range:
        """The run below a total, if a longer one after it has the same sum: as regions stand above their states."""
        end = int(np.searchsorted(running[:, key], running[stop, key] + cells[row, key] - self._unit[key] / 2))
        is_longer = start == row + 1 and stop - start < end - stop and end < len(running)
        return range(start, stop) if is_longer and self._is_sure_sum(cells[row], cells[stop:end], 2) else range(0)

    def _exact_mean(self) -> Positions:
        """A first or last row that is the others' mean to its last digit, unless they mirror one another around it."""
        rows = np.flatnonzero(~self._is_out)
        for end, others in ((rows[0], rows[1:]), (rows[-1], rows[:-1])) if len(rows) > 5 else ():
            cells, row = self._numbers[others], self._numbers[end]
            is_judged = np.isfinite(row) & np.isfinite(cells).all(axis=0)
            off, unit = cells[:, is_judged] - row[is_judged], self._unit[is_judged]
            if not (np.abs(off.mean(axis=0)) <= unit).all():
                continue
            spread = off.std(axis=0)
            is_skewed = np.abs(off.max(axis=0) + off.min(axis=0)) > unit
            digits = np.log10(np.maximum(1, spread[is_skewed] / unit[is_skewed]))
            if len(digits) >= 3 and digits.sum() >= _SURE_DIGITS:
                return np.array([end])
        return rows[:0]
