"""Vectors that users give beside their data, with an entry for each variable or each row."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pcakit._base import Floats, InputError, listed
from pcakit._sources import is_lazy, is_xarray
from pcakit._sources.array import real_array


def vector(name: str, value: Any) -> Floats:
    """A copy of an option's value as a vector of float64. An error calls it `name`."""
    array = np.array(real_array(value, f"The values of {name}"), float)
    if array.ndim != 1:
        raise InputError(f"{name} must be a vector, and has shape {array.shape}.")
    return array


def has_several_dimensions(values: Any) -> bool:
    """Whether values must be laid out by the data's shape before they are a vector."""
    if isinstance(values, list | tuple):
        return bool(values) and hasattr(values[0], "__len__") and not isinstance(values[0], str)
    return is_xarray(values) or len(getattr(values, "shape", ())) > 1


def by_name(option: str, value: Any, names: Sequence[str] | None) -> Any:
    """Puts a pandas series in the order of `names`. Anything else stays as it is, to be taken by position."""
    if names is None or not hasattr(value, "items") or np.ndim(value) != 1:
        return value
    entries = {str(label): entry for label, entry in value.items()}
    absent = [name for name in names if name not in entries]
    if not absent:
        return [entries[name] for name in names]
    has_default_index = list(value.index) == list(range(len(value)))
    if not has_default_index:
        raise InputError(f"{option} has no entry named {listed(absent)}. Pass an array to go by position.")
    return value


def check_weights_have_index(weights: Any, index: Any) -> None:
    if not weights.index.equals(index):
        raise InputError("The weights' index differs from the data's. Align them, or pass an array to go by position.")


def check_index_of_weights(weights: Any, data: Any) -> None:
    """Refuses a pandas series of weights whose index is not the data's, since weights are taken by position."""
    if not hasattr(weights, "iloc"):
        return
    if hasattr(data, "iloc") and not is_lazy(data):
        check_weights_have_index(weights, data.index)
    if is_lazy(data) and hasattr(data, "index"):
        raise InputError(
            "A pandas series of weights cannot be matched to a Dask frame's index. Name a column, or pass an array."
        )
