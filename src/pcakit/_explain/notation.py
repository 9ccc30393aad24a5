"""Numbers as one would write them by hand."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from pcakit._base import Floats

#: A result this small beside the numbers that it came from is only rounding.
ROUNDING = 1e-12
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def snapped(values: Floats | float, size: Floats | float) -> Floats:
    return np.where(np.abs(values) <= ROUNDING * size, 0.0, values)


def _is_short(value: float) -> bool:
    return math.isclose(value, float(f"{value:.6g}"), rel_tol=ROUNDING)


def number(value: float, spread: float = 0) -> str:
    """In full if it is short, else to four figures; or to more, if they are needed to show changes of `spread`."""
    if value == 0 or not math.isfinite(value):
        return "0" if value == 0 else "missing" if math.isnan(value) else "∞"
    power = math.floor(math.log10(abs(value)))
    in_full = power < 6 or (power < 9 and math.isclose(value, round(value), rel_tol=ROUNDING))
    figures = max(6 if _is_short(value) else 4, power + 1 if in_full else 0)
    if spread > 0:
        figures = min(15, max(figures, power - math.floor(math.log10(spread)) + 3))
    return f"{value:.{figures}g}".replace("e+", "e").replace("e0", "e").replace("e-0", "e-").replace("-", "−")


def column(values: Floats, spread: float = 0) -> list[str]:
    """Numbers with their decimal points in line."""
    known = values[np.isfinite(values)]
    top = np.abs(known).max(initial=0)
    if not 1e-3 <= top < 1e9:
        return [number(value, spread) for value in values]
    most = max(0, 3 - math.floor(math.log10(top)), 2 - math.floor(math.log10(spread or top)))
    places = next((p for p in range(most) if np.abs(known.round(p) - known).max() <= ROUNDING * top), most)
    return ["missing" if np.isnan(value) else f"{value:z.{places}f}".replace("-", "−") for value in values]


def factor(value: float) -> str:
    """A number that can stand in a product."""
    return f"({number(value)})" if value < 0 else number(value)


def coordinates(values: Floats, most: int = 6) -> str:
    return f"({', '.join([*map(number, values[:most]), *['…'] * (len(values) > most)])})"


def products(left: Floats, right: Floats, most: int = 3) -> str:
    """A dot product written out."""
    terms = [f"{factor(a)} × {factor(b)}" for a, b in zip(left[:most], right[:most], strict=True)]
    return " + ".join(terms + ["…"] * (len(left) > most))


def combination(coefficients: Iterable[float], symbols: Sequence[str]) -> str:
    """Such as λ² − 7λ + 6."""
    text = ""
    for value, symbol in zip(coefficients, symbols, strict=True):
        if value:
            size = number(abs(value))
            size = "" if size == "1" and symbol else f"{size} " if "e" in size and symbol else size
            text += f" {'−' if value < 0 else '+'} {size}{symbol}"
    return ("−" if text.startswith(" −") else "") + text[3:] or "0"


def percent(share: float) -> str:
    """Never rounded to all or nothing."""
    if ROUNDING < share < 0.0005 or 0.9995 <= share < 1 - ROUNDING:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:z.1%}"


def indexed(symbol: str, position: int) -> str:
    return symbol + str(position + 1).translate(_SUBSCRIPTS)


def whole_direction(unit: Floats) -> Floats | None:
    """The same direction in small whole numbers, if there are any: (2, 1) for (0.894…, 0.447…)."""
    for largest in range(1, 21):
        stretched = unit * largest / np.abs(unit).max()
        if np.abs(stretched - stretched.round()).max() < 1e-10:
            return np.asarray(stretched.round() + 0.0)
    return None


def simplest(unit: Floats) -> Floats:
    whole = whole_direction(unit)
    return snapped(unit, 1) if whole is None else whole
