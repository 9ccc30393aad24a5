"""Cross-validation: the error of predicting held-out cells.

The "eigenvector" method of R. Bro, K. Kjeldahl, A. K. Smilde and H. A. L. Kiers, "Cross-validation of component
models", Analytical and Bioanalytical Chemistry 390, 2008.

It assumes that a cell's noise is its own. Along a spectrum it is shared with the neighbours, which give it away, so
every further component seems to help. Whole bands of variables are then held out in place of single cells.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from pcakit._base import Floats, InputError
from pcakit._base.arithmetic import ratio
from pcakit._base.silence import silenced
from pcakit._fit import Refitter
from pcakit._model import Projection, Result
from pcakit.stats._dimensions import free_dimensions
from pcakit.stats._resampling import dealt

_N_FOLDS = 5
_N_BANDS = 5
#: A fold predicts up to so many cells × components. Beyond that, a random share of its rows is used.
_MAX_PREDICTIONS = 1e8
#: With fewer variables than this, their order is ignored.
_MIN_ORDERED_VARIABLES = 30
#: The data are smooth if neighbouring variables have a higher mean correlation than this.
_SMOOTH_CORRELATION = 0.9
#: Neighbouring variables share their noise if their residuals have a higher mean correlation than this.
_SHARED_NOISE_CORRELATION = 0.3

#: Takes prepared rows with 0 in their gaps, and a weight for each cell. Gives some weighted sums.
Measure = Callable[[Floats, Floats], Floats]


def _cell_errors(components: Floats) -> Measure:
    """Measures the squared errors with 1, 2, … components, when each cell is predicted from its row's others."""
    # Least squares from a row's other cells turns the residual r into r / (1 − leverage).
    leverages = np.cumsum(components**2, axis=0)
    divisors = np.maximum(1 - leverages, 1e-12)

    def errors(z: Floats, weights: Floats) -> Floats:
        residuals = z.copy()
        totals = np.zeros(len(components))
        for j, component in enumerate(components):
            residuals -= (residuals @ component)[:, None] * component
            totals[j] = np.einsum("ij,ij,ij->j", weights, residuals, residuals) @ divisors[j] ** -2
        return totals

    return errors


def _band_errors(components: Floats) -> Measure:
    """Measures the squared errors with 1, 2, … components, when each band of variables is predicted from the others."""
    k, d = components.shape
    bands = np.array_split(np.arange(d), _N_BANDS)
    bases = []
    for band in bands:
        # Made orthonormal outside the band, in their order, the components each add one term to the prediction.
        outside = np.delete(components, band, axis=1)
        factor = np.linalg.cholesky(outside @ outside.T + 1e-12 * np.eye(k))
        bases.append(solve_triangular(factor, components, lower=True))

    def errors(z: Floats, weights: Floats) -> Floats:
        totals = np.zeros(k)
        for band, basis in zip(bands, bases, strict=True):
            scores = np.delete(z, band, axis=1) @ np.delete(basis, band, axis=1).T
            residuals = z[:, band]  # a copy
            band_weights = weights[:, band]
            for j in range(k):
                residuals -= scores[:, j, None] * basis[j, band]
                totals[j] += np.einsum("ij,ij,ij->", band_weights, residuals, residuals)
        return totals

    return errors


