"""Estimates of gaps, by their place in a source."""

from typing import NamedTuple

import numpy as np

from pcakit._base import Floats, Positions


class Estimates(NamedTuple):
    """An estimated value for each gap."""

    #: Each gap's row · width + column in the source, ascending.
    keys: Positions
    #: How many columns the source has.
    width: int
    values: Floats
    #: Where the columns of the blocks lie in the source, once some are left out.
    columns: Positions | None

    def at(self, rows: Positions, columns: Positions) -> Floats:
        """The estimates at these pairs of a row and a block's column, with NaN for a gap that has none."""
        source_columns = columns if self.columns is None else self.columns[columns]
        keys = rows * self.width + source_columns
        positions = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[positions] == keys, self.values[positions], np.nan)
