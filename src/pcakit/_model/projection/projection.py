"""`Projection`, through which the other parts score or measure the rows of a table."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pcakit._base import Array, Floats, Positions, warn
from pcakit._model.projection.gap_count import GapCount
from pcakit._model.projection.gap_rule import GapRule
from pcakit._model.projection.in_use import scores_in_use
from pcakit._model.projection.model_input import ModelInput
from pcakit._model.projection.narrow import NarrowMeasure
from pcakit._model.projection.scores import Scoring, Unbiasing
from pcakit._model.projection.strips import Measured, each_row, each_strip
from pcakit._model.result import Result
from pcakit._prepare import Pipeline
from pcakit._sources import Part, Table


class Projection:
    """Takes a table through a model a part at a time, and counts its gaps for one warning at the end.

    Parameters
    ----------
    beside
        The rows' values of the covariates, if the table does not hold them.
    unbiased
        Whether to undo the shrinkage of the scores, or a mask of the rows for which to. A model that knows its members
        takes None or True for all the other rows. Any other model takes None for no rows. Such rows, and genotypes, are
        scored on their observed cells.
    as_fitted
        Fill the gaps of the rows that are not new as the fit filled them.
    imputes
        The best guess of each gap is wanted, and not the scores. There is then no warning of gaps.
    """

    def __init__(
        self,
        result: Result,
        table: Table,
        beside: Any = None,
        unbiased: bool | Array | None = False,
        as_fitted: bool = False,
        imputes: bool = False,
    ) -> None:
        self._input = ModelInput(result, table, beside)
        unbiasing = Unbiasing(result, unbiased)
        self._rule = GapRule(self._input, has_new_rows=unbiasing.has_new_rows, as_fitted=as_fitted, imputes=imputes)
        self._count = GapCount(result)
        self._scoring = Scoring(self._input, self._rule, self._count, unbiasing)
        self._has_new_rows = unbiasing.has_new_rows
        self._warns_of_gaps = not imputes and not self._rule.drops_no_data
        #: Marks the rows whose shrinkage was undone, in the part that was scored last.
        self.is_new: Array = np.zeros(0, bool)

    @property
    def n_gaps(self) -> int:
        """The number of gaps in the parts so far."""
        return self._count.n_gaps

    def parts(self, labels: bool | Positions = False) -> Iterator[Part]:
        """The table's parts, with all its labels, none, or those at these positions. Warnings follow the last part."""
        yield from self._input.parts(labels)
        if self._warns_of_gaps:
            self._count.warn(self._rule)
        for caution in self._input.table.transform_warnings(self._input.result.findings):
            warn(caution)

    def steps_for(self, part: Part) -> Pipeline:
        """The steps that prepare the rows of this part."""
        return self._input.steps_for(part)

    def scores(self, part: Part, directions: Floats) -> Array:
        """The products of the part's prepared rows with these directions. It also sets `is_new`."""
        scores, self.is_new = self._scoring.of_part(part, directions)
        return scores

    def plain_scores(self, part: Part, whiten: bool) -> Array:
        """`scores` on the model's own directions, which a compact model need not build for sparse rows."""
        is_plain = not (self._rule.uses_least_squares or self._has_new_rows)
        scores = scores_in_use(self._input, part, whiten) if is_plain else None
        if scores is None:
            return self.scores(part, self._input.result.directions(whiten))
        self.is_new = np.zeros(len(scores), bool)
        return scores

    def scores_on_device(self, directions: Floats) -> Any:
        """The scores of an array on a card, without leaving the card. None if any cell needs a closer look."""
        return self._scoring.on_device(directions)

    def each_row(
        self,
        part: Part,
        measure: Callable[..., Floats],
        with_leverage: bool = False,
        with_gaps: bool = False,
        narrow: NarrowMeasure | None = None,
    ) -> Floats:
        """What `measure` gives for each row of the part. It is called with dense strips of prepared rows.

        `with_leverage` passes it their leverage too. `with_gaps` leaves it the gaps that would be filled with means.
        `narrow` gives the same measure for fewer variables, which spares a compact model its empty columns.
        """
        leaves_gaps = with_gaps and self._rule.can_leave_gaps
        self._count.gaps_were_left = leaves_gaps
        return each_row(
            self._input,
            self._rule,
            self._count,
            part,
            measure,
            with_leverage=with_leverage,
            leaves_gaps=leaves_gaps,
            narrow=narrow,
        )

    def strips(self, part: Part, measure: Callable[[int, Floats], Measured]) -> list[Measured]:
        """What `measure` gives for each strip of the part.

        It is called with the position of the strip's first row, and with the prepared rows, which keep their gaps.
        """
        with self._input.reader(part, uses_blas=True) as reader:
            return each_strip(reader, self._input.steps_for(part), measure)

    def total(self, part: Part, measure: Callable[[int, Floats], Floats]) -> Floats:
        """The sum over the part's strips of what `measure` gives. It is called as by `strips`."""
        return np.asarray(np.sum(self.strips(part, measure), axis=0))

    def chosen_rows(self, part: Part, rows: Positions, measure: Callable[[Floats], Floats]) -> list[Floats]:
        """What `measure` gives for runs of these ascending rows of the table, prepared but with their gaps."""

        def measure_chosen(first_row: int, z: Floats) -> Floats:
            z[:, self._input.absent] = np.nan
            start, stop = np.searchsorted(rows, [first_row, first_row + len(z)])
            return measure(z[rows[start:stop] - first_row])

        return self.strips(part, measure_chosen)
