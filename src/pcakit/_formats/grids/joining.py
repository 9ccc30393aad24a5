"""Several files of grids as one: a file for each stretch of time, for each array, or both."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from pcakit._base import InputError, listed
from pcakit._formats.grids.stored import JoinedArray, WithNewAxis
from pcakit._shapes.axes import holds_dates, naming_coordinate, time_dims
from pcakit._shapes.coordinates import differ
from pcakit._shapes.cube import Cube
from pcakit._shapes.rows import main_dims
from pcakit._shapes.shape import Coordinate, Shape


def joined(cubes: Mapping[str, Cube]) -> Cube:
    """The cubes, which are keyed by their files' names. Files with the same arrays are joined in the order of time."""
    by_arrays: dict[frozenset[str | None], dict[str, Cube]] = {}
    for name, cube in cubes.items():
        by_arrays.setdefault(frozenset(layer.name for layer in cube.shape.layers), {})[name] = cube
    in_time = {next(iter(files)): _along_time(files) for files in by_arrays.values()}
    return _side_by_side(in_time)


def _with_time_as_dimension(cube: Cube) -> Cube:
    """A file of one moment may have its date as a scalar. That becomes a dimension of length 1."""
    shape = cube.shape
    moments = [name for name, (dims, values, _) in shape.coords.items() if not dims and holds_dates(values)]
    if time_dims(shape) or not moments:
        return cube
    dim = next((name for name in ("time", "valid_time") if name in moments), moments[0])
    coordinate = shape.coords[dim]
    shape = replace(
        shape,
        layers=tuple(layer._replace(dims=(dim, *layer.dims)) for layer in shape.layers),
        sizes={dim: 1, **shape.sizes},
        coords={**shape.coords, dim: Coordinate((dim,), coordinate.values[None], coordinate.attrs)},
    )
    stores = (
        store._replace(array=WithNewAxis(store.array), chunks=store.chunks and (1, *store.chunks))
        for store in cube.stores
    )
    return replace(cube, shape=shape, stores=tuple(stores))


def _along_time(files: Mapping[str, Cube]) -> Cube:
    if len(files) == 1:
        return next(iter(files.values()))
    files = {name: _with_time_as_dimension(cube) for name, cube in files.items()}
    first_name, first = next(iter(files.items()))
    dims = main_dims(first.shape)
    times = [dim for dim in time_dims(first.shape) if dim in dims]
    if not times and (len(dims) > 2 and first.shape.kind != "array"):
        raise InputError(f"Grids in several files are joined along time, and {first_name!r} has none. Join them first.")
    dim = times[0] if times else dims[0]
    for name, cube in files.items():
        _check_alike(first_name, first.shape, name, cube.shape, but_for=dim)
        _check_layers(first_name, first.shape, name, cube.shape)
    cubes = _in_order(files, dim) if times else list(files.values())

    first = cubes[0]
    stores = []
    for number, layer in enumerate(first.shape.layers):
        pieces = [cube.stores[[own.name for own in cube.shape.layers].index(layer.name)] for cube in cubes]
        is_in_time = dim in layer.dims
        stores.append(JoinedArray(pieces, layer.dims.index(dim)).as_store() if is_in_time else first.stores[number])
    sizes = {**first.shape.sizes, dim: sum(cube.shape.sizes[dim] for cube in cubes)}
    shape = replace(first.shape, sizes=sizes, coords=_joined_coordinates([cube.shape for cube in cubes], dim))
    return replace(first, shape=shape, stores=tuple(stores))


def _joined_coordinates(shapes: Sequence[Shape], dim: str) -> dict[str, Coordinate]:
    """The coordinates that all the files have."""
    coords = {}
    for name, coordinate in shapes[0].coords.items():
        if dim not in coordinate.dims:
            coords[name] = coordinate
        elif all(name in shape.coords for shape in shapes):
            pieces = [shape.coords[name].values for shape in shapes]
            coords[name] = coordinate._replace(values=np.concatenate(pieces, axis=coordinate.dims.index(dim)))
    return coords


