"""Colours that stand for numbers, and the bar that explains them."""

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.dates import AutoDateFormatter, AutoDateLocator

from pcakit.plot._canvas import GREY, PLAIN, caption, font_size
from pcakit.plot._coding import Coding
from pcakit.plot._wording import short


def draw_colorbar(ax: Axes, scale: ScalarMappable, title: str, is_date: bool = False) -> None:
    bar = ax.figure.colorbar(scale, ax=ax, fraction=0.05, aspect=28, pad=0.02, use_gridspec=False)
    bar.set_label(short(title), fontsize=font_size(ax, 10), **PLAIN)
    bar.ax.tick_params(labelsize=font_size(ax, 9))
    if is_date:
        bar.locator = AutoDateLocator()  # type: ignore[no-untyped-call]
        bar.formatter = AutoDateFormatter(bar.locator)  # type: ignore[no-untyped-call]
    bar.outline.set_visible(False)


def draw_scale(ax: Axes, color: Coding) -> ScalarMappable:
    """Draws the colour bar of a label's numbers, and returns their scale of colours."""
    known = color.values[color.is_known]
    scale = ScalarMappable(Normalize(known.min(), known.max()), colormaps["viridis"].with_extremes(bad=GREY))
    draw_colorbar(ax, scale, color.name, color.is_date)
    if len(known) < len(color.values):
        caption(ax, "Grey marks a missing value.")
    return scale
