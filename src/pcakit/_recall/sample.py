"""The random sample of a table's rows among which recall is measured."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pcakit._base import ROWS, Floats, InputError, Positions
from pcakit._blocks import Block
from pcakit._model import Projection, Result
from pcakit._options.clashes import RECALL, refuse_clashes
from pcakit._sources import SliceableSource, Table
from pcakit._sources.row_values import empty_rows, room_for, run_length, runs_of

#: The sample has room for as many rows as make up so many cells, within the two bounds.
_SAMPLED_CELLS = 2e7
_MIN_SAMPLE_SIZE = 200
_MAX_SAMPLE_SIZE = 5000


class SlottedSample:
    """A reservoir sample, which keeps the rows with the smallest random keys.

    The rows lie in slots, which may be in a file. A new row takes the slot of one that goes.
    """

    def __init__(self, size: int, width: int) -> None:
        self.size = size
        self.slots = empty_rows((size, width), float, room_for())
        #: The slot of each sampled row. The rows are numbered in the order in which they came.
        self.slot_of_row = np.zeros(0, np.intp)
        #: The position in the table of each sampled row.
        self.positions = np.zeros(0, np.intp)
        self._keys = np.zeros(0)
        self._rng = np.random.default_rng(0)

    @property
    def n_rows(self) -> int:
        return len(self.slot_of_row)

    def add(self, rows: Floats, positions: Positions, share: float) -> None:
        """Offer some rows to the sample. They were picked as this share of their part of the table."""
        keys = np.append(self._keys, self._rng.random(len(rows)) * share)
        cutoff = np.partition(keys, self.size)[self.size] if len(keys) > self.size else np.inf
        is_kept = keys < cutoff
        kept_slots = self.slot_of_row[is_kept[: self.n_rows]]
        is_admitted = is_kept[self.n_rows :]

        free_slots = np.setdiff1d(np.arange(self.size), kept_slots, assume_unique=True)
        new_slots = free_slots[: np.count_nonzero(is_admitted)]
        self.slots[new_slots] = rows if is_admitted.all() else rows[is_admitted]
        self._keys = keys[is_kept]
        self.slot_of_row = np.append(kept_slots, new_slots)
        self.positions = np.append(self.positions, positions)[is_kept]

    @cached_property
    def last_copies(self) -> Positions:
        """For each sampled row, the last of those that equal it. It may be read only once all the rows are added."""
        hashes = [hash(self.slots[slot : slot + 1].tobytes()) for slot in self.slot_of_row.tolist()]
        last_row_with = {fingerprint: row for row, fingerprint in enumerate(hashes)}
        return np.array([last_row_with[fingerprint] for fingerprint in hashes], np.intp)

    @property
    def distinct(self) -> Positions:
        """The sampled rows with copies counted once, since which of them is nearest means nothing."""
        return np.unique(self.last_copies)


class _SpacedRows(NamedTuple):
    """A block of evenly spaced rows of a source."""

    block: Block
    positions: Positions  # of its rows in the source
    share: float  # of the source's rows that all such blocks hold together


def sample_rows(result: Result, table: Table) -> SlottedSample:
    """A random sample of the table's rows, in the columns that the fit reads."""
    refuse_clashes({"categorical": result.steps.codes_categories, RECALL: True})
    if result.steps.rank or "alleles" in result.layout.traits:
        raise InputError("recall is for plain vectors, and not for genotypes or after regress_out. Leave it out.")
    width = len(result.layout.positions)
    size = int(np.clip(_SAMPLED_CELLS / width, _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE))
    sample = SlottedSample(size, width)
    for part in Projection(result, table).parts():
        if not part.source.n_rows:
            continue
        for spaced in _spaced_rows(part.source, max_rows=2 * size):
            for lines, rows in spaced.block.strips():
                sample.add(rows, part.first_row + spaced.positions[lines], spaced.share)
    if not sample.n_rows:
        raise InputError("The data have no rows to search among. Give some.")
    return sample


def _spaced_rows(source: SliceableSource, max_rows: int) -> Iterator[_SpacedRows]:
    """The rows of the source's own `sample`, in blocks that the budget holds. A remote source is read in one go."""
    stride = -(-source.n_rows // max_rows)
    n_spaced = len(range(0, source.n_rows, stride))
    rows_per_block = n_spaced if source.is_remote else run_length(16 * source.n_columns, np.inf)
    for run in runs_of(source.n_rows, rows_per_block * stride):
        block = source.load(ROWS, slice(run.start, run.stop, stride))
        yield _SpacedRows(block, np.arange(run.start, run.stop, stride), share=n_spaced / source.n_rows)
