"""Type aliases shared by every part."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float64]
Positions = NDArray[np.intp]

#: 0 for rows (observations), 1 for columns (variables).
Axis = Literal[0, 1]
ROWS: Axis = 0
COLUMNS: Axis = 1


def other(axis: Axis) -> Axis:
    """The axis at right angles to this one."""
    return COLUMNS if axis == ROWS else ROWS
