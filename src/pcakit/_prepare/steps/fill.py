"""`missing`: what becomes of gaps."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Floats, InputError, Positions, listed, stored
from pcakit._blocks import CellBlock
from pcakit._findings import advise
from pcakit._operator import LowRank
from pcakit._options.table import MISSING
from pcakit._prepare.estimates import Estimates
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import (
    HoldsMeans,
    OnCells,
)
from pcakit._prepare.step import Stage, learned
from pcakit._sources import Source, Table


@dataclass(frozen=True, eq=False)
class Fill(OnCells, HoldsMeans):
    """Under "drop", a row with a gap in any column loses its weight, and is filled only so that it spoils no sum."""

    name = "fill"
    stage = Stage.FILL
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
    values: Floats = learned()  # the observed means
    shrinkage: Floats = learned()  # for "iterative", how far each component is trusted in estimating a gap
    #: As models before format 4 did: by default they filled with means, and none gave a blank row NaN.
    warns_of_means: bool = False
    scores_blank_rows: bool = False
    acts: bool = False  # unless the rows at hand have gaps, no block need be searched for them
    estimates: Estimates | None = None
    added: LowRank | None = None  # what later steps take from the rows at hand

    @classmethod
    def asked(cls, missing: Any = None) -> Self:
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
        spread, estimates = moments.spread, self.estimates
        if np.count_nonzero(blank := spread.weight == 0):
            names = [moments.reader.name(int(column)) for column in moments.columns[blank]]
            raise InputError(
                f"Every value is missing in {listed(names)}.",
                advise("To leave that out, use", exclude=names) if len(names) <= 5 else "",
                advise("To leave out all that are mostly missing, use", min_observed=0.5),
            )
        acts = bool(estimates or np.count_nonzero((moments.found.spread if self.by_row else spread).gaps))
        estimates = estimates and estimates._replace(columns=moments.columns)
        if self.missing == "pairwise" and acts:  # each variance is that of the observed values
            moments.refuse(spread.weight <= moments.ddof, "Too few values are observed in {}. Leave that out.")
            squares = spread.squares * moments.divisor / (spread.weight - moments.ddof)
            moments = moments._replace(spread=spread._replace(squares=squares))
        if self.missing is None and acts and moments.is_gappy.any():
            moments = moments._replace(rank_of_observed=0)
        return type(self)(self.missing, spread.mean, self.shrinkage, acts=acts, estimates=estimates), moments

    def for_columns(self, read: Array, variables: Array) -> Self:
        return replace(self, values=self.values[variables]) if len(self.values) else self

    def for_fit(self, table: Table, columns: Positions, source: Source, memory: float) -> Self:
        default = table.origin.field.default_missing
        return replace(self, missing=default) if default and self.missing is None else self

    def with_means_of(self, moments: Moments) -> Self:
        """By default a gap stays at the mean. Under any other rule it was filled once and for all."""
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
        if self.estimates is not None and (gap := np.isnan((block := block.on_host()).values)).any():
            values = block.values.astype(float)
            (rows, columns), offsets = block.cells(gap), block.without_offsets()[1]
            values[gap] = self.estimates.at(rows, columns)
            if offsets is not None:  # which are still to be subtracted
                values[gap] += offsets[rows - block.span(ROWS).start]
            block = replace(block, values=values)
        if not len(self.values):
            return block
        span, added = block.span(COLUMNS), self.added
        if self.missing is not None:
            return block.filled(self.values[span])
        term = None if added is None else (added.rows[:, block.span(ROWS)], added.columns[:, span])
        return block.filled_closely(self.values[span], term)

    def fault(self, n_read: int, n_variables: int) -> str | None:
        shrinks = self.shrinkage.ndim == 1 and ((self.shrinkage >= 0) & (self.shrinkage <= 1)).all()
        sound = self.missing in (None, *MISSING) and self.values.shape == (n_variables,) and shrinks
        return None if sound else "an impossible rule for missing values"
