"""VCF and BCF, plain or compressed, told apart by their content."""

import os

from pcakit._base.files import Stamp, damage
from pcakit._formats.genotypes.bcf import read_bcf
from pcakit._formats.genotypes.contents import Stored
from pcakit._formats.genotypes.sniff import unpacked
from pcakit._formats.genotypes.vcf_text import read_text

#: The empty block that ends a whole BGZF file. Without it, one that was cut between blocks would pass.
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def read_vcf(path: str) -> Stored:
    with Stamp(path, path).held(), damage(path, "VCF or BCF"):
        _check_end(path)
        with unpacked(path) as file:
            is_binary = file.read(3) == b"BCF"
        if is_binary:
            return read_bcf(path)
        with unpacked(path) as file:
            return read_text(file, path)


def _check_end(path: str) -> None:
    with open(path, "rb") as file:
        start = file.read(14)
        file.seek(max(0, os.path.getsize(path) - len(_BGZF_END)))
        if start[:4] + start[12:] == b"\x1f\x8b\x08\x04BC" and file.read() != _BGZF_END:
            raise ValueError("it lacks the mark that ends a bgzip file")
