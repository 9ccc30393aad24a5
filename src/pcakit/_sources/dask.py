"""Dask arrays and data frames as tables. The passes over them are in `dask_source.py`."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pcakit._base import DEFAULT_MEMORY, Floats, Positions
from pcakit._sources.base import NO_COLUMNS, Source
from pcakit._sources.dask_bands import BandedTable, compute, delayed, head_of_partition
from pcakit._sources.dask_source import DaskSource
from pcakit._sources.dask_tasks import RowFunction, columns_of
from pcakit._sources.frame import FrameTable
from pcakit._sources.table import Head, Part

if TYPE_CHECKING:
    import polars as pl

#: With more columns than this the plan depends on the number of rows, so they are counted first.
_MAX_UNCOUNTED_COLUMNS = 4096


class DaskTable(BandedTable):
    """A Dask array or data frame. Its numbers stay on the workers, and its labels are fetched to the client."""

    #: Whether a frame's index is fetched to name the rows.
    index_names_rows = True
    #: The first rows that `head` fetched, and the columns that they have.
    _first_rows: tuple[FrameTable, Positions] | None = None

    def bare_array(self) -> Any:
        return None if self.is_frame or self.is_sparse else self.collection

    def select(self, columns: Positions, weights: Floats | int | None) -> DaskSource:
        return DaskSource(self, columns, weights)

    def source(self, columns: Positions, weights: Floats | int | None = None, memory: float = DEFAULT_MEMORY) -> Source:
        if len(columns) > _MAX_UNCOUNTED_COLUMNS:
            self.count_rows(columns)
        if isinstance(weights, int) and self.n_columns <= self.n_rows:  # each band reads the weights of its rows
            return self.select(columns, weights)
        if weights is not None:
            self.count_rows(columns)
        return super().source(columns, weights, memory)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        self.count_rows(columns)
        if self.is_frame and self.index is None and self.index_names_rows:
            first, *later = (partition.index for partition in self._fetch(NO_COLUMNS))
            self.index = first.append(later)
        return super().parts(columns, labels, memory)

    def head(self, columns: Positions, labels: Positions, n_rows: int) -> Head:
        """Reads the first rows of the first partition, which is fetched again only for other columns."""
        labels_and_id = list(labels)
        if self.id_column is not None:
            labels_and_id.append(self.id_column)
        needed = np.union1d(columns, labels_and_id).astype(np.intp)
        if self._first_rows is None or not np.isin(needed, self._first_rows[1]).all():
            frame, held = self.frame_with(needed)
            self._first_rows = FrameTable.wrap(head_of_partition(frame, 0, n_rows)), held
        table, held = self._first_rows
        head = table.head(held.searchsorted(columns), held.searchsorted(labels), n_rows)
        return head._replace(is_whole=False)

    def label(self, column: int, rows: slice) -> "pl.Series":
        if not self.is_frame:
            return super().label(column, rows)
        import pandas as pd

        whole_column = pd.concat(self._fetch(np.array([column])))
        return FrameTable.wrap(whole_column).label(0, rows).alias(self.name(column))

    def _fetch(self, columns: Positions) -> Any:
        """These columns of each partition, as pandas frames on the client."""
        self.count_rows()
        partitions, positions = self.partitions(columns)
        return compute(*(delayed(columns_of)(partition, positions) for partition in partitions))


def mapped_rows(
    table: DaskTable, function: Callable[[Any], Any], names: Sequence[str], dtype: Any, needed: Positions | None
) -> Any:
    """A lazy collection of what `function` gives for each band of rows: a column for each name.

    A frame's bands have at least the `needed` columns, or all of them if that is None.
    """
    row_function = RowFunction(function, dtype, is_sparse=table.is_sparse)
    if table.is_frame:
        import pandas as pd

        frame = table.collection
        if needed is not None:
            frame, _ = table.frame_with(np.sort(needed))
        meta = pd.DataFrame(np.zeros((0, len(names)), dtype), index=frame._meta.index, columns=pd.Index(names))
        return frame.map_partitions(row_function, meta=meta)
    import dask.array as da

    blockwise: Any = da.blockwise
    return blockwise(
        row_function,
        "ik",
        table.collection,
        "ij",
        new_axes={"k": len(names)},
        meta=np.zeros((0, 0), dtype),
        align_arrays=False,
    )
