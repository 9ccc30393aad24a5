"""Figures of the variables: the correlation circle, and loadings."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse
from matplotlib.ticker import Locator

from pcakit._base import Floats, Positions, choice, whole_number
from pcakit._model import Model, Result, Rotation
from pcakit.plot._basis import Basis, Components
from pcakit.plot._canvas import (
    BLUE,
    GREY,
    INK,
    PALETTE,
    PLAIN,
    as_plane,
    axes_or_new,
    caption,
    font,
    is_small,
    legend,
    short,
    shortened,
)
from pcakit.plot._names import Names
from pcakit.stats._describe import categories

_LEAST_FOR_LINES, _MOST_NAMED = 20, 40
_NUMBER = r"(\d+\.?\d*)"


def leading(ax: Axes, sizes: Floats, top: int, what: str = "variables") -> Positions:
    if len(sizes) > top:
        caption(ax, f"The leading {top:,} of {len(sizes):,} {what}.")
    return np.argsort(-sizes, kind="stable")[:top]


def draw_arrows(ax: Axes, model: Result, tips: Floats, top: int, placed: Names, color: str) -> None:
    shown = leading(ax, np.hypot(*tips.T), top)
    width, head = (0.7, 6) if is_small(ax) else (1, 9)
    style = {
        "arrowstyle": "-|>",
        "color": color,
        "linewidth": width,
        "shrinkA": 0,
        "shrinkB": 0,
        "mutation_scale": head,
    }
    arrows = [ax.annotate("", tuple(tip), (0, 0), arrowprops=style, zorder=3, in_layout=False) for tip in tips[shown]]
    ax.update_datalim(tips[shown])
    for share in np.linspace(0.2, 1, 17):
        placed.avoid(share * tips[shown], are_rows=False)
    names = [model.layout.variable_name(int(j)) for j in shown]
    placed.add(names, tips[shown], color, [own.arrow_patch for own in arrows])


def draw_categories(ax: Axes, basis: Basis, pair: Sequence[int], top: int, placed: Names) -> None:
    """Each at the mean score of its rows. The leading ones add the most to the two components."""
    centres, names = categories(basis.public).to_numpy()[:, pair], basis.model.feature_names
    sizes = np.nan_to_num(np.hypot(*basis.loadings[-len(centres) :, pair].T))
    shown = leading(ax, sizes, top, "categories")
    shown = shown[np.isfinite(centres[shown, 0])]
    ax.scatter(
        centres[shown, 0], centres[shown, 1], 14 if is_small(ax) else 30, INK, marker="s", linewidths=0, zorder=3
    )
    placed.avoid(centres[shown], are_rows=False)
    placed.add([names[at - len(centres)] for at in shown], centres[shown], "black", are_variables=True)
    caption(ax, "A square is the mean of a category's rows.")


def correlation_circle(
    model: Model | Rotation, *, components: Components = (1, 2), top: int = 15, ax: Axes | None = None
) -> Axes:
    """The correlations of the `top` variables with two components. A tip near the circle is well shown by them."""
    pair, top = (basis := Basis.of_model(model)).chosen(components, 2), whole_number("top", top, 1)
    ax = axes_or_new(ax, (6.4, 5.2), 1)
    if not basis.model.steps.is_centred:
        caption(ax, "The model is not centred, so these are cosines, not correlations.")
    # No variable lies outside it. For components that correlate by r, it is an ellipse with the axes √(1 ± r).
    r = float(basis.rotation.correlations.to_numpy()[pair[0], pair[1]]) if basis.rotation else 0
    ax.add_patch(Ellipse((0, 0), 2 * np.sqrt(1 + r), 2 * np.sqrt(1 - r), angle=45, fill=False, color=GREY, linewidth=1))
    draw_arrows(ax, basis.model, np.nan_to_num(basis.correlations[:, pair]), top, Names(ax), BLUE)
    as_plane(ax, basis, pair)
    ticks, side = [-1, -0.5, 0, 0.5, 1], 1.65 if is_small(ax) else 1.5
    ax.set(adjustable="box", xlim=(-side, side), ylim=(-1.15, 1.15), xticks=ticks, yticks=ticks)
    return ax


def _places(model: Result) -> Floats | None:
    """The numbers in names such as 400, X400.5 or 400 nm, if they rise or fall steadily."""
    if model.layout.names is None:
        return None
    found = [re.fullmatch(rf"(\D*?){_NUMBER}(\D*)", name) for name in model.feature_names]
    if not all(found) or len({(match[1], match[3]) for match in found if match}) > 1:
        return None
    places = np.array([float(match[2]) for match in found if match])
    return places if abs(np.sign(np.diff(places)).sum()) == len(places) - 1 else None


def is_spectrum(model: Result) -> bool:
    """Whether the variables have an order: PC1 is smooth along it, or their names are evenly spaced numbers."""
    first = model.components[0]
    if len(first) < _LEAST_FOR_LINES or model.steps.codes_categories:
        return False
    if np.mean(np.diff(first) ** 2) < 0.2 * first.var():
        return True
    places = _places(model) if model.layout.variable_name(0)[:1].isdecimal() else None
    if places is None or (places[0] <= 1 and places[1] == places[0] + 1):  # those only count the columns
        return False
    return bool(np.abs(np.diff(places)).max() <= 3 * np.abs(np.diff(places)).min())


class _NamesThatFit(Locator):
    """Of the variables' places, as many as have room for their names when the figure is drawn."""

    def __init__(self, places: Floats, names: Sequence[str]) -> None:
        self._places, self._widths = places, np.array([0.62 * len(own) + 0.9 for own in names])

    def __call__(self) -> Any:
        axis: Any = self.axis
        size = axis.majorTicks[0].label1.get_fontsize() * axis.axes.figure.dpi / 72
        pixels = axis.axes.transData.transform(np.column_stack([self._places, 0 * self._places]))[:, 0]
        kept = [0]
        for at in range(1, len(pixels)):
            if abs(pixels[at] - pixels[kept[-1]]) >= size * (self._widths[at] + self._widths[kept[-1]]) / 2:
                kept.append(at)
        return self._places[kept]


