"""What every figure shares: its axes, colours, sizes of text and caption."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, NullLocator, StrMethodFormatter

from pcakit._base import InputError
from pcakit.plot._basis import Basis
from pcakit.plot._saving import new_figure

#: Okabe and Ito's colours for colour-blind readers, with two of Paul Tol's in place of black and yellow.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#999933")
#: Colours for more groups. Each was the farthest, in Oklab, from all those before it.
MORE_COLORS = (
    *("#660000", "#44EE66", "#990088", "#9966FF", "#55EEDD", "#DD1166", "#004400", "#FFAAFF", "#DDDD11", "#4444DD"),
    *("#AA1100", "#EE66EE", "#665500", "#664466", "#550055", "#007700", "#004455", "#11BB11", "#FF9988", "#4488FF"),
    *("#7711BB", "#AA99EE", "#8855AA", "#99CC77", "#AA5566", "#EECC88", "#880044", "#CC33AA", "#CCCCFF", "#FF55AA"),
    *("#226655", "#BB8866"),
)
BLUE = PALETTE[0]
LIGHT_BLUE = PALETTE[4]
RED = PALETTE[5]
GREY = "#B4B4B4"
INK = "#333333"
#: The properties of a text that shows a user's words, in which $ and \ are only characters.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
#: The id by which a caption is found among the texts of its axes.
_CAPTION = "pcakit-caption"
#: The share of a figure's width that Matplotlib's default margins leave to the axes.
_WITHIN_MARGINS = 0.775
_SMALL_INCHES = 3.3

#: On small axes a text loses so many points, down to the smallest size.
_POINTS_LESS = 1.7
_SMALLEST_POINTS = 6
_ENOUGH_TICKS = 4
_TOO_MANY_TICKS = 7
#: The letters that an inch would hold at a size of one point.
_LETTERS_AN_INCH = 120


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.4, 4.8), power: float = 0.65) -> Axes:
    """The user's axes, or else those of a new figure of this size in inches.

    If the command asks for another width, the height is multiplied by (new width / old width) ** `power`.
    That is below 1, since text shrinks less than a figure does, and keeps its number of lines.
    """
    if ax is None:
        ax = new_figure(size, power).add_subplot()
        if is_small(ax):
            shrink_text(ax.xaxis)
            shrink_text(ax.yaxis)
    if not isinstance(ax, Axes):
        raise InputError(
            f"ax must be one Matplotlib Axes, not {type(ax).__name__}. Of several, pick one: axes.flat[0]."
        )
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def shrink_text(axis: Axis) -> None:
    axis.set_tick_params(labelsize=7, length=2.5, pad=2)
    axis.label.set_fontsize(8)
    axis.get_offset_text().set_fontsize(7)
    axis.labelpad = 2


def width_in_inches(ax: Axes) -> float:
    """The width of the axes' place in the figure, before any legend or colour bar took from it."""
    spec = ax.get_subplotspec()
    if spec:
        share = _WITHIN_MARGINS * len(spec.colspan) / spec.get_geometry()[1]
        outer = spec.get_topmost_subplotspec()
        if outer is not spec:  # a grid within a cell of another
            share *= len(outer.colspan) / outer.get_geometry()[1]
    else:
        share = ax.get_position(original=True).width
    return float(share * ax.figure.bbox.width / ax.figure.dpi)


def is_small(ax: Axes) -> bool:
    """Whether the axes are as small as in one column of a journal."""
    return width_in_inches(ax) < _SMALL_INCHES


def font_size(ax: Axes, points: float) -> float:
    """The size for a text that usually has so many points. On small axes it is less."""
    return max(_SMALLEST_POINTS, points - _POINTS_LESS) if is_small(ax) else points


def as_plane(ax: Axes, basis: Basis, pair: Sequence[int]) -> None:
    """Sets the axes up for two components at one scale, so that distances and angles are true."""
    ax.set_xlabel(basis.title(pair[0]), usetex=False)
    ax.set_ylabel(basis.title(pair[1]), usetex=False)
    for draw_line in (ax.axhline, ax.axvline):
        draw_line(0, color="#DDDDDD", linewidth=0.8, zorder=0)
    shares_x = len(ax.get_shared_x_axes().get_siblings(ax)) > 1
    shares_y = len(ax.get_shared_y_axes().get_siblings(ax)) > 1
    ax.set_aspect("equal", adjustable="box" if shares_x and shares_y else "datalim")
    if basis.is_oblique:
        caption(ax, f"The two components correlate by {basis.correlation_of(pair):z.2f}.")


def set_log_ticks(axis: Axis, low: float, high: float, linear: Sequence[float] = ()) -> None:
    """Ticks a logarithmic axis with plain numbers from `low` to `high`: powers of ten, and more if those are few.

    `linear` has further ticks, for the linear stretch of a symlog axis.
    """
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    for multiples in ([1], [1, 3], [1, 2, 5]):
        candidates = np.outer(powers, multiples).ravel().tolist()
        ticks = [tick for tick in candidates if low <= tick <= high]
        if len(ticks) + len(linear) >= _ENOUGH_TICKS:
            break
    stride = 1 + len(ticks) // _TOO_MANY_TICKS
    axis.set_major_locator(FixedLocator([*linear, *ticks[::stride]]))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(NullLocator())


def makes_room(ax: Axes) -> bool:
    """Whether the figure has a layout engine, which makes room for what lies outside the axes."""
    figure = ax.get_figure(root=True)
    return figure is not None and figure.get_layout_engine() is not None


def caption(ax: Axes, sentence: str) -> None:
    """Adds a sentence to the small print of the axes."""
    small_print = next((text for text in ax.texts if text.get_gid() == _CAPTION), None)
    if small_print is None:
        small_print = _empty_caption(ax)
    inches = min(width_in_inches(ax), ax.bbox.width / ax.figure.dpi)
    letters_per_line = max(30, int(_LETTERS_AN_INCH / font_size(ax, 8) * inches))
    small_print.set_text(textwrap.fill(f"{small_print.get_text()} {sentence}".strip(), letters_per_line))


def _empty_caption(ax: Axes) -> Text:
    """Starts a caption: under the axes if the figure will make room there, and else above them."""
    style: dict[str, Any] = {"textcoords": "offset points", "fontsize": font_size(ax, 8), "color": "#555555", **PLAIN}
    if not makes_room(ax):
        return ax.annotate("", xy=(1, 1), xytext=(0, 1), xycoords="axes fraction", ha="right", gid=_CAPTION, **style)
    text = ax.annotate("", xy=(0.5, 0), xytext=(0, -4), xycoords=("axes fraction", ax.xaxis.label), **style)
    text.set(ha="center", va="top", gid=_CAPTION)
    return text
