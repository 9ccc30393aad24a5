"""Dates as text, without the zeros that say nothing. None of this needs Polars' threads."""

import re

import polars as pl

#: What may be cut from ISO dates, the most first, each with what stays in its place. A time zone's offset stays.
_ZONE = r"(Z|[+-]\d\d:?\d\d)?$"
_CUTS = (
    (r"[ T]00:00(?::00(?:\.0+)?)?$", ""),
    (rf"(:\d\d:\d\d)\.0+{_ZONE}", r"\1\2"),
    (rf"(\.\d\d\d)000000{_ZONE}", r"\1\2"),
    (rf"(\.(?:\d\d\d)+)000{_ZONE}", r"\1\2"),
)
_MIDNIGHT_IN_ANY_ZONE = (rf"[ T]00:00(?::00(?:\.0+)?)?{_ZONE}", "")


def _cut(text: pl.Series, pattern: str, replacement: str) -> pl.Series | None:
    """The text with the pattern replaced, or None unless every value has it."""
    from pyarrow import compute

    values = text.to_arrow(compat_level=pl.CompatLevel.oldest())
    if not compute.all(compute.match_substring_regex(values, pattern), min_count=0).as_py():
        return None
    return pl.Series(text.name, compute.replace_substring_regex(values, pattern, replacement))


def as_days_if_distinct(text: pl.Series) -> pl.Series:
    """Dates without their times of day, if no two share a day. A month's mean is often stamped at a noon."""
    days = _cut(text, r"[ T]\d\d?:\d\d.*", "")
    if days is None or len(days) < 2:
        return text
    return days if len(days.to_arrow(compat_level=pl.CompatLevel.oldest()).unique()) == len(days) else text


def needs_text(dtype: object) -> bool:
    """Whether a type of pandas's or Arrow's holds dates that Polars cannot: periods, or a zone such as +05:30."""
    zone = str(getattr(dtype, "tz", None))
    return str(dtype).startswith("period") or re.search(r"[+-]\d\d:(?!00)\d\d", zone) is not None


def for_reading(dates: pl.Series) -> pl.Series:
    """Dates, typed or as text, as a figure names them: with a time of day or a fraction only if some have one."""
    text = dates.cast(pl.String)
    for pattern, replacement in (_MIDNIGHT_IN_ANY_ZONE, *_CUTS):
        shorter = _cut(text, pattern, replacement)
        if shorter is not None:
            return shorter
    return text


class DateSpelling:
    """Spells the typed dates of one file, a frame at a time. A column never gets shorter than it has been."""

    def __init__(self) -> None:
        #: For each column, the first of `_CUTS` that its values so far have allowed.
        self._first_cuts: dict[str, int] = {}

    def of(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The frame with text in place of each column of dates with times."""
        if not any(dtype == pl.Datetime for dtype in frame.dtypes):
            return frame
        return pl.DataFrame([self._spelt(series) if series.dtype == pl.Datetime else series for series in frame])

    def _spelt(self, dates: pl.Series) -> pl.Series:
        text = dates.cast(pl.String)
        for cut in range(self._first_cuts.get(dates.name, 0), len(_CUTS)):
            shorter = _cut(text, *_CUTS[cut])
            if shorter is not None:
                return shorter
            self._first_cuts[dates.name] = cut + 1
        return text
