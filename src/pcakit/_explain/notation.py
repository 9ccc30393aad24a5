"""Numbers as one would write them by hand."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from pcakit._base import Floats

#: A result this small beside the numbers that it came from is only rounding.
ROUNDING = 1e-12
#: The decimal figures that a float holds.
_MAX_FIGURES = 15
#: The largest entry of a direction that is written in whole numbers.
_MAX_WHOLE_ENTRY = 20
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def snapped(values: Floats | float, size: Floats | float) -> Floats:
    """The values, with 0 for any that is only rounding beside `size`."""
    return np.where(np.abs(values) <= ROUNDING * size, 0.0, values)


def to_figures(value: float, figures: int) -> float:
    """A number rounded to so many significant figures."""
    return float(f"{value:.{figures}g}")


def _is_short(value: float) -> bool:
    """Whether six figures show a number exactly, to within rounding."""
    return math.isclose(value, to_figures(value, 6), rel_tol=ROUNDING)


def _exponent(value: float) -> int:
    """The power of ten of a number's first figure."""
    return math.floor(math.log10(abs(value)))


def number(value: float, spread: float = 0) -> str:
    """A number in full if it is short, else to four figures, or to as many as it takes to show changes of `spread`."""
    if value == 0:
        return "0"
    if math.isnan(value):
        return "missing"
    if math.isinf(value):
        return "∞"
    figures = 6 if _is_short(value) else 4
    exponent = _exponent(value)
    shows_every_digit = exponent < 6 or (exponent < 9 and math.isclose(value, round(value), rel_tol=ROUNDING))
    if shows_every_digit:  # of those before the point
        figures = max(figures, exponent + 1)
    if spread > 0:
        figures = min(_MAX_FIGURES, max(figures, exponent - _exponent(spread) + 3))
    text = f"{value:.{figures}g}"
    text = text.replace("e+", "e").replace("e0", "e").replace("e-0", "e-")  # 1e7 for 1e+07
    return text.replace("-", "−")


def numbers(values: Iterable[float]) -> list[str]:
    """Several numbers, each written by itself."""
    return [number(value) for value in values]


def column(values: Floats, spread: float = 0) -> list[str]:
    """Numbers with their decimal points in line, unless they are so large or small that they need exponents."""
    known = values[np.isfinite(values)]
    largest = np.abs(known).max(initial=0)
    if not 1e-3 <= largest < 1e9:
        return [number(value, spread) for value in values]
    decimals = _decimals(known, largest, spread)
    return ["missing" if np.isnan(value) else f"{value:z.{decimals}f}".replace("-", "−") for value in values]


def _decimals(values: Floats, largest: float, spread: float) -> int:
    """The decimals that give four figures of the largest value and three of the spread, or fewer if those are exact."""
    max_decimals = max(0, 3 - _exponent(largest))
    if spread:
        max_decimals = max(max_decimals, 2 - _exponent(spread))
    for decimals in range(max_decimals):
        if np.abs(values.round(decimals) - values).max() <= ROUNDING * largest:
            return decimals
    return max_decimals


def factor(value: float) -> str:
    """A number that can stand in a product, which is in brackets if it is negative."""
    return f"({number(value)})" if value < 0 else number(value)


def with_dots(items: Sequence[str], total: int) -> list[str]:
    """The first items of a list, followed by dots if the whole list has more."""
    return [*items, "…"] if total > len(items) else list(items)


def coordinates(values: Floats, max_shown: int = 6) -> str:
    """A vector in brackets, such as (2, −1, …)."""
    entries = with_dots(numbers(values[:max_shown]), total=len(values))
    return f"({', '.join(entries)})"


def products(left: Floats, right: Floats, max_shown: int = 3) -> str:
    """A dot product written out, such as 2 × (−1) + 1 × 2."""
    terms = [f"{factor(a)} × {factor(b)}" for a, b in zip(left[:max_shown], right[:max_shown], strict=True)]
    return " + ".join(with_dots(terms, total=len(left)))


def combination(coefficients: Iterable[float], symbols: Sequence[str]) -> str:
    """A sum of multiples of symbols, such as λ² − 7λ + 6."""
    text = ""
    for coefficient, symbol in zip(coefficients, symbols, strict=True):
        if coefficient == 0:
            continue
        if text:
            text += " − " if coefficient < 0 else " + "
        elif coefficient < 0:
            text = "−"
        text += _multiple(abs(coefficient), symbol)
    return text if text else "0"


def _multiple(coefficient: float, symbol: str) -> str:
    """One term of a sum, such as λ, 7λ or 6. A space keeps the symbol apart from an exponent, as in 7e−20 λ."""
    written = number(coefficient)
    if not symbol:
        return written
    if written == "1":
        return symbol
    return f"{written} {symbol}" if "e" in written else f"{written}{symbol}"


def percent(share: float) -> str:
    """A share as a percentage, which is never rounded to all or nothing."""
    if ROUNDING < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1 - ROUNDING:
        return ">99.9%"
    return f"{share:z.1%}"


def indexed(symbol: str, position: int) -> str:
    """A symbol with a subscript, which counts from 1: λ₁ for position 0."""
    return symbol + str(position + 1).translate(_SUBSCRIPTS)


def whole_direction(unit: Floats) -> Floats | None:
    """A unit vector's direction in small whole numbers, if there are any: (2, 1) for (0.894…, 0.447…)."""
    for largest in range(1, _MAX_WHOLE_ENTRY + 1):
        stretched = unit * largest / np.abs(unit).max()
        if np.abs(stretched - stretched.round()).max() < 1e-10:
            return np.asarray(stretched.round() + 0.0)  # adding 0 turns −0 into 0
    return None


def simplest(unit: Floats) -> Floats:
    """A unit vector's direction in small whole numbers, or else the vector itself with its rounding cleared."""
    whole = whole_direction(unit)
    return snapped(unit, 1) if whole is None else whole
