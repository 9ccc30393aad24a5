"""Figures of the rows: scores, the biplot, and outliers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from pcakit._base import Array, InputError, counted, listed, option_name, warn, whole_number
from pcakit._base.devices import is_device_array
from pcakit._model import Model, Rotation, as_rows, result_of
from pcakit._sources import ColumnFinder, is_lazy, real_array
from pcakit.plot._basis import Basis, Components
from pcakit.plot._canvas import BLUE, INK, RED, as_plane, axes_or_new, caption, is_small, tick_logs
from pcakit.plot._cloud import P_VALUE, Q_LIMIT, T2, T2_LIMIT, Cloud, Q, collect, with_reference
from pcakit.plot._coding import Coding, from_pandas
from pcakit.plot._names import Names
from pcakit.plot._points import MARKERS, MOST_POINTS, draw_density, draw_points, size_for
from pcakit.plot._variables import draw_arrows, draw_categories
from pcakit.stats._outliers import Screen

#: Rows that are named unasked, rows that are named at most, and outliers that are named.
_FEW_ROWS, _MOST_NAMES, _NAMED_OUTLIERS = 50, 200, 8


def _by_row(option: str, vector: Any, data: Any, cloud: Cloud) -> "pd.Series[Any]":
    """A value for each point. A pandas Series is matched by its index, where the rows have one to match."""
    names, vector = (
        None,
        vector.compute() if is_lazy(vector) else real_array(vector) if is_device_array(vector) else vector,
    )
    if isinstance(vector, pd.Series) and isinstance(data, pd.DataFrame):
        names = None if vector.index.equals(data.index) else data.index[cloud.positions]
    elif isinstance(vector, pd.Series) and cloud.named and not vector.index.equals(pd.RangeIndex(len(vector))):
        vector, names = vector.set_axis(vector.index.map(str)), pd.Index(cloud.rows["name"].to_list())
        names = None if vector.index.equals(names) else names
    if names is None:
        if np.shape(vector) != (cloud.n_rows,):
            raise InputError(
                option_name(option), f" must be a column's name, or one value for each of the {cloud.n_rows:,} rows."
            )
        is_typed = isinstance(vector, pd.Series | pd.Index | pd.api.extensions.ExtensionArray)
        values = vector if is_typed else np.asarray(vector, None if hasattr(vector, "dtype") else object)
        return pd.Series(values).iloc[cloud.positions]
    absent = names[~names.isin(vector.index)]
    if len(absent) or not vector.index.is_unique:
        fault = f"lacks {listed(list(map(str, absent)))}" if len(absent) else "has repeats"
        raise InputError(
            f"{option} is matched to the rows by its index, which {fault}. To match by position, pass its .to_numpy()."
        )
    return pd.Series(vector.iloc[vector.index.get_indexer(names)])


def _collected(basis: Basis, data: Any, pair: Sequence[int], **given: Any) -> tuple[Cloud, list[Coding | None]]:
    table = basis.model.layout.adapted(as_rows(data)[0], without_totals=True)
    if totals := table.origin.totals:
        data = totals.of(data) if isinstance(data, pd.DataFrame) else data
        given = {option: totals.of(value) for option, value in given.items()}
    finder = ColumnFinder(table)
    columns = {option: finder.one(value, option) for option, value in given.items() if isinstance(value, str)}
    cloud = collect(basis, table, pair, list(columns.values()))

    def coding(option: str, value: Any) -> Coding | None:
        if option in columns:
            return Coding.of(cloud.labels[value], option == "shape")
        if value is None:
            return None
        if isinstance(value, pl.Series) and len(value) == cloud.n_rows:
            return Coding.of(value.gather(cloud.positions), option == "shape")
        series = from_pandas(_by_row(option, value, data, cloud).infer_objects())
        return Coding.of(series.alias(str(getattr(value, "name", None) or "")), option == "shape")

    color, shape = (coding(*item) for item in given.items())
    if shape is not None and (count := len(shape.groups or ())) > len(MARKERS):
        raise InputError(f"shape has {count:,} groups, and only {len(MARKERS)} markers can be told apart. Use color.")
    return cloud, [color, shape]


def _beside_reference(
    basis: Basis, data: Any, reference: Any, pair: Sequence[int], **given: Any
) -> tuple[Cloud, list[Coding | None]]:
    if vectors := [option for option, value in given.items() if not isinstance(value, str | None)]:
        raise InputError(option_name(vectors[0]), " must be a column's name when there is a reference.")
    behind, codings = _collected(basis, reference, pair, **given)
    table = basis.model.layout.adapted(as_rows(data)[0], without_totals=True)
    shared = {option: name if name in ColumnFinder(table).positions else None for option, name in given.items()}
    cloud, others = _collected(basis, table, pair, **shared)
    joined = [coding and coding.followed_by(other, len(cloud)) for coding, other in zip(codings, others, strict=True)]
    return with_reference(cloud, behind), joined


def _say_what_is_missing(ax: Axes, cloud: Cloud) -> None:
    if len(cloud) < cloud.n_rows - cloud.n_unscored:
        caption(ax, f"A sample of {cloud.n_rows - cloud.n_unscored:,} rows.")
    if cloud.n_unscored:
        caption(ax, f"Without {counted(cloud.n_unscored, 'row')} dropped for missing values.")


def draw_scores(
    ax: Axes,
    basis: Basis,
    cloud: Cloud,
    pair: Sequence[int],
    color: Coding | None = None,
    shape: Coding | None = None,
    ellipses: bool | None = None,
    names: bool | None = None,
    n_arrows: int = 0,
    named: Array | None = None,
) -> Axes:
    """A single component is drawn against the rows' order. `named` marks the points that may get names."""
    if len(pair) == 1:
        xy, ellipses = np.column_stack([cloud.positions, cloud.plane(pair)]), False
        ax.set(xlabel="Row, from 0", ylabel=basis.title(pair[0]))
    else:
        xy = cloud.plane(pair)
        as_plane(ax, basis, pair)
    draw_points(ax, xy, color, shape, ellipses, square=len(pair) == 2, is_faint=n_arrows > 0, are_new=cloud.are_new)
    _say_what_is_missing(ax, cloud)
    placed = Names(ax)
    placed.avoid(xy)
    n_categories = basis.model.steps.n_indicators
    if n_arrows and n_categories:
        draw_categories(ax, basis, pair, n_arrows, placed)
    if n_arrows and len(loadings := basis.loadings[: -n_categories or None, pair]):
        reach = np.percentile(np.hypot(*xy.T), 99) / (np.hypot(*loadings.T).max() or 1)
        stretch = float(f"{0.9 * reach:.2g}") or 1
        caption(ax, f"Arrows are loadings × {stretch:g}.")
        draw_arrows(ax, basis.model, stretch * loadings, n_arrows, placed, "#8C2D04")
        ax.update_datalim(stretch * loadings * [1.6 if is_small(ax) else 1.2, 1])  # room for the names
        ax.margins(0.04 if is_small(ax) else 0.1)
    points = np.arange(len(cloud)) if named is None else np.flatnonzero(named)
    if names or (names is None and cloud.named and len(points) <= _FEW_ROWS):
        outermost = points[np.argsort(-np.hypot(*xy[points].T), kind="stable")[:_MOST_NAMES]]
        placed.add(cloud.names(outermost), xy[outermost])
        ax.margins(0.1)
        if len(outermost) < len(points):
            caption(ax, f"The outermost {_MOST_NAMES} are named.")
    return ax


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
    pair = (basis := Basis.of_model(model)).chosen(components, 2)
    if reference is not None:
        cloud, (by_color, by_shape) = _beside_reference(basis, data, reference, pair, color=color, shape=shape)
        return draw_scores(axes_or_new(ax), basis, cloud, pair, by_color, by_shape, ellipses, names, 0, cloud.are_new)
    cloud, (by_color, by_shape) = _collected(basis, data, pair, color=color, shape=shape)
    return draw_scores(axes_or_new(ax), basis, cloud, pair, by_color, by_shape, ellipses, names)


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
    pair, top = (basis := Basis.of_model(model)).chosen(components, 2), whole_number("top", top, 1)
    cloud, (by_color, by_shape) = _collected(basis, data, pair, color=color, shape=shape)
    return draw_scores(axes_or_new(ax, (7.2, 5.6)), basis, cloud, pair, by_color, by_shape, ellipses, names, top)


