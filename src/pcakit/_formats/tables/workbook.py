"""A look inside an `.xlsx` before it is parsed. Its reader checks no checksum, and holds a sheet as a rectangle."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, InputError, check_fits_in_memory, in_bytes, tuning

#: The opening tag of a cell that is not empty. Its groups are the column's letters and the row's number.
_CELL = re.compile(rb'<(?:\w+:)?c\s[^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')
_WHOLE_CELL = re.compile(_CELL.pattern + rb".*?</(?:\w+:)?c>", re.DOTALL)
#: A rectangle may have so many cells whatever it holds, and beyond that so many for each that is filled.
_FREE_CELLS = 2e6
_CELLS_PER_FILLED = 50
#: The most cells that may be left out, along either side, to keep the rectangle that small.
_MAX_STRAYS = 100
#: The memory that a sheet takes for each cell of its rectangle.
CELL_BYTES = 150


class Workbook(NamedTuple):
    content: bytes
    strays: list[str]  # the addresses of the cells that were taken out


class _Extent(NamedTuple):
    last_row: int  # from 1, as is the column
    last_column: int


def column_number(letters: str) -> int:
    """The number of the column with these letters: 1 for A, and 27 for AA."""
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _pieces(archive: zipfile.ZipFile, member: str, name: str) -> Iterator[bytes]:
    """Yields a member in pieces that each end with a tag. Reading it to its end checks its checksum."""
    max_cell_bytes = tuning.LINE_BYTES / 4
    with archive.open(member) as stream:
        rest = b""
        while piece := stream.read(1 << 20):
            head, bracket, rest = (rest + piece).rpartition(b">")
            if len(rest) > max_cell_bytes and member.endswith(".xml"):
                raise InputError(f"{name!r} has a cell of more than {in_bytes(max_cell_bytes)}. Remove it.")
            yield head + bracket


def _farthest(so_far: Array, new: Array) -> Array:
    """The largest of these row or column numbers, in ascending order: one more of them than may be strays."""
    return np.sort(np.r_[so_far, new])[-_MAX_STRAYS - 1 :]


def _column_numbers(letters: Array) -> Array:
    """The numbers of these cells' columns, each repeated only as often as `_farthest` could keep it."""
    columns, counts = np.unique(letters, return_counts=True)
    numbers = [column_number(column.decode()) for column in columns]
    return np.repeat(numbers, np.minimum(counts, _MAX_STRAYS + 1))


def _extent(archive: zipfile.ZipFile, member: str, name: str) -> _Extent | None:
    """The last row and column to keep, if the member is a sheet in which a few cells lie far beyond the rest."""
    far_rows = np.zeros(0, int)
    far_columns = np.zeros(0, int)
    n_filled = 0
    for piece in _pieces(archive, member, name):
        addresses = _CELL.findall(piece) if "worksheets/" in member else []
        if addresses:
            letters, digits = zip(*addresses, strict=True)
            far_rows = _farthest(far_rows, np.array(digits).astype(int))
            far_columns = _farthest(far_columns, _column_numbers(np.array(letters)))
            n_filled += len(addresses)
    if not n_filled:
        return None

    max_cells = max(_FREE_CELLS, _CELLS_PER_FILLED * n_filled)
    for n_strays, (row, column) in enumerate(zip(far_rows[::-1], far_columns[::-1], strict=False)):
        n_cells = row * column
        if n_cells <= max_cells:
            check_fits_in_memory(CELL_BYTES * n_cells, f"Loading {name!r}")
            return _Extent(int(row), int(column)) if n_strays else None
    raise InputError(f"The cells of a sheet in {name!r} are scattered too far apart. Copy the table to a new file.")


def _without_strays(sheet: bytes, extent: _Extent) -> tuple[bytes, list[str]]:
    """A sheet's XML without the cells beyond `extent`, and the addresses of those cells."""
    strays = []

    def keep_if_within(cell: re.Match[bytes]) -> bytes:
        letters, digits = cell.groups()
        if int(digits) <= extent.last_row and column_number(letters.decode()) <= extent.last_column:
            return cell[0]
        strays.append((letters + digits).decode())
        return b""

    return _WHOLE_CELL.sub(keep_if_within, sheet), strays


def read_checked(path: Path, name: str) -> Workbook:
    """Reads a workbook's bytes. If it is a zip archive, it is checked, and any cells far from the rest are removed."""
    content = path.read_bytes()
    if not content.startswith(b"PK"):
        return Workbook(content, strays=[])
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        unpacked_bytes = sum(member.file_size for member in archive.infolist())
        check_fits_in_memory(2 * unpacked_bytes, f"Loading {name!r}")
        extents = {member: _extent(archive, member, name) for member in archive.namelist()}
        if all(extent is None for extent in extents.values()):
            return Workbook(content, strays=[])

        copy = io.BytesIO()
        strays = []
        with zipfile.ZipFile(copy, "w") as mended:
            for member, extent in extents.items():
                xml = archive.read(member)
                if extent is not None:
                    xml, strays_in_sheet = _without_strays(xml, extent)
                    strays += strays_in_sheet
                mended.writestr(member, xml)
    return Workbook(copy.getvalue(), strays)
