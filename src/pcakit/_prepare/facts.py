"""What the steps of a pipeline do, as the rest of pcakit needs to know it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pcakit._base import Floats, Positions

_NOTHING = np.zeros(0)


class Facts:
    """The attributes by which code outside `_prepare` knows a pipeline, so that it never looks for a particular step.

    Each step gives values for some of them in its `facts`, and a later step's value holds over an earlier one's.
    """

    # Categories
    codes_categories: bool = False
    #: The categories of each coded column, by its name. Their indicators are the last variables.
    levels: Mapping[str, Sequence[str]] = {}
    n_indicators: int = 0

    # Normalising and transforming
    normalises: bool = False
    takes_logarithm: bool = False
    #: Whether large values are drawn in, by a logarithm or by a transform that is like one.
    compresses: bool = False
    #: Whether cells are mixed with their neighbours along the row. That spreads gaps, and cannot be undone.
    takes_derivative: bool = False
    #: Whether some step is meant for counts, in which a filter may have left out the rare columns.
    is_for_counts: bool = False
    #: If rows are brought to one total, each column's share of the training rows' totals. It may be empty.
    column_shares: Floats | None = None
    #: Whether every row has the same sum afterwards, which takes a dimension from the data.
    ties_sum: bool = False
    #: Whether each row's mean logarithm is subtracted.
    centres_logarithms: bool = False
    #: The value of `normalize`, if a row that lacks some columns cannot be normalised.
    needs_all_columns: str | None = None
    #: What a row has if it cannot be normalised.
    empty_row: str = "a total of 0"
    #: What becomes of a value that was not detected.
    undetected: float = 0.0
    #: Whether gaps are taken as values below detection.
    fills_low: bool = False

    # Selecting
    #: How many columns are to be kept, if they are chosen.
    n_selected: int | None = None
    #: The variables among the columns read, unless they all are.
    keep: Positions | None = None
    #: Whether every column has been checked already, so that the first pass need see only the chosen ones.
    selects_early: bool = False
    #: Whether the choice is still to be made in a preview.
    selects_in_preview: bool = False

    # Gaps
    #: The rule for gaps, as the option `missing` names it.
    missing: str | None = None
    #: The means of the observed values.
    fill_values: Floats = _NOTHING
    #: With missing="iterative", how far each component is trusted in estimating a gap.
    shrinkage: Floats = _NOTHING
    #: Models from before format 4 filled with means by default, and none gave a blank row NaN.
    warns_of_means: bool = False
    scores_blank_rows: bool = False

    # Covariates
    removes_covariates: bool = False
    #: The degrees of freedom that the covariates took from the training rows.
    rank: int = 0
    #: The covariates whose effect is kept.
    protected: Sequence[str] = ()
    #: Values for each training row that the user gave beside the table.
    beside: Any = None

    # Centring, scaling and clipping
    is_centred: bool = True
    #: What is subtracted from each variable: zeros if they are not centred.
    mean: Floats = _NOTHING
    #: "none", "unit", "pareto", "binomial" or "given". Before a fit, None leaves it to the kind of data.
    scale_rule: str | None = None
    #: What each variable is divided by: ones if they are not scaled.
    divisors: Floats = _NOTHING
    #: Any weights on the variables' variances; and their roots, by which the divisors have been divided.
    column_weights: Floats | None = None
    weight_roots: Floats | float = 1.0
    #: Before a fit, the user's own divisors.
    given_divisors: Any = None
    #: If values are clipped, each variable's least and greatest before centring and scaling.
    bounds: tuple[Floats, Floats] | None = None

    @property
    def keep_or_all(self) -> Positions | slice:
        """An index that picks the variables from the columns read."""
        return slice(None) if self.keep is None else self.keep

    def n_variables(self, n_columns: int) -> int:
        """How many variables come of this many columns."""
        return n_columns if self.n_selected is None else min(n_columns, self.n_selected)

    @property
    def coding(self) -> tuple[Mapping[str, Sequence[str]], str | None] | None:
        """What a table needs to make the categories' columns: their levels, and the rule for gaps."""
        return (self.levels, self.missing) if self.codes_categories else None

    @property
    def estimates_gaps(self) -> bool:
        """Whether a new row's gaps are estimated from the rest of it."""
        return self.missing in (None, "iterative", "pairwise")

    @property
    def skips_blank_rows(self) -> bool:
        """Whether a row with no value takes no part, and scores NaN."""
        return self.estimates_gaps and not self.scores_blank_rows

    @property
    def fills_with_zeros(self) -> bool:
        """Whether a cell that is filled with the mean is 0 once prepared."""
        moves_cells = self.rank > 0 or self.bounds is not None
        return self.missing in ("mean", "pairwise") and self.is_centred and not moves_cells
