"""Figures of the variables: the correlation circle, and loadings."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from pcakit._base import Floats, Positions, choice, whole_number
from pcakit._model import Model
from pcakit.plot._canvas import (
    BLUE,
    GREY,
    INK,
    PALETTE,
    PLAIN,
    Components,
    as_plane,
    axes_or_new,
    axis_title,
    caption,
    chosen,
    legend,
    shortened,
)
from pcakit.plot._names import Names
from pcakit.stats._describe import correlations

_LEAST_FOR_LINES = 20


def _leading(ax: Axes, sizes: Floats, top: int) -> Positions:
    if len(sizes) > top:
        caption(ax, f"The leading {top:,} of {len(sizes):,} variables.")
    return np.argsort(-sizes, kind="stable")[:top]


def draw_arrows(ax: Axes, model: Model, tips: Floats, top: int, placed: Names, color: str) -> None:
    shown = _leading(ax, np.hypot(*tips.T), top)
    arrow = {"arrowstyle": "-|>", "color": color, "linewidth": 1, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 9}
    for tip in tips[shown]:
        ax.annotate("", tuple(tip), (0, 0), arrowprops=arrow, zorder=3, in_layout=False)
    ax.update_datalim(tips[shown])
    for share in np.linspace(0.2, 1, 17):
        placed.avoid(share * tips[shown], are_rows=False)
    placed.add([model._layout.variable_name(int(j)) for j in shown], tips[shown], color, outward=True)


def correlation_circle(model: Model, *, components: Components = (1, 2), top: int = 15, ax: Axes | None = None) -> Axes:
    """The correlations of the `top` variables with two components. A tip near the circle is well shown by them."""
    pair, top = chosen(model, components, 2), whole_number("top", top, 1)
    ax = axes_or_new(ax, (6.4, 5.2))
    if not model._steps.centre.is_on:
        caption(ax, "The model is not centred, so these are cosines, not correlations.")
    ax.add_patch(Circle((0, 0), 1, fill=False, color=GREY, linewidth=1))
    draw_arrows(ax, model, np.nan_to_num(correlations(model)[:, pair]), top, Names(ax), BLUE)
    as_plane(ax, model, pair)
    ticks = [-1, -0.5, 0, 0.5, 1]
    ax.set(adjustable="box", xlim=(-1.5, 1.5), ylim=(-1.15, 1.15), xticks=ticks, yticks=ticks)
    return ax


def _places(model: Model) -> Floats | None:
    """The numbers in names such as 400, X400.5 or 400 nm, if they rise or fall steadily."""
    if model._layout.names is None:
        return None
    found = [re.fullmatch(r"(\D*?)(\d+\.?\d*)(\D*)", name) for name in model.feature_names]
    if not all(found) or len({(match[1], match[3]) for match in found if match}) > 1:
        return None
    places = np.array([float(match[2]) for match in found if match])
    return places if abs(np.sign(np.diff(places)).sum()) == len(places) - 1 else None


def is_spectrum(model: Model) -> bool:
    """Whether the variables have an order: PC1 is smooth along it, or their names are evenly spaced numbers."""
    first = model.components[0]
    if len(first) < _LEAST_FOR_LINES:
        return False
    if np.mean(np.diff(first) ** 2) < 0.2 * first.var():
        return True
    places = _places(model) if model._layout.variable_name(0)[:1].isdecimal() else None
    if places is None or (places[0] <= 1 and places[1] == places[0] + 1):  # those only count the columns
        return False
    return bool(np.abs(np.diff(places)).max() <= 3 * np.abs(np.diff(places)).min())


def _draw_lines(ax: Axes, model: Model, values: Floats) -> list[Any]:
    places = _places(model)
    x = np.arange(1, len(values) + 1) if places is None else places
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="Variable", ylabel="Loading", xlim=(x[0], x[-1] + (len(x) == 1)))
    return [
        ax.plot(x, own, color=PALETTE[i % len(PALETTE)], linewidth=1.3, linestyle=("-", "--", ":")[i // 4 % 3])[0]
        for i, own in enumerate(values.T)
    ]


def _draw_bars(ax: Axes, model: Model, values: Floats, top: int) -> list[Any]:
    # Each component gets its own leading variables, however little variance it has.
    shown = _leading(ax, (np.abs(values) / np.maximum(np.abs(values).max(axis=0), 1e-300)).max(axis=1), top)
    shown = shown[np.argsort(-values[shown, 0], kind="stable")]
    height, rows = 0.8 / values.shape[1], np.arange(len(shown))
    ax.set_yticks(rows, shortened(model._layout.variable_name(int(j)) for j in shown), fontsize=9, **PLAIN)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y", color="#EEEEEE")
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set(xlabel="Loading", ylim=(len(shown) - 0.4, -0.6), axisbelow=True)
    ax.locator_params(axis="x", nbins=5)
    return [
        ax.barh(rows - 0.4 + (i + 0.5) * height, own, height, color=PALETTE[i % len(PALETTE)])[0]
        for i, own in enumerate(values[shown].T)
    ]


def loadings(
    model: Model,
    *,
    components: Components | None = None,
    kind: Literal["auto", "bars", "lines"] = "auto",
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """The loadings of one or more components, by default the first two.

    "bars" shows the `top` variables, and "lines" all of them in their order. "auto" takes lines for a spectrum.
    """
    default: Sequence[int] = (1, 2)[: getattr(model, "n_components", 2)]
    shown, top = chosen(model, default if components is None else components), whole_number("top", top, 1)
    as_lines = choice("kind", kind, ("auto", "bars", "lines")) == "lines" or (kind == "auto" and is_spectrum(model))
    values = model._loadings()[:, shown]
    ax = axes_or_new(ax, (6.4, 4 if as_lines else max(2.6, 1.2 + 0.24 * min(top, len(values)))))
    handles = _draw_lines(ax, model, values) if as_lines else _draw_bars(ax, model, values, top)
    if len(shown) > 1:
        legend(ax, [(handle, axis_title(model, own)) for handle, own in zip(handles, shown, strict=True)])
    else:
        (ax.set_ylabel if as_lines else ax.set_xlabel)(f"Loading on {axis_title(model, shown[0])}", usetex=False)
    return ax
