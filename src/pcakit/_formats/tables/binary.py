"""Fields of a binary file. It is read and not mapped, since a map of a file that is then shortened ends the process."""

import os
import struct
from typing import BinaryIO


def size_of(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def bytes_at(file: BinaryIO, start: int, size: int) -> bytes:
    """Exactly so many."""
    if not 0 <= start <= start + size <= size_of(file):
        raise ValueError("it ends too soon")
    file.seek(start)
    return file.read(size)


def fields_at(file: BinaryIO, start: int, layout: str) -> tuple[int, ...]:
    """Whole numbers, in a `layout` of `struct`."""
    return struct.unpack(layout, bytes_at(file, start, struct.calcsize(layout)))
