"""The Savitzky–Golay filter: a polynomial is fitted to each window, and its derivative is read off at the middle.

Near an end the window stops sliding, and the same polynomial is read off at each place. SciPy calls that "interp".

A. Savitzky and M. J. E. Golay, Analytical Chemistry 36(8), 1964.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pcakit._base import Floats, Positions

#: The filter is a band matrix. Dense tiles of so many outputs multiply several times as fast as shifted sums add up.
_TILE = 32


class Tile(NamedTuple):
    """A piece of the filter of one run of values: y[outputs] = x[inputs] @ weights."""

    inputs: slice
    outputs: slice
    weights: Floats
    #: The same filter for the differences of neighbouring inputs, which a derivative has.
    weights_of_differences: Floats
    #: 1 where an input is in an output's window, even with the weight 0.
    windows: Floats


def degree_for(order: int) -> int:
    return max(2, order)


def tiles(order: int, window: int, run: range) -> Iterator[Tile]:
    """The tiles that filter a run of positions, which is at least as long as the window."""
    half = window // 2
    for first in range(run.start, run.stop, _TILE):
        end = min(first + _TILE, run.stop)
        first_input = max(run.start, min(first - half, run.stop - window))
        end_of_inputs = min(run.stop, max(end + half, run.start + window))
        matrices = _matrices(order, window, end_of_inputs - first_input, first - first_input, end - first)
        yield Tile(slice(first_input, end_of_inputs), slice(first, end), *matrices)


@lru_cache(64)
def _matrices(order: int, window: int, n_inputs: int, first: int, n_outputs: int) -> tuple[Floats, Floats, Floats]:
    """A tile's matrices, for the outputs from the place `first` among its inputs."""
    places = np.arange(first, first + n_outputs)
    starts = np.clip(places - window // 2, 0, n_inputs - window)
    in_window = _weights(order, window, places - starts)
    weights, of_differences, windows = np.zeros((3, n_inputs, n_outputs))
    for output, start in enumerate(starts):
        weights[start : start + window, output] = in_window[output]
        # If the weights c add up to 0, then Σ cⱼ xⱼ = −Σ (c₀ + … + cⱼ) (xⱼ₊₁ − xⱼ).
        of_differences[start : start + window - 1, output] = -np.cumsum(in_window[output])[:-1]
        windows[start : start + window, output] = 1
    return weights, of_differences[:-1], windows


def _weights(order: int, window: int, places: Positions) -> Floats:
    """For each of these places in a window, the weights of its values that give the derivative there."""
    from numpy.polynomial import legendre  # late, since NumPy does not load it by itself

    # Legendre's polynomials on [−1, 1] keep the least squares well conditioned, as powers would not.
    degree = degree_for(order)
    half = window // 2
    axis = np.arange(-half, half + 1) / half
    values_to_polynomial = np.linalg.pinv(legendre.legvander(axis, degree))
    derivatives = legendre.legder(np.eye(degree + 1), order, scl=1 / half)
    return np.asarray(legendre.legval(axis[places], derivatives).T @ values_to_polynomial)
