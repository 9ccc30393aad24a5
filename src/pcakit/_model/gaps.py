"""Judging a row on its observed cells. Each gap takes its expected value given them, and then adds nothing to Q.

The expectation is that of probabilistic PCA, whose precision matrix is proportional to I − WᵀW.
"""

from collections.abc import Iterator

import numpy as np

from pcakit._base import Array, Floats, Positions
from pcakit._model.result import Result
from pcakit._model.spectrum import effective_rows

_CELLS = 1 << 18
#: By default, how many times its variance a clear component's prior has. Where the observed cells hold s times as much
#: signal as noise, a score is then 3s / (3s + 1) of its true size, and its spread is at most 1.06 times the true one.
WIDENING = 3
#: Up to so many, completing a row costs little more than scoring it.
FEW_COMPONENTS = 10


def gap_share(model: Result) -> float:
    """Of the cells of the rows that were fitted."""
    how, is_dropped = model.training, model.steps.missing == "drop"
    return 0.0 if is_dropped else how.n_gaps / max(1, how.n_rows * len(model.layout.positions))


def call_rate(model: Result) -> float:
    """The share of the training cells that were not filled with the mean. Filling shrinks scores by it."""
    return 1.0 if model.steps.estimates_gaps else 1 - gap_share(model)


def pairwise_shrinkage(model: Result) -> Floats:
    """1 − σ²/λ, which gives a gap its expected value. No variance is trusted below the error of a covariance."""
    variances, d = model.explained_variance, len(model.mean)
    noise = noise_of(variances, model.spectrum.tail_variance.sum(), d, 1)
    noise = max(noise, float(np.median(model.training.variance)) / np.sqrt(effective_rows(model)), 1e-300)
    return np.asarray(1 - noise / np.maximum(variances, noise))


def noise_of(variances: Floats, left: float, d: int, observed: float) -> float:
    """The variance in a discarded direction. Filling with means added a share of every variable's own to that."""
    noise = left / (d - len(variances)) if len(variances) < d else variances[-1]
    return float(max(noise - (1 - observed) * (left + variances.sum()) / d, 0.05 * noise, 1e-9 * variances[0]))


def expected_gaps(components: Floats, variances: Floats, noise: float, scores: Floats, gaps: Array) -> Floats:
    """Rows that are 0 but at the gaps. `scores` are those with 0 there."""
    values, shares = np.zeros(gaps.shape), np.sqrt(1 - noise / np.maximum(variances, noise))
    entries, scores = components.T * shares, scores * shares
    if (k := len(components)) <= FEW_COMPONENTS and len(gaps) >= 6 * k and len(entries) * k * k <= 16 * _CELLS:
        marks = gaps.astype(float)  # one product then gives every row's k × k matrix
        lost = marks @ (entries[:, :, None] * entries[:, None, :]).reshape(-1, k * k)
        marks *= np.linalg.solve(np.eye(k) - lost.reshape(-1, k, k), scores[:, :, None])[:, :, 0] @ entries.T
        return marks
    for rows, columns, found in gaps_by_count(entries, scores, *np.nonzero(gaps)):
        values[rows[:, None], columns] = found
    return values


def gaps_by_count(
    entries: Floats, scores: Floats, rows: Positions, columns: Positions
) -> Iterator[tuple[Positions, Positions, Floats]]:
    """Rows that have equally many gaps, with a matrix of those gaps' columns and one of their expected values.

    `entries` is Wᵀ, and `scores` holds W z with 0 in the gaps. Those are at `rows`, which ascend, and `columns`.
    """
    k, counts = entries.shape[1], np.bincount(rows, minlength=len(scores))
    starts = np.cumsum(counts) - counts
    for count in np.unique(counts[counts > 0]).tolist():
        alike = np.flatnonzero(counts == count)
        for some in np.array_split(alike, min(len(alike), 1 + len(alike) * count * k // _CELLS)):
            at = columns[starts[some, None] + np.arange(count)]
            w, t = entries[at], scores[some, :, None]
            if count < k:
                found = np.linalg.solve(np.eye(count) - w @ w.mT, w @ t)
            else:
                found = w @ np.linalg.solve(np.eye(k) - w.mT @ w, t)
            yield some, at, found[:, :, 0]


class Completion:
    def __init__(self, model: Result) -> None:
        self._model, squares = model, model.components**2
        self._noise = noise_of(
            model.explained_variance, model.spectrum.tail_variance.sum(), len(model.mean), call_rate(model)
        )
        residual = np.maximum(model.training.variance - model.explained_variance @ squares, 0)
        # Without a cell, a sum of squared residuals falls by e² / (1 − h).
        self._parts = residual / np.maximum(1 - squares.sum(axis=0), 1e-3) / (residual.sum() or 1)
        if sampled := model.row_summary:
            self.usual_q = sampled.median_q * model.total_variance
        else:
            self.usual_q = self._noise * (len(model.mean) - model.n_components)
        # The limits are those of rows with the training rows' gaps, unless they rest on estimates for whole rows.
        missing = model.steps.missing
        is_whole = missing in (None, "iterative") or (missing == "pairwise" and not sampled)
        if missing is None:
            self._noise /= WIDENING
        self._usual = 1.0 if is_whole else max(0.05, 1 - gap_share(model) * self._parts.sum())

    def __call__(self, z: Floats) -> Floats:
        """Fills the gaps in place. Returns the Q to expect of each row, over that of a training row."""
        model, sizes = self._model, np.ones(len(z))
        if len(rows := np.flatnonzero(np.isnan(z.sum(axis=1)))):
            gaps = np.isnan(filled := z[rows])
            filled = np.fmax(np.fmin(filled, 0), filled)  # 0 in the gaps
            scores = filled @ model.components.T
            filled += expected_gaps(model.components, model.explained_variance, self._noise, scores, gaps)
            z[rows] = filled
            sizes[rows] = np.maximum(1 - gaps @ self._parts, 0.05)
        return sizes / self._usual
