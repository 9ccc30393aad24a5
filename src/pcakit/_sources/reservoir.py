"""A random sample, of bounded size, of rows that pass by once."""

import numpy as np

from pcakit._base import Array, Floats


class Reservoir:
    """Keeps `size` of the rows that it is given. Each draws a random key, and those with the smallest keys stay."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._rng = np.random.default_rng(0)
        self._key_limit = np.inf  # a row stays only if its key is below this
        self._keys: list[Floats] = []
        self._rows: list[Array] = []

    def add(self, rows: Array, share: float = 1.0) -> None:
        """Offers rows to the sample. They may themselves be a sample, which is this `share` of a larger run."""
        keys = self._rng.random(len(rows)) * share
        if len(keys) > self.size:
            self._key_limit = min(self._key_limit, np.partition(keys, self.size)[self.size])
        stays = keys < self._key_limit
        if self._rows and not stays.any():  # as for nearly every run of a long stream
            return
        self._keys.append(keys[stays])
        self._rows.append(rows[stays])
        if sum(map(len, self._keys)) > 2 * self.size:
            self._thin()

    def rows(self) -> Array:
        """The sampled rows, in the order in which they came."""
        self._thin()
        return self._rows[0]

    def _thin(self) -> None:
        """Joins the held rows into one array, and drops all but `size` of them."""
        keys = np.concatenate(self._keys)
        rows = np.concatenate(self._rows)
        if len(keys) > self.size:
            self._key_limit = np.partition(keys, self.size)[self.size]
            stays = keys < self._key_limit
            keys = keys[stays]
            rows = rows[stays]
        self._keys = [keys]
        self._rows = [rows]
