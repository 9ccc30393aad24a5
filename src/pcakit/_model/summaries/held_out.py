"""A training row's T² and Q under the model refitted without it.

Training rows fit their own model too well: their scores are too large and their residuals too small. Leaving the row z
out turns the covariance matrix S into S − ρ z zᵀ, which needs no refit. With f(μ) = Σ z² / (λ − μ) over the eigenvalues
of S, the same sum for the new matrix is F = f / (1 − ρ f) (Sherman and Morrison).

The two spectra interlace, so one circle through λₖ₊₁ holds all but the k leading new eigenvalues, whatever the row. By
the residue theorem, T² is ∮ F / μ and Q is −∮ F round that circle, each over 2πi.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pcakit._base import Array, Floats

#: The integrals round the circle are good to about exp(−this).
_EXPONENT = 30
_MIN_T2 = 1e-14
#: However alike the rows are, they count as at least so many independent ones.
_MIN_INDEPENDENT = 10


def affordable_rows(k: int) -> int:
    """How many rows are worth leaving out in turn, under a model of k components."""
    return int(np.clip(4e5 / (k * (k + 64)), 50, 2000))


def longer_tail(dropped: Floats, values: Floats, variance: Floats) -> tuple[Floats, Floats]:
    """The descending nodes of a tail that the `dropped` variances have joined, and the variance behind each."""
    dropped = dropped[dropped > 0]
    values = np.concatenate([dropped, values])
    variance = np.concatenate([dropped, variance])
    order = np.argsort(-values, kind="stable")
    return values[order], variance[order]


def _largest_from_here(values: Floats) -> Floats:
    """For each value, the largest among it and those after it."""
    return np.maximum.accumulate(values[::-1])[::-1]


def _half_circle(nearest: float) -> tuple[Array, Floats]:
    """Points μ − 1 on the unit circle's upper half, and their weights.

    Eigenvalues lie as near as `nearest` to μ = 1, so the trapezoidal rule is taken in t = ln tan(θ/2). Every pole is
    then π/2 off the real axis of t, and the error falls as exp(−π² / step).
    """
    step = np.pi**2 / _EXPONENT
    tangents = np.exp(np.arange(np.log(nearest) - _EXPONENT, _EXPONENT / 3 + 1, step))
    weights = 2 * step / np.pi / (tangents + 1 / tangents)
    weights[-1] += 1 - weights.sum()  # the rest of the way to μ = −1
    return 2j * tangents / (1 - 1j * tangents), weights


@dataclass(frozen=True, eq=False)
class Eigenvalues:
    """A model's spectrum. Variances, squared scores and Q are all shares of the total variance."""

    kept: Floats
    tail_values: Floats
    tail_variance: Floats
    n_rows: float  # the effective number
    to_unbiased: float  # the factor that makes the model's variances unbiased, whatever its ddof

    def of_alike_rows(self, n_alike: float) -> "Eigenvalues":
        """The spectrum with as many rows as are independent, if `n_alike` count as one."""
        n = min(self.n_rows, max(self.n_rows / n_alike, _MIN_INDEPENDENT))
        return replace(self, n_rows=n, to_unbiased=self.to_unbiased * (1 - 1 / self.n_rows) / (1 - 1 / n))

    def leading(self, k: int) -> "Eigenvalues":
        """The spectrum with k components kept, and the others in the tail."""
        tail_values, tail_variance = longer_tail(self.kept[k:], self.tail_values, self.tail_variance)
        return replace(self, kept=self.kept[:k], tail_values=tail_values, tail_variance=tail_variance)

    @cached_property
    def _units(self) -> Floats:
        """A factor for each kept variance, which makes them descend.

        A component that faults made has little variance in the bulk, but does not follow its noise. T² is the same in
        any unit, so it takes one in which it stands above the later ones.
        """
        largest_later = _largest_from_here(np.r_[self.kept, self.tail_values[:1], 0])[1 : len(self.kept) + 1]
        raised = np.where(self.kept < 0.7 * largest_later, 4 * largest_later, self.kept)
        return np.asarray(_largest_from_here(raised) / np.maximum(self.kept, 1e-300))

    @cached_property
    def _poles(self) -> Floats:
        """The poles of f: all the unbiased eigenvalues, strictly descending."""
        values = np.minimum.accumulate(np.r_[self.kept * self._units, self.tail_values]) * self.to_unbiased
        return values * (1 - 1e-9 * np.arange(len(values)))  # so that no two coincide

    def held_out(self, squares: Floats, q: Floats, shares: Floats, k: int | None = None) -> tuple[Floats, Floats]:
        """The T² and Q that rows have once each is left out, on k components or by default all that are kept.

        The rows are given by their squared scores, their Q and their shares of the weight.
        """
        # Without a row the mean moves too, which puts the row further off by `stretch`.
        stretch = 1 / (1 - np.minimum(shares, 0.5))
        rho = shares * stretch / (1 - 1 / self.n_rows)
        sizes = np.column_stack([squares * self._units, q])

        # The circle's rightmost point is λₖ₊₁.
        right = self._poles[len(self.kept) if k is None else k]
        radius = right
        # A simulated row can be too large for the fit, and leave a negative eigenvalue. The circle must hold that too.
        while (rho * (sizes @ self._terms(right, np.array([-1.5 * radius])))[:, 0]).max() > 1:
            radius *= 4
        offsets, weights = _half_circle(float(rho.min()) * right / radius)

        terms = self._terms(right, radius * offsets)
        f = (sizes @ terms.view(float)).view(complex)  # a real product, which is cheaper than a complex one
        f_without_row = f / (1 - rho[:, None] * f)
        mu = right + radius * offsets
        steps = radius * (1 + offsets) * weights  # dμ / 2πi
        new_t2 = (f_without_row @ (steps / mu)).real
        new_q = -(f_without_row @ steps).real
        return np.maximum(new_t2, _MIN_T2) * stretch, np.maximum(new_q, q) * stretch**2

    def _terms(self, origin: float, offsets: Array) -> Array:
        """1 / (λ − μ) at μ = origin + offsets, for each kept component and for the tail.

        Only the sum of a row's squares on the tail is known, so each node gets its usual part of that.
        """
        n_kept = len(self.kept)
        terms = 1 / ((self._poles - origin)[:, None] - offsets)
        terms[n_kept] = self.tail_variance / self.tail_variance.sum() @ terms[n_kept:]
        return np.asarray(terms[: n_kept + 1])

    def parts_of_t2(self, squares: Floats, q: Floats, shares: Floats, counts: Sequence[int]) -> Floats:
        """For each component, the rows' mean part of T² once they are held out. It is level between these counts."""
        average = shares / shares.sum()
        totals = []
        for k in counts:
            t2, _ = self.held_out(squares, q, shares, k)
            totals.append(average @ t2)
        running_totals = np.interp(np.arange(len(self.kept) + 1), [0, *counts], [0, *totals])
        return np.asarray(np.maximum(np.diff(running_totals), _MIN_T2))

    def usual_squares(self) -> Floats:
        """The training rows' mean squared scores."""
        return self.kept * self.to_unbiased * (1 - 1 / self.n_rows)
