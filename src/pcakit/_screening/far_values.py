"""Codes for missing values, such as −999, or 9 among ratings of 1 to 5. They lie at one end of a column, past a gap."""

import math
import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pcakit import _kernels
from pcakit._base import Array, Floats, Positions
from pcakit._base.arithmetic import has_any, largest

#: How many distinct values are kept of each end of a column, and how many of those may be codes.
_KEPT = 16
_MAX_CODES = 4
#: How sure it is that a value is a code.
_UNLIKELY = 0
_LIKELY = 1
_USUAL = 2
#: The usual codes, which nobody measures.
_USUAL_CODE = re.compile(
    r"-9{2,}(\.(9+|25))?|-9\.9{2,}|-?9{2,}[789](\.9+)?|-?3276[78]|65535|"
    r"-?(1e\+(20|3\d)|9\.9+e\+[1-3]\d|9\.96921e\+36|3\.40282\de\+38|1\.70141\d?e\+38)"
)
#: Values that may be measured, and that people also use as codes.
_LIKELY_CODE = re.compile(r"-\d+|-?9[789](\.9+)?|-?9\.9+(e\+\d+)?|7{2,}|8{2,}")
#: Of those, only negative whole numbers are smaller than this.
_SMALLEST_CODE = 9.8
#: The highest of the usual negative codes, which is looked for even where no gap shows.
_HIGHEST_NEGATIVE_CODE = -99

#: Ratings and their codes are whole numbers from −9 to 9.
_MAX_DIGIT = 9
_DIGITS = np.arange(-_MAX_DIGIT, _MAX_DIGIT + 1)
_RATING_CODES = (-9, -8, -7, -3, -2, -1, 8, 9)
_CODE_BITS = sum(1 << _MAX_DIGIT + code for code in _RATING_CODES)
#: The lowest and the highest rating, with the commonest scales first.
_SCALES = (1, 5), (1, 4), (1, 7), (1, 6), (1, 3), (0, 4), (0, 3), (0, 5), (0, 2), (1, 2), (0, 1)
#: The rows that it takes to look for a scale at all, and to trust one beside columns that go beyond it.
_MIN_RATED_ROWS = 10
_MANY_RATED_ROWS = 30
#: How often the top of a scale must occur.
_MIN_TOP_RATINGS = 5
#: The fewest neighbouring columns that make a battery of questions.
_MIN_BATTERY = 3
_NO_COLUMNS = np.arange(0)


class Tally(NamedTuple):
    """A column's lowest and highest distinct values, ascending, and how often each occurs."""

    values: Floats
    counts: Array

    @classmethod
    def of(cls, cells: Floats) -> "Tally":
        values, counts = np.unique(cells[np.isfinite(cells)], return_counts=True)
        return cls(values, counts)._ends()

    def merged(self, other: "Tally") -> "Tally":
        values, indices = np.unique(np.append(self.values, other.values), return_inverse=True)
        counts = np.bincount(indices, weights=np.append(self.counts, other.counts), minlength=len(values))
        return Tally(values, counts)._ends()

    def _ends(self) -> "Tally":
        middle = slice(_KEPT, max(_KEPT, len(self.values) - _KEPT))
        return Tally(np.delete(self.values, middle), np.delete(self.counts, middle))


class Far(NamedTuple):
    """The values at one end of a column that lie far from the rest."""

    values: tuple[float, ...]
    n_cells: int
    #: 2 for a usual code, 1 for a likely one, and 0 for any other value that repeats far from the rest.
    sureness: int


def written(value: float) -> int | float:
    """A value as it stood in the file, also if that held float32."""
    is_float32 = abs(value) < 3e38 and float(np.float32(value)) == value
    if is_float32:
        value = float(str(np.float32(value)))
    return int(value) if value.is_integer() and abs(value) < 1e15 else value


@lru_cache(1024)
def _sureness(value: float) -> int:
    """How sure it is, from its digits alone, that a value is a code."""
    text = f"{value:.7g}"
    if _USUAL_CODE.fullmatch(text):
        return _USUAL
    return _LIKELY if _LIKELY_CODE.fullmatch(text) else _UNLIKELY


def _ends_and_digits(cells: Array, step: int) -> tuple[Floats, Array]:
    """Each column's lowest and highest value, and a bit for each of `_DIGITS` that it holds in every `step`-th row."""
    ends, digits = np.empty((2, cells.shape[1])), np.empty(cells.shape[1], np.int64)
    _kernels.active.column_ends(cells, step, ends, digits)
    return ends, digits


