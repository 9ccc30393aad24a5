"""Resampling rows that are not independent: copies are drawn together, and a series in runs."""

from typing import NamedTuple

import numpy as np

from pcakit._base import Floats, Positions
from pcakit._model.dependence import (
    LEAST_REPEATED,
    MOST_COPIES,
    are_mostly_single,
    autocovariances,
    correlation_times,
    groups_of_copies,
    has_regimes,
    is_serial,
    row_keys,
    tie_by_chance,
)

#: The first so many rows show whether they are a series, and its correlation time.
_SERIES_ROWS = 20_000
_LEAST_RUNS = 6


class Runs(NamedTuple):
    """The circular block bootstrap (Künsch, Annals of Statistics 17, 1989) of units, each a row with its copies."""

    rows: Positions  # that take part
    units: Positions  # of each of those, numbered in their order
    length: int
    time: float  # the correlation time of a typical squared score

    @classmethod
    def of(cls, scores: Floats, variables: Floats, repeats: Floats) -> "Runs | None":
        """None if the rows are independent. Counts say themselves how often a row was seen.

        `variables` are the first few, by which the table may be sorted, or which may be its slowest.
        """
        if repeats.max() > 1 or (repeats != np.rint(repeats)).any():
            return None
        rows = np.flatnonzero(repeats)
        scores, each = scores[rows], np.arange(len(rows))
        units, firsts = (each, each) if tie_by_chance(variables[rows]) else _units(scores)
        series = scores[firsts[:_SERIES_ROWS]]
        coordinates = np.hstack([variables[rows[firsts[:_SERIES_ROWS]]], series])
        if not is_serial(coordinates) or has_regimes(coordinates):
            return cls(rows, units, 1, 1.0) if len(firsts) < len(rows) else None
        times = correlation_times(autocovariances(np.square(series - series.mean(axis=0))), len(series))
        # The length that balances the bias of short runs against the noise of few (Hall, Horowitz and Jing, 1995).
        length = min(1.2 * times.max() ** (2 / 3) * len(firsts) ** (1 / 3), len(firsts) / _LEAST_RUNS)
        return cls(rows, units, round(length), float(times.mean()))

    @property
    def n_units(self) -> int:
        return int(self.units.max()) + 1

    @property
    def n_independent(self) -> float:
        """Kish's number for the units, over the correlation time."""
        sizes = np.bincount(self.units)
        return float(sizes.sum() ** 2 / (sizes @ sizes) / self.time)

    @property
    def widening(self) -> float:
        """Runs lose the correlation across their ends, and vary too little about the mean of the same rows."""
        across_ends = min((self.time - 1 / self.time) / (2 * self.length), 0.5)
        return float(((1 - across_ends) * (1 - self.length / self.n_units)) ** -0.5)

    def drawn(self, n_rows: int, rng: np.random.Generator) -> Floats:
        """How often each row comes up."""
        n = self.n_units
        starts = rng.integers(n, size=-(-n // self.length))
        chosen = (starts[:, None] + np.arange(self.length)).ravel()[:n] % n
        found = np.zeros(n_rows)
        found[self.rows] = np.bincount(chosen, minlength=n)[self.units]
        return found


def _units(scores: Floats) -> tuple[Positions, Positions]:
    """Each row's unit, and each unit's first row. A value that is common is so by chance, and its rows stay apart."""
    groups, rows = groups_of_copies(row_keys(scores, np.zeros(len(scores)))), np.arange(len(scores))
    _, firsts, sizes = np.unique(groups, return_index=True, return_counts=True)
    if len(rows) - len(sizes) < LEAST_REPEATED or not are_mostly_single(sizes):
        return rows, rows
    firsts, units = np.unique(np.where(sizes[groups] <= MOST_COPIES, firsts[groups], rows), return_inverse=True)
    return units, firsts
