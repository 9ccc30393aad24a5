"""Checks of single values that users pass as options.

Each returns the value as a plain Python one, or refuses it in a message that names the option.
"""

import difflib
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np

from pcakit._base.errors import InputError
from pcakit._base.message import option_name


def whole_number(name: str, value: Any, least: int) -> int:
    """Checks that a value is a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, (int, Integral)) or int(value) < least:
        raise InputError(option_name(name), f" must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def number(name: str, value: Any, allowed: str, low: float, high: float = np.inf) -> float:
    """Checks that a value is a number strictly between `low` and `high`. `allowed` is that range in words."""
    if isinstance(value, bool) or not isinstance(value, (int, float, Real)) or not low < float(value) < high:
        raise InputError(option_name(name), f" must be a number {allowed}, not {value!r}.")
    return float(value)


def probability(name: str, value: Any) -> float:
    """Checks that a value is a number strictly between 0 and 1."""
    return number(name, value, "between 0 and 1", low=0, high=1)


def flag(name: str, value: Any) -> bool:
    """Checks that a value is True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(option_name(name), f" must be True or False, not {value!r}.")
    return bool(value)


def choice(name: str, value: Any, choices: Sequence[str], or_else: str = "") -> str:
    """Checks that a value is one of the choices. `or_else` names, for the message, what else the caller accepts."""
    if isinstance(value, str) and value in choices:
        return value
    closest = difflib.get_close_matches(str(value).lower(), choices, n=1)
    hint = f" Did you mean {closest[0]!r}?" if closest else ""
    quoted_choices = ", ".join(map(repr, choices))
    raise InputError(option_name(name), f" must be {or_else}one of {quoted_choices}, not {value!r}.{hint}")


def count_or_share(value: Any) -> int | float | None:
    """Checks that `n_components` is a count of at least 1, a share of the variance, or None."""
    if value is None or (type(value) is int and value >= 1):
        return value
    if isinstance(value, Real) and not isinstance(value, bool):
        if isinstance(value, Integral) and int(value) >= 1:
            return int(value)
        if 0 < float(value) < 1:
            return float(value)
    raise InputError(
        option_name("n_components"),
        f" must be a whole number of at least 1, or a share of the variance strictly between 0 and 1, not {value!r}.",
    )
