"""The table and the chart of docs/performance.md, from the rows that `make bench` has saved."""

from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from benchmarks.peers import DEFAULT, OURS
from benchmarks.results import MISSING, Row, seconds_in, table_head, table_line
from benchmarks.workloads import EVERYDAY
from pcakit.plot._canvas import BLUE, GREY, INK, RED


class Comparison(NamedTuple):
    """One workload's results. A ratio is the peer's time over ours."""

    workload: Row
    ours: Row
    default: Row
    #: The fastest peer within the tolerance, which may be the default.
    rival: Row | None

    @property
    def job(self) -> str:
        return judged_job(self.workload["workload"])

    def ratio(self, peer: Row, job: str) -> float | None:
        theirs, ours = seconds_in(peer[job]), seconds_in(self.ours[job])
        if theirs is None or ours is None:
            return None
        return theirs / ours


def judged_job(workload: str) -> str:
    return "fit_transform" if workload in EVERYDAY else "fit"


def _is_accurate(row: Row) -> bool:
    return row["accurate"] == "yes"


def comparisons(workloads: list[Row], timings: list[Row]) -> list[Comparison]:
    found = []
    for workload in workloads:
        name = workload["workload"]
        rows = {row["contender"]: row for row in timings if row["workload"] == name}
        if OURS not in rows or DEFAULT not in rows:  # a run was interrupted
            continue
        ours = rows.pop(OURS)
        job = judged_job(name)
        accurate = [row for row in rows.values() if _is_accurate(row)]
        rival = min(accurate, key=lambda row, job=job: seconds_in(row[job]), default=None)
        found.append(Comparison(workload, ours, rows[DEFAULT], rival))
    return found


def _times(ratio: float | None) -> str:
    if ratio is None:
        return MISSING
    return f"{ratio:.2g}×" if ratio < 1 else f"{ratio:.1f}×"


def table(found: list[Comparison]) -> str:
    figures = ["k", "pcakit", "fit", "with scores", "residual: pcakit / scikit-learn", "fastest accurate peer"]
    lines = [table_head(["workload", "data"], figures)]
    for comparison in found:
        workload, ours, default, rival = comparison
        ratios = {job: _times(comparison.ratio(default, job)) for job in ("fit", "fit_transform")}
        ratios[comparison.job] = f"**{ratios[comparison.job]}**"
        best = "none"
        if rival is not None:
            best = f"{_times(comparison.ratio(rival, comparison.job))} {rival['contender']}"
        residuals = f"{ours['residual']} / {default['residual']}"
        described = [workload["workload"], workload["data"], workload["k"]]
        lines.append(table_line([*described, ours[comparison.job], *ratios.values(), residuals, best]))
    return "\n".join(lines)


def draw(found: list[Comparison], path: str) -> None:
    figure = Figure((7, 1.1 + 0.36 * len(found)), layout="constrained")
    ax = figure.add_subplot()
    places = np.arange(len(found))

    ratios = [comparison.ratio(comparison.default, comparison.job) for comparison in found]
    texts = []
    for comparison, ratio in zip(found, ratios, strict=True):
        remark = "" if _is_accurate(comparison.default) else ", and it misses the tolerance"
        texts.append(_times(ratio) + remark)
    bars = ax.barh(places - 0.21, ratios, 0.4, color=BLUE, label="scikit-learn's default")
    ax.bar_label(bars, texts, padding=3, fontsize=8, color=INK)

    ratios = [comparison.ratio(comparison.rival, comparison.job) if comparison.rival else 0 for comparison in found]
    bars = ax.barh(places + 0.21, ratios, 0.4, color=GREY, label="the fastest peer within the tolerance")
    ax.bar_label(bars, [_times(ratio) if ratio else "" for ratio in ratios], padding=3, fontsize=8, color=INK)

    ax.axvline(1, color=RED, linewidth=0.8, zorder=0)
    names = []
    for comparison in found:
        remark = ", with scores" if comparison.job == "fit_transform" else ""
        names.append(comparison.workload["workload"] + remark)
    ax.set_yticks(places, names)
    ax.set(xlabel="The peer's time to fit, over pcakit's", ylim=(len(found) - 0.4, -0.6), xmargin=0.1)
    ax.spines[["top", "right"]].set_visible(False)
    figure.legend(frameon=False, fontsize=9, loc="outside upper center", ncols=2)
    figure.savefig(path, dpi=130)
