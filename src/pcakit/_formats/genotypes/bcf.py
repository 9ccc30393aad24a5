"""BCF, through htslib."""

import os
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from pcakit._base import Array, needs_extra
from pcakit._base.trial import try_apart
from pcakit._formats.genotypes.records import Stored
from pcakit._formats.genotypes.vcf_sites import Sites, no_hard_calls, polyploid

#: htslib ends the whole process on some bad records, such as one whose GT is not stored as whole numbers.
_TRIAL = """
import cyvcf2
for record in cyvcf2.VCF(path, gts012=True, strict_gt=True):
    record.CHROM, record.ID, record.REF
    if len(record.ALT) < 2 and "GT" in record.FORMAT and record.ploidy <= 2:
        record.gt_types
"""


def read_bcf(path: str) -> Stored:
    try:
        import cyvcf2
    except ImportError:
        raise needs_extra(repr(path), "bio") from None
    try_apart(_TRIAL, Path(path), path, "BCF")
    cyvcf2.cyvcf2.set_htslib_log_level(1)  # errors, but no warnings on headers
    with closing(cyvcf2.VCF(os.path.abspath(path), gts012=True, strict_gt=True)) as file:
        sites = Sites(path, list(file.samples), has_dosages="##FORMAT=<ID=DS," in file.raw_header)
        rows = _copies(file, sites, path)
        while run := list(islice(rows, sites.packer.step)):
            sites.packer.add(np.array(run))
    return sites.stored()


def _copies(records: Any, sites: Sites, name: str) -> Iterator[Array]:
    """A haploid call counts as two copies, and half a call as none, as in PLINK."""
    for record in records:
        if not sites.add(record.CHROM, record.POS, record.ID or ".", record.REF, record.ALT):
            continue
        if "GT" not in record.FORMAT:
            raise no_hard_calls(name, f"{record.CHROM}:{record.POS}")
        if record.ploidy > 2:
            raise polyploid(name, f"{record.CHROM}:{record.POS}")
        yield np.array(record.gt_types, np.uint8)
