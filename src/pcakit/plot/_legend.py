"""A legend, in a place and with as many columns as suit its axes."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.legend import Legend

from pcakit.plot._canvas import PLAIN, font_size, is_small, makes_room, width_in_inches
from pcakit.plot._wording import short, shortened

#: A symbol in a legend, and its name.
Entry = tuple[Artist, str]
_ENTRIES_A_COLUMN = 21
_POINTS_AN_INCH = 72


def legend(ax: Axes, entries: Sequence[Entry], title: str | None = None, inside: str | None = None) -> Legend:
    """Adds a legend: outside the axes if the figure will make room there, unless a place `inside` them is given."""
    size = font_size(ax, 9 if len(entries) <= 12 else 8)
    is_crowded = len(entries) > (4 if is_small(ax) else _ENTRIES_A_COLUMN)
    names = shortened((name for _, name in entries), 16 if is_crowded else 28)
    n_columns = math.ceil(len(entries) / _ENTRIES_A_COLUMN)
    place: dict[str, Any]
    if inside or not makes_room(ax):
        place = {"loc": inside or "best", "edgecolor": "none"}
    elif is_small(ax):  # above the axes, since beside them it would take a third of the width
        place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "frameon": False, "borderaxespad": 0, "borderpad": 0.2}
        n_columns = _columns_across(ax, names, size)
    else:
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    spacing: dict[str, Any] = {"handletextpad": 0.4, "columnspacing": 0.6, "labelspacing": 0.3}
    if is_small(ax):
        spacing |= {"handlelength": 1.2, "markerscale": 0.8}
    handles = [handle for handle, _ in entries]
    box = ax.legend(handles, ["."] * len(entries), fontsize=size, ncols=n_columns, alignment="left", **spacing, **place)
    # The names are set afterwards, since Matplotlib would leave out one that begins with an underscore.
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)
    if title:
        box.set_title(short(title))
        box.get_title().set(size=font_size(ax, 9), weight="bold", **PLAIN)
    return box


def _columns_across(ax: Axes, names: Sequence[str], size: float) -> int:
    """The fewest columns that keep a legend as low as it can be within the width of the axes."""
    column_width = size * (0.56 * max(map(len, names)) + 2.2)  # in points: the letters, and the symbol
    max_columns = max(1, int(_POINTS_AN_INCH * width_in_inches(ax) / column_width))
    n_lines = math.ceil(len(names) / max_columns)
    return math.ceil(len(names) / n_lines)
