"""Matrices in HDF5 files, as tables that stay on disk where they are large."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pcakit._base import Array, InputError, needs_extra, tuning
from pcakit._base.files import Stamp, reporting_damage
from pcakit._base.trial import try_apart
from pcakit._formats.arrays.variables import choose_matrix
from pcakit._sources import MemoryTable
from pcakit._sources.array import check_real, check_two_dimensions
from pcakit._sources.chunked import ChunkedArray
from pcakit._sources.disk import DiskArray, DiskVector, OpenFile
from pcakit._sources.hdf5_filters import load_plugins, naming_absent_filters
from pcakit._sources.sparse import Compressed, SparseTable
from pcakit._sources.stream import StoredTable

#: A matrix that claims over this many times the bytes that were written of it has a damaged shape.
_MAX_CLAIMED_RATIO = 1e5

#: A first reading, in another process, of everything but the numbers. HDF5 trusts the sizes in its headers and in its
#: heaps of text, so a damaged file can crash it.
_TRIAL = """
import h5py
try:
    import hdf5plugin
except ImportError:
    pass
def read(_, node):
    for key in node.attrs:
        node.attrs.get(key)
    if isinstance(node, h5py.Dataset) and node.size:
        node[()] if node.dtype.hasobject else node[(0,) * node.ndim]
def tolerant(key, node):
    try:
        read(key, node)
    except (OSError, TypeError, ValueError, KeyError, RuntimeError):
        pass
with h5py.File(path, "r") as file:
    tolerant("", file)
    file.visititems(tolerant)
"""


@contextmanager
def opened(path: str, name: str, format_name: str = "AnnData or HDF5") -> Iterator[Any]:
    """The open file, within which any failure to read becomes an `InputError` that names it."""
    try:
        import h5py
    except ImportError:
        raise needs_extra(repr(name), "bio") from None
    try_apart(_TRIAL, Path(path), name, "HDF5")
    load_plugins()
    with Stamp(path, name).unchanged(), reporting_damage(name, format_name):
        try:
            with h5py.File(path, "r") as file, naming_absent_filters(file, name):
                yield file
        except BlockingIOError:
            raise InputError(f"{name!r} is open for writing in another program. Close it there.") from None


def plain_table(file: Any, name: str, sheet: str | int | None) -> MemoryTable:
    """The file's one matrix of data, or that at the path `sheet`."""
    nodes: dict[str, Any] = {}
    file.visititems(nodes.__setitem__)
    if any("pandas_type" in node.attrs for node in nodes.values()):
        raise InputError(f"{name!r} was written by pandas. Open it with pandas.read_hdf, and pass the frame.")
    datasets = {key: node for key, node in nodes.items() if hasattr(node, "shape")}
    groups = [file, *(node for node in nodes.values() if hasattr(node, "keys"))]
    choice = choose_matrix(datasets, groups, name, sheet)
    dataset = datasets[choice.key]
    table = dense_table(dataset) if dataset.ndim == 2 else _ranked_table(dataset, name)
    table.description = f"HDF5 dataset {choice.key}"
    table.notes = choice.notes
    return table


def _ranked_table(dataset: Any, name: str) -> MemoryTable:
    """The table of a dataset of more dimensions. Its file is opened again, since it is read after the first closes."""
    import h5py

    from pcakit._formats.arrays.ranked import chunked_table

    _check_is_written(dataset)
    path = Path(dataset.file.filename).absolute()
    return chunked_table(h5py.File(path, "r")[dataset.name], path, name, "HDF5")


def _check_is_written(dataset: Any) -> None:
    """Refuses a matrix of which almost nothing is stored. A damaged shape would fill the disk with default values."""
    if dataset.chunks is None:
        written_bytes = dataset.id.get_storage_size()
    else:  # chunks count unpacked, since any ratio of compression can be sound
        written_bytes = dataset.id.get_num_chunks() * math.prod(dataset.chunks) * dataset.dtype.itemsize
    if dataset.nbytes > tuning.HDF5_BYTES + _MAX_CLAIMED_RATIO * written_bytes:
        raise InputError(
            f"{dataset.file.filename!r} holds almost none of its matrix of shape {dataset.shape}. Save it again."
        )


def _rows(dataset: Any) -> Array | DiskArray:
    """A dataset's rows, in memory if they are few, and mapped where they lie if they are in one piece.

    Any others are unpacked once, since a fit reads them many times.
    """
    array = ChunkedArray(dataset)
    if dataset.nbytes <= tuning.HDF5_BYTES:
        return array[:].reshape(array.shape[0], array.length)
    if array.is_hdf5 and not (dataset.is_virtual or dataset.external):
        _check_is_written(dataset)
        offset = dataset.id.get_offset()
        if offset is not None and offset % dataset.dtype.itemsize == 0:
            file = OpenFile(open(dataset.file.filename, "rb"), dataset.file.filename)  # noqa: SIM115
            mapped = DiskArray(file, offset, dtype=dataset.dtype, n_lines=len(dataset), length=array.length)
            return mapped.decoded(array.encoding)
    return array.unpacked()


def dense_table(dataset: Any) -> MemoryTable:
    check_real(dataset.dtype)
    check_two_dimensions(dataset.shape)
    return StoredTable(_rows(dataset))


def turned(dataset: Any) -> Array | DiskArray:
    """The transpose of a matrix that is stored with a column for each observation."""
    check_real(dataset.dtype)
    check_two_dimensions(dataset.shape)
    return _rows(dataset).T


def _vector(dataset: Any) -> Array | DiskVector:
    column = _rows(dataset)
    return DiskVector(column) if isinstance(column, DiskArray) else column[:, 0]


def sparse_table(group: Any, layout: str, shape: tuple[int, int]) -> MemoryTable:
    """The compressed matrix in a group, whose `layout` is "csr" or "csc"."""
    matrix = Compressed(
        data=_vector(group["data"]),
        indices=_vector(group["indices"]),
        indptr=group["indptr"][()],
        format=layout,
        shape=shape,
    )
    return SparseTable(matrix)
