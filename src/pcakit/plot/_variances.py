"""Figures of the variances: the scree, and the evidence for a count."""

from typing import Any, Literal

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pcakit import stats
from pcakit._base import Floats, counted
from pcakit._libraries import naming_absent_libraries
from pcakit._model import Model, Result, Rotation, nodes, result_of
from pcakit.plot._canvas import (
    BLUE,
    GREY,
    INK,
    RED,
    axes_or_new,
    caption,
    font_size,
    is_small,
    makes_room,
    set_log_ticks,
)
from pcakit.plot._legend import Entry, legend
from pcakit.plot._wording import percent
from pcakit.stats._choose_k import Choice

_MIN_BARS = 10
#: Up to this many bars have their shares written above them.
_MAX_LABELLED = 6
#: The title of the axis for each kind of evidence, by its column.
_EVIDENCE = {"threshold": "Variance", "log_evidence": "Log evidence", "error": "Held-out error"}
#: Evidence whose largest value is more than this many times its smallest gets a logarithmic axis.
_MAX_LINEAR = 30


def _count_axis(ax: Axes, title: str, first: int, last: int) -> None:
    """Sets the x axis up to count components from `first` to `last`."""
    ax.set(xlabel=title, xlim=(first - 0.7, last + 0.7))
    if last <= (12 if is_small(ax) else 15):
        ax.set_xticks(range(first, last + 1))
    else:
        ticks = MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]).tick_values(first, last)
        ax.set_xticks([first, *(tick for tick in ticks if first + last / 20 < tick <= last)])


def _shares_left_out(result: Result) -> tuple[Floats, bool]:
    """The shares of the first components that were left out, and whether an iterative solver only estimated them."""
    k = result.n_components
    values, counts = nodes(result)
    n_wanted = max(_MIN_BARS, k + 3) if k < 30 else k
    n_known = int(counts.sum() + 0.5)
    ranks = np.arange(k, min(n_wanted, n_known)) + 0.5
    # A node stands for `count` eigenvalues, and lies in the middle of their ranks.
    variances = np.interp(ranks, counts.cumsum() - counts / 2, values)
    are_estimates = not np.allclose(counts[k : k + len(ranks)], 1)
    return variances / (result.total_variance or 1), are_estimates


@naming_absent_libraries
def scree(model: Model | Rotation, *, ax: Axes | None = None) -> Axes:
    """Each component's share of the total variance, and the cumulative share. The first few left out follow in grey."""
    ax = axes_or_new(ax, (6.4, 4))
    result = result_of(model)
    kept = result.explained_variance_ratio
    left_out, are_estimates = _shares_left_out(result)
    shares = np.r_[kept, left_out]
    numbers = np.arange(1, len(shares) + 1)
    k = len(kept)

    bars = ax.bar(numbers[:k], kept, color=BLUE, width=0.75)
    style: dict[str, Any] = {"marker": "o" if k <= 30 else "", "markersize": 3 if is_small(ax) else 4}
    (line,) = ax.plot(numbers[:k], kept.cumsum(), color=RED, zorder=3, **style)
    entries: list[Entry] = [(line, "cumulative"), (bars[0], "kept" if len(left_out) else "each")]
    if len(left_out):
        grey_bars = ax.bar(numbers[k:], left_out, color=GREY, width=0.75)
        entries.append((grey_bars[0], "left out"))
        ax.plot(numbers[k - 1 :], shares.cumsum()[k - 1 :], color=GREY, linewidth=1, **style)
    _count_axis(ax, "Component", 1, len(shares))
    if k <= _MAX_LABELLED:
        _label_bars(ax, bars, kept, n_bars=len(shares))
    # The legend goes outside the axes, or else in room left above the curve.
    inside = None if makes_room(ax) else "upper left"
    _share_axis(ax, total=float(shares.sum()), headroom=1.45 if inside else 1.12)
    legend(ax, entries, inside=inside)

    if 0 < kept.sum() < 0.9995:
        sentence = f"The model keeps {counted(k, 'component')}. The rest hold {percent(1 - kept.sum())}."
        if are_estimates and len(left_out):
            sentence += " The grey bars are estimates."
        caption(ax, sentence)
    if isinstance(model, Rotation):
        caption(ax, "These are the components before rotation.")
    return ax


