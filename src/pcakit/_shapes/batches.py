"""Batches of any rank, as batches of rows."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from pcakit._base import Array, InputError, Positions
from pcakit._shapes.holders import cube_of
from pcakit._shapes.matching import lined_up, matched_cells
from pcakit._shapes.rows import named_dims, open_reading_error
from pcakit._shapes.shape import Shape
from pcakit._shapes.table import SHAPED, ShapedTable
from pcakit._sources import Table, has_shape


def first_and_all(batches: Iterable[Any]) -> tuple[Any, Iterable[Any]]:
    """The first batch, or None if there is no array to look at; and all the batches, as a list if they were one."""
    if hasattr(batches, "to_batches") or hasattr(batches, "collect_batches"):  # which give frames
        return None, batches
    if isinstance(batches, list | tuple):
        return batches[0] if batches else None, batches
    rest = iter(batches)
    first = next(rest, None)
    return first, rest if first is None else chain([first], rest)


def _rows_of(batch: Any, trained: Shape, cells: Positions, number: int) -> Array:
    """A batch as rows of these cells of a shape. An error calls it by its `number`."""
    cube = cube_of(batch)
    found = lined_up(trained, cells, cube)
    if found is None:
        raise InputError(
            f"Batch {number} has shape {tuple(cube.shape.sizes.values())}, and its variables need the shape "
            f"{trained.lengths(trained.cell_dims)}. Only the dimensions that count the rows may differ."
        )
    table = ShapedTable(*found)
    runs = [part.to_array() for part in table.parts(matched_cells(trained, cells, table.origin.shape))]
    return runs[0] if len(runs) == 1 else np.concatenate(runs)


class Flattened(NamedTuple):
    """Batches of rows, and the shape of their cells if they had one."""

    batches: Iterable[Any]
    shape: Shape | None

    def marked(self, table: Table) -> Table:
        """The table of the batches, which then knows their shape."""
        if self.shape is not None:
            table.origin = replace(table.origin, field=SHAPED, shape=self.shape)
        return table


def flattened(batches: Iterable[Any], dim: Sequence[str | int] | None) -> Flattened:
    """The batches as matrices. The first one settles which dimensions count the rows."""
    first, batches = first_and_all(batches)
    is_array = hasattr(first, "shape") and not hasattr(first, "columns") and not hasattr(first, "nnz")
    if not (has_shape(first) or (is_array and dim not in (None, (0,)))):
        return Flattened(batches, shape=None)
    cube = cube_of(first)
    table = ShapedTable(cube, None if dim is None else named_dims(cube.shape, dim))
    if table.origin.rows_are_open:
        raise open_reading_error(cube)
    shape = table.origin.shape.without_rows()
    return _as_rows_of(batches, shape, np.arange(shape.n_cells))


def flattened_like(batches: Iterable[Any], trained: Shape, cells: Positions) -> Flattened:
    """The batches as matrices of just these cells of a model's shape, unless they are matrices or frames already."""
    first, batches = first_and_all(batches)
    return _as_rows_of(batches, trained, cells) if has_shape(first) else Flattened(batches, shape=None)


def _as_rows_of(batches: Iterable[Any], shape: Shape, cells: Positions) -> Flattened:
    return Flattened((_rows_of(batch, shape, cells, number) for number, batch in enumerate(batches, 1)), shape)
