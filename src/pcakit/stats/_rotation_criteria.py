"""Varimax and direct oblimin, as minima over the matrix M that turns the loadings A into A M.

A step multiplies M by a matrix near the identity, so the gradient is a k × k matrix X wherever M is, and L-BFGS applies
as it stands. That needs a few hundred products where the components are noise, and gradient descent many thousands.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pcakit._base import AccuracyWarning, Array, Floats, tuning, warn

#: Gives the criterion's value at M, and its gradient there.
Criterion = Callable[[Floats], tuple[float, Floats]]
#: Gives M after the step X.
Move = Callable[[Floats, Floats], Floats]

#: L-BFGS remembers so many steps.
_HISTORY_LENGTH = 12
#: A minimum is reached once the gradient is this small, relative to the criterion's terms.
_SETTLED_GRADIENT = 1e-13
#: No entry of a step is larger than this.
_MAX_STEP = 0.3
#: A step is halved, up to so many times, until the criterion falls by this share of what the gradient promises.
_MAX_HALVINGS = 50
_SUFFICIENT_FALL = 1e-4


class _PastStep(NamedTuple):
    step: Floats
    gradient_change: Floats
    curvature: float  # the inner product of those two


class _Minimum(NamedTuple):
    matrix: Floats
    value: float
    is_settled: bool  # False if the steps ran out first


def _lbfgs_step(gradient: Floats, history: deque[_PastStep], term_size: float) -> Floats:
    """The quasi-Newton step, by the two-loop recursion of L-BFGS."""
    step = -gradient
    weights = []
    for past in reversed(history):
        weight = np.vdot(past.step, step) / past.curvature
        weights.append(weight)
        step = step - weight * past.gradient_change
    if history:
        latest = history[-1]
        step = step * (latest.curvature / np.vdot(latest.gradient_change, latest.gradient_change))
    else:
        step = step * (0.2 / term_size)
    for past, weight in zip(history, reversed(weights), strict=True):
        step = step + (weight - np.vdot(past.gradient_change, step) / past.curvature) * past.step
    return step


def _descend(criterion: Criterion, move: Move, matrix: Floats, term_size: float) -> _Minimum:
    """Go down from this matrix to a minimum of the criterion, whose terms are about as large as `term_size`."""
    value, gradient = criterion(matrix)
    history: deque[_PastStep] = deque(maxlen=_HISTORY_LENGTH)
    # Near the minimum, the fall is less than the value's rounding.
    rounding = 1e-14 * term_size * len(matrix)
    for _ in range(tuning.MAX_ROTATION_SWEEPS):
        if np.abs(gradient).max() <= _SETTLED_GRADIENT * term_size:
            return _Minimum(matrix, value, is_settled=True)
        step = _lbfgs_step(gradient, history, term_size)
        step *= min(1, _MAX_STEP / np.abs(step).max())
        for _ in range(_MAX_HALVINGS):
            new_matrix = move(matrix, step)
            new_value, new_gradient = criterion(new_matrix)
            if new_value <= value + _SUFFICIENT_FALL * np.vdot(gradient, step) + rounding:
                break
            step /= 2

        gradient_change = new_gradient - gradient
        curvature = float(np.vdot(step, gradient_change))
        if curvature > 0:
            history.append(_PastStep(step, gradient_change, curvature))
        elif history:  # on a ridge, keep the scale and forget the older directions
            history = deque([history[-1]], _HISTORY_LENGTH)
        matrix = new_matrix
        value = new_value
        gradient = new_gradient
    return _Minimum(matrix, value, is_settled=False)


def _rounds_of_pairs(k: int) -> Iterator[tuple[Array, Array]]:
    """Every pair of k components, in rounds of pairs that share none (the circle method)."""
    seats = np.arange(k + k % 2)
    half = len(seats) // 2
    for _ in range(len(seats) - 1):
        left = seats[:half]
        right = seats[half:][::-1]
        is_pair = (left < k) & (right < k)  # if k is odd, one seat is empty
        yield left[is_pair], right[is_pair]
        seats = np.r_[0, np.roll(seats[1:], 1)]


def _sweep_pairs(loadings: Floats, matrix: Floats) -> tuple[Floats, float]:
    """The matrix after each pair of components is turned by its best angle φ, and the largest 4φ.

    With the pair's loadings written as x + iy, the varimax criterion varies as Re(e^(−4iφ) c).
    """
    d, k = loadings.shape
    # A row for each component: its loadings, and then its column of the matrix, which turns with them.
    components = np.vstack([loadings @ matrix, matrix]).T.copy()
    largest_angle = 0.0
    for left, right in _rounds_of_pairs(k):
        pairs = components[left] + 1j * components[right]
        squares = np.square(pairs[:, :d])
        c = np.vecdot(squares.conj(), squares) - squares.sum(axis=1) ** 2 / d
        is_above_rounding = np.abs(c) > 1e-13 * np.vecdot(squares, squares).real
        angles = np.where(is_above_rounding, np.angle(c), 0)
        pairs *= np.exp(-0.25j * angles)[:, None]
        components[left] = pairs.real
        components[right] = pairs.imag
        largest_angle = max(largest_angle, np.abs(angles).max(initial=0))
    return components[:, -k:].T, largest_angle


def _term_size(loadings: Floats) -> float:
    """The size of a criterion's terms: the sum of a component's loadings to the fourth power, on average."""
    return float(np.square(np.square(loadings)).sum() / loadings.shape[1])


def _warn_unsettled(method: str) -> None:
    warn(f"{method} still moved after {tuning.MAX_ROTATION_SWEEPS} steps. Rotate fewer components.", AccuracyWarning)


def varimax(loadings: Floats) -> Floats:
    """The orthogonal matrix that maximises the variance of each component's squared loadings.

    L-BFGS alternates with turns of pairs. Those get off saddles, where the gradient is 0, and so also prove the end.
    """
    k = loadings.shape[1]
    identity = np.eye(k)

    def criterion(matrix: Floats) -> tuple[float, Floats]:
        turned = loadings @ matrix
        squares = np.square(turned)
        squares -= squares.mean(axis=0)
        products = turned.T @ (turned * squares)
        return -float(np.vdot(squares, squares)) / 4, (products.T - products) / 2

    def move(matrix: Floats, step: Floats) -> Floats:
        return np.asarray(matrix @ np.linalg.solve(identity - step / 2, identity + step / 2))  # Cayley's rotation

    # Among several maxima, the first sweeps choose one. Small problems can afford more of them.
    n_first_sweeps = int(np.clip(3e6 / loadings.size / k, 3, 30))
    matrix = identity
    for sweep in range(n_first_sweeps + 10):
        matrix, largest_angle = _sweep_pairs(loadings, matrix)
        settled_angle = 1e-12 if sweep < n_first_sweeps else 1e-6
        if largest_angle < settled_angle:
            return matrix
        if sweep + 1 >= n_first_sweeps:
            minimum = _descend(criterion, move, matrix, _term_size(loadings @ matrix))
            matrix = minimum.matrix
            if not minimum.is_settled:
                break
    _warn_unsettled("Varimax")
    return matrix


def with_unit_scores(matrix: Floats) -> Floats:
    """An oblique rotation's matrix, with its columns rescaled so that the rotated scores have unit variance."""
    return np.asarray(matrix * np.linalg.norm(np.linalg.inv(matrix), axis=1))


def oblimin(loadings: Floats, starts: list[Floats]) -> Floats:
    """The matrix of direct oblimin with δ = 0, as the best of the minima that are reached from these starts.

    It minimises the sum, over variables and pairs of components, of the products of the squared loadings.
    """

    def criterion(matrix: Floats) -> tuple[float, Floats]:
        pattern = loadings @ matrix
        squares = np.square(pattern)
        other_squares = squares.sum(axis=1, keepdims=True) - squares
        products = pattern.T @ (pattern * other_squares)
        # Adding some of column i to column j rescales column i, by their correlation.
        correlations = np.linalg.inv(matrix.T @ matrix)
        gradient = products - products.diagonal()[:, None] * correlations
        return float(np.vdot(squares, other_squares)) / 4, gradient

    def move(matrix: Floats, step: Floats) -> Floats:
        return with_unit_scores(matrix + matrix @ step)

    term_size = _term_size(loadings @ starts[0])
    minima = [_descend(criterion, move, start, term_size) for start in starts]
    best = min(minima, key=lambda minimum: minimum.value)
    if not best.is_settled:
        _warn_unsettled("Oblimin")
    return best.matrix
