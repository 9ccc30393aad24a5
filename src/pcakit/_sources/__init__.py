"""Ways to get blocks. A *table* is the user's data with its names; a *source* is its numbers, in blocks."""

import sys
from collections.abc import Iterable, Set
from typing import Any

from pcakit._base import InputError
from pcakit._base.devices import is_device_array
from pcakit._sources.array import ArraySource, ArrayTable, real_array
from pcakit._sources.base import NO_COLUMNS, SliceableSource, Source, check_weights, counts_as_float32
from pcakit._sources.columns import ColumnFinder, Columns, choose_variables, nearest
from pcakit._sources.origin import Field, Origin
from pcakit._sources.table import MemoryTable, Part, Table, Traits, default_name, distinct


def is_lazy(data: Any) -> bool:
    """Whether the data are a Dask collection."""
    return type(data).__module__.startswith(("dask.", "dask_expr.")) and hasattr(data, "_meta")


def is_xarray(data: Any) -> bool:
    """Whether the data are a DataArray or a Dataset."""
    return hasattr(type(data), "isel") and hasattr(type(data), "coords")


def has_shape(data: Any) -> bool:
    """Whether the data are more than a matrix: one of xarray's objects, or an array of over two dimensions."""
    if isinstance(data, Table):
        return data.origin.whole is not None
    return is_xarray(data) or (not hasattr(type(data), "columns") and len(getattr(data, "shape", ())) > 2)


def is_batch(item: Any) -> bool:
    """Whether an item of a sequence holds several rows, rather than one."""
    return len(getattr(item, "shape", ())) >= 2 or hasattr(type(item), "data_vars")


def comes_in_batches(data: Any) -> bool:
    if isinstance(data, list | tuple):
        return bool(data) and is_batch(data[0])
    if hasattr(type(data), "collect_batches"):  # a lazy Polars frame
        return True
    if any(hasattr(type(data), name) for name in ("shape", "columns", "__array__", "keys")):
        return False
    if hasattr(type(data), "to_batches"):
        return True
    return isinstance(data, Iterable) and not isinstance(data, str | bytes | Set | range)


def comes_once(data: Any) -> bool:
    """Whether the data are batches that cannot be read again, unlike those of a list, a dataset or a lazy frame."""
    if not comes_in_batches(data) or isinstance(data, list | tuple):
        return False
    from pcakit._sources.batches import is_arrow_dataset

    return not (is_arrow_dataset(data) or hasattr(data, "collect_batches"))


def as_scipy(data: Any) -> Any:
    """Converts a sparse array of PyData's to SciPy's CSR. Anything else stays as it is."""
    if not type(data).__module__.startswith("sparse.") or data.ndim != 2:
        return data
    if data.fill_value != 0:
        raise InputError(f"The sparse data have a fill value of {data.fill_value}. Subtract it, or make them dense.")
    return data.asformat("coo").tocsr()


def as_table(data: Any) -> Table:
    """Wraps any supported container as a table, importing only the library that it already belongs to."""
    if isinstance(data, Table):
        return data
    if is_lazy(data):
        from pcakit._sources.dask import DaskTable

        return DaskTable(data)
    if is_device_array(data):
        from pcakit._sources.device import DeviceTable

        return DeviceTable(data)
    if comes_in_batches(data):
        from pcakit._sources.batches import batch_table

        return batch_table(data, as_table)
    data = as_scipy(data)
    scipy_sparse = sys.modules.get("scipy.sparse")
    if scipy_sparse is not None and scipy_sparse.issparse(data):
        from pcakit._sources.sparse import SparseTable

        return SparseTable(data)
    if hasattr(type(data), "columns"):
        return _table_of_frame(data)
    if hasattr(type(data), "chunks"):
        from pcakit._sources.chunked import ChunkedTable, is_chunked

        if is_chunked(data):
            return ChunkedTable(data)
    return ArrayTable(data)


def _table_of_frame(data: Any) -> Table:
    """Wraps a data frame, and spreads out any columns of vectors. Arrow is imported only if there may be some."""
    from pcakit._sources.frame import FrameTable

    table = FrameTable.wrap(data)
    candidates = table.possible_vector_columns()
    if not candidates:
        return table
    from pcakit._sources.vector_frame import VectorFrame, vectors_of

    vectors = vectors_of(table, candidates)
    return VectorFrame(table, vectors) if vectors else table
