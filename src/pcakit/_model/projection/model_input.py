"""A table as a model reads it: which columns, through which steps, and a part at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pcakit import _kernels
from pcakit._base import Positions, Workers, default_threads, listed, option, warn
from pcakit._base.memory import using_budget
from pcakit._formats import looks_like_percent
from pcakit._model.result import Result
from pcakit._operator import Reader, Resources
from pcakit._prepare import Pipeline, learning
from pcakit._prepare.logged import look_logged
from pcakit._sources import NO_COLUMNS, Part, Table

#: The rows from which the unit of a column is judged.
_N_SAMPLED_ROWS = 200


class ModelInput:
    """A table that has been matched to a model. `beside` holds any covariates that the table lacks."""

    def __init__(self, result: Result, table: Table, beside: Any) -> None:
        self.result = result
        self._memory = result.training.memory
        self.table = result.layout.adapted(table)
        self.columns = result.layout.find_in(self.table)
        with using_budget(self._memory):
            self.steps = result.steps.for_new_rows(self.table, self.columns, beside)
        if learning.must_allow_for_gaps(self.steps):
            self.steps = learning.allowing_for_gaps(self.steps, len(self.columns))
        self.table.check_numeric(self.columns)

        absent = self.table.origin.absent
        #: The variables that the table lacks and reads as gaps, such as the variants that a cohort does not have.
        self.absent = NO_COLUMNS if absent is None else absent

    def parts(self, labels: bool | Positions) -> Iterator[Part]:
        """The table's parts, with all its labels, none, or those at these positions."""
        if isinstance(labels, bool):
            label_columns = self.result.layout.labels_in(self.table, self.columns) if labels else NO_COLUMNS
        else:
            label_columns = labels
        for part in self.table.parts(self.columns, label_columns, self._memory):
            if part.first_row == 0:
                self._warn_if_percentages(part)
                self._warn_if_logged(part)
            yield part

    def steps_for(self, part: Part) -> Pipeline:
        """The steps that prepare the rows of this part."""
        return self.steps.for_rows(rows_of(part))

    @contextmanager
    def reader(self, part: Part, *, uses_blas: bool) -> Iterator[Reader]:
        """A reader of the part's cells. Work that goes to BLAS gets one thread, since BLAS brings its own."""
        n_threads = 1 if uses_blas or _kernels.name == "numpy" else default_threads()
        with Workers(n_threads, limit_blas=False) as workers:
            resources = Resources(workers, self._memory)
            yield Reader(part.source, resources, self.result.layout.name, first_row=part.first_row)

    def _warn_if_percentages(self, part: Part) -> None:
        """Warns of columns that had a % sign in training, and now seem 100 times too large.

        Numbers that are not text have no spelling to settle their unit, and are taken as they are.
        """
        layout = self.result.layout
        units = layout.reading.get("units")
        if not units or part.source.is_remote or not part.source.n_rows:
            return
        too_large = []
        for column, sizes in enumerate(np.abs(part.source.sample(_N_SAMPLED_ROWS).toarray().T)):
            name = layout.name(column)
            if name not in units or units[name][0] != "%":
                continue
            nonzero = sizes[sizes > 0]
            if len(nonzero) and looks_like_percent(np.median(nonzero), units[name][1]):
                too_large.append(name)
        if too_large:
            warn(
                f"{listed(too_large)} had a % sign in training, where 12% was 0.12. Check that the units are the same."
            )

    def _warn_if_logged(self, part: Part) -> None:
        """Warns if a model of single cells' counts is given their logarithms."""
        steps = self.steps
        is_like_cells = steps.takes_logarithm and steps.column_shares is not None and steps.keep is not None
        if is_like_cells and not self.result.has_finding("logged") and look_logged(part.source):
            warn(
                "These values look logged already, and the model takes counts. Give raw ones, as with "
                + option("layer")
                + "."
            )


def rows_of(part: Part) -> slice:
    """Where the part's rows lie in its table."""
    return slice(part.first_row, part.first_row + part.source.n_rows)
