"""What is left of a stream that was not kept."""

from collections.abc import Iterator

import numpy as np

from pcakit._base import DEFAULT_MEMORY, Floats, Positions
from pcakit._sources import NO_COLUMNS, ArraySource, Part, Source, Table
from pcakit._sources.one_pass import OnePassSource
from pcakit._wrappers.base import WrappedTable


class SampledTable(WrappedTable):
    """A stream's first rows, and then the sample that `one_pass` has drawn from all of it.

    It stands for the stream where a finding is checked against more rows. The sample has only the source's `columns`.
    """

    def __init__(self, first_rows: Table, one_pass: OnePassSource, columns: Positions) -> None:
        self.wrap(first_rows)
        self._one_pass = one_pass
        self._places = {column: place for place, column in enumerate(columns.tolist())}

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        return self._one_pass.stored()  # which refuses, since no fit may take these rows for the stream

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        yield from self.inner.parts(columns, labels, memory)
        are_sampled = len(columns) > 0 and self._places.keys() >= set(columns.tolist())
        if are_sampled and not len(labels):
            places = np.array([self._places[column] for column in columns.tolist()])
            sample = ArraySource(self._one_pass.sampled_rows()[:, places], columns=None, weights=None)
            yield Part(source=sample, first_row=self.inner.n_rows, row_names=None, labels=[])
