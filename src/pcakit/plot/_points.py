"""A cloud's points on a pair of axes, with their colours, markers, ellipses and legend."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse

from pcakit._base import Array, Floats, counted
from pcakit.plot._canvas import BLUE, INK, PALETTE, caption, is_small
from pcakit.plot._cloud import Cloud
from pcakit.plot._coding import MAX_GROUPS, Coding
from pcakit.plot._colorbar import draw_scale
from pcakit.plot._density import draw_density
from pcakit.plot._legend import Entry, legend

#: More points than this are drawn as their density.
MAX_POINTS = 30_000
MARKERS = "o^sDvPX*"
#: After eight shapes, a dot is left for the rows that have none.
_MARKERS_AND_DOT = MARKERS + "."
#: χ² with two degrees of freedom, at 95%.
_CHI2_95 = -2 * np.log(0.05)
#: Up to this many groups get ellipses without being asked for.
_FEW_GROUPS = 6
_MIN_ROWS_FOR_ELLIPSE = 4
_OUTLINED = {"alpha": 1, "edgecolors": "black", "linewidths": 0.7, "zorder": 3}


@dataclass
class _Drawn:
    """What a pair of axes shows so far. It is kept on the axes."""

    #: The groups of each label, in the order of their colours.
    groups: dict[str, list[str]] = field(default_factory=dict)
    has_outlined: bool = False

    def recorded(self, color: Coding, max_groups: int) -> Coding:
        """Records a label's groups, and returns its coding with those that are already drawn in their old colours."""
        color = color.after(self.groups.get(color.name, [])).reduced(max_groups)
        assert color.groups is not None
        self.groups[color.name] = color.groups[: color.n_colored]
        return color


def point_style(ax: Axes, n_points: int) -> dict[str, Any]:
    """The arguments of `scatter` for so many points, which are smaller and fainter as they grow in number."""
    area = float(np.clip(330 / np.sqrt(max(1, n_points)), 2, 34))
    if is_small(ax):
        area *= 0.45
    return {"s": area, "alpha": 0.9 if n_points < 1000 else 0.6, "linewidths": 0, "rasterized": n_points > 5000}


def caption_rows_left_out(ax: Axes, cloud: Cloud) -> None:
    if cloud.is_sample:
        caption(ax, f"A sample of {cloud.n_scored:,} rows.")
    if cloud.n_unscored:
        caption(ax, f"Without {counted(cloud.n_unscored, 'row')} dropped for missing values.")


def draw_points(
    ax: Axes,
    xy: Floats,
    color: Coding | None,
    shape: Coding | None,
    *,
    ellipses: bool | None,
    square: bool,
    is_faint: bool,
    are_new: Array,
) -> None:
    """Draws points, or their density if they are too many. New rows come last, and are outlined.

    Groups that these axes already show keep their colours. `square` says that both axes have one scale.
    """
    is_dense = len(xy) > MAX_POINTS
    drawn: _Drawn = vars(ax).setdefault("_pcakit_drawn", _Drawn())
    is_outlined = are_new if np.count_nonzero(are_new) <= MAX_POINTS else np.zeros(len(xy), bool)
    if is_outlined.any():
        drawn.has_outlined = True
    if shape is not None and is_dense:
        caption(ax, "Too many rows to show their shapes.")
        shape = None
    elif shape is not None:
        shape = shape.reduced(len(MARKERS))

    color_entries = []
    is_unlabelled = np.zeros(len(xy), bool)
    if color is not None and not color.is_scale:
        is_unlabelled = ~color.is_known
        # More colours than the palette has need markers to tell them apart.
        color = drawn.recorded(color, len(PALETTE) if is_dense or shape else MAX_GROUPS)
        color_entries = _color_entries(color)
        if is_unlabelled.any() and is_outlined[is_unlabelled].all():
            color_entries.pop()  # the entry for projected rows stands for them
        if ellipses is None:
            ellipses = 1 < color.n_colored <= _FEW_GROUPS
        if ellipses:
            is_counted = ~are_new | are_new.all()  # new rows are to be judged against the others' outlines
            _draw_ellipses(ax, xy[is_counted], replace(color, values=color.values[is_counted]))

    style = point_style(ax, len(xy))
    if is_faint or is_outlined.any():
        style["alpha"] = 0.55
    if is_dense:
        scale = draw_density(ax, xy, color, square=square)
    else:
        scale = draw_scale(ax, color) if color is not None and color.is_scale else None
    colors, markers = _colors_and_markers(color, shape, scale, len(xy))
    if not is_dense:
        _scatter(ax, xy[~is_outlined], colors[~is_outlined], markers[~is_outlined], style)
    if is_outlined.any():
        colors[is_unlabelled] = to_rgba_array("white")
        if shape is None:
            markers = np.where(is_unlabelled, 0, markers)
        style = point_style(ax, int(is_outlined.sum())) | _OUTLINED
        _scatter(ax, xy[is_outlined], colors[is_outlined], markers[is_outlined], style)
    _draw_legend(ax, color_entries, color, shape, drawn.has_outlined)


