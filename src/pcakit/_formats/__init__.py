"""Files to tables, and tables to files.

`scan` makes a `Request`, which opens the data by the stages in `scanning/`. `registry` lists the formats and says how
to add one. Each kind of data has a folder of readers, and `writers/` holds the way back.
"""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from pcakit._sources import Table, as_table, comes_in_batches, has_shape
from pcakit._sources.array import ArrayTable


def names_files(data: Any) -> bool:
    """Whether `data` is a path, or a list or tuple of them."""
    paths = data if isinstance(data, list | tuple) else [data]
    return len(paths) > 0 and all(isinstance(path, str | os.PathLike) for path in paths)


def is_anndata(data: Any) -> bool:
    return hasattr(type(data), "obs_names") and hasattr(type(data), "layers")


def open_table(data: Any, dim: Sequence[str | int] | None = None) -> Table:
    """A container, or one or more files, as a table. A fit sees to `dim` for any data that this leaves it to."""
    if type(data) is np.ndarray and data.ndim <= 2 and dim is None:
        return ArrayTable(data)
    if is_anndata(data):
        from pcakit._formats.cells.readers import from_anndata

        return from_anndata(data)
    if names_files(data):
        from pcakit._formats.scan import scan

        return scan(data)
    if not _may_have_shape(data, dim):
        return as_table(data)
    from pcakit._formats.shaped import open_with_shape

    return open_with_shape(data, dim)


def _may_have_shape(data: Any, dim: Sequence[str | int] | None) -> bool:
    if isinstance(data, Table) or hasattr(type(data), "columns") or hasattr(data, "nnz"):
        return False
    if isinstance(data, list | tuple) and data and isinstance(data[0], list | tuple) and data[0]:
        return isinstance(data[0][0], list | tuple) or dim not in (None, (0,))
    return has_shape(data) or comes_in_batches(data) or dim not in (None, (0,))


def looks_like_percent(size: float, trained: float) -> bool:
    """Whether numbers of this median size lost their % sign, where the training fractions had that median."""
    is_tenfold = size > 10 * trained
    is_no_fraction = size > 1 and size > 3 * trained
    return trained > 0 and (is_tenfold or is_no_fraction)
