"""Where the table ends: above footnotes, totals and other summaries."""

import re
from collections.abc import Sequence
from typing import Literal

import numpy as np

from pcakit._base import Array, Floats
from pcakit._formats.tables.layout import MARGIN, Row, kinds_of
from pcakit._formats.tables.spelling import EMPTY, NUMBER, WORD

_FOOTNOTE = re.compile(r"(?i)(sources?|notes?|footnotes?|legend|copyright|generated|exported|created)\b|[*#†‡©`!]")
_SUMMARY = re.compile(r"(?i)((grand |sub-?)?totals?|sum|summe|gesamt|mean|average|avg|median|std\.? ?dev\.?)\s*:?")
_SUBTOTAL = re.compile(r"(?i)^(sub-?)?total\s|\s(sub-?)?total:?$")
#: These could be names of rows, so they count only beside one of the above.
_FURTHER_SUMMARY = re.compile(
    r"(?i)(s\.?d|std|sem?|var(iance)?|%?cv|%?rsd|min(imum)?|max(imum)?|range|n|count)\.?\s*:?"
)


def names_a_summary(cell: str) -> bool:
    """Also a subtotal, such as "North Total"."""
    return bool(_SUMMARY.fullmatch(cell) or _SUBTOTAL.search(cell))


def _is_footnote(row: Row, kinds: Array, numeric: Array) -> bool:
    lead = next(cell for cell in row.cells if cell)
    numbers, filled = int((kinds[numeric] == NUMBER).sum()), int((kinds != EMPTY).sum())
    is_short = len(row.cells) < len(numeric)
    if _FOOTNOTE.match(lead) or (row.after_blank and numbers < numeric.sum()):
        return is_short or numbers == 0 or filled <= max(2, len(numeric) / 2)
    # A name with nothing beside it is a row of gaps, so unmarked text must read as a sentence.
    return numbers == 0 and (is_short or filled == 1) and len(" ".join(row.cells).split()) >= 4


def count_footnotes(rows: Sequence[Row], numeric: Array, gaps: Sequence[str]) -> int:
    """How many of the file's last rows are notes or summaries rather than data."""
    tail = rows[-MARGIN:] if numeric.any() else []
    count, in_summary = 0, False
    for seen, (row, kinds) in enumerate(zip(tail[::-1], kinds_of(tail, len(numeric), gaps)[::-1], strict=True), 1):
        lead = next(cell for cell in row.cells if cell)
        if kinds[(kinds != EMPTY).argmax()] != WORD:
            break
        in_summary |= bool(_SUMMARY.fullmatch(lead))
        if _SUMMARY.fullmatch(lead) or _is_footnote(row, kinds, numeric):
            count = seen
        elif _FURTHER_SUMMARY.fullmatch(lead):
            count = seen if in_summary else count
        elif (kinds[numeric] == NUMBER).any() or not any(later.after_blank for later in tail[-seen - 3 : -seen]):
            break
    return count


def is_totals_row(last: Floats, sums: Floats, n_above: int) -> Literal["yes", "perhaps", "no"]:
    """Whether a row sums up those above it, whatever it is called. People sum amounts, and average rates."""
    shown = np.isfinite(last) & ~np.isin(last, (0, 1, 2))  # a rare count often equals its column's sum by chance
    if n_above < 4 or shown.sum() < 2:
        return "no"
    last, sums = last[shown], sums[shown]
    summed, roughly_summed = (np.isclose(last, sums, rtol=rtol, atol=0) for rtol in (1e-6, 1e-3))
    averaged = np.isclose(last, sums / n_above, rtol=0.1, atol=0)  # loosely, for gaps and weighted means
    if summed.sum() >= 2 and (summed | averaged).all():
        return "yes"
    only_summaries = roughly_summed.any() and (roughly_summed | averaged).all()
    return "perhaps" if only_summaries or roughly_summed.sum() >= max(2, len(last) / 3) else "no"
