"""The Gaussian model behind `score`: C = Vᵀ diag(signal) V + noise · I (Tipping and Bishop, 1999)."""

from dataclasses import dataclass

import numpy as np

from pcakit._base import Floats


@dataclass(frozen=True)
class Gaussian:
    """In the data's units its covariance is diag(scale) C diag(scale)."""

    components: Floats
    signal: Floats
    noise: float
    scale: Floats

    def covariance(self) -> Floats:
        return self._with_spectrum(self.signal + self.noise, self.noise) * self.scale * self.scale[:, None]

    def precision(self) -> Floats:
        along, across = self._variances()
        return self._with_spectrum(1 / along, 1 / across) / self.scale / self.scale[:, None]

    def log_density(self, z: Floats) -> Floats:
        """In the data's units, of rows that have been centred and scaled."""
        along, across = self._variances()
        k, d = self.components.shape
        scores = z @ self.components.T
        distance = (scores**2 / along).sum(axis=1)
        if k < d:
            distance += ((z - scores @ self.components) ** 2).sum(axis=1) / across
        log_determinant = np.log(along).sum() + (d - k) * np.log(across) + 2 * np.log(self.scale).sum()
        return np.asarray(-(distance + log_determinant + d * np.log(2 * np.pi)) / 2)

    def _variances(self) -> tuple[Floats, float]:
        """Along each component and across them all. A singular C is held off zero at the level of rounding."""
        along = self.signal + self.noise
        positive = along[along > 0]
        least = float(np.finfo(float).eps * (positive.min() if len(positive) else 1))
        return np.maximum(along, least), self.noise or least

    def _with_spectrum(self, along: Floats, across: float) -> Floats:
        k, d = self.components.shape
        across = across if k < d else 0.0
        matrix: Floats = (self.components.T * (along - across)) @ self.components
        matrix[np.diag_indices(d)] += across
        return matrix
