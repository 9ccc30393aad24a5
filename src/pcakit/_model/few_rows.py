"""A short way to prepare a few whole rows, for which opening a table would be nearly all the work."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from pcakit._base import Array, Floats, tuning
from pcakit._model.result import Result

#: What a model remembers of its file that does not bear on plain numbers.
_PLAIN_READING = {"decimal", "encoding", "totals", "keep_totals"}


def _values(model: Result, data: Any) -> tuple[Array, Any] | None:
    """Of the columns that the model reads; and the rows' names."""
    layout = model.layout
    if type(data) is np.ndarray and data.ndim in (1, 2) and data.shape[-1] == len(layout.positions):
        return np.atleast_2d(data.take(layout.positions, -1) if layout.width == data.shape[-1] else data), None
    if layout.names is None:
        return None
    if type(data) is dict:
        cells = [data.get(name) for name in layout.names]
        return (np.array([cells]), None) if all(isinstance(cell, Real) for cell in cells) else None
    if type(data) is pd.Series:
        values, names, index = data.to_numpy()[None], data.index, pd.Index([0 if data.name is None else data.name])
    elif type(data) is pd.DataFrame and data.size <= tuning.FEW_CELLS:
        values, names, index = data.to_numpy(), data.columns, data.index
    else:
        return None
    return (values, index) if tuple(names.tolist()) == layout.names else None


def prepared_rows(model: Result, data: Any) -> tuple[Floats, Any] | None:
    """And their names. None unless the rows are few, and nothing in them or in the model needs a closer look."""
    layout, steps = model.layout, model.steps
    is_plain = steps.takes_any_row and layout.reading.keys() <= _PLAIN_READING
    if not is_plain or "alleles" in layout.traits or (found := _values(model, data)) is None:
        return None
    values, index = found
    if values.dtype.kind not in "iuf" or not 0 < values.size <= tuning.FEW_CELLS or not np.isfinite(values).all():
        return None
    return steps.forward(steps.recoded(values.astype(float, order="C"))), index