def may_hold_codes(cells: Array, step: int) -> tuple[bool, Floats]:
    """A quick test for a likely or a usual code, or for one among the ratings in every `step`-th row.

    It misses none. The lowest and the highest value of each column come with it.
    """
    ends, digits = _ends_and_digits(cells, step)
    lows, highs = ends.tolist()
    large_or_whole = [low for low in lows if low <= -_SMALLEST_CODE or (low < 0 and abs(low - round(low)) < 1e-5)]
    large_or_whole += [high for high in highs if high >= _SMALLEST_CODE]
    if any(map(_sureness, set(large_or_whole))):
        return True, ends
    codes, _ = _codes_among_digits(cells[::step], digits)
    return bool(codes), ends


def far_ends(tally: Tally) -> list[Far]:
    """The far values at the low end of a column and at its high end, where it has any."""
    values, counts = tally
    if len(values) < 3:
        return []
    # A usual code at the other end is no part of the rest.
    start = 1 if _sureness(values[0]) == _USUAL else 0
    stop = -1 if _sureness(values[-1]) == _USUAL else None
    low = _far_top(-values[:stop][::-1], counts[:stop][::-1], sign=-1)
    high = _far_top(values[start:], counts[start:], sign=1)
    return [far for far in (low, high) if far is not None]


def _far_top(values: Floats, counts: Array, sign: int) -> Far | None:
    """The far values at the top of ascending ones, which are those of the column times `sign`."""
    if len(values) < 3:
        return None
    n_codes = _count_top_candidates(values, sign)
    codes = sign * values[-n_codes:]
    rest = values[:-n_codes]
    n_cells = int(counts[-n_codes:].sum())
    distance = (values[-n_codes] - rest[-1]) / (rest[-1] - rest[0])  # in units of the others' range

    sureness = max(map(_sureness, codes))
    is_negative = bool(codes.max() < 0)
    if (sign < 0) != is_negative:  # 99 as the least value, say
        sureness = _UNLIKELY
    has_digits_of_code = sureness == _LIKELY and bool(re.search("9|88|77", f"{codes[-1]:g}"))

    if sureness == _USUAL and is_negative:
        is_alone_below_zero = rest[-1] <= 0 and n_cells >= 2
        is_far = distance >= 2 or is_alone_below_zero or (distance >= 0.5 and n_cells >= 5)
    elif sureness == _USUAL or (has_digits_of_code and n_cells >= 2):
        is_far = distance >= 2
    elif has_digits_of_code:
        is_far = distance >= 5 and counts[:-n_codes].sum() >= 10
    else:
        is_repeated_whole_number = n_cells >= 3 and codes[-1] % 1 == 0
        is_far = distance >= 3 and len(rest) >= 5 and is_repeated_whole_number
    return Far(tuple(sorted(codes.tolist())), n_cells, sureness) if is_far else None


def _count_top_candidates(values: Floats, sign: int) -> int:
    """How many of the top values lie above the widest step among those that look like codes. It is at least 1."""
    max_codes = min(_MAX_CODES, len(values) - 2)
    n_like_codes = 1
    while n_like_codes < max_codes and all(_sureness(sign * value) for value in values[-n_like_codes - 1 :]):
        n_like_codes += 1
    steps_from_top = np.diff(values)[::-1]
    return 1 + int(steps_from_top[:n_like_codes].argmax())


def steps_and_highest(ordered: Floats) -> tuple[Floats, Floats]:
    """For each sorted column, with any NaN last: the widest step between two neighbours, and the highest value."""
    steps = ordered[1:] - ordered[:-1]
    if math.isnan(largest(ordered[-1])):
        return np.fmax.reduce(steps, initial=0), np.fmax.reduce(ordered)
    return np.maximum.reduce(steps, initial=0), ordered[-1]  # which is several times as quick


