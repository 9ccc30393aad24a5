"""Varimax and direct oblimin, as minima over the matrix M that turns the loadings A into A M.

A step multiplies M by a matrix near the identity, so the gradient is a k × k matrix X wherever M is, and L-BFGS applies
as it stands. That needs a few hundred products where the components are noise, and gradient descent many thousands.
"""

from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from pcakit._base import AccuracyWarning, Array, Floats, tuning, warn

#: The criterion at M and its gradient; and M after the step X.
Criterion = Callable[[Floats], tuple[float, Floats]]
Move = Callable[[Floats, Floats], Floats]
_REMEMBERED, _SETTLED = 12, 1e-13


def _descend(criterion: Criterion, move: Move, matrix: Floats, size: float) -> tuple[Floats, float, bool]:
    """To a minimum, with its value and whether it was reached. `size` is that of the criterion's terms."""
    (value, gradient), history = criterion(matrix), deque[tuple[Floats, Floats, float]](maxlen=_REMEMBERED)
    for _ in range(tuning.MAX_ROTATION_SWEEPS):
        if np.abs(gradient).max() <= _SETTLED * size:
            return matrix, value, True
        step, weights = -gradient, []
        for moved, change, curvature in reversed(history):
            weights.append(np.vdot(moved, step) / curvature)
            step = step - weights[-1] * change
        step = step * (history[-1][2] / np.vdot(history[-1][1], history[-1][1]) if history else 0.2 / size)
        for (moved, change, curvature), weight in zip(history, reversed(weights), strict=True):
            step = step + (weight - np.vdot(change, step) / curvature) * moved
        step *= min(1, 0.3 / np.abs(step).max())
        for _ in range(50):  # near the minimum the fall is less than the value's rounding
            new_value, new_gradient = criterion(candidate := move(matrix, step))
            if new_value <= value + 1e-4 * np.vdot(gradient, step) + 1e-14 * size * len(matrix):
                break
            step /= 2
        if (curvature := float(np.vdot(step, change := new_gradient - gradient))) > 0:
            history.append((step, change, curvature))
        elif history:  # on a ridge, the same scale without the same directions
            history = deque([history[-1]], _REMEMBERED)
        matrix, value, gradient = candidate, new_value, new_gradient
    return matrix, value, False


def _rounds(k: int) -> Iterator[tuple[Array, Array]]:
    """Every pair of k components, in rounds of pairs that share none (the circle method)."""
    seats = np.arange(k + k % 2)
    for _ in range(len(seats) - 1):
        left, right = seats[: len(seats) // 2], seats[len(seats) // 2 :][::-1]
        yield left[(left < k) & (right < k)], right[(left < k) & (right < k)]
        seats = np.r_[0, np.roll(seats[1:], 1)]


def _swept(loadings: Floats, matrix: Floats) -> tuple[Floats, float]:
    """Each pair turned by its best angle, and the largest of those. For x + iy, the criterion is Re(e^(−4iφ) c)."""
    (d, k), largest = loadings.shape, 0.0
    both = np.vstack([loadings @ matrix, matrix]).T.copy()
    for left, right in _rounds(k):
        pairs = both[left] + 1j * both[right]
        squares = np.square(pairs[:, :d])
        c = np.vecdot(squares.conj(), squares) - squares.sum(axis=1) ** 2 / d
        angles = np.where(np.abs(c) > 1e-13 * np.vecdot(squares, squares).real, np.angle(c), 0)
        pairs *= np.exp(-0.25j * angles)[:, None]
        both[left], both[right], largest = pairs.real, pairs.imag, max(largest, np.abs(angles).max(initial=0))
    return both[:, -k:].T, largest


def _warn_unsettled(method: str) -> None:
    warn(f"{method} still moved after {tuning.MAX_ROTATION_SWEEPS} steps. Rotate fewer components.", AccuracyWarning)


def varimax(loadings: Floats) -> Floats:
    """Turning pairs gets off saddles, where the gradient is 0, and so also proves the end."""
    identity = np.eye(loadings.shape[1])

    def criterion(matrix: Floats) -> tuple[float, Floats]:
        squares = np.square(turned := loadings @ matrix)
        squares -= squares.mean(axis=0)
        products = turned.T @ (turned * squares)
        return -float(np.vdot(squares, squares)) / 4, (products.T - products) / 2

    def move(matrix: Floats, step: Floats) -> Floats:
        return np.asarray(matrix @ np.linalg.solve(identity - step / 2, identity + step / 2))  # Cayley's rotation

    # Among several maxima, the first turns of pairs choose one. Small problems can afford more of them.
    matrix, n_first = identity, int(np.clip(3e6 / loadings.size / len(identity), 3, 30))
    for sweep in range(n_first + 10):
        matrix, largest = _swept(loadings, matrix)
        if largest < (1e-12 if sweep < n_first else 1e-6):
            return matrix
        if sweep + 1 >= n_first:
            matrix, _, is_settled = _descend(criterion, move, matrix, _size(loadings @ matrix))
            if not is_settled:
                break
    _warn_unsettled("Varimax")
    return matrix


def _size(turned: Floats) -> float:
    return float(np.square(np.square(turned)).sum() / turned.shape[1])


def with_unit_scores(matrix: Floats) -> Floats:
    return np.asarray(matrix * np.linalg.norm(np.linalg.inv(matrix), axis=1))


def oblimin(loadings: Floats, starts: list[Floats]) -> Floats:
    """With δ = 0: the least sum, over pairs of components, of the products of a variable's squared loadings."""

    def criterion(matrix: Floats) -> tuple[float, Floats]:
        squares = np.square(pattern := loadings @ matrix)
        others = squares.sum(axis=1, keepdims=True) - squares
        products = pattern.T @ (pattern * others)
        # Adding some of column i to column j rescales column i, by their correlation.
        gradient = products - products.diagonal()[:, None] * np.linalg.inv(matrix.T @ matrix)
        return float(np.vdot(squares, others)) / 4, gradient

    def move(matrix: Floats, step: Floats) -> Floats:
        return with_unit_scores(matrix + matrix @ step)

    size = _size(loadings @ starts[0])
    matrix, _, is_settled = min((_descend(criterion, move, own, size) for own in starts), key=lambda own: own[1])
    if not is_settled:
        _warn_unsettled("Oblimin")
    return matrix
