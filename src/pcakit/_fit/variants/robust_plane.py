"""The plane of a fit to some of the rows, and how far from it a row may lie before a robust fit sets it aside."""

from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats
from pcakit._model.gaps.completion import expected_gaps, noise_of
from pcakit._sources.row_values import ByRow, ranked

#: A row is kept within so many robust deviations of the median, on the cube root of each squared distance.
REACH = 4.0
#: The quantile that lies one deviation above the median of a Gaussian.
_ONE_DEVIATION_UP = 0.84


class Plane(NamedTuple):
    """A fit to `n_rows` of the rows."""

    mean: Floats
    factor: Floats
    components: Floats
    variances: Floats
    total: float
    n_rows: int

    def completed(self, z: Floats) -> Floats:
        """The prepared rows z, with their gaps at the expected values."""
        gaps = np.isnan(z)
        if not gaps.any():
            return z
        filled = np.where(gaps, 0, z)
        noise = noise_of(self.variances, self.total - self.variances.sum(), len(self.mean), 1)
        return filled + expected_gaps(self.components, self.variances, noise, filled @ self.components.T, gaps)

    def distances(self, scores: Floats, squares: Floats) -> Floats:
        """T² and Q, as the two rows of an array, from the rows' scores and squared lengths."""
        along = np.square(scores)
        t2 = along @ (1 / self.variances)
        q = squares - along @ np.ones(len(self.variances))
        return np.array([t2, q])

    def stretched(self, distances: Floats, were_fitted: Array) -> tuple[Floats, Floats]:
        """T² and Q as if no row had been fitted: a fitted row has drawn the plane towards itself, by its leverage."""
        t2, q = distances
        leverage = were_fitted * (1 + t2) / self.n_rows
        stretch = 1 / np.maximum(1 - leverage, 0.1)
        return t2 * stretch, np.maximum(q, 0) * stretch**2  # a Q may be nothing but rounding

    def limits(self, t2: ByRow, q: ByRow, reach: float = REACH) -> tuple[float, float]:
        """The limits of T² and Q, from the fitted rows' stretched distances alone, so that no far row widens them."""
        return _limit(t2, reach), max(_limit(q, reach), 1e-9 * self.total)

    def keeps(self, distances: Floats, were_fitted: Array, reach: float) -> Array:
        """A mask of the rows that lie within both limits."""
        t2, q = self.stretched(distances, were_fitted)
        max_t2, max_q = self.limits(t2[were_fitted], q[were_fitted], reach)
        return np.asarray((t2 <= max_t2) & (q <= max_q))


def _limit(squares: ByRow, reach: float) -> float:
    """The square that lies `reach` deviations above the median, on the scale of cube roots.

    The deviation is that of the upper half, which allows for skewed rows.
    """
    n = len(squares)
    median, high = np.cbrt([ranked(squares, n // 2), ranked(squares, int(_ONE_DEVIATION_UP * n))])
    if high > median * (1 + 1e-6) or high == 0:
        return float(median + reach * (high - median)) ** 3
    return np.inf  # most rows are alike, which says nothing of the others