def _label_bars(ax: Axes, bars: BarContainer, shares: Floats, n_bars: int) -> None:
    """Writes the shares above their bars. Among many bars, those of 1% or more lose their decimal."""
    texts = [percent(share) if n_bars <= _MAX_LABELLED or share < 0.0095 else f"{share:.0%}" for share in shares]
    labels = ax.bar_label(bars, texts, padding=4, fontsize=font_size(ax, 8) - 0.3, usetex=False)
    # The first goes to the left, where the curve is not, and needs room there.
    labels[0].set(ha="right")
    ax.set_xlim(left=1 - max(0.7, n_bars / (7 if is_small(ax) else 9)))


def _share_axis(ax: Axes, total: float, headroom: float) -> None:
    """Sets the y axis up for percentages up to `headroom` times the total, with no tick far above that or over 100%."""
    ax.set(ylabel="Share of the variance", ylim=(0, headroom * total or 1), axisbelow=True)
    max_tick = min(1.0001, 1.12 * total or 1)
    ax.set_yticks([tick for tick in ax.get_yticks() if tick <= max_tick])
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y", color="#EEEEEE")


@naming_absent_libraries
def choose_k(
    data: Any,
    method: Literal["parallel", "gavish-donoho", "mle", "cv", "kaiser"] = "parallel",
    *,
    ax: Axes | None = None,
    **fit_options: Any,
) -> Axes:
    """The evidence for a number of components. `data` may also be a model, or a result of `pcakit.stats.choose_k`."""
    choice = data if isinstance(data, Choice) else stats.choose_k(data, method, **fit_options)
    ax = axes_or_new(ax, (6.4, 4))
    evidence = _evidence_to_show(choice)
    column = evidence.columns[-1]
    has_threshold = column == "threshold"
    curve = evidence["variance" if has_threshold else column]
    (line,) = ax.plot(curve, color=BLUE, marker="o", markersize=3 if is_small(ax) else 4)
    entries: list[Entry] = []
    if has_threshold:
        (limit,) = ax.plot(evidence[column], color=RED, linestyle="--")
        limit_name = "noise, 95th percentile" if choice.method == "parallel" else "threshold"
        entries += [(line, "the data"), (limit, limit_name)]
        if curve.max() > _MAX_LINEAR * evidence[column].min() > 0:
            ax.set_yscale("log", nonpositive="mask")
            set_log_ticks(ax.yaxis, *ax.get_ylim())
    elif column == "error" and curve.max() > _MAX_LINEAR * curve.min() > 0:
        ax.set_yscale("log")
        set_log_ticks(ax.yaxis, *ax.get_ylim())
    # A threshold parts two components, while other evidence points at one count.
    mark = ax.axvline(choice.k + 0.5 if has_threshold else choice.k, color=INK if choice.k else GREY, linewidth=0.8)
    entries.append((mark, f"{choice.method}: k = {choice.k}"))
    legend(ax, entries, inside="best")
    first, last = int(evidence.index[0]), int(evidence.index[-1])
    _count_axis(ax, "Component" if has_threshold else "Number of components", first, last)
    ax.set_ylabel(_EVIDENCE[column])
    if len(evidence) < len(choice.evidence):
        caption(ax, f"Up to {last}, of {choice.evidence.index[-1]:,} that were tried.")
    return ax


def _evidence_to_show(choice: Choice) -> pd.DataFrame:
    """The evidence for the counts up to well past the chosen one."""
    evidence = choice.evidence.loc[: max(20, 2 * choice.k)]
    if evidence.columns[-1] != "error":
        return evidence
    # The error soars near the full rank, which would flatten the rest.
    errors = evidence["error"]
    last_modest = evidence.index[errors <= 1.2 * errors[0]][-1]
    return evidence.loc[: max(choice.k + 1, last_modest)]
