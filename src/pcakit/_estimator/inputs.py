"""What kind of container scikit-learn's X is."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from pcakit._base import Array
from pcakit._base.devices import Device, is_device_array


def on_host(values: Any) -> Array:
    return Device.of(values).get(values) if is_device_array(values) else np.asarray(values)


def is_bare(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


def is_plain(X: Any) -> bool:
    """Whether X is a non-empty 2-D container that scikit-learn would have nothing to object to."""
    shape = getattr(X, "shape", ())
    if len(shape) != 2 or 0 in shape:
        return False
    if hasattr(X, "columns"):
        return not any(getattr(dtype, "kind", "") == "c" for dtype in getattr(X, "dtypes", ()))
    return (type(X) in (np.ndarray, np.memmap, np.ma.MaskedArray) or sp.issparse(X)) and X.dtype.kind in "biuf"


def kept_dtype(X: Any) -> Any:
    if type(X) is np.ndarray:
        return np.float32 if X.dtype == np.float32 else np.float64
    dtypes = X.dtypes if hasattr(X, "dtypes") else [getattr(X, "dtype", None)]
    return np.float32 if all(str(dtype).lower().rpartition(".")[2] == "float32" for dtype in dtypes) else np.float64
