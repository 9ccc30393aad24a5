"""The distributions of T² and Q for new rows, from what the model kept of its training fit.

Training rows fit their own model too well: their scores are too large and their residuals too small. So each
statistic is taken under the model refitted without the row. That refit is a rank-one change of the spectrum, which
needs only the row's squared scores (Bunch, Nielsen and Sorensen, Numerische Mathematik 31, 1978).
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from pcakit._base import Floats, tuning
from pcakit._model import Model, effective_rows
from pcakit._model.gaps import gap_share


@dataclass(frozen=True)
class Distribution:
    """shift + scale · F(dof, spare), where `spare` allows for the scale being an estimate."""

    shift: float
    scale: float
    dof: float
    spare: float

    def p_value(self, statistic: Floats) -> Floats:
        return np.asarray(special.fdtrc(self.dof, self.spare, np.maximum(statistic - self.shift, 0) / self.scale))

    def limit(self, alpha: float) -> float:
        return float(self.shift + self.scale / special.fdtri(self.spare, self.dof, alpha))


def _with_cumulants(mean: float, variance: float, third: float, spare: float) -> Distribution:
    """Pearson's shifted χ² with these three cumulants. No sum of squares is less skewed than an unshifted one."""
    third = max(third, 2 * variance**2 / mean)
    dof = 8 * variance**3 / third**2
    scale = np.sqrt(variance * dof / 2)
    return Distribution(mean - scale, scale, dof, min(dof * spare, 1e9))


def _held_out(values: Floats, squares: Floats, leverage: Floats, k: int) -> tuple[Floats, Floats]:
    """Each row's squared scores on the k leading components of S − ρ z zᵀ, and their variances.

    `squares` holds z² along each of `values`. The new eigenvalues μ solve ρ Σ z² / (λ − μ) = 1, one under each λ.
    """
    squares = squares + 1e-14 * values  # so that no root sits exactly on a pole
    values = values * (1 - 1e-9 * np.arange(len(values)))  # and no two poles coincide
    gaps = values[:k] - values[1 : k + 1]
    distances = values - values[:k, None]
    low, high = np.full((len(squares), k), -40.0), np.full((len(squares), k), 40.0)
    for _ in range(62):  # bisection on the logit of the root's place in its gap, which is precise near either pole
        middle = (low + high) / 2
        drop = gaps * special.expit(middle)
        apart = distances + drop[:, :, None]
        apart[:, np.arange(k), np.arange(k) + 1] = -gaps * special.expit(-middle)
        is_lower = leverage[:, None] * (squares[:, None, :] / apart).sum(axis=2) > 1
        low, high = np.where(is_lower, middle, low), np.where(is_lower, high, middle)
    return 1 / (leverage[:, None] ** 2 * (squares[:, None, :] / apart**2).sum(axis=2)), values[:k] - drop


def _affordable(k: int) -> int:
    """How many rows to leave out in turn."""
    return int(np.clip(4e5 / (k * (k + 64)), 50, 2000))


def _rests_on_rows(model: Model) -> bool:
    """Wide data say too little about their own spectrum."""
    return bool(len(model._spectrum.row_shares)) and effective_rows(model) + model._steps.rank < 2 * len(model.mean)


def _as_new(model: Model, n: float, squares: Floats, q: Floats, shares: Floats) -> tuple[Floats, Floats]:
    """Training rows' parts of T², and their Q, each without the row itself. Sizes are shares of the total variance."""
    spectrum, k = model._spectrum, model.n_components
    values = np.r_[model.explained_variance, spectrum.tail_values] / model.total_variance * _to_unbiased(model, n)
    # Without a row the mean moves too, which puts the row further off by `stretch`.
    stretch = 1 / (1 - np.minimum(shares, 0.5))
    along = np.column_stack([squares, q[:, None] * spectrum.tail_variance / spectrum.tail_variance.sum()])
    scores, variances = _held_out(values, along, shares * stretch / (1 - 1 / n), k)
    return scores * stretch[:, None] / variances, np.maximum(along.sum(axis=1) - scores.sum(axis=1), q) * stretch**2


def _to_unbiased(model: Model, n: float) -> float:
    """From the model's variances, whatever its ddof."""
    return (1 - model._training.ddof / model._training.weight) / (1 - 1 / n) if model.n_samples else 1.0


def _widening(model: Model, n: float, training: bool) -> float:
    """A term fitted to the training rows shrank their residuals by this ratio, and its error widens new ones alike."""
    return 1 if training else (1 + model._steps.rank / max(n - 1, 1)) ** 2


def _unestimated(model: Model) -> float:
    """An estimated cell lies on the components, and so had no residual to give."""
    k, d = model.components.shape
    return max(0.1, 1 - gap_share(model) * d / (d - k)) if model._steps.fill.missing == "iterative" else 1.0


