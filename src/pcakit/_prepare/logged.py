"""Whether values that should be counts have been logged already."""

import numpy as np

from pcakit._base import ROWS
from pcakit._sources import Source

#: Counts that are not whole, and all below this, have probably been logged.
LOGGED_BELOW = 20


def logged_share(source: Source) -> float:
    """Of a few rows, those whose values are small and not whole."""
    if source.is_remote or not source.n_rows:
        return 0.0
    counts = []
    for block in source.sample(int(np.clip(1e6 / source.n_columns, 8, 50))).cellwise():
        own = block.on_host()
        values = np.nan_to_num(own.values, posinf=-1)
        kinds = values != 0, values % 1 > 0, (values < 0) | (values >= LOGGED_BELOW)
        counts.append([own.totals(kind.astype(float), ROWS) for kind in kinds])
    stored, broken, unlike = np.hstack(counts)
    return float(np.sum((broken > 0.9 * stored) & (unlike == 0)) / max(1, np.count_nonzero(stored)))


def look_logged(source: Source) -> bool:
    return logged_share(source) > 0.9
