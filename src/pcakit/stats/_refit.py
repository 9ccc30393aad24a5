"""The fits that a statistic makes for itself: from the user's options, or with a saved model's preparation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pcakit._base import InputError
from pcakit._findings import advising_for
from pcakit._fit import Refitter, fit_table
from pcakit._formats import open_table
from pcakit._job import Options
from pcakit._job.options import options_of_fit
from pcakit._model import Result
from pcakit._options.clashes import Situation
from pcakit._prepare import Pipeline, adjust
from pcakit._sources import Table
from pcakit._wrappers.indicators import uncoded


def open_refitter(data: Any, fit_options: Mapping[str, Any], facts: Situation | None = None) -> Refitter:
    """The user's data, opened to be fitted any number of times. Options that clash with the `facts` are refused."""
    options = options_of_fit(data, fit_options, facts)
    with advising_for(options.given):
        return Refitter(open_table(data, options["dim"]), options, warns=True)


def refitted(result: Result, table: Table, count: int, steps: Pipeline, weights: Any = None) -> Result | None:
    """A new fit of the table to the same variables, with these steps and up to `count` components.

    It is None if the rows are too few or lack a column.
    """
    training = result.training
    missing = steps.missing if steps.missing in (None, "drop", "pairwise") else "mean"
    steps = adjust.to_refit(steps, missing)

    if weights is None:
        weights = result.layout.weights
    weight_kind = None
    if weights is not None:
        weight_kind = "relative" if training.is_relative else "counts"
    ddof = training.ddof
    if training.is_relative:
        ddof = ddof * training.weight / training.weight_squares

    columns = [table.name(column) for column in result.layout.find_in(table) if column < uncoded(table).n_columns]
    options = Options.of(
        n_components=count,
        columns=columns,
        as_is=True,
        column_weights=False,  # the steps have any
        weights=weights,
        weight_kind=weight_kind,
        ddof=ddof,
        memory=training.memory,
        robust=training.robust,
    )
    try:
        return fit_table(table, replace(options, steps=steps, up_to_count=True)).result
    except InputError:
        return None
