"""Figures of the rows on the components: the scores, and the biplot."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from pcakit._base import Array, Floats, whole_number
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Rotation
from pcakit.plot._arrows import draw_arrows, draw_categories
from pcakit.plot._basis import Basis, Components
from pcakit.plot._canvas import as_plane, axes_or_new, caption, is_small
from pcakit.plot._cloud import Cloud
from pcakit.plot._coded_cloud import coded_cloud, coded_cloud_with_reference
from pcakit.plot._coding import Coding
from pcakit.plot._names import Names
from pcakit.plot._points import caption_rows_left_out, draw_points

#: Up to this many rows are named without being asked for.
_FEW_ROWS = 50
_MAX_NAMES = 200
_ARROW_COLOR = "#8C2D04"


def draw_scores(
    ax: Axes,
    basis: Basis,
    cloud: Cloud,
    pair: Sequence[int],
    *,
    color: Coding | None = None,
    shape: Coding | None = None,
    ellipses: bool | None = None,
    names: bool | None = None,
    n_arrows: int = 0,
    may_be_named: Array | None = None,
) -> Axes:
    """Draws a cloud on a pair of components, or on a single one against the rows' order.

    `may_be_named` marks the points that may get names. By default all may.
    """
    if len(pair) == 1:
        xy = np.column_stack([cloud.positions, cloud.scores_on(pair)])
        ellipses = False
        ax.set(xlabel="Row, from 0", ylabel=basis.title(pair[0]))
    else:
        xy = cloud.scores_on(pair)
        as_plane(ax, basis, pair)
    draw_points(
        ax, xy, color, shape, ellipses=ellipses, square=len(pair) == 2, is_faint=n_arrows > 0, are_new=cloud.are_new
    )
    caption_rows_left_out(ax, cloud)
    placer = Names(ax)
    placer.avoid(xy)
    if n_arrows:
        _draw_variables(ax, basis, pair, xy, n_arrows, placer)
    points = np.arange(len(cloud)) if may_be_named is None else np.flatnonzero(may_be_named)
    if names is None:
        names = cloud.has_names and len(points) <= _FEW_ROWS
    if names:
        distances = np.hypot(*xy[points].T)
        outermost = points[np.argsort(-distances, kind="stable")[:_MAX_NAMES]]
        placer.add(cloud.names(outermost), xy[outermost])
        ax.margins(0.1)
        if len(outermost) < len(points):
            caption(ax, f"The outermost {_MAX_NAMES} are named.")
    return ax


def _draw_variables(ax: Axes, basis: Basis, pair: Sequence[int], xy: Floats, top: int, placer: Names) -> None:
    """Draws a biplot's categories as squares, and its other variables as arrows that reach about as far as the rows."""
    loadings = basis.loadings[:, pair]
    n_categories = basis.result.steps.n_indicators
    if n_categories:
        draw_categories(ax, basis, pair, top, placer)
        loadings = loadings[:-n_categories]
    if not len(loadings):
        return
    radius = np.percentile(np.hypot(*xy.T), 99)
    longest = np.hypot(*loadings.T).max() or 1
    stretch = float(f"{0.9 * (radius / longest):.2g}") or 1
    tips = stretch * loadings
    caption(ax, f"Arrows are loadings × {stretch:g}.")
    draw_arrows(ax, basis.result, tips, top, placer, _ARROW_COLOR)
    ax.update_datalim(tips * [1.6 if is_small(ax) else 1.2, 1])  # room for the names
    ax.margins(0.04 if is_small(ax) else 0.1)


@naming_absent_libraries
def scores(
    model: Model | Rotation,
    data: Any,
    *,
    components: Components = (1, 2),
    color: str | ArrayLike | None = None,
    shape: str | ArrayLike | None = None,
    ellipses: bool | None = None,
    names: bool | None = None,
    reference: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The rows on two components, at equal scales. Beyond 30,000 rows it shows their density.

    Parameters
    ----------
    color, shape : a column's name, or a value for each row
        Labels and a few whole numbers make groups, and other numbers a colour scale. `shape` takes up to 8 groups.
        A pandas Series is matched by its index.
    ellipses : bool, optional
        Outline each colour's group. The default does so for up to 6 groups.
    names : bool, optional
        Write the rows' names. The default does so for up to 50 rows that have them.
    reference : data, optional
        Rows to draw behind those of `data`, such as the fitted ones. They settle the colours. `color` and `shape` then
        name columns of the reference, which `data` may lack.
    """
    basis = Basis.of_model(model)
    pair = basis.chosen(components, 2)
    if reference is None:
        coded = coded_cloud(basis, data, pair, color=color, shape=shape)
        may_be_named = None
    else:
        coded = coded_cloud_with_reference(basis, data, reference, pair, color=color, shape=shape)
        may_be_named = coded.cloud.are_new
    return draw_scores(
        axes_or_new(ax),
        basis,
        coded.cloud,
        pair,
        color=coded.color,
        shape=coded.shape,
        ellipses=ellipses,
        names=names,
        may_be_named=may_be_named,
    )


@naming_absent_libraries
def biplot(
    model: Model | Rotation,
    data: Any,
    *,
    components: Components = (1, 2),
    color: str | ArrayLike | None = None,
    shape: str | ArrayLike | None = None,
    ellipses: bool | None = False,
    names: bool | None = None,
    top: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """`scores`, with an arrow for each of the `top` variables: its loadings, stretched by one stated factor.

    A category that was analysed is a square, at the mean score of its rows.
    """
    basis = Basis.of_model(model)
    pair = basis.chosen(components, 2)
    top = whole_number("top", top, 1)
    coded = coded_cloud(basis, data, pair, color=color, shape=shape)
    ax = axes_or_new(ax, (7.2, 5.6))
    return draw_scores(
        ax, basis, coded.cloud, pair, color=coded.color, shape=coded.shape, ellipses=ellipses, names=names, n_arrows=top
    )
