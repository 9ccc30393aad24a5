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
from pcakit._formats.genotypes.contents import MISSING, Contents
from pcakit._formats.genotypes.depth import depth_keys
from pcakit._formats.genotypes.vcf_sites import Sites, named_alleles, no_hard_calls_error, polyploid_error

#: A first reading in another process, since htslib ends the whole process on some bad records, such as one whose GT is
#: not stored as whole numbers.
_TRIAL = """
import cyvcf2
for record in cyvcf2.VCF(path, gts012=True, strict_gt=True):
    record.CHROM, record.ID, record.REF, record.INFO.get("END")
    if len(record.ALT) <= 2 and "GT" in record.FORMAT and record.ploidy <= 2:
        record.gt_types, record.genotype.array()
        [record.format(key) for key in ("DP", "AD") if key in record.FORMAT]
"""


def read_bcf(path: str) -> Contents:
    try:
        import cyvcf2
    except ImportError:
        raise needs_extra(repr(path), "bio") from None
    try_apart(_TRIAL, Path(path), path, "BCF")
    cyvcf2.cyvcf2.set_htslib_log_level(1)  # errors, but no warnings on headers
    with closing(cyvcf2.VCF(os.path.abspath(path), gts012=True, strict_gt=True)) as file:
        sites = Sites(path, list(file.samples), has_dosages="##FORMAT=<ID=DS," in file.raw_header)
        rows = _copies_by_record(file, sites, path)
        while run := list(islice(rows, sites.packer.run_length)):
            sites.packer.add(np.array(run))
    return sites.contents()


def _copies_by_record(records: Any, sites: Sites, name: str) -> Iterator[Array]:
    """Adds the records to `sites`, and yields the samples' copies of ALT for each one that is kept.

    A haploid call counts as two copies, and half a call as none, as in PLINK.
    """
    for record in records:
        n_named = 1 + len(named_alleles(record.ALT))
        end = None
        if n_named == 1:
            end_text = str(record.INFO.get("END"))
            if end_text.isdecimal():
                end = int(end_text)
        is_kept = sites.add(record.CHROM, record.POS, record.ID or ".", record.REF, record.ALT, end)
        if not is_kept:
            continue
        if "GT" not in record.FORMAT:
            raise no_hard_calls_error(name, f"{record.CHROM}:{record.POS}")
        if record.ploidy > 2:
            raise polyploid_error(name, f"{record.CHROM}:{record.POS}")

        copies = np.array(record.gt_types, np.uint8)
        if n_named <= len(record.ALT):
            alleles = record.genotype.array()[:, :-1]  # the last column is the phase
            copies[(alleles >= n_named).any(axis=1)] = MISSING
        is_unread = (copies == 0) & _has_no_reads(record, len(copies))
        copies[is_unread] = MISSING
        sites.n_without_reads += int(is_unread.sum())
        yield copies


def _has_no_reads(record: Any, n_samples: int) -> Array:
    """For each sample, whether its first field of depths that is not blank holds only zeros."""
    is_zero = np.zeros(n_samples, bool)
    is_blank = np.ones(n_samples, bool)
    for key in depth_keys(record.FORMAT):
        depths = record.format(key)
        if depths is None or depths.dtype.kind not in "if":  # a field that the header declares as text
            continue
        is_zero |= is_blank & (depths[:, 0] == 0) & ~(depths > 0).any(axis=1)
        is_blank &= ~(depths[:, 0] >= 0)  # htslib gives a blank as a negative number, or as NaN
        if not is_blank.any():
            break
    return is_zero
