"""What a model file may hold. Every value is checked as the file is opened, so that none can fail later."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pcakit._findings import Level
from pcakit._model.members import fault_of_members
from pcakit._model.result import Result, Turn
from pcakit._solvers import SOLVERS
from pcakit._sources.typed_names import is_stored

Rule = Callable[[Any], bool]


def _count(value: Any) -> bool:
    return type(value) is int and 0 <= value < 2**53


def _size(value: Any) -> bool:
    return _count(value) or (type(value) is float and 0 <= value < math.inf)


def _positive(value: Any) -> bool:
    return _size(value) and value > 0


def _flag(value: Any) -> bool:
    return type(value) is bool


def _text(value: Any) -> bool:
    return type(value) is str


def _place(value: Any) -> bool:
    return type(value) is int and abs(value) < 2**53


def _or_none(rule: Rule) -> Rule:
    return lambda value: value is None or rule(value)


def _each(rule: Rule) -> Rule:
    return lambda values: isinstance(values, list | tuple) and all(map(rule, values))


def _pair(first: Rule, second: Rule) -> Rule:
    return lambda pair: isinstance(pair, list) and len(pair) == 2 and first(pair[0]) and second(pair[1])


def _by_name(rule: Rule) -> Rule:
    return lambda values: isinstance(values, dict) and all(map(rule, values.values()))


def _record(rules: Mapping[str, Rule]) -> Rule:
    return lambda values: isinstance(values, dict) and all(rules[key](values[key]) for key in values.keys() & rules)


def _array(kinds: str, ndim: int) -> Rule:
    return lambda value: isinstance(value, np.ndarray) and value.dtype.kind in kinds and value.ndim == ndim


_texts, _positions, _vector, _matrix = _each(_text), _array("i", 1), _array("f", 1), _array("f", 2)
READING: dict[str, Rule] = {
    "na": _texts,
    "decimal": _by_name(lambda mark: mark in (".", ",")),
    "units": _by_name(_pair(_text, _size)),
    "encoding": _text,
    "keep_totals": _flag,
    "transpose": _flag,
    "n_variables": _count,
    "left_out": _texts,
    "id_column": _text,
    "ratings": lambda answers: _texts(answers) and len(answers) >= 2,
    "totals": _flag,
    "proteins": _text,
    "zeros_are_gaps": _flag,
    "pivot": lambda names: _texts(names) and len(names) >= 3,
}
_TRAITS: dict[str, Rule] = {
    "alleles": _pair(_texts, _texts),
    "sites": _pair(_texts, _each(_place)),
    "renamed": _by_name(_pair(_text, _or_none(_text))),
    "uncalled": _each(_count),
    "id_column": _text,
    "layer": _text,
    "samples": _flag,
    "measures": _texts,
    "typed_names": _each(is_stored),
    "image_shape": lambda shape: _each(_count)(shape) and len(shape) in (2, 3),
    "image_bits": lambda bits: type(bits) is int and bits in (8, 16),
}
#: Any other key is a vector of floats.
_RULES: dict[str, Rule] = {
    "format_version": _count,
    "components": _matrix,
    "total_variance": _size,
    "n_samples": _or_none(lambda count: _count(count) and count >= 2),
    "notes": _texts,
    "findings": _each(lambda entry: _texts(entry) and len(entry) == 3 and entry[1] in tuple(Level)),
    "accuracy.tol": lambda tol: _positive(tol) and tol < 1,
    "accuracy.converged": _flag,
    "accuracy.solver": lambda solver: solver in tuple(SOLVERS),
    "accuracy.n_passes": _count,
    "layout.width": _count,
    "layout.positions": _positions,
    "layout.names": _or_none(_texts),
    "layout.labels": _texts,
    "layout.weights": _or_none(_text),
    "layout.reading": _record(READING),
    "layout.traits": _record(_TRAITS),
    "training.is_float32": _flag,
    "training.ddof": _size,
    "training.weight": _size,
    "training.weight_squares": _size,
    "training.n_rows": _count,
    "training.n_gaps": _count,
    "training.weighted": _flag,
    "training.memory": _or_none(lambda size: _size(size) and size >= 1e6),
    "training.robust": _flag,
    "training.is_relative": _flag,
    "training.unobserved_share": lambda share: _size(share) and share < 1,
    "training.n_empty": _count,
    "training.fault_share": lambda share: _size(share) and share < 1,
    "training.set_aside": _positions,
    "training.held_out": _positions,
    "training.marks": lambda marks: _array("u", 2)(marks) and marks.itemsize == 8,
    "members.salt": _text,
    "members.ids": lambda ids: _array("u", 1)(ids) and ids.itemsize == 8,
    "members.probes": lambda probes: _array("i", 2)(probes) and probes.itemsize == 1,
    "members.unit": _size,
    "members.usual_square": _size,
    "members.least_square": _size,
    "spectrum.count_given": _flag,
    "spectrum.covariance": _matrix,
    "spectrum.row_squares": _matrix,
    "rows.count": _count,
    "rows.components": _positions,
    "dependence.n_rows": lambda count: _count(count) and count > 0,
    "dependence.stride": lambda stride: _size(stride) and stride >= 1,
    "dependence.times": _matrix,
    "dependence.n_alike": lambda count: _size(count) and count >= 1,
    "dependence.excess": _size,
    "dependence.largest_share": lambda share: _size(share) and share <= 1,
    "rotation.matrix": _matrix,
    "rotation.reproduced": _or_none(_size),
    "rotation.prefix": lambda prefix: prefix in ("PC", "RC"),
    "steps": _texts,
    "steps.categories.names": _texts,
    "steps.categories.levels": _each(_texts),
    "steps.normalize.total": _positive,
    "steps.vst.knee": _positive,
    "steps.clr.pseudocount": _size,
    "steps.clr.smallest": _size,
    "steps.low.level": lambda level: type(level) is float and math.isfinite(level),
    "steps.select.count": _count,
    "steps.select.keep": _or_none(_positions),
    "steps.select.rank_by": _text,
    "steps.fill.missing": _or_none(_text),
    "steps.fill.warns_of_means": _flag,
    "steps.fill.scores_blank_rows": _flag,
    "steps.regress_out.names": _texts,
    "steps.regress_out.levels": _each(_or_none(_texts)),
    "steps.regress_out.protected": _texts,
    "steps.regress_out.effects": _matrix,
    "steps.regress_out.whitening": _matrix,
    "steps.regress_out.rank": _count,
    "steps.center.is_on": _flag,
    "steps.scale.rule": _text,
    "steps.clip.limit": _positive,
}
_SIGNED = "components", "steps.", "rotation.matrix", "rotation.offset", "spectrum.covariance", "rows."


def fault_of_values(flat: Mapping[str, Any]) -> str | None:
    """Of each value by itself."""
    for key, value in flat.items():
        is_knots = key.startswith("rows.") and key.endswith((".logs", ".chances", ".bounds"))
        if not _RULES.get(key, _matrix if is_knots else _vector)(value):
            return f"an impossible value of {key}"
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            if value.dtype != np.float64 or not np.isfinite(value).all():
                return f"values in {key} that are not finite numbers"
            if not key.startswith(_SIGNED) and np.any(value < 0):
                return f"negative values in {key}"
    return None


def fault_of_model(model: Result) -> str | None:
    """Of the values together."""
    layout, training, spectrum, steps = model._layout, model._training, model._spectrum, model._steps
    (k, d), n_read = model.components.shape, len(layout.positions)
    if np.abs(np.einsum("ij,ij->i", model.components, model.components) - 1).max(initial=0) > 1e-3:
        return "components that are not of unit length"
    if fault := next(filter(None, (step.fault(n_read, d) for step in steps)), None):
        return fault
    n_variables = n_read if layout.keep is None else len(layout.keep)
    if not training.deviation.shape == training.variance.shape == (n_variables,) == (d,):
        return "parts that differ in their number of variables"
    if training.gaps_by_variable.shape not in ((0,), (d,)):
        return "counts of gaps that do not fit its variables"
    if not model.explained_variance.shape == model.accuracy.residuals.shape == (k,):
        return "parts that differ in their number of components"
    if model.explained_variance.max(initial=0) > 2 * k * model.total_variance:
        return "a variance far above the total"
    if spectrum.tail_values.shape != spectrum.tail_variance.shape or not spectrum.tail_values.all():
        return "impossible discarded variances"
    if spectrum.covariance.shape not in ((0, 0), (d, d)):
        return "a covariance matrix of another size"
    return _fault_of_layout(model) or _fault_of_rows(model) or fault_of_members(model)


def _fault_of_layout(model: Result) -> str | None:
    layout = model._layout
    traits, n_read = layout.traits, len(layout.positions)
    lists = [
        *traits.get("alleles", ()),
        *traits.get("sites", ()),
        *filter(None, [layout.names, traits.get("typed_names")]),
    ]
    fits = (
        0 <= layout.positions.min(initial=0) <= layout.positions.max(initial=0) < layout.width
        and layout.names != ()
        and all(len(entries) == n_read for entries in lists)
        and all(variant < n_read for variant in traits.get("uncalled", ()))
        and ("image_shape" not in traits or layout.positions.max() < math.prod(traits["image_shape"]) <= layout.width)
    )
    return None if fits else "columns that do not fit its table"


def _fault_of_rows(model: Result) -> str | None:
    how = model._training
    n_aside = len(how.set_aside)
    if how.set_aside.min(initial=0) < 0 or how.marks.shape[1:] not in ((n_aside + 1,), (0,)):
        return "impossible rows set aside"
    if model.n_samples is None:
        return None
    # (Σw)² / Σw² lies between 1 and the number of rows, or for counts their sum.
    most = how.weight if how.weighted and not how.is_relative else model.n_samples
    has_weight = how.ddof < how.weight and how.weight_squares > 0
    if not (has_weight and 1 - 1e-6 <= how.n_observations <= (1 + 1e-6) * most):
        return "weights that its rows cannot have"
    return None if model.n_samples <= how.n_rows else "more rows fitted than read"


def fault_of_turn(turn: Turn, k: int) -> str | None:
    fits = turn.matrix.shape == (k, len(turn.offset)) == (k, len(turn.deviations)) and len(turn.offset)
    return None if fits else "a rotation that does not fit"