def _swatch(color: str, marker: str) -> Artist:
    return Line2D([], [], color=color, marker=marker, linestyle="", markersize=6, markeredgewidth=0)


def _color_entries(color: Coding) -> list[Entry]:
    assert color.groups is not None
    swatches = [_swatch(hue, MARKERS[group // len(PALETTE)]) for group, hue in enumerate(color.colors())]
    return list(zip(swatches, color.groups, strict=True))


def _draw_legend(
    ax: Axes, color_entries: list[Entry], color: Coding | None, shape: Coding | None, has_outlined: bool
) -> None:
    """Draws one legend of the colours, the shapes and the outline. After colours, the shapes get a heading."""
    entries = list(color_entries)
    title = color.name if color and color_entries else None
    if shape is not None:
        if color_entries:
            entries.append((Line2D([], [], linestyle=""), shape.name))
        else:
            title = shape.name
        for marker, name in zip(_MARKERS_AND_DOT, shape.groups or (), strict=False):
            entries.append((_swatch(INK, marker), name))
    if has_outlined:
        outlined = Line2D([], [], marker="o", linestyle="", markersize=6, color="black", markerfacecolor="white")
        entries.append((outlined, "projected"))
    if not entries:
        return
    has_colorbar = color is not None and color.is_scale
    box = legend(ax, entries, title, inside="best" if has_colorbar else None)
    if shape is not None and color_entries:
        heading = box.get_texts()[len(color_entries)]
        heading.set_fontweight("bold")


def _colors_and_markers(
    color: Coding | None, shape: Coding | None, scale: ScalarMappable | None, n_rows: int
) -> tuple[Array, Array]:
    """Each row's colour, and the number of its marker."""
    markers = np.zeros(n_rows, int)
    if color is None:
        colors = to_rgba_array([BLUE]).repeat(n_rows, axis=0)
    elif scale is not None:
        colors = scale.to_rgba(color.values)
    else:
        colors = to_rgba_array(color.colors())[color.values]
        markers = color.values // len(PALETTE)
    if shape is not None:
        markers = shape.values
    return colors, markers


def _scatter(ax: Axes, xy: Floats, colors: Array, markers: Array, style: dict[str, Any]) -> None:
    # Many points are shuffled, since in the data's order the last group would cover the others.
    order = np.arange(len(xy)) if len(xy) < 1000 else np.random.default_rng(0).permutation(len(xy))
    for marker in np.unique(markers):
        points = order[markers[order] == marker]
        ax.scatter(xy[points, 0], xy[points, 1], c=colors[points], marker=_MARKERS_AND_DOT[marker], **style)


def _draw_ellipses(ax: Axes, xy: Floats, color: Coding) -> None:
    has_any = False
    for group, hue in enumerate(color.colors()[: color.n_colored]):
        members = xy[color.values == group]
        if len(members) >= _MIN_ROWS_FOR_ELLIPSE:
            ax.add_patch(_ellipse(members, hue))
            has_any = True
    if has_any:
        caption(ax, "An ellipse would hold 95% of a normal group.")


def _ellipse(xy: Floats, color: str) -> Ellipse:
    """The ellipse that holds 95% of a normal distribution with the mean and covariance of these points."""
    variances, directions = np.linalg.eigh(np.cov(xy.T))
    width, height = 2 * np.sqrt(_CHI2_95 * np.maximum(variances, 0))
    angle = float(np.degrees(np.arctan2(directions[1, 0], directions[0, 0])))
    return Ellipse(xy.mean(axis=0), width, height, angle=angle, edgecolor=color, facecolor=(color, 0.07), linewidth=1)
