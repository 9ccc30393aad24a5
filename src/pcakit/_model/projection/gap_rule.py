"""Which way the gaps of a table are treated. That follows from the model, the table, and what is asked for.

- By default a gap takes its expected value, given the rest of its row (`estimates.py`).
- Genotypes, rows that are to be unbiased, and a table with absent variables are scored by least squares on each row's
  observed cells (`least_squares.py`).
- Otherwise the model's own `missing` applies, and its steps fill the gaps.
"""

from functools import cached_property

from pcakit._base import InputError, option_value
from pcakit._model.gaps.estimates import GapEstimates
from pcakit._model.gaps.least_squares import check_enough_present
from pcakit._model.projection.model_input import ModelInput


class GapRule:
    """The treatment of one table's gaps. It refuses a table whose absent variables the model cannot do without."""

    def __init__(self, data: ModelInput, *, has_new_rows: bool, as_fitted: bool, imputes: bool) -> None:
        self._result = data.result
        self._imputes = imputes
        missing = data.steps.missing
        fills_means = missing in (None, "mean")

        #: Whether some variables are absent from every row.
        self.has_absent = len(data.absent) > 0
        #: Whether a row with a gap is a raster's no-data, which score NaN without a word.
        self.drops_no_data = missing == "drop" and data.table.origin.field.has_no_data
        #: Whether gaps take their expected values.
        self.expects_gaps = missing is None and not self.has_absent
        #: Whether even the rows that are not new are scored on their observed cells, as genotypes are.
        self.solves_all_rows = "alleles" in data.result.layout.traits and not as_fitted
        #: Whether any rows are scored on their observed cells, in place of being filled with means.
        self.uses_observed_cells = fills_means and (has_new_rows or self.solves_all_rows)
        #: Whether least squares is needed, either for those rows or for the absent variables.
        self.uses_least_squares = self.uses_observed_cells or self.has_absent
        #: Whether a measure that asks for the gaps may have them.
        self.can_leave_gaps = fills_means or missing == "pairwise"

        if self.has_absent:
            _check_takes_absent(data, fills_means=fills_means)

    @cached_property
    def estimates(self) -> GapEstimates:
        """The expected values of gaps. They are set up on first use, so a table without gaps pays nothing."""
        return GapEstimates(self._result, for_scores=not self._imputes)


def _check_takes_absent(data: ModelInput, *, fills_means: bool) -> None:
    """Refuses unless least squares can score rows that lack the absent variables."""
    steps = data.steps
    if not fills_means or steps.recoding or not steps.is_centred:
        ending = f", and no {steps.recoding.not_affine}." if steps.recoding else "."
        raise InputError(
            data.table.origin.cautions[0], " That needs a centred model with ", option_value(missing="mean"), ending
        )
    check_enough_present(data.result.components, data.absent)
