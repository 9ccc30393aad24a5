"""`normalize="ratios"`: each row over its size factor, the median of its ratios to a reference row.

S. Anders and W. Huber, "Differential expression analysis for sequence count data", Genome Biology 11, 2010.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import iadd
from typing import Any, ClassVar, Self

import numpy as np

from pcakit._base import COLUMNS, ROWS, Array, Floats, InputError, option_value, stored
from pcakit._blocks import Block, CellBlock, DenseBlock
from pcakit._findings import note
from pcakit._prepare.roles import (
    Preview,
    Previews,
)
from pcakit._prepare.row_wise import RowWise, count_empty
from pcakit._prepare.step import learned


@dataclass(frozen=True, eq=False)
class Ratios(RowWise, Previews):
    name = "ratios"
    saved: ClassVar[Mapping[str, stored.Rule]] = {"reference": stored.is_vector}
    needs_whole_rows = True
    holds_for_refits = False

    reference: Floats = learned()  # each column's geometric mean, or 0 for one that is not used

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"is_for_counts": True}

    @property
    def previews(self) -> bool:
        return not len(self.reference)

    def previewed(self, preview: Preview) -> Self:
        reader, d = preview.reader, preview.reader.source.n_columns

        def add(sums: Floats, block: Block) -> None:
            for piece in block.cellwise():
                self.check(piece, reader)
                own = piece.on_host()
                weights, is_count, is_gap = own.expand(own.row_weights(), ROWS), own.values > 0, np.isnan(own.values)
                terms = (
                    np.log(np.where(is_count, own.values, 1), dtype=float) * weights,
                    is_count * weights,
                    is_gap * weights,
                )
                logs, counted, gaps = (own.totals(term, COLUMNS) for term in terms)
                n_zeros = np.count_nonzero(own.row_weights()) - own.totals((is_count | is_gap) & (weights > 0), COLUMNS)
                sums[:, own.span(COLUMNS)] += [logs, counted, own.row_weights().sum() - gaps, n_zeros]

        logs, counted, seen, n_zeros = reader.fold(reader.source.axes[0], lambda: np.zeros((4, d)), add, iadd)
        if not counted.any():
            raise InputError(option_value(normalize=self.name), " needs counts, and none is above 0. Check the data.")
        means = np.exp(logs / np.where(counted > 0, seen, 1)) * (counted > 0)
        if (is_whole := (n_zeros == 0) & (counted > 0)).any():
            if is_whole.sum() < min(20, d / 10):
                preview.notes.append(
                    note(
                        "size-factors", f"The size factors rest on the only {is_whole.sum()} columns that have no zero."
                    )
                )
            return type(self)(means * is_whole)
        preview.notes.append(
            note("size-factors", "No column is free of zeros, so the size factors follow DESeq2's rule 'poscounts'.")
        )
        step = type(self)(means)

        def of_block(block: Block) -> Floats:
            sizes = np.hstack([step.row_sums(piece) for piece in block.cellwise()])
            weights = block.row_weights() * (sizes > 0)
            return np.array([weights @ np.log(np.where(sizes > 0, sizes, 1)), weights.sum()])

        logs, weight = np.sum(reader.gather(ROWS, of_block), axis=0)
        return type(self)(means * np.exp(logs / weight))  # which gives the factors a geometric mean of 1

    def for_columns(self, read: Array, variables: Array) -> Self:
        if len(self.reference) and not self.reference[read].any():
            raise InputError("The data lack every column that the size factors rest on. Refit on the shared columns.")
        return type(self)(self.reference[read]) if len(self.reference) else self

    def row_sums(self, raw: CellBlock) -> Floats:
        """The size factors, with 0 for a row that has no count to judge by."""
        raw = raw.on_host()
        reference = raw.expand(self.reference, COLUMNS)
        ratios = np.where(
            (raw.values > 0) & (reference > 0), raw.values / np.where(reference > 0, reference, 1), np.nan
        )
        return np.nan_to_num(np.exp(raw.row_medians(np.log(ratios))))

    def apply(self, block: CellBlock, sums: Floats) -> CellBlock:
        values = block.values / block.expand(np.where(sums > 0, sums, 1), ROWS)
        return replace(block, values=values, n_empty_rows=count_empty(block, sums == 0))

    def undo(self, rows: Floats, read: Floats | None) -> Floats:
        if read is None:
            return rows
        sizes = self.row_sums(DenseBlock(read, ROWS, 0, None))
        return np.asarray(rows * np.where(sizes > 0, sizes, 1)[:, None])

    def describe(self) -> str:
        return "rows over their size factors"

    def fault(self, n_read: int, n_variables: int) -> str | None:
        is_sound = self.reference.shape == (n_read,) and (self.reference >= 0).all() and self.reference.any()
        return None if is_sound else "an impossible reference for its size factors"
