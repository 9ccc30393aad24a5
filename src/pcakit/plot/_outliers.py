"""The figure of each row's T² against its Q."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from pcakit._base import counted, warn
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Rotation, result_of
from pcakit.plot._basis import Basis
from pcakit.plot._canvas import BLUE, INK, RED, axes_or_new, caption, is_small, set_log_ticks
from pcakit.plot._cloud import P_VALUE, Q_LIMIT, T2, T2_LIMIT, Cloud, Q
from pcakit.plot._collect import collect, table_to_draw
from pcakit.plot._density import draw_density
from pcakit.plot._names import Names
from pcakit.plot._points import MAX_POINTS, caption_rows_left_out, point_style
from pcakit.stats._outliers import Screen

_NAMED_OUTLIERS = 8
#: An axis that reaches further than this many times its limit turns logarithmic.
_MAX_LINEAR = 12


@naming_absent_libraries
def outliers(
    model: Model | Rotation, data: Any, alpha: float = 0.05, *, training: bool = False, ax: Axes | None = None
) -> Axes:
    """Each row's T² and Q, as in `pcakit.stats.outliers`, with their limits and the names of the strongest outliers."""
    result = result_of(model)
    screen = Screen.of(result, alpha, training)
    for note in screen.notes:
        warn(note)
    cloud = collect(Basis.of(result), table_to_draw(result, data), components=[0], screen=screen, with_times=True)
    screen.warn_of_training_rows(cloud.tests[:, T2])
    return draw_outliers(axes_or_new(ax), cloud)


def draw_outliers(ax: Axes, cloud: Cloud) -> Axes:
    """Draws each row's Q against its T², with the limits."""
    assert cloud.screen is not None, "the cloud must have been collected with its tests"
    xy = cloud.tests[:, [T2, Q]]
    # A row with gaps or with far covariates has limits of its own, so the lines show the usual ones.
    t2_limit, q_limit = np.nanmedian(cloud.tests[:, [T2_LIMIT, Q_LIMIT]], axis=0)
    is_flagged = cloud.tests[:, P_VALUE] < cloud.screen.alpha
    style = point_style(ax, len(xy))
    if np.count_nonzero(~is_flagged) > MAX_POINTS:
        draw_density(ax, xy[~is_flagged], color=None, square=False)
    else:
        ax.scatter(*xy[~is_flagged].T, color=BLUE, **style)
    flagged_style = style | {"s": 1.5 * style["s"]}
    ax.scatter(*xy[is_flagged].T, color=RED, marker="^", **flagged_style)

    ax.axvline(t2_limit, color=INK, linestyle="--", linewidth=0.8)
    compress_far_values(ax.xaxis, ax.set_xscale, t2_limit, largest=xy[:, 0].max())
    ax.axhline(q_limit, color=INK, linestyle="--", linewidth=0.8)
    compress_far_values(ax.yaxis, ax.set_yscale, q_limit, largest=xy[:, 1].max())
    ax.margins(0.08)
    ax.set(xlim=(0, None), ylim=(0, None), xlabel="T²: how far along the components", ylabel="Q: how far off them")

    oddest, _ = cloud.oddest()
    named = oddest[:_NAMED_OUTLIERS]
    ax.scatter(xy[named, 0], xy[named, 1], s=20 if is_small(ax) else 50, c=RED, marker="^", linewidths=0)
    placer = Names(ax)
    placer.avoid(xy)
    placer.add(cloud.names(named), xy[named])
    caption(
        ax,
        f"Triangles: {cloud.n_flagged:,} of {counted(cloud.n_scored, 'row')} flagged at "
        f"{cloud.screen.alpha * 100:g}%, on {counted(cloud.screen.model.n_components, 'component')}. "
        "Dashes: each test's own limit.",
    )
    caption_rows_left_out(ax, cloud)
    return ax


def compress_far_values(axis: Axis, set_scale: Callable[..., None], limit: float, largest: float) -> None:
    """Makes an axis logarithmic beyond the limit, where one wild row would squeeze the rest into a corner."""
    if largest > _MAX_LINEAR * limit:
        bend = 10 ** np.ceil(np.log10(limit))
        set_scale("symlog", linthresh=bend, linscale=2)
        linear_ticks = [0, bend / 2] if largest < 1e4 * bend else [0]
        set_log_ticks(axis, bend, max(bend, largest), linear_ticks)
