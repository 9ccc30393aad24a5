"""What the twins for all kinds of block share."""

from typing import Any

import numpy as np

from pcakit._base import Array, Floats

#: Lines centred at a time, which bounds both the copy and the length of a float32 sum.
_DEPTH = 256


def strips(n_lines: int) -> list[slice]:
    return [slice(first, first + _DEPTH) for first in range(0, n_lines, _DEPTH)]


def multiply_both_ways(matrix: Any, vectors: Floats | None, scores: Floats, scale: Floats, out: Floats | None) -> None:
    if vectors is not None:
        scores += matrix @ vectors.T.astype(matrix.dtype, copy=False)
        scores *= scale[:, None]
    if out is not None:
        out += (matrix.T @ (scores * scale[:, None]).astype(matrix.dtype, copy=False)).T


def line_of_entries(starts: Array) -> Array:
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))
