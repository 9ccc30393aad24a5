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
_PADDING_BYTES = 4
_BLANK_PADDINGS = (bytes(4), b"    ")
#: The bits that give a page's type; the type with only subheaders; and the mixed type, which has rows too.
_PAGE_TYPE_MASK = 0x9F00
_SUBHEADER_PAGE = 0
_MIXED_PAGE = 0x0200
#: The signature of a subheader that lists columns, and the type of a numeric column in it.
_COLUMN_LIST = 0xFFFFFFFC
_NUMERIC = 1
#: In a 32-bit file: where a page's type and counts start, where its pointers to subheaders start, and their size.
_COUNTS_START = 16
_POINTERS_START = 24
_POINTER_BYTES = 12
#: No measurement is beyond 2^±200. Four fifths of the numbers that are read out of step are.
_WILD_EXPONENT = 200
#: Two bytes of a compressed row stand for 4,114 at most, and a number takes at least three bytes of a row.
_MAX_COMPRESSION = 2057
_MIN_NUMBER_BYTES = 3


class _Header(NamedTuple):
    order: str  # of the bytes, as `struct` spells it
    pages: range  # where each starts
    release: bytes
    is_64_bit: bool
    row_bytes: int
    n_rows: int
    n_mixed_rows: int  # that fit on a page that also has subheaders

    @property
    def mixed_rows_bytes(self) -> int:
        """The size of all the rows on the first mixed page."""
        return min(self.n_rows, self.n_mixed_rows) * self.row_bytes


class _MixedPage(NamedTuple):
    """The page on which the description of the columns ends and the rows begin."""

    start: int
    content: bytes
    n_blocks: int
    n_pointers: int
    numeric_columns: list[slice]  # the bytes of a row that hold each


def _header(file: BinaryIO) -> _Header:
    head = bytes_at(file, 0, 256)
    if not head.startswith(_MAGIC):
        raise ValueError("it does not start as a .sas7bdat does")
    order = "<" if head[37] else ">"
    is_64_bit = head[32] == 0x33
    shift = 4 if head[35] == 0x33 else 0
    first_page, page_bytes = struct.unpack_from(order + "II", head, 196 + shift)

    # The first subheader has the sizes of the rows.
    word = "Q" if is_64_bit else "I"
    first_pointer = 40 if is_64_bit else _POINTERS_START
    (subheader,) = fields_at(file, first_page + first_pointer, order + word)
    sizes = fields_at(file, first_page + subheader, f"{order}16{word}")
    return _Header(
        order=order,
        pages=range(first_page, size_of(file) - page_bytes + 1, page_bytes),
        release=head[216 + shift : 224 + shift],
        is_64_bit=is_64_bit,
        row_bytes=sizes[5],
        n_rows=sizes[6],
        n_mixed_rows=sizes[15],
    )


def max_cells(file: BinaryIO) -> int:
    """The most numbers that the file can hold, by the sizes that it states and by its length."""
    header = _header(file)
    unpacked_bytes = min(header.row_bytes * header.n_rows, _MAX_COMPRESSION * size_of(file))
    return unpacked_bytes // _MIN_NUMBER_BYTES


def _numeric_columns(page: bytes, order: str, n_pointers: int) -> Iterator[slice]:
    """Yields the bytes of a row that hold each numeric column which this page describes."""
    for pointer in range(n_pointers):
        start, length = struct.unpack_from(order + "II", page, _POINTERS_START + pointer * _POINTER_BYTES)
        if length >= 20 and struct.unpack_from(order + "I", page, start) == (_COLUMN_LIST,):
            for entry in range(start + 12, start + length - 19, 12):
                offset, width, column_type = struct.unpack_from(order + "II2xB", page, entry)
                if column_type == _NUMERIC:
                    yield slice(offset, offset + width)


