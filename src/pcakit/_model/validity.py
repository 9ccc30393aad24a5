"""What a model file may hold. Every value is checked as the file is opened, so that none can fail later."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pcakit._base import stored
from pcakit._base.stored import Rule
from pcakit._findings import Level
from pcakit._model.members import fault_of_members
from pcakit._model.result import Result, Turn
from pcakit._prepare import STEPS
from pcakit._solvers import SOLVERS
from pcakit._sources.typed_names import is_stored

READING: dict[str, Rule] = {
    "na": stored.are_texts,
    "decimal": stored.by_name(lambda mark: mark in (".", ",")),
    "units": stored.by_name(stored.pair(stored.is_text, stored.is_size)),
    "encoding": stored.is_text,
    "keep_totals": stored.is_flag,
    "transpose": stored.is_flag,
    "n_variables": stored.is_count,
    "left_out": stored.are_texts,
    "id_column": stored.is_text,
    "ratings": lambda answers: stored.are_texts(answers) and len(answers) >= 2,
    "totals": stored.is_flag,
    "proteins": stored.is_text,
    "zeros_are_gaps": stored.is_flag,
    "pivot": lambda names: stored.are_texts(names) and len(names) >= 3,
}
_TRAITS: dict[str, Rule] = {
    "alleles": stored.pair(stored.are_texts, stored.are_texts),
    "sites": stored.pair(stored.are_texts, stored.each(stored.is_integer)),
    "renamed": stored.by_name(stored.pair(stored.is_text, stored.or_none(stored.is_text))),
    "uncalled": stored.each(stored.is_count),
    "id_column": stored.is_text,
    "layer": stored.is_text,
    "samples": stored.is_flag,
    "measures": stored.are_texts,
    "typed_names": stored.each(is_stored),
    "image_shape": lambda shape: stored.each(stored.is_count)(shape) and len(shape) in (2, 3),
    "image_bits": lambda bits: type(bits) is int and bits in (8, 16),
}
#: Any other key is a vector of floats.
_RULES: dict[str, Rule] = {
    "format_version": stored.is_count,
    "components": stored.is_matrix,
    "total_variance": stored.is_size,
    "n_samples": stored.or_none(lambda count: stored.is_count(count) and count >= 2),
    "notes": stored.are_texts,
    "findings": stored.each(lambda entry: stored.are_texts(entry) and len(entry) == 3 and entry[1] in tuple(Level)),
    "accuracy.tol": lambda tol: stored.is_positive(tol) and tol < 1,
    "accuracy.converged": stored.is_flag,
    "accuracy.solver": lambda solver: solver in tuple(SOLVERS),
    "accuracy.n_passes": stored.is_count,
    "layout.width": stored.is_count,
    "layout.positions": stored.are_positions,
    "layout.names": stored.or_none(stored.are_texts),
    "layout.labels": stored.are_texts,
    "layout.weights": stored.or_none(stored.is_text),
    "layout.reading": stored.record(READING),
    "layout.traits": stored.record(_TRAITS),
    "training.is_float32": stored.is_flag,
    "training.ddof": stored.is_size,
    "training.weight": stored.is_size,
    "training.weight_squares": stored.is_size,
    "training.n_rows": stored.is_count,
    "training.n_gaps": stored.is_count,
    "training.weighted": stored.is_flag,
    "training.memory": stored.or_none(lambda size: stored.is_size(size) and size >= 1e6),
    "training.robust": stored.is_flag,
    "training.is_relative": stored.is_flag,
    "training.unobserved_share": lambda share: stored.is_size(share) and share < 1,
    "training.n_empty": stored.is_count,
    "training.fault_share": lambda share: stored.is_size(share) and share < 1,
    "training.set_aside": stored.are_positions,
    "training.held_out": stored.are_positions,
    "training.marks": lambda marks: stored.array_of("u", 2)(marks) and marks.itemsize == 8,
    "members.salt": stored.is_text,
    "members.ids": lambda ids: stored.array_of("u", 1)(ids) and ids.itemsize == 8,
    "members.probes": lambda probes: stored.array_of("i", 2)(probes) and probes.itemsize == 1,
    "members.unit": stored.is_size,
    "members.usual_square": stored.is_size,
    "members.least_square": stored.is_size,
    "spectrum.count_given": stored.is_flag,
    "spectrum.covariance": stored.is_matrix,
    "spectrum.row_squares": stored.is_matrix,
    "rows.count": stored.is_count,
    "rows.components": stored.are_positions,
    "dependence.n_rows": lambda count: stored.is_count(count) and count > 0,
    "dependence.stride": lambda stride: stored.is_size(stride) and stride >= 1,
    "dependence.times": stored.is_matrix,
    "dependence.n_alike": lambda count: stored.is_size(count) and count >= 1,
    "dependence.excess": stored.is_size,
    "dependence.largest_share": lambda share: stored.is_size(share) and share <= 1,
    "rotation.matrix": stored.is_matrix,
    "rotation.reproduced": stored.or_none(stored.is_size),
    "rotation.prefix": lambda prefix: prefix in ("PC", "RC"),
    "steps": stored.are_texts,
}
_RULES |= {f"steps.{kind.name}.{name}": rule for kind in STEPS for name, rule in kind.saved.items()}
_SIGNED = "components", "steps.", "rotation.matrix", "rotation.offset", "spectrum.covariance", "rows."


def fault_of_values(flat: Mapping[str, Any]) -> str | None:
    """Of each value by itself."""
    for key, value in flat.items():
        is_knots = key.startswith("rows.") and key.endswith((".logs", ".chances", ".bounds"))
        if not _RULES.get(key, stored.is_matrix if is_knots else stored.is_vector)(value):
            return f"an impossible value of {key}"
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            if value.dtype != np.float64 or not np.isfinite(value).all():
                return f"values in {key} that are not finite numbers"
            if not key.startswith(_SIGNED) and np.any(value < 0):
                return f"negative values in {key}"
    return None


def fault_of_model(model: Result) -> str | None:
    """Of the values together."""
    layout, training, spectrum, steps = model.layout, model.training, model.spectrum, model.steps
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
    layout = model.layout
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
    how = model.training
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
