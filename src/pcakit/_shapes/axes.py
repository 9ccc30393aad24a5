"""Which dimensions and coordinates are time, latitude, longitude, or the two of a picture."""

import re
from collections.abc import Sequence

import numpy as np

from pcakit._shapes.shape import Coordinate, Shape

_TIME = re.compile(r"(?i)(valid_|ocean_)?(time|year|date|datetime|timestamp)(_counter|s|\d)?")
_LATITUDE = re.compile(r"(?i)(nav_|x|t|geo)?lat(itudes?)?(_\w+)?")
_LONGITUDE = re.compile(r"(?i)(nav_|x|t|geo)?lon(g|gitudes?)?(_\w+)?")
_NORTH = re.compile(r"(?i)degrees?[_ ]?(north|N)")
_EAST = re.compile(r"(?i)degrees?[_ ]?(east|E)")


def holds_dates(values: np.ndarray) -> bool:
    """Whether the values are NumPy's dates, or those of a model's calendar, which cftime holds."""
    if values.dtype.kind == "O" and values.size:
        return hasattr(values.flat[0], "month")
    return values.dtype.kind == "M"


def names_time(name: str) -> bool:
    return bool(_TIME.fullmatch(name))


def _is_time(name: str, coordinate: Coordinate | None) -> bool:
    if names_time(name):
        return True
    if coordinate is None:
        return False
    is_marked = str(coordinate.attrs.get("axis")) == "T" or str(coordinate.attrs.get("standard_name")) == "time"
    return is_marked or " since " in str(coordinate.attrs.get("units")) or holds_dates(coordinate.values)


def time_dims(shape: Shape) -> list[str]:
    """The dimensions that are time: by their own name or coordinate, or failing that by another coordinate."""
    dims = [dim for dim in shape.sizes if _is_time(dim, shape.along(dim))]
    if dims:
        return dims
    on_one_dim = {name: coordinate for name, coordinate in shape.coords.items() if len(coordinate.dims) == 1}
    return list(dict.fromkeys(along.dims[0] for name, along in on_one_dim.items() if _is_time(name, along)))


def naming_coordinate(shape: Shape, dim: str) -> str | None:
    """The coordinate that names a dimension's places: its own, unless another has dates and that one tells little."""
    own = shape.along(dim)
    if own is not None and (own.values.dtype.kind not in "iuf" or len(np.unique(own.values)) > 1):
        return dim
    for name, coordinate in shape.coords.items():
        if coordinate.dims == (dim,) and holds_dates(coordinate.values):
            return name
    return None if own is None else dim


def continuous(longitudes: np.ndarray) -> np.ndarray:
    """Longitudes without a jump of 360°. If they are in no order, they start after the widest gap between them."""
    unwrapped = np.unwrap(longitudes.astype(float), period=360)
    steps = np.diff(unwrapped)
    if (steps > 0).all() or (steps < 0).all():
        return unwrapped
    around = np.unique(unwrapped % 360)
    start = around[np.diff(around, prepend=around[-1] - 360).argmax()]
    return np.asarray(np.where(unwrapped % 360 < start, 360, 0) + unwrapped % 360)


def _angle(shape: Shape, dims: Sequence[str], standard_name: str, units: re.Pattern[str]) -> Coordinate | None:
    """The coordinate along some of these dimensions that its attributes, or else its name, show to be this angle."""
    by_name = _LATITUDE if standard_name == "latitude" else _LONGITUDE
    candidates = {
        name: coordinate
        for name, coordinate in shape.coords_within(dims).items()
        if coordinate.dims and coordinate.values.dtype.kind in "iuf"
    }
    for coordinate in candidates.values():
        attrs = coordinate.attrs
        is_in_degrees = not str(attrs.get("units")).startswith("rad")
        is_named = str(attrs.get("standard_name")) == standard_name and is_in_degrees
        if is_named or units.fullmatch(str(attrs.get("units"))):
            return coordinate
    for name, coordinate in candidates.items():
        if by_name.fullmatch(name) and str(coordinate.attrs.get("units", "degrees")).lower().startswith("deg"):
            return coordinate
    return None


def latitude_of(shape: Shape, dims: Sequence[str]) -> Coordinate | None:
    """The latitudes along these dimensions, in degrees, if they have any."""
    latitude = _angle(shape, dims, "latitude", _NORTH)
    if latitude is None or (np.abs(latitude.values) > 90.001).any():
        return None
    return latitude


def longitude_of(shape: Shape, dims: Sequence[str]) -> Coordinate | None:
    """The longitudes along these dimensions, in degrees, if they have any."""
    return _angle(shape, dims, "longitude", _EAST)


def picture_dims(shape: Shape, dims: Sequence[str]) -> tuple[str, str] | None:
    """The two among these dimensions that run up and across a map or an image, if their names or coordinates say."""
    latitude, longitude = latitude_of(shape, dims), longitude_of(shape, dims)
    if latitude is not None and longitude is not None:
        both = tuple(dict.fromkeys([*latitude.dims, *longitude.dims]))
        if len(both) == 2:
            return both[0], both[1]
    by_name = {dim.lower(): dim for dim in dims}
    for up, across in ("y", "x"), ("lat", "lon"), ("latitude", "longitude"):
        if up in by_name and across in by_name:
            return by_name[up], by_name[across]
    return None
