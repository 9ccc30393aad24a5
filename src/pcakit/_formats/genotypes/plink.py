"""PLINK 1 files: a `.bed` of calls with its `.bim` of variants and `.fam` of samples."""

import os
from collections.abc import Iterator, Sequence

import numpy as np

from pcakit._base import Array, InputError, counted, tuning
from pcakit._formats.genotypes.contents import Bim, Fam, Stored, as_places
from pcakit._formats.registry import COMPANIONS
from pcakit._sources.disk import OpenFile
from pcakit._sources.packed import Calls

_MAGIC = b"\x6c\x1b\x01"
MISMATCH = "The three files must come from one run of PLINK, and be copied whole."


def companions(path: str) -> list[str]:
    """The files of variants and of samples that go with a .bed or a .pgen. Any other file has none."""
    stem, ending = os.path.splitext(path)
    choices = [
        [stem + (own.upper() if ending.isupper() else own) for own in kind]
        for kind in COMPANIONS.get(ending.lower(), ())
    ]
    return [next(filter(os.path.isfile, own), own[0]) for own in choices]


def present_companions(path: str) -> list[str]:
    if absent := [own for own in companions(path) if not os.path.isfile(own)]:
        endings = " and ".join(os.path.splitext(own)[1] for own in companions(path))
        raise InputError(f"There is no {absent[0]!r}. {path!r} needs its {endings} beside it.")
    return companions(path)


