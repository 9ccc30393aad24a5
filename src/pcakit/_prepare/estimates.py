"""Estimates of gaps, by their place in a source."""

from typing import NamedTuple

import numpy as np

from pcakit._base import Floats, Positions


class Estimates(NamedTuple):
    """A value of its own for each gap."""

    keys: Positions  # row · width + column of the source, ascending
    width: int
    values: Floats
    columns: Positions | None  # where the columns of the blocks lie in the source, once some are left out

    def at(self, rows: Positions, columns: Positions) -> Floats:
        """NaN for a gap that has no value here."""
        keys = rows * self.width + (columns if self.columns is None else self.columns[columns])
        found = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[found] == keys, self.values[found], np.nan)
