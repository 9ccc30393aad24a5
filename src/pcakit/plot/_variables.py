"""Loadings, or other values of each variable: as bars, or as lines along a spectrum."""

import re
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import Locator

from pcakit._base import Floats, Positions, choice, whole_number
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Result, Rotation
from pcakit.plot._basis import Basis, Components
from pcakit.plot._canvas import GREY, INK, PALETTE, PLAIN, axes_or_new, caption, font_size, is_small
from pcakit.plot._curve import curve_of
from pcakit.plot._legend import legend
from pcakit.plot._ordered_names import is_numbered_list
from pcakit.plot._wording import short, shortened

#: Fewer variables than this are never taken for a spectrum.
_MIN_SPECTRUM = 20
#: A spectrum of more variables than this is ticked with round numbers, and not with their names.
_MAX_NAMED = 40
_NUMBER = r"(\d+\.?\d*)"
_LINE_STYLES = ("-", "--", ":")


@naming_absent_libraries
def loadings(
    model: Model | Rotation,
    *,
    components: Components | None = None,
    kind: Literal["auto", "bars", "lines"] = "auto",
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """The loadings of one or more components, by default the first two.

    "bars" shows the `top` variables, and "lines" all of them in their order. "auto" takes lines for a spectrum,
    and for variables whose names have an order, such as tenors or depths.
    """
    basis = Basis.of_model(model)
    top = whole_number("top", top, 1)
    shown = basis.chosen_or_first(components, 2)
    choice("kind", kind, ("auto", "bars", "lines"))
    as_lines = has_order(basis.result) if kind == "auto" else kind == "lines"
    values = basis.loadings[:, shown]
    title = "Loading" if len(shown) > 1 else f"Loading on {basis.title(shown[0])}"
    ax = axes_for_variables(ax, as_lines, n_bars=min(top, len(values)))
    if as_lines:
        handles = draw_lines(ax, basis.result, values)
        ax.set_ylabel(title, usetex=False)
    else:
        variables = _order_of_bars(ax, basis, values, top)
        handles = draw_bars(ax, basis.result, values, variables)
        ax.set_xlabel(title, usetex=False)
    if len(shown) > 1:
        legend(ax, [(handle, basis.title(component)) for handle, component in zip(handles, shown, strict=True)])
    return ax


def _order_of_bars(ax: Axes, basis: Basis, values: Floats, top: int) -> Positions:
    """The `top` variables: along their curve, or else by falling loading on the first component.

    After a rotation, each goes with its own component.
    """
    sizes = relative_sizes(values)
    variables = pick_leading(ax, sizes.max(axis=1), top)
    curve = curve_of(basis.result)
    if curve is not None:
        return curve[np.isin(curve, variables)]
    owners = sizes[variables].argmax(axis=1) if basis.rotation else np.zeros(len(variables), int)
    return variables[np.lexsort((-values[variables, owners], owners))]


def relative_sizes(loadings: Floats) -> Floats:
    """The size of each loading over the largest of its component.

    Ranked by these, each component gets its own leading variables, however little variance it has.
    """
    sizes = np.abs(loadings)
    return np.asarray(sizes / np.maximum(sizes.max(axis=0), 1e-300))


def pick_leading(ax: Axes, sizes: Floats, top: int, noun: str = "variables") -> Positions:
    """The positions of the `top` largest sizes. If that leaves some out, the caption says so."""
    if len(sizes) > top:
        caption(ax, f"The leading {top:,} of {len(sizes):,} {noun}.")
    return np.argsort(-sizes, kind="stable")[:top]


def _numbers_in_names(result: Result) -> Floats | None:
    """The numbers in the variables' names, such as 400, X400.5 or 400 nm, if they rise or fall steadily."""
    if not result.layout.has_names:
        return None
    attempts = [re.fullmatch(rf"(\D*?){_NUMBER}(\D*)", name) for name in result.feature_names]
    matches = [match for match in attempts if match]
    affixes = {(match[1], match[3]) for match in matches}
    if len(matches) < len(attempts) or len(affixes) > 1:
        return None
    numbers = np.array([float(match[2]) for match in matches])
    is_monotonic = abs(np.sign(np.diff(numbers)).sum()) == len(numbers) - 1
    return numbers if is_monotonic else None


def has_order(result: Result) -> bool:
    """Whether loadings are best drawn as lines."""
    return is_spectrum(result) or curve_of(result) is not None


def is_spectrum(result: Result) -> bool:
    """Whether the variables have an order: PC1 is smooth along it, or their names are evenly spaced numbers."""
    first = result.components[0]
    if len(first) < _MIN_SPECTRUM or result.steps.codes_categories:
        return False
    if is_numbered_list(result.layout.variable_name(0)):
        return False
    is_smooth = np.mean(np.diff(first) ** 2) < 0.2 * first.var()
    if is_smooth:
        return True
    if not result.layout.variable_name(0)[:1].isdecimal():
        return False
    numbers = _numbers_in_names(result)
    if numbers is None:
        return False
    only_count_columns = numbers[0] <= 1 and numbers[1] == numbers[0] + 1
    return not only_count_columns and _are_evenly_spaced(numbers)


def _are_evenly_spaced(numbers: Floats) -> bool:
    spacings = np.abs(np.diff(numbers))
    return bool(spacings.max() <= 3 * spacings.min())


class _NamesThatFit(Locator):
    """Ticks as many of the variables as have room for their names when the figure is drawn."""

    def __init__(self, x: Floats, names: Sequence[str]) -> None:
        self._x = x
        self._widths = np.array([0.62 * len(name) + 0.9 for name in names])  # in ems

    def __call__(self) -> Any:
        axis: Any = self.axis
        pixels_per_em = axis.majorTicks[0].label1.get_fontsize() * axis.axes.figure.dpi / 72
        pixels = axis.axes.transData.transform(np.column_stack([self._x, np.zeros_like(self._x)]))[:, 0]
        kept = [0]
        for variable in range(1, len(pixels)):
            needed = pixels_per_em * (self._widths[variable] + self._widths[kept[-1]]) / 2
            if abs(pixels[variable] - pixels[kept[-1]]) >= needed:
                kept.append(variable)
        return self._x[kept]


def draw_lines(ax: Axes, result: Result, values: Floats) -> list[Artist]:
    """Draws each column of `values` as a line along the variables, and returns the lines."""
    numbers = _numbers_in_names(result)
    curve = curve_of(result)
    variables = np.arange(len(values)) if curve is None else curve
    is_short_curve = curve is not None and len(values) <= _MAX_NAMED
    if is_short_curve and numbers is not None and not _are_evenly_spaced(numbers):
        numbers = None  # or the short end of a yield curve would be squeezed out of sight
    x = np.arange(1.0, len(values) + 1) if numbers is None else numbers
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.set(xlabel="Variable", xlim=(x[0], x[-1] if len(x) > 1 else x[0] + 1))
    if numbers is not None and len(x) > _MAX_NAMED:  # a spectrum, which reads best with round numbers
        before, _, after = re.split(_NUMBER, result.feature_names[0], maxsplit=1)
        unit = f"{before} {after}".strip(" _=")
        ax.set_xlabel(short(unit) if len(unit) > 1 else "Variable", **PLAIN)
    elif result.layout.has_names:
        names = dict(zip(x.tolist(), shortened((result.feature_names[j] for j in variables), 16), strict=True))
        ax.xaxis.set_major_locator(_NamesThatFit(x, list(names.values())))
        ax.xaxis.set_major_formatter(lambda tick, _: names.get(tick, "").replace("$", r"\$"))
        ax.set_xlabel("")
    lines: list[Artist] = []
    dots: dict[str, Any] = {"marker": "o", "markersize": 3, "clip_on": False} if is_short_curve else {}
    for i, column in enumerate(values[variables].T):
        line_style = _LINE_STYLES[i // 4 % len(_LINE_STYLES)]
        lines += ax.plot(x, column, color=PALETTE[i % len(PALETTE)], linewidth=1.3, linestyle=line_style, **dots)
    return lines


def draw_bars(ax: Axes, result: Result, values: Floats, variables: Positions) -> list[Artist]:
    """Draws a bar for each of these variables in each column of `values`, and returns one bar of each column."""
    height = 0.8 / values.shape[1]
    y = np.arange(len(variables))
    names = shortened((result.layout.variable_name(int(j)) for j in variables), 20 if is_small(ax) else 28)
    size = font_size(ax, 9)
    if is_small(ax):
        size -= 0.5
    ax.set_yticks(y, names, fontsize=size, **PLAIN)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y", color="#EEEEEE")
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set(ylim=(len(variables) - 0.4, -0.6), axisbelow=True)
    ax.locator_params(axis="x", nbins=4 if is_small(ax) else 5)
    handles: list[Artist] = []
    for i, column in enumerate(values[variables].T):
        bars = ax.barh(y - 0.4 + (i + 0.5) * height, column, height, color=PALETTE[i % len(PALETTE)])
        handles.append(bars[0])
    return handles


def axes_for_variables(ax: Axes | None, as_lines: bool, n_bars: int) -> Axes:
    """The user's axes, or else new ones that are as tall as the lines or the bars need."""
    if as_lines:
        return axes_or_new(ax, (6.4, 4))
    return axes_or_new(ax, (6.4, max(2.6, 1.2 + 0.24 * n_bars)), power=0.25)
