"""The means, deviations and other summaries that may stand beside or below a printed matrix.

A variable that is called N or M names both a row and a column, and a summary only one.
"""

import re
from itertools import takewhile
from typing import NamedTuple

from pcakit._formats.published.lines import NUMBERING, Line

_SUMMARIES = {
    "mean": re.compile(r"(?i)m|means?|average"),
    "deviation": re.compile(r"(?i)s\.?\s?d\.?s?|st(andar)?d\.?[ _]?(dev(iation)?s?\.?)?"),
    "other": re.compile(r"(?i)n|ω|(cronbach.s )?(alpha|α)|min|max|skew(ness)?|kurtosis|cr|ave|se"),
}


class Separated(NamedTuple):
    #: The headings and the lines of the matrix alone.
    header: list[str]
    body: list[Line]
    #: The entries of each summary, by its key in `_SUMMARIES`.
    summaries: dict[str, list[str]]


def separate_summaries(header: list[str], body: list[Line]) -> Separated:
    """Sets apart the rows of summaries, and then the columns of them at either side."""
    summary_rows = _summary_rows(header, body)
    summaries = {summary: line.entries for summary, line in summary_rows.items()}
    body = [line for line in body if line not in summary_rows.values()]

    labels = {NUMBERING.sub("", line.label) for line in body}
    has_labels = any(labels)
    by_column = [_summary_named(heading) if has_labels and heading not in labels else "" for heading in header]
    after = list(takewhile(bool, reversed(by_column)))[::-1]
    first = 0 if any(by_column[:1]) else 1  # the first heading may be that of the labels
    before = list(takewhile(bool, by_column[first : len(by_column) - len(after)]))
    if before or after:
        body = [line for line in body if len(line.entries) >= len(before) + len(after)]
        for position, summary in [*enumerate(before), *enumerate(after, -len(after))]:
            summaries[summary] = [line.entries[position] for line in body]
        body = [_without_ends(line, len(before), len(after)) for line in body]
    header = [heading for heading, summary in zip(header, by_column, strict=True) if not summary]
    return Separated(header=header, body=body, summaries=summaries)


def _summary_named(name: str) -> str:
    """The summary that a label or a heading names, or "" for none."""
    return next((summary for summary, pattern in _SUMMARIES.items() if pattern.fullmatch(name)), "")


def _summary_rows(header: list[str], body: list[Line]) -> dict[str, Line]:
    n_numbered = sum(heading.isdecimal() for heading in header)
    # Without a header, a single letter names a summary only if there are deviations too.
    trusts_letters = bool(header) or any(_summary_named(line.label) == "deviation" for line in body)
    rows = {}
    for line in body[n_numbered:]:
        summary = _summary_named(line.label)
        is_named_so = summary and line.label not in header and (trusts_letters or len(line.label) > 1)
        if is_named_so and line.entries and not line.dashes:
            rows[summary] = line
    return rows


def _without_ends(line: Line, n_before: int, n_after: int) -> Line:
    entries = line.entries[n_before : len(line.entries) - n_after]
    dashes = tuple(min(dash - n_before, len(entries)) for dash in line.dashes)
    return line._replace(entries=entries, dashes=dashes)
