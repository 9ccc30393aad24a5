"""Figures of the variances: the scree, and the evidence for a count."""

from typing import Any, Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pcakit import stats
from pcakit._base import Floats, counted
from pcakit._model import Model, Result, Rotation, nodes, result_of
from pcakit.plot._basis import percent
from pcakit.plot._canvas import (
    BLUE,
    GREY,
    INK,
    RED,
    axes_or_new,
    caption,
    font,
    is_small,
    legend,
    makes_room,
    tick_logs,
)
from pcakit.stats._choose_k import Choice

_LEAST_BARS = 10
_EVIDENCE = {"threshold": "Variance", "log_evidence": "Log evidence", "error": "Held-out error"}


def _count_axis(ax: Axes, title: str, first: int, last: int) -> None:
    ax.set(xlabel=title, xlim=(first - 0.7, last + 0.7))
    if last <= (12 if is_small(ax) else 15):
        ax.set_xticks(range(first, last + 1))
    else:
        ticks = MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]).tick_values(first, last)
        ax.set_xticks([first, *(tick for tick in ticks if first + last / 20 < tick <= last)])


def _following(model: Result) -> tuple[Floats, bool]:
    """The shares of the first components that were left out, and whether an iterative solver only estimated them."""
    k, (values, counts) = model.n_components, nodes(model)
    places = np.arange(k, min(max(_LEAST_BARS, k + 3 * (k < 30)), int(counts.sum() + 0.5))) + 0.5
    found = np.interp(places, counts.cumsum() - counts / 2, values) / (model.total_variance or 1)
    return found, not np.allclose(counts[k : k + len(places)], 1)


def scree(model: Model | Rotation, *, ax: Axes | None = None) -> Axes:
    """Each component's share of the total variance, and the cumulative share. The first few left out follow in grey."""
    ax, shares, (more, is_rough) = (
        axes_or_new(ax, (6.4, 4)),
        (plain := result_of(model)).explained_variance_ratio,
        _following(plain),
    )
    k, every = len(shares), np.r_[shares, more]
    numbers, total = np.arange(1, len(every) + 1), float(every.sum())
    bars = ax.bar(numbers[:k], shares, color=BLUE, width=0.75)
    style: dict[str, Any] = {"marker": "o" if k <= 30 else "", "markersize": 3 if is_small(ax) else 4}
    (line,) = ax.plot(numbers[:k], shares.cumsum(), color=RED, zorder=3, **style)
    entries: list[tuple[Artist, str]] = [(line, "cumulative"), (bars[0], "kept" if len(more) else "each")]
    if len(more):
        entries.append((ax.bar(numbers[k:], more, color=GREY, width=0.75)[0], "left out"))
        ax.plot(numbers[k - 1 :], every.cumsum()[k - 1 :], color=GREY, linewidth=1, **style)
    _count_axis(ax, "Component", 1, len(every))
    if k <= 6:
        texts = [percent(own) if len(every) <= 6 or own < 0.0095 else f"{own:.0%}" for own in shares]
        ax.bar_label(bars, texts, padding=4, fontsize=font(ax, 8) - 0.3, usetex=False)[0].set(ha="right")
        ax.set_xlim(left=1 - max(0.7, len(every) / (7 if is_small(ax) else 9)))  # room for the first of those
    # The legend goes outside the axes, or else in room left above the curve.
    inside = None if makes_room(ax) else "upper left"
    ax.set(ylabel="Share of the variance", ylim=(0, (1.45 if inside else 1.12) * total or 1), axisbelow=True)
    ax.set_yticks([tick for tick in ax.get_yticks() if tick <= min(1.0001, 1.12 * total or 1)])
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y", color="#EEEEEE")
    legend(ax, entries, inside=inside)
    if 0 < shares.sum() < 0.9995:
        rough = " The grey bars are estimates." * bool(is_rough and len(more))
        caption(ax, f"The model keeps {counted(k, 'component')}. The rest hold {percent(1 - shares.sum())}.{rough}")
    if isinstance(model, Rotation):
        caption(ax, "These are the components before rotation.")
    return ax


def choose_k(
    data: Any,
    method: Literal["parallel", "gavish-donoho", "mle", "cv", "kaiser"] = "parallel",
    *,
    ax: Axes | None = None,
    **fit_options: Any,
) -> Axes:
    """The evidence for a number of components. `data` may also be a model, or a result of `pcakit.stats.choose_k`."""
    found = data if isinstance(data, Choice) else stats.choose_k(data, method, **fit_options)
    ax, evidence = axes_or_new(ax, (6.4, 4)), found.evidence.loc[: max(20, 2 * found.k)]
    column = evidence.columns[-1]
    if column == "error":  # it soars near the full rank, which would flatten the rest
        evidence = evidence.loc[: max(found.k + 1, evidence.index[evidence[column] <= 1.2 * evidence[column][0]][-1])]
    style: dict[str, Any] = {"color": BLUE, "marker": "o", "markersize": 3 if is_small(ax) else 4}
    (line,) = ax.plot(evidence["variance" if column == "threshold" else column], **style)
    entries = []
    if column == "threshold":
        (limit,) = ax.plot(evidence[column], color=RED, linestyle="--")
        entries = [(line, "the data"), (limit, "noise, 95th percentile" if found.method == "parallel" else "threshold")]
        if evidence["variance"].max() > 30 * evidence[column].min() > 0:
            ax.set_yscale("log", nonpositive="mask")
            tick_logs(ax.yaxis, *ax.get_ylim())
    elif column == "error" and evidence[column].max() > 30 * evidence[column].min() > 0:
        ax.set_yscale("log")
        tick_logs(ax.yaxis, *ax.get_ylim())
    mark = ax.axvline(found.k + 0.5 * (column == "threshold"), color=INK if found.k else GREY, linewidth=0.8)
    legend(ax, [*entries, (mark, f"{found.method}: k = {found.k}")], inside="best")
    first, last = int(evidence.index[0]), int(evidence.index[-1])
    _count_axis(ax, "Component" if column == "threshold" else "Number of components", first, last)
    ax.set_ylabel(_EVIDENCE[column])
    if len(evidence) < len(found.evidence):
        caption(ax, f"Up to {last}, of {found.evidence.index[-1]:,} that were tried.")
    return ax
