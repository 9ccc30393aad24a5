"""Tests of labels against the components of a fit with `protect`.

Where a protected label is spread unevenly over the batches, its effect is estimated with a large error, and that error
stays in every row. A component then follows the label even in pure noise (Nygaard, Rødland and Hovig, Biostatistics 17,
2016). So a label is tested within the removed covariates. That is not enough, since the components were chosen with the
label in view: it must also show in a fit without the protection, whose components know nothing of it.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from pcakit._base import Array, Floats, Positions
from pcakit._base.arithmetic import ratio
from pcakit._base.silence import silenced
from pcakit._model import Result, score_runs
from pcakit._prepare import adjust
from pcakit._prepare.covariates import Covariate
from pcakit._prepare.design import Basis
from pcakit._sources import Table
from pcakit.stats._f_test import f_test_p_value
from pcakit.stats._refit import refitted

#: A label is sought in at least so many components of the fit without protection.
_MIN_UNPROTECTED_COMPONENTS = 10
#: A share of a variance that is no larger than this counts as nothing.
_NEGLIGIBLE_SHARE = 1e-9


class Chances(NamedTuple):
    """The tests of a categorical label, with a column for each component."""

    of_label: Floats  # the p-values of the label as a whole
    v_tests: Floats  # for each category, the normal deviate that has its p-value


class _Adjusted(NamedTuple):
    """Scores from which the constant and the removed covariates have been regressed out."""

    basis: Floats  # orthonormal rows that span the constant and the covariates
    scores: Floats  # what those leave of the model's scores and of the unprotected ones, side by side
    is_uneven: bool  # whether the covariates had a part in the model's scores, which only the protection can give them


@dataclass(frozen=True)
class Protection:
    """What it takes to test labels against a protected fit, for some rows of a table."""

    unprotected: Result | None  # the fit without protection, or None if the rows cannot be fitted
    _unprotected_scores: Floats
    _covariates: list[Covariate]

    @classmethod
    def of(cls, result: Result, table: Table, rows: Positions, weights: Any = None) -> "Protection | None":
        """Fit the table without protection, to test these ascending rows. Gives None if the fit protects nothing."""
        if not result.steps.protected:
            return None
        with silenced():
            removed = adjust.removed_covariates(result.steps, table, result.layout.find_in(table))
        count = max(result.n_components, _MIN_UNPROTECTED_COMPONENTS)
        unprotected = refitted(result, table, count, adjust.unprotected(result.steps), weights)
        scores = np.zeros((len(rows), 0)) if unprotected is None else _scores_of(unprotected, table, rows)
        covariates = [covariate._replace(values=covariate.values[:][rows]) for covariate in removed]
        return cls(unprotected, scores, covariates)

    def of_numbers(self, values: Floats, scores: Floats, weights: Floats, n: float) -> Floats:
        """The p-value on each component of a numeric label, of which there are n observations."""
        k = scores.shape[1]
        weights = weights * np.isfinite(values)
        if not weights.any():
            return np.full(k, np.nan)
        adjusted = self._adjusted(scores, weights)
        basis = adjusted.basis

        filled = np.nan_to_num(values)
        centred = filled - weights @ filled / weights.sum()
        label = centred - (basis @ (weights * centred)) @ basis
        label_squares = weights @ label**2
        if label_squares <= _NEGLIGIBLE_SHARE * (weights @ centred**2):  # the covariates leave nothing of it
            return np.ones(k)
        products = (weights * label) @ adjusted.scores
        shares = ratio(np.square(products), label_squares * (weights @ adjusted.scores**2))
        return self._joined(f_test_p_value(shares, n - len(basis) + 1, freedom=1), adjusted.is_uneven)

    def of_categories(self, codes: Array, scores: Floats, weights: Floats, n: float) -> Chances:
        """The tests on each component of a categorical label with n observations. A code of −1 is a gap."""
        k = scores.shape[1]
        weights = weights * (codes >= 0)
        codes = np.maximum(codes, 0)
        sizes = np.bincount(codes, weights)
        if not weights.any():
            return Chances(np.full(k, np.nan), np.full((len(sizes), k), np.nan))
        adjusted = self._adjusted(scores, weights)

        def with_indicators(vectors: Floats) -> Floats:
            """The products of some vectors with the categories' indicators at unit length: categories × vectors."""
            sums = np.column_stack([np.bincount(codes, weights * vector) for vector in vectors])
            return np.asarray(np.nan_to_num(ratio(sums, np.sqrt(sizes)[:, None])))

        overlap = with_indicators(adjusted.basis)
        products = with_indicators(adjusted.scores.T)
        squares = weights @ adjusted.scores**2
        n_left = n - len(adjusted.basis) + 1

        # All the categories together.
        between, n_confounded = _squares_between_categories(overlap, products)
        freedom = np.count_nonzero(sizes) - n_confounded
        of_label = f_test_p_value(ratio(between, squares), n_left, freedom) if freedom else np.ones(len(squares))

        # Each category against all the others.
        remaining = 1 - np.square(overlap).sum(axis=1, keepdims=True)
        shares = ratio(np.square(products), np.where(remaining > _NEGLIGIBLE_SHARE, remaining, np.inf) * squares)
        of_each = self._joined(f_test_p_value(shares, n_left, freedom=1), adjusted.is_uneven)
        deviates = -special.ndtri(np.maximum(of_each, 1e-300) / 2)
        v_tests = np.sign(products[:, :k]) * deviates + 0.0  # which turns −0 into 0
        return Chances(self._joined(of_label, adjusted.is_uneven), np.where(sizes[:, None] > 0, v_tests, np.nan))

    def _adjusted(self, scores: Floats, weights: Floats) -> _Adjusted:
        constant = np.full(len(weights), weights.sum() ** -0.5)
        of_covariates = np.asarray(Basis(self._covariates, weights, len(weights), np.inf).rows)
        basis = np.vstack([constant, of_covariates])
        all_scores = np.hstack([scores, self._unprotected_scores])
        coefficients = (basis * weights) @ all_scores
        explained = np.square(coefficients[1:, : scores.shape[1]]).sum()
        is_uneven = bool(explained > _NEGLIGIBLE_SHARE * (weights @ scores**2).sum())
        return _Adjusted(basis, all_scores - basis.T @ coefficients, is_uneven)

    def _joined(self, p_values: Floats, is_uneven: bool) -> Floats:
        """The p-values for the model's components, from those for its and the unprotected components side by side.

        If the protection had an effect, none is below Bonferroni's p-value over the unprotected components.
        """
        n_unprotected = self._unprotected_scores.shape[1]
        k = p_values.shape[-1] - n_unprotected
        of_model, of_unprotected = p_values[..., :k], p_values[..., k:]
        if not is_uneven:
            return of_model
        if not n_unprotected:
            return np.full_like(of_model, np.nan)
        bonferroni = np.minimum(1, n_unprotected * of_unprotected.min(axis=-1, keepdims=True))
        return np.asarray(np.maximum(of_model, bonferroni))


