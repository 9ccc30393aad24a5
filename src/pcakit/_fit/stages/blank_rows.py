"""Rows with no value at all, which take no part in a fit that estimates around its gaps."""

from dataclasses import replace

import numpy as np

from pcakit._base import ROWS, Floats, Positions
from pcakit._blocks import Block
from pcakit._job.job import Job
from pcakit._operator import Reader
from pcakit._sources.row_values import collected, room_for, run_length, runs_of, weights_or_ones


def find_blank_rows(reader: Reader) -> Positions:
    """Those that have any weight, in one pass."""
    reader.source.stored()  # so that every block knows its place

    def of_block(block: Block) -> Positions:
        return int(block.span(ROWS).start) + block.blank_rows()

    axis = reader.source.axes[0]
    found = reader.gather(axis, of_block)
    rows, counts = np.unique(np.concatenate(found), return_counts=True)
    return rows if axis == ROWS else rows[counts == len(found)]


def without_rows(job: Job, blank: Positions) -> Job:
    """They get the weight 0."""
    source = job.source.stored()

    def weights_of(run: slice) -> Floats:
        weights = np.array(weights_or_ones(source.stored_weights, run))
        weights[blank[slice(*np.searchsorted(blank, [run.start, run.stop]))] - run.start] = 0
        return weights

    runs = runs_of(source.n_rows, run_length(32))
    weights = collected(map(weights_of, runs), np.inf if source.is_remote else room_for())
    return replace(job, source=source.with_weights(weights))
