"""Files to tables, and tables to files.

`scan` makes a `Request`, which opens the data by the stages in `scanning/`. `registry` lists the formats and says how
to add one. Each kind of data has a folder of readers, and `writers/` holds the way back.
"""

import os
from typing import Any

import numpy as np

from pcakit._sources import Table, as_table
from pcakit._sources.array import ArrayTable


def names_files(data: Any) -> bool:
    """Whether `data` is a path, or a list or tuple of them."""
    paths = data if isinstance(data, list | tuple) else [data]
    return len(paths) > 0 and all(isinstance(path, str | os.PathLike) for path in paths)


def is_anndata(data: Any) -> bool:
    return hasattr(type(data), "obs_names") and hasattr(type(data), "layers")


def open_table(data: Any) -> Table:
    """A container, or one or more files, as a table."""
    if type(data) is np.ndarray:
        return ArrayTable(data)
    if is_anndata(data):
        from pcakit._formats.cells.readers import from_anndata

        return from_anndata(data)
    if not names_files(data):
        return as_table(data)
    from pcakit._formats.scan import scan

    return scan(data)


def looks_like_percent(size: float, trained: float) -> bool:
    """Whether numbers of this median size lost their % sign, where the training fractions had that median."""
    is_tenfold = size > 10 * trained
    is_no_fraction = size > 1 and size > 3 * trained
    return trained > 0 and (is_tenfold or is_no_fraction)
