"""The sums of products of overlapping windows, by additions alone.

A sum from which a row is subtracted keeps that row's rounding: a spike of 1e12 would spoil every later window. So a
batch of windows is cut into the *core*, which they all have, and the steps before and after it:

    window 0    h h h c c c c c
    window 1      h h c c c c c t
    window 2        h c c c c c t t
    window 3          c c c c c t t t

Each window's sum is the core's, plus a running sum of the h from right to left, plus one of the t from left to right.
All are about the core's mean. If the core has half of a window's weight, moving a sum of squares to the window's own
mean leaves at least a third of it, whatever the offset or the trend.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pcakit._base import Floats

#: From so many entries, a loop over matrices beats `cumsum`, which strides through them all for each entry.
_LOOPED_ENTRIES = 200


class Moments(NamedTuple):
    """What the preparation needs to know of each window of a batch. The windows lie along the first axis."""

    #: Σw, Σw² and the number of rows that have any weight.
    weight: Floats
    weight_squares: Floats
    n_counted: Floats
    #: For each variable: its mean, and its sum of squares about that.
    mean: Floats
    squares: Floats
    #: The sum of squares about the point from which it was summed. Its rounding is in proportion to this.
    gross_squares: Floats


def updated_sums(rows: Floats, weights: Floats, window: int, step: int) -> tuple[Moments, Floats]:
    """The moments of each window of these rows, and its scatter matrix Σ w (x − mean)(x − mean)ᵀ."""
    n_rows, d = rows.shape
    n_outside = n_rows - window  # on either side of the core
    core = slice(n_outside, window)
    origin = _mean_of(rows[core], weights[core])

    # With √w as one more variable, the same products give Σ w (x − origin) and Σw.
    terms = np.empty((n_rows, d + 1))
    np.subtract(rows, origin, out=terms[:, :d])
    terms[:, d] = 1
    terms *= np.sqrt(weights)[:, None]

    sums = np.empty((n_outside // step + 1, d + 1, d + 1))
    sums[0] = terms[core].T @ terms[core]
    if n_outside:
        sums[1:] = _products_of_steps(terms[window:], step)
        _accumulate(sums)
        heads = _products_of_steps(terms[:n_outside], step)
        _accumulate(heads[::-1])
        sums[:-1] += heads

    weight = sums[:, d, d]
    offset = sums[:, d, :d] / weight[:, None]
    scatter = np.einsum("wi,wj->wij", -offset, sums[:, d, :d])
    scatter += sums[:, :d, :d]
    by_window = windows_of(weights, window, step)
    moments = Moments(
        weight=weight,
        weight_squares=np.vecdot(by_window, by_window),
        n_counted=np.count_nonzero(by_window, axis=1).astype(float),
        mean=origin + offset,
        squares=np.einsum("wii->wi", scatter).copy(),
        gross_squares=np.einsum("wii->wi", sums)[:, :d],
    )
    return moments, scatter


def centred_rows(rows: Floats, weights: Floats, window: int, step: int) -> tuple[Moments, Floats]:
    """The moments of each window of these rows, and its own rows as √w (x − mean). It suits short or wide windows."""
    by_window = windows_of(weights, window, step)
    cells = windows_of(rows, window, step).swapaxes(1, 2)
    weight = by_window.sum(axis=1)

    origin = cells[np.arange(len(cells)), by_window.argmax(axis=1)]
    centred = np.subtract(cells, origin[:, None], order="C")
    offset = (by_window[:, None] @ centred)[:, 0] / weight[:, None]
    centred -= offset[:, None]
    centred *= np.sqrt(by_window)[:, :, None]
    squares = np.einsum("wri,wri->wi", centred, centred)
    moments = Moments(
        weight=weight,
        weight_squares=np.vecdot(by_window, by_window),
        n_counted=np.count_nonzero(by_window, axis=1).astype(float),
        mean=origin + offset,
        squares=squares,
        gross_squares=squares,
    )
    return moments, centred


def windows_of(by_row: Floats, window: int, step: int) -> Floats:
    """A view with the windows along its first axis, and each one's rows along its last."""
    return np.lib.stride_tricks.sliding_window_view(by_row, window, axis=0)[::step]


def _mean_of(rows: Floats, weights: Floats) -> Floats:
    """The weighted mean, by way of the heaviest row, so that it is exact for a constant."""
    heaviest = rows[weights.argmax()]
    return np.asarray(heaviest + weights @ (rows - heaviest) / (weights.sum() or 1))


def _accumulate(matrices: Floats) -> None:
    """Replaces each matrix by its sum with all before it."""
    if matrices[0].size < _LOOPED_ENTRIES:
        np.cumsum(matrices, axis=0, out=matrices)
        return
    for before, matrix in pairwise(matrices):
        matrix += before


def _products_of_steps(terms: Floats, step: int) -> Floats:
    """Σ t tᵀ over each run of `step` rows."""
    if step == 1:
        return np.asarray(np.einsum("wi,wj->wij", terms, terms))
    runs = terms.reshape(-1, step, terms.shape[1])
    return np.asarray(runs.swapaxes(1, 2) @ runs)
