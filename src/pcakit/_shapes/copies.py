"""Working copies of wide data, which a fit reads many times. Each is in memory if it has room, and else in a file."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pcakit._base import ROWS, Array, Workers, default_threads, tuning
from pcakit._base.sharing import MOVE_WORK, in_strips
from pcakit._shapes.panel import Panel
from pcakit._shapes.source import strip_bytes
from pcakit._sources import SliceableSource
from pcakit._sources.base import as_floats
from pcakit._sources.disk import DiskArray, temporary_file, writing_temporary
from pcakit._sources.row_values import runs_of


class _Matrix:
    """A matrix of floats that is written a tile at a time."""

    def __init__(self, n_rows: int, n_columns: int, holds: np.dtype[Any], room: float) -> None:
        dtype = as_floats(np.zeros(0, holds)).dtype
        self.array: Array | DiskArray
        if n_rows * n_columns * dtype.itemsize <= room:
            self.array = np.empty((n_rows, n_columns), dtype)
        else:
            self.array = DiskArray(temporary_file(), offset=0, dtype=dtype, n_lines=n_rows, length=n_columns)

    def write(self, first_row: int, first_column: int, tile: Array) -> None:
        array = self.array
        if isinstance(array, np.ndarray):
            array[first_row : first_row + len(tile), first_column : first_column + tile.shape[1]] = tile
            return
        tile = np.ascontiguousarray(tile, array.dtype)
        lines = tile.reshape(1, -1) if tile.shape[1] == array.length else tile
        file = array.holder.file
        with writing_temporary():
            for row, line in enumerate(lines, first_row):
                file.seek((row * array.length + first_column) * array.dtype.itemsize)
                file.write(line.data)
            file.flush()


def unpacked(panels: Sequence[Panel], room: float) -> Array | DiskArray:
    """The decoded panels side by side. Each chunk of their files is read once, however it lies."""
    n_rows = panels[0].n_rows
    holds = np.result_type(*(panel.dtype for panel in panels))
    matrix = _Matrix(n_rows, sum(panel.n_cells for panel in panels), holds, room)
    first_column = 0
    for panel in panels:
        height, width = _tile_size(panel)
        for rows in runs_of(n_rows, height):
            for cells in runs_of(panel.n_cells, width):
                matrix.write(rows.start, first_column + cells.start, panel.decoded(panel.stored(rows, cells)))
        first_column += panel.n_cells
    return matrix.array


def _tile_size(panel: Panel) -> tuple[int, int]:
    """The rows and the cells to read at a time: whole chunks, and about a strip's bytes once they are decoded."""
    n_values = int(min(strip_bytes(), tuning.MAPPED_BYTES)) // 8
    chunk_rows, chunk_cells = panel.rows_per_chunk, panel.cells_per_chunk
    if chunk_rows * panel.n_cells <= n_values:
        return chunk_rows * (n_values // (chunk_rows * max(1, panel.n_cells))), max(1, panel.n_cells)
    width = chunk_cells * max(1, n_values // (chunk_rows * chunk_cells))
    # Chunks that are too large for the budget are unpacked several times.
    return max(1, min(chunk_rows, int(4 * strip_bytes()) // (8 * width))), width


def compacted(source: SliceableSource, room: float) -> Array | DiskArray:
    """The numbers of a source whose columns lie scattered, as one matrix."""
    matrix = _Matrix(source.n_rows, source.n_columns, source.dtype, room)

    def copy(rows: slice) -> None:
        matrix.write(rows.start, 0, source.load(ROWS, rows).values)

    threads = default_threads() if isinstance(matrix.array, np.ndarray) else 1  # a file has one position
    height = max(1, tuning.COPIED_CELLS // source.n_columns)
    with Workers(threads, limit_blas=False) as workers:
        in_strips(source.n_rows, height, MOVE_WORK * source.cells, workers, copy)
    return matrix.array
