"""Blocks of columns with a margin of their neighbours, for a step that mixes the cells along a row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pcakit._base import COLUMNS, Axis
from pcakit._blocks import Block
from pcakit._sources.base import Loader, SliceableSource, Source


@dataclass(frozen=True)
class LoadWithMargins:
    """Loads a run of columns with up to `margin` more on either side."""

    source: SliceableSource
    columns: slice
    margin: int

    def __call__(self) -> Block:
        first = max(0, self.columns.start - self.margin)
        end = min(self.source.n_columns, self.columns.stop + self.margin)
        return self.source.load(COLUMNS, slice(first, end))


class WithMargins(Source):
    """A source for one pass over blocks of columns that overlap. Their sizes count the zeros of sparse data too."""

    def __init__(self, source: SliceableSource, margin: int) -> None:
        self._source = source
        self._margin = margin
        self.n_rows = source.n_rows
        self.n_columns = source.n_columns
        self.dtype = source.dtype

    def batches(self, axis: Axis, cells: int) -> Iterator[Sequence[Loader]]:
        assert axis == COLUMNS
        width = max(self._margin, cells // max(1, self.n_rows))  # so at most two thirds of a block are margins
        runs = [slice(first, min(first + width, self.n_columns)) for first in range(0, self.n_columns, width)]
        yield [LoadWithMargins(self._source, columns, self._margin) for columns in runs]

    def sample(self, n_rows: int) -> Block:
        return self._source.sample(n_rows)

    def stored(self) -> SliceableSource:
        return self._source
