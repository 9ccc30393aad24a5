"""The bytes of a file that may be compressed."""

from pathlib import Path

from xopen import xopen

from pcakit._base import check_fits_in_memory

_PIECE_BYTES = 1 << 24


def unpacked_start(path: Path, size: int) -> bytes:
    with xopen(path, "rb", threads=0) as file:
        return file.read(size)


def unpacked_whole(path: Path, name: str, growth: float) -> bytes:
    """All of a file's bytes, of which each takes `growth` bytes of memory once it is parsed.

    The file is refused as soon as the bytes so far would not fit.
    """
    check_fits_in_memory(growth * path.stat().st_size, f"Loading {name!r}")
    pieces: list[bytes] = []
    with xopen(path, "rb", threads=0) as file:
        while piece := file.read(_PIECE_BYTES):
            check_fits_in_memory(growth * _PIECE_BYTES * len(pieces), f"Loading the start of {name!r}")
            pieces.append(piece)
    return b"".join(pieces)