def _in_order(files: Mapping[str, Cube], dim: str) -> list[Cube]:
    """The cubes by their first dates. Mere numbers may start anew in each file, so those stay as given."""
    times = {}
    for name, cube in files.items():
        naming = naming_coordinate(cube.shape, dim)
        if naming is not None:
            times[name] = cube.shape.coords[naming]
    dates = {name: time.values for name, time in times.items() if holds_dates(time.values)}
    if len(dates) < len(files):
        units = list(dict.fromkeys(str(time.attrs.get("units")) for time in times.values()))
        if dates or len(units) > 1:
            raise InputError(f"The files count time in different ways: {listed(units)}. Give them the same units.")
        return list(files.values())
    try:
        names = sorted(dates, key=lambda name: dates[name].min())
    except TypeError:
        raise InputError(f"The dates of {listed(list(files), 3)} are in different calendars. Convert them.") from None
    for earlier, later in pairwise(names):
        first, last = dates[later].min(), dates[earlier].max()
        if first <= last:
            raise InputError(
                f"{earlier!r} and {later!r} overlap in time, from {str(first)[:10]} to {str(last)[:10]}. Join them "
                "with xarray: without the repeats, or if they are an ensemble's members along a new dimension."
            )
    return [files[name] for name in names]


def _check_alike(first_name: str, first: Shape, name: str, shape: Shape, but_for: str | None) -> None:
    """Refuses files that differ in a dimension or a coordinate that they share. Scalars count in a join along time."""
    differing = [dim for dim in first.sizes.keys() & shape.sizes.keys() if first.sizes[dim] != shape.sizes[dim]]
    for key in first.coords.keys() & shape.coords.keys():
        wanted, own = first.coords[key], shape.coords[key]
        is_level = but_for is not None and wanted.values.dtype.kind in "iuf"
        is_compared = (wanted.dims or is_level) and but_for not in (*wanted.dims, *own.dims)
        if is_compared and (wanted.values.shape != own.values.shape or differ(wanted.values, own.values)):
            differing.append(key)
    differing = sorted(set(differing) - {but_for or ""})
    if differing:
        raise InputError(f"{name!r} and {first_name!r} differ along {differing[0]!r}. Put them on one grid first.")


def _check_layers(first_name: str, first: Shape, name: str, shape: Shape) -> None:
    own_layers = {layer.name: layer for layer in shape.layers}
    for layer in first.layers:
        own = own_layers[layer.name]
        if own.dims != layer.dims:
            raise InputError(
                f"{name!r} has the dimensions {own.dims}, and {first_name!r} {layer.dims}. Make them agree."
            )
        units = str(own.attrs.get("units")), str(layer.attrs.get("units"))
        if "units" in own.attrs and "units" in layer.attrs and units[0] != units[1]:
            raise InputError(f"{name!r} is in {units[0]!r}, and {first_name!r} in {units[1]!r}. Convert one of them.")


def _side_by_side(files: Mapping[str, Cube]) -> Cube:
    """Cubes with different arrays at the same times, as one that has all the arrays."""
    (first_name, whole), *others = files.items()
    for name, cube in others:
        shape = whole.shape
        _check_alike(first_name, shape, name, cube.shape, but_for=None)
        names = {layer.name for layer in shape.layers}
        shared = [str(layer.name) for layer in cube.shape.layers if layer.name in names]
        if shared or "array" in (shape.kind, cube.shape.kind):
            raise InputError(f"{name!r} does not hold the same arrays as {first_name!r}. Save the same ones in each.")
        shape = replace(
            shape,
            layers=shape.layers + cube.shape.layers,
            sizes={**shape.sizes, **cube.shape.sizes},
            coords={**cube.shape.coords, **shape.coords},
        )
        whole = replace(whole, shape=shape, stores=whole.stores + cube.stores)
    return whole
