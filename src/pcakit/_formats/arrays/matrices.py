"""Files of bare numbers: `.npy`, dense and SciPy `.npz`, and Matrix Market."""

import math
import os
import shutil
import zipfile
import zlib
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from pcakit._base import (
    COLUMNS,
    DEFAULT_MEMORY,
    ROWS,
    Array,
    Floats,
    InputError,
    Positions,
    check_fits_in_memory,
    listed,
    tuning,
)
from pcakit._sources import NO_COLUMNS, MemoryTable, Part, SliceableSource, Table
from pcakit._sources.array import ArrayTable, check_real, check_two_dimensions
from pcakit._sources.disk import DiskArray, OpenFile, source_of, temporary_file, writing_temporary
from pcakit._sources.stream import chunk_bytes


class StoredTable(MemoryTable):
    """A dense array that may be larger than memory."""

    def __init__(self, array: Array | DiskArray) -> None:
        self.array = array
        self.n_rows, self.n_columns = array.shape

    def select(self, columns: Positions, weights: Floats | None) -> SliceableSource:
        return source_of(self.array, columns, weights)

    def parts(
        self, columns: Positions, labels: Positions = NO_COLUMNS, memory: float = DEFAULT_MEMORY
    ) -> Iterator[Part]:
        source, step = self.select(columns, None), max(1, chunk_bytes(memory) // (8 * max(1, len(columns))))
        for first in range(0, max(1, self.n_rows), step):
            rows = slice(first, min(first + step, self.n_rows))
            values = source.load(ROWS, rows).values
            values = values if source.dtype.kind == "f" else values.astype(float)
            yield Part(ArrayTable(values).select(np.arange(len(columns)), None), first, *self.annotations(labels, rows))


@contextmanager
def _reading(name: str, kind: str) -> Generator[None, None, None]:
    try:
        yield
    except InputError:
        raise
    except (
        ValueError,
        KeyError,
        EOFError,
        OverflowError,
        SyntaxError,
        TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(f"{name!r} is not a whole {kind} file ({error}). Save it again.") from None


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy = np.lib.format
    return npy.read_array_header_1_0(file) if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0(file)


def _npy_table(holder: OpenFile, name: str) -> Table:
    file = holder.file
    with _reading(name, ".npy"):
        shape, fortran_order, dtype = _header(file)
        check_real(dtype)
        check_two_dimensions(shape)
        if file.tell() + math.prod(shape) * dtype.itemsize > os.fstat(file.fileno()).st_size:
            raise ValueError("it is cut short")
    lines, length = shape[::-1] if fortran_order else shape
    array = DiskArray(holder, file.tell(), dtype, lines, length, COLUMNS if fortran_order else ROWS)
    table = StoredTable(array)
    if lines * length * dtype.itemsize <= tuning.MAPPED_WHOLE_BYTES:
        table.array = array.mapped(0, lines).T if fortran_order else array.mapped(0, lines)
    table.description = f"NumPy {dtype}"
    return table


def read_npy(path: Path, name: str) -> Table:
    return _npy_table(OpenFile(path.open("rb")), name)


def _sparse_table(matrix: Any, description: str) -> Table:
    from pcakit._sources.sparse import SparseTable

    table = SparseTable(matrix)
    table.notes, table.description = (), description  # its conversion to CSR is no copy of the user's
    return table


def read_npz(path: Path, name: str, sheet: str | int | None = None) -> Table:
    key = sheet
    with _reading(name, ".npz"), zipfile.ZipFile(path) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        if "pcakit" in members:
            raise InputError(f"{name!r} is a saved model, not data. Open it with pcakit.load or pcakit transform.")
        if {"format", "shape", "data"} <= set(members):
            from scipy.sparse import load_npz

            check_fits_in_memory(sum(member.file_size for member in members.values()), f"Loading {name!r}")
            return _sparse_table(load_npz(path), "SciPy sparse")
        matrices = [own for own, member in members.items() if _is_matrix(archive, member)]
        if key is None and len(matrices) == 1:
            key = matrices[0]
        if key not in matrices:
            raise InputError(
                f"{name!r} holds {'these 2-D arrays: ' + listed(matrices) if matrices else 'no 2-D array'}. "
                + ("Choose one with sheet=." if matrices else "Save the data as rows × columns.")
            )
        holder = temporary_file()
        with archive.open(members[str(key)]) as packed, writing_temporary():
            shutil.copyfileobj(packed, holder.file, 1 << 22)
            holder.file.seek(0)
    table = _npy_table(holder, name)
    if len(members) > 1:
        table.notes = [f"Read the array {key!r}, and not {listed([own for own in members if own != key])}."]
    return table


def _is_matrix(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    with archive.open(member) as packed:
        return member.filename.endswith(".npy") and len(_header(packed)[0]) == 2


def read_matrix_market(path: Path, name: str, transposed: bool = False) -> Table:
    from scipy.io import mminfo, mmread

    with _reading(name, "Matrix Market"):
        n_rows, _, entries, layout, *_ = mminfo(path)
        check_fits_in_memory(8 * entries if layout == "array" else 28 * entries + 4 * n_rows, f"Loading {name!r}")
        matrix = mmread(path, spmatrix=False)
    matrix = matrix.T if transposed else matrix
    if layout != "array":
        return _sparse_table(matrix, "Matrix Market")
    table = ArrayTable(matrix)
    table.description = "Matrix Market"
    return table
