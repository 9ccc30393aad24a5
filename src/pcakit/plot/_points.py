"""A cloud on a pair of axes: as points or, where they would hide one another, as density."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, LogNorm, Normalize, to_rgba_array
from matplotlib.dates import AutoDateFormatter, AutoDateLocator
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse

from pcakit._base import Array, Floats
from pcakit.plot._canvas import BLUE, GREY, INK, PALETTE, PLAIN, caption, font, is_small, legend, short
from pcakit.plot._coding import MOST_GROUPS, Coding

MOST_POINTS = 30_000
MARKERS = "o^sDvPX*"
_BINS = 240
_DENSITY = LinearSegmentedColormap.from_list("density", ["#8FBFE0", BLUE, "#04162E"])
#: χ² with two degrees of freedom, at 95%.
_ELLIPSE = -2 * np.log(0.05)
_OUTLINED = {"alpha": 1, "edgecolors": "black", "linewidths": 0.7, "zorder": 3}


@dataclass
class _Drawn:
    """What a pair of axes shows so far."""

    groups: dict[str, list[str]] = field(default_factory=dict)  # of each label, in the order of their colours
    has_outlined: bool = False


def _swatch(color: str, marker: str = "o") -> Artist:
    return Line2D([], [], color=color, marker=marker, linestyle="", markersize=6, markeredgewidth=0)


def _colorbar(ax: Axes, scale: ScalarMappable, title: str, is_date: bool = False) -> None:
    bar = ax.figure.colorbar(scale, ax=ax, fraction=0.05, aspect=28, pad=0.02, use_gridspec=False)
    bar.set_label(short(title), fontsize=font(ax, 10), **PLAIN)
    bar.ax.tick_params(labelsize=font(ax, 9))
    if is_date:
        bar.locator = AutoDateLocator()  # type: ignore[no-untyped-call]
        bar.formatter = AutoDateFormatter(bar.locator)  # type: ignore[no-untyped-call]
    bar.outline.set_visible(False)


def _number_scale(ax: Axes, color: Coding) -> ScalarMappable:
    seen = color.values[np.isfinite(color.values)]
    scale = ScalarMappable(Normalize(seen.min(), seen.max()), colormaps["viridis"].with_extremes(bad=GREY))
    _colorbar(ax, scale, color.name, color.is_date)
    if len(seen) < len(color.values):
        caption(ax, "Grey marks a missing value.")
    return scale


def size_for(ax: Axes, n_points: int) -> dict[str, Any]:
    """Smaller and fainter as they grow in number."""
    area = float(np.clip(330 / np.sqrt(max(1, n_points)), 2, 34)) * (0.45 if is_small(ax) else 1)
    return {"s": area, "alpha": 0.9 if n_points < 1000 else 0.6, "linewidths": 0, "rasterized": n_points > 5000}


def draw_points(
    ax: Axes,
    xy: Floats,
    color: Coding | None,
    shape: Coding | None,
    ellipses: bool | None,
    square: bool,
    is_faint: bool,
    are_new: Array,
) -> None:
    """New rows are drawn last, and outlined. Groups that these axes already show keep their colours."""
    dense = len(xy) > MOST_POINTS
    drawn: _Drawn = vars(ax).setdefault("_pcakit_drawn", _Drawn())
    is_outlined = are_new if np.count_nonzero(are_new) <= MOST_POINTS else np.zeros(len(xy), bool)
    drawn.has_outlined = drawn.has_outlined or bool(is_outlined.any())
    if dense and shape is not None:
        caption(ax, "Too many rows to show their shapes.")
    shape = None if dense or shape is None else shape.reduced(len(MARKERS))
    entries: list[tuple[Artist, str]] = []
    is_unlabelled = np.zeros(len(xy), bool)
    if color is not None and color.groups is not None:
        is_unlabelled = color.values < 0
        color = color.after(drawn.groups.get(color.name, [])).reduced(len(PALETTE) if dense or shape else MOST_GROUPS)
        colors = color.colors()
        drawn.groups[color.name] = (color.groups or [])[: len(colors) - color.n_grey]
        entries = [
            (_swatch(own, MARKERS[group // len(PALETTE)]), name)
            for group, (own, name) in enumerate(zip(colors, color.groups or (), strict=True))
        ]
        if is_unlabelled.any() and is_outlined[is_unlabelled].all():
            entries.pop()  # the entry for projected rows stands for them
        if ellipses or (ellipses is None and 1 < len(colors) - color.n_grey <= 6):
            is_counted = ~are_new | are_new.all()  # new rows are to be judged against the others' outlines
            _draw_ellipses(ax, xy[is_counted], replace(color, values=color.values[is_counted]))
    title = color.name if color and entries else None
    style = size_for(ax, len(xy)) | ({"alpha": 0.55} if is_faint or is_outlined.any() else {})
    if dense:
        scale = draw_density(ax, xy, color, square)
        colors_of_rows, markers = _looks(color, None, scale, len(xy))
    else:
        scale = _number_scale(ax, color) if color is not None and color.groups is None else None
        colors_of_rows, markers = _looks(color, shape, scale, len(xy))
        _scatter(ax, xy[~is_outlined], colors_of_rows[~is_outlined], markers[~is_outlined], style)
    if is_outlined.any():
        style = size_for(ax, int(is_outlined.sum())) | _OUTLINED
        colors_of_rows[is_unlabelled] = to_rgba_array("white")
        if shape is None:
            markers = np.where(is_unlabelled, 0, markers)
        _scatter(ax, xy[is_outlined], colors_of_rows[is_outlined], markers[is_outlined], style)
    n_colors = len(entries)
    if shape is not None:
        entries += [(Line2D([], [], linestyle=""), shape.name)] * bool(entries)
        entries += [
            (_swatch(INK, marker), name) for marker, name in zip(MARKERS + ".", shape.groups or (), strict=False)
        ]
    if drawn.has_outlined:
        outlined = Line2D([], [], marker="o", linestyle="", markersize=6, color="black", markerfacecolor="white")
        entries.append((outlined, "projected"))
    if entries:
        has_bar = color is not None and color.groups is None
        legend(ax, entries, shape.name if shape and title is None else title, "best" if has_bar else None)
        if shape is not None and title is not None and (box := ax.get_legend()):
            box.get_texts()[n_colors].set_weight("bold")  # type: ignore[attr-defined]


def _looks(
    color: Coding | None, shape: Coding | None, scale: ScalarMappable | None, n_rows: int
) -> tuple[Array, Array]:
    """Each row's colour, and the number of its marker."""
    colors, markers = to_rgba_array([BLUE])[np.zeros(n_rows, int)], np.zeros(n_rows, int)
    if color is not None and scale is not None:
        colors = scale.to_rgba(color.values)
    elif color is not None:
        colors, markers = to_rgba_array(color.colors())[color.values], color.values // len(PALETTE)
    return colors, markers if shape is None else shape.values


