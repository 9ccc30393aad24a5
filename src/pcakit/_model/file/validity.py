"""What a model file may hold. Every value is checked as the file is opened, so that none can fail later.

A *fault* is a phrase that completes "it has …", or None if nothing is wrong.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from pcakit._base import Floats, stored
from pcakit._base.stored import Rule
from pcakit._findings import Level
from pcakit._model.columns import Layout
from pcakit._model.file.keys import step_key
from pcakit._model.result import Result, Turn
from pcakit._prepare import STEPS
from pcakit._solvers import SOLVERS
from pcakit._sources.typed_names import is_stored

#: The rule for each entry of `Layout.reading`.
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
#: The rule for each entry of `Layout.traits`.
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
#: The rule for each key. Any key that is not here holds a vector of floats, or a matrix of knots.
_RULES: dict[str, Rule] = {
    "format_version": stored.is_count,
    "components": stored.is_matrix,
    "in_use.columns": stored.are_positions,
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
    "training.narrow": stored.is_flag,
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
_RULES |= {step_key(step_class.name, name): rule for step_class in STEPS for name, rule in step_class.saved.items()}
#: Only the keys that start so may hold negative floats.
_SIGNED = "components", "steps.", "rotation.matrix", "rotation.offset", "spectrum.covariance", "rows."


def fault_of_values(flat: Mapping[str, Any]) -> str | None:
    """The first fault that shows in a single value."""
    for key, value in flat.items():
        is_knots = key.startswith("rows.") and key.endswith((".logs", ".chances", ".bounds"))
        is_possible = _RULES.get(key, stored.is_matrix if is_knots else stored.is_vector)
        if not is_possible(value):
            return f"an impossible value of {key}"
        if isinstance(value, np.ndarray) and value.dtype.kind == "f":
            if value.dtype != np.float64 or not np.isfinite(value).all():
                return f"values in {key} that are not finite numbers"
            if not key.startswith(_SIGNED) and np.any(value < 0):
                return f"negative values in {key}"
    return None


def fault_of_model(result: Result) -> str | None:
    """The first fault that shows only in several values together."""
    checks = (
        _fault_of_components,
        _fault_of_steps,
        _fault_of_variables,
        _fault_of_variances,
        _fault_of_layout,
        _fault_of_rows,
        _fault_of_members,
    )
    for check in checks:
        if fault := check(result):
            return fault
    return None


def _stored_components(result: Result) -> Floats:
    return result.components if result.in_use is None else result.in_use.components


def _n_variables(result: Result) -> int:
    return result.components.shape[1] if result.in_use is None else len(result.mean)


def _fault_of_components(result: Result) -> str | None:
    components = _stored_components(result)
    if result.in_use is not None:
        columns = result.in_use.columns
        if components.shape[1] != len(columns) or columns.max(initial=0) >= len(result.mean):
            return "components that do not fit its columns in use"
    squared_lengths = np.einsum("ij,ij->i", components, components)
    if np.abs(squared_lengths - 1).max(initial=0) > 1e-3:
        return "components that are not of unit length"
    return None


def _fault_of_steps(result: Result) -> str | None:
    n_read = len(result.layout.positions)
    n_variables = _n_variables(result)
    for step in result.steps:
        if fault := step.fault(n_read, n_variables):
            return fault
    return None


def _fault_of_variables(result: Result) -> str | None:
    layout, training = result.layout, result.training
    d = _n_variables(result)
    n_selected = len(layout.positions if layout.keep is None else layout.keep)
    if not training.deviation.shape == training.variance.shape == (n_selected,) == (d,):
        return "parts that differ in their number of variables"
    if training.gaps_by_variable.shape not in ((0,), (d,)):
        return "counts of gaps that do not fit its variables"
    return None


def _fault_of_variances(result: Result) -> str | None:
    k = len(_stored_components(result))
    d = _n_variables(result)
    spectrum = result.spectrum
    if not result.explained_variance.shape == result.accuracy.residuals.shape == (k,):
        return "parts that differ in their number of components"
    if result.explained_variance.max(initial=0) > 2 * k * result.total_variance:
        return "a variance far above the total"
    if spectrum.tail_values.shape != spectrum.tail_variance.shape or not spectrum.tail_values.all():
        return "impossible discarded variances"
    if spectrum.covariance.shape not in ((0, 0), (d, d)):
        return "a covariance matrix of another size"
    return None


def _fault_of_layout(result: Result) -> str | None:
    return None if _fits_its_table(result.layout) else "columns that do not fit its table"


def _fits_its_table(layout: Layout) -> bool:
    positions, traits = layout.positions, layout.traits
    n_read = len(positions)
    if positions.min(initial=0) < 0 or positions.max(initial=0) >= layout.width:
        return False
    if layout.names == ():
        return False

    lists_by_column = [*traits.get("alleles", ()), *traits.get("sites", ())]
    lists_by_column += [names for names in (layout.names, traits.get("typed_names")) if names]
    if any(len(entries) != n_read for entries in lists_by_column):
        return False
    if any(variant >= n_read for variant in traits.get("uncalled", ())):
        return False
    if layout.shape is not None:
        return bool(positions.max(initial=0) < layout.shape.n_cells <= layout.width)
    if "image_shape" in traits:
        return bool(positions.max() < math.prod(traits["image_shape"]) <= layout.width)
    return True


def _fault_of_rows(result: Result) -> str | None:
    training = result.training
    n_set_aside = len(training.set_aside)
    if training.set_aside.min(initial=0) < 0 or training.marks.shape[1:] not in ((n_set_aside + 1,), (0,)):
        return "impossible rows set aside"
    if result.n_samples is None:
        return None

    # (Σw)² / Σw² lies between 1 and the number of rows, or for counts their sum.
    weights_are_counts = training.weighted and not training.is_relative
    max_observations = training.weight if weights_are_counts else result.n_samples
    has_weight = training.ddof < training.weight and training.weight_squares > 0
    if not (has_weight and 1 - 1e-6 <= training.n_observations <= (1 + 1e-6) * max_observations):
        return "weights that its rows cannot have"
    if result.n_samples > training.n_rows:
        return "more rows fitted than read"
    return None


def _fault_of_members(result: Result) -> str | None:
    probes = result.members.probes
    if result.members and (len(probes) == 0 or probes.shape[1] != len(result.mean)):
        return "probes of its samples that do not fit its variants"
    return None


def fault_of_turn(turn: Turn, n_components: int) -> str | None:
    """The fault of a rotation that does not suit a model with so many components."""
    n_scores = len(turn.offset)
    if n_scores == 0 or turn.matrix.shape != (n_components, n_scores) or len(turn.deviations) != n_scores:
        return "a rotation that does not fit"
    return None
