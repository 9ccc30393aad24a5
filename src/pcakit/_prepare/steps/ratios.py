"""`normalize="ratios"`: each row over its size factor, the median of its ratios to a reference row.

S. Anders and W. Huber, "Differential expression analysis for sequence count data", Genome Biology 11, 2010.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import iadd
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Floats, InputError, option_value, stored
from pcakit._blocks import Block, CellBlock
from pcakit._findings import note
from pcakit._operator import Reader
from pcakit._prepare.roles import Preview, Previews
from pcakit._prepare.row_wise import RowWise, count_empty
from pcakit._prepare.step import learned


class _ColumnSums(NamedTuple):
    """What the reference row is made from, for each column."""

    logs: Floats  # Σ w ln x over the values above 0
    positive_weight: Floats  # Σ w over the values above 0
    observed_weight: Floats  # Σ w over all but the gaps
    n_zeros: Floats  # in the rows that have any weight


@dataclass(frozen=True, eq=False)
class Ratios(RowWise, Previews):
    """Divides each row by its size factor."""

    name = "ratios"
    saved: ClassVar[Mapping[str, stored.Rule]] = {"reference": stored.is_vector}
    needs_whole_rows = True
    holds_for_refits = False

    #: Each column's geometric mean, or 0 for a column that is not used.
    reference: Floats = learned()

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"is_for_counts": True}

    @property
    def previews(self) -> bool:
        return not len(self.reference)

    def previewed(self, preview: Preview) -> Self:
        """The step with a reference row of the columns that have no zero, or failing those, of all."""
        sums = self._column_sums(preview.reader)
        has_counts = sums.positive_weight > 0
        if not has_counts.any():
            raise InputError(option_value(normalize=self.name), " needs counts, and none is above 0. Check the data.")
        geometric_means = np.exp(sums.logs / np.where(has_counts, sums.observed_weight, 1)) * has_counts

        has_no_zero = (sums.n_zeros == 0) & has_counts
        n_without_zeros = has_no_zero.sum()
        if n_without_zeros:
            if n_without_zeros < min(20, len(has_no_zero) / 10):
                message = f"The size factors rest on the only {n_without_zeros} columns that have no zero."
                preview.notes.append(note("size-factors", message))
            return type(self)(geometric_means * has_no_zero)

        message = "No column is free of zeros, so the size factors follow DESeq2's rule 'poscounts'."
        preview.notes.append(note("size-factors", message))
        mean_size = type(self)(geometric_means)._mean_size(preview.reader)
        return type(self)(geometric_means * mean_size)  # which gives the factors a geometric mean of 1

    def _column_sums(self, reader: Reader) -> _ColumnSums:
        """The sums behind the reference row, from a pass that also checks every cell."""
        shape = len(_ColumnSums._fields), reader.source.n_columns

        def add(sums: Floats, block: Block) -> None:
            for cells in block.cellwise():
                self.check(cells, reader)
                sums[:, cells.span(COLUMNS)] += _sums_of_block(cells)

        return _ColumnSums._make(reader.fold(reader.source.axes[0], lambda: np.zeros(shape), add, iadd))

    def _mean_size(self, reader: Reader) -> float:
        """The weighted geometric mean of the size factors that are above 0, from one pass."""

        def of_block(block: Block) -> Floats:
            sizes = np.hstack([self.row_sums(cells) for cells in block.cellwise()])
            weights = block.row_weights() * (sizes > 0)
            return np.array([weights @ np.log(np.where(sizes > 0, sizes, 1)), weights.sum()])

        logs, weight = np.sum(reader.gather(ROWS, of_block), axis=0)
        return float(np.exp(logs / weight))

    def for_columns(self, read: Array, variables: Array) -> Self:
        if not len(self.reference):
            return self
        reference = self.reference[read]
        if not reference.any():
            raise InputError("The data lack every column that the size factors rest on. Refit on the shared columns.")
        return type(self)(reference)

    def row_sums(self, raw: CellBlock) -> Floats:
        """The size factors, with 0 for a row that has no count to judge by."""
        xp = raw.xp
        reference = raw.expand(self.reference, COLUMNS)
        is_used = (raw.values > 0) & (reference > 0)
        ratios = xp.where(is_used, raw.values / xp.where(reference > 0, reference, 1.0), xp.nan)
        return np.nan_to_num(np.exp(raw.row_medians(xp.log(ratios))))

    def apply(self, block: CellBlock, sums: Floats) -> CellBlock:
        values = block.values / block.expand(np.where(sums > 0, sums, 1), ROWS)
        return replace(block, values=values, n_empty_rows=count_empty(block, sums == 0))

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        if read is None:
            return rows
        sizes = self.dense_row_sums(read)
        return np.asarray(rows * np.where(sizes > 0, sizes, 1)[:, None])

    def describe(self) -> str:
        return "rows over their size factors"

    def fault(self, n_read: int, n_variables: int) -> str | None:
        is_sound = self.reference.shape == (n_read,) and (self.reference >= 0).all() and self.reference.any()
        return None if is_sound else "an impossible reference for its size factors"


def _sums_of_block(block: CellBlock) -> _ColumnSums:
    xp = block.xp
    row_weights = block.row_weights()
    weights = block.expand(row_weights, ROWS)
    is_positive = block.values > 0
    is_gap = xp.isnan(block.values)
    logs = xp.log(xp.astype(xp.where(is_positive, block.values, 1.0), xp.float64, copy=False))
    # A sparse block does not store its zeros, so they are counted as what is left.
    n_not_zero = block.totals((is_positive | is_gap) & (weights > 0), COLUMNS)
    return _ColumnSums(
        logs=block.totals(logs * weights, COLUMNS),
        positive_weight=block.totals(xp.where(is_positive, weights, 0.0), COLUMNS),
        observed_weight=row_weights.sum() - block.totals(xp.where(is_gap, weights, 0.0), COLUMNS),
        n_zeros=np.count_nonzero(row_weights) - n_not_zero,
    )
