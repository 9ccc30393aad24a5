"""Which dimensions count the rows: those that `dim` names, or those that the data show."""

import math
from collections.abc import Sequence
from dataclasses import replace

from pcakit._base import InputError, Message, listed, option_name
from pcakit._findings import advise, stop
from pcakit._shapes.axes import picture_dims, time_dims
from pcakit._shapes.cube import Cube
from pcakit._shapes.shape import Coordinate, Shape

_BAND_NAMES = "band", "bands", "channel", "wavelength"


def main_dims(shape: Shape) -> tuple[str, ...]:
    """The dimensions of the layer that has most, to which numbers in `dim` refer."""
    return max((layer.dims for layer in shape.layers), key=lambda dims: (len(dims), math.prod(shape.lengths(dims))))


def named_dims(shape: Shape, keys: Sequence[str | int]) -> tuple[str, ...]:
    """The dimensions that these names and numbers stand for, in the order that the data have them."""
    dims = main_dims(shape)
    chosen = []
    for key in keys:
        if isinstance(key, int):
            if not -len(dims) <= key < len(dims):
                raise InputError(option_name("dim"), f": there is no dimension {key}. Use 0 to {len(dims) - 1}.")
            chosen.append(dims[key])
        elif shape.kind == "array":
            raise InputError(
                option_name("dim"), f": this array's dimensions have no names. Use 0 to {len(dims) - 1}, not {key!r}."
            )
        elif key not in shape.sizes:
            raise InputError(
                option_name("dim"), f": there is no dimension {key!r}. The data have {listed(list(shape.sizes), 12)}."
            )
        else:
            chosen.append(key)
    if len(set(chosen)) < len(chosen):
        raise InputError(option_name("dim"), " names a dimension twice. Give each once.")
    return tuple(dim for dim in dict.fromkeys([*dims, *shape.sizes]) if dim in chosen)


def pixel_dims(cube: Cube) -> tuple[str, ...] | None:
    """If the data are a raster: all the dimensions but that of the bands, which may also be layers."""
    shape = cube.shape
    dims = main_dims(shape)
    picture = picture_dims(shape, dims)
    if picture is None:
        return None
    others = [dim for dim in dims if dim not in picture and shape.sizes[dim] > 1]
    if len(others) == 1 and (cube.is_raster or others[0].lower() in _BAND_NAMES):
        return tuple(dim for dim in dims if dim != others[0])
    has_bands_as_layers = not others and sum(set(picture) <= set(layer.dims) for layer in shape.layers) > 1
    return dims if has_bands_as_layers else None


def usual_dims(cube: Cube) -> tuple[str, ...] | None:
    """The dimensions that count the rows where `dim` is not given, or None if the data leave that open."""
    shape = cube.shape
    dims = main_dims(shape)
    times = [dim for dim in time_dims(shape) if dim in dims and shape.sizes[dim] > 1]
    if len(times) == 1:
        return (times[0],)
    pixels = pixel_dims(cube)
    if pixels is not None and not times:
        return pixels
    is_map = cube.is_raster or (picture_dims(shape, dims) is not None and "x" not in dims)
    return dims[:1] if len(dims) <= 2 and not is_map else None


def open_reading_error(cube: Cube) -> InputError:
    """The stop for data that could be read in several ways. It shows the likely ones, with their sizes."""
    shape = cube.shape
    dims = main_dims(shape)
    if cube.is_raster:
        return InputError("The raster has one band, and PCA needs several. Name all the bands' files together.")
    readings = [dims[:1], dims[:-1]]
    if len(dims) == 2:
        readings[1] = dims[1:]
    elif shape.sizes[dims[0]] < shape.sizes[dims[-1]]:  # as where the bands or the channels come first
        readings.append(dims[1:] if len(dims) == 3 else (dims[0], *dims[2:]))

    if shape.kind == "array":
        sizes = str(shape.lengths(dims))
    else:
        sizes = "(" + ", ".join(f"{dim}: {shape.sizes[dim]:,}" for dim in dims) + ")"
    message = f"The data have shape {sizes}, and it is not plain which dimensions count the rows."
    possible = [row_dims for row_dims in readings if math.prod(shape.lengths(row_dims)) > 1]
    return stop("open-dims", message, *(_advice_to_read(cube, row_dims) for row_dims in possible))


def _advice_to_read(cube: Cube, row_dims: tuple[str, ...]) -> Message:
    shape = with_rows(cube, row_dims).shape
    keys = tuple(map(int, row_dims)) if shape.kind == "array" else row_dims
    lead = f"For {shape.n_rows:,} rows × {shape.n_cells:,} variables, use"
    return advise(lead, dim=keys if len(keys) > 1 else keys[0])


def with_rows(cube: Cube, row_dims: tuple[str, ...]) -> Cube:
    """The cube with these dimensions as its rows, and with only the layers that have them all.

    Beside a grid, a layer that has one number for each row, such as a climate index, becomes a coordinate of the rows.
    """
    shape = replace(cube.shape, row_dims=row_dims)
    numbers = [number for number, layer in enumerate(shape.layers) if set(row_dims) <= set(layer.dims)]
    if not numbers:
        raise InputError(f"No array of the data has all the dimensions {listed(row_dims)}. Name those of one array.")
    with_cells = [number for number in numbers if shape.cell_dims_of(shape.layers[number])]
    coords = dict(shape.coords)
    if with_cells and len(row_dims) == 1:
        for number in sorted(set(numbers) - set(with_cells)):
            layer = shape.layers[number]
            coords[str(layer.name)] = Coordinate(layer.dims, cube.values_of(number), layer.attrs)
        numbers = with_cells

    dims = [dim for number in numbers for dim in shape.layers[number].dims]
    shape = replace(shape, coords=coords, sizes={dim: shape.sizes[dim] for dim in dims})
    return replace(cube, shape=replace(shape, coords=shape.coords_within(dims))).with_layers(numbers)
