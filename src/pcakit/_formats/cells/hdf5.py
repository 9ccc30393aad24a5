"""Matrices in HDF5 files, as tables that stay on disk where they are large."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pcakit._base import Array, InputError, advise, listed, needs_extra, tuning
from pcakit._base.files import Stamp, damage
from pcakit._base.trial import try_apart
from pcakit._sources import MemoryTable
from pcakit._sources.array import check_real, check_two_dimensions
from pcakit._sources.disk import DiskArray, DiskVector, OpenFile, Spill
from pcakit._sources.sparse import Compressed, SparseTable
from pcakit._sources.stream import StoredTable

#: Everything but the numbers: HDF5 trusts the sizes in its headers and in its heaps of text.
_TRIAL = """
import h5py
def read(_, own):
    for key in own.attrs:
        own.attrs.get(key)
    if isinstance(own, h5py.Dataset) and own.size:
        own[()] if own.dtype.hasobject else own[(0,) * own.ndim]
def tolerant(*found):
    try:
        read(*found)
    except (OSError, TypeError, ValueError, KeyError, RuntimeError):
        pass
with h5py.File(path, "r") as file:
    tolerant("", file)
    file.visititems(tolerant)
"""


@contextmanager
def opened(path: str, name: str) -> Iterator[Any]:
    try:
        import h5py
    except ImportError:
        raise needs_extra(repr(name), "bio") from None
    try_apart(_TRIAL, Path(path), name, "HDF5")
    with Stamp(path, name).held(), damage(name, "AnnData or HDF5"):
        try:
            with h5py.File(path, "r") as file:
                yield file
        except BlockingIOError:
            raise InputError(f"{name!r} is open for writing in another program. Close it there.") from None


def plain_table(file: Any, name: str, sheet: str | int | None) -> MemoryTable:
    """The file's one matrix of numbers, or that at the path `sheet`."""
    found: dict[str, Any] = {}
    file.visititems(found.__setitem__)
    if any("pandas_type" in own.attrs for own in found.values()):
        raise InputError(f"{name!r} was written by pandas. Open it with pandas.read_hdf, and pass the frame.")
    matrices = [
        key for key, own in found.items() if len(getattr(own, "shape", None) or ()) == 2 and own.dtype.kind in "biuf"
    ]
    if not matrices:
        raise InputError(
            f"{name!r} holds {listed(list(file)) or 'nothing'}, which is neither AnnData nor a matrix. Save one."
        )
    key = matrices[0] if sheet is None and len(matrices) == 1 else str(sheet).strip("/")
    if key not in matrices:
        raise InputError(
            advise(f"{name!r} holds these matrices: {listed(matrices)}. Choose one, as in", sheet=matrices[0])
        )
    table = dense_table(found[key])
    table.description, attributes = f"HDF5 dataset {key}", found[key].attrs
    # As NetCDF declares them.
    table.na = tuple(
        str(code) for own in ("_FillValue", "missing_value") for code in np.ravel(attributes.get(own, [])).tolist()
    )
    if packing := [own for own in ("scale_factor", "add_offset") if own in attributes]:
        table.notes = [f"The numbers were read as they are stored, without the dataset's {' and '.join(packing)}."]
    return table


def _rows(dataset: Any) -> Array | DiskArray:
    """Mapped where it lies if it is in one piece. Otherwise it is unpacked once, since a fit reads it many times."""
    length, dtype = math.prod(dataset.shape[1:]), dataset.dtype
    is_plain_hdf5 = hasattr(dataset, "id") and not (dataset.is_virtual or dataset.external)  # rather than Zarr
    if is_plain_hdf5 and dataset.nbytes > tuning.HDF5_BYTES + 1e5 * dataset.id.get_storage_size():
        raise InputError(
            f"{dataset.file.filename!r} holds almost none of its matrix of shape {dataset.shape}. Save it again."
        )
    if dataset.nbytes <= tuning.HDF5_BYTES:
        return np.asarray(dataset[()].reshape(dataset.shape[0], length))
    if is_plain_hdf5 and (offset := dataset.id.get_offset()) is not None and offset % dtype.itemsize == 0:
        return DiskArray(
            OpenFile(open(dataset.file.filename, "rb"), dataset.file.filename), offset, dtype, len(dataset), length
        )
    spill, chunk = Spill(length, dtype, 0), (dataset.chunks or [1])[0]
    step = chunk * max(1, tuning.MAPPED_BYTES // (chunk * length * dtype.itemsize))
    for first in range(0, dataset.shape[0], step):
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
