"""What a small fit leaves until it is read: its sample of rows, and the notes that can neither warn nor stop."""

from functools import cached_property

import numpy as np

from pcakit._base import tuning
from pcakit._diagnosis.fit_findings import Notes
from pcakit._findings import Finding
from pcakit._fit.stages.sample import Draw
from pcakit._job import Options, Outcome
from pcakit._model.sampling.sample import MAX_VARIABLES, Sample
from pcakit._sources import Table


def snapshot_if_small(table: Table, options: Options) -> Table:
    """The table with a copy of the cells, if that takes about as much memory as a sample of its rows would.

    What is left until later can then read them, whatever the user has done with the data meanwhile.
    """
    max_cells = min(2 * tuning.SAMPLED_ROWS * MAX_VARIABLES, tuning.SMALL_CELLS, options.memory / 256)
    is_small = table.n_columns <= MAX_VARIABLES and table.n_rows * table.n_columns <= max_cells
    return table.snapshot() if is_small and options.weights is None else table


def can_wait(outcome: Outcome, draw: Draw | None) -> bool:
    """Whether the sample and the notes need no cell of the user's, and no thread or file of the fit."""
    is_self_contained = outcome.job.table.is_snapshot and outcome.job.options.weights is None
    return is_self_contained and outcome.steps.is_standard and (draw is None or draw.is_slice)


class LateWork:
    """Does that work when it is first asked for. It holds rows, so it must never leave the process."""

    def __init__(self, outcome: Outcome, draw: Draw | None, notes: Notes) -> None:
        self._notes = notes
        self._outcome = outcome
        self._draw = draw

    @cached_property
    def _sample(self) -> Sample | None:
        with np.errstate(all="ignore"):  # as in the fit
            return None if self._draw is None else self._draw.sample()

    def sample(self) -> Sample:
        assert self._sample is not None
        return self._sample

    def notes(self) -> tuple[Finding, ...]:
        with np.errstate(all="ignore"):
            return self._notes(self._outcome, self._sample)
