"""The shapes of results, and matrices put into them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pcakit._base import Array, InputError, Positions
from pcakit._base.devices import Device, is_device_array
from pcakit._shapes.axes import picture_dims
from pcakit._shapes.matching import aligned_dims
from pcakit._shapes.shape import COMPONENT, Coordinate, Layer, Shape
from pcakit._sources import is_lazy


def _in_place_of(dims: Sequence[str], replaced: Sequence[str], new: Sequence[str]) -> tuple[str, ...]:
    """The dimensions without those that are `replaced`, and with the `new` ones where the first of those was."""
    first = min((dims.index(dim) for dim in replaced if dim in dims), default=len(dims))
    return *dims[:first], *new, *(dim for dim in dims[first:] if dim not in replaced)


def _components(names: Sequence[str], dims: Sequence[str]) -> dict[str, Coordinate]:
    if COMPONENT in dims:
        raise InputError(f"The data have a dimension {COMPONENT!r}, which the result needs for its own. Rename theirs.")
    return {COMPONENT: Coordinate((COMPONENT,), np.array(names))}


def _score_dims_of(shape: Shape) -> tuple[str, ...]:
    """The components take the place of the first of the cells' dimensions."""
    dims = max((layer.dims for layer in shape.layers), key=len)
    if not shape.cell_dims and picture_dims(shape, dims[-2:]):  # a layer for each band
        return *dims[:-2], COMPONENT, *dims[-2:]
    return _in_place_of(dims, shape.cell_dims, [COMPONENT])


def of_rows(shape: Shape) -> Shape:
    """The shape of one number for each row."""
    sizes = dict(zip(shape.row_dims, shape.lengths(shape.row_dims), strict=True))
    kind = shape.kind if shape.kind == "array" else "DataArray"
    layers = (Layer(None, shape.row_dims),)
    return Shape(kind, layers, sizes, shape.row_dims, coords=shape.coords_within(shape.row_dims))


def of_scores(shape: Shape, names: Sequence[str]) -> Shape:
    """The shape of the scores of these data."""
    rows = of_rows(shape)
    dims = _score_dims_of(shape)
    attrs = shape.layers[0].attrs if len(shape.layers) == 1 else shape.attrs
    if isinstance(attrs.get("long_name"), tuple | list):  # as rioxarray names the bands
        attrs = {**attrs, "long_name": tuple(names)}
    return replace(
        rows,
        layers=(Layer("scores", dims, attrs),),
        sizes={**rows.sizes, COMPONENT: len(names)},
        coords={**rows.coords, **_components(names, rows.row_dims)},
    )


def in_use(trained: Shape, cells: Positions) -> tuple[Shape, Positions]:
    """The shape of just the layers that have any of these cells, and where the cells lie in that."""
    numbers = trained.layers_with(cells)
    shape = replace(trained, layers=tuple(trained.layers[number] for number in numbers))
    shifts = np.zeros(len(trained.layers), np.intp)
    shifts[numbers] = np.array(shape.starts[:-1]) - np.array(trained.starts)[numbers]
    dims = [*shape.row_dims, *shape.cell_dims]
    shape = replace(shape, sizes={dim: shape.sizes[dim] for dim in dims}, coords=shape.coords_within(dims))
    return shape, cells + shifts[trained.layer_numbers(cells)]


def with_rows_of(trained: Shape, rows: Shape, dims_of: Callable[[Layer], tuple[str, ...]] | None = None) -> Shape:
    """The shape of a model's cells with the rows of another shape. These come first, unless `dims_of` orders them."""
    shared = set(rows.row_dims) & set(trained.cell_dims)
    if shared:
        raise InputError(f"The scores have the dimension {min(shared)!r}, which the variables have too. Rename it.")
    layers = [
        layer._replace(dims=dims_of(layer) if dims_of else (*rows.row_dims, *trained.cell_dims_of(layer)))
        for layer in trained.layers
    ]
    cell_sizes = dict(zip(trained.cell_dims, trained.lengths(trained.cell_dims), strict=True))
    return replace(
        trained,
        layers=tuple(layers),
        sizes=dict(zip(rows.row_dims, rows.lengths(rows.row_dims), strict=True)) | cell_sizes,
        row_dims=rows.row_dims,
        coords={**trained.coords, **rows.coords_within(rows.row_dims)},
    )


def of_rebuilt(trained: Shape, scores: Shape) -> Shape:
    """The shape of the rows that scores of this shape stand for. It undoes `of_scores`, and an array gives an array."""
    own_dims = scores.layers[0].dims
    if own_dims == _score_dims_of(trained):
        shape = with_rows_of(trained, scores, lambda layer: layer.dims)
    else:
        shape = with_rows_of(
            trained, scores, lambda layer: _in_place_of(own_dims, scores.cell_dims, trained.cell_dims_of(layer))
        )
    if scores.kind == "array" and len(shape.layers) == 1:
        return replace(shape, kind="array")
    return shape


def of_maps(trained: Shape, names: Sequence[str]) -> Shape:
    """The shape of a model's cells, with a row for each component."""
    coords = _components(names, trained.cell_dims)
    rows = Shape(trained.kind, (), {COMPONENT: len(names)}, (COMPONENT,), coords)
    return with_rows_of(trained, rows)


def score_dims(trained: Shape, lengths: Sequence[int], n_components: int) -> tuple[str, ...]:
    """Names for the dimensions of a bare array of scores. The components are where `of_scores` puts them, or last."""
    dims = aligned_dims(_score_dims_of(trained), len(lengths))
    if COMPONENT in dims and lengths[dims.index(COMPONENT)] == n_components:
        return dims
    return aligned_dims([*trained.row_dims, COMPONENT], len(lengths))


def over_all_cells(matrix: Array, cells: Positions, n_cells: int) -> Array:
    """Rows that have values for these cells, with NaN for the others."""
    if np.array_equal(cells, np.arange(n_cells)):
        return matrix
    whole = np.full((len(matrix), n_cells), np.nan, matrix.dtype)
    whole[:, cells] = matrix
    return whole


def shaped(shape: Shape, matrix: Any) -> Any:
    """A matrix of all the rows and cells in this shape: an array of its own library, or one of xarray's objects."""
    if is_device_array(matrix):
        xp = Device.of(matrix).xp
        reshape, permute = xp.reshape, xp.permute_dims
    else:  # Dask's arrays take NumPy's functions
        reshape, permute = np.reshape, np.transpose
    arrays = []
    for number, layer in enumerate(shape.layers):
        dims = shape.rows_first(layer).dims
        cells = matrix[:, shape.cells_of(number)]
        if is_lazy(cells):
            cells = cells.rechunk({1: -1})
        arrays.append(permute(reshape(cells, shape.lengths(dims)), tuple(dims.index(dim) for dim in layer.dims)))
    if shape.kind == "array":
        return arrays[0]
    from pcakit._shapes.labelled import as_xarray

    return as_xarray(shape, arrays)