def _first_mixed_page(file: BinaryIO, header: _Header) -> _MixedPage | None:
    """Finds the page of a 32-bit file on which rows follow the description of the columns, if there is one."""
    columns: list[slice] = []
    for start in header.pages:
        page = bytes_at(file, start, header.pages.step)
        type_bits, n_blocks, n_pointers = struct.unpack_from(header.order + "HHH", page, _COUNTS_START)
        page_type = type_bits & _PAGE_TYPE_MASK
        if page_type not in (_SUBHEADER_PAGE, _MIXED_PAGE):  # past the description of the columns
            return None
        columns += _numeric_columns(page, header.order, n_pointers)
        if page_type == _MIXED_PAGE:
            return _MixedPage(
                start=start, content=page, n_blocks=n_blocks, n_pointers=n_pointers, numeric_columns=columns
            )
    return None


def _count_wild(rows: bytes, header: _Header, columns: list[slice]) -> int:
    """Counts the numbers of an absurd size. Read out of step, a number gets another's last digits for its exponent."""
    table = np.frombuffer(rows, np.uint8).reshape(-1, header.row_bytes)
    n_wild = 0
    for column in columns:
        cells = table[:, column]
        if header.order == "<":
            cells = cells[:, ::-1]
        doubles = np.zeros((len(table), 8), np.uint8)  # a short number lacks its last digits
        doubles[:, : cells.shape[1]] = cells
        bits = doubles.view(">u8")[:, 0]
        biased_exponents = ((bits >> 52) & 0x7FF).astype(int)
        is_zero = (bits << 1) == 0
        is_missing = biased_exponents == 0x7FF
        is_wild = np.abs(biased_exponents - 1023) > _WILD_EXPONENT
        n_wild += int(np.count_nonzero(is_wild & ~is_zero & ~is_missing))
    return n_wild


def _is_padded(body: bytes, header: _Header, columns: list[slice]) -> bool:
    """Whether padding comes before the rows in `body`, which is a mixed page from the end of its pointers on."""
    size = header.mixed_rows_bytes
    padded_end = size + _PADDING_BYTES
    if len(body) < padded_end:
        return False
    wild_if_padded = _count_wild(body[_PADDING_BYTES:padded_end], header, columns)
    wild_if_not = _count_wild(body[:size], header, columns)
    if wild_if_padded != wild_if_not:
        return wild_if_padded < wild_if_not
    # Stat/Transfer leaves zeros after the last row.
    return any(body[size:padded_end]) or body[:_PADDING_BYTES] in _BLANK_PADDINGS


def _mended(page: _MixedPage, header: _Header, name: str) -> bytes | None:
    """The page in a form that the library reads rightly, or None if it does not read this one out of step."""
    pointers_end = _POINTERS_START + page.n_pointers * _POINTER_BYTES
    if pointers_end % 8 == 0:
        return None
    body = page.content[pointers_end:]
    is_padded = _is_padded(body, header, page.numeric_columns)
    looks_padded = body[:_PADDING_BYTES] in _BLANK_PADDINGS
    if is_padded == looks_padded:
        return None

    content = bytearray(page.content)
    if is_padded:
        content[pointers_end : pointers_end + _PADDING_BYTES] = bytes(_PADDING_BYTES)
        return bytes(content)
    # The last pointer is empty. If the rows move up over it, they start where no padding is expected.
    last_pointer = pointers_end - _POINTER_BYTES
    if any(content[last_pointer + 4 : last_pointer + 8]):
        raise InputError(f"The rows of {name!r} lie where its reader does not find them. Export it as CSV or as .xpt.")
    rows = body[: header.mixed_rows_bytes]
    content[last_pointer : last_pointer + len(rows)] = rows
    struct.pack_into(header.order + "HH", content, _COUNTS_START + 2, page.n_blocks - 1, page.n_pointers - 1)
    return bytes(content)


def readable_path(path: Path, file: BinaryIO, name: str, copies: Copies) -> Path:
    """The path of the file if the library finds its rows, and otherwise that of a mended copy among `copies`."""
    header = _header(file)
    if header.is_64_bit or not _AMBIGUOUS_RELEASE.fullmatch(header.release):
        return path
    page = _first_mixed_page(file, header)
    if page is None:
        return path
    mended = _mended(page, header, name)
    if mended is None:
        return path
    with writing_temporary():
        copy = shutil.copyfile(path, copies.place(path.name))
        with copy.open("r+b") as target:
            target.seek(page.start)
            target.write(mended)
    return copy