def draw_outliers(ax: Axes, cloud: Cloud) -> Axes:
    assert cloud.screen is not None
    xy, limits = cloud.tests[:, [T2, Q]], np.nanmedian(cloud.tests[:, [T2_LIMIT, Q_LIMIT]], axis=0)
    flagged = cloud.tests[:, P_VALUE] < cloud.screen.alpha
    style = size_for(ax, len(xy))
    if np.count_nonzero(~flagged) > MOST_POINTS:
        draw_density(ax, xy[~flagged], None, square=False)
    else:
        ax.scatter(*xy[~flagged].T, color=BLUE, **style)
    ax.scatter(*xy[flagged].T, color=RED, marker="^", **style | {"s": 1.5 * style["s"]})
    for limit, line, rescale, axis, values in zip(
        limits, (ax.axvline, ax.axhline), (ax.set_xscale, ax.set_yscale), (ax.xaxis, ax.yaxis), xy.T, strict=True
    ):
        line(limit, color=INK, linestyle="--", linewidth=0.8)
        if values.max() > 12 * limit:  # or one wild row would squeeze the rest into a corner
            rescale("symlog", linthresh=(bend := 10 ** np.ceil(np.log10(limit))), linscale=2)
            tick_logs(axis, bend, max(bend, values.max()), [0, bend / 2] if values.max() < 1e4 * bend else [0])
    ax.margins(0.08)
    ax.set(xlim=(0, None), ylim=(0, None), xlabel="T²: how far along the components", ylabel="Q: how far off them")
    odd = cloud.oddest()[0][:_NAMED_OUTLIERS]
    ax.scatter(xy[odd, 0], xy[odd, 1], 20 if is_small(ax) else 50, RED, marker="^", linewidths=0)
    placed = Names(ax)
    placed.avoid(xy)
    placed.add(cloud.names(odd), xy[odd])
    caption(
        ax,
        f"Triangles: {cloud.n_flagged:,} of {counted(cloud.n_rows - cloud.n_unscored, 'row')} flagged at "
        f"{cloud.screen.alpha * 100:g}%, on {counted(cloud.screen.model.n_components, 'component')}. "
        "Dashes: each test's own limit.",
    )
    _say_what_is_missing(ax, cloud)
    return ax


def outliers(
    model: Model | Rotation, data: Any, alpha: float = 0.05, *, training: bool = False, ax: Axes | None = None
) -> Axes:
    """Each row's T² and Q, as in `pcakit.stats.outliers`, with their limits and the names of the strongest outliers."""
    result = result_of(model)
    screen = Screen.of(result, alpha, training)
    for note in screen.notes:
        warn(note)
    cloud = collect(Basis.of(result), result.layout.adapted(as_rows(data)[0], without_totals=True), [0], screen=screen)
    screen.warn_of_training_rows(cloud.tests[:, T2])
    return draw_outliers(axes_or_new(ax), cloud)
