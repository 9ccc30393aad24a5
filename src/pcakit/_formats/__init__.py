"""Files to tables, and tables to files. `registry` lists the formats, and each kind of data has a folder."""

import os
from typing import Any

import numpy as np

from pcakit._sources import Table, as_table
from pcakit._sources.array import ArrayTable


def names_files(data: Any) -> bool:
    paths = data if isinstance(data, list | tuple) else [data]
    return len(paths) > 0 and all(isinstance(path, str | os.PathLike) for path in paths)


def is_anndata(data: Any) -> bool:
    return hasattr(type(data), "obs_names") and hasattr(type(data), "layers")


def open_table(data: Any) -> Table:
    """A container, or one or more files, as a table."""
    if type(data) is np.ndarray:
        return ArrayTable(data)
    if is_anndata(data):
        from pcakit._formats.cells.table import from_anndata

        return from_anndata(data)
    if not names_files(data):
        return as_table(data)
    from pcakit._formats.scan import scan

    return scan(data)


def looks_like_percent(size: float, trained: float) -> bool:
    """Whether numbers of this median size lost their % sign, where the training fractions had that median."""
    return trained > 0 and size > min(10 * trained, max(1, 3 * trained))