class CrossValidation:
    """Five fits that each lack a fifth of the rows, with up to as many components as `whole`, the fit of them all."""

    def __init__(self, fits: Refitter, whole: Result) -> None:
        n_observations = max(whole.n_samples or 0, whole.training.n_observations)
        if n_observations < _N_FOLDS or free_dimensions(whole) < 2:
            raise InputError(f"Cross-validation needs at least {_N_FOLDS} rows and 2 variables. Use another method.")
        self._fits = fits
        self._whole = whole
        self._repeats = fits.repeats()

        rng = np.random.default_rng([fits.options.random_state, 4])
        self._folds = dealt(self._repeats, _N_FOLDS, rng)
        n_rows = fits.source.n_rows
        tested_share = _MAX_PREDICTIONS * _N_FOLDS / (n_rows * len(whole.mean) * whole.n_components)
        self._is_tested = rng.random(n_rows) < tested_share

        self._fold_fits = [fits.fit(whole.n_components, self._repeats - held_out) for held_out in self._folds]
        lowest_rank = min(int(np.count_nonzero(fit.explained_variance)) for fit in self._fold_fits)
        self._max_count = min(free_dimensions(whole) - 1, lowest_rank)

    def choose(self) -> tuple[int, Floats]:
        """The best count, and the errors that it rests on. If it is the whole fit's count, more are to be tried."""
        whole = self._whole
        errors = self._mean_errors(_cell_errors)
        k = int(errors.argmin())
        n = min(whole.n_samples or 0, whole.training.n_observations)
        d = free_dimensions(whole)
        needs_more_components = k == whole.n_components and k < min(n, d)
        if k < 2 or d < _MIN_ORDERED_VARIABLES or needs_more_components:
            return k, errors

        max_rank = min(n * (1 - 1 / _N_FOLDS), d)  # of a fold's fit
        # A component within one band cannot be predicted from the others, so the count is never before the elbow.
        last_elbow = min(k, max(1, int(0.75 * max_rank)))
        elbow = _count_of_steepest_fall(errors[: last_elbow + 1])

        in_data, in_residuals = self._correlations_of_neighbours(k)
        # Where the components have used up the smooth noise, the residuals no longer show it.
        has_fitted_smooth_noise = in_data > _SMOOTH_CORRELATION and k > max_rank / 4
        neighbours_share_noise = in_residuals > _SHARED_NOISE_CORRELATION or has_fitted_smooth_noise
        others_share_noise = n < d and k > 2 * max_rank / 3
        if not (neighbours_share_noise or others_share_noise):
            return k, errors
        if neighbours_share_noise:
            errors = self._mean_errors(_band_errors)
        return max(elbow, _penalised_count(errors[: k + 1], n, d)), errors

    def _total(self, result: Result, repeats: Floats, measure: Measure) -> Floats:
        """The sum of a measure over the tested rows, as this fit prepares them and with these repeats."""
        all_weights = self._fits.weights_of(repeats) * self._is_tested

        def of_strip(first_row: int, prepared: Floats) -> Floats:
            weights = all_weights[first_row : first_row + len(prepared)]
            takes_part = weights > 0
            z = prepared[takes_part]
            is_seen = ~np.isnan(z)
            if result.steps.missing == "drop":
                is_seen &= is_seen.all(axis=1, keepdims=True)
            return measure(np.nan_to_num(z), is_seen * weights[takes_part, None])

        projection = Projection(result, self._fits.table, self._fits.options.steps.beside)
        with silenced():  # the fit has said what it left out
            return np.asarray(sum(projection.total(part, of_strip) for part in projection.parts()))

    def _mean_errors(self, errors_for: Callable[[Floats], Measure]) -> Floats:
        """The mean squared error of a held-out prepared cell, with 0, 1, … components."""

        def of_fold(result: Result, held_out: Floats) -> Floats:
            errors = errors_for(result.components[: self._max_count])

            def errors_and_weight(z: Floats, weights: Floats) -> Floats:
                without_components = np.sum(weights * z**2)
                return np.asarray(np.r_[without_components, errors(z, weights), weights.sum()])

            return self._total(result, held_out, errors_and_weight)

        totals = np.sum(list(map(of_fold, self._fold_fits, self._folds)), axis=0)
        return np.asarray(totals[:-1] / totals[-1])

    def _correlations_of_neighbours(self, k: int) -> tuple[float, float]:
        """The mean correlation of each variable with the next: in the data, and in what k components leave."""
        whole = self._whole
        components = whole.components[:k]
        centre = (whole.steps.fill_values - whole.mean) / whole.scale

        def sums(z: Floats, weights: Floats) -> Floats:
            pair_weights = np.minimum(weights[:, :-1], weights[:, 1:])
            terms = []
            for values in (z - centre, z - z @ components.T @ components):
                left, right = values[:, :-1], values[:, 1:]
                terms += [left * right, left**2, right**2]
            return np.array([(pair_weights * term).sum(axis=0) for term in terms])

        totals = self._total(whole, self._repeats, sums).reshape(2, 3, -1)  # data or residuals, term, pair
        products, left_squares, right_squares = totals.swapaxes(0, 1)
        correlations = ratio(products, np.sqrt(left_squares) * np.sqrt(right_squares))
        in_data, in_residuals = np.ma.masked_invalid(correlations).mean(axis=1).filled(0)
        return float(in_data), float(in_residuals)


def _log_errors(errors: Floats) -> Floats:
    """The logarithms of the errors with 0, 1, … components, kept finite where a fit is exact."""
    return np.asarray(np.log(np.maximum(errors, 1e-16 * errors[0])))


def _count_of_steepest_fall(errors: Floats) -> int:
    """The count whose last component lowers the error by the largest factor."""
    return int(np.argmin(np.diff(_log_errors(errors)))) + 1


def _penalised_count(errors: Floats, n: float, d: int) -> int:
    """The best count if each component must lower the error by a share, which allows for noise that is correlated.

    The penalty is that of IC_p2 in J. Bai and S. Ng, "Determining the number of factors in approximate factor models",
    Econometrica 70, 2002.
    """
    penalty = (1 / n + 1 / d) * np.log(min(n, d))
    return int(np.argmin(_log_errors(errors) + penalty * np.arange(len(errors))))
