"""When a control chart raises an alarm: at a run of rows over one limit, or at one row that is far too rare.

A limit at 5% is passed by every twentieth clean row, and for long stretches if the process swings slowly. So the run is
made so long that clean rows with the same autocorrelation would seldom give one anywhere in the chart.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from pcakit._base import Array, Floats
from pcakit._model import Result
from pcakit._model.summaries.dependence import autocovariances, correlation_times

#: The chance that a chart of clean rows has a run in T², a run in Q, or a row that is too rare: each on its own.
_FALSE_ALARMS = 0.003
#: A shorter chart gets the rule for so many rows.
_MIN_ROWS = 1000
#: The fewest and the most rows from which an autocorrelation is estimated.
_MIN_SERIES, _MAX_SERIES = 30, 200_000
#: The values that the slow part of a statistic may take, and the most of it that a step on this grid can keep.
_GRID = np.linspace(-5, 7, 241)
_MAX_PERSISTENCE = 0.99
_MAX_SLOW_SHARE = 0.99

STATISTICS = ("T²", "Q")


class Alarm(NamedTuple):
    #: The first row of the run, among those that were searched.
    row: int
    #: A position in STATISTICS, or None for a single row that is too rare.
    statistic: int | None


@dataclass(frozen=True)
class AlarmRule:
    #: The rows in a run that raises an alarm, for T² and for Q.
    runs: tuple[int, int]
    #: A single row raises one if its p-value is below this.
    p_value: float

    @classmethod
    def of(cls, ratios: Floats, judge: Result, alpha: float, n_rows: int) -> "AlarmRule":
        """The rule for a chart of `n_rows` rows. `ratios` has T² and Q over their limits, for rows in order of time."""
        rate = _FALSE_ALARMS / max(n_rows, _MIN_ROWS)
        t2_time, q_time = _training_times(judge)
        t2_run = run_length(alpha, *_autocorrelation(ratios[:, 0], t2_time), rate)
        q_run = run_length(alpha, *_autocorrelation(ratios[:, 1], q_time), rate)
        return cls((t2_run, q_run), p_value=rate)

    def first(self, ratios: Floats, p_values: Floats) -> Alarm | None:
        """The alarm that begins first among these rows, which are in order of time and have no gaps."""
        alarms = []
        for statistic, run in enumerate(self.runs):
            starts = _starts_of_runs(ratios[:, statistic] > 1, run)
            if len(starts):
                alarms.append(Alarm(int(starts[0]), statistic))
        too_rare = np.flatnonzero(p_values < self.p_value)
        if len(too_rare):
            alarms.append(Alarm(int(too_rare[0]), None))
        return min(alarms, key=lambda alarm: alarm.row, default=None)


def _starts_of_runs(is_over: Array, length: int) -> Array:
    """The first row of each run that has at least this length."""
    edges = np.diff(is_over.astype(np.int8), prepend=0, append=0)
    starts = np.flatnonzero(edges == 1)
    stops = np.flatnonzero(edges == -1)
    return starts[stops - starts >= length]


def _training_times(judge: Result) -> tuple[float, float]:
    """The correlation times of T² and Q in the training rows, or 1 where their sample shows none."""
    patterns = judge.spectrum.patterns
    if patterns is None or patterns.dependence.times is None:
        return 1, 1
    times = patterns.dependence.times
    last = min(judge.n_components, len(times.t2)) - 1
    stride = patterns.dependence.stride
    return 1 + (times.t2[last] - 1) * stride, 1 + (times.q[last] - 1) * stride


def _autocorrelation(ratios: Floats, training_time: float) -> tuple[float, float]:
    """A statistic's correlation with the next row's, and its correlation time.

    Only the rows within the limit count, since a fault would pass for a slow swing. They may be too few to show the
    slowest swings, so the time is at least that of the training rows.
    """
    within = ratios[ratios <= 1][:_MAX_SERIES]
    if len(within) < _MIN_SERIES or np.ptp(within) == 0:
        return (training_time - 1) / (training_time + 1), training_time  # as in an AR(1) series
    _, levels, counts = np.unique(within, return_inverse=True, return_counts=True)
    mid_ranks = np.cumsum(counts) - counts / 2
    normal_scores = ndtri(mid_ranks[levels] / len(within))
    covariances = autocovariances(normal_scores[:, None])
    (time,) = correlation_times(covariances, len(within))
    return float(covariances[1, 0] / covariances[0, 0]), max(float(time), training_time)


def run_length(alpha: float, with_next: float, time: float, rate: float) -> int:
    """The shortest run over a limit at `alpha` that clean rows begin at no more than this rate a row.

    The statistic's normal score is taken as √w s + √(1 − w) e, with s an AR(1) series of persistence φ, and e white
    noise. Then ρ(1) = w φ, and the correlation time is 1 + 2 ρ(1) / (1 − φ), which give w and φ.
    """
    persistence = 0.0
    slow_share = 0.0
    if with_next > 0:
        persistence = max(with_next, 1 - 2 * with_next / (time - 1)) if time > 1 else with_next
        slow_share = min(with_next / persistence, _MAX_SLOW_SHARE)
    # A sum of squares has the square of its terms' autocorrelation, but far out it fades as slowly as they do.
    persistence = min(np.sqrt(persistence), 1 - 1e-9)
    # A very slow series is followed at every stride-th row, which makes a run a little longer than it need be.
    stride = 1
    if persistence > _MAX_PERSISTENCE:
        stride = int(np.ceil(np.log(_MAX_PERSISTENCE) / np.log(persistence)))
        persistence **= stride

    steps = np.exp(-0.5 * (_GRID - persistence * _GRID[:, None]) ** 2 / (1 - persistence**2))
    steps /= steps.sum(axis=1, keepdims=True)
    is_over = ndtr((np.sqrt(slow_share) * _GRID + ndtri(alpha)) / np.sqrt(1 - slow_share))
    # For each value of s, the chance of one row within the limit and then `length` rows over it.
    density = np.exp(-0.5 * _GRID**2)
    chances = density / density.sum() * (1 - is_over)
    length = 0
    while length == 0 or chances.sum() > rate * stride:
        chances = (chances @ steps) * is_over
        length += 1
    return length * stride
