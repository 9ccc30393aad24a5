"""xarray's objects as cubes, and back."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pcakit._base import InputError
from pcakit._shapes.cube import Cube, Store, store_of
from pcakit._shapes.shape import Coordinate, Kind, Layer, Shape
from pcakit._sources.array import check_real
from pcakit._sources.encoding import auxiliary_names, encoding_of, is_auxiliary

#: The attributes that say how numbers are stored, or what their range is. They hold of no result.
_OF_STORED_VALUES = {
    *("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"),
    *("valid_range", "valid_min", "valid_max", "actual_range", "unpacked_valid_range"),
}
#: By this encoding, rioxarray declares NaN as a raster's no-data.
_NAN_IS_NO_DATA = {"_FillValue": np.nan}
#: What the NetCDF library puts in a float that was never written.
_UNWRITTEN = 9.969209968386869e36


def cube_of_xarray(data: Any, kind: Kind | None = None) -> Cube:
    """A DataArray or a Dataset as a cube. A Dataset's bounds, masks of measures and the like become coordinates."""
    is_dataset = hasattr(data, "data_vars")
    variables = _data_variables(data) if is_dataset else {data.name: data.variable}
    beside = data.variables if is_dataset else {name: coord.variable for name, coord in data.coords.items()}
    sizes = {str(dim): int(length) for variable in variables.values() for dim, length in variable.sizes.items()}
    n_dims = max(variable.ndim for variable in variables.values())

    coords = {}
    for name, variable in beside.items():
        is_data = is_dataset and name in variables
        is_stacked = name in data.xindexes and data.xindexes.is_multi(name) and name in data.dims
        is_as_large = name not in data.coords and variable.ndim >= n_dims > 1
        if is_data or is_stacked or is_as_large or not set(_dims(variable)) <= sizes.keys():
            continue
        coords[str(name)] = Coordinate(_dims(variable), np.asarray(variable.values), _attributes(variable.attrs))

    shape = Shape(
        kind=kind or ("Dataset" if is_dataset else "DataArray"),
        layers=tuple(
            Layer(None if name is None else str(name), _dims(variable), _attributes(variable.attrs))
            for name, variable in variables.items()
        ),
        sizes=sizes,
        coords=coords,
        attrs=dict(data.attrs) if is_dataset else {},
    )
    return Cube(shape, tuple(map(_store, variables.values())))


def _dims(variable: Any) -> tuple[str, ...]:
    dims = tuple(map(str, variable.dims))
    if len(set(dims)) < len(dims):
        raise InputError(f"An array has the same dimension twice: {dims}. Give each its own name.")
    return dims


def _attributes(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    return {
        key: value for key, value in attrs.items() if key not in _OF_STORED_VALUES and "STATISTICS_" not in str(key)
    }


def _data_variables(dataset: Any) -> dict[Any, Any]:
    """The arrays of numbers that are data, and do not only describe others."""
    described = auxiliary_names([dataset, *dataset.variables.values()])
    numeric = {
        name: array.variable for name, array in dataset.data_vars.items() if array.ndim and array.dtype.kind in "biufc"
    }
    variables = {
        name: variable
        for name, variable in numeric.items()
        if name not in described and not is_auxiliary(str(name), variable.attrs, has_named_dimensions=True)
    }
    if not variables:
        raise InputError(
            "The dataset holds no array of numbers, apart from coordinates and bounds. Check that it was saved whole."
        )
    return variables


def _store(variable: Any) -> Store:
    """A variable's numbers. One that is in a file stays there, and any that xarray has left encoded is decoded."""
    check_real(variable.dtype)
    if variable.chunks is not None or variable._in_memory:
        store = store_of(variable.data)
    else:
        preferred = variable.encoding.get("preferred_chunks") or {}
        chunks = tuple(_first(preferred.get(dim, 1)) for dim in variable.dims)
        store = Store(variable, variable.dtype, chunks=chunks)
    encoding = encoding_of(_Encoded(variable))
    changes_values = encoding is not None and (
        encoding.gap_codes or encoding.scale != 1 or encoding.offset != 0 or encoding.meant != encoding.stored
    )
    return store._replace(encoding=encoding) if changes_values else store


def _first(chunk: int | Sequence[int]) -> int:
    return int(np.ravel(chunk)[0])


class _Encoded:
    """A variable as `encoding_of` reads an array."""

    name = "data"

    def __init__(self, variable: Any) -> None:
        self.dtype = variable.dtype
        self.attrs = variable.attrs
        is_from_netcdf = "source" in variable.encoding and variable.dtype.kind == "f" and not variable._in_memory
        if is_from_netcdf and "_FillValue" not in {*variable.encoding, *variable.attrs}:
            self.attrs = {**variable.attrs, "_FillValue": np.float64(_UNWRITTEN)}


def as_xarray(shape: Shape, arrays: Sequence[Any]) -> Any:
    """A DataArray or a Dataset of this shape, with an array for each of its layers."""
    import xarray as xr

    coords = {
        name: xr.Variable(coordinate.dims, coordinate.values.copy(), dict(coordinate.attrs))
        for name, coordinate in shape.coords.items()
    }
    if shape.kind != "Dataset" and len(arrays) == 1:
        (layer,) = shape.layers
        array = xr.DataArray(arrays[0], coords, layer.dims, name=layer.name, attrs=dict(layer.attrs))
        array.encoding = dict(_NAN_IS_NO_DATA)
        return array
    layers = zip(shape.layers, arrays, strict=True)
    variables = {
        layer.name: xr.Variable(layer.dims, array, dict(layer.attrs), _NAN_IS_NO_DATA) for layer, array in layers
    }
    return xr.Dataset(variables, coords, dict(shape.attrs))
