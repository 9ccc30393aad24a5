"""Rules for single values in a model file. Each says whether a value, as JSON or NumPy gives it, is possible."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Rule = Callable[[Any], bool]

#: Below this, a float holds every whole number exactly.
_INTEGER_LIMIT = 2**53


# Rules for one value. They test the exact type, since Python takes True for a whole number.


def is_flag(value: Any) -> bool:
    return type(value) is bool


def is_text(value: Any) -> bool:
    return type(value) is str


def is_integer(value: Any) -> bool:
    """Whether a value is a whole number, of either sign, that a float holds exactly."""
    return type(value) is int and abs(value) < _INTEGER_LIMIT


def is_count(value: Any) -> bool:
    """Whether a value is a whole number of at least 0 that a float holds exactly."""
    return type(value) is int and 0 <= value < _INTEGER_LIMIT


def is_number(value: Any) -> bool:
    """Whether a value is a finite float. An int does not pass."""
    return type(value) is float and math.isfinite(value)


def is_size(value: Any) -> bool:
    """Whether a value is a count, or a finite float of at least 0."""
    return is_count(value) or (type(value) is float and 0 <= value < math.inf)


def is_positive(value: Any) -> bool:
    """Whether a value is a count or a finite float, and above 0."""
    return is_size(value) and value > 0


# Functions that make rules.


def or_none(rule: Rule) -> Rule:
    """A rule that passes None, and whatever `rule` passes."""
    return lambda value: value is None or rule(value)


def each(rule: Rule) -> Rule:
    """A rule for a list or a tuple whose items all pass `rule`."""
    return lambda values: isinstance(values, list | tuple) and all(map(rule, values))


def pair(first: Rule, second: Rule) -> Rule:
    """A rule for a list of two items, which pass `first` and `second` in turn."""

    def is_pair(values: Any) -> bool:
        if not isinstance(values, list) or len(values) != 2:
            return False
        return first(values[0]) and second(values[1])

    return is_pair


def by_name(rule: Rule) -> Rule:
    """A rule for a dict with any keys, whose values all pass `rule`."""
    return lambda values: isinstance(values, dict) and all(map(rule, values.values()))


def record(rules: Mapping[str, Rule]) -> Rule:
    """A rule for a dict in which each value passes the rule for its key. A key may be absent, or have no rule."""
    return lambda values: isinstance(values, dict) and all(rules[key](values[key]) for key in values.keys() & rules)


def array_of(kinds: str, ndim: int) -> Rule:
    """A rule for an array with `ndim` axes. `kinds` are NumPy's letters for its dtype, such as "f" for any float."""
    return lambda value: isinstance(value, np.ndarray) and value.dtype.kind in kinds and value.ndim == ndim


are_texts = each(is_text)
are_positions = array_of("i", ndim=1)
is_vector = array_of("f", ndim=1)
is_matrix = array_of("f", ndim=2)