def sampled_statistics(model: Model, training: bool) -> tuple[Floats, Floats]:
    """T² and Q of the rows that the model kept: unless `training`, as they would be had they been new."""
    spectrum, n = model._spectrum, min(effective_rows(model), 1e9)
    squares, q, shares = spectrum.row_squares[:, :-1], spectrum.row_squares[:, -1], spectrum.row_shares
    t2 = squares @ (1 / model.explained_variance)
    if training:
        return t2, q
    # To first order, leaving a row out changes each by a multiple of w T² Q, and T² by one of w T⁴ too.
    rows, total = slice(None, None, -(-len(q) // _affordable(model.n_components))), model.total_variance
    parts, new_q = _as_new(model, n, squares[rows] / total, q[rows] / total, shares[rows])
    new_t2, mixed, own = parts.sum(axis=1) * _to_unbiased(model, n), shares * t2 * q, shares * t2**2
    terms, relative = np.column_stack([mixed / (mixed.max() or 1), own / own.max()]), 1 / (t2[rows] + 1)
    change = terms @ np.linalg.lstsq(terms[rows] * relative[:, None], (new_t2 - t2[rows]) * relative)[0]
    t2, q = np.maximum(t2 + change, t2 / 50), q + mixed * (new_q * total - q[rows]).sum() / (mixed[rows].sum() or 1)
    t2[rows], q[rows] = new_t2, new_q * total
    inflation = _scaling_bias(model, n) * _widening(model, n, False)
    return t2 * inflation, q * inflation / _unestimated(model)


def _training_rows(model: Model, n: float, kept: Floats, left: float) -> tuple[Floats, Floats, Floats]:
    """Squared scores, Q and shares of the weight: of real rows where the fit kept them, else of Gaussian ones."""
    spectrum, k = model._spectrum, len(kept)
    count = _affordable(k)
    if _rests_on_rows(model):
        rows = slice(None, None, -(-len(spectrum.row_shares) // max(count, tuning.FEW_SAMPLED_ROWS)))
        squares = spectrum.row_squares[rows] / model.total_variance
        return squares[:, :k], squares[:, k], spectrum.row_shares[rows]
    # Even quantiles, shuffled for each component, leave far less noise than random draws.
    quantiles = special.chdtri(1, (np.arange(count) + 0.5) / count)
    squares = np.random.default_rng(0).permuted(np.tile(quantiles[:, None] / quantiles.mean(), k), axis=0)
    return squares * kept * (1 - 1 / n), np.full(count, left * (1 - 1 / n)), np.full(count, 1 / n)


def _scaling_bias(model: Model, n: float) -> float:
    """By how much a new row's z² exceeds a training row's, because the scale was estimated from the latter."""
    how = model._training
    scale, deviation = model.scale[how.deviation > 0], how.deviation[how.deviation > 0]
    if model.n_samples is not None and np.array_equal(scale, deviation):
        return (n - 1) / max(n - 3, 1)
    return n / (n - 1) if model.n_samples is not None and np.array_equal(scale, np.sqrt(deviation)) else 1.0


def of_training_t2(model: Model) -> Distribution:
    """χ² with a mean of k, as wide as the kept rows show it to be and no narrower than for Gaussian ones."""
    k, spectrum = model.n_components, model._spectrum
    t2 = spectrum.row_squares[:, :k] @ (1 / model.explained_variance)
    variance = max(2 * k, float(np.cov(t2, aweights=spectrum.row_shares)) if len(t2) > 1 else 0)
    return Distribution(0, k, 2 * k**2 / variance, 1e9)


def distributions(model: Model, training: bool) -> tuple[Distribution, Distribution]:
    """Of T², and of Q as a share of the total variance."""
    k, n, total = model.n_components, min(effective_rows(model), 1e9), model.total_variance
    kept, unbiased = model.explained_variance / total, _to_unbiased(model, n)
    tail, energy = model._spectrum.tail_values / total, model._spectrum.tail_variance / total
    left, spare = float(energy.sum()), max(n - k - 1, 1.0)
    squares, q, shares = _training_rows(model, n, kept * unbiased, left * unbiased)
    average, (new_t2, new_q) = shares / shares.sum(), _as_new(model, n, squares, q, shares)
    inflation = _scaling_bias(model, n) * (widening := _widening(model, n, training))

    # The training rows' own totals are known exactly, so the sample has only to give the change from them.
    t2_parts = average @ new_t2 / np.maximum(average @ squares / (kept * unbiased * (1 - 1 / n)), 1e-12) * unbiased
    t2_parts *= inflation if _rests_on_rows(model) else widening
    t2_dof = t2_parts.sum() ** 2 / (t2_parts**2).sum()
    t2_spare = max(n - k, 3.0)
    t2 = Distribution(0, float(t2_parts.sum() * (1 - 2 / t2_spare)), float(t2_dof), t2_spare)

    mean = left * unbiased * (1 - 1 / n) + float(average @ (new_q - q))
    off = new_q - average @ new_q
    variance, third = float(average @ off**2), float(average @ off**3)
    if not _rests_on_rows(model):
        # A sample's Σλ² and Σλ³ overstate the population's (Jackson and Mudholkar, 1979, use them as they are).
        second = max(float(energy @ tail) - left**2 / n, left**2 / max(1, len(model.mean) - k))
        cubes = float(energy @ tail**2) - 3 * left * second / n - left**3 / n**2
        variance, third = variance + 2 * second * (mean / left) ** 2, third + 8 * cubes * (mean / left) ** 3
    inflation /= _unestimated(model)
    variance = max(variance, 2 * mean**2 / len(model.mean))
    return t2, _with_cumulants(mean * inflation, variance * inflation**2, third * inflation**3, spare)


def usual_statistics(model: Model) -> tuple[float, float]:
    """A new row's mean T², and its mean Q as a share of the total variance."""
    spectrum = model._spectrum
    if len(spectrum.row_shares) <= tuning.FEW_SAMPLED_ROWS * 3 / 2:
        t2, q = distributions(model, False)
        return t2.scale / (1 - 2 / t2.spare), q.shift + q.scale
    # The training rows' own means are known exactly, so the sample has only to give the change from them.
    new, old = (np.array(sampled_statistics(model, training)) @ spectrum.row_shares for training in (False, True))
    left = spectrum.tail_variance.sum() / model.total_variance
    return model.n_components * new[0] / old[0], left * new[1] / old[1]
