"""The figure of T² and Q against time."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from pcakit._base import counted, warn, whole_number
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Rotation, as_rows, result_of
from pcakit.plot._canvas import BLUE, INK, PLAIN, RED, caption, font_size
from pcakit.plot._chart import Chart, chart_of
from pcakit.plot._cloud import Q_LIMIT, T2, T2_LIMIT, Q
from pcakit.plot._collect import table_to_draw
from pcakit.plot._outliers import compress_far_values
from pcakit.plot._time_axes import caption_rows_not_drawn, draw_line, label_time, on_axis, stacked_panels
from pcakit.plot._wording import short
from pcakit.stats._alarms import STATISTICS
from pcakit.stats._outliers import Screen


@naming_absent_libraries
def control_chart(
    model: Model | Rotation,
    data: Any,
    alpha: float = 0.05,
    *,
    training: bool = False,
    reference: Any = None,
    run: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Each row's T² and Q against time, with the limits of `pcakit.stats.outliers` and the first alarm.

    An alarm is a run of rows over one limit, and is dated by the first of them; or one row that is far too rare to be
    chance. By default the run is so long that clean rows with the same autocorrelation would seldom give one in the
    whole chart. `run` sets its length instead.

    Time is as in `series`. The two panels share the place of `ax`, and the top one is returned.
    """
    result = result_of(model)
    if run is not None:
        run = whole_number("run", run, 1)
    reference_table = None if reference is None else as_rows(reference, result.layout)[0]
    screen = Screen.of(result, alpha, training, reference_table)
    for note in screen.notes:
        warn(note)
    chart = chart_of(screen, table_to_draw(result, data), run)
    screen.warn_of_training_rows(chart.trace.values[:, T2])
    return draw_control_chart(ax, chart)


def draw_control_chart(ax: Axes | None, chart: Chart) -> Axes:
    trace = chart.trace
    panels = stacked_panels(ax, len(STATISTICS), inches_each=1.8)
    for panel, title, column, limit in zip(panels, STATISTICS, (T2, Q), (T2_LIMIT, Q_LIMIT), strict=True):
        draw_line(panel, trace, column, color=BLUE)
        _draw_limit(panel, chart, limit)
        usual_limit = float(np.nanmedian(trace.values[:, limit]))
        compress_far_values(panel.yaxis, panel.set_yscale, usual_limit, largest=np.nanmax(trace.values[:, column]))
        panel.set(ylim=(0, None), ylabel=title)
        if chart.alarm is not None:
            panel.axvline(on_axis(trace, chart.alarm.time), color=RED, linewidth=1.2, zorder=1)
    top, bottom = panels
    color = INK if chart.alarm is None else RED
    top.set_title(short(chart.alarm_in_words, 70), loc="right", color=color, fontsize=font_size(top, 10), **PLAIN)
    label_time(bottom, trace)
    components = counted(chart.screen.model.n_components, "component")
    caption(bottom, f"Dashes: the limits at {chart.screen.alpha * 100:g}%, on {components}. {chart.rule_in_words}")
    caption_rows_not_drawn(bottom, trace)
    return top


def _draw_limit(ax: Axes, chart: Chart, column: int) -> None:
    """Draws a limit, which is a level line unless some rows have gaps or covariates."""
    limits = chart.trace.values[:, column]
    style: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 0.9}
    if np.nanmin(limits) == np.nanmax(limits):
        ax.axhline(np.nanmin(limits), **style)
    else:
        draw_line(ax, chart.trace, column, **style)
