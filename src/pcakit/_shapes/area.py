"""The area of each cell of a grid on the sphere, in units that make it cos(latitude) on a regular one."""

import re

import numpy as np

from pcakit._base import Array, Floats, Positions
from pcakit._shapes.axes import continuous, latitude_of, longitude_of
from pcakit._shapes.shape import Coordinate, Layer, Shape, spread_over

#: Steps that differ by less than this share are equal, since coordinates are often rounded.
_EVEN = 2e-3
#: A step of so many times the one beside it is a hole in the grid, and belongs to no cell.
_HOLE = 3


def cell_areas(shape: Shape, cells: Positions) -> Floats | None:
    """The area of each of these cells, or None unless all their layers lie on a grid whose areas are known."""
    areas = np.ones(shape.n_cells)
    for number in shape.layers_with(cells):
        layer = shape.layers[number]
        of_layer = _areas(shape, layer)
        if of_layer is None:
            return None
        areas[shape.cells_of(number)] = spread_over(shape, of_layer, shape.cell_dims_of(layer)).ravel()
    return areas[cells]


def has_latitudes(shape: Shape) -> bool:
    return latitude_of(shape, shape.cell_dims) is not None


def _areas(shape: Shape, layer: Layer) -> Coordinate | None:
    dims = shape.cell_dims_of(layer)
    measured = _measured(shape, layer)
    if measured is not None:
        return measured
    latitude, longitude = latitude_of(shape, dims), longitude_of(shape, dims)
    if latitude is None:
        return None
    if len(latitude.dims) == 2:
        is_curved = longitude is not None and set(longitude.dims) == set(latitude.dims)
        return _of_curved_grid(shape, latitude, longitude) if longitude is not None and is_curved else None
    lies_on_own_dim = any(shape.along(dim) is latitude for dim in dims)
    if len(latitude.dims) > 1 or (longitude is not None and longitude.dims == latitude.dims):
        return None  # stations, or the points of a mesh
    if longitude is None and not lies_on_own_dim:
        return None
    bands = _of_bands(latitude.values.astype(float))
    if longitude is None or len(longitude.dims) > 1:
        return Coordinate(latitude.dims, bands)
    return Coordinate(latitude.dims + longitude.dims, np.outer(bands, _relative_widths(longitude.values)))


def _measured(shape: Shape, layer: Layer) -> Coordinate | None:
    """The areas that the data give themselves, by the CF attribute `cell_measures`."""
    match = re.search(r"\barea:\s*(\S+)", str(layer.attrs.get("cell_measures", "")))
    areas = shape.coords_within(shape.cell_dims_of(layer)).get(match[1]) if match else None
    if areas is None or not areas.dims or areas.values.dtype.kind not in "iuf":
        return None
    return _over_largest(areas.dims, areas.values.astype(float))


def _over_largest(dims: tuple[str, ...], areas: Floats) -> Coordinate | None:
    areas = np.where(np.isfinite(areas) & (areas > 0), areas, 0)
    return Coordinate(dims, areas / areas.max()) if areas.any() else None


def half_steps(ascending: Floats) -> tuple[Floats, Floats]:
    """How far each cell reaches below and above its coordinate: half-way to its neighbours."""
    steps = np.diff(ascending)
    usual = np.median(steps)
    if np.abs(steps - usual).max() <= _EVEN * usual:
        steps = np.full(len(steps), steps.mean())
    below, above = np.append(steps[0], steps), np.append(steps, steps[-1])
    return np.where(below > _HOLE * above, above, below) / 2, np.where(above > _HOLE * below, below, above) / 2


def _of_bands(degrees: Floats) -> Floats:
    """The area of each band of latitude. It is sin(north) − sin(south), so a pole's cap has a small one too."""
    ascending, places = np.unique(np.radians(np.clip(degrees, -90, 90)), return_inverse=True)
    if len(ascending) < 2:
        return np.ones(len(degrees))
    below, above = half_steps(ascending)
    south, north = np.maximum(ascending - below, -np.pi / 2), np.minimum(ascending + above, np.pi / 2)
    areas = 2 * np.cos((north + south) / 2) * np.sin((north - south) / 2)
    return np.asarray(areas[places] / (2 * np.sin(np.median(below + above) / 2)))


def _relative_widths(degrees: Array) -> Floats:
    """The width of each longitude's cells over the usual one. The longitudes may pass from 360 to 0."""
    ascending, places = np.unique(continuous(degrees), return_inverse=True)
    if len(ascending) < 2:
        return np.ones(len(degrees))
    widths = np.add(*half_steps(ascending))
    return np.asarray(widths[places] / np.median(widths))


def _of_curved_grid(shape: Shape, latitude: Coordinate, longitude: Coordinate) -> Coordinate | None:
    """|∂r/∂i × ∂r/∂j|, where r is the point on the unit sphere at the grid's indices i and j."""
    dims = latitude.dims
    if min(shape.lengths(dims)) < 2:
        return None
    north = np.radians(latitude.values.astype(float))
    east = np.radians(spread_over(shape, longitude, dims).astype(float))
    points = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=-1)
    normals = np.cross(_step_along(points, 0), _step_along(points, 1))
    return _over_largest(dims, np.linalg.norm(normals, axis=-1))


def _step_along(points: Floats, axis: int) -> Floats:
    """The mean step to a point's two neighbours, or just the shorter if the other crosses a hole or a seam."""
    steps = np.diff(points, axis=axis)
    before = np.concatenate([steps.take([0], axis), steps], axis)
    after = np.concatenate([steps, steps.take([-1], axis)], axis)
    length_before, length_after = (np.linalg.norm(step, axis=-1, keepdims=True) for step in (before, after))
    lacks_before = np.isnan(length_before) | (length_before > _HOLE * length_after)
    lacks_after = np.isnan(length_after) | (length_after > _HOLE * length_before)
    return np.asarray((np.where(lacks_before, after, before) + np.where(lacks_after, before, after)) / 2)
