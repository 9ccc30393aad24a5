"""What every figure shares: its axes, colours, wording and caption."""

import os
import re
import textwrap
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.text import Text

from pcakit._base import InputError, counted, printable
from pcakit._model import Model
from pcakit.stats._common import check_model

#: Okabe and Ito's colours for colour-blind readers, with two of Paul Tol's in place of black and yellow.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#332288", "#999933")
BLUE, RED, GREY, INK = PALETTE[0], PALETTE[5], "#B4B4B4", "#333333"
#: For a user's text, in which $ and \ are only characters.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
Components = int | str | Iterable[int | str]
_CAPTION = "pcakit-caption"


def axes_or_new(ax: Axes | None, size: tuple[float, float] = (6.4, 4.8)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    if not isinstance(ax, Axes):
        raise InputError(
            f"ax must be one Matplotlib Axes, not {type(ax).__name__}. Of several, pick one: axes.flat[0]."
        )
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def chosen(model: Model, components: Components, count: int | None = None) -> list[int]:
    """0-based positions, from numbers such as 1 or names such as "PC1"."""
    check_model(model)
    given = list(components) if isinstance(components, Iterable) and not isinstance(components, str) else [components]
    numbers = [int(c[2:]) if isinstance(c, str) and re.fullmatch(r"PC\d+", c) else c for c in given]
    positions = [int(c) - 1 for c in numbers if isinstance(c, Integral) and int(c) >= 1]
    if not given or len(set(positions)) != (count or len(given)) or len(positions) != len(given):
        raise InputError(
            f"components must be {count or 'one or more'} different components, numbered from 1 as in (1, 2), "
            f"not {components!r}."
        )
    if max(positions) >= model.n_components:
        raise InputError(
            f"The model has {counted(model.n_components, 'component')}, so it cannot show PC{max(positions) + 1}. "
            "Fit more, or choose others with components=."
        )
    return positions


def percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 or share == 0 else f"{100 * share:.2g}%"


def axis_title(model: Model, component: int) -> str:
    return f"PC{component + 1} ({percent(model.explained_variance_ratio[component])})"


def as_plane(ax: Axes, model: Model, pair: Sequence[int]) -> None:
    """Two components at one scale, so that distances and angles are true."""
    ax.set_xlabel(axis_title(model, pair[0]), usetex=False)
    ax.set_ylabel(axis_title(model, pair[1]), usetex=False)
    for line in (ax.axhline, ax.axvline):
        line(0, color="#DDDDDD", linewidth=0.8, zorder=0)
    shared = len(ax.get_shared_x_axes().get_siblings(ax)) > 1 and len(ax.get_shared_y_axes().get_siblings(ax)) > 1
    ax.set_aspect("equal", adjustable="box" if shared else "datalim")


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
        style: dict[str, Any] = {"textcoords": "offset points", "fontsize": 8, "color": "#555555", **PLAIN}
        if makes_room(ax):
            note = ax.annotate("", (0.5, 0), (0, -4), xycoords=("axes fraction", ax.xaxis.label), **style)
            note.set(ha="center", va="top", gid=_CAPTION)
        else:
            note = ax.annotate("", (1, 1), (0, 1), xycoords="axes fraction", ha="right", gid=_CAPTION, **style)
    note.set_text(
        textwrap.fill(f"{note.get_text()} {sentence}".strip(), max(30, int(15 * ax.bbox.width / ax.figure.dpi)))
    )
    return note


def legend(
    ax: Axes, entries: Sequence[tuple[Artist, str]], title: str | None = None, inside: str | None = None
) -> None:
    """Beside the axes if the figure will make room there, unless a place `inside` them is given."""
    place: dict[str, Any] = {"loc": inside or "best", "edgecolor": "none"}
    if not inside and makes_room(ax):
        place = {"loc": "upper left", "bbox_to_anchor": (1, 1), "frameon": False}
    columns = 1 + (len(entries) - 1) // 21
    box = ax.legend(
        [handle for handle, _ in entries],
        ["."] * len(entries),
        fontsize=9 if len(entries) <= 12 else 8,
        ncols=columns,
        alignment="left",
        handletextpad=0.4,
        columnspacing=0.6,
        labelspacing=0.3,
        **place,
    )
    # Set afterwards, since Matplotlib would leave out a name that begins with an underscore.
    names = shortened((name for _, name in entries), 28 if columns == 1 else 16)
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **PLAIN)
    if title:
        box.set_title(short(title))
        box.get_title().set(size=9, weight="bold", **PLAIN)
