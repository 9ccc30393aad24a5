"""Judging a row on its observed cells. Each gap takes its expected value given them, and then adds nothing to Q.

The expectation is that of probabilistic PCA, whose precision matrix is proportional to I − WᵀW.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Floats, Positions
from pcakit._base.arithmetic import scattered
from pcakit._model.result import Result
from pcakit._model.spectrum import effective_rows

#: About the most cells in a batch of the small systems that are solved.
_BATCH_CELLS = 1 << 18
#: By default, how many times its variance a clear component's prior has. Where the observed cells hold s times as much
#: signal as noise, a score is then 3s / (3s + 1) of its true size, and its spread is at most 1.06 times the true one.
WIDENING = 3
#: Up to so many components, completing a row costs little more than scoring it.
FEW_COMPONENTS = 10
#: However many gaps a row has, it is expected to keep this share of a whole row's Q.
_MIN_Q_SHARE = 0.05


def gap_share(result: Result) -> float:
    """The share of the cells that were gaps, in the rows that were fitted."""
    if result.steps.missing == "drop":
        return 0.0
    training = result.training
    return training.n_gaps / max(1, training.n_rows * len(result.layout.positions))


def call_rate(result: Result) -> float:
    """The share of the training cells that were not filled with the mean. Filling shrinks scores by it."""
    return 1.0 if result.steps.estimates_gaps else 1 - gap_share(result)


def pairwise_shrinkage(result: Result) -> Floats:
    """1 − σ²/λ for each component, which gives a gap its expected value under `missing="pairwise"`."""
    variances = result.explained_variance
    noise = noise_of(variances, result.spectrum.tail_variance.sum(), len(result.mean), observed=1)
    # No variance is trusted below the error of a covariance.
    covariance_error = float(np.median(result.training.variance)) / np.sqrt(effective_rows(result))
    noise = max(noise, covariance_error, 1e-300)
    return np.asarray(1 - noise / np.maximum(variances, noise))


def noise_of(variances: Floats, left: float, d: int, observed: float) -> float:
    """σ², the variance in a discarded direction, if the components of d variables have `left` so much out.

    Only the share `observed` of the cells was seen. Filling the others with means added a share of every variable's
    variance to the noise, which is taken off again.
    """
    noise = left / (d - len(variances)) if len(variances) < d else variances[-1]
    added_by_filling = (1 - observed) * (left + variances.sum()) / d
    return float(max(noise - added_by_filling, 0.05 * noise, 1e-9 * variances[0]))


def expected_gaps(components: Floats, variances: Floats, noise: float, scores: Floats, gaps: Array) -> Floats:
    """Rows that hold the expected value in each of the marked gaps, and 0 elsewhere.

    `scores` are those of the rows with 0 in the gaps.
    """
    k, d = components.shape
    signal_shares = np.sqrt(1 - noise / np.maximum(variances, noise))
    w_by_variable = components.T * signal_shares
    products = scores * signal_shares
    if k <= FEW_COMPONENTS and len(gaps) >= 6 * k and d * k * k <= 16 * _BATCH_CELLS:
        return _all_at_once(w_by_variable, products, gaps)
    values = np.zeros(gaps.shape)
    rows, columns = np.nonzero(gaps)
    for group in gaps_by_count(w_by_variable, products, rows, columns):
        values[group.rows[:, None], group.columns] = group.values
    return values


def _all_at_once(w_by_variable: Floats, products: Floats, gaps: Array) -> Floats:
    """The expected values of many rows' gaps under few components, with 0 elsewhere.

    One product with the gaps' marks gives every row's k × k matrix, which is Σ w wᵀ over its gaps.
    """
    k = w_by_variable.shape[1]
    values = gaps.astype(float)
    outer_products = (w_by_variable[:, :, None] * w_by_variable[:, None, :]).reshape(-1, k * k)
    lost = (values @ outer_products).reshape(-1, k, k)
    solutions = np.linalg.solve(np.eye(k) - lost, products[:, :, None])[:, :, 0]
    values *= solutions @ w_by_variable.T
    return values


class GapGroup(NamedTuple):
    """Some rows that have equally many gaps. Both matrices have a line for each row, and an entry for each gap."""

    rows: Positions
    columns: Positions
    values: Floats  # that the gaps are expected to have


def gaps_by_count(w_by_variable: Floats, products: Floats, rows: Positions, columns: Positions) -> Iterator[GapGroup]:
    """The expected values of the gaps at `rows`, which ascend, and `columns`, in groups that are solved together.

    `w_by_variable` is Wᵀ, and `products` holds W z for each row z with 0 in its gaps.
    """
    k = w_by_variable.shape[1]
    counts = np.bincount(rows, minlength=len(products))
    starts = np.cumsum(counts) - counts
    for n_gaps in np.unique(counts[counts > 0]).tolist():
        alike = np.flatnonzero(counts == n_gaps)
        n_batches = min(len(alike), 1 + len(alike) * n_gaps * k // _BATCH_CELLS)
        for batch in np.array_split(alike, n_batches):
            gap_columns = columns[starts[batch, None] + np.arange(n_gaps)]
            w = w_by_variable[gap_columns]
            t = products[batch, :, None]
            # The two forms are equal, so solve the smaller system.
            if n_gaps < k:
                values = np.linalg.solve(np.eye(n_gaps) - w @ w.mT, w @ t)
            else:
                values = w @ np.linalg.solve(np.eye(k) - w.mT @ w, t)
            yield GapGroup(rows=batch, columns=gap_columns, values=values[:, :, 0])


class Completion:
    """Completes prepared rows so that they can be judged, and tells how much of their Q the gaps have taken."""

    def __init__(self, result: Result) -> None:
        self._result = result
        missing = result.steps.missing
        d = len(result.mean)
        noise = noise_of(result.explained_variance, result.spectrum.tail_variance.sum(), d, call_rate(result))
        self._noise = noise / WIDENING if missing is None else noise

        in_use = result.in_use
        squares = (result.components if in_use is None else in_use.components) ** 2
        explained = result.explained_variance @ squares
        leverage = squares.sum(axis=0)
        if in_use is not None:
            explained = scattered(explained, in_use.columns, d)
            leverage = scattered(leverage, in_use.columns, d)
        residual = np.maximum(result.training.variance - explained, 0)
        #: Each variable's share of Q. Without a cell, a sum of squared residuals falls by e² / (1 − h).
        self._q_shares = residual / np.maximum(1 - leverage, 1e-3) / (residual.sum() or 1)

        summary = result.row_summary
        if summary is None:
            self.usual_q = noise * (d - result.n_components)
        else:
            self.usual_q = summary.median_q * result.total_variance

        # The limits are those of rows with the training rows' gaps, unless they rest on estimates for whole rows.
        if missing in (None, "iterative") or (missing == "pairwise" and summary is None):
            self._training_share = 1.0
        else:
            self._training_share = max(_MIN_Q_SHARE, 1 - gap_share(result) * self._q_shares.sum())

    def __call__(self, z: Floats) -> Floats:
        """Fills the gaps in place. Returns the Q to expect of each row, over that of a training row."""
        shares = np.ones(len(z))
        rows = np.flatnonzero(np.isnan(z.sum(axis=1)))
        if len(rows):
            components, variances = self._result.components, self._result.explained_variance
            with_gaps = z[rows]
            gaps = np.isnan(with_gaps)
            filled = np.fmax(np.fmin(with_gaps, 0), with_gaps)  # 0 in the gaps
            filled += expected_gaps(components, variances, self._noise, filled @ components.T, gaps)
            z[rows] = filled
            shares[rows] = np.maximum(1 - gaps @ self._q_shares, _MIN_Q_SHARE)
        return shares / self._training_share
