"""The numbers of many windows."""

from typing import NamedTuple

import numpy as np

from pcakit._base import Floats, Positions
from pcakit._model import Result


class Spectra(NamedTuple):
    """The windows lie along the first axis of each array."""

    variances: Floats
    shares: Floats
    #: Windows × variables × components. It is NaN for a variable that a window's fit left out.
    loadings: Floats

    @classmethod
    def empty(cls, n_windows: int, n_variables: int, k: int) -> "Spectra":
        return cls(np.empty((n_windows, k)), np.empty((n_windows, k)), np.empty((n_windows, n_variables, k)))

    @property
    def k(self) -> int:
        return int(self.variances.shape[1])

    def put(self, windows: Positions, found: "Spectra") -> None:
        for array, values in zip(self, found, strict=True):
            array[windows] = values

    def put_result(self, window: int, result: Result, variables: Positions) -> None:
        """Takes one window's numbers from its fit, which was of these variables."""
        self.variances[window] = result.explained_variance
        self.shares[window] = result.explained_variance_ratio
        self.loadings[window] = np.nan
        self.loadings[window, variables] = result.loading_matrix()

    def components(self, windows: slice) -> Floats:
        """Windows × variables × components at unit length, with 0 for a null component and for an absent variable."""
        deviations = np.sqrt(self.variances[windows])
        components = self.loadings[windows] / np.where(deviations > 0, deviations, np.inf)[:, None, :]
        components[np.isnan(components)] = 0
        return components
