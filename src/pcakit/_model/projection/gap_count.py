"""The check of every cell of new rows, and the warnings about the gaps that it finds."""

from typing import NamedTuple

import numpy as np

from pcakit._base import ROWS, Floats, Positions, counted, option_value, warn
from pcakit._blocks import Block
from pcakit._model.gaps.completion import pairwise_shrinkage
from pcakit._model.gaps.least_squares import LEAST_OBSERVED
from pcakit._model.projection.gap_rule import GapRule
from pcakit._model.result import Result
from pcakit._operator import Reader
from pcakit._prepare import Pipeline, adjust, estimate_gaps, find_gaps
from pcakit._sources import NO_COLUMNS

#: Runs of rows that have gaps, each with the number in every row.
_GappyRuns = list[tuple[slice, Floats]]


class PartGaps(NamedTuple):
    """The gaps of one part, and what to do about them."""

    n_gaps: int
    by_row: Floats  # the number in each row
    filling_steps: Pipeline  # which fill them
    unscored_rows: Positions  # which get NaN for a result


class GapCount:
    """A running count of a table's gaps, so that there is one warning for all its parts."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self.n_gaps = 0
        self._n_rows_with_gaps = 0
        self._n_blank_rows = 0
        #: The rows for which least squares had too few cells. Whoever solves it adds to this.
        self.n_barely_observed = 0
        #: Whether the last measure got the gaps as they were, and so dealt with them itself.
        self.gaps_were_left = False

    def check_part(self, reader: Reader, steps: Pipeline) -> PartGaps:
        """Checks every cell of a part, and adds its gaps to the count."""
        by_row = _gaps_by_row(reader, refuses_gaps=steps.missing == "error")
        n_gaps = int(by_row.sum())
        if n_gaps and steps.takes_derivative:  # which spreads them, and so may leave a row no value
            by_row = _gaps_by_row(reader.through(steps.recoding.on_cells()), refuses_gaps=False)
        blank_rows = np.flatnonzero(by_row == reader.source.n_columns)
        self.n_gaps += n_gaps
        self._n_rows_with_gaps += int(np.count_nonzero(by_row))
        self._n_blank_rows += len(blank_rows)

        if steps.missing == "drop":
            unscored_rows = np.flatnonzero(by_row)
        elif steps.skips_blank_rows:
            unscored_rows = blank_rows
        else:
            unscored_rows = NO_COLUMNS
        filling_steps = _filling_steps(self._result, reader, steps, has_gaps=n_gaps > 0)
        return PartGaps(n_gaps=n_gaps, by_row=by_row, filling_steps=filling_steps, unscored_rows=unscored_rows)

    def warn(self, rule: GapRule) -> None:
        """Tells the user what became of the gaps that were counted."""
        steps = self._result.steps
        centres_blank_rows = steps.missing == "pairwise" and steps.scores_blank_rows and not self.gaps_were_left
        if self._n_blank_rows and centres_blank_rows:
            warn(f"Wholly blank, and so placed at the centre: {counted(self._n_blank_rows, 'row')}.")
        if self.n_barely_observed:
            rows = counted(self.n_barely_observed, "row")
            warn(f"The result is NaN for {rows} with under {LEAST_OBSERVED:.0%} of the values observed.")
        if self.n_gaps:
            self._warn_of_treatment(rule)

    def _warn_of_treatment(self, rule: GapRule) -> None:
        steps = self._result.steps
        values = counted(self.n_gaps, "missing value")
        rows = counted(self._n_rows_with_gaps, "row")
        if steps.missing is None and not self._result.has_finding("gaps"):  # or else the fit has warned
            message = f"Estimated {values} in {rows} from the rest of the row."
            if self._n_blank_rows:
                message += f" The result is NaN for {counted(self._n_blank_rows, 'row')} with no value."
            warn(message)
        elif steps.warns_of_means and (rule.uses_observed_cells or self.gaps_were_left):
            warn(f"Scored {rows} with missing values on the observed values alone.")
        elif steps.warns_of_means:
            warn(f"Filled {values} in {rows} with the training means.")
        elif steps.missing == "drop":
            warn(
                f"The result is NaN for {rows} with missing values, since the model has "
                + option_value(missing="drop")
                + "."
            )


def _gaps_by_row(reader: Reader, *, refuses_gaps: bool) -> Floats:
    """The number of gaps in each row, from a pass that also refuses any infinity."""

    def add_block(runs: _GappyRuns, block: Block) -> None:
        reader.refuse_infinity(block)
        if refuses_gaps:
            reader.refuse_gaps(block)
        counts = block.gaps_by_row()
        if not counts.any():
            return
        rows = block.span(ROWS)
        if runs and runs[-1][0] == rows:  # blocks of columns all span the same rows
            counts = counts + runs.pop()[1]
        runs.append((rows, counts))

    by_row = np.zeros(reader.source.n_rows)
    runs: _GappyRuns = reader.fold(reader.source.axes[0], list, add_block, list.extend)
    for rows, counts in runs:
        by_row[rows] += counts
    return by_row


def _filling_steps(result: Result, reader: Reader, steps: Pipeline, *, has_gaps: bool) -> Pipeline:
    """Steps that fill a part's gaps: with estimates if the fit made such, and otherwise with means."""
    estimates = None
    if has_gaps and steps.missing in ("iterative", "pairwise"):
        rows, variables = find_gaps(reader, steps)
        if len(rows):  # the gaps may all lie in columns that were not selected
            if steps.missing == "pairwise":
                steps = adjust.with_shrinkage(steps, pairwise_shrinkage(result))
            estimates = estimate_gaps(reader, steps, (rows, variables), result.components, result.training.deviation)
    return adjust.filling_gaps(steps, estimates)