def _is_record(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def _lines(path: str) -> Iterator[tuple[int, list[str]]]:
    """Runs of lines, each with the number of its first."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        number = 1
        while lines := file.readlines(1 << 20):
            first = next(filter(_is_record, lines), "")
            is_quoted = '"' in lines[0] or '"' in first  # as R writes them
            yield number, [line.replace('"', "") for line in lines] if is_quoted else lines
            number += len(lines)


def _header(path: str, first_names: Sequence[str]) -> str | None:
    """Of the lines at the top that start with #, one may name the columns. The others are comments."""
    for _, lines in _lines(path):
        for line in filter(None, map(str.strip, lines)):
            if not line.startswith("#"):
                return None
            if line.split()[0][1:] in first_names:
                return line[1:]
    return None


def _separator(line: str, least_tabs: int) -> str | None:
    """Any blanks, or tabs if there are enough of those, so that ids may hold spaces."""
    return "\t" if line.count("\t") >= least_tabs and "\t\t" not in line else None


def _columns(path: str, wanted: Sequence[int], width: int, sep: str | None) -> list[list[str]]:
    """Of the lines that are neither blank nor start with #."""
    columns: list[list[str]] = [[] for _ in wanted]
    for number, lines in _lines(path):
        filled = list(filter(_is_record, lines))
        words = "".join(filled).split()
        if len(words) != width * len(filled):
            rows = [[word.strip() for word in line.strip().split(sep)] for line in filled]
            if (odd := next((at for at, row in enumerate(rows) if len(row) != width), None)) is not None:
                raise InputError(
                    f"Line {number + lines.index(filled[odd])} of {path!r} has {counted(len(rows[odd]), 'field')} "
                    f"where {width} are needed: {filled[odd].strip()[:80]!r}. {MISMATCH}"
                )
            words = [word for row in rows for word in row]
        for column, place in zip(columns, wanted, strict=True):
            column += words[place % width :: width]
    return columns


def _unnamed_columns(path: str, least: int, wanted: Sequence[int]) -> list[list[str]]:
    """The first record sets the width."""
    first = next((line.strip() for _, lines in _lines(path) for line in lines if _is_record(line)), None)
    if first is None:
        raise InputError(f"{path!r} is empty. {MISMATCH}")
    sep = _separator(first, 5)
    return _columns(path, wanted, max(least, len(first.split(sep))), sep)


def _named_columns(path: str, header: str) -> dict[str, list[str]]:
    sep = _separator(header, 1)
    names = [name.strip() for name in header.split(sep)]
    return dict(zip(names, _columns(path, range(len(names)), len(names), sep), strict=True))


def _read_bim(path: str) -> Bim:
    """PLINK 2 also takes a .bim with the header of a .pvar."""
    if header := _header(path, ["CHROM"]):
        columns, needed = _named_columns(path, header), ("CHROM", "ID", "POS", "ALT", "REF")
        if absent := [name for name in needed if name not in columns]:
            raise InputError(f"The header of {path!r} has no {absent[0]} column. Add it, or remove the header.")
        chromosomes, ids, places, *alleles = (columns[name] for name in needed)
    else:
        chromosomes, ids, places, *alleles = _unnamed_columns(path, 5, (0, 1, -3, -2, -1))  # centimorgans are optional
    return Bim(chromosomes, ids, as_places(places), *alleles)


def read_fam(path: str) -> Fam:
    """Also a .psam, whose header names its columns."""
    if header := _header(path, ["FID", "IID"]):
        columns = _named_columns(path, header)
    else:
        names = "FID", "IID", "PAT", "MAT", "SEX", "PHENO1"
        columns = dict(zip(names, _unnamed_columns(path, 6, range(6)), strict=True))
    if not columns.get("IID"):
        raise InputError(f"{path!r} names no sample under IID. {MISMATCH}")
    ids = columns.pop("IID")
    parents = zip(columns.pop("PAT", ["0"] * len(ids)), columns.pop("MAT", ["0"] * len(ids)), strict=True)
    families, words = columns.pop("FID", None), {"SEX": "sex", "PHENO1": "phenotype"}
    labels = {words.get(name, name): own for name, own in columns.items()}
    return Fam(ids, families, [own == ("0", "0") for own in parents], labels)


def read_bed(bed: str) -> Stored:
    with open(bed, "rb") as file:
        magic = file.read(3)
    if magic != _MAGIC:
        kind = "in PLINK's old sample-major order" if magic == _MAGIC[:2] + b"\0" else "not a PLINK .bed file"
        raise InputError(f"{bed!r} is {kind}. Write it anew with plink2 --make-bed.")
    bim_file, fam_file = present_companions(bed)
    bim, fam = _read_bim(bim_file), read_fam(fam_file)
    d, n = len(bim.ids), len(fam.ids)
    shape = d, -(-n // 4)
    if (size := os.path.getsize(bed)) != 3 + shape[0] * shape[1]:
        raise InputError(
            f"{bed!r} has {size:,} bytes, but the {counted(d, 'variant')} of its .bim and the {counted(n, 'sample')} "
            f"of its .fam need {3 + shape[0] * shape[1]:,}. It is cut short, or the files do not match. {MISMATCH}"
        )
    holder = OpenFile(open(bed, "rb"), bed)  # noqa: SIM115
    calls = np.asarray(np.memmap(holder.file, np.uint8, "r", 3, shape))
    calls = calls.copy() if size <= tuning.MAPPED_WHOLE_BYTES else calls
    counts = Calls([calls], n).counts(np.zeros(d, np.intp), np.arange(d))
    _check_last_byte(calls[:, -1], n, counts, bed)
    return Stored("PLINK 1", bim, fam, calls, counts, None if calls.flags.owndata else holder)


def _check_last_byte(last: Array, n: int, counts: Array, bed: str) -> None:
    """The size cannot show a `.fam` that is off by up to three samples, but the bits that pad a variant can."""
    used = 2 * ((n - 1) % 4 + 1)
    if np.ptp(last.astype(np.uint16) >> used):
        raise InputError(f"{bed!r} holds calls for more than the {counted(n, 'sample')} of its .fam. {MISMATCH}")
    # Padding reads as two copies everywhere, which no sample has where the others seldom do.
    if used > 2 and not (last >> (used - 2)).any() and np.count_nonzero(counts[:, 0] < n / 2) >= 100:
        raise InputError(f"{bed!r} holds calls for fewer than the {counted(n, 'sample')} of its .fam. {MISMATCH}")
