"""Fields of a binary file. It is read and not mapped, since a map of a file that is then shortened ends the process."""

import os
import struct
from typing import BinaryIO


def size_of(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def bytes_at(file: BinaryIO, start: int, size: int) -> bytes:
    """Reads exactly `size` bytes from `start` on, or raises ValueError if the file does not hold them."""
    if start < 0 or size < 0 or start + size > size_of(file):
        raise ValueError("it ends too soon")
    file.seek(start)
    return file.read(size)


def fields_at(file: BinaryIO, start: int, layout: str) -> tuple[int, ...]:
    """Reads the whole numbers at `start`, whose `layout` is a format of `struct`."""
    return struct.unpack(layout, bytes_at(file, start, struct.calcsize(layout)))


def rounded_up(size: int, multiple: int) -> int:
    """The least multiple of `multiple` that is at least `size`."""
    return size + -size % multiple
