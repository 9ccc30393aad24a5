"""Figures of the variances: the scree, and the evidence for a count."""

from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pcakit import stats
from pcakit._base import InputError, counted
from pcakit._model import Model
from pcakit.plot._canvas import BLUE, GREY, INK, RED, axes_or_new, caption, legend, makes_room, percent
from pcakit.stats._choose_k import Choice
from pcakit.stats._common import check_model

_EVIDENCE = {"threshold": "Variance", "log_evidence": "Log evidence", "error": "Held-out error"}


def _count_axis(ax: Axes, title: str, first: int, last: int) -> None:
    ax.set(xlabel=title, xlim=(first - 0.7, last + 0.7))
    if last <= 15:
        ax.set_xticks(range(first, last + 1))
    else:
        ticks = MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]).tick_values(first, last)
        ax.set_xticks([first, *(tick for tick in ticks if first + last / 20 < tick <= last)])


def scree(model: Model, *, ax: Axes | None = None) -> Axes:
    """Each component's share of the total variance, and the cumulative share."""
    check_model(model)
    ax, shares = axes_or_new(ax, (6.4, 4)), model.explained_variance_ratio
    numbers, total = np.arange(1, len(shares) + 1), float(shares.sum())
    bars = ax.bar(numbers, shares, color=BLUE, width=0.75)
    (line,) = ax.plot(numbers, shares.cumsum(), color=RED, marker="o" if len(shares) <= 30 else "", markersize=4)
    if len(shares) <= 6:
        ax.bar_label(bars, list(map(percent, shares)), padding=4, fontsize=8, usetex=False)[0].set(ha="right")
    _count_axis(ax, "Component", 1, len(shares))
    # The legend goes beside the axes, or else in room left above the curve.
    inside = None if makes_room(ax) else "upper left"
    ax.set(ylabel="Share of the variance", ylim=(0, (1.45 if inside else 1.12) * total or 1), axisbelow=True)
    ax.set_yticks([tick for tick in ax.get_yticks() if tick <= min(1.0001, 1.12 * total or 1)])
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y", color="#EEEEEE")
    legend(ax, [(line, "cumulative"), (bars[0], "each")], inside=inside)
    if 0 < total < 0.9995:
        caption(ax, f"The model keeps {counted(len(shares), 'component')}. The rest hold {percent(1 - total)}.")
    return ax


def choose_k(
    data: Any,
    method: Literal["parallel", "gavish-donoho", "mle", "cv", "kaiser"] = "parallel",
    *,
    ax: Axes | None = None,
    **fit_options: Any,
) -> Axes:
    """The evidence for a number of components. `data` may also be a result of `pcakit.stats.choose_k`."""
    if isinstance(data, Model):
        raise InputError("choose_k refits, so it needs the data, or the result of pcakit.stats.choose_k, not a model.")
    found = data if isinstance(data, Choice) else stats.choose_k(data, method, **fit_options)
    ax, evidence = axes_or_new(ax, (6.4, 4)), found.evidence.loc[: max(20, 2 * found.k)]
    column = evidence.columns[-1]
    if column == "error":  # it soars near the full rank, which would flatten the rest
        evidence = evidence.loc[: max(found.k + 1, evidence.index[evidence[column] <= 1.2 * evidence[column][0]][-1])]
    style: dict[str, Any] = {"color": BLUE, "marker": "o", "markersize": 4}
    (line,) = ax.plot(evidence["variance" if column == "threshold" else column], **style)
    entries = []
    if column == "threshold":
        (limit,) = ax.plot(evidence[column], color=RED, linestyle="--")
        entries = [(line, "the data"), (limit, "noise, 95th percentile" if found.method == "parallel" else "threshold")]
        if evidence["variance"].max() > 30 * evidence[column].min() > 0:
            ax.set_yscale("log", nonpositive="mask")
    mark = ax.axvline(found.k + 0.5 * (column == "threshold"), color=INK if found.k else GREY, linewidth=0.8)
    legend(ax, [*entries, (mark, f"{found.method}: k = {found.k}")], inside="best")
    first, last = int(evidence.index[0]), int(evidence.index[-1])
    _count_axis(ax, "Component" if column == "threshold" else "Number of components", first, last)
    ax.set_ylabel(_EVIDENCE[column])
    if len(evidence) < len(found.evidence):
        caption(ax, f"Up to {last}, of {found.evidence.index[-1]:,} that were tried.")
    return ax
