"""A look inside an `.xlsx` before it is parsed. Its reader checks no checksum, and holds a sheet as a rectangle."""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pcakit._base import InputError, check_fits_in_memory, in_bytes, tuning

_CELL = re.compile(rb'<(?:\w+:)?c\s[^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')
_WHOLE_CELL = re.compile(_CELL.pattern + rb".*?</(?:\w+:)?c>", re.DOTALL)
#: A rectangle may have so many cells whatever it holds, and beyond that so many for each that is filled.
_FREE_CELLS, _CELLS_TO_A_FILLED = 2e6, 50
_STRAY_CELLS, CELL_BYTES = 100, 150


class Checked(NamedTuple):
    content: bytes
    strays: list[str]  # the cells that were taken out


def column_number(letters: str) -> int:
    return sum(26**place * (ord(letter) - ord("A") + 1) for place, letter in enumerate(reversed(letters.upper())))


def _pieces(archive: zipfile.ZipFile, member: str, name: str) -> Iterator[bytes]:
    """Each ends with a tag. Reading a member to its end checks it."""
    with archive.open(member) as stream:
        rest = b""
        while piece := stream.read(1 << 20):
            head, mark, rest = (rest + piece).rpartition(b">")
            if len(rest) > tuning.LINE_BYTES / 4 and member.endswith(".xml"):
                raise InputError(f"{name!r} has a cell of more than {in_bytes(tuning.LINE_BYTES / 4)}. Remove it.")
            yield head + mark


def _extent(archive: zipfile.ZipFile, member: str, name: str) -> tuple[int, int] | None:
    """The last row and column to keep, if a few cells lie far beyond the rest."""
    rows, columns, count = np.zeros(0, int), np.zeros(0, int), 0
    for piece in _pieces(archive, member, name):
        if "worksheets/" in member and (cells := _CELL.findall(piece)):
            letters, numbers = map(np.array, zip(*cells, strict=True))
            kinds, repeats = np.unique(letters, return_counts=True)
            own = np.repeat([column_number(kind.decode()) for kind in kinds], np.minimum(repeats, _STRAY_CELLS + 1))
            rows, columns = (
                np.sort(np.r_[old, new])[-_STRAY_CELLS - 1 :]
                for old, new in ((rows, numbers.astype(int)), (columns, own))
            )
            count += len(cells)
    allowed = max(_FREE_CELLS, _CELLS_TO_A_FILLED * count)
    for n_strays in range(min(len(rows), len(columns))):
        if (cells := rows[-1 - n_strays] * columns[-1 - n_strays]) <= allowed:
            check_fits_in_memory(CELL_BYTES * cells, f"Loading {name!r}")
            return (int(rows[-1 - n_strays]), int(columns[-1 - n_strays])) if n_strays else None
    if count:
        raise InputError(f"The cells of a sheet in {name!r} are scattered too far apart. Copy the table to a new file.")
    return None


def checked(path: Path, name: str) -> Checked:
    content, strays = path.read_bytes(), list[str]()
    if not content.startswith(b"PK"):
        return Checked(content, strays)
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_fits_in_memory(2 * sum(member.file_size for member in archive.infolist()), f"Loading {name!r}")
        extents = {member: _extent(archive, member, name) for member in archive.namelist()}
        if not any(extents.values()):
            return Checked(content, strays)

        def within(cell: re.Match[bytes], extent: tuple[int, int]) -> bytes:
            if int(cell[2]) <= extent[0] and column_number(cell[1].decode()) <= extent[1]:
                return cell[0]
            strays.append((cell[1] + cell[2]).decode())
            return b""

        with zipfile.ZipFile(copy := io.BytesIO(), "w") as mended:
            for member, extent in extents.items():
                text = archive.read(member)
                mended.writestr(member, _WHOLE_CELL.sub(partial(within, extent=extent), text) if extent else text)
    return Checked(copy.getvalue(), strays)