def _scatter(ax: Axes, xy: Floats, colors: Array, markers: Array, style: dict[str, Any]) -> None:
    # In the data's order, the last group would cover the others.
    order = np.arange(len(xy)) if len(xy) < 1000 else np.random.default_rng(0).permutation(len(xy))
    for marker in np.unique(markers):
        own = order[markers[order] == marker]
        ax.scatter(*xy[own].T, c=colors[own], marker=(MARKERS + ".")[marker], **style)  # type: ignore[misc]


def draw_density(ax: Axes, xy: Floats, color: Coding | None, square: bool) -> ScalarMappable | None:
    """Each cell takes the mean colour of its rows, and is the stronger the more there are. A lone row still shows.

    Returns the scale, if the colours stand for numbers.
    """
    low, extent = xy.min(axis=0), np.ptp(xy, axis=0)
    step = np.where(extent > 0, extent, 1) / _BINS
    step = np.full(2, step.max()) if square else step
    cells = ((xy - low) / step).astype(np.intp)
    n_across, n_up = cells.max(axis=0) + 1
    cell = cells[:, 1] * n_across + cells[:, 0]

    def totals(weights: Any = None) -> Floats:
        return np.bincount(cell, weights, n_across * n_up).reshape(n_up, n_across).astype(float)

    counts, of_numbers = totals(), None
    if color is None:
        scale = ScalarMappable(LogNorm(1, max(10, counts.max())), _DENSITY)
        image = scale.to_rgba(np.maximum(counts, 1))
        _colorbar(ax, scale, "rows in a cell")
    elif color.groups is None:
        seen = np.isfinite(color.values)
        means = totals(np.where(seen, color.values, 0)) / np.where((n_seen := totals(seen)) > 0, n_seen, np.nan)
        of_numbers = _number_scale(ax, color)
        image = of_numbers.to_rgba(means)
    else:
        channels = to_rgba_array(color.colors()).T
        image = np.stack([totals(own[color.values]) / np.maximum(counts, 1) for own in channels], axis=2).clip(0, 1)
    strength = 1 if color is None else 0.45 + 0.55 * np.log(np.maximum(counts, 1)) / np.log(max(2, counts.max()))
    image[..., 3] = np.minimum(strength, 1) * (counts > 0)
    edges = low[0] + step[0] * np.arange(n_across + 1), low[1] + step[1] * np.arange(n_up + 1)
    ax.pcolormesh(*edges, image, rasterized=True)
    # A row far from all others would be a speck, so it gets a dot.
    patch = cells // 12 @ [1, _BINS]
    lone = np.flatnonzero(np.bincount(patch)[patch] == 1)
    ax.scatter(xy[lone, 0], xy[lone, 1], 7, image.reshape(-1, 4)[cell[lone], :3], linewidths=0)
    ax.use_sticky_edges = False
    ax.autoscale_view()
    caption(ax, f"The density of {len(xy):,} rows.")
    return of_numbers


def _draw_ellipses(ax: Axes, xy: Floats, color: Coding) -> None:
    colors, n_drawn = color.colors(), 0
    for group in range(len(colors) - color.n_grey):
        if len(own := xy[color.values == group]) >= 4:
            variances, axes = np.linalg.eigh(np.cov(own.T))
            width, height = 2 * np.sqrt(_ELLIPSE * np.maximum(variances, 0))
            angle = float(np.degrees(np.arctan2(axes[1, 0], axes[0, 0])))
            style: dict[str, Any] = {"edgecolor": colors[group], "facecolor": (colors[group], 0.07), "linewidth": 1}
            ax.add_patch(Ellipse(own.mean(axis=0), width, height, angle=angle, **style))
            n_drawn += 1
    if n_drawn:
        caption(ax, "An ellipse would hold 95% of a normal group.")
