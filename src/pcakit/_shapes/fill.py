"""A value that fills a raster where it has no data, and that the raster does not declare."""

import numpy as np

from pcakit._base import ROWS
from pcakit._shapes.shape import Shape
from pcakit._sources import SliceableSource, Source

#: A code for missing values is 0, or at least this large.
LEAST_CODE = 999
#: The lines that are looked at, from the first to the last, and the share of their pixels that shows a fill.
_N_LINES = 9
_FILLED_SHARE = 0.005


def undeclared_fill(source: Source, shape: Shape) -> float | None:
    """A value that some pixels have in all their bands, as around a tilted scene or under a mask of clouds."""
    if not isinstance(source, SliceableSource) or source.is_remote or source.n_columns < 2 or not source.n_rows:
        return None
    width = min(shape.sizes[shape.row_dims[-1]], source.n_rows)
    lines = np.unique(np.linspace(0, source.n_rows // width - 1, _N_LINES).astype(np.intp)).tolist()
    candidates = []
    for line in lines:
        pixels = source.load(ROWS, slice(line * width, (line + 1) * width)).toarray()
        uniform = pixels[(pixels == pixels[:, :1]).all(axis=1), 0]
        candidates.append(uniform[(uniform == 0) | (np.abs(uniform) >= LEAST_CODE)])
    values, counts = np.unique(np.concatenate(candidates), return_counts=True)
    if len(values) and counts.max() > max(2, _FILLED_SHARE * width * len(lines)):
        return float(values[counts.argmax()])
    return None
