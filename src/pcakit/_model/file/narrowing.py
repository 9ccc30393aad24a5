"""The file of a model whose columns were mostly empty holds values only for those in use."""

from typing import Any

import numpy as np

from pcakit._base import Positions, check_fits_in_memory, stored
from pcakit._base.arithmetic import scattered
from pcakit._model.file.keys import BULK_PREFIX

#: The keys of the vectors that may have an entry for each variable.
_BY_VARIABLE = "steps.", "training.deviation", "training.variance"
#: The key that stays when the others have been widened, since the components are left as they are.
COLUMNS = "in_use.columns"


def narrowed(flat: dict[str, Any], columns: Positions, width: int) -> dict[str, Any]:
    """The values without what they say of the other variables, wherever that is the same for all of those."""
    flat = flat | {COLUMNS: columns, "in_use.width": width}
    is_empty = np.ones(width, bool)
    is_empty[columns] = False
    others_by_key = {}
    for key, value in flat.items():
        if _is_by_variable(key) and stored.is_vector(value) and len(value) == width:
            others = value[is_empty]
            if others.min() == others.max():
                others_by_key[key] = float(others[0])
                flat[key] = value[columns]
    flat["in_use.others"] = others_by_key

    if np.array_equal(flat["layout.positions"], np.arange(width)):
        del flat["layout.positions"]
    for first in (0, 1):
        names = flat["layout.names"]
        if names and names[0] == f"V{first}" and names == _numbered(first, width):
            flat["layout.names"] = None
            flat["in_use.first_number"] = first
    return flat


def widened(flat: dict[str, Any], called: str) -> dict[str, Any]:
    """Undoes `narrowed`. It raises a `ValueError` if the values do not fit together."""
    flat = dict(flat)
    columns = flat[COLUMNS]
    width = flat.pop("in_use.width")
    others_by_key = flat.pop("in_use.others")
    is_sound = stored.is_count(width) and stored.by_name(stored.is_number)(others_by_key)
    if not (is_sound and stored.are_positions(columns) and (np.diff(columns, prepend=-1, append=width) > 0).all()):
        raise ValueError("the columns in use do not ascend within the width")
    first = flat.pop("in_use.first_number", None)
    bytes_of_name = 0 if first is None else 64
    check_fits_in_memory(width * (8 * (2 + len(others_by_key)) + bytes_of_name), f"Opening {called}")

    for key, others in others_by_key.items():
        if not _is_by_variable(key) or flat[key].shape != columns.shape or flat[key].dtype != np.float64:
            raise ValueError(f"{key} has no entry for each column in use")
        flat[key] = scattered(flat[key], columns, width, others)
    if "layout.positions" not in flat:
        flat["layout.positions"] = np.arange(width)
    if first is not None:
        flat["layout.names"] = _numbered(first, width)
    return flat


def _is_by_variable(key: str) -> bool:
    return key.removeprefix(BULK_PREFIX).startswith(_BY_VARIABLE)


def _numbered(first: int, count: int) -> tuple[str, ...]:
    """Names as a LIBSVM file gives them."""
    return tuple(f"V{number}" for number in range(first, first + count))
