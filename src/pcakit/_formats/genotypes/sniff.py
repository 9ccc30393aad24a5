"""Knowing a VCF or a BCF by its content. As text, it would pass for a table of positions and qualities."""

import os
import re

_START = re.compile(rb"(\xef\xbb\xbf)?\s*##fileformat=VCF|BCF\x02|(#.*\n)*#CHROM\tPOS\tID\tREF\tALT\t")
_COMPRESSED = b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"
_HEAD_BYTES = 1 << 14


def holds_vcf(path: str | os.PathLike[str]) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(_COMPRESSED):
        from xopen import xopen

        try:
            with xopen(path, "rb", threads=0) as unpacked:
                head = unpacked.read(_HEAD_BYTES)
        except Exception:  # damage, which the reader of its ending will name
            return False
    return bool(_START.match(head))
