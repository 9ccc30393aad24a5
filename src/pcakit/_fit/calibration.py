"""The sizes of a few training rows along and off the components, from which wide data get their outlier limits."""

from dataclasses import replace

import numpy as np

from pcakit._operator import Reader, Standardisation
from pcakit._sources.base import SliceableSource
from pcakit._types import ROWS, Floats

_ROWS = 200
#: Stored cells in one load of rows.
_CELLS = 1 << 20


def row_squares(
    reader: Reader, source: SliceableSource, standard: Standardisation, components: Floats, weight: float, single: bool
) -> tuple[Floats, Floats]:
    """For evenly spaced rows with any weight: the squared scores and then Q; and their shares of the total weight."""
    stride, k = -(-source.n_rows // _ROWS), len(components)
    span = stride * max(16, int(_CELLS * source.n_rows / max(1, source.cells)))
    factor = np.where(standard.variance > 0, 1 / standard.scale, 0)
    directions = components * factor
    shift = source.block_kind.explicit_shift(standard.mean, standard.deviation, single)
    rest = (standard.mean - shift) * factor
    squares, shares = [], []
    for first in range(0, source.n_rows, span):
        raw = source.load(ROWS, slice(first, min(first + span, source.n_rows), stride))
        block = reader.clean(replace(raw, stride=stride)).shifted(shift)
        n_rows = block.shape[0]
        scores = np.tile(-components @ rest, (n_rows, 1))
        block.multiply(directions, scores, np.ones(n_rows), None, single)
        sizes = block.squared_lengths(factor, rest)
        scores *= scores
        squares.append(np.column_stack([scores, np.maximum(sizes - scores.sum(axis=1), 0)]))
        shares.append(block.row_weights() / weight)
    counts = np.concatenate(shares) > 0
    return np.concatenate(squares).reshape(-1, k + 1)[counts], np.concatenate(shares)[counts]
