"""Variables in the plane of two components: arrows, the squares of categories, and the correlation circle."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Ellipse

from pcakit._base import Floats, whole_number
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Result, Rotation
from pcakit.plot._basis import Basis, Components
from pcakit.plot._canvas import BLUE, GREY, INK, as_plane, axes_or_new, caption, is_small
from pcakit.plot._names import Names
from pcakit.plot._variables import pick_leading
from pcakit.stats._describe import categories


def draw_arrows(ax: Axes, result: Result, tips: Floats, top: int, placer: Names, color: str) -> None:
    """Draws and names the `top` longest arrows. `tips` has a row for each variable."""
    shown = pick_leading(ax, np.hypot(*tips.T), top)
    style = {
        "arrowstyle": "-|>",
        "color": color,
        "linewidth": 0.7 if is_small(ax) else 1,
        "shrinkA": 0,
        "shrinkB": 0,
        "mutation_scale": 6 if is_small(ax) else 9,  # the size of the head
    }
    arrows = [
        ax.annotate("", xy=tuple(tip), xytext=(0, 0), arrowprops=style, zorder=3, in_layout=False).arrow_patch
        for tip in tips[shown]
    ]
    ax.update_datalim(tips[shown])
    for share in np.linspace(0.2, 1, 17):  # names keep off the shafts too
        placer.avoid(share * tips[shown], are_rows=False)
    names = [result.layout.variable_name(int(variable)) for variable in shown]
    placer.add(names, tips[shown], color=color, arrows=arrows)


def draw_categories(ax: Axes, basis: Basis, pair: Sequence[int], top: int, placer: Names) -> None:
    """Draws the `top` categories that add the most to the two components, each at the mean score of its rows."""
    centres = categories(basis.public).to_numpy()[:, pair]
    n_categories = len(centres)  # they are the last variables
    names = basis.result.feature_names[-n_categories:]
    sizes = np.nan_to_num(np.hypot(*basis.loadings[-n_categories:, pair].T))
    shown = pick_leading(ax, sizes, top, "categories")
    shown = shown[np.isfinite(centres[shown, 0])]
    area = 14 if is_small(ax) else 30
    ax.scatter(centres[shown, 0], centres[shown, 1], s=area, c=INK, marker="s", linewidths=0, zorder=3)
    placer.avoid(centres[shown], are_rows=False)
    placer.add([names[category] for category in shown], centres[shown], color="black", are_variables=True)
    caption(ax, "A square is the mean of a category's rows.")


@naming_absent_libraries
def correlation_circle(
    model: Model | Rotation, *, components: Components = (1, 2), top: int = 15, ax: Axes | None = None
) -> Axes:
    """The correlations of the `top` variables with two components. A tip near the circle is well shown by them."""
    basis = Basis.of_model(model)
    pair = basis.chosen(components, 2)
    top = whole_number("top", top, 1)
    ax = axes_or_new(ax, (6.4, 5.2), power=1)
    if not basis.result.steps.is_centred:
        caption(ax, "The model is not centred, so these are cosines, not correlations.")
    # No variable lies outside the circle. For components that correlate by r, it is an ellipse with the axes √(1 ± r).
    r = basis.correlation_of(pair)
    ax.add_patch(Ellipse((0, 0), 2 * np.sqrt(1 + r), 2 * np.sqrt(1 - r), angle=45, fill=False, color=GREY, linewidth=1))
    tips = np.nan_to_num(basis.correlations[:, pair])
    draw_arrows(ax, basis.result, tips, top, Names(ax), BLUE)
    as_plane(ax, basis, pair)
    ticks = [-1, -0.5, 0, 0.5, 1]
    half_width = 1.65 if is_small(ax) else 1.5  # with room for the names
    ax.set(adjustable="box", xlim=(-half_width, half_width), ylim=(-1.15, 1.15), xticks=ticks, yticks=ticks)
    return ax
