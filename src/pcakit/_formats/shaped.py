"""Data with a shape as a table, and such a table opened again with other dimensions as its rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pcakit._base import InputError, option
from pcakit._findings import advise
from pcakit._formats.gap_codes import gap_codes
from pcakit._options.clashes import FRAME
from pcakit._shapes.batches import flattened
from pcakit._shapes.cube import Cube
from pcakit._shapes.holders import cube_of
from pcakit._shapes.rows import named_dims
from pcakit._shapes.table import ShapedTable
from pcakit._sources import Table, as_table, comes_in_batches

Dim = Sequence[str | int] | None


def open_with_shape(data: Any, dim: Dim) -> Table:
    """An array of any rank, one of xarray's objects, or batches of them."""
    if comes_in_batches(data):
        flat = flattened(data, dim)
        return flat.marked(as_table(flat.batches))
    cube = cube_of(data)
    return ShapedTable(cube, None if dim is None else named_dims(cube.shape, dim))


def with_dim(table: Table, dim: Sequence[str | int]) -> Table:
    """The table with the rows that the option `dim` asks for."""
    origin = table.origin
    if origin.whole is not None:
        return with_row_dims(table, origin.whole, named_dims(origin.whole.shape, dim))
    if origin.shape is None and tuple(dim) != (0,):
        can_turn = origin.files or origin.holder == FRAME
        remedy = advise("If the observations are in its columns, use", transpose=True) if can_turn else ""
        raise InputError(option("dim"), " is for a dense array or a grid, and this is a table. Leave it out.", remedy)
    return table


def with_row_dims(table: Table, cube: Cube, row_dims: tuple[str, ...], na: Sequence[str] = ()) -> Table:
    """The table of this cube, which is its own or some layers of that, with these rows and these codes for gaps."""
    origin, request = table.origin, table.origin.request
    has_codes = set(na) <= set(origin.na)
    if cube is origin.whole and row_dims == origin.shape.row_dims and has_codes and not origin.rows_are_open:
        return table
    if request is not None:
        trained = request.trained if has_codes else {"na": na}
        return replace(request, cube=cube, row_dims=row_dims, trained=trained).open()  # type: ignore[no-any-return]
    reopened = ShapedTable(cube, row_dims, gap_codes(na))
    reopened.amend_origin(na=tuple(na))
    return reopened
