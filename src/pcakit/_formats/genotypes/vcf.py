"""VCF and BCF, plain or compressed, through htslib."""

import os
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

import numpy as np

from pcakit._base import Array, InputError, needs_extra
from pcakit._base.files import Stamp, damage
from pcakit._formats.genotypes.records import Bim, Fam, Packer, Stored, on_dosages

#: The empty block that ends a whole BGZF file. Without it, one that was cut between blocks would pass.
_BGZF_END = bytes.fromhex("1f8b08040000000000ff0600424302001b0003000000000000000000")


def read_vcf(path: str) -> Stored:
    try:
        import cyvcf2
    except ImportError:
        raise needs_extra(repr(path), "bio") from None
    cyvcf2.cyvcf2.set_htslib_log_level(1)  # errors, but no warnings on headers
    bim, n_multiallelic = Bim([], [], [], [], []), 0

    def copies(records: Any) -> Iterator[Array]:
        nonlocal n_multiallelic
        for record in (own for own in records if own.CHROM):  # htslib makes a record of a blank line
            if len(others := record.ALT) > 1:
                n_multiallelic += 1
                continue
            calls = _calls(record, path)
            fields = record.CHROM, record.ID or ".", record.POS, others[0] if others else ".", record.REF
            for column, field in zip(bim, fields, strict=True):
                column.append(field)  # type: ignore[attr-defined]
            yield calls

    with Stamp(path, path).held(), damage(path, "VCF or BCF"):
        _check_end(path)
        with closing(cyvcf2.VCF(os.path.abspath(path), gts012=True, strict_gt=True)) as file:
            if not (samples := list(file.samples)):
                raise InputError(f"{path!r} lists only sites, and no samples. Give the file with the genotypes.")
            packer, rows = Packer(len(samples)), copies(file)
            while run := list(islice(rows, packer.step)):
                packer.add(np.array(run))
            notes = [on_dosages("in GT ")] * ("##FORMAT=<ID=DS," in file.raw_header)
    return Stored("VCF", bim, Fam(samples), packer.calls(), notes=notes, n_multiallelic=n_multiallelic)


def _calls(record: Any, path: str) -> Array:
    """A haploid call counts as two copies, and half a call as none, as in PLINK."""
    if "GT" not in record.FORMAT:
        raise InputError(
            f"{path!r} has no GT field at {record.CHROM}:{record.POS}. Make hard calls of dosages first, as with "
            "plink2 --vcf FILE dosage=DS --make-pgen."
        )
    if record.ploidy > 2:
        raise InputError(
            f"{path!r} has calls of more than two alleles at {record.CHROM}:{record.POS}. For polyploids, pass a table "
            "of dosages."
        )
    return np.array(record.gt_types, np.uint8)


def _check_end(path: str) -> None:
    with open(path, "rb") as file:
        start = file.read(14)
        file.seek(max(0, os.path.getsize(path) - len(_BGZF_END)))
        if start[:4] + start[12:] == b"\x1f\x8b\x08\x04BC" and file.read() != _BGZF_END:
            raise ValueError("it lacks the mark that ends a bgzip file")