def suspect_ends(ordered: Floats) -> tuple[Array, Array]:
    """For each sorted column, with any NaN last: whether an end may be a code, and whether it has another far end."""
    widest_step, high = steps_and_highest(ordered)
    low = ordered[0]
    extent = high - low
    has_jump = (widest_step >= 0.3 * extent) & (widest_step > 0)
    jumping = ordered[:, has_jump]
    has_jump[has_jump] = np.add.reduce(jumping[1:] > jumping[:-1]) >= 2
    has_wide_jump = has_jump & (widest_step >= 2 / 3 * extent)

    is_suspect = np.zeros(len(low), bool)
    if has_any(has_wide_jump):
        is_suspect[has_wide_jump] = _has_repeated_end(ordered[:, has_wide_jump], high[has_wide_jump])
    is_very_low = low <= _HIGHEST_NEGATIVE_CODE
    ends = {*low[has_jump | is_very_low].tolist(), *high[has_jump].tolist()}
    codes = [value for value in ends if _sureness(value)]
    if not codes:
        return is_suspect, has_wide_jump
    ends_in_code = (_is_among(low, codes) & (low < 0)) | (_is_among(high, codes) & (high > 0))
    return ends_in_code | is_suspect, has_wide_jump & ~ends_in_code


def _has_repeated_end(ordered: Floats, high: Floats) -> Array:
    """For each sorted column: whether it has many values, and repeats its highest or a far lowest."""
    steps = np.fmax(ordered[1:] - ordered[:-1], 0)
    after_jump = ordered[1 + steps.argmax(axis=0), np.arange(len(high))]
    low_repeats = (ordered[1] == ordered[0]) & (after_jump < high)
    high_repeats = np.add.reduce(ordered == high) > 1
    return np.asarray((low_repeats | high_repeats) & (np.add.reduce(steps > 0) >= 5))


def _is_among(values: Array, few: Iterable[float]) -> Array:
    """`np.isin`, without its set-up, which outlasts the search for a few numbers in a small table."""
    return np.asarray(np.logical_or.reduce(np.equal.outer(tuple(few), values)))


def among_ratings(cells: Floats) -> tuple[list[float], Positions]:
    """The codes that lie past a gap in a scale that several columns share, and the columns that have that scale."""
    _, digits = _ends_and_digits(cells, step=1)
    return _codes_among_digits(cells, digits)


def _codes_among_digits(cells: Array, digits: Array) -> tuple[list[float], Positions]:
    """`among_ratings`, given a bit for each of `_DIGITS` that a column holds, if it holds nothing else."""
    held_by_column = set(digits.tolist())
    with_codes = [held for held in held_by_column if held & _CODE_BITS]
    if len(cells) < _MIN_RATED_ROWS or not with_codes:
        return [], _NO_COLUMNS

    for scale in _ALL_SCALES:
        if not any(scale.fits(held) and held & scale.code_bits for held in with_codes):
            continue
        items = np.flatnonzero(list(map(scale.fits, digits.tolist())))
        item_counts = _digit_counts(cells.T[items])
        pooled = item_counts.sum(axis=0)
        if scale.bottom == 1 and _is_mirrored(pooled, scale.top):
            return [], _NO_COLUMNS
        codes = _DIGITS[scale.is_code & (pooled > 0)]
        if scale.has_codes(codes, items, item_counts, cells):
            return codes.astype(float).tolist(), items
    return [], _NO_COLUMNS


def _digit_counts(by_column: Array) -> Array:
    """How often each of these columns of digits holds each of `_DIGITS`."""
    n_bins = len(_DIGITS) + 1  # the last is for gaps
    bins = np.fmin(by_column + _MAX_DIGIT, n_bins - 1).astype(np.intp)
    bins += n_bins * np.arange(len(bins))[:, None]
    return np.bincount(bins.ravel(), minlength=n_bins * len(bins)).reshape(-1, n_bins)[:, :-1]


