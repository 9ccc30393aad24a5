"""Ways to get blocks. A *table* is the user's data with its names; a *source* is its numbers, in blocks."""

import sys
from typing import Any

from pcakit._sources.array import ArrayTable
from pcakit._sources.base import Source, Table

__all__ = ["Source", "Table", "as_table"]


def as_table(data: Any) -> Table:
    """Wrap any supported container, importing only the library that it already belongs to."""
    if isinstance(data, Table):
        return data
    sparse = sys.modules.get("scipy.sparse")
    if sparse is not None and sparse.issparse(data):
        from pcakit._sources.sparse import SparseTable

        return SparseTable(data)
    if hasattr(type(data), "columns"):
        from pcakit._sources.frame import FrameTable

        return FrameTable.wrap(data)
    return ArrayTable(data)
