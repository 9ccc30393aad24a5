"""The checks that the table of options names.

Each takes an option's name and its value. It returns the value in its standard form, or refuses it.
"""

import codecs
import os
import re
import reprlib
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from pcakit._base import InputError, count_or_share, memory_budget, option_name
from pcakit._base.checks import choice, flag, number, probability, whole_number
from pcakit._base.devices import Device
from pcakit._base.url import Url, concealed, located
from pcakit._options.table import NORMALISATIONS, SCALINGS

__all__ = ["choice", "flag", "number", "probability", "whole_number"]  # which the table names too

_SEPARATOR_NAMES = {"\\t": "\t", "tab": "\t", "space": " ", "whitespace": " ", "\\s+": " "}
_HUMAN_AUTOSOMES = 22


def _refuse(name: str, allowed: str, value: Any) -> NoReturn:
    """Raises an error that says what the option allows, and quotes the value."""
    shown = reprlib.repr(value) if isinstance(value, list | tuple) else repr(value)
    raise InputError(option_name(name), f" must be {allowed}, not {shown}.")


def _is_bool(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _as_list(value: Any) -> list[Any]:
    """The items of a collection, or a single value in a list."""
    if not _is_several(value):
        return [value]
    if hasattr(value, "to_pylist"):  # Arrow's arrays would yield its own scalars
        return list(value.to_pylist())
    return list(value)


def count(name: str, value: Any) -> int | float | None:
    """A number of components, or a share of the variance."""
    return count_or_share(value)


def share(name: str, value: Any, allowed: str, high: float = 1) -> float:
    """A number from 0 to `high`, both included. `allowed` is that range in words."""
    if _is_bool(value) or not isinstance(value, Real) or not 0 <= float(value) <= high:
        _refuse(name, allowed, value)
    return float(value)


def text(name: str, value: Any, allowed: str) -> str:
    """Any text. `allowed` says what it should name."""
    if not isinstance(value, str):
        _refuse(name, allowed, value)
    return value


def path(name: str, value: Any) -> str:
    """A path or a URL."""
    if not isinstance(value, str | os.PathLike):
        _refuse(name, "the path of a file", value)
    return located(value)


def texts(name: str, value: Any) -> tuple[str, ...]:
    """One name or path, or several."""
    items = _as_list(value)
    if any(map(_is_bool, items)):
        raise InputError(
            option_name(name), " takes names, or a file of them, and not True or False. Pass the names themselves."
        )
    if not all(isinstance(item, str | os.PathLike | Real) for item in items):
        _refuse(name, "names, or a file of them", value)
    return tuple(concealed(_as_text(item)) for item in items)


def _as_text(item: Any) -> str:
    """A name, a number or a path as text. A `Url` stays one, where `str` would lose its secrets."""
    return os.fspath(item) if isinstance(item, os.PathLike | Url) else str(item)


def column(name: str, value: Any) -> Any:
    """A column's name or position, or a range of names."""
    if _is_bool(value) or not isinstance(value, str | Integral):
        raise InputError(
            option_name(name),
            f" takes names, ranges such as 'Jan:Dec' or 0-based positions, not {value!r}. "
            "For a mask, pass numpy.flatnonzero(mask).",
        )
    return value


def columns(name: str, value: Any) -> list[Any]:
    return [column(name, key) for key in _as_list(value)]


def categories(name: str, value: Any) -> bool | list[Any] | None:
    """The columns to take as categories, True for all the columns of text, or None for none."""
    if _is_bool(value):
        return True if value else None
    keys = columns(name, value)
    return keys if keys else None


def covariates(name: str, value: Any) -> Any:
    """Columns, or values for each row. Only the table tells which."""
    is_possible = isinstance(value, str | Integral | Iterable) or hasattr(value, "shape")
    if _is_bool(value) or not is_possible:
        _refuse(name, "the names of columns, or values for each row", value)
    is_empty = isinstance(value, list | tuple) and not value
    return None if is_empty else value


def weights(name: str, value: Any) -> Any:
    """A weight for each row, or the name of a column. Either is checked against the table later."""
    if isinstance(value, Real | np.bool_):
        _refuse(name, "a vector, or the name of a column", value)
    return value


def column_weights(name: str, value: Any) -> Any:
    """A weight for each variable, which is checked against the table later; or "area"; or False for none."""
    if isinstance(value, str):
        return choice(name, value, ("area",), or_else="a weight for each variable, False, or ")
    if _is_bool(value) and not value:
        return False
    if np.ndim(value) == 0:
        _refuse(name, "a weight for each variable, False, or 'area'", value)
    return value


def dimensions(name: str, value: Any) -> tuple[str | int, ...]:
    """The names or the numbers of one or more dimensions."""
    keys = _comma_separated(value)
    if not keys or any(_is_bool(key) or not isinstance(key, str | Integral) for key in keys):
        _refuse(name, "the names or the 0-based numbers of dimensions, such as 'time' or (0, 1)", value)
    return tuple(key if isinstance(key, str) else int(key) for key in keys)


def derivative(name: str, value: Any) -> tuple[int, int]:
    """The order of a derivative, and the odd number of variables in its window."""
    entries = [
        int(entry) if isinstance(entry, str) and entry.isdecimal() else entry for entry in _comma_separated(value)
    ]
    if len(entries) != 2 or any(_is_bool(entry) or not isinstance(entry, Integral) for entry in entries):
        _refuse(name, "an order and a window, such as (1, 11)", value)
    order, window = map(int, entries)
    if order < 0 or window % 2 == 0 or window <= max(2, order):
        _refuse(name, "an order of 0 or more, and an odd window that is above both 2 and the order", value)
    return order, window


def model(name: str, value: Any) -> Any:
    """A model, or the path of a saved one. What it holds is checked once it is opened."""
    if isinstance(value, str | os.PathLike):
        return located(value)
    is_model = type(value).__name__ in ("Model", "Rotation") and type(value).__module__.startswith("pcakit")
    if not (is_model or hasattr(value, "model_") or hasattr(value, "components_")):
        _refuse(name, "a fitted model, or the path of a saved one", value)
    return value


def scale(name: str, value: Any) -> Any:
    """True or False, the name of a scaling, or a divisor for each variable."""
    if _is_bool(value):
        return bool(value)
    is_possible = (value in SCALINGS) if isinstance(value, str) else (np.ndim(value) > 0)
    if not is_possible:
        _refuse(name, "True (unit variance), False, 'pareto', 'binomial' or a vector", value)
    return value


def normalisation(name: str, value: Any) -> str | float:
    """The name of a normalisation, or the total to bring each row to."""
    if isinstance(value, str):
        return choice(name, value, NORMALISATIONS, or_else="a total for each row, or ")
    return number(name, value, "above 0, the total for each row", low=0)


def clip(name: str, value: Any) -> float | None:
    """The limit on scaled values. An infinite one becomes None."""
    if isinstance(value, float) and value == np.inf:
        return None
    return number(name, value, "above 0, such as 10", low=0)


def memory(name: str, value: Any) -> float:
    return memory_budget(value)


def device(name: str, value: Any) -> Device:
    return Device.named(value)


def seed(name: str, value: Any) -> int:
    """A whole number to seed with. One is drawn from a generator, and None stands for 0."""
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return int.from_bytes(value.bytes(8))
    if value is None:
        return 0
    if not isinstance(value, Integral):
        _refuse(name, "a whole number or a NumPy generator", value)
    return whole_number(name, value or 0, least=0)  # False passes as 0


def separator(name: str, value: Any) -> str:
    """The character between the cells of a text file, which may be given by its name."""
    character = _SEPARATOR_NAMES.get(value, value) if isinstance(value, str) else ""
    if len(character.encode()) != 1 or character in '"\r\n':
        _refuse(name, "one ASCII character, 'tab' or 'space'", value)
    return character


def encoding(name: str, value: Any) -> str:
    try:
        is_known = isinstance(codecs.encode("a", value), bytes)
    except (LookupError, TypeError):
        is_known = False
    if not is_known:
        _refuse(name, "the name of a text encoding, such as 'utf-8' or 'cp1252'", value)
    return str(value)


def gaps(name: str, value: Any) -> tuple[str, ...]:
    """The codes for missing values, as texts. A dict gives some columns' codes, and each becomes "columns=code"."""
    if isinstance(value, Mapping):
        entries = []
        for key, column_codes in value.items():
            entries += [f"{key}={code}" for code in gaps(name, column_codes)]
        return tuple(entries)
    codes = _as_list(value)
    if any(_is_bool(code) or not isinstance(code, str | Real) for code in codes):
        _refuse(name, "text or a number, or several", value)
    return tuple(str(code).strip() for code in codes)


def sheet(name: str, value: Any) -> Any:
    if _is_bool(value) or not isinstance(value, str | Integral):
        _refuse(name, "a name, or a number from 1", value)
    return value


def _comma_separated(value: Any) -> list[Any]:
    """The entries of a list, or of a single text with commas between them. To keep a comma, give a list."""
    items = _as_list(value)
    if len(items) == 1 and isinstance(items[0], str):
        return [item.strip() for item in items[0].split(",")]
    return items


def _has_repeats(names: list[str]) -> bool:
    return len(set(names)) < len(names)


def ratings(name: str, value: Any) -> tuple[str, ...]:
    """The answers of a rating scale, from lowest to highest."""
    answers = _comma_separated(value)
    are_words = all(isinstance(answer, str) and answer.strip() for answer in answers)
    if not are_words or len(answers) < 2 or _has_repeats([answer.strip().casefold() for answer in answers]):
        _refuse(name, "two or more different answers, from lowest to highest, as in 'Disagree,Neutral,Agree'", value)
    return tuple(answer.strip() for answer in answers)


def pivot(name: str, value: Any) -> tuple[str, ...]:
    """The columns that name a row, then the one that names a variable, and last the one with the values."""
    names = []
    for entry in _comma_separated(value):
        names += _as_list(entry)
    are_texts = all(isinstance(key, str) for key in names)
    if not are_texts or len(names) < 3 or _has_repeats(names):
        _refuse(name, "the names of three different columns: the rows', the variables' and the values'", value)
    return tuple(names)


def linkage(name: str, value: Any) -> float:
    """The largest r² that pruning leaves between two variants."""
    allowed = "an r² above 0 and up to 1, such as 0.2"
    r_squared = share(name, value, allowed)
    if r_squared == 0:
        _refuse(name, allowed, value)
    return r_squared


def autosomes(name: str, value: Any) -> int:
    """The number of the last chromosome to keep, where 0 stands for every chromosome."""
    if _is_bool(value):
        return _HUMAN_AUTOSOMES if value else 0
    return whole_number(name, value, least=0)


def window(name: str, value: Any) -> int | str:
    """A count of variants, or a length such as "500kb"."""
    written = str(value).strip().lower()
    if re.fullmatch(r"[0-9]{1,9}", written) and int(written) >= 2:
        return int(written)
    length = re.fullmatch(r"(?P<number>[0-9]{1,9}(?:\.[0-9]+)?) ?(?P<unit>kb|mb)", written)
    if not length or float(length["number"]) == 0:
        _refuse(name, "2 or more variants, or a length such as '500kb'", value)
    kilobases = float(length["number"])
    if length["unit"] == "mb":
        kilobases *= 1000
    return f"{kilobases:.12g}kb"


def image_size(name: str, value: Any) -> tuple[int, int]:
    """A width and a height in pixels. A single number stands for both."""
    written = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    match = re.fullmatch(r"\s*([1-9]\d*)(?:\s*[xX×,]\s*([1-9]\d*))?\s*", written)
    if not match:
        _refuse(name, "a width and a height in pixels, such as '92x112'", value)
    width, height = match.groups()
    if height is None:
        height = width
    return int(width), int(height)
