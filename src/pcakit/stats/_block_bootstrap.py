"""Resampling of rows that are not independent: copies are drawn together, and a series is drawn in runs."""

from typing import NamedTuple

import numpy as np

from pcakit._base import Floats, Positions
from pcakit._model.summaries.dependence import (
    MAX_COPIES,
    MIN_REPEATED,
    are_mostly_single,
    autocovariances,
    correlation_times,
    groups_of_copies,
    has_regimes,
    is_serial,
    row_keys,
    tie_by_chance,
)

#: The first so many rows show whether the rows are a series, and give its correlation time.
_SERIES_ROWS = 20_000
#: Runs are kept short enough for a resample to have this many.
_MIN_RUNS = 6


class BlockBootstrap(NamedTuple):
    """The circular block bootstrap (Künsch, Annals of Statistics 17, 1989).

    It draws runs of consecutive *units*. A unit is a row together with its copies.
    """

    rows: Positions  # the rows that take part
    units: Positions  # the unit of each of those rows; units are numbered in their order
    run_length: int
    correlation_time: float  # of a typical squared score

    @classmethod
    def of(cls, scores: Floats, variables: Floats, repeats: Floats) -> "BlockBootstrap | None":
        """The way to resample rows with these scores, or None if they are independent.

        `variables` are the first few, since the table may be sorted by them, or they may be its slowest.
        """
        has_counts = repeats.max() > 1 or (repeats != np.rint(repeats)).any()
        if has_counts:  # which say for themselves how often a row was seen
            return None
        rows = np.flatnonzero(repeats)
        scores = scores[rows]
        if tie_by_chance(variables[rows]):
            units = first_rows = np.arange(len(rows))
        else:
            units, first_rows = _units_of_copies(scores)
        n_units = len(first_rows)

        early = first_rows[:_SERIES_ROWS]
        series = scores[early]
        coordinates = np.hstack([variables[rows[early]], series])
        if not is_serial(coordinates) or has_regimes(coordinates):
            if n_units == len(rows):
                return None
            return cls(rows=rows, units=units, run_length=1, correlation_time=1.0)

        squares = np.square(series - series.mean(axis=0))
        times = correlation_times(autocovariances(squares), len(series))
        # This length balances the bias of short runs against the noise of few (Hall, Horowitz and Jing, 1995).
        best_length = 1.2 * times.max() ** (2 / 3) * n_units ** (1 / 3)
        run_length = round(min(best_length, n_units / _MIN_RUNS))
        return cls(rows=rows, units=units, run_length=run_length, correlation_time=float(times.mean()))

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    @property
    def n_independent(self) -> float:
        """How many independent observations the rows amount to: Kish's number for the units, over the time."""
        sizes = np.bincount(self.units)
        return float(sizes.sum() ** 2 / (sizes @ sizes) / self.correlation_time)

    @property
    def widening(self) -> float:
        """The factor by which intervals must be widened, because resamples vary too little.

        Runs lose the correlation across their ends, and vary about the mean of the same rows.
        """
        time = self.correlation_time
        lost_at_ends = min((time - 1 / time) / (2 * self.run_length), 0.5)
        lost_to_mean = self.run_length / self.n_units
        return float(((1 - lost_at_ends) * (1 - lost_to_mean)) ** -0.5)

    def resampled(self, n_rows: int, rng: np.random.Generator) -> Floats:
        """How often each of the table's rows comes up in one resample."""
        n_units = self.n_units
        n_runs = -(-n_units // self.run_length)
        starts = rng.integers(n_units, size=n_runs)
        runs = starts[:, None] + np.arange(self.run_length)
        drawn_units = runs.ravel()[:n_units] % n_units
        repeats = np.zeros(n_rows)
        repeats[self.rows] = np.bincount(drawn_units, minlength=n_units)[self.units]
        return repeats


def _units_of_copies(scores: Floats) -> tuple[Positions, Positions]:
    """Each row's unit, and each unit's first row. A value that is common is so by chance, and its rows stay apart."""
    rows = np.arange(len(scores))
    groups = groups_of_copies(row_keys(scores, np.zeros(len(scores))))
    _, first_of_group, sizes = np.unique(groups, return_index=True, return_counts=True)
    n_repeated = len(rows) - len(sizes)
    if n_repeated < MIN_REPEATED or not are_mostly_single(sizes):
        return rows, rows
    first_of_unit = np.where(sizes[groups] <= MAX_COPIES, first_of_group[groups], rows)
    first_rows, units = np.unique(first_of_unit, return_inverse=True)
    return units, first_rows