class _Scale:
    """A scale of ratings from `bottom` to `top`. The counts that it takes are those of each of `_DIGITS`, by column."""

    def __init__(self, bottom: int, top: int) -> None:
        self.bottom = bottom
        self.top = top
        digits = _DIGITS
        self.is_rating = (digits >= bottom) & (digits <= top)
        is_far_above = digits > top + np.where(digits == 8, 2, 1)  # 9 lies past one unused value, and 8 past two
        is_below = digits < (0 if bottom == 1 else -3)  # −1 may lie on a scale through 0
        #: Which of the digits would be codes beside this scale.
        self.is_code = np.isin(digits, _RATING_CODES) & (is_far_above | is_below)
        #: How many of the ratings a column must hold.
        self.min_ratings = max(2, top - bottom - 1)
        bits = 1 << np.arange(len(digits))
        self.rating_bits = int(bits[self.is_rating].sum())
        self.code_bits = int(bits[self.is_code].sum())

    def fits(self, held: int) -> bool:
        """Whether a column with the bits of these digits holds most of the ratings, and nothing else but codes."""
        has_others = held & ~(self.rating_bits | self.code_bits)
        return not has_others and (held & self.rating_bits).bit_count() >= self.min_ratings

    def has_codes(self, codes: Array, items: Positions, counts: Array, cells: Array) -> bool:
        """Whether these values in the columns `items` are really codes, given all the cells."""
        if counts[:, self.top + _MAX_DIGIT].sum() < _MIN_TOP_RATINGS:
            return False
        has_many_rows = len(cells) >= _MANY_RATED_ROWS
        has_battery = has_many_rows and self._has_battery(items, counts)
        if not (has_battery or self._is_scale(counts, n_rivals=0)):  # the other columns can only speak against it
            return False
        high = np.fmax.reduce(cells)
        # A value that several columns go beyond is a step of an uneven scale, such as one of plant cover.
        has_code = np.logical_or.reduce(_is_among(cells, codes))
        is_rating = (cells >= self.bottom) & (cells <= self.top) & (cells == np.rint(cells))
        is_mostly_on_scale = 2 * np.add.reduce(is_rating) > len(cells)
        if np.count_nonzero(has_code & is_mostly_on_scale & (high > _MAX_DIGIT)) >= 3:
            return False

        # Counts have such a gap in one column by chance, and in the others, its rivals, they run on.
        runs_on = is_mostly_on_scale & (high > self.top)
        n_rivals = int(np.count_nonzero(np.delete(runs_on, items)))
        starts_at_one = self.bottom == 1
        if has_battery and (starts_at_one or 2 * n_rivals < len(items)):
            return True
        is_alone = not n_rivals or (starts_at_one and has_many_rows)
        return is_alone and self._is_scale(counts, n_rivals)

    def _has_battery(self, items: Positions, counts: Array) -> bool:
        """Whether any run of neighbours among these columns is a battery of questions."""
        positions = items.tolist()
        breaks = [index for index in range(1, len(positions)) if positions[index] > positions[index - 1] + 1]
        runs = pairwise([0, *breaks, len(positions)])
        return any(end - first >= _MIN_BATTERY and self._is_battery(counts[first:end]) for first, end in runs)

    def _is_battery(self, counts: Array) -> bool:
        """Whether neighbouring columns are a battery of questions, which says enough whatever the rest is like."""
        ratings = counts[:, self.is_rating]
        n_codes = int(counts[:, self.is_code].sum())
        return 3 <= n_codes <= ratings.sum() and _ends_abruptly(ratings, 0.02)

    def _is_scale(self, counts: Array, n_rivals: int) -> bool:
        """Whether columns anywhere in a table share this scale. One or two of them need stronger evidence."""
        ratings = counts[:, self.is_rating]
        n_items, n_ratings = ratings.shape
        n_codes = int(counts[:, self.is_code].sum())
        if n_codes > ratings.sum():
            return False
        if n_items >= 3:
            outweighs_rivals = not n_rivals or (n_items > 2 * n_rivals and n_codes > 1)
            return outweighs_rivals and _ends_abruptly(ratings, 0.02)
        if n_rivals:
            return False
        return n_ratings in (4, 5) and n_codes >= 3 and _ends_abruptly(ratings, 0.08)


_ALL_SCALES = [_Scale(bottom, top) for bottom, top in _SCALES]


def _is_mirrored(pooled: Array, top: int) -> bool:
    """Whether the counts of −1, −2, … and of 1, 2, … are those of the two halves of a scale that lacks 0."""
    negative = pooled[_DIGITS < 0][::-1]
    positive = pooled[_DIGITS > 0]
    return bool(negative[:top].all() and not negative[top:].any() and negative.sum() >= positive.sum() / 4)


def _ends_abruptly(counts: Array, min_share: float) -> bool:
    """Whether some columns use every rating, and the top one often. A scale ends so, where counts would dwindle."""
    pooled = counts.sum(axis=0)
    return bool(pooled.all() and pooled[-1] >= max(_MIN_TOP_RATINGS, min_share * pooled.sum()))
