"""What every figure shares: its axes, colours, wording and caption."""

import os
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Text
from matplotlib.ticker import FixedLocator, NullLocator, StrMethodFormatter

from pcakit._base import InputError, printable
from pcakit.plot._basis import Basis
from pcakit.plot._saving import new_figure

#: Okabe and Ito's colours for colour-blind readers, with two of Paul Tol's in place of black and yellow.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#999933")
#: For more groups. Each was the farthest, in Oklab, from all those before it.
MORE_COLORS = (
    *("#660000", "#44EE66", "#990088", "#9966FF", "#55EEDD", "#DD1166", "#004400", "#FFAAFF", "#DDDD11", "#4444DD"),
    *("#AA1100", "#EE66EE", "#665500", "#664466", "#550055", "#007700", "#004455", "#11BB11", "#FF9988", "#4488FF"),
    *("#7711BB", "#AA99EE", "#8855AA", "#99CC77", "#AA5566", "#EECC88", "#880044", "#CC33AA", "#CCCCFF", "#FF55AA"),
    *("#226655", "#BB8866"),
)
BLUE, RED, GREY, INK = PALETTE[0], PALETTE[5], "#B4B4B4", "#333333"
#: For a user's text, in which $ and \ are only characters.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_CAPTION = "pcakit-caption"


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.4, 4.8), power: float = 0.65) -> Axes:
    """At another width, the height follows by this `power`. Text shrinks less than a figure, and its lines stay."""
    if ax is None:
        ax = new_figure(size, power).add_subplot()
        for axis in (ax.xaxis, ax.yaxis) if is_small(ax) else ():
            axis.set_tick_params(labelsize=7, length=2.5, pad=2)
            axis.label.set_fontsize(8)
            axis.get_offset_text().set_fontsize(7)
            axis.labelpad = 2
    if not isinstance(ax, Axes):
        raise InputError(
            f"ax must be one Matplotlib Axes, not {type(ax).__name__}. Of several, pick one: axes.flat[0]."
        )
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _inches(ax: Axes) -> float:
    """The width of its place in the figure, before any legend or colour bar took from it."""
    spec, figure = ax.get_subplotspec(), ax.figure
    share = 0.775 * len(spec.colspan) / spec.get_geometry()[1] if spec else ax.get_position(original=True).width
    return float(share * figure.bbox.width / figure.dpi)


def is_small(ax: Axes) -> bool:
    """As for one column of a journal."""
    return _inches(ax) < 3.3


def font(ax: Axes, points: float) -> float:
    return max(6, points - 1.7) if is_small(ax) else points


def as_plane(ax: Axes, basis: Basis, pair: Sequence[int]) -> None:
    """Two components at one scale, so that distances and angles are true."""
    ax.set_xlabel(basis.title(pair[0]), usetex=False)
    ax.set_ylabel(basis.title(pair[1]), usetex=False)
    for line in (ax.axhline, ax.axvline):
        line(0, color="#DDDDDD", linewidth=0.8, zorder=0)
    shared = len(ax.get_shared_x_axes().get_siblings(ax)) > 1 and len(ax.get_shared_y_axes().get_siblings(ax)) > 1
    ax.set_aspect("equal", adjustable="box" if shared else "datalim")
    if basis.is_oblique and basis.rotation:
        caption(ax, f"The two components correlate by {basis.rotation.correlations.to_numpy()[pair[0], pair[1]]:z.2f}.")


def tick_logs(axis: Axis, low: float, high: float, linear: Sequence[float] = ()) -> None:
    """Plain numbers between these two, and at least three of them."""
    powers = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    for steps in ([1], [1, 3], [1, 2, 5]):
        ticks = [own for own in np.outer(powers, steps).ravel().tolist() if low <= own <= high]
        if len(ticks) + len(linear) >= 4:
            break
    axis.set_major_locator(FixedLocator([*linear, *ticks[:: 1 + len(ticks) // 7]]))
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axis.set_minor_locator(NullLocator())


def short(name: object, most: int = 28) -> str:
    """Long names often differ only at the end, so the middle goes."""
    text = printable(str(name))
    return text if len(text) <= most else f"{text[: most - 10]}…{text[-9:]}"


def shortened(names: Iterable[object], most: int = 28) -> list[str]:
    """As `short`, but names that would come out the same show where they differ."""
    texts = [printable(str(name)) for name in names]
    cut = [short(text, most) for text in texts]
    for same in {own for own in cut if "…" in own and cut.count(own) > 1}:
        group = [at for at, own in enumerate(cut) if own == same]
        shared = os.path.commonprefix([texts[at] for at in group])  # noqa: RUF071
        start = max(shared.rfind(" ") + 1, len(shared) - 5)
        for at in group:
            cut[at] = f"{texts[at][: most // 3]}…{short(texts[at][start:], most)}"
    return cut if len(set(cut)) == len(set(texts)) else shortened(texts, 2 * most)


def makes_room(ax: Axes) -> bool:
    figure = ax.get_figure(root=True)
    return figure is not None and figure.get_layout_engine() is not None


def caption(ax: Axes, sentence: str) -> Text:
    """Add to the small print, which goes under the axes if the figure will make room there, and else above."""
    note = next((text for text in ax.texts if text.get_gid() == _CAPTION), None)
    if note is None:
        style: dict[str, Any] = {"textcoords": "offset points", "fontsize": font(ax, 8), "color": "#555555", **PLAIN}
        if makes_room(ax):
            note = ax.annotate("", (0.5, 0), (0, -4), xycoords=("axes fraction", ax.xaxis.label), **style)
            note.set(ha="center", va="top", gid=_CAPTION)
        else:
            note = ax.annotate("", (1, 1), (0, 1), xycoords="axes fraction", ha="right", gid=_CAPTION, **style)
    letters = max(30, int(120 / font(ax, 8) * min(_inches(ax), ax.bbox.width / ax.figure.dpi)))
    note.set_text(textwrap.fill(f"{note.get_text()} {sentence}".strip(), letters))
    return note


def legend(
    ax: Axes, entries: Sequence[tuple[Artist, str]], title: str | None = None, inside: str | None = None
) -> None:
    """Outside the axes if the figure will make room there, unless a place `inside` them is given."""
    place: dict[str, Any] = {"loc": inside or "best", "edgecolor": "none"}
    columns, size = 1 + (len(entries) - 1) // 21, font(ax, 9 if len(entries) <= 12 else 8)
    names = shortened((name for _, name in entries), 28 if len(entries) <= (4 if is_small(ax) else 21) else 16)
    if not inside and makes_room(ax) and is_small(ax):  # beside, it would take a third of the width
        place = {"loc": "lower right", "bbox_to_anchor": (1, 1), "frameon": False, "borderaxespad": 0, "borderpad": 0.2}
        fitting = max(1, int(72 * _inches(ax) / (size * (0.56 * max(map(len, names)) + 2.2))))
        columns = -(-len(entries) // -(-len(entries) // fitting))
    elif not inside and makes_room(ax):
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    spacing: dict[str, Any] = {"handletextpad": 0.4, "columnspacing": 0.6, "labelspacing": 0.3}
    spacing |= {"handlelength": 1.2, "markerscale": 0.8} if is_small(ax) else {}
    handles = [handle for handle, _ in entries]
    box = ax.legend(handles, ["."] * len(entries), fontsize=size, ncols=columns, alignment="left", **spacing, **place)
    # Set afterwards, since Matplotlib would leave out a name that begins with an underscore.
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)
    if title:
        box.set_title(short(title))
        box.get_title().set(size=font(ax, 9), weight="bold", **PLAIN)
