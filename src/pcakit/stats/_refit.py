"""A saved model's preparation, fitted again."""

from dataclasses import replace
from typing import Any

from pcakit._base import InputError
from pcakit._fit import fit_table
from pcakit._job import Options
from pcakit._model import Result
from pcakit._prepare import Pipeline, adjust
from pcakit._sources import Table
from pcakit._wrappers.indicators import uncoded


def refitted(model: Result, table: Table, count: int, steps: Pipeline, weights: Any = None) -> Result | None:
    """With up to `count` components and these steps, or None if the rows are too few or lack a column."""
    missing, how = steps.missing, model.training
    steps = adjust.to_refit(steps, missing if missing in (None, "drop", "pairwise") else "mean")
    weights = model.layout.weights if weights is None else weights
    options = Options.of(
        n_components=count,
        columns=[table.name(at) for at in model.layout.find_in(table) if at < uncoded(table).n_columns],
        as_is=True,
        weights=weights,
        weight_kind=None if weights is None else "relative" if how.is_relative else "counts",
        ddof=how.ddof * how.weight / how.weight_squares if how.is_relative else how.ddof,
        memory=how.memory,
        robust=how.robust,
    )
    try:
        return fit_table(table, replace(options, steps=steps, up_to_count=True)).result
    except InputError:
        return None