def _scores_of(result: Result, table: Table, rows: Positions) -> Floats:
    """The scores of these ascending rows on the components that have variance, with 0 for a row that has none."""
    runs = []
    first_row = 0
    with silenced():  # scoring by the model itself has given any warnings
        for run in score_runs(result, table):
            start, stop = np.searchsorted(rows, [first_row, first_row + len(run.numbers)])
            runs.append(run.numbers[rows[start:stop] - first_row])
            first_row += len(run.numbers)
    scores = np.concatenate(runs)[:, result.explained_variance > 0]
    return np.asarray(np.nan_to_num(scores), float)


def _squares_between_categories(overlap: Floats, products: Floats) -> tuple[Floats, int]:
    """The sum of squares that the categories explain of each adjusted score, and the degrees of freedom they lose.

    The arguments are the unit indicators' products with the covariates' basis, and with the adjusted scores.
    """
    # The covariates take the share ρ² of a mixture of the indicators, and leave the others whole.
    mixtures, correlations, _ = np.linalg.svd(overlap, full_matrices=False)
    remaining = 1 - correlations**2
    gains = np.where(remaining > _NEGLIGIBLE_SHARE, 1 / np.maximum(remaining, _NEGLIGIBLE_SHARE), 0)
    between = np.square(products).sum(axis=0) + (gains - 1) @ np.square(mixtures.T @ products)
    return between, int(np.count_nonzero(remaining <= _NEGLIGIBLE_SHARE))
