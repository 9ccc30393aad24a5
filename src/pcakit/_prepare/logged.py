"""Whether values that should be counts have been logged already."""

import numpy as np

from pcakit._base import ROWS
from pcakit._sources import Source

#: Counts that are not whole, and all below this, have probably been logged.
LOGGED_BELOW = 20
#: A row looks logged if more than this share of its nonzero values are not whole.
_FRACTION_SHARE = 0.9
#: A table looks logged if more than this share of its rows do.
_ROW_SHARE = 0.9


def logged_share(source: Source) -> float:
    """The share of a few sampled rows whose values are small and not whole. Rows of zeros do not count."""
    if source.is_remote or not source.n_rows:
        return 0.0
    n_sampled = int(np.clip(1e6 / source.n_columns, 8, 50))
    counts = []
    for block in source.sample(n_sampled).cellwise():
        cells = block.on_host()
        values = np.nan_to_num(cells.values, posinf=-1)
        masks = values != 0, values % 1 > 0, (values < 0) | (values >= LOGGED_BELOW)
        counts.append([cells.totals(mask.astype(float), ROWS) for mask in masks])
    n_nonzero, n_fractions, n_out_of_range = np.hstack(counts)
    is_logged = (n_fractions > _FRACTION_SHARE * n_nonzero) & (n_out_of_range == 0)
    return float(np.sum(is_logged) / max(1, np.count_nonzero(n_nonzero)))


def look_logged(source: Source) -> bool:
    """Whether the source's values look as if they had been logged."""
    return logged_share(source) > _ROW_SHARE
