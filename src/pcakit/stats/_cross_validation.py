"""The error of predicting held-out cells.

The "eigenvector" method of R. Bro, K. Kjeldahl, A. K. Smilde and H. A. L. Kiers, "Cross-validation of component
models", Analytical and Bioanalytical Chemistry 390, 2008.

It assumes that a cell's noise is its own. Along a spectrum it is shared with the neighbours, which give it away, so
every further component seems to help. Whole bands of variables are then held out in place of single cells.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from pcakit._base import Floats, InputError
from pcakit._base.silence import silenced
from pcakit._fit import Refitter
from pcakit._model import Projection, Result
from pcakit.stats._common import free_dimensions, ratio
from pcakit.stats._resampling import dealt

_FOLDS, _BANDS = 5, 5
#: Cells × components that are predicted in each fold. Beyond that, a random share of its rows is used.
_AFFORDABLE = 1e8
#: Variables from which their order is looked at.
_LEAST_ORDERED = 30
#: Mean correlations of neighbouring variables: in the data, from which they are smooth; and in the residuals, from
#: which they share their noise.
_SMOOTH, _SHARED = 0.9, 0.3

#: Of prepared rows with 0 in their gaps, and a weight for each cell: some sums.
Measure = Callable[[Floats, Floats], Floats]


def _cell_errors(components: Floats) -> Measure:
    """Sums of squared errors with 1, 2, … components, where each cell is predicted from the row's others."""
    # Least squares from a row's other cells turns the residual r into r / (1 − leverage).
    remaining = np.maximum(1 - np.cumsum(components**2, axis=0), 1e-12)

    def errors(z: Floats, weights: Floats) -> Floats:
        lost, totals = z.copy(), np.zeros(len(components))
        for j, component in enumerate(components):
            lost -= (lost @ component)[:, None] * component
            totals[j] = np.einsum("ij,ij,ij->j", weights, lost, lost) @ remaining[j] ** -2
        return totals

    return errors


def _band_errors(components: Floats) -> Measure:
    """The same, where each band is predicted from the others."""
    k, d = components.shape
    bands, bases = np.array_split(np.arange(d), _BANDS), []
    for band in bands:
        # Made orthonormal outside the band, in their order, the components each add one term to the prediction.
        outside = np.delete(components, band, axis=1)
        factor = np.linalg.cholesky(outside @ outside.T + 1e-12 * np.eye(k))
        bases.append(solve_triangular(factor, components, lower=True))

    def errors(z: Floats, weights: Floats) -> Floats:
        totals = np.zeros(k)
        for band, basis in zip(bands, bases, strict=True):
            scores = np.delete(z, band, axis=1) @ np.delete(basis, band, axis=1).T
            lost, of_band = z[:, band], weights[:, band]
            for j in range(k):
                lost -= scores[:, j, None] * basis[j, band]
                totals[j] += np.einsum("ij,ij,ij->", of_band, lost, lost)
        return totals

    return errors


