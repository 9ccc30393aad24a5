"""Rules for single values in a model file. Each says whether a value, as JSON or NumPy gives it, is possible."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Rule = Callable[[Any], bool]


def is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**53


def is_size(value: Any) -> bool:
    return is_count(value) or (type(value) is float and 0 <= value < math.inf)


def is_positive(value: Any) -> bool:
    return is_size(value) and value > 0


def is_flag(value: Any) -> bool:
    return type(value) is bool


def is_text(value: Any) -> bool:
    return type(value) is str


def is_integer(value: Any) -> bool:
    return type(value) is int and abs(value) < 2**53


def or_none(rule: Rule) -> Rule:
    return lambda value: value is None or rule(value)


def each(rule: Rule) -> Rule:
    return lambda values: isinstance(values, list | tuple) and all(map(rule, values))


def pair(first: Rule, second: Rule) -> Rule:
    return lambda pair: isinstance(pair, list) and len(pair) == 2 and first(pair[0]) and second(pair[1])


def by_name(rule: Rule) -> Rule:
    return lambda values: isinstance(values, dict) and all(map(rule, values.values()))


def record(rules: Mapping[str, Rule]) -> Rule:
    return lambda values: isinstance(values, dict) and all(rules[key](values[key]) for key in values.keys() & rules)


def array_of(kinds: str, ndim: int) -> Rule:
    return lambda value: isinstance(value, np.ndarray) and value.dtype.kind in kinds and value.ndim == ndim


def is_number(value: Any) -> bool:
    return type(value) is float and math.isfinite(value)


are_texts = each(is_text)
are_positions = array_of("i", 1)
is_vector = array_of("f", 1)
is_matrix = array_of("f", 2)
