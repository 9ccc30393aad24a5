"""scikit-learn's X: what kind of container it is, and the table that it becomes."""

import sys
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import validate_data

from pcakit._base import Array
from pcakit._base.devices import Device, is_device_array
from pcakit._libraries import naming_absent_libraries
from pcakit._sources import MemoryTable, Table, as_table, is_lazy
from pcakit._sources.array import ArrayTable
from pcakit._sources.chunked import is_chunked

#: NumPy's kinds of dtype for booleans, integers and floats.
_REAL_KINDS = "biuf"


@naming_absent_libraries
def validated_table(pca: Any, X: Any, *, reset: bool) -> MemoryTable:
    """X as a table: uncopied where pcakit can read it as it is, and else as scikit-learn converts it.

    As in scikit-learn's `validate_data`, `reset` records the features on the estimator. Without it they are checked.
    """
    if reset and is_bare_array(X):
        pca.n_features_in_ = X.shape[1]
        pca.__dict__.pop("feature_names_in_", None)
        return ArrayTable(X)

    table = None
    if _is_pandas_frame(X) and 0 not in X.shape:
        table = as_table(X)
        if _has_plain_features(table, X) and _records_or_matches(pca, table, reset):
            assert isinstance(table, MemoryTable)
            return table

    if is_lazy(X) or is_device_array(X) or is_chunked(X):
        table = as_table(X)
        assert isinstance(table, MemoryTable)
        table.check_numeric(np.arange(table.n_columns))
        # scikit-learn would compute or copy the data, so it checks an empty stand-in.
        stand_in = X._meta if table.names else np.empty((0, table.n_columns))
        validate_data(pca, stand_in, reset=reset, skip_check_array=True)
        return table

    if _needs_no_conversion(X):
        table = as_table(X) if table is None else table
        if len(table.numeric()) == table.n_columns:
            validate_data(pca, X, reset=reset, skip_check_array=True)
            assert isinstance(table, MemoryTable)
            return table

    converted = validate_data(
        pca, X, reset=reset, accept_sparse=True, dtype=[np.float64, np.float32], ensure_all_finite=False
    )
    table = as_table(converted)
    assert isinstance(table, MemoryTable)
    return table


def _is_pandas_frame(X: Any) -> bool:
    return type(X) is getattr(sys.modules.get("pandas"), "DataFrame", None)


def _has_plain_features(table: Table, frame: Any) -> bool:
    """Whether the columns are real numbers with distinct names of text, which scikit-learn takes as they are."""
    names = frame.columns.tolist()
    return table.is_plain and names == table.names and set(map(type, names)) == {str}


def _records_or_matches(pca: Any, table: Table, reset: bool) -> bool:
    """Records the features' names if `reset`. Otherwise says whether they are those recorded."""
    if reset:
        pca.n_features_in_ = table.n_columns
        pca.feature_names_in_ = np.array(table.names, dtype=object)
        return True
    fitted = vars(pca)
    return fitted.get("n_features_in_") == table.n_columns and list(fitted.get("feature_names_in_", ())) == table.names


def is_bare_array(X: Any) -> bool:
    """Whether X is a non-empty 2-D NumPy array of real numbers, and of no subclass."""
    if type(X) is not np.ndarray:
        return False
    return X.ndim == 2 and X.size > 0 and X.dtype.kind in _REAL_KINDS


def has_features_of(pca: Any, X: Array) -> bool:
    """Whether a bare array is as wide as the fitted data, which had no names, so that there is nothing to say of it."""
    fitted = vars(pca)
    return fitted.get("n_features_in_") == X.shape[1] and "feature_names_in_" not in fitted


def _needs_no_conversion(X: Any) -> bool:
    """Whether X is a non-empty 2-D container that scikit-learn would have nothing to object to."""
    shape = getattr(X, "shape", ())
    if len(shape) != 2 or 0 in shape:
        return False
    if hasattr(X, "columns"):
        has_complex_column = any(getattr(dtype, "kind", "") == "c" for dtype in getattr(X, "dtypes", ()))
        return not has_complex_column
    is_array = type(X) in (np.ndarray, np.memmap, np.ma.MaskedArray) or sp.issparse(X)
    return is_array and X.dtype.kind in _REAL_KINDS


def kept_dtype(X: Any) -> Any:
    """The dtype of what is worked out from X: float32 if all of X is, and otherwise float64."""
    if type(X) is np.ndarray:
        return np.float32 if X.dtype == np.float32 else np.float64
    dtypes = X.dtypes if hasattr(X, "dtypes") else [getattr(X, "dtype", None)]
    return np.float32 if all(map(_is_float32, dtypes)) else np.float64


def kept_dtype_of_table(table: Table, X: Any) -> Any:
    """`kept_dtype` of X, which a plain table of it knows at less cost, unless it has a smaller float than float64."""
    if table.is_plain and table.dtype(table.numeric()) == np.float64:
        return np.float64
    return kept_dtype(X)


def _is_float32(dtype: Any) -> bool:
    """Whether a dtype of any library is float32, going by its name, such as "Float32" or "torch.float32"."""
    return str(dtype).lower().rpartition(".")[2] == "float32"


def on_host(values: Any) -> Array:
    """The values as a NumPy array, fetched from their device if they are on one."""
    if is_device_array(values):
        return Device.of(values).get(values)
    return np.asarray(values)