def draw_lines(ax: Axes, model: Result, values: Floats) -> list[Any]:
    places = _places(model)
    x = np.arange(1.0, len(values) + 1) if places is None else places
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="Variable", xlim=(x[0], x[-1] + (len(x) == 1)))
    if places is not None and len(x) > _MOST_NAMED:  # a spectrum, which reads best with round numbers
        before, _, after = re.split(_NUMBER, model.feature_names[0], maxsplit=1)
        ax.set_xlabel(short(words if len(words := f"{before} {after}".strip(" _")) > 1 else "Variable"), **PLAIN)
    elif model.layout.names is not None:
        names = dict(zip(x.tolist(), shortened(model.feature_names, 16), strict=True))
        ax.xaxis.set_major_locator(_NamesThatFit(x, list(names.values())))
        ax.xaxis.set_major_formatter(lambda place, _: names.get(place, "").replace("$", r"\$"))
        ax.set_xlabel("")
    return [
        ax.plot(x, own, color=PALETTE[i % len(PALETTE)], linewidth=1.3, linestyle=("-", "--", ":")[i // 4 % 3])[0]
        for i, own in enumerate(values.T)
    ]


def draw_bars(ax: Axes, model: Result, values: Floats, shown: Positions) -> list[Any]:
    height, rows = 0.8 / values.shape[1], np.arange(len(shown))
    names = shortened((model.layout.variable_name(int(j)) for j in shown), 20 if is_small(ax) else 28)
    ax.set_yticks(rows, names, fontsize=font(ax, 9) - 0.5 * is_small(ax), **PLAIN)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y", color="#EEEEEE")
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set(ylim=(len(shown) - 0.4, -0.6), axisbelow=True)
    ax.locator_params(axis="x", nbins=4 if is_small(ax) else 5)
    return [
        ax.barh(rows - 0.4 + (i + 0.5) * height, own, height, color=PALETTE[i % len(PALETTE)])[0]
        for i, own in enumerate(values[shown].T)
    ]


def axes_for_variables(ax: Axes | None, as_lines: bool, n_bars: int) -> Axes:
    return axes_or_new(ax, (6.4, 4 if as_lines else max(2.6, 1.2 + 0.24 * n_bars)), 0.65 if as_lines else 0.25)


def loadings(
    model: Model | Rotation,
    *,
    components: Components | None = None,
    kind: Literal["auto", "bars", "lines"] = "auto",
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """The loadings of one or more components, by default the first two.

    "bars" shows the `top` variables, and "lines" all of them in their order. "auto" takes lines for a spectrum.
    """
    basis, top = Basis.of_model(model), whole_number("top", top, 1)
    shown, result = basis.chosen((1, 2)[: len(basis.names)] if components is None else components), basis.model
    as_lines = choice("kind", kind, ("auto", "bars", "lines")) == "lines" or (kind == "auto" and is_spectrum(result))
    values = basis.loadings[:, shown]
    ax = axes_for_variables(ax, as_lines, min(top, len(values)))
    if as_lines:
        handles = draw_lines(ax, result, values)
    else:
        # Each component gets its own leading variables, however little variance it has.
        sizes = np.abs(values) / np.maximum(np.abs(values).max(axis=0), 1e-300)
        rows = leading(ax, sizes.max(axis=1), top)
        owners = sizes[rows].argmax(axis=1) * (basis.rotation is not None)  # after a rotation each has its own
        handles = draw_bars(ax, result, values, rows[np.lexsort((-values[rows, owners], owners))])
    title = "Loading" if len(shown) > 1 else f"Loading on {basis.title(shown[0])}"
    (ax.set_ylabel if as_lines else ax.set_xlabel)(title, usetex=False)
    if len(shown) > 1:
        legend(ax, [(handle, basis.title(own)) for handle, own in zip(handles, shown, strict=True)])
    return ax
