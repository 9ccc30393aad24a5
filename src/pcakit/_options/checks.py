"""The checks that the table of options names. Each returns the value in its standard form, or refuses it."""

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


def _refuse(name: str, allowed: str, value: Any) -> NoReturn:
    shown = reprlib.repr(value) if isinstance(value, list | tuple) else repr(value)
    raise InputError(option_name(name), f" must be {allowed}, not {shown}.")


def _is_truth(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_several(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _as_list(value: Any) -> list[Any]:
    if not _is_several(value):
        return [value]
    return list(value.to_pylist() if hasattr(value, "to_pylist") else value)


def count(name: str, value: Any) -> int | float | None:
    return count_or_share(value)


def share(name: str, value: Any, allowed: str, most: float = 1) -> float:
    if _is_truth(value) or not isinstance(value, Real) or not 0 <= float(value) <= most:
        _refuse(name, allowed, value)
    return float(value)


def text(name: str, value: Any, allowed: str) -> str:
    if not isinstance(value, str):
        _refuse(name, allowed, value)
    return value


def path(name: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike):
        _refuse(name, "the path of a file", value)
    return located(value)


def texts(name: str, value: Any) -> tuple[str, ...]:
    """One name or path, or several."""
    items = _as_list(value)
    if any(map(_is_truth, items)):
        raise InputError(
            option_name(name), " takes names, or a file of them, and not True or False. Pass the names themselves."
        )
    if not all(isinstance(item, str | os.PathLike | Real) for item in items):
        _refuse(name, "names, or a file of them", value)
    return tuple(concealed(os.fspath(item) if isinstance(item, os.PathLike | Url) else str(item)) for item in items)


def column(name: str, value: Any) -> Any:
    if _is_truth(value) or not isinstance(value, str | Integral):
        raise InputError(
            option_name(name),
            f" takes names, ranges such as 'Jan:Dec' or 0-based positions, not {value!r}. "
            "For a mask, pass numpy.flatnonzero(mask).",
        )
    return value


def columns(name: str, value: Any) -> list[Any]:
    return [column(name, key) for key in _as_list(value)]


def categories(name: str, value: Any) -> bool | list[Any] | None:
    return (bool(value) if _is_truth(value) else columns(name, value)) or None


def covariates(name: str, value: Any) -> Any:
    """Columns, or values for each row. Only the table tells which."""
    if _is_truth(value) or not (isinstance(value, str | Integral | Iterable) or hasattr(value, "shape")):
        _refuse(name, "the names of columns, or values for each row", value)
    return None if isinstance(value, list | tuple) and not value else value


def weights(name: str, value: Any) -> Any:
    if isinstance(value, Real | np.bool_):
        _refuse(name, "a vector, or the name of a column", value)
    return value


def scale(name: str, value: Any) -> Any:
    if _is_truth(value):
        return bool(value)
    if value not in SCALINGS if isinstance(value, str) else np.ndim(value) == 0:
        _refuse(name, "True (unit variance), False, 'pareto', 'binomial' or a vector", value)
    return value


def normalisation(name: str, value: Any) -> str | float:
    if isinstance(value, str):
        return choice(name, value, NORMALISATIONS, "a total for each row, or ")
    return number(name, value, "above 0, the total for each row", 0)


def clip(name: str, value: Any) -> float | None:
    is_off = isinstance(value, float) and value == np.inf
    return None if is_off else number(name, value, "above 0, such as 10", 0)


def memory(name: str, value: Any) -> float:
    return memory_budget(value)


def device(name: str, value: Any) -> Device:
    return Device.named(value)


def seed(name: str, value: Any) -> int:
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return int.from_bytes(value.bytes(8))
    if not (value is None or isinstance(value, Integral)):
        _refuse(name, "a whole number or a NumPy generator", value)
    return whole_number(name, value or 0, 0)


def separator(name: str, value: Any) -> str:
    found = _SEPARATOR_NAMES.get(value, value) if isinstance(value, str) else ""
    if len(found.encode()) != 1 or found in '"\r\n':
        _refuse(name, "one ASCII character, 'tab' or 'space'", value)
    return found


def encoding(name: str, value: Any) -> str:
    try:
        is_known = isinstance(codecs.encode("a", value), bytes)
    except (LookupError, TypeError):
        is_known = False
    if not is_known:
        _refuse(name, "the name of a text encoding, such as 'utf-8' or 'cp1252'", value)
    return str(value)


def gaps(name: str, value: Any) -> tuple[str, ...]:
    """A dict gives the codes of some columns alone, each of which becomes "columns=code"."""
    if isinstance(value, Mapping):
        return tuple(f"{key}={code}" for key, codes in value.items() for code in gaps(name, codes))
    codes = _as_list(value)
    if any(_is_truth(code) or not isinstance(code, str | Real) for code in codes):
        _refuse(name, "text or a number, or several", value)
    return tuple(str(code).strip() for code in codes)


def sheet(name: str, value: Any) -> Any:
    if _is_truth(value) or not isinstance(value, str | Integral):
        _refuse(name, "a name, or a number from 1", value)
    return value


def _comma_separated(value: Any) -> list[Any]:
    """Commas separate the entries of a single text. To keep a comma, give the entries one by one."""
    items = _as_list(value)
    if len(items) == 1 and isinstance(items[0], str):
        return [item.strip() for item in items[0].split(",")]
    return items


def ratings(name: str, value: Any) -> tuple[str, ...]:
    answers = _comma_separated(value)
    are_words = all(isinstance(answer, str) and answer.strip() for answer in answers)
    if not are_words or not 2 <= len({answer.strip().casefold() for answer in answers}) == len(answers):
        _refuse(name, "two or more different answers, from lowest to highest, as in 'Disagree,Neutral,Agree'", value)
    return tuple(answer.strip() for answer in answers)


def pivot(name: str, value: Any) -> tuple[str, ...]:
    """The columns that name a row, then the one that names a variable, and last the one with the values."""
    names = [key for entry in _comma_separated(value) for key in _as_list(entry)]
    if not all(isinstance(key, str) for key in names) or not 3 <= len(names) == len(set(names)):
        _refuse(name, "the names of three different columns: the rows', the variables' and the values'", value)
    return tuple(names)


def linkage(name: str, value: Any) -> float:
    allowed = "an r² above 0 and up to 1, such as 0.2"
    return share(name, value, allowed) or _refuse(name, allowed, value)


def autosomes(name: str, value: Any) -> int:
    """0 stands for every chromosome."""
    if _is_truth(value):
        return 22 if value else 0
    return whole_number(name, value, 0)


def window(name: str, value: Any) -> int | str:
    """A count of variants, or a length such as "500kb"."""
    found = re.fullmatch(r"([0-9]{1,9})|([0-9]{1,9}(?:\.[0-9]+)?) ?([km])b", str(value).strip().lower())
    if not found or (int(found[1]) < 2 if found[1] else float(found[2]) == 0):
        _refuse(name, "2 or more variants, or a length such as '500kb'", value)
    return int(found[1]) if found[1] else f"{float(found[2]) * (1000 if found[3] == 'm' else 1):.12g}kb"


def image_size(name: str, value: Any) -> tuple[int, int]:
    written = "x".join(map(str, value)) if isinstance(value, tuple | list) else str(value)
    found = re.fullmatch(r"\s*([1-9]\d*)(?:\s*[xX×,]\s*([1-9]\d*))?\s*", written)
    if not found:
        _refuse(name, "a width and a height in pixels, such as '92x112'", value)
    return int(found[1]), int(found[2] or found[1])
