"""A table that has a shape, or whose model has one, with the rows that the model needs."""

from collections.abc import Sequence
from typing import Any

from pcakit._base import InputError, Positions
from pcakit._findings import warning
from pcakit._formats.shaped import with_row_dims
from pcakit._shapes.cube import Cube
from pcakit._shapes.holders import cube_of
from pcakit._shapes.matching import lined_up, other_units
from pcakit._shapes.rows import main_dims, pixel_dims
from pcakit._shapes.shape import Shape
from pcakit._sources import Table


def for_model(table: Table, trained: Shape | None, cells: Positions, na: Sequence[str]) -> Table:
    """The table for a model that reads these cells of its `trained` shape, or that was fitted to a flat table."""
    origin = table.origin
    if trained is None:
        return with_row_dims(table, origin.whole, _rows_for_flat_model(table, len(cells)), na)
    cube = origin.whole
    if cube is None:
        array = table.bare_array()
        if array is None:
            return table
        cube = cube_of(array)
    found = lined_up(trained, cells, cube)
    if found is None:
        if len(main_dims(cube.shape)) > 2 or table.n_columns not in (len(cells), trained.n_cells):
            raise _error_of_shape(trained, cube)
        return table  # flat rows of the cells
    table = with_row_dims(table, *found, na)
    pairs = other_units(trained, cells, table.origin.shape)
    if pairs and not table.origin.cautions:
        own, wanted = pairs[0]
        message = f"The data are in {own!r}, and the model's were in {wanted!r}. Convert them if those units differ."
        table = table.copied()
        table.amend_origin(cautions=[warning("other-units", message)])
    return table


def _rows_for_flat_model(table: Table, n_variables: int) -> tuple[str, ...]:
    """All but the last dimension; unless the data are a raster or several arrays, or only the rows of a fit suit."""
    cube, origin = table.origin.whole, table.origin
    dims = main_dims(cube.shape)
    last_suits = len(cube.shape.layers) == 1 and cube.shape.sizes[dims[-1]] == n_variables
    is_as_in_fit = (len(dims) == 2 or len(cube.shape.layers) > 1) and not (origin.rows_are_open or last_suits)
    return pixel_dims(cube) or (origin.shape.row_dims if is_as_in_fit else dims[:-1])


def _error_of_shape(trained: Shape, cube: Cube) -> InputError:
    def spelled(shape: Shape, free: Any = ()) -> str:
        return "(" + ", ".join("any" if dim in free else str(shape.sizes[dim]) for dim in main_dims(shape)) + ")"

    if len(trained.layers) > 1:
        names = ", ".join(str(layer.name) for layer in trained.layers)
        return InputError(f"The model was fitted to several arrays: {names}. Give a Dataset or a file that has them.")
    return InputError(
        f"The data have shape {spelled(cube.shape)}, and the model needs {spelled(trained, trained.row_dims)}."
    )
