"""Dates that are written as text, and how a column spells them."""

import re
from typing import NamedTuple

import numpy as np
import polars as pl

from pcakit._base import Floats
from pcakit._base.fork import polars_runs

MICROSECONDS_A_DAY = 86_400_000_000

#: The shapes of a day, each with the formats that it may stand for.
_SHAPES = {
    r"\d{4}-\d\d?-\d\d?": ("%Y-%m-%d",),
    r"\d{4}/\d\d?/\d\d?": ("%Y/%m/%d",),
    r"\d{4}-\d\d": ("%Y-%m",),
    r"(?:18|19|20)\d{6}": ("%Y%m%d",),
    r"(?:18|19|20)\d{4}": ("%Y%m",),
    r"\d\d?/\d\d?/\d{4}": ("%m/%d/%Y", "%d/%m/%Y"),
    r"\d\d?/\d\d?/\d\d": ("%m/%d/%y", "%d/%m/%y"),
    r"\d\d?-\d\d?-\d{4}": ("%m-%d-%Y", "%d-%m-%Y"),
    r"\d\d?\.\d\d?\.\d{4}": ("%d.%m.%Y",),
    r"\d\d?-[A-Za-z]{3}-\d{4}": ("%d-%b-%Y",),
    r"\d\d?-[A-Za-z]{3}-\d\d": ("%d-%b-%y",),
    r"\d\d? [A-Za-z]{3,9} \d{4}": ("%d %B %Y",),
    r"[A-Za-z]{3,9} \d\d?, \d{4}": ("%B %d, %Y",),
}
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: [AP]M)?"
_TIME_FORMATS = (" %H:%M:%S%.f", "", " %H:%M", " %I:%M:%S %p", " %I:%M %p")
_ZONE = r" ?(Z|UTC|[+-]\d\d(?::?\d\d)?)"
#: The share of a column's values that must be dates. The others count as blank.
_MIN_DATES = 0.9
_N_TRIED = 5000


class Moments(NamedTuple):
    """Points in time as days since 1970, with NaN for a blank."""

    #: In UTC, if they have a time zone.
    instants: Floats
    #: As the clock on the wall showed them.
    local: Floats


def in_days(dates: pl.Series) -> Floats:
    """Typed dates as days since 1970."""
    zone = getattr(dates.dtype, "time_zone", None)
    microseconds = dates.cast(pl.Datetime("us", zone)).cast(pl.Int64)
    return np.asarray(microseconds.to_numpy() / MICROSECONDS_A_DAY)


def possible_formats(text: pl.Series) -> tuple[str, ...]:
    """The formats that the days in a column of text may have, by the shape of its first values."""
    values = [value.strip() for value in text[:_N_TRIED].to_list() if value and not value.isspace()][:3]
    for shape, formats in _SHAPES.items():
        if any(re.fullmatch(rf"{shape}(?:[ T]{_TIME}(?:{_ZONE})?)?", value) for value in values):
            return formats
    return ()


def readings(text: pl.Series, is_local: bool = False) -> list[pl.Series]:
    """The dates in each format that fits every value. Those with a zone are in UTC, or if `is_local` lose it."""
    both_clocks = [_typed(text, days_as) for days_as in possible_formats(text)]
    each_way = [local if is_local else instants for instants, local in both_clocks]
    return [dates.alias(text.name) for dates in each_way if dates.null_count() == text.null_count()]


def day_format(text: pl.Series) -> str | None:
    """The format of the days in a column of text. None if they are no dates, or if day and month could be swapped."""
    formats = possible_formats(text)
    if not (formats and polars_runs()):
        return None
    tried = text[:_N_TRIED].filter(text[:_N_TRIED].str.strip_chars() != "")
    instants = {each: parsed(tried, each).instants for each in formats}
    counts = {each: np.count_nonzero(np.isfinite(days)) for each, days in instants.items()}
    most = max(counts.values())
    if most < _MIN_DATES * len(tried):
        return None
    best = [each for each in formats if counts[each] == most]
    if len(best) > 1:  # the wrong reading of a series jumps back and forth
        best = [each for each in best if is_monotone(instants[each])]
    return best[0] if len(best) == 1 else None


def is_monotone(times: Floats) -> bool:
    steps = np.diff(times[np.isfinite(times)])
    return bool((steps >= 0).all() or (steps <= 0).all())


def parsed(text: pl.Series, days_as: str) -> Moments:
    """The moments in a column whose days have this format. Each may have a time of day, and then a zone."""
    return Moments(*map(in_days, _typed(text, days_as)))


def _typed(text: pl.Series, days_as: str) -> tuple[pl.Series, pl.Series]:
    """The instants, and the times on the wall."""
    text = text.str.strip_chars().str.replace(r"(\d)T(\d)", "$1 $2")
    zoned = rf"( {_TIME}){_ZONE}$"
    zones = text.str.extract(zoned, 2)
    text = text.str.replace(zoned, "$1")
    dates = pl.Series([None] * len(text), dtype=pl.Datetime("us"))
    for time_format in _TIME_FORMATS:
        if dates.null_count() > text.null_count():
            dates = dates.fill_null(_read(text, days_as, time_format))
    offsets = {zone: offset_in_minutes(zone) * 60_000_000 for zone in zones.drop_nulls().unique()}
    if not offsets:
        return dates, dates
    in_utc = dates.cast(pl.Int64) - zones.replace_strict(offsets, default=0, return_dtype=pl.Int64)
    return in_utc.cast(pl.Datetime("us", "UTC")), dates


def _read(text: pl.Series, days_as: str, time_format: str) -> pl.Series:
    if not time_format:
        return text.str.to_date(days_as, strict=False).cast(pl.Datetime("us"))
    return text.str.to_datetime(days_as + time_format, time_unit="us", strict=False)


def zone_in(text: str) -> str | None:
    """The time zone that ends a date and time, as it is written."""
    match = re.search(rf"[ T]{_TIME}{_ZONE}$", text.strip())
    return match[1] if match else None


def offset_in_minutes(zone: str) -> int:
    """How far a zone such as "+05:30" is ahead of UTC."""
    if zone in ("Z", "UTC"):
        return 0
    digits = zone[1:].replace(":", "")
    minutes = 60 * int(digits[:2]) + int(digits[2:] or 0)
    return -minutes if zone[0] == "-" else minutes
