"""Matrices in HDF5 files, as tables that stay on disk where they are large."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from pcakit._base import Array, InputError, tuning
from pcakit._formats.arrays.matrices import StoredTable
from pcakit._sources import MemoryTable
from pcakit._sources.array import check_real, check_two_dimensions
from pcakit._sources.disk import DiskArray, DiskVector, OpenFile, Spill
from pcakit._sources.sparse import Compressed, SparseTable

NEEDS_BIO = "Single-cell files need anndata and h5py. In a clone of pcakit, run: pip install '.[bio]'"


@contextmanager
def opened(path: str, name: str) -> Iterator[Any]:
    try:
        import h5py
    except ImportError:
        raise InputError(NEEDS_BIO) from None
    try:
        with h5py.File(path, "r") as file:
            yield file
    except BlockingIOError:
        raise InputError(f"{name!r} is open for writing in another program. Close it there.") from None
    except PermissionError:
        raise
    except (OSError, KeyError) as error:
        raise InputError(f"{name!r} is not a whole AnnData or Cell Ranger file ({error}). Save it again.") from None


def _rows(dataset: Any) -> Array | DiskArray:
    """Mapped where it lies if it is in one piece. Otherwise it is unpacked once, since a fit reads it many times."""
    length, dtype = math.prod(dataset.shape[1:]), dataset.dtype
    if dataset.nbytes <= tuning.HDF5_BYTES:
        return np.asarray(dataset[()].reshape(len(dataset), length))
    if (offset := dataset.id.get_offset()) is not None and offset % dtype.itemsize == 0:
        return DiskArray(OpenFile(open(dataset.file.filename, "rb")), offset, dtype, len(dataset), length)
    spill, chunk = Spill(length, dtype, 0), (dataset.chunks or [1])[0]
    step = chunk * max(1, tuning.MAPPED_BYTES // (chunk * length * dtype.itemsize))
    for first in range(0, len(dataset), step):
        spill.add(dataset[first : first + step].reshape(-1, length))
    return spill.array()


def dense_table(dataset: Any) -> MemoryTable:
    check_real(dataset.dtype)
    check_two_dimensions(dataset.shape)
    return StoredTable(_rows(dataset))


def sparse_table(group: Any, layout: str, shape: tuple[int, int]) -> MemoryTable:
    data, indices = (_rows(group[name]) for name in ("data", "indices"))
    values, places = (DiskVector(own) if isinstance(own, DiskArray) else own[:, 0] for own in (data, indices))
    return SparseTable(Compressed(values, places, group["indptr"][()], layout, shape))
