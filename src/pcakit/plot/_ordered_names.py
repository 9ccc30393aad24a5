"""Names that put variables along an axis: tenors, depths, wavelengths, hours, months, lags."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pcakit._base import Floats

_MIN_NAMES = 3
#: Of more names than this, bare fractions may as well be a list of peaks.
_MAX_FRACTIONS = 40


def _units(sizes: dict[str, float]) -> dict[str, float]:
    return {unit: size for spellings, size in sizes.items() for unit in spellings.split()}


_DAYS = {"d day days": 1, "w wk wks week weeks": 7}
_YEAR = 365.25
#: Units that may be mixed, each with its size. "m" is a month, a minute or a metre, by the company that it keeps.
_SYSTEMS = (
    _units(_DAYS | {"m mo mos mth mths month months": _YEAR / 12, "y yr yrs year years": _YEAR}),
    _units({"ms": 0.001, "s sec": 1, "m min mins": 60, "h hr hrs hour hours": 3600, "d day days": 86_400}),
    _units({"nm": 1e-9, "um µm μm": 1e-6, "mm": 0.001, "cm": 0.01, "m": 1, "km": 1000}),
    _units({"hz": 1, "khz": 1e3, "mhz": 1e6, "ghz": 1e9}),
)
#: Words that make the number beside them a place on an axis. A single letter does so only after the number.
_AXIS_WORDS = {unit for system in _SYSTEMS for unit in system} | {
    *("ft", "hpa", "mb", "mbar", "dbar", "kpa", "ppm", "ev", "kev", "deg", "°c", "°"),
    *("lag", "lags", "depth", "height", "altitude", "age", "wavelength", "wavenumber", "wl", "freq", "frequency"),
    *("tenor", "maturity", "horizon", "minute", "quarter", "time"),
}
#: Words that number the entries of a list.
_LIST_WORDS = {"item", "items", "q", "question", "gene", "probe", "snp"}
_OVERNIGHT = {"on", "o/n", "overnight"}
_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
#: Text, a number or a range that begins with one, and more text.
_NUMBERED = re.compile(r"(\D*?)(\d+(?:[.,]\d+)?)(?:\s*(?:-|–|_|to)\s*\d+(?:\.\d+)?)?(\D*|\s*cm\^?-1)")


class Order(NamedTuple):
    #: Each variable's place on the axis.
    places: Floats
    #: Whether the names settle it. DGS2, DGS5 and DGS10 could as well be genes.
    is_certain: bool


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|°c?", text)


def is_numbered_list(first_name: str) -> bool:
    """Whether names that begin with this one only number the entries of a list, as a survey's items do."""
    match = _NUMBERED.fullmatch(first_name.lower())
    return match is not None and not _LIST_WORDS.isdisjoint(_words(match[1]))


def order_of(names: Sequence[str]) -> Order | None:
    """The order that the names give their variables, if any."""
    names = [name.strip().lower() for name in names]
    if len(names) < _MIN_NAMES or is_numbered_list(names[0]):
        return None
    if _follow_a_cycle(names) or _are_times(names):
        return Order(np.arange(len(names), dtype=float), is_certain=True)
    is_overnight = names[0] in _OVERNIGHT
    matches = [_NUMBERED.fullmatch(name) for name in (["1d", *names[1:]] if is_overnight else names)]
    parts = [match.groups() for match in matches if match]
    if len(parts) < len(names) or len({prefix for prefix, _, _ in parts}) > 1:
        return None
    numbers = np.array([float(number.replace(",", ".")) for _, number, _ in parts])
    suffixes = [suffix for _, _, suffix in parts]
    if len(set(suffixes)) > 1:
        return _order_of_mixed_units(numbers, suffixes)
    return _order_of_numbers(numbers, prefix=parts[0][0], suffix=suffixes[0])


def _follow_a_cycle(names: list[str]) -> bool:
    """Whether the names differ only in a month or a day of the week, and go round in order from any start."""
    for cycle in (_MONTHS.split(), _WEEKDAYS.split()):
        steps = {spelling: step for step, word in enumerate(cycle) for spelling in (word, word[:3], word[:4])}
        found = [[steps[word] for word in _words(name) if word in steps] for name in names]
        stems = {tuple(word for word in _words(name) if word not in steps) for name in names}
        if len(stems) == 1 and all(len(each) == 1 for each in found):
            return all((later[0] - earlier[0]) % len(cycle) == 1 for earlier, later in pairwise(found))
    return False


def _are_times(names: list[str]) -> bool:
    """Whether the names are times of day, or ISO dates that ascend."""
    if all(re.fullmatch(r"\d\d?:\d\d(:\d\d)?( ?[ap]m)?|\d\d? ?[ap]m", name) for name in names):
        return True
    return all(re.fullmatch(r"\d{4}-(\d\d(-\d\d.*)?|q\d)", name) for name in names) and names == sorted(names)


def _order_of_mixed_units(numbers: Floats, suffixes: list[str]) -> Order | None:
    """The order of names such as 3M and 2Y. Among tenors, a number without a unit is of years, as in DGS10."""
    words = [_words(suffix) or ["year"] for suffix in suffixes]
    if len({tuple(each[1:]) for each in words}) > 1:
        return None
    orders = []
    for system in _SYSTEMS:
        if all(each[0] in system for each in words):
            places = numbers * [system[each[0]] for each in words]
            if len(set(places)) == len(places):
                orders.append(Order(places, is_certain=True))
    return max(orders, key=lambda order: _is_monotone(order.places), default=None)


def _order_of_numbers(numbers: Floats, prefix: str, suffix: str) -> Order | None:
    """The order of names that differ only in their number."""
    if len(set(numbers)) < len(numbers):
        return None
    words = [word for word in _words(prefix) if len(word) > 1] + _words(suffix)
    if not _AXIS_WORDS.isdisjoint(words) or re.search(r"(?<![a-z])t ?[-+] ?$", prefix):
        return Order(numbers, is_certain=True)
    if not _is_monotone(numbers):
        return None
    steps = np.abs(np.diff(numbers))
    has_fractions = (numbers % 1).any() and len(numbers) <= _MAX_FRACTIONS
    is_a_grid = steps[0] != 1 and np.allclose(steps, steps[0])
    return Order(numbers, is_certain=not (prefix or suffix) and bool(has_fractions or is_a_grid))


def _is_monotone(numbers: Floats) -> bool:
    steps = np.diff(numbers)
    return bool((steps > 0).all() or (steps < 0).all())
