"""Errors that point to the first cell of a block that will not do."""

from collections.abc import Callable

import numpy as np

from pcakit._base import Array, InputError, option_name
from pcakit._blocks import Block, CellBlock
from pcakit._findings import advise


class Refusals:
    """The part of a `Reader` that refuses cells, by their row and their column's name."""

    #: Gives the name of the source's column at a position.
    name: Callable[[int], str]
    #: Where the source's rows begin, if it is a part of a larger table.
    first_row: int

    def refuse(self, block: CellBlock, mask: Array, reason: str) -> None:
        """Raises an error about the first cell of a raw block that `mask` picks, if there is one."""
        if not block.xp.any(mask):
            return
        on_host = block.on_host()
        mask = block.to_numpy(mask)
        rows, columns = on_host.cells(mask)
        row = self.first_row + int(rows[0])
        column = self.name(int(columns[0]))
        value = float(on_host.values[mask][0])
        shown = "missing (NaN)" if np.isnan(value) else f"{value:g}".replace("inf", "infinity")
        raise InputError(f"Row {row} (counting from 0) of column {column!r} is {shown}. " + reason)

    def refuse_infinity(self, block: Block) -> None:
        if block.has_levels:
            return
        for cells in block.cellwise():
            if not np.isfinite(cells.extremes).all():
                self.refuse(cells, cells.xp.isinf(cells.values), "Correct it, or set it to NaN to mark it as missing.")

    def refuse_negative(self, raw: CellBlock, option: str) -> None:
        """Refuses the cells that cannot be counts, which this option needs: the negative and the infinite."""
        if not raw.extremes[0] >= 0:  # a gap makes the extremes NaN, and then the cells must be searched too
            self.refuse(raw, raw.values < 0, option_name(option) + " is for counts, which cannot be negative.")
        self.refuse_infinity(raw)

    def refuse_gaps(self, block: Block) -> None:
        remedy = (
            "Correct it."
            + advise("Or fill missing values with", missing="mean")
            + advise("To skip their rows, use", missing="drop")
        )
        for cells in block.cellwise():
            self.refuse(cells, cells.xp.isnan(cells.values), remedy)
