"""Why one row is an outlier."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pcakit._base import Floats, InputError, counted, warn, whole_number
from pcakit._formats.writers.tables import named_rows
from pcakit._model import Model, Projection, Rotation, as_rows, result_of
from pcakit._sources import Part, nearest
from pcakit._sources.label_text import as_text
from pcakit._sources.subset import SubsetSource
from pcakit.plot._canvas import caption, legend, short
from pcakit.plot._variables import axes_for_variables, draw_bars, draw_lines, is_spectrum, leading
from pcakit.stats._contributions import parts_of
from pcakit.stats._outliers import Screen


def _found(projection: Projection, row: int | str) -> tuple[Part, str]:
    """That row alone, and what to call it. Text is a name if any row has it, and else a number."""
    number = whole_number("row", row, 0) if not isinstance(row, str) else int(row) if row.isdecimal() else -1
    by_name, by_number, seen, n_rows = list[tuple[Part, str]](), list[tuple[Part, str]](), list[str](), 0
    for part in projection.parts():
        names = [] if (own := named_rows(part.row_names)) is None else as_text(own).to_list()
        seen, n_rows = seen or list(map(str, names)), part.first_row + part.source.n_rows
        wanted = [(by_name, at) for at, name in enumerate(names) if name == row]
        for found, at in wanted + [(by_number, number - part.first_row)] * (part.first_row <= number < n_rows):
            one = Part(SubsetSource(part.source, np.array([at])), part.first_row + at, None, [])
            found.append((one, str(names[at]) if names else f"Row {number}"))
    if len(by_name) > 1:
        raise InputError(
            f"{len(by_name):,} rows are called {row!r}. Give one's number from 0, such as {by_name[0][0].first_row}."
        )
    if not by_name + by_number:
        hint = nearest(row, seen) if isinstance(row, str) and seen else f"They are counted from 0 to {n_rows - 1:,}."
        raise InputError(f"There is no row {row!r}. {hint}")
    return (by_name + by_number)[0]


def contributions(model: Model | Rotation, data: Any, row: int | str, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Each variable's part in one row's T² and Q, as in `pcakit.stats.contributions`, over that statistic's limit.

    `row` is a name, or a number from 0. Bars show the `top` variables, and lines the whole of a spectrum.
    """
    screen, top = Screen.of(result_of(model), 0.05, False), whole_number("top", top, 1)
    for note in screen.notes:
        warn(note)

    def measure(z: Floats, leverage: Floats | float) -> Floats:
        tests = screen.measure(z, leverage)[:, :4]  # which completes z
        return np.hstack([tests, *parts_of(screen.model, z)])

    projection, judge = Projection(screen.model, as_rows(data)[0]), screen.model
    part, name = _found(projection, row)
    (measured,) = projection.each_row(part, measure, with_leverage=True, with_gaps=True)
    if not np.isfinite(measured[0]):
        raise InputError(f"{name} has no scores, for its missing values. Choose another row.")
    (t2, q, *limits), as_lines = measured[:4], is_spectrum(judge)
    values = measured[4:].reshape(2, -1).T / limits
    ax = axes_for_variables(ax, as_lines, min(top, len(values)) + 1)
    caption(
        ax,
        f"{short(name, 40)}: T² = {t2:.3g} (limit {limits[0]:.3g}) and Q = {q:.3g} (limit {limits[1]:.3g}), on "
        f"{counted(judge.n_components, 'component')}. A part of Q is negative where the value is lower than expected.",
    )
    shown = None if as_lines else leading(ax, np.abs(values).max(axis=1), top)
    handles = draw_lines(ax, judge, values) if shown is None else draw_bars(ax, judge, values, shown)
    (ax.set_ylabel if as_lines else ax.set_xlabel)("Contribution, over the limit")
    legend(ax, list(zip(handles, ("T²", "Q"), strict=True)))
    return ax
