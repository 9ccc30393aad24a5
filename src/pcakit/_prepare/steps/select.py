"""`top_variable`, `rank_by` and `batch`: only the columns that vary most."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import (
    Array,
    Floats,
    InputError,
    Positions,
    listed,
    option_name,
    option_value,
    stored,
)
from pcakit._blocks import CellBlock, Spread
from pcakit._findings import advise, note, warning
from pcakit._operator import Survey, survey
from pcakit._options.table import RANKINGS
from pcakit._prepare import ranking
from pcakit._prepare.covariates import are_names, combinations, find_columns, given_values, read_columns
from pcakit._prepare.logged import look_logged
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import (
    OnCells,
    Preview,
    Previews,
    ReadsLabels,
    Recodes,
    Selects,
)
from pcakit._prepare.step import Stage
from pcakit._sources import Source, Table
from pcakit._sources.row_values import ByRow


@dataclass(frozen=True, eq=False)
class _Unlogged(OnCells):
    def apply(self, block: CellBlock, sums: None) -> CellBlock:
        return block.mapped("expm1")


@dataclass(frozen=True, eq=False)
class Select(Selects, Previews, ReadsLabels):
    name = "select"
    stage = Stage.SELECT
    options = ("top_variable", "rank_by", "batch", "weight_kind")
    saved: ClassVar = {
        "count": stored.is_count,
        "keep": stored.or_none(stored.are_positions),
        "rank_by": stored.is_text,
    }
    by_cell = False

    count: int
    #: The choice, ascending, once it is made. None again in a model that reads no other columns.
    keep: Positions | None = None
    rank_by: str = "variance"
    batch: Any = None  # as it was given
    batches: ByRow | None = None  # of each row
    #: Whether every column has been checked already, so that the first pass need see only the chosen ones.
    is_early: bool = False
    weight_kind: str | None = None

    @classmethod
    def asked(
        cls, top_variable: Any = None, rank_by: Any = None, batch: Any = None, weight_kind: Any = None
    ) -> Self | None:
        if top_variable is None:
            return None
        return cls(top_variable, None, rank_by or "variance", batch, weight_kind=weight_kind)

    def facts(self) -> dict[str, Any]:
        return {
            "n_selected": self.count,
            "keep": self.keep,
            "selects_early": self.is_early,
            "selects_in_preview": self.previews,
        }

    @property
    def reads_labels(self) -> bool:
        return self.batch is not None

    def has_values_beside(self, table: Table) -> bool:
        return self.batch is not None and not are_names(self.batch, table)

    def side_columns(self, table: Table) -> list[int]:
        return (
            []
            if self.batch is None or self.has_values_beside(table)
            else list(find_columns("batch", self.batch, table))
        )

    def for_fit(self, table: Table, columns: Positions, source: Source, memory: float) -> Self:
        if self.batch is None:
            return self
        if self.has_values_beside(table):
            found = given_values("batch", self.batch, table)
        else:
            found = read_columns(table, dict.fromkeys(self.side_columns(table), True))
        batches, n_batches = combinations(found)
        if n_batches > len(batches) / 2 or 200 * n_batches * len(columns) > memory:
            raise InputError(
                option_name("batch"),
                f": {listed([own.name for own in found])} makes {n_batches:,} batches of {len(batches):,} rows, "
                "which is too many. Name a label with few levels, such as the sample.",
            )
        return replace(self, batches=batches[:] if source.is_remote else batches)

    @property
    def previews(self) -> bool:
        return self.keep is None and (self.rank_by != "variance" or self.batches is not None)

    def previewed(self, preview: Preview) -> Self:
        if self.count >= preview.reader.source.n_columns:
            return self
        reader = preview.through(self._steps_to_rank_after(preview))
        whole = preview.raw.spread  # which also checks every cell
        if self.batches is not None:
            spreads = ranking.spreads_by_batch(reader, self.batches)
        else:
            spreads = [whole if reader.steps == preview.reader.steps else survey(reader, False).spread]
        unit = self._weight_of_one_row(preview.raw)
        spreads = [spread._replace(weight=spread.weight / unit, squares=spread.squares / unit) for spread in spreads]
        if self.rank_by == "variance":
            keep = self._highest(ranking.by_variance(spreads))
        elif any((own.mean < 0).any() for own in spreads):
            raise InputError(
                option_value(rank_by=self.rank_by),
                " is for counts, and some are negative.",
                advise("Use", rank_by="variance"),
            )
        elif self.rank_by == "vst":
            keep = np.sort(ranking.by_vst(reader, spreads, self.batches, self.count, unit)[: self.count])
        else:
            keep = np.sort(ranking.by_dispersion(spreads, self.count)[: self.count])
        if len(spreads) > 1:
            preview.notes.append(note("batches", f"Ranked the columns within each of {len(spreads):,} batches."))
        return type(self)(self.count, keep, self.rank_by, is_early=not preview.reader.steps)

    def _weight_of_one_row(self, found: Survey) -> float:
        """The rankings count rows. In units of Σw² / Σw, relative weights add up to their effective number."""
        if not found.n_counted:
            return 1.0
        if found.are_relative(self.weight_kind):
            return found.weight_squares / found.weight
        if (mean := found.weight / found.n_counted) < 0.5:
            raise InputError(
                f"As counts the weights average {mean:.2g}, which is too few rows to rank by {self.rank_by!r} or "
                "within batches.",
                advise("If they are shares, use", weight_kind="relative"),
            )
        return 1.0

    def _steps_to_rank_after(self, preview: Preview) -> Sequence[OnCells]:
        """Dispersion is of normalised counts before any logarithm, and "vst" of the counts themselves."""
        if self.rank_by == "variance":
            return preview.acting
        recoding = [step for step in preview.steps if isinstance(step, Recodes)]
        is_prepared_here = not all(step.is_affine for step in recoding)
        if not is_prepared_here and look_logged(preview.reader.source):
            if self.rank_by == "dispersion":
                preview.notes.append(
                    note(
                        "logged", "The values look logged, so their dispersion was judged on exp(x) − 1, as in scanpy."
                    )
                )
                return [_Unlogged()]
            preview.notes.append(
                warning(
                    "logged",
                    "The values look logged, but 'vst' is for raw counts.",
                    advise("Use", rank_by="dispersion"),
                )
            )
        if self.rank_by == "vst":
            return []
        return [rescaling for step in recoding if (rescaling := step.without_logarithm())]

    def _highest(self, variance: Floats) -> Positions:
        # Ties are common in counts, and rounding must not break them: they go to the earlier column.
        cutoff = np.partition(variance, -self.count)[-self.count]
        tied = np.abs(variance - cutoff) <= 1e-10 * cutoff
        return np.sort(np.argsort(-np.where(tied, cutoff, variance), kind="stable")[: self.count])

    def learn(self, moments: Moments) -> tuple[Self | None, Moments]:
        keep, spread, ddof = self.keep, moments.spread, moments.ddof
        if self.is_early or self.count >= len(moments.columns):
            return self if self.is_early else None, moments
        if keep is None:
            keep = self._highest(spread.squares / np.where(spread.weight > ddof, spread.weight - ddof, np.inf))
        kept = moments._replace(spread=Spread(*(part[keep] for part in spread)), columns=moments.columns[keep])
        return type(self)(self.count, keep, self.rank_by), kept

    def for_columns(self, read: Array, variables: Array) -> Self:
        if self.keep is None:
            return self
        keep = (np.cumsum(read) - 1)[self.keep[read[self.keep]]]
        return replace(self, count=len(keep), keep=keep)

    @property
    def acts(self) -> bool:
        return self.keep is not None

    def apply(self, block: CellBlock, sums: None) -> CellBlock:
        return block if self.keep is None else block.only(self.keep)

    def describe(self) -> str:
        return f"the {self.count:,} most variable columns" + f" by {self.rank_by}" * (self.rank_by != "variance")

    def fault(self, n_read: int, n_variables: int) -> str | None:
        ascends = self.keep is None or np.array_equal(np.arange(n_read)[self.keep], np.unique(self.keep))
        is_sound = ascends and self.count == n_variables and self.rank_by in RANKINGS
        return None if is_sound else "a selection that does not fit its columns"
