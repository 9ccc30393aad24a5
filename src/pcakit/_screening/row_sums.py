"""The arithmetic that shows a row to be the sum or the mean of others.

Evidence is counted in decimal digits: a match of d digits would come about by chance once in 10^d times. A column's
unit is the last digit that it shows.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats, Positions
from pcakit._screening.row_names import RowNames

#: The digits that must agree by arithmetic alone, beyond those that so many rows would give by chance.
_SURE_DIGITS = 4.5
#: The digits that suffice for a row that is named just "Total", and for one whose name hardly ever is an observation's.
_PLAIN_SUMMARY_DIGITS = 1.5
_PLAIN_MEAN_DIGITS = 2.5
#: A name counts as evidence only if at most so many rows have one like it.
_FEW_NAMED_ROWS = 3
#: With more named rows than this, only one at an end of the table is compared with all the others.
_MAX_GRAND_TOTALS = 20
#: How deeply totals of totals may be nested.
_MAX_LEVELS = 4
#: A run with this share of the other rows counts as all of them.
_NEARLY_ALL = 0.9
#: A column's unit is found from so many of its first rows, to at most so many decimals.
_UNIT_ROWS = 50
_MAX_DECIMALS = 7


class _Comparison(NamedTuple):
    """A row beside a group of others, in the columns where both have values."""

    values: Floats
    members: Floats
    units: Floats


class _Proposal(NamedTuple):
    """A row that may be the sum of the run of rows from `start` to before `stop`."""

    row: int
    start: int
    stop: int


class RowSums:
    """The numbers of a table's rows, among which totals are sought. The rows `is_left_out` take no part."""

    def __init__(self, numbers: Floats, is_left_out: Array) -> None:
        self._numbers = np.where(np.isfinite(numbers), numbers, np.nan)
        self._is_left_out = is_left_out
        self._units = _units_of(self._numbers)

    def totals(self, names: RowNames, has_all_rows: bool) -> Array:
        """For each row, whether it sums up others. Each total that is found is left out of the later searches."""
        is_out = self._is_left_out.copy()
        is_out |= self._named_totals(names.is_summary, names, is_out)
        is_out |= self._named_totals(names.is_whole, names, is_out)
        for _ in range(_MAX_LEVELS):
            sums = self._exact_sums(np.flatnonzero(~is_out))
            if not len(sums):
                break
            is_out[sums] = True
        if has_all_rows:
            mean = self._exact_mean(np.flatnonzero(~is_out))
            if mean is not None:
                is_out[mean] = True
        return np.asarray(is_out & ~self._is_left_out)

    def exceeds_others(self, row: int) -> bool:
        """Whether a row is the largest in most columns, as a total of more rows than are listed is."""
        largest_of_others = np.fmax.reduce(np.delete(self._numbers, row, axis=0))
        return bool(np.mean(self._numbers[row] > largest_of_others) > 0.5)

    def _named_totals(self, is_named: Array, names: RowNames, is_out: Array) -> Array:
        """For each row, whether it is one of the named ones and its numbers bear that name out."""
        is_total = np.zeros(len(is_named), bool)
        rows = np.flatnonzero(is_named & ~is_out)
        others = np.flatnonzero(~is_named & ~is_out)
        if not len(rows) or len(others) < 2:
            return is_total
        is_at_end = (rows < others[0]) | (rows > others[-1])
        digits = self._digits_of_named(rows, others, is_at_end)

        needed_digits = np.full(len(rows), _SURE_DIGITS)
        if len(rows) <= _FEW_NAMED_ROWS:
            needed_digits[names.is_plain_mean[rows]] = _PLAIN_MEAN_DIGITS
            needed_digits[names.is_plain_summary[rows]] = _PLAIN_SUMMARY_DIGITS
            for row in rows[is_at_end & names.is_plain_mean[rows]].tolist():
                max_deviations = 0.75 if names.is_plain_summary[row] else 0.4
                is_total[row] = self._is_weighted_mean(row, others, max_deviations)
        agrees = digits >= needed_digits + np.log10(len(rows))
        if agrees.mean() >= 0.1:  # or it is one of a category's many rows, by chance
            is_total[rows] |= agrees

        # Subtotals come as a set, so one of a single row, or one that was not brought up to date, goes with the rest.
        if len(rows) > 2 and (np.mean(digits >= _PLAIN_SUMMARY_DIGITS) >= 0.7 or self._add_up_alike(rows, others)):
            is_total[rows] = True
        return is_total

    def _digits_of_named(self, rows: Positions, others: Positions, is_at_end: Array) -> Floats:
        """How well each of `rows` agrees with the best of the run of others above it, that below, and all of them."""
        # The named rows cut the others into runs.
        n_others_above = np.searchsorted(others, rows)
        cuts = np.unique(np.r_[0, n_others_above, len(others)])
        digits = np.zeros(len(rows))
        for index, row in enumerate(rows.tolist()):
            cut = int(np.searchsorted(cuts, n_others_above[index]))
            above = others[cuts[max(0, cut - 1)] : cuts[cut]]
            below = others[cuts[cut] : cuts[min(cut + 1, len(cuts) - 1)]]
            groups = [above, below]
            if len(rows) <= _MAX_GRAND_TOTALS or is_at_end[index]:
                groups.append(others)
            digits[index] = max(self._digits_of_agreement(row, group) for group in groups if len(group))
        return digits

    def _add_up_alike(self, rows: Positions, others: Positions) -> bool:
        """Whether `rows` have the same sums as `others`, as a panel's rows "Total" do with its men and women."""
        of_rows = np.nansum(self._numbers[rows], axis=0)
        of_others = np.nansum(self._numbers[others], axis=0)
        is_close = np.abs(of_rows - of_others) <= 0.001 * np.abs(of_others)
        has_digits = np.abs(of_others) > 100 * self._units
        return bool((is_close & has_digits).mean() >= 0.5 and len(others) >= 1.5 * len(rows))

    def _compare(self, row: int, group: Positions) -> _Comparison:
        members = self._numbers[group]
        is_judged = np.isfinite(self._numbers[row]) & np.isfinite(members).any(axis=0)
        return _Comparison(self._numbers[row, is_judged], members[:, is_judged], self._units[is_judged])

    def _digits_of_agreement(self, row: int, group: Positions) -> float:
        """The digits, over all columns, to which a row agrees with a group's sums or means.

        People add amounts up and average rates, so one row may hold both.
        """
        values, members, units = self._compare(row, group)
        if len(group) < 2 or not len(values):
            return 0.0
        counts = np.isfinite(members).sum(axis=0)
        sums = np.nansum(members, axis=0)
        low = np.nanmin(members, axis=0)
        high = np.nanmax(members, axis=0)

        sum_errors = np.abs(values - sums)
        rounding = np.minimum(units * np.sqrt(counts), 0.02 * np.abs(sums))
        is_sum = (sum_errors <= np.maximum(rounding, 0.003 * np.abs(sums))) & _has_two_terms(members)
        mean_errors = np.abs(values - sums / counts)
        is_mean = (mean_errors <= np.maximum(units, 0.001 * (high - low))) & ~is_sum
        is_mean &= (values > low) | (low == high)  # the zeros of sparse counts are all near their mean
        is_inside = (low - units <= values) & (values <= high + units)
        if np.mean(is_sum | is_inside) < 0.7:
            return 0.0

        # The chance of such a match is about its error over the spread of the values that the row could have had.
        odds_of_sums = np.abs(sums[is_sum]) / np.maximum(2 * sum_errors, units)[is_sum]
        odds_of_means = np.nanstd(members, axis=0)[is_mean] / np.maximum(mean_errors, units / 2)[is_mean]
        if np.count_nonzero(is_sum | is_mean) < len(values) / 2:
            odds = odds_of_sums / len(values)  # so that many columns give no more chances
        else:
            odds = np.append(odds_of_sums, odds_of_means)
        return float(np.log10(np.maximum(1, odds)).sum())

    def _is_weighted_mean(self, row: int, group: Positions, max_deviations: float) -> bool:
        """Whether a row could be a group's weighted mean, as it lies within so many deviations of the plain one."""
        values, members, units = self._compare(row, group)
        low = np.nanmin(members, axis=0)
        high = np.nanmax(members, axis=0)
        varies = high > low
        if np.count_nonzero(varies) < 3:
            return False
        reach = max_deviations * np.nanstd(members, axis=0) + units / 2
        is_near = np.abs(values - np.nanmean(members, axis=0)) <= reach
        is_inside = (low < values) & (values < high)
        return bool((is_near & is_inside)[varies].mean() >= 0.8)

    def _exact_sums(self, rows: Positions) -> Positions:
        """Those of these rows that are the sums of a run just above or below them."""
        cells = self._numbers[rows]
        filled = np.nan_to_num(cells)
        sums_in_units = np.where((filled >= 0).all(axis=0), filled.sum(axis=0) / self._units, 0)
        if len(rows) < 4 or not sums_in_units.max() > 0:
            return rows[:0]

        # The column with the most digits, and no negative value, proposes. All the columns decide.
        key = int(sums_in_units.argmax())
        running = np.vstack([np.zeros(filled.shape[1]), filled.cumsum(axis=0)])
        totals: list[int] = []
        for proposal in self._proposals(filled, running, key):
            if self._is_sure_sum(cells[proposal.row], cells[proposal.start : proposal.stop], len(rows)):
                totals.append(proposal.row)
                if self._is_first_of_two_breakdowns(proposal, cells, running, key):
                    totals += range(proposal.start, proposal.stop)
        return rows[np.unique(np.array(totals, np.intp))]

    def _proposals(self, filled: Floats, running: Floats, key: int) -> Iterator[_Proposal]:
        """The rows with a run beside them that adds up to them in the column `key`, and in a part of the others.

        `running[i]` is the sum of the rows before row i.
        """
        n_rows, n_columns = filled.shape
        key_values = filled[:, key]
        key_running = running[:, key]
        slack = self._units[key] * np.minimum(3, 1e-3 * key_values / self._units[key])
        starts_above = np.searchsorted(key_running, key_running[:-1] - key_values - slack)
        stops_below = np.searchsorted(key_running, key_running[1:] + key_values + slack, "right") - 1
        every_row = np.arange(n_rows)

        for starts, stops in (starts_above, every_row), (every_row + 1, stops_below):
            lengths = stops - starts
            is_close = np.abs(key_running[stops] - key_running[starts] - key_values) <= slack + 1e-9
            (rows,) = np.nonzero(is_close & (lengths >= 2) & (key_values > 0))
            sums = running[stops[rows]] - running[starts[rows]]
            agrees = (np.abs(sums - filled[rows]) <= 3 * self._units) & (np.abs(sums) > 9 * self._units)
            agrees_widely = agrees.sum(axis=1) >= max(2, n_columns / 3)
            is_of_all = lengths[rows] >= _NEARLY_ALL * (n_rows - 1)
            for row in rows[agrees_widely | is_of_all].tolist():
                yield _Proposal(row, int(starts[row]), int(stops[row]))

        # The grand total may stand anywhere, and a long sum may be off by the rounding of its terms.
        largest = int(key_values.argmax())
        if abs(2 * key_values[largest] - key_running[-1]) <= 1e-3 * key_values[largest]:
            yield _Proposal(largest, 0, n_rows)

    def _is_sure_sum(self, values: Floats, run: Floats, n_rows: int) -> bool:
        """Whether a row is the sum of a run beyond chance, in a table of `n_rows`. The run may hold the row itself."""
        is_itself = ((run == values) | np.isnan(values)).all(axis=1)
        run = run[~is_itself]
        if len(run) < 2:
            return False
        units = self._units
        sums = np.nansum(run, axis=0)
        errors = np.abs(values - sums)
        rounding = np.minimum(units * np.sqrt(len(run)), 0.01 * np.abs(sums))
        is_sum = (errors <= rounding) & (np.abs(values) > 2 * units) & _has_two_terms(run)
        is_inside = (np.fmin.reduce(run) - units <= values) & (values <= np.fmax.reduce(run) + units)

        # Columns in proportion to one another, as in a table of multiples, agree or fail together.
        shares = np.nan_to_num(run[:, is_sum]) / sums[is_sum]
        _, independent = np.unique(shares.round(2), axis=1, return_index=True)
        digits = np.log10(np.abs(sums[is_sum]) / np.maximum(2 * errors[is_sum], units[is_sum]))[independent]

        is_of_all = len(run) >= _NEARLY_ALL * (n_rows - 1)
        has_enough_columns = len(independent) >= 2 or (is_of_all and len(run) >= 8)
        needed_digits = _SURE_DIGITS
        if not is_of_all:  # any of about n² runs could have matched
            needed_digits += 2 * np.log10(n_rows)
        is_plausible = np.mean(is_sum | is_inside | np.isnan(values)) >= 0.8
        return bool(has_enough_columns and digits.sum() >= needed_digits and is_plausible)

    def _is_first_of_two_breakdowns(self, total: _Proposal, cells: Floats, running: Floats, key: int) -> bool:
        """Whether the run below a total has a longer one after it with the same sum, as regions have their states."""
        row, start, stop = total
        running_at_end = running[stop, key] + cells[row, key] - self._units[key] / 2
        end = int(np.searchsorted(running[:, key], running_at_end))
        has_longer_run = start == row + 1 and stop - start < end - stop and end < len(running)
        return has_longer_run and self._is_sure_sum(cells[row], cells[stop:end], n_rows=2)

    def _exact_mean(self, rows: Positions) -> int | None:
        """The first or the last of these rows, if it is the others' mean to its last digit.

        Columns in which the others mirror one another around it are no evidence.
        """
        if len(rows) <= 5:
            return None
        for row, others in (rows[0], rows[1:]), (rows[-1], rows[:-1]):
            values = self._numbers[row]
            members = self._numbers[others]
            is_judged = np.isfinite(values) & np.isfinite(members).all(axis=0)
            deviations = members[:, is_judged] - values[is_judged]
            units = self._units[is_judged]
            if not (np.abs(deviations.mean(axis=0)) <= units).all():
                continue
            is_skewed = np.abs(deviations.max(axis=0) + deviations.min(axis=0)) > units
            digits = np.log10(np.maximum(1, deviations.std(axis=0)[is_skewed] / units[is_skewed]))
            if len(digits) >= 3 and digits.sum() >= _SURE_DIGITS:
                return int(row)
        return None


def _units_of(numbers: Floats) -> Floats:
    """The last digit that each column shows, as 0.01 for one with two decimals."""
    first_rows = np.nan_to_num(numbers[:_UNIT_ROWS])
    n_decimals = np.zeros(numbers.shape[1], int)
    for decimals in range(_MAX_DECIMALS):
        lost_by_rounding = np.abs(np.round(first_rows, decimals) - first_rows).max(axis=0)
        n_decimals += lost_by_rounding > 1e-7 * 0.1**decimals
    return np.asarray(0.1**n_decimals)


def _has_two_terms(members: Floats) -> Array:
    """For each column, whether at least two of these rows add something to its sum."""
    return np.asarray(np.count_nonzero(np.nan_to_num(members), axis=0) >= 2)
