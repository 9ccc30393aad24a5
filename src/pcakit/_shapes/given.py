"""Values that users give in the shape of the rows or of the cells, as vectors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pcakit._base import Floats, InputError, Positions, listed, option_name
from pcakit._shapes.coordinates import matched_places
from pcakit._shapes.holders import cube_of
from pcakit._shapes.shape import Coordinate, Shape, spread_over
from pcakit._sources import is_xarray, real_array


def over_dims(option: str, values: Any, shape: Shape, dims: Sequence[str]) -> Floats:
    """A value for each place along these dimensions, in NumPy's order.

    An array must have their lengths, or 1 for any of them. One of xarray's goes by names and coordinates.
    """
    if is_xarray(values) and shape.kind != "array":
        return _by_coordinates(option, cube_of(values).shape, real_array(values.values), shape, tuple(dims))
    array = np.array(real_array(values, f"The values of {option}"), float)
    lengths = shape.lengths(dims)
    if array.ndim != len(lengths) or any(
        own not in (1, length) for own, length in zip(array.shape, lengths, strict=True)
    ):
        raise InputError(option_name(option), f" has shape {array.shape}, and needs {lengths}.")
    return np.broadcast_to(array, lengths).ravel()


def over_cells(option: str, values: Any, shape: Shape, cells: Positions) -> Floats:
    """A value for each of these cells. A Dataset of values has an array for each layer."""
    by_cell = np.zeros(shape.n_cells)
    for number in shape.layers_with(cells):
        layer = shape.layers[number]
        of_layer = values
        if hasattr(values, "data_vars"):
            if layer.name not in values:
                raise InputError(option_name(option), f" has no array named {layer.name!r}. Give one for each.")
            of_layer = values[layer.name]
        by_cell[shape.cells_of(number)] = over_dims(option, of_layer, shape, shape.cell_dims_of(layer))
    return by_cell[cells]


def _by_coordinates(option: str, own: Shape, values: Any, shape: Shape, dims: tuple[str, ...]) -> Floats:
    own_dims = own.layers[0].dims
    others = [dim for dim in own_dims if dim not in dims]
    if others:
        raise InputError(option_name(option), f" may vary only along {listed(dims)}, and has {listed(others)}.")
    for axis, dim in enumerate(own_dims):
        places = matched_places(shape, own, dim)
        if places.min(initial=0) < 0:
            raise InputError(
                option_name(option), f" lacks some of the data's coordinates along {dim!r}. Align the two."
            )
        values = values.take(places, axis)
    return np.array(spread_over(shape, Coordinate(own_dims, values), dims), float).ravel()


def of_batches(values: Any) -> Floats:
    """The weights of batches, given as one array or as one for each batch, as a vector."""
    pieces = values if isinstance(values, list | tuple) else [values]
    return np.concatenate([np.ravel(real_array(piece, "The values of weights")) for piece in pieces], dtype=float)
