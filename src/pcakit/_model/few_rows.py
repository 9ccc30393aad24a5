"""A short way to prepare a few whole rows, for which opening a table would be nearly all the work."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pcakit._base import Array, Floats, tuning
from pcakit._model.columns import Layout
from pcakit._model.result import Result

#: What a model remembers of its file that does not bear on plain numbers.
_PLAIN_READING = {"decimal", "encoding", "totals", "keep_totals"}


def prepared_rows(result: Result, data: Any) -> tuple[Floats, Any] | None:
    """The prepared rows, and their names. None unless they are few, and neither they nor the model need more care."""
    layout, steps = result.layout, result.steps
    is_plain = steps.takes_any_row and layout.reading.keys() <= _PLAIN_READING and "alleles" not in layout.traits
    if not is_plain:
        return None
    rows = _values_and_names(layout, data)
    if rows is None:
        return None
    values, row_names = rows
    if values.dtype.kind not in "iuf" or not 0 < values.size <= tuning.FEW_CELLS or not np.isfinite(values).all():
        return None
    return steps.forward(steps.recoded(values.astype(float, order="C"))), row_names


def _values_and_names(layout: Layout, data: Any) -> tuple[Array, Any] | None:
    """The values of the columns that the model reads, and any names of the rows. None if columns must be sought."""
    if type(data) is np.ndarray and data.ndim in (1, 2) and data.shape[-1] == len(layout.positions):
        ordered = data.take(layout.positions, -1) if layout.width == data.shape[-1] else data
        return np.atleast_2d(ordered), None
    if layout.names is None:
        return None

    if type(data) is dict:
        cells = [data.get(name) for name in layout.names]
        if not all(isinstance(cell, Real) for cell in cells):
            return None
        return np.array([cells]), None

    if type(data) is pd.Series:
        values = data.to_numpy()[None]
        column_names = data.index
        row_names = pd.Index([0 if data.name is None else data.name])
    elif type(data) is pd.DataFrame and data.size <= tuning.FEW_CELLS:
        values = data.to_numpy()
        column_names = data.columns
        row_names = data.index
    else:
        return None
    if tuple(column_names.tolist()) != layout.names:
        return None
    return values, row_names
