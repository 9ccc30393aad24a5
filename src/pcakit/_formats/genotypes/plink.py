"""PLINK 1 files: a `.bed` of calls with its `.bim` of variants and `.fam` of samples."""

import os

import numpy as np

from pcakit._base import Array, InputError, counted, tuning
from pcakit._formats.genotypes.contents import Bim, Contents, Fam, as_positions, bytes_per_variant
from pcakit._formats.genotypes.plink_text import MISMATCH, find_header, named_columns, unnamed_columns
from pcakit._formats.registry import COMPANIONS
from pcakit._sources.disk import OpenFile
from pcakit._sources.packed import Calls

#: The first two bytes of a .bed and of a .pgen. The third is the mode.
MAGIC = b"\x6c\x1b"
_VARIANT_MAJOR_HEADER = MAGIC + b"\x01"
_SAMPLE_MAJOR_HEADER = MAGIC + b"\x00"
_HEADER_BYTES = len(_VARIANT_MAJOR_HEADER)

#: The columns of a .bim that are read, by their names in a header and by their order without one. The centimorgans
#: after the id are optional.
_BIM_NAMES = "CHROM", "ID", "POS", "ALT", "REF"
_BIM_FIELDS = 0, 1, -3, -2, -1
_FAM_NAMES = "FID", "IID", "PAT", "MAT", "SEX", "PHENO1"
_LABEL_NAMES = {"SEX": "sex", "PHENO1": "phenotype"}
#: A last sample with two copies throughout is padding, if at this many variants under half of the samples have two.
_TELLING_VARIANTS = 100


def companions(path: str) -> list[str]:
    """The files of variants and of samples that go with a .bed or a .pgen. Any other file has none."""
    stem, ending = os.path.splitext(path)
    files = []
    for alternatives in COMPANIONS.get(ending.lower(), ()):
        candidates = [stem + (other.upper() if ending.isupper() else other) for other in alternatives]
        files.append(next(filter(os.path.isfile, candidates), candidates[0]))
    return files


def present_companions(path: str) -> list[str]:
    """The files of variants and of samples that go with a .bed or a .pgen, which must both exist."""
    files = companions(path)
    absent = [file for file in files if not os.path.isfile(file)]
    if absent:
        endings = " and ".join(os.path.splitext(file)[1] for file in files)
        raise InputError(f"There is no {absent[0]!r}. {path!r} needs its {endings} beside it.")
    return files


def _read_bim(path: str) -> Bim:
    """Reads a .bim, which may have the header of a .pvar, as PLINK 2 allows."""
    header = find_header(path, ["CHROM"])
    if header:
        by_name = named_columns(path, header)
        absent = [name for name in _BIM_NAMES if name not in by_name]
        if absent:
            raise InputError(f"The header of {path!r} has no {absent[0]} column. Add it, or remove the header.")
        columns = [by_name[name] for name in _BIM_NAMES]
    else:
        columns = unnamed_columns(path, _BIM_FIELDS, min_fields=len(_BIM_FIELDS))
    chromosomes, ids, positions, counted_alleles, other_alleles = columns
    return Bim(
        chromosomes=chromosomes,
        ids=ids,
        positions=as_positions(positions),
        counted_alleles=counted_alleles,
        other_alleles=other_alleles,
    )


def read_fam(path: str) -> Fam:
    """Reads a .fam, or a .psam, whose header names its columns."""
    header = find_header(path, ["FID", "IID"])
    if header:
        columns = named_columns(path, header)
    else:
        in_order = unnamed_columns(path, range(len(_FAM_NAMES)), min_fields=len(_FAM_NAMES))
        columns = dict(zip(_FAM_NAMES, in_order, strict=True))
    if not columns.get("IID"):
        raise InputError(f"{path!r} names no sample under IID. {MISMATCH}")

    ids = columns.pop("IID")
    families = columns.pop("FID", None)
    unknown = ["0"] * len(ids)
    fathers = columns.pop("PAT", unknown)
    mothers = columns.pop("MAT", unknown)
    return Fam(
        ids=ids,
        families=families,
        are_founders=[parents == ("0", "0") for parents in zip(fathers, mothers, strict=True)],
        labels={_LABEL_NAMES.get(name, name): values for name, values in columns.items()},
    )


def read_bed(bed: str) -> Contents:
    _check_header(bed)
    bim_file, fam_file = present_companions(bed)
    bim = _read_bim(bim_file)
    fam = read_fam(fam_file)
    n_variants = len(bim.ids)
    n_samples = len(fam.ids)

    row_bytes = bytes_per_variant(n_samples)
    needed_size = _HEADER_BYTES + n_variants * row_bytes
    size = os.path.getsize(bed)
    if size != needed_size:
        raise InputError(
            f"{bed!r} has {size:,} bytes, but the {counted(n_variants, 'variant')} of its .bim and the "
            f"{counted(n_samples, 'sample')} of its .fam need {needed_size:,}. It is cut short, or the files do not "
            f"match. {MISMATCH}"
        )

    opened = OpenFile(open(bed, "rb"), bed)  # noqa: SIM115
    calls = np.asarray(np.memmap(opened.file, np.uint8, "r", offset=_HEADER_BYTES, shape=(n_variants, row_bytes)))
    is_mapped = size > tuning.MAPPED_WHOLE_BYTES
    if not is_mapped:
        calls = calls.copy()
    counts = Calls([calls], n_samples).counts(np.zeros(n_variants, np.intp), np.arange(n_variants))
    _check_padding(calls[:, -1], n_samples, counts, bed)
    return Contents(
        format_name="PLINK 1", bim=bim, fam=fam, calls=calls, counts=counts, mapped_file=opened if is_mapped else None
    )


def _check_header(bed: str) -> None:
    with open(bed, "rb") as file:
        header = file.read(_HEADER_BYTES)
    if header != _VARIANT_MAJOR_HEADER:
        fault = "in PLINK's old sample-major order" if header == _SAMPLE_MAJOR_HEADER else "not a PLINK .bed file"
        raise InputError(f"{bed!r} is {fault}. Write it anew with plink2 --make-bed.")


def _check_padding(last_bytes: Array, n_samples: int, counts: Array, bed: str) -> None:
    """Refuses a `.fam` that is off by up to three samples. The size cannot show that, but a variant's last byte can."""
    used_bits = 2 * ((n_samples - 1) % 4 + 1)
    padding = last_bytes.astype(np.uint16) >> used_bits
    if np.ptp(padding):
        raise InputError(
            f"{bed!r} holds calls for more than the {counted(n_samples, 'sample')} of its .fam. {MISMATCH}"
        )
    # Padding reads as two copies everywhere, which no sample has where the others seldom do.
    is_last_sample_blank = used_bits > 2 and not (last_bytes >> (used_bits - 2)).any()
    if is_last_sample_blank and np.count_nonzero(counts[:, 0] < n_samples / 2) >= _TELLING_VARIANTS:
        raise InputError(
            f"{bed!r} holds calls for fewer than the {counted(n_samples, 'sample')} of its .fam. {MISMATCH}"
        )
