"""The F test of a share of variance."""

from typing import Any

import numpy as np
from scipy import special

from pcakit._base import Floats


def f_test_p_value(share: Floats, n_rows: Any, freedom: Any) -> Floats:
    """The p-value of explaining this share of a variance with so many degrees of freedom.

    Under the F test's assumptions, the share that chance explains has a beta distribution.
    """
    residual_freedom = n_rows - freedom - 1
    return np.asarray(special.betaincc(freedom / 2, residual_freedom / 2, np.clip(share, 0, 1)))
