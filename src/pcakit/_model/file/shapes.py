"""The `Shape` of a model's data in its file: as JSON, with an array for each coordinate."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pcakit._base import stored
from pcakit._base.url import without_secrets
from pcakit._shapes.shape import KINDS, Coordinate, Layer, Shape, storable

KEY = "shape"
_VALUES = "shape.coordinate."


def flattened_shape(shape: Shape) -> dict[str, Any]:
    description = {
        "kind": shape.kind,
        "sizes": dict(shape.sizes),
        "row_dims": shape.row_dims,
        "attrs": _stored_attributes(shape.attrs),
        "layers": [[name, dims, _stored_attributes(attrs)] for name, dims, attrs in shape.layers],
        "coords": [[name, dims, _stored_attributes(attrs)] for name, (dims, _, attrs) in shape.coords.items()],
    }
    arrays = {f"{_VALUES}{number}": storable(each.values) for number, each in enumerate(shape.coords.values())}
    return {KEY: description, **arrays}


def _stored_attributes(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Each attribute as [its NumPy type or None, its value]. What JSON cannot hold becomes text."""
    return {str(name): _stored_attribute(value) for name, value in attrs.items()}


def _stored_attribute(value: Any) -> list[Any]:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf" and value.itemsize <= 8:
        return [value.dtype.name, value.tolist()]
    return [None, _as_json(value)]


def _as_json(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU" and value.itemsize != 16:
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, dict):
        return {str(key): _as_json(entry) for key, entry in value.items()}
    if value is None or type(value) in (bool, int, float):
        return value
    return without_secrets(str(value))


def parted_from_shape(flat: Mapping[str, Any]) -> tuple[dict[str, Any], Shape | None]:
    """A file's other values, and any shape. It raises a `ValueError` or the like if that is impossible."""
    others = {key: value for key, value in flat.items() if key != KEY and not key.startswith(_VALUES)}
    if KEY not in flat:
        return others, None
    description = flat[KEY]
    shape = Shape(
        kind=description["kind"],
        layers=tuple(Layer(name, tuple(dims), _attributes(attrs)) for name, dims, attrs in description["layers"]),
        sizes=description["sizes"],
        row_dims=tuple(description["row_dims"]),
        coords={
            name: Coordinate(tuple(dims), flat[f"{_VALUES}{number}"], _attributes(attrs))
            for number, (name, dims, attrs) in enumerate(description["coords"])
        },
        attrs=_attributes(description["attrs"]),
    )
    if not _is_sound(shape):
        raise ValueError("the shape's parts do not fit together")
    return others, shape


def _attributes(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value if dtype is None else np.array(value, dtype)[()] for name, (dtype, value) in entries.items()}


def _is_sound(shape: Shape) -> bool:
    if shape.kind not in KINDS or not shape.layers or not stored.by_name(stored.is_count)(shape.sizes):
        return False
    for name, dims, _ in shape.layers:
        has_its_dims = set(shape.row_dims) <= set(dims) <= shape.sizes.keys() and len(set(dims)) == len(dims)
        if not (has_its_dims and stored.or_none(stored.is_text)(name)):
            return False
    return all(
        stored.is_text(name) and set(dims) <= set(shape.cell_dims) and values.shape == shape.lengths(dims)
        for name, (dims, values, _) in shape.coords.items()
    )
