"""Ways to get blocks. A *table* is the user's data with its names; a *source* is its numbers, in blocks."""

import sys
from typing import Any

from pcakit._devices import is_device_array
from pcakit._sources.array import ArrayTable
from pcakit._sources.base import Source, Table

__all__ = ["Source", "Table", "as_table", "is_lazy"]


def is_lazy(data: Any) -> bool:
    return type(data).__module__.startswith(("dask.", "dask_expr.")) and hasattr(data, "_meta")


def as_table(data: Any) -> Table:
    """Wrap any supported container, importing only the library that it already belongs to."""
    if isinstance(data, Table):
        return data
    if is_lazy(data):
        from pcakit._sources.dask import DaskTable

        return DaskTable(data)
    if is_device_array(data):
        from pcakit._sources.device import DeviceTable

        return DeviceTable(data)
    if type(data).__module__.startswith("sparse.") and data.ndim == 2:  # PyData's
        data = data.asformat("coo").tocsr()
    sparse = sys.modules.get("scipy.sparse")
    if sparse is not None and sparse.issparse(data):
        from pcakit._sources.sparse import SparseTable

        return SparseTable(data)
    if hasattr(type(data), "columns"):
        from pcakit._sources.frame import FrameTable

        return FrameTable.wrap(data)
    return ArrayTable(data)
