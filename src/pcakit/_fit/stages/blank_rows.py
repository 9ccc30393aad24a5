"""Rows with no value at all, which take no part in a fit that estimates around its gaps."""

from dataclasses import replace

import numpy as np

from pcakit._base import ROWS, Floats, Positions
from pcakit._blocks import Block
from pcakit._job.job import Job
from pcakit._operator import Reader
from pcakit._sources.row_values import collected, room_for, run_length, runs_of, weights_or_ones

#: Bytes that setting one row's weight takes.
_ROW_BYTES = 32


def find_blank_rows(reader: Reader) -> Positions:
    """The rows that have a weight but no value, found in one pass."""
    reader.source.stored()  # so that every block knows its place

    def of_block(block: Block) -> Positions:
        return int(block.span(ROWS).start) + block.blank_rows()

    axis = reader.source.axes[0]
    by_block = reader.gather(axis, of_block)
    rows, counts = np.unique(np.concatenate(by_block), return_counts=True)
    if axis == ROWS:
        return rows
    return np.asarray(rows[counts == len(by_block)])  # which are blank in every block of columns


def without_rows(job: Job, blank_rows: Positions) -> Job:
    """The job with the weight 0 for these rows, which ascend."""
    source = job.source.stored()

    def weights_of(run: slice) -> Floats:
        weights = np.array(weights_or_ones(source.stored_weights, run))
        first, last = np.searchsorted(blank_rows, [run.start, run.stop])
        weights[blank_rows[first:last] - run.start] = 0
        return weights

    runs = runs_of(source.n_rows, run_length(_ROW_BYTES))
    room = np.inf if source.is_remote else room_for()
    weights = collected(map(weights_of, runs), room)
    return replace(job, source=source.with_weights(weights))
