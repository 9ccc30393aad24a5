"""PLINK 1 files: a `.bed` of calls with its `.bim` of variants and `.fam` of samples; and PLINK 2's PCA results."""

import os
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pcakit import _kernels
from pcakit._base import Array, InputError, Workers, counted, default_threads, tuning
from pcakit._sources.disk import OpenFile

_MAGIC = b"\x6c\x1b\x01"
_FAMILY, _SAMPLE, _SEX, _PHENOTYPE = 0, 1, 4, 5
_MISMATCH = "The three files must come from one run of PLINK, and be copied whole."


class Bim(NamedTuple):
    chromosomes: list[str]
    ids: list[str]
    places: list[str]
    counted: list[str]  # the allele in column 5
    other: list[str]


class Fam(NamedTuple):
    families: list[str]
    samples: list[str]
    sexes: list[str]
    phenotypes: list[str]


class Trio(NamedTuple):
    bim: Bim
    fam: Fam
    calls: Array  # a row of bytes for each variant, mapped
    counts: Array  # of each 2-bit code in each variant
    holder: OpenFile


def companions(bed: str) -> list[str]:
    return [bed[:-4] + (ending.upper() if bed.endswith("BED") else ending) for ending in (".bim", ".fam")]


def _lines(path: str) -> Iterator[tuple[int, list[str]]]:
    """Runs of lines, each with the number of its first."""
    with open(path, encoding="utf-8-sig", errors="replace") as file:
        number = 1
        while lines := file.readlines(1 << 20):
            yield number, [line.replace('"', "") for line in lines] if '"' in lines[0] else lines  # as R writes them
            number += len(lines)


def _columns(path: str, least: int, wanted: Sequence[int]) -> list[list[str]]:
    """Of a table that is separated by blanks, or by tabs if there are enough of those, so that ids may hold spaces."""
    columns: list[list[str]] = [[] for _ in wanted]
    width, sep = 0, None
    for number, lines in _lines(path):
        if not (filled := [line for line in lines if not line.isspace()]):
            continue
        if not width:
            first = filled[0].strip()
            sep = "\t" if first.count("\t") >= 5 and "\t\t" not in first else None
            width = max(least, len(first.split(sep)))
        words = "".join(filled).split()
        if len(words) != width * len(filled):
            rows = [[word.strip() for word in line.strip().split(sep)] for line in filled]
            if (odd := next((at for at, row in enumerate(rows) if len(row) != width), None)) is not None:
                raise InputError(
                    f"Line {number + lines.index(filled[odd])} of {path!r} has {counted(len(rows[odd]), 'field')} "
                    f"where {width} are needed: {filled[odd].strip()[:80]!r}. {_MISMATCH}"
                )
            words = [word for row in rows for word in row]
        for column, place in zip(columns, wanted, strict=True):
            column += words[place % width :: width]
    if not width:
        raise InputError(f"{path!r} is empty. {_MISMATCH}")
    return columns


def read_ids(path: str) -> set[str]:
    if not os.path.isfile(path):
        raise InputError(f"extract: there is no file {path!r}. Check the path.")
    return {word for _, lines in _lines(path) for word in "".join(lines).split()}


def read_trio(bed: str) -> Trio:
    with open(bed, "rb") as file:
        magic = file.read(3)
    if magic != _MAGIC:
        kind = "in PLINK's old sample-major order" if magic == _MAGIC[:2] + b"\0" else "not a PLINK .bed file"
        raise InputError(f"{bed!r} is {kind}. Write it anew with plink2 --make-bed.")
    bim_file, fam_file = companions(bed)
    if absent := [path for path in (bim_file, fam_file) if not os.path.isfile(path)]:
        raise InputError(f"There is no {absent[0]!r}. A .bed file needs its .bim and .fam beside it.")
    bim = Bim(*_columns(bim_file, 5, (0, 1, -3, -2, -1)))  # the column of centimorgans is optional
    fam = Fam(*_columns(fam_file, 6, (_FAMILY, _SAMPLE, _SEX, _PHENOTYPE)))
    d, n = len(bim.ids), len(fam.samples)
    shape = d, -(-n // 4)
    if (size := os.path.getsize(bed)) != 3 + shape[0] * shape[1]:
        raise InputError(
            f"{bed!r} has {size:,} bytes, but the {counted(d, 'variant')} of its .bim and the {counted(n, 'sample')} "
            f"of its .fam need {3 + shape[0] * shape[1]:,}. It is cut short, or the files do not match. {_MISMATCH}"
        )
    holder = OpenFile(open(bed, "rb"), bed)  # noqa: SIM115
    calls = np.asarray(np.memmap(holder.file, np.uint8, "r", 3, shape))
    calls = calls.copy() if size <= tuning.MAPPED_WHOLE_BYTES else calls
    counts = _counts(calls, n)
    _check_last_byte(calls[:, -1], n, counts, bed)
    return Trio(bim, fam, calls, counts, holder)


def _counts(calls: Array, n: int) -> Array:
    counts, rows = np.empty((len(calls), 4), np.int64), np.arange(len(calls))
    cuts = [*range(0, len(calls), max(1, (1 << 23) // calls.shape[1])), len(calls)]
    with Workers(default_threads(), limit_blas=False) as workers:
        workers.deal(
            [slice(*ends) for ends in pairwise(cuts)],
            [None] * workers.threads,
            lambda _, lines: _kernels.active.packed_counts(calls, rows[lines], n, counts[lines]),
        )
    return counts


def _check_last_byte(last: Array, n: int, counts: Array, bed: str) -> None:
    """The size cannot show a `.fam` that is off by up to three samples, but the bits that pad a variant can."""
    used = 2 * ((n - 1) % 4 + 1)
    if np.ptp(last.astype(np.uint16) >> used):
        raise InputError(f"{bed!r} holds calls for more than the {counted(n, 'sample')} of its .fam. {_MISMATCH}")
    # Padding reads as two copies everywhere, which no sample has where the others seldom do.
    if used > 2 and not (last >> (used - 2)).any() and np.count_nonzero(counts[:, 0] < n / 2) >= 100:
        raise InputError(f"{bed!r} holds calls for fewer than the {counted(n, 'sample')} of its .fam. {_MISMATCH}")
