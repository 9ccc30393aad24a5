"""The Gaussian model behind `score`: C = Vᵀ diag(signal) V + noise · I (Tipping and Bishop, 1999)."""

from dataclasses import dataclass

import numpy as np

from pcakit._base import Floats


@dataclass(frozen=True)
class Gaussian:
    """The probabilistic PCA model. In the data's units its covariance is diag(scale) C diag(scale)."""

    components: Floats
    signal: Floats
    noise: float
    scale: Floats

    def covariance(self) -> Floats:
        return self._with_eigenvalues(self.signal + self.noise, self.noise) * self.scale * self.scale[:, None]

    def precision(self) -> Floats:
        along, across = self._variances()
        return self._with_eigenvalues(1 / along, 1 / across) / self.scale / self.scale[:, None]

    def log_density(self, rows: Floats) -> Floats:
        """The log-density, in the data's units, of each of these rows, which have been centred and scaled."""
        along, across = self._variances()
        k, d = self.components.shape
        scores = rows @ self.components.T
        mahalanobis_squares = (scores**2 / along).sum(axis=1)
        if k < d:
            mahalanobis_squares += ((rows - scores @ self.components) ** 2).sum(axis=1) / across
        log_determinant = np.log(along).sum() + (d - k) * np.log(across) + 2 * np.log(self.scale).sum()
        return np.asarray(-(mahalanobis_squares + log_determinant + d * np.log(2 * np.pi)) / 2)

    def _variances(self) -> tuple[Floats, float]:
        """The variance along each component, and that across them all.

        A singular C is held off zero at the level of rounding.
        """
        along = self.signal + self.noise
        positive = along[along > 0]
        smallest = positive.min() if len(positive) else 1
        floor = float(np.finfo(float).eps * smallest)
        across = floor if self.noise == 0 else self.noise
        return np.maximum(along, floor), across

    def _with_eigenvalues(self, along: Floats, across: float) -> Floats:
        """The symmetric matrix with eigenvalues `along` on the components, and `across` in all other directions."""
        k, d = self.components.shape
        if k >= d:  # there is no other direction
            across = 0.0
        matrix: Floats = (self.components.T * (along - across)) @ self.components
        matrix[np.diag_indices(d)] += across
        return matrix
