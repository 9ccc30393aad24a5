"""The sizes of a few training rows along and off the components, from which wide data get their outlier limits."""

import math
from dataclasses import replace

import numpy as np

from pcakit._blocks import CellBlock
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
    stride, threads = -(-source.n_rows // _ROWS), reader.workers.threads
    # Each load costs a copy of the components, so where rows are views every thread takes just one.
    n_loads = max(threads, source.cells / stride / _CELLS if reader.cost else 1)
    span = stride * max(16, math.ceil(source.n_rows / stride / n_loads))
    factor = np.where(standard.variance > 0, 1 / standard.scale, 0)
    directions = components * factor
    shift = source.block_kind.explicit_shift(standard.mean, standard.deviation, single)
    rest = (standard.mean - shift) * factor
    found: dict[int, Floats] = {}

    def measure(_: None, first: int) -> None:
        raw = source.load(ROWS, slice(first, min(first + span, source.n_rows), stride))
        assert isinstance(raw, CellBlock)  # as rows always are
        block = reader.clean(replace(raw, stride=stride)).shifted(shift)
        scores = np.tile(-(components @ rest), (block.shape[0], 1))
        block.multiply(directions, scores, np.ones(len(scores)), None, single)
        scores *= scores
        q = np.maximum(block.squared_lengths(factor, rest) - scores.sum(axis=1), 0)
        found[first] = np.column_stack([scores, q, block.row_weights() / weight])

    reader.workers.deal(range(0, source.n_rows, span), [None] * threads, measure)
    rows = np.concatenate([found[first] for first in sorted(found)])
    rows = rows[rows[:, -1] > 0]
    return rows[:, :-1].copy(), rows[:, -1].copy()
