"""PLINK 2 files, through pgenlib: a `.pgen` of calls with its `.pvar` of variants and `.psam` of samples."""

import os
import shutil
from contextlib import closing
from typing import Any

import numpy as np

from pcakit._base import InputError, counted, needs_extra
from pcakit._base.files import Stamp, reporting_damage
from pcakit._formats.genotypes.contents import MISSING, Bim, Contents, Packer, note_on_dosages
from pcakit._formats.genotypes.plink import MAGIC, present_companions, read_fam
from pcakit._formats.genotypes.plink_text import MISMATCH
from pcakit._formats.remote import Copies

#: In how many variants dosages are looked for.
_SAMPLED_VARIANTS = 50
#: How much of the end of a .pvar is searched for blank lines.
_TAIL_BYTES = 1000
#: pgenlib's numbers for a variant's alleles.
_REF = 0
_ALT = 1


def read_pgen(path: str) -> Contents:
    try:
        import pgenlib
    except ImportError:
        raise needs_extra(repr(path), "bio") from None
    pvar_file, psam_file = present_companions(path)
    fam = read_fam(psam_file)
    n_samples = len(fam.ids)
    copies = Copies()  # a trimmed .pvar lasts as long as this does
    with reporting_damage(pvar_file, "PLINK 2"):
        pvar = pgenlib.PvarReader(os.fsencode(_without_blank_end(pvar_file, copies)))

    with closing(pvar), Stamp(path, path).unchanged(), reporting_damage(path, "PLINK 2"):
        n_variants = pvar.get_variant_ct()
        _check_header(path, n_samples, n_variants)
        biallelic = [variant for variant in range(n_variants) if pvar.get_allele_ct(variant) <= 2]
        bim = _read_variants(pvar, biallelic)
        with closing(pgenlib.PgenReader(os.fsencode(path), raw_sample_ct=n_samples, pvar=pvar)) as reader:
            packer = _read_calls(reader, biallelic, n_samples)
            has_dosages = _has_dosages(reader, biallelic, n_samples)
    return Contents(
        format_name="PLINK 2",
        bim=bim,
        fam=fam,
        calls=packer.calls(),
        notes=[note_on_dosages("the hard calls")] if has_dosages else [],
        n_multiallelic=n_variants - len(biallelic),
    )


def _read_variants(pvar: Any, variants: list[int]) -> Bim:
    return Bim(
        chromosomes=[pvar.get_variant_chrom(variant).decode(errors="replace") for variant in variants],
        ids=[pvar.get_variant_id(variant).decode(errors="replace") for variant in variants],
        positions=list(map(pvar.get_variant_pos, variants)),
        counted_alleles=[pvar.get_allele_code(variant, _ALT).decode(errors="replace") for variant in variants],
        other_alleles=[pvar.get_allele_code(variant, _REF).decode(errors="replace") for variant in variants],
    )


def _read_calls(reader: Any, variants: list[int], n_samples: int) -> Packer:
    packer = Packer(n_samples)
    for first in range(0, len(variants), packer.run_length):
        run = np.array(variants[first : first + packer.run_length], np.uint32)
        copies = np.empty((len(run), n_samples), np.int8)
        reader.read_list(run, copies)
        packer.add(copies.view(np.uint8) & MISSING)  # the two low bits of pgenlib's −9 are 3
    return packer


def _has_dosages(reader: Any, variants: list[int], n_samples: int) -> bool:
    """Whether any of a sample of the variants has a dosage that is not a whole number."""
    dosages = np.empty(n_samples)
    has_dosages = False
    for variant in variants[:: 1 + len(variants) // _SAMPLED_VARIANTS]:
        reader.read_dosages(variant, dosages)
        has_dosages |= bool((dosages % 1).any())
    return has_dosages


def _without_blank_end(path: str, copies: Copies) -> str:
    """The path of a .pvar, or of a copy without the blank lines that an editor left at its end and pgenlib refuses."""
    with open(path, "rb") as file:
        tail_start = file.seek(max(0, os.path.getsize(path) - _TAIL_BYTES))
        tail = file.read()
    text_length = len(tail.rstrip())
    if path.endswith(".zst") or tail.count(b"\n", text_length) < 2:
        return path
    copy = shutil.copyfile(path, copies.place(os.path.basename(path)))
    os.truncate(copy, tail_start + text_length)
    return str(copy)


def _check_header(path: str, n_samples: int, n_variants: int) -> None:
    """Refuses a file that is no .pgen, or whose sizes differ from those of its other files."""
    with open(path, "rb") as file:
        header = file.read(11)  # two magic bytes, the mode, and the counts of variants and of samples
    if header[:2] != MAGIC:
        raise InputError(f"{path!r} is not a PLINK .pgen file. Write it anew with plink2 --make-pgen.")
    if header[2] <= 1:  # the modes of a .bed, which holds no counts
        return
    stored_variants, stored_samples = np.frombuffer(header, "<u4", count=2, offset=3).tolist()
    if stored_variants != n_variants or stored_samples != n_samples:
        raise InputError(
            f"{path!r} holds {counted(stored_variants, 'variant')} and {counted(stored_samples, 'sample')}, but its "
            f"other files list {n_variants:,} and {n_samples:,}. {MISMATCH}"
        )
