"""Points that would hide one another, drawn as their density on a grid."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba_array

from pcakit._base import Floats, Positions
from pcakit.plot._canvas import BLUE, caption
from pcakit.plot._coding import Coding
from pcakit.plot._colorbar import draw_colorbar, draw_scale

_BINS = 240
#: A row is lone if no other lies in its patch, which is a square of this many cells a side.
_PATCH = 12
_DENSITY = LinearSegmentedColormap.from_list("density", ["#8FBFE0", BLUE, "#04162E"])


class _Grid:
    """Equal cells that cover some points, and the cell of each point."""

    def __init__(self, xy: Floats, square: bool) -> None:
        low = xy.min(axis=0)
        extent = np.ptp(xy, axis=0)
        sides = np.where(extent > 0, extent, 1) / _BINS
        if square:
            sides = np.full(2, sides.max())
        self._cell_xy = ((xy - low) / sides).astype(np.intp)
        self._n_across, self._n_up = self._cell_xy.max(axis=0) + 1
        self.cell_of_point = self._cell_xy[:, 1] * self._n_across + self._cell_xy[:, 0]
        self.x_edges = low[0] + sides[0] * np.arange(self._n_across + 1)
        self.y_edges = low[1] + sides[1] * np.arange(self._n_up + 1)

    def totals(self, weights: Any = None) -> Floats:
        """The sum of the points' weights in each cell, or without weights their count."""
        sums = np.bincount(self.cell_of_point, weights, self._n_across * self._n_up)
        return sums.reshape(self._n_up, self._n_across).astype(float)

    def lone_points(self) -> Positions:
        patch_of_point = (self._cell_xy // _PATCH) @ [1, _BINS]
        return np.flatnonzero(np.bincount(patch_of_point)[patch_of_point] == 1)


def draw_density(ax: Axes, xy: Floats, color: Coding | None, *, square: bool) -> ScalarMappable | None:
    """Draws cells that each take the mean colour of their rows, and are the stronger the more rows they have.

    Returns the scale, if the colours stand for a label's numbers.
    """
    grid = _Grid(xy, square)
    counts = grid.totals()
    at_least_one = np.maximum(counts, 1)
    scale = None
    if color is None:
        count_scale = ScalarMappable(LogNorm(1, max(10, counts.max())), _DENSITY)
        image = count_scale.to_rgba(at_least_one)
        draw_colorbar(ax, count_scale, "rows in a cell")
    elif color.is_scale:
        n_known = grid.totals(color.is_known)
        means = grid.totals(np.where(color.is_known, color.values, 0)) / np.where(n_known > 0, n_known, np.nan)
        scale = draw_scale(ax, color)
        image = scale.to_rgba(means)
    else:
        channels = to_rgba_array(color.colors()).T
        channel_means = [grid.totals(channel[color.values]) / at_least_one for channel in channels]
        image = np.stack(channel_means, axis=2).clip(0, 1)
    opacity = 1 if color is None else 0.45 + 0.55 * np.log(at_least_one) / np.log(max(2, counts.max()))
    image[..., 3] = np.where(counts > 0, np.minimum(opacity, 1), 0)
    ax.pcolormesh(grid.x_edges, grid.y_edges, image, rasterized=True)
    # A row far from all others would be a speck, so it gets a dot.
    lone = grid.lone_points()
    lone_colors = image.reshape(-1, 4)[grid.cell_of_point[lone], :3]
    ax.scatter(xy[lone, 0], xy[lone, 1], s=7, c=lone_colors, linewidths=0)
    ax.use_sticky_edges = False
    ax.autoscale_view()
    caption(ax, f"The density of {len(xy):,} rows.")
    return scale
