"""The places along a dimension of new data that are a model's, by their coordinates."""

import re
from collections.abc import Mapping

import numpy as np

from pcakit._base import Array, InputError, Positions, listed
from pcakit._shapes.axes import latitude_of, longitude_of
from pcakit._shapes.shape import Shape

#: Two coordinates are the same if they differ by less than this share of a step, as float32 and float64 may.
_NEAR = 0.01
#: Where there are no steps, the share of their size.
_ROUNDING = 1e-5


def matched_places(trained: Shape, shape: Shape, dim: str) -> Positions:
    """For each of the model's places along a dimension, the data's place with the same coordinate, or else −1."""
    wanted, own = _names_along(trained, dim), _names_along(shape, dim)
    length = trained.sizes[dim]
    if wanted is not None and own is not None and len(own) and not np.array_equal(wanted, own):
        if wanted.dtype.kind in "iuf" and own.dtype.kind in "iuf":
            places = _nearest(wanted, own, is_longitude=longitude_of(trained, [dim]) is trained.along(dim))
        else:
            by_text = {str(value): place for place, value in enumerate(own)}
            places = np.array([by_text.get(str(value), -1) for value in wanted], np.intp)
        found = places[places >= 0]
        if len(np.unique(found)) < len(found):
            raise InputError(f"The coordinate {dim!r} has repeats, so it must be just as the model's. Make it so.")
        if dim != "band" or len(found):
            return places
        _check_bands_are_numbered(wanted, own)
    if shape.sizes[dim] != length:
        raise InputError(
            f"The data have {shape.sizes[dim]:,} entries along {dim!r}, and the model has {length:,}. "
            "Give them the model's grid or bands."
        )
    return np.arange(length)


def _names_along(shape: Shape, dim: str) -> Array | None:
    """A dimension's coordinate. rioxarray numbers the bands, and keeps any names of theirs in an attribute."""
    coordinate = shape.along(dim)
    if coordinate is None:
        return None
    names = shape.layers[0].attrs.get("long_name")
    are_names_of_bands = dim == "band" and isinstance(names, tuple | list) and len(names) == len(coordinate.values)
    return np.array(names, str) if are_names_of_bands and coordinate.values.dtype.kind == "i" else coordinate.values


def are_numbered(names: Array) -> bool:
    """Whether names only count bands upward, as 1, 2, 3 or "B2", "B3", "B4" do."""
    numbers = [re.fullmatch(r"\D*(\d+)(\.0)?", str(name)) for name in names]
    return all(numbers) and bool((np.diff([int(number[1]) for number in numbers if number]) > 0).all())


def has_own_names(shape: Shape) -> bool:
    """Whether the variables are known by names, as a frame's are, and not just by their places."""
    if len(shape.layers) > 1:
        return True
    names = _names_along(shape, shape.cell_dims[0]) if len(shape.cell_dims) == 1 else None
    return names is not None and names.dtype.kind in "OSUT" and not are_numbered(names)


def _check_bands_are_numbered(wanted: Array, own: Array) -> None:
    """Bands with no name in common go by their order, which means nothing if it is that of the alphabet."""
    if not (are_numbered(wanted) and are_numbered(own)):
        raise InputError(
            f"The data's bands are {listed(list(map(str, own)), 8)}, and the model's are "
            f"{listed(list(map(str, wanted)), 8)}. Give the bands or their files the model's names."
        )


def _nearest(wanted: Array, own: Array, is_longitude: bool) -> Positions:
    wanted, own = wanted.astype(float), own.astype(float)
    steps = np.diff(np.unique(wanted))
    tolerance = _NEAR * steps.min() if len(steps) else _ROUNDING * np.abs(wanted).max()
    if is_longitude:  # so that −170 is 190
        wanted, own = (wanted + tolerance) % 360, (own + tolerance) % 360
    order = np.argsort(own, kind="stable")
    places = order[np.searchsorted(own[order], wanted - tolerance).clip(max=len(own) - 1)]
    return np.where(np.abs(own[places] - wanted) <= tolerance, places, -1)


def check_other_coordinates(trained: Shape, shape: Shape, places: Mapping[str, Positions]) -> None:
    """Refuses data whose cells lie elsewhere by a coordinate that is not a dimension's own, as stations' names are."""
    dims = list(places)
    latitude, longitude = latitude_of(trained, dims), longitude_of(trained, dims)
    for name, wanted in trained.coords_within(dims).items():
        own = shape.coords.get(name)
        if own is None or name in dims or not wanted.dims or set(own.dims) != set(wanted.dims):
            continue
        goes_by_order = any(trained.along(dim) is None or shape.along(dim) is None for dim in wanted.dims)
        if not (goes_by_order or wanted is latitude or wanted is longitude):
            continue
        found = [places[dim] >= 0 for dim in wanted.dims]
        in_order = own.values.transpose([own.dims.index(dim) for dim in wanted.dims])
        matched = in_order[np.ix_(*(places[dim][is_found] for dim, is_found in zip(wanted.dims, found, strict=True)))]
        if differ(wanted.values[np.ix_(*found)], matched, is_longitude=wanted is longitude):
            raise InputError(f"The data's {name!r} is not the model's. Give them the model's cells, in its order.")


def differ(first: Array, second: Array, is_longitude: bool = False) -> bool:
    """Whether two coordinates of the same shape differ by more than rounding."""
    if first.dtype.kind not in "iuf" or second.dtype.kind not in "iuf":
        return not np.array_equal(first.astype(str), second.astype(str))
    difference = first.astype(float) - second
    if is_longitude:
        difference = (difference + 180) % 360 - 180
    is_known = ~np.isnan(difference)
    return bool((np.abs(difference[is_known]) > _ROUNDING * np.abs(first[is_known]).max(initial=0)).any())
