"""VCF and BCF, plain or compressed, told apart by their content."""

import os
from typing import IO

from pcakit._base.files import Stamp, damage
from pcakit._formats.genotypes.bcf import read_bcf
from pcakit._formats.genotypes.records import Stored
from pcakit._formats.genotypes.vcf_text import read_text

#: The empty block that ends a whole BGZF file. Without it, one that was cut between blocks would pass.
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def read_vcf(path: str, name: str | None = None) -> Stored:
    """`name` is what messages call the file."""
    name = name or path
    with Stamp(path, name).held(), damage(name, "VCF or BCF"):
        _check_end(path)
        with _unpacked(path) as file:
            is_binary = file.read(3) == b"BCF"
        if is_binary:
            return read_bcf(path, name)
        with _unpacked(path) as file:
            return read_text(file, name)


def _unpacked(path: str) -> IO[bytes]:
    from xopen import xopen

    with open(path, "rb") as file:
        is_gzip = file.read(2) == b"\x1f\x8b"
    return xopen(path, "rb", threads=0, format="gz") if is_gzip else open(path, "rb", 1 << 20)


def _check_end(path: str) -> None:
    with open(path, "rb") as file:
        start = file.read(14)
        file.seek(max(0, os.path.getsize(path) - len(_BGZF_END)))
        if start[:4] + start[12:] == b"\x1f\x8b\x08\x04BC" and file.read() != _BGZF_END:
            raise ValueError("it lacks the mark that ends a bgzip file")
