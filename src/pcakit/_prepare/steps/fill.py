"""`missing`: what becomes of gaps."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Floats, InputError, Positions, listed, stored
from pcakit._base.arithmetic import has_any, scattered
from pcakit._blocks import CellBlock
from pcakit._findings import advise
from pcakit._operator import LowRank
from pcakit._options.table import MISSING
from pcakit._prepare.estimates import Estimates
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import HoldsMeans, OnCells
from pcakit._prepare.step import Phase, learned
from pcakit._sources import Source, Table


@dataclass(frozen=True, eq=False)
class Fill(OnCells, HoldsMeans):
    """Fills each gap with its variable's mean, or with an estimate of its own.

    Under "drop", a row with a gap in any column loses its weight, and is filled only so that it spoils no sum.
    """

    name = "fill"
    phase = Phase.FILL
    options = ("missing",)
    saved: ClassVar = {
        "missing": stored.or_none(stored.is_text),
        "values": stored.is_vector,
        "shrinkage": stored.is_vector,
        "warns_of_means": stored.is_flag,
        "scores_blank_rows": stored.is_flag,
    }
    is_standard = True
    takes_any_row = True

    #: With None, the fit rests on the observed cells alone, and a gap is filled so that it is 0 once prepared.
    missing: str | None = None
    #: The means of the observed values.
    values: Floats = learned()
    #: For "iterative", how far each component is trusted in estimating a gap.
    shrinkage: Floats = learned()
    #: These two keep the ways of models before format 4: by default they filled with means, and none gave a blank
    #: row NaN.
    warns_of_means: bool = False
    scores_blank_rows: bool = False

    #: Unless the rows at hand have gaps, no block need be searched for them.
    acts: bool = False
    #: Values for the gaps of the rows at hand, which come before the means.
    estimates: Estimates | None = None
    #: What later steps take from the rows at hand, which is added to each fill.
    added: LowRank | None = None

    @classmethod
    def asked(cls, missing: str | None = None) -> Self:
        return cls(missing, acts=missing == "drop")

    def facts(self) -> dict[str, Any]:
        return {
            "missing": self.missing,
            "fill_values": self.values,
            "shrinkage": self.shrinkage,
            "warns_of_means": self.warns_of_means,
            "scores_blank_rows": self.scores_blank_rows,
        }

    def learn(self, moments: Moments) -> tuple[Self, Moments]:
        spread = moments.spread
        if np.count_nonzero(spread.weight) < len(spread.weight):
            raise _blank_variables_error(moments, spread.weight == 0)

        estimates = self.estimates
        if estimates is not None:
            estimates = estimates._replace(columns=moments.columns)
        # A row is dropped for a gap in any column, even in one that is not selected.
        gaps = moments.survey.spread.gaps if self.by_row else spread.gaps
        acts = estimates is not None or has_any(gaps)

        if acts and self.missing == "pairwise":
            moments = _with_observed_variances(moments)
        elif acts and self.missing is None and moments.is_gappy.any():
            moments = moments._replace(rank_of_observed=0)
        fitted = type(self)(self.missing, values=spread.mean, shrinkage=self.shrinkage, acts=acts, estimates=estimates)
        return fitted, moments

    @property
    def skips_empty_columns(self) -> bool:
        return self.estimates is None and not len(self.values)

    def with_empty_columns(self, asked: Self, columns: Positions, width: int) -> Self:
        return replace(self, values=scattered(self.values, columns, width))

    def for_columns(self, read: Array, variables: Array) -> Self:
        return replace(self, values=self.values[variables]) if len(self.values) else self

    def for_fit(self, table: Table, columns: Positions, source: Source, memory: float) -> Self:
        default = table.origin.field.default_missing
        if default is None or self.missing is not None:
            return self
        return replace(self, missing=default, acts=self.acts or default == "drop")

    def with_means_of(self, moments: Moments) -> Self:
        """Follows the means under the default rule, which keeps a gap at the mean. Other rules fill it for good."""
        return self if moments.rank_of_observed is None else replace(self, values=moments.spread.mean)

    def beside_term(self, term: LowRank) -> Self:
        return replace(self, added=term) if self.missing is None else self

    def as_saved(self) -> Self:
        return super().as_saved() if self.acts else self

    @property
    def by_cell(self) -> bool:
        return self.by_row or self.estimates is not None or self.missing is None

    @property
    def by_row(self) -> bool:
        return self.missing == "drop"

    def row_sums(self, raw: CellBlock) -> Floats:
        return raw.gaps_by_row()

    def apply(self, block: CellBlock, sums: Floats | None) -> CellBlock:
        if sums is not None and sums.any():
            block = replace(block, weights=np.where(sums > 0, 0, block.row_weights()))
        if self.estimates is not None:
            block = _with_estimates(block.on_host(), self.estimates)
        if not len(self.values):  # before the fit, it only drops rows
            return block
        means = self.values[block.span(COLUMNS)]
        if self.missing is not None:
            return block.filled(means)
        return block.filled_closely(means, None if self.added is None else self.added.factors_in(block))

    def fault(self, n_read: int, n_variables: int) -> str | None:
        shrinks = self.shrinkage.ndim == 1 and ((self.shrinkage >= 0) & (self.shrinkage <= 1)).all()
        is_sound = self.missing in (None, *MISSING) and self.values.shape == (n_variables,) and shrinks
        return None if is_sound else "an impossible rule for missing values"


def _blank_variables_error(moments: Moments, is_blank: Array) -> InputError:
    names = [moments.reader.name(int(column)) for column in moments.columns[is_blank]]
    return InputError(
        f"Every value is missing in {listed(names)}.",
        advise("To leave that out, use", exclude=names) if len(names) <= 5 else "",
        advise("To leave out all that are mostly missing, use", min_observed=0.5),
    )


def _with_observed_variances(moments: Moments) -> Moments:
    """The moments with sums of squares that give each variable the variance of its observed values."""
    spread = moments.spread
    moments.refuse(spread.weight <= moments.ddof, "Too few values are observed in {}. Leave that out.")
    squares = spread.squares * moments.divisor / (spread.weight - moments.ddof)
    return moments._replace(spread=spread._replace(squares=squares))


def _with_estimates(block: CellBlock, estimates: Estimates) -> CellBlock:
    """The block with its gaps at their estimates. A gap that has none stays NaN."""
    is_gap = np.isnan(block.values)
    if not is_gap.any():
        return block
    values = block.values.astype(float)
    rows, columns = block.cells(is_gap)
    values[is_gap] = estimates.at(rows, columns)
    _, offsets = block.without_offsets()
    if offsets is not None:  # which are still to be subtracted
        values[is_gap] += offsets[rows - block.span(ROWS).start]
    return replace(block, values=values)
