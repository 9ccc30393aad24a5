"""Files of bare numbers: `.npy`, and dense and SciPy `.npz`."""

import math
import os
import shutil
import zipfile
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from pcakit._base import COLUMNS, ROWS, InputError, check_fits_in_memory, listed, tuning
from pcakit._base.files import reporting_damage
from pcakit._findings import advise, note
from pcakit._sources import Table
from pcakit._sources.array import check_real, check_two_dimensions
from pcakit._sources.disk import DiskArray, OpenFile, temporary_file, writing_temporary
from pcakit._sources.stream import StoredTable

#: The memory that each row and each column of a sparse matrix takes, even if it is empty.
BYTES_PER_SPARSE_LINE = 100
#: The arrays by which SciPy's files of sparse matrices are known.
_SPARSE_MEMBERS = {"format", "shape", "data"}


class _Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]


def _read_header(file: IO[bytes]) -> _Header:
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    return _Header._make(read(file))


def _npy_table(holder: OpenFile, name: str) -> Table:
    file = holder.file
    with reporting_damage(name, ".npy"):
        shape, fortran_order, dtype = _read_header(file)
        check_real(dtype)
        if len(shape) < 2:
            check_two_dimensions(shape)
        file_bytes = os.fstat(file.fileno()).st_size
        array_bytes = math.prod(shape) * dtype.itemsize
        if min(shape) < 0 or max(shape) > file_bytes:
            raise ValueError(f"its shape is {shape}")
        if file.tell() + array_bytes > file_bytes:
            raise ValueError("it is cut short")
    if len(shape) > 2:
        from pcakit._formats.arrays.ranked import npy_table

        return npy_table(DiskArray(holder, file.tell(), dtype, math.prod(shape), length=1), shape, fortran_order)
    n_lines, length = shape[::-1] if fortran_order else shape
    array = DiskArray(holder, file.tell(), dtype, n_lines, length, COLUMNS if fortran_order else ROWS)
    table = StoredTable(array)
    if array_bytes <= tuning.MAPPED_WHOLE_BYTES:
        lines = array.mapped(0, n_lines)
        table.array = lines.T if fortran_order else lines
    table.description = f"NumPy {dtype}"
    return table


def read_npy(path: Path, name: str) -> Table:
    return _npy_table(OpenFile(path.open("rb"), name), name)


def sparse_table(matrix: Any, description: str) -> Table:
    """The table of a sparse matrix that was read from a file."""
    from pcakit._sources.sparse import SparseTable

    table = SparseTable(matrix)
    table.notes = ()  # its conversion to CSR is no copy of the user's
    table.description = description
    return table


def read_npz(path: Path, name: str, sheet: str | int | None = None) -> Table:
    with reporting_damage(name, ".npz"), zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        if "pcakit" in members:
            raise InputError(f"{name!r} is a saved model, not data. Open it with pcakit.load or pcakit transform.")
        if members.keys() >= _SPARSE_MEMBERS:
            return _read_sparse_npz(path, name, n_bytes=sum(member.file_size for member in members.values()))
        ranks = {key: _rank(archive, member) for key, member in members.items()}
        matrices = [key for key, rank in ranks.items() if rank == 2 or (rank > 2 and key == sheet)]
        chosen = _choose_matrix(matrices or [key for key, rank in ranks.items() if rank > 2], name, sheet)
        holder = temporary_file()
        with archive.open(members[chosen]) as packed, writing_temporary():
            shutil.copyfileobj(packed, holder.file, 1 << 22)
            holder.file.seek(0)
    table = _npy_table(holder, name)
    others = [key for key in members if key != chosen]
    if others:
        table.notes = [note("chosen-array", f"Read the array {chosen!r}, and not {listed(others)}.")]
    return table


def _read_sparse_npz(path: Path, name: str, n_bytes: int) -> Table:
    from scipy.sparse import load_npz

    check_fits_in_memory(n_bytes, f"Loading {name!r}")
    matrix = load_npz(path)
    check_fits_in_memory(BYTES_PER_SPARSE_LINE * sum(matrix.shape), f"Loading {name!r}")
    if hasattr(matrix, "check_format"):
        matrix.check_format()
    return sparse_table(matrix, "SciPy sparse")


def _rank(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    with archive.open(member) as packed:
        return len(_read_header(packed).shape) if member.filename.endswith(".npy") else 0


def _choose_matrix(matrices: list[str], name: str, sheet: str | int | None) -> str:
    """The array that `sheet` names, or else the only one."""
    if not matrices:
        raise InputError(f"{name!r} holds no 2-D array.", " Save the data as rows × columns.")
    if sheet is None and len(matrices) == 1:
        return matrices[0]
    if isinstance(sheet, str) and sheet in matrices:
        return sheet
    raise InputError(
        f"{name!r} holds these arrays: {listed(matrices)}.", advise("Choose one, as in", sheet=matrices[0])
    )
