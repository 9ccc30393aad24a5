"""What a control chart shows: each row's T² and Q in order of time, and the first alarm."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pcakit._base import Floats, counted
from pcakit._sources import Table
from pcakit.plot._cloud import P_VALUE, Q_LIMIT, T2, T2_LIMIT, Q
from pcakit.plot._collect import time_labels
from pcakit.plot._trace import Trace, batches, joined, outline
from pcakit.stats._alarms import STATISTICS, AlarmRule
from pcakit.stats._outliers import Screen


class FirstAlarm(NamedTuple):
    time: float
    #: What its first row is called.
    name: str
    #: A position in STATISTICS, or None for a single row that is too rare.
    statistic: int | None


class Chart(NamedTuple):
    screen: Screen
    #: Its columns are those of `Cloud.tests`.
    trace: Trace
    rule: AlarmRule
    alarm: FirstAlarm | None

    @property
    def rule_in_words(self) -> str:
        t2_run, q_run = self.rule.runs
        runs = f"a run of {counted(t2_run, 'row')} over the limit of T², or of {q_run:,} over that of Q"
        return f"An alarm is {runs}, or one row with p < {self.rule.p_value:.1g}."

    @property
    def alarm_in_words(self) -> str:
        if self.alarm is None:
            return "No alarm"
        cause = "one far row" if self.alarm.statistic is None else f"a run in {STATISTICS[self.alarm.statistic]}"
        return f"First alarm: {self.alarm.name} ({cause})"


def chart_of(screen: Screen, table: Table, run: int | None = None) -> Chart:
    """Tests the table's rows. Without `run`, the length of an alarm's run follows from their autocorrelation."""
    search = _Search(screen, table, run)
    runs = (rows for rows, _ in screen.verdicts(table, with_labels=time_labels(screen.model, table)))
    trace = outline(search.through(batches(runs, screen.model.training.memory)))
    assert search.rule is not None
    return Chart(screen, trace, search.rule, search.alarm)


def _ratios(trace: Trace) -> Floats:
    return trace.values[:, [T2, Q]] / trace.values[:, [T2_LIMIT, Q_LIMIT]]


class _Search:
    """The search for the first alarm, batch by batch. The first batch settles the rule."""

    def __init__(self, screen: Screen, table: Table, run: int | None) -> None:
        self._screen = screen
        self._table = table
        self._run = run
        self.rule: AlarmRule | None = None
        self.alarm: FirstAlarm | None = None
        #: The last rows that were read, in which a run may have begun.
        self._tail: Trace | None = None

    def through(self, traces: Iterator[Trace]) -> Iterator[Trace]:
        """Searches each batch, and passes it on."""
        for trace in traces:
            tested = trace.only(np.flatnonzero(np.isfinite(trace.values[:, T2])))
            if len(tested):
                self._search(tested)
            yield trace

    def _search(self, tested: Trace) -> None:
        if self.rule is None:
            self.rule = self._rule_for(tested)
        if self._tail is not None:
            tested = joined([self._tail, tested]).in_order()
        self._tail = tested.only(np.argsort(tested.positions)[-max(self.rule.runs) :])
        alarm = self.rule.first(_ratios(tested), tested.values[:, P_VALUE])
        if alarm is None:
            return
        time = float(tested.times[alarm.row])
        if self.alarm is None or time <= self.alarm.time:
            self.alarm = FirstAlarm(time, tested.name(alarm.row), alarm.statistic)

    def _rule_for(self, tested: Trace) -> AlarmRule:
        n_rows = max(tested.n_rows, self._table.n_rows)
        rule = AlarmRule.of(_ratios(tested), self._screen.model, self._screen.alpha, n_rows)
        return rule if self._run is None else replace(rule, runs=(self._run, self._run))
