"""The F test of a share of variance."""

from typing import Any

import numpy as np
from scipy import special

from pcakit._base import Floats


def chance_of(share: Floats, n_rows: Any, freedom: Any) -> Floats:
    """Under the F test's assumptions, the share of a variance that chance explains has a beta distribution."""
    return np.asarray(special.betaincc(freedom / 2, (n_rows - freedom - 1) / 2, np.clip(share, 0, 1)))
