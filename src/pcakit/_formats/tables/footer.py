"""Where the table ends: above footnotes, totals and other summaries.

Throughout, `numeric` tells for each cell of a row whether its column holds numbers.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Literal, NamedTuple

import numpy as np

from pcakit._base import Array, Floats
from pcakit._formats.tables.rows import MARGIN, Row, kinds_of, rough_values
from pcakit._formats.tables.spelling import EMPTY, NUMBER, WORD

_FOOTNOTE = re.compile(r"(?i)(sources?|(foot)?notes?|legend|copyright|generated|exported|created)\b|[*#†‡©`!]|.*[:=]$")
_TOTALS = r"(grand |sub-?)?total[es]?|totaal|summe|(ins)?gesamt"
_CENTRES = "mean|average|avg|median"
#: The rows that HTSeq and STAR add to their counts.
_UNASSIGNED = "__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)|N_(unmapped|noFeature)"
_SUMMARY_WORD = re.compile(rf"(?i)({_TOTALS}|{_CENTRES}|sum|std\.? ?dev\.?|{_UNASSIGNED})\s*:?")
SUMMARY = re.compile(rf"{_SUMMARY_WORD.pattern}|(sub-?)?total\s.*|.*\s(sub-?)?total:?")
#: Statistics that could also be names of rows, so they count only beside a `_SUMMARY_WORD`.
_STATISTIC = re.compile(r"(?i)(s\.?d|std|sem?|var(iance)?|%?cv|%?rsd|min(imum)?|max(imum)?|range|n|count)\.?\s*:?")
_MAY_BE_TOTAL = re.compile(r"(?i)(all|overall|world|σ|∑)\b.*")


def count_footnotes(rows: Sequence[Row], numeric: Array, gaps: Sequence[str], *, with_summaries: bool) -> int:
    """Counts the file's last rows that are notes; and if asked, summaries that come several together, as no data do."""
    if not numeric.any():
        return 0
    tail = rows[-MARGIN:]
    kinds_in_tail = kinds_of(tail, len(numeric), gaps)
    n_footnotes = 0
    summary_names: set[str] = set()

    # From the last row up. A row that is shown to be a footnote takes all those below it along.
    for n_seen in range(1, len(tail) + 1):
        row = tail[-n_seen]
        kinds = kinds_in_tail[-n_seen]
        first_filled = (kinds != EMPTY).argmax()
        if kinds[first_filled] != WORD:
            break
        n_numbers = int((kinds[numeric] == NUMBER).sum())
        is_full = len(row.cells) >= len(numeric)
        names_statistic = _SUMMARY_WORD.fullmatch(row.lead) or _STATISTIC.fullmatch(row.lead)

        if n_numbers and is_full and names_statistic:
            summary_names.add(row.lead.lower())
            if with_summaries and _are_summaries(summary_names, row.lead):
                n_footnotes = n_seen
        elif summary_names and n_footnotes < n_seen - 1:
            break
        elif _is_note(row, kinds, n_numbers, numeric):
            n_footnotes = n_seen

        if n_footnotes < n_seen and not summary_names:
            # Only words that follow shortly after a blank line may yet prove to be part of a note.
            follows_blank = any(above.after_blank for above in tail[-n_seen - 3 : -n_seen])
            if n_numbers or not follows_blank:
                break
    return n_footnotes


def _are_summaries(names: set[str], topmost: str) -> bool:
    """Whether rows with these names are surely summaries. It takes one more if the topmost could name a row of data."""
    min_names = 2 if _SUMMARY_WORD.fullmatch(topmost) else 3
    return len(names) >= min_names and any(map(_SUMMARY_WORD.fullmatch, names))


def _is_note(row: Row, kinds: Array, n_numbers: int, numeric: Array) -> bool:
    """Whether a row that starts with a word is a footnote. It has `n_numbers` in the numeric columns."""
    is_marked = bool(_FOOTNOTE.match(row.lead) or _SUMMARY_WORD.fullmatch(row.lead))
    has_few_numbers = n_numbers < min(numeric.sum(), max(2, len(numeric) / 2))
    if is_marked and has_few_numbers:
        return True

    # A name with nothing beside it is a row of gaps, so unmarked text must stand apart or read as a sentence.
    is_short = len(row.cells) < len(numeric)
    is_one_cell = (kinds != EMPTY).sum() == 1
    is_lone_text = n_numbers == 0 and (is_one_cell or row.after_blank)
    if not is_short and not is_lone_text:
        return False
    min_words = 4 if is_short or row.text.endswith(".") else 7
    is_sentence = n_numbers == 0 and len(row.text.split()) >= min_words
    return is_marked or row.after_blank or is_sentence


