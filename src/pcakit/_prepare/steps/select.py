"""`top_variable`, `rank_by` and `batch`: only the columns that vary most."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import Array, Floats, InputError, Positions, listed, option_name, option_value, stored
from pcakit._blocks import CellBlock, Spread
from pcakit._findings import advise, note, warning
from pcakit._operator import Reader, Survey, survey
from pcakit._options.table import RANKINGS
from pcakit._prepare import ranking
from pcakit._prepare.covariates import are_names, combinations, find_columns, read_columns
from pcakit._prepare.covariates_beside import read_beside
from pcakit._prepare.logged import look_logged
from pcakit._prepare.moments import Moments
from pcakit._prepare.roles import OnCells, Preview, Previews, ReadsLabels, Recodes, Selects
from pcakit._prepare.step import Phase
from pcakit._sources import Source, Table
from pcakit._sources.row_values import ByRow

#: The bytes that ranking takes for each column in each batch.
_BATCH_COLUMN_BYTES = 200


@dataclass(frozen=True, eq=False)
class _Unlogged(OnCells):
    """Takes exp(x) − 1, to rank values that were logged before they came here."""

    def apply(self, block: CellBlock, sums: None) -> CellBlock:
        return block.mapped("expm1")


@dataclass(frozen=True, eq=False)
class Select(Selects, Previews, ReadsLabels):
    """Keeps the `count` columns that rank highest.

    Plain variances come from the first pass. Any other ranking, and one within batches, needs a preview.
    """

    name = "select"
    phase = Phase.SELECT
    options = ("top_variable", "rank_by", "batch", "weight_kind")
    saved: ClassVar = {
        "count": stored.is_count,
        "keep": stored.or_none(stored.are_positions),
        "rank_by": stored.is_text,
    }
    by_cell = False

    count: int
    #: The chosen columns, ascending, once they are known. It is None again in a model that reads no other columns.
    keep: Positions | None = None
    rank_by: str = "variance"
    #: The value of the option `batch`.
    batch: Any = None
    #: The batch of each row, numbered from 0.
    batches: ByRow | None = None
    #: Whether every column has been checked already, so that the first pass need see only the chosen ones.
    is_early: bool = False
    weight_kind: str | None = None

    @classmethod
    def asked(
        cls, top_variable: Any = None, rank_by: Any = None, batch: Any = None, weight_kind: Any = None
    ) -> Self | None:
        if top_variable is None:
            return None
        return cls(count=top_variable, rank_by=rank_by or "variance", batch=batch, weight_kind=weight_kind)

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
        if self.batch is None or self.has_values_beside(table):
            return []
        return list(find_columns("batch", self.batch, table))

    def for_fit(self, table: Table, columns: Positions, source: Source, memory: float) -> Self:
        if self.batch is None:
            return self
        if self.has_values_beside(table):
            labels = read_beside("batch", self.batch, table)
        else:
            labels = read_columns(table, dict.fromkeys(self.side_columns(table), True))
        batches, n_batches = combinations(labels)
        if n_batches > len(batches) / 2 or _BATCH_COLUMN_BYTES * n_batches * len(columns) > memory:
            raise InputError(
                option_name("batch"),
                f": {listed([label.name for label in labels])} makes {n_batches:,} batches of {len(batches):,} rows, "
                "which is too many. Name a label with few levels, such as the sample.",
            )
        if source.is_remote:
            batches = batches[:]  # in memory, since a cluster's workers cannot read our temporary file
        return replace(self, batches=batches)

    @property
    def previews(self) -> bool:
        return self.keep is None and (self.rank_by != "variance" or self.batches is not None)

    def previewed(self, preview: Preview) -> Self:
        if self.count >= preview.reader.source.n_columns:
            return self
        reader = preview.through(self._steps_to_rank_after(preview))
        raw = preview.raw  # whose pass also checks every cell
        if self.batches is not None:
            spreads = ranking.spreads_by_batch(reader, self.batches)
        elif reader.steps == preview.reader.steps:
            spreads = [raw.spread]
        else:
            spreads = [survey(reader, refuse_gaps=False).spread]
        keep = self._chosen(reader, spreads, self._weight_of_one_row(raw))
        if len(spreads) > 1:
            preview.notes.append(note("batches", f"Ranked the columns within each of {len(spreads):,} batches."))
        return type(self)(count=self.count, keep=keep, rank_by=self.rank_by, is_early=not preview.reader.steps)

    def _chosen(self, reader: Reader, spreads: list[Spread], unit: float) -> Positions:
        """The columns to keep, ascending, by the moments of each batch. One row has the weight `unit`."""
        spreads = [spread._replace(weight=spread.weight / unit, squares=spread.squares / unit) for spread in spreads]
        if self.rank_by == "variance":
            return self._highest(ranking.by_variance(spreads))
        if any((spread.mean < 0).any() for spread in spreads):
            raise InputError(
                option_value(rank_by=self.rank_by),
                " is for counts, and some are negative.",
                advise("Use", rank_by="variance"),
            )
        if self.rank_by == "vst":
            order = ranking.by_vst(reader, spreads, self.batches, self.count, unit)
        else:
            order = ranking.by_dispersion(spreads, self.count)
        return np.sort(order[: self.count])

    def _weight_of_one_row(self, raw: Survey) -> float:
        """The weight that the rankings, which count rows, are to take as one row.

        In units of Σw² / Σw, relative weights add up to their effective number.
        """
        if not raw.n_counted:
            return 1.0
        if raw.are_relative(self.weight_kind):
            return raw.weight_squares / raw.weight
        mean_weight = raw.weight / raw.n_counted
        if mean_weight < 0.5:
            raise InputError(
                f"As counts the weights average {mean_weight:.2g}, which is too few rows to rank by {self.rank_by!r} "
                "or within batches.",
                advise("If they are shares, use", weight_kind="relative"),
            )
        return 1.0

    def _steps_to_rank_after(self, preview: Preview) -> Sequence[OnCells]:
        """The steps that the cells go through before they are ranked. It adds a note if they look logged.

        Dispersion is of normalised counts before any logarithm, and "vst" of the counts themselves.
        """
        if self.rank_by == "variance":
            return preview.acting
        recoding = [step for step in preview.steps if isinstance(step, Recodes)]
        is_prepared_here = not all(step.is_affine for step in recoding)
        if not is_prepared_here and look_logged(preview.reader.source):
            if self.rank_by == "dispersion":
                message = "The values look logged, so their dispersion was judged on exp(x) − 1, as in scanpy."
                preview.notes.append(note("logged", message))
                return [_Unlogged()]
            message = "The values look logged, but 'vst' is for raw counts."
            preview.notes.append(warning("logged", message, advise("Use", rank_by="dispersion")))
        if self.rank_by == "vst":
            return []
        return [rescaling for step in recoding if (rescaling := step.without_logarithm())]

    def _highest(self, variance: Floats) -> Positions:
        """The `count` columns of the highest variance, ascending."""
        # Ties are common in counts, and rounding must not break them: they go to the earlier column.
        cutoff = np.partition(variance, -self.count)[-self.count]
        is_tied = np.abs(variance - cutoff) <= 1e-10 * cutoff
        order = np.argsort(-np.where(is_tied, cutoff, variance), kind="stable")
        return np.sort(order[: self.count])

    def learn(self, moments: Moments) -> tuple[Self | None, Moments]:
        if self.is_early:  # the moments are of the chosen columns already
            return self, moments
        if self.count >= len(moments.columns):
            return None, moments
        spread = moments.spread
        keep = self.keep
        if keep is None:
            freedom = np.where(spread.weight > moments.ddof, spread.weight - moments.ddof, np.inf)
            keep = self._highest(spread.squares / freedom)
        kept_spread = Spread._make(vector[keep] for vector in spread)
        kept = moments._replace(spread=kept_spread, columns=moments.columns[keep])
        return type(self)(self.count, keep, self.rank_by), kept

    def for_columns(self, read: Array, variables: Array) -> Self:
        if self.keep is None:
            return self
        still_read = self.keep[read[self.keep]]
        new_positions = np.cumsum(read) - 1
        keep = new_positions[still_read]
        return replace(self, count=len(keep), keep=keep)

    @property
    def acts(self) -> bool:
        return self.keep is not None

    def apply(self, block: CellBlock, sums: None) -> CellBlock:
        return block if self.keep is None else block.only(self.keep)

    def describe(self) -> str:
        description = f"the {self.count:,} most variable columns"
        if self.rank_by != "variance":
            description += f" by {self.rank_by}"
        return description

    def fault(self, n_read: int, n_variables: int) -> str | None:
        ascends = self.keep is None or np.array_equal(np.arange(n_read)[self.keep], np.unique(self.keep))
        is_sound = ascends and self.count == n_variables and self.rank_by in RANKINGS
        return None if is_sound else "a selection that does not fit its columns"
