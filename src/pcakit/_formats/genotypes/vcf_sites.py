"""What the readers of VCF and of BCF share: the sites that they keep, and the files that they refuse."""

from array import array
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from pcakit._base import InputError
from pcakit._formats.genotypes.blocks import Blocks
from pcakit._formats.genotypes.contents import Bim, Fam, Packer, Stored, on_dosages

#: How a gVCF writes "any other allele".
_ANY_OTHER = "<NON_REF>", "<*>", "<X>"


def named_alleles(others: Sequence[str]) -> Sequence[str]:
    """Of ALT. A call of the one that stands for any other is missing."""
    return others[:-1] if others and others[-1] in _ANY_OTHER else others


class Sites:
    """Gathers the biallelic sites, and a gVCF's blocks. Their calls go to `packer`."""

    def __init__(self, name: str, samples: list[str], has_dosages: bool) -> None:
        if not samples:
            raise InputError(f"{name!r} lists only sites, and no samples. Give the file with the genotypes.")
        self.samples, self.packer = samples, Packer(len(samples))
        self._bim, self._n_multiallelic = Bim([], [], [], [], []), 0
        self._notes = [on_dosages("in GT ")] if has_dosages else []
        self._blocks = defaultdict[str, "array[int]"](lambda: array("q"))
        self._n_rows = self.n_without_reads = 0

    def add(
        self, chromosome: str, position: int, identifier: str, reference: str, alt: Sequence[str], end: int | None
    ) -> bool:
        """Returns whether the record's calls are kept. `end` is that of its INFO."""
        if len(others := named_alleles(alt)) > 1:
            self._n_multiallelic += 1
            return False
        self._n_rows += 1
        if not others and (alt or end is not None):
            last = position + len(reference) - 1 if end is None else end
            self._blocks[chromosome].extend((position, last, self._n_rows - 1))
            return True
        self._bim.chromosomes.append(chromosome)
        self._bim.ids.append(identifier)
        self._bim.places.append(position)
        self._bim.counted.append(others[0] if others else ".")
        self._bim.other.append(reference)
        return True

    def stored(self) -> Stored:
        return Stored(
            "VCF",
            self._bim,
            Fam(self.samples),
            self.packer.calls(),
            notes=self._notes,
            n_multiallelic=self._n_multiallelic,
            n_without_reads=self.n_without_reads,
            blocks=[Blocks(code, *np.array(spans).reshape(-1, 3).T) for code, spans in self._blocks.items()],
        )


def no_hard_calls(name: str, site: str) -> InputError:
    return InputError(
        f"{name!r} has no GT field at {site}. Make hard calls of dosages first, as with "
        "plink2 --vcf FILE dosage=DS --make-pgen."
    )


def polyploid(name: str, site: str) -> InputError:
    return InputError(
        f"{name!r} has calls of more than two alleles at {site}. For polyploids, pass a table of dosages."
    )
