"""Scores, rebuilt rows and components in the shape of the data."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pcakit._base import Array, Floats, InputError, Positions, check_fits_in_memory
from pcakit._model.columns import Layout
from pcakit._model.result import Result
from pcakit._shapes import results
from pcakit._shapes.holders import cube_of
from pcakit._shapes.matching import aligned_dims
from pcakit._shapes.shape import COMPONENT, Coordinate, Layer, Shape
from pcakit._shapes.table import FlatRows, ShapedTable
from pcakit._sources import Table, counts_as_float32


def shape_of_scores(table: Table, names: Sequence[str]) -> Shape | None:
    """The shape of the scores of a table that has been adapted to their model, or None if they are flat."""
    shape = table.shape_of_rows()
    return None if shape is None else results.of_scores(shape, names)


def in_shape_of_rows(table: Table, column: Any) -> Any:
    """A number for each row, given as a matrix of one column, in the rows' shape."""
    shape = table.shape_of_rows()
    return column[:, 0] if shape is None else results.shaped(results.of_rows(shape), column)


def stacked(runs: Iterable[Array], n_rows: int) -> Array:
    """Runs of so many rows in one array, with no second copy of them all."""
    whole = None
    first = 0
    for numbers in runs:
        if len(numbers) == n_rows and whole is None:
            whole = numbers
            continue
        if whole is None:
            check_fits_in_memory(n_rows * numbers[:1].nbytes, "The result")
            whole = np.empty((n_rows, *numbers.shape[1:]), numbers.dtype)
        whole[first : first + len(numbers)] = numbers
        first += len(numbers)
    assert whole is not None, "a table has at least one part"
    return whole


def lazily_by_rows(table: Table, columns: Positions, function: Callable[[Table], Array], width: int) -> Any:
    """What the function gives for each band of rows, as a Dask array. None unless Dask holds the table's numbers."""
    matrix = table.lazy_matrix() if isinstance(table, ShapedTable) else None
    if matrix is None:
        return None
    dtype = np.float32 if counts_as_float32(table.dtype(columns)) else np.float64

    field = table.origin.field

    def of_band(cells: Array) -> Array:
        return function(FlatRows(cells[:, columns], field)).astype(dtype, copy=False)

    bands = matrix.rechunk({0: "auto", 1: -1}) if matrix.numblocks[1] > 1 else matrix
    return bands.map_blocks(of_band, chunks=(bands.chunks[0], (width,)), meta=np.zeros((0, 0), dtype))


def shape_of_variables(layout: Layout) -> tuple[Shape, Positions]:
    """The shape of a model's arrays, and its variables' cells in that."""
    assert layout.shape is not None
    return results.in_use(layout.shape, layout.variable_positions())


def maps_matrix(layout: Layout, rows: Floats, names: Sequence[str]) -> tuple[Shape, Floats]:
    """The shape of a map for each of these rows of the variables, and the rows over all its cells."""
    shape, cells = shape_of_variables(layout)
    return results.of_maps(shape, names), results.over_all_cells(rows, cells, shape.n_cells)


def loading_maps(result: Result, loadings: Floats, names: Sequence[str], variances: Floats) -> tuple[Shape, Floats]:
    """`maps_matrix` for a file of loadings, with the components' variances and any weights as coordinates."""
    shape, rows = maps_matrix(result.layout, loadings.T, names)
    coords = {
        "explained_variance": Coordinate((COMPONENT,), variances),
        "explained_variance_ratio": Coordinate((COMPONENT,), variances / (result.total_variance or 1)),
    }
    weights = result.steps.column_weights
    if weights is not None and len(shape.layers) == 1:
        _, by_cell = maps_matrix(result.layout, weights[None], names[:1])
        coords["column_weight"] = Coordinate(shape.cell_dims, by_cell.reshape(shape.lengths(shape.cell_dims)))
    return replace(shape, coords={**shape.coords, **coords}), rows


