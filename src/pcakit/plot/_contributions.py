"""Why one row is an outlier."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pcakit._base import Floats, InputError, counted, warn, whole_number
from pcakit._formats.writers.tables import named_rows
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Projection, Rotation, as_rows, result_of
from pcakit._sources import Part, nearest
from pcakit._sources.label_text import as_text
from pcakit._sources.subset import SubsetSource
from pcakit.plot._canvas import caption
from pcakit.plot._legend import legend
from pcakit.plot._variables import axes_for_variables, draw_bars, draw_lines, is_spectrum, pick_leading
from pcakit.plot._wording import short
from pcakit.stats._contributions import parts_of_t2_and_q
from pcakit.stats._outliers import Screen

#: A row's measures begin with its T², its Q and the limit of each.
_N_TESTS = 4


def _row_number(row: int | str) -> int:
    """The position that a user's `row` may stand for, or −1 for text that is no number."""
    if not isinstance(row, str):
        return whole_number("row", row, 0)
    return int(row) if row.isdecimal() else -1


def _single_row(part: Part, position: int) -> Part:
    source = SubsetSource(part.source, np.array([position]))
    return Part(source=source, first_row=part.first_row + position, row_names=None, labels=[])


def _find_row(projection: Projection, row: int | str) -> tuple[Part, str]:
    """A part with that row alone, and what to call the row. Text is a name if any row has it, and else a number."""
    number = _row_number(row)
    by_name: list[Part] = []
    by_number: tuple[Part, str] | None = None
    first_names: list[str] = []  # from which to suggest one
    n_rows = 0
    for part in projection.parts():
        row_names = named_rows(part.row_names)
        names = [] if row_names is None else as_text(row_names).to_list()
        if not first_names:
            first_names = list(map(str, names))
        n_rows = part.first_row + part.source.n_rows
        by_name += [_single_row(part, position) for position, name in enumerate(names) if name == row]
        if part.first_row <= number < n_rows:
            position = number - part.first_row
            by_number = _single_row(part, position), str(names[position]) if names else f"Row {number}"
    if len(by_name) > 1:
        raise InputError(
            f"{len(by_name):,} rows are called {row!r}. Give one's number from 0, such as {by_name[0].first_row}."
        )
    if by_name:
        return by_name[0], str(row)
    if by_number is not None:
        return by_number
    if isinstance(row, str) and first_names:
        raise InputError(f"There is no row {row!r}. {nearest(row, first_names)}")
    raise InputError(f"There is no row {row!r}. They are counted from 0 to {n_rows - 1:,}.")


@naming_absent_libraries
def contributions(model: Model | Rotation, data: Any, row: int | str, *, top: int = 15, ax: Axes | None = None) -> Axes:
    """Each variable's part in one row's T² and Q, as in `pcakit.stats.contributions`, over that statistic's limit.

    `row` is a name, or a number from 0. Bars show the `top` variables, and lines the whole of a spectrum.
    """
    screen = Screen.of(result_of(model), alpha=0.05, training=False)
    top = whole_number("top", top, 1)
    for note in screen.notes:
        warn(note)
    judge = screen.model

    def measure(z: Floats, leverage: Floats | float) -> Floats:
        tests = screen.measure(z, leverage)[:, :_N_TESTS]  # which completes z
        return np.hstack([tests, *parts_of_t2_and_q(judge, z)])

    table, _ = as_rows(data)
    projection = Projection(judge, table)
    part, name = _find_row(projection, row)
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
