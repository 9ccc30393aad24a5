"""Rows that have a shape, to a NetCDF-4 file, a run at a time."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np

from pcakit._base import Array, InputError, needs_extra
from pcakit._base.silence import silenced
from pcakit._base.url import without_secrets
from pcakit._formats.writers.output import Rows
from pcakit._shapes.shape import COMPONENT, Coordinate, Layer, Shape, boxes, storable

#: These say what the data are, which scores and loadings are not.
_OF_THE_DATA = "standard_name", "long_name", "units", "cell_methods"
#: These name other arrays, which the file may lack.
_REFERENCES = "bounds", "climatology", "coordinates", "cell_measures", "ancillary_variables", "formula_terms"


def writer_for(shape: Shape, name: str, holds: str) -> Callable[[IO[bytes], Iterable[Rows], Sequence[str]], None]:
    """A writer for rows of this shape. If they are not data, `holds` says what they are, such as "scores"."""
    try:
        import netCDF4
        import xarray as xr
    except ImportError:
        raise needs_extra(repr(name), "geo") from None
    if shape.kind == "array":
        raise InputError(f"{name!r} needs dimensions with names, and these data have none. Write .npy.")
    shape = _with_components_numbered(shape)
    coords = {
        key: xr.Variable(dims, _storable(values), _writable(attrs))
        for key, (dims, values, attrs) in shape.coords.items()
    }
    frame = xr.Dataset(coords, attrs=_writable(shape.attrs))

    def write(draft: IO[bytes], runs: Iterable[Rows], names: Sequence[str]) -> None:
        has_no_gaps = {key: {"_FillValue": None} for key in shape.sizes.keys() & coords.keys()}
        with silenced():
            frame.to_netcdf(draft.name, engine="netcdf4", encoding=has_no_gaps)
        try:
            with netCDF4.Dataset(draft.name, "a") as file:
                _write_layers(file, shape, runs, holds)
        except RuntimeError as error:  # as the library reports a full disk
            raise OSError(str(error)) from None

    return write


def _with_components_numbered(shape: Shape) -> Shape:
    """Many programs cannot read a coordinate of text, so PC1, PC2, … become 1, 2, …"""
    coordinate = shape.along(COMPONENT)
    if coordinate is None:
        return shape
    attrs = {"long_name": "component", "prefix": str(coordinate.values[0]).rstrip("0123456789")}
    numbers = Coordinate((COMPONENT,), np.arange(1, len(coordinate.values) + 1, dtype=np.int32), attrs)
    return replace(shape, coords={**shape.coords, COMPONENT: numbers})


def _storable(values: Array) -> Array:
    """xarray writes a model calendar's dates itself, so only those stay objects."""
    return values if values.size and hasattr(values.flat[0], "calendar") else storable(values)


def _writable(attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes as NetCDF can hold them: numbers or text."""
    writable = {}
    for key, value in attrs.items():
        if key in _REFERENCES or str(key).startswith("_"):
            continue
        is_numeric = isinstance(value, int | float | np.number | np.ndarray) and np.asarray(value).dtype.kind in "iuf"
        writable[str(key)] = value if is_numeric and np.ndim(value) < 2 else without_secrets(str(value))
    return writable


def _write_layers(file: Any, shape: Shape, runs: Iterable[Rows], holds: str) -> None:
    for dim, length in shape.sizes.items():
        if dim not in file.dimensions:
            file.createDimension(dim, length)
    variables: list[Any] = []
    first_row = 0
    for numbers, _, _ in runs:
        variables = variables or [_new_variable(file, shape, layer, numbers.dtype, holds) for layer in shape.layers]
        for number, variable in enumerate(variables):
            _write_run(variable, shape, shape.layers[number], first_row, numbers[:, shape.cells_of(number)])
        first_row += len(numbers)


def _new_variable(file: Any, shape: Shape, layer: Layer, dtype: np.dtype[Any], holds: str) -> Any:
    variable = file.createVariable(layer.name or holds or "data", dtype, layer.dims, fill_value=np.nan)
    attrs = _writable(layer.attrs)
    if holds:
        subject = attrs.get("long_name") or (layer.name if layer.name != holds else None)
        attrs = {key: value for key, value in attrs.items() if key not in _OF_THE_DATA}
        attrs["long_name"] = f"{holds} of {subject}" if subject else holds
    beside = [name for name in shape.coords_within(layer.dims) if name not in layer.dims]
    if beside:
        attrs["coordinates"] = " ".join(beside)
    mappings = [name for name in beside if {"crs_wkt", "grid_mapping_name"} & shape.coords[name].attrs.keys()]
    attrs.pop("grid_mapping", None)
    if mappings:
        attrs["grid_mapping"] = mappings[0]
    variable.setncatts(attrs)
    return variable


def _write_run(variable: Any, shape: Shape, layer: Layer, first_row: int, rows: Array) -> None:
    dims = shape.rows_first(layer).dims
    cell_lengths = shape.lengths(shape.cell_dims_of(layer))
    done = 0
    for box in boxes(shape.lengths(shape.row_dims), first_row, first_row + len(rows)):
        lengths = [lines.stop - lines.start for lines in box]
        values = rows[done : done + math.prod(lengths)].reshape((*lengths, *cell_lengths))
        by_dim = dict(zip(shape.row_dims, box, strict=True))
        places = tuple(by_dim.get(dim, slice(None)) for dim in layer.dims)
        variable[places] = values.transpose([dims.index(dim) for dim in layer.dims])
        done += math.prod(lengths)
