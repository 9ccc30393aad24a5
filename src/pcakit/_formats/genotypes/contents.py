"""What every format of genotypes is read into."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pcakit._base import Array, Positions, tuning
from pcakit._blocks.packed import packed_codes
from pcakit._findings import Finding, note
from pcakit._formats.genotypes.reference_blocks import ReferenceBlocks
from pcakit._sources.disk import OpenFile, Spill

#: What the readers write for a missing call, beside 0, 1 and 2 copies of the counted allele.
MISSING = 3
#: The 2-bit codes of a .bed for 0, 1 and 2 copies, and for a missing call.
_CODES = np.array([3, 2, 0, 1], np.uint8)


class Bim(NamedTuple):
    """The variants of a file, as the columns of PLINK's .bim."""

    chromosomes: list[str]
    ids: list[str]
    positions: list[int]  # in base pairs
    counted_alleles: list[str]  # column 5 of a .bim, or ALT
    other_alleles: list[str]

    def take(self, variants: Positions) -> "Bim":
        if len(variants) == len(self.ids) and np.array_equal(variants, np.arange(len(variants))):
            return self
        rows = variants.tolist()
        return Bim._make([column[row] for row in rows] for column in self)

    def site(self, variant: int) -> str:
        """A variant's chromosome and position, as in "6:25000000"."""
        return f"{self.chromosomes[variant].removeprefix('chr')}:{self.positions[variant]}"

    def names(self) -> list[str]:
        """The variants' ids, with the site and the alleles for an id that is "." or repeats."""
        distinct_ids = set(self.ids)
        if len(distinct_ids) == len(self.ids) and "." not in distinct_ids:
            return self.ids
        occurrences = Counter(self.ids)
        names = list(self.ids)
        for variant, variant_id in enumerate(self.ids):
            if variant_id == "." or occurrences[variant_id] > 1:
                first, second = sorted([self.counted_alleles[variant], self.other_alleles[variant]])
                prefix = "" if variant_id == "." else f"{variant_id}:"
                names[variant] = f"{prefix}{self.site(variant)}:{first}:{second}"
        return names


class Fam(NamedTuple):
    """The samples of a file, as in PLINK's .fam. A format may lack all but their ids."""

    ids: list[str]
    families: list[str] | None = None
    are_founders: Sequence[bool] | None = None
    labels: dict[str, list[str]] = {}  # noqa: RUF012  # sex and phenotypes, as they are written


class Contents(NamedTuple):
    """All that was read from one file of genotypes."""

    format_name: str
    bim: Bim
    fam: Fam
    calls: Array  # a row of bytes for each variant, as in a .bed
    counts: Array | None = None  # of each 2-bit code in each variant, if the reader needed them
    mapped_file: OpenFile | None = None  # the user's file, if `calls` is a map of it
    notes: Sequence[Finding] = ()
    n_multiallelic: int = 0  # variants that were left out
    n_without_reads: int = 0  # calls of 0/0 that were made missing
    reference_blocks: Sequence[ReferenceBlocks] = ()  # whose calls are the rows that no variant has


class Packer:
    """Takes copies of the counted allele, with `MISSING` for a missing call, and holds them at two bits each."""

    def __init__(self, n_samples: int) -> None:
        #: How many variants to add at a time.
        self.run_length = max(1, tuning.VIEWED_CELLS // n_samples)
        self._spill = Spill(bytes_per_variant(n_samples), np.dtype(np.uint8), tuning.PACKED_BYTES)

    def add(self, copies: Array) -> None:
        self._spill.add(packed_codes(_CODES.take(copies)))

    def calls(self) -> Array:
        return self._spill.mapped()


def bytes_per_variant(n_samples: int) -> int:
    return (n_samples + 3) // 4


def as_positions(texts: Sequence[str]) -> list[int]:
    """Positions in base pairs from their text, with PLINK's 0 for one that is unknown. R writes 100000 as 1e+05."""
    try:
        return list(map(int, texts))
    except ValueError:
        return [int(float(text)) if re.fullmatch(r"-?\d+\.?\d*([eE]\+?\d\d?)?", text) else 0 for text in texts]


def spread(items: Positions, max_items: int) -> Positions:
    """Up to `max_items` of the items, evenly spaced."""
    count = min(max_items, len(items))
    return items[np.arange(count) * len(items) // max(1, count)]


def note_on_dosages(what_was_read: str) -> Finding:
    return note("dosages", f"The data hold dosages, which were not used: only {what_was_read} were read.")
