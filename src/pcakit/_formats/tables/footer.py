"""Where the table ends: above footnotes, totals and other summaries."""

import re
from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Literal

import numpy as np

from pcakit._base import Array, Floats
from pcakit._formats.tables.layout import MARGIN, Row, kinds_of
from pcakit._formats.tables.spelling import EMPTY, NUMBER, WORD

_FOOTNOTE = re.compile(r"(?i)(sources?|(foot)?notes?|legend|copyright|generated|exported|created)\b|[*#†‡©`!]|.*[:=]$")
_TOTAL, _CENTRE = r"(grand |sub-?)?total[es]?|totaal|summe|(ins)?gesamt", "mean|average|avg|median"
_OF_COUNTERS = "__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)|N_(unmapped|noFeature)"
_WORD = re.compile(rf"(?i)({_TOTAL}|{_CENTRE}|sum|std\.? ?dev\.?|{_OF_COUNTERS})\s*:?")  # the last of HTSeq and STAR
SUMMARY = re.compile(rf"{_WORD.pattern}|(sub-?)?total\s.*|.*\s(sub-?)?total:?")
#: These could be names of rows, so they count only beside one of the above.
_FURTHER = re.compile(r"(?i)(s\.?d|std|sem?|var(iance)?|%?cv|%?rsd|min(imum)?|max(imum)?|range|n|count)\.?\s*:?")
_MAY_BE_TOTAL = re.compile(r"(?i)(all|overall|world|σ|∑)\b.*")


def count_footnotes(rows: Sequence[Row], numeric: Array, gaps: Sequence[str], summaries: bool) -> int:
    """How many of the file's last rows are notes; or `summaries` that come several together, as no data do."""
    tail = rows[-MARGIN:] if numeric.any() else []
    count, names = 0, set()
    for seen, (row, kinds) in enumerate(zip(tail[::-1], kinds_of(tail, len(numeric), gaps)[::-1], strict=True), 1):
        numbers, filled = int((kinds[numeric] == NUMBER).sum()), int((kinds != EMPTY).sum())
        is_short, is_marked = len(row.cells) < len(numeric), _FOOTNOTE.match(row.lead) or _WORD.fullmatch(row.lead)
        if kinds[(kinds != EMPTY).argmax()] != WORD:
            break
        if numbers and not is_short and (_WORD.fullmatch(row.lead) or _FURTHER.fullmatch(row.lead)):
            names.add(row.lead.lower())
            if summaries and any(map(_WORD.fullmatch, names)) and len(names) > 2 - bool(_WORD.fullmatch(row.lead)):
                count = seen
        elif names and count < seen - 1:
            break
        elif is_marked and numbers < min(numeric.sum(), max(2, len(numeric) / 2)):
            count = seen
        # A name with nothing beside it is a row of gaps, so unmarked text must stand apart or read as a sentence.
        elif is_short or (numbers == 0 and (filled == 1 or row.after_blank)):
            is_sentence = not numbers and len(row.text.split()) >= (4 if is_short or row.text.endswith(".") else 7)
            count = seen if is_marked or row.after_blank or is_sentence else count
        if count < seen and not names and (numbers or not any(row.after_blank for row in tail[-seen - 3 : -seen])):
            break
    return count


def total_name(row: Row, above: Row, numeric: Array) -> str | None:
    """What gives a row the look of a total: such a name, or none where the row above has one."""
    names, others = (list(compress(own.cells, ~numeric)) for own in (row, above))
    named = (name for name in names[:3] if SUMMARY.fullmatch(name) or _MAY_BE_TOTAL.fullmatch(name))
    return next(named, "" if not any(names) and (any(others) or row.after_blank) else None)


def is_total(name: str | None, last: Floats, above: Iterable[Floats]) -> Literal["yes", "perhaps", "no"]:
    """Whether a row of this `total_name` sums up those above. People sum amounts, and weight the means of rates."""
    (n, sums, squares), low, high = np.zeros((3, len(last))), last * np.nan, last * np.nan
    for rows in above:
        n, sums, squares = np.nansum([rows == rows, rows, (rows - last) ** 2], axis=1) + np.array([n, sums, squares])
        low, high = np.fmin.reduce(np.vstack([low, rows])), np.fmax.reduce(np.vstack([high, rows]))
    is_firm, is_centre = (bool(re.fullmatch(rf"(?i)({own})\s*:?", name or "")) for own in (_TOTAL, _CENTRE))
    # A rare count often equals its column's sum by chance.
    shown = np.isfinite(last) & (n >= 2) & (is_firm | is_centre | ~np.isin(last, (0, 1, 2)))
    last, n, sums, squares, low, high = (own[shown] for own in (last, n, sums, squares, low, high))
    unit = 0.1 ** sum(np.round(last, digits) != last for digits in range(9))  # of the last digit that is shown
    rounding = np.minimum(unit * np.sqrt(n), 0.02 * np.abs(sums))
    allowed = 1e-6 * np.abs(sums) if name is None else np.maximum(rounding, 3e-3 * np.abs(sums))
    summed = (np.abs(last - sums) <= allowed) | (is_firm & (np.abs(2 * last - sums) <= allowed))  # or with subtotals
    fits, off = summed | ((low - unit <= last) & (last <= high + unit)), np.abs(last - sums / n)
    near = off - unit / 2 <= (1 if is_centre else 0.5) * np.sqrt(np.maximum(squares / n - off**2, 0))
    is_mean = near.all() and len(last) >= (2 if is_firm else 1 if is_centre else np.inf)
    if is_mean or (is_firm and summed.any() and fits.mean() >= 0.5):
        return "yes"
    if name is None:
        return "perhaps" if summed.sum() >= max(2, len(last) / 3) else "no"
    return "yes" if summed.sum() >= 2 and fits.all() else "perhaps" if summed.any() else "no"
