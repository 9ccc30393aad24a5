"""MATLAB's `.mat`: through SciPy up to version 7, and as HDF5 from version 7.3."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.io import matlab

from pcakit._base import InputError, check_fits_in_memory, listed
from pcakit._base.files import reporting_damage
from pcakit._base.silence import silenced
from pcakit._base.trial import try_apart
from pcakit._formats.arrays.matrices import BYTES_PER_SPARSE_LINE, sparse_table
from pcakit._formats.cells import hdf5
from pcakit._formats.choice import choose, note_choice
from pcakit._sources import Table
from pcakit._sources.array import ArrayTable
from pcakit._sources.encoding import text_of
from pcakit._sources.stream import StoredTable

_NUMERIC_CLASSES = {
    *("double", "single", "logical"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
}
#: What SciPy gives as the major version of a file of version 7.3.
_HDF5_VERSION = 2
Shape = tuple[int, ...]


class _Variable(NamedTuple):
    """The variable that was read."""

    table: Table
    key: str
    #: The names of all the file's variables of numbers.
    all_keys: list[str]


def _choose(shapes: Mapping[str, Shape], name: str, sheet: str | int | None) -> str:
    """The name of the variable to read.

    To MATLAB a vector is a matrix too. It is read if it is named, or if it is all that there is.
    """
    sizes = {key: math.prod(shape) for key, shape in shapes.items() if len(shape) == 2 and min(shape) > 0}
    if sheet in sizes:
        return str(sheet)
    matrix_sizes = {key: size for key, size in sizes.items() if min(shapes[key]) > 1}
    grids = [key for key, shape in shapes.items() if len(shape) > 2]
    if grids and (sheet in grids or not matrix_sizes):
        key = str(sheet) if sheet in grids else grids[0]
        raise InputError(
            f"The variable {key!r} of {name!r} has shape {shapes[key]}, and PCA needs rows × columns. "
            f"Flatten it in MATLAB, as with reshape({key}, size({key}, 1), [])."
        )
    if matrix_sizes:
        return choose(matrix_sizes, name, sheet)
    if len(sizes) == 1:
        return choose(sizes, name, sheet)
    vectors = f", only {listed(list(sizes))}" if sizes else ""
    raise InputError(
        f"{name!r} holds no matrix of numbers{vectors}. Save one in MATLAB, or export a table with writetable."
    )


def _arrays(variables: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each array of numbers with its name, also those in the fields of a struct, such as study.counts."""
    for key, value in variables.items():
        if key.startswith("__") or isinstance(value, matlab.MatlabOpaque):
            continue
        if isinstance(value, str):  # which SciPy puts in place of a variable that it could not read
            raise ValueError(value)
        if value is None:
            continue
        if value.dtype.names and value.size == 1:
            fields = {field: value.flat[0][field] for field in value.dtype.names}
            yield from _arrays(fields, f"{prefix}{key}.")
        elif value.dtype.kind in "biufc":
            yield prefix + key, value


def _of_sparse(matrix: Any, name: str) -> Table:
    check_fits_in_memory(BYTES_PER_SPARSE_LINE * sum(matrix.shape), f"Loading {name!r}")
    return sparse_table(matrix, description="")


def _read_classic(path: Path, name: str, sheet: str | int | None) -> _Variable:
    try_apart("import scipy.io; scipy.io.loadmat(path, appendmat=False)", path, name, "MATLAB")
    with reporting_damage(name, "MATLAB"), silenced():
        arrays = dict(_arrays(matlab.loadmat(str(path), appendmat=False)))
        key = _choose({key: array.shape for key, array in arrays.items()}, name, sheet)
        array = arrays[key]
        if sp.issparse(array):
            table = _of_sparse(array, name)
        else:
            table = ArrayTable(array.astype(array.dtype.newbyteorder("="), copy=False))
        return _Variable(table=table, key=key, all_keys=list(arrays))


def _nodes(group: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Each HDF5 node of numbers in a file of version 7.3 with its name, also those in the fields of a struct."""
    for key, node in group.items():
        matlab_class = text_of(node.attrs.get("MATLAB_class"))
        if matlab_class == "struct" and hasattr(node, "keys"):
            yield from _nodes(node, f"{prefix}{key}.")
        elif matlab_class in _NUMERIC_CLASSES and not node.attrs.get("MATLAB_empty"):
            yield prefix + key, node


def _shape(node: Any) -> Shape:
    """A node's shape in MATLAB, which stores its columns one after another, so that HDF5 sees the axes reversed."""
    if "MATLAB_sparse" in node.attrs:
        return int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
    return tuple(node.shape[::-1])


def _sparse_matrix(node: Any, name: str) -> Any:
    check_fits_in_memory(2 * sum(part.nbytes for part in node.values()), f"Loading {name!r}")
    values, rows, starts = (node[part][()] if part in node else np.zeros(0) for part in ("data", "ir", "jc"))
    n_rows, n_columns = _shape(node)
    return sp.csc_array((values, rows.astype(np.int64), starts.astype(np.int64)), (n_rows, n_columns))


def _read_hdf5(path: Path, name: str, sheet: str | int | None) -> _Variable:
    with hdf5.opened(str(path), name, "MATLAB") as file:
        nodes = dict(_nodes(file))
        key = _choose({key: _shape(node) for key, node in nodes.items()}, name, sheet)
        node = nodes[key]
        if "MATLAB_sparse" in node.attrs:
            table = _of_sparse(_sparse_matrix(node, name), name)
        else:
            table = StoredTable(hdf5.turned(node))
        return _Variable(table=table, key=key, all_keys=list(nodes))


def read_matlab(path: Path, name: str, sheet: str | int | None = None) -> Table:
    with reporting_damage(name, "MATLAB"):
        major_version, _ = matlab.matfile_version(str(path), appendmat=False)
    read = _read_hdf5 if major_version == _HDF5_VERSION else _read_classic
    table, key, all_keys = read(path, name, sheet)
    table.description = f"MATLAB variable {key}"
    table.notes = note_choice(key, all_keys, sheet)
    return table
