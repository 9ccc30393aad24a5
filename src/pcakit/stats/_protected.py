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
from pcakit._base.silence import silenced
from pcakit._model import Result, score_runs
from pcakit._prepare import adjust
from pcakit._prepare.covariates import Covariate
from pcakit._prepare.design import Basis
from pcakit._sources import Table
from pcakit.stats._common import ratio
from pcakit.stats._f_test import chance_of
from pcakit.stats._refit import refitted

#: Components of the fit without protection in which a label is sought, at the least.
_LEAST_SOUGHT = 10
#: The share of a label's variance below which the covariates leave nothing of it.
_NOTHING = 1e-9


class Chances(NamedTuple):
    """For each component."""

    of_label: Floats
    v_tests: Floats  # for each category, the normal deviate that has its p-value


def _scores_of(model: Result, table: Table, rows: Positions) -> Floats:
    found, first = [], 0
    with silenced():  # the model's own scores have said it all
        for run in score_runs(model, table):
            start, stop = np.searchsorted(rows, [first, first + len(run.numbers)])
            found.append(run.numbers[rows[start:stop] - first])
            first += len(run.numbers)
    scores = np.concatenate(found)[:, model.explained_variance > 0]
    return np.asarray(np.nan_to_num(scores), float)


@dataclass(frozen=True)
class Protection:
    """Of some rows of a table."""

    unprotected: Result | None  # unless the rows cannot be fitted
    _scores: Floats  # by that
    _covariates: list[Covariate]

    @classmethod
    def of(cls, model: Result, table: Table, rows: Positions, weights: Any = None) -> "Protection | None":
        """None if the model protects nothing. The rows ascend."""
        if not model.steps.protected:
            return None
        with silenced():
            removed = adjust.removed_covariates(model.steps, table, model.layout.find_in(table))
        steps = adjust.unprotected(model.steps)
        plain = refitted(model, table, max(model.n_components, _LEAST_SOUGHT), steps, weights)
        scores = np.zeros((len(rows), 0)) if plain is None else _scores_of(plain, table, rows)
        return cls(plain, scores, [covariate._replace(values=covariate.values[:][rows]) for covariate in removed])

    def _within(self, scores: Floats, weights: Floats) -> tuple[Floats, Floats, bool]:
        """An orthonormal basis of the constant and the covariates; what those leave of these scores and of the
        unprotected ones, side by side; and whether the protection had any part in these."""
        of_covariates = np.asarray(Basis(self._covariates, weights, len(weights), np.inf).rows)
        basis = np.vstack([np.full(len(weights), weights.sum() ** -0.5), of_covariates])
        both = np.hstack([scores, self._scores])
        along = (basis * weights) @ both
        is_uneven = np.square(along[1:, : scores.shape[1]]).sum() > _NOTHING * (weights @ scores**2).sum()
        return basis, both - basis.T @ along, bool(is_uneven)

    def _joined(self, chances: Floats, is_uneven: bool) -> Floats:
        """No less than the least of the unprotected components' p-values times their number, which is Bonferroni's."""
        k = chances.shape[-1] - self._scores.shape[1]
        of_model, of_plain = chances[..., :k], chances[..., k:]
        if not is_uneven:
            return of_model
        if not of_plain.shape[-1]:
            return np.full_like(of_model, np.nan)
        overall = np.minimum(1, of_plain.shape[-1] * of_plain.min(axis=-1, keepdims=True))
        return np.asarray(np.maximum(of_model, overall))

    def of_numbers(self, values: Floats, scores: Floats, weights: Floats, n: float) -> Floats:
        """The p-values of a numeric label, of which there are n observations."""
        weights = weights * np.isfinite(values)
        if not weights.any():
            return np.full(scores.shape[1], np.nan)
        basis, left, is_uneven = self._within(scores, weights)
        centred = np.nan_to_num(values) - weights @ np.nan_to_num(values) / weights.sum()
        label = centred - (basis @ (weights * centred)) @ basis
        if weights @ label**2 <= _NOTHING * (weights @ centred**2):
            return np.ones(scores.shape[1])
        share = ratio(np.square((weights * label) @ left), (weights @ label**2) * (weights @ left**2))
        return self._joined(chance_of(share, n - len(basis) + 1, 1), is_uneven)

    def of_categories(self, codes: Array, scores: Floats, weights: Floats, n: float) -> Chances:
        """A code of −1 is a gap."""
        weights, codes, k = weights * (codes >= 0), np.maximum(codes, 0), scores.shape[1]
        sizes = np.bincount(codes, weights)
        if not weights.any():
            return Chances(np.full(k, np.nan), np.full((len(sizes), k), np.nan))
        basis, left, is_uneven = self._within(scores, weights)

        def with_indicators(vectors: Floats) -> Floats:
            """Products with the categories' indicators at unit length: categories × vectors."""
            sums = np.column_stack([np.bincount(codes, weights * vector) for vector in vectors])
            return np.asarray(np.nan_to_num(ratio(sums, np.sqrt(sizes)[:, None])))

        # The covariates take the share ρ² of a mixture of the indicators, and leave the others whole.
        overlap, products = with_indicators(basis), with_indicators(left.T)
        mixtures, correlations, _ = np.linalg.svd(overlap, full_matrices=False)
        remaining, along = 1 - correlations**2, mixtures.T @ products
        gains = np.where(remaining > _NOTHING, 1 / np.maximum(remaining, _NOTHING), 0)
        between = np.square(products).sum(axis=0) + (gains - 1) @ np.square(along)
        freedom = np.count_nonzero(sizes) - np.count_nonzero(remaining <= _NOTHING)
        squares, n_left = weights @ left**2, n - len(basis) + 1
        of_label = chance_of(ratio(between, squares), n_left, freedom) if freedom else np.ones(len(squares))

        # Each category against all the others.
        remaining = 1 - np.square(overlap).sum(axis=1, keepdims=True)
        shares = ratio(np.square(products), np.where(remaining > _NOTHING, remaining, np.inf) * squares)
        of_each = self._joined(chance_of(shares, n_left, 1), is_uneven)
        v_tests = np.sign(products[:, :k]) * -special.ndtri(np.maximum(of_each, 1e-300) / 2) + 0.0
        return Chances(self._joined(of_label, is_uneven), np.where(sizes[:, None] > 0, v_tests, np.nan))
