"""A raster's pixels without those that are no-data, as a stream. That fits in one pass, with no weight for each."""

from collections.abc import Generator
from typing import Any

import numpy as np

from pcakit._base import ROWS, Positions
from pcakit._shapes.source import PanelSource
from pcakit._sources import SliceableSource
from pcakit._sources.parsed import Chunk
from pcakit._sources.row_values import runs_of
from pcakit._sources.stream import StreamTable

#: The cells to a chunk. More would leave the processor's cache.
_CHUNK_CELLS = 1 << 20


class WholePixels(StreamTable):
    """The rows of a source that have no gap. Once it has been read, it knows how many it left out."""

    def __init__(self, pixels: SliceableSource) -> None:
        self._pixels = pixels
        self.n_rows = pixels.n_rows
        self.n_columns = pixels.n_columns
        self.n_left_out = 0
        self.n_gaps = 0

    def dtype(self, columns: Positions) -> np.dtype[Any]:
        return self._pixels.dtype

    def chunks(self, variables: Positions, labels: Positions, size: int) -> Generator[Chunk, None, None]:
        pixels = self._pixels
        height = max(1, min(size // 8, _CHUNK_CELLS) // self.n_columns)
        n_left_out = n_gaps = 0
        for _, strip in pixels.strips() if isinstance(pixels, PanelSource) else [(0, pixels)]:
            for rows in runs_of(strip.n_rows, height):
                bands = strip.load(ROWS, rows).values.T
                is_gap = np.isnan(bands)
                is_no_data = is_gap.any(axis=0)
                if is_no_data.any():
                    n_left_out += int(np.count_nonzero(is_no_data))
                    n_gaps += int(np.count_nonzero(is_gap))
                    bands = bands.compress(~is_no_data, axis=1)
                yield Chunk(bands.T, labels=[])
        self.n_left_out, self.n_gaps = n_left_out, n_gaps