def total_name(row: Row, above: Row, numeric: Array) -> str | None:
    """The name that gives a row the look of a total, or None. It is "" for a nameless row that stands apart."""
    labels = list(compress(row.cells, ~numeric))
    for label in labels[:3]:
        if SUMMARY.fullmatch(label) or _MAY_BE_TOTAL.fullmatch(label):
            return label
    has_label_above = any(compress(above.cells, ~numeric))
    if not any(labels) and (has_label_above or row.after_blank):
        return ""
    return None


def last_row_stands_out(rows: Sequence[Row], numeric: Array) -> bool:
    """Whether in some columns no number is as large as the last row's."""
    sizes = np.abs(rough_values(rows, numeric))
    is_matched = (sizes[-1] <= sizes[:-1]).any(axis=0)
    return bool(np.count_nonzero(~is_matched) >= 2)


class _Tally(NamedTuple):
    """What each column holds in the rows above the last."""

    n: Floats
    sums: Floats
    squares: Floats  # Σ (x − last)²
    low: Floats
    high: Floats

    def select(self, is_kept: Array) -> "_Tally":
        return _Tally._make(by_column[is_kept] for by_column in self)


def _tally(last: Floats, above: Iterable[Floats]) -> _Tally:
    moments = np.zeros((3, len(last)))
    low = last * np.nan
    high = last * np.nan
    for rows in above:
        moments += np.nansum([~np.isnan(rows), rows, (rows - last) ** 2], axis=1)
        low = np.fmin.reduce(np.vstack([low, rows]))
        high = np.fmax.reduce(np.vstack([high, rows]))
    n, sums, squares = moments
    return _Tally(n=n, sums=sums, squares=squares, low=low, high=high)


def is_total(name: str | None, last: Floats, above: Iterable[Floats]) -> Literal["yes", "perhaps", "no"]:
    """Whether the `last` row, of this `total_name`, sums up the runs of rows `above` it.

    People sum amounts, and weight the means of rates, so a total may hold sums in some columns and means in others.
    """
    tally = _tally(last, above)
    is_named_total = bool(re.fullmatch(rf"(?i)({_TOTALS})\s*:?", name or ""))
    is_named_centre = bool(re.fullmatch(rf"(?i)({_CENTRES})\s*:?", name or ""))

    is_judged = np.isfinite(last) & (tally.n >= 2)
    if not is_named_total and not is_named_centre:
        is_judged &= ~np.isin(last, (0, 1, 2))  # a rare count often equals its column's sum by chance
    last = last[is_judged]
    tally = tally.select(is_judged)
    n_decimals = sum(np.round(last, digits) != last for digits in range(9))
    unit = 0.1**n_decimals  # of the last digit that is shown

    if name is None:
        tolerance = 1e-6 * np.abs(tally.sums)
    else:
        rounding = np.minimum(unit * np.sqrt(tally.n), 0.02 * np.abs(tally.sums))
        tolerance = np.maximum(rounding, 3e-3 * np.abs(tally.sums))
    is_sum = np.abs(last - tally.sums) <= tolerance
    if is_named_total:
        is_sum |= np.abs(2 * last - tally.sums) <= tolerance  # with subtotals among the rows
    is_in_range = (tally.low - unit <= last) & (last <= tally.high + unit)
    is_plausible = is_sum | is_in_range

    if is_named_centre and len(last) >= 1 and _is_near_means(last, tally, unit, n_deviations=1):
        return "yes"
    if is_named_total:
        if len(last) >= 2 and _is_near_means(last, tally, unit, n_deviations=0.5):
            return "yes"
        if is_sum.any() and is_plausible.mean() >= 0.5:
            return "yes"
    if name is None:
        return "perhaps" if is_sum.sum() >= max(2, len(last) / 3) else "no"
    if is_sum.sum() >= 2 and is_plausible.all():
        return "yes"
    return "perhaps" if is_sum.any() else "no"


def _is_near_means(last: Floats, tally: _Tally, unit: Floats | float, n_deviations: float) -> bool:
    """Whether each value is within `n_deviations` of its column's mean, allowing for rounding to its `unit`."""
    distance = np.abs(last - tally.sums / tally.n)
    deviation = np.sqrt(np.maximum(tally.squares / tally.n - distance**2, 0))
    return bool((distance - unit / 2 <= n_deviations * deviation).all())
