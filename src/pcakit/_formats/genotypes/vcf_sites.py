"""What the readers of VCF and of BCF share: the sites that they keep, and the files that they refuse."""

from array import array
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pcakit._base import InputError
from pcakit._formats.genotypes.contents import Bim, Contents, Fam, Packer, note_on_dosages
from pcakit._formats.genotypes.reference_blocks import ReferenceBlocks

#: How a gVCF writes "any other allele".
_ANY_OTHER = "<NON_REF>", "<*>", "<X>"


def named_alleles(alt: Sequence[str]) -> Sequence[str]:
    """The alleles of ALT without a last one that stands for any other. A call of that one is missing."""
    return alt[:-1] if alt and alt[-1] in _ANY_OTHER else alt


class Sites:
    """Gathers the biallelic sites, and a gVCF's reference blocks. Their calls go to `packer`."""

    def __init__(self, name: str, samples: list[str], has_dosages: bool) -> None:
        if not samples:
            raise InputError(f"{name!r} lists only sites, and no samples. Give the file with the genotypes.")
        self.samples = samples
        self.packer = Packer(len(samples))
        #: The readers count here the calls of 0/0 that they make missing.
        self.n_without_reads = 0
        self._has_dosages = has_dosages
        self._bim = Bim(chromosomes=[], ids=[], positions=[], counted_alleles=[], other_alleles=[])
        #: For each chromosome: the start, the end and the row of one reference block after another.
        self._blocks: dict[str, array[int]] = defaultdict(lambda: array("q"))
        self._n_rows = 0
        self._n_multiallelic = 0

    def add(
        self, chromosome: str, position: int, identifier: str, reference: str, alt: Sequence[str], end: int | None
    ) -> bool:
        """Takes a record, and returns whether its calls are kept. `end` is that of its INFO."""
        named = named_alleles(alt)
        if len(named) > 1:
            self._n_multiallelic += 1
            return False
        row = self._n_rows
        self._n_rows += 1
        if not named and (alt or end is not None):  # a reference block
            if end is None:
                end = position + len(reference) - 1
            self._blocks[chromosome].extend((position, end, row))
            return True
        self._bim.chromosomes.append(chromosome)
        self._bim.ids.append(identifier)
        self._bim.positions.append(position)
        self._bim.counted_alleles.append(named[0] if named else ".")
        self._bim.other_alleles.append(reference)
        return True

    def contents(self) -> Contents:
        reference_blocks = []
        for chromosome, numbers in self._blocks.items():
            starts, ends, rows = np.array(numbers).reshape(-1, 3).T
            reference_blocks.append(ReferenceBlocks(chromosome=chromosome, starts=starts, ends=ends, rows=rows))
        return Contents(
            format_name="VCF",
            bim=self._bim,
            fam=Fam(self.samples),
            calls=self.packer.calls(),
            notes=[note_on_dosages("the hard calls in GT")] if self._has_dosages else [],
            n_multiallelic=self._n_multiallelic,
            n_without_reads=self.n_without_reads,
            reference_blocks=reference_blocks,
        )


def no_hard_calls_error(name: str, site: str) -> InputError:
    return InputError(
        f"{name!r} has no GT field at {site}. Make hard calls of dosages first, as with "
        "plink2 --vcf FILE dosage=DS --make-pgen."
    )


def polyploid_error(name: str, site: str) -> InputError:
    return InputError(
        f"{name!r} has calls of more than two alleles at {site}. For polyploids, pass a table of dosages."
    )
