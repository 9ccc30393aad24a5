"""Panels that share an axis of time, and the lines on them."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pcakit._base import Floats, counted
from pcakit.plot._canvas import PLAIN, axes_or_new, caption, is_small, shrink_text, width_in_inches
from pcakit.plot._trace import Trace, extremes
from pcakit.plot._wording import short
from pcakit.stats._clocks import Dates, ModelDates

#: A line breaks at a step of so many usual ones, unless that is less than this share of the axis.
_GAP_STEPS = 4.5
_MIN_GAP_SHARE = 0.004
#: A model's calendar is ticked in years if it spans so many.
_MIN_YEARS = 3
#: Matplotlib knows only the years 1 to 9999, which are these days after 1970.
_KNOWN_DAYS = np.array([-719_162, 2_932_896])
#: The space between two panels that have no place in a grid, as a share of a panel's height.
_BETWEEN = 0.08
#: For ticks of years, months, days, hours, minutes and seconds: a tick, one that begins the next unit, and the corner.
_DATE_FORMATS = {
    "formats": ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"],
    "zero_formats": ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"],
    "offset_formats": ["", "", "%Y", "%Y-%m-%d", "%Y-%m-%d", "%Y-%m-%d %H:%M"],
}


def stacked_panels(ax: Axes | None, count: int, inches_each: float) -> list[Axes]:
    """Divides the place of `ax`, or a new figure, among panels with one x axis. `ax` becomes the top one."""
    is_new = ax is None
    top = axes_or_new(ax, (7.2, 1.1 + inches_each * count), power=0.4)
    if count == 1:
        return [top]
    spec = top.get_subplotspec()
    if spec is not None:
        grid = spec.subgridspec(count, 1)
        top.set_subplotspec(grid[0])
        others = [top.figure.add_subplot(grid[row], sharex=top) for row in range(1, count)]
    else:
        left, bottom, width, height = top.get_position().bounds
        step = height / count
        boxes = [(left, bottom + step * row, width, step * (1 - _BETWEEN)) for row in reversed(range(count))]
        top.set_position(boxes[0])
        others = [top.figure.add_axes(box, sharex=top) for box in boxes[1:]]
    for panel in others:
        panel.spines[["top", "right"]].set_visible(False)
        if is_new and is_small(panel):
            shrink_text(panel.xaxis)
            shrink_text(panel.yaxis)
    panels = [top, *others]
    for panel in panels[:-1]:
        panel.tick_params(labelbottom=False)
        panel.xaxis.get_offset_text().set_visible(False)
    top.figure.align_ylabels(panels)
    return panels


def on_axis(trace: Trace, times: Any) -> Any:
    """Times in the units of the axis. Matplotlib counts days from an epoch that the user may have set."""
    if isinstance(trace.clock, Dates):
        return times + dates.date2num(np.datetime64("1970-01-01"))  # type: ignore[no-untyped-call]
    return times


def draw_line(ax: Axes, trace: Trace, column: int, **style: Any) -> None:
    """Draws a column against time. The line breaks at blank rows and at gaps, and a row that stands alone is a dot."""
    kept = extremes(trace.times, trace.values[:, column])
    x = on_axis(trace, trace.times[kept])
    after_gaps = _rows_after_gaps(x)
    x = np.insert(x, after_gaps, x[after_gaps])
    y = np.insert(trace.values[kept, column], after_gaps, np.nan)
    is_blank = np.isnan(np.pad(y, 1, constant_values=np.nan))
    is_alone = ~is_blank[1:-1] & is_blank[:-2] & is_blank[2:]
    usual: dict[str, Any] = {"linewidth": 1.2 if len(x) < 300 else 0.7}
    if is_alone.any():
        usual |= {"marker": ".", "markersize": 3, "markevery": is_alone}
    ax.plot(x, y, **(usual | style))


def _rows_after_gaps(x: Floats) -> Any:
    steps = np.diff(x)
    if not steps.any():
        return np.zeros(0, int)
    usual = np.quantile(steps[steps > 0], 0.75)
    return 1 + np.flatnonzero(steps > max(_GAP_STEPS * usual, _MIN_GAP_SHARE * (x[-1] - x[0])))


def label_time(ax: Axes, trace: Trace) -> None:
    """Ticks and names the time axis of the bottom panel."""
    clock = trace.clock
    title = short(clock.title, 40)
    max_ticks = int(np.clip(1.5 * width_in_inches(ax), 4, 12))
    if isinstance(clock, Dates):
        _tick_dates(ax, clock, trace.times[-1] - trace.times[0], max_ticks)
        if clock.zone:
            zone = f"UTC{clock.zone}" if clock.zone[0] in "+-" else str(clock.time_zone)
            title = f"{title or 'Time'} ({zone})"
    elif isinstance(clock, ModelDates):
        _tick_model_dates(ax, trace, max_ticks)
        title = f"{title or 'Time'} ({clock.example.calendar} calendar)"
    else:
        ax.xaxis.set_major_locator(MaxNLocator(max_ticks - 1, integer=bool((trace.times % 1 == 0).all())))
        ax.ticklabel_format(axis="x", useOffset=False, scilimits=(-4, 7))
    ax.set_xlabel(title or "Date", **PLAIN)
    if trace.times[-1] > trace.times[0]:
        first, last = on_axis(trace, trace.times[[0, -1]])
        margin = 0.01 * (last - first)  # so that a peak in the first row does not hide behind the axis
        earliest, latest = on_axis(trace, _KNOWN_DAYS) if isinstance(clock, Dates) else (-np.inf, np.inf)
        ax.set_xlim(max(first - margin, earliest), min(last + margin, latest))


def _tick_dates(ax: Axes, clock: Dates, n_days: float, max_ticks: int) -> None:
    any_dates: Any = dates  # which has no type hints
    zone = clock.time_zone
    ax.xaxis_date(zone)
    min_ticks = 2 if max_ticks < 6 else 3
    # Round days of the month would put the 31st next to the 1st.
    ticks_days = min_ticks <= n_days < 31 * min_ticks
    locator = any_dates.AutoDateLocator(zone, min_ticks, max(max_ticks, 3 * min_ticks), not ticks_days)
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter(any_dates.ConciseDateFormatter(locator, zone, **_DATE_FORMATS))


def _tick_model_dates(ax: Axes, trace: Trace, max_ticks: int) -> None:
    if trace.times[-1] - trace.times[0] >= _MIN_YEARS:
        ax.xaxis.set_major_locator(MaxNLocator(max_ticks - 1, integer=True, steps=[1, 2, 5, 10]))
        ax.ticklabel_format(axis="x", useOffset=False, style="plain")
        return
    even = np.linspace(trace.times[0], trace.times[-1], max_ticks // 2, endpoint=False)
    rows = np.unique(np.searchsorted(trace.times, even))
    ax.set_xticks(trace.times[rows], [trace.name(int(row)).replace(" ", "\n") for row in rows])


def caption_rows_not_drawn(ax: Axes, trace: Trace) -> None:
    if trace.is_thinned:
        caption(ax, f"Of {trace.n_rows:,} rows, the lines show the highest and lowest in each short stretch.")
    if trace.n_blank:
        caption(ax, f"Blank: {counted(trace.n_blank, 'row')} without scores.")
    if trace.n_undated:
        caption(ax, f"Without {counted(trace.n_undated, 'row')} whose time is missing.")
