"""VCF and BCF, plain or compressed, told apart by their content."""

import os

from pcakit._base.files import Stamp, reporting_damage
from pcakit._formats.genotypes.bcf import read_bcf
from pcakit._formats.genotypes.contents import Contents
from pcakit._formats.genotypes.sniff import open_unpacked
from pcakit._formats.genotypes.vcf_text import read_text

#: A BGZF file starts as a gzip file with an extra field, which has this name.
_GZIP_WITH_EXTRA_FIELD = b"\x1f\x8b\x08\x04"
_BGZF_FIELD = b"BC"
#: The empty block that ends a whole BGZF file. Without it, one that was cut between blocks would pass.
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def read_vcf(path: str) -> Contents:
    with Stamp(path, path).unchanged(), reporting_damage(path, "VCF or BCF"):
        _check_end(path)
        with open_unpacked(path) as file:
            is_binary = file.read(3) == b"BCF"
        if is_binary:
            return read_bcf(path)
        with open_unpacked(path) as file:
            return read_text(file, path)


def _check_end(path: str) -> None:
    """Refuses a BGZF file that lacks its last block."""
    with open(path, "rb") as file:
        header = file.read(14)
        is_bgzf = header[:4] == _GZIP_WITH_EXTRA_FIELD and header[12:] == _BGZF_FIELD
        file.seek(max(0, os.path.getsize(path) - len(_BGZF_END)))
        if is_bgzf and file.read() != _BGZF_END:
            raise ValueError("it lacks the mark that ends a bgzip file")