def maps(layout: Layout, rows: Floats, names: Sequence[str]) -> Any:
    """Rows of the variables on the data's grid. A model of a flat table has none, unless its rows are images."""
    if layout.shape is not None:
        return results.shaped(*maps_matrix(layout, np.array(rows), names))
    if "image_shape" in layout.traits:
        return layout.as_images(rows)
    raise AttributeError("This model was fitted to a flat table, and has no maps. Use loadings or components.")


def as_single_row(scores: Any, table: Table) -> Table:
    """The table of one row of scores, with no dimension for its rows."""
    is_array = table.bare_array() is not None
    numbers = next(table.parts(table.numeric())).to_array()[0]
    return ShapedTable(cube_of(scores if is_array and hasattr(scores, "shape") else numbers), row_dims=())


def score_dims(layout: Layout, lengths: Sequence[int], n_components: int, is_file: bool = False) -> tuple[str, ...]:
    """Names for the dimensions of a bare array of scores. A file has the components last."""
    if layout.shape is None or is_file:
        return aligned_dims([COMPONENT], len(lengths))
    return results.score_dims(layout.shape, lengths, n_components)


def as_scores(table: Table, layout: Layout, n_components: int) -> Table:
    """A table of scores that have a shape, with the components as its columns. Any other table stays as it is."""
    cube = table.origin.whole
    if cube is None:
        array = None if layout.shape is None else table.bare_array()
        if array is None:
            return table
        cube = cube_of(array)
    if len(cube.shape.layers) > 1:
        raise InputError("The scores must be one array, and these are several. Give the one that transform made.")
    dims = cube.shape.layers[0].dims
    if cube.shape.kind == "array":
        lengths = cube.shape.lengths(dims)
        dims = score_dims(layout, lengths, n_components, is_file=bool(table.origin.files))
        cube = cube.with_dims_named(dims)
    of_components = next((dim for dim in (COMPONENT, "band") if dim in dims), dims[-1])
    scores = ShapedTable(cube, tuple(dim for dim in dims if dim != of_components))
    scores.amend_origin(files=table.origin.files)
    return scores


def shape_of_rebuilt(layout: Layout, scores: Table) -> tuple[Shape, Positions]:
    """The shape of the rows that these scores rebuild, and the variables' cells in it. They or the model have one."""
    own = scores.shape_of_rows()
    if own is None:
        return _rebuilt_from_flat(layout, scores)
    if layout.shape is None:
        trained, cells = _as_one_dimension(layout, own), np.arange(len(layout.variable_positions()))
    else:
        trained, cells = shape_of_variables(layout)
    return results.of_rebuilt(trained, own), cells


def _as_one_dimension(layout: Layout, scores: Shape) -> Shape:
    """The variables of a flat table, as a dimension."""
    names = np.array([layout.variable_name(variable) for variable in range(len(layout.variable_positions()))])
    coords = {"variable": Coordinate(("variable",), names)}
    return Shape(scores.kind, (Layer(None, ("variable",)),), {"variable": len(names)}, coords=coords)


def _rebuilt_from_flat(layout: Layout, scores: Table) -> tuple[Shape, Positions]:
    """The rows of a frame or a file of scores lie along one dimension, whose coordinate is their names."""
    import pandas as pd

    trained, cells = shape_of_variables(layout)
    runs = [(part.row_names, part.source.n_rows) for part in scores.parts(np.arange(0))]
    dim = trained.row_dims[0] if len(trained.row_dims) == 1 else "row"
    coords = {}
    if runs[0][0] is not None:
        names = pd.Index(np.concatenate([row_names.to_numpy() for row_names, _ in runs]))
        dates = pd.to_datetime(names, format="ISO8601", errors="coerce") if names.dtype.kind in "OT" else names
        coords[dim] = Coordinate((dim,), (names if dates.hasnans else dates).to_numpy())
    rows = Shape(trained.kind, (), {dim: sum(n_rows for _, n_rows in runs)}, (dim,), coords)
    return results.with_rows_of(trained, rows), cells
