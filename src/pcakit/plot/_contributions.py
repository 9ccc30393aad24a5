"""Why one row is an outlier."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pcakit._base import Floats, InputError, counted, warn, whole_number
from pcakit._base.fork import polars_runs
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Projection, Rotation, as_rows, result_of
from pcakit._sources import NO_COLUMNS
from pcakit.plot._canvas import caption
from pcakit.plot._find_row import Row, find_row
from pcakit.plot._legend import legend
from pcakit.plot._variables import axes_for_variables, draw_bars, draw_lines, is_spectrum, pick_leading
from pcakit.plot._wording import short
from pcakit.stats._contributions import parts_of_t2_and_q
from pcakit.stats._find_clock import candidate_labels
from pcakit.stats._outliers import Screen

#: A row's measures begin with its T², its Q and the limit of each.
_N_TESTS = 4


@naming_absent_libraries
def contributions(model: Model | Rotation, data: Any, row: Row, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Each variable's part in one row's T² and Q, as in `pcakit.stats.contributions`, over that statistic's limit.

    `row` is a name, a date, or a number from 0. Bars show the `top` variables, and lines the whole of a spectrum.
    """
    screen = Screen.of(result_of(model), alpha=0.05, training=False)
    top = whole_number("top", top, 1)
    for note in screen.notes:
        warn(note)
    judge = screen.model

    def measure(z: Floats, leverage: Floats | float) -> Floats:
        tests = screen.measure(z, leverage)[:, :_N_TESTS]  # which completes z
        return np.hstack([tests, *parts_of_t2_and_q(judge, z)])

    table, _ = as_rows(data, judge.layout)
    table = judge.layout.adapted(table)
    projection = Projection(judge, table)
    part, name = find_row(projection, candidate_labels(judge, table) if polars_runs() else NO_COLUMNS, row)
    (measures,) = projection.each_row(part, measure, with_leverage=True, with_gaps=True)
    t2, q, t2_limit, q_limit = measures[:_N_TESTS]
    if not np.isfinite(t2):
        raise InputError(f"{name} has no scores, for its missing values. Choose another row.")
    values = measures[_N_TESTS:].reshape(2, -1).T / [t2_limit, q_limit]
    as_lines = is_spectrum(judge)
    ax = axes_for_variables(ax, as_lines, n_bars=min(top, len(values)) + 1)
    caption(
        ax,
        f"{short(name, 40)}: T² = {t2:.3g} (limit {t2_limit:.3g}) and Q = {q:.3g} (limit {q_limit:.3g}), on "
        f"{counted(judge.n_components, 'component')}. A part of Q is negative where the value is lower than expected.",
    )
    title = "Contribution, over the limit"
    if as_lines:
        handles = draw_lines(ax, judge, values)
        ax.set_ylabel(title)
    else:
        variables = pick_leading(ax, np.abs(values).max(axis=1), top)
        handles = draw_bars(ax, judge, values, variables)
        ax.set_xlabel(title)
    legend(ax, list(zip(handles, ("T²", "Q"), strict=True)))
    return ax
