"""A look at the pages of a `.sas7bdat`, for what pyreadstat would get wrong.

In a 32-bit file, the rows that share a page with the description of the columns may start after four bytes of padding.
SAS always pads, and Stat/Transfer does not always. Both write the release 9.0000M0, for which the library takes the
four bytes for padding only if they are blank. But SAS leaves anything in them, and a row may well start with zeros.
"""

import re
import shutil
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from pcakit._base import InputError
from pcakit._formats.remote import Copies
from pcakit._formats.tables.binary import bytes_at, fields_at, size_of
from pcakit._sources.disk import writing_temporary

_MAGIC = bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011")
_AMBIGUOUS_RELEASE = re.compile(rb"[89]\.0000[MJ]0")
_BLANKS = bytes(4), b"    "
#: The bits that give a page's kind; the kind with subheaders and rows; and the signature of a list of columns.
_KIND_MASK, _MIXED, _COLUMNS = 0x9F00, 0x0200, 0xFFFFFFFC
#: In a 32-bit file: where a page's counts and its pointers to subheaders start, and the size of a pointer.
_COUNTS, _POINTERS, _POINTER_BYTES = 16, 24, 12
#: No measurement is beyond 2^±200. Four fifths of the numbers that are read out of step are.
_WILD_EXPONENT = 200


class _Header(NamedTuple):
    order: str  # of the bytes, as `struct` spells it
    pages: range  # where each starts
    release: bytes
    is_64_bit: bool
    row_bytes: int
    n_rows: int
    n_mixed_rows: int  # on a page that also has subheaders


def _header(file: BinaryIO) -> _Header:
    head = bytes_at(file, 0, 256)
    if not head.startswith(_MAGIC):
        raise ValueError("it does not start as a .sas7bdat does")
    order = "<" if head[37] else ">"
    is_64_bit = head[32] == 0x33
    shift = 4 if head[35] == 0x33 else 0
    start, page_bytes = struct.unpack_from(order + "II", head, 196 + shift)
    release = head[216 + shift : 224 + shift]
    # The first subheader has the sizes of the rows.
    word, first_pointer = ("Q", 40) if is_64_bit else ("I", _POINTERS)
    (offset,) = fields_at(file, start + first_pointer, order + word)
    sizes = fields_at(file, start + offset, f"{order}16{word}")
    pages = range(start, size_of(file) - page_bytes + 1, page_bytes)
    return _Header(order, pages, release, is_64_bit, row_bytes=sizes[5], n_rows=sizes[6], n_mixed_rows=sizes[15])


def most_cells(file: BinaryIO) -> int:
    """A number takes at least three bytes of a row. Two bytes of a compressed row stand for 4,114 at most."""
    header = _header(file)
    return min(header.row_bytes * header.n_rows, 2057 * size_of(file)) // 3


def _numeric_columns(page: bytes, order: str, n_pointers: int) -> Iterator[slice]:
    """The bytes of a row that hold each numeric column which this page describes."""
    for at in range(n_pointers):
        start, length = struct.unpack_from(order + "II", page, _POINTERS + at * _POINTER_BYTES)
        if length >= 20 and struct.unpack_from(order + "I", page, start) == (_COLUMNS,):
            for entry in range(start + 12, start + length - 19, 12):
                offset, width, kind = struct.unpack_from(order + "II2xB", page, entry)
                if kind == 1:
                    yield slice(offset, offset + width)


def _count_wild(rows: bytes, header: _Header, columns: list[slice]) -> int:
    """The numbers of an absurd size. Read out of step, a number gets another's last digits for its exponent."""
    table = np.frombuffer(rows, np.uint8).reshape(-1, header.row_bytes)
    count = 0
    for column in columns:
        cells = table[:, column] if header.order == ">" else table[:, column][:, ::-1]
        doubles = np.zeros((len(table), 8), np.uint8)  # a short number lacks its last digits
        doubles[:, : cells.shape[1]] = cells
        bits = doubles.view(">u8")[:, 0]
        exponents = (bits >> 52 & 0x7FF).astype(int)
        is_number = (bits << 1 != 0) & (exponents != 0x7FF)  # neither zero nor missing
        count += int(np.count_nonzero(is_number & (np.abs(exponents - 1023) > _WILD_EXPONENT)))
    return count


def _is_padded(body: bytes, header: _Header, columns: list[slice]) -> bool:
    """`body` is a mixed page from the end of its pointers on."""
    size = min(header.n_rows, header.n_mixed_rows) * header.row_bytes
    if len(body) < size + 4:
        return False
    wild_if_padded = _count_wild(body[4 : size + 4], header, columns)
    wild_if_not = _count_wild(body[:size], header, columns)
    if wild_if_padded != wild_if_not:
        return wild_if_padded < wild_if_not
    # Stat/Transfer leaves zeros after the last row.
    return any(body[size : size + 4]) or body[:4] in _BLANKS


def _mended_page(file: BinaryIO, name: str) -> tuple[int, bytes] | None:
    """Where a page starts that the library would read out of step, and that page in a form that it reads rightly."""
    header = _header(file)
    if header.is_64_bit or not _AMBIGUOUS_RELEASE.fullmatch(header.release):
        return None
    columns: list[slice] = []
    for start in header.pages:
        page = bytearray(bytes_at(file, start, header.pages.step))
        kind, n_blocks, n_pointers = struct.unpack_from(header.order + "HHH", page, _COUNTS)
        if kind & _KIND_MASK not in (0, _MIXED):  # past the description of the columns
            return None
        columns += _numeric_columns(bytes(page), header.order, n_pointers)
        if kind & _KIND_MASK == _MIXED:
            break
    else:
        return None
    end = _POINTERS + n_pointers * _POINTER_BYTES
    if end % 8 == 0:
        return None
    is_padded = _is_padded(bytes(page[end:]), header, columns)
    if is_padded == (page[end : end + 4] in _BLANKS):
        return None
    if is_padded:
        page[end : end + 4] = bytes(4)
        return start, bytes(page)
    # The last pointer is empty. If the rows move up over it, they start where no padding is expected.
    last = end - _POINTER_BYTES
    if any(page[last + 4 : last + 8]):
        raise InputError(f"The rows of {name!r} lie where its reader does not find them. Export it as CSV or as .xpt.")
    rows = page[end:][: min(header.n_rows, header.n_mixed_rows) * header.row_bytes]
    page[last : last + len(rows)] = rows
    struct.pack_into(header.order + "HH", page, _COUNTS + 2, n_blocks - 1, n_pointers - 1)
    return start, bytes(page)


def in_step(path: Path, file: BinaryIO, name: str, copies: Copies) -> Path:
    """The file, or a copy of it whose rows the library finds."""
    mended = _mended_page(file, name)
    if mended is None:
        return path
    start, page = mended
    with writing_temporary():
        copy = shutil.copyfile(path, copies.place(path.name))
        with copy.open("r+b") as target:
            target.seek(start)
            target.write(page)
    return copy