class Folds:
    """Fits that each lack a fifth of the rows, with up to as many components as the model of them all."""

    def __init__(self, fits: Refitter, model: Result) -> None:
        n_rows, d = fits.source.n_rows, len(model.mean)
        if max(model.n_samples or 0, model.training.n_observations) < _FOLDS or free_dimensions(model) < 2:
            raise InputError(f"Cross-validation needs at least {_FOLDS} rows and 2 variables. Use another method.")
        rng = np.random.default_rng([fits.options.random_state, 4])
        self._fits, self._model, self._repeats = fits, model, fits.repeats()
        self._folds = dealt(self._repeats, _FOLDS, rng)
        self._chosen = rng.random(n_rows) < _AFFORDABLE * _FOLDS / (n_rows * d * model.n_components)
        self._models = [fits.fit(model.n_components, self._repeats - held_out) for held_out in self._folds]
        ranks = (int(np.count_nonzero(fitted.explained_variance)) for fitted in self._models)
        self._count = min(free_dimensions(model) - 1, *ranks)
        #: The mean squared error of a prepared cell with 0, 1, … components.
        self.errors = self._errors(_cell_errors)

    def _total(self, model: Result, repeats: Floats, measure: Measure) -> Floats:
        tested = self._fits.weights_of(repeats) * self._chosen

        def of_strip(first: int, prepared: Floats) -> Floats:
            weights = tested[first : first + len(prepared)]
            z = prepared[weights > 0]
            seen = ~np.isnan(z)
            if model.steps.missing == "drop":
                seen &= seen.all(axis=1, keepdims=True)
            return measure(np.nan_to_num(z), seen * weights[weights > 0, None])

        projection = Projection(model, self._fits.table, self._fits.options.steps.beside)
        with silenced():  # the fit has said what it left out
            return np.asarray(sum(projection.total(part, of_strip) for part in projection.parts()))

    def _errors(self, kind: Callable[[Floats], Measure]) -> Floats:
        def of_fold(model: Result, held_out: Floats) -> Floats:
            errors = kind(model.components[: self._count])
            return self._total(model, held_out, lambda z, w: np.r_[np.sum(w * z**2), errors(z, w), w.sum()])

        totals = np.sum(list(map(of_fold, self._models, self._folds)), axis=0)
        return np.asarray(totals[:-1] / totals[-1])

    def _neighbours(self, k: int) -> tuple[float, float]:
        """The mean correlation of each variable with the next: in the data, and in what k components leave."""
        model, components = self._model, self._model.components[:k]
        centre = (model.steps.fill_values - model.mean) / model.scale

        def sums(z: Floats, weights: Floats) -> Floats:
            of_pairs = np.minimum(weights[:, :-1], weights[:, 1:])
            terms = []
            for values in (z - centre, z - z @ components.T @ components):
                left, right = values[:, :-1], values[:, 1:]
                terms += [left * right, left**2, right**2]
            return np.array([(of_pairs * term).sum(axis=0) for term in terms])

        products, lefts, rights = self._total(model, self._repeats, sums).reshape(2, 3, -1).swapaxes(0, 1)
        correlations = np.ma.masked_invalid(ratio(products, np.sqrt(lefts) * np.sqrt(rights)))
        of_data, of_residuals = correlations.mean(axis=1).filled(0)
        return float(of_data), float(of_residuals)

    def choice(self) -> tuple[int, Floats]:
        """The count, and the errors that it rests on. If it is the model's own, more components are to be tried."""
        k, d = int(self.errors.argmin()), free_dimensions(self._model)
        n = min(self._model.n_samples or 0, self._model.training.n_observations)
        most = min(n * (1 - 1 / _FOLDS), d)
        needs_more = k == self._model.n_components < min(n, d)
        if k < 2 or d < _LEAST_ORDERED or needs_more:
            return k, self.errors
        # A component within one band cannot be predicted from the others, so the count is never before the elbow.
        leading = np.maximum(self.errors[: min(k, max(1, int(0.75 * most))) + 1], 1e-16 * self.errors[0])
        steepest = int(np.argmin(np.diff(np.log(leading)))) + 1
        of_data, of_residuals = self._neighbours(k)
        # Where the components have used up the smooth noise, the residuals no longer show it.
        if of_residuals > _SHARED or (of_data > _SMOOTH and k > most / 4):
            errors = self._errors(_band_errors)
        elif n < d and k > 2 * most / 3:  # the noise is shared, but not by neighbours
            errors = self.errors
        else:
            return k, self.errors
        return max(steepest, _worth_their_cost(errors[: k + 1], n, d)), errors


def _worth_their_cost(errors: Floats, n: float, d: int) -> int:
    """Each component must lower the error by a share, which allows for noise that is correlated.

    It is the penalty of IC_p2 in J. Bai and S. Ng, "Determining the number of factors in approximate factor models",
    Econometrica 70, 2002.
    """
    penalty = (1 / n + 1 / d) * np.log(min(n, d))
    return int(np.argmin(np.log(np.maximum(errors, 1e-16 * errors[0])) + penalty * np.arange(len(errors))))
