"""What every format of genotypes is read into."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Positions, counted, tuning
from pcakit._blocks.packed import packed_codes
from pcakit._findings import Finding, note
from pcakit._formats.genotypes.blocks import Blocks
from pcakit._sources.disk import OpenFile, Spill

#: For 0, 1 and 2 copies of the counted allele, and a missing call.
_CODES = np.array([3, 2, 0, 1], np.uint8)


class Bim(NamedTuple):
    """The variants."""

    chromosomes: list[str]
    ids: list[str]
    places: list[int]
    counted: list[str]  # the allele in column 5 of a .bim, or ALT
    other: list[str]

    def take(self, which: Positions) -> "Bim":
        if len(which) == len(self.ids) and np.array_equal(which, np.arange(len(which))):
            return self
        return Bim._make(list(map(column.__getitem__, which.tolist())) for column in self)


class Fam(NamedTuple):
    """The samples. A format may lack all but their ids."""

    ids: list[str]
    families: list[str] | None = None
    are_founders: Sequence[bool] | None = None
    labels: dict[str, list[str]] = {}  # noqa: RUF012  # sex and phenotypes, as they are written


class Stored(NamedTuple):
    """One file."""

    kind: str
    bim: Bim
    fam: Fam
    calls: Array  # a row of bytes for each variant, as in a .bed
    counts: Array | None = None  # of each 2-bit code in each variant, if the reader needed them
    holder: OpenFile | None = None  # of a user's file that is mapped
    notes: Sequence[Finding] = ()
    n_multiallelic: int = 0  # which were left out
    n_without_reads: int = 0  # calls of 0/0, which were made missing
    blocks: Sequence[Blocks] = ()  # whose calls are the rows that no variant has


def as_places(texts: Sequence[str]) -> list[int]:
    """R writes 100000 as 1e+05. PLINK's own word for an unknown position is 0."""
    try:
        return list(map(int, texts))
    except ValueError:
        return [int(float(text)) if re.fullmatch(r"-?\d+\.?\d*([eE]\+?\d\d?)?", text) else 0 for text in texts]


def spread(items: Positions, most: int) -> Positions:
    """Up to so many, evenly."""
    count = min(most, len(items))
    return items[np.arange(count) * len(items) // max(1, count)]


class Packer:
    """Takes copies of the counted allele, with 3 for a missing call, and holds them at two bits each."""

    def __init__(self, n_samples: int) -> None:
        self.step = max(1, tuning.VIEWED_CELLS // n_samples)  # variants to give it at a time
        self._spill = Spill(-(-n_samples // 4), np.dtype(np.uint8), tuning.PACKED_BYTES)

    def add(self, copies: Array) -> None:
        self._spill.add(packed_codes(_CODES.take(copies)))

    def calls(self) -> Array:
        return self._spill.mapped()


def on_dosages(field: str) -> Finding:
    return note("dosages", f"The data hold dosages, which were not used: only the hard calls {field}were read.")


def on_multiallelic(count: int) -> Finding:
    left_out = f"Left out {counted(count, 'multiallelic variant')}."
    return note("multiallelic", f"{left_out} To use them, split them with bcftools norm -m-.")
