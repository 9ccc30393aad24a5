"""`transform` where the data or the model have a shape."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pcakit._base import Array
from pcakit._base.devices import Device, is_device_array, like_input
from pcakit._formats import names_files
from pcakit._formats.writers.output import Rows
from pcakit._model.containers import as_rows, gathered
from pcakit._model.in_shape import (
    lazily_by_rows,
    score_dims,
    shape_of_scores,
    stacked,
)
from pcakit._model.projection import Projection
from pcakit._model.turned import Scorer, unturned
from pcakit._shapes.batches import first_and_all
from pcakit._shapes.results import shaped
from pcakit._shapes.shape import COMPONENT
from pcakit._sources import Table, comes_in_batches, is_xarray

RunsOf = Callable[[Table], Iterator[Rows]]


def scores_in_shape(scorer: Scorer, data: Any, runs_of: RunsOf, *, whiten: bool, may_be_direct: bool) -> Any:
    """The scores that `runs_of` gives for a table, in the data's shape and container.

    If they `may_be_direct`, each row needs nothing but its cells, so they can stay lazy or on a device.
    """
    result = unturned(scorer)
    data, are_batches = _batches_of_arrays(data)
    if are_batches:
        by_batch = [scores_in_shape(scorer, batch, runs_of, whiten=whiten, may_be_direct=False) for batch in data]
        first = by_batch[0]
        if first.ndim == 1:  # each batch was one row
            return np.stack(by_batch)
        dims = first.dims if is_xarray(first) else score_dims(result.layout, first.shape, len(scorer.names))
        return _joined(by_batch, axis=int(dims[0] == COMPONENT))

    table, is_row = as_rows(data)
    table = result.layout.adapted(table)
    shape = None if is_row else shape_of_scores(table, scorer.names)
    if shape is None:
        return like_input(gathered(runs_of(table), scorer.names, as_frame=table.labelled, is_row=is_row), data)

    def of_band(band: Table) -> Array:
        return np.concatenate([run.numbers for run in runs_of(band)])

    matrix = None
    if may_be_direct:
        matrix = lazily_by_rows(table, result.layout.find_in(table), of_band, len(scorer.names))
    if may_be_direct and scorer is result and is_device_array(data) and not Device.of(data).is_host:
        matrix = Projection(result, table).scores_on_device(result.directions(whiten))
    if matrix is None:
        matrix = like_input(stacked((run.numbers for run in runs_of(table)), table.n_rows), data)
    return shaped(shape, matrix)


def _batches_of_arrays(data: Any) -> tuple[Any, bool]:
    """The data, which a look at their first batch may have used up; and whether they are batches of arrays."""
    if not comes_in_batches(data) or names_files(data):
        return data, False
    first, data = first_and_all(data)
    return data, is_xarray(first) or (len(getattr(first, "shape", ())) > 1 and not hasattr(first, "columns"))


def _joined(by_batch: list[Any], axis: int) -> Any:
    """The batches' scores as one array along this axis, or as a list if they differ along the others."""
    pieces: list[Any] = [Device.of(each).get(each) if is_device_array(each) else each for each in by_batch]
    if len({tuple(np.delete(each.shape, axis)) for each in pieces}) > 1:
        return pieces
    if not is_xarray(pieces[0]):
        return np.concatenate(pieces, axis)
    import xarray as xr

    return xr.concat(pieces, pieces[0].dims[axis], coords="different", compat="equals", join="override")
