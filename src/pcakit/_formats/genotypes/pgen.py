"""PLINK 2 files, through pgenlib: a `.pgen` of calls with its `.pvar` of variants and `.psam` of samples."""

import os
import shutil
from contextlib import closing

import numpy as np

from pcakit._base import InputError, counted, needs_extra
from pcakit._base.files import Stamp, damage
from pcakit._formats.genotypes.contents import Bim, Packer, Stored, on_dosages
from pcakit._formats.genotypes.plink import MISMATCH, present_companions, read_fam
from pcakit._formats.remote import Copies

#: The variants in which dosages are looked for.
_SAMPLED = 50


def read_pgen(path: str) -> Stored:
    try:
        import pgenlib
    except ImportError:
        raise needs_extra(repr(path), "bio") from None
    pvar_file, psam_file = present_companions(path)
    fam = read_fam(psam_file)
    with damage(pvar_file, "PLINK 2"):
        pvar = pgenlib.PvarReader(os.fsencode(_without_blank_end(pvar_file, _kept := Copies())))
    with closing(pvar), Stamp(path, path).held(), damage(path, "PLINK 2"):
        n, d = len(fam.ids), pvar.get_variant_ct()
        _check_sizes(path, n, d)
        plain = [at for at in range(d) if pvar.get_allele_ct(at) <= 2]
        bim = Bim(
            [pvar.get_variant_chrom(at).decode(errors="replace") for at in plain],
            [pvar.get_variant_id(at).decode(errors="replace") for at in plain],
            list(map(pvar.get_variant_pos, plain)),
            *([pvar.get_allele_code(at, allele).decode(errors="replace") for at in plain] for allele in (1, 0)),
        )
        with closing(pgenlib.PgenReader(os.fsencode(path), raw_sample_ct=n, pvar=pvar)) as reader:
            packer, dosages, has_dosages = Packer(n), np.empty(n), False
            for first in range(0, len(plain), packer.step):
                variants = np.array(plain[first : first + packer.step], np.uint32)
                reader.read_list(variants, copies := np.empty((len(variants), n), np.int8))
                packer.add(copies.view(np.uint8) & 3)  # which turns −9 into 3
            for at in plain[:: 1 + len(plain) // _SAMPLED]:
                reader.read_dosages(at, dosages)
                has_dosages |= bool((dosages % 1).any())
    notes = [on_dosages("")] * has_dosages
    return Stored("PLINK 2", bim, fam, packer.calls(), notes=notes, n_multiallelic=d - len(plain))


def _without_blank_end(path: str, copies: Copies) -> str:
    """pgenlib refuses the blank lines that an editor may leave there."""
    with open(path, "rb") as file:
        start = file.seek(max(0, os.path.getsize(path) - 1000))
        tail = file.read()
    if path.endswith(".zst") or tail.count(b"\n", end := len(tail.rstrip())) < 2:
        return path
    os.truncate(copy := shutil.copyfile(path, copies.place(os.path.basename(path))), start + end)
    return str(copy)


def _check_sizes(path: str, n: int, d: int) -> None:
    """After two magic bytes and the mode, the header holds the counts of variants and of samples."""
    with open(path, "rb") as file:
        header = file.read(11)
    if header[:2] != b"\x6c\x1b":
        raise InputError(f"{path!r} is not a PLINK .pgen file. Write it anew with plink2 --make-pgen.")
    if header[2] > 1 and (own := np.frombuffer(header, "<u4", 2, 3).tolist()) != [d, n]:
        raise InputError(
            f"{path!r} holds {counted(own[0], 'variant')} and {counted(own[1], 'sample')}, but its other files list "
            f"{d:,} and {n:,}. {MISMATCH}"
        )
