"""Several maps in the place of one pair of axes."""

import math
from typing import Any, NamedTuple

from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar

from pcakit.plot._canvas import axes_or_new, font_size

#: The colours of a value about 0: blue below, white at 0, and red above.
_DIVERGING = "RdBu_r"
#: The colour of a cell that has no value, such as land.
NO_VALUE = "#C8C8C8"
_WIDTH_IN_INCHES = 9.0
#: A tile's title and ticks take this height, and its ticks and colour bar this share of its width.
_TEXT_INCHES, _TEXT_SHARE = 0.75, 0.25
_MAX_INCHES = 14.0


class Tiling(NamedTuple):
    """So many tiles, each `aspect` times as high as it is wide, and so many of them across."""

    n_tiles: int
    n_across: int
    aspect: float

    @property
    def n_down(self) -> int:
        return math.ceil(self.n_tiles / self.n_across)

    def height(self, width: float) -> float:
        """The inches that the tiles need at this width."""
        tile_height = (1 - _TEXT_SHARE) * width / self.n_across * min(self.aspect, 1.6)
        return min(_MAX_INCHES, 0.4 + self.n_down * (tile_height + _TEXT_INCHES))

    def axes(self, ax: Axes | None) -> list[Axes]:
        """Axes for each tile, in the place of `ax` or on a new figure. The first is `ax` itself."""
        width = _WIDTH_IN_INCHES if self.n_across > 1 else 0.75 * _WIDTH_IN_INCHES
        ax = axes_or_new(ax, (width, self.height(width)), power=0.9)
        spec = ax.get_subplotspec()
        if self.n_tiles == 1:
            return [ax]
        if spec is None:
            return self._within(ax)
        grid = spec.subgridspec(self.n_down, self.n_across)
        ax.set_subplotspec(grid[0])
        return [ax, *(ax.figure.add_subplot(grid[number]) for number in range(1, self.n_tiles))]

    def _within(self, ax: Axes) -> list[Axes]:
        """Axes within some that were placed by hand."""
        ax.set_axis_off()
        width, height = 1 / self.n_across, 1 / self.n_down
        places = (divmod(number, self.n_across) for number in range(self.n_tiles))
        return [
            ax.inset_axes((across * width, 1 - (down + 1) * height, 0.8 * width, 0.8 * height))
            for down, across in places
        ]


def colors_about_zero(limit: float) -> dict[str, Any]:
    """Matplotlib's keywords for values from −limit to limit."""
    return {"cmap": colormaps[_DIVERGING].with_extremes(bad=NO_VALUE), "vmin": -limit, "vmax": limit}


def add_color_bar(ax: Axes, drawn: Any) -> Colorbar:
    bar = ax.figure.colorbar(drawn, cax=ax.inset_axes((1.02, 0, 0.035, 1)))
    bar.outline.set_visible(False)
    bar.ax.tick_params(labelsize=font_size(ax, 8))
    return bar
