"""Knowing a VCF or a BCF by its content. As text, it would pass for a table of positions and qualities."""

import os
import re
from typing import IO, Any

#: How a VCF starts, with or without its first line, and how a BCF does.
_START = re.compile(rb"(\xef\xbb\xbf)?\s*##fileformat=VCF|BCF\x02|(#.*\n)*#CHROM\tPOS\tID\tREF\tALT\t")
_COMPRESSIONS: dict[bytes, Any] = {b"\x1f\x8b": "gz", b"BZh": "bz2", b"\xfd7zXZ": "xz", b"\x28\xb5\x2f\xfd": "zst"}
_HEAD_BYTES = 1 << 14


def open_unpacked(path: str) -> IO[bytes]:
    """Opens a file through the compression that its first bytes show, whatever its ending says."""
    with open(path, "rb") as file:
        start = file.read(5)
    for signature, compression in _COMPRESSIONS.items():
        if start.startswith(signature):
            from xopen import xopen

            return xopen(path, "rb", threads=0, format=compression)
    return open(path, "rb", buffering=1 << 16)


def holds_vcf(path: str) -> bool:
    """Whether a file starts as a VCF or a BCF does, once it is unpacked."""
    if not os.path.isfile(path):
        return False
    try:
        with open_unpacked(path) as file:
            return bool(_START.match(file.read(_HEAD_BYTES)))
    except Exception:  # damage, which the reader of its ending will name
        return False
